"""Recipes: YAML files that state what differs from a base, and what suits one head or dataset.

``base`` names the recipe or file that a file builds on. A section, such as ``per_head``, holds settings
for one case only; docs/configuration.md lists them. Sections nest. Later beats earlier: the base and its
sections, then the file, and its sections in the order of ``_SECTIONS``.
"""

import logging
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import heads
from experiments.runs.backups import as_written, read_with_backup
from heads._support import plugins
from heads._support.documents import MAX_DEPTH, parse_yaml, read_bytes, too_deep
from heads._support.errors import InputError, some, unknown

Config = dict[str, Any]
_GROUPS = ("model", "data", "trainer")
_KEEPING = ("checkpoint_minutes", "keep_best", "pictures")
_SECTIONS = ("per_device", "per_weights", "per_training", "per_backbone", "per_head", "per_dataset")
_CASES: dict[str, Callable[[Config], Any]] = {
    "per_dataset": lambda o: o.get("data.dataset") if o.get("data.root") or o.get("datamodule") else "sample",
    "per_weights": lambda o: "pretrained" if is_pretrained(o) else "random",
    "per_training": lambda o: "cached_features" if caches_features(o) else "images",
    "per_backbone": lambda o: o.get("model.backbone"),
    "per_head": lambda o: o.get("model.head"),
}
"""Which case of a section the dotted options ask for. One section may set what chooses a later one."""


@dataclass(frozen=True)
class Shelf:
    """The shipped YAML files of one ``kind``."""

    kind: str
    folder: Path

    def summary(self, name: str) -> str:
        """The first line of the file's comment."""
        return (self.folder / f"{name}.yaml").read_text(encoding="utf-8").splitlines()[0].removeprefix("# ")

    def names(self) -> list[str]:
        files = self.folder.rglob("[!_]*.yaml")
        return sorted(file.relative_to(self.folder).with_suffix("").as_posix() for file in files)


RECIPES = Path(__file__).parents[1] / "recipes"
RECIPE_SHELF = Shelf("recipe", RECIPES)
SWEEP_SHELF = Shelf("sweep", Path(__file__).parents[1] / "sweeps" / "shipped")


def caches_features(options: Config) -> bool:
    """Whether a run with these dotted options trains on cached features. Users' own classes get images."""
    is_ours = options.get("task") == "classify" and not options.get("datamodule")
    return bool(is_ours and options.get("model.freeze_backbone") and options.get("keep_features", True))


def recipe_names() -> list[str]:
    """The shipped recipes, as ``target/name``."""
    return RECIPE_SHELF.names()


def find(name: str, beside: Path = Path(), shelf: Shelf = RECIPE_SHELF) -> Path:
    """The file that ``name`` is, or else the shipped one that it names."""
    for file in (beside / Path(name).expanduser(), shelf.folder / f"{name}.yaml"):
        if file.is_file():
            return file
    if Path(name).suffix:
        listed = ", ".join(shelf.names())
        raise InputError(
            f"The config file {beside / name} does not exist. The shipped {shelf.kind}s: {listed}."
        )
    raise unknown(shelf.kind, name, shelf.names())


@dataclass(frozen=True)
class Recipe:
    """The shipped part of a config. A run records it, so that its command outlives a better recipe.

    Attributes:
        layers: The recipe's bases, the deepest first, and then the recipe.
        device: Which ``per_device`` sections apply.
    """

    name: str | None
    layers: list[Config]
    device: str = "cpu"

    def first_released(self) -> "Recipe":
        """The recipe of the runs that recorded none. If it has changed since, its old form lies beside it."""
        folder, _, name = (self.name or "").rpartition("/")
        file = RECIPES / folder / f"_{name}-format1.yaml"
        return replace(self, layers=[layer for _, layer in layers(file)]) if file.is_file() else self


@dataclass(frozen=True)
class Stack:
    """The layers of a config: the user's ``own`` files, with the recipe after the first ``below`` of them."""

    recipe: Recipe
    own: list[tuple[Path, Config]]
    below: int

    @classmethod
    def read(cls, sources: Sequence[str]) -> "Stack":
        """The recipes or files ``sources``, with their bases."""
        name, shipped, below = None, [], 0
        own: list[tuple[Path, Config]] = []
        for file, layer in (entry for source in sources for entry in layers(find(source))):
            if file.is_relative_to(RECIPES):
                name, below = file.relative_to(RECIPES).with_suffix("").as_posix(), len(own)
                shipped.append(layer)
            else:
                own.append((file, layer))
        return cls(Recipe(name, shipped), own, below)

    def under(self, recipe: Recipe) -> "Stack":
        return replace(self, recipe=recipe)

    def resolve(
        self,
        overrides: Mapping[str, Any] | None = None,
        layouts: Collection[str] | None = None,
        inherited: Sequence[Config] = (),
        accepted: Mapping[str, Collection[str]] | None = None,
    ) -> Config:
        """The layers as one plain config.

        Args:
            overrides: Dotted options that will be set on top. They decide which sections apply.
            layouts: The names that ``per_dataset`` may use, beside ``sample``; by default any.
            inherited: Options that beat the recipe, and yield to the user's own files.
            accepted: For a group such as ``data``, the options that the recipe and ``inherited`` may set.
        """
        own, ours = [layer for _, layer in self.own], [*self.recipe.layers, *inherited]
        stack = [*own[: self.below], *ours, *own[self.below :]]
        for layer in stack:
            _check(layer, layouts)
        chosen: dict[str, Any] = {"per_device": self.recipe.device}
        for section in (*_CASES, None):
            config: Config = {}
            for place, layer in enumerate(stack, -self.below):
                selected = _select(layer, chosen)
                for group, names in (accepted or {}).items() if 0 <= place < len(ours) else ():
                    selected[group] = {k: v for k, v in selected.get(group, {}).items() if k in names}
                config = merge(config, selected)
            if section:
                chosen[section] = _CASES[section]({**flatten(config), **(overrides or {})})
        return config


def resolve(sources: Sequence[str], *arguments: Any, **options: Any) -> Config:
    """The recipes or files ``sources`` as one plain config, as ``Stack.resolve`` gives it."""
    return Stack.read(sources).resolve(*arguments, **options)


def merge(base: Mapping[str, Any], changes: Mapping[str, Any]) -> Config:
    """``base`` with ``changes``, mapping by mapping."""
    merged = dict(base)
    for key, value in changes.items():
        both = isinstance(value, dict) and isinstance(merged.get(key), dict)
        merged[key] = merge(merged[key], value) if both else value
    return merged


def flatten(config: Mapping[str, Any], prefix: str = "") -> Config:
    """Nested mappings as dotted options."""
    flat = {}
    for key, value in config.items():
        flat.update(
            flatten(value, f"{prefix}{key}.") if isinstance(value, dict) else {f"{prefix}{key}": value}
        )
    return flat


def read(file: Path) -> Config:
    """One YAML file of options, as it stands. A run's config.yaml may be edited, but not in silence."""
    contents, written = read_bytes(file), as_written(file)
    if written is None or written == contents:
        return parse(contents, file)
    if written.startswith(contents):  # Cut short.
        return parse(read_with_backup(file), file)
    config = parse(contents, file)
    then, now = flatten(parse(written, file)), flatten(config)
    if edits := [
        f"{key} (was {then.get(key)})" for key in then | now if then.get(key, ...) != now.get(key, ...)
    ]:
        logging.getLogger("horolab").warning(f"{file} has changed since the run wrote it: {some(edits)}.")
    return config


def parse(contents: bytes, file: Path) -> Config:
    if not isinstance(config := parse_yaml(contents, file), dict):
        raise InputError(f"{file} must hold options as `key: value` lines, such as `base: classify/quick`.")
    if any(option.count(".") > MAX_DEPTH for option in flatten(config)):  # Each dot is a level too.
        raise too_deep(file)
    return config


def layers(
    file: Path, shelf: Shelf = RECIPE_SHELF, children: tuple[Path, ...] = ()
) -> Iterator[tuple[Path, Config]]:
    """The file's bases, the deepest first, and then the file itself."""
    if file.resolve() in children:
        raise InputError(f"{file} is its own base, through {', '.join(map(str, children))}.")
    if len(children) > MAX_DEPTH:
        raise InputError(f"{children[0]} has a chain of more than {MAX_DEPTH} bases, which is the limit.")
    config = read(file)
    if (base := config.pop("base", None)) is not None:
        yield from layers(find(str(base), file.parent, shelf), shelf, (*children, file.resolve()))
    yield file, config


def is_pretrained(options: Config) -> bool:
    """Whether these dotted options start the backbone from published weights, or from a checkpoint."""
    from lightning_modules.backbones.catalog import is_own  # Listing the recipes needs no torch.

    is_published = options.get("model.pretrained") and not is_own(str(options.get("model.backbone")))
    return bool(is_published or options.get("model.init_from"))


def _check(layer: Config, layouts: Collection[str] | None) -> None:
    """Also the sections that do not apply now: a misspelt name would never apply, in silence."""
    for key in (*_GROUPS, *_SECTIONS):
        if not isinstance(layer.get(key), dict | None):
            raise InputError(f"`{key}` must hold options as `key: value` lines, not {layer[key]!r}.")
    choices = {
        "per_device": ["cpu", "gpu"],
        "per_weights": ["pretrained", "random"],
        "per_training": ["cached_features", "images"],
        "per_backbone": None,
        "per_head": heads.names(),
        "per_dataset": layouts and ["sample", *layouts],
    }
    for section, known in choices.items():
        for name, case in (layer.get(section) or {}).items():
            if known and name not in known and not plugins.is_plugin(name):
                raise unknown(f"name under {section}", name, known)
            if not isinstance(case, dict | None):
                raise InputError(f"`{section}.{name}` must hold options as `key: value` lines, not {case!r}.")
            _check(case or {}, layouts)


def _select(layer: Config, chosen: Mapping[str, Any]) -> Config:
    # A group whose lines are all commented out reads as null, and changes nothing. Nor does a blank switch.
    config = {
        key: value for key, value in layer.items() if value is not None or key not in (*_GROUPS, *_KEEPING)
    }
    for section in _SECTIONS:
        if case := (config.pop(section, None) or {}).get(chosen.get(section)):
            config = merge(config, _select(case, chosen))
    return config

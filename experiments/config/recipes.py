"""Recipes: YAML files that state what differs from a base, and what suits one head or dataset.

``base`` names the recipe or file that a file builds on. A section, such as ``per_head``, holds settings
for one case only; docs/configuration.md lists them. Sections nest. Later beats earlier: the base and its
sections, then the file, and its sections in the order of ``SECTIONS``.
"""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import heads
from datamodules.layouts import Layout
from experiments.backups import as_written, read_with_backup, stored_in
from experiments.config.gpus import uses_gpu
from experiments.config.options import GROUPS, Config, flatten, is_on, merge, nested
from experiments.config.shelves import RECIPES, Shelf
from heads._support import plugins
from heads._support.documents import MAX_DEPTH, parse_yaml, read_bytes, too_deep
from heads._support.errors import InputError, some, unknown
from lightning_modules import migrate
from lightning_modules.backbones.catalog import is_own
from lightning_modules.backbones.encoder import architecture

Layer = tuple[Path, Config]
SECTIONS: dict[str, Callable[[], Sequence[str]]] = {
    "per_device": lambda: ["cpu", "gpu"],
    "per_weights": lambda: ["pretrained", "random"],
    "per_training": lambda: ["cached_features", "cached_tokens", "images"],
    "per_architecture": lambda: ["vit", "transformer", "convnet"],
    "per_backbone": list,
    "per_head": heads.names,
    "per_dataset": lambda: ["sample", *Layout.names()],
}
"""Each section's cases, where they can be listed."""
_CASE: dict[str, Callable[[Config], Any]] = {
    "per_device": lambda o: "gpu" if uses_gpu(o.get("trainer.accelerator", "auto")) else "cpu",
    "per_dataset": lambda o: o.get("data.dataset") if _has_data(o) else "sample",
    "per_weights": lambda o: "pretrained" if is_pretrained(o) else "random",
    "per_training": lambda o: training_input(o),
    "per_architecture": lambda o: architecture(str(o.get("model.backbone"))),
    "per_backbone": lambda o: o.get("model.backbone"),
    "per_head": lambda o: o.get("model.head"),
}
"""Which case of a section the dotted options ask for. One section may set what chooses a later one."""


def resolve(stack: Sequence[Config], combine: Callable[[list[Config]], Config]) -> list[Config]:
    """Each layer of ``stack`` with the sections that apply to the config that they ``combine`` into."""
    chosen: dict[str, Any] = {}
    for section, case in _CASE.items():
        options = flatten(combine([_select(layer, chosen) for layer in stack]))
        if any(section in key.split(".") for layer in stack for key in flatten(layer)):  # Some take time.
            chosen[section] = case(options)
    return [_select(layer, chosen) for layer in stack]


def cases(layer: Config) -> Iterator[Config]:
    """The layer's own options, and those of each case in it, whether that applies now or not."""
    for key in (*GROUPS, *SECTIONS):
        if not isinstance(layer.get(key), dict | None):
            raise InputError(f"`{key}` must hold options as `key: value` lines, not {layer[key]!r}.")
    yield _select(layer, {})
    for section, known in SECTIONS.items():
        for name, case in (layer.get(section) or {}).items():
            if known() and name not in known() and not plugins.is_plugin(name):
                raise unknown(f"name under {section}", name, known())
            if not isinstance(case, dict | None):
                raise InputError(f"`{section}.{name}` must hold options as `key: value` lines, not {case!r}.")
            yield from cases(case or {})


def layers(file: Path, shelf: Shelf = RECIPES, children: tuple[Path, ...] = ()) -> Iterator[Layer]:
    """The file's bases, the deepest first, and then the file itself."""
    if file.resolve() in children:
        raise InputError(f"{file} is its own base, through {', '.join(map(str, children))}.")
    if len(children) > MAX_DEPTH:
        raise InputError(f"{children[0]} has a chain of more than {MAX_DEPTH} bases, which is the limit.")
    config = read(file)
    if (base := config.pop("base", None)) is not None:
        yield from layers(shelf.find(str(base), file.parent), shelf, (*children, file.resolve()))
    yield file, config


def read(file: Path) -> Config:
    """One YAML file of options, as it stands. A run's config.yaml may be edited, but not in silence."""
    contents, written = read_bytes(file), as_written(file)
    if written is None or written.startswith(contents):  # The same, or cut short.
        return parse(read_with_backup(file), file)
    config = parse(contents, file)
    then, now = flatten(parse(written, file)), flatten(config)
    if edits := [f"{k} (was {then.get(k)})" for k in then | now if then.get(k, ...) != now.get(k, ...)]:
        logging.getLogger("horolab").warning(f"{file} has changed since the run wrote it: {some(edits)}.")
    return config


def parse(contents: bytes, file: Path) -> Config:
    """The options in ``file``, in today's form if a run wrote them."""
    if not isinstance(config := parse_yaml(contents, file), dict):
        raise InputError(f"{file} must hold options as `key: value` lines, such as `base: classify/quick`.")
    if any(option.count(".") > MAX_DEPTH for option in flatten(config)):  # Each dot is a level too.
        raise too_deep(file)
    return migrate.config(config, file, partial(stored_in, file.parent))


def caches_features(options: Config) -> bool:
    """Whether a run with these dotted options trains on cached features or tokens, and not on images.

    Users' own classes get images.
    """
    is_ours = options.get("task") == "classify" and not is_on(options.get("datamodule"))
    has_frozen_part = is_on(options.get("model.freeze_backbone")) or _tunes_blocks(options)
    return is_ours and has_frozen_part and is_on(options.get("keep_features", True))


def is_pretrained(options: Config) -> bool:
    """Whether these dotted options start the backbone from published weights, or from a checkpoint."""
    is_published = is_on(options.get("model.pretrained")) and not is_own(str(options.get("model.backbone")))
    return is_published or is_on(options.get("model.init_from"))


def _tunes_blocks(options: Config) -> bool:
    is_set = options.get("model.tuned_blocks") not in (None, "null")
    return is_set and not is_on(options.get("model.freeze_backbone"))


def training_input(options: Config) -> str:
    """What a run's steps take: images, cached_features, or the cached_tokens that enter the tuned blocks."""
    if not caches_features(options):
        return "images"
    return "cached_tokens" if _tunes_blocks(options) else "cached_features"


def _has_data(options: Config) -> bool:
    return is_on(options.get("data.root")) or is_on(options.get("datamodule"))


def _select(layer: Config, chosen: Mapping[str, Any]) -> Config:
    # A group whose lines are all commented out reads as null, and changes nothing.
    own = {k: v for k, v in layer.items() if k not in SECTIONS and (v is not None or k not in GROUPS)}
    config = nested(own)
    for section in SECTIONS:
        if case := (layer.get(section) or {}).get(chosen.get(section)):
            config = merge(config, _select(case, chosen))
    return config

"""A sweep file, read into the cells of its grid."""

import itertools
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import heads
from experiments.config.options import Config, collection, flatten, listed
from experiments.config.parsing import parse_as
from experiments.config.recipes import layers
from experiments.config.shelves import SWEEPS
from experiments.probing.settings import Settings
from experiments.reports.rows import INIT
from experiments.sweeps.tuning import Tuning
from heads._support.errors import InputError, unknown

SHORT = {"head": "model.head", "dim": "model.dim", "backbone": "model.backbone"}
MOST_RUNS = 10_000
_SMART = {INIT: "smart"}
_FLAT = ("euclidean", "cosine")
"""The baselines that can start from the tree, and otherwise know nothing of it."""
_SET_ELSEWHERE = {
    **dict.fromkeys(
        ("seed", "seeds", "seed_everything"), "List the seeds as `seeds: [0, 1, 2]`, unindented."
    ),
    "run": "Each run gets its own folder; --folder says where.",
}


@dataclass(frozen=True)
class Cell:
    """What one task of a job array runs.

    Attributes:
        options: Dotted options on top of the recipe.
        varied: Those of them that the grid set.
        seeds: One seed, or all of them where they share a tuning.
        optional: It is left out if it lacks a tree: its head is from `all`, or a file with `tree_control`.
    """

    options: Config
    varied: Config
    seeds: tuple[int, ...]
    optional: bool

    @property
    def key(self) -> str:
        return repr([sorted(self.options.items()), self.seeds])

    def __str__(self) -> str:
        words = [f"{key.rpartition('.')[2]}={value}" for key, value in self.varied.items()]
        return " ".join(words) or "the recipe"


@dataclass(frozen=True)
class Sweep:
    """The keys of a sweep file, beside ``base``."""

    recipe: str
    grid: dict[str, Any] | list[dict[str, Any]] = field(default_factory=dict)
    options: dict[str, Any] | None = None
    seeds: int | list[int] = 0
    tune: Tuning | None = None
    probe: dict[str, Any] | None = None
    baseline: str | None = None
    needs: list[str] = field(default_factory=list)
    keep_checkpoints: bool = True
    tree_control: bool = False

    @classmethod
    def read(cls, name: str) -> "Sweep":
        """The file ``name``, or the shipped sweep of that name."""
        file = SWEEPS.find(name)
        keys: Config = {}
        for source, layer in layers(file, SWEEPS):
            if isinstance(layer.get("recipe"), str) and (source.parent / layer["recipe"]).is_file():
                layer["recipe"] = str(source.parent / layer["recipe"])
            options = _dotted(keys.get("options")) | _dotted(layer.get("options"))
            keys |= layer | {"options": options}
        return parse_as(cls, keys, str(file))

    def with_recipe(self, recipe: str | None) -> "Sweep":
        """The tuning's limit of steps suits only the sweep's own recipe."""
        if recipe in (None, self.recipe):
            return self
        return replace(self, recipe=str(recipe), tune=self.tune and replace(self.tune, steps=None))

    def probe_settings(self) -> Settings:
        return parse_as(Settings, self.probe or {}, "the sweep's `probe`")

    def cells(self, overrides: Mapping[str, Any] | None = None) -> list[Cell]:
        """In the file's order, the last axis and then the seed changing fastest.

        Args:
            overrides: Dotted options that beat the file's. One that names an axis replaces its values.
        """
        overrides, seeds = _dotted(overrides), tuple(dict.fromkeys(listed(self.seeds)))
        grids = [_dotted(grid) for grid in listed(self.grid)]
        grids = [
            {key: collection(overrides.get(key, values)) for key, values in grid.items()} for grid in grids
        ]
        if not (seeds and grids):
            raise InputError(f"The sweep's `{'grid' if seeds else 'seeds'}` is an empty list.")
        runs = len(seeds) * sum(math.prod(len(_values(*axis)) for axis in grid.items()) for grid in grids)
        if runs > MOST_RUNS:
            raise InputError(f"The grid has {runs:,} runs; the limit is {MOST_RUNS:,}.")

        cells: dict[str, Cell] = {}
        are_optional = self.tree_control and "model.head" not in overrides
        for grid in grids:
            for varied in _points(grid):
                options = _dotted(self.options) | overrides | varied
                if self.tune and self.tune.option in grid | overrides:
                    raise InputError(f"{self.tune.option} is tuned by this sweep, so it cannot also be set.")
                for chosen in [seeds] if self.tune else [(seed,) for seed in seeds]:
                    cell = Cell(options, varied, chosen, are_optional or grid.get("model.head") == "all")
                    cells.setdefault(cell.key, cell)
        for cell in list(cells.values()) if self.tree_control and self.baseline in _FLAT else ():
            if cell.options.get("model.head") == self.baseline and INIT not in cell.options:
                control = Cell(cell.options | _SMART, cell.varied | _SMART, cell.seeds, optional=True)
                cells.setdefault(control.key, control)
        return list(cells.values())

    def check_needs(self, cell: Cell) -> None:
        for option in self.needs:
            if cell.options.get(option) is None:
                raise InputError(
                    f"This sweep needs --{option}. The comment at the top of its file says more."
                )


def _dotted(options: Any) -> Config:
    if not isinstance(options, Mapping | None):
        raise InputError(f"A sweep's `grid` and `options` hold `key: value` lines, not {options!r}.")
    dotted = {SHORT.get(key, key): value for key, value in flatten(options or {}).items()}
    for key in dotted:
        if key in _SET_ELSEWHERE:
            raise InputError(f"A sweep cannot set {key!r} as an option. {_SET_ELSEWHERE[key]}")
        if key.lower().removesuffix("s") in SHORT:
            raise unknown("option in the sweep", key, SHORT)
    return dotted


def _values(option: str, values: Any) -> list[Any]:
    if option == "model.head" and values == "all":
        return heads.names()
    if values == []:
        raise InputError(f"The grid gives {option} no values.")
    if isinstance(values, str) and "," in values and option in SHORT.values():
        raise InputError(f"Several values of {option} need brackets: [{values}].")
    return values if isinstance(values, list) else [values]


def _points(grid: Config) -> Iterator[Config]:
    for values in itertools.product(*(_values(*axis) for axis in grid.items())):
        yield dict(zip(grid, values, strict=True))

"""Find the best head for your data, with each head at its own learning rate."""

import re
from dataclasses import replace
from typing import Any

from experiments.sweeps.command import sweep
from experiments.sweeps.grid import Sweep
from heads._support.errors import InputError


def main(
    *,
    recipe: str | None = None,
    heads: str | None = None,
    dims: str | None = None,
    seeds: str | None = None,
    folder: str | None = None,
    jobs: int | None = None,
    **fit_options: Any,
) -> int:
    """Rates are chosen on held-out training data. It ranks the heads by top-1 and by specificity.

        horolab compare --data.root photos --data.hierarchy groups.csv
        horolab compare --data.root photos --heads horosphere,busemann --dims 2,4

    Any option of `horolab fit` may follow, and goes to every run.

    Args:
        recipe: A supervised recipe or config file. By default classify/frozen.
        heads: The heads to hold against euclidean, such as horosphere,his, or all. By default busemann,
            horosphere and, with a tree, metric_guided.
        dims: The embedding sizes, such as 2,4,16. By default 4 and 16.
        seeds: By default 0,1,2. More seeds narrow the intervals.
        folder: Where the runs and the report go. By default runs/compare-DATA.
        jobs: Runs at a time. By default one, or one per core for a frozen backbone on the CPU.
    """
    shipped, options = Sweep.read("compare"), fit_options
    heads, dims = heads or options.pop("model.head", None), dims or options.pop("model.dim", None)
    if heads:
        options["model.head"] = heads if heads == "all" else [shipped.baseline, *_words(heads)]
    if dims:
        options["model.dim"] = _numbers(dims, "dims")
    chosen = _numbers(seeds, "seeds") if seeds else shipped.seeds
    grid = replace(shipped.with_recipe(recipe), seeds=chosen)
    return sweep(grid, "compare", options, None, folder, jobs)


def _words(text: object) -> list[str]:
    return re.findall(r"[^\s,\[\]'\"]+", str(text))


def _numbers(text: object, option: str) -> list[int]:
    if not all(word.isdecimal() for word in _words(text)):
        raise InputError(f"--{option} takes whole numbers, such as 2,4,16, not {text!r}.")
    return list(map(int, _words(text)))

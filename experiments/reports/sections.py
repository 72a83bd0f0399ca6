"""The rows of one task on one dataset: what tells them apart, and the figures of each."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from operator import itemgetter
from pathlib import Path
from typing import Any

import numpy as np

from experiments.reports.differences import Difference, baseline_of, difference, only_heads_differ
from experiments.reports.published import Figure, published
from experiments.reports.rows import CONTENTS, INIT, Row
from experiments.runs.planning import Planner
from lightning_modules.metrics import LOWER_IS_BETTER, MAIN_SCORES

_USUAL = (*MAIN_SCORES, "accuracy", "ahc", "specificity")
_CURVED = ("horosphere", "horosphere_scaled")
"""The heads that differ from a linear one in nothing but their geometry, and can start from the tree."""


@dataclass
class Section:
    """One table. ``asked`` are the scores to show, by default the task's usual ones and every probe's."""

    rows: list[Row]
    asked: list[str]
    baseline: str | None
    planner: Planner

    def __post_init__(self) -> None:
        others = [option for option in self.varying if option not in ("model.head", "model.dim")]
        self.rows.sort(
            key=lambda row: (
                _order(row["model.dim"]),
                row["model.head"] != self.baseline,
                row["model.head"],
                [_order(row[option]) for option in others],
            )
        )

    @property
    def title(self) -> str:
        return self.described(self.rows[0]["task"], self.rows[0]["data.root"])

    def described(self, task: str, data: str | None) -> str:
        """The title, with these names for the task and the dataset."""
        row = self.rows[0]
        words = [f"{task} on {'the built-in sample (not a benchmark)' if data is None else data}"]
        words += [f"tree {Path(row['data.hierarchy']).name}"] if row["data.hierarchy"] else []
        words += [row[CONTENTS]] if row[CONTENTS] else []
        words += (
            [f"scored on a held-out {row['data.holdout']:.0%} of the training split"]
            if row["data.holdout"]
            else []
        )
        return ", ".join(words)

    @cached_property
    def varying(self) -> dict[str, str]:
        """The head, the dim and each option in which rows differ, with its shortest unambiguous name."""
        keys = {key for row in self.rows for key in row.options}
        differing = [key for key in sorted(keys) if len({row.text(key) for row in self.rows}) > 1]
        tuned = keys & {"model.optimizer.lr_scale"}  # Wanted even where every head chose the same.
        options = list(dict.fromkeys(["model.head", "model.dim", *differing, *tuned]))
        ends = [option.rpartition(".")[2] for option in options]
        return {
            option: end if ends.count(end) == 1 else option for option, end in zip(options, ends, strict=True)
        }

    @cached_property
    def available(self) -> list[str]:
        return list(dict.fromkeys(name for row in self.rows for r in row.results for name in r.scores))

    @cached_property
    def scores(self) -> list[str]:
        """The first is the one that is plotted."""
        probes = [name for name in self.available if "/" in name or name.partition(" ")[0] == "knn"]
        return [name for name in self.asked or [*_USUAL, *probes] if name in self.available]

    @cached_property
    def compared(self) -> list[str]:
        """The first score and the specificity: heads of equal top-1 can differ in how often they decline."""
        return [score for score in self.scores if score in (self.scores[0], "specificity")]

    def statistics(self, row: Row, score: str) -> tuple[float | None, float | None, int]:
        """The mean and the sample standard deviation, in the table's unit, and the number of seeds."""
        values = np.array(row.values(score)) * unit(score)
        mean = float(values.mean()) if len(values) else None
        return mean, float(values.std(ddof=1)) if len(values) > 1 else None, len(values)

    def difference(self, row: Row, score: str | None = None) -> Difference | None:
        """From the baseline's row, in the table's unit and by default in the first score."""
        other = baseline_of(row, self.rows, self.baseline) if self.baseline and self.scores else None
        return None if other is None or other is row else self.between(row, other, score or self.scores[0])

    def between(self, row: Row, other: Row, score: str) -> Difference | None:
        if not (row.values(score) and other.values(score)):
            return None
        found, factor = difference(row, other, score), unit(score)
        return Difference(factor * found.mean, found.margin and factor * found.margin, found.over_images)

    def effects(self) -> Iterator[tuple[Row, Difference, Row | None, Difference | None]]:
        """What the tree and the curvature each add to the first score.

        Yields each row of the baseline that starts from the tree, with its difference from the plain
        baseline; then the best horospherical row with the same start, with its difference from that row.
        """
        for control in self.rows:
            is_control = control["model.head"] == self.baseline and control[INIT] == "smart"
            if not (is_control and (tree := self.difference(control))):
                continue
            score, ranks = self.scores[0], self.ranks(self.scores[0])
            curved = [
                (rank, row)
                for rank, row in zip(ranks, self.rows, strict=True)
                if rank and row["model.head"] in _CURVED and row[INIT] in (None, "smart")
                if only_heads_differ(row, control)
            ]
            best = min(curved, key=itemgetter(0))[1] if curved else None
            yield control, tree, best, self.between(best, control, score) if best else None

    def verdict(self, found: Difference, score: str | None = None) -> str:
        if not found.is_clear:
            return "too few seeds" if found.margin is None else "within noise"
        return "better" if (found.mean < 0) == ((score or self.scores[0]) in LOWER_IS_BETTER) else "worse"

    @property
    def differences(self) -> list[Difference | None]:
        return self.differences_in(None)

    def differences_in(self, score: str | None) -> list[Difference | None]:
        return [self.difference(row, score) for row in self.rows]

    def ranks(self, score: str) -> list[int | None]:
        """Each row's place by its mean, from 1, if it has the score. Equal means share a place."""
        sign = -1 if score in LOWER_IS_BETTER else 1
        means = [self.statistics(row, score)[0] for row in self.rows]
        known = [sign * mean for mean in means if mean is not None]
        return [None if mean is None else 1 + sum(other > sign * mean for other in known) for mean in means]

    @cached_property
    def published(self) -> list[dict[str, Figure]]:
        return [published(row, self.planner) for row in self.rows]


def unit(score: str) -> int:
    """What a score is multiplied by: fractions are shown in percent."""
    return 1 if score == "ahc" or "specificity" in score or score.startswith("geometry/") else 100


def heading(score: str) -> str:
    return f"{score} %" if unit(score) == 100 else score


def _order(value: Any) -> tuple[int, float, str]:
    return (1, value, "") if isinstance(value, int | float) else (0 if value is None else 2, 0, str(value))

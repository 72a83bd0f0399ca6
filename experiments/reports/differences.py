"""How far one row's score is from another's, and how much of that noise could explain."""

from dataclasses import dataclass

import numpy as np
from scipy import stats

from experiments.reports.rows import INIT, RATES, Row
from experiments.runs.outcomes import read_outcomes

LEVEL = 0.95
_OF_THE_HEAD = ("model.head", "model.standardize", *RATES)


@dataclass(frozen=True)
class Difference:
    """``margin`` is half the width of the interval, or None with a single seed."""

    mean: float
    margin: float | None
    over_images: bool = False

    @property
    def is_clear(self) -> bool:
        return self.margin is not None and abs(self.mean) > self.margin


def only_heads_differ(row: Row, other: Row) -> bool:
    """Their options, the scaling of their input and the rates count as part of the heads."""
    return row.apart_from(*_OF_THE_HEAD) == other.apart_from(*_OF_THE_HEAD)


def baseline_of(row: Row, rows: list[Row], head: str) -> Row | None:
    """The row of ``head`` that differs from ``row`` only in the head, by preference with no ``init``."""
    alike = [other for other in rows if other["model.head"] == head and only_heads_differ(row, other)]
    alike = [other for other in alike if other[INIT] is None] or alike
    if len(alike) > 1:
        alike = [other for other in alike if other.apart_from("model.head") == row.apart_from("model.head")]
    return alike[0] if len(alike) == 1 else None


def difference(row: Row, baseline: Row, score: str) -> Difference:
    """Welch's interval over the seeds. For top-1, the draw of the validation images is a third term."""
    samples = [np.array(row.values(score)), np.array(baseline.values(score))]
    mean = float(samples[0].mean() - samples[1].mean())
    if min(map(len, samples)) < 2:
        return Difference(mean, None)
    by_image = _by_image(row, baseline) if score == "top1" else None
    return Difference(mean, margin(samples + ([] if by_image is None else [by_image])), by_image is not None)


def margin(samples: list[np.ndarray]) -> float:
    """For a sum of the samples' means, with the degrees of freedom of Welch and Satterthwaite."""
    sizes = np.array([len(sample) for sample in samples])
    variances = np.array([sample.var(ddof=1) for sample in samples]) / sizes
    if not variances.any():
        return 0.0
    freedom = variances.sum() ** 2 / (variances**2 / (sizes - 1)).sum()
    return float(stats.t.ppf((1 + LEVEL) / 2, freedom) * np.sqrt(variances.sum()))


def _by_image(row: Row, baseline: Row) -> np.ndarray | None:
    """For each image, the share of one row's seeds that got it right, less the other's."""
    found = [[read_outcomes(result.run.outcomes_file) for result in side.results] for side in (row, baseline)]
    ours, theirs = ([outcomes for outcomes in side if outcomes is not None] for side in found)
    if len(ours + theirs) < len(row.results + baseline.results):
        return None
    if len({len(outcomes) for outcomes in ours + theirs}) > 1 or len(ours[0]) < 2:
        return None
    return np.mean(ours, 0) - np.mean(theirs, 0)

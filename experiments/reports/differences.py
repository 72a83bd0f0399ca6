"""How far one row's score is from another's, and how much of that noise could explain."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import stats

from experiments.reports.rows import Row
from experiments.reports.wording import number_format, unit
from experiments.runs.outcomes import read_outcomes
from lightning_modules.metrics import LOWER_IS_BETTER

LEVEL = 0.95


@dataclass(frozen=True)
class Difference:
    """In the tables' unit. ``margin`` is half the width of the interval, or None with a single seed."""

    score: str
    mean: float
    margin: float | None
    over_images: bool = False

    @property
    def verdict(self) -> str:
        if self.margin is None or not abs(self.mean) > self.margin:
            return "too few seeds" if self.margin is None else "within noise"
        return "better" if (self.mean < 0) == (self.score in LOWER_IS_BETTER) else "worse"

    def __str__(self) -> str:
        form = f"+{number_format(self.score)}"  # It keeps the sign of a bound that rounds to zero.
        if self.margin is None:
            return f"{self.mean:{form}}"
        return f"{self.mean:{form}} [{self.mean - self.margin:{form}}, {self.mean + self.margin:{form}}]"


def difference(row: Row, baseline: Row | None, score: str) -> Difference | None:
    """Welch's interval over the seeds. For top-1, the draw of the validation images is a third term."""
    if baseline is None or baseline is row or not (row.values(score) and baseline.values(score)):
        return None
    samples = [np.array(row.values(score)), np.array(baseline.values(score))]
    mean = unit(score) * float(samples[0].mean() - samples[1].mean())
    if min(map(len, samples)) < 2:
        return Difference(score, mean, None)
    by_image = _by_image(row, baseline) if score == "top1" else []
    return Difference(score, mean, unit(score) * margin(samples + by_image), bool(by_image))


def margin(samples: list[np.ndarray]) -> float:
    """For a sum of the samples' means, with the degrees of freedom of Welch and Satterthwaite."""
    sizes = np.array([len(sample) for sample in samples])
    variances = np.array([sample.var(ddof=1) for sample in samples]) / sizes
    if not variances.any():
        return 0.0
    freedom = variances.sum() ** 2 / (variances**2 / (sizes - 1)).sum()
    return float(stats.t.ppf((1 + LEVEL) / 2, freedom) * np.sqrt(variances.sum()))


def _by_image(row: Row, baseline: Row) -> list[np.ndarray]:
    """If the runs tell: for each image, the share of one row's seeds that got it right, less the other's."""
    found: list[Any] = [read_outcomes(result.run.outcomes_file) for result in row.results + baseline.results]
    sizes, ours = {0 if outcomes is None else len(outcomes) for outcomes in found}, len(row.results)
    return [np.mean(found[:ours], 0) - np.mean(found[ours:], 0)] if len(sizes) == 1 and min(sizes) > 1 else []

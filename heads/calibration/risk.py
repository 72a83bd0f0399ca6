"""The threshold that keeps a promise: conformal risk control (Angelopoulos et al., 2022).

With one row in each sample it is split conformal prediction's ``⌈(n+1)α⌉``-th smallest score.
"""

import math
from numbers import Real

import numpy as np

from heads._support.errors import InputError

SLACK = 1e-9
"""In float arithmetic ``(1 - 0.9) * 10`` falls short of 1, which would move the quantile by one sample."""


def samples_needed(accuracy: float) -> int:
    """The fewest calibration samples with which ``accuracy`` can be promised."""
    if not isinstance(accuracy, Real) or not 0 < accuracy < 1:
        raise InputError(f"The accuracy is {accuracy!r}; expected a share above 0 and below 1, such as 0.95.")
    return max(math.ceil((1 - SLACK) / (1 - float(accuracy))) - 1, 1)


def least_threshold(mistakes: np.ndarray, weights: np.ndarray, samples: int, accuracy: float) -> float:
    """The least θ with ``(Σ weights[mistakes > θ] + 1) / (samples + 1) ≤ 1 − accuracy``.

    Args:
        mistakes: For each wrong row, the threshold from which on its answer is right.
        weights: Each of those rows' share of its sample.
    """
    allowed = (1 - float(accuracy)) * (samples + 1) - 1 + SLACK
    order = np.argsort(-mistakes, kind="stable")
    tolerated = np.searchsorted(weights[order].cumsum(), allowed, side="right")
    return float(mistakes[order[tolerated]]) if tolerated < len(order) else -math.inf


def row_weights(groups: np.ndarray) -> np.ndarray:
    """Each row's share of its group."""
    return 1 / np.bincount(groups)[groups]

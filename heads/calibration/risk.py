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


def check_samples(accuracy: float, samples: int, of: str) -> None:
    """Refuse an ``accuracy`` that so few ``samples`` cannot promise. ``of`` says which were counted."""
    if samples < (needed := samples_needed(accuracy)):
        lower = f", or ask for at most {100 * samples // (samples + 1) / 100:g}" * (samples > 0)
        raise InputError(
            f"An accuracy of {accuracy:g} needs at least {needed:,} calibration samples{of}; there are "
            f"{samples:,}.\nA group, such as one patient's photos or one scene, is one sample. "
            f"Calibrate on more labelled data{lower}."
        )


def interval(share: float, samples: int) -> tuple[float, float]:
    """Wilson's 95% interval. It is wider than need be if a sample is a group, which can be partly right."""
    weight = 1.96**2 / samples
    reach = math.sqrt(weight * max(share * (1 - share), 0) + weight**2 / 4)
    return (share + weight / 2 - reach) / (1 + weight), min((share + weight / 2 + reach) / (1 + weight), 1.0)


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

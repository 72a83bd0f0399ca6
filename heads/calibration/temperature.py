"""Temperature scaling (Guo et al., 2017)."""

import math

import numpy as np
import torch

from heads.calibration.model_scores import CHUNK

LIMIT = 1e4
"""The temperature lies between this and its inverse."""
FLOOR = -80.0
"""The lowest logit below a row's best. Its exponential is still a normal float32, and so stays fast."""


def exponentiate(gaps: torch.Tensor, temperature: float) -> torch.Tensor:
    """``exp(gaps / temperature)`` in place. On some CPUs PyTorch's ``exp2`` is much faster than ``exp``."""
    return gaps.mul_(1 / (temperature * math.log(2))).clamp_min_(FLOOR / math.log(2)).exp2_()


def fit_temperature(logits: np.ndarray, labels: np.ndarray) -> float:
    """The temperature that makes ``labels`` most likely, among the rows in which the label is possible."""
    from scipy.optimize import brentq  # Slow to import.

    gaps = logits - logits.max(1, keepdims=True)
    target = gaps[np.arange(len(gaps)), labels]
    # A label with no probability at any temperature says nothing about which is best.
    possible = target > FLOOR * LIMIT
    if not possible.all():
        gaps, target = gaps[possible], target[possible]
    table = torch.from_numpy(gaps).clamp_min_(FLOOR * LIMIT**2)
    if not target.any():
        # With no mistake the likelihood rises all the way to temperature 0, where everything is certain.
        # As in the rule of succession, count one more sample, in which the runner-up was right.
        runner_up = table.topk(2).values[:, 1].numpy()
        target = runner_up[runner_up > FLOOR * LIMIT] / (len(gaps) + 1)
    if not target.any():
        return 1.0
    blocks, total = table.split(max(CHUNK // gaps.shape[1], 1)), float(target.sum())

    def slope(log_temperature: float) -> float:
        """That of the loss by the inverse temperature: the expected logit minus the label's."""
        expected = 0.0
        for block in blocks:
            weights = exponentiate(block.clone(), math.exp(log_temperature))
            expected += float((torch.linalg.vecdot(weights, block) / weights.sum(1)).sum())
        return expected - total

    bound = math.log(LIMIT)
    if slope(bound) >= 0:
        return LIMIT
    if slope(-bound) <= 0:
        return 1 / LIMIT
    return math.exp(brentq(slope, -bound, bound, xtol=1e-6))

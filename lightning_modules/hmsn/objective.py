"""Eq. 7 and Eq. 11 of HMSN, on any head's scores."""

from dataclasses import dataclass

import torch
from torch import Tensor

from heads._support.errors import InputError
from lightning_modules import ranks


@dataclass(frozen=True)
class Objective:
    """H(p⁺, p) − λ H(p̄) + β H(p), with p̄ and Sinkhorn taken over all ranks.

    Args:
        temperature: τ, which divides the anchors' scores.
        target_temperature: τ⁺, which divides the targets' scores; below τ, it sharpens them.
        mean_entropy_weight: λ, which spreads the anchors over the prototypes.
        entropy_weight: β, which sharpens each anchor. Zero gives Eq. 7.
        sinkhorn_iterations: Rounds that balance the targets over the prototypes.
    """

    temperature: float = 0.1
    target_temperature: float = 0.025
    mean_entropy_weight: float = 1.0
    entropy_weight: float = 0.0
    sinkhorn_iterations: int = 3

    def __post_init__(self) -> None:
        for option, value in vars(self).items():
            if not (value > 0 if "temperature" in option else value >= 0):
                least = "above zero" if "temperature" in option else "zero or more"
                raise InputError(f"model.objective.{option} is {value}; it must be {least}.")

    def __call__(self, anchor_scores: Tensor, target_scores: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        """The loss and its terms, from ``(M, B, K)`` scores of anchors and ``(B, K)`` of their targets."""
        log_p = (anchor_scores / self.temperature).log_softmax(-1)
        p = log_p.exp()
        targets = sinkhorn(target_scores.detach() / self.target_temperature, self.sinkhorn_iterations)

        cross_entropy = -(targets * log_p.mean(0)).sum(-1).mean()
        mean_entropy = _entropy(_mean_over_ranks(p.mean((0, 1))))
        with torch.set_grad_enabled(torch.is_grad_enabled() and self.entropy_weight > 0):
            entropy = -(p * log_p).sum(-1).mean()

        loss = cross_entropy - self.mean_entropy_weight * mean_entropy + self.entropy_weight * entropy
        terms = {"cross_entropy": cross_entropy, "mean_entropy": mean_entropy, "anchor_entropy": entropy}
        return loss, {**terms, "target_confidence": targets.amax(-1).mean()}


def sinkhorn(logits: Tensor, iterations: int) -> Tensor:
    """Each row's softmax, pushed towards equal use of the columns by the rows of all ranks.

    It works on logarithms because hyperbolic scores are unbounded: a whole column can underflow.
    """
    log_p = logits.log_softmax(-1)
    for _ in range(iterations):
        log_p = (log_p - ranks.stack(log_p.logsumexp(0)).logsumexp(0)).log_softmax(-1)
    return log_p.exp()


def _mean_over_ranks(local: Tensor) -> Tensor:
    """The global mean with the local gradient: DDP's average of those is the global mean's gradient."""
    return ranks.stack(local).mean(0) + (local - local.detach())


def _entropy(p: Tensor) -> Tensor:
    return -(p * p.clamp_min(torch.finfo(p.dtype).tiny).log()).sum()

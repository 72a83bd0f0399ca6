"""The parts of HMSN: its objective (Eq. 7 and Eq. 11), its projectors (Figure 5), and signs of collapse."""

import logging
import math
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from heads import InputError
from heads.geometry import PoincareLinear, clip_norm
from lightning_modules import ranks

CLIP = 2.3
"""The usual largest norm of the hyperbolic projector's input."""
FAIR_SHARE = 0.1
"""A prototype is in use when it is the nearest for this much of an even share of an epoch's targets."""
FEW_PROTOTYPES, LITTLE_SPREAD = 0.1, 0.01


@dataclass(frozen=True)
class Objective:
    """H(p⁺, p) − λ H(p̄) + β H(p), with p̄ and Sinkhorn taken over all ranks.

    Args:
        temperature: τ, which divides the anchors' scores.
        target_temperature: τ⁺, which divides the targets' scores; below τ, it sharpens them.
        mean_entropy_weight: λ, which spreads the anchors over the prototypes.
        entropy_weight: β, which sharpens each anchor. Zero gives Eq. 7. By default 0.3 for fixed prototypes.
        sinkhorn_iterations: Rounds that balance the targets over the prototypes.
    """

    temperature: float = 0.1
    target_temperature: float = 0.025
    mean_entropy_weight: float = 1.0
    entropy_weight: float | None = None
    sinkhorn_iterations: int = 3

    def __post_init__(self) -> None:
        for option, value in vars(self).items():
            if not (value > 0 if "temperature" in option else (value or 0) >= 0):
                least = "above zero" if "temperature" in option else "zero or more"
                raise InputError(f"model.objective.{option} is {value}; it must be {least}.")

    def __call__(self, anchor_scores: Tensor, target_scores: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        """The loss and its terms, from ``(M, B, K)`` scores of anchors and ``(B, K)`` of their targets."""
        log_p = (anchor_scores / self.temperature).log_softmax(-1)
        p = log_p.exp()
        targets = sinkhorn(target_scores.detach() / self.target_temperature, self.sinkhorn_iterations)

        cross_entropy = -(targets * log_p.mean(0)).sum(-1).mean()
        mean_entropy = _entropy(_mean_over_ranks(p.mean((0, 1))))
        with torch.set_grad_enabled(torch.is_grad_enabled() and bool(self.entropy_weight)):
            entropy = -(p * log_p).sum(-1).mean()

        loss = cross_entropy - self.mean_entropy_weight * mean_entropy + (self.entropy_weight or 0) * entropy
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


class EuclideanProjector(nn.Sequential):
    """MSN's projector as HMSN describes it: batch norm at the input and the hidden layers, and GELU."""

    def __init__(self, in_features: int, width: int, dim: int) -> None:
        super().__init__(
            nn.BatchNorm1d(in_features),
            *(nn.Linear(in_features, width), nn.BatchNorm1d(width), nn.GELU()),
            *(nn.Linear(width, width), nn.BatchNorm1d(width), nn.GELU()),
            nn.Linear(width, dim),
        )
        for layer in self:
            if isinstance(layer, nn.Linear):
                nn.init.trunc_normal_(layer.weight, std=0.02)
                nn.init.zeros_(layer.bias)

    @property
    def norm(self) -> nn.Module:
        return self[0]


class HyperbolicProjector(nn.Module):
    """Poincaré fully connected layers. On tangent vectors the hyperbolic ReLU is the plain one."""

    def __init__(self, in_features: int, width: int, dim: int, curvature: float, clip: float) -> None:
        super().__init__()
        self.norm, self.clip = nn.BatchNorm1d(in_features), clip
        self.layers = nn.Sequential(
            *(PoincareLinear(in_features, width, curvature), nn.ReLU()),
            *(PoincareLinear(width, width, curvature), nn.ReLU()),
            PoincareLinear(width, dim, curvature),
        )
        with torch.no_grad():
            for layer in (layer for layer in self.layers if isinstance(layer, PoincareLinear)):
                layer.weight.mul_(math.sqrt(2))  # He's gain: no norm layer restores what a ReLU takes.

    def forward(self, features: Tensor) -> Tensor:
        return self.layers(as_tangent(self.norm(features), self.clip))


def as_tangent(standardised: Tensor, clip: float) -> Tensor:
    """Standardised features as tangent vectors of a norm near 1, and at most ``clip``.

    Unscaled, their norm is near √width: the clip would shorten them all, and erase their radius.
    """
    return clip_norm(standardised / math.sqrt(standardised.shape[-1]), clip)


class Health(nn.Module):
    """Notices a collapse, which the loss hides, by each prototype's targets before Sinkhorn evens them."""

    prototypes_in_use: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("prototypes_in_use", torch.tensor(float("nan")))
        # Not buffers: DDP would overwrite them with the first rank's.
        self.counts: Tensor | None = None
        self.spread = torch.ones(())

    def observe(self, features: Tensor, target_scores: Tensor) -> Tensor:
        """Count a step's targets. Returns the spread of their directions: 0 if all agree, at most 1."""
        nearest = target_scores.argmax(-1)
        if self.counts is None:
            self.counts = nearest.new_zeros(target_scores.shape[-1])
        self.counts.index_add_(0, nearest, torch.ones_like(nearest))
        self.spread = nn.functional.normalize(features.float(), dim=-1).var(0, correction=0).sum().sqrt()
        return self.spread

    def finish_epoch(self, epoch: int) -> None:
        """Update ``prototypes_in_use``, a share, and say so if training has collapsed."""
        if self.counts is None:
            return
        counts, self.counts = ranks.stack(self.counts).sum(0).float(), None
        used = int((counts >= FAIR_SHARE * counts.mean()).sum())
        self.prototypes_in_use.fill_(used / len(counts))
        spread = float(ranks.stack(self.spread).mean())
        if spread < LITTLE_SPREAD:
            sign = f"the encoder gives nearly the same features to every image (spread {spread:.4f})"
        elif used <= max(FEW_PROTOTYPES * min(len(counts), int(counts.sum())), 1):
            sign = f"the images fall on only {used} of {len(counts)} prototypes"
        else:
            return
        logging.getLogger("horolab").warning(
            f"Pretraining has collapsed in epoch {epoch + 1}: {sign}. Unless it recovers soon, lower "
            "model.optimizer.lr or model.objective.entropy_weight, raise "
            "model.objective.mean_entropy_weight, and keep model.objective.sinkhorn_iterations above 0."
        )

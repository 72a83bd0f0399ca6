"""Several ideal prototypes per class, after the sequel to the horospherical paper (Berg et al., 2025)."""

import math
from typing import Any

import torch
from torch import Tensor, nn

from heads.base import HyperbolicHead, Sketch
from heads.geometry import busemann
from heads.geometry.manifolds import on_sphere
from heads.geometry.precision import widest
from heads.geometry.tangent import clip_norm, unit
from heads.horosphere_loss import horosphere_loss, is_plain
from heads.prototypes import place
from heads.registry import register
from heads.signatures import check_count, check_positive


@register("horosphere_mixture")
class HorosphereMixture(HyperbolicHead):
    """Several horospheres per class, whose probabilities add up (Berg et al., 2025).

    Args:
        init: Where each class's first prototype starts, as for ``horosphere``.
        per_class: The number of prototypes, each with its own bias, that a class has.
        spread: The length of a random step from a class's first prototype to each of the others' starts.
            Close ones tend to stay together; 10 scatters them over the sphere.
    """

    def __init__(
        self, *args: Any, init: str | None = None, per_class: int = 3, spread: float = 0.1, **options: Any
    ) -> None:
        super().__init__(*args, **options)
        start = place(init, self.num_classes, self.dim, self.hierarchy)
        check_positive("spread", spread)
        others = range(1, check_count("per_class", per_class))
        starts = [start, *(unit(start + spread * unit(torch.randn_like(start))) for _ in others)]
        # Tensors with one row per class can be carried over to other classes.
        self.points = nn.ParameterList(on_sphere(points) for points in starts)
        self.biases = nn.ParameterList(torch.zeros(self.num_classes) for _ in starts)

    def scores(self, v: Tensor) -> Tensor:
        """``τ·log Σ exp((a − B_p(x))/τ)`` over each class's prototypes, where τ is the temperature."""
        each = torch.cat([*self.biases]) - busemann(v, torch.cat([*self.points]), self.curvature)
        by_class = each.unflatten(1, (len(self.points), self.num_classes))
        return self.temperature * (by_class / self.temperature).logsumexp(1)

    def weighted_loss(self, v: Tensor, target: Tensor, share: Tensor) -> Tensor:
        if not is_plain(self, HorosphereMixture, share):
            return super().weighted_loss(v, target, share)
        first_rows = self.num_classes * torch.arange(len(self.points), device=target.device)
        return horosphere_loss(
            clip_norm(v, self.clip),
            unit(widest(torch.cat([*self.points]))),
            torch.cat([*self.biases]).to(v.dtype) / self.temperature,
            None,
            first_rows[:, None] + target,
            share,
            power=1 / (self.temperature * math.sqrt(self.curvature)),
            curvature=self.curvature,
        )

    def sketch(self) -> Sketch:
        """Each class's first prototype."""
        return Sketch(self.points[0], "ideal", self.scores)

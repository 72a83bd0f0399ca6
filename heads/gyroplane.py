"""Signed distances to gyroplanes, the hyperplanes of the Poincaré ball, in two parametrisations."""

import math
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn

from heads.base import HyperbolicHead, Sketch
from heads.geometry import gyroplane, poincare_mlr
from heads.geometry.manifolds import on_ball
from heads.registry import register


def _normals(count: int, dim: int) -> nn.Parameter:
    # Near the origin a logit is 4⟨v, normal⟩, so the logits start at the size of a coordinate of v.
    return nn.Parameter(torch.randn(count, dim) / (4 * math.sqrt(dim)))


@register("gyroplane")
class Gyroplane(HyperbolicHead):
    """Gyroplanes given by a point and a normal (Ganea et al., 2018)."""

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        count = self.count_planes()
        self.points = on_ball(torch.zeros(count, self.dim), self.curvature)
        self.normals = _normals(count, self.dim)

    def count_planes(self) -> int:
        return self.num_classes

    def scores(self, v: Tensor) -> Tensor:
        return gyroplane(v, self.points, self.normals, self.curvature)

    def sketch(self) -> Sketch:
        return replace(super().sketch(), surface_name="gyroplanes")


@register("poincare_mlr")
class PoincareMLR(HyperbolicHead):
    """Gyroplanes given by a normal and an offset (Shimizu et al., 2021); HMSN's linear probe.

    Args:
        bias: Learn the offsets; without them every plane passes through the origin.
    """

    def __init__(self, *args: Any, bias: bool = True, **options: Any) -> None:
        super().__init__(*args, **options)
        self.weight = _normals(self.num_classes, self.dim)
        self.bias = nn.Parameter(torch.zeros(self.num_classes)) if bias else None

    def scores(self, v: Tensor) -> Tensor:
        return poincare_mlr(v, self.weight, self.bias, self.curvature)

    def sketch(self) -> Sketch:
        return replace(super().sketch(), surface_name="gyroplanes")

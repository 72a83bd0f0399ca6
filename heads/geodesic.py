"""HMSN's prototypes inside the ball."""

from typing import Any

import torch
from torch import Tensor

from heads.base import HyperbolicHead, Sketch
from heads.geometry import distance, logmap0
from heads.geometry.manifolds import on_ball
from heads.registry import register


@register("geodesic", clip=2.3)
class Geodesic(HyperbolicHead):
    """Geodesic distance to learned points of the ball; HMSN in pretraining."""

    # No score is above zero, so the logistic function could never pass one half.
    supports_binary = False

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self.prototypes = on_ball(0.01 * torch.randn(self.num_classes, self.dim), self.curvature)

    def scores(self, v: Tensor) -> Tensor:
        # Eq. 8, with the minus sign that it lacks: the nearest prototype is the likeliest.
        return -distance(v, self.prototypes, self.curvature)

    def sketch(self) -> Sketch:
        return Sketch(logmap0(self.prototypes, self.curvature), "point")

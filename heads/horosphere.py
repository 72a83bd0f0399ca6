"""The horospherical classifier (Berg et al., 2024), and its presets."""

import math
from typing import Any, Literal

import torch
from torch import Tensor, nn

from heads.base import HyperbolicHead, Sketch
from heads.geometry import busemann
from heads.geometry.manifolds import on_sphere
from heads.geometry.precision import widest
from heads.geometry.tangent import clip_norm, log_margin, unit
from heads.horosphere_loss import horosphere_loss, is_plain
from heads.prototypes import place
from heads.registry import register
from heads.signatures import check_positive


@register(
    "ideal",
    "Fixed, uniform ideal prototypes with no bias; HMSN-IP in pretraining.",
    init="uniform",
    freeze=True,
    bias=False,
)
@register("horosphere_scaled", "Horospheres scaled by √dim, for high dimensions.", scale="sqrt_dim")
@register("horosphere")
class Horosphere(HyperbolicHead):
    """Horospheres with trained ideal prototypes and biases (Berg et al., 2024).

    Args:
        init: Where the prototypes start: "uniform", "smart", "smart_leaves", "smart_nodes" or a
            file. By default smart with a tree, else uniform.
        freeze: Keep the prototypes where they start.
        bias: Learn a bias for each class.
        penalty: The λ of ``φ = λ·dim`` in Eq. 6. It is the same for all classes, so a softmax cancels it.
        scale: Score with ``s·B(v/s)``. That is the Busemann function of curvature ``c/s²``, which the
            attribute ``curvature`` then holds.
        learn_scale: Learn a positive factor of the Busemann term for each class, as Busemann MLR does.
    """

    prototypes: Tensor

    def __init__(
        self,
        *args: Any,
        init: str | None = None,
        freeze: bool = False,
        bias: bool = True,
        penalty: float = 0.0,
        scale: float | Literal["sqrt_dim"] = 1.0,
        learn_scale: bool = False,
        **options: Any,
    ) -> None:
        super().__init__(*args, **options)
        self.penalty = check_positive("penalty", penalty, or_zero=True)
        self.curvature /= self.dim if scale == "sqrt_dim" else check_positive("scale", scale) ** 2
        points = place(init, self.num_classes, self.dim, self.hierarchy)
        if freeze:
            self.register_buffer("prototypes", points)
        else:
            self.prototypes = on_sphere(points)
        self.bias = nn.Parameter(torch.zeros(self.num_classes)) if bias else None
        self.log_scale = nn.Parameter(torch.zeros(self.num_classes)) if learn_scale else None

    def scores(self, v: Tensor) -> Tensor:
        """Eq. 6: ``−B_p(x) + a + φ·log(1 − c‖x‖²)``."""
        scores = busemann(v, self.prototypes, self.curvature).neg_()
        if self.log_scale is not None:
            scores = scores * self.log_scale.to(v.dtype).exp()
        if self.bias is not None:
            scores += self.bias
        if self.penalty:
            scores += self.penalty * self.dim * log_margin(v, self.curvature)
        return scores

    def sketch(self) -> Sketch:
        return Sketch(self.prototypes, "ideal", self.scores, "horospheres")

    def weighted_loss(self, v: Tensor, target: Tensor, share: Tensor) -> Tensor:
        if not is_plain(self, Horosphere, share):
            return super().weighted_loss(v, target, share)
        offset = v.new_zeros(self.num_classes) if self.bias is None else self.bias.to(v.dtype)
        return horosphere_loss(
            clip_norm(v, self.clip),
            unit(widest(self.prototypes)),
            offset / self.temperature,
            None if self.log_scale is None else self.log_scale.to(v.dtype).exp(),
            target[None],
            share,
            power=1 / (self.temperature * math.sqrt(self.curvature)),
            curvature=self.curvature,
        )

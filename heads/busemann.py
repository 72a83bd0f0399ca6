"""Hyperbolic Busemann learning with ideal prototypes (Ghadimi Atigh et al., 2021)."""

from typing import Any, Literal

from torch import Tensor

from heads.base import HyperbolicHead, Sketch
from heads.geometry import busemann
from heads.geometry.scores import paired_busemann
from heads.geometry.tangent import log_margin
from heads.prototypes import place
from heads.registry import register
from heads.signatures import check_positive


@register("busemann", clip=2.3)
class Busemann(HyperbolicHead):
    """Fixed ideal prototypes under the penalised Busemann loss, which has no softmax.

    The loss is ``B_y(x) − φ·log(1 − c‖x‖²)``. For ``φ·√c ≤ 1`` it falls all the way to the rim,
    hence the default clip.

    Args:
        init: Where the prototypes are placed, as for ``horosphere``.
        penalty: The slope of ``φ = penalty·dim``.
        scale: Take the loss at ``v/s``, so that the ball and its clip are s times as wide. The loss is least
            at a norm of about ``s/φ``, and Adam's steps on a last layer are too coarse for a small one.
    """

    supports_binary = False
    softmax_loss = False
    prototypes: Tensor

    def __init__(
        self,
        *args: Any,
        init: str | None = None,
        penalty: float = 0.1,
        scale: float | Literal["dim"] = 1.0,
        **options: Any,
    ) -> None:
        super().__init__(*args, **options)
        self.scale = self.dim if scale == "dim" else check_positive("scale", scale)
        self.curvature, self.clip = self.curvature / self.scale**2, self.clip and self.clip * self.scale
        self.penalty = check_positive("penalty", penalty, or_zero=True)
        self.register_buffer("prototypes", place(init, self.num_classes, self.dim, self.hierarchy))

    def scores(self, v: Tensor) -> Tensor:
        return -busemann(v, self.prototypes, self.curvature)

    def row_losses(self, v: Tensor, target: Tensor) -> Tensor:
        to_target = paired_busemann(v, self.prototypes.index_select(0, target), self.curvature)
        return to_target / self.scale - self.penalty * self.dim * log_margin(v, self.curvature)[:, 0]

    def sketch(self) -> Sketch:
        return Sketch(self.prototypes, "ideal", self.scores, "horospheres")

"""Hyperbolic layers, tangent to tangent. Between two, a plain ReLU is the hyperbolic one."""

import math

import torch
from torch import Tensor, nn

from heads.geometry.precision import at_least_float32, no_autocast
from heads.geometry.scores import poincare_mlr
from heads.geometry.tangent import norm
from heads.signatures import check_positive

# Past this argument sinh is a plain exponential, even in float64, and its square still fits float32.
_SINH_LIMIT = 30.0


class PoincareLinear(nn.Module):
    """The Poincaré fully connected layer of Shimizu et al., in float32 or better under any autocast.

    With the logits ``m = poincare_mlr(v)`` and ``w = sinh(√c·m)``, the output is
    ``(w/‖w‖)·asinh‖w‖/(2√c)``. Near the origin that is ``2·v @ weight.T``.
    """

    def __init__(
        self, in_features: int, out_features: int, curvature: float = 1.0, bias: bool = True
    ) -> None:
        super().__init__()
        self.in_features, self.out_features = in_features, out_features
        self.curvature = check_positive("curvature", curvature)
        # With the factor of 2 above, this deviation preserves the size of each coordinate.
        self.weight = nn.Parameter(torch.randn(out_features, in_features) * 0.5 / math.sqrt(in_features))
        self.bias = nn.Parameter(torch.zeros(out_features)) if bias else None

    def forward(self, v: Tensor) -> Tensor:
        root = math.sqrt(self.curvature)
        with no_autocast(v):
            angle = root * poincare_mlr(at_least_float32(v), self.weight, self.bias, self.curvature)
            angle = angle.contiguous()
            # Shrinking a row's angles by `excess` divides w by exp(excess), which the asinh gives back.
            excess = (angle.detach().abs().amax(-1, keepdim=True) - _SINH_LIMIT).clamp_min(0)
            w = (angle - angle.detach().clamp(-excess, excess)).sinh()
            length = norm(w)
            return w * ((length.asinh() + excess) / (2 * root * length))

    def extra_repr(self) -> str:
        return f"{self.in_features}, {self.out_features}, curvature={self.curvature}"

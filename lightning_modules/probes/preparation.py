"""What lies between the encoder's features and a probe's head."""

import copy

from torch import Tensor, nn
from torch.nn.functional import normalize

from lightning_modules.hmsn.projectors import as_tangent
from lightning_modules.pretraining import Pretraining


class UnitLength(nn.LayerNorm):
    """MSN's preparation, for Euclidean heads: a learned LayerNorm, then L2 normalisation."""

    def forward(self, features: Tensor) -> Tensor:
        return normalize(super().forward(features))


class AsProjected(nn.Module):
    """HMSN's preparation, for hyperbolic heads: the target projector's input, with nothing learned.

    A Euclidean projector's input is scaled and clipped as a hyperbolic one's is, so both are probed alike.
    """

    def __init__(self, task: Pretraining) -> None:
        super().__init__()
        self.norm = copy.deepcopy(task.target_projector.norm).requires_grad_(False)
        self.clip: float = task.hparams["projector_clip"]
        self.curvature = task.projector_curvature
        self.eval()

    def forward(self, features: Tensor) -> Tensor:
        return as_tangent(self.norm(features), self.clip)

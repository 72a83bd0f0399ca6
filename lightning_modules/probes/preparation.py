"""What lies between the encoder's features and a probe's head."""

from typing import cast

from torch import Tensor, nn
from torch.nn.functional import normalize

from lightning_modules.classification import Classification
from lightning_modules.hmsn import CLIP, as_tangent
from lightning_modules.pretraining import Pretraining


class UnitLength(nn.LayerNorm):
    """MSN's preparation, for Euclidean heads: a learned LayerNorm, then L2 normalisation."""

    def forward(self, features: Tensor) -> Tensor:
        return normalize(super().forward(features))


class AsProjected(nn.Module):
    """HMSN's preparation, for hyperbolic heads: the target projector's input, with nothing learned.

    A Euclidean projector's input is scaled and clipped as a hyperbolic one's is, so both are probed alike.
    So are a classifier's features, under a batch norm whose statistics the caller must set.
    """

    def __init__(self, task: Pretraining | Classification) -> None:
        super().__init__()
        if isinstance(task, Pretraining):
            self.norm = task.target_projector.norm
            self.clip, self.curvature = task.hparams["projector_clip"], task.projector_curvature
        else:
            self.norm = nn.BatchNorm1d(cast(int, task.backbone.width), affine=False)
            self.clip, self.curvature = CLIP, 1.0
        self.eval()

    def forward(self, features: Tensor) -> Tensor:
        return as_tangent(self.norm(features), self.clip)

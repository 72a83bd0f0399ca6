"""Semantic segmentation of point clouds."""

from typing import Any, Literal

from torch import Tensor

from heads import InputError
from lightning_modules.backbones.sparse import MinkUNet
from lightning_modules.supervised import Batch, Supervised


class PointSegmentation(Supervised):
    """One label per point, from a Minkowski U-Net.

    Args:
        backbone: `minkunet18`, `minkunet34` or `minkunet_small`.
        engine: What runs the sparse convolutions: plain PyTorch, MinkowskiEngine after `make minkowski`,
            or spconv on a GPU. `auto` gives plain PyTorch. A checkpoint of one works with the others.
    """

    name = "lidar"
    dense = True

    def __init__(
        self,
        backbone: str = "minkunet34",
        engine: Literal["torch", "minkowski", "spconv", "auto"] = "torch",
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        del self.hparams["engine"]  # So that the checkpoint loads where the engine's library is absent.
        if self.compiled:
            raise InputError("model.compile does not suit point clouds: every scan would be compiled anew.")
        self._built_for = self._point_features()
        network = MinkUNet(backbone, len(self._built_for), engine)
        self.attach(network, network.width)

    def setup(self, stage: str) -> None:
        super().setup(stage)
        if len(given := self._point_features()) != len(self._built_for):
            raise InputError(
                f"The network was built for the point features {self._built_for}, but the data has {given}.\n"
                "Build the task with preprocessing=data.preprocessing."
            )

    def features(self, batch: Batch) -> Tensor:
        """``(points, dim)``: each point takes its voxel's embedding, and keeps its own label."""

        def embed(mirror: bool) -> Tensor:
            coordinates = batch["coordinates"]
            if mirror:  # In y, which changes no point feature. Voxel 0 starts at zero, so its image is -1.
                coordinates = coordinates.clone()
                coordinates[:, 2] = -1 - coordinates[:, 2]
            voxels, place = self.backbone(batch["features"], coordinates)
            return self.embed(voxels).index_select(0, place)

        return self.over_flips(embed)

    def per_sample(self, values: Tensor, batch: Batch) -> list[Tensor]:
        return list(values.split(batch["sizes"].tolist()))

    def _point_features(self) -> list[str]:
        return self.preprocessing.get("features", ["intensity", "height", "range"])

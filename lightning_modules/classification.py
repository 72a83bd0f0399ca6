"""Image classification."""

from typing import Any, Literal, Self, cast

from torch import Tensor

from heads import InputError
from lightning_modules.backbones.blocks import Top, blocks_of
from lightning_modules.backbones.catalog import is_own
from lightning_modules.backbones.encoder import ImageEncoder, NoEncoder, OwnEncoder
from lightning_modules.supervised import Batch, Supervised
from lightning_modules.warm_start import record_backbone

AUTO_BLOCKS = 4


class Classification(Supervised):
    """One label per image.

    Args:
        backbone: A CIFAR ResNet (`resnet8`, `resnet20`, `resnet32`), `vit_mini`, any timm model,
            a DINOv2 such as `facebook/dinov2-small`, or your own module, such as `my/nets.py:MyNet`.
            For an archive of features it is `none`.
        backbone_options: Further arguments of `timm.create_model`, or those of your own module.
        pretrained: Start from the backbone's published weights.
        backbone_config: What a backbone's repository says of its shape; a checkpoint provides it.
        tuned_blocks: Train only so many of the last blocks of a ViT or a ResNet. 'auto' is 4, and fewer where
            they would take too long or gain nothing.
    """

    name = "classify"
    dense = False

    def __init__(
        self,
        backbone: str = "resnet32",
        backbone_options: dict[str, Any] | None = None,
        pretrained: bool = False,
        backbone_config: dict[str, Any] | None = None,
        tuned_blocks: int | Literal["auto"] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        config, size = record_backbone(self, backbone, backbone_config), self.preprocessing.get("image_size")
        encoder: ImageEncoder | OwnEncoder | NoEncoder
        if (backbone == "none") != ("feature_width" in self.preprocessing):
            raise InputError(
                "model.backbone must be none if, and only if, the data is an archive of features."
            )
        if backbone == "none":
            encoder = NoEncoder(self.preprocessing["feature_width"])
        elif is_own(backbone):
            encoder = OwnEncoder(backbone, backbone_options, size or 224)
        else:
            encoder = ImageEncoder(backbone, backbone_options, pretrained, config)
            if size:
                encoder.check_size(size)
        self.attach(encoder, encoder.width)
        self.tuned_blocks: int | None = None
        if tuned_blocks is not None and not self.freeze_backbone:
            self.tune(min(AUTO_BLOCKS, self._block_count()) if tuned_blocks == "auto" else tuned_blocks)

    def tune(self, count: int) -> None:
        """Freeze the backbone but for its last ``count`` blocks."""
        if not 0 <= count <= self._block_count():
            raise InputError(
                f"model.tuned_blocks is {count}, but {self.hparams['backbone']} has "
                f"{self._block_count()} blocks that can train alone.\nOnly plain ViTs and ResNets have any."
            )
        backbone: Any = self.backbone.requires_grad_(False)
        self.tuned_blocks = self.hparams["tuned_blocks"] = count
        backbone.top = Top(backbone.network, count) if count else None
        if count:
            backbone.top.layers.requires_grad_()
        self.train(self.training)

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        if self.tuned_blocks is not None:
            backbone: Any = self.backbone.eval()
            if backbone.top:
                backbone.top.layers.train(mode)
        return self

    def _block_count(self) -> int:
        return len(blocks_of(self.backbone.network)) if isinstance(self.backbone, ImageEncoder) else 0

    def features(self, batch: Batch) -> Tensor:
        """The backbone's output may be given as ``encoded``, or its last blocks' input as ``tokens``."""
        if "tokens" in batch:
            return self.embed(cast(Top, self.backbone.top)(batch["tokens"].to(self.dtype)))
        return self.embed(batch["encoded"] if "encoded" in batch else self.backbone(batch["image"]))

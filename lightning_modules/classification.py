"""Image classification."""

from typing import Any

from torch import Tensor

from lightning_modules.backbones.catalog import is_own
from lightning_modules.backbones.encoder import ImageEncoder, OwnEncoder
from lightning_modules.supervised import Batch, Supervised
from lightning_modules.warm_start import record_backbone


class Classification(Supervised):
    """One label per image.

    Args:
        backbone: A CIFAR ResNet (`resnet8`, `resnet20`, `resnet32`), `vit_mini`, any timm model,
            a DINOv2 such as `facebook/dinov2-small`, or your own module, such as `my/nets.py:MyNet`.
        backbone_options: Further arguments of `timm.create_model`, or those of your own module.
        pretrained: Start from the backbone's published weights.
        backbone_config: What a backbone's repository says of its shape; a checkpoint provides it.
    """

    name = "classify"
    dense = False

    def __init__(
        self,
        backbone: str = "resnet32",
        backbone_options: dict[str, Any] | None = None,
        pretrained: bool = False,
        backbone_config: dict[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        config, size = record_backbone(self, backbone, backbone_config), self.preprocessing.get("image_size")
        encoder: ImageEncoder | OwnEncoder
        if is_own(backbone):
            encoder = OwnEncoder(backbone, backbone_options, size or 224)
        else:
            encoder = ImageEncoder(backbone, backbone_options, pretrained, config)
            if size:
                encoder.check_size(size)
        self.attach(encoder, encoder.width)

    def features(self, batch: Batch) -> Tensor:
        """A frozen backbone's output may come ready-made, as ``encoded``."""
        return self.embed(batch["encoded"] if "encoded" in batch else self.backbone(batch["image"]))

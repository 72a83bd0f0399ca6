"""A timm ViT that can drop a share of its patch tokens before the blocks."""

from typing import Any

from timm.models.vision_transformer import Block
from torch import Tensor

from heads._support.errors import InputError
from lightning_modules.backbones.catalog import Blueprint, building
from lightning_modules.backbones.encoder import ImageEncoder, is_vit


class MaskedViT(ImageEncoder):
    """Masks through timm's own patch dropout, which knows each family's prefix tokens and positions."""

    def __init__(
        self,
        name: str,
        options: dict[str, Any] | None = None,
        pretrained: bool = False,
        config: dict[str, Any] | None = None,
    ) -> None:
        with building(name, pretrained):
            plain = is_vit(Blueprint.of(name, config=config).name)
        if not plain:
            raise InputError(
                f"Pretraining drops patch tokens, so it needs a plain ViT, and {name!r} is not one.\n"
                "Choices: vit_mini, DINOv2, and timm's vit_*, deit*, eva* and flexivit_* models."
            )
        # Any rate makes timm add the layer; `forward` sets the real one.
        super().__init__(name, {**(options or {}), "patch_drop_rate": 0.5}, pretrained, config)
        del self.timm_options["patch_drop_rate"]
        # In a distilled model, timm would also drop the distillation token.
        self.network.patch_drop.num_prefix_tokens = self.network.num_prefix_tokens
        last = self.network.blocks[-1]
        if type(last) is Block and self.network.global_pool == "token":
            last.__class__, last.kept_tokens = _LastBlock, self.network.num_prefix_tokens

    def forward(self, images: Tensor, mask_ratio: float = 0.0) -> Tensor:
        self.network.patch_drop.prob = mask_ratio
        return super().forward(images)


class _LastBlock(Block):
    """Skips the MLP for patch tokens, which nothing reads after the last block."""

    kept_tokens: int

    def forward(self, x: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        attended = self.attn(self.norm1(x), *args, **kwargs)[:, : self.kept_tokens]
        x = x[:, : self.kept_tokens] + self.drop_path1(self.ls1(attended))
        return x + self.drop_path2(self.ls2(self.mlp(self.norm2(x))))

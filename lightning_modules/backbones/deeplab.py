"""DeepLab-v3+ up to its decoder's output."""

import math
from dataclasses import replace
from typing import Any

import torch
from timm.models import is_model_in_modules
from torch import Tensor, nn
from torch.nn.functional import interpolate, pad

from heads._support.errors import InputError
from lightning_modules.backbones.catalog import Blueprint, building
from lightning_modules.backbones.encoder import ANY_IMAGE_SIZE, Normalize, is_vit

DECODER_OPTIONS: dict[str, Any] = {
    "decoder_channels": 256,
    "decoder_atrous_rates": (6, 12, 18),
    "decoder_aspp_separable": True,
    "decoder_aspp_dropout": 0.1,
}
"""The rates are DeepLab-v3+'s for a stride of 16, and the dropout is mmsegmentation's."""
SET_BY_SMP = ("in_chans", "features_only", "output_stride", "out_indices")
"""Arguments of timm that a repository may hold, and that smp refuses to be given."""
SWINS = ("swin_transformer", "swin_transformer_v2", "swin_transformer_v2_cr")
REFUSALS = (AssertionError, AttributeError, LookupError, RuntimeError, TypeError, ValueError)
"""How timm's models turn down an argument or an image size."""


class DeepLab(nn.Module):
    """``(B, 3, H, W)`` in 0..255 to ``width`` channels at a quarter of the padded resolution.

    The encoder is dilated to ``output_stride`` if it can be. Otherwise its feature maps are resized.
    """

    stride = 4

    def __init__(
        self,
        encoder: str,
        options: dict[str, Any] | None,
        pretrained: bool,
        output_stride: int,
        config: dict[str, Any] | None = None,
    ) -> None:
        super().__init__()
        with building(encoder, pretrained):
            blueprint = Blueprint.of(encoder, options, config)
            rates = tuple(16 // output_stride * rate for rate in DECODER_OPTIONS["decoder_atrous_rates"])
            options = {**DECODER_OPTIONS, "decoder_atrous_rates": rates, **blueprint.options}
            arguments = blueprint, options, pretrained, output_stride
            self.encoder, self.decoder, self.multiple = _dilated(*arguments) or _resized(*arguments)
        self.normalize = Normalize(self.encoder.model)
        self.width: int = options["decoder_channels"]
        self.to(memory_format=torch.channels_last)

    def forward(self, images: Tensor, mirror: bool = False) -> Tensor:
        """``mirror`` flips the padded images and then the result, so that it lies on the same grid."""
        height, width = images.shape[-2:]
        margins = (0, -width % self.multiple, 0, -height % self.multiple)
        padded = pad(self.normalize(images), margins)
        features = self.decoder(self.encoder(padded.flip(-1) if mirror else padded))
        return features.flip(-1) if mirror else features


class ResizedMaps(nn.Module):
    """The feature maps of a timm model at the two strides that the decoder reads.

    The map nearest to stride 4 gives the detail. All later ones are joined at the output stride, so
    that a model with parallel branches, such as HRNet, trains every one.
    """

    def __init__(self, model: Any, output_stride: int) -> None:
        super().__init__()
        self.model, self.output_stride = model, output_stride
        strides, channels = model.feature_info.reduction(), model.feature_info.channels()
        self.detail = min(range(len(strides)), key=lambda i: abs(math.log2(strides[i] / DeepLab.stride)))
        self.context = slice(min(self.detail + 1, len(strides) - 1), None)
        self.out_channels = [3, 0, channels[self.detail], sum(channels[self.context])]

    def forward(self, images: Tensor) -> list[Tensor | None]:
        def resize(features: Tensor, stride: int) -> Tensor:
            if getattr(self.model, "output_fmt", None) == "NHWC":
                features = features.movedim(-1, 1)
            size = tuple(side // stride for side in images.shape[-2:])
            return features if features.shape[-2:] == size else interpolate(features, size, mode="bilinear")

        maps = self.model(images)
        context = torch.cat([resize(features, self.output_stride) for features in maps[self.context]], 1)
        # The decoder reads the third map and the last.
        return [None, None, resize(maps[self.detail], DeepLab.stride), context]


Parts = tuple[Any, nn.Module, int]
"""An encoder, its decoder, and what an image's sides must be multiples of."""


def _dilated(
    blueprint: Blueprint, options: dict[str, Any], pretrained: bool, output_stride: int
) -> Parts | None:
    from segmentation_models_pytorch import DeepLabV3Plus  # Slow to import, and only this task needs it.

    weights = pretrained or None  # smp reads False as a wish for weights.
    name, arguments = blueprint.arguments(pretrained)
    options = {key: arguments[key] for key in arguments if key not in SET_BY_SMP} | options
    try:
        model = DeepLabV3Plus(
            f"tu-{name}", encoder_weights=weights, encoder_output_stride=output_stride, **options
        )
        # Some models take an output stride and ignore it.
        _try_size(nn.Sequential(model.encoder, model.decoder), 3 * output_stride, 5 * output_stride)
    except REFUSALS:
        return None
    return model.encoder, model.decoder, output_stride


def _resized(blueprint: Blueprint, options: dict[str, Any], pretrained: bool, output_stride: int) -> Parts:
    from segmentation_models_pytorch.base.initialization import initialize_decoder
    from segmentation_models_pytorch.decoders.deeplabv3.decoder import DeepLabV3PlusDecoder

    name = blueprint.name
    timm_options = {key: value for key, value in options.items() if key not in DECODER_OPTIONS}
    if is_model_in_modules(name, SWINS) and not blueprint.source:  # A repository's keeps its own size.
        timm_options = {"strict_img_size": False, **timm_options}
    elif is_vit(name):
        timm_options = {**ANY_IMAGE_SIZE, **timm_options}
    try:
        model = replace(blueprint, options=timm_options).build(pretrained, features_only=True)
        encoder = ResizedMaps(model, output_stride)
    except (AssertionError, AttributeError, LookupError) as error:
        raise InputError(
            f"Segmentation needs feature maps, and timm gives none for {name!r} ({error!r}).\n"
            "Check model.backbone_options, or choose another backbone."
        ) from error
    decoder = DeepLabV3PlusDecoder(
        encoder.out_channels,
        encoder_depth=5,
        out_channels=options["decoder_channels"],
        atrous_rates=options["decoder_atrous_rates"],
        output_stride=output_stride,
        aspp_separable=options["decoder_aspp_separable"],
        aspp_dropout=options["decoder_aspp_dropout"],
    )
    initialize_decoder(decoder)
    return encoder, decoder, _side_multiple(name, encoder, timm_options.get("img_size"))


def _side_multiple(name: str, encoder: ResizedMaps, img_size: Any) -> int:
    """The encoder's stride or, where it attends within windows, the size that it was built for."""
    stride = max(encoder.model.feature_info.reduction())
    built_for = img_size if isinstance(img_size, int) else encoder.model.pretrained_cfg["input_size"][-1]
    for side in sorted({stride, 2 * stride, 4 * stride, built_for}):
        multiple = math.lcm(side, encoder.output_stride)
        try:
            _try_size(encoder, multiple, 2 * multiple)
        except REFUSALS as error:
            reason = repr(error).splitlines()[0]
        else:
            return multiple
    raise InputError(
        f"Segmentation needs a backbone that takes images of any size, but {name!r}, built for {built_for} "
        f"pixels a side, fails on {multiple}×{2 * multiple}: {reason:.200}\nChoose another backbone."
    )


@torch.no_grad()
def _try_size(network: nn.Module, height: int, width: int) -> None:
    """Run ``network`` on a blank image, which changes no statistics and draws no random numbers."""
    network.to(memory_format=torch.channels_last).eval()
    try:
        network(torch.zeros(1, 3, height, width).to(memory_format=torch.channels_last))
    finally:
        network.train()

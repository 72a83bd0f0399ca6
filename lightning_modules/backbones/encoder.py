"""An image as one feature vector."""

from contextlib import nullcontext
from typing import Any

import timm
import torch
from timm.data import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from timm.models.eva import Eva
from timm.models.vision_transformer import VisionTransformer
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from heads._support.errors import InputError
from lightning_modules.backbones.catalog import CIFAR_RESNETS, Blueprint, building
from lightning_modules.backbones.resnet import CifarResNet

ANY_IMAGE_SIZE = {"dynamic_img_size": True, "dynamic_img_pad": True}
"""What makes a timm ViT accept images of other sizes than it was built for."""


class Normalize(nn.Module):
    """RGB values in 0..255, of any dtype, standardised as ``network``'s published weights expect."""

    mean: Tensor
    std: Tensor

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        config = getattr(network, "pretrained_cfg", {})
        self.register_buffer("mean", torch.tensor(config.get("mean", IMAGENET_DEFAULT_MEAN)).view(3, 1, 1))
        self.register_buffer("std", torch.tensor(config.get("std", IMAGENET_DEFAULT_STD)).view(3, 1, 1))

    def forward(self, images: Tensor) -> Tensor:
        images = images.to(self.mean.dtype, memory_format=torch.channels_last)
        return torch.addcmul(-self.mean / self.std, images, 1 / (255 * self.std))


class ImageEncoder(nn.Module):
    """``(B, 3, H, W)`` in 0..255 to ``(B, width)``, by a CIFAR ResNet or a network that timm builds."""

    def __init__(
        self,
        name: str,
        options: dict[str, Any] | None = None,
        pretrained: bool = False,
        config: dict[str, Any] | None = None,
    ) -> None:
        super().__init__()
        self.network: Any
        with building(name, pretrained):
            if name in CIFAR_RESNETS:
                self.network = CifarResNet(CIFAR_RESNETS[name], **options or {})
            else:
                blueprint = Blueprint.of(name, options, config)
                defaults = ANY_IMAGE_SIZE if is_vit(blueprint.name) else {}
                self.timm_name, self.timm_options = blueprint.arguments(False, **defaults)
                self.network = blueprint.build(pretrained, num_classes=0, **defaults)
        self.normalize = Normalize(self.network)
        self.width: int = getattr(self.network, "head_hidden_size", None) or self.network.num_features
        embeddings = self.network.no_weight_decay() if hasattr(self.network, "no_weight_decay") else ()
        self.undecayed = tuple(f"network.{parameter}" for parameter in embeddings)

    @torch.no_grad()
    def check_size(self, side: int) -> None:
        """Refuse a size of image that the network cannot take."""
        try:
            self.eval()(torch.zeros(1, 3, side, side))
        except (AssertionError, RuntimeError, ValueError) as error:
            usual = getattr(self.network, "pretrained_cfg", {}).get("input_size", [224])[-1]
            raise InputError(
                f"The backbone cannot take images of {side} pixels: {error}\nTry --data.image_size {usual}."
            ) from None
        self.train()

    def forward(self, images: Tensor) -> Tensor:
        must_repeat = self.training and torch.are_deterministic_algorithms_enabled()
        with _ResizingOnCpu() if must_repeat else nullcontext():
            return self.network(self.normalize(images))


class _ResizingOnCpu(TorchFunctionMode):
    """A ViT resizes its position embeddings bicubically, which on CUDA has no deterministic gradient."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is nn.functional.interpolate and kwargs["mode"] == "bicubic":
            return func(args[0].cpu(), **kwargs).to(args[0].device)
        return func(*args, **kwargs or {})


def is_vit(timm_name: str) -> bool:
    """Whether timm builds this model as a plain ViT, whose tokens can be dropped."""
    try:
        with torch.device("meta"):
            return isinstance(timm.create_model(timm_name), VisionTransformer | Eva)
    except (RuntimeError, NotImplementedError):  # Some other families read tensors while they are built.
        return False

"""An image as one feature vector: by a network of timm's or ours, by a masked ViT, or by a user's own."""

import inspect
from contextlib import nullcontext, suppress
from functools import cache
from typing import Any

import timm
import torch
from timm.data import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from timm.models.eva import Eva
from timm.models.vision_transformer import VisionTransformer
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from heads._support import plugins
from heads._support.errors import InputError
from lightning_modules.backbones.blocks import Top, skip_unread_tokens
from lightning_modules.backbones.catalog import CIFAR_RESNETS, Blueprint, CifarResNet, building, is_own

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
        self.top: Top | None = None
        """The last blocks, if only they train."""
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

    def entering(self, images: Tensor) -> Tensor:
        """What ``top`` turns into the features."""
        assert self.top
        return self.top.entering(self.normalize(images))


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
        skip_unread_tokens(self.network)

    def forward(self, images: Tensor, mask_ratio: float = 0.0) -> Tensor:
        self.network.patch_drop.prob = mask_ratio
        return super().forward(images)


class OwnEncoder(nn.Module):
    """``(B, 3, side, side)`` in 0..255 to ``(B, width)``, by the module that ``name`` names.

    Attributes:
        code: The text of that module's file, which decides the features as much as the weights do.
    """

    def __init__(self, name: str, options: dict[str, Any] | None, side: int) -> None:
        super().__init__()
        network = plugins.resolve(name, nn.Module, "backbone")
        try:
            self.network = network(**options or {})
        except TypeError as error:
            raise InputError(
                f"The backbone {name!r} cannot be built: {error}\nIts arguments are model.backbone_options."
            ) from error
        self.normalize = Normalize(self.network)
        self.width = self._measure(name, side)
        self.code = ""
        with suppress(OSError, TypeError):  # A class from a notebook has no file.
            self.code = inspect.getsource(inspect.getmodule(network) or network)

    def forward(self, images: Tensor) -> Tensor:
        # `view`, which many networks flatten with, fails on channels-last tensors.
        return self.network(self.normalize(images).contiguous())

    def _measure(self, name: str, side: int) -> int:
        """The width of blank images' features, found without changing statistics or random numbers."""
        expected = f"The backbone {name!r} must map images (N, 3, {side}, {side}) to features (N, width)"
        try:
            with torch.no_grad(), torch.random.fork_rng(devices=[]):
                features = self.eval()(torch.zeros(2, 3, side, side))
        except (AssertionError, RuntimeError, TypeError, ValueError) as error:
            raise InputError(
                f"{expected}, but it fails: {error}\nCheck its forward method, and data.image_size."
            ) from error
        self.train()
        if not isinstance(features, Tensor) or features.ndim != 2 or len(features) != 2:
            found = tuple(features.shape) if isinstance(features, Tensor) else f"a {type(features).__name__}"
            raise InputError(f"{expected}, but for N = 2 it gives {found}.\nReturn one pooled row per image.")
        return features.shape[1]


class NoEncoder(nn.Identity):
    """For inputs that are features already."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.width = width


class _ResizingOnCpu(TorchFunctionMode):
    """A ViT resizes its position embeddings bicubically, which on CUDA has no deterministic gradient."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is nn.functional.interpolate and kwargs["mode"] == "bicubic":
            return func(args[0].cpu(), **kwargs).to(args[0].device)
        return func(*args, **kwargs or {})


@cache
def architecture(backbone: str) -> str:
    """A plain "vit", another "transformer", or a "convnet". A transformer needs far lower rates."""
    try:
        if backbone in CIFAR_RESNETS or is_own(backbone):
            return "convnet"
        with torch.device("meta"):
            network = timm.create_model(Blueprint.of(backbone).name)
    except (InputError, RuntimeError, ValueError, KeyError):  # Building it says why. Low rates do no harm.
        return "transformer"
    if isinstance(network, VisionTransformer | Eva):
        return "vit"
    attends = any(name.endswith(("qkv", "q_proj", ".kv")) for name, _ in network.named_modules())
    return "transformer" if attends else "convnet"


def is_vit(timm_name: str) -> bool:
    """Whether timm builds this model as a plain ViT, whose tokens can be dropped."""
    try:
        with torch.device("meta"):
            return isinstance(timm.create_model(timm_name), VisionTransformer | Eva)
    except (RuntimeError, NotImplementedError):  # Some other families read tensors while they are built.
        return False

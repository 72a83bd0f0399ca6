"""Backbone names: timm's, repositories, users' classes, and the small networks that horolab adds."""

import difflib
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from importlib.util import find_spec
from typing import Any, Self

import timm
from safetensors import SafetensorError
from safetensors.torch import load_file
from timm.models.resnet import BasicBlock, downsample_conv
from torch import nn

from heads._support import plugins
from heads._support.errors import InputError
from lightning_modules.backbones import repositories
from lightning_modules.backbones.dinov2 import Dinov2

CIFAR_RESNETS = {"resnet8": 1, "resnet20": 3, "resnet32": 5}
"""Their blocks a stage."""

PRESETS: dict[str, tuple[str, dict[str, Any]]] = {
    "vit_mini": (
        "vit_tiny_patch16_224",
        {"img_size": 28, "patch_size": 7, "embed_dim": 64, "depth": 3, "num_heads": 2},
    ),
}
"""Timm models with other sizes, small enough for a CPU. They have no published weights."""


class CifarResNet(nn.Sequential):
    """He et al.'s (2016), which timm lacks: a 3×3 stem, and ``blocks`` residual blocks for each width.

    ``shortcut_size`` is the kernel size of the shortcuts that halve the image.
    """

    def __init__(self, blocks: int = 5, widths: Sequence[int] = (16, 32, 64), shortcut_size: int = 1) -> None:
        channels = widths[0]
        stem = nn.Conv2d(3, channels, 3, padding=1, bias=False)
        layers: list[nn.Module] = [stem, nn.BatchNorm2d(channels), nn.ReLU(inplace=True)]
        for stage, width in enumerate(widths):
            for block in range(blocks):
                stride = 2 if stage and not block else 1
                shortcut = downsample_conv(channels, width, shortcut_size, stride) if stride > 1 else None
                residual = BasicBlock(channels, width, stride, shortcut)
                residual.zero_init_last()
                layers.append(residual)
                channels = width
        super().__init__(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten())
        self.num_features = channels
        for module in self.modules():
            if isinstance(module, nn.Conv2d):
                nn.init.kaiming_normal_(module.weight, mode="fan_out", nonlinearity="relu")


def is_own(name: str) -> bool:
    """Whether ``name`` names a class of the user's. timm's names hold dots and colons too."""
    if repositories.source_of(name) or not plugins.is_plugin(name):
        return False
    if ":" in name:
        return True
    package = name.partition(".")[0]
    if timm.is_model(package):
        return False
    plugins.search_working_directory()
    return package in sys.modules or find_spec(package) is not None


@dataclass(frozen=True)
class Blueprint:
    """How timm builds a backbone.

    Attributes:
        name: timm's name for it.
        options: Arguments of ``timm.create_model``.
        source: The repository or folder that it comes from, if any.
        config: What that source says of it (``repositories.describe``).
    """

    name: str
    options: dict[str, Any]
    source: str = ""
    config: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def of(
        cls, backbone: str, options: dict[str, Any] | None = None, config: dict[str, Any] | None = None
    ) -> Self:
        """With the ``config`` that a checkpoint holds, the backbone's source is not read."""
        if source := repositories.source_of(backbone):
            config = config or repositories.describe(source)
            return cls(config["architecture"], options or {}, source, config)
        if backbone in CIFAR_RESNETS or is_own(backbone):
            raise InputError(f"The backbone {backbone!r} serves classification only. Choose one of timm's.")
        name, preset = PRESETS.get(backbone, (backbone, {}))
        if not timm.is_model(name):
            raise _unknown(name)
        return cls(name, preset | (options or {}))

    def arguments(self, pretrained: bool, **defaults: Any) -> tuple[str, dict[str, Any]]:
        """What to give ``timm.create_model``. ``defaults`` yield to the blueprint's options."""
        options = {**defaults, **self.options}
        if pretrained and self.config.get("format") == "timm":
            return self.source, options
        return self.name, {**self.config.get("arguments", {}), **options}

    def build(self, pretrained: bool, **defaults: Any) -> Any:
        name, options = self.arguments(pretrained, **defaults)
        if self.config.get("format") != "dinov2":
            return timm.create_model(name, pretrained, **options)
        network = timm.create_model(name, **options)
        vit: Any = network.model if options.get("features_only") else network
        vit.__class__ = Dinov2
        if pretrained:
            vit.load_published(load_file(repositories.fetch(self.source, "model.safetensors")))
        return network


def _unknown(name: str) -> InputError:
    ours = [*CIFAR_RESNETS, *PRESETS]
    near = difflib.get_close_matches(name.partition(".")[0].lower(), [*timm.list_models(), *ours], n=5)
    hint = f" The nearest are {', '.join(near)}." if near else ""
    return InputError(
        f"Unknown backbone {name!r}.{hint}\nChoices: {', '.join(ours)}; every name in timm.list_models(); a "
        "Hub repository such as facebook/dinov2-small; local-dir:FOLDER; or a class of your own that Python "
        f"can import, as {plugins.FORMS}."
    )


@contextmanager
def building(name: str, pretrained: bool) -> Iterator[None]:
    """Turn a library's refusal to build or fetch the backbone ``name`` into a message."""
    if pretrained and name in (*PRESETS, *CIFAR_RESNETS):
        raise InputError(f"The backbone {name!r} has no published weights. Set --model.pretrained false.")
    try:
        yield
    except InputError:
        raise
    except OSError as error:
        raise InputError(
            f"The weights of {name!r} could not be fetched: {str(error).strip().splitlines()[0]}\n"
            + repositories.advice(
                error,
                f"Run `horolab fetch {name}` where there is a network, or set --model.pretrained false.",
            )
        ) from error
    except (TypeError, ValueError, RuntimeError, AssertionError, KeyError, SafetensorError) as error:
        raise InputError(
            f"The backbone {name!r} cannot be built for this task: {str(error) or repr(error)}\n"
            "Check model.backbone_options and model.pretrained, or choose another backbone."
        ) from error

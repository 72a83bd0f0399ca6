"""A user's own network as a classifier's backbone."""

import inspect
from contextlib import suppress
from typing import Any

import torch
from torch import Tensor, nn

from heads._support import plugins
from heads._support.errors import InputError
from lightning_modules.backbones.encoder import Normalize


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

"""The Minkowski U-Net of Choy et al. (2019), written once over all engines."""

import ctypes
import math
import platform
from collections.abc import Callable
from functools import cache

import torch
from torch import Tensor, nn

from heads._support.errors import unknown
from lightning_modules.backbones.sparse import minkowski_engine, spconv_engine, torch_engine
from lightning_modules.backbones.sparse.voxels import Convolutions, Convolve, voxelise

ENGINES: dict[str, Callable[[Tensor, int, int], Convolutions]] = {
    "torch": torch_engine.convolutions,
    "minkowski": minkowski_engine.convolutions,
    "spconv": spconv_engine.convolutions,
}
"""Each takes the voxels' distinct and sorted keys, the size of the stem, and the number of halvings."""
_LIBRARIES = {"minkowski": minkowski_engine.library, "spconv": spconv_engine.library}
_AUTO = "torch"
"""spconv is published as faster on a GPU, but must pass the GPU tests before it is chosen unasked."""
LARGEST_REUSED = 32 * 2**20
"""glibc returns every block of more bytes to the system, and the next one costs a fault for each page."""

_WIDTHS = (32, 64, 128, 256, 256, 128, 96, 96)
# The stem's kernel size, then the width and the number of blocks of four stages down and four up.
NETWORKS = {
    "minkunet_small": (3, (16, 24, 32, 48, 32, 24, 16, 16), (1,) * 8),
    "minkunet18": (5, _WIDTHS, (2,) * 8),
    "minkunet34": (5, _WIDTHS, (2, 3, 4, 6, 2, 2, 2, 2)),
}


class ConvNorm(nn.Module):
    """A convolution without bias, then batch norm over the voxels of all scans."""

    def __init__(self, inputs: int, outputs: int, size: int) -> None:
        super().__init__()
        shape = (inputs, outputs) if size == 1 else (size**3, inputs, outputs)
        self.kernel = nn.Parameter(torch.randn(shape) * math.sqrt(2 / (size**3 * outputs)))
        self.norm = nn.BatchNorm1d(outputs)

    def forward(self, features: Tensor, convolve: Convolve = torch.mm) -> Tensor:
        features = convolve(features, self.kernel)
        if len(features) == 1:  # Batch norm refuses to train on one row, which a tiny scan shrinks to.
            return self.norm(features.repeat(2, 1))[:1]
        return self.norm(features)


class Block(nn.Module):
    """ResNet's basic block."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.first, self.second = ConvNorm(inputs, outputs, 3), ConvNorm(outputs, outputs, 3)
        self.shortcut = nn.Identity() if inputs == outputs else ConvNorm(inputs, outputs, 1)

    def forward(self, features: Tensor, convolve: Convolve) -> Tensor:
        residual = self.second(self.first(features, convolve).relu_(), convolve)
        return residual.add_(self.shortcut(features)).relu_()


class Stage(nn.Module):
    """A change of resolution, then blocks. On the way up, the encoder's features join in between."""

    def __init__(self, inputs: int, outputs: int, blocks: int, skipped: int = 0) -> None:
        super().__init__()
        resampled = outputs if skipped else inputs
        self.resample = ConvNorm(inputs, resampled, 2)
        self.blocks = nn.ModuleList(
            Block(outputs if n else resampled + skipped, outputs) for n in range(blocks)
        )

    def forward(
        self, features: Tensor, resample: Convolve, convolve: Convolve, skipped: Tensor | None = None
    ) -> Tensor:
        features = self.resample(features, resample).relu_()
        if skipped is not None:
            features = torch.cat([features, skipped], dim=1)
        for block in self.blocks:
            features = block(features, convolve)
        return features


class MinkUNet(nn.Module):
    """A sparse U-Net that gives ``width`` channels to each occupied voxel.

    Args:
        name: ``minkunet18``, ``minkunet34`` or ``minkunet_small``.
        in_channels: Features of each point.
        engine: ``torch``, ``minkowski``, ``spconv`` or ``auto``. The weights are the same for all.
    """

    def __init__(self, name: str = "minkunet34", in_channels: int = 1, engine: str = "torch") -> None:
        super().__init__()
        if name not in NETWORKS:
            raise unknown("point-cloud backbone", name, NETWORKS)
        self.engine = _AUTO if engine == "auto" else engine
        if self.engine not in ENGINES:
            raise unknown("engine", engine, [*ENGINES, "auto"])
        if self.engine in _LIBRARIES:
            _LIBRARIES[self.engine]()
        self.stem_size, widths, blocks = NETWORKS[name]
        self.width = widths[-1]
        inputs = (widths[0], *widths)
        self.stem = ConvNorm(in_channels, widths[0], self.stem_size)
        self.encoder = nn.ModuleList(Stage(inputs[n], widths[n], blocks[n]) for n in range(4))
        self.decoder = nn.ModuleList(
            Stage(inputs[n], widths[n], blocks[n], inputs[7 - n]) for n in range(4, 8)
        )

    def forward(self, features: Tensor, coordinates: Tensor) -> tuple[Tensor, Tensor]:
        """The features of the voxels, and the row of each point's voxel among them.

        Args:
            features: ``(points, in_channels)``. Points that share a voxel are averaged.
            coordinates: ``(points, 4)`` integers: the scan's place in the batch, and the voxel's x, y and z.
        """
        features, keys, place = voxelise(features, coordinates)
        output_bytes = len(keys) * self.width * features.element_size()
        if self.training and keys.is_cpu and output_bytes > LARGEST_REUSED:
            keep_freed_memory()
        # The libraries cannot hold an empty map, and with no voxel the engines cannot differ.
        engine = ENGINES[self.engine if len(keys) else "torch"]
        stem, within, downs, ups = engine(keys, self.stem_size, len(self.encoder))

        features, skipped = self.stem(features, stem).relu_(), []
        for stage, down, convolve in zip(self.encoder, downs, within[1:], strict=True):
            skipped.append(features)
            features = stage(features, down, convolve)
        for stage, up, convolve in zip(self.decoder, ups[::-1], within[-2::-1], strict=True):
            features = stage(features, up, convolve, skipped.pop())
        return features, place


@cache
def keep_freed_memory() -> None:
    """From here on the process reuses what it frees, as PyTorch does on a GPU. See ``man mallopt``."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(-4, 0)  # M_MMAP_MAX
        libc.mallopt(-1, -1)  # M_TRIM_THRESHOLD

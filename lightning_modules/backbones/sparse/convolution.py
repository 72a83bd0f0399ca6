"""A sparse convolution in plain PyTorch: gather, multiply by each offset's weights, and sum."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import accumulate
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable
from torch.nn import functional

from lightning_modules.backbones.sparse.voxels import integers

CACHED_PAIRS = 2**16
"""A CPU goes through all offsets for this many pairs at a time, so that their voxels stay in its cache."""
TILED_PAIRS = 2**21
"""The most pairs that a GPU gathers at once."""
TILES = 128
"""Fewer would need more padding, and more would need more copies of the weights."""
ALIGNMENT = 64


class Tiles:
    """One end of the pairs, in tiles of equal height, so that one batched product serves all offsets.

    A LiDAR voxel has few of its 26 neighbours, and some offsets have a hundred times the pairs of others. So
    each offset takes as many tiles as it needs, and only its last is padded. Both ends get the same layout.

    Args:
        rows: For each offset, the rows of its pairs' voxels.
        voxels: The rows of all voxels: 0, 1, 2 and so on.
    """

    def __init__(self, rows: Sequence[Tensor], voxels: Tensor) -> None:
        counts = [len(own) for own in rows]
        self.pairs, self.voxels = sum(counts), voxels
        self.height = ALIGNMENT * max(1, math.ceil(self.pairs / TILES / ALIGNMENT))
        blanks = rows[0].new_full((self.height,), -1)
        self._padded = torch.cat([part for own in rows for part in (own, blanks[: -len(own) % self.height])])
        self._rows = self._padded.clamp(min=0)

        tiles = [math.ceil(count / self.height) for count in counts]
        offsets = [offset for offset, count in enumerate(tiles) for _ in range(count)]
        table = integers([*offsets, *range(len(offsets)), *accumulate(tiles[:-1], initial=0)], blanks.device)
        self._offsets, self._tiles, self._first_tiles = table.split([len(offsets), len(offsets), len(rows)])

    def gather(self, features: Tensor, zero_padding: bool = False) -> Tensor:
        """``(tiles, height, channels)``. Unless it is zeroed, the padding repeats the first voxel."""
        rows = features.index_select(0, self._rows)
        if zero_padding:
            rows.index_fill_(0, self._sorted[0], 0)
        return rows.unflatten(0, (len(self._tiles), self.height))

    def weights(self, kernel: Tensor) -> Tensor:
        """``(tiles, in, out)``."""
        return kernel.index_select(0, self._offsets)

    # A bag's sum needs no atomic additions, so it is deterministic, and it rounds half precision only once.
    def sum_by_voxel(self, values: Tensor) -> Tensor:
        """``(tiles, height, channels)`` to ``(voxels, channels)``, without the padding."""
        _, order, starts = self._sorted
        return functional.embedding_bag(order, values.flatten(0, 1), starts, mode="sum")

    def sum_by_offset(self, values: Tensor) -> Tensor:
        """``(tiles, in, out)`` to ``(offsets, in, out)``."""
        sums = functional.embedding_bag(self._tiles, values.flatten(1), self._first_tiles, mode="sum")
        return sums.unflatten(1, values.shape[1:])

    @cached_property
    def _sorted(self) -> tuple[Tensor, Tensor, Tensor]:
        """The places of the padding, those of the pairs by voxel, and where each voxel's pairs start."""
        rows, places = self._padded.sort(stable=True)
        padding = len(rows) - self.pairs
        starts = torch.searchsorted(rows[padding:], self.voxels)
        return places[:padding], places[padding:], starts


class Ends:
    """The input or the output ends of a kernel map's pairs, given as to `Tiles`."""

    def __init__(self, rows: Sequence[Tensor], voxels: Tensor) -> None:
        self.rows, self.voxels = rows, voxels

    @cached_property
    def runs(self) -> list[tuple[int, Tensor]]:
        """Offsets with some of their rows. Rows ascend, so the runs of a part lie near each other."""
        parts = self._parts(CACHED_PAIRS)
        return [(offset, rows) for part in parts for offset, rows in enumerate(part) if len(rows)]

    @cached_property
    def tiles(self) -> list[Tiles]:
        return [Tiles(part, self.voxels) for part in self._parts(TILED_PAIRS)]

    def _parts(self, pairs: int) -> list[Sequence[Tensor]]:
        """Parts of about that many pairs at most, each with an equal share of every offset's."""
        parts = math.ceil(sum(map(len, self.rows)) / pairs)
        if parts <= 1:
            return [self.rows]
        return list(zip(*(rows.tensor_split(parts) for rows in self.rows), strict=True))


@dataclass(frozen=True)
class KernelMap:
    """Which input voxel feeds which output voxel through each offset of a kernel.

    Calling it convolves ``(inputs, in)`` features with a ``(offsets, in, out)`` kernel. Every size is
    known on the host by then, so the call never waits for the device. Only the features and the kernel are
    kept for the backward pass, where autograd would keep a row for every pair.

    Attributes:
        centre: The offset that pairs every voxel with itself, if any.
    """

    inputs: Ends
    outputs: Ends
    centre: int | None = None

    def transposed(self) -> "KernelMap":
        return KernelMap(self.outputs, self.inputs, self.centre)

    def __call__(self, features: Tensor, kernel: Tensor) -> Tensor:
        device = features.device.type
        if torch.is_autocast_enabled(device) and features.dtype != torch.float64:
            dtype = torch.get_autocast_dtype(device)
            features, kernel = features.to(dtype), kernel.to(dtype)
        # Offset by offset, a sum in half precision would be rounded once for each.
        function = _ByOffset if features.is_cpu and features.element_size() >= 4 else _ByTile
        return function.apply(features, kernel, self)


class _ByOffset(torch.autograd.Function):
    """For a CPU: many small products, and no padding."""

    @staticmethod
    def forward(ctx: Any, features: Tensor, kernel: Tensor, pairs: KernelMap) -> Tensor:
        ctx.save_for_backward(features, kernel)
        ctx.pairs = pairs
        total = _through_centre(features, kernel, pairs.centre, len(pairs.outputs.voxels))
        for offset, inputs, outputs in _runs(pairs):
            total.index_add_(0, outputs, features.index_select(0, inputs) @ kernel[offset])
        return total

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor, None]:
        (features, kernel), pairs, grad = ctx.saved_tensors, ctx.pairs, grad.contiguous()
        grad_kernel = kernel.new_zeros(kernel.shape)
        # Autocast may surround the backward pass of a convolution that it did not cover.
        with torch.autocast("cpu", enabled=False):
            grad_features = _through_centre(grad, kernel.mT, pairs.centre, len(pairs.inputs.voxels))
            if pairs.centre is not None:
                grad_kernel[pairs.centre].addmm_(features.T, grad)
            for offset, inputs, outputs in _runs(pairs):
                grads = grad.index_select(0, outputs)
                grad_kernel[offset].addmm_(features.index_select(0, inputs).T, grads)
                grad_features.index_add_(0, inputs, grads @ kernel[offset].T)
        return grad_features, grad_kernel, None


def _through_centre(features: Tensor, kernel: Tensor, centre: int | None, voxels: int) -> Tensor:
    return features.new_zeros(voxels, kernel.shape[2]) if centre is None else features @ kernel[centre]


def _runs(pairs: KernelMap) -> Iterator[tuple[int, Tensor, Tensor]]:
    for (offset, inputs), (_, outputs) in zip(pairs.inputs.runs, pairs.outputs.runs, strict=True):
        if offset != pairs.centre:
            yield offset, inputs, outputs


class _ByTile(torch.autograd.Function):
    """For a GPU: four launches forward and eight backward, whatever the kernel's size."""

    @staticmethod
    def forward(ctx: Any, features: Tensor, kernel: Tensor, pairs: KernelMap) -> Tensor:
        ctx.save_for_backward(features, kernel)
        ctx.pairs = pairs
        sums = (
            outputs.sum_by_voxel(inputs.gather(features).bmm(inputs.weights(kernel)))
            for inputs, outputs in zip(pairs.inputs.tiles, pairs.outputs.tiles, strict=True)
        )
        return reduce(Tensor.add_, sums)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        (features, kernel), pairs = ctx.saved_tensors, ctx.pairs
        grad_features = grad_kernel = None
        for inputs, outputs in zip(pairs.inputs.tiles, pairs.outputs.tiles, strict=True):
            grads = outputs.gather(grad, zero_padding=True)
            grad_kernel = _add(grad_kernel, inputs.sum_by_offset(inputs.gather(features).mT.bmm(grads)))
            if ctx.needs_input_grad[0]:
                grad_features = _add(grad_features, inputs.sum_by_voxel(grads.bmm(inputs.weights(kernel).mT)))
        return grad_features, grad_kernel, None


def _add(total: Tensor | None, part: Tensor) -> Tensor:
    return part if total is None else total.add_(part)

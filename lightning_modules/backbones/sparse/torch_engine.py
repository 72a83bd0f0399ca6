"""The default engine: kernel maps from sorted integer keys, in plain PyTorch on any device."""

from itertools import islice, product

import torch
from torch import Tensor
from torch.nn import functional

from lightning_modules.backbones.sparse.convolution import Ends, KernelMap
from lightning_modules.backbones.sparse.voxels import Convolutions, X, Y, Z, integers


def convolutions(keys: Tensor, stem_size: int, depth: int) -> Convolutions:
    """Build every kernel map. All that waits for the device happens here, before the first convolution."""
    grids, halvings = [_Grid(keys, stride=1)], []
    for _ in range(depth):
        halvings.append(_Children(grids[-1]))
        grids.append(halvings[-1].coarse)
    searches: list[_Children | _Neighbours] = [*halvings, *(_Neighbours(grid, 3) for grid in grids)]
    if stem_size != 3:
        searches.append(_Neighbours(grids[0], stem_size))

    counts = iter(torch.cat([search.counts for search in searches]).tolist())
    maps = [search.kernel_map(list(islice(counts, len(search.counts)))) for search in searches]
    down, within = maps[:depth], maps[depth : depth + len(grids)]
    stem = within[0] if stem_size == 3 else maps[-1]
    return Convolutions(stem, within, down, [pairs.transposed() for pairs in down])


class _Grid:
    """The voxels of one resolution, ``stride`` finest voxels wide. Each has the key of its lowest corner."""

    def __init__(self, keys: Tensor, stride: int) -> None:
        self.keys, self.stride = keys, stride
        self.rows = torch.arange(len(keys), device=keys.device)

    def offsets(self, steps: range) -> list[int]:
        """What each offset of a cubic kernel adds to a key."""
        return [self.stride * (z * Z + y * Y + x * X) for z, y, x in product(steps, repeat=3)]


class _Neighbours:
    """The search for a kernel of odd size. ``counts`` has the pairs of each offset before the centre.

    The other offsets' pairs are those of their opposites, swapped.
    """

    def __init__(self, grid: _Grid, size: int) -> None:
        self.grid, keys, half = grid, grid.keys, size**3 // 2
        offsets = grid.offsets(range(-(size // 2), size // 2 + 1))[: half + size // 2 + 1]
        # Voxels along x have consecutive keys: one search finds a line's start, and the rest is a walk.
        wanted = keys + integers([offsets[x::size] for x in range(size)], keys.device)[..., None]
        padded = functional.pad(keys, (0, 1), value=-1)
        rows, hits = [torch.searchsorted(keys, wanted[0])], []
        for x in range(size):
            hits.append(padded[rows[x]] == wanted[x])
            if x + 1 < size:
                rows.append(rows[x] + hits[x])
        self.rows, self.hits = (torch.stack(found, dim=1).flatten(0, 1)[:half] for found in (rows, hits))
        self.counts = self.hits.sum(1)

    def kernel_map(self, counts: list[int]) -> KernelMap:
        voxels = self.grid.rows
        # `nonzero` would wait for the device, to learn a size that is known already.
        numbers = torch.arange(1, sum(counts) + 1, device=voxels.device)
        hits = torch.searchsorted(self.hits.flatten().cumsum(0), numbers)
        inputs, outputs = self.rows.flatten()[hits].split(counts), (hits % len(voxels)).split(counts)
        return KernelMap(
            Ends([*inputs, voxels, *outputs[::-1]], voxels),
            Ends([*outputs, voxels, *inputs[::-1]], voxels),
            centre=len(counts),
        )


class _Children:
    """The search for a kernel of size and stride 2. ``counts`` has the pairs of each offset."""

    def __init__(self, fine: _Grid) -> None:
        offsets = fine.offsets(range(2))
        self.offset = fine.keys & offsets[-1]
        keys, self.parent = torch.unique(fine.keys - self.offset, return_inverse=True)
        self.fine, self.coarse = fine, _Grid(keys, 2 * fine.stride)
        self.counts = (self.offset == integers(offsets, keys.device)[:, None]).sum(1)

    def kernel_map(self, counts: list[int]) -> KernelMap:
        children = self.offset.argsort(stable=True)
        return KernelMap(
            Ends(children.split(counts), self.fine.rows),
            Ends(self.parent[children].split(counts), self.coarse.rows),
        )

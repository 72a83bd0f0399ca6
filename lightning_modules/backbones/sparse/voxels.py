"""What all engines share: voxels as sortable integer keys, and the convolutions that they give on them."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from heads._support.errors import InputError

AXIS_BITS = 17
MAX_SCANS = 2 ** (63 - 3 * AXIS_BITS)
MAX_COORDINATE = 65_000
"""Short of ``2**16``, so that adding a kernel's offset to a key never carries into the next axis."""

SCAN, Z, Y, X = (2 ** (n * AXIS_BITS) for n in (3, 2, 1, 0))
"""What one step along each axis adds to a key."""
_ZERO = 2 ** (AXIS_BITS - 1)

Convolve = Callable[[Tensor, Tensor], Tensor]
"""Features and a ``(offsets, in, out)`` kernel to features: ``out[p] = Σ in[p + offset_j] @ kernel[j]``.

Offsets run with x fastest. An odd kernel is centred, and one of size 2 has the offsets 0 and 1.
"""


class Convolutions(NamedTuple):
    """The convolutions on one batch's voxels. Each list starts at the finest resolution.

    Attributes:
        stem: From the finest voxels to themselves.
        within: Of size 3, from each resolution's voxels to themselves.
        down: Of size and stride 2, to the next resolution.
        up: The transposes of those.
    """

    stem: Convolve
    within: Sequence[Convolve]
    down: Sequence[Convolve]
    up: Sequence[Convolve]


def integers(values: list[Any], device: torch.device) -> Tensor:
    """Unlike ``torch.tensor(values, device=device)``, this does not wait for a GPU."""
    return torch.tensor(values, dtype=torch.int64).to(device, non_blocking=True)


def pack(coordinates: Tensor) -> Tensor:
    """One int64 for each row ``(scan, x, y, z)``, ordered by scan, z, y and last x."""
    coordinates = coordinates.long()
    limits = [0, *[-MAX_COORDINATE] * 3], [MAX_SCANS - 1, *[MAX_COORDINATE] * 3]
    lowest, highest, steps = integers([*limits, [SCAN, X, Y, Z]], coordinates.device)
    outside = coordinates.clamp(lowest, highest) != coordinates
    if outside.any():
        scan, *voxel = coordinates[outside.any(1)][0].tolist()
        raise InputError(
            f"Scan {scan} of a batch has the voxel {tuple(voxel)}, but the network takes {MAX_SCANS:,} scans "
            f"at most, and coordinates within ±{MAX_COORDINATE:,}.\nCentre the scan, or use larger voxels."
        )
    return (coordinates * steps).sum(1) + _ZERO * (X + Y + Z)


def unpack(keys: Tensor) -> Tensor:
    """The int32 rows ``(scan, x, y, z)`` that `pack` made ``keys`` from."""
    axes = (keys // step % 2**AXIS_BITS - _ZERO for step in (X, Y, Z))
    return torch.stack([keys // SCAN, *axes], dim=1).int()


def voxelise(features: Tensor, coordinates: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Average the points that share a voxel.

    Args:
        features: ``(points, channels)``.
        coordinates: ``(points, 4)`` integers: the scan's place in the batch, and the voxel's x, y and z.

    Returns:
        The voxels' features and sorted keys, and the row of each point's voxel.
    """
    if coordinates.is_floating_point() or coordinates.shape != (len(features), 4):
        raise InputError(
            f"The coordinates are {coordinates.dtype} of shape {tuple(coordinates.shape)}; "
            f"expected integers of shape ({len(features)}, 4): scan, x, y, z."
        )
    keys, place, points = torch.unique(pack(coordinates), return_inverse=True, return_counts=True)
    sums = features.new_zeros(len(keys), features.shape[1]).index_add_(0, place, features)
    return sums / points[:, None], keys, place

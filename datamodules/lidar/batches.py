"""From a scan's points, mixed and moved in training, to what the network takes."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.utils.data import Dataset

from datamodules.label_table import LabelTable
from datamodules.lidar.formats import Scan, ScanFormat, returned

# Rotations about z and flips change none of these. The divisors bring them near the intensity's spread.
FEATURES: dict[str, Callable[[Tensor], Tensor]] = {
    "intensity": lambda points: points[:, 3],
    "height": lambda points: points[:, 2] / 4,
    "range": lambda points: points[:, :2].norm(dim=1) / 50,
}
Labelled = tuple[Tensor, Tensor]
"""A scan's ``(points, 4)`` and their targets."""
MOST_ADDED = 0.05
"""The share by which pasting may grow a scan on average, and with it a step. This limit is ours."""


@dataclass(frozen=True)
class PolarMix:
    """PolarMix (Xiao et al., 2022), with torch's global generator. Every point keeps its range and height.

    Args:
        swap: The chance that the other scan replaces a random half of the circle around the sensor.
        pasted: The targets whose points the other scan adds three times: in place, turned about z by up
            to 120 degrees, and turned by 120 to 240. Past ``MOST_ADDED``, copies are left out at random.
    """

    swap: float
    pasted: tuple[int, ...]

    def __call__(self, scan: Labelled, other: Labelled) -> Labelled:
        chance, side, first, second, *draws = torch.rand(7).tolist()
        parts = [scan]
        if chance < self.swap:
            parts = [_rows(scan, ~_faces(scan[0], side)), _rows(other, _faces(other[0], side))]
        objects, target = _rows(other, torch.isin(other[1], other[1].new_tensor(self.pasted)))
        for turn, draw in zip((0, first / 3, (1 + second) / 3), draws, strict=True):
            if draw * 3 * len(objects) < MOST_ADDED * len(scan[0]):
                parts.append((_turned(objects, turn), target))
        points, targets = zip(*parts, strict=True)
        return torch.cat(points), torch.cat(targets)


@dataclass(eq=False)
class Scans(Dataset):
    """A scan's ``index``, and each point's ``features``, voxel ``coordinates`` and, if any, ``target``.

    Points without a return are left out.

    Args:
        preprocessing: ``LidarData``'s, as a checkpoint keeps it.
        augment: Moves the ``(points, 3)`` positions.
        mix: Before that, mixes each scan with another of ``scans``, which must all have labels.
    """

    scans: Sequence[Scan]
    preprocessing: Mapping[str, Any]
    table: LabelTable
    augment: Callable[[Tensor], Tensor] | None = None
    mix: PolarMix | None = None

    def __post_init__(self) -> None:
        self.format = ScanFormat(**self.preprocessing["scan_files"])

    def __len__(self) -> int:
        return len(self.scans)

    def __getitem__(self, index: int) -> dict[str, Any]:
        points, target = self._returned(index)
        if self.mix:
            other = (index + int(torch.randint(1, max(len(self), 2), ()))) % len(self)
            points, target = self.mix((points, target), self._returned(other))
        if self.augment:
            points[:, :3] = self.augment(points[:, :3])
        sample = {**network_input(points, self.preprocessing), "index": index}
        return sample if target is None else sample | {"target": target}

    def points(self, index: int) -> Tensor:
        """Every point of the scan's file."""
        return self.format.read_points(self.scans[index], used_scale(self.preprocessing))

    def _returned(self, index: int) -> tuple[Tensor, Any]:
        """The points that have a return, and their targets or ``None``."""
        points, labels = self.points(index), self.scans[index].labels
        kept = returned(points)
        return points[kept], self.format.read_targets(labels, self.table, kept) if labels else None


def used_scale(preprocessing: Mapping[str, Any]) -> float | None:
    """The intensity scale, or ``None`` if the network does not see the intensity."""
    return preprocessing["intensity_scale"] if "intensity" in preprocessing["features"] else None


def network_input(points: Tensor, preprocessing: Mapping[str, Any]) -> dict[str, Tensor]:
    """The ``features`` and voxel ``coordinates`` of ``(points, 4)``."""
    return {
        "features": torch.stack([FEATURES[name](points) for name in preprocessing["features"]], dim=1),
        "coordinates": (points[:, :3] / preprocessing["voxel_size"]).floor().int(),
    }


def rotate_flip_scale(positions: Tensor, scaling: float, jitter: float = 0.0) -> Tensor:
    """Turn about z by any angle, mirror half of the time, scale by ``1 ± scaling``, and add normal noise."""
    turn, flip, scale = torch.rand(3).tolist()
    cos, sin, mirror = math.cos(math.tau * turn), math.sin(math.tau * turn), -1 if flip < 0.5 else 1
    matrix = positions.new_tensor([[mirror * cos, mirror * sin, 0], [-sin, cos, 0], [0, 0, 1]])
    moved = positions @ (matrix * (1 + scaling * (2 * scale - 1)))
    return moved + jitter * torch.randn_like(moved) if jitter else moved


def collate(samples: list[dict[str, Any]]) -> dict[str, Tensor]:
    """Join the scans' points. Coordinates gain the scan's place as a column; ``sizes`` counts its points."""
    batch = {key: torch.cat([s[key] for s in samples]) for key in ("features", "target") if key in samples[0]}
    return batch | {
        "coordinates": torch.cat(
            [functional.pad(s["coordinates"], (1, 0), value=n) for n, s in enumerate(samples)]
        ),
        "sizes": torch.tensor([len(s["features"]) for s in samples]),
        "index": torch.tensor([s["index"] for s in samples]),
    }


def _rows(scan: Labelled, chosen: Tensor) -> Labelled:
    return scan[0][chosen], scan[1][chosen]


def _faces(points: Tensor, turn: float) -> Tensor:
    """Which points lie within a quarter turn of that direction."""
    return points[:, 0] * math.cos(math.tau * turn) + points[:, 1] * math.sin(math.tau * turn) > 0


def _turned(points: Tensor, turn: float) -> Tensor:
    cos, sin = math.cos(math.tau * turn), math.sin(math.tau * turn)
    x, y, z, intensity = points.unbind(1)
    return torch.stack([cos * x - sin * y, sin * x + cos * y, z, intensity], dim=1)

"""An image or a scan as five maps on one grid."""

import math
from typing import Any, NamedTuple

import numpy as np
import torch
from matplotlib import colormaps
from scipy.ndimage import maximum_filter
from torch import Tensor
from torch.nn.functional import interpolate

from lightning_modules.supervised import Supervised

LONGEST_SIDE = 512
CELLS = 320


class Scene(NamedTuple):
    """Maps of shape (H, W), masked where a scan has no point.

    Attributes:
        input: (H, W, 3) RGB in 0..1.
        truth: Labels, negative where there is none.
        entropy: Over its largest value, from 0 to 1.
        distance: From the origin, in the head's geometry.
        metres: The width of a scan's maps.
    """

    input: np.ndarray
    truth: np.ndarray
    prediction: np.ndarray
    entropy: np.ndarray
    distance: np.ndarray
    metres: float | None = None


def scenes_of(task: Supervised, batch: dict[str, Any], features: Tensor) -> list[Scene]:
    """The scene of a batch of one sample, or none if it is neither an image nor a scan."""
    if "coordinates" in batch:
        return [_from_above(task, batch, features)]
    if "image" not in batch:
        return []
    step = math.ceil(max(features.shape[1:3]) / LONGEST_SIDE)
    features, truth = features[0, ::step, ::step], batch["target"][0, ::step, ::step]
    image = interpolate(batch["image"].float() / 255, truth.shape, mode="area")[0].movedim(0, -1)
    return [Scene(image.clamp(0, 1).cpu().numpy(), **_maps(task, features, truth))]


def _maps(task: Supervised, features: Tensor, truth: Tensor) -> dict[str, Any]:
    answers = task.answering()(features)
    maps = truth, answers.label, answers.uncertainty, answers.distance
    return {name: values.cpu().numpy() for name, values in zip(Scene._fields[1:5], maps, strict=True)}


def _from_above(task: Supervised, batch: dict[str, Any], features: Tensor) -> Scene:
    """Each cell shows its highest point. The farthest points are left out, since they are few and far."""
    x, y, height = batch["coordinates"][:, 1:].cpu().numpy().T
    reach = math.ceil(np.quantile(np.maximum(abs(x), abs(y)), 0.93)) + 1
    cells = min(2 * reach, CELLS)
    column, row = ((value + reach) * cells // (2 * reach) for value in (x, -1 - y))
    inside = np.flatnonzero((np.minimum(row, column) >= 0) & (np.maximum(row, column) < cells))
    rising = inside[np.argsort(height[inside], kind="stable")]
    top = np.full((cells, cells), -1)
    np.maximum.at(top, (row[rising], column[rising]), np.arange(len(rising)))
    if cells > CELLS // 2:  # Single cells would be too small to show a colour.
        top = np.where(top < 0, maximum_filter(top, 2), top)
    shown, empty = rising[top[top >= 0]], top < 0

    def laid_out(values: np.ndarray) -> np.ndarray:
        grid = np.zeros(empty.shape, values.dtype)
        grid[~empty] = values
        return np.ma.masked_array(grid, empty)

    low, high = np.quantile(height, [0.02, 0.98])
    heights = colormaps["cividis"](laid_out((height[shown] - low) / max(high - low, 1)))[..., :3]
    heights[empty] = 1
    chosen = torch.from_numpy(shown).to(features.device)
    points = _maps(task, features[chosen], batch["target"][chosen])
    maps = {name: laid_out(values) for name, values in points.items()}
    return Scene(heights, **maps, metres=2 * reach * task.preprocessing["voxel_size"])

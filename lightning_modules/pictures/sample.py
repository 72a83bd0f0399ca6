"""What a model makes of a few validation samples. Its size does not grow with the dataset's."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from lightning.pytorch.plugins import Precision
from lightning.pytorch.utilities import move_data_to_device
from matplotlib import colormaps
from scipy.ndimage import maximum_filter
from torch import Tensor
from torch.nn.functional import interpolate
from torch.utils.data import DataLoader, default_collate

from heads import IGNORE_INDEX, Hierarchy
from lightning_modules.image_segmentation import ImageSegmentation
from lightning_modules.pictures.palette import Palette
from lightning_modules.supervised import Supervised
from lightning_modules.task import Task

POINTS = 2000
DENSE_SAMPLES, SHOWN_SCENES = 6, 3
THUMBNAIL = 48
VIEWED_IMAGES = 6
LONGEST_SIDE, CELLS = 512, 320
"""Of the maps of an image, and of a scan."""
UNLABELLED = (0.35, 0.62, 0.9)


class Scene(NamedTuple):
    """An image or a scan as maps of shape (H, W), masked where a scan has no point.

    Attributes:
        input: (H, W, 3) RGB in 0..1.
        metres: The width of a scan's maps.
        truth: Labels, negative where there is none.
        entropy: Over its largest value, from 0 to 1.
        distance: From the origin, in the head's geometry.
    """

    input: np.ndarray
    metres: float | None
    truth: np.ma.MaskedArray
    prediction: np.ma.MaskedArray
    entropy: np.ma.MaskedArray
    distance: np.ma.MaskedArray


@dataclass
class Sample:
    """Everything is on the CPU.

    Attributes:
        features: (N, dim), of images, pixels or points.
        labels: (N,), or None for images without labels.
        palette: That of ``labels``.
        scenes: Whole images or scans of a dense task.
        thumbnails: (N, side, side, 3), the images of ``features``, where the batches hold whole images.
        own_colours: The dataset's for its classes, in 0..255, if it has any. Scenes are drawn in them.
        views: A few training images as the DataModule's views, in pretraining.
    """

    features: Tensor
    labels: np.ndarray | None
    palette: Palette
    scenes: list[Scene] = field(default_factory=list)
    thumbnails: np.ndarray | None = None
    own_colours: list[list[int]] | None = None
    views: dict[str, Tensor] = field(default_factory=dict)

    @cached_property
    def colours(self) -> np.ndarray:
        """Each feature's."""
        if self.labels is None:
            return np.tile(UNLABELLED, (len(self.features), 1))
        return self.palette.colours[self.labels]

    @cached_property
    def order(self) -> np.ndarray:
        """The rows shuffled, so that no class is painted over the others."""
        return np.random.default_rng(0).permutation(len(self.features))


def evenly(count: int, most: int) -> list[int]:
    """At most ``most`` of ``range(count)``, spread over it: splits are often sorted by class or by drive."""
    return [(2 * n + 1) * count // (2 * min(count, most)) for n in range(min(count, most))]


def validation_batches(data: Any, most: int | None = None, size: int | None = None) -> DataLoader:
    """All of a DataModule's validation samples or ``most`` of them, whichever rank asks."""
    loaders = data.val_dataloader()
    if isinstance(loaders, list):
        loaders = loaders[-1] if loaders else data.evaluation_loader(data.split("val"))
    count = len(loaders.dataset)
    return DataLoader(
        loaders.dataset,
        size or loaders.batch_size,
        sampler=evenly(count, most or count),
        num_workers=loaders.num_workers,
        collate_fn=loaders.collate_fn,
        worker_init_fn=loaders.worker_init_fn,
        generator=torch.Generator(),
    )


def embedded(task: Task, batches: Any, precision: Precision) -> Iterator[tuple[dict[str, Any], Tensor]]:
    """Each batch, on the task's device, with its features. Very large images are thinned."""
    for loaded in batches:
        batch = move_data_to_device(precision.convert_input(loaded), task.device)
        with precision.forward_context():
            if isinstance(task, ImageSegmentation) and not task.fits(batch):
                batch, features = task.thinned(batch)
            else:
                features = task.features(batch)
        yield batch, features.to(task.dtype)


def take_sample(task: Task, data: Any, precision: Precision | None = None) -> Sample:
    """The same samples of the DataModule ``data`` at every call. Call it within ``undisturbed``."""
    precision = precision or Precision()
    if isinstance(task, Supervised) and task.dense:
        return _dense(task, data, precision)
    features, labels, thumbnails = [], [], []
    for batch, rows in embedded(task, validation_batches(data, POINTS), precision):
        features.append(rows.cpu())
        labels += [batch["target"].cpu()] if "target" in batch else []
        thumbnails += [_shrunk(batch["image"])] if "image" in batch and batch["image"].ndim == 4 else []
    if isinstance(task, Supervised):
        palette, views = Palette(task.classes, task.tree), {}
    else:
        tree = Hierarchy.from_dict(data.tree) if data.classes and data.tree else None
        palette, views = Palette(data.classes, tree), _views(data)
    known = torch.cat(labels).numpy() if labels else None
    images = np.concatenate(thumbnails) if thumbnails else None
    return Sample(torch.cat(features), known, palette, thumbnails=images, views=views)


def _dense(task: Supervised, data: Any, precision: Precision) -> Sample:
    """As many pixels or points of a rare class as of a common one, where it has them."""
    quota = math.ceil(2 * POINTS / DENSE_SAMPLES / len(task.classes))
    features, labels, scenes = [], [], []
    batches = validation_batches(data, DENSE_SAMPLES, 1)
    for number, (batch, rows) in enumerate(embedded(task, batches, precision)):
        target = batch["target"].flatten().cpu()
        for label in target[target != IGNORE_INDEX].unique():
            places = (target == label).nonzero()[:, 0]
            chosen = places[evenly(len(places), quota)].to(rows.device)
            features.append(rows[torch.unravel_index(chosen, rows.shape[:-1])].cpu())
            labels += [int(label)] * len(chosen)
        if number % (DENSE_SAMPLES // SHOWN_SCENES) == 0 and batch.keys() & {"image", "coordinates"}:
            scenes.append(scene_of(task, batch, rows))
    kept = torch.cat(features) if features else torch.zeros(0, task.head.dim)
    palette, colours = Palette(task.classes, task.tree), getattr(data, "colours", None)
    return Sample(kept, np.array(labels, int), palette, scenes, own_colours=colours)


def scene_of(task: Supervised, batch: dict[str, Any], features: Tensor) -> Scene:
    """Of a batch of one image or scan."""
    shown: Any
    if "coordinates" in batch:
        voxels = batch["coordinates"][:, 1:].cpu().numpy()
        (top, width), (low, high) = from_above(voxels), np.quantile(voxels[:, 2], [0.02, 0.98])
        shown, empty, metres = top, top < 0, width * task.preprocessing["voxel_size"]
        picture = colormaps["cividis"]((voxels[top, 2] - low) / max(high - low, 1))[..., :3]
        picture[empty] = 1
    else:
        step = math.ceil(max(features.shape[1:3]) / LONGEST_SIDE)
        shown, empty, metres = np.s_[0, ::step, ::step], np.array(False), None
        image = interpolate(batch["image"].float() / 255, batch["target"][shown].shape, mode="area")
        picture = image[0].movedim(0, -1).clamp(0, 1).cpu().numpy()
    answers = task.answering()(features[shown])
    maps = batch["target"][shown], answers.label, answers.uncertainty, answers.distance
    return Scene(picture, metres, *(np.ma.masked_array(values.cpu().numpy(), empty) for values in maps))


def from_above(voxels: np.ndarray) -> tuple[np.ndarray, int]:
    """A map of the row of the highest of ``voxels`` (N, 3) over each cell, or -1; and its width in voxels.

    The farthest are left out, since they are few and far.
    """
    x, y, height = voxels.T
    reach = math.ceil(np.quantile(np.maximum(abs(x), abs(y)), 0.93)) + 1
    cells = min(2 * reach, CELLS)
    column, row = ((value + reach) * cells // (2 * reach) for value in (x, -1 - y))
    inside = np.flatnonzero((np.minimum(row, column) >= 0) & (np.maximum(row, column) < cells))
    rising, top = inside[np.argsort(height[inside], kind="stable")], np.full((cells, cells), -1)
    np.maximum.at(top, (row[rising], column[rising]), np.arange(len(rising)))
    if cells > CELLS // 2:  # Single cells would be too small to show a colour.
        top = np.where(top < 0, maximum_filter(top, 2), top)
    return np.where(top < 0, -1, rising[top]), 2 * reach


def _shrunk(images: Tensor) -> np.ndarray:
    if images.shape[-1] > THUMBNAIL:
        images = interpolate(images.float(), (THUMBNAIL, THUMBNAIL), mode="area")
    return images.to("cpu", torch.uint8).movedim(1, -1).numpy()


def _views(data: Any) -> dict[str, Tensor]:
    images = data.split("train")
    with torch.random.fork_rng([]):
        torch.default_generator.manual_seed(0)
        crops = default_collate([images[index] for index in evenly(len(images), VIEWED_IMAGES)])
    return data.on_after_batch_transfer(crops, 0)

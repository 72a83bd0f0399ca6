"""What a model makes of a few validation samples. Its size does not grow with the dataset's."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch
from lightning.pytorch.plugins import Precision
from lightning.pytorch.utilities import move_data_to_device
from torch import Tensor
from torch.nn.functional import interpolate
from torch.utils.data import DataLoader, default_collate

from heads import IGNORE_INDEX, Hierarchy
from lightning_modules.image_segmentation import ImageSegmentation
from lightning_modules.pictures.palette import Palette
from lightning_modules.pictures.scenes import Scene, scenes_of
from lightning_modules.supervised import Supervised
from lightning_modules.task import Task

POINTS = 2000
DENSE_SAMPLES, SHOWN_SCENES = 6, 3
THUMBNAIL = 48
VIEWED_IMAGES = 6


@dataclass
class Sample:
    """Everything is on the CPU.

    Attributes:
        features: (N, dim), of images, pixels or points.
        labels: (N,), or None for images without labels.
        palette: That of ``labels``.
        scenes: Whole images or scans of a dense task.
        thumbnails: (N, side, side, 3), the images of ``features``, where the batches hold whole images.
        views: A few training images as the DataModule's views, in pretraining.
        colours: The dataset's own for its classes, in 0..255, if it has any. Scenes are drawn in them.
    """

    features: Tensor
    labels: np.ndarray | None
    palette: Palette
    scenes: list[Scene] = field(default_factory=list)
    thumbnails: np.ndarray | None = None
    views: dict[str, Tensor] = field(default_factory=dict)
    colours: list[list[int]] | None = None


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
        sample = _dense(task, embedded(task, validation_batches(data, DENSE_SAMPLES, 1), precision))
        return replace(sample, colours=getattr(data, "colours", None))
    features, labels, thumbnails = [], [], []
    for batch, rows in embedded(task, validation_batches(data, POINTS), precision):
        features.append(rows.cpu())
        labels += [batch["target"].cpu()] if "target" in batch else []
        thumbnails += [_shrunk(batch["image"])] if "image" in batch else []
    known = torch.cat(labels).numpy() if labels else None
    images = np.concatenate(thumbnails) if thumbnails else None
    if isinstance(task, Supervised):
        return Sample(torch.cat(features), known, Palette(task.classes, task.tree), [], images)
    palette = Palette(data.classes, Hierarchy.from_dict(data.tree) if data.classes and data.tree else None)
    return Sample(torch.cat(features), known, palette, [], images, _views(data))


def _dense(task: Supervised, batches: Iterator[tuple[dict[str, Any], Tensor]]) -> Sample:
    """As many pixels or points of a rare class as of a common one, where it has them."""
    quota = math.ceil(2 * POINTS / DENSE_SAMPLES / len(task.classes))
    features, labels, scenes = [], [], []
    for number, (batch, rows) in enumerate(batches):
        target = batch["target"].flatten().cpu()
        for label in target[target != IGNORE_INDEX].unique():
            places = (target == label).nonzero()[:, 0]
            chosen = places[evenly(len(places), quota)].to(rows.device)
            features.append(rows[torch.unravel_index(chosen, rows.shape[:-1])].cpu())
            labels += [int(label)] * len(chosen)
        if number % (DENSE_SAMPLES // SHOWN_SCENES) == 0:
            scenes += scenes_of(task, batch, rows)
    kept = torch.cat(features) if features else torch.zeros(0, task.head.dim)
    return Sample(kept, np.array(labels, int), Palette(task.classes, task.tree), scenes)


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

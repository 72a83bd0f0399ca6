"""Evaluating a segmentation model on images of any size, a piece at a time."""

import itertools
import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

import torch
from torch import Tensor

from heads import IGNORE_INDEX
from lightning_modules.answers.held_out import MOST_OF_A_SAMPLE
from lightning_modules.supervised import Batch

if TYPE_CHECKING:
    from lightning_modules.image_segmentation import ImageSegmentation

WHOLE = 2048 * 1024
"""The most pixels that go through the network at once: a Cityscapes frame."""
WINDOW, MARGIN = 1024, 128
"""The side of a larger image's windows, and the border of each that serves only as context."""
STRIP, STRIP_VALUES = 2**18, 2**24
"""The most pixels in a piece, and the most values."""


class _Span(NamedTuple):
    """Along one axis: what the network sees, the file's pixels that it answers, and their place in it."""

    window: slice
    pixels: slice
    positions: Tensor


def feature_pieces(
    task: "ImageSegmentation", image: Tensor, size: tuple[int, int]
) -> Iterator[tuple[tuple[slice, slice], Tensor]]:
    """Rectangles that cover a file of ``size`` (height, width) once, each with its features (h, w, dim).

    ``image`` is (3, H, W), the file or a shrunk copy. Up to ``WHOLE`` pixels the features are those
    of ``task.features``.
    """
    window = WINDOW if image[0].numel() > WHOLE else max(image.shape[1:])
    axes = [list(_spans(seen, real, window)) for seen, real in zip(image.shape[1:], size, strict=True)]
    for rows, columns in itertools.product(*axes):
        seen = image[:, rows.window, columns.window].to(task.device)
        features, top = task.feature_rows(seen), rows.pixels.start
        height = max(most_pixels(task.head.dim) // len(columns.positions), 1)
        for positions in rows.positions.clamp(0, seen.shape[1] - 1).split(height):
            place = slice(top, top := top + len(positions)), columns.pixels
            near = slice(int(positions[0]), int(positions[-1].ceil()) + 1)
            yield place, _sample(_sample(features(near), 0, positions - near.start), 1, columns.positions)
        del features  # Before the next window's are made.


def most_pixels(channels: int) -> int:
    """In a piece."""
    return min(STRIP, STRIP_VALUES // channels)


def size_of(batch: Batch) -> tuple[int, int]:
    """The height and width of a batch's files."""
    height, width = batch["size"][0].tolist() if "size" in batch else batch["image"].shape[-2:]
    return height, width


def fits(task: "ImageSegmentation", batch: Batch) -> bool:
    """Whether evaluation can hold the batch's features whole."""
    pixels = math.prod(size_of(batch))
    return pixels <= WHOLE and len(batch["image"]) * pixels * task.head.dim <= task.max_scores


def classes(task: "ImageSegmentation", batch: Batch) -> Tensor:
    """The predicted classes (B, H, W), on the CPU."""
    predicted = torch.empty(len(batch["image"]), *size_of(batch), dtype=torch.int32)
    for image, labels in zip(batch["image"], predicted, strict=True):
        for place, features in feature_pieces(task, image, size_of(batch)):
            labels[place] = task.decide(features)[0].cpu()
    return predicted


def observe(task: "ImageSegmentation", batch: Batch) -> Tensor:
    """``task.observe``. Every pixel is scored; calibration, which draws a few, is offered a random part."""
    predicted = torch.empty_like(batch["target"])
    for number, (image, target) in enumerate(zip(batch["image"], batch["target"], strict=True)):
        share = 2 * MOST_OF_A_SAMPLE / (target != IGNORE_INDEX).count_nonzero()
        draws, kept, confidences = torch.Generator().manual_seed(0), [], []
        for place, features in feature_pieces(task, image, size_of(batch)):
            labels, (decided, confidence) = target[place].long(), task.decide(features)
            task.confusion.update(decided, confidence, labels)
            predicted[number][place] = decided
            is_drawn = torch.rand(labels.shape, generator=draws).to(labels.device) < share
            is_drawn &= labels != IGNORE_INDEX
            kept.append((features[is_drawn], labels[is_drawn]))
            confidences.append(confidence.sum() / target.numel())
        features, labels = (torch.cat(parts)[None] for parts in zip(*kept, strict=True))
        sample = {"target": labels} | ({"index": batch["index"][number, None]} if "index" in batch else {})
        task.held_out.add(task, sample, features, torch.stack(confidences).sum().expand_as(labels))
    return predicted


def thinned(task: "ImageSegmentation", batch: Batch) -> tuple[Batch, Tensor]:
    """The batch and its features at every few pixels, which is enough for a picture."""
    size, images = size_of(batch), batch["image"]
    step = math.ceil((len(images) * math.prod(size) / most_pixels(task.head.dim)) ** 0.5)
    shape = len(images), *(math.ceil(side / step) for side in size), task.head.dim
    features = torch.empty(shape, device=task.device)
    for image, grid in zip(images, features, strict=True):
        for (rows, columns), piece in feature_pieces(task, image, size):
            place = tuple(slice(math.ceil(s.start / step), math.ceil(s.stop / step)) for s in (rows, columns))
            grid[place] = piece[-rows.start % step :: step, -columns.start % step :: step]
    image_step = max(step * images.shape[-1] // size[1], 1)
    changes = {"target": batch["target"][:, ::step, ::step].long()} if "target" in batch else {}
    return batch | changes | {"image": images[..., ::image_step, ::image_step]}, features


def _spans(seen: int, real: int, window: int) -> Iterator[_Span]:
    centres = (torch.arange(real, dtype=torch.float64) + 0.5) * (seen / real) - 0.5
    starts = [*range(0, seen - window, max(window - 2 * MARGIN, 1)), max(seen - window, 0)]
    seams = torch.tensor([(start + window + after) / 2 for start, after in itertools.pairwise(starts)])
    edges = [0, *torch.searchsorted(centres, seams).tolist(), real]
    for start, (first, last) in zip(starts, itertools.pairwise(edges), strict=True):
        yield _Span(slice(start, start + window), slice(first, last), centres[first:last] - start)


def _sample(features: Tensor, axis: int, positions: Tensor) -> Tensor:
    """Linear interpolation along one of the first two axes."""
    positions = positions.clamp(0, features.shape[axis] - 1)
    below, above = (
        features.index_select(axis, index.long().to(features.device))
        for index in (positions.floor(), positions.ceil())
    )
    return below.lerp_(above, positions.frac().to(features).view(-1, *[1] * (2 - axis)))

"""The features of an image of any size, a piece at a time: overlapping windows, cut into strips."""

import itertools
from collections.abc import Callable, Iterator
from typing import NamedTuple

import torch
from torch import Tensor

WHOLE = 2048 * 1024
"""The most pixels that go through the network at once: a Cityscapes frame."""
WINDOW, MARGIN = 1024, 128
"""The side of a larger image's windows, and the border of each that serves only as context."""
STRIP, STRIP_VALUES = 2**18, 2**24
"""The most pixels in a piece, and the most values."""
Pieces = Iterator[tuple[tuple[slice, slice], Tensor]]
"""Rectangles that cover a file once, each with its features (h, w, dim)."""


class _Span(NamedTuple):
    """Along one axis: what the network sees, the file's pixels that it answers, and their place in it."""

    window: slice
    pixels: slice
    positions: Tensor


def pieces(
    network: Callable[[Tensor], Callable[[slice], Tensor]], image: Tensor, size: tuple[int, int], dim: int
) -> Pieces:
    """Up to ``WHOLE`` pixels, the features are those of the whole image.

    Args:
        network: Runs on a window, and gives a function from some of its rows to their features.
        image: (3, H, W), the file or a shrunk copy.
        size: The file's height and width.
    """
    window = WINDOW if image[0].numel() > WHOLE else max(image.shape[1:])
    axes = [list(_spans(seen, real, window)) for seen, real in zip(image.shape[1:], size, strict=True)]
    for rows, columns in itertools.product(*axes):
        seen = image[:, rows.window, columns.window]
        features, top = network(seen), rows.pixels.start
        height = max(most_pixels(dim) // len(columns.positions), 1)
        for positions in rows.positions.clamp(0, seen.shape[1] - 1).split(height):
            place = slice(top, top := top + len(positions)), columns.pixels
            near = slice(int(positions[0]), int(positions[-1].ceil()) + 1)
            yield place, _sample(_sample(features(near), 0, positions - near.start), 1, columns.positions)
        del features  # Before the next window's are made.


def most_pixels(channels: int) -> int:
    """In a piece."""
    return min(STRIP, STRIP_VALUES // channels)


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

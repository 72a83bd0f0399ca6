"""What a dataset's files are like, in terms that moving or copying the dataset does not change."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TypeGuard

import numpy as np

from datamodules.base import Item
from datamodules.cached_rows import as_keys, cached_rows
from datamodules.images.sets import ImageFiles, ImageSet, Selected
from heads import IGNORE_INDEX
from heads._support.errors import InputError

READ_IN_FULL = 256
"""The images or scans of a split whose contents count. Of the others, only the size does."""


def image_items(images: ImageSet, split: str, names: Mapping[int, str]) -> Iterator[Item]:
    """``names`` are those of the labels."""
    targets = [IGNORE_INDEX] * len(images) if images.labels is None else images.labels.tolist()
    labels = (names.get(target, "") for target in targets)
    sizes = _sizes(_paths(images, range(len(images)))) if _is_files(images) else [0] * len(images)
    contents = _some(len(images), lambda rows: image_digests(images, np.asarray(rows)))
    return map(Item, images.names(), [split] * len(images), labels, sizes, contents)


def file_items(
    names: Sequence[str], split: str, files: Sequence[Path], label_files: Sequence[Path | None]
) -> Iterator[Item]:
    """For samples with a file of labels each. All of those are read, since few edits change their size."""
    present = [file for file in label_files if file]
    digests = iter(file_digests(present) if present else ())
    labels = (next(digests).hex() if file else "" for file in label_files)
    contents = _some(len(files), lambda rows: file_digests([files[row] for row in rows]))
    return map(Item, names, [split] * len(names), labels, _sizes(files), contents)


def image_digests(images: ImageSet, rows: np.ndarray) -> np.ndarray:
    """Of each image's file or pixels."""
    if isinstance(images, Selected):
        return image_digests(images.whole, images.rows[rows])
    if _is_files(images):
        return file_digests(_paths(images, rows.tolist()))
    pixels = (np.asarray(images.image(row)) for row in rows.tolist())
    return as_keys(repr(array.shape).encode() + array.tobytes() for array in pixels)


def file_digests(paths: Sequence[str | Path]) -> np.ndarray:
    """A file is read only if its path, size or time is new."""
    with _reading():
        states = zip(map(os.path.abspath, paths), map(os.stat, paths), strict=True)
        keys = as_keys(os.fsencode(f"{path}\0{state.st_size} {state.st_mtime_ns}") for path, state in states)
        return cached_rows("digests", keys, lambda new: [as_keys(Path(paths[n]).read_bytes() for n in new)])


def _is_files(images: ImageSet) -> TypeGuard[ImageFiles]:
    return isinstance(images, ImageFiles) and type(images).image is ImageFiles.image


def _paths(images: ImageFiles, rows: Sequence[int]) -> list[str]:
    return [f"{images.root}/{images.name(row)}" for row in rows]


def _sizes(paths: Sequence[str | Path]) -> list[int]:
    with _reading():
        return [state.st_size for state in map(os.stat, paths)]


def _some(count: int, digests: Callable[[range], np.ndarray]) -> list[str]:
    """The digests of evenly spaced rows, and nothing for the rest."""
    contents, step = [""] * count, -(-count // READ_IN_FULL)
    if count:
        contents[::step] = [digest.hex() for digest in digests(range(0, count, step))]
    return contents


@contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot read {error.filename}: {error.strerror}.") from error

"""What the readers of official downloads share: finding or fetching the folder, and checking labels."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import ClassVar

import numpy as np
from filelock import FileLock
from numpy.typing import ArrayLike
from torchvision import datasets

from datamodules.images.sets import ImageLayout
from heads._support.errors import InputError


class Official(ImageLayout):
    """A public dataset as its archive unpacks. ``torchvision`` names the class that can download it."""

    torchvision: ClassVar[str | None] = None

    def locate(self) -> Path:
        """The unpacked folder: ``root`` or its child, fetched first if ``download`` asks."""
        if self.download and self.torchvision:
            self._fetch(self.torchvision)
        folder = self.find(self.root)
        if folder is None:
            how = (
                "--data.download true fetches it" if self.torchvision else "docs/data.md says where to get it"
            )
            raise ImageLayout.mismatch(
                self.root,
                f"{self.root} is not {self.title}: "
                f"expected {self.unpacked}/ with {self.marks[0]} in it; {how}.",
                instead="For folders of images by class, use DATASET=folder.",
            )
        return folder

    def _fetch(self, dataset: str) -> None:
        root, lock = self.root, self.root / ".download.lock"
        if root.is_dir() and self.find(root) and not (lock.exists() and os.access(root, os.W_OK)):
            return
        try:
            root.mkdir(parents=True, exist_ok=True)
            # Of several ranks, one downloads and the others wait until it has unpacked everything.
            with FileLock(lock):
                if not self.find(root):
                    getattr(datasets, dataset)(str(root), download=True)
        except (OSError, RuntimeError) as error:
            raise InputError(
                f"Could not download {self.title} into {root}: {error}\ndocs/data.md has its address."
            ) from error


@contextmanager
def reading(path: Path) -> Iterator[Path]:
    """Turn any failure to make sense of a dataset's file into an error that names it."""
    try:
        yield path
    except Exception as error:
        reason = getattr(error, "strerror", None) or f"{type(error).__name__}: {error}"
        raise InputError(f"Cannot read {path} ({reason}).\nUnpack or download the dataset again.") from error


def checked_labels(labels: ArrayLike, images: int, classes: int) -> np.ndarray:
    """``labels`` as an array, provided that each image has one and each is a class."""
    array = np.asarray(labels, np.int64)
    if array.shape != (images,) or not images:
        raise ValueError(f"{array.size} labels for {images} images")
    if array.min() < 0 or array.max() >= classes:
        raise ValueError(f"a label is outside the {classes} classes")
    return array

"""Collections of images behind one interface, wherever their pixels are kept.

They hold arrays and no Python object for each image: reading an object changes its reference count,
so every loader worker would end up with its own copy of them all.
"""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from PIL import Image
from torch import Tensor
from torch.utils.data import Dataset

from datamodules.images.reading import AS_STORED, Decoding, read_image
from datamodules.inventory import Item, file_digests, file_sizes
from datamodules.left_out import LeftOut
from datamodules.rows import as_keys
from datamodules.targets import coarse_names
from heads import IGNORE_INDEX, Hierarchy
from heads._support.errors import InputError

UNSCORED = "Validation and test images that are labelled with only a group cannot be scored, and are left out"


class ImageSet(ABC):
    """Images by index, with their ``labels`` (int64, or None when they have none)."""

    def __init__(self, labels: ArrayLike | None) -> None:
        self.labels = None if labels is None else np.asarray(labels, np.int64)

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def image(self, index: int) -> Image.Image:
        """The image, in RGB."""

    @abstractmethod
    def name(self, index: int) -> str:
        """The file's path below the dataset's folder, or a stable id where the image has no file."""

    def names(self) -> list[str]:
        return [self.name(index) for index in range(len(self))]

    def select(self, rows: Sequence[int]) -> "ImageSet":
        return Selected(self, rows)

    def digests(self, rows: Sequence[int]) -> np.ndarray:
        """What these images are known by, whatever their names."""
        pixels = (np.asarray(self.image(row)) for row in rows)
        return as_keys(repr(array.shape).encode() + array.tobytes() for array in pixels)

    def file_sizes(self) -> list[int]:
        """The bytes of each image's file, or 0."""
        return [0] * len(self)


class ImageFiles(ImageSet):
    """One file an image, named relative to ``root``."""

    def __init__(
        self,
        root: Path,
        names: Sequence[str],
        labels: ArrayLike | None = None,
        decoding: Decoding = AS_STORED,
    ) -> None:
        super().__init__(labels)
        self.root, self._names = root, np.array([os.fsencode(name) for name in names], np.bytes_)
        self.decoding = decoding

    def __len__(self) -> int:
        return len(self._names)

    def image(self, index: int) -> Image.Image:
        return read_image(self.path(index), self.decoding)

    def name(self, index: int) -> str:
        return os.fsdecode(self._names[index])

    def names(self) -> list[str]:
        return list(map(os.fsdecode, self._names.tolist()))

    def path(self, index: int) -> Path:
        return self.root / self.name(index)

    def select(self, rows: Sequence[int]) -> "ImageFiles":
        part = copy(self)
        part._names, part.labels = self._names[rows], None if self.labels is None else self.labels[rows]
        return part

    def digests(self, rows: Sequence[int]) -> np.ndarray:
        return file_digests(self._paths(rows)) if self._are_the_files() else super().digests(rows)

    def file_sizes(self) -> list[int]:
        return file_sizes(self._paths(range(len(self)))) if self._are_the_files() else super().file_sizes()

    def _are_the_files(self) -> bool:
        """A subclass may make its images in another way, such as by cutting them out of the files."""
        return type(self).image is ImageFiles.image

    def _paths(self, rows: Sequence[int]) -> list[str]:
        return [f"{self.root}/{self.name(row)}" for row in rows]


class ImageArray(ImageSet):
    """Images in memory, (N, H, W) or (N, H, W, 3), named ``split/index``."""

    def __init__(self, split: str, pixels: np.ndarray, labels: ArrayLike) -> None:
        super().__init__(labels)
        self.split, self.pixels = split, pixels

    def __len__(self) -> int:
        return len(self.pixels)

    def image(self, index: int) -> Image.Image:
        return Image.fromarray(self.pixels[index]).convert("RGB")

    def name(self, index: int) -> str:
        return f"{self.split}/{index:05d}"


class Joined(ImageSet):
    """One set and then another."""

    def __init__(self, first: ImageSet, second: ImageSet, labels: ArrayLike | None = None) -> None:
        super().__init__(labels)
        self.first, self.second = first, second

    def __len__(self) -> int:
        return len(self.first) + len(self.second)

    def image(self, index: int) -> Image.Image:
        rest = index - len(self.first)
        return self.first.image(index) if rest < 0 else self.second.image(rest)

    def name(self, index: int) -> str:
        rest = index - len(self.first)
        return self.first.name(index) if rest < 0 else self.second.name(rest)

    def digests(self, rows: Sequence[int]) -> np.ndarray:
        places, digests = np.asarray(rows, np.int64), np.empty(len(rows), "S16")
        is_first = places < len(self.first)
        digests[is_first] = self.first.digests(places[is_first].tolist())
        digests[~is_first] = self.second.digests((places[~is_first] - len(self.first)).tolist())
        return digests


class Selected(ImageSet):
    """These ``rows`` of the set ``whole``."""

    def __init__(self, whole: ImageSet, rows: Sequence[int]) -> None:
        self.whole, self.rows = whole, np.asarray(rows, np.int64)
        super().__init__(None if whole.labels is None else whole.labels[self.rows])

    def __len__(self) -> int:
        return len(self.rows)

    def image(self, index: int) -> Image.Image:
        return self.whole.image(self.rows.item(index))

    def name(self, index: int) -> str:
        return self.whole.name(self.rows.item(index))

    def digests(self, rows: Sequence[int]) -> np.ndarray:
        return self.whole.digests(self.rows[list(rows)].tolist())


@dataclass(frozen=True)
class ImageSource:
    """A dataset's splits.

    Attributes:
        classes: The names of the labels; empty when the images have none.
        val: None when the images have no labels, or when it is still to be drawn from ``train``.
        test: The test split, if there is one. It is ``val`` where that is the official test split.
        unlabelled: Further training images, which only self-supervision can use.
        hierarchy: The tree over ``classes``, or the name of a built-in one.
        notice: What the built-in sample is, when this is it.
        read_as: The layout in words.
        validation_source: Where ``val`` comes from, in words, if there is more to say than that it is given.
        groups: Each image's group by its name, where ``group_by`` names a column of the dataset's table.
        sites: The title of the column in which the labels say where each image was taken, and its cells.
        coarse: The names of the labels in ``train`` that are groups of the tree, and not ``classes``.
        added: The names of the training images that were checked and added later. They are never scored.
    """

    classes: list[str]
    train: ImageSet
    val: ImageSet | None = None
    test: ImageSet | None = None
    unlabelled: ImageSet | None = None
    hierarchy: str | Hierarchy | None = None
    notice: str | None = None
    read_as: str = ""
    validation_source: str = ""
    groups: Mapping[str, str] | None = None
    coarse: Mapping[int, str] = field(default_factory=dict)
    sites: tuple[str, Mapping[str, str]] | None = None
    added: frozenset[str] = frozenset()

    @property
    def pretrain(self) -> ImageSet:
        """What self-supervision trains on: never a validation or test image."""
        return Joined(self.train, self.unlabelled) if self.unlabelled else self.train

    def sets(self) -> dict[str, ImageSet]:
        """The splits that there are, each once."""
        test = None if self.test is self.val else self.test
        named = {"train": self.train, "val": self.val, "test": test, "unlabelled": self.unlabelled}
        return {split: images for split, images in named.items() if images is not None}

    def relabelled(self, classes: list[str], targets: Sequence[int], left_out: LeftOut) -> "ImageSource":
        """With each label's target in its place. Only ``train`` keeps images whose target is a group."""

        def part(images: ImageSet | None, split: str) -> Any:
            if images is None or images.labels is None:
                return images
            images, labels = copy(images), np.asarray(targets)[images.labels]
            images.labels, unscored = labels, (labels >= len(classes)) & (split != "train")
            left_out.add(UNSCORED, map(images.name, np.flatnonzero(unscored).tolist()))
            if not (rows := np.flatnonzero((labels != IGNORE_INDEX) & ~unscored).tolist()):
                raise InputError(
                    f"Every image of the {split} split is labelled with only a group, such as "
                    f"{images.name(0)}.\nScores need images that are labelled with their classes."
                )
            return images.select(rows)

        val = part(self.val, "validation")
        test = val if self.test is self.val else part(self.test, "test")
        coarse = coarse_names(targets, self.classes, len(classes))
        return replace(
            self, classes=classes, train=part(self.train, "train"), val=val, test=test, coarse=coarse
        )

    def items(self, *splits: str) -> list[Item]:
        """These splits as one list, without what would take reading the files."""
        names, groups, items = dict(enumerate(self.classes)) | dict(self.coarse), self.groups or {}, []
        for split in splits:
            if images := getattr(self, split):
                targets = [IGNORE_INDEX] * len(images) if images.labels is None else images.labels.tolist()
                for file, target in zip(images.names(), targets, strict=True):
                    items.append(Item(file, names.get(target, ""), split, groups.get(file, "")))
        return items

    def divided(self, items: Sequence[Item]) -> "ImageSource":
        """With each training image in the split that its place in ``items`` gives it."""
        # A subclass may keep more about each file, which its `select` would not follow.
        part = self.train.select if type(self.train) is ImageFiles else partial(Selected, self.train)
        train, val, rest = (
            part([row for row in range(len(self.train)) if items[row].split == split])
            for split in ("train", "val", "unlabelled")
        )
        unlabelled = Joined(rest, self.unlabelled) if rest and self.unlabelled else rest or self.unlabelled
        return replace(self, train=train, val=val or self.val, unlabelled=unlabelled)


class LabelledImages(Dataset):
    """Samples of ``image``, ``index`` and, where the set has labels, ``target``."""

    def __init__(self, image_set: ImageSet, transform: Callable[[Image.Image], Tensor]) -> None:
        self.images, self.transform = image_set, transform

    def __len__(self) -> int:
        return len(self.images)

    def __getitem__(self, index: int) -> dict[str, Any]:
        sample = {"image": self.transform(self.images.image(index)), "index": index}
        if self.images.labels is not None:
            sample["target"] = torch.tensor(self.images.labels.item(index))
        return sample

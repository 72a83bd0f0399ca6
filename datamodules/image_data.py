"""What classification and pretraining share: a dataset of whole images, and how it is split."""

import logging
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import chain
from typing import Any

import torch
from torch import Tensor

from datamodules.base import DataModule
from datamodules.holdout import check_fraction, draw_splits
from datamodules.images.reading import Decoding
from datamodules.images.sets import ImageArray, ImageSet, ImageSource
from datamodules.images.sources import ImageLayout, find_images, refuse_options
from datamodules.inventory import Item
from datamodules.samples import fashion_mnist
from datamodules.splits import check_split_names, missing_split
from heads._support.errors import InputError, some, unknown


class ImageData(DataModule):
    """Images in any ``ImageLayout``. A subclass calls ``open`` in its ``__init__``.

    ``found`` has the splits as the files give them, and ``source`` as they are used, after any draw.

    Args:
        labels: A table of files and labels, or a list with one per split, named from ``root`` or from the
            working folder. By default the class folders, or without any the table that ``root`` holds.
        label_columns: That table's columns, by title or number from 1, where they cannot be told. The
            keys are file, label and split, as in '{file: image_id, label: dx}'.
        split_names: What your folders, lists or split column call the splits, as in '{train: A, val: B}'.
            A name of null says that the data has no such split.
        bands: The bands or pages of each file, from 1, that are grey, or red, green and blue.
        white_level: The value that is white in files of more than 8 bits, such as 4095 for 12 bits.
    """

    labelled = "images"

    def __init__(
        self,
        labels: str | list[str] | None = None,
        label_columns: dict[str, int | str] | None = None,
        split_names: dict[str, int | str | None] | None = None,
        bands: list[int] | None = None,
        white_level: float | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        for key in set(label_columns or ()).difference(keys := ("file", "label", "split")):
            raise unknown("key of data.label_columns", key, keys)
        check_split_names(split_names)
        self.decoding = Decoding(bands, white_level)
        self._options = {"labels": labels, "label_columns": label_columns, "split_names": split_names}

    def open(self, dataset: str, need_labels: bool, val_fraction: float, split_seed: int) -> None:
        """Find and check the files, and note what they say about the dataset."""
        self.val_fraction, self.split_seed = val_fraction, split_seed
        options: dict[str, Any] = self._options | {"download": self.download, "group_by": self.group_by}
        options |= {"need_labels": need_labels, "decoding": self.decoding, "left_out": self.left_out}
        found = find_images(dataset, self.root, **options) if self.root else _sample(dataset, options)
        self.own_hierarchy = found.hierarchy
        targets = self.use_labels(found.classes)
        if self.classes != found.classes:
            found = found.relabelled(self.classes, targets, self.left_out)
        self.found, self.source, self._groups = found, found, found.groups
        self.sample_notice, self.read_as = found.notice, found.read_as
        if self.holdout and not found.classes:
            raise InputError(
                "data.holdout needs labelled images, since it holds them out to be scored.\n"
                "Sort the images into class folders, or leave data.holdout out."
            )
        if self.holdout or (found.classes and found.val is None):
            check_fraction("val_fraction", self.holdout or val_fraction)
            self.note_draw(self.holdout or val_fraction, "each class")
        else:
            given = "the test split" if found.val is found.test else self.validation_source
            self.validation_source = found.validation_source or given
            if self.group_by is not None:
                logging.getLogger("horolab").warning(
                    "No validation split is drawn, so data.group_by has no effect without data.holdout."
                )
        self.holds_out_similar = self.validation_is_drawn and self.group_by == "similar" and not found.groups
        if self.awaits_groups:
            self.source = replace(found, val=None)
        elif self.validation_is_drawn or (found.coarse and not self.learns_groups):
            self.source = found.divided(self._as_used("train"))

    @property
    def awaits_groups(self) -> bool:
        return self.holds_out_similar and not self._groups

    def use_groups(self, groups: Mapping[str, str]) -> None:
        if not self.awaits_groups:
            return
        given = {file: group for file, group in groups.items() if group}
        # With fewer images too, other clusters would be drawn, and among them some that were trained on.
        if changed := given.keys() ^ set(self.found.train.names()):
            raise InputError(
                "The training images have changed since their clusters were found, so the same images "
                f"cannot be held out: {some(sorted(changed))}.\n"
                "Put them back as they were, or start a new run."
            )
        self._groups = given
        self.source = self.found.divided(self._as_used("train"))

    def images(self, split: str) -> ImageSet:
        """The images of ``train``, ``val`` or ``test``."""
        if split == "val" and self.awaits_groups:
            raise InputError(
                "data.group_by is 'similar', which needs the clusters that `horolab fit` finds with a "
                "pretrained backbone.\nTrain first, or leave data.group_by out."
            )
        if (images := getattr(self.source, split)) is None:
            raise missing_split(self.root, split)
        return images

    def inventory(self) -> Iterator[Item]:
        splits = ("train", "val") if self.learns_groups else ("train", "val", "unlabelled")
        sets = [images for split in splits if (images := getattr(self.found, split))]
        digests = chain.from_iterable(images.digests(range(len(images))) for images in sets)
        sizes = chain.from_iterable(images.file_sizes() for images in sets)
        for item, digest, size in zip(self._as_used(*splits), digests, sizes, strict=True):
            yield Item(item.file, item.label, item.split, item.group, digest.hex(), size)

    def class_counts(self, name: str) -> Tensor | None:
        images = getattr(self.source, name)
        if images is None or images.labels is None:
            return None
        return torch.as_tensor(images.labels).bincount(minlength=self.target_count)

    def split_sizes(self) -> dict[str, int]:
        return {split: len(images) for split, images in self.source.sets().items()}

    def _as_used(self, *splits: str) -> list[Item]:
        """These of the found splits as one list, with each image in the split that it is used in."""
        items, coarse = self.found.items(*splits), set(self.coarse_labels.values())
        if self.awaits_groups:
            return [item._replace(split="unused") if item.split == "val" else item for item in items]
        if self.validation_is_drawn:
            fraction = self.val_fraction if self.found.val is None else None
            groups = self._groups or self.group_by
            items = draw_splits(items, fraction, self.split_seed, self.holdout, groups, coarse)
        if coarse and not self.learns_groups:
            for row, item in enumerate(items):
                if item.split == "train" and item.label in coarse:
                    items[row] = item._replace(split="unlabelled")
        return items


def _sample(dataset: str, options: Mapping[str, Any]) -> ImageSource:
    ImageLayout.named(dataset)  # A misspelt name is refused even where it is not used.
    refuse_options(options)
    if options["download"]:
        raise InputError("data.download needs a folder to download into. Give it as DATA (--data.root).")
    return ImageSource(
        list(fashion_mnist.CLASSES),
        ImageArray("train", *fashion_mnist.load("train")),
        ImageArray("val", *fashion_mnist.load("t10k")),
        hierarchy="fashion_mnist",
        notice=fashion_mnist.NOTICE,
        read_as="Fashion-MNIST",
    )

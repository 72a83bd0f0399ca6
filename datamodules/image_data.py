"""What classification and pretraining share: a dataset of whole images, and how it is split."""

import logging
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from datamodules.base import DataModule, Item
from datamodules.holdout import check_fraction, find_groups
from datamodules.images import ImageSet, ImageSource
from datamodules.images.reading import Decoding
from datamodules.images.sets import Grouping
from datamodules.images.similar import similar_groups
from datamodules.images.sources import find_images
from datamodules.inventory import image_items
from heads._support.errors import InputError, some, unknown


class ImageData(DataModule):
    """Images in any ``ImageLayout``. A subclass calls ``open`` in its ``__init__``.

    Args:
        labels: A table of files and labels, or a list with one per split, named from ``root`` or from the
            working folder. By default the class folders, or without any the table that ``root`` holds.
        label_columns: That table's columns, by title or number from 1, where they cannot be told. The
            keys are file, label and split, as in '{file: image_id, label: dx}'.
        split_names: What your folders, lists or split column call the splits, as in '{train: A, val: B}'.
        bands: The bands or pages of each file, from 1, that are grey, or red, green and blue.
        white_level: The value that is white in files of more than 8 bits, such as 4095 for 12 bits.
    """

    labelled = "images"
    features: Callable[[ImageSet], Tensor] | None = None
    """For ``group_by='similar'``: gives a pretrained backbone's features. Set it before a split is used."""
    clusters_file: Path | None = None
    """Where the clusters of similar images are saved. Once it exists, ``features`` is not needed."""

    def __init__(
        self,
        labels: str | list[str] | None = None,
        label_columns: dict[str, int | str] | None = None,
        split_names: dict[str, int | str] | None = None,
        bands: list[int] | None = None,
        white_level: float | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        for option, given, keys in (
            ("label_columns", label_columns, ("file", "label", "split")),
            ("split_names", split_names, ("train", "val", "test")),
        ):
            for key in set(given or ()).difference(keys):
                raise unknown(f"key of data.{option}", key, keys)
        self.decoding = Decoding(bands, white_level)
        self._options = {"labels": labels, "label_columns": label_columns, "split_names": split_names}

    def open(self, dataset: str, need_labels: bool, val_fraction: float, split_seed: int) -> None:
        """Find and check the files, and note what they say about the dataset."""
        self.val_fraction, self.split_seed = val_fraction, split_seed
        found = find_images(
            dataset,
            self.root,
            need_labels=need_labels,
            download=self.download,
            group_by=self.group_by,
            decoding=self.decoding,
            **self._options,
        )
        self.own_hierarchy = found.hierarchy
        targets = self.use_labels(found.classes)
        if self.classes != found.classes:
            found = found.relabelled(self.classes, targets)
        self.found = found
        self.sample_notice, self.read_as = found.notice, found.read_as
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
        by_looks = self.group_by == "similar" and found.groups is None
        self.holds_out_similar = self.validation_is_drawn and by_looks and bool(found.classes)

    @cached_property
    def source(self) -> ImageSource:
        """The splits, with those that are drawn."""
        groups = self.grouping() if self.validation_is_drawn and self.group_by is not None else None
        drawn = self.found.with_validation(self.val_fraction, self.split_seed, groups)
        drawn = drawn.holding_out(self.holdout, groups)
        return drawn if self.learns_groups else drawn.without_coarse()

    def grouping(self) -> Grouping:
        """What gives each training image its group."""
        if self.holds_out_similar:
            clusters = similar_groups(self.found.train, self.features, self.clusters_file)
            return lambda images: [clusters[name] for name in images.names()]
        if (column := self.found.groups) is None:
            return lambda images: find_groups(images.names(), self.group_by, _labels(images))
        if lacking := [name for name in self.found.train.names() if not column.get(name)]:
            raise InputError(
                f"data.group_by is the column {self.group_by!r}, which is empty for {some(lacking)}.\n"
                "Give each training image a group."
            )
        return lambda images: [column[name] for name in images.names()]

    def class_counts(self, name: str) -> Tensor | None:
        source = self.found if name == "train" and self.awaits_clusters() else self.source
        images = getattr(source, name)
        if images is None or images.labels is None:
            return None
        return torch.as_tensor(images.labels).bincount(minlength=self.target_count)

    def inventory(self) -> Iterator[Item]:
        names = dict(enumerate(self.classes)) | dict(self.coarse_labels)
        for split in ("train", "val") if self.learns_groups else ("train", "val", "unlabelled"):
            if (images := getattr(self.found, split)) is not None:
                yield from image_items(images, split, names)

    def split_sizes(self) -> dict[str, int]:
        return sizes_of(replace(self.found, val=None) if self.awaits_clusters() else self.source)

    def awaits_clusters(self) -> bool:
        """Whether the validation split cannot be drawn until similar images have been found."""
        saved = self.clusters_file is not None and self.clusters_file.exists()
        return self.holds_out_similar and not saved and "source" not in vars(self)


def sizes_of(source: ImageSource) -> dict[str, int]:
    """The number of images in each split that there is."""
    parts = {name: getattr(source, name) for name in ("train", "val", "test", "unlabelled")}
    if source.test is source.val:
        del parts["test"]
    return {name: len(images) for name, images in parts.items() if images is not None}


def _labels(images: ImageSet) -> list[int] | None:
    return None if images.labels is None else images.labels.tolist()

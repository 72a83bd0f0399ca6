"""What classification and pretraining share: a dataset of whole images, and how it is split."""

import logging
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain, compress
from typing import Any

import numpy as np
import torch
from torch import Tensor

from datamodules.base import DataModule
from datamodules.holdout import check_fraction, draw_splits, unseen_calibration
from datamodules.images.reading import Decoding
from datamodules.images.sets import ImageArray, ImageSet, ImageSource
from datamodules.images.sources import ImageLayout, find_images, refuse_options
from datamodules.inventory import Item
from datamodules.samples import fashion_mnist
from datamodules.splits import check_split_names, missing_split
from heads._support.errors import InputError, some, unknown

FEWEST_HELD_OUT = 19
"""What an accuracy of 95% needs."""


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
        self.found, self._groups = found, found.groups
        self.sample_notice, self.read_as = found.notice, found.read_as
        if self.holdout and not found.classes:
            raise InputError(
                "data.holdout needs labelled images, since it holds them out to be scored.\n"
                "Sort the images into class folders, or leave data.holdout out."
            )
        if (
            found.val is not None
            and self.val_fraction * (len(found.train) - len(found.classes)) < FEWEST_HELD_OUT
        ):
            self.final_share = 0.0  # So few could promise nothing, and the validation split may.
        self.validation_is_drawn = bool(
            self.holdout or self.final_share or (found.classes and found.val is None)
        )
        if self.validation_is_drawn:
            check_fraction("val_fraction", val_fraction)
        elif self.group_by is not None:
            logging.getLogger("horolab").warning(
                "No validation split is drawn, so data.group_by has no effect without data.holdout."
            )
        self._is_apart, self._is_fitted, self._trained = False, False, frozenset[str]()
        self.holds_out_similar = self.validation_is_drawn and self.group_by == "similar" and not found.groups
        self._divide()

    def hold_out(self, apart: bool, trained: Collection[str] = ()) -> None:
        self._is_apart, self._trained = apart and bool(self.final_share), self._trained.union(trained)
        self._is_fitted = True
        self._divide()

    def leave_out(self, trained: Collection[str], splits: Sequence[str] = ("val", "test")) -> None:
        for split in splits:
            if images := getattr(self.source, split):
                is_seen = np.array([digest in trained for digest in _digests(images)])
                reason = "Images that the model was trained on can neither score nor calibrate it"
                self.left_out.add(reason, compress(images.names(), is_seen))
                rest = images.select(np.flatnonzero(~is_seen).tolist())
                self.source = replace(self.source, **{split: rest or None})  # type: ignore[arg-type]

    @property
    def _draws_val(self) -> bool:
        """Whether ``val`` is a part of the training images just now."""
        return self._is_apart or bool(self.holdout) or (self.validation_is_drawn and not self.final_share)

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
        self._divide()

    def images(self, split: str) -> ImageSet:
        """The images of ``train``, ``val`` or ``test``."""
        if split == "val" and self.awaits_groups and self._draws_val:
            raise InputError(
                "data.group_by is 'similar', which needs the clusters that `horolab fit` finds with a "
                "pretrained backbone.\nTrain first, or leave data.group_by out."
            )
        if (images := getattr(self.source, split)) is None:
            if getattr(self.found, split) or (split == "val" and self.classes):
                raise InputError(
                    f"The model was trained on the images in {self.root}, so none can be scored as {split}.\n"
                    "Give other labelled images with --data.root, or train with --data.final_share 0."
                )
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
            return [i._replace(split="unused") if i.split == "val" and self.holdout else i for i in items]
        if self.validation_is_drawn:
            last = self.val_fraction if self.final_share else None
            first = self.val_fraction if self.found.val is None and not last else None
            groups = self._groups or self.group_by
            items = draw_splits(items, first, self.split_seed, self.holdout, groups, coarse, last)
        if self.final_share:
            items = unseen_calibration(items, _digests(self.found.train), self._trained)
        if coarse and not self.learns_groups:
            for row, item in enumerate(items):
                if item.split == "train" and item.label in coarse:
                    items[row] = item._replace(split="unlabelled")
        return items

    def _divide(self) -> None:
        """Set ``source``, and say where its validation split comes from."""
        found = self.found
        if self._draws_val or (self.validation_is_drawn and found.val is None):
            self.note_draw(
                self.val_fraction if self._is_apart else self.holdout or self.val_fraction, "each class"
            )
        else:
            given = "the test split" if found.val is found.test else DataModule.validation_source
            self.validation_source, self.validation_is_random = found.validation_source or given, False
        self.source = replace(found, val=None) if self._draws_val else found
        if not self.awaits_groups and (self._draws_val or (found.coarse and not self.learns_groups)):
            self.source = self.source.divided(self._in_this_stage())
        if self._is_fitted and (self.final_share or self._trained):
            self.leave_out(self._trained.union(_digests(self.source.train)), ["val"])

    def _in_this_stage(self) -> list[Item]:
        used = {"calibration": "val", "val": "unused"} if self._is_apart else {"calibration": "train"}
        items = [item._replace(split=used.get(item.split, item.split)) for item in self._as_used("train")]
        unscored = set(self.coarse_labels.values())
        return [i._replace(split="unused") if i.split == "val" and i.label in unscored else i for i in items]


def _digests(images: ImageSet) -> list[str]:
    return [digest.hex() for digest in images.digests(range(len(images)))]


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

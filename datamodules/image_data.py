"""What classification and pretraining share: a dataset of whole images, and how it is split."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from typing import Any
from weakref import WeakKeyDictionary

import torch
from PIL.Image import Image
from torch import Tensor

from datamodules.base import DataModule
from datamodules.holding_out import FEWEST_HELD_OUT, HoldingOut
from datamodules.holdout import check_fraction, draw_splits, named_groups, unseen_calibration
from datamodules.images.checked import checked_table, open_checked, with_added
from datamodules.images.folder import SKIPPED
from datamodules.images.reading import Decoding
from datamodules.images.sets import ImageArray, ImageSet, ImageSource
from datamodules.images.sources import ImageLayout, find_images, refuse_options
from datamodules.inventory import Item
from datamodules.samples import fashion_mnist
from datamodules.splits import check_split_names
from heads._support.errors import InputError, some, unknown

_DIGESTS = WeakKeyDictionary[ImageSet, list[str]]()


class ImageData(HoldingOut):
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
        skip: What to leave out instead of stopping at: damaged (images), ambiguous (labels that are not
            one class), unmatched (rows and images that do not find each other), or an extension, as .dng.
        literal_labels: Labels that are classes as they stand, though they look missing or compound, as NA.
        add: Checked photos to train on as well, where they lie: a folder and then the labels.csv that
            review.html saved for it, as in [new_photos,labels.csv]. Further such pairs may follow.
    """

    sample, labelled = "image", "images"
    source: ImageSource

    def __init__(
        self,
        labels: str | list[str] | None = None,
        label_columns: dict[str, int | str] | None = None,
        split_names: dict[str, int | str | None] | None = None,
        bands: list[int] | None = None,
        white_level: float | None = None,
        skip: list[str] | str | None = None,
        literal_labels: list[str] | str | None = None,
        add: list[str] | str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.add = [add] if isinstance(add, str) else add or []
        for key in set(label_columns or ()).difference(keys := ("file", "label", "split")):
            raise unknown("key of data.label_columns", key, keys)
        check_split_names(split_names)
        self.decoding = Decoding(bands, white_level)
        self._options: dict[str, Any] = {"labels": labels, "label_columns": label_columns}
        self._options["split_names"] = split_names
        for option, given in {"skip": skip, "literal_labels": literal_labels}.items():
            self._options[option] = [given] if isinstance(given, str) else given or []
        for kind in self._options["skip"]:
            if kind not in SKIPPED and not kind.startswith("."):
                raise unknown("value of data.skip", kind, [*SKIPPED, "an extension such as .dng"])

    def open(self, dataset: str, need_labels: bool, val_fraction: float, split_seed: int) -> None:
        """Find and check the files, and note what they say about the dataset."""
        self.val_fraction, self.split_seed = val_fraction, split_seed
        found = self.find(dataset, need_labels)
        self.own_images, own_labels = found.train, found.classes
        if self.add and not (found.classes and isinstance(found.train.image(0), Image)):
            raise InputError("data.add joins checked photos to a dataset of labelled photos. Leave it out.")
        found = with_added(found, self.add, self.decoding, self.left_out)
        self.own_hierarchy = found.hierarchy
        targets = self.use_labels(found.classes)
        if self.classes != found.classes:
            found = found.relabelled(self.classes, targets, self.left_out)
        self.found = found
        if new := [name for name in self.classes if name not in own_labels]:
            logging.getLogger("horolab").warning(f"The added photos bring new classes: {some(new, 20)}.")
        self.sample_notice, self.read_as = found.notice, found.read_as
        if self.holdout and not found.classes:
            raise InputError(
                "data.holdout needs labelled images, since it holds them out to be scored.\n"
                "Sort the images into class folders, or leave data.holdout out."
            )
        self.plan_draw(found.val is not None or not found.classes, len(found.train) - len(found.classes))
        self.holds_out_similar &= not found.groups  # A column may have that title.
        if self.validation_is_drawn:
            check_fraction("val_fraction", val_fraction)
        self.divide()

    def find(self, dataset: str, need_labels: bool) -> ImageSource:
        options: dict[str, Any] = self._options | {"download": self.download, "group_by": self.group_by}
        options |= {"need_labels": need_labels, "decoding": self.decoding, "left_out": self.left_out}
        is_named = options["labels"] and dataset in ("folder", "nested")
        if self.root and is_named and (table := checked_table(self.root, options["labels"])):
            return open_checked(self.root, table, self.decoding, self.left_out)
        found = find_images(dataset, self.root, **options) if self.root else _sample(dataset, options)
        if not found.sites:
            return found
        # Sites take the place of look-alikes, unless holding them out would leave most classes unscored.
        title, sites = found.sites
        with suppress(InputError):
            drawn = draw_splits(found.items("train"), self.val_fraction, self.split_seed, group_by=sites)
            held = [item for item in drawn if item.split == "val"]
            if len({item.group for item in held}) >= FEWEST_HELD_OUT:
                self.group_by = title
                return replace(found, groups=sites)
            if 2 * len({item.label for item in held}) > len(found.classes):
                # So few sites could promise nothing as one sample each. Their photos give an estimate.
                self.clusters, self.clustered_by = {item.file: item.group for item in drawn}, title
        return found

    def images(self, split: str) -> ImageSet:
        """The images of ``train``, ``val`` or ``test``."""
        if (images := getattr(self.source, split)) is None:
            raise self._missing(split, bool(getattr(self.found, split)))
        return images

    def training_files(self) -> list[str]:
        return self.found.train.names()

    def listed(self, split: str) -> list[Item]:
        items, groups = self.source.items(split), {}
        if items and self.group_by:
            whole = self.found.items(
                "train" if split == "val" and (self._draws_val or not self.found.val) else split
            )
            whole = [item for item in whole if item.file not in self.found.added]
            files, labels = [item.file for item in whole], [item.label for item in whole]
            groups = dict(
                zip(files, named_groups(files, self.found.groups or self.group_by, labels), strict=True)
            )
        digests = _digests(getattr(self.source, split)) if items else []
        return [
            Item(i.file, i.label, split, groups.get(i.file, ""), d)
            for i, d in zip(items, digests, strict=True)
        ]

    def keep(self, split: str, rows: Sequence[int]) -> None:
        self.source = replace(self.source, **{split: self.images(split).select(rows) if rows else None})  # type: ignore[arg-type]

    def score_training_files(self) -> None:
        self.source = replace(self.source, val=self.source.train)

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
            last = self.val_fraction if self.final_share and self._is_fitted else None
            first = self.val_fraction if self.found.val is None and not self.final_share else None
            groups = self.clusters or self.found.groups or self.group_by
            items = draw_splits(
                items, first, self.split_seed, self.holdout, groups, coarse, last, self.found.added
            )
        if self.final_share:
            items = unseen_calibration(items, _digests(self.found.train), self._trained)
        if coarse and not self.learns_groups:
            for row, item in enumerate(items):
                if item.split == "train" and item.label in coarse:
                    items[row] = item._replace(split="unlabelled")
        return items

    def divide(self) -> None:
        found = self.found
        given = found.validation_source or (
            "the test split" if found.val is found.test else DataModule.validation_source
        )
        self._describe_val(None if found.val is None and found.classes else given, "each class")
        self.source = replace(found, val=None) if self._draws_val else found
        if not self.awaits_groups and (self._draws_val or (found.coarse and not self.learns_groups)):
            self.source = self.source.divided(self._in_this_stage())

    def _in_this_stage(self) -> list[Item]:
        items = [item._replace(split=self._used_as(item.split)) for item in self._as_used("train")]
        coarse = set(self.coarse_labels.values())
        unscored = self.found.added.union(item.file for item in items if item.label in coarse)
        return [i._replace(split="unused") if i.split == "val" and i.file in unscored else i for i in items]


def _digests(images: ImageSet) -> list[str]:
    if images not in _DIGESTS:
        _DIGESTS[images] = [digest.hex() for digest in images.digests(range(len(images)))]
    return _DIGESTS[images]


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

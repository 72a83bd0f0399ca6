"""A user's own images, labelled by their folders or by tables, with or without folders for the splits."""

import logging
import re
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import ClassVar

from datamodules.images.arranging import EXPECTED, arrange, settled
from datamodules.images.class_folders import ClassFolders, Splits, by_split, holds_any, unwrapped
from datamodules.images.file_index import FileIndex
from datamodules.images.label_tables import LabelTables
from datamodules.images.scanning import check_images
from datamodules.images.sets import ImageFiles, ImageLayout, ImageSource
from datamodules.images.stray_masks import without_masks
from datamodules.layouts import recognise, register
from datamodules.listing import file_names, only_images, subfolders
from heads._support.errors import InputError, left_out, some
from heads.hierarchy import Hierarchy

CHECK_LIMIT = 200_000
"""Above this many images, a damaged one is found when it is read, not before training."""
_PART = re.compile(r"(?i)(.*[^a-z])?(part|batch|chunk|shard|fold|images)[ _-]?\d+")
log = logging.getLogger("horolab")


@register("folder")
class ImageFolder(ImageLayout):
    """Class folders or tables of labels. Without ``need_labels``, any folder of images."""

    takes: ClassVar[tuple[str, ...]] = ("labels", "label_columns", "split_names")

    def open(self) -> ImageSource:
        splits, tree = self.sort()
        source = replace(arrange(self.root, splits, self.need_labels), groups=self._groups())
        if source.classes:
            source = replace(source, hierarchy=tree, read_as=self._read_as())
        parts = dict.fromkeys((source.train, source.val, source.test, source.unlabelled))
        sets = [images for images in parts if isinstance(images, ImageFiles)]
        if sum(map(len, sets)) <= CHECK_LIMIT:
            paths = sorted(images.path(index) for images in sets for index in range(len(images)))
            check_images(paths, self.decoding)
        return source

    def sort(self) -> tuple[Splits, Hierarchy | None]:
        """The images by split and class, and the tree that their folders form, if any."""
        root = self.root
        given = [self.labels] if isinstance(self.labels, str) else self.labels or ()
        self._used = [_table_name(root, name) for name in given]
        self._refuse_other_layouts(root)
        files = file_names(root, self.left_out)
        images = without_masks(root, only_images(root, files, self.left_out), self.decoding)
        if (top := unwrapped(root, images, skip_notes=self.need_labels)) != root:
            self._refuse_other_layouts(top)
        names = dict(self.split_names or {})
        try:
            splits, self._unmatched = by_split(root, top, images, names), None
        except InputError as error:  # The names may be those of a table's column, or of lists.
            splits, self._unmatched = by_split(root, top, images, {}), error
        folders = {
            split: found.prefix for split, found in splits.items() if split not in ("rest", "unlabelled")
        }
        columns = self.label_columns or {}
        self._tables = LabelTables(root, files, FileIndex(images), folders, columns, names, self.group_by)
        empty = _empty_folders(splits.get("train", splits["rest"]), images)
        left_out("Folders with no images are not classes", empty)
        tree = self.relabel(splits)
        if self._unmatched and not self._used:
            raise self._unmatched
        return settled(root, top, splits, self.need_labels), tree

    def relabel(self, splits: Splits) -> Hierarchy | None:
        """Change the classes that the top folders give, where need be. Returns the folders' tree, if any."""
        train = splits.get("train", splits["rest"])
        if self._used == ["folders"]:
            self._used = []
        elif self._used or self.label_columns or (self.need_labels and len(train.by_class) < 2):
            tables = self._used or self._tables.choose()
            if not tables and all(len(train.subfolders(name)) < 2 for name in train.by_class):
                self._tables.refuse_other_formats()
            self._use(tables, splits)
        elif len(train.by_class) > 1:
            self._label_other_splits(set(train.by_class), splits)
            if self.need_labels and not self._used:
                self._doubt_the_folders(train, has_splits="train" in splits)
        elif self._tables.found:
            log.warning(f"Pretraining reads {some(self._tables.found)} only if --data.labels names it.")
        return None

    def _use(self, tables: list[str], splits: Splits, classes: Collection[str] = ()) -> None:
        self._tables.read(tables, classes).apply_to(splits)
        self._used = tables

    def _label_other_splits(self, classes: set[str], splits: Splits) -> None:
        """Where only the training images are in class folders, as in Tiny ImageNet."""
        unsorted = [s for s in ("val", "test") if s in splits and classes.isdisjoint(splits[s].by_class)]
        if not self.need_labels:  # Only a val/images/, which would pass for a class, needs its table.
            unsorted = [split for split in unsorted if split == "val" and splits[split].by_class]
        try:
            if unsorted:
                self._use(self._tables.choose(unsorted), splits, classes)
        except InputError as error:
            if "val" in unsorted:
                raise
            log.warning(f"The test images are read without labels. {error}")

    def _refuse_other_layouts(self, place: Path) -> None:
        if not self._used and recognise(place):
            hint = EXPECTED if self.need_labels else "To use its images alone, give a folder of only them."
            raise ImageLayout.mismatch(self.root, f"{place} is not a plain folder of images. {hint}")

    def _doubt_the_folders(self, train: ClassFolders, has_splits: bool) -> None:
        """Say so where the top folders may not be the classes."""
        tables = self._tables.found
        names = [name for name, table in tables.items() if table.titled_as_label()]
        names = names or [name for name in tables if not has_splits]
        if names and all(map(_PART.fullmatch, train.by_class)):
            raise InputError(
                f"The folders in {train.folder} ({some(train.by_class)}) look like parts of a download, not "
                f"classes.\nChoose with --data.labels {names[0]} or --data.labels folders."
            )
        if names:
            log.warning(f"The folders are the classes. To use {some(names)}, name it with --data.labels.")
        depth = train.prefix.count("/") + 1
        if all(name.count("/") > depth for group in train.by_class.values() for name in group):
            inside = {frozenset(train.subfolders(name)) for name in train.by_class}
            if inside != {frozenset(["images"])}:
                alike = not has_splits and frozenset.intersection(*inside)
                log.warning(
                    f"The classes are the top folders ({some(train.by_class)}), but they hold only "
                    "subfolders. If those are the classes, use DATASET=nested (--data.dataset nested)."
                    + (" If the top folders are splits, name them with --data.split_names." if alike else "")
                )

    def _groups(self) -> dict[str, str] | None:
        if self.group_by is None:
            return None
        titled = [
            name for name, table in self._tables.found.items() if table.titled(self.group_by) is not None
        ]
        return self._tables.column(self.group_by, list(dict.fromkeys(self._used + titled))) or None

    def _read_as(self) -> str:
        return f"images with labels in {some(self._used)}" if self._used else "one folder per class"


def folder_classes(root: Path) -> list[str]:
    """The classes that training finds in ``root``."""
    return sorted(ImageFolder(root).sort()[0]["train"].by_class)


def _table_name(root: Path, given: str) -> str:
    """A table's path from ``root`` if it lies there, or else its absolute one."""
    path = Path(given).expanduser()
    if path.is_file() and not (root / path).is_file():
        path = path.absolute()
    return (path.relative_to(root.absolute()) if path.is_relative_to(root.absolute()) else path).as_posix()


def _empty_folders(train: ClassFolders, images: list[str]) -> list[str]:
    """Those beside two or more class folders."""
    held = subfolders(train.folder) if len(train.by_class) > 1 else []
    folders = [f"{train.prefix}{path.name}/" for path in held]
    return [folder for folder in folders if not holds_any(folder, images)]

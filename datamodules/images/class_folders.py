"""A folder's images by split and class, as its subfolders sort them."""

import re
import unicodedata
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

from datamodules.images.sets import ImageFiles
from datamodules.left_out import LeftOut
from datamodules.listing import entries
from datamodules.splits import SplitNames, match_splits, plain_split, split_of
from heads._support.errors import InputError, some
from heads._support.labels import is_missing

_NOTES = re.compile(r"(?i)(readme|licen[cs]e|citation)\b.*|.*\.(md|pdf|html|zip|tar|t?gz)")


class ClassFolders:
    """The images below ``folder`` by class, and the ``loose`` ones in none, named relative to ``root``.

    Every layout of a user's own images comes down to one of these for each split.
    """

    def __init__(self, root: Path, folder: Path, names: Iterable[str]) -> None:
        self.root, self.folder = root, folder
        self.by_class: dict[str, list[str]] = defaultdict(list)
        self.loose: list[str] = []
        self.prefix = "" if folder == root else f"{folder.relative_to(root).as_posix()}/"
        for name in names:
            top, nested, _ = name[len(self.prefix) :].partition("/")
            # macOS stores an accent apart from its letter; a tree file does not.
            (self.by_class[unicodedata.normalize("NFC", top)] if nested else self.loose).append(name)

    def detach(self, name: str) -> "ClassFolders":
        """Take out a subfolder that is no class, but has class folders of its own."""
        names = self.by_class.pop(name)
        inner = ClassFolders(self.root, self.folder / names[0][len(self.prefix) :].partition("/")[0], names)
        # An archive often unpacks into a folder of its own name, as seg_train/seg_train/.
        while not inner.loose and len(inner.by_class) == 1:
            (only,) = inner.by_class
            if only.lower() not in (name.lower(), "images") or not inner.subfolders(only):
                break
            inner = ClassFolders(self.root, inner.folder / only, names)
        return inner

    def subfolders(self, name: str) -> set[str]:
        """The folders directly inside a class's folder that hold images."""
        below = (file[len(self.prefix) :].split("/", 2) for file in self.by_class[name])
        return {parts[1] for parts in below if len(parts) == 3}

    def names(self) -> list[str]:
        return sorted(name for group in (self.loose, *self.by_class.values()) for name in group)

    def discard(self, names: Collection[str]) -> None:
        """Take out these images, and any class that has no others."""
        self.loose = [name for name in self.loose if name not in names]
        kept = {
            label: [name for name in group if name not in names] for label, group in self.by_class.items()
        }
        self.by_class = {label: group for label, group in kept.items() if group}

    def forget_classes(self) -> None:
        """Make every image a loose one."""
        self.loose, self.by_class = self.names(), {}

    def labelled(self, classes: list[str], left_out: LeftOut) -> ImageFiles:
        """The images that have a class, labelled by its place in the training split's ``classes``."""
        if extra := sorted(self.by_class.keys() - set(classes)):
            raise InputError(
                f"{self.folder} has classes with no training images: {some(extra)}.\n"
                f"The training classes are {some(classes, 10)}. Rename or remove the others."
            )
        left_out.add("Images with no class are not classified or scored", self.loose)
        groups = [self.by_class.get(name, []) for name in classes]
        labels = [label for label, group in enumerate(groups) for _ in group]
        return ImageFiles(self.root, [name for group in groups for name in group], labels)


Splits = dict[str, ClassFolders]


def unwrapped(root: Path, images: list[str], skip_notes: bool = False) -> Path:
    """``root``, or the one folder in it that holds everything, as an archive often unpacks."""
    prefix = ""
    while True:
        held = [
            entry
            for entry in entries(root / prefix)
            if holds_any(f"{prefix}{entry.name}/", images)
            or not (entry.name in ("runs", "predictions") or (skip_notes and _NOTES.fullmatch(entry.name)))
        ]
        if len(held) != 1 or plain_split(held[0].name) or not holds_any(f"{prefix}{held[0].name}/", images):
            return root / prefix
        prefix += f"{held[0].name}/"


def holds_any(folder: str, names: list[str]) -> bool:
    """Whether any of the sorted ``names`` starts with ``folder``."""
    place = bisect_left(names, folder)
    return place < len(names) and names[place].startswith(folder)


def by_split(
    root: Path, top: Path, names: list[str], own_names: SplitNames, literal: Collection[str]
) -> Splits:
    """The images below ``top`` by their split's folder.

    Those in a folder such as ``unlabelled`` are apart too, unless its name is ``literal``. All others are
    the ``rest``.
    """
    rest = ClassFolders(root, top, names)
    unlabelled = [name for name in rest.by_class if is_missing(name) and name not in literal]
    splits = {"unlabelled": rest.detach(unlabelled[0])} if unlabelled else {}
    inside = {name: rest.subfolders(name) if split_of(name) else set() for name in rest.by_class}
    folders = match_splits(top, inside, own_names)
    if all(name is None for name in own_names.values()) and _are_classes(top, folders, inside):
        folders = {}
    return splits | {split: rest.detach(name) for split, name in folders.items()} | {"rest": rest}


def _are_classes(top: Path, folders: Mapping[str, str], inside: Mapping[str, set[str]]) -> bool:
    """Beside bus/ and car/, a train/ that holds images and no folders is the vehicle."""
    if "train" not in folders or inside[folders["train"]]:
        return False
    others = [name for split, name in folders.items() if split != "train"]
    if not others:
        return len(inside) > 1
    has_list = any(entry.is_file() and split_of(entry.name) for entry in entries(top))
    return not (has_list or any(map(plain_split, others)) or all(map(split_of, inside)))

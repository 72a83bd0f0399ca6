"""Class folders inside group folders, at any depth. The folders are also the label tree."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection
from functools import cache
from typing import Any

from datamodules.images.class_folders import ClassFolders, Splits
from datamodules.images.folder import ImageFolder
from datamodules.images.sets import UNSCORED
from datamodules.layouts import register
from datamodules.splits import plain_split
from heads._support.errors import InputError, some
from heads._support.labels import is_missing
from heads.hierarchy import Hierarchy


@register("nested")
class NestedFolders(ImageFolder):
    """A class is a folder of training images that has no such folder below it.

    Images that lie directly in a group's folder have that group as their label.
    """

    takes = ("split_names",)

    def relabel(self, splits: Splits) -> Hierarchy | None:
        parts = {"train": splits["rest"]} | {s: splits[s] for s in ("train", "val", "test") if s in splits}
        self._settle_labels(splits)
        folders = {split: _by_folder(found, self.literal_labels) for split, found in parts.items()}
        ends = {path[-1].lower() for path in folders["train"]}
        if len(folders["train"]) > len(ends) and all(map(plain_split, ends)):
            raise InputError(
                f"The deepest folders in {self.root} are splits ({some(sorted(ends))}), not classes.\n"
                "Put the splits on top, as in train/fruit/apple/."
            )
        if len(ends) == 1 and len(folders["train"]) > 1:  # Each class has, say, images/.
            folders = {split: _by_folder(found, self.literal_labels, ends) for split, found in parts.items()}
        groups = {path[:depth] for path in folders["train"] for depth in range(1, len(path))}
        classes = _class_names([path for path in folders["train"] if path not in groups])
        coarse = _group_names(groups.intersection(folders["train"]), groups.union(classes))
        labels = classes | coarse
        for split, by_folder in folders.items():
            found, unscored = parts[split], []
            found.by_class = defaultdict(list)
            for path, names in by_folder.items():
                if path in groups and split != "train":
                    unscored += names
                else:
                    # Another split may keep a class under another group, so its own name is enough.
                    found.by_class[labels.get(path, path[-1])] += names
            self.left_out.add(UNSCORED, unscored)
        if not groups:
            return None
        nested: dict[str, Any] = {}
        for path, name in classes.items():
            inner = nested
            for depth, group in enumerate(path[:-1], 1):
                inner = inner.setdefault(coarse.get(path[:depth], group), {})
            inner[name] = None
        return Hierarchy.from_nested(nested, sorted(classes.values()))

    def _read_as(self) -> str:
        return "class folders inside group folders"


def _by_folder(
    found: ClassFolders, literal: Collection[str], skipped: Collection[str] = ()
) -> dict[tuple[str, ...], list[str]]:
    """The images in Fruit/unlabelled/ are known only to be fruit."""
    by_folder, says_nothing = defaultdict(list), cache(lambda name: is_missing(name) and name not in literal)
    for names in found.by_class.values():
        for name in names:
            folder = name[len(found.prefix) :].rpartition("/")[0]
            above, _, last = folder.rpartition("/")
            is_no_class = last.lower() in skipped or says_nothing(last)
            by_folder[above if above and is_no_class else folder].append(name)
    return {tuple(unicodedata.normalize("NFC", path).split("/")): names for path, names in by_folder.items()}


def _group_names(
    paths: Collection[tuple[str, ...]], every: Collection[tuple[str, ...]]
) -> dict[tuple[str, ...], str]:
    """Each folder's own name, or its whole path if the tree has that name elsewhere too."""
    uses = Counter(["root", *(path[-1] for path in every)])
    return {path: path[-1] if uses[path[-1]] == 1 else "/".join(path) + "/" for path in paths}


def _class_names(paths: Collection[tuple[str, ...]]) -> dict[tuple[str, ...], str]:
    """Each folder's own name, after as many of its groups as it takes to tell it from the others."""
    endings = Counter(path[-size:] for path in paths for size in range(1, len(path) + 1))
    return {
        path: "/".join(next((path[-n:] for n in range(1, len(path)) if endings[path[-n:]] == 1), path))
        for path in paths
    }

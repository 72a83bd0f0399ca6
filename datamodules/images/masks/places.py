"""Which folders of a segmentation dataset hold the images and the masks of each split."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from datamodules.images.masks.layout import FolderOptions
from datamodules.listing import IMAGE_SUFFIXES, is_folder, subfolders
from datamodules.splits import is_denied, match_splits, plain_split, split_of
from heads._support.errors import InputError, some

# The folders' names for each role: in lower case, without separators and without the split.
NAMES = {
    "masks": r"(seg|segmentation|semantic|class|label|gt)?(masks?|labels?|ann|anno|annots?|annotations?|gts?"
    r"|groundtruths?|segs?|segmentations?|semantics?|targets?|trimaps?|segmentationclass|1stmanual)"
    r"(dir|images?|imgs?|maps?|png)?",
    "images": r"(jpe?g|rgb|raw|original|input)?"
    r"(images?|imgs?|photos?|pictures|frames|rgb|inputs?|data)(dir|png)?",
}
MASK_SUFFIX = re.compile(r"[ _.-](masks?|labels?|gt|seg|segmentation|annot|annotation)$", re.IGNORECASE)
JPEG = (".jpg", ".jpeg", ".jfif")
_GLANCE = 200


class Place(NamedTuple):
    """A split's folders. They are the same where each mask lies beside its image."""

    images: Path
    masks: Path | None


class Folders:
    """The folders of ``root``, understood by their names alone."""

    def __init__(self, root: Path, options: FolderOptions) -> None:
        self.root, self.options, self.own_names = root, options, options.split_names or {}
        # Each folder is listed once, since it may also hold a million files.
        self._below = cache(subfolders)
        self.splits = self._splits_in(root)

    def places(self) -> dict[str, Place]:
        """The folders of each split. What is in no split goes under ``""``."""
        masks, images = map(self._by_split, NAMES)
        if not images:
            # A split's own folder holds its images: beside train_masks/ or trainannot/, or with the masks.
            taken = {folder for mask in masks.values() for folder in (mask, *mask.parents)}
            images = {split: path for split, path in self.splits.items() if path not in taken}
            for split, folder in masks.items():
                own = folder.with_name(folder.name.removesuffix("annot") or folder.name)
                if split not in images and own != folder and own.is_dir():
                    images[split] = own
        shared = masks.get("") if "" not in images else None
        return {
            split: _unpacked(folder, masks.get(split, shared)) if masks else Place(folder, folder)
            for split, folder in images.items()
            if split == "train" or self.own_names.get(split, "") is not None
        }

    def _by_split(self, role: str) -> dict[str, Path]:
        """Each split's folder for one role: ``role/split``, ``split/role``, ``split_role``, or ``role``."""
        found: dict[str, list[Path]] = {}
        option = getattr(self.options, role)
        for folder in self._named(role, option) if option else self._usual(role):
            split = next(filter(None, map(self._split_of, folder.relative_to(self.root).parts)), "")
            below = {} if split else self._splits_in(folder)
            if "train" not in below and "val" not in below:
                below = {split: folder, **below}
            for split, path in below.items():
                found.setdefault(split, []).append(path)
        for folders in found.values():
            if len(folders) > 1:
                names = some(f"{path.relative_to(self.root)}/" for path in folders)
                raise InputError(
                    f"The {role} in {self.root} could be in any of {names}.\nName the folder with "
                    f"--data.{role}. A * stands for the split, as in --data.{role} '*_{role}'."
                )
        return {split: folders[0] for split, folders in found.items()}

    def _named(self, role: str, option: str) -> list[Path]:
        """The folders that an option names, in ``root`` or else in its splits."""
        root, given = self.root, Path(option)
        if given.anchor or not given.parts or ".." in given.parts:
            raise InputError(f"data.{role} is {option}; expected a folder inside {root}, named from there.")
        for tops in ([root], self.splits.values()):
            matches = (
                path for top in tops for path in (top.glob(option) if "*" in option else [top / given])
            )
            if found := sorted(path for path in matches if path.is_dir()):
                return found
        raise InputError(
            f"data.{role} is {option}, but neither {root} nor its splits have such a folder.\n"
            f"Its folders are {some((path.name for path in self._below(root)), 8) or 'none'}."
        )

    def _usual(self, role: str) -> list[Path]:
        """The folders with a usual name for ``role``, in ``root`` and in its splits."""
        outer, inner = (
            [path for top in tops for path in self._below(top) if self._role(path) == role]
            for tops in ([self.root], self.splits.values())
        )
        # The plain name goes before any other, such as that of the instances' masks in annotations/.
        for folders in (inner, outer) if self._train_holds_both() else (outer, inner):
            if plain := [folder for folder in folders if folder.name.lower() == role]:
                return plain
        return [folder for folder in outer + inner if glance(folder)]

    def _train_holds_both(self) -> bool:
        """Whether train/ has images/ and masks/ and ``root`` has not, as when its images/ is a README's."""
        tops = (self.root, self.splits.get("train", self.root))
        outer, inner = ({path.name.lower() for path in self._below(top)} >= NAMES.keys() for top in tops)
        return inner and not outer

    def _splits_in(self, folder: Path) -> dict[str, Path]:
        held = (path for path in self._below(folder) if not is_denied(path.name, self.own_names))
        names = dict.fromkeys((path.name for path in held if not self._role(path)), ())
        own = {split: name for split, name in self.own_names.items() if str(name) in names}
        # Only plain names count where lists are asked for, or where two folders fit one split: these may be
        # its images and its masks.
        found = match_splits(folder, dict.fromkeys(filter(plain_split, names), ()), {})
        if not self.options.split_lists:
            with suppress(InputError):
                found = match_splits(folder, names, own)
        return {split: folder / name for split, name in found.items()}

    def _role(self, folder: Path) -> str | None:
        """What a folder holds. train_data/ holds images, unless it is a split with its own masks/."""
        role = self._role_by_name(folder.name)
        if role and self._split_of(folder.name):
            inner = [path.name for path in self._below(folder) if path.name != folder.name]
            return None if "masks" in map(self._role_by_name, inner) else role
        return role

    def _split_of(self, name: str) -> str:
        return split_of(name, self.own_names) or split_of(" ".join(_words(name))) or ""

    def _role_by_name(self, name: str) -> str | None:
        words = [word for word in _words(name) if not (word.isalpha() and split_of(word))]
        # With a split in it, a name may start with anything, as ISIC2018_Task1_Training_GroundTruth does.
        starts = range(len(words) if self._split_of(name) or name.endswith("annot") else 1)
        return role_of(*("".join(words[start:]) for start in starts))


def role_of(*names: str) -> str | None:
    """``masks`` or ``images``, if any of the names is a usual one for such a folder."""
    joined = ["".join(_words(name)) for name in names]
    return next((role for role in NAMES if any(re.fullmatch(NAMES[role], name) for name in joined)), None)


def glance(folder: Path, deep: bool = True) -> list[str]:
    """The names of a few image files in ``folder``, without walking all that it holds."""

    def walk(place: str | Path) -> Iterator[str]:
        with suppress(OSError), os.scandir(place) as held:
            for entry in (entry for entry in held if entry.name[0] != "."):
                if entry.name.lower().endswith(IMAGE_SUFFIXES):
                    yield entry.name
                elif deep and is_folder(entry):
                    yield from walk(entry.path)

    return list(islice(walk(folder), _GLANCE))


def _unpacked(images: Path, masks: Path | None) -> Place:
    """Kaggle's archives unpack each folder into one of the same name, which would keep files from pairing."""
    if masks and masks.name != images.name and all((path / path.name).is_dir() for path in (images, masks)):
        return Place(images / images.name, masks / masks.name)
    return Place(images, masks)


def _words(name: str) -> list[str]:
    return re.findall(r"[a-z]+|\d+", re.sub(r"(?<=[a-z])(?=[A-Z]|annot|labels?$|masks?$)", " ", name).lower())

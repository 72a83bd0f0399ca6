"""Pairing images with masks by their names, and splitting the pairs as lists say."""

import os
import re
from collections.abc import Collection, Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

from datamodules.images.masks.layout import FolderOptions
from datamodules.images.masks.places import JPEG, MASK_SUFFIX, Place, role_of
from datamodules.left_out import LeftOut
from datamodules.listing import entries, image_names
from datamodules.splits import match_splits, plain_split
from heads._support.documents import read_text
from heads._support.errors import InputError, some
from heads._support.tables import read_rows

LIST_FOLDERS = ("ImageSets/Segmentation", "ImageSets", "splits", ".")


class Pair(NamedTuple):
    """An image, what it is called below its folder, and its mask if it has one."""

    name: str
    image: Path
    mask: Path | None


def pair(
    place: Place, options: FolderOptions, left_out: LeftOut, without: Collection[Path] = ()
) -> tuple[list[Pair], list[Path]]:
    """Each image with any mask, and the masks of no image. The subfolders ``without`` are passed over."""

    def names_in(top: Path) -> list[str]:
        skipped = tuple(f"{inner.name}/" for inner in without if inner.parent == top)
        return [name for name in image_names(top, left_out) if not name.startswith(skipped)]

    photos, folder = names_in(place.images), place.masks or place.images
    parts: dict[str, str] = {}
    if place.masks != place.images:
        labels = names_in(place.masks) if place.masks else []
    elif roles := _in_parts(photos):
        photos, labels = list(roles["images"]), list(roles["masks"])
        parts = roles["images"] | roles["masks"]
    else:
        labels = _masks_among(photos, options.mask_suffix)
        photos = sorted(set(photos) - set(labels))
    images = _by_key(place.images, photos, parts, options.image_suffix, left_out)
    masks = _by_key(folder, labels, parts, options.mask_suffix, left_out)
    readings = zip(_shortened(images), _shortened(masks), strict=True)
    # Names are shortened only while none agree, so that a few missing masks cannot shift the others.
    images, masks = next(
        (found for found in readings if not found[0].keys().isdisjoint(found[1])), (images, masks)
    )
    pairs = [
        Pair(name, place.images / name, folder / masks[key] if key in masks else None)
        for key, name in images.items()
    ]
    return pairs, [folder / name for key, name in masks.items() if key not in images]


def find_lists(root: Path, options: FolderOptions) -> dict[str, Path]:
    """The files such as ``train.txt`` that list each split's images, as Pascal VOC has them."""
    own = (options.split_names or {}).items()
    wanted = {split: None if name is None else _list_name(str(name)) for split, name in own}
    for folder in (root / name for name in ([options.split_lists] if options.split_lists else LIST_FOLDERS)):
        files = [entry.name for entry in entries(folder)] if folder.is_dir() else []
        # In reverse, so that train.txt wins over train_list.txt.
        held = {_list_name(name): folder / name for name in files[::-1] if name.lower().endswith(".txt")}
        given = {split: name if name in held else None for split, name in wanted.items()}
        if "trainval" in held and "train" not in map(plain_split, held):
            given.setdefault("train", "trainval")
        if "train" in (found := match_splits(folder, dict.fromkeys(held, ()), given)):
            return {split: held[name] for split, name in found.items()}
    if options.split_lists:
        raise InputError(f"data.split_lists names {folder}, which has no list such as train.txt.")
    return {}


def split_by_lists(pairs: list[Pair], lists: dict[str, Path], left_out: LeftOut) -> dict[str, list[Pair]]:
    """The pairs that each list names in its first column, with or without the extension and the folders."""
    known = {key: found for found in pairs for key in (_stem(found.name), found.name)}
    splits: dict[str, set[Pair]] = {}
    for split, path in lists.items():
        rows = [row.cells[0] for row in read_rows(read_text(path), path)]
        named = [next((known[key] for key in _spellings(row) if key in known), None) for row in rows]
        missing = [row for row, found in zip(rows, named, strict=True) if not found]
        if split == "test" and not any(named):  # Test images are often a separate download.
            left_out.add(f"{path} names images that are not there", missing)
        elif missing or not rows:
            raise InputError(
                f"{path} names images that are not there: {some(missing) or 'it is empty'}.\n"
                f"Expected one image per line, such as {_stem(pairs[0].name)}. Correct or remove the list, "
                "or name the folder of other lists with --data.split_lists."
            )
        else:
            splits[split] = set(filter(None, named))
    for split, chosen in splits.items():
        if split != "train" and (shared := sorted(found.name for found in chosen & splits["train"])):
            raise InputError(
                f"{lists['train']} and {lists[split]} both name {some(shared)}.\n"
                "An image that is trained on cannot judge the model, so remove it from one list."
            )
    listed = set().union(*splits.values())
    left_out.add("Images in no split's list are left out", (p.name for p in pairs if p not in listed))
    return {split: [found for found in pairs if found in chosen] for split, chosen in splits.items()}


def _in_parts(names: list[str]) -> dict[str, dict[str, str]]:
    """If files lie as in town/images/ and town/masks/: those of each role, and their names without it."""
    roles: dict[str, dict[str, str]] = {"images": {}, "masks": {}}
    role = cache(role_of)
    for name in names:
        *above, folder, file = f"/{name}".split("/")
        if not (own := role(folder)):
            return {}
        roles[own][name] = "/".join([*above, file])
    return roles if all(roles.values()) else {}


def _masks_among(names: list[str], suffix: str | None) -> list[str]:
    """The masks in a folder that holds their images too."""
    if suffix:
        return [name for name in names if _key(name, suffix)]
    if usual := [name for name in names if MASK_SUFFIX.search(_stem(name))]:
        return usual
    # Any other ending counts if it pairs off all the files. It may be empty, as with x.jpg and x.png.
    first, *others = sorted(map(_stem, names)) or [""]
    endings = (re.fullmatch(rf"{re.escape(first)}(|[ _.-]\d?[^\W\d].*)", stem) for stem in others)
    if (ending := next((found[1] for found in endings if found), None)) is None:
        return []
    masks = [name for name in names if _stem(name).endswith(ending) and not name.lower().endswith(JPEG)]
    wanted = sorted(_stem(name) + ending for name in set(names) - set(masks))
    return masks if wanted == sorted(map(_stem, masks)) else []


def _spellings(line: str) -> Iterator[str]:
    """What a list's line may call an image: the line or its first word, with ever fewer folders."""
    for text in (line, *line.split()[:1]):
        parts = text.replace("\\", "/").split("/")
        yield from ("/".join(parts[start:]) for start in range(len(parts)))


def _list_name(file: str) -> str:
    return file.lower().removesuffix(".txt").removesuffix("_list")


def _stem(name: str) -> str:
    return name.rpartition(".")[0]


def _key(name: str, suffix: str) -> str | None:
    """The name without ``suffix``, which may include the extension; None if it does not end so."""
    ends = (text for text in (name, _stem(name)) if text.lower().endswith(suffix.lower()))
    return next((text[: -len(suffix)] for text in ends), None)


def _by_key(
    folder: Path, names: list[str], aliases: dict[str, str], suffix: str | None, left_out: LeftOut
) -> dict[str, str]:
    """The files by what they share with their partners: the name or its alias, without the ending."""
    files: dict[str, str] = {}
    for name in names:
        alias = aliases.get(name, name)
        key = _key(alias, suffix) if suffix else _stem(alias)
        if key in files:
            raise InputError(
                f"{folder / files[key]} and {folder / name} differ only in their extension.\n"
                "Images and masks are paired by name, so rename or remove one. If one is the other's mask, "
                "say which, as in --data.mask_suffix .png."
            )
        if key is not None:
            files[key] = name
    others = sorted(set(names) - set(files.values()))
    left_out.add(f"Files in {folder} that do not end in {suffix} are left out", others)
    return files


def _shortened(files: dict[str, str]) -> Iterator[dict[str, str]]:
    """The files under ever shorter keys: whole, without a shared ending (_sat), and start (frame_)."""
    yield files
    backwards = os.path.commonprefix([key.rpartition("/")[2][::-1] for key in files])  # noqa: RUF071
    ending = re.search(r"[ _.-]+\d?[^\W\d_].*", backwards[::-1])
    files = {key.removesuffix(ending[0] if ending else ""): name for key, name in files.items()}
    yield files
    parts = [key.rpartition("/") for key in files]
    start = len(re.split(r"\d", os.path.commonprefix([base for _, _, base in parts]))[0])  # noqa: RUF071
    yield {
        f"{above}/{base[start:]}": name for (above, _, base), name in zip(parts, files.values(), strict=True)
    }

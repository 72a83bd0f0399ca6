"""Masks that lie among a classification dataset's photos, and must not be taken for photos."""

import re
from collections import defaultdict
from pathlib import Path

from PIL import Image

from datamodules.images.reading import Decoding, read_image
from datamodules.left_out import LeftOut

_MASK_WORD = re.compile(
    r"(?<![a-z])(?:mask|seg|segmentation|gt|ground.?truth|label|annotation|trimap)s?(?![a-z])"
)
_ROOTS = ("mask", "seg", "gt", "truth", "label", "annotation", "trimap")
_PHOTO_WORD = re.compile(r"^(?:image|img)|(?:image|img)$")
CHECKED = 3
"""How many files of each folder are opened."""


def without_masks(root: Path, names: list[str], decoding: Decoding, left_out: LeftOut) -> list[str]:
    """``names`` without the masks of the others, such as x_mask.png or masks/x.png beside x.jpg.

    A name alone decides nothing, since a class may be called "mask": the file must look like one too.
    """
    everything = "\n".join(names).lower()
    if not any(word in everything for word in _ROOTS):
        return names
    suspects, photos = [], dict[str, tuple[int, str]]()
    for name in names:
        # The photos' own path may hold such a word, so a mask is whichever has more of them.
        key, rank = _subject(name), len(_MASK_WORD.findall(name.lower()))
        if rank:
            suspects.append(name)
        if key not in photos or rank < photos[key][0]:
            photos[key] = rank, name
    pairs = defaultdict(list)
    for name in suspects:
        rank, photo = photos[_subject(name)]
        if rank < len(_MASK_WORD.findall(name.lower())):
            folder, _, file = name.lower().rpartition("/")
            pairs[folder, bool(_MASK_WORD.search(file))].append((name, photo))
    masks: set[str] = set()
    for alike in pairs.values():
        votes = [
            _is_mask_of(read_image(root / mask), read_image(root / photo, decoding))
            for mask, photo in alike[:CHECKED]
        ]
        if 2 * sum(votes) > len(votes):
            masks.update(mask for mask, _ in alike)
    left_out.add("Masks of other images are left out", sorted(masks))
    return [name for name in names if name not in masks]


def _subject(name: str) -> str:
    """What a photo's name has in common with its mask's: the 7 of img_7.jpg, mask_7.png and 7_mask_2.png."""
    stem = name.rpartition("/")[2].rpartition(".")[0].lower()
    before, *after = _MASK_WORD.split(stem, maxsplit=1)
    return _PHOTO_WORD.sub("", before or "".join(after)).strip(" ._-")


def _is_mask_of(mask: Image.Image, photo: Image.Image) -> bool:
    """Whether a few colours fill the image, and it is plainer than the photo."""
    (own, is_grey), (other, photo_is_grey) = _colours(mask), _colours(photo)
    return sum(own[:16]) > 0.85 * sum(own) and (len(own) < len(other) or is_grey > photo_is_grey)


def _colours(image: Image.Image) -> tuple[list[int], bool]:
    """How many of a grid of pixels have each colour, the commonest first; and whether all are grey."""
    found = image.resize((64, 64), Image.Resampling.NEAREST).getcolors(64 * 64) or []
    is_grey = all(colour[0] == colour[1] == colour[2] for _, colour in found)  # type: ignore[index]
    return sorted((count for count, _ in found), reverse=True), is_grey

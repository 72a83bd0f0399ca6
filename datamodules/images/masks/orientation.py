"""Masks of photos that an EXIF tag turns. Some tools draw on the upright photo, and some do not."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import numpy as np
from PIL import Image

from datamodules.images.checks import scan
from datamodules.images.decoding import TURNS, opened, orientation
from heads._support.errors import InputError, some

Orientation = Literal["upright", "stored"]
ASK = (
    "Give --data.mask_orientation upright if the masks were drawn on the photos as a viewer shows them, or "
    "stored if on their pixels as stored. `horolab inspect` shows the result."
)


def turn_of(image: Path, mask: Path) -> int:
    """The image's EXIF orientation, unless the mask has one of its own."""
    tag = _tag(image)
    return tag if tag in TURNS and _tag(mask) not in TURNS else 1


def turned(values: np.ndarray, tag: int) -> np.ndarray:
    return np.asarray(Image.fromarray(values).transpose(TURNS[tag])) if tag in TURNS else values


def upright_sizes(
    images: Sequence[Path], masks: Sequence[Path], sizes: np.ndarray, given: Orientation | None
) -> np.ndarray:
    """The masks' ``sizes`` (N, 2) as they are used. It refuses to guess where a mask fits both ways."""
    if given == "upright":
        return sizes
    tags = scan(list(zip(images, masks, strict=True)), turn_of, "orientations")
    is_open = (tags > 1) & ((tags < 5) | (sizes[:, 0] == sizes[:, 1]))
    if given is None and is_open.any():
        names = some(images[row] for row in np.flatnonzero(is_open).tolist())
        raise InputError(f"An EXIF tag turns or mirrors {names}, whose masks fit both ways.\n{ASK}")
    return np.where((tags[:, None] >= 5) & (given == "stored"), sizes[:, ::-1], sizes)


def _tag(path: Path) -> int:
    with opened(path) as image:
        # Only a file that has tags is worth decoding, and a JPEG only at its smallest.
        if not (isinstance(image, Image.Image) and "exif" in image.info):
            return 1
        image.draft(None, (1, 1))
        return orientation(image)

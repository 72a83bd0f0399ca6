"""Image and mask files as pixels."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image

from heads.errors import InputError

LARGEST_VALUE = 2**16 - 1
"""What a channel of 16 bits holds."""
TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
"""What makes an image of each EXIF orientation upright."""


def read_image(path: str | Path) -> Image.Image:
    """The file as a viewer shows it, in 8-bit RGB: upright, with transparent parts over white."""
    with _opened(path) as image:
        return as_rgb(upright(image), path)


def upright(image: Image.Image) -> Image.Image:
    """The image turned as its EXIF tag says.

    Pillow's ``exif_transpose`` also writes the other tags back, which fails if one has the wrong type.
    """
    turn = TURNS.get(_orientation(image))
    if turn is None:
        return image
    turned = image.transpose(turn)
    # With its metadata, it would be turned again by whoever reads it next.
    turned.info = {key: value for key, value in image.info.items() if key == "transparency"}
    return turned


def as_rgb(image: Image.Image, name: str | Path) -> Image.Image:
    """An image of any mode in 8-bit RGB. An error calls it ``name``."""
    if image.mode.startswith(("I", "F")):
        return _eight_bit(image, name).convert("RGB")
    if image.has_transparency_data:
        white = Image.new("RGBA", image.size, "white")
        return Image.alpha_composite(white, image.convert("RGBA")).convert("RGB")
    return image if image.mode == "RGB" else image.convert("RGB")


def read_mask(path: Path) -> np.ndarray:
    """The label values (H, W) of a grey or palette mask. White is 255 in a 1-bit file too."""
    with _opened(path) as mask:
        if mask.format == "JPEG":
            raise InputError(
                f"The mask {path} is a JPEG, whose compression alters labels.\nSave masks as PNG."
            )
        values, mode = np.asarray(upright(mask)), mask.mode
    if mode == "1":
        return np.where(values, 255, 0).astype(np.uint8)
    if values.ndim == 3:
        # Editors often save a grey picture with three equal channels, or with an alpha channel.
        grey = mode == "LA" or (mode in ("RGB", "RGBA") and (values[..., 1:3] == values[..., :1]).all())
        if not grey:
            raise InputError(
                f"The mask {path} is a colour image ({mode}).\n"
                "Save it as a grey or palette PNG in which each pixel's value is its class's number."
            )
        values = values[..., 0]
    if values.dtype == np.uint8:
        return values
    if not ((values >= 0) & (values <= LARGEST_VALUE) & (values % 1 == 0)).all():
        raise InputError(
            f"The mask {path} holds values that are not whole numbers from 0 to {LARGEST_VALUE}.\n"
            "Save each pixel's class number in a grey PNG of 8 or 16 bits."
        )
    return values.astype(np.uint16)


def checked_size(path: Path) -> tuple[int, int]:
    """The upright (height, width) of an image, after reading enough of it to know that it is whole."""
    with _opened(path) as image:
        if image.format in ("JPEG", "MPO"):
            width, height = image.size
            image.draft(None, (1, 1))  # Reads every byte, and computes one pixel in 64.
            sideways = _orientation(image) in (5, 6, 7, 8)
            return (width, height) if sideways else (height, width)
    return read_image(path).size[::-1]


def _orientation(image: Image.Image) -> int:
    image.load()  # Loading turns a TIFF and removes its tag.
    return image.getexif().get(ExifTags.Base.Orientation, 1)


@contextmanager
def _opened(path: str | Path) -> Iterator[Image.Image]:
    try:
        with Path(path).open("rb") as file:
            yield Image.open(file)
    except InputError:
        raise
    except Exception as error:  # Pillow's decoders raise many types for a damaged file.
        known = not isinstance(error, Image.UnidentifiedImageError)
        reason = getattr(error, "strerror", None) or error if known else "it is damaged, or not an image"
        raise InputError(f"Cannot read the image {path}: {reason}.\nReplace or remove the file.") from error


def _eight_bit(image: Image.Image, path: str | Path) -> Image.Image:
    """Pillow's own conversion clips at 255, which turns a 16-bit picture white."""
    values, white = np.asarray(image), 1 if image.mode == "F" else LARGEST_VALUE
    if not (values.min() >= 0 and values.max() <= white):
        raise InputError(
            f"The image {path} has values from {values.min()} to {values.max()}; expected 0 to {white}.\n"
            "Save it with 8 or 16 bits a channel."
        )
    return Image.fromarray(np.rint(values * np.float32(255 / white)).astype(np.uint8))

"""Image and mask files as pixels."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from datamodules.images.decoding import LARGEST_VALUE, TURNS, Raster, opened, orientation
from heads._support.errors import InputError

FOURTH_BAND = (
    "If the band is not transparency (near infrared, say), leave it out with --data.bands [1,2,3]. "
    "If it is, give --data.bands [1,2,3,4]."
)


@dataclass(frozen=True)
class Decoding:
    """What a file cannot say about its own values. A checkpoint keeps it, so that new files read the same.

    Attributes:
        bands: The bands or pages, from 1, that are grey, or red, green and blue, and then any alpha.
        white_level: The value that is white, in files of more than 8 bits. Larger values are white too.
        draft_side: A JPEG is decoded at a half, a quarter or an eighth, if its sides stay this long.
    """

    bands: Sequence[int] | None = None
    white_level: float | None = None
    draft_side: int | None = None

    def __post_init__(self) -> None:
        if self.bands is not None and not (1 <= len(self.bands) <= 4 and min(self.bands) >= 1):
            raise InputError(
                f"data.bands is {list(self.bands)}; expected one band, or the red, green and blue ones, "
                "counted from 1, such as [4,3,2]."
            )
        if self.white_level is not None and not 0 < self.white_level < float("inf"):
            raise InputError(f"data.white_level is {self.white_level}; it must be above 0, such as 4095.")

    @classmethod
    def of(cls, preprocessing: Mapping[str, Any]) -> "Decoding":
        return cls(*(preprocessing.get(field.name) for field in fields(cls)))

    @property
    def preprocessing(self) -> dict[str, Any]:
        """The options that were given, as a DataModule's ``preprocessing`` holds them."""
        options = vars(self) | {"bands": self.bands and list(self.bands)}
        return {name: value for name, value in options.items() if value is not None}


AS_STORED = Decoding()


class Facts(NamedTuple):
    """What ``check_images`` needs to know of one file.

    Attributes:
        brightest: The largest value of a 16-bit image; -1 for any other.
        veiled: Whether it has an alpha band that looks like a measurement.
    """

    height: int
    width: int
    brightest: int = -1
    veiled: bool = False


def read_image(path: str | Path, decoding: Decoding = AS_STORED) -> Image.Image:
    """The file as a viewer shows it, in 8-bit RGB: upright, with transparent parts over white."""
    with opened(path, exact=decoding.white_level is not None) as stored:
        if decoding.draft_side and isinstance(stored, Image.Image):
            stored.draft(None, (decoding.draft_side, decoding.draft_side))  # Other formats ignore it.
        return as_rgb(upright(stored) if isinstance(stored, Image.Image) else stored, path, decoding)


def upright(image: Image.Image) -> Image.Image:
    """The image turned as its EXIF tag says.

    Pillow's ``exif_transpose`` also writes the other tags back, which fails if one has the wrong type.
    """
    turn = TURNS.get(orientation(image))
    if turn is None:
        return image
    turned = image.transpose(turn)
    # With its metadata, it would be turned again by whoever reads it next.
    turned.info = {key: value for key, value in image.info.items() if key == "transparency"}
    return turned


def as_rgb(image: Image.Image | Raster, name: str | Path, decoding: Decoding = AS_STORED) -> Image.Image:
    """An image of any mode in 8-bit RGB. An error calls it ``name``."""
    if isinstance(image, Raster):
        if decoding.bands is None and _is_fourth_band(image):
            raise InputError(
                f"The fourth band of {name} is marked as alpha, but no pixel is opaque.\n{FOURTH_BAND}"
            )
        image = _eight_bit(image, name, decoding)
    elif image.mode.startswith(("I", "F")):
        image = _eight_bit(Raster.of(np.asarray(image)), name, decoding)
    elif decoding.bands:
        colours = image.convert("RGBA" if image.has_transparency_data or 4 in decoding.bands[3:] else "RGB")
        image = _eight_bit(Raster.of(np.asarray(colours)), name, decoding)
    if image.has_transparency_data:
        white = Image.new("RGBA", image.size, "white")
        return Image.alpha_composite(white, image.convert("RGBA")).convert("RGB")
    return image if image.mode == "RGB" else image.convert("RGB")


def image_facts(path: Path, decoding: Decoding = AS_STORED) -> Facts:
    """The upright size of an image and more, after reading enough of it to know that it is whole."""
    with opened(path, exact=decoding.white_level is not None) as stored:
        if isinstance(stored, Image.Image):
            if stored.format in ("JPEG", "MPO"):
                width, height = stored.size
                stored.draft(None, (1, 1))  # Reads every byte, and computes one pixel in 64.
                if decoding.bands:
                    as_rgb(stored, path, decoding)
                return Facts(width, height) if orientation(stored) in (5, 6, 7, 8) else Facts(height, width)
            stored = upright(stored)
        width, height = as_rgb(stored, path, decoding).size
        if isinstance(stored, Image.Image):
            if not stored.mode.startswith(("I", "RGBA")):
                return Facts(height, width)
            stored = Raster.of(np.asarray(stored))
    colours, alpha = _chosen(stored, path, decoding)
    deep = stored.bits >= 16 and colours.dtype.kind != "f"
    veiled = False
    if alpha is not None and colours.shape[2] == 3:
        opacity = _scaled(alpha, _full_scale(stored))
        veiled = alpha.min() < alpha.max() and ((opacity > 1) & (opacity < 250)).mean() > 0.5
    return Facts(height, width, int(colours.max()) if deep else -1, bool(veiled))


def stored_mask(path: Path) -> tuple[np.ndarray, np.ndarray | None]:
    """A mask's values (H, W) or colours (H, W, 3), and its palette (256, 3) if it has one."""
    palette = None
    with opened(path) as mask:
        if isinstance(mask, Raster):
            if not mask.shown:
                raise InputError(
                    f"The mask {path} has {_parts(mask)}.\nSave one band, with each pixel's class number."
                )
            values = mask.values
            if len(mask.shown) > 1 and values.dtype == np.uint16:
                values = (values >> 8).astype(np.uint8)
        elif mask.format == "JPEG":
            raise InputError(
                f"The mask {path} is a JPEG, whose compression alters labels.\nSave masks as PNG."
            )
        else:
            mask = upright(mask)
            if mask.mode == "P":
                palette = np.zeros((256, 3), np.uint8)
                listed = mask.getpalette() or []
                palette.flat[: len(listed)] = listed
            elif mask.mode not in ("L", "LA", "RGB", "RGBA") and not mask.mode.startswith(("I", "F")):
                mask = mask.convert("L" if mask.mode == "1" else "RGB")
            values = np.atleast_3d(np.asarray(mask))
    # Editors often save a grey picture with three equal channels, or with an alpha channel.
    grey = values.shape[2] < 3 or (values[..., 1:3] == values[..., :1]).all()
    values = values[..., 0] if grey else values[..., :3]
    if values.dtype == np.uint8:
        return values, palette
    largest = LARGEST_VALUE if grey else 255
    if not ((values >= 0) & (values <= largest) & (values % 1 == 0)).all():
        raise InputError(
            f"The mask {path} holds values that are not whole numbers from 0 to {largest}.\n"
            "Save each pixel's class number in a grey PNG of 8 or 16 bits."
        )
    return values.astype(np.uint16 if grey else np.uint8), None


def plain_values(values: np.ndarray, path: Path) -> np.ndarray:
    """What ``stored_mask`` gave, which must not be colours."""
    if values.ndim == 3:
        raise InputError(
            f"The mask {path} is a colour image, but the classes have no colours.\n"
            "Write each class as `name,red,green,blue` in classes.txt, or name such a table with "
            "--data.class_list."
        )
    return values


def _chosen(raster: Raster, name: str | Path, decoding: Decoding) -> tuple[np.ndarray, np.ndarray | None]:
    """The colours (H, W, 1 or 3), and alpha (H, W) if there is any."""
    bands = decoding.bands or raster.shown
    if not bands:
        raise InputError(
            f"The image {name} has {_parts(raster)}, and does not say which make the picture.\n"
            "Name one, or the red, green and blue ones, counted from 1, as in --data.bands [3,2,1]."
        )
    if max(bands) > raster.values.shape[2]:
        raise InputError(f"data.bands is {list(bands)}, but the image {name} has only {_parts(raster)}.")
    rows = [band - 1 for band in bands]
    alpha = None if len(rows) % 2 else raster.values[..., rows.pop()]
    return raster.values[..., rows], alpha


def _parts(raster: Raster) -> str:
    bands = raster.values.shape[2]
    return f"{raster.pages} pages with {bands} bands in all" if raster.pages > 1 else f"{bands} bands"


def _full_scale(raster: Raster) -> float:
    return 1 if raster.values.dtype.kind == "f" else min(2**raster.bits - 1, LARGEST_VALUE)


def _is_fourth_band(raster: Raster) -> bool:
    """GDAL marks any fourth band as alpha, but real transparency leaves something opaque."""
    if len(raster.shown) < 4:
        return False
    alpha = raster.values[..., 3]
    return alpha.min() < alpha.max() < _full_scale(raster)


def _eight_bit(raster: Raster, name: str | Path, decoding: Decoding) -> Image.Image:
    """Pillow's own conversion clips at 255, which turns a 16-bit picture white."""
    colours, alpha = _chosen(raster, name, decoding)
    full = _full_scale(raster)
    if raster.bits > 8 and decoding.white_level:
        colours = _scaled(colours, decoding.white_level)
    elif not (colours.min() >= 0 and colours.max() <= full):
        expected = f"{'floats' if colours.dtype.kind == 'f' else 'whole numbers'} from 0 to {full}"
        raise InputError(
            f"The image {name} has values from {colours.min()!s} to {colours.max()!s}; expected {expected}.\n"
            "Give the value that stands for white, as in --data.white_level 10000. "
            "Negative and missing values are then black."
        )
    elif full == LARGEST_VALUE and raster.values.shape[2] > 1:
        # The upper 8 bits, as Pillow takes them, so that the decoder makes no difference.
        colours, alpha, full = (colours >> 8).astype(np.uint8), alpha if alpha is None else alpha >> 8, 255
    else:
        colours = _scaled(colours, full)
    if raster.inverted:
        colours = 255 - colours
    if alpha is None:
        return Image.fromarray(colours[..., 0] if colours.shape[2] == 1 else colours)
    pixels = np.dstack([np.broadcast_to(colours, (*alpha.shape, 3)), _scaled(alpha, full)])
    mode = "RGBa" if raster.premultiplied else "RGBA"
    return Image.frombytes(mode, alpha.shape[::-1], pixels.tobytes()).convert("RGBA")


def _scaled(values: np.ndarray, white: float) -> np.ndarray:
    if white == 255 and values.dtype == np.uint8:
        return values
    bounded = np.nan_to_num(values.astype(np.float32)).clip(0, white)
    return np.rint(bounded * np.float32(255 / white)).astype(np.uint8)

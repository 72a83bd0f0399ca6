"""From an image file to the values that it stores. Pillow decodes all but the TIFFs that it would misread."""

import io
import struct
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import tifffile
from PIL import ExifTags, Image
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, PLANARCONFIG

from datamodules.listing import HEIC_SUFFIXES, UNREADABLE_SUFFIXES
from heads._support.errors import InputError, fitting_in_memory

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
TIFF_MARKS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
PNG_MARK = b"\x89PNG\r\n\x1a\n"
CODECS = "Install the extra that decodes it: pip install 'horolab[codecs]'."


class DamagedError(InputError):
    """No option would make these ``paths`` readable."""

    def __init__(self, message: str, paths: Sequence[str | Path] = ()) -> None:
        super().__init__(message)
        self.paths = paths


@dataclass(frozen=True)
class Raster:
    """Stored values that need not be an 8-bit picture.

    Attributes:
        values: (H, W, bands). The pages of a TIFF count as bands.
        shown: The bands, from 1, that are grey or RGB, and then any alpha. Empty if the file does not say.
        bits: The size of a stored value.
        pages: How many pages the bands come from.
        premultiplied: Whether the colours are multiplied by alpha.
        inverted: Whether 0 is shown as white.
    """

    values: np.ndarray
    shown: tuple[int, ...]
    bits: int
    pages: int = 1
    premultiplied: bool = False
    inverted: bool = False

    @classmethod
    def of(cls, values: np.ndarray) -> "Raster":
        """Grey or RGB values, with or without alpha."""
        values = np.atleast_3d(values)
        return cls(values, tuple(range(1, values.shape[2] + 1)), 8 * values.itemsize)

    def turned(self, orientation: int) -> "Raster":
        """Upright, as ``TURNS`` makes an image."""
        if orientation not in TURNS:
            return self
        values = self.values.swapaxes(0, 1) if orientation > 4 else self.values
        down, across = (-1 if orientation in mirrored else 1 for mirrored in ((3, 4, 7, 8), (2, 3, 6, 7)))
        return replace(self, values=values[::down, ::across])


@contextmanager
def opened(path: str | Path, exact: bool = False) -> Iterator[Image.Image | Raster]:
    """The file as an image that is not yet loaded or turned, or as an upright ``Raster``.

    Pillow keeps only the upper 8 bits of 16-bit colour. ``exact`` wants all, which may need an extra.
    """
    suffix = Path(path).suffix.lower()
    if suffix in UNREADABLE_SUFFIXES:  # A raw file would pass for a TIFF, and give its thumbnail.
        raise InputError(
            f"Cannot read the image {path}: its format is not supported.\nSave it as PNG or JPEG."
        )
    try:
        with fitting_in_memory(path), Path(path).open("rb") as file:
            head = file.read(26)
            file.seek(0)
            if head[4:10] == b"ftyphe" or (head[4:8] == b"ftyp" and suffix in HEIC_SUFFIXES):
                yield _heic(file, path)
            elif head.startswith(TIFF_MARKS):
                yield _tiff(file, path, exact) or Image.open(file)
            elif not head.startswith(PNG_MARK):
                yield Image.open(file)
            elif head[24:] in (b"\x10\2", b"\x10\4", b"\x10\6"):  # 16 bits, and more than one channel.
                yield _deep_png(file, path, exact)
            else:
                yield _png(file)
    except InputError:
        raise
    except Image.DecompressionBombError:
        raise _too_large(path) from None
    except Image.UnidentifiedImageError as error:
        raise DamagedError(
            f"Cannot read the image {path}: its format is not supported, or the file is incomplete.\n"
            "If a viewer opens it, save it as a PNG or an 8-bit JPEG. Otherwise replace or remove it."
        ) from error
    except Exception as error:  # Decoders raise many types for a damaged file.
        of_system = getattr(error, "strerror", None)  # Such as a lost connection, which may pass.
        message = (
            f"Cannot read the image {path}: {str(of_system or error).strip()}.\nReplace or remove the file."
        )
        raise (InputError if of_system else DamagedError)(message) from error


def orientation(image: Image.Image) -> int:
    """The EXIF orientation. Viewers show an image with a corrupt EXIF block as it is stored."""
    image.load()  # Loading turns a TIFF and removes its tag.
    try:
        return image.getexif().get(ExifTags.Base.Orientation, 1)
    except Exception:  # Pillow's parser raises many types.
        return 1


def _heic(file: BinaryIO, path: str | Path) -> Image.Image:
    """The library turns the photo as the file says, and resets its EXIF orientation."""
    try:
        from pillow_heif import HeifImageFile
    except ImportError:
        raise InputError(
            f"{path} is a HEIC photo, which needs the extra `heic`.\nInstall it: pip install 'horolab[heic]'."
        ) from None
    return HeifImageFile(file)


def _png(file: BinaryIO) -> Image.Image:
    try:
        image = Image.open(file)
        image.load()
    except ValueError:
        # Pillow's limits on metadata are global, so the metadata goes instead.
        file.seek(len(PNG_MARK))
        kept = [PNG_MARK]
        while len(head := file.read(8)) == 8 and head[4:] != b"IEND":
            length, kind = struct.unpack(">I4s", head)
            rest = file.read(length + 4)
            if kind not in (b"tEXt", b"zTXt", b"iTXt", b"iCCP"):
                kept += [head, rest]
        return Image.open(io.BytesIO(b"".join(kept)))
    return image


def _deep_png(file: BinaryIO, path: str | Path, exact: bool) -> Raster:
    image = _png(file)
    if exact:
        try:
            from imagecodecs import png_decode
        except ImportError:
            raise InputError(f"{path} is a PNG with 16 bits for each colour.\n{CODECS}") from None
        file.seek(0)
        return Raster.of(png_decode(file.read())).turned(orientation(image))
    return _widened(image).turned(orientation(image))


def _widened(image: Image.Image) -> Raster:
    """What Pillow kept of 16-bit colour, as the largest values that it can stand for."""
    return Raster.of(np.asarray(image).astype(np.uint16) << 8 | 255)


def _tiff(file: BinaryIO, path: str | Path, exact: bool) -> Raster | None:
    """None for an ordinary picture, which Pillow decodes in every usual compression with no extra."""
    with tifffile.TiffFile(file) as tiff:
        if not tiff.pages:
            return None
        first = tiff.pages.first
        # Previews, overviews and masks of valid pixels are no pages of the picture.
        others = (page.aspage() for page in tiff.pages[1:])
        pages = [first, *(page for page in others if page.shape == first.shape and not page.subfiletype & 5)]
        bands, bits = first.samplesperpixel, first.bitspersample
        if len(pages) == 1 and _suits_pillow(first):
            return None
        if first.dtype is not None and first.dtype.kind == "c":
            raise InputError(
                f"The image {path} holds complex numbers, which are not supported.\nSave their magnitudes."
            )
        inverted = first.photometric == PHOTOMETRIC.MINISWHITE
        pixels, limit = first.imagelength * first.imagewidth, Image.MAX_IMAGE_PIXELS
        if limit and pixels * max(bands * len(pages) / 4, 1) > 2 * limit:
            raise _too_large(path)
        try:
            # The axes are planes, depth, rows, columns and samples.
            parts = [page.asarray(squeeze=False).reshape(page.shaped) for page in pages]
        except (ValueError, ImportError, NotImplementedError) as error:
            if "imagecodecs" not in str(error):
                raise
            if len(pages) == 1 and (raster := _without_codecs(file, first, exact)):
                return replace(raster, inverted=inverted)
            kind = f"{bands} bands of {bits} bits, compression {COMPRESSION(first.compression).name}"
            raise InputError(f"{path} is a TIFF of a rarer kind ({kind}).\n{CODECS}") from None
        values = np.dstack(
            [np.moveaxis(part, (2, 3), (0, 1)).reshape(*part.shape[2:4], -1) for part in parts]
        )
        channels = len(pages) == 3 and bands == 1 and tiff.series[0].axes == "CYX"
        shown = (1, 2, 3) if channels else _shown(first) if len(pages) == first.imagedepth == 1 else ()
        premultiplied = first.extrasamples[:1] == (EXTRASAMPLE.ASSOCALPHA,)
        raster = Raster(values, shown, bits, len(pages), premultiplied, inverted)
        return raster.turned(first.tags.valueof("Orientation", 1))


def _suits_pillow(page: Any) -> bool:
    """Whether a page is grey or RGB of up to 8 bits, or has other colours, such as a palette or CMYK."""
    if page.photometric == PHOTOMETRIC.MINISWHITE:  # Pillow inverts it only up to 8 bits.
        return page.bitspersample <= 8
    if page.photometric not in (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.RGB):
        return True
    usual_bands = 3 if page.photometric == PHOTOMETRIC.RGB else 1
    return page.dtype in (bool, np.uint8) and page.samplesperpixel == usual_bands


def _shown(page: Any) -> tuple[int, ...]:
    """The bands that a page says are its colours, and then any alpha."""
    bands = page.samplesperpixel
    if page.photometric == PHOTOMETRIC.RGB:
        alpha = bands > 3 and page.extrasamples[:1] != (EXTRASAMPLE.UNSPECIFIED,)
        return (1, 2, 3, 4)[: 3 + alpha]
    alpha = page.extrasamples[-1:] not in ((), (EXTRASAMPLE.UNSPECIFIED,))
    # GDAL calls three bands of more than 8 bits grey, though they are RGB.
    return tuple(range(1, bands + 1)) if bands - alpha in (1, 3) else ()


def _without_codecs(file: BinaryIO, page: Any, exact: bool) -> Raster | None:
    """Pillow has LZW and JPEG built in, and reads a single band, or RGB unless it is planar and deep."""
    deep, single = page.bitspersample > 8, page.samplesperpixel == 1
    lossy = deep and (exact or page.planarconfig == PLANARCONFIG.SEPARATE)
    # Through libtiff it swaps the bytes of big-endian floats and signed values twice.
    swapped = page.parent.byteorder == ">" and page.dtype.kind != "u"
    if swapped or (not single and (lossy or page.photometric != PHOTOMETRIC.RGB)):
        return None
    try:
        image = Image.open(file)
    except Image.UnidentifiedImageError:
        return None
    if deep and not single:
        return _widened(image)
    return replace(Raster.of(np.asarray(image)), bits=page.bitspersample)


def _too_large(path: str | Path) -> InputError:
    return InputError(
        f"The image {path} has more than {2 * int(Image.MAX_IMAGE_PIXELS or 0):,} pixels, which is the limit "
        "for up to four bands.\nCut it into tiles, or resize it."
    )

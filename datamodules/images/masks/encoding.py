"""How a dataset's masks stand for its classes: by their values, by their colours, or in black and white.

This is settled once for all masks, since one mask alone often fits several readings.
"""

import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from datamodules.images.checks import scan
from datamodules.images.reading import plain_values, stored_mask
from datamodules.label_table import HUGE, LARGEST_ID, UNKNOWN, VOID, Encoding, LabelTable
from heads._support.errors import InputError, some

SAMPLE = 16
"""Masks that are looked at first. The check of every mask then refuses any that does not fit."""
BLACK, WHITE = (0, 0, 0), (255, 255, 255)


def settle(table: LabelTable, masks: Sequence[Path], encoding: Encoding | None) -> LabelTable:
    """The table by which to read ``masks``, given the class list's and any ``encoding`` that a user chose."""
    table.encoding = encoding
    if encoding == "values":
        return table
    if table.colours:
        looks = [_Look(path) for path in _sample(masks)]
        table.rgb = any(look.rgb for look in looks)
        listed = all(look.colours <= table.colours.keys() for look in looks)
        if any(look.palette for look in looks):
            # Stated values are the indices, unless the colours can stand in for them.
            telling = table.palette is not None and any(look.values - {0} for look in looks)
            by_colour = not table.numbered or (listed and telling)
        else:  # Greys are values, unless the table has them as colours, as it may have black and white.
            by_colour = listed and not all(look.values <= {0, *table.values} for look in looks)
        if table.rgb or by_colour:
            table.encoding = "colours"
        if table.encoding and table.palette is None:
            raise InputError(f"Classes share a colour, so masks cannot tell them apart.\n{table.advice}")
    elif table.values == [0, VOID]:
        return two_classes(masks, table.classes, encoding) or table
    elif table.values == [0, 1] and table.void == [VOID] and not table.numbered:
        # Under two plain names, a palette's indices 0 and 1 are the classes, whatever their colours.
        return _black_and_white(table.classes, masks, by_values=encoding is None) or table
    return table


def two_classes(
    masks: Sequence[Path], classes: Sequence[str], encoding: Encoding | None = None
) -> LabelTable | None:
    """The table of black and white masks. Their values go first, since ImageJ shows its 255 as black."""
    by_values = None if encoding else _black_and_white(classes, masks, by_values=True)
    return by_values or _black_and_white(classes, masks, by_values=False)


def read_mask(path: Path, table: LabelTable) -> np.ndarray:
    """The values (H, W) that a mask file stands for."""
    return _decode(*stored_mask(path), path, table)


def as_mask(labels: np.ndarray, table: LabelTable) -> Image.Image:
    """Class indices (H, W) as a mask like the dataset's own: grey, with a palette, or in RGB."""
    values = np.array(table.values, np.uint8 if max(table.values) < 256 else np.uint16)
    if table.encoding != "colours" or table.palette is None:
        return Image.fromarray(values[labels])
    if table.rgb or values.dtype != np.uint8:
        return Image.fromarray(np.array(table.palette, np.uint8)[labels])
    palette, mask = np.zeros((256, 3), np.uint8), Image.fromarray(values[labels])
    palette[table.values] = table.palette
    mask.putpalette(palette.tobytes())
    return mask


def check_masks(masks: Sequence[Path], table: LabelTable) -> list[np.ndarray]:
    """Read every mask, and give three arrays with a row for each.

    They hold its height and width, its pixels of each class, and the ``_packed`` colour that its
    palette gives each class in it, or -1.
    """
    count = len(table.values)

    def inspect(path: Path) -> list[int]:
        stored, palette = stored_mask(path)
        mask = _decode(stored, palette, path, table)
        length = max(*table.values, int(mask.max())) + 1
        by_value = np.sum([np.bincount(rows.ravel(), minlength=length) for rows in _strips(mask)], axis=0)
        table.checked_targets(np.flatnonzero(by_value), path)
        pixels, colours = by_value[table.values], np.full(count, UNKNOWN)
        if palette is not None and table.encoding is None:
            colours[pixels > 0] = _packed(palette[np.array(table.values)[pixels > 0]])
        return [*mask.shape, *pixels, *colours]

    rows = scan([(path,) for path in masks], inspect, f"masks {table!r}")
    return np.split(rows.reshape(-1, 2 + 2 * count), [2, 2 + count], axis=1)


def check_palettes(table: LabelTable, masks: Sequence[Path], colours: np.ndarray) -> None:
    """Refuse masks whose ``colours``, from ``check_masks``, suggest that an index is not one class in all."""
    used = [np.unique(column[column != UNKNOWN]) for column in colours.T]
    label = next((label for label, own in enumerate(used) if len(own) > 1), None)
    if label is None:
        return
    one, other = (masks[(colours[:, label] == code).argmax()] for code in used[label][:2])
    message = (
        f"The palettes of the masks differ: index {table.values[label]} is #{used[label][0]:06x} in {one}, "
        f"and #{used[label][1]:06x} in {other}.\n"
        "If the colours are the classes, list each as `name,red,green,blue` (greys need no list) and "
        "give --data.mask_encoding colours. If the indices are, give --data.mask_encoding values."
    )
    every = np.concatenate(used)
    # Tools that reorder a palette move a colour to another index, or leave the last indices unused.
    if len(np.unique(every)) < len(every) or not all(map(len, used)):
        raise InputError(message)
    logging.getLogger("horolab").warning(message)


def _decode(stored: np.ndarray, palette: np.ndarray | None, path: Path, table: LabelTable) -> np.ndarray:
    """The values (H, W) that the result of ``stored_mask`` stands for."""
    if table.encoding != "colours" or (not table.colours and palette is None):
        return plain_values(stored, path)
    # With no colours listed, a grey stands for its own value.
    known = table.colours or {(grey,) * 3: grey for grey in range(256)}
    order = sorted(known)
    keys, values = _packed(order), np.array([known[colour] for colour in order], np.int32)

    def look_up(codes: np.ndarray) -> np.ndarray:
        place = keys.searchsorted(codes).clip(max=len(keys) - 1)
        return np.where(keys[place] == codes, values[place], UNKNOWN)

    if stored.ndim == 3:
        found = np.concatenate([look_up(_packed(rows)) for rows in _strips(stored)])
    else:
        by_index = look_up(_packed(_shown(np.arange(256), palette)))
        if palette is not None and by_index[VOID] == UNKNOWN and VOID in table.void:
            by_index[VOID] = VOID  # Pascal VOC's outlines, which its colour table leaves out.
        found = np.concatenate([by_index.take(rows, mode="clip") for rows in _strips(stored)])
    if (found == UNKNOWN).any():
        strange = np.unique(_shown(stored[found == UNKNOWN], palette), axis=0)
        raise InputError(
            f"The mask {path} holds colours that no class has: {some(map(tuple, strange.tolist()))}.\n"
            "Add each to the class list, under the name `ignore` if it is void. Smooth edges and "
            "compression blend colours, so save masks without them."
            + "\nIf the numbers in the palette are the classes, give --data.mask_encoding values."
            * (palette is not None)
        )
    return found.astype(np.uint8 if values.max() < 256 else np.uint16)


class _Look:
    """The ``values`` and ``colours`` in one mask, and whether it is ``rgb`` or has a ``palette``."""

    def __init__(self, path: Path) -> None:
        stored, palette = stored_mask(path)
        self.rgb, self.palette = stored.ndim == 3, palette is not None
        present = np.array([], int) if self.rgb else np.flatnonzero(np.bincount(stored.ravel()))
        self.values = set(present.tolist())
        self.shown = set(map(tuple, _shown(present, palette).tolist()))
        # In a palette, 255 may be void in any colour.
        labelled = present[present != VOID] if self.palette else present
        self.colours = set(map(tuple, _shown(labelled, palette).tolist()))


def _black_and_white(classes: Sequence[str], masks: Sequence[Path], by_values: bool) -> LabelTable | None:
    """The table of two ``classes``, if all masks are black and white: by their values, or to look at."""

    def white(path: Path) -> int:
        """The value of white in a mask, 0 if it is all black, and -1 if it has anything else."""
        look = _Look(path)
        if look.palette and not by_values:
            return VOID * (WHITE in look.shown) if look.shown <= {BLACK, WHITE} else -1
        return max(look.values) if look.values and look.values <= {0, VOID, LARGEST_ID} else -1

    # A rare class is in few masks, so the sample can only say no.
    if -1 in map(white, _sample(masks)):
        return None
    whites = set(scan([(path,) for path in masks], white, f"white {by_values}").tolist()) - {0}
    if len(whites) != 1 or (value := whites.pop()) < 0:
        return None
    advice = f"The masks are black and white, and read as 0 {classes[0]}, {value} {classes[1]}."
    table = LabelTable(classes, [0, value], [], advice)
    table.encoding = None if by_values else "colours"
    return table


def _sample(masks: Sequence[Path]) -> Sequence[Path]:
    return masks[:: max(len(masks) // SAMPLE, 1)]


def _strips(mask: np.ndarray) -> list[np.ndarray]:
    return np.array_split(mask, 1 + 4 * mask.size // HUGE)


def _packed(colours: ArrayLike) -> np.ndarray:
    """Colours (..., 3) as one number each, in the same order."""
    red, green, blue = np.moveaxis(np.asarray(colours, np.int32), -1, 0)
    return red << 16 | green << 8 | blue


def _shown(pixels: np.ndarray, palette: np.ndarray | None) -> np.ndarray:
    """What a viewer shows (N, 3) for a mask's values (N,) or colours (N, 3)."""
    if pixels.ndim == 2:
        return pixels
    return np.stack([pixels] * 3, axis=1) if palette is None else palette[pixels]

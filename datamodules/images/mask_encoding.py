"""How a dataset's masks stand for its classes: by their values, by their colours, or in black and white.

This is settled once for all masks, since one mask alone often fits several readings.
"""

import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from datamodules.images.decoding import LARGEST_VALUE
from datamodules.images.masks import UNKNOWN, VOID, Encoding, LabelTable, shown_colours
from datamodules.images.reading import stored_mask
from datamodules.images.scanning import scan
from heads._support.errors import InputError

SAMPLE = 16
"""Masks that are looked at first. The check of every mask then refuses any that does not fit."""
BLACK, WHITE = (0, 0, 0), (255, 255, 255)
TWO_CLASSES = ("background", "foreground")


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
    masks: Sequence[Path], classes: Sequence[str] = TWO_CLASSES, encoding: Encoding | None = None
) -> LabelTable | None:
    """The table of black and white masks. Their values go first, since ImageJ shows its 255 as black."""
    by_values = None if encoding else _black_and_white(classes, masks, by_values=True)
    return by_values or _black_and_white(classes, masks, by_values=False)


def check_palettes(table: LabelTable, masks: Sequence[Path], colours: np.ndarray) -> None:
    """Refuse masks whose palettes suggest that an index is not the same class in all.

    Args:
        colours: Those of the masks' ``Survey``, (N, K).
    """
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


class _Look:
    """The ``values`` and ``colours`` in one mask, and whether it is ``rgb`` or has a ``palette``."""

    def __init__(self, path: Path) -> None:
        stored, palette = stored_mask(path)
        self.rgb, self.palette = stored.ndim == 3, palette is not None
        present = np.array([], int) if self.rgb else np.flatnonzero(np.bincount(stored.ravel()))
        self.values = set(present.tolist())
        self.shown = set(map(tuple, shown_colours(present, palette).tolist()))
        # In a palette, 255 may be void in any colour.
        labelled = present[present != VOID] if self.palette else present
        self.colours = set(map(tuple, shown_colours(labelled, palette).tolist()))


def _sample(masks: Sequence[Path]) -> Sequence[Path]:
    return masks[:: max(len(masks) // SAMPLE, 1)]


def _black_and_white(classes: Sequence[str], masks: Sequence[Path], by_values: bool) -> LabelTable | None:
    """The table of two ``classes``, if all masks are black and white: by their values, or to look at."""

    def white(path: Path) -> int:
        """The value of white in a mask, 0 if it is all black, and -1 if it has anything else."""
        look = _Look(path)
        if look.palette and not by_values:
            return VOID * (WHITE in look.shown) if look.shown <= {BLACK, WHITE} else -1
        return max(look.values) if look.values and look.values <= {0, VOID, LARGEST_VALUE} else -1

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

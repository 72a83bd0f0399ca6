"""Images with a mask each, and the table between the masks' values or colours and the classes."""

from collections.abc import Callable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from datamodules.class_lists.columns import Colour, Columns
from datamodules.holdout import divide, find_groups
from datamodules.images.decoding import LARGEST_VALUE
from datamodules.images.reading import plain_values, stored_mask
from datamodules.images.scanning import scan
from datamodules.images.sets import ImageFiles
from datamodules.layouts import Layout
from datamodules.splits import SplitNames
from heads import IGNORE_INDEX
from heads._support.errors import InputError, some

UNKNOWN = -1
VOID = 255
HUGE = 2**24
"""The pixels past which a mask is never held as int64 at once."""
Encoding = Literal["values", "colours"]


class LabelTable:
    """Class ``k`` is called ``classes[k]``, and is ``values[k]`` in a mask.

    Args:
        void: The values of pixels that are neither trained on nor scored.
        advice: What to tell a user whose mask holds any other value.
        colours: The value that each colour stands for, if the classes have colours.
        numbered: Whether the values were stated, and not just counted.

    Attributes:
        encoding: Whether masks are read by their ``values`` or by the ``colours`` that a viewer shows.
            With None it is by their values, once their palettes are found to agree.
        rgb: Whether the masks are stored as RGB, so that predicted ones are too.
    """

    def __init__(
        self,
        classes: Sequence[str],
        values: Sequence[int],
        void: Sequence[int],
        advice: str,
        colours: Mapping[Colour, int] | None = None,
        numbered: bool = True,
    ) -> None:
        self.classes, self.values, self.void, self.advice = list(classes), list(values), list(void), advice
        self.colours, self.numbered = dict(colours or {}), numbered
        self.encoding: Encoding | None = None
        self.rgb = False
        self._targets = np.full(LARGEST_VALUE + 1, UNKNOWN, np.int64)
        self._targets[self.void] = IGNORE_INDEX
        self._targets[self.values] = range(len(self.values))

    def __repr__(self) -> str:
        return f"LabelTable({self.values}, {self.void}, {self.colours}, {self.encoding})"

    @property
    def palette(self) -> list[list[int]] | None:
        """The colour of each class, if each has its own."""
        colours = {value: list(colour) for colour, value in self.colours.items()}
        return [colours[value] for value in self.values] if colours.keys() >= set(self.values) else None

    def relabelled(self, targets: Sequence[int], count: int) -> "LabelTable":
        """The table in which label ``k`` has ``targets[k]``. Those from 0 below ``count`` are its classes."""
        table, kept = copy(self), [label for label, target in enumerate(targets) if 0 <= target < count]
        table.classes, table.values = [self.classes[k] for k in kept], [self.values[k] for k in kept]
        table.void = [*self.void, *sorted(set(self.values).difference(table.values))]
        table._targets = self._targets.copy()
        table._targets[self.values] = targets
        return table

    def read(self, path: Path) -> np.ndarray:
        """The values (H, W) of a mask file."""
        return self.decode(*stored_mask(path), path)

    def decode(self, stored: np.ndarray, palette: np.ndarray | None, path: Path) -> np.ndarray:
        """The values (H, W) that the result of ``stored_mask`` stands for."""
        if self.encoding != "colours" or (not self.colours and palette is None):
            return plain_values(stored, path)
        # With no colours listed, a grey stands for its own value.
        known = self.colours or {(grey,) * 3: grey for grey in range(256)}
        order = sorted(known)
        keys, values = packed(order), np.array([known[colour] for colour in order], np.int32)

        def look_up(codes: np.ndarray) -> np.ndarray:
            place = keys.searchsorted(codes).clip(max=len(keys) - 1)
            return np.where(keys[place] == codes, values[place], UNKNOWN)

        if stored.ndim == 3:
            found = np.concatenate([look_up(packed(rows)) for rows in _strips(stored)])
        else:
            by_index = look_up(packed(shown_colours(np.arange(256), palette)))
            if palette is not None and by_index[VOID] == UNKNOWN and VOID in self.void:
                by_index[VOID] = VOID  # Pascal VOC's outlines, which its colour table leaves out.
            found = np.concatenate([by_index.take(rows, mode="clip") for rows in _strips(stored)])
        if (found == UNKNOWN).any():
            strange = np.unique(shown_colours(stored[found == UNKNOWN], palette), axis=0)
            raise InputError(
                f"The mask {path} holds colours that no class has: {some(map(tuple, strange.tolist()))}.\n"
                "Add each to the class list, under the name `ignore` if it is void. Smooth edges and "
                "compression blend colours, so save masks without them."
                + "\nIf the numbers in the palette are the classes, give --data.mask_encoding values."
                * (palette is not None)
            )
        return found.astype(np.uint8 if values.max() < 256 else np.uint16)

    def targets(self, mask: np.ndarray) -> np.ndarray:
        """Mask values as class indices, with ``IGNORE_INDEX`` for void. A ``HUGE`` mask's are int16."""
        if mask.size > HUGE and self._targets.max() < 2**15:
            return self._targets.astype(np.int16)[mask]  # `take` would first widen the mask.
        return self._targets.take(mask)

    def count(self, mask: np.ndarray, path: Path) -> np.ndarray:
        """The pixels of each class in a mask, which must hold no unknown value."""
        length = max(*self.values, int(mask.max())) + 1
        counts = np.sum([np.bincount(rows.ravel(), minlength=length) for rows in _strips(mask)], axis=0)
        present = np.flatnonzero(counts)
        if strange := present[self.targets(present) == UNKNOWN].tolist():
            raise InputError(f"The mask {path} holds unknown labels: {some(strange, 6)}.\n{self.advice}")
        return counts[self.values]

    def mask(self, labels: np.ndarray) -> Image.Image:
        """Class indices (H, W) as a mask like the dataset's own: grey, with a palette, or in RGB."""
        values = np.array(self.values, np.uint8 if max(self.values) < 256 else np.uint16)
        if self.encoding != "colours" or self.palette is None:
            return Image.fromarray(values[labels])
        if self.rgb or values.dtype != np.uint8:
            return Image.fromarray(np.array(self.palette, np.uint8)[labels])
        palette, mask = np.zeros((256, 3), np.uint8), Image.fromarray(values[labels])
        palette[self.values] = self.palette
        mask.putpalette(palette.tobytes())
        return mask


def _strips(mask: np.ndarray) -> list[np.ndarray]:
    return np.array_split(mask, 1 + 4 * mask.size // HUGE)


def packed(colours: ArrayLike) -> np.ndarray:
    """Colours (..., 3) as one number each, in the same order."""
    red, green, blue = np.moveaxis(np.asarray(colours, np.int32), -1, 0)
    return red << 16 | green << 8 | blue


def shown_colours(pixels: np.ndarray, palette: np.ndarray | None) -> np.ndarray:
    """What a viewer shows (N, 3) for a mask's values (N,) or colours (N, 3)."""
    if pixels.ndim == 2:
        return pixels
    return np.stack([pixels] * 3, axis=1) if palette is None else palette[pixels]


class Survey(NamedTuple):
    """What masks hold.

    Attributes:
        sizes: Heights and widths, (N, 2).
        counts: The pixels of each class, (N, K).
        colours: The ``packed`` colour that a mask's palette gives each class in it, or -1, (N, K).
    """

    sizes: np.ndarray
    counts: np.ndarray
    colours: np.ndarray


@dataclass(frozen=True)
class MaskedImages:
    """A split: its images and, unless it is unlabelled, their masks in the same order."""

    images: ImageFiles
    masks: ImageFiles | None

    def select(self, rows: Sequence[int]) -> "MaskedImages":
        def chosen(files: ImageFiles) -> ImageFiles:
            return ImageFiles(files.root, [files.name(row) for row in rows])

        return MaskedImages(chosen(self.images), chosen(self.masks) if self.masks else None)

    def survey(self, table: LabelTable) -> Survey:
        """Check every mask against ``table``."""

        def inspect(path: Path) -> list[int]:
            stored, palette = stored_mask(path)
            values = table.decode(stored, palette, path)
            counts, colours = table.count(values, path), np.full(len(table.values), UNKNOWN)
            if palette is not None and table.encoding is None:
                colours[counts > 0] = packed(palette[np.array(table.values)[counts > 0]])
            return [*values.shape, *counts, *colours]

        rows = scan([(path,) for path in paths(self.masks)], inspect, f"masks {table!r}")
        return Survey(*np.split(rows.reshape(-1, 2 + 2 * len(table.values)), [2, 2 + len(table.values)], 1))


def paths(files: ImageFiles | None) -> list[Path]:
    return [files.path(index) for index in range(len(files))] if files else []


@dataclass(frozen=True)
class MaskSource:
    """A segmentation dataset.

    Attributes:
        splits: ``train``, ``val``, and ``test`` if there is one.
        prediction_name: From an image's name to that of its predicted mask.
        hierarchy: The built-in tree over the classes.
        read_as: How the files were understood, as a phrase.
        validation: Where ``val`` comes from, as a phrase; None if it was drawn from the training images.
    """

    table: LabelTable
    splits: dict[str, MaskedImages]
    prediction_name: Callable[[str], str]
    hierarchy: str | None = None
    read_as: str = ""
    validation: str | None = "the validation split"

    def holding_out(self, fraction: float | None, group_by: str | None = None) -> "MaskSource":
        """With that share of the training images in place of the validation split."""
        if fraction is None:
            return self
        train = self.splits["train"]
        names = train.images.names()
        rows = divide(names, fraction, groups=find_groups(names, group_by))
        parts = {split: train.select(chosen) for split, chosen in rows.items()}
        return replace(self, splits=self.splits | parts, validation=None)


@dataclass(frozen=True)
class FolderOptions:
    """What the names in a folder leave open. These are options of ``SegmentationData``."""

    images: str | None = None
    masks: str | None = None
    image_suffix: str | None = None
    mask_suffix: str | None = None
    split_names: SplitNames | None = None
    split_lists: str | None = None
    class_list: str | None = None
    class_columns: Columns | None = None
    void: Sequence[int | str] | None = None
    mask_encoding: Encoding | None = None


@dataclass
class MaskLayout(Layout):
    """A layout of images with a mask each. The attributes are the options of ``SegmentationData``.

    ``group_by`` and ``options`` are set after ``__init__``, so that a subclass may have its own.
    """

    root: Path
    val_fraction: float = 0.2
    split_seed: int = 0
    group_by: str | None = field(default=None, init=False)
    options: FolderOptions = field(default=FolderOptions(), init=False)

    def open(self) -> MaskSource:
        """Find the images in ``root``, and pair them with their masks."""
        raise NotImplementedError

"""What every layout of images and masks is given, and what it gives."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from datamodules.images.masks.encoding import read_mask
from datamodules.images.masks.orientation import turn_of, turned
from datamodules.images.sets import ImageFiles
from datamodules.label_table import Encoding, LabelTable
from datamodules.layouts import Layout
from datamodules.left_out import LeftOut
from datamodules.splits import SplitNames


@dataclass(frozen=True)
class MaskedImages:
    """A split: its images and, unless it is unlabelled, their masks in the same order.

    Attributes:
        as_stored: Whether the masks were drawn on the images before any EXIF tag turned those.
    """

    images: ImageFiles
    masks: ImageFiles | None
    as_stored: bool = False

    def mask(self, index: int, table: LabelTable) -> np.ndarray:
        """The values (H, W) for the upright image."""
        assert self.masks is not None
        values = read_mask(path := self.masks.path(index), table)
        return turned(values, turn_of(self.images.path(index), path)) if self.as_stored else values

    def select(self, rows: Sequence[int]) -> "MaskedImages":
        def chosen(files: ImageFiles) -> ImageFiles:
            return ImageFiles(files.root, [files.name(row) for row in rows], decoding=files.decoding)

        return MaskedImages(chosen(self.images), chosen(self.masks) if self.masks else None, self.as_stored)


def paths(files: ImageFiles | None) -> list[Path]:
    return [files.path(index) for index in range(len(files))] if files else []


@dataclass(frozen=True)
class MaskSource:
    """A segmentation dataset.

    Attributes:
        splits: ``train``, and any of ``val`` and ``test``. Without ``val``, one is drawn.
        prediction_name: From an image's name to that of its predicted mask.
        hierarchy: The built-in tree over the classes.
        read_as: How the files were understood, as a phrase.
        validation: Where ``val`` comes from, as a phrase.
        train_folder: What the training images' names start with. A drawn ``val`` does not depend on it.
    """

    table: LabelTable
    splits: dict[str, MaskedImages]
    prediction_name: Callable[[str], str]
    hierarchy: str | None = None
    read_as: str = ""
    validation: str = "the validation split"
    train_folder: str = ""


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
    class_columns: Mapping[str, str | int] | None = None
    void: Sequence[int | str] | None = None
    mask_encoding: Encoding | None = None


@dataclass
class MaskLayout(Layout):
    """A layout of images with a mask each. The attributes are those of ``SegmentationData``.

    A layout that draws its own validation split goes by ``val_fraction`` and ``split_seed``.
    ``options`` and ``left_out`` are set after ``__init__``, so that a subclass may have its own.
    """

    root: Path
    val_fraction: float = 0.2
    split_seed: int = 0
    options: FolderOptions = field(default=FolderOptions(), init=False)
    left_out: LeftOut = field(default_factory=LeftOut, init=False)

    def open(self) -> MaskSource:
        """Find the images in ``root``, and pair them with their masks."""
        raise NotImplementedError

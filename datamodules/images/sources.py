"""Where an ``ImageSource`` comes from: the base of all layouts of images, and opening one by its name."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, ClassVar

from datamodules.holdout import draw_splits
from datamodules.images.reading import AS_STORED, Decoding
from datamodules.images.sets import ImageFiles, ImageSource
from datamodules.layouts import Layout
from datamodules.left_out import LeftOut
from datamodules.splits import SplitNames
from heads._support.errors import InputError


@dataclass
class ImageLayout(Layout):
    """A layout of images with one label each, or none. The fields are the options of ``ClassificationData``.

    Attributes:
        need_labels: False in pretraining, which takes any folder of images.
        takes: Those of ``labels``, ``label_columns`` and ``split_names`` that the layout heeds.
        left_out: Takes the files that the layout does not use.
    """

    takes: ClassVar[tuple[str, ...]] = ()

    root: Path
    need_labels: bool = True
    download: bool = False
    labels: str | Sequence[str] | None = None
    label_columns: Mapping[str, str | int] | None = None
    split_names: SplitNames | None = None
    group_by: str | None = None
    decoding: Decoding = AS_STORED
    left_out: LeftOut = field(default_factory=LeftOut)
    skip: Sequence[str] = ()
    literal_labels: Sequence[str] = ()

    def open(self) -> ImageSource:
        """Find and check the images in ``root``. Without a ``val``, one is drawn from ``train``."""
        raise NotImplementedError


def open_images(
    dataset: str,
    root: str | Path,
    *,
    need_labels: bool = True,
    val_fraction: float = 0.2,
    split_seed: int = 0,
    download: bool = False,
    **options: Any,
) -> ImageSource:
    """Find and check the images of a dataset, and draw a validation split if it has labels and lacks one.

    The arguments are those of ``ClassificationData``, and further fields of ``ImageLayout``.
    """
    source = find_images(dataset, root, need_labels=need_labels, download=download, **options)
    if source.val is not None or source.train.labels is None:
        return source
    return source.divided(draw_splits(source.items("train"), val_fraction, split_seed))


def find_images(dataset: str, root: str | Path, **options: Any) -> ImageSource:
    """The splits that the dataset has, before any is drawn. ``options`` are the fields of ``ImageLayout``."""
    kind = ImageLayout.named(dataset)
    refuse_options(options, kind.takes)
    layout = kind(Path(root).expanduser(), **options)
    source = layout.open()
    for images in source.sets().values():
        if isinstance(images, ImageFiles):
            images.decoding = layout.decoding
    return replace(source, read_as=source.read_as or layout.title or dataset)


def refuse_options(options: Mapping[str, Any], takes: Sequence[str] = ()) -> None:
    for option in ("labels", "label_columns", "split_names"):
        if options.get(option) and option not in takes:
            raise InputError(
                f"data.{option} is for your own images, as DATA with DATASET=folder. Leave it out."
            )

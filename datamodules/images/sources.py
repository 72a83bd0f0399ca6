"""A dataset by the name of its layout."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from datamodules.holdout import draw_splits

# Importing a layout's module registers it, and messages list the layouts in this order.
from datamodules.images import folder, imagenet, stl10, cifar, cub200, nested  # noqa: F401  # isort: skip
from datamodules.images.sets import ImageArray, ImageFiles, ImageLayout, ImageSource
from datamodules.samples import fashion_mnist
from heads._support.errors import InputError


def open_images(
    dataset: str,
    root: str | Path | None,
    *,
    need_labels: bool = True,
    val_fraction: float = 0.2,
    split_seed: int = 0,
    download: bool = False,
    **options: Any,
) -> ImageSource:
    """Find and check the images of a dataset.

    Args:
        dataset: The layout: folder, nested, imagenet, stl10, cifar10, cifar100 or cub200.
        root: The dataset's folder, or the one that it was unpacked into. None is the built-in sample.
        need_labels: If false, ``folder`` takes any folder of images.
        val_fraction: The share of each class that is held out, in a ``folder`` with no validation split.
        split_seed: The seed of that draw.
        download: Fetch CIFAR or STL-10 into ``root`` through torchvision, unless it is there.
        options: Further fields of ``ImageLayout``.
    """
    source = find_images(dataset, root, need_labels=need_labels, download=download, **options)
    if source.val is not None or source.train.labels is None:
        return source
    return source.divided(draw_splits(source.items("train"), val_fraction, split_seed))


def find_images(dataset: str, root: str | Path | None, **options: Any) -> ImageSource:
    """The splits that the dataset has, before any is drawn. ``options`` are the fields of ``ImageLayout``."""
    kind = ImageLayout.named(dataset)
    for option in ("labels", "label_columns", "split_names"):
        if options.get(option) and (root is None or option not in kind.takes):
            raise InputError(
                f"data.{option} is for your own images, as DATA with DATASET=folder. Leave it out."
            )
    if root is None:
        if options.get("download"):
            raise InputError("data.download needs a folder to download into. Give it as DATA (--data.root).")
        return _sample()
    layout = kind(Path(root).expanduser(), **options)
    source = layout.open()
    for images in (source.train, source.val, source.test, source.unlabelled):
        if isinstance(images, ImageFiles):
            images.decoding = layout.decoding
    return replace(source, read_as=source.read_as or layout.title or dataset)


def _sample() -> ImageSource:
    return ImageSource(
        list(fashion_mnist.CLASSES),
        ImageArray("train", *fashion_mnist.load("train")),
        ImageArray("val", *fashion_mnist.load("t10k")),
        hierarchy="fashion_mnist",
        notice=fashion_mnist.NOTICE,
        read_as="Fashion-MNIST",
    )

"""Images as uint8 tensors (3, H, W), for evaluation and for training a classifier."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torchvision.transforms import RandomResizedCrop

from heads._support.errors import InputError, unknown

Transform = Callable[[Image.Image], Tensor]
PADDING = 4


def evaluation_transform(preprocessing: Mapping[str, Any]) -> Transform:
    """The transform that a DataModule's ``preprocessing``, as a checkpoint keeps it, describes.

    ``image_size`` resizes the short side to ``image_size / crop_fraction`` and crops the central
    square. ``max_size`` shrinks an image whose longer side exceeds it. With neither, sizes stay.
    ``feature_width`` says that the inputs are vectors of features.
    """
    if "feature_width" in preprocessing:
        return torch.tensor
    for option in ("image_size", "max_size"):
        if (side := preprocessing.get(option)) is not None and side < 1:
            raise InputError(f"data.{option} is {side}; it must be at least 1.")
    size, fraction = preprocessing.get("image_size"), preprocessing.get("crop_fraction", 1.0)
    if size is None:
        return partial(_whole, max_size=preprocessing.get("max_size"))
    if not 0 < fraction <= 1:
        raise InputError(f"data.crop_fraction is {fraction}; it must be above 0 and at most 1.")
    return partial(_central, size=size, fraction=fraction)


def training_transform(augmentation: str, preprocessing: Mapping[str, Any]) -> Transform:
    """The named augmentation, giving images of the size that ``preprocessing`` gives."""
    size, fraction = preprocessing["image_size"], preprocessing["crop_fraction"]
    transforms: dict[str, Transform] = {
        "none": evaluation_transform(preprocessing),
        "flip": partial(_shifted, size=size, fraction=fraction, padding=0),
        "pad_crop": partial(_shifted, size=size, fraction=fraction, padding=PADDING),
        "resized_crop": partial(_resized_crop, size=size),
    }
    if augmentation not in transforms:
        raise unknown("augmentation", augmentation, transforms)
    return transforms[augmentation]


def to_tensor(image: Image.Image, flip: bool = False) -> Tensor:
    """An RGB image as a contiguous tensor, mirrored if ``flip``."""
    pixels = np.asarray(image).transpose(2, 0, 1)
    return torch.from_numpy((pixels[..., ::-1] if flip else pixels).copy())


def shrink(image: Image.Image, max_size: int | None) -> Image.Image:
    """The image in the same proportions, with neither side above ``max_size``."""
    if max_size is None or max(image.size) <= max_size:
        return image
    width, height = (max(round(side * max_size / max(image.size)), 1) for side in image.size)
    return image.resize((width, height), Image.Resampling.BILINEAR)


def _whole(image: Image.Image, max_size: int | None) -> Tensor:
    return to_tensor(shrink(image, max_size))


def _central(image: Image.Image, size: int, fraction: float) -> Tensor:
    return to_tensor(_central_square(image, size, fraction))


def _central_square(image: Image.Image, size: int, fraction: float) -> Image.Image:
    """torchvision's Resize and CenterCrop in one pass, which computes only the pixels that are kept."""
    short = round(size / fraction)
    if image.size == (size, size) == (short, short):
        return image
    width, height = (side * short // min(image.size) for side in image.size)
    left, top = round((width - size) / 2), round((height - size) / 2)
    box = (
        left * image.width / width,
        top * image.height / height,
        (left + size) * image.width / width,
        (top + size) * image.height / height,
    )
    return image.resize((size, size), Image.Resampling.BICUBIC, box)


def _shifted(image: Image.Image, size: int, fraction: float, padding: int) -> Tensor:
    x, y, coin = torch.rand(3).tolist()
    left, top = (int(draw * (2 * padding + 1)) - padding for draw in (x, y))
    # Pillow fills the part of a crop that lies outside the image with black.
    crop = _central_square(image, size, fraction).crop((left, top, left + size, top + size))
    return to_tensor(crop, flip=coin < 0.5)


def _resized_crop(image: Image.Image, size: int) -> Tensor:
    top, left, height, width = RandomResizedCrop.get_params(image, [0.08, 1.0], [3 / 4, 4 / 3])
    crop = image.resize((size, size), Image.Resampling.BICUBIC, (left, top, left + width, top + height))
    return to_tensor(crop, flip=torch.rand(()).item() < 0.5)

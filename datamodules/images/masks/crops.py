"""Segmentation samples: augmented crops for training, and whole images for evaluation."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from PIL import Image, ImageEnhance
from torch import Tensor
from torch.utils.data import Dataset, get_worker_info

from datamodules.images.masks.layout import MaskedImages
from datamodules.images.transforms import Transform, shrink, to_tensor
from datamodules.label_table import LabelTable
from heads import IGNORE_INDEX
from heads._support.errors import InputError, fitting_in_memory

FILL = (124, 116, 104)
"""ImageNet's mean colour, which normalisation turns into about zero."""
KEPT_PIXELS = 100_000_000
"""How much a process that loads its own data keeps decoded: about 500 MB."""


@dataclass(frozen=True)
class RandomCrop:
    """Scale, crop to ``size`` (height, width), flip, and jitter brightness, contrast and saturation."""

    size: tuple[int, int]
    scale: tuple[float, float]
    jitter: float

    def __post_init__(self) -> None:
        if min(self.size) < 1:
            raise InputError(f"data.crop_size is {list(self.size)}; its height and width must be at least 1.")
        if not 0 < self.scale[0] <= self.scale[1] < float("inf"):
            raise InputError(f"data.scale is {list(self.scale)}; expected [min, max] with 0 < min <= max.")
        if not 0 <= self.jitter <= 1:
            raise InputError(f"data.color_jitter is {self.jitter}; it must lie between 0 and 1.")

    def __call__(self, image: Image.Image, mask: Image.Image, table: LabelTable) -> tuple[Tensor, Tensor]:
        zoom, x, y, coin, *colour = torch.rand(7, dtype=torch.float64).tolist()
        factor = self.scale[0] + zoom * (self.scale[1] - self.scale[0])
        left, right, width, across = _window(image.width, factor, self.size[1], x)
        top, bottom, height, down = _window(image.height, factor, self.size[0], y)
        # Only the part that the crop keeps is resampled.
        image = image.resize((width, height), Image.Resampling.BILINEAR, (left, top, right, bottom))
        mask = mask.resize((width, height), Image.Resampling.NEAREST, (left, top, right, bottom))
        if self.jitter:
            enhancers = (ImageEnhance.Brightness, ImageEnhance.Contrast, ImageEnhance.Color)
            for enhancer, draw in zip(enhancers, colour, strict=True):
                image = enhancer(image).enhance(1 + self.jitter * (2 * draw - 1))
        canvas = Image.new("RGB", self.size[::-1], FILL)
        canvas.paste(image, (across, down))
        target = np.full(self.size, IGNORE_INDEX, np.int64)
        flip = coin < 0.5
        view = target[:, ::-1] if flip else target
        view[down : down + height, across : across + width] = table.targets(np.asarray(mask))
        return to_tensor(canvas, flip), torch.from_numpy(target)


class Crops(Dataset):
    """Training samples of ``image``, ``target`` and ``index``."""

    def __init__(
        self, split: MaskedImages, table: LabelTable, crop: RandomCrop, max_size: int | None
    ) -> None:
        assert split.masks is not None
        self.images = split.images
        self.split, self.table, self.crop, self.max_size = split, table, crop, max_size
        self._kept: dict[int, tuple[Image.Image, Image.Image]] = {}
        self._room = KEPT_PIXELS

    def __len__(self) -> int:
        return len(self.images)

    def __getitem__(self, index: int) -> dict[str, Any]:
        image, target = self.crop(*(self._kept.get(index) or self._read(index)), self.table)
        return {"image": image, "target": target, "index": index}

    def _read(self, index: int) -> tuple[Image.Image, Image.Image]:
        image = shrink(self.images.image(index), self.max_size)
        values = self.split.mask(index, self.table)
        mask = Image.fromarray(values).resize(image.size, Image.Resampling.NEAREST)
        # Without workers, training waits for every decode. With them, each would keep its own copy.
        if get_worker_info() is None and image.width * image.height <= self._room:
            self._room -= image.width * image.height
            self._kept[index] = image, mask
        return image, mask


class WholeImages(Dataset):
    """Evaluation samples of ``image``, ``index``, the file's ``size`` and any ``target`` at that size."""

    def __init__(self, split: MaskedImages, table: LabelTable, transform: Transform) -> None:
        self.images, self.split, self.table, self.transform = split.images, split, table, transform

    def __len__(self) -> int:
        return len(self.images)

    def __getitem__(self, index: int) -> dict[str, Any]:
        with fitting_in_memory(self.images.path(index)):
            image = self.images.image(index)
            sample = {"image": self.transform(image), "size": torch.tensor(image.size[::-1]), "index": index}
            if self.split.masks is not None:
                values = self.split.mask(index, self.table)
                sample["target"] = torch.from_numpy(self.table.targets(values))
        return sample


def _window(side: int, factor: float, crop: int, draw: float) -> tuple[float, float, int, int]:
    """Along one axis: the crop's start and end in the source, its length, and the padding before it."""
    scaled = max(round(side * factor), 1)
    slack = int(draw * (abs(scaled - crop) + 1))
    if scaled < crop:
        return 0, side, scaled, slack
    return slack * side / scaled, (slack + crop) * side / scaled, crop, 0

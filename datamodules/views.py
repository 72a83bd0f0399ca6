"""MSN's views. A loader only crops; flips, colour and blur then run on whole batches, on the device.

A view's random choices are drawn with its crop and travel with it as a row of numbers, so they
follow the sample's seed.
"""

import math
import random
from dataclasses import dataclass

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn.functional import conv2d, interpolate, pad

from heads._support.errors import InputError

_ASPECT = math.log(4 / 3)
_CPU_VALUES = 2**18
"""On the CPU, values processed at a time: the many pointwise passes then stay in the cache."""


@dataclass(frozen=True)
class Views:
    """One target view, masked anchors of the same size, and small focal anchors.

    Args:
        size: The side of the large views, in pixels.
        area: The range of the share of the image that a large view covers.
        anchors: Large anchor views, beside the target.
        focal_size: The side of the focal views.
        focal_area: The range of the share that a focal view covers.
        focal: Focal views.
        jitter: The strengths of brightness, contrast, saturation and hue, applied in that order.
        jitter_chance: How often a view's colours are jittered.
        grey_chance: How often a view is made grey.
        blur_chance: How often a view is blurred.
        blur_sigma: The range of the blur's standard deviation, in pixels.
    """

    size: int = 224
    area: tuple[float, float] = (0.3, 1.0)
    anchors: int = 1
    focal_size: int = 96
    focal_area: tuple[float, float] = (0.05, 0.3)
    focal: int = 10
    jitter: tuple[float, float, float, float] = (0.4, 0.4, 0.4, 0.1)
    jitter_chance: float = 0.8
    grey_chance: float = 0.2
    blur_chance: float = 0.5
    blur_sigma: tuple[float, float] = (0.1, 2.0)

    def __post_init__(self) -> None:
        for name, least in {"size": 1, "focal_size": 1, "anchors": 1, "focal": 0}.items():
            if getattr(self, name) < least:
                raise InputError(f"data.views.{name} is {getattr(self, name)}; it must be at least {least}.")
        for name in ("jitter_chance", "grey_chance", "blur_chance"):
            if not 0 <= getattr(self, name) <= 1:
                raise InputError(f"data.views.{name} is {getattr(self, name)}; it must be from 0 to 1.")
        if not all(0 <= strength < math.inf for strength in self.jitter):
            raise InputError(f"data.views.jitter is {list(self.jitter)}; each strength must be 0 or more.")
        if not 0 <= self.blur_sigma[0] <= self.blur_sigma[1] < math.inf:
            raise InputError(f"data.views.blur_sigma is {list(self.blur_sigma)}; it needs 0 <= low <= high.")
        for name, (low, high) in {"area": self.area, "focal_area": self.focal_area}.items():
            if not 0 < low <= high <= 1:
                raise InputError(f"data.views.{name} is {[low, high]}; it needs 0 < low <= high <= 1.")

    def crop(self, image: Image.Image) -> dict[str, Tensor]:
        """The uint8 crops of one decoded image, and the choices that ``augment`` applies to them."""
        rng = random.Random(int(torch.randint(2**62, ())))
        pixels = torch.from_numpy(np.array(image))
        kinds = {"large": (1 + self.anchors, self.size, self.area)}
        if self.focal:
            kinds["focal"] = (self.focal, self.focal_size, self.focal_area)
        sample = {}
        for kind, (count, side, area) in kinds.items():
            boxes = [random_box(rng, image.height, image.width, area) for _ in range(count)]
            sample[kind] = torch.stack([_resize(pixels[box], side) for box in boxes]).contiguous()
            sample[f"{kind}_choices"] = torch.tensor([self._choose(rng) for _ in range(count)])
        return sample

    def augment(self, batch: dict[str, Tensor]) -> dict[str, Tensor]:
        """A collated batch of ``crop``'s samples as finished views, float32 in 0..255."""
        views = {}
        for kind in ("large", "focal") if self.focal else ("large",):
            crops, choices = batch[kind].flatten(0, 1), batch[f"{kind}_choices"].flatten(0, 1).float()
            finished = torch.empty_like(crops, dtype=torch.float32)
            step = max(_CPU_VALUES // crops[0].numel(), 1) if crops.is_cpu else len(crops)
            for start in range(0, len(crops), step):
                part = slice(start, start + step)
                finished[part] = self._apply(crops[part], choices[part])
            views[kind] = finished.view(batch[kind].shape)
        return views

    def _choose(self, rng: random.Random) -> list[float]:
        """Flip; the changes of brightness, contrast, saturation and hue; grey; the blur's sigma."""
        jittered = rng.random() < self.jitter_chance
        changes = [rng.uniform(-min(strength, 1), strength) * jittered for strength in self.jitter]
        sigma = rng.uniform(*self.blur_sigma) * (rng.random() < self.blur_chance)
        return [float(rng.random() < 0.5), *changes, float(rng.random() < self.grey_chance), sigma]

    def _apply(self, crops: Tensor, choices: Tensor) -> Tensor:
        flip, brightness, contrast, saturation, hue, grey, sigma = choices.T[..., None, None, None]

        def needed(choice: Tensor, possible: float) -> bool:
            # Looking at the choices would make an accelerator wait for the host.
            return bool(choice.any()) if choice.is_cpu else possible > 0

        x = crops.float()
        if needed(flip, 1):
            x.lerp_(x.flip(-1), flip)
        if needed(brightness, self.jitter[0]):
            x.mul_(1 + brightness).clamp_(0, 255)
        if needed(contrast, self.jitter[1]):
            x.lerp_(luma(x.mean((2, 3), keepdim=True)), -contrast).clamp_(0, 255)
        if needed(saturation, self.jitter[2]):
            x.lerp_(luma(x), -saturation).clamp_(0, 255)
        if needed(hue, self.jitter[3]):
            x = shift_hue(x, hue)
        if needed(grey, self.grey_chance):
            x.lerp_(luma(x), grey)
        if needed(sigma, self.blur_chance):
            x = blur(x, sigma.flatten(), radius=math.ceil(3 * self.blur_sigma[1]))
        return x


def random_box(rng: random.Random, height: int, width: int, area: tuple[float, float]) -> tuple[slice, slice]:
    """The rows and columns of a random resized crop, with an aspect ratio between 3:4 and 4:3."""
    for _ in range(10):
        pixels, aspect = rng.uniform(*area) * height * width, math.exp(rng.uniform(-_ASPECT, _ASPECT))
        rows, columns = round(math.sqrt(pixels / aspect)), round(math.sqrt(pixels * aspect))
        if 0 < rows <= height and 0 < columns <= width:
            top, left = rng.randint(0, height - rows), rng.randint(0, width - columns)
            break
    else:
        rows, columns = min(height, round(width * 4 / 3)), min(width, round(height * 4 / 3))
        top, left = (height - rows) // 2, (width - columns) // 2
    return slice(top, top + rows), slice(left, left + columns)


def _resize(pixels: Tensor, side: int) -> Tensor:
    """``(H, W, 3)`` to ``(3, side, side)``. Packed uint8 pixels take torch's vectorised kernel."""
    packed = pixels.contiguous()[None].permute(0, 3, 1, 2)
    return interpolate(packed, (side, side), mode="bilinear", antialias=True)[0]


def luma(images: Tensor) -> Tensor:
    """The grey value of ITU-R 601, ``(N, 1, H, W)``."""
    red, green, blue = images.split(1, 1)
    return (0.299 * red).add_(green, alpha=0.587).add_(blue, alpha=0.114)


def shift_hue(images: Tensor, turns: Tensor) -> Tensor:
    """Turn each image's HSV hue, without forming saturation and value."""
    red, green, blue = images.split(1, 1)
    low = torch.minimum(torch.minimum(red, green), blue)
    chroma = torch.maximum(torch.maximum(red, green), blue).sub_(low)
    # On the colour hexagon, this is the way from red to the colour, in sixths of a turn times chroma.
    way = (green + blue).sub_(red).sub_(low).add_(chroma)
    hue = way.copysign_(green - blue).div_(chroma.clamp_min(1e-6).mul_(6))
    primaries = 2 - torch.arange(3, device=images.device).view(3, 1, 1) / 3
    ramp = (hue + (turns + primaries)).frac_().sub_(0.5).abs_().mul_(6).sub_(1).clamp_(0, 1)
    return ramp.mul_(chroma).add_(low)


def blur(images: Tensor, sigma: Tensor, radius: int) -> Tensor:
    """Blur each image by its own Gaussian, as two grouped convolutions. A sigma of 0 changes nothing."""
    offsets = torch.arange(-radius, radius + 1, device=images.device)
    kernels = (-0.5 * (offsets / sigma.clamp_min(1e-3)[:, None]) ** 2).softmax(1).repeat_interleave(3, 0)
    planes = pad(images, (radius,) * 4, mode="replicate").flatten(0, 1)[None]
    planes = conv2d(planes, kernels[:, None, None, :], groups=len(kernels))
    return conv2d(planes, kernels[:, None, :, None], groups=len(kernels)).view_as(images)

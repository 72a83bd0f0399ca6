"""A few samples of each split on one picture, as the network gets them."""

import io
from collections.abc import Mapping
from typing import Any

import numpy as np
from PIL import Image, ImageOps
from torch.utils.data import default_collate

from datamodules import DataModule
from datamodules.images import class_colours
from heads._support.errors import InputError
from lightning_modules.pictures.sample import evenly, from_above
from lightning_modules.pictures.sheet import Canvas, Panel, legible, styled

DPI, WIDTH, GAP, LINE = 100, 1280, 8, 22
"""The contact sheet's measures, in pixels."""


def contact_sheet(data: DataModule) -> Image.Image:
    """Two rows of each split, as the network gets them. Training samples are augmented."""
    with styled():
        canvas = Canvas(DPI)
        for split in data.split_sizes():
            if split != "unlabelled":
                _draw_split(canvas.panel(split), data, data.split(split))
        return Image.open(io.BytesIO(canvas.save("png"))).convert("RGB")


def _draw_split(panel: Panel, data: DataModule, samples: Any) -> None:
    names = dict(enumerate(data.classes)) | {n: f"{name} (group)" for n, name in data.coarse_labels.items()}
    # The last colour is that of no label. Only a user's colour table can make a class black.
    colours = np.full((data.target_count + 1, 3), 209 if [0, 0, 0] in (data.colours or ()) else 0, np.uint8)
    first, columns = samples[0], 8
    if "coordinates" in first or np.ndim(first.get("target", 0)) > 0:
        colours[list(names)], columns = class_colours(list(names.values()), data.colours or ()), 4
        panel.key = [(name, colours[label] / 255) for label, name in (names | {-1: "(no label)"}).items()]
    step = WIDTH // columns
    tiles = [
        _tile(data, samples[row], names, colours, step - GAP) for row in evenly(len(samples), 2 * columns)
    ]
    drop = max(picture.height for picture, _ in tiles) + LINE
    for number, (picture, caption) in enumerate(tiles):
        axes = panel.axes(*np.array([number % columns * step, number // columns * drop, *picture.size]) / DPI)
        axes.imshow(picture, interpolation="none")
        axes.set_xlabel(legible(caption, 22), size=8.5, labelpad=2)
    panel.title += f": {len(tiles)} of {len(samples):,}"


def _tile(
    data: DataModule, sample: Mapping[str, Any], names: Mapping[int, str], colours: np.ndarray, side: int
) -> tuple[Image.Image, str]:
    """An image with its class, a mask over its image, or a scan from above; and a caption."""
    if "large" in sample:
        sample = {"image": data.on_after_batch_transfer(default_collate([sample]), 0)["large"][0, -1]}
    target = np.asarray(sample.get("target", -1))
    target = np.where((target >= 0) & (target < data.target_count), target, -1)
    if "coordinates" in sample:
        voxels, pixels = np.asarray(sample["coordinates"]), np.full((1, 1, 3), 240, np.uint8)
        if len(voxels):
            top, _ = from_above(voxels - np.median(voxels, 0).astype(int))
            pixels = np.where(top[..., None] < 0, pixels, colours[np.resize(target, len(voxels))[top]])
        return Image.fromarray(pixels).resize(
            (side, side), Image.Resampling.NEAREST
        ), f"{len(voxels):,} points"
    if "image" not in sample:
        raise InputError(f"Only images and scans can be drawn, but the samples have {', '.join(sample)}.")
    image = Image.fromarray(sample["image"].clamp(0, 255).byte().expand(3, -1, -1).permute(1, 2, 0).numpy())
    picture = ImageOps.contain(image, (side, side))
    if not target.ndim:
        return picture, names.get(int(target), "")
    mask = Image.fromarray(colours[target]).resize(picture.size, Image.Resampling.NEAREST)
    return Image.blend(picture, mask, 0.5), f"{image.width}×{image.height} pixels"

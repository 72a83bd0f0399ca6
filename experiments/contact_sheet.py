"""A few samples of each split on one picture, as the network gets them."""

import math
from collections.abc import Mapping, Sized
from typing import Any, cast

import numpy as np
from matplotlib.font_manager import FontProperties, findfont
from PIL import Image, ImageDraw, ImageFont, ImageOps
from torch import Tensor
from torch.utils.data import default_collate

from datamodules import DataModule
from datamodules.images import class_colours
from datamodules.summary import printable
from heads._support.errors import InputError
from lightning_modules.pictures.fonts import fonts_for

WIDTH, GAP, LINE = 1280, 8, 22
ROWS = 2
"""Of samples, for each split."""
VOID, VOID_BESIDE_BLACK = (0, 0, 0), (209, 209, 209)
"""Only a user's colour table can make a class black."""


def contact_sheet(data: DataModule) -> Image.Image:
    """Images with their classes, masks over images, or scans from above. Training samples are augmented."""
    bands, colours = [], None
    labels = dict(enumerate(data.classes)) | {
        node: f"{name} (group)" for node, name in data.coarse_labels.items()
    }
    for split, size in data.split_sizes().items():
        if split == "unlabelled":
            continue
        samples = data.split(split)
        first = samples[0]
        is_dense = "coordinates" in first or np.ndim(first.get("target", 0)) > 0
        if is_dense and colours is None:
            void = VOID_BESIDE_BLACK if list(VOID) in (data.colours or ()) else VOID
            colours = np.full((data.target_count + 1, 3), void, np.uint8)
            colours[list(labels)] = class_colours(list(labels.values()), data.colours or ())
        columns = 4 if is_dense else 8
        count = min(len(cast(Sized, samples)), ROWS * columns)
        rows = np.linspace(0, len(cast(Sized, samples)) - 1, count).round().astype(int).tolist()
        tiles = [_tile(data, samples[row], labels, colours, WIDTH // columns - GAP) for row in rows]
        bands += [_heading(f"{split}: {count} of {size:,}"), _grid(tiles, columns)]
    if colours is not None:
        names, shown = [*labels.values(), "(no label)"], colours[[*labels, -1]].tolist()
        swatches = [Image.new("RGB", (WIDTH // 8 - GAP, 12), tuple(colour)) for colour in shown]
        bands += [_heading("classes"), _grid(list(zip(swatches, names, strict=True)), 8)]
    sheet, top = Image.new("RGB", (WIDTH + GAP, sum(band.height for band in bands)), "white"), 0
    for band in bands:
        sheet.paste(band, (GAP, top))
        top += band.height
    return sheet


def _tile(
    data: DataModule,
    sample: Mapping[str, Any],
    labels: Mapping[int, str],
    colours: np.ndarray | None,
    side: int,
) -> tuple[Image.Image, str]:
    """A sample's picture, of at most ``side`` pixels each way, and its caption."""
    target = np.asarray(sample["target"]) if "target" in sample else None
    if target is not None and target.ndim:
        target = np.where((target >= 0) & (target < data.target_count), target, -1)
    if "coordinates" in sample:
        assert colours is not None
        points = np.asarray(sample["coordinates"])
        shown = np.full((len(points), 3), 96, np.uint8) if target is None else colours[target]
        return _from_above(points, shown, side), f"{len(points):,} points"
    if "large" in sample:
        return _picture(data.on_after_batch_transfer(default_collate([sample]), 0)["large"][0, -1], side), ""
    if "image" not in sample:
        raise InputError(f"Only images and scans can be drawn, but the samples have {', '.join(sample)}.")
    picture = _picture(sample["image"], side)
    if target is None or not target.ndim:
        return picture, "" if target is None else labels[int(target)]
    assert colours is not None
    mask = Image.fromarray(colours[target]).resize(picture.size, Image.Resampling.NEAREST)
    return Image.blend(picture, mask, 0.5), "{2}×{1} pixels".format(*sample["image"].shape)


def _picture(pixels: Tensor, side: int) -> Image.Image:
    image = Image.fromarray(pixels.clamp(0, 255).byte().expand(3, -1, -1).permute(1, 2, 0).numpy())
    return ImageOps.contain(image, (side, side))


def _from_above(points: np.ndarray, colours: np.ndarray, side: int) -> Image.Image:
    """The highest point over each pixel, with x to the right. The farthest few are cut off."""
    pixels = np.full((side, side, 3), 240, np.uint8)
    if len(points):
        flat = points[:, :2] - np.median(points[:, :2], axis=0)
        reach = max(float(np.quantile(np.abs(flat).max(1), 0.95)), 1.0)
        columns, rows = ((flat * [1, -1] / reach + 1) * (side - 1) / 2).round().astype(int).T
        inside = np.flatnonzero((np.minimum(rows, columns) >= 0) & (np.maximum(rows, columns) < side))
        inside = inside[points[inside, 2].argsort()]
        pixels[rows[inside], columns[inside]] = colours[inside]
    return Image.fromarray(pixels)


def _grid(tiles: list[tuple[Image.Image, str]], columns: int) -> Image.Image:
    width, height = WIDTH // columns, max(picture.height for picture, _ in tiles) + LINE
    grid = Image.new("RGB", (WIDTH, height * math.ceil(len(tiles) / columns)), "white")
    for number, (picture, caption) in enumerate(tiles):
        left, top = number % columns * width, number // columns * height
        grid.paste(picture, (left, top))
        text = printable(caption)[:80]
        font = _font(text, 12)
        while font.getlength(text) > width - GAP:
            text = f"{text[:-2]}…"
        ImageDraw.Draw(grid).text((left, top + picture.height + 2), text, "black", font)
    return grid


def _heading(text: str) -> Image.Image:
    band = Image.new("RGB", (WIDTH, LINE + GAP), "white")
    ImageDraw.Draw(band).text((0, GAP), text, "black", _font(text, 16))
    return band


def _font(text: str, size: int) -> ImageFont.FreeTypeFont:
    """Matplotlib's font has far more scripts than Pillow's. Pillow writes a text in one font only."""
    usual, codes = FontProperties(["DejaVu Sans"]), set(map(ord, text))
    others = sorted(fonts_for(text, usual), key=lambda font: len(codes - font.codes))
    return ImageFont.truetype(others[0].file if others else findfont(usual), size)

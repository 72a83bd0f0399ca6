"""Pretraining's images: the views, and those nearest each prototype."""

import math

import numpy as np

from lightning_modules.pictures.sheet import FAINT, Sheet, legible
from lightning_modules.pictures.subject import Subject

MOST_TILES, MOST_CAPTIONS = 1024, 144


def draw_views(sheet: Sheet, subject: Subject) -> None:
    assert subject.sample is not None
    panel, views = sheet.panel("Training views"), subject.sample.views
    large = views["large"].unbind(1)
    columns = [("target", large[0]), *(("anchor", images) for images in large[1:])]
    columns += [("focal", images) for images in views["focal"].unbind(1)] if "focal" in views else []
    # Few views of an image leave room for the images side by side.
    across, place = len(columns) < 6, 0.0
    for name, images in columns:
        side = images.shape[-1] / large[0].shape[-1]
        for number, image in enumerate(images):
            corner = (1.06 * number + (1 - side) / 2, place)
            axes = panel.axes(*(corner if across else corner[::-1]), side, side)
            axes.imshow(image.movedim(0, -1).clamp(0, 255).byte().numpy(), interpolation="none")
            if number == 0 and across:
                where = (-0.08 - (1 - side) / 2) / side
                axes.text(where, 0.5, name, transform=axes.transAxes, ha="right", va="center", size=10)
            elif number == 0:
                where = 1 + (0.06 + (1 - side) / 2) / side
                axes.text(0.5, where, name, transform=axes.transAxes, ha="center", va="bottom")
        place += side + 0.06
    panel.caption = f"To scale. The encoder also drops {subject.task.mask_ratio:.0%} of an anchor's patches."


def draw_nearest(sheet: Sheet, subject: Subject) -> None:
    sample = subject.sample
    assert sample is not None and sample.thumbnails is not None
    total, images = subject.head.num_classes, sample.thumbnails
    count = min(total, MOST_TILES)
    captioned = count <= MOST_CAPTIONS
    across = min(3 if captioned else 2, math.isqrt(len(images)))
    # By raw score, the few images near the origin would be the nearest to every prototype.
    scores = subject.apply(lambda v: subject.head.log_probs(v)[:, :count].clone(), sample.features)
    nearest = np.argsort(-scores, axis=0, kind="stable")[: across**2].T

    side, columns = images.shape[1], math.ceil(math.sqrt(count))
    tile, rows = across * side, math.ceil(count / columns)
    wide = tile + max(tile // 14, 1)
    high = tile + tile // 4 if captioned else wide
    mosaic = np.full((rows * high, columns * wide, 3), 255, np.uint8)
    inch = wide / (0.95 if captioned else max(0.5, 9 / columns))
    panel = sheet.panel(subject.title)
    axes = panel.axes(0, 0, columns * wide / inch, rows * high / inch, framed=not captioned)
    for prototype, chosen in enumerate(nearest):
        top, left = prototype // columns * high + high - tile, prototype % columns * wide
        block = images[chosen].reshape(across, across, side, side, 3).swapaxes(1, 2)
        mosaic[top : top + tile, left : left + tile] = block.reshape(tile, tile, 3)
        if captioned:
            name, ink = str(prototype), FAINT
            if sample.labels is not None:
                label = np.bincount(sample.labels[chosen]).argmax()
                name, ink = f"{name} {legible(sample.palette.classes[label], 12)}", sample.palette.inks[label]
            axes.text(left, top - 1.5, name, size=7.5, color=ink, va="bottom")
    axes.imshow(mosaic, interpolation="none" if inch < sheet.figure.dpi else "antialiased")
    panel.caption = f"The {across**2} of {len(images):,} images for which each prototype is most probable"
    panel.caption += ", and their commonest class." if captioned and sample.labels is not None else "."
    if not captioned:
        axes.set_xticks(wide * np.arange(columns) + tile / 2, [f"+{n}" for n in range(columns)])
        axes.set_yticks(high * np.arange(rows) + tile / 2, [str(n * columns) for n in range(rows)])
        axes.tick_params(length=0, labeltop=True, labelbottom=False)
        axes.spines[:].set_visible(False)
    if count < total:
        panel.caption += f" These are the first {count:,} of {total:,} prototypes."

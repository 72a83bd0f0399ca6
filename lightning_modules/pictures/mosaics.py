"""Grids of images: pretraining's views and nearest images, and a dense task's predictions."""

import math
from copy import copy

import numpy as np

from lightning_modules.pictures.canvas import FAINT, Panel, add_scale, legible
from lightning_modules.pictures.subject import Subject

MOST_TILES, MOST_CAPTIONS = 1024, 144
GUTTER, SCENE_WIDTH = 0.06, 2.6
MAPS = ("Truth", "Prediction", "Entropy", "Distance from the origin")
UNLABELLED = (0.82, 0.82, 0.82)


def draw_views(panel: Panel, subject: Subject) -> None:
    assert subject.sample is not None
    views, top = subject.sample.views, 0.0
    rows = [("anchor" if n else "target", images) for n, images in enumerate(views["large"].unbind(1))]
    rows += [("focal", images) for images in views["focal"].unbind(1)] if "focal" in views else []
    for name, images in rows:
        side = images.shape[-1] / views["large"].shape[-1]
        for number, image in enumerate(images):
            axes = panel.axes((1 + GUTTER) * number, top, 1, side)
            axes.imshow(image.movedim(0, -1).clamp(0, 255).byte().numpy(), interpolation="none")
        panel.axes(-GUTTER, top, GUTTER, side).text(0, 0.5, name, size=10, ha="right", va="center")
        top += side + GUTTER
    panel.title, dropped = "Training views", subject.task.mask_ratio
    panel.caption.append(f"To scale. The encoder also drops {dropped:.0%} of an anchor's patches.")


def draw_nearest(panel: Panel, subject: Subject) -> None:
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
    axes = panel.axes(0, 0, columns * wide / inch, rows * high / inch)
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
    axes.imshow(mosaic, interpolation="none" if inch < panel.figure.dpi else "antialiased")
    if not captioned:
        axes.set_xticks(wide * np.arange(columns) + tile / 2, [f"+{n}" for n in range(columns)])
        axes.set_yticks(high * np.arange(rows) + tile / 2, [str(n * columns) for n in range(rows)])
        axes.tick_params(length=0, labeltop=True, labelbottom=False)
    shown = f"The {across**2} of {len(images):,} images for which each prototype is most probable"
    also = ", and their commonest class" if captioned and sample.labels is not None else ""
    panel.caption += [f"{shown}{also}."]
    panel.caption += [f"These are the first {count:,} of {total:,} prototypes."] * (count < total)


def draw_predictions(panel: Panel, subject: Subject) -> None:
    assert subject.sample is not None
    scenes, palette, top = subject.sample.scenes, copy(subject.sample.palette), 0.0
    if subject.sample.own_colours:
        palette.colours = np.array(subject.sample.own_colours) / 255
    scans, colours = scenes[0].metres is not None, np.vstack([palette.colours, UNLABELLED, (1, 1, 1)])
    near, far = np.quantile(np.concatenate([scene.distance.compressed() for scene in scenes]), [0.01, 0.99])
    for scene in scenes:
        height = SCENE_WIDTH * min(scene.truth.shape[0] / scene.truth.shape[1], 1.5)
        row = [panel.axes(n * (SCENE_WIDTH + GUTTER), top, SCENE_WIDTH, height) for n in range(5)]
        row[0].imshow(scene.input)
        row[0].set_ylabel(f"{scene.metres:.0f} m" if scans else "", color=FAINT)
        for axes, labels in zip(row[1:3], (scene.truth, scene.prediction), strict=True):
            axes.imshow(colours[np.ma.where(labels < 0, -2, labels).filled(-1)], interpolation="none")
        entropy = row[3].imshow(scene.entropy, "inferno", vmin=0, vmax=1, interpolation="none")
        distance = row[4].imshow(scene.distance, "viridis", vmin=near, vmax=far, interpolation="none")
        for axes, title in zip(row, ["Input" + " (height)" * scans, *MAPS], strict=True):
            axes.set(title="" if top else title, frame_on=scans)
            axes.spines[:].set_color("0.85")
        top += height + GUTTER
    add_scale(entropy, "entropy / log K")
    add_scale(distance, "Euclidean norm" if subject.head.curvature is None else "geodesic distance")
    present = np.unique(np.concatenate([m.compressed() for s in scenes for m in (s.truth, s.prediction)]))
    panel.key = palette.key(present) + [("(no label)", np.array(UNLABELLED))] * bool(present[0] < 0)
    panel.caption += ["From above; each cell shows its highest point."] * scans

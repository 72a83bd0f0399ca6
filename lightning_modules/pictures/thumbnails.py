"""Images at their places on the disk, and what each prototype has gathered: Figure 1 of HMSN."""

import math

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_hex
from PIL import Image, ImageOps
from scipy.optimize import linear_sum_assignment

from lightning_modules.pictures.canvas import FAINT, Panel, legible
from lightning_modules.pictures.lettering import spoke
from lightning_modules.pictures.plane import MARKS, Plane
from lightning_modules.pictures.sample import Sample
from lightning_modules.pictures.subject import Subject

SIDE, TILE = 6.0, 0.34
"""The side of the frame and of a thumbnail, in inches."""
TILE_PIXELS, BORDER_PIXELS = 54, 3
SPOKES, SPOKE_LENGTH = 40, 3
Centres = list[tuple[int, np.ndarray]]
"""Rows of the sample, each with the place of its thumbnail."""


def draw_thumbnails(panel: Panel, subject: Subject) -> None:
    plane, sample = Plane(subject), subject.sample
    assert sample is not None
    places, order = np.nan_to_num(plane.place(sample.features)), sample.order
    plane.magnify(places, below=0.85)
    axes, tile = plane.frame(panel, SIDE), 2 * plane.reach * TILE / SIDE
    axes.scatter(places[order, 0], places[order, 1], 5, sample.colours[order], alpha=0.5, lw=0, zorder=3)
    marks = plane.mark(axes, subject.prototypes, np.clip(1400 / len(subject.prototypes), 5, 36))
    inside, rows = Centres(), order[np.abs(places[order]).max(1) <= plane.reach]
    while len(rows):
        inside.append((rows[0], places[rows[0]]))
        rows = rows[np.abs(places[rows] - places[rows[0]]).max(1) >= 1.04 * tile]
    _paste(axes, sample, inside + _spokes(axes, plane, sample, marks, tile), tile)
    panel.title += ", projected" * (subject.head.dim > 2)
    panel.key = [] if sample.labels is None else sample.palette.key(sample.labels)
    panel.caption += [
        plane.description + " Prototypes beyond it are drawn on it." * (plane.is_disk and plane.reach < 1),
        f"Inside: {len(places):,} images as dots, and the {len(inside)} that have room at their places.",
        f"Outside: for up to {SPOKES} prototypes, some of the images that are assigned to each.",
        MARKS[plane.kind],
    ]


def _spokes(axes: Axes, plane: Plane, sample: Sample, marks: np.ndarray, tile: float) -> Centres:
    """A named row of images outside the frame for each prototype, as near its direction as there is room."""
    subject, palette, shown = plane.subject, plane.subject.palette, Centres()
    owners = subject.apply(subject.head.predict, sample.features)[sample.order]
    used, angles = np.unique(owners), np.linspace(-math.pi, math.pi, SPOKES, endpoint=False)
    turns = np.angle((marks[used] @ [1, 1j])[:, None] * np.exp(-1j * angles))
    chosen, spokes = linear_sum_assignment(np.nan_to_num(turns) ** 2)
    for prototype, angle in zip(used[chosen], angles[spokes], strict=True):
        ray = np.array([math.cos(angle), math.sin(angle)])
        to_square = ray / np.abs(ray).max()
        start = plane.reach * (ray if plane.is_disk else to_square) + 1.7 * tile * ray
        rows = sample.order[owners == prototype][:SPOKE_LENGTH]
        shown += [(row, start + 1.04 * tile * number * to_square) for number, row in enumerate(rows)]
        line = np.stack([marks[prototype], start, end := shown[-1][1]]).T
        axes.plot(*line, color=subject.colours[prototype], linewidth=0.9, alpha=0.6, clip_on=False)
        name, ink = (palette.classes[prototype], palette.inks[prototype]) if palette else (prototype, FAINT)
        radius = math.hypot(*(end + 0.65 * tile * to_square))
        spoke(axes, angle, radius, legible(str(name), 20), color=ink, size=8)
    return shown


def _paste(axes: Axes, sample: Sample, centres: Centres, tile: float) -> None:
    """The images, each framed in its colour, as one picture: hundreds of artists would be slow."""
    assert sample.thumbnails is not None
    reach, scale = max(np.abs(centre).max() for _, centre in centres) + tile / 2, TILE_PIXELS / tile
    picture = Image.new("RGBA", (round(2 * reach * scale),) * 2)
    for row, (x, y) in centres:
        image = Image.fromarray(sample.thumbnails[row]).resize((TILE_PIXELS - 2 * BORDER_PIXELS,) * 2)
        framed = ImageOps.expand(image, BORDER_PIXELS, to_hex(sample.colours[row]))
        picture.paste(framed, (round(scale * (reach + x - tile / 2)), round(scale * (reach - y - tile / 2))))
    axes.imshow(picture, extent=(-reach, reach, -reach, reach), zorder=4.5, clip_on=False)

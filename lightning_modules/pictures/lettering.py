"""Names around a picture, each near its mark and clear of the others."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from lightning_modules.pictures.canvas import legible
from lightning_modules.pictures.palette import FEW_CLASSES, Palette

MOST_NAMES = 256


def spread(wanted: np.ndarray, gap: float, low: float, high: float) -> np.ndarray:
    """Positions near those ``wanted``, in their order, within the bounds and ``gap`` apart if they fit."""
    order = np.argsort(wanted, kind="stable")
    gap = min(gap, (high - low) / max(len(wanted) - 1, 1))
    steps = gap * np.arange(len(wanted))
    slack = wanted[order] - steps
    # The mean of the least shifts up and down keeps a crowd centred on its marks.
    slack = (np.maximum.accumulate(slack) + np.minimum.accumulate(slack[::-1])[::-1]) / 2
    return (slack.clip(low, high - gap * (len(wanted) - 1)) + steps)[np.argsort(order)]


def spoke(axes: Axes, angle: float, radius: float, name: str, inwards: bool = False, **style: Any) -> None:
    """A name that runs along a ray from ``radius``, and is never upside down."""
    x, y, left = radius * np.cos(angle), radius * np.sin(angle), np.cos(angle) < -1e-6
    text = axes.text(x, y, legible(name), ha="right" if left != inwards else "left", va="center", **style)
    text.set(rotation=np.degrees(angle) + 180 * left, rotation_mode="anchor")


def as_spokes(axes: Axes, marks: np.ndarray, palette: Palette, size: float, em: float) -> None:
    """Round the unit circle. ``em`` is the font's ``size`` in the picture's units."""
    radius, angles = 1.09, np.arctan2(marks[:, 1], marks[:, 0])
    ordered = np.sort(angles)
    gaps = np.diff(ordered, append=ordered[0] + 2 * np.pi)
    cut, gap = ordered[gaps.argmax()] + gaps.max() / 2, min(1.1 * em / radius, 2 * np.pi / len(marks))
    angles = cut + spread((angles - cut) % (2 * np.pi), gap, gap / 2, 2 * np.pi - gap / 2)
    for angle, name, ink in zip(angles, palette.classes, palette.inks, strict=True):
        spoke(axes, angle, radius + 0.008, name, size=size, color=ink)
    _lead(axes, marks, radius * np.stack([np.cos(angles), np.sin(angles)], 1), palette.inks)


def at_sides(axes: Axes, marks: np.ndarray, palette: Palette, size: float, em: float, reach: float) -> None:
    """Level names left and right of a square of this ``reach`` or, if it is 0, of the unit circle.

    Marks on the square's top or bottom edge are named there, at a slant, if the names have room.
    """
    high, (x, y) = reach or 1.1, marks.T
    ends, slanted = np.zeros_like(marks), np.zeros(len(marks), bool)
    for edge in (reach, -reach) if reach and len(marks) <= FEW_CLASSES else ():
        if (chosen := np.isclose(y, edge)).sum() * 2.2 * em <= 2 * high:
            ends[chosen, 0], ends[chosen, 1] = spread(x[chosen], 2.2 * em, -high, 0.95 * high), 1.06 * edge
            slanted |= chosen
    rightwards = x >= 0
    if max(rightwards.sum(), (~rightwards).sum()) * 1.05 * em > 2 * high:
        rightwards = np.argsort(np.argsort(x)) >= len(marks) / 2
    slope = np.sin(np.arctan2(y, x))
    # Marks of one height go by their angle, so that their lines do not cross.
    wanted = y + 1e-3 * high * slope if reach else high * slope
    for side, chosen in ((1, rightwards & ~slanted), (-1, ~rightwards & ~slanted)):
        ends[chosen, 1] = spread(wanted[chosen], 1.25 * em, -high, high)
        ends[chosen, 0] = side * (1.07 * reach if reach else np.sqrt(1.115**2 - ends[chosen, 1] ** 2))
    for end, name, ink, slants in zip(ends, palette.classes, palette.inks, slanted, strict=True):
        way = np.sign(end[int(slants)])
        text = axes.text(end[0] + way * em / 4, end[1], legible(name), size=size, color=ink, va="center")
        text.set(ha="left" if way > 0 else "right", rotation=30 * slants, rotation_mode="anchor")
    _lead(axes, marks, ends, palette.inks)


def _lead(axes: Axes, marks: np.ndarray, ends: np.ndarray, inks: Any) -> None:
    lines = LineCollection(list(np.stack([marks, ends], 1)), colors=inks, linestyles=":", zorder=4)
    lines.set(linewidth=0.6 if len(marks) <= FEW_CLASSES else 0.35, clip_on=False, in_layout=False)
    axes.add_collection(lines, autolim=False)

"""The prototypes over the course of a run: Figures 4 and 2 of HMSN."""

import copy
import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from matplotlib.collections import LineCollection
from torch import Tensor

from lightning_modules.pictures.disk import describe, frame, mark_prototypes
from lightning_modules.pictures.plane import Plane, in_space
from lightning_modules.pictures.sheet import Sheet, legible
from lightning_modules.pictures.subject import Subject

MOMENTS, SIDE = 5, 2.1


def draw_history(sheet: Sheet, subject: Subject) -> None:
    if subject.head.curvature is None:  # In a plane, a direction's vector can be shown whole.
        subject = copy.copy(subject)
        subject.sketch = replace(subject.sketch, kind="point")
    panel, steps, kind = sheet.panel(subject.title), list(subject.history), subject.sketch.kind
    plane = Plane.showing(subject, None, torch.cat(list(subject.history.values())))
    paths = np.stack([plane.place_prototypes(points) for points in subject.history.values()], 1)
    count, on_rim = len(paths), kind == "direction" or (kind == "ideal" and subject.head.dim == 2)
    # HMSN's prototypes stay close to the origin.
    farthest = math.ceil(105 * np.linalg.norm(paths, axis=-1).max()) / 100
    if plane.is_disk and not on_rim and 0 < farthest < 0.5:
        plane = replace(plane, reach=farthest)
    for column, moment in enumerate(np.unique(np.linspace(0, len(steps) - 1, MOMENTS).round().astype(int))):
        axes, so_far = frame(panel, plane, column * (SIDE + 0.25), SIDE), paths[:, : moment + 1]
        trails = LineCollection(list(_inwards(so_far, 0.6 / len(steps)) if on_rim else so_far))
        trails.set(
            color=subject.colours, lw=np.clip(20 / count, 0.3, 0.9), alpha=np.clip(40 / count, 0.15, 0.7)
        )
        axes.add_collection(trails, autolim=False)
        mark_prototypes(axes, plane, subject.history[steps[moment]], np.clip(500 / count, 2, 18))
        axes.set_title(f"step {steps[moment]:,}", pad=9)
    shown = "earlier angles, the older the further in" if on_rim else "the way so far"
    panel.caption = f"{describe(plane)} Trails show {shown}."
    if plane.is_disk and plane.reach < 1:
        panel.caption += f" Magnified: the dotted circle has {plane.reach:.0%} of the disk's radius."
    if subject.palette:
        sheet.legend(subject.palette.key(range(count)))


def _inwards(paths: np.ndarray, pitch: float) -> np.ndarray:
    """Paths (K, steps, 2) along the rim, where they would hide each other, with age as depth."""
    steps = np.arange(paths.shape[1])
    between = np.linspace(0, steps[-1], 8 * len(steps))
    angles = np.stack(
        [np.interp(between, steps, np.unwrap(np.arctan2(y, x))) for x, y in paths.swapaxes(1, 2)]
    )
    return (1 - pitch * (steps[-1] - between))[:, None] * np.stack([np.cos(angles), np.sin(angles)], -1)


def draw_norms(sheet: Sheet, subjects: Sequence[Subject]) -> None:
    panel = sheet.panel("Distance of the prototypes from the origin")
    axes = panel.axes(0, 0, 4.8, 2.9, framed=True)
    lines = []
    for subject in subjects:
        norms = np.stack([_norms(subject, points) for points in subject.history.values()])
        lines += axes.plot(list(subject.history), norms.mean(1), marker=".", markersize=4, label="-")
        low, high = np.quantile(norms, [0.1, 0.9], axis=1)
        axes.fill_between(list(subject.history), low, high, color=lines[-1].get_color(), alpha=0.15, lw=0)
    axes.set(xlabel="step", ylabel="Euclidean norm", ylim=(0, 1.05 * axes.get_ylim()[1]))
    axes.spines[["top", "right"]].set_visible(False)
    sheet.legend([(legible(s.title), line.get_color()) for s, line in zip(subjects, lines, strict=True)])
    panel.caption = "The mean, and the band from the 10th to the 90th percentile. The ball's radius is 1/√c."


def _norms(subject: Subject, prototypes: Tensor) -> np.ndarray:
    radius = 1 / math.sqrt(subject.head.curvature or 1)
    if subject.sketch.kind == "ideal":
        return np.full(len(prototypes), radius)
    points = radius * in_space(subject, prototypes) if subject.sketch.kind == "point" else prototypes
    return points.norm(dim=1).numpy()

"""The prototypes over the course of a run: Figures 4 and 2 of HMSN."""

import math
from collections.abc import Sequence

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
    panel, steps = sheet.panel(subject.title), list(subject.history)
    plane = Plane.showing(subject, None, torch.cat(list(subject.history.values())))
    paths = np.stack([plane.place_prototypes(points) for points in subject.history.values()], 1)
    count = len(paths)
    # On the rim a trail would lie under the other marks, so it is drawn inwards, with age as depth.
    on_edge = subject.sketch.kind == "direction" or (subject.sketch.kind == "ideal" and subject.head.dim == 2)
    moments = np.unique(np.linspace(0, len(steps) - 1, MOMENTS).round().astype(int))
    for column, moment in enumerate(moments):
        axes = frame(panel, plane, column * (SIDE + 0.25), SIDE)
        age = (moment - np.arange(moment + 1)) / max(len(steps) - 1, 1)
        trails = paths[:, : moment + 1] * (1 - 0.6 * on_edge * age[:, None])
        style = {"linewidths": np.clip(20 / count, 0.3, 0.9), "alpha": np.clip(40 / count, 0.15, 0.7)}
        axes.add_collection(LineCollection(list(trails), colors=subject.colours, **style), autolim=False)  # type: ignore[arg-type]
        mark_prototypes(axes, plane, subject.history[steps[moment]], np.clip(500 / count, 2, 18))
        axes.set_title(f"step {steps[moment]:,}", pad=9)
    trail = (
        "Trails show earlier angles, the older the further in." if on_edge else "Trails show the way so far."
    )
    panel.caption = f"{describe(plane)} {trail}"
    if subject.palette:
        sheet.legend(subject.palette.key(range(count)))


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

"""Plain charts: how specific the answers are at each accuracy, and the prototypes' norms over a run."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from torch import Tensor

from heads.geometry import expmap0
from lightning_modules.answers.figures import figures_by_accuracy, levels_in
from lightning_modules.pictures.canvas import FAINT, INK, Canvas, Panel, legible
from lightning_modules.pictures.subject import Subject

COLUMNS = {
    "right": ("right", ".1%"),
    "right_of_given": ("right if\ngiven", ".1%"),
    "specificity": ("specificity", ".2f"),
    "flat_specificity": ("without\nthe tree", ".2f"),
}


def figures_of(subject: Any) -> dict[float, dict[str, Any]]:
    task = subject.task
    return figures_by_accuracy(task.calibrated.scores) if task.calibration() else {}


def draw_answers(panel: Panel, subject: Any) -> None:
    figures, scores = figures_of(subject), subject.task.calibrated.scores
    levels, rows = levels_in(figures), [f"{accuracy:.0%}" for accuracy in figures]
    colours = [*map(tuple, colormaps["Blues"](np.linspace(0.9, 0.3, len(levels) - 1))), (0.85, 0.85, 0.85)]
    axes, start = panel.axes(0, 0, 5, 0.45 * len(rows), framed=True), np.zeros(len(rows))
    for name, colour in zip(levels, colours, strict=True):
        shares = np.array([100 * found[name] for found in figures.values()])
        bars = axes.barh(rows, shares, 0.75, start, color=colour, edgecolor="white")
        labels = [f"{share:.0f}" if share >= 4 else "" for share in shares]
        axes.bar_label(bars, labels, label_type="center", color="white" if colour[0] < 0.35 else INK)
        start += shares
    axes.set(xlim=(0, 100), ylim=(len(rows) - 0.5, -0.5), xlabel="% of the answers", ylabel="accuracy")
    axes.spines[["top", "right"]].set_visible(False)
    for column, (name, (title, form)) in enumerate(COLUMNS.items()):
        axes.text(x := 110 + 16 * column, -0.5, title, ha="center", va="bottom", color=FAINT)
        for row, found in enumerate(figures.values()):
            text = "-" if found[name] is None else format(found[name], form)
            axes.text(x, row, text, ha="center", va="center")
    panel.key = list(zip(levels.values(), colours, strict=True))
    source, samples = legible(scores["calibrated_on"], 80), scores["calibration_samples"]
    unit = subject.task.calibrated.source.unit
    panel.caption += [
        f"Cross-validated on {source} ({samples:,} {unit}).",
        "An answer is right if it is the true class or a group above it.",
        "Level 1 has the widest groups.",
    ]


def draw_norms(canvas: Canvas, subjects: Sequence[Subject]) -> None:
    """Figure 2 of HMSN."""
    panel = canvas.panel("Distance of the prototypes from the origin")
    axes = panel.axes(0, 0, 4.8, 2.9, framed=True)
    panel.key = [(subject.title, f"C{number}") for number, subject in enumerate(subjects)]
    for subject, (_, colour) in zip(subjects, panel.key, strict=True):
        steps, norms = list(subject.history), np.stack([_norms(subject, p) for p in subject.history.values()])
        axes.plot(steps, norms.mean(1), color=colour, marker=".", markersize=4)
        axes.fill_between(steps, *np.quantile(norms, [0.1, 0.9], axis=1), color=colour, alpha=0.15, lw=0)
    axes.set(xlabel="step", ylabel="Euclidean norm", ylim=(0, 1.05 * axes.get_ylim()[1]))
    axes.spines[["top", "right"]].set_visible(False)
    panel.caption += ["The mean, with the 10th to the 90th percentile.", "The ball's radius is 1/√c."]


def _norms(subject: Subject, prototypes: Tensor) -> np.ndarray:
    kind, curvature = subject.sketch.kind, subject.head.curvature
    if kind == "ideal":
        return np.full(len(prototypes), 1 / math.sqrt(curvature or 1))
    return (expmap0(prototypes, curvature) if curvature else prototypes).norm(dim=1).numpy()

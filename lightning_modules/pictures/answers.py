"""How specific a calibrated model's answers are at each accuracy."""

from typing import Any

import numpy as np
from matplotlib import colormaps

from lightning_modules.answers.calibrated import figures_by_accuracy, levels_in
from lightning_modules.pictures.sheet import FAINT, INK, Sheet, legible

ROW = 0.45
COLUMNS = {
    "right": ("right", ".1%"),
    "right_of_given": ("right if\ngiven", ".1%"),
    "specificity": ("specificity", ".2f"),
    "flat_specificity": ("without\nthe tree", ".2f"),
}


def figures_of(subject: Any) -> dict[float, dict[str, Any]]:
    task = subject.task
    return figures_by_accuracy(task.calibrated.scores) if task.calibration() else {}


def draw_answers(sheet: Sheet, subject: Any) -> None:
    panel, figures = sheet.panel(subject.title), figures_of(subject)
    levels, rows = levels_in(figures), np.arange(len(figures))
    colours = [*map(tuple, colormaps["Blues"](np.linspace(0.9, 0.3, len(levels) - 1))), (0.85, 0.85, 0.85)]
    bars, start = panel.axes(0, 0, 5, ROW * len(rows), framed=True), np.zeros(len(rows))
    for name, colour in zip(levels, colours, strict=True):
        shares = np.array([100 * found[name] for found in figures.values()])
        drawn = bars.barh(rows, shares, 0.75, start, color=colour, edgecolor="white")
        labels = [f"{share:.0f}" if share >= 4 else "" for share in shares]
        bars.bar_label(drawn, labels, label_type="center", color="white" if colour[0] < 0.35 else INK)
        start += shares
    bars.set(xlim=(0, 100), ylim=(len(rows) - 0.5, -0.5), xlabel="% of the answers", ylabel="accuracy")
    bars.set_yticks(rows, [f"{accuracy:.0%}" for accuracy in figures])
    bars.spines[["top", "right"]].set_visible(False)

    table = panel.axes(5.1, 0, 0.8 * len(COLUMNS), ROW * len(rows))
    table.set(xlim=(-0.5, len(COLUMNS) - 0.5), ylim=bars.get_ylim())
    for column, (name, (title, form)) in enumerate(COLUMNS.items()):
        table.text(column, -0.5, title, ha="center", va="bottom", color=FAINT)
        for row, found in enumerate(figures.values()):
            text = "-" if found[name] is None else format(found[name], form)
            table.text(column, row, text, ha="center", va="center")
    sheet.legend(list(zip(levels.values(), colours, strict=True)))
    scores = subject.task.calibrated.scores
    samples = scores["calibration_samples"]
    panel.caption = (
        f"Cross-validated on {legible(scores['calibrated_on'], 80)} ({samples:,} samples). "
        "An answer is right if it is the true class or a group above it. Level 1 has the widest groups."
    )

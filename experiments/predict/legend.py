"""What the values and the colours of masks and label files stand for."""

import math
import textwrap
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from heads._support.atomic import writing
from lightning_modules.answers.decisions import UNSURE, Answering
from lightning_modules.prediction_files import write_table

LEGEND_TABLE, LEGEND_PICTURE = "legend.csv", "legend.png"


def write_legend_table(folder: Path, answering: Answering, values: np.ndarray, **more: Sequence[str]) -> None:
    """A row for each possible answer. ``values`` goes by node, and each of ``more`` columns by row."""
    rows = (
        [values[node], answering.names[node], *cells, " > ".join(answering.ancestors(node))]
        for node, *cells in zip(answering.possible, *more.values(), strict=True)
    )
    write_table(folder / LEGEND_TABLE, ["value", "class", *more, "ancestors"], rows)


def write_legend(folder: Path, answering: Answering, values: np.ndarray, colours: np.ndarray) -> None:
    """A table and a picture of every answer that is possible. ``values`` and ``colours`` go by node."""
    from matplotlib.figure import Figure  # Slow to import, and only this needs it.
    from matplotlib.patches import Patch

    from lightning_modules.pictures.fonts import add_fonts
    from lightning_modules.pictures.sheet import styled

    names, nodes, classes = answering.names, answering.possible, len(answering.tree.classes)
    codes = [f"#{colours[node].tobytes().hex()}" for node in nodes]
    write_legend_table(folder, answering, values, colour=codes)

    figure = Figure(dpi=150)
    swatches = [Patch(facecolor=code, edgecolor="0.3", label=str(i)) for i, code in enumerate(codes)]
    legend = figure.legend(handles=swatches, ncols=math.ceil((len(nodes) / 14) ** 0.5), frameon=False)
    for node, text in zip(nodes, legend.get_texts(), strict=True):
        group = " (group)" if node >= classes and names[node] != UNSURE else ""
        text.set(text=f"{values[node]}  {textwrap.shorten(names[node], 60)}{group}", parse_math=False)
    with styled(), writing(folder / LEGEND_PICTURE) as file:
        add_fonts(figure)
        figure.savefig(file, format="png", bbox_inches="tight")

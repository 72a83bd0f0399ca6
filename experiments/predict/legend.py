"""What the values and the colours of masks and label files stand for."""

import itertools
import math
import textwrap
from collections.abc import Container, Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from heads._support.atomic import writing
from lightning_modules.answers.decisions import UNSURE, Answering
from lightning_modules.prediction_files import write_table

LEGEND_TABLE, LEGEND_PICTURE = "legend.csv", "legend.png"


def file_values(
    answering: Answering, own: Iterable[int], coarse: Iterable[Any], taken: Container[int], start: int
) -> np.ndarray:
    """Each node's value in a file: the dataset's own for its labels, and an unused one for the rest.

    Args:
        own: The classes' values.
        coarse: Pairs of a group's node and its value, for the groups that were labels in training.
        taken: The values that other groups must avoid, as they count on from ``start``.
    """
    given, free = dict(coarse), (value for value in itertools.count(start) if value not in taken)
    groups = answering.possible[len(answering.tree.classes) :]
    listed = [*own, *(given[node] if node in given else next(free) for node in groups)]
    values = np.zeros(len(answering.names), np.min_scalar_type(max(listed)))
    values[answering.possible] = listed
    return values


def legend_rows(answering: Answering, values: np.ndarray, *columns: Sequence[str]) -> list[list[object]]:
    """The value, the name, any further ``columns`` and the ancestors of each possible answer."""
    return [
        [values[node], answering.names[node], *cells, " > ".join(answering.ancestors(node))]
        for node, *cells in zip(answering.possible, *columns, strict=True)
    ]


def write_legend(folder: Path, answering: Answering, values: np.ndarray, colours: np.ndarray) -> None:
    """A table and a picture of every answer that is possible. ``values`` and ``colours`` go by node."""
    from matplotlib.figure import Figure  # Slow to import, and only this needs it.
    from matplotlib.patches import Patch

    from lightning_modules.pictures.canvas import styled
    from lightning_modules.pictures.fonts import add_fonts

    names, nodes, classes = answering.names, answering.possible, len(answering.tree.classes)
    codes = [f"#{colours[node].tobytes().hex()}" for node in nodes]
    header = ["value", "class", "colour", "ancestors"]
    write_table(folder / LEGEND_TABLE, header, legend_rows(answering, values, codes))

    figure = Figure(dpi=150)
    swatches = [Patch(facecolor=code, edgecolor="0.3", label=str(i)) for i, code in enumerate(codes)]
    legend = figure.legend(handles=swatches, ncols=math.ceil((len(nodes) / 14) ** 0.5), frameon=False)
    for node, text in zip(nodes, legend.get_texts(), strict=True):
        group = " (group)" if node >= classes and names[node] != UNSURE else ""
        text.set(text=f"{values[node]}  {textwrap.shorten(names[node], 60)}{group}", parse_math=False)
    with styled(), writing(folder / LEGEND_PICTURE) as file:
        add_fonts(figure)
        figure.savefig(file, format="png", bbox_inches="tight")

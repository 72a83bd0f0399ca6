"""A report's plots: the first score against the dim, and the held-out scores against the steps."""

import textwrap
from collections.abc import Callable, Iterator
from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure

from experiments.reports.rows import Row
from experiments.reports.sections import HEAD, Section
from experiments.reports.wording import score_heading, unit
from heads._support.atomic import writing
from lightning_modules.pictures.canvas import styled
from lightning_modules.pictures.fonts import add_fonts


def save_plots(sections: list[Section], folder: Path) -> Iterator[Path]:
    """Write those that the sections have the scores for, and yield each file."""
    lined = [section for section in sections if section.lines]
    curved = [section for section in lined if any(map(_has_curve, section.rows))]
    if lined:
        yield from _save(lined, draw_dims, (8.5, 4.5), folder / "report")
    if curved:
        width = 2.2 + 2.6 * max(len(section.dims) for section in curved)
        yield from _save(curved, draw_steps, (width, 5.2), folder / "report-steps")


def draw_dims(section: Section, figure: SubFigure) -> None:
    axes, score, drawn = figure.subplots(), section.scores[0], {}
    for (label, rows), look in zip(section.lines.items(), _looks(section), strict=True):
        means, deviations, _ = zip(*(row.statistics(score) for row in rows.values()), strict=True)
        spread = [deviation or 0 for deviation in deviations]
        drawn[label] = axes.errorbar(list(rows), means, spread, capsize=2, **look)
    axes.set(xlabel="dim", ylabel=f"{score_heading(score, True)}, mean ± standard deviation")
    _log_ticks(axes, section.dims)
    _explain(figure, section.title(for_paper=True), drawn)


def draw_steps(section: Section, figure: SubFigure) -> None:
    points = [point for row in section.rows for result in row.results for point in result.curve]
    scores, drawn = [score for score in ("top1", "ahc") if all(score in point for point in points)], {}
    grid = figure.subplots(len(scores), len(section.dims), sharex="col", squeeze=False)
    for column, dim in zip(grid.T, section.dims, strict=True):
        ends = set()
        for (label, rows), look in zip(section.lines.items(), _looks(section), strict=True):
            for axes, score in zip(column, scores, strict=True):
                if dim in rows and _has_curve(rows[dim]):
                    steps, means = _mean_curve(rows[dim], score)
                    drawn[label] = axes.plot(steps, means, **look)[0]
                    ends.update(steps)
        for axes in column:
            _log_ticks(axes, sorted(ends)[:: 1 + len(ends) // 5])
        column[0].set_title(f"dim {dim}")
        column[-1].set_xlabel("Steps")
    for axes, score in zip(grid[:, 0], scores, strict=True):
        axes.set_ylabel(score_heading(score, True))
    _explain(figure, f"{section.title(for_paper=True)}: held-out training samples, mean over seeds", drawn)


def _has_curve(row: Row) -> bool:
    return all(result.curve for result in row.results)


def _mean_curve(row: Row, score: str) -> tuple[list[int], np.ndarray]:
    """A seed that has stopped keeps its last score, so that every point is a mean over the same seeds."""
    curves = [result.curve for result in row.results]
    steps = [point["step"] for point in max(curves, key=len)]
    values = [[curve[min(place, len(curve) - 1)][score] for place in range(len(steps))] for curve in curves]
    return steps, unit(score) * np.mean(values, 0)


def _looks(section: Section) -> Iterator[dict[str, Any]]:
    """A colour and a marker for each head, and a kind of line for each of its settings."""
    heads = [next(iter(rows.values()))[HEAD] for rows in section.lines.values()]
    others = [head for head in dict.fromkeys(heads) if head != section.baseline]
    palette = colormaps["tab10" if len(others) <= 10 else "tab20"]
    marks = zip(cycle(map(palette, range(palette.N))), cycle("sD^v<>PX"))
    of_head = {section.baseline: ("black", "o"), **dict(zip(others, marks, strict=False))}
    for place, head in enumerate(heads):
        (colour, marker), earlier = of_head[head], heads[:place].count(head)
        style = (0, (4, 1.5, *(1, 1.5) * (earlier - 1))) if earlier else "-"
        yield {"color": colour, "marker": marker, "ls": style, "ms": 3.5, "lw": 1.3}


def _log_ticks(axes: Axes, ticks: list[int]) -> None:
    axes.set_xscale("log")
    axes.set_xticks(ticks, [f"{tick:,}" for tick in ticks])
    axes.minorticks_off()
    axes.grid(alpha=0.25)


def _explain(figure: SubFigure, title: str, drawn: dict[str, Any]) -> None:
    figure.suptitle(textwrap.fill(title, int(12 * figure.get_figure(True).get_figwidth())), size=9)
    labels = [textwrap.fill(label, 45) for label in drawn]
    figure.legend(drawn.values(), labels, loc="outside right center", handlelength=3)


def _save(
    sections: list[Section], draw: Callable[[Section, SubFigure], None], size: tuple[float, float], stem: Path
) -> Iterator[Path]:
    with styled():
        figure = Figure((size[0], size[1] * len(sections)), layout="constrained")
        for section, part in zip(
            sections, figure.subfigures(len(sections), squeeze=False)[:, 0], strict=True
        ):
            draw(section, part)
        add_fonts(figure)
        for suffix in ("pdf", "png"):
            with writing(file := stem.with_suffix(f".{suffix}")) as opened:
                figure.savefig(opened, format=suffix, dpi=150)
            yield file

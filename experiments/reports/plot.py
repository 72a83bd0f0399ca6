"""The leading score against the dim, with one line for each setting."""

import textwrap
from collections import defaultdict
from itertools import cycle
from pathlib import Path

from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from experiments.reports import wording
from experiments.reports.rows import RATES, Row
from experiments.reports.sections import Section
from heads._support.atomic import writing
from lightning_modules.pictures.fonts import add_fonts
from lightning_modules.pictures.sheet import styled


def plot(sections: list[Section], files: list[Path]) -> bool:
    """A panel for each section with a score and a dim. Returns whether there was any."""
    shown = [section for section in sections if section.scores and lines(section)]
    if not shown:
        return False
    with styled():
        figure = Figure((8.5, 4.5 * len(shown)), layout="constrained")
        for section, axes in zip(shown, figure.subplots(len(shown), squeeze=False)[:, 0], strict=True):
            draw(section, axes)
        add_fonts(figure)
        for file in files:
            with writing(file) as opened:
                figure.savefig(opened, format=file.suffix[1:], dpi=150)
    return True


def draw(section: Section, axes: Axes) -> None:
    score, series = section.scores[0], lines(section)
    palette = colormaps["tab10" if len(series) <= 10 else "tab20"]
    styles = zip(cycle(range(palette.N)), cycle("osD^v<>PX"))
    drawn = []
    for rows, (colour, marker) in zip(series.values(), styles, strict=False):
        means, deviations, _ = zip(*(section.statistics(row, score) for row in rows), strict=True)
        is_baseline = rows[0]["model.head"] == section.baseline
        look = {"color": "black", "ls": "--", "zorder": 3} if is_baseline else {"color": palette(colour)}
        spread, dims = [deviation or 0 for deviation in deviations], [row["model.dim"] for row in rows]
        drawn.append(axes.errorbar(dims, means, spread, marker=marker, ms=4, lw=1.2, capsize=2, **look))
    dims = sorted({row["model.dim"] for rows in series.values() for row in rows})
    axes.set_xscale("log")
    axes.set_xticks(dims, list(map(str, dims)))
    axes.minorticks_off()
    axes.grid(alpha=0.25)
    axes.set(xlabel="dim", ylabel=f"{wording.score_heading(score)}, mean ± standard deviation")
    axes.set_title(textwrap.fill(wording.title(section), 80), loc="left", fontsize=9)
    labels = [textwrap.fill(label, 45) for label in series]
    axes.legend(drawn, labels, loc="upper left", bbox_to_anchor=(1, 1), frameon=False)


def lines(section: Section) -> dict[str, list[Row]]:
    """Rows by their label. Rates that were tuned for each dim do not break a line."""
    rows = [row for row in section.rows if row["model.dim"] and row.values(section.scores[0])]
    are_tuned = len({row.apart_from(*RATES) for row in rows}) == len(rows)
    series = defaultdict(list)
    texts = {
        option: wording.without_folders([row.text(option) for row in rows]) for option in section.varying
    }
    for place, row in enumerate(rows):
        marks = [
            f"{name}={texts[option][place]}"
            for option, name in section.varying.items()
            if option not in ("model.head", "model.dim", *(RATES if are_tuned else ())) and row.text(option)
        ]
        series[", ".join([texts["model.head"][place], *marks])].append(row)
    return series

"""A report: the sections of some runs, as tables and as a plot of the first score against the dim."""

import textwrap
from collections import defaultdict
from collections.abc import Sequence
from itertools import cycle
from pathlib import Path

from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from experiments.reports import tabulation
from experiments.reports.rows import CONTENTS, DATASET, RATES, Row, gather
from experiments.reports.sections import DIM, HEAD, Section
from experiments.reports.wording import score_heading, without_folders
from experiments.runs.folder import Run
from experiments.runs.planning import Planner
from heads._support.atomic import write, writing
from heads._support.errors import unknown
from lightning_modules.pictures.canvas import styled
from lightning_modules.pictures.fonts import add_fonts
from lightning_modules.prediction_files import write_table


class Report:
    """A section for each task and dataset among finished ``runs``.

    Args:
        scores: The scores to show; the first is plotted and compared. By default the usual ones.
        baseline: The head that every other is compared with, where the runs have it.
    """

    def __init__(self, runs: list[Run], scores: Sequence[str] = (), baseline: str | None = None) -> None:
        planner, groups = Planner(), defaultdict(list)
        for row in gather(runs, planner.defaults):
            groups[tuple(row[option] for option in (*DATASET, CONTENTS))].append(row)
        self.sections = [Section(rows, scores, baseline, planner) for rows in groups.values()]
        available = {score for section in self.sections for score in section.available}
        for score in scores:
            if score not in available:
                raise unknown("score", score, available)

    def __str__(self) -> str:
        return "\n\n".join(map(tabulation.as_text, self.sections))

    def save(self, folder: Path) -> list[Path]:
        """Write report.md, .csv and .tex, and the plot as report.pdf and .png. Returns the files."""
        files = [folder / f"report.{suffix}" for suffix in ("md", "tex", "csv", "pdf", "png")]
        records = [record for section in self.sections for record in tabulation.as_records(section)]
        header = list(dict.fromkeys(field for record in records for field in record))
        for file, render in zip(files, (tabulation.as_markdown, tabulation.as_latex), strict=False):
            write(file, "\n\n".join(map(render, self.sections)) + "\n")
        write_table(files[2], header, ([record.get(field) for field in header] for record in records))
        return files if plot(self.sections, files[3:]) else files[:3]

    def show(self, folder: Path) -> None:
        """Print the tables, after saving them."""
        try:
            files = self.save(folder)
            print(f"The report is {folder / 'report'}{', '.join(file.suffix for file in files)}\n")
        finally:
            print(self, flush=True)


def plot(sections: list[Section], files: list[Path]) -> bool:
    """A chart for each section with a score and a dim. Returns whether there was any."""
    if not (shown := [section for section in sections if section.scores and _lines(section)]):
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
    score, lines = section.scores[0], _lines(section)
    palette, drawn = colormaps["tab10" if len(lines) <= 10 else "tab20"], []
    for rows, colour, marker in zip(lines.values(), cycle(range(palette.N)), cycle("osD^v<>PX")):
        means, deviations, _ = zip(*(row.statistics(score) for row in rows), strict=True)
        is_baseline = rows[0][HEAD] == section.baseline
        look = {"color": "black", "ls": "--", "zorder": 3} if is_baseline else {"color": palette(colour)}
        spread, dims = [deviation or 0 for deviation in deviations], [row[DIM] for row in rows]
        drawn.append(axes.errorbar(dims, means, spread, marker=marker, ms=4, lw=1.2, capsize=2, **look))
    axes.set(xscale="log", xlabel="dim", ylabel=f"{score_heading(score, True)}, mean ± standard deviation")
    dims = sorted({row[DIM] for rows in lines.values() for row in rows})
    axes.set_xticks(dims, list(map(str, dims)))
    axes.minorticks_off()
    axes.grid(alpha=0.25)
    axes.set_title(textwrap.fill(section.title(for_paper=True), 80), loc="left", fontsize=9)
    labels = [textwrap.fill(label, 45) for label in lines]
    axes.legend(drawn, labels, loc="upper left", bbox_to_anchor=(1, 1), handlelength=2)


def _lines(section: Section) -> dict[str, list[Row]]:
    """Rows by their label. Rates that were tuned for each dim do not break a line."""
    rows = [row for row in section.rows if row[DIM] and row.values(section.scores[0])]
    are_tuned = len({row.apart_from(*RATES) for row in rows}) == len(rows)
    options = [option for option in section.varying if option not in (DIM, *(RATES if are_tuned else ()))]
    texts = {option: without_folders([row.text(option) for row in rows]) for option in options}
    lines = defaultdict(list)
    for place, row in enumerate(rows):
        marks = [f"{section.varying[key]}={texts[key][place]}" for key in options[1:] if row.text(key)]
        lines[", ".join([texts[HEAD][place], *marks])].append(row)
    return lines

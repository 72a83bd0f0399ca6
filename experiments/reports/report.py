"""A report: the sections of some runs, as tables and plots."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from experiments.reports import tabulation
from experiments.reports.plots import save_plots
from experiments.reports.rows import CONTENTS, DATASET, gather
from experiments.reports.sections import Section
from experiments.runs.folder import Run
from experiments.runs.planning import Planner
from heads._support.atomic import write
from heads._support.errors import unknown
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
        """Write report.md, .csv and .tex, and the plots as .pdf and .png. Returns the files."""
        files = [folder / f"report.{suffix}" for suffix in ("md", "tex", "csv")]
        records = [record for section in self.sections for record in tabulation.as_records(section)]
        header = list(dict.fromkeys(field for record in records for field in record))
        for file, render in zip(files, (tabulation.as_markdown, tabulation.as_latex), strict=False):
            write(file, "\n\n".join(map(render, self.sections)) + "\n")
        write_table(files[2], header, ([record.get(field) for field in header] for record in records))
        return [*files, *save_plots(self.sections, folder)]

    def show(self, folder: Path) -> None:
        """Print the tables, after saving them."""
        try:
            files = self.save(folder)
            print(f"The report is in {folder}: {', '.join(file.name for file in files)}\n")
        finally:
            print(self, flush=True)

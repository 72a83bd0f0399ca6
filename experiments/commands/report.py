"""Tabulate finished runs over their seeds, and plot the score against the dim."""

from pathlib import Path

from experiments.config.options import listed
from experiments.reports import Report
from experiments.reports.rows import find_runs
from experiments.runs.terminal import quiet


def main(
    runs: list[str],
    *,
    output: str = "runs",
    scores: str | list[str] | None = None,
    baseline: str | None = "euclidean",
) -> None:
    """Only runs that differ in nothing but the seed are averaged.

        horolab report runs/grid-photos runs/other* --output tables
        horolab report runs/grid-photos --scores [ahc,top1] --baseline horosphere

    Args:
        runs: Run folders, or folders that hold them.
        output: The folder of report.md, .csv, .tex, .pdf and .png.
        scores: Keys of metrics.json or probes' names, such as [ahc,top1]. The first is plotted and compared.
        baseline: The head that the others are compared with, or null.
    """
    with quiet():
        Report(find_runs(runs), listed(scores), baseline).show(Path(output).expanduser())

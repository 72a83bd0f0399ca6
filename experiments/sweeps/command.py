"""A sweep from its options to its report and exit status, as `horolab sweep` and `compare` run it."""

from contextlib import suppress
from pathlib import Path

from experiments.config.options import Config
from experiments.reports import Report
from experiments.runs.folder import Run
from experiments.runs.identity import folder_name
from experiments.runs.planning import Planner
from experiments.runs.record import first_places
from experiments.runs.terminal import is_first_rank, quiet, say
from experiments.sweeps.grid import Cell, Sweep
from experiments.sweeps.running import Sweeping
from heads._support.errors import InputError
from lightning_modules.callbacks.checkpointing import Interrupted


@quiet()
def sweep(
    grid: Sweep, name: str, options: Config, index: int | None, folder: str | None, jobs: int | None
) -> int:
    """Returns 0, or 1 if a run failed, or the status of the signal that stopped it."""
    cells = dict(enumerate(grid.cells(options)))
    if jobs is not None and jobs < 1:
        raise InputError(f"--jobs is {jobs}; it must be at least 1.")
    if index is not None and index not in cells:
        raise InputError(f"--index is {index}, but the cells are 0 to {len(cells) - 1}. --cells lists them.")
    data = cells[0].options.get("data.root")
    stem = Path(name).stem if Path(name).is_file() else name.replace("/", "-")
    place = Path(folder).expanduser() if folder else _default_folder(stem, data)
    if data and not (folder or place.exists()):
        place = _folder_before_renaming(stem, grid, cells[0]) or place
    sweeping = Sweeping(grid, cells if index is None else {index: cells[index]}, place, jobs)
    try:
        outcome = sweeping.run()
    except Interrupted as stop:
        say(f"Stopped by {stop}. The same command continues the sweep.")
        return stop.status
    if outcome.runs and index is None and is_first_rank():
        Report(outcome.runs, baseline=grid.baseline).show(place)
    say(*outcome.notes, *outcome.failures)
    return 1 if outcome.failures else 0


def _default_folder(stem: str, root: str | None) -> Path:
    return Path("runs", folder_name([stem, *([Path(root).resolve().name] if root else [])]))


def _folder_before_renaming(stem: str, grid: Sweep, cell: Cell) -> Path | None:
    """The default folder in which this sweep began on the same data under another name."""
    folders = sorted(Path("runs").glob(f"{folder_name([stem])}-*/*"))
    runs = [
        r for r in map(Run, folders) if r.folder.parent == _default_folder(stem, first_places(r).get("root"))
    ]
    if runs:
        with suppress(InputError):  # The sweep reports it.
            plan = (planner := Planner()).plan(grid.recipe, cell.options)
            began = (run for run in runs if planner.began(run, plan))
            return next((run.folder.parent for run in began), None)
    return None

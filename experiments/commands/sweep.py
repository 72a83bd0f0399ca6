"""Run a YAML grid of heads, dims, options and seeds, and report it."""

from typing import Any

from experiments.sweeps.command import sweep
from experiments.sweeps.grid import Sweep


def main(
    file: str,
    *,
    recipe: str | None = None,
    index: int | None = None,
    cells: bool = False,
    folder: str | None = None,
    jobs: int | None = None,
    **fit_options: Any,
) -> int:
    """Finished runs are skipped, stopped ones resume, and a failed one does not stop the others.

        horolab sweep grid.yaml --data.root photos
        horolab sweep grid.yaml --cells
        horolab sweep grid.yaml --index 7

    Any option of `horolab fit` may follow, and goes to every run.

    Args:
        file: A sweep file, or the name of a shipped one; `horolab recipes --sweeps true` lists those.
        recipe: Another recipe or config file than the sweep's own.
        index: Run only this cell, counted from 0, such as $SLURM_ARRAY_TASK_ID.
        cells: List the cells with their indices, and run nothing.
        folder: Where the runs and the report go. By default runs/NAME-DATA.
        jobs: Cells at a time. By default one, or one per core for a frozen backbone on the CPU.
    """
    grid = Sweep.read(file).with_recipe(recipe)
    if not cells:
        return sweep(grid, file, fit_options, index, folder, jobs)
    for number, cell in enumerate(grid.cells(fit_options)):
        print(f"{number}\t{cell} seed={','.join(map(str, cell.seeds))}")
    return 0

"""List the shipped recipes and sweeps, or print one."""

from experiments.config.parsing import naming_first
from experiments.config.recipes import RECIPE_SHELF, SWEEP_SHELF, find

PREPARE = naming_first


def main(name: str | None = None, sweeps: bool = False) -> None:
    """List the shipped recipes or sweeps, or print one to copy and edit.

    Args:
        name: The recipe or sweep to print, such as classify/quick.
        sweeps: List the sweeps.
    """
    shelf = SWEEP_SHELF if sweeps or name in SWEEP_SHELF.names() else RECIPE_SHELF
    if name is not None:
        print(find(name, shelf=shelf).read_text(encoding="utf-8"), end="")
        return
    width = max(map(len, shelf.names())) + 2
    for entry in shelf.names():
        print(f"{entry:<{width}}{shelf.summary(entry)}")

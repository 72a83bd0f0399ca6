"""List the shipped recipes and sweeps, or print one."""

from experiments.config.shelves import RECIPES, SWEEPS


def main(name: str | None = None, *, sweeps: bool = False) -> None:
    """List the shipped recipes or sweeps, or print one to copy and edit.

        horolab recipes
        horolab recipes classify/finetune > mine.yaml
        horolab recipes --sweeps

    Args:
        name: The recipe or sweep to print, such as classify/quick.
        sweeps: List the sweeps.
    """
    shelf = SWEEPS if sweeps or name in SWEEPS.names() else RECIPES
    if name is not None:
        print(shelf.find(name).read_text(encoding="utf-8"), end="")
        return
    width = max(map(len, shelf.names())) + 2
    for entry in shelf.names():
        summary = shelf.find(entry, shelf.folder).read_text(encoding="utf-8").splitlines()[0]
        print(f"{entry:<{width}}{summary.removeprefix('# ')}")

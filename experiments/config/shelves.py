"""The YAML files that ship with horolab, by name."""

from dataclasses import dataclass
from pathlib import Path

from heads._support.errors import InputError, unknown


@dataclass(frozen=True)
class Shelf:
    """The shipped files of one ``kind``."""

    kind: str
    folder: Path

    def names(self) -> list[str]:
        return sorted(map(self.name_of, self.folder.rglob("[!_]*.yaml")))

    def name_of(self, file: Path) -> str:
        return file.relative_to(self.folder).with_suffix("").as_posix()

    def find(self, name: str, beside: Path = Path()) -> Path:
        """The file that ``name`` is, or else the shipped one that it names."""
        for file in (beside / Path(name).expanduser(), self.folder / f"{name}.yaml"):
            if file.is_file():
                return file
        if Path(name).suffix:
            shipped = ", ".join(self.names())
            raise InputError(f"The file {beside / name} does not exist. The shipped {self.kind}s: {shipped}.")
        raise unknown(self.kind, name, self.names())


RECIPES = Shelf("recipe", Path(__file__).parents[1] / "recipes")
SWEEPS = Shelf("sweep", Path(__file__).parents[1] / "sweeps" / "shipped")

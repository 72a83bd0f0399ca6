"""Writing the two files of either kind of export, without harm to another model's."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from heads._support.atomic import explained
from heads._support.errors import InputError

MARK = "horolab_task"
"""The key, in an export's JSON file, by which a later export knows that it may replace the files."""


def usual_folder(checkpoint: Path) -> Path:
    is_in_run = checkpoint.parent.name == "checkpoints"
    return checkpoint.parents[1] / "export" if is_in_run else Path(f"{checkpoint.with_suffix('')}-export")


def exports_of(checkpoint: Path) -> list[Path]:
    """The folders of the ONNX exports in a checkpoint's run, or beside a checkpoint that lies elsewhere."""
    folder = usual_folder(checkpoint)
    found = (folder.parent if checkpoint.parent.name == "checkpoints" else folder).rglob("model.onnx")
    return sorted(file.parent for file in found)


def check_replaceable(folder: Path, weights: str, description: str) -> None:
    saved = folder / description
    ours = saved.is_file() and MARK.encode() in saved.read_bytes()
    if not ours and (saved.exists() or (folder / weights).exists()):
        raise InputError(f"{folder} holds another model's files, which stay. Choose another --output.")


@contextmanager
def staging(folder: Path, weights: str, description: str) -> Iterator[Path]:
    """A place to write these two files at. ``folder`` never holds one's weights and another's description."""
    with explained(folder):
        folder.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(".partial", dir=folder) as place:
            yield Path(place)
            (folder / weights).unlink(missing_ok=True)
            for name in (description, weights):
                Path(place, name).replace(folder / name)

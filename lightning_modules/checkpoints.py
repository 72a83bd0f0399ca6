"""The checkpoint format: Lightning's, holding only tensors and plain values, with a stamp of ours."""

import io
import logging
import os
import pickle
import zipfile
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch

from heads._support import plugins
from heads._support.atomic import write
from heads._support.errors import InputError, as_utf8
from lightning_modules import migrate

LAST, PREVIOUS = "last.ckpt", "previous.ckpt"
_FOLDER_BIT = 0x10
"""With it, PyTorch would leave a tensor unread. No checksum covers it."""


def stamp(checkpoint: dict[str, Any], task: Any) -> None:
    """Note the format, the task's name and, if it is not one of ours, its class."""
    checkpoint["horolab"] = {"format_version": migrate.FORMAT_VERSION, "task": task.name}
    if not type(task).__module__.startswith("lightning_modules."):
        checkpoint["horolab"]["class"] = plugins.name_of(type(task))


def check_storable(*modules: Any) -> None:
    """Refuse a hyper-parameter that would make the checkpoint unreadable, before anything is trained."""
    for module in modules:
        for option, value in module.hparams.items():
            try:
                torch.save(value, stored := io.BytesIO())
                torch.load(io.BytesIO(stored.getvalue()), weights_only=True)
            except (pickle.PickleError, AttributeError, TypeError):
                raise InputError(
                    f"The option {option} of {type(module).__name__} is {value!r:.80}, but a checkpoint "
                    "holds only plain values.\nTake it as text, a number, a list or a dict, and convert it "
                    "in the constructor."
                ) from None


def locate(path: str | Path) -> Path:
    """The checkpoint that ``path`` names: itself, or the last one of a run folder."""
    path = Path(path).expanduser()
    file = path / "checkpoints" / LAST if path.is_dir() else path
    if not file.is_file():
        raise InputError(f"There is no checkpoint at {file}.\nGive a .ckpt file or the folder of a run.")
    return file


def sent_in(path: str | Path) -> Path:
    """The folder that a checkpoint came in: its run's, or else the one that it lies in."""
    folder = locate(path).absolute().parent
    return folder.parent if folder.name == "checkpoints" else folder


def write_checkpoint(checkpoint: dict[str, Any], file: Path) -> None:
    torch.save(checkpoint, buffer := io.BytesIO())  # On a full disk, its own writer hides the cause.
    write(file, buffer.getbuffer())


def usable(path: str | Path) -> Path:
    """The file that ``read_checkpoint`` reads: the one that ``path`` names, unless that is damaged."""
    return _newest_whole(path)[0]


def read_checkpoint(path: str | Path, task: str | None = None) -> dict[str, Any]:
    """The contents of a checkpoint or a run's last one, which must be of ``task`` if that is given."""
    file, checkpoint = _newest_whole(path)
    if not isinstance(checkpoint, dict) or "horolab" not in checkpoint:
        raise InputError(
            f"{file} is a PyTorch file, but not a checkpoint that horolab wrote.\n"
            "Give the folder of a run, or the last.ckpt in it."
        )
    found = migrate.checkpoint(checkpoint, file)["horolab"]["task"]
    if task is not None and found != task:
        raise InputError(f"{file} is a checkpoint of the task {found!r}, but {task!r} is needed here.")
    return checkpoint


def is_whole(file: Path) -> bool:
    """Whether each part has the checksum that it was saved with, which ``torch.load`` ignores."""
    try:
        with zipfile.ZipFile(file) as archive:
            parts = archive.infolist()
            if any(part.external_attr & _FOLDER_BIT and part.file_size for part in parts):
                return False
            # torch.serialization.set_crc32_options can leave them all out.
            return not any(part.CRC for part in parts) or archive.testzip() is None
    except Exception:  # The reader raises whatever a damaged file leads it to.
        return False


def _newest_whole(path: str | Path) -> tuple[Path, Any]:
    file = locate(path)
    for source in (file, file.with_name(PREVIOUS)) if file.name == LAST else (file,):
        with suppress(RuntimeError, OSError, EOFError, ValueError, pickle.UnpicklingError):
            if is_whole(source):
                # Windows cannot replace a file that is mapped.
                can_map = os.name == "posix" and str(source) == as_utf8(str(source))
                contents = torch.load(source, map_location="cpu", weights_only=True, mmap=can_map)
                if source != file:
                    logging.getLogger("horolab").warning(f"{file} is damaged, so the older {source} is used.")
                return source, contents
    raise InputError(
        f"{file} cannot be read: it is cut short, damaged or not a horolab checkpoint.\n"
        "If it was copied, copy it again."
    )

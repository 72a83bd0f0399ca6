"""A folder of predictions: whose it is, and which of its files a later prediction may replace."""

import hashlib
import json
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from heads._support.atomic import explained, write
from heads._support.documents import read_json
from heads._support.errors import InputError
from lightning_modules.prediction_files import TABLE

RECEIPT = ".predictions.json"
"""It has a digest of the input's path and, for each result's name, the files below it or its own digest."""


def default_folder(source: str | Path) -> Path:
    """predictions/NAME, with as many of the input's parent folders in NAME as set it apart from others."""
    parts = Path(os.path.realpath(Path(source).expanduser())).parts[1:]
    names = ["-".join(parts[-count:]) for count in range(1, len(parts) + 1)]
    for folder in (Path("predictions", name) for name in names):
        if not folder.exists() or _receipt(folder).get("input") == known_as(source):
            return folder
    return Path("predictions", known_as(source))


@contextmanager
def replacing(folder: Path, source: Path, names: Sequence[str]) -> Iterator[None]:
    """Around writing the files and folders ``names``. It removes what an earlier prediction left in them."""
    results = _receipt(folder).get("results", {})
    for name in names:
        is_ours = name in results and (
            not isinstance(results[name], str) or results[name] == _digest(folder / name)
        )
        if (folder / name).exists() and not is_ours:
            raise InputError(
                f"{folder / name} is not from an earlier prediction, or was edited, so it stays.\n"
                "Move it, or choose another --output."
            )
    earlier = {file for name in names if isinstance(results.get(name), list) for file in results[name]}

    def note() -> None:
        write(folder / RECEIPT, json.dumps({"input": known_as(source), "results": results}))

    with explained(folder):
        folder.mkdir(parents=True, exist_ok=True)
        if any("." not in name for name in names):  # Folders fill slowly, and this process may be killed.
            early = (name for name in names if name != TABLE)  # That is written last, and may be edited.
            results |= {name: results[name] if isinstance(results.get(name), list) else [] for name in early}
            note()
        before = {name: _states(folder, name) for name in names}
        yield
        for name in names:
            now = _states(folder, name)
            for file in earlier.intersection(now):
                if now[file] == before[name].get(file):
                    (folder / file).unlink()
            written = [file for file in now if now[file] != before[name].get(file)]
            results[name] = _digest(folder / name) if (folder / name).is_file() else written
        note()


def _receipt(folder: Path) -> dict[str, Any]:
    with suppress(InputError):
        if isinstance(receipt := read_json(folder / RECEIPT), dict) and isinstance(
            receipt.get("results"), dict
        ):
            return receipt
    return {}


def known_as(source: str | Path) -> str:
    """Not the path itself, since the folder may be passed on."""
    return hashlib.sha256(os.fsencode(os.path.realpath(Path(source).expanduser()))).hexdigest()[:16]


def _digest(file: Path) -> str | None:
    with suppress(OSError), file.open("rb") as contents:
        return hashlib.file_digest(contents, "sha256").hexdigest()
    return None


def _states(folder: Path, name: str) -> dict[str, tuple[int, int]]:
    """What changes for each file below ``name`` when it is written again."""
    files = {file: file.stat() for file in (folder / name).rglob("*") if file.is_file()}
    return {
        file.relative_to(folder).as_posix(): (state.st_ino, state.st_mtime_ns)
        for file, state in files.items()
    }

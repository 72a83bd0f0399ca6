"""A run's small files, each with a compressed copy whose checksum tells which of the two is damaged."""

import gzip
import json
import logging
import zlib
from contextlib import suppress
from pathlib import Path
from typing import Any

from heads._support.atomic import write
from heads._support.documents import MAX_EXPORT_BYTES, parse_json, read_bytes
from heads._support.errors import InputError

_GZIP = 31


def backup_of(file: Path) -> Path:
    return file.parent / "backup" / f"{file.name}.gz"


def write_with_backup(file: Path, contents: bytes) -> None:
    """If someone has changed ``file``, what it held is kept beside the backup."""
    if has_changed(file):
        write(backup_of(file).with_suffix(".changed"), file.read_bytes())
    write(backup_of(file), zlib.compress(contents, wbits=_GZIP))
    write(file, contents)


def as_written(file: Path) -> bytes | None:
    """What ``write_with_backup`` was given, unless there is no whole backup."""
    with suppress(InputError, zlib.error):
        reader = zlib.decompressobj(_GZIP)
        contents = reader.decompress(read_bytes(backup_of(file), MAX_EXPORT_BYTES), MAX_EXPORT_BYTES)
        return contents if reader.eof else None
    return None


def read_with_backup(file: Path) -> bytes:
    if has_changed(file):
        logging.getLogger("horolab").warning(
            f"{file} has changed since the run wrote it, so {backup_of(file)} is read instead."
        )
    return as_written(file) or read_bytes(file, MAX_EXPORT_BYTES)


def stored_in(folder: Path, name: str, kind: type = dict) -> Any:
    """The contents of a JSON file that a run can do without, or None."""
    try:
        return read_json(folder / name, kind) if (folder / name).is_file() else None
    except InputError as error:
        logging.getLogger("horolab").warning(f"{error} It is left out.")
        return None


def read_json(file: Path, kind: type = dict) -> Any:
    """The lines of a .jsonl.gz file come as a list."""
    stored = read_with_backup(file)
    try:
        is_lines = file.name.endswith(".jsonl.gz")
        content = (
            list(map(json.loads, gzip.decompress(stored).splitlines()))
            if is_lines
            else parse_json(stored, file)
        )
    except (OSError, EOFError, zlib.error, json.JSONDecodeError, UnicodeDecodeError):
        raise InputError(f"{file} is damaged.") from None
    if not isinstance(content, kind):
        raise InputError(f"{file} is damaged: it holds {content!r:.40}.")
    return content


def write_json(file: Path, content: Any) -> None:
    write_with_backup(file, f"{json.dumps(content, indent=2, allow_nan=False)}\n".encode())


def restore(file: Path) -> None:
    if has_changed(file):
        write_with_backup(file, read_with_backup(file))


def has_changed(file: Path) -> bool:
    return file.is_file() and as_written(file) not in (None, read_bytes(file, MAX_EXPORT_BYTES))

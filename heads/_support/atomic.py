"""Writing a file or a folder so that a reader never finds half of it, and a failure is explained."""

import errno
import io
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

from heads._support.errors import InputError

REMEDY = "Make room there or allow writing, and repeat the command; or choose another folder."
_REFUSALS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS, errno.EACCES, errno.EPERM)


def write(path: Path, contents: str | bytes | memoryview) -> None:
    """Text is saved as UTF-8, with an escape for each byte of a file's name that is not."""
    with writing(path) as file:
        file.write(contents.encode(errors="backslashreplace") if isinstance(contents, str) else contents)


def write_picture(path: Path, picture: Any, **options: Any) -> None:
    """A PIL image, in the format that the name ends in."""
    buffer = io.BytesIO()
    buffer.name = path.name
    picture.save(buffer, **options)
    write(path, buffer.getbuffer())


@contextmanager
def writing(path: Path) -> Iterator[BinaryIO]:
    """An open file, which becomes ``path`` if the block succeeds."""
    with replacing(path) as partial, partial.open("wb") as file:
        yield file


@contextmanager
def replacing(path: Path, remedy: str = REMEDY) -> Iterator[Path]:
    """A path to write a file or a new folder at, which becomes ``path`` if the block succeeds.

    It lies beside ``path``, because only a rename within one file system is atomic. One writer at a time.
    """
    partial = path.parent / f"{path.name}.partial"
    with explained(path, remedy):
        path.parent.mkdir(parents=True, exist_ok=True)
        _remove(partial)  # A killed process may have left it.
        try:
            yield partial
            if partial.is_file():
                with partial.open("rb+") as file:
                    os.fsync(file.fileno())
            partial.replace(path)
        finally:
            _remove(partial)


@contextmanager
def explained(path: Path, remedy: str = REMEDY) -> Iterator[None]:
    """Turn a failure to write ``path`` into an ``InputError``. One that names some other file passes."""
    try:
        yield
    except OSError as error:
        file = Path(error.filename) if isinstance(error.filename, str | Path) else path
        if not (str(file.absolute()).startswith(str(path.absolute())) or path.is_relative_to(file)):
            raise
        raise InputError(f"Cannot write {path}: {error.strerror or error}.\n{remedy}") from error


def is_refusal(error: BaseException | None) -> bool:
    """Whether a disk is full or forbids what was tried, which is no bug."""
    return isinstance(error, OSError) and error.errno in _REFUSALS


@contextmanager
def refusals_explained(folder: object) -> Iterator[None]:
    """For the files that libraries write in ``folder`` by themselves."""
    try:
        yield
    except OSError as error:
        if not is_refusal(error):
            raise
        file = os.fsdecode(error.filename or str(folder))
        raise InputError(f"Cannot use {file}: {error.strerror}.\n{REMEDY}") from error


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        with suppress(OSError):  # A read-only disk refuses this even for a file that is not there.
            path.unlink()

"""A dataset as one list, in terms that moving or copying the dataset does not change."""

import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np

from datamodules.rows import as_keys, cached_rows
from heads._support.errors import InputError

CHUNK = 32
"""Files a thread takes at a time: handing out small ones singly costs more than reading them."""


class Item(NamedTuple):
    """One sample.

    Attributes:
        file: Its name below the dataset's folder.
        label: The name of its class or coarse label, or the digest of its file of labels. Empty for none.
        split: How it is used: train, val, calibration (held out, then trained on), unlabelled or unused.
        group: What it is held out together with, if anything.
        digest: Of its contents.
        size: Its file's bytes.
    """

    file: str
    label: str
    split: str
    group: str = ""
    digest: str = ""
    size: int = 0


def file_items(
    names: Sequence[str], split: str, files: Sequence[Path], label_files: Sequence[Path | None]
) -> Iterator[Item]:
    """The items of one split whose samples have a file of labels each."""
    of_labels = iter(file_digests([file for file in label_files if file]))
    labels = (next(of_labels).hex() if file else "" for file in label_files)
    digests = (digest.hex() for digest in file_digests(files))
    count = len(names)
    return map(Item, names, labels, [split] * count, [""] * count, digests, file_sizes(files))


def file_digests(paths: Sequence[str | Path]) -> np.ndarray:
    """``as_keys`` of the files' contents. A file is read only if its ``file_state`` is new."""

    def read(rows: np.ndarray) -> np.ndarray:
        with _reading():
            return as_keys(Path(paths[row]).read_bytes() for row in rows)

    def compute(rows: np.ndarray) -> Iterator[np.ndarray]:
        with ThreadPoolExecutor() as pool:
            yield from pool.map(read, np.split(rows, range(CHUNK, len(rows), CHUNK)))

    with _reading():
        keys = as_keys(map(file_state, paths))
    return cached_rows("digests", keys, compute)[:] if len(keys) else keys


def file_sizes(paths: Sequence[str | Path]) -> list[int]:
    with _reading():
        return list(map(os.path.getsize, paths))


def file_state(path: str | Path) -> bytes:
    """What changes when a file is edited or replaced, even by one of the same size and date."""
    state = os.stat(path)  # noqa: PTH116 (a million Path objects are slow)
    times = f"{state.st_mtime_ns} {state.st_ctime_ns}"
    return os.fsencode(f"{os.path.abspath(path)}\0{state.st_size} {times} {state.st_ino}")  # noqa: PTH100


@contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot read {error.filename}: {error.strerror}.") from error

"""Cached rows of numbers, one for each key: the digests of files, and what a network makes of images."""

import glob
import hashlib
import math
import os
import shutil
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np
from filelock import FileLock

from datamodules.cache import REMEDY, cache_root, cached, survives_check
from heads._support.atomic import explained
from heads._support.errors import InputError

CACHE_GB = 20.0
"""The most that all rows take, unless HOROLAB_CACHE_GB says otherwise."""
PART_BYTES = 2**27
"""Rows are saved in parts of about this size, so that an interrupted computation loses little."""
IN_USE = 3600
"""For so many seconds after a part was read, a running command may still need it."""


def as_keys(contents: Iterable[bytes]) -> np.ndarray:
    """A 16-byte digest of each."""
    return np.array([hashlib.sha256(content).digest()[:16] for content in contents], "S16")


class Rows:
    """An array that stays on the disk. Indexing it with an array or a slice reads those rows."""

    def __init__(self, parts: list[Path], part_of: np.ndarray, places: np.ndarray) -> None:
        self._parts, self._part_of, self._places = parts, part_of, places
        first = np.load(parts[0] / "rows.npy", mmap_mode="r")
        self.shape, self.dtype = (len(places), *first.shape[1:]), first.dtype

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, index: np.ndarray | slice) -> np.ndarray:
        part_of, places = self._part_of[index], self._places[index]
        rows = np.empty((len(places), *self.shape[1:]), self.dtype)
        for number in np.unique(part_of):
            # A mapping that stayed open would count every page that was ever read as the process's memory.
            stored = np.load(_used(self._parts[number]) / "rows.npy", mmap_mode="r")
            rows[part_of == number] = stored[places[part_of == number]]
        return rows

    def in_memory_if_small(self) -> "Rows | np.ndarray":
        """For many reads."""
        return self[:] if math.prod(self.shape) * self.dtype.itemsize <= 2 * PART_BYTES else self


def cached_rows(name: str, keys: np.ndarray, compute: Callable[[np.ndarray], Iterable[np.ndarray]]) -> Rows:
    """The row of each of ``keys`` in the cache ``name``, to which a call adds only the rows that it lacks.

    Args:
        compute: Given the places in ``keys`` whose rows are missing, it yields those rows in batches.
    """
    folder, parts = cache_root() / name, list[Path]()
    part_of, places = np.full(len(keys), -1), np.zeros(len(keys), np.int64)

    def look_up() -> np.ndarray:
        """It starts with the parts that were used last, and stops when nothing is missing."""
        for part in _by_use(folder.glob("*.part")):
            if not len(missing := np.flatnonzero(part_of < 0)):
                break
            if part not in parts and survives_check(part, "keys.npy"):
                found = _find(np.load(part / "keys.npy"), keys[missing])
                if (is_here := found >= 0).any() and survives_check(part, "rows.npy"):
                    part_of[missing[is_here]], places[missing[is_here]] = len(parts), found[is_here]
                    parts.append(_used(part))
        return np.flatnonzero(part_of < 0)

    if len(look_up()):
        with explained(folder, REMEDY):
            folder.mkdir(parents=True, exist_ok=True)
            lock = FileLock(f"{folder}.lock").acquire()
        with lock:
            if len(missing := look_up()):  # Another rank may have computed them by now.
                _save(name, keys[missing], compute(missing))
        if len(look_up()):
            raise ValueError(f"Too few rows were computed for {folder}.")
        _trim()
    return Rows(parts, part_of, places)


def room() -> float:
    """The bytes that all rows may take."""
    try:
        return 1e9 * float(given := os.environ.get("HOROLAB_CACHE_GB") or CACHE_GB)
    except ValueError:
        raise InputError(f"HOROLAB_CACHE_GB is {given!r}; it must be a number, such as 50.") from None


def _save(name: str, keys: np.ndarray, batches: Iterable[np.ndarray]) -> None:
    for rows in _joined(batches):
        own, keys = keys[: len(rows)], keys[len(rows) :]

        def build(folder: Path, own: np.ndarray = own, rows: np.ndarray = rows) -> None:
            np.save(folder / "keys.npy", own)
            np.save(folder / "rows.npy", rows)

        cached(f"{name}/{hashlib.sha256(own.tobytes()).hexdigest()[:32]}.part", build)


def _joined(batches: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
    waiting, size = [], 0
    for batch in batches:
        waiting.append(batch)
        if (size := size + batch.nbytes) >= PART_BYTES:
            yield np.concatenate(waiting)
            waiting, size = [], 0
    if waiting:
        yield np.concatenate(waiting)


def _find(stored: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """The place of each key among the ``stored`` ones, or -1."""
    order = stored.argsort()
    places = order[stored.searchsorted(keys, sorter=order).clip(max=len(stored) - 1)]
    return np.where(stored[places] == keys, places, -1)


def _used(part: Path) -> Path:
    with suppress(OSError):  # A cache that cannot be written is still read.
        os.utime(part)
    return part


def _by_use(parts: Iterable[Path]) -> dict[Path, float]:
    """When each was last used, the latest first."""
    times = {}
    for part in parts:
        with suppress(OSError):  # Another process may be dropping it.
            times[part] = part.stat().st_mtime
    return dict(sorted(times.items(), key=lambda item: -item[1]))


def _trim() -> None:
    """Drop the parts that were used longest ago, until the rest have room."""
    left, root = room(), cache_root()
    # Unlike Path.glob, this passes over a folder that another process renames meanwhile.
    found = [name for depth in (1, 2) for name in glob.glob("*/" * depth + "*.part", root_dir=root)]  # noqa: PTH207
    for part, used in _by_use(root / name for name in found).items():
        with suppress(OSError):
            left -= sum(file.stat().st_size for file in part.iterdir())
            if left < 0 and time.time() - used > IN_USE:
                shutil.rmtree(part)
                Path(f"{part}.lock").unlink()

"""The user's cache folder, for what is derived from data. Dataset folders are never written to."""

import hashlib
import json
import logging
import os
import shutil
import zlib
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np
from filelock import FileLock
from platformdirs import user_cache_path

from heads._support.atomic import explained, replacing
from heads._support.documents import read_json

CHECKSUMS = ".checksums.json"
REMEDY = "Set HOROLAB_CACHE to a folder that can be written and has room."


def cached(name: str, build: Callable[[Path], None]) -> Path:
    """The cache's folder ``name``, which ``build`` fills once however many processes ask at a time.

    It is built again if a file is damaged. ``HOROLAB_CACHE`` moves the cache. ``name`` must change
    whenever the contents would.
    """
    folder = Path(os.environ.get("HOROLAB_CACHE") or user_cache_path("horolab")) / name
    if not _survives_check(folder):
        with explained(folder, REMEDY):
            folder.parent.mkdir(parents=True, exist_ok=True)
            with FileLock(f"{folder}.lock"):
                if not folder.is_dir():
                    with replacing(folder, REMEDY) as partial:
                        partial.mkdir()
                        build(partial)
                        files = (file for file in partial.rglob("*") if file.is_file())
                        sums = {file.relative_to(partial).as_posix(): _checksum(file) for file in files}
                        (partial / CHECKSUMS).write_text(json.dumps(sums))
    return folder


def as_keys(contents: Iterable[bytes]) -> np.ndarray:
    """A 16-byte digest of each."""
    return np.array([hashlib.sha256(content).digest()[:16] for content in contents], "S16")


def cached_rows(
    name: str, keys: np.ndarray, compute: Callable[[np.ndarray], Iterable[np.ndarray]]
) -> np.ndarray:
    """The row of each of ``keys`` in the cache ``name``, to which a call adds only the rows that it lacks.

    Args:
        compute: Given the places in ``keys`` whose rows are missing, it yields those rows in batches.
    """
    # Each call that computed rows left them in a folder of their own, which never changes.
    parts, found = [], []
    for part in sorted(cached(name, lambda folder: None).glob("*.part")):
        is_needed = _survives_check(part, "keys.npy") and ((places := _find(part, keys)) >= 0).any()
        if is_needed and _survives_check(part, "rows.npy"):
            parts.append(part)
            found.append(places)
    missing = np.flatnonzero(np.max([np.full(len(keys), -1), *found], axis=0) < 0)
    if len(missing):

        def build(folder: Path) -> None:
            _write(folder / "rows.npy", len(missing), compute(missing))
            np.save(folder / "keys.npy", keys[missing])

        parts.append(cached(f"{name}/{hashlib.sha256(keys[missing].tobytes()).hexdigest()[:32]}.part", build))
        found.append(_find(parts[-1], keys))

    rows = None
    for part, places in zip(parts, found, strict=True):
        stored = np.load(part / "rows.npy", mmap_mode="c")
        if np.array_equal(places, np.arange(len(stored))):
            return stored  # The usual case stays mapped, so that ranks share its memory.
        rows = np.empty((len(keys), *stored.shape[1:]), stored.dtype) if rows is None else rows
        rows[places >= 0] = stored[places[places >= 0]]
    assert rows is not None, "Without keys, the shape of a row is unknown."
    return rows


def _survives_check(folder: Path, *files: str) -> bool:
    """Whether a cached folder is there with all its files whole, or with these. A damaged one is removed."""
    with explained(folder, REMEDY):
        if _damaged(folder, files):
            with FileLock(f"{folder}.lock"):
                if file := _damaged(folder, files):  # Another process may have built it again by now.
                    fault = "damaged" if file.exists() else "missing"
                    logging.getLogger("horolab").warning(f"{file} is {fault}, so its cache is made again.")
                    shutil.rmtree(folder)
        return folder.is_dir()


def _damaged(folder: Path, files: tuple[str, ...]) -> Path | None:
    if not folder.is_dir():
        return None
    try:
        sums = read_json(file := folder / CHECKSUMS)
        for name in files or sums:
            if _checksum(file := folder / name) != sums[name]:
                return file
    except (OSError, ValueError, LookupError, TypeError):
        return file
    return None


def _checksum(path: Path) -> int:
    checksum = 0
    with path.open("rb") as file:
        while block := file.read(2**20):
            checksum = zlib.crc32(block, checksum)
    return checksum


def _find(part: Path, keys: np.ndarray) -> np.ndarray:
    """The place of each key in that part, or -1."""
    stored = np.load(part / "keys.npy")
    if np.array_equal(stored, keys):
        return np.arange(len(keys))
    order = stored.argsort()
    places = order[stored.searchsorted(keys, sorter=order).clip(max=len(stored) - 1)]
    return np.where(stored[places] == keys, places, -1)


def _write(path: Path, count: int, batches: Iterable[np.ndarray]) -> None:
    """One array of ``count`` rows, without holding it in memory."""
    with path.open("wb") as file:
        for number, batch in enumerate(batches):
            if number == 0:
                header = np.lib.format.header_data_from_array_1_0(batch)
                header |= {"shape": (count, *batch.shape[1:]), "fortran_order": False}
                np.lib.format.write_array_header_1_0(file, header)
            file.write(batch.tobytes())
    np.load(path, mmap_mode="r")  # Fails on a short file, before it is kept.

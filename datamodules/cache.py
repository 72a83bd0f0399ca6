"""The user's cache folder, for what is derived from data. Dataset folders are never written to."""

import json
import logging
import os
import shutil
import zlib
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path

from heads._support.atomic import explained, replacing
from heads._support.documents import read_json

CHECKSUMS = ".checksums.json"
REMEDY = "Set HOROLAB_CACHE to a folder that can be written and has room."


def cache_root() -> Path:
    return Path(os.environ.get("HOROLAB_CACHE") or user_cache_path("horolab"))


def cached(name: str, build: Callable[[Path], None]) -> Path:
    """The cache's folder ``name``, which ``build`` fills once however many processes ask at a time.

    It is built again if a file is damaged. ``HOROLAB_CACHE`` moves the cache. ``name`` must change
    whenever the contents would.
    """
    folder = cache_root() / name
    if not survives_check(folder):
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


def survives_check(folder: Path, *files: str) -> bool:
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

"""Reading every file once before training, so that a bad one cannot end a run hours in."""

import hashlib
import logging
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import chain, compress
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from datamodules.cache import cached
from datamodules.images.decoding import DamagedError
from datamodules.images.reading import AS_STORED, FOURTH_BAND, Decoding, Facts, image_facts
from datamodules.inventory import CHUNK, file_state
from datamodules.loaders import MOST_WORKERS, usable_cores
from heads._support.errors import InputError, fitting_in_memory, some

SLOW_BYTES = 200e6
REPORTED, LISTED = 3, 20
READING_VERSION = 3
"""Part of every cached check's name. Raise it when the same file would give another result."""
log = logging.getLogger("horolab")


def check_images(paths: Sequence[Path], decoding: Decoding = AS_STORED) -> np.ndarray:
    """Check all of a dataset's images, and give their heights and widths (N, 2).

    One image cannot show whether it is dark or on a narrower scale, or whether its fourth band is alpha.
    All of them together can.
    """

    def inspect(path: Path) -> Facts:
        with suppress(DamagedError):
            return image_facts(path, decoding=decoding)
        return Facts(0, 0)

    key = f"images {decoding.preprocessing} {Image.MAX_IMAGE_PIXELS}"
    facts = scan([(path,) for path in paths], inspect, key).reshape(-1, 4)
    brightest, veiled = facts[:, 2], facts[:, 3] > 0
    if decoding.bands is None and veiled.any():
        names = some(compress(paths, veiled))
        _doubt(f"Most pixels are partly transparent in {names}, by their alpha band.\n{FOURTH_BAND}", veiled)
    if decoding.white_level is None and 0 < (top := int(brightest.max(initial=0))) < 2**14:
        deep, bits = brightest >= 0, max(top.bit_length() + top.bit_length() % 2, 8)
        # With 14 bits the pictures are dim but usable, unless they show a sensor's limit.
        _doubt(
            f"No value is above {top} in the 16-bit images ({some(compress(paths, deep), 1)}), so they are "
            f"nearly black.\nFor {bits}-bit data, give --data.white_level {2**bits - 1}. If they are "
            "meant to be dark, give --data.white_level 65535.",
            deep & (bits <= 12 or top == 2**14 - 1),
        )
    if damaged := list(compress(paths, facts[:, 0] == 0)):
        try:
            image_facts(damaged[0], decoding=decoding)
        except DamagedError as error:
            others = f"\nAlso damaged: {some(damaged[1:], LISTED)}." if damaged[1:] else ""
            raise DamagedError(f"{error}{others}", damaged) from None
    return facts[:, :2]


def _doubt(message: str, affected: np.ndarray) -> None:
    """What holds for most images is how the dataset was saved, and stops the run. A few may be as meant."""
    if affected.mean() > 0.5:
        raise InputError(message)
    log.warning(message)


def scan(groups: Sequence[Sequence[Path]], inspect: Callable[..., ArrayLike], key: str) -> np.ndarray:
    """One row ``inspect(*group)`` a group of files, remembered until a file or ``key`` changes.

    ``inspect`` raises an InputError for a bad file. The first few bad files are reported together.
    """
    files = list(chain.from_iterable(groups))
    digest = hashlib.sha256(f"{READING_VERSION} {key} {len(files)}".encode())
    for path in files:
        with suppress(OSError):  # `inspect` words the error for a missing file.
            digest.update(file_state(path))

    def inspect_chunk(start: int) -> list[ArrayLike | InputError]:
        results: list[ArrayLike | InputError] = []
        for group in groups[start : start + CHUNK]:
            try:
                with fitting_in_memory(group[0]):
                    results.append(inspect(*group))
            except InputError as error:
                results.append(error)
        return results

    def build(folder: Path) -> None:
        if is_slow := sum(path.stat().st_size for path in files if path.is_file()) > SLOW_BYTES:
            log.warning(f"Checking {len(groups):,} files; later runs skip this.")
        rows, problems = [], []
        # Small images keep threads waiting for the interpreter; large ones are decoded outside it.
        threads = min(usable_cores(), MOST_WORKERS) if is_slow else 1
        with ThreadPoolExecutor(threads) as pool:
            for result in chain.from_iterable(pool.map(inspect_chunk, range(0, len(groups), CHUNK))):
                if isinstance(result, InputError):
                    problems.append(str(result))
                else:
                    rows.append(result)
                if len(problems) > REPORTED:
                    pool.shutdown(cancel_futures=True)
                    break
        if problems:
            others = [f"Also: {problem.splitlines()[0]}" for problem in problems[1:REPORTED]]
            more = ["More files have problems."] if len(problems) > REPORTED else []
            raise InputError("\n".join([problems[0], *others, *more]))
        np.save(folder / "rows.npy", np.array(rows))

    return np.load(cached(f"checks/{digest.hexdigest()[:32]}", build) / "rows.npy")

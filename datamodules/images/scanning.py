"""Reading every file once before training, so that a bad one cannot end a run hours in."""

import hashlib
import logging
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import chain
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from datamodules.base import MOST_WORKERS, usable_cores
from datamodules.cache import cached
from heads.errors import InputError

CHUNK = 32
"""Files a thread takes at a time: handing out small images singly costs more than reading them."""
SLOW_BYTES = 200e6
REPORTED = 3


def scan(groups: Sequence[Sequence[Path]], inspect: Callable[..., ArrayLike], key: str) -> np.ndarray:
    """One row ``inspect(*group)`` a group of files, remembered until a file or ``key`` changes.

    ``inspect`` raises an InputError for a bad file. The first few bad files are reported together.
    """
    digest, total_bytes = hashlib.sha256(key.encode()), 0
    for path in (path for group in groups for path in group):
        with suppress(OSError):  # `inspect` words the error for a missing file.
            status = path.stat()
            digest.update(f"{status.st_size} {status.st_mtime_ns} ".encode())
            total_bytes += status.st_size
        digest.update(os.fsencode(path.absolute()) + b"\0")

    def inspect_chunk(start: int) -> list[ArrayLike | InputError]:
        results: list[ArrayLike | InputError] = []
        for group in groups[start : start + CHUNK]:
            try:
                results.append(inspect(*group))
            except InputError as error:
                results.append(error)
        return results

    def build(folder: Path) -> None:
        if total_bytes > SLOW_BYTES:
            logging.getLogger("horolab").warning(f"Checking {len(groups):,} images; later runs skip this.")
        rows, problems = [], []
        # Small images keep threads waiting for the interpreter; large ones are decoded outside it.
        threads = min(usable_cores(), MOST_WORKERS) if total_bytes > SLOW_BYTES else 1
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

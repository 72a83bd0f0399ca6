"""What a command prints while it works: horolab's own lines, from the first rank."""

import logging
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from lightning.pytorch.utilities import disable_possible_user_warnings, rank_zero_only

from heads._support.errors import as_utf8
from lightning_modules.callbacks.progress import Meter

T = TypeVar("T")


def say(*lines: str | None) -> None:
    if is_first_rank():
        for line in filter(None, lines):
            print(f"{as_utf8(line)}\n", end="", flush=True)  # In one write, since a sweep's threads print.


def is_first_rank() -> bool:
    """Known from the launcher's environment, before a Trainer exists."""
    return rank_zero_only.rank == 0  # type: ignore[attr-defined]


@contextmanager
def quiet() -> Iterator[None]:
    """Leave the terminal to horolab's own lines, from the first rank, until the block ends."""
    levels = {log: log.level for log in map(logging.getLogger, ("lightning.pytorch", "lightning.fabric"))}
    ours = logging.getLogger("horolab")
    disabled = ours.disabled
    try:
        with warnings.catch_warnings():
            for log in levels:
                log.setLevel(logging.WARNING)
            ours.disabled = not is_first_rank()
            # Lightning's hints are about workers, logging intervals and resuming, all settled here.
            disable_possible_user_warnings()
            for message in (
                ".*treespec, LeafSpec",
                "Total length of `list`",
                # Autograd gives each gradient its parameter's layout. DDP also compares dimensions of size 1.
                "Grad strides do not match bucket view strides",
            ):
                warnings.filterwarnings("ignore", message)
            yield
    finally:
        ours.disabled = disabled
        for log, level in levels.items():
            log.setLevel(level)


def with_progress(items: Iterable[T], total: int, title: str) -> Iterator[T]:
    """``items``, with their progress shown on standard error."""
    meter = Meter(total, title=title)
    try:
        for done, item in enumerate(items, 1):
            yield item
            meter.show(done, f"{title}: {done / total:.0%}")
    finally:
        meter.close()

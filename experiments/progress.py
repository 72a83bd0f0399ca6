"""A line of progress for work that happens outside a Trainer."""

import sys
import time
from collections.abc import Iterable, Iterator
from datetime import timedelta
from typing import TypeVar

T = TypeVar("T")


def with_progress(items: Iterable[T], total: int, title: str) -> Iterator[T]:
    """``items``, under a line that a terminal redraws and a log file gets again twice a minute."""
    pause, end = (0.2, "\033[K\r") if sys.stderr.isatty() else (30, "\n")
    started = shown = time.monotonic()
    print(title, end=end, file=sys.stderr, flush=True)
    for done, item in enumerate(items, 1):
        yield item
        if (now := time.monotonic()) - shown >= pause:
            shown, left = now, timedelta(seconds=round((now - started) * (total / done - 1)))
            print(f"{title}: {done / total:.0%}, {left} left", end=end, file=sys.stderr, flush=True)
    print(end=end.strip("\n"), file=sys.stderr, flush=True)

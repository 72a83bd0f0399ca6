"""Time, peak memory and tables, for every benchmark."""

import gc
import io
import itertools
import multiprocessing
import os
import re
import statistics
import sys
import time
from collections.abc import Callable, Hashable, Iterable, Mapping
from concurrent.futures import ProcessPoolExecutor
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any, TypeVar
from unittest.mock import patch

import torch
from tabulate import tabulate

Name = TypeVar("Name", bound=Hashable)
Result = TypeVar("Result")
Step = Callable[[], object]
Row = dict[str, Any]
CPU = torch.device("cpu")
MIB, GIB = 2**20, 2**30


def clock(device: torch.device) -> float:
    """The time at which ``device`` has done all that it was asked to."""
    if device.type == "cuda":
        torch.cuda.synchronize(device)
    return time.perf_counter()


def timed(
    steps: Mapping[Name, Step],
    device: torch.device,
    repeats: int = 7,
    warmup: int = 1,
    average: Callable[[list[float]], float] = statistics.median,
) -> dict[Name, float]:
    """Each step's average seconds. The steps take turns, so that a busy spell slows them all alike."""
    times: dict[Name, list[float]] = {name: [] for name in steps}
    for _ in range(warmup + repeats):
        for name, step in steps.items():
            start = clock(device)
            step()
            times[name].append(clock(device) - start)
    return {name: average(seconds[warmup:]) for name, seconds in times.items()}


def peak_bytes(step: Step, device: torch.device) -> int:
    """The most memory that PyTorch holds during ``step``, beyond what it held before, on CPU or CUDA.

    Let the step drop its own gradients: memory that it frees from earlier calls may hide as much of its own.
    """
    gc.collect()
    if device.type == "cuda":
        torch.cuda.synchronize(device)  # This also starts CUDA, which the next call does not.
        torch.cuda.reset_peak_memory_stats(device)
        before = torch.cuda.memory_allocated(device)
        step()
        return torch.cuda.max_memory_allocated(device) - before
    with profiler(profile_memory=True) as profile:
        step()
    events = [event for event in profile.kineto_results.events() if event.name() == "[memory]"]
    events.sort(key=lambda event: event.start_ns())
    return max(itertools.accumulate((event.nbytes() for event in events), initial=0))


def profiler(**options: Any) -> Any:
    os.environ.setdefault("KINETO_LOG_LEVEL", "6")  # Above its highest level, it logs no start or stop.
    return torch.autograd.profiler.profile(**options)


def in_fresh_process(work: Callable[[], Result], **environment: str) -> tuple[Result, float]:
    """What ``work`` returns in a new interpreter with these variables, and that process's `resident_peak`."""
    spawning = multiprocessing.get_context("spawn")
    # A worker that waited for a further task would outlive this process if that were killed.
    with patch.dict(os.environ, environment), ProcessPoolExecutor(1, spawning, max_tasks_per_child=1) as pool:
        outcome = pool.submit(_with_peak, work)
    return outcome.result()


def _with_peak(work: Callable[[], Result]) -> tuple[Result, float]:
    with redirect_stdout(io.StringIO()):
        return work(), resident_peak()


def resident_peak() -> float:
    """The most bytes that this process has held in memory, its libraries included. NaN outside Linux."""
    # Not getrusage, whose figure starts from the peak of the process that started this one.
    if sys.platform != "linux":
        return float("nan")
    return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def print_table(title: str, rows: Iterable[Row]) -> None:
    """Print rows of cells by column in Markdown, ready for the docs."""

    def shown(cell: object) -> object:
        return f"{cell:{',.0f' if cell >= 1000 else '.4g'}}" if isinstance(cell, int | float) else cell

    cells = [{column: shown(cell) for column, cell in row.items()} for row in rows]
    print(title, tabulate(cells, "keys", "github", disable_numparse=True), sep="\n\n", end="\n\n", flush=True)


def print_comparison(title: str, figures: Mapping[str, Mapping[str, float]]) -> None:
    """Print figures, given by unit and then by contender, each also over that of the first contender."""
    rows: dict[str, Row] = {}
    for unit, values in figures.items():
        first = next(iter(values.values()))
        for name, value in values.items():
            rows.setdefault(name, {"": name}).update({unit: value, f"{unit}, × the first": value / first})
    print_table(title, rows.values())


def print_costs(title: str, steps: Mapping[str, Step], device: torch.device, repeats: int = 7) -> None:
    """Compare the steps' time and memory."""
    seconds = timed(steps, device, repeats)
    memory = {name: peak_bytes(step, device) / MIB for name, step in steps.items()}
    print_comparison(title, {"Seconds": seconds, "Peak MiB": memory})

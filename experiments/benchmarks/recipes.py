"""A whole training step of each ``paper`` recipe, with each kind of head and each sparse engine."""

import math
import statistics
import time
import traceback
from collections.abc import Generator, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice, repeat
from typing import Any

import torch
from lightning.pytorch.utilities import move_data_to_device

from datamodules import DataModule
from datamodules.base import spare_cores
from experiments.benchmarks import _paper
from experiments.benchmarks.measure import peak_bytes, print_table, wait_for
from experiments.config.options import Config
from heads._support.errors import InputError
from lightning_modules import Task
from lightning_modules.backbones.sparse.unet import ENGINES

ON_ONE_GPU: dict[str, Config] = {"pretrain/paper": {"data.batch_size": 128}}
"""One of eight GPUs' share. The whole batch would take minutes to time, and its loader 20 GB."""
ROUND_SECONDS = 0.8
COLUMNS = ["Recipe", "Batch", "Precision", "ms a step", "Samples a second", "Peak GiB", "× Euclidean", "Busy"]


@dataclass
class Figures:
    batch: int = 0
    precision: str = ""
    seconds: float = 0.0
    seconds_with_loader: float | None = None


def run(device: torch.device) -> None:
    """A case that fails is reported below the table, so that one fault does not cost the other figures."""
    rows: list[list[object]] = []
    notes: list[str] = []
    try:
        for recipe in _paper.HEADS:
            _add_recipe(recipe, device, rows, notes)
    finally:
        size = "at a reduced size, since this is a CPU" if device.type == "cpu" else "at the recipes' sizes"
        busy = (
            "Busy is a step's time on a batch that is on the device, over its time when the loader feeds it"
        )
        print_table(f"Training steps {size}, on generated data. {busy}", COLUMNS, rows)
        print(*notes, sep="\n", flush=True)


def _add_recipe(recipe: str, device: torch.device, rows: list[list[object]], notes: list[str]) -> None:
    size = (_paper.REDUCED if device.type == "cpu" else ON_ONE_GPU).get(recipe, {})
    options = {**_paper.generated(recipe), **size, "trainer.accelerator": device.type}
    options |= {"trainer.devices": [device.index]} if device.index else {}
    (euclidean, hyperbolic), baseline = _paper.HEADS[recipe], None
    cases = {head: {"model.head": head} for head in (euclidean, hyperbolic)}
    if recipe.startswith("nuscenes"):
        # On a GPU the engines meet in float16, since spconv has no bfloat16.
        shared = cases[hyperbolic] | ({"trainer.precision": "16-mixed"} if device.type == "cuda" else {})
        cases |= {f"{hyperbolic}, {engine}": shared | {"model.engine": engine} for engine in ENGINES}
    for name, case in cases.items():
        found = Figures()
        script = partial(_measure, found, name == hyperbolic)
        try:
            peak = peak_bytes(partial(_paper.train, recipe, options | case, script), device)
        except Exception as error:
            is_refused = isinstance(error, InputError) and "model.engine" in case
            if not is_refused:
                traceback.print_exc()
            reason = " ".join(str(error).split())
            notes.append(f"- {'Not run' if is_refused else 'FAILED'}: {recipe}, {name}. {reason:.300}")
        else:
            baseline = found.seconds if name == euclidean else baseline
            rows.append([f"{recipe}, {name}", *_cells(found, peak, baseline if name == hyperbolic else None)])


def _measure(found: Figures, with_loader: bool, task: Task, data: DataModule) -> Iterator[Any]:
    def timed(batches: Iterator[Any], steps: int) -> Generator[Any, None, float]:
        wait_for(task.device)
        start = time.perf_counter()
        yield from islice(batches, steps)
        wait_for(task.device)
        return (time.perf_counter() - start) / steps

    rounds, workers = (1, 0) if task.device.type == "cpu" else (5, spare_cores())
    found.batch, found.precision = data.batch_size, task.trainer.precision
    at_hand, times = repeat(move_data_to_device(next(_paper.loader(data)), task.device)), []
    yield next(at_hand)
    steps = math.ceil(ROUND_SECONDS / (yield from timed(at_hand, 1)))
    for _ in range(rounds):
        times.append((yield from timed(at_hand, steps)))
    found.seconds = statistics.median(times)
    if with_loader:
        # The workers start with no batch in stock, and their first ones are not timed.
        batches = _paper.loader(data, workers)
        yield from islice(batches, workers)
        found.seconds_with_loader = yield from timed(batches, max(2 * workers, steps))


def _cells(found: Figures, peak: int, baseline: float | None) -> list[object]:
    return [
        found.batch,
        found.precision,
        f"{1e3 * found.seconds:,.1f}",
        f"{found.batch / found.seconds:,.1f}",
        f"{peak / 2**30:.2f}",
        f"{found.seconds / baseline:.3f}" if baseline else "",
        f"{found.seconds / found.seconds_with_loader:.0%}" if found.seconds_with_loader else "",
    ]

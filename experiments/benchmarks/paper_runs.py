"""Steps of the ``paper`` recipes under horolab's own Trainer: their time, operator calls and memory."""

import math
import statistics
import sys
import tempfile
import traceback
from collections import Counter
from collections.abc import Callable, Generator, Iterator
from contextlib import redirect_stdout, suppress
from dataclasses import dataclass
from functools import partial
from itertools import islice, repeat
from pathlib import Path
from typing import Any
from unittest.mock import patch

import torch
from lightning.pytorch.utilities import move_data_to_device

from datamodules import DataModule
from datamodules.loaders import spare_cores
from experiments.benchmarks.generated_data import paper_data
from experiments.benchmarks.measure import GIB, MIB, Row, clock, peak_bytes, print_table
from experiments.benchmarks.stand_in import stand_in_cuda
from experiments.config.options import Config
from experiments.runs.planning import Planner
from experiments.runs.terminal import quiet
from experiments.runs.training import build
from heads import InputError
from lightning_modules import Task
from lightning_modules.backbones.sparse.unet import ENGINES

Script = Callable[[Task, DataModule], Iterator[Any]]
"""Yields batches. It goes on when the step on each is over, and its end is the end of the run."""

HEADS = {
    "pretrain/paper": ("cosine", "ideal"),
    **dict.fromkeys(("classify/paper", "cityscapes/paper", "nuscenes/paper"), ("euclidean", "horosphere")),
}
"""Each recipe's Euclidean and hyperbolic head."""
REDUCED: dict[str, Config] = {
    "pretrain/paper": {"data.batch_size": 2, "data.views.focal": 2},
    "classify/paper": {"data.batch_size": 8},
    "cityscapes/paper": {"data.batch_size": 2, "data.crop_size": [64, 128]},
    "nuscenes/paper": {"data.batch_size": 2, "data.voxel_size": 2.0},
}
"""The same networks on inputs that a CPU gets through in about a second."""
ON_ONE_GPU: dict[str, Config] = {"pretrain/paper": {"data.batch_size": 128}}
"""One of eight GPUs' share. The whole batch would take minutes to time, and its loader 20 GB."""
SMALL_BATCHES = dict(zip(HEADS, ((4, 8), (8, 16), (2, 3), (2, 4)), strict=True))
"""For each recipe, the two batch sizes from which its memory is estimated."""
ROUND_SECONDS = 0.8
COLUMNS = ["Recipe", "Batch", "Precision", "ms a step", "Samples a second", "Peak GiB", "× Euclidean", "Busy"]


def recipes(device: torch.device) -> None:
    """Time each kind of head and each sparse engine. A case that fails does not cost the others' figures."""
    rows: dict[str, Row] = {}
    notes = []
    try:
        for recipe, (euclidean, hyperbolic) in HEADS.items():
            for name, options in _cases(recipe, device).items():
                row: Row = dict.fromkeys(COLUMNS, "") | {"Recipe": f"{recipe}, {name}"}
                script = partial(_time_steps, row, name == hyperbolic)
                try:
                    row["Peak GiB"] = peak_bytes(partial(_train, recipe, options, script), device) / GIB
                except Exception as error:
                    if not (is_absent := isinstance(error, InputError) and "model.engine" in options):
                        traceback.print_exc()
                    reason = " ".join(str(error).split())
                    notes.append(f"- {'Not run' if is_absent else 'FAILED'}: {row['Recipe']}. {reason:.300}")
                    continue
                if name == hyperbolic and (baseline := rows.get(f"{recipe}, {euclidean}")):
                    row["× Euclidean"] = row["ms a step"] / baseline["ms a step"]
                rows[row["Recipe"]] = row
    finally:
        size = "at a reduced size, since this is a CPU" if device.type == "cpu" else "at the recipes' sizes"
        busy = "Busy is a step's time on a batch that is on the device, over its time when a loader feeds it"
        print_table(f"Training steps {size}, on generated data. {busy}", rows.values())
        print(*notes, sep="\n", flush=True)


def _cases(recipe: str, device: torch.device) -> dict[str, Config]:
    options = paper_data(recipe) | (REDUCED if device.type == "cpu" else ON_ONE_GPU).get(recipe, {})
    options |= {"trainer.accelerator": device.type, "trainer.devices": [device.index] if device.index else 1}
    cases, hyperbolic = {head: options | {"model.head": head} for head in HEADS[recipe]}, HEADS[recipe][1]
    if recipe.startswith("nuscenes"):
        # On a GPU the engines meet in float16, since spconv has no bfloat16.
        shared = cases[hyperbolic] | ({"trainer.precision": "16-mixed"} if device.type == "cuda" else {})
        cases |= {f"{hyperbolic}, {engine}": shared | {"model.engine": engine} for engine in ENGINES}
    return cases


def _time_steps(row: Row, with_loader: bool, task: Task, data: DataModule) -> Iterator[Any]:
    def timed(batches: Iterator[Any], steps: int) -> Generator[Any, None, float]:
        start = clock(task.device)
        yield from islice(batches, steps)
        return (clock(task.device) - start) / steps

    rounds, workers = (1, 0) if task.device.type == "cpu" else (5, spare_cores())
    at_hand, times = repeat(move_data_to_device(next(_loader(data)), task.device)), []
    yield next(at_hand)
    steps = math.ceil(ROUND_SECONDS / (yield from timed(at_hand, 1)))
    for _ in range(rounds):
        times.append((yield from timed(at_hand, steps)))
    seconds = statistics.median(times)
    row |= {"Batch": data.batch_size, "Precision": task.trainer.precision}
    row |= {"ms a step": 1e3 * seconds, "Samples a second": data.batch_size / seconds}
    if with_loader:
        # The workers start with no batch in stock, and their first ones are not timed.
        batches = _loader(data, workers)
        yield from islice(batches, workers)
        fed = yield from timed(batches, max(2 * workers, steps))
        row["Busy"] = f"{seconds / fed:.0%}"


def launches(device: torch.device) -> None:
    """What a step asks of a GPU. It is counted on the stand-in whatever the ``device``, and is no speed."""
    columns, rows = ("Operator calls", "Synchronisations", "Those of a logged step"), []
    for recipe, heads in HEADS.items():
        for head in heads:
            counts = count(recipe, paper_data(recipe) | REDUCED[recipe] | {"model.head": head})
            totals = dict(zip(columns, map(Counter.total, counts), strict=True))
            rows.append({"Recipe": f"{recipe}, {head}", **totals})
    print_table(
        "One step on a stand-in for CUDA, with the optimiser and the callbacks, on a small batch", rows
    )


def count(config: str | Path, options: Config) -> tuple[Counter[str], Counter[str], Counter[str]]:
    """The calls and the waits of a step that is not logged, and the waits of one that is."""
    steps: list[tuple[Counter[str], Counter[str]]] = []

    def script(task: Task, data: DataModule) -> Iterator[Any]:
        for batch in repeat(next(_loader(data)), 3):
            gpu.calls.clear()
            gpu.waits.clear()
            yield batch
            steps.append((gpu.calls.copy(), gpu.waits.copy()))

    with stand_in_cuda() as gpu:
        _train(config, options | {"trainer.accelerator": "cuda", "trainer.log_every_n_steps": 3}, script)
    return *steps[1], steps[2][1]


def memory(device: torch.device) -> None:
    """Estimate GPU memory on the stand-in, along the line through the peaks of two small batches."""
    rows = []
    for recipe, (few, more) in SMALL_BATCHES.items():
        precision, low = peak(recipe, paper_data(recipe) | {"data.batch_size": few})
        each = (peak(recipe, paper_data(recipe) | {"data.batch_size": more})[1] - low) / (more - few)
        size = Planner().config(recipe, {})["data"]["batch_size"]
        estimate = {"MiB a sample": each / MIB, "GiB in all": (low + (size - few) * each) / GIB}
        rows.append({"Recipe": recipe, "Batch": size, "Precision": precision, **estimate})
    print_table("Estimated GPU memory of a training step, in tensors", rows)


def peak(config: str | Path, options: Config) -> tuple[str, int]:
    """The precision, and the most bytes in a pass, with the batch, weights, gradients and Adam's moments."""
    found = []

    def script(task: Task, data: DataModule) -> Iterator[Any]:
        batch = data.on_after_batch_transfer(move_data_to_device(next(_loader(data)), task.device), 0)
        trained = [weight for weight in task.parameters() if weight.requires_grad]
        for weight in trained:  # Else the gradients would be the peak of a small batch.
            weight.grad = torch.zeros_like(weight)
        with task.trainer.precision_plugin.forward_context(), patch.object(task, "log_step"):
            loss: Any = task.training_step(batch, 0)
        loss.backward()
        found.append((task.trainer.precision, gpu.peak + 2 * sum(weight.nbytes for weight in trained)))
        yield from ()

    with stand_in_cuda() as gpu:
        _train(config, options | {"trainer.accelerator": "cuda"}, script)
    return found[0]


def _train(config: str | Path, options: Config, script: Script) -> None:
    """Train on one device as ``horolab fit`` does, on the batches of ``script``, and keep nothing."""
    with tempfile.TemporaryDirectory() as folder, quiet(), redirect_stdout(sys.stderr):
        usual = {"run": folder, "trainer.devices": 1, "trainer.num_sanity_val_steps": 0}
        task, data, trainer = build(Planner().plan(str(config), usual | options))
        data.trainer, batches = trainer, _Scripted(script(task, data))
        data.train_dataloader = lambda: batches  # type: ignore[method-assign, assignment, return-value]
        with suppress(_Over):
            trainer.fit(task, datamodule=data)


def _loader(data: DataModule, workers: int = 0) -> Iterator[Any]:
    """The real training batches, which ``_train`` has hidden from the Trainer."""
    data.workers = workers
    return iter(type(data).train_dataloader(data))


class _Over(Exception):
    """Ends a run without a validation or a checkpoint."""


@dataclass
class _Scripted:
    batches: Iterator[Any]

    def __len__(self) -> int:
        return 10**6  # Without a length, Lightning would fetch a batch ahead.

    def __iter__(self) -> Iterator[Any]:
        yield from map(dict, self.batches)
        raise _Over

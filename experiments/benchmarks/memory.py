"""An estimate, without a GPU, of the memory that each ``paper`` recipe takes on one."""

from collections.abc import Iterator
from typing import Any
from unittest.mock import patch

import torch

from datamodules import DataModule
from experiments.benchmarks import _paper
from experiments.benchmarks.measure import print_table
from experiments.benchmarks.stand_in import stand_in_cuda
from experiments.config.options import Config
from experiments.runs.planning import Planner
from lightning_modules import Task

SAMPLES = {
    "pretrain/paper": (4, 8),
    "classify/paper": (8, 16),
    "cityscapes/paper": (2, 3),
    "nuscenes/paper": (2, 4),
}
"""Two small batches of samples of full size. The estimate lies on the line through their peaks."""


def run(device: torch.device) -> None:
    """It computes on the stand-in, whatever the ``device``."""
    rows = []
    for recipe, (few, more) in SAMPLES.items():
        (precision, low), (_, high) = (
            peak(recipe, {**_paper.generated(recipe), "data.batch_size": size}) for size in (few, more)
        )
        size, each = Planner().config(recipe, {})["data"]["batch_size"], (high - low) / (more - few)
        rows.append(
            [recipe, size, precision, f"{each / 2**20:,.1f}", f"{(low + (size - few) * each) / 2**30:.1f}"]
        )
    columns = ["Recipe", "Batch", "Precision", "MiB a sample", "GiB in all"]
    print_table("Estimated GPU memory of a training step, in tensors", columns, rows)


def peak(config: str, options: Config) -> tuple[str, int]:
    """The precision, and the most bytes in a pass, with the batch, weights, gradients and Adam's moments."""
    found = []

    def script(task: Task, data: DataModule) -> Iterator[Any]:
        batch = data.on_after_batch_transfer(
            task.transfer_batch_to_device(next(_paper.loader(data)), task.device, 0), 0
        )
        trained = [weight for weight in task.parameters() if weight.requires_grad]
        for weight in trained:  # Else the gradients would be the peak of a small batch.
            weight.grad = torch.zeros_like(weight)
        with task.trainer.precision_plugin.forward_context(), patch.object(task, "log_step"):
            loss: Any = task.training_step(batch, 0)
        loss.backward()
        found.append((task.trainer.precision, gpu.peak + 2 * sum(weight.nbytes for weight in trained)))
        yield from ()

    with stand_in_cuda() as gpu:
        _paper.train(config, options | {"trainer.accelerator": "cuda"}, script)
    return found[0]

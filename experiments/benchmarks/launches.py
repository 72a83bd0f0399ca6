"""What a training step asks of a GPU, counted on the stand-in: operator calls and synchronisations."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch

from datamodules import DataModule
from experiments.benchmarks import _paper
from experiments.benchmarks.measure import print_table
from experiments.benchmarks.stand_in import stand_in_cuda
from experiments.config.options import Config
from lightning_modules import Task


def run(device: torch.device) -> None:
    """The counts are the same on any ``device``, and say nothing of speed."""
    rows = []
    for recipe, heads in _paper.HEADS.items():
        for head in heads:
            options = {**_paper.generated(recipe), **_paper.REDUCED[recipe], "model.head": head}
            calls, waits, logging_waits = count(recipe, options)
            rows.append([f"{recipe}, {head}", f"{calls.total():,}", waits.total(), logging_waits.total()])
    title = "One training step on a stand-in for CUDA, with the optimiser and the callbacks, on a small batch"
    print_table(title, ["Recipe", "Operator calls", "Synchronisations", "Those of a logged step"], rows)


def count(config: str | Path, options: Config) -> tuple[Counter[str], Counter[str], Counter[str]]:
    """The calls and the waits of a step that is not logged, and the waits of one that is."""
    steps: list[tuple[Counter[str], Counter[str]]] = []

    def script(task: Task, data: DataModule) -> Iterator[Any]:
        batch = next(_paper.loader(data))
        for _ in range(3):
            gpu.calls.clear()
            gpu.waits.clear()
            yield batch
            steps.append((gpu.calls.copy(), gpu.waits.copy()))

    with stand_in_cuda() as gpu:
        _paper.train(
            config, options | {"trainer.accelerator": "cuda", "trainer.log_every_n_steps": 3}, script
        )
    return *steps[1], steps[2][1]

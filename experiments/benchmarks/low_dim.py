"""What a whole run of ``classify/frozen`` costs beside a bare PyTorch loop over the same modules."""

import copy
import sys
import tempfile
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import numpy as np
import torch
from lightning import Callback, Trainer
from torch import Tensor, nn

from experiments.benchmarks.measure import clock, print_table
from experiments.runs.planning import Planner
from experiments.runs.stages import Stages
from experiments.runs.terminal import quiet
from experiments.runs.training import build

TURN = 25
"""The steps that the run and the loop each take in turn."""


def overhead(device: torch.device, steps: int = 1250, rows: int = 20_000) -> None:
    """The run's time includes its loader, its logs and the scoring of each round."""
    generator, table = np.random.default_rng(0), []
    labels = np.arange(rows) % 100
    features = generator.standard_normal((100, 384))[labels] + 4 * generator.standard_normal((rows, 384))
    for head in ("euclidean", "horosphere"):
        with tempfile.TemporaryDirectory() as folder, quiet(), redirect_stdout(sys.stderr):
            np.savez(archive := Path(folder, "features.npz"), features=features, labels=labels)
            options = {"data.root": str(archive), "run": f"{folder}/run", "pictures": False, "min_gain": -1}
            options |= {"model.head": head, "model.dim": 2, "trainer.max_steps": steps}
            plan = Planner().plan("classify/frozen", options | {"trainer.accelerator": device.type})
            task, data, trainer = build(plan)
            bare = _BareLoop(torch.tensor(features, dtype=torch.float32), torch.tensor(labels))
            trainer.callbacks.append(bare)  # type: ignore[attr-defined]
            (stages := Stages(plan, task, data, trainer)).prepare()
            stages.run()
        times = {"ms, bare loop": 1e3 * bare.seconds / steps, "ms, horolab": 1e3 * bare.between / steps}
        table.append({"Head": head, **times, "× the loop": bare.between / bare.seconds})
    print_table(f"A step of classify/frozen at dim 2, on {rows:,} generated features of 100 classes", table)


class _BareLoop(Callback):
    """Trains a copy of the model between the run's steps, on batches of the same sizes."""

    def __init__(self, features: Tensor, labels: Tensor) -> None:
        self.features, self.labels, self.sizes = features, labels, list[int]()
        self.seconds = self.between = 0.0

    def on_train_start(self, trainer: Trainer, task: Any) -> None:
        parts = {"embedding": task.embedding, "head": task.head}
        self.model: Any = copy.deepcopy(nn.ModuleDict(parts))
        self.optimizers = task.optimization.build(self.model).parts
        self.features, self.labels = self.features.to(task.device), self.labels.to(task.device)
        self._resumed = clock(task.device)

    def on_train_batch_end(self, trainer: Trainer, task: Any, outputs: Any, batch: Any, index: int) -> None:
        self.sizes.append(len(batch["target"]))
        if len(self.sizes) < TURN:
            return
        paused = clock(task.device)
        while self.sizes:
            rows = torch.randint(len(self.labels), (self.sizes.pop(),), device=task.device)
            dropped = nn.functional.dropout(self.features[rows], task.dropout)
            self.model.head.loss(self.model.embedding(dropped), self.labels[rows]).backward()
            for optimizer in self.optimizers:
                optimizer.step()
                optimizer.zero_grad()
        self.between += paused - self._resumed
        self._resumed = clock(task.device)
        self.seconds += self._resumed - paused

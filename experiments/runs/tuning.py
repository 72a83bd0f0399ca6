"""Tuning a backbone's last blocks: how many there is time for, and the head that they start with."""

import math
import time
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from lightning import Callback, Trainer
from torch import Tensor

from datamodules import ClassificationData
from datamodules.rows import Rows, room
from experiments.runs.features import CPU_BATCH
from experiments.runs.terminal import say
from heads.geometry.precision import autocast
from lightning_modules import Classification, Optimization
from lightning_modules.answers.decisions import decide

MOST_MINUTES = 20
"""With `tuned_blocks: auto`, fewer blocks train if more would take longer than this."""
HEAD_FIT = Optimization(lr=3e-3, weight_decay=1.0, warmup=0.05)
HEAD_BATCH, HEAD_STEPS, HEAD_PASSES = 256, 600, 12
"""The head's own fit takes at least these steps, and at least these passes over the features."""


def choose_blocks(task: Classification, data: ClassificationData, trainer: Trainer, is_auto: bool) -> None:
    """Say how long the run will take and, if ``is_auto``, tune no more blocks than its budget allows."""
    wanted, photos = task.tuned_blocks or 0, len(data.found.train)
    encoding, tuning, token_bytes = costs(task, data, trainer)
    seen = visits(data, trainer)
    count, reason = wanted, ""
    if is_auto and not wanted:
        reason = "this backbone is neither a plain ViT nor a ResNet"
    elif is_auto and photos * token_bytes > room() / 2:
        count, reason = 0, f"their cache would take {photos * token_bytes / 1e9:.1f} GB"
    elif is_auto and trainer.world_size == 1:  # Ranks that each went by their own clock could disagree.
        while count and seen * tuning * count / wanted > 60 * MOST_MINUTES:
            count, reason = count // 2, f"{wanted} would take about {in_minutes(seen * tuning)}"
    task.tune(count)
    if reason:
        plan = (
            f"Tuning only the last {count} of the backbone's blocks" if count else "The backbone stays frozen"
        )
        say(f"{plan}, since {reason}." + f" --model.tuned_blocks {wanted} overrides that." * bool(wanted))
    tuned = f", and {in_minutes(seen * tuning * count / wanted)} to tune" if count else ""
    say(
        f"It will take about {in_minutes(photos * encoding)} to encode the photos that are not cached{tuned}."
    )


def fit_head(task: Classification, features: Rows, labels: np.ndarray) -> None:
    """Train all that follows the backbone on its ``features``. A bare loop takes seconds."""
    table = features.in_memory_if_small()
    above = torch.nn.ModuleDict({"embedding": task.embedding, "head": task.head})
    if not any(parameter.requires_grad for parameter in above.parameters()):
        return
    optimizer, targets = HEAD_FIT.build(above), torch.as_tensor(labels, device=task.device)
    steps = max(HEAD_STEPS, HEAD_PASSES * len(labels) // HEAD_BATCH)
    task.train()
    with torch.random.fork_rng([task.device] if task.device.type == "cuda" else []):
        torch.manual_seed(task.seed)
        for step, rows in zip(range(steps), _batches(len(labels), task.seed), strict=False):
            HEAD_FIT.set_progress(optimizer, step / steps)
            task.loss(task.embed(torch.from_numpy(table[rows]).to(task.device)), targets[rows]).backward()
            optimizer.step()
            optimizer.zero_grad()


class FrozenStart(Callback):
    """The model before its blocks trained, which the checkpoint keeps until tuning has proved better."""

    def __init__(self) -> None:
        self.weights: dict[str, Tensor] = {}
        self.top1 = 0.0

    @torch.no_grad()
    def note(self, task: Classification, features: Rows, labels: np.ndarray) -> None:
        """Keep the weights that are about to change, and their score on these held-out ``features``."""
        top: Any = task.backbone.top
        changing, right = set(map(id, top.tensors())), 0
        for name, tensor in task.eval().state_dict(keep_vars=True).items():
            if id(tensor) in changing or not name.startswith("backbone."):
                self.weights[name] = tensor.detach().cpu().clone()
        for rows in np.array_split(np.arange(len(labels)), math.ceil(len(labels) / 4096)):
            predicted, _ = decide(task.head, task.embed(torch.from_numpy(features[rows]).to(task.device)))
            right += int((predicted.cpu().numpy() == labels[rows]).sum())
        self.top1 = right / len(labels)

    def undo_unless_better(self, task: Classification) -> bool:
        """Go back to the frozen backbone if the task's latest scores show no gain, and say which it is."""
        weights, self.weights = self.weights, {}
        if not weights:
            return False
        tuned, is_undone = task.scores["top1"], task.scores["top1"] <= self.top1
        line = f"Top-1 on the held-out photos: {self.top1:.1%} with a frozen backbone, {tuned:.1%} tuned."
        if is_undone:
            line += f"\nWith no gain, it stays frozen. --model.tuned_blocks {task.tuned_blocks} tunes anyway."
            task.load_state_dict(weights, strict=False)
            task.tune(0)
        say(line)
        return is_undone

    def state_dict(self) -> dict[str, Any]:
        return {"weights": self.weights, "top1": self.top1} if self.weights else {}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.weights, self.top1 = state_dict["weights"], state_dict["top1"]


def costs(task: Classification, data: ClassificationData, trainer: Trainer) -> tuple[float, float, int]:
    """For one photo: the seconds to encode it and to train on it, and the bytes of its tokens."""
    side, task = data.preprocessing["image_size"], task.to(trainer.strategy.root_device)
    backbone: Any = task.backbone.eval()
    images = torch.zeros(CPU_BATCH // 2, 3, side, side, device=task.device)

    def seconds(work: Any) -> float:
        """The better of two tries, of which the first sets up kernels. ``item`` waits for a GPU."""
        clock = [time.perf_counter()]
        for _ in range(2):
            with autocast(task.device, trainer.precision):
                work().sum().item()
            clock.append(time.perf_counter())
        return float(np.diff(clock).min()) / len(images)

    with torch.no_grad():
        encoding = seconds(lambda: backbone(images))
        if not task.tuned_blocks:
            return encoding, 0.0, 0
        tokens = backbone.entering(images)
        # The backward pass costs twice the forward pass, and the optimiser a little more.
        return encoding, 3.3 * seconds(lambda: backbone.top(tokens)), 2 * tokens[0].numel()


def visits(data: ClassificationData, trainer: Trainer) -> float:
    """About how many samples the run will train on."""
    held = data.val_fraction if data.final_share or data.found.val is None else 0.0
    epoch = max(
        data.epoch_size or len(data.found.train) * (1 - held), (data.least_epoch_steps or 0) * data.batch_size
    )
    limits = [(trainer.max_epochs or 0) * epoch, trainer.max_steps * data.batch_size]
    return min((limit for limit in limits if limit > 0), default=0) * (1 + data.final_share)


def _batches(count: int, seed: int) -> Iterator[np.ndarray]:
    generator, waiting = np.random.default_rng(seed), np.empty(0, np.int64)
    while True:
        while len(waiting) < HEAD_BATCH:
            waiting = np.concatenate([waiting, generator.permutation(count)])
        yield waiting[:HEAD_BATCH]
        waiting = waiting[HEAD_BATCH:]


def in_minutes(seconds: float) -> str:
    return "a minute" if seconds < 90 else f"{seconds / 60:,.0f} minutes"

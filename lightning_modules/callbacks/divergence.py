"""Stopping at the first sign of NaN, before it can reach a checkpoint."""

import math
from typing import Any

import torch
from lightning import Callback, Trainer
from torch import Tensor

from heads._support.errors import InputError
from lightning_modules import ranks
from lightning_modules.callbacks.watching import may_wait


class Diverged(InputError):
    """Training produced a value that is not finite."""


class StopOnDivergence(Callback):
    """Stops every rank when any rank's loss has not been finite.

    The losses stay on the device until the host may look, at the latest before a validation or a save.
    An overflow that the fp16 scaler handles is in the gradients, not in the loss, and passes.
    """

    def __init__(self) -> None:
        self._unchecked: list[tuple[Tensor, int, Tensor]] = []

    def on_train_batch_end(self, trainer: Trainer, task: Any, outputs: Any, batch: Any, index: int) -> None:
        self._unchecked.append((outputs["loss"].detach().float(), task.global_step, task.feature_norms))
        if may_wait(trainer, index):
            self._check(task)

    def on_validation_start(self, trainer: Trainer, task: Any) -> None:
        self._check(task)

    def on_train_epoch_end(self, trainer: Trainer, task: Any) -> None:
        self._check(task)

    def on_save_checkpoint(self, trainer: Trainer, task: Any, checkpoint: dict[str, Any]) -> None:
        self._check(task)  # Such a step may have spoilt batch norm's statistics, and no parameter.

    def _check(self, task: Any) -> None:
        steps, self._unchecked = self._unchecked, []
        totals = ranks.stack(torch.stack([loss for loss, _, _ in steps])).sum(0).tolist() if steps else []
        for total, (_, step, norms) in zip(totals, steps, strict=True):
            if not math.isfinite(total):
                raise _diverged(f"The loss is {total} at step {step}", norms, task)


def check_weights(task: Any) -> None:
    """Refuse weights that a non-finite gradient has spoilt, though the loss does not show it yet."""
    named = dict(task.named_parameters())
    finite = torch.stack([weight.isfinite().all() for weight in named.values()])
    if not finite.all():
        finding = f"The parameter {list(named)[int(finite.int().argmin())]} is not finite"
        raise _diverged(f"{finding} at step {task.global_step}", task.feature_norms, task)


def _diverged(finding: str, norms: Tensor, task: Any) -> Diverged:
    norms = torch.cat(ranks.concatenate([norms.cpu()]))
    finite = norms[norms.isfinite()]
    seen = f"{1 - len(finite) / max(len(norms), 1):.0%} are not finite"
    if len(finite):
        seen = f"median {finite.median():.3g}, largest {finite.max():.3g}; {seen}"
    remedies = ["a lower model.optimizer.lr", "a longer model.optimizer.warmup", "trainer.gradient_clip_val"]
    if task.head.curvature is not None:
        remedies.append("model.head_options.clip")
    if task.trainer.precision == "16-mixed":
        remedies.insert(0, "trainer.precision bf16-mixed or 32-true")
    return Diverged(
        f"{finding}, with the head {task.hparams['head']!r}.\n"
        f"Feature norms: {seen}.\nThe last good checkpoint is kept. Try {', '.join(remedies)}."
    )

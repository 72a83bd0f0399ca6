"""A run's checkpoints: the last, after each epoch, on a timer and when it is told to stop; and the best."""

import math
import signal
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch
from lightning import LightningModule, Trainer
from lightning.pytorch.callbacks import Checkpoint
from lightning.pytorch.plugins import TorchCheckpointIO

from heads._support.errors import InputError
from lightning_modules import ranks
from lightning_modules.callbacks.divergence import check_weights
from lightning_modules.callbacks.watching import may_wait, validates
from lightning_modules.checkpoints import PREVIOUS, is_whole, read_checkpoint, write_checkpoint
from lightning_modules.metrics import main_score

STOP_SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGUSR1") if hasattr(signal, name)]
BEST = "best.ckpt"
OUT_OF_TIME = 124
"""The exit status of coreutils' `timeout`. A signal's is 128 plus its number."""


class Interrupted(BaseException):
    """A signal or the time limit stopped the run, after its checkpoint was written."""

    def __init__(self, status: int) -> None:
        super().__init__("trainer.max_time" if status == OUT_OF_TIME else signal.Signals(status - 128).name)
        self.status = status


class Checkpointing(Checkpoint):
    """Writes ``path`` atomically, always between two optimiser steps, and keeps the one before.

    A signal only sets a flag, which the ranks agree on after a step: saving from the handler, or on
    one rank's clock, would leave the others waiting in a different collective.
    """

    def __init__(self, path: Path, minutes: float, seconds_allowed: float | None = None) -> None:
        self.path, self.seconds = path, 60 * minutes
        self._deadline = math.inf if seconds_allowed is None else time.monotonic() + seconds_allowed
        self._status = 0
        self._saved_at, self._has_saved = time.monotonic(), False

    def setup(self, trainer: Trainer, task: LightningModule, stage: str) -> None:
        if type(trainer.strategy.checkpoint_io) is TorchCheckpointIO:
            trainer.strategy.checkpoint_io = _BesideTarget()

    def on_sanity_check_start(self, trainer: Trainer, task: LightningModule) -> None:
        self._listen()

    def on_train_start(self, trainer: Trainer, task: LightningModule) -> None:
        self._listen()
        self._saved_at = time.monotonic()

    def on_train_batch_end(
        self, trainer: Trainer, task: LightningModule, outputs: Any, batch: Any, index: int
    ) -> None:
        if trainer.world_size > 1 and not may_wait(trainer, index):
            return  # The ranks agree through their GPUs.
        # An epoch's last batch is saved at the epoch's end: Lightning miscounts epochs resumed from here.
        if (index + 1) % trainer.accumulate_grad_batches == 0 and index + 1 < trainer.num_training_batches:
            self._save_if(time.monotonic() - self._saved_at >= self.seconds, trainer, task)

    def on_train_epoch_end(self, trainer: Trainer, task: LightningModule) -> None:
        self._save_if(True, trainer, task)

    def on_save_checkpoint(self, trainer: Trainer, task: LightningModule, checkpoint: dict[str, Any]) -> None:
        """Mark an ended epoch completed: under `max_steps`, Lightning would spend an epoch resuming it."""
        loop = checkpoint["loops"]["fit_loop"]
        epochs, batches = loop["epoch_progress"], loop["epoch_loop.batch_progress"]
        if epochs["current"]["processed"] > epochs["current"]["completed"]:
            for tracker in ("current", "total"):
                epochs[tracker] = dict.fromkeys(epochs[tracker], epochs[tracker]["processed"])
            batches.update(current=dict.fromkeys(batches["current"], 0), is_last_batch=False)

    def _listen(self) -> None:
        """Replace Lightning's handlers, which it restores to the originals when fitting ends."""
        if threading.current_thread() is threading.main_thread():
            for number in STOP_SIGNALS:
                signal.signal(number, self._note)

    def _note(self, number: int, frame: Any) -> None:
        if number == signal.SIGINT and self._status == 128 + number:
            raise KeyboardInterrupt
        self._status = 128 + number

    def _save_if(self, due: bool, trainer: Trainer, task: LightningModule) -> None:
        late = time.monotonic() > self._deadline and trainer.global_step < trainer.estimated_stepping_batches
        wishes = [int(due), self._status or OUT_OF_TIME * late]
        if trainer.world_size > 1:
            wishes = ranks.stack(torch.tensor(wishes, device=task.device)).amax(0).tolist()
        if any(wishes):
            check_weights(task)
            if trainer.is_global_zero:
                self._keep_previous()
            _save(trainer, task, self.path)
            self._saved_at, self._has_saved = time.monotonic(), True
        if wishes[1]:
            raise Interrupted(wishes[1])

    def _keep_previous(self) -> None:
        """A hard link costs no time, and ``path`` is never missing. Some file systems have none."""
        is_damaged = not self._has_saved and self.path.exists() and not is_whole(self.path)
        if not is_damaged:
            with suppress(OSError):
                (previous := self.path.with_name(PREVIOUS)).unlink(missing_ok=True)
                previous.hardlink_to(self.path)


class KeepBest(Checkpoint):
    """Writes best.ckpt beside ``last`` whenever a validation gives the highest main score so far."""

    def __init__(self, last: Path) -> None:
        self.last, self.path = last, last.with_name(BEST)
        self.score = -math.inf

    def on_fit_start(self, trainer: Trainer, task: LightningModule) -> None:
        if not validates(trainer):
            raise InputError("keep_best needs validation scores, and this run has none. Leave it out.")
        # The file knows its own score, even if the run died before its next last.ckpt.
        if trainer.is_global_zero and self.last.is_file() and self.path.is_file():
            self.score = read_checkpoint(self.path).get("best_score", -math.inf)
        self.score = trainer.strategy.broadcast(self.score)

    def on_validation_end(self, trainer: Trainer, task: Any) -> None:
        name = main_score(task.scores)
        if name and not trainer.sanity_checking and task.scores[name] > self.score:
            self.score = task.scores[name]
            check_weights(task)
            _save(trainer, task, self.path)

    def on_save_checkpoint(self, trainer: Trainer, task: LightningModule, checkpoint: dict[str, Any]) -> None:
        checkpoint["best_score"] = self.score


def _save(trainer: Trainer, task: LightningModule, path: Path) -> None:
    trainer.save_checkpoint(path, weights_only=False)
    if trainer.is_global_zero and (calibrated := getattr(task, "calibrated", None)):
        calibrated.save_evidence(path)


class _BesideTarget(TorchCheckpointIO):
    """Lightning's own writer goes through the system's temporary folder, which may be small."""

    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None) -> None:
        if "://" in str(path):  # A user's ModelCheckpoint may write to remote storage.
            super().save_checkpoint(checkpoint, path, storage_options)
        else:
            write_checkpoint(checkpoint, Path(path))

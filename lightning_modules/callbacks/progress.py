"""One progress bar for the whole run."""

import time
from datetime import timedelta
from typing import Any

from lightning import Trainer
from lightning.pytorch.callbacks import ProgressBar
from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

from lightning_modules.metrics import MAIN_SCORES

SECONDS_BETWEEN_LINES = 30


class RunProgress(ProgressBar):
    """Steps done, the time left, the loss and the latest score. A log file gets a line now and then."""

    def __init__(self) -> None:
        super().__init__()
        self._enabled = True
        self._bar: Progress | None = None

    def disable(self) -> None:
        self._enabled = False

    def enable(self) -> None:
        self._enabled = True

    def on_train_start(self, trainer: Trainer, task: Any) -> None:
        self._first_step = trainer.global_step
        self._loss: float | None = None
        self._started = self._printed = time.monotonic()
        console = Console()
        if self._enabled and console.is_terminal:
            self._bar = Progress(
                BarColumn(20), TextColumn("{task.description}", markup=False), console=console
            )
            self._row = self._bar.add_task("", total=task.total_steps, completed=trainer.global_step)
            self._bar.start()

    def on_train_batch_end(self, trainer: Trainer, task: Any, outputs: Any, batch: Any, index: int) -> None:
        if not self._enabled:
            return
        loss = float(outputs["loss"]) * trainer.accumulate_grad_batches
        self._loss = loss if self._loss is None else 0.9 * self._loss + 0.1 * loss
        if self._bar is not None:
            self._bar.update(self._row, completed=trainer.global_step, description=self._status(task))
        elif time.monotonic() - self._printed >= SECONDS_BETWEEN_LINES:
            self._printed = time.monotonic()
            print(self._status(task), flush=True)

    def on_validation_batch_end(self, *args: Any, **kwargs: Any) -> None:
        if self._bar is not None:
            self._bar.update(
                self._row, description=f"{self._status(self.trainer.lightning_module)}  validating"
            )

    def on_train_end(self, trainer: Trainer, task: Any) -> None:
        if self._bar is not None:
            self._bar.update(self._row, description=self._status(task))
            self._bar.stop()
        self._bar = None

    def on_exception(self, trainer: Trainer, task: Any, exception: BaseException) -> None:
        self.on_train_end(trainer, task)

    def _status(self, task: Any) -> str:
        step, total = task.global_step, task.total_steps
        parts = [f"step {step}/{total}"]
        if step > self._first_step:
            # The pace so far includes validation, and so does the estimate.
            left = (time.monotonic() - self._started) / (step - self._first_step) * (total - step)
            parts += [f"{timedelta(seconds=round(left))} left", f"loss {self._loss:.3f}"]
        parts += [f"{name} {task.scores[name]:.3f}" for name in MAIN_SCORES if name in task.scores]
        return "  ".join(parts)

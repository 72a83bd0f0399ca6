"""Showing progress: a bar in a terminal, and a line now and then in a log file."""

import time
from datetime import timedelta
from typing import Any

from lightning import Trainer
from lightning.pytorch.callbacks import ProgressBar
from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

from lightning_modules.callbacks.watching import may_wait
from lightning_modules.metrics import MAIN_SCORES

SECONDS_BETWEEN_LINES = 30


class Meter:
    """Counts from ``done`` to ``total``, and estimates the time left.

    With a ``title`` it is a side job: it goes to standard error, and its bar vanishes at the end.
    """

    def __init__(self, total: int, done: int = 0, title: str = "") -> None:
        self.total, self.first = total, done
        self._started = self._printed = time.monotonic()
        side = bool(title)
        self._console = Console(stderr=side)
        columns = BarColumn(20), TextColumn("{task.description}", markup=False)
        self._bar = Progress(*columns, console=self._console, transient=side, redirect_stdout=not side)
        self._row = self._bar.add_task(title, total=total, completed=done)
        if self._console.is_terminal:
            self._bar.start()
        elif title:
            print(title, file=self._console.file, flush=True)

    def show(self, done: int, text: str) -> None:
        now = time.monotonic()
        if done > self.first:
            left = (now - self._started) / (done - self.first) * max(self.total - done, 0)
            text += f"  {timedelta(seconds=round(left))} left"
        if self._bar.live.is_started:
            self._bar.update(self._row, total=self.total, completed=done, description=text)
        elif now - self._printed >= SECONDS_BETWEEN_LINES:
            self._printed = now
            print(text, file=self._console.file, flush=True)

    def close(self) -> None:
        if self._bar.live.is_started:
            self._bar.stop()


class RunProgress(ProgressBar):
    """One bar for the whole run: steps done, the loss, the latest score and the time left."""

    _enabled = True
    _meter: Meter | None = None

    def disable(self) -> None:
        self._enabled = False

    def enable(self) -> None:
        self._enabled = True

    def on_train_start(self, trainer: Trainer, task: Any) -> None:
        self._average: Any = None
        self._loss: float | None = None
        self._meter = Meter(task.total_steps, trainer.global_step) if self._enabled else None

    def on_train_batch_end(self, trainer: Trainer, task: Any, outputs: Any, batch: Any, index: int) -> None:
        if self._meter is not None:
            loss = outputs["loss"].detach().float()
            self._average = loss if self._average is None else self._average.lerp(loss, 0.1)
            if may_wait(trainer, index):
                self._loss = float(self._average) * trainer.accumulate_grad_batches
            self._show(task)

    def on_validation_batch_end(self, *args: Any, **kwargs: Any) -> None:
        self._show(self.trainer.lightning_module, "validating")

    def on_train_end(self, trainer: Trainer, task: Any) -> None:
        if self._meter is not None:
            self._show(task)
            self._meter.close()
        self._meter = None

    def on_exception(self, trainer: Trainer, task: Any, exception: BaseException) -> None:
        self.on_train_end(trainer, task)

    def _show(self, task: Any, *more: str) -> None:
        if self._meter is not None:
            parts = [f"step {task.global_step}/{task.total_steps}"]
            parts += [] if self._loss is None else [f"loss {self._loss:.3f}"]
            parts += [f"{name} {task.scores[name]:.3f}" for name in MAIN_SCORES if name in task.scores]
            self._meter.total = task.total_steps
            self._meter.show(task.global_step, "  ".join([*parts, *more]))

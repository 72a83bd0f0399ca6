"""Looking at a run without changing it."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import torch
from lightning import Callback, Trainer
from lightning.pytorch.loggers import TensorBoardLogger

from lightning_modules.task import Task

MOST_STEPS_UNSEEN = 50


def may_wait(trainer: Any, index: int) -> bool:
    """Whether callbacks may read values from the device after this training batch. All ranks agree on it.

    Reading stalls a GPU, so there it happens only in the steps that the logger reads anyway.
    """
    interval = min(trainer.log_every_n_steps or MOST_STEPS_UNSEEN, MOST_STEPS_UNSEEN)
    is_logged = trainer.global_step % interval == 0 and (index + 1) % trainer.accumulate_grad_batches == 0
    return is_logged or trainer.strategy.root_device.type == "cpu"


@contextmanager
def undisturbed(task: Task) -> Iterator[None]:
    """Evaluation mode without gradients. Each module's mode and the random generators are put back.

    In evaluation mode no layer updates its statistics or calls on another rank, so one rank may do this.
    """
    modes = [(module, module.training) for module in task.modules()]
    gpus = [task.device] if task.device.type == "cuda" else []
    eager = torch.compiler.set_stance("force_eager") if task.compiled else nullcontext()
    try:
        with torch.no_grad(), torch.random.fork_rng(gpus, device_type="cuda"), eager:
            task.eval()
            yield
    finally:
        for module, training in modes:
            module.training = training


def add_summary(board: TensorBoardLogger, summary: Any, step: int) -> None:
    # The writer's public methods encode images again, and put HParams in a folder of their own.
    board.experiment._get_file_writer().add_summary(summary, step)


class Board(TensorBoardLogger):
    """A run's own event file, whose HParams tab ``Dashboard`` writes."""

    def log_hyperparams(self, *args: Any, **kwargs: Any) -> None:
        """TensorBoard would take a second set of columns for the first."""


class Watcher(Callback):
    """Calls ``look`` on the first rank when there are fresh scores or, in a run with none, an epoch ends."""

    _last_look: int | None = None

    def look(self, trainer: Trainer, task: Any, final: bool) -> None:
        """``final`` is true once, for the run's last weights."""
        raise NotImplementedError

    def on_validation_end(self, trainer: Trainer, task: Any) -> None:
        if not trainer.sanity_checking:
            # A run whose last step was not scored is validated after it has been fitted.
            self._offer(trainer, task, trainer.state.fn != "fit" or task.progress == 1)

    def on_train_epoch_end(self, trainer: Trainer, task: Any) -> None:
        if not validates(trainer) and task.progress < 1:
            self._offer(trainer, task, False)

    def on_train_end(self, trainer: Trainer, task: Any) -> None:
        """A callback may have ended the run early."""
        if task.scored_step == trainer.global_step or not validates(trainer):
            self._offer(trainer, task, True)

    def on_fit_end(self, trainer: Trainer, task: Any) -> None:
        """A run that was stopped after its last step resumes without training."""
        self.on_train_end(trainer, task)

    def _offer(self, trainer: Trainer, task: Any, final: bool) -> None:
        if trainer.is_global_zero and self._last_look != trainer.global_step:
            self._last_look = trainer.global_step if final else None
            self.look(trainer, task, final)


def validates(trainer: Any) -> bool:
    return bool(trainer.datamodule.classes and trainer.limit_val_batches)

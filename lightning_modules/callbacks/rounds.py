"""Training to the end: in rounds that double the run's length, until held-out samples stop gaining."""

from typing import Any, NamedTuple

from lightning import Callback, Trainer
from torch import Tensor
from torch.utils.data import Subset

from lightning_modules.callbacks.watching import undisturbed
from lightning_modules.metrics import CURVE, STILL_IMPROVING

FIRST_ROUND, FEWEST_ROUNDS = 125, 3
LAST_SHARE = 0.25
"""The last round, on all samples, takes at least this share of the steps before it."""


class _LastRound(NamedTuple):
    """Its steps, and the run's limit when it was planned."""

    first: int
    end: int
    limit: int


class Rounds(Callback):
    """Each round runs the whole schedule, so each score is that of a model whose rate has come down.

    The Trainer's own length is the limit. The validation split decides nothing.

    Attributes:
        is_held_out: For each training sample, whether only the last round trains on it.
        curve: The scores of those samples after each round.
    """

    def __init__(self, min_gain: float, is_held_out: Tensor) -> None:
        self.min_gain, self.is_held_out = min_gain, is_held_out
        self.curve: list[dict[str, float]] = []
        self._last: _LastRound | None = None

    @property
    def is_flat(self) -> bool:
        """Whether the latest round added less than ``min_gain`` to the top-1."""
        scores = [point["top1"] for point in self.curve]
        return len(scores) >= FEWEST_ROUNDS and scores[-1] - scores[-2] < self.min_gain

    def results(self) -> dict[str, Any]:
        """For metrics.json."""
        was_lengthened = self._last and self._last.first != self._scored_until()
        return {CURVE: self.curve} | ({} if was_lengthened else {STILL_IMPROVING: not self.is_flat})

    def on_train_start(self, trainer: Trainer, task: Any) -> None:
        self.is_held_out = self.is_held_out.to(task.device)
        self._plan(trainer, task)

    def on_train_batch_start(self, trainer: Trainer, task: Any, batch: Any, index: int) -> None:
        if not self._last and len(kept := (~self.is_held_out[batch["index"]]).nonzero()[:, 0]) > 1:
            batch |= {name: values.index_select(0, kept) for name, values in batch.items()}

    def on_train_batch_end(self, trainer: Any, task: Any, outputs: Any, batch: Any, index: int) -> None:
        if self._last or trainer.global_step < task.round[1]:
            return
        data, rows = trainer.datamodule, self.is_held_out.nonzero()[:, 0].tolist()
        with undisturbed(task), trainer.precision_plugin.forward_context():
            for held in data.evaluation_loader(Subset(data.unaugmented("train"), rows)):
                task.observe(trainer.strategy.batch_to_device(held))
            scores = {name: score for name, score in task.score().items() if name in ("top1", "ahc")}
        self.curve.append({"step": trainer.global_step, **scores})
        for logger in trainer.loggers:
            logger.log_metrics({f"held_out/{name}": scores[name] for name in scores}, trainer.global_step - 1)
        self._plan(trainer, task)

    def state_dict(self) -> dict[str, Any]:
        return {"curve": self.curve, "last": list(self._last or ())}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.curve = list(state_dict["curve"])
        self._last = _LastRound(*state_dict["last"]) if state_dict["last"] else None

    def _scored_until(self) -> int:
        return int(self.curve[-1]["step"]) if self.curve else 0

    def _plan(self, trainer: Trainer, task: Any) -> None:
        done, limit = self._scored_until(), task.total_steps
        end = max(2 * done, FIRST_ROUND)
        if self._last and self._last.limit != limit:  # Nothing is held out now, so it takes all the steps.
            self._last = _LastRound(trainer.global_step, limit, limit)
        elif not self._last and self.is_flat:
            self._last = _LastRound(done, min(round(done * (1 + LAST_SHARE)), limit), limit)
        elif not self._last and end * (1 + LAST_SHARE) > limit:
            self._last = _LastRound(done, limit, limit)
        task.round = (self._last.first, self._last.end) if self._last else (done, end)
        if self._last:
            trainer.fit_loop.max_epochs = -1  # An epoch that was ended early has counted in full.
            trainer.fit_loop.epoch_loop.max_steps = task.total_steps = self._last.end

"""The prototypes over the course of a run."""

from typing import Any

from lightning import Callback, Trainer
from torch import Tensor

from lightning_modules.callbacks.watching import undisturbed

KEY = "prototype_history"
"""Where a checkpoint holds the history: ``head.sketch().prototypes`` by step. It may be absent."""
MOST_SNAPSHOTS = 24
MOST_VALUES = 2**22
"""Large heads get fewer snapshots, though always the one of the start."""


class PrototypeHistory(Callback):
    """Keeps a few snapshots of the prototypes in the checkpoint, most of them early, when most happens."""

    def __init__(self) -> None:
        self.snapshots: dict[int, Tensor] = {}

    def on_train_start(self, trainer: Trainer, task: Any) -> None:
        self._room = min(max(MOST_VALUES // (task.head.num_classes * task.head.dim), 1), MOST_SNAPSHOTS)
        self._due = {int(task.total_steps * (n / self._room) ** 2) for n in range(self._room)}

    def on_train_batch_start(self, trainer: Trainer, task: Any, batch: Any, index: int) -> None:
        step = trainer.global_step
        if step not in self._due or step in self.snapshots or not trainer.is_global_zero:
            return
        with undisturbed(task):
            self.snapshots[step] = task.head.sketch().prototypes.detach().float().cpu().clone()
        if len(self.snapshots) > self._room:  # The run goes on from another's checkpoint.
            steps = sorted(self.snapshots)
            del self.snapshots[
                min(zip(steps[1:], steps, strict=False), key=lambda pair: pair[0] - pair[1])[0]
            ]

    def on_save_checkpoint(self, trainer: Trainer, task: Any, checkpoint: dict[str, Any]) -> None:
        checkpoint[KEY] = dict(self.snapshots)

    def on_load_checkpoint(self, trainer: Trainer, task: Any, checkpoint: dict[str, Any]) -> None:
        self.snapshots = dict(checkpoint.get(KEY, {}))

"""Drawing a run while it trains, and keeping its earlier prototypes for the pictures of their history."""

import io
import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path
from typing import Any

from lightning import Callback, Trainer
from lightning.pytorch.loggers import TensorBoardLogger
from PIL import Image
from tensorboard.compat.proto.summary_pb2 import Summary
from torch import Tensor

from heads._support.atomic import write
from lightning_modules.callbacks.watching import Watcher, add_summary, undisturbed

HISTORY = "prototype_history"
"""Where a checkpoint holds ``head.sketch().prototypes`` by step. A plain Trainer's has none."""
MOST_SNAPSHOTS = 24
MOST_VALUES = 2**22
"""Large heads get fewer snapshots, though always the one of the start."""
SHARE_OF_TIME = 0.04
MOST_SETS = 20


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
            _, crowded = min(pairwise(sorted(self.snapshots)), key=lambda steps: steps[1] - steps[0])
            del self.snapshots[crowded]

    def on_save_checkpoint(self, trainer: Trainer, task: Any, checkpoint: dict[str, Any]) -> None:
        checkpoint[HISTORY] = dict(self.snapshots)

    def on_load_checkpoint(self, trainer: Trainer, task: Any, checkpoint: dict[str, Any]) -> None:
        self.snapshots = dict(checkpoint.get(HISTORY, {}))


class Pictures(Watcher):
    """Draws into each logger that takes images and, over the previous ones, into ``folder``.

    The last weights are always drawn, and earlier ones as often as ``SHARE_OF_TIME`` allows. So the steps
    that get pictures depend on the machine; nothing else does.
    """

    def __init__(self, folder: Path, history: PrototypeHistory) -> None:
        self.folder, self.history = folder, history
        self._spent = self._next_progress = 0.0
        self._failed: set[str] = set()

    def on_train_start(self, trainer: Trainer, task: Any) -> None:
        self._started, self._first_progress = time.monotonic(), task.progress
        # Seconds for a set of pictures, until one has been timed. Class names take most of them.
        self._cost = 2 + min(task.head.num_classes, 256) / 75

    def look(self, trainer: Trainer, task: Any, final: bool) -> None:
        if not (final or self._is_due(task.progress)):
            return
        began = time.monotonic()
        with undisturbed(task), self._attempting("the pictures"):
            self._draw_all(trainer, task)
        self._cost = time.monotonic() - began
        self._spent += self._cost
        self._next_progress = task.progress + 1 / MOST_SETS

    def _is_due(self, progress: float) -> bool:
        """Whether the time so far pays for another set, and the whole run's for the last set too."""
        earned = SHARE_OF_TIME * (time.monotonic() - self._started)
        done = (progress - self._first_progress) / (1 - self._first_progress)
        needed = max(self._spent + self._cost, done * (self._spent + 2 * self._cost))
        return progress >= self._next_progress and needed <= earned

    def _draw_all(self, trainer: Any, task: Any) -> None:
        # Runs without pictures do not pay for matplotlib.
        from lightning_modules.pictures import PICTURES, Subject, take_sample

        sample = take_sample(task, trainer.datamodule, trainer.precision_plugin)
        confusion = getattr(task, "latest_confusion", None)
        subject = Subject(task, trainer.global_step, self.history.snapshots, sample, confusion)
        for name, picture in PICTURES.items():
            if picture.on_dashboard and not picture.lacks(subject):
                with self._attempting(f"the picture {name!r}"):
                    self._keep(trainer, name, picture.render([subject], "png"))

    def _keep(self, trainer: Trainer, name: str, png: bytes) -> None:
        write(self.folder / f"{name}.png", png)
        image, tag = Image.open(io.BytesIO(png)), f"pictures/{name}"
        entry = Summary.Image(width=image.width, height=image.height, colorspace=4, encoded_image_string=png)
        # Lightning logs scores at the index of the last step, which a resumed run does not purge.
        step = max(trainer.global_step - 1, 0)
        for logger in trainer.loggers:
            if isinstance(logger, TensorBoardLogger):
                add_summary(logger, Summary(value=[Summary.Value(tag=tag, image=entry)]), step)
            elif hasattr(logger, "log_image"):  # As Weights & Biases' logger has.
                logger.log_image(key=tag, images=[image], step=step)

    @contextmanager
    def _attempting(self, what: str) -> Iterator[None]:
        """No picture is worth the loss of a run."""
        try:
            yield
        except Exception as error:
            if what not in self._failed:
                self._failed.add(what)
                logging.getLogger("horolab").warning(f"Could not draw {what}; the run goes on. {error!r}")

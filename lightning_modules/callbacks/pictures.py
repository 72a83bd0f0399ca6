"""Drawing a run while it trains."""

import io
import logging
import time
from pathlib import Path
from typing import Any

from lightning import Trainer
from lightning.pytorch.loggers import TensorBoardLogger
from PIL import Image
from tensorboard.compat.proto.summary_pb2 import Summary

from heads._support.atomic import write
from lightning_modules.callbacks.history import PrototypeHistory
from lightning_modules.callbacks.watching import Watcher, add_summary, undisturbed

SHARE_OF_TIME = 0.04
MOST_SETS = 20


class Pictures(Watcher):
    """Draws into each logger that takes images and, over the previous ones, into ``folder``.

    The last weights are always drawn, and earlier ones as often as ``SHARE_OF_TIME`` allows. So the steps
    that get pictures depend on the machine; nothing else does.
    """

    def __init__(self, folder: Path, board: TensorBoardLogger, history: PrototypeHistory) -> None:
        super().__init__(board)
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
        with undisturbed(task):
            self._attempt("the pictures", self._draw_all, trainer, task)
        self._cost = time.monotonic() - began
        self._spent += self._cost
        self._next_progress = task.progress + 1 / MOST_SETS

    def _is_due(self, progress: float) -> bool:
        """Whether the time so far pays for another set, and the whole run's for the last set too."""
        earned = SHARE_OF_TIME * (time.monotonic() - self._started)
        done = (progress - self._first_progress) / (1 - self._first_progress)
        needed = max(self._spent + self._cost, done * (self._spent + 2 * self._cost))
        return progress >= self._next_progress and needed <= earned

    def _draw_all(self, trainer: Trainer, task: Any) -> None:
        from lightning_modules import pictures  # Runs without pictures do not pay for matplotlib.

        data = trainer.datamodule  # type: ignore[attr-defined]
        subject = pictures.Subject(
            task,
            trainer.global_step,
            self.history.snapshots,
            pictures.take_sample(task, data, trainer.precision_plugin),
            getattr(task, "latest_confusion", None),
        )
        for name, picture in pictures.PICTURES.items():
            if picture.on_dashboard and not picture.lacks(subject):
                self._attempt(f"the picture {name!r}", self._keep, trainer, name, picture, subject)

    def _keep(self, trainer: Trainer, name: str, picture: Any, subject: Any) -> None:
        png = picture.render([subject], "png")
        write(self.folder / f"{name}.png", png)
        image, tag = Image.open(io.BytesIO(png)), f"pictures/{name}"
        encoded = Summary.Image(
            width=image.width, height=image.height, colorspace=4, encoded_image_string=png
        )
        # Lightning logs scores at the index of the last step, which a resumed run does not purge.
        step = max(trainer.global_step - 1, 0)
        for logger in trainer.loggers:
            if isinstance(logger, TensorBoardLogger):
                add_summary(logger, Summary(value=[Summary.Value(tag=tag, image=encoded)]), step)
            elif hasattr(logger, "log_image"):  # As Weights & Biases' logger has.
                logger.log_image(key=tag, images=[image], step=step)

    def _attempt(self, what: str, action: Any, *arguments: Any) -> None:
        """No picture is worth the loss of a run."""
        try:
            action(*arguments)
        except Exception as error:
            if what not in self._failed:
                self._failed.add(what)
                logging.getLogger("horolab").warning(f"Could not draw {what}; the run goes on. {error!r}")

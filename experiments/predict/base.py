"""What ``Predictor`` needs of each task."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, ClassVar

from PIL import Image
from torch import Tensor

from datamodules.images import read_image
from datamodules.images.reading import Decoding, as_rgb, upright
from datamodules.listing import image_names
from lightning_modules import Task
from lightning_modules.answers.decisions import Answering

Source = str | os.PathLike | Image.Image


class TaskPredictor:
    """Reads one task's inputs, runs its model and writes the results. The defaults suit images.

    A task joins by a subclass in ``experiments.predict.predictor.PREDICTORS``.
    """

    kind: ClassVar[str] = "images"
    """What the inputs are called in a message."""
    sources: ClassVar[tuple[type, ...]] = (str, os.PathLike, Image.Image)
    """What one input may be."""
    batch_size: ClassVar[int] = 1
    outputs: ClassVar[tuple[str, ...]] = ()
    """The files and folders in the output folder that could be taken for inputs."""

    def __init__(self, task: Task, answering: Any) -> None:
        """``answering`` is None for a task without classes."""
        self.task = task
        self.answering: Answering = answering

    def find(self, folder: Path) -> list[str]:
        """The inputs in and below ``folder``, as sorted relative paths."""
        return image_names(folder)

    def read(self, source: Source) -> Any:
        """One input, as ``predict`` takes it. Several threads call this. A bad file is an InputError."""
        decoding = Decoding.of(self.task.preprocessing)
        if not isinstance(source, Image.Image):
            return read_image(Path(source).expanduser(), decoding)
        return as_rgb(upright(source).copy(), "given", decoding)

    def predict(self, samples: list[Any]) -> list[Any]:
        """A result for each of at most ``batch_size`` samples."""
        raise NotImplementedError

    def encode(self, samples: list[Any], with_features: bool) -> Iterable[tuple[Tensor, Tensor | None]]:
        """For each sample, what the head reads and, if asked for, what the backbone gives."""
        raise NotImplementedError

    def write(self, folder: Path, names: Sequence[str], results: Iterable[tuple[str, Any]]) -> None:
        """Write ``results``, which come lazily, by name, and leave out those ``names`` that are bad."""
        raise NotImplementedError

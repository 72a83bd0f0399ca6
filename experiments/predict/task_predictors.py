"""What ``Predictor`` needs of each task, and the two tasks that have one result per image."""

import logging
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from datamodules.feature_archive import checked_features, read_arrays
from datamodules.images import evaluation_transform, read_image
from datamodules.images.reading import Decoding, as_rgb, upright
from datamodules.listing import image_names
from experiments.predict.review import PAGE, THUMBNAILS, Review, thumbnail
from experiments.runs.devices import cpu_has_bfloat16
from heads._support.errors import unknown
from heads.geometry import clip_norm
from heads.geometry.precision import autocast
from lightning_modules import Classification, Pretraining, Task
from lightning_modules.answers.decisions import Answering
from lightning_modules.prediction_files import (
    EMBEDDINGS,
    TABLE,
    Prediction,
    filling,
    in_words,
    write_archive,
    write_embeddings,
    write_predictions,
)

ANSWER_OPTIONS = ("threshold", "decision", "accuracy", "among", "protect", "flip")
UNFAMILIAR, FEWEST = 0.6, 20
"""The mean novelty from which on a folder gets a warning, and the images that this takes on either side."""
Arrays = dict[str, Any]
Source = str | os.PathLike | Image.Image


class TaskPredictor:
    """Reads one task's inputs, runs its model and writes the results. The defaults suit images.

    A task joins by a subclass in ``experiments.predict.predictor.PREDICTORS``.
    """

    kind: ClassVar[str] = "images"
    """What the inputs are called in a message."""
    sources: ClassVar[tuple[type, ...]] = (str, os.PathLike, Image.Image)
    """What one input may be."""
    options: ClassVar[tuple[str, ...]] = ANSWER_OPTIONS
    """Those of ``Predictor`` that apply to the task."""
    batch_size: ClassVar[int] = 1
    outputs: ClassVar[tuple[str, ...]] = (TABLE,)
    """The files and folders that ``write`` makes."""
    review: Review
    """The page that ``write`` fills, if it is among the outputs."""

    def __init__(self, task: Task, answering: Any) -> None:
        """``answering`` is None for a task without classes."""
        self.task = task
        self.answering: Answering = answering

    def find(self, folder: Path) -> list[str]:
        """The inputs in and below ``folder``, as sorted relative paths."""
        return image_names(folder)

    def rows(self, source: Any) -> list[Any] | None:
        """The inputs, if this one ``source`` holds many."""
        return None

    def read(self, source: Source) -> Any:
        """One input, as ``predict`` takes it. Several threads call this. A bad file is an InputError."""
        decoding = Decoding.of(self.task.preprocessing)
        if not isinstance(source, Image.Image):
            return read_image(Path(source).expanduser(), decoding)
        return as_rgb(upright(source).copy(), "given", decoding)

    def predict(self, samples: list[Any]) -> list[Any]:
        """A result for each of at most ``batch_size`` samples."""
        raise NotImplementedError

    def read_file(self, file: Any) -> Any:
        """``read``, with whatever more ``write`` needs."""
        return self.read(file)

    def predict_files(self, samples: list[Any]) -> list[Any]:
        """``predict``, from what ``read_file`` gives to what ``write`` takes."""
        return self.predict(samples)

    def encode(self, samples: list[Any], with_features: bool) -> Iterable[tuple[Tensor, Tensor | None]]:
        """For each sample, what the head reads and, if asked for, what the backbone gives."""
        raise NotImplementedError

    def write(self, folder: Path, names: Sequence[str], results: Iterable[tuple[str, Any]]) -> None:
        """Write ``results``, which come lazily, by name, and leave out those ``names`` that are bad."""
        raise NotImplementedError

    def array_kinds(self, kinds: str | Sequence[str]) -> list[str]:
        """The kinds of array that ``all``, a name, names with commas or a list of names stand for."""
        available = ["probabilities"] * bool(self.answering) + ["features", "points"]
        asked = [kind.strip() for kind in (kinds if isinstance(kinds, str) else ",".join(kinds)).split(",")]
        for kind in asked:
            if kind not in (*available, "all"):
                raise unknown(f"array of the task {self.task.name!r}:", kind, [*available, "all"])
        return [kind for kind in available if kind in asked or "all" in asked]

    @torch.no_grad()
    def arrays(self, kinds: Sequence[str], samples: list[Any]) -> list[Arrays]:
        """The model's numbers in place of its answers."""
        results = []
        for points, features in self.encode(samples, "features" in kinds):
            arrays: Arrays = {"features": features}
            if "points" in kinds:
                arrays["points"] = clip_norm(points, self.task.head.clip)
            if "probabilities" in kinds:
                arrays["probabilities"] = self.answering.probabilities(points)
            results.append({kind: arrays[kind].cpu().numpy() for kind in kinds})
        return results

    def write_arrays(self, folder: Path, results: Iterable[tuple[str, Arrays]]) -> None:
        """One archive with a row per image or, for pixels and points, one archive per file."""
        about: Arrays = {"classes": np.array(self.answering.tree.classes)} if self.answering else {}
        if self.answering and self.task.dense:
            with filling(folder / "arrays"):
                for name, arrays in results:
                    write_archive(folder / "arrays" / f"{name}.npz", **about | arrays)
        else:
            rows = dict(results)
            for kind in next(iter(rows.values())):
                about[kind] = np.stack([row[kind] for row in rows.values()])
            write_archive(folder / "arrays.npz", files=np.array(list(rows)), **about)


class _Cropping(TaskPredictor):
    batch_size = 32

    def read(self, source: Source) -> Tensor:
        return evaluation_transform(self.task.preprocessing)(super().read(source))

    def batch(self, samples: list[Tensor]) -> Tensor:
        return torch.stack(samples).to(self.task.device)


class Classifier(_Cropping):
    """A ``Prediction`` per input, and a table of them."""

    task: Classification

    def predict(self, samples: list[Tensor]) -> list[Prediction]:
        return in_words(self._points(samples), self.answering)

    def _points(self, samples: list[Tensor]) -> Tensor:
        with self._as_trained():
            return self.task.features({"image": self.batch(samples)})

    def encode(self, samples: list[Tensor], with_features: bool) -> Iterable[tuple[Tensor, Tensor]]:
        with self._as_trained():
            features = self.task.backbone(images := self.batch(samples)).float()
            return zip(self.task.features({"image": images, "encoded": features}), features, strict=True)

    def _as_trained(self) -> torch.autocast:
        """A backbone that was trained in bfloat16 runs in it on a CPU that is faster so."""
        is_fast = self.task.device.type == "cpu" and cpu_has_bfloat16()
        is_half = is_fast and self.task.trained_precision == "bf16-mixed"
        return autocast(self.task.device, "bf16-mixed" if is_half else "32-true")

    def write(self, folder: Path, names: Sequence[str], results: Iterable[tuple[str, Prediction]]) -> None:
        write_predictions(folder, results := list(results), with_best=self.answering.backs_off)
        novelties = [answer.novelty for _, answer in results if answer.novelty is not None]
        if (calibration := self.answering.calibration) and min(len(novelties), calibration.samples) >= FEWEST:
            # The mean of the ranks is Mann and Whitney's statistic, with this standard error among equals.
            mean, error = np.mean(novelties), ((1 / len(novelties) + 1 / calibration.samples) / 12) ** 0.5
            if mean > max(UNFAMILIAR, 0.5 + 3 * error):
                logging.getLogger("horolab").warning(
                    f"The mean novelty of these {self.kind} is {mean:.2f}, not the usual 0.5, "
                    "so expect more wrong answers than promised.\nLabel a random sample of them, and run "
                    "`horolab calibrate` on that."
                )


class PhotoClassifier(Classifier):
    """The same, and the page that shows them."""

    outputs = (TABLE, PAGE, THUMBNAILS)

    def read_file(self, file: Path) -> tuple[Tensor, bytes]:
        image = TaskPredictor.read(self, file)
        return evaluation_transform(self.task.preprocessing)(image), thumbnail(image)

    def predict_files(self, samples: list[tuple[Tensor, bytes]]) -> list[tuple[Prediction, list[Any]]]:
        points = self._points([pixels for pixels, _ in samples])
        answers, probabilities = self.answering(points), self.answering.probabilities(points).numpy()
        results = []
        for row, said in enumerate(in_words(points, self.answering, answers)):
            node, label, novelty = int(answers.node[row]), int(answers.label[row]), said.novelty
            chances = self.review.chances(probabilities[row], label)
            results.append((said, [samples[row][1], node, label, novelty and round(novelty, 3), *chances]))
        return results

    def write(self, folder: Path, names: Sequence[str], results: Iterable[tuple[str, Any]]) -> None:
        predictions = []
        for name, (prediction, shown) in results:
            self.review.add(name, *shown)
            predictions.append((name, prediction))
        super().write(folder, names, predictions)
        self.review.write()


class FeatureClassifier(Classifier):
    """The same for the rows of an array or an archive of features."""

    kind, sources, batch_size = "rows", (np.ndarray, Tensor, str, os.PathLike), 1024

    def rows(self, source: Any) -> list[Any] | None:
        if isinstance(source, str | os.PathLike):
            return list(self._checked(read_arrays(Path(source).expanduser(), "features")["features"], source))
        return None if np.ndim(source[:1]) == 1 else list(self._checked(source, "the array"))

    def read(self, source: Any) -> Tensor:
        return torch.tensor(self._checked(source[None], "the array")[0])

    def _checked(self, features: Any, source: object) -> np.ndarray:
        array = (
            features.detach().cpu().float().numpy() if isinstance(features, Tensor) else np.asarray(features)
        )
        return checked_features(array, source, self.task.preprocessing["feature_width"])


class Embedder(_Cropping):
    """The pretrained target encoder's features."""

    task: Pretraining
    options, outputs = (), (EMBEDDINGS,)

    def predict(self, samples: list[Tensor]) -> list[np.ndarray]:
        return list(self.task(self.batch(samples)).cpu().numpy())

    def encode(self, samples: list[Tensor], with_features: bool) -> Iterable[tuple[Tensor, Tensor]]:
        features = self.task(self.batch(samples))
        return zip(self.task.target_projector(features), features, strict=True)

    def write(self, folder: Path, names: Sequence[str], results: Iterable[tuple[str, np.ndarray]]) -> None:
        done = dict(results)
        write_embeddings(folder, list(done), np.stack(list(done.values())))

"""A checkpoint as a function of files."""

import logging
import os
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, Literal

import torch

import heads
from datamodules.loaders import read_ahead
from experiments.predict.output import replacing
from experiments.predict.review import PAGE, Review, promise
from experiments.predict.scan_labeller import ScanLabeller
from experiments.predict.segmenter import Segmenter
from experiments.predict.task_predictors import Embedder, FeatureClassifier, PhotoClassifier, TaskPredictor
from experiments.runs.devices import choose_device
from experiments.runs.terminal import with_progress
from heads._support import plugins
from heads._support.errors import InputError, fitting_in_memory, some
from heads.calibration.paths import Among
from heads.prototypes import deferred
from lightning_modules import Classification, ImageSegmentation, PointSegmentation, Pretraining, Task, load
from lightning_modules.checkpoints import sent_in
from lightning_modules.supervised import Supervised

Compute = Callable[[list[Any]], list[Any]]
PREDICTORS: dict[type[Task], type[TaskPredictor]] = {
    Classification: PhotoClassifier,
    ImageSegmentation: Segmenter,
    Pretraining: Embedder,
    PointSegmentation: ScanLabeller,
}


class Predictor:
    """A trained model with its preprocessing. It needs no dataset, tree file or network.

    Args:
        checkpoint: A checkpoint, or the folder of a run.
        threshold: Climb from the class to the first node of the tree that is at least this probable.
        decision: The head's option of that name, in place of the one that it was trained with.
        max_size: For segmentation, the longest side that the network sees, in place of the run's.
        device: By default a CUDA device if there is one, else the CPU.
        accuracy: Answer as specifically as is possible with this share of the answers right, such as 0.95.
        among: The names of the only classes or groups that can occur.
        protect: The names of classes, or of their groups, for each of which the accuracy is to hold too.
        trust_code: Import any code that the checkpoint names.
        columns: For scans, the float32 values of a point in .bin files. By default as in training, in KITTI
            or in nuScenes, whichever fits.
        intensity_scale: For scans, the sensor's largest intensity. By default as in training.
        flip: For pixels and points, also look at the mirror image. By default as the model was calibrated.
        radius: For segmentation, also write each pixel's distance from the origin, as radius/NAME.tif.

    Attributes:
        model: The task's LightningModule.
    """

    def __init__(
        self,
        checkpoint: str | Path,
        *,
        threshold: float | None = None,
        decision: Literal["argmax", "tree"] | None = None,
        max_size: int | None = None,
        device: str | torch.device | None = None,
        accuracy: float | None = None,
        among: Among | None = None,
        protect: Among | None = None,
        trust_code: bool = False,
        columns: int | None = None,
        intensity_scale: float | None = None,
        flip: bool | None = None,
        radius: bool | None = None,
    ) -> None:
        device = choose_device(device)
        self.model = model = load(checkpoint, trust_code=trust_code)
        self._checkpoint = Path(checkpoint).expanduser().absolute()
        predictor = next((PREDICTORS[kind] for kind in type(model).__mro__ if kind in PREDICTORS), None)
        if predictor is None:
            raise InputError(
                f"{checkpoint} is of the task {type(model).__name__}, whose inputs horolab cannot read.\n"
                f"It predicts with {some((kind.__name__ for kind in PREDICTORS), 9)} and their subclasses."
            )
        predictor = FeatureClassifier if "feature_width" in model.preprocessing else predictor
        options: dict[str, Any] = {
            "threshold": threshold,
            "accuracy": accuracy,
            "among": among,
            "protect": protect,
        }
        own = {"max_size": max_size, "columns": columns, "intensity_scale": intensity_scale, "radius": radius}
        for option, value in (options | own | {"decision": decision, "flip": flip}).items():
            if value is not None and option not in predictor.options:
                raise InputError(f"{checkpoint} is of the task {model.name!r}, which takes no {option}.")
        answering = None
        if isinstance(model, Supervised):
            if decision not in (None, model.head.decision):
                with plugins.stored(sent_in(checkpoint), trust_code):
                    model.head = _with_decision(model, decision)
            if flip is not None:
                model.use_flip(flip)
            answering = model.to(device).answering(**options)
        self._task = predictor(model.to(device), answering, **{k: v for k, v in own.items() if v is not None})

    def __call__(self, source: Any) -> Any:
        """The result for a path or a PIL image, or a list of results for several.

        A model that was trained on features takes a vector, an (N, width) array, or an archive's path.

        It is a ``Prediction`` in classification, a ``Segmentation`` in segmentation, ``PointLabels``
        for a scan, and after pretraining the embedding, as a NumPy vector.
        """
        return self._each(source, self._task.predict)

    def arrays(self, source: Any, kinds: str | Sequence[str] = "all") -> Any:
        """A dict of NumPy arrays for one input, or a list of them for several.

        Args:
            kinds: Any of ``probabilities`` (of all classes, calibrated), ``features`` (the backbone's) and
                ``points`` (what the head reads, as tangent vectors). Channels come last.
        """
        return self._each(source, partial(self._task.arrays, self._task.array_kinds(kinds)))

    def write(self, source: str | Path, output: str | Path, arrays: str | Sequence[str] | None = None) -> int:
        """Do what ``horolab predict`` does for a folder or a file, and return the number of results.

        With ``arrays``, it writes those kinds of array instead of the answers.
        A file that cannot be read is left out. An InputError names it once all others are written.
        """
        source, output, task = Path(source).expanduser(), Path(output).expanduser(), self._task
        kinds = None if arrays is None else task.array_kinds(arrays)
        files, problems = self._inputs(source, output), dict[str, InputError]()
        if PAGE in task.outputs and not kinds:
            task.review = Review(output, source, self._checkpoint, self.model, task.answering)
        work = (task.read, partial(task.arrays, kinds)) if kinds else (task.read_file, task.predict_files)
        results = self._results(files, problems, *work)
        if first := next(results, None):  # With no result, the earlier ones stay.
            dense_arrays = self._task.answering and self.model.dense
            names = ["arrays" if dense_arrays else "arrays.npz"] if kinds else self._task.outputs
            with replacing(output, source, names):
                if kinds:
                    self._task.write_arrays(output, chain([first], results))
                else:
                    self._task.write(output, list(files), chain([first], results))
        if problems:
            done = len(files) - len(problems)
            raise InputError(
                f"{len(problems):,} of {len(files):,} {self._task.kind} could not be read: {some(problems)}."
                + (f"\nThe results for the other {done:,} are in {output}" if done else "")
            )
        return len(files)

    def promise(self) -> list[str]:
        """Sentences on how often its answers are right, and on what that rests."""
        return promise(self.model, self._task.answering)

    @torch.no_grad()
    def _each(self, source: Any, compute: Compute) -> Any:
        rows = self._task.rows(source)
        is_one = rows is None and isinstance(source, self._task.sources)
        results = []
        for batch in self._batches([source] if is_one else rows or list(source)):
            if wrong := [type(item).__name__ for item in batch if not isinstance(item, self._task.sources)]:
                raise InputError(f"Expected paths or PIL images; found {wrong[0]}. Try PIL.Image.fromarray.")
            results += compute([self._task.read(item) for item in batch])
        return results[0] if is_one else results

    def _inputs(self, source: Path, output: Path) -> dict[str, Any]:
        """The files by their names in the results, without any that the results would replace."""
        if not source.exists():
            raise InputError(f"The input {source} does not exist.\nGive a file or a folder.")
        if rows := self._task.rows(source):
            return {str(number): row for number, row in enumerate(rows)}
        found = {source.name: source}
        if source.is_dir() and not (found := {name: source / name for name in self._task.find(source)}):
            raise InputError(f"Found no {self._task.kind} in or below {source}.")
        # Unlike `resolve`, this takes a link that leads back to itself.
        written = [os.path.realpath(output / name) for name in self._task.outputs]
        files = {
            n: f for n, f in found.items() if not any(map(Path(os.path.realpath(f)).is_relative_to, written))
        }
        if not files:
            raise InputError(f"The results in {output} would replace {source}.\nChoose another --output.")
        return files

    @torch.no_grad()
    def _results(
        self, files: dict[str, Path], problems: dict[str, InputError], reader: Callable, compute: Compute
    ) -> Iterator[tuple[str, Any]]:
        def read(name: str) -> Any:
            try:
                return reader(files[name])
            except InputError as error:
                return error

        batches = self._batches(list(files))
        loaded = read_ahead(read, batches, torch.get_num_threads())
        for names, found in zip(batches, with_progress(loaded, len(batches), "Predicting"), strict=True):
            samples = dict(zip(names, found, strict=True))
            for name in names:
                if isinstance(samples[name], InputError):
                    problems[name] = samples.pop(name)
                    logging.getLogger("horolab").warning(str(problems[name]).splitlines()[0])
            if samples:
                with fitting_in_memory(some(files[n] if isinstance(files[n], Path) else n for n in samples)):
                    yield from zip(samples, compute(list(samples.values())), strict=True)

    def _batches(self, items: list[Any]) -> list[list[Any]]:
        size = self._task.batch_size
        return [items[start : start + size] for start in range(0, len(items), size)]


def _with_decision(model: Supervised, decision: str | None) -> heads.Head:
    options = {**(model.hparams["head_options"] or {}), "decision": decision}
    with deferred():
        head = heads.create(model.hparams["head"], model.head.dim, len(model.classes), model.tree, **options)
    head.load_state_dict(model.head.state_dict())
    return head.eval()

"""The features that a frozen backbone gives a dataset's images, computed once."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import timm
import torch
from lightning import Trainer
from torch import Tensor
from torch.utils.data import Subset

from datamodules import ClassificationData
from datamodules.encoded import EncodedData, cached_features
from datamodules.image_data import ImageData
from datamodules.images import ImageSet, LabelledImages, evaluation_transform
from datamodules.images.similar import similar_groups
from datamodules.loaders import spare_cores
from experiments.runs.terminal import with_progress
from heads._support.errors import InputError
from heads.geometry.precision import at_least_float32
from lightning_modules import Task

AUTOCAST = {"bf16-mixed": torch.bfloat16, "bf16": torch.bfloat16, "16-mixed": torch.half, "16": torch.half}
LARGEST_BATCH, CPU_BATCH = 256, 16
"""Images encoded at a time, unless data.eval_batch_size says otherwise. More would outgrow a CPU's cache."""


@dataclass
class FrozenEncoder:
    """The backbone that ``task`` keeps, in evaluation mode on its device, reading the images of ``data``.

    ``data`` belongs to no trainer, so its loaders give every image to the one process that asks.
    """

    task: Task
    data: ImageData
    precision: str

    def __post_init__(self) -> None:
        self.backbone = self.task.get_submodule(self.task.kept_backbone).eval()
        largest = CPU_BATCH if self.task.device.type == "cpu" else LARGEST_BATCH
        self.data.eval_batch_size = self.data.eval_batch_size or min(self.data.batch_size, largest)
        if self.data.workers is None and self.task.device.type != "cpu":
            self.data.workers = spare_cores()

    @torch.no_grad()
    def __call__(self, images: Tensor) -> Tensor:
        """A batch's features, in float32 or better."""
        half = AUTOCAST.get(self.precision)
        with torch.autocast(self.task.device.type, half, enabled=half is not None):
            features = self.backbone(images.to(self.task.device))
        return at_least_float32(features)

    @cached_property
    def identity(self) -> str:
        """A digest of all that decides an image's features."""
        architecture = [self.task.hparams[key] for key in ("backbone", "backbone_options")]
        settings = [*architecture, timm.__version__, self.data.preprocessing, self.precision]
        settings.append(getattr(self.backbone, "code", ""))  # That of a user's own backbone.
        digest = hashlib.sha256(repr(settings).encode())
        for tensor in self.backbone.state_dict().values():
            digest.update(tensor.cpu().flatten().view(torch.uint8).numpy().data)
        return digest.hexdigest()

    def features(self, images: ImageSet, rows: Sequence[int] | None = None) -> Tensor:
        """The features of ``images``, or of these ``rows`` of them, under the evaluation transform."""
        rows = range(len(images)) if rows is None else rows
        return cached_features(images, rows, self.identity, partial(self._batches, images))

    def _batches(self, images: ImageSet, rows: Sequence[int]) -> Iterator[Tensor]:
        samples = LabelledImages(images, evaluation_transform(self.data.preprocessing))
        loader = self.data.evaluation_loader(Subset(samples, rows))
        for batch in with_progress(loader, len(loader), f"Computing the features of {len(rows):,} images"):
            features = self(batch["image"]).cpu()
            if not features.isfinite().all():
                name = images.name(int(batch["index"][~features.isfinite().all(1)][0]))
                raise InputError(
                    f"The backbone's features of {name} are not finite at precision {self.precision}.\n"
                    "Its weights have diverged, or it needs a higher precision."
                )
            yield features


def encoder_for(task: Task, data: ImageData, trainer: Trainer) -> FrozenEncoder:
    """For use before ``trainer`` has started, on the device and at the precision that it will use."""
    return FrozenEncoder(task.to(trainer.strategy.root_device), data, trainer.precision)


def hold_out_similar(task: Task, data: ImageData, trainer: Trainer) -> None:
    """Draw the validation split as clusters of the starting backbone's features, before it is trained."""
    if data.awaits_groups:
        batch_size, workers = data.eval_batch_size, data.workers
        data.use_groups(similar_groups(data.found.train, encoder_for(task, data, trainer).features))
        data.eval_batch_size, data.workers = batch_size, workers
        task.train()


def on_cached_features(task: Task, data: ClassificationData) -> EncodedData:
    """``data`` as the features of the frozen backbone, at the precision of the trainer that fits ``task``."""
    return EncodedData(data, partial(_trainer_features, task, data))


def _trainer_features(task: Task, data: ClassificationData, images: ImageSet) -> Tensor:
    return FrozenEncoder(task, data, task.trainer.precision).features(images)

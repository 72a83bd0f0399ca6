"""What the frozen part of a backbone makes of a dataset's images, computed once and cached."""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import timm
import torch
from lightning import Trainer
from torch import Tensor

from datamodules.image_data import ImageData
from datamodules.images import ImageSet, evaluation_transform
from datamodules.loaders import read_ahead, spare_cores
from datamodules.rows import Rows, cached_rows
from experiments.runs.terminal import with_progress
from heads._support.errors import InputError
from heads.geometry.precision import at_least_float32, autocast
from lightning_modules import Task
from lightning_modules.backbones.blocks import Top

LARGEST_BATCH, CPU_BATCH = 256, 16
"""Images encoded at a time, unless data.eval_batch_size says otherwise. More would outgrow a CPU's cache."""


@dataclass
class FrozenEncoder:
    """The backbone that ``task`` keeps, in evaluation mode on its device, reading images as ``data`` does.

    Attributes:
        top: The last blocks, if they are to train. The tokens that enter them are then cached too.
    """

    task: Task
    data: ImageData
    precision: str
    top: Top | None = None

    def __post_init__(self) -> None:
        self.backbone: Any = self.task.get_submodule(self.task.kept_backbone).eval()
        self.on_cpu = self.task.device.type == "cpu"
        largest = CPU_BATCH if self.on_cpu else LARGEST_BATCH
        self.batch_size = self.data.eval_batch_size or min(self.data.batch_size, largest)

    def __call__(self, images: Tensor) -> Tensor:
        """A batch's features, in float32 or better."""
        return at_least_float32(self._run(self.backbone, images))

    def features(self, images: ImageSet, rows: Sequence[int] | None = None) -> Tensor:
        """The features of ``images``, or of these ``rows`` of them, under the evaluation transform."""
        return torch.from_numpy(self.feature_rows(images if rows is None else images.select(rows))[:])

    def feature_rows(self, images: ImageSet) -> Rows:
        """Those features, left on the disk."""
        if (top := self.top) is None:
            return self._cached(self.identity, images, lambda rows: map(self, self._pixels(images, rows)))
        tokens = self.tokens(images)

        def compute(rows: np.ndarray) -> Iterator[Tensor]:
            for batch in with_progress(
                batches := self._batches(rows), len(batches), "Finishing the features"
            ):
                yield at_least_float32(self._run(top, torch.from_numpy(tokens[batch]).to(self.task.dtype)))

        return self._cached(self.identity, images, compute)

    def tokens(self, images: ImageSet) -> Rows:
        """What enters ``top``, in half precision."""
        assert self.top

        def compute(rows: np.ndarray) -> Iterator[Tensor]:
            return (self._run(self.backbone.entering, batch).half() for batch in self._pixels(images, rows))

        return self._cached(self._digest(skipped=self.top.tensors()), images, compute)

    @cached_property
    def identity(self) -> str:
        """A digest of all that decides an image's features."""
        return self._digest(skipped=())

    def _digest(self, skipped: Iterable[Tensor]) -> str:
        hparams, changing = self.task.hparams, set(map(id, skipped))
        settings = [hparams.get("backbone"), hparams.get("backbone_options"), timm.__version__]
        settings += [self.data.preprocessing, self.precision, hparams.get("backbone_config")]
        settings.append(getattr(self.backbone, "code", ""))  # That of a user's own backbone.
        digest = hashlib.sha256(repr(settings).encode())
        for tensor in self.backbone.state_dict(keep_vars=True).values():
            if id(tensor) not in changing:
                digest.update(tensor.detach().cpu().flatten().view(torch.uint8).numpy().data)
        return digest.hexdigest()

    @torch.no_grad()
    def _run(self, network: Callable[[Tensor], Tensor], inputs: Tensor) -> Tensor:
        with autocast(self.task.device, self.precision):
            return network(inputs.to(self.task.device))

    def _batches(self, rows: np.ndarray) -> list[np.ndarray]:
        return np.split(rows, range(self.batch_size, len(rows), self.batch_size))

    def _pixels(self, images: ImageSet, rows: np.ndarray) -> Iterator[Tensor]:
        transform, batches = evaluation_transform(self.data.preprocessing), self._batches(rows)
        threads = self.data.workers or (torch.get_num_threads() if self.on_cpu else spare_cores())
        decoded = read_ahead(lambda row: transform(images.image(int(row))), batches, threads)
        title = f"Computing the features of {len(rows):,} {self.data.sample}s"
        return map(torch.stack, with_progress(decoded, len(batches), title))

    def _cached(self, name: str, images: ImageSet, compute: Callable[[np.ndarray], Iterable[Tensor]]) -> Rows:
        """An image is known by its contents, and ``name`` changes whenever its row would."""

        def checked(rows: np.ndarray) -> Iterator[np.ndarray]:
            for batch, found in zip(self._batches(rows), compute(rows), strict=True):
                if not (is_finite := found.flatten(1).isfinite().all(1).cpu().numpy()).all():
                    raise InputError(
                        f"The backbone's features of {images.name(int(batch[~is_finite][0]))} are not finite "
                        f"at precision {self.precision}.\nIt has diverged, or needs a higher precision."
                    )
                yield found.cpu().contiguous().numpy()

        return cached_rows(f"features/{name}", images.digests(range(len(images))), checked)


def encoder_for(task: Task, data: ImageData, trainer: Trainer, caches_tokens: bool) -> FrozenEncoder:
    """On the device and at the precision of ``trainer``, whether that has started or not."""
    top = getattr(task.backbone, "top", None) if caches_tokens else None
    return FrozenEncoder(task.to(trainer.strategy.root_device), data, trainer.precision, top)

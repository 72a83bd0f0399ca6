"""The ``paper`` recipes under horolab's own Trainer, on generated files of the real datasets' sizes."""

import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import redirect_stdout, suppress
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from datamodules import DataModule
from datamodules.cache import cached
from datamodules.images.cityscapes import IMAGE, MASK
from datamodules.samples import scans, scenes
from experiments.config.options import Config
from experiments.runs.planning import Planner
from experiments.runs.terminal import quiet
from experiments.runs.training import build
from lightning_modules import Task

Script = Callable[[Task, DataModule], Iterator[Any]]
"""Yields batches. It goes on when the step on each is over, and its end is the end of the run."""

HEADS = {
    "pretrain/paper": ("cosine", "ideal"),
    **dict.fromkeys(("classify/paper", "cityscapes/paper", "nuscenes/paper"), ("euclidean", "horosphere")),
}
"""Each recipe's Euclidean and hyperbolic head."""
REDUCED: dict[str, Config] = {
    "pretrain/paper": {"data.batch_size": 2, "data.views.focal": 2},
    "classify/paper": {"data.batch_size": 8},
    "cityscapes/paper": {"data.batch_size": 2, "data.crop_size": [64, 128]},
    "nuscenes/paper": {"data.batch_size": 2, "data.voxel_size": 2.0},
}
"""The same networks on inputs that a CPU gets through in about a second."""
PHOTO, FRAME, AZIMUTHS = (500, 375), (2048, 1024), 1084
"""The sizes of ImageNet's commonest images, of Cityscapes' frames and of nuScenes' scans."""


def generated(recipe: str) -> Config:
    """The options that give a recipe its data, with no download. CIFAR's part goes to the built-in sample."""
    root = cached("benchmark-data-1", _write)
    options: dict[str, Config] = {
        "pretrain/paper": {"data.root": root / "photos", "data.dataset": "folder"},
        "cityscapes/paper": {"data.root": root / "frames", "model.pretrained": False},
        "nuscenes/paper": {"data.root": root / "scans"},
    }
    return {**options.get(recipe, {}), "data.epoch_size": 2**17}


def train(config: str | Path, options: Config, script: Script) -> None:
    """Train on one device as ``horolab fit`` does, on the batches of ``script``, and keep nothing."""
    with tempfile.TemporaryDirectory() as folder, quiet(), redirect_stdout(sys.stderr):
        usual = {"run": folder, "trainer.devices": 1, "trainer.num_sanity_val_steps": 0}
        task, data, trainer = build(Planner().plan(str(config), usual | options))
        data.trainer = trainer
        batches = _Scripted(script(task, data))
        data.train_dataloader = lambda: batches  # type: ignore[method-assign, assignment, return-value]
        with suppress(_Over):
            trainer.fit(task, datamodule=data)


def loader(data: DataModule, workers: int | None = 0) -> Iterator[Any]:
    """The training batches. With ``workers`` None, they come from as many processes as in a run."""
    data.workers = workers
    return iter(type(data).train_dataloader(data))


class _Over(Exception):
    """Ends a run without a validation or a checkpoint."""


class _Scripted:
    def __init__(self, batches: Iterator[Any]) -> None:
        self.batches = batches

    def __len__(self) -> int:
        return 10**6  # Without a length, Lightning would fetch a batch ahead.

    def __iter__(self) -> Iterator[Any]:
        for batch in self.batches:
            yield dict(batch)
        raise _Over


def _write(root: Path) -> None:
    picture, mask = map(Image.fromarray, scenes.scene("benchmark"))

    def enlarged(size: tuple[int, int]) -> Image.Image:
        """With a camera's grain, so that it takes as long to decode as a photo."""
        pixels = np.asarray(picture.resize(size)) + np.random.default_rng(0).normal(0, 4, (*size[::-1], 3))
        return Image.fromarray(pixels.clip(0, 255).astype(np.uint8))

    def copies(image: Image.Image, folders: list[str], ending: str) -> None:
        image.save(first := root / f"first{ending}", quality=90)
        for folder in folders:
            (root / folder).mkdir(parents=True)
            for number in range(8):
                shutil.copy(first, root / folder / f"generated_000000_{number:06d}{ending}")

    splits = ("train", "val")
    copies(enlarged(PHOTO), [f"photos/{split}/{label}" for split in splits for label in "ab"], ".jpg")
    copies(enlarged(FRAME), [f"frames/leftImg8bit/{split}/generated" for split in splits], IMAGE)
    masks = [f"frames/gtFine/{split}/generated" for split in splits]
    copies(mask.resize(FRAME, Image.Resampling.NEAREST), masks, MASK)
    scans.write(root / "scans", scans_per_scene=1, azimuths=AZIMUTHS)

"""The training losses of each task's first two epochs, of three steps each."""

import hashlib
from importlib.metadata import version

import numpy as np
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from tests.released import folders
from tests.running import horolab, tiny

# At dim 2 the prototypes have a closed form.
PORTABLE = {
    "pretrain": "pretrain --model.dim=2",
    # Under the recipe's AdamW, this one's third loss moves by 1% with the processor's rounding.
    "pretrain, cosine": "pretrain --model.head=cosine --model.optimizer.name=sgd "
    "--model.optimizer.lr_scale=0.1",
    "pretrain, geodesic": "pretrain --model.head=geodesic",
    "classify": "classify --model.dim=2",
    "classify, euclidean": "classify --model.head=euclidean --data.augmentation=resized_crop",
    "classify, busemann": "classify --model.head=busemann --model.dim=2 --data.augmentation=pad_crop",
    "classify, his": "classify --model.head=his --model.optimizer.name=sgd --data.augmentation=flip",
    "classify, folder": "classify --model.head=geodesic --data.root=photos --data.class_weights=inverse",
    "classify, cached features": "classify --model.head=horosphere_scaled --model.dim=2 --data.root=photos "
    "--model.freeze_backbone=true --model.standardize=true",
    "segment": "segment --model.dim=2",
    "lidar": "lidar --model.dim=2",
}
# Above it they are optimised, and end wholly elsewhere if a single rounding differs.
OPTIMISED = {"pretrain, uniform prototypes": "pretrain", "classify, smart prototypes": "classify"}
BRIEF = (
    "--trainer.max_epochs=2 --trainer.log_every_n_steps=1 --trainer.check_val_every_n_epoch=2 "
    "--trainer.limit_val_batches=1 --trainer.num_sanity_val_steps=0"
)


def first_losses(case, folder, *options):
    """``folder`` is the working directory."""
    task, *own = (PORTABLE | OPTIMISED)[case].split()
    folders.photos(folder / "photos")
    assert horolab(*tiny(task, folder / "run", *own, *BRIEF.split(), *options)) == 0
    return list(logged_losses(folder / "run").values())


def logged_losses(run):
    """The loss at each step in a run's TensorBoard log."""
    return {event.step: event.value for event in EventAccumulator(str(run)).Reload().Scalars("train/loss")}


def arithmetic():
    """Tells apart the processors and libraries that round the placement of prototypes differently."""
    points = folders.noise("points", 16, 3).astype(np.float32) / 255
    digest = hashlib.sha256((np.exp(points @ points.T) @ points).tobytes()).hexdigest()[:16]
    return ", ".join([digest, *(f"{name} {version(name)}" for name in ("numpy", "scipy", "POT"))])

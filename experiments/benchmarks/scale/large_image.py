"""Validating a segmentation run on one very large image and its mask."""

import io
import tempfile
from collections.abc import Iterator
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from experiments.benchmarks.measure import in_fresh_process
from experiments.benchmarks.scale import Row, gigabytes
from experiments.main import main
from experiments.runs.training import fit

PIXELS, CLASSES = 50_000_000, 19


def rows(device: torch.device, share: float) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as name, redirect_stdout(io.StringIO()):
        folder = Path(name)
        options = {
            "run": folder / "run",
            "data": {"root": _dataset(folder / "small", 64), "max_size": None, "batch_size": 2},
            "model.pretrained": False,
            "trainer": {"max_steps": 1, "accelerator": device.type, "devices": 1},
            "pictures": False,
        }
        fit("segment/quick", options)
        large = _dataset(folder / "large", round((share * PIXELS) ** 0.5))
        arguments = [f"--ckpt_path={folder / 'run'}", f"--data.root={large}"]
        _, peak = in_fresh_process(partial(main, ["validate", *arguments]))
    yield Row("Validating ResNet-18 on a 50-megapixel image and mask", gigabytes(peak), "under 2 GB")


def _dataset(root: Path, side: int) -> Path:
    """One small training image, and a validation image with that ``side``."""
    blocks = np.random.default_rng(0).integers(CLASSES, size=(64, 64), dtype=np.uint8)
    for split, size in {"train": (64, 64), "val": (side, side)}.items():
        for kind, picture in {"masks": blocks, "images": np.dstack([blocks * 13] * 3)}.items():
            (folder := root / kind / split).mkdir(parents=True)
            Image.fromarray(picture).resize(size, Image.Resampling.NEAREST).save(folder / "scene.png")
    (root / "classes.txt").write_text("\n".join(f"class{n}" for n in range(CLASSES)))
    return root

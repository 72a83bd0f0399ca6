"""What PolarMix adds to a LiDAR step: reading a second scan, mixing, and the points that it pastes."""

import os
from collections import Counter
from collections.abc import Callable
from pathlib import Path

import torch

from datamodules import LidarData
from experiments.benchmarks._steps import training_step
from experiments.benchmarks.measure import median_seconds, print_table
from experiments.runs.planning import Planner
from lightning_modules import PointSegmentation

NETWORK = "minkunet_small"
"""The cheapest, beside which the loading weighs most."""


def run(device: torch.device, scans: int = 64) -> None:
    real = Path(os.environ.get("HOROLAB_TEST_DATA", ""), "kitti-as-nuscenes")
    root, origin = (str(real), "the SemanticKITTI sample") if real.is_dir() else (None, "generated scans")
    options = Planner().config("nuscenes/paper", {})["data"] | {
        "root": root,
        "batch_size": 1,
        "epoch_size": scans,
    }
    data = {"Unmixed": LidarData(**options | {"swap": 0, "paste": False}), "Mixed": LidarData(**options)}
    points: dict[str, list[int]] = {name: [] for name in data}
    steps = {name: _step(data[name], device, points[name]) for name in data}
    # A sum and not a median, because the few scans that are full of objects count too.
    seconds = Counter[str]()
    for _ in range(scans):
        seconds.update(median_seconds(steps, device, repeats=1, warmup=0))
    rows = [
        (name, f"{sum(points[name]) // scans:,}", f"{time / scans:.3f}", f"{time / seconds['Unmixed']:.3f}")
        for name, time in seconds.items()
    ]
    title = f"Loading one scan and a step of {NETWORK} on it: the mean of {scans}, from {origin}"
    print_table(title, ["", "Points", "Seconds", "× unmixed"], rows)


def _step(data: LidarData, device: torch.device, points: list[int]) -> Callable[[], None]:
    task = PointSegmentation(NETWORK, classes=data.classes, preprocessing=data.preprocessing).to(device)
    loader = data.train_dataloader()
    batches = iter(loader)

    def loss() -> torch.Tensor:
        batch = {key: value.to(device) for key, value in next(batches).items()}
        points.append(len(batch["target"]))
        return task.loss(task.features(batch), batch["target"])

    step = training_step(task, loss)
    step()  # The first one pays for what the libraries set up.
    points.clear()
    batches = iter(loader)
    return step

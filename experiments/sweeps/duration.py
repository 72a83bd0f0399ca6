"""About how long a sweep on cached features will take."""

import math

import torch

from datamodules import ClassificationData
from experiments.benchmarks.measure import timed
from experiments.runs.planning import Plan
from experiments.runs.terminal import quiet
from experiments.runs.training import build
from experiments.runs.tuning import costs, in_minutes, visits
from experiments.sweeps.tuning import Tuning
from lightning_modules import Classification
from lightning_modules.callbacks.rounds import FEWEST_ROUNDS, FIRST_ROUND

TRIES = 2.5
"""How many values a tuning usually tries."""
OVERHEAD, SECONDS_A_RUN, SECONDS_A_SAMPLE = 1.25, 2.0, 2e-4
"""The factor on a bare step's time, and what a run spends on reading its data and on its scores."""


@quiet()
def estimate(plan: Plan, cells: list[tuple[int, int]], tuning: Tuning | None, jobs: int) -> str | None:
    """A sentence on runs like ``plan``, given each cell's dim and its number of seeds."""
    task, data, trainer = build(plan)
    if not (isinstance(task, Classification) and isinstance(data, ClassificationData)):
        return None
    samples = len(data.found.train) + len(data.found.val or ())
    encoding = samples * costs(task, data, trainer)[0] if "image_size" in data.preprocessing else 0
    step, limit = OVERHEAD * _step_seconds(task, data.batch_size), visits(data, trainer) / data.batch_size
    start, seconds = SECONDS_A_RUN + SECONDS_A_SAMPLE * samples, 0.0
    for dim, seeds in cells:
        usual = _usual_steps(len(data.classes), samples, dim)
        steps = limit if plan.config["min_gain"] is None else min(limit, usual)
        seconds += seeds * (start + step * steps)
        seconds += TRIES * (start + step * min(steps, tuning.steps or steps)) if tuning else 0
    first = f", after up to {in_minutes(encoding / jobs)} to encode images that are not cached" * bool(
        encoding
    )
    return f"It will take about {in_minutes(seconds / jobs)}{first}."


def _usual_steps(classes: int, samples: int, dim: int) -> float:
    """A rough fit to our runs on two datasets. A ``side`` of the sphere holds so many classes."""
    side = math.pow(classes, 1 / max(dim - 1, 1))
    return max(13 * side**0.7 * math.sqrt(samples), FIRST_ROUND * 2**FEWEST_ROUNDS)


def _step_seconds(task: Classification, rows: int) -> float:
    features = torch.randn(rows, task.backbone.width, device=task.device)  # type: ignore[call-overload]
    target = torch.zeros(rows, dtype=torch.long, device=task.device)
    steps = {"step": lambda: task.train().loss(task.embed(features), target).backward()}
    return timed(steps, task.device)["step"]

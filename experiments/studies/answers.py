"""Does a run keep its promise, and how does it compare with a logistic regression on its own features?

python -m experiments.studies.answers RUN [--split test] [--baseline true]
"""

import warnings
from pathlib import Path
from typing import Any, cast

import numpy as np
import torch
from jsonargparse import auto_cli
from lightning.pytorch.plugins import Precision
from tabulate import tabulate
from torch import Tensor

from datamodules import ClassificationData, DataModule
from datamodules.holdout import divide
from experiments.runs.datasets import open_data_of
from experiments.runs.features import FrozenEncoder
from experiments.runs.folder import Run
from heads import IGNORE_INDEX, Calibration, Hierarchy
from heads.calibration.evaluation import evaluate
from lightning_modules import Supervised, load
from lightning_modules.pictures.sample import embedded

ACCURACIES = (0.9, 0.95)
ROWS_PER_SAMPLE = 1000
"""The pixels or points that are drawn from each image or scan."""
PENALTIES = (0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1.0)


def main(
    run: str, split: str = "val", baseline: bool = False, repeats: int = 200, share: float = 0.5
) -> None:
    """Divide a split at random into calibration and test data many times, and print the means.

    Args:
        run: The folder of a finished supervised run.
        split: val or test.
        baseline: Also fit scikit-learn's logistic regression on a classifier's frozen features.
        repeats: How often the split is divided.
        share: The share of its samples that calibrates.
    """
    task, data = cast(Supervised, load(run)), open_data_of(Run(Path(run)), {"test_split": split})
    name, groups = f"{task.hparams['head']}, dim {task.head.dim}", None
    if isinstance(data, ClassificationData):
        encoder, images = FrozenEncoder(task, data, "32-true"), data.split(split).images
        features, labels = encoder.features(images), np.asarray(images.labels)
        with torch.no_grad():
            models = {name: task.head.log_probs(task.embed(features)).numpy()}
        if baseline:
            models |= _logistic(encoder.features(data.source.train).numpy(), data, features.numpy(), labels)
    else:
        points, targets, samples = dense_rows(task, data, split, ROWS_PER_SAMPLE)
        models = {name: task.head.log_probs(points).detach().numpy()}
        labels, groups = targets.numpy(), samples.numpy()
    rows = [
        {"Model": name} | _row(s, labels, groups, task.tree, repeats, share) for name, s in models.items()
    ]
    print(tabulate(rows, "keys", "github", disable_numparse=True))


def _row(
    scores: np.ndarray, labels: np.ndarray, groups: Any, tree: Hierarchy | None, repeats: int, share: float
) -> dict[str, str]:
    groups = np.arange(len(labels)) if groups is None else groups
    rng, count, results = np.random.default_rng(0), groups.max() + 1, []
    for _ in range(repeats):
        used = (rng.permutation(count) < round(share * count))[groups]
        calibration = Calibration.fit(scores[used], labels[used], tree, groups=groups[used], keep=0)
        results.append(evaluate(calibration, scores[~used], labels[~used], ACCURACIES, groups=groups[~used]))

    predicted = scores.argmax(1)
    row = {"Top-1": f"{100 * np.mean(predicted == labels):.1f}"}
    row["AHC"] = f"{tree.distances().numpy()[predicted, labels].mean():.3f}" if tree else ""
    row["ECE"] = f"{np.mean([result['ece'] for result in results]):.3f}"
    for accuracy in ACCURACIES:
        right = 100 * np.array([result["answers"][accuracy]["right"] for result in results])
        row[f"Right at {accuracy:.0%}"] = f"{right.mean():.2f} ± {right.std(ddof=1) / repeats**0.5:.2f}"
    for title, key in {"Specificity": "specificity", "Flat": "flat_specificity", "Unsure": "unsure"}.items():
        row[title] = f"{np.mean([result['answers'][0.95][key] for result in results]):.3f}"
    return row


def _logistic(train: np.ndarray, data: ClassificationData, features: np.ndarray, labels: np.ndarray) -> dict:
    """The scores under the C that a held-out fifth chooses, and under the one that suits ``labels`` best."""
    from sklearn.linear_model import LogisticRegression

    mean, scale, targets = train.mean(0), (train - train.mean(0)).std(), np.asarray(data.source.train.labels)
    train, features = (train - mean) / scale, (features - mean) / scale
    rows = divide(data.source.train.names(), 0.2, targets.tolist())
    part, whole = (LogisticRegression(max_iter=300, warm_start=True) for _ in range(2))
    held_out, scores = {}, {}
    for c in PENALTIES:
        with warnings.catch_warnings(action="ignore"):
            part.set_params(C=c).fit(train[rows["train"]], targets[rows["train"]])
            scores[c] = whole.set_params(C=c).fit(train, targets).decision_function(features)
        held_out[c] = part.score(train[rows["val"]], targets[rows["val"]])
    tuned = max(PENALTIES, key=held_out.__getitem__)
    best = max(PENALTIES, key=lambda c: np.mean(scores[c].argmax(1) == labels))
    return {f"logistic, held-out C = {tuned}": scores[tuned], f"logistic, best C = {best}": scores[best]}


@torch.no_grad()
def dense_rows(task: Supervised, data: DataModule, split: str, count: int) -> list[Tensor]:
    """The features, the labels and the sample of ``count`` labelled pixels or points of each sample."""
    rng, found = np.random.default_rng(0), []
    for batch, features in embedded(task, data.evaluation_loader(data.split(split)), Precision()):
        parts = task.per_sample(features, batch), task.per_sample(batch["target"], batch), batch["index"]
        for rows, target, index in zip(*parts, strict=True):
            drawn = rng.choice(np.flatnonzero(target.flatten().numpy() != IGNORE_INDEX), count)
            found.append((rows.flatten(0, -2)[drawn], target.flatten()[drawn], index.expand(count)))
    return [torch.cat(column) for column in zip(*found, strict=True)]


if __name__ == "__main__":
    auto_cli(main)

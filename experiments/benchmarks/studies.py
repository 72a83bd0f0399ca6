"""The studies behind docs/results.md that no sweep can express.

python -m experiments.benchmarks.studies {photos,answers,unknown,continuation,figure_2} --help
"""

from collections.abc import Sequence
from itertools import product
from pathlib import Path
from typing import Any, cast

import numpy as np
import torch
from jsonargparse import auto_cli
from lightning.pytorch.plugins import Precision
from torch import Tensor

from datamodules import DataModule
from experiments.benchmarks.figure_2 import figure_2
from experiments.benchmarks.measure import Row, print_table
from experiments.benchmarks.own_photos import photos
from experiments.probing import ProbeData, probe
from experiments.reports.differences import margin
from experiments.runs.datasets import open_data_of
from experiments.runs.folder import Run
from experiments.runs.planning import Planner
from experiments.runs.trained import keep_unseen
from experiments.runs.training import fit
from heads import IGNORE_INDEX, Calibration, Head, Hierarchy
from heads._support import errors
from heads.calibration.evaluation import evaluate
from lightning_modules import Supervised, load
from lightning_modules.pictures.sample import embedded
from lightning_modules.probes.geometry import auroc

ACCURACIES = (0.9, 0.95)
SHOTS = ("1-shot/logistic", "5-shot/logistic")
ONE_MORE_EPOCH = {
    "model": {
        "backbone": "facebook/dinov2-small",
        "num_prototypes": 128,
        "mask_ratio": 0.4,
        "momentum": [0.9, 1.0],
    },
    "data": {"dataset": "nested", "holdout": 0.2, "group_by": "similar", "batch_size": 32},
    "data.views.size": 84,
    "data.views.focal": 0,
    # The probes do the scoring, so the run's own k-NN score is cut short, and means nothing.
    "trainer": {
        "max_epochs": 1,
        "check_val_every_n_epoch": 1,
        "num_sanity_val_steps": 0,
        "limit_val_batches": 1,
    },
    "pictures": False,
}


def answers(
    run: str, split: str = "val", repeats: int = 200, count: int | None = None, root: str = ""
) -> None:
    """Does calibration keep its promise? Divide a split into calibration and test data many times.

    Args:
        run: The folder of a finished supervised run.
        split: val or test.
        repeats: How often the split is divided.
        count: The samples that calibrate. By default half of them.
        root: Another copy of the dataset. A class that the model lacks counts as "none of these".
    """
    changes = {"test_split": split} | ({"root": root} if root else {})
    task, data = cast(Supervised, load(run)), open_data_of(Run(Path(run)), changes)
    keep_unseen(data, Run(Path(run)), [split])
    points, labels, samples = _rows(task, data, split, 1000 if task.dense else 1)
    tree = task.answer_tree
    nodes = [tree.classes.index(c) if c in tree.classes else tree.parents.index(-1) for c in data.classes]
    rng, size = np.random.default_rng(0), samples.max() + 1
    draws = [(rng.permutation(size) < (count or round(size / 2)))[samples] for _ in range(repeats)]
    row = _promise(task.head.log_probs(points).detach().numpy(), np.take(nodes, labels), samples, tree, draws)
    print_table(f"{run}, on {split}: means over {repeats} divisions", [row])


def _promise(
    scores: np.ndarray,
    labels: np.ndarray,
    samples: np.ndarray,
    tree: Hierarchy,
    draws: list[np.ndarray],
) -> Row:
    results = []
    for used in draws:
        calibration = Calibration.fit(
            scores[used], labels[used], tree, groups=samples[used], keep=0, check=False, unknown=True
        )
        rest = scores[~used], labels[~used]
        results.append(evaluate(calibration, *rest, ACCURACIES, groups=samples[~used], unknown=True))
    if any(accuracy not in result["answers"] for result in results for accuracy in ACCURACIES):
        raise errors.InputError(
            "Too few samples calibrate for 95%. Give a larger --count, or a larger split."
        )
    row: Row = {"Top-1": 100 * np.mean(scores.argmax(1) == labels)}
    row["Of other classes"] = 100 * np.mean(labels >= len(tree.classes))
    row["ECE"] = np.mean([result["ece"] for result in results])
    for accuracy in ACCURACIES:
        right = 100 * np.array([result["answers"][accuracy]["right"] for result in results])
        row[f"Right at {accuracy:.0%}"] = f"{right.mean():.2f} ± {right.std(ddof=1) / len(right) ** 0.5:.2f}"
    for title, key in {"Specificity": "specificity", "Flat": "flat_specificity", "Unsure": "unsure"}.items():
        row[title] = np.mean([result["answers"][0.95][key] for result in results])
    return row


@torch.no_grad()
def _rows(
    task: Supervised, data: DataModule, split: str, count: int
) -> tuple[Tensor, np.ndarray, np.ndarray]:
    """The features, the labels and the sample of ``count`` labelled rows of each sample."""
    rng, found = np.random.default_rng(0), []
    for batch, features in embedded(task, data.evaluation_loader(data.split(split)), Precision()):
        parts = task.per_sample(features, batch), task.per_sample(batch["target"], batch), batch["index"]
        for rows, target, index in zip(*parts, strict=True):
            drawn = rng.choice(np.flatnonzero(target.flatten().numpy() != IGNORE_INDEX), count)
            found.append(
                (rows.reshape(-1, task.head.dim)[drawn], target.flatten()[drawn], index.expand(count))
            )
    points, labels, samples = map(torch.cat, zip(*found, strict=True))
    return points, labels.numpy(), samples.numpy()


def unknown(
    recipe: str,
    left_out: str,
    heads: Sequence[str] = ("euclidean", "horosphere_scaled"),
    seeds: Sequence[int] = (0, 1, 2),
    options: dict[str, Any] | None = None,
) -> None:
    """Which signal finds a class that a model was never taught? Train without it, and print the AUROCs.

    Args:
        recipe: One for pixels or points.
        left_out: The class. Its weight in the loss is zero, and the others keep the recipe's weights.
        heads: Those to compare.
        seeds: Each head is trained once with each.
        options: Those of `horolab fit`, for every run, as in '{data.root: camvid}'.
    """
    options, planner, rows = {"pictures": False, **(options or {})}, Planner(), []
    data = planner.data(planner.plan(recipe, options))
    if left_out not in data.classes:
        raise errors.unknown("class", left_out, data.classes)
    weights = dict(zip(data.classes, data.loss_weights or [], strict=False)) | {left_out: 0.0}
    for head, seed in product(heads, seeds):
        changes = {"model.head": head, "seed_everything": seed, "data.class_weights": weights}
        task = cast(Supervised, load(fit(recipe, options | changes).folder))
        features, labels, _ = _rows(task, data, "val", 10_000)
        found = signals(task.head, features, torch.from_numpy(labels), data.classes.index(left_out))
        rows.append({"Head": head, "Seed": seed, **found})
    print_table(f"Finding {left_out} on the validation split. Below 0.5, a signal points the wrong way", rows)


@torch.no_grad()
def signals(head: Head, features: Tensor, labels: Tensor, left_out: int) -> Row:
    """The accuracy on the known classes, and each signal's AUROC for the class ``left_out``."""
    # The head's own probabilities: a calibration has seen the labels of the class that was left out.
    log_probs = head.log_probs(features).double().index_fill(1, torch.tensor(left_out), -np.inf)
    log_probs, is_unknown = log_probs.log_softmax(1), labels == left_out
    return {
        "Accuracy": float((log_probs.argmax(1) == labels)[~is_unknown].double().mean()),
        "Small radius": auroc(-head.radius(features), is_unknown),
        "High entropy": auroc(torch.special.entr(log_probs.exp()).sum(1), is_unknown),
        "Low top probability": auroc(-log_probs.amax(1), is_unknown),
    }


def continuation(root: str, rates: Sequence[float] = (2e-5, 8e-5), draws: int = 10) -> None:
    """Does one more epoch of pretraining help DINOv2-small with few labels? It trains in runs/continuation.

    Args:
        root: The Grocery Store Dataset, or other class folders inside group folders with a test split.
        rates: The backbone's learning rates, among which held-out training photos choose.
        draws: How often the labelled images are drawn for the test split. Every encoder gets the same.
    """

    def trained(head: str, rate: float) -> tuple[float, Path]:
        options = {"data.root": root, "model.head": head, "model.optimizer.backbone_lr": rate}
        options |= {} if rate else {"trainer.max_steps": 1}  # At a rate of 0 the backbone keeps its weights.
        run = fit(
            "pretrain/finetune", ONE_MORE_EPOCH | options | {"run": f"runs/continuation/{head}-{rate:g}"}
        )
        held_out = {
            row: 100 * score["top1"] for row, score in probe(run.folder, protocols="low_shot").items()
        }
        print_table(f"{run.folder}, on held-out training photos", [held_out])
        return sum(held_out.values()), run.folder

    tested: dict[str, np.ndarray] = {}
    for name, head, choices in (
        ("untouched", "cosine", [0.0]),
        ("MSN", "cosine", rates),
        ("HMSN-IP", "ideal", rates),
    ):
        _, run = max((trained(head, rate) for rate in choices), key=lambda found: found[0])
        scores = probe(run, protocols="low_shot", splits=draws, data=ProbeData(test_split="test"))
        top1 = np.array([[100 * split["top1"] for split in scores[row]["splits"]] for row in SHOTS])
        figures = {"top-1": top1} | {f"over {other}": top1 - theirs for other, theirs in tested.items()}
        rows = (
            {"": title, **dict(zip(SHOTS, map(_interval, values), strict=True))}
            for title, values in figures.items()
        )
        print_table(f"{name} ({run}), on the test split: means over the draws, with 95% intervals", rows)
        tested[name] = top1


def _interval(values: np.ndarray) -> str:
    mean, half = values.mean(), margin([values])
    return f"{mean:.1f} [{mean - half:.1f}, {mean + half:.1f}]"


if __name__ == "__main__":
    auto_cli([photos, answers, unknown, continuation, figure_2])

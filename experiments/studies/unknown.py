"""Which of a model's signals finds the pixels or points of a class that it was never taught?

python -m experiments.studies.unknown RECIPE CLASS [--seeds [0,1,2]] [--data.root DIR] [other dotted options]
"""

from collections.abc import Sequence
from typing import Any, cast

import numpy as np
import torch
from jsonargparse import auto_cli
from scipy.stats import mannwhitneyu
from tabulate import tabulate
from torch import Tensor

from experiments.runs.planning import Planner
from experiments.runs.training import fit
from experiments.studies.answers import dense_rows
from heads import Head
from heads._support.errors import unknown
from lightning_modules import Supervised, load

ROWS_PER_SAMPLE = 10_000


def main(
    recipe: str,
    left_out: str,
    heads: Sequence[str] = ("euclidean", "horosphere_scaled"),
    seeds: Sequence[int] = (0, 1, 2),
    fit_options: dict[str, Any] | None = None,
) -> None:
    """Train without one class's labels, and print each signal's AUROC for it on the validation split.

    Args:
        recipe: One for pixels or points.
        left_out: The class. Its weight in the loss is zero, and the others keep the recipe's weights.
        heads: Those to compare.
        seeds: Each head is trained once with each.
        fit_options: Options for every run. Give them as to `horolab fit`: --data.root DIR.
    """
    options, planner = {"pictures": False, **(fit_options or {})}, Planner()
    data = planner.data(planner.plan(recipe, options))
    if left_out not in data.classes:
        raise unknown("class", left_out, data.classes)
    weights = dict(zip(data.classes, data.loss_weights or [], strict=False)) | {left_out: 0.0}
    table = []
    for head in heads:
        for seed in seeds:
            changes = {"model.head": head, "seed_everything": seed, "data.class_weights": weights}
            task = cast(Supervised, load(fit(recipe, options | changes).folder))
            features, labels, _ = dense_rows(task, data, "val", ROWS_PER_SAMPLE)
            found = figures(task.head, features, labels, data.classes.index(left_out))
            table.append({"Head": head, "Seed": seed, **found})
    print(tabulate(table, "keys", "github", floatfmt=".3f"))


@torch.no_grad()
def figures(head: Head, features: Tensor, labels: Tensor, left_out: int) -> dict[str, float]:
    """The accuracy on the known classes, and the AUROCs. Below 0.5, a signal points the wrong way."""
    # The head's own probabilities: a calibration has seen the labels of the class that was left out.
    log_probs = (
        head.log_probs(features).double().index_fill(1, torch.tensor(left_out), -np.inf).log_softmax(1)
    )
    is_unknown = labels == left_out
    signals = {
        "Small radius": -head.radius(features),
        "High entropy": torch.special.entr(log_probs.exp()).sum(1),
        "Low top probability": -log_probs.amax(1),
    }
    pairs = int(is_unknown.sum()) * int((~is_unknown).sum())
    return {
        "Accuracy": float((log_probs.argmax(1) == labels)[~is_unknown].double().mean()),
        **{
            name: float(mannwhitneyu(values[is_unknown], values[~is_unknown]).statistic) / pairs
            for name, values in signals.items()
        },
    }


if __name__ == "__main__":
    auto_cli(main)

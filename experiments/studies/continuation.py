"""Does one more epoch of pretraining on the grocery photos help DINOv2-small with few labels?

python -m experiments.studies.continuation GROCERY
"""

from pathlib import Path

import numpy as np
from jsonargparse import auto_cli

from experiments.probing import ProbeData, probe
from experiments.probing.protocols import Scores
from experiments.probing.report import format_table
from experiments.reports.differences import margin
from experiments.runs.training import fit

OBJECTIVES = {"MSN": "cosine", "HMSN-IP": "ideal"}
ROWS = ("1-shot/logistic", "5-shot/logistic")
SHORT = {
    "model.backbone": "facebook/dinov2-small",
    "model.num_prototypes": 128,
    "model.mask_ratio": 0.4,
    "model.momentum": [0.9, 1.0],
    "data.dataset": "nested",
    "data.holdout": 0.2,
    "data.group_by": "similar",
    "data.batch_size": 32,
    "data.views.size": 84,
    "data.views.focal": 0,
    "trainer.max_epochs": 1,
    "trainer.check_val_every_n_epoch": 1,
    # The probes do the scoring, so the run's own k-NN score is cut short, and means nothing.
    "trainer.num_sanity_val_steps": 0,
    "trainer.limit_val_batches": 1,
    "pictures": False,
}


def main(
    root: str, rates: tuple[float, ...] = (2e-5, 8e-5), draws: int = 10, folder: str = "runs/continuation"
) -> None:
    """Choose each objective's rate on held-out training photos, and score that run on the test split.

    Args:
        root: The Grocery Store Dataset, or other class folders inside group folders with a test split.
        rates: The backbone's learning rates to choose from.
        draws: How often the labelled images are drawn for the test split. Every encoder gets the same.
        folder: Where the runs go.
    """

    def trained(head: str, rate: float) -> Path:
        options = {"data.root": root, "model.head": head, "model.optimizer.backbone_lr": rate}
        options |= {} if rate else {"trainer.max_steps": 1}
        return fit("pretrain/finetune", SHORT | options | {"run": f"{folder}/{head}-{rate:g}"}).folder

    def held_out(run: Path) -> float:
        scores = probe(run, protocols="low_shot")
        print(f"{run}, on held-out training photos:", format_table(scores), sep="\n")
        return sum(scores[row]["top1"] for row in ROWS)

    runs = {"untouched": trained("cosine", 0)}  # At a rate of 0 the backbone keeps its weights.
    held_out(runs["untouched"])
    runs |= {
        name: max((trained(head, rate) for rate in rates), key=held_out) for name, head in OBJECTIVES.items()
    }

    tested: dict[str, Scores] = {}
    for name, run in runs.items():
        scores = probe(
            run, protocols=["low_shot", "geometry"], splits=draws, data=ProbeData(test_split="test")
        )
        print(f"{name} ({run}), on the test split:", format_table(scores), sep="\n")
        for other in tested:
            print(f"  Against {other}:", *(_difference(row, scores, tested[other]) for row in ROWS))
        tested[name] = scores


def _difference(row: str, ours: Scores, theirs: Scores) -> str:
    """The mean over draws, with its 95% interval."""
    pairs = zip(ours[row]["splits"], theirs[row]["splits"], strict=True)
    gains = np.array([100 * (one["top1"] - other["top1"]) for one, other in pairs])
    mean, half = gains.mean(), margin([gains])
    return f"{row} {mean:+.1f} [{mean - half:+.1f}, {mean + half:+.1f}]"


if __name__ == "__main__":
    auto_cli(main)

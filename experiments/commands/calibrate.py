"""Calibrate a run on labelled data, so that its answers are right as often as promised there."""

from typing import Any, Literal

from experiments.calibrating import calibrate
from experiments.config.parsing import gathering_options
from experiments.runs.scores import format_scores
from lightning_modules.checkpoints import locate

PREPARE = gathering_options


def main(
    run: str,
    split: Literal["val", "test", "train", "all"] | None = None,
    device: str | None = None,
    trust_code: bool = False,
    fit_options: dict[str, Any] | None = None,
    flip: bool | None = None,
) -> None:
    """The new calibration replaces the checkpoint's. Use data that the model was not trained on.

    Args:
        run: The folder of a run, or a checkpoint.
        split: The part of the data to use; all is train and val. By default val, but all of a
            --data.root that has no validation split of its own.
        device: Such as cpu or cuda:1. By default a CUDA device if there is one.
        trust_code: Import any code that the run's files name.
        fit_options: The data, by default the run's. Give it as to `horolab fit`: --data.root DIR.
        flip: For pixels and points, whether predictions are to look at the mirror image too. By default
            as before.
    """
    print(format_scores(calibrate(run, fit_options, split, device, trust_code, flip)))
    print(f"The calibration is in {locate(run)}")

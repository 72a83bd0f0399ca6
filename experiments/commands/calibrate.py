"""Calibrate a run on labelled data, so that its answers are right as often as promised there."""

from typing import Any, Literal

from experiments.calibrating import calibrate
from experiments.runs.scores import format_scores
from lightning_modules.checkpoints import locate


def main(
    run: str,
    *,
    split: Literal["val", "test", "train", "all"] | None = None,
    device: str | None = None,
    trust_code: bool = False,
    flip: bool | None = None,
    **fit_options: Any,
) -> None:
    """The new calibration replaces the checkpoint's. Use data that the model was not trained on.

        horolab calibrate runs/mine --data.root new_photos
        horolab calibrate runs/mine --split test

    The data is by default the run's, and takes the --data options of `horolab fit`.

    Args:
        run: The folder of a run, or a checkpoint.
        split: The part of the data to use; all is train and val. By default val, but all of a
            --data.root that has no validation split of its own.
        device: Such as cpu or cuda:1. By default a CUDA device if there is one.
        trust_code: Import any code that the run's files name.
        flip: For pixels and points, whether predictions are to look at the mirror image too. By default
            as before.
    """
    print(format_scores(calibrate(run, fit_options, split, device, trust_code, flip)))
    print(f"The calibration is in {locate(run)}")

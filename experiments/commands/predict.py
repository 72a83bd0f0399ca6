"""Answer for the files of any folder, or for a split of the run's dataset."""

from pathlib import Path
from typing import Any, Literal

from lightning import Trainer

from datamodules import DataModule
from datamodules.feature_archive import is_archive
from experiments.predict import Predictor
from experiments.predict.output import default_folder
from experiments.predict.review import PAGE
from experiments.runs.devices import device_line
from experiments.runs.planning import Plan, Planner
from experiments.runs.terminal import quiet, say
from experiments.runs.training import execute
from heads._support.errors import InputError, unknown
from lightning_modules import Task


def main(
    *,
    ckpt_path: str | None = None,
    input: str | None = None,
    output: str | None = None,
    threshold: float | None = None,
    decision: Literal["argmax", "tree"] | None = None,
    max_size: int | None = None,
    device: str | None = None,
    accuracy: float | None = None,
    among: list[str] | None = None,
    protect: list[str] | None = None,
    trust_code: bool = False,
    columns: int | None = None,
    intensity_scale: float | None = None,
    arrays: list[str] | str | None = None,
    flip: bool | None = None,
    radius: bool | None = None,
    config: list[str] | None = None,
    **fit_options: Any,
) -> int:
    """Write classes, masks, point labels or embeddings for new files, as the checkpoint's task has it.

        horolab predict --ckpt_path runs/mine --input photos
        horolab predict --ckpt_path runs/mine --input photos --accuracy 0.95    # a class, a group or (unsure)
        horolab predict --ckpt_path runs/mine --input photos --accuracy 0.95 --among Fruit --among Milk
        horolab predict --ckpt_path runs/streets --input frames --accuracy 0.95 --protect pedestrian
        horolab predict --ckpt_path runs/mine --input photos --arrays probabilities,points
        horolab predict --ckpt_path runs/streets --data.test_split test         # a submission

    Without --input, it writes the predictions for a split of the run's dataset into RUN/predictions/, in
    the dataset's own format. Any option of `horolab fit` may then follow.

    Args:
        ckpt_path: A checkpoint, or the folder of a run.
        input: A file, or a folder, which is searched with the folders below it. Or an archive of features.
        output: The folder for the results. By default predictions/ and then a name for the input.
        threshold: Climb from the class to the first node of the tree that is this probable, such as 0.9.
        decision: The most probable class, or the one with the least expected tree distance.
            By default as in training.
        max_size: For segmentation, shrink images to this longer side for the network. Masks keep the
            files' size. By default as in training.
        device: Such as cpu or cuda:1. By default a CUDA device if there is one.
        accuracy: Answer as specifically as is possible with this share of the answers right, such as 0.95.
        among: A class or group that can occur, if only some can. Repeat it, or give a list: [Fruit,Milk].
        protect: A class that must not be missed: the accuracy holds for it by itself too. It can be repeated.
        trust_code: Import any code that the checkpoint names.
        columns: For scans, the float32 values of a point in .bin files. By default as in training, in KITTI
            or in nuScenes, whichever fits.
        intensity_scale: For scans, the sensor's largest intensity. By default as in training.
        arrays: Write these instead of the answers: any of probabilities,features,points, or all.
        flip: For pixels and points, also look at the mirror image. By default as the model was calibrated.
        radius: For segmentation, also write each pixel's distance from the origin, as radius/NAME.tif.
        config: Without --input, a config to use in place of the run's own.
    """
    of_a_folder: dict[str, Any] = {"threshold": threshold, "accuracy": accuracy, "among": among, "flip": flip}
    of_a_folder |= {"max_size": max_size, "columns": columns, "intensity_scale": intensity_scale}
    of_a_folder |= {"decision": decision, "device": device, "protect": protect, "radius": radius}
    if input is None:
        for option, value in (of_a_folder | {"output": output, "arrays": arrays}).items():
            if value is not None:
                raise InputError(
                    f"--{option} is for `horolab predict --ckpt_path RUN --input DIR`, which takes any "
                    "folder.\nA split is always written as plain classes, which its dataset's format expects."
                )
        options = fit_options | {"ckpt_path": ckpt_path, "trust_code": trust_code}
        with quiet():
            return execute(Planner().plan(config or [], options, command="predict"), _predict_split)
    for option in [*fit_options, *(["config"] if config else [])]:
        raise unknown("option beside --input:", option, [*of_a_folder, "ckpt_path", "output", "arrays"])
    if ckpt_path is None:
        raise InputError("--input needs the model: --ckpt_path RUN.")
    predictor = Predictor(ckpt_path, trust_code=trust_code, **of_a_folder)
    folder = output or default_folder(input)
    count = predictor.write(input, folder, arrays)
    if accuracy is not None and not arrays:
        say(*predictor.promise())
    unit = "row" if is_archive(input) else "file"
    print(f"The predictions for {count:,} {unit}{'s' * (count != 1)} are in {folder}")
    if (page := Path(folder, PAGE).expanduser()).is_file() and not arrays:
        print(f"To look at them, open {page}")
    return 0


def _predict_split(plan: Plan, task: Task, data: DataModule, trainer: Trainer) -> None:
    say(data.sample_notice, data.source_line(), device_line(trainer))
    trainer.predict(
        task, datamodule=data, ckpt_path=plan.checkpoint, weights_only=True, return_predictions=False
    )
    say(f"The predictions are in {plan.run.predictions}", data.sample_notice)

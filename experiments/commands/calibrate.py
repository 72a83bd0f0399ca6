"""Calibrate a run on labelled data, so that its answers are right as often as promised there."""

import logging
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch
from lightning.pytorch.utilities import move_data_to_device

from datamodules import DataModule
from datamodules.images.checked import checked_table, unspent
from experiments.config.options import Config
from experiments.config.schema import Schema
from experiments.exporting.folders import exports_of
from experiments.runs.datasets import open_data_of
from experiments.runs.devices import choose_device
from experiments.runs.folder import Run
from experiments.runs.matching import matched_labels
from experiments.runs.score_lines import format_scores
from experiments.runs.terminal import with_progress
from experiments.runs.trained import keep_unseen
from heads import IGNORE_INDEX
from heads._support.atomic import write
from heads._support.errors import InputError
from heads._support.task_data import Source
from heads.calibration import samples_needed
from lightning_modules import Supervised, load
from lightning_modules.answers.figures import HEADLINE, is_about_answers
from lightning_modules.checkpoints import locate, read_checkpoint
from lightning_modules.pictures import PICTURES, Subject

MODELS_OWN = ("image_size", "crop_fraction", "max_size", "voxel_size", "features", "bands", "white_level")
"""The options of the data that a prediction takes from the checkpoint, and so a calibration must too."""


def main(
    run: str,
    *,
    split: Literal["val", "test", "train", "all"] | None = None,
    device: str | None = None,
    trust_code: bool = False,
    flip: bool | None = None,
    **fit_options: Any,
) -> None:
    """The new calibration replaces the checkpoint's. What the model was trained on is left out.

        horolab calibrate runs/mine --data.root new_photos
        horolab calibrate runs/mine --data.root new_photos --data.labels labels.csv    # from review.html
        horolab calibrate runs/mine --split test

    The data is by default the run's, and takes the --data options of `horolab fit`. It may have classes
    that the model lacks.

    Args:
        run: The folder of a run, or a checkpoint.
        split: The part of the data to use; all is train and val. By default val, but all of a
            --data.root that has no validation split of its own.
        device: Such as cpu or cuda:1. By default a CUDA device if there is one.
        trust_code: Import any code that the run's files name.
        flip: For pixels and points, whether predictions are to look at the mirror image too. By default
            as before.
    """
    for option in fit_options:
        if not option.startswith("data.") or option.removeprefix("data.") in MODELS_OWN:
            raise InputError(f"{option} cannot change: a model is calibrated as it will predict.")
    given = {option.removeprefix("data."): value for option, value in fit_options.items()}
    file = locate(run)
    home = Run.holding(file)
    with home.lock() if home else nullcontext():
        task = load(file, trust_code=trust_code).to(choose_device(device))
        if not isinstance(task, Supervised):
            raise InputError(f"{run} is of the task {task.name!r}, which has no classes to calibrate.")
        flip, earlier, task.calibrated = task.uses_flip if flip is None else flip, task.calibrated, None
        task.use_flip(flip)
        if is_sample := not task.dense and _names_a_sample(given, split):
            data, splits, source = _sample(task, home, given, trust_code)
        else:
            data, splits, source = _chosen(task, home, given, split, trust_code)
        counted, groups = data.counted(splits)
        if data.group_by not in (None, "similar") and counted.unit != "groups":
            problem = f"data.group_by is '{data.group_by}', which finds no group in {data.root}"
            if "group_by" in given:
                raise InputError(f"{problem}.")
            logging.getLogger("horolab").warning(f"The run's {problem}, so each file counts as one sample.")
        options = (home.config()["data"] if home else {}) | given
        _observe(task, data, splits, matched_labels(task, data, options, is_sample))
        scores = task.score(source._replace(unit=counted.unit), groups)
        if not scores or task.calibrated is None:
            problem = (
                "The model's scores are not finite on" if scores else "None of the model's classes is in"
            )
            raise InputError(f"{problem} {source.description}, so it cannot be calibrated there.")
        count, needed = task.calibrated.calibration.samples, samples_needed(HEADLINE)
        if earlier and count < needed <= earlier.calibration.samples and read_checkpoint(file)["final_stage"]:
            raise InputError(
                f"{HEADLINE:.0%} needs {needed} {counted.unit}, and there are {count}. The present "
                "calibration, which could not be made again, stays.\nAdd more, or use a copy of the run."
            )
        task.calibrated.add_to(file)
        if home and file.samefile(home.checkpoint):
            _update(home, task, scores)
    print(f"{format_scores(scores)}\nThe calibration is in {file}")
    if is_sample:
        print(
            f"For the other photos in {given['root']}, `horolab predict --accuracy` now guarantees any share "
            f"of right answers up to {1000 * count // (count + 1) / 10:g}%, on average over such samples."
        )
    if not home:
        print("The checkpoint lies in no run folder, so nothing tells whether it was trained on this data.")
    for export in exports_of(file):
        print(f"The export in {export} has the earlier calibration. Export it again, with --format onnx.")


def _names_a_sample(given: Config, split: str | None) -> bool:
    """Whether the data is a table that review.html saved."""
    root = Path(given.get("root") or ".").expanduser()
    if not ((given.get("root") or given.get("labels")) and checked_table(root, given.get("labels"))):
        return False
    if split or not given.get("root"):
        raise InputError("A table of checked photos takes no --split, and needs their folder as --data.root.")
    return True


def _chosen(
    task: Supervised, run: Run | None, given: Config, split: str | None, trust_code: bool
) -> tuple[DataModule, list[str], Source]:
    """The data, its splits to calibrate on, and what to call them."""
    stored = run.config()["data"] if run else {}
    roots = [root and Path(root).expanduser().resolve() for root in (given.get("root"), stored.get("root"))]
    is_own = roots[0] in (None, roots[1])
    if is_own and run is None:
        raise InputError("The checkpoint lies in no run folder. Name labelled data with --data.root DIR.")
    if is_own and split in ("train", "all"):
        raise InputError("The model was trained on that split, so no promise rests on it. Use val or test.")
    data = _opened(task, run, given, split, is_own, trust_code)
    split = split or ("val" if is_own or "val" in data.split_sizes() else "all")
    splits: list[str] = (
        [name for name in ("train", "val") if name in data.split_sizes()] if split == "all" else [split]
    )
    if splits == ["val"] and "val" not in data.split_sizes() and data.final_share:
        splits = ["train"]  # Whatever of it is new.
    size = sum(data.split_sizes().get(name, 0) for name in splits)
    if run:
        keep_unseen(data, run, splits)
    new = sum(data.split_sizes().get(name, 0) for name in splits)
    _check_enough(new, size)
    splits = [name for name in splits if name in data.split_sizes()] or splits
    folder = data.root.resolve().name if data.root else "the built-in sample"
    if splits == ["val"]:
        source = data.counted([])[0]
        return data, splits, source._replace(description=source.description + f" in {folder}" * (not is_own))
    part = "all" if split in ("all", "val") else f"the {split} split"
    return data, splits, Source(f"{part} of {folder}", is_random=new < size)


def _sample(
    task: Supervised, run: Run | None, given: Config, trust_code: bool
) -> tuple[DataModule, list[str], Source]:
    """As ``_chosen``, for the random rows of a table. Each was drawn by itself, so no groups apply."""
    options = {"group_by": None, "label_columns": None} | given | {"dataset": "checked"}
    data = _opened(task, run, options, None, False, trust_code)
    drawn = data.listed("train")
    if run:
        keep_unseen(data, run, ["train"])
    files = [item.file for item in data.listed("train")]
    kept = set(unspent(drawn, set(files)))
    _check_enough(len(kept), len(drawn))
    data.keep("train", [row for row, file in enumerate(files) if file in kept])
    return data, ["train"], Source(f"drawn at random from {Path(given['root']).expanduser().resolve().name}")


def _opened(
    task: Supervised, run: Run | None, given: Config, split: str | None, is_own: bool, trust_code: bool
) -> DataModule:
    changes = {name: task.preprocessing[name] for name in MODELS_OWN if name in task.preprocessing}
    changes["test_split"] = "test" if split == "test" else "val"
    unset = ["workers", "class_weights"]
    if not is_own:
        unset += ["labels", "split_names", "split_lists", "add"]
    if not is_own and split != "val":
        # Nothing is drawn: until a run asks for it, a final stage's share is not held out.
        changes |= {"final_share": 1.0}
        unset += ["holdout", "hierarchy", "hierarchy_columns"]
    try:
        if run:
            return open_data_of(run, changes | dict.fromkeys(unset) | {"download": False}, trust_code, given)
        return Schema.of({"task": task.name}).open_data({"data": changes | given})
    except InputError as error:
        advice = "To calibrate on other data, give its --data.root and --data.dataset."
        raise InputError(f"{error}\n{advice}" if given.get("dataset") != "checked" else error) from error


def _check_enough(new: int, size: int) -> None:
    if new < min(size, samples_needed(HEADLINE)):
        raise InputError(
            f"The model was trained on all but {new} of these {size:,} samples, which leaves too few to "
            "replace its calibration.\nLabel more, or give a folder of new ones with --data.root."
        )


@torch.no_grad()
def _observe(task: Supervised, data: DataModule, splits: Sequence[str], nodes: list[int]) -> None:
    """``nodes`` has the model's target for each of the data's."""
    task.tally.takes_unknown = True
    # As an index, a negative target counts from the end.
    labels, first = np.array(nodes + [IGNORE_INDEX] * -IGNORE_INDEX), 0
    for dataset in map(data.unaugmented, splits):
        loader = data.evaluation_loader(dataset)
        for batch in with_progress(loader, len(loader), "Calibrating"):
            if "target" in batch:
                target = batch["target"].numpy()
                batch["target"] = torch.from_numpy(
                    labels.astype(np.promote_types(target.dtype, np.min_scalar_type(-max(nodes) - 1)))[target]
                )
                batch["index"] = batch["index"] + first
                task.observe(move_data_to_device(batch, task.device))
        first += len(dataset)  # type: ignore[arg-type]


def _update(run: Run, task: Supervised, scores: dict[str, Any]) -> None:
    """Let the run's files say what its answers are like now. The scores that compare runs stay."""
    if run.finished:
        kept = {name: value for name, value in run.metrics().items() if not is_about_answers(name)}
        run.finish(kept | {name: value for name, value in scores.items() if is_about_answers(name)})
    picture, subject = PICTURES["answers"], Subject(task, read_checkpoint(run.checkpoint)["global_step"])
    file = run.pictures / "answers.png"
    if picture.lacks(subject):
        file.unlink(missing_ok=True)
    elif run.pictures.is_dir():
        write(file, picture.render([subject], "png"))

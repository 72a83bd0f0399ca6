"""Calibrate a run on labelled data, so that its answers are right as often as promised there."""

from collections.abc import Sequence
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch
from lightning.pytorch.utilities import move_data_to_device

from datamodules import DataModule
from experiments.config.options import Config
from experiments.config.schema import Schema
from experiments.runs.datasets import keep_unseen, open_data_of, undivided
from experiments.runs.devices import choose_device
from experiments.runs.folder import Run
from experiments.runs.record import described_data, refuse_trained
from experiments.runs.score_lines import format_scores
from experiments.runs.terminal import with_progress
from heads import IGNORE_INDEX
from heads._support.atomic import write
from heads._support.errors import InputError
from heads.calibration.paths import flat_tree, node_named
from lightning_modules import Supervised, load
from lightning_modules.answers.calibrated import Source, is_about_answers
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
        flip, task.calibrated = task.uses_flip if flip is None else flip, None
        task.use_flip(flip)
        data, splits, source = _chosen(task, home, given, split, trust_code)
        _observe(task, data, splits)
        scores = task.score(source)
        if not scores or task.calibrated is None:
            problem = "The model's scores are not finite on" if scores else "There is no label in"
            raise InputError(f"{problem} {source.description}, so it cannot be calibrated there.")
        task.calibrated.add_to(file)
        if home and file.samefile(home.checkpoint):
            _update(home, task, scores)
    print(f"{format_scores(scores)}\nThe calibration is in {file}")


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
    changes = {name: task.preprocessing[name] for name in MODELS_OWN if name in task.preprocessing}
    changes["test_split"] = "test" if split == "test" else "val"
    unset = ["workers", "class_weights"]
    if not is_own:
        unset += ["labels", "split_names", "split_lists"]
        changes |= undivided(stored)
    if not is_own and split != "val":  # The tree is part of the draw, since it tells the coarse labels.
        unset += ["holdout", "group_by", "hierarchy", "hierarchy_columns"]
    try:
        if run:
            data = open_data_of(run, changes | dict.fromkeys(unset) | {"download": False}, trust_code, given)
        else:
            data = Schema.of({"task": task.name}).open_data({"data": changes | given})
    except InputError as error:
        advice = "To calibrate on other data, give its --data.root and --data.dataset."
        raise InputError(f"{error}\n{advice}") from error

    if run and stored.get("final_share"):
        keep_unseen(data, run, ["train"])
    elif run and not (split or is_own) and data.validation_is_drawn:
        _refuse_training_data(task, run, data, given, trust_code)
    split = split or ("all" if data.validation_is_drawn and not is_own else "val")
    if split == "val":
        if run:
            refuse_trained(run, data)
        place = "" if is_own else f" in {data.root}"
        return data, [split], Source(data.validation_source + place, data.validation_is_random)
    part = "all" if split == "all" else f"the {split} split"
    splits = [name for name in ("train", "val") if data.split_sizes().get(name)] if split == "all" else []
    return data, splits or [split.replace("all", "train")], Source(f"{part} of {data.root}")


def _refuse_training_data(
    task: Supervised, run: Run, data: DataModule, given: Config, trust_code: bool
) -> None:
    """Ask about a folder that has the size of the run's own, or of its training split."""
    recorded, stored, sizes = described_data(run), run.config()["data"], data.split_sizes()
    if recorded.get("classes") != len(data.classes):
        return
    counts = {sizes["train"], sizes["train"] + sizes.get("val", 0)}
    if stored.get("group_by") or stored.get("holdout"):
        with suppress(InputError):  # Data that cannot be drawn as the run's was is other data.
            counts.add(_chosen(task, run, given, "val", trust_code)[0].split_sizes()["train"])
    if recorded["training_samples"] in counts:
        raise InputError(
            f"{data.root} has as many classes and samples as the data that the model was trained on, and no "
            "promise can rest on those.\nIf the run's data has moved, give its whole folder and --split val. "
            "If every sample is new, add --split all."
        )


@torch.no_grad()
def _observe(task: Supervised, data: DataModule, splits: Sequence[str]) -> None:
    """The data's classes are matched to the model's by name, so it may lack some or order them otherwise."""
    # As an index, a negative target counts from the end.
    labels, first = np.array(_matched(task, data) + [IGNORE_INDEX] * -IGNORE_INDEX), 0
    for dataset in map(data.unaugmented, splits):
        loader = data.evaluation_loader(dataset)
        for batch in with_progress(loader, len(loader), "Calibrating"):
            if "target" in batch:
                target = batch["target"].numpy()
                batch["target"] = torch.from_numpy(labels.astype(target.dtype)[target])
                batch["index"] = batch["index"] + first
                task.observe(move_data_to_device(batch, task.device))
        first += len(dataset)  # type: ignore[arg-type]


def _matched(task: Supervised, data: DataModule) -> list[int]:
    """The model's class for each of the data's targets. A label that names a group cannot be scored."""
    flat, known = flat_tree(task.classes), {name: label for label, name in enumerate(task.classes)}

    def node(name: str) -> int:
        with suppress(InputError):  # A class comes before a group of the same name.
            return known[name] if name in known else node_named(flat, name, str(data.root))
        return node_named(task.answer_tree, name, str(data.root))

    nodes = {name: node(name) for name in data.classes}
    groups = [name for name in nodes if nodes[name] >= len(known)]
    data.left_out.add(
        "Labels that name a group of the model's classes cannot be scored, and are left out", groups
    )
    matched = [IGNORE_INDEX if name in groups else nodes[name] for name in data.classes]
    return matched + [IGNORE_INDEX] * (data.target_count - len(matched))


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

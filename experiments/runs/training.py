"""Doing: build what a plan describes, and train it."""

import logging
import os
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import replace
from signal import SIGINT
from typing import Any

from lightning import Trainer, seed_everything
from lightning.pytorch.utilities.exceptions import MisconfigurationException

from datamodules import DataModule
from experiments.backups import has_changed, restore
from experiments.config.schema import Schema
from experiments.runs.datasets import follow_groups
from experiments.runs.devices import device_line, memory_advice
from experiments.runs.folder import Run
from experiments.runs.identity import placed, places
from experiments.runs.planning import Plan, Planner
from experiments.runs.record import refuse_other_data
from experiments.runs.score_lines import format_scores
from experiments.runs.stages import Stages
from experiments.runs.terminal import is_first_rank, quiet, say
from experiments.runs.trained import keep_unseen
from experiments.runs.trainer import build_trainer
from heads._support.atomic import is_refusal, refusals_explained
from heads._support.errors import InputError, lack_of_memory, some
from heads.prototypes import deferred
from lightning_modules import Classification, Task
from lightning_modules.callbacks.checkpointing import OUT_OF_TIME, Interrupted
from lightning_modules.checkpoints import check_storable, read_checkpoint, usable

Work = Callable[[Plan, Task, DataModule, Trainer], None]


def fit(
    config: str | os.PathLike[str], options: Mapping[str, Any] | None = None, *, trust_code: bool = False
) -> Run:
    """Do what ``horolab fit`` does: train a run, resume it, or report it if it has finished.

    Args:
        config: A recipe such as ``"classify/finetune"``, or a YAML file.
        options: The command line's options without their dashes, such as ``{"data.root": "photos"}``.
            A head, backbone, layout, DataModule or task may be given as its class.
        trust_code: Import any code that the files of a run name.

    Returns:
        The run. It is unfinished only if ``trainer.max_time`` stopped it.
    """
    with quiet():
        plan = Planner().plan(os.fspath(config), {"trust_code": trust_code, **(options or {})})
    status = train(plan)
    if status not in (0, OUT_OF_TIME):
        raise KeyboardInterrupt if status == 128 + SIGINT else SystemExit(status)
    return plan.run


@quiet()
def train(plan: Plan) -> int:
    """Returns 0, or the exit status for the signal or the time limit that stopped the run."""
    if not plan.run.finished:
        return execute(plan, _fit)
    if is_first_rank():
        confirm_finished(plan, Planner())
    say(_kept_line(plan), format_scores(plan.run.metrics()))
    say(f"This run has already finished, in {plan.run.folder}. Another RUN (--run) trains it anew.")
    on_sample = not (plan.config["data"].get("root") or plan.config["datamodule"])
    say("It used the built-in sample; DATA=/path uses real data." if on_sample else None)
    return 0


@quiet()
def execute(plan: Plan, work: Work) -> int:
    """Do ``work`` with the plan's model, data and trainer, and explain what stops it."""
    say(_kept_line(plan))
    try:
        with _disk_explained(plan.run):
            plan = replace(plan, checkpoint=plan.checkpoint and usable(plan.checkpoint))
            task, data, trainer = build(plan)
            try:
                work(plan, task, data, trainer)
            except (MemoryError, RuntimeError) as error:
                if lack_of_memory(error):
                    error.add_note(memory_advice(task, data, trainer, plan.command == "fit"))
                raise
    except MisconfigurationException as error:
        raise InputError(f"The trainer's options do not work here: {error}") from None
    except Interrupted as stop:
        say(f"Stopped by {stop} after saving. The same command continues the run.")
        # Lightning's launcher kills the first rank when another exits with a failure.
        return stop.status if is_first_rank() else 0
    return 0


def build(plan: Plan) -> tuple[Task, DataModule, Trainer]:
    """The plan's model, data and trainer. The model does not have the checkpoint's weights yet."""
    with plan.trust.importing():
        schema, model = Schema.of(plan.config), dict(plan.config["model"])
        saved = read_checkpoint(plan.checkpoint, schema.task.name) if plan.checkpoint else {}
        # A checkpoint is about to replace every weight, so none is fetched and no prototype is placed.
        if "pretrained" in model and (saved or model["init_from"]):
            model["pretrained"] = False
        if saved:
            model["init_from"] = None
        if saved and "backbone_config" in model:
            model["backbone_config"] = saved["hyper_parameters"].get("backbone_config")
        if saved and model.get("tuned_blocks") == "auto":
            model["tuned_blocks"] = saved["hyper_parameters"]["tuned_blocks"]
        _seed(plan.config["seed_everything"])
        with deferred() if saved else nullcontext():
            built = schema.build(plan.config | {"model": model})
    if plan.checkpoint and plan.command != "fit":
        follow_groups(built.data, origin := Run.holding(plan.checkpoint) or plan.run)
        if plan.command != "predict" or built.data.final_share:  # An official submission has every sample.
            keep_unseen(built.data, origin, ["val" if plan.command == "validate" else built.data.test_split])
    trainer = build_trainer(built.trainer, plan, built.model, built.data, saved.get("global_step", 0))
    return built.model, built.data, trainer


def confirm_finished(plan: Plan, planner: Planner) -> None:
    """Refuse to take a finished run for one of other data, and put its files right."""
    run, trained = plan.run, plan.run.trained_config()
    has_moved = places(plan.config) != places(trained)
    try:
        data = planner.data(plan)
    except InputError as error:
        if has_moved:
            raise
        say(f"The data is not compared with that of the run. {str(error).splitlines()[0]}")
    else:
        refuse_other_data(run, data)
    with suppress(InputError):  # A folder that cannot be written still gives its scores.
        for file in (run.samples_file, run.outcomes_file, run.environment_file, run.metrics_file):
            restore(file)
        if has_moved or has_changed(run.config_file):
            run.write_config(placed(trained, places(plan.config)))


def _fit(plan: Plan, task: Task, data: DataModule, trainer: Trainer) -> None:
    run = plan.run
    check_storable(task, data)
    data.trainer = trainer
    data.device_batch_size()  # Refuses a size that does not divide, before any folder is made.
    data.trainer = None  # Cached features are computed from whole splits, not from one rank's share.
    with run.lock() if is_first_rank() else nullcontext():
        say(data.sample_notice)
        stages = Stages(plan, task, data, trainer)
        stages.prepare()
        say(*data.summary(), _model_line(plan, task), device_line(trainer))
        for warning in plan.idle_options(data, task):
            logging.getLogger("horolab").warning(warning)
        say(f"Resuming {run.folder} from step {stages.step}." if plan.checkpoint else f"Run: {run.folder}")
        scores = stages.run()
        if trainer.is_global_zero:
            run.finish(scores)
    say(format_scores(scores), f"Finished. The run is in {run.folder}", data.sample_notice)


def _kept_line(plan: Plan) -> str | None:
    return f"The run keeps the settings that it began with, of {some(plan.kept, 6)}." if plan.kept else None


def _model_line(plan: Plan, task: Task) -> str:
    model = plan.config["model"]
    if model.get("backbone") == "none":
        return f"Model: the head {model['head']} at dim {task.head.dim}, with no backbone."
    how = "fine-tuned" if plan.is_pretrained else "trained in full"
    if model.get("freeze_backbone"):
        how = "frozen, with cached features" if plan.caches_features else "frozen"
    elif isinstance(task, Classification) and task.tuned_blocks is not None:
        how = f"tuned in its last {task.tuned_blocks} blocks" if task.tuned_blocks else "frozen"
    backbone = model.get("backbone", type(task).__name__)
    line = f"Model: the head {model['head']} at dim {task.head.dim} on {backbone}, {how}."
    return line + " To fine-tune all of it instead, add --model.freeze_backbone false." * plan.caches_features


def _seed(seed: int | bool) -> None:
    try:
        if seed is not False:
            seed_everything(seed, workers=True)
    except ValueError as error:
        raise InputError(f"The seed {error}.") from None


@contextmanager
def _disk_explained(run: Run) -> Iterator[None]:
    """TensorBoard's writing thread would print the error that it also hands to this one."""
    hook = threading.excepthook
    threading.excepthook = lambda failure: None if is_refusal(failure.exc_value) else hook(failure)
    try:
        with refusals_explained(run.folder):
            yield
    finally:
        threading.excepthook = hook

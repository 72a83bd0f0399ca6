"""Doing: build what a plan describes, and train, score or predict with it."""

import logging
import os
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import replace
from signal import SIGINT
from typing import Any

from lightning import Trainer, seed_everything
from lightning.pytorch.utilities.exceptions import MisconfigurationException

from datamodules import ClassificationData, DataModule
from datamodules.image_data import ImageData
from experiments.config.recipes import flatten, is_pretrained
from experiments.config.request import cli_of
from experiments.features import hold_out_similar, on_cached_features
from experiments.runs.devices import choose_devices, device_line, memory_advice
from experiments.runs.fingerprints import Fingerprint, data_changes, record, refuse_other_data
from experiments.runs.folder import Run, places
from experiments.runs.planning import Datasets, Plan, as_arguments, plan
from experiments.runs.scores import format_scores
from experiments.runs.trainer import is_first_rank, quiet, trainer_arguments
from heads._support.atomic import is_refusal, refusals_explained
from heads._support.errors import InputError, as_utf8, lack_of_memory
from heads.prototypes import deferred
from lightning_modules import Task
from lightning_modules.callbacks.checkpointing import OUT_OF_TIME, Interrupted
from lightning_modules.checkpoints import check_storable, read_checkpoint, usable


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
        planned = plan("fit", as_arguments(config, {"trust_code": trust_code, **(options or {})}))
    status = execute(planned)
    if status not in (0, OUT_OF_TIME):
        raise KeyboardInterrupt if status == 128 + SIGINT else SystemExit(status)
    return planned.run


def run(command: str, arguments: list[str]) -> int:
    """Carry out ``horolab COMMAND ARGUMENTS``, and return the exit status."""
    for option in {word.partition("=")[0] for word in arguments} & {"--accuracy", "--among", "--threshold"}:
        raise InputError(
            f"{option} is for `horolab predict --ckpt_path RUN --input DIR`, which takes any folder.\n"
            "A split is always scored and written as plain classes, which its dataset's format expects."
        )
    with quiet():
        return execute(plan(command, arguments))


def execute(plan: Plan) -> int:
    """Carry out a plan. Returns 0, or the exit status for the signal or the time limit that stopped it."""
    if plan.outdated:
        say(f"{plan.run.folder} began under other settings of {plan.recipe.name}, and keeps them.")
    try:
        with quiet(), _disk_explained(plan.run):
            if plan.command == "fit" and plan.run.finished:
                return _report(plan)
            plan = replace(plan, checkpoint=plan.checkpoint and usable(plan.checkpoint))
            task, data, trainer = build(plan)
            try:
                {"fit": _fit, "predict": _predict}.get(plan.command, _score)(plan, task, data, trainer)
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
        cli = cli_of(plan.command, plan.config)
        model = dict(plan.config["model"])
        saved = read_checkpoint(plan.checkpoint, cli.task.name) if plan.checkpoint else {}
        # A checkpoint is about to replace every weight, so none is fetched and no prototype is placed.
        if "pretrained" in model and (plan.checkpoint or model["init_from"]):
            model["pretrained"] = False
        if saved:
            model["init_from"] = None
        if saved and "backbone_config" in model:
            model["backbone_config"] = saved["hyper_parameters"].get("backbone_config")
        data = dict(plan.config["data"])
        if saved and data.get("dataset") == "nuscenes" and data.get("intensity_scale", 0) is None:
            # Given, a scale takes scans that are far dimmer, which the first release trained on.
            data["intensity_scale"] = (saved["hyper_parameters"].get("preprocessing") or {}).get(
                "intensity_scale"
            )
        _seed(plan.config["seed_everything"])
        with deferred() if plan.checkpoint else nullcontext():
            built = cli.build(plan.config | {"model": model, "data": data})
    built.data.clusters_file = plan.run.clusters_file
    try:
        ours = trainer_arguments(built.trainer, plan, built.model, saved.get("global_step", 0))
        devices, note = choose_devices(built.trainer, built.data, plan.command == "fit")
        say(note)
        trainer = Trainer(**vars(built.trainer) | ours | devices)
        if getattr(trainer.strategy.launcher, "is_interactive_compatible", False):
            raise InputError(
                "A notebook can train on one device only. Set trainer.devices to 1, or use a script."
            )
        if cluster := getattr(trainer.strategy, "cluster_environment", None):
            cluster.validate_settings(trainer.num_devices, trainer.num_nodes)
        elif not is_first_rank():
            raise InputError(
                "Several processes were started, but each would work alone, in the same folder.\n"
                "Set trainer.devices and trainer.num_nodes to match them. Under SLURM, let every task see "
                "all GPUs: use --gpus-per-node, not --gpus-per-task."
            )
    except InputError:
        raise
    except (ValueError, TypeError, RuntimeError) as error:
        raise MisconfigurationException(error) from None
    return built.model, built.data, trainer


def say(*lines: str | None) -> None:
    if is_first_rank():
        for line in filter(None, lines):
            print(f"{as_utf8(line)}\n", end="", flush=True)  # In one write, since a sweep's threads print.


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


def confirm_finished(plan: Plan, datasets: Datasets) -> None:
    """Refuse to take a finished run for one of other data, and put its files right."""
    run = plan.run
    try:
        data = datasets.open(plan.config, plan.trust, run)
    except InputError as error:
        if places(plan.config) != places(run.trained_config()):
            raise
        say(f"The data is not compared with that of the run. {str(error).splitlines()[0]}")
    else:
        refuse_other_data(run, data, datasets.fingerprint(data))
    with suppress(InputError):  # A folder that cannot be written still gives its scores.
        run.repair(plan.config)


def _report(plan: Plan) -> int:
    if is_first_rank():
        confirm_finished(plan, Datasets())
    say(format_scores(plan.run.metrics()))
    say(f"This run has already finished, in {plan.run.folder}. Another RUN (--run) trains it anew.")
    on_sample = not (plan.config["data"].get("root") or plan.config["datamodule"])
    say("It used the built-in sample; DATA=/path uses real data." if on_sample else None)
    return 0


def _prepare_folder(plan: Plan, data: DataModule) -> None:
    run, fingerprint = plan.run, Fingerprint.of(data)
    refuse_other_data(run, data, fingerprint)
    origin = None if run.begun else plan.checkpoint and Run.holding(plan.checkpoint)
    if origin and (changes := data_changes(origin, data, fingerprint)):
        say(f"This run goes on from {origin.folder}, but on other data:", *changes)
    if run.begun:
        run.repair(plan.config)
    if not (run.begun and run.fingerprint):
        record(run, plan.config, fingerprint)
    run.record_recipe(plan.recipe)


def _fit(plan: Plan, task: Task, data: DataModule, trainer: Trainer) -> None:
    run = plan.run
    check_storable(task, data)
    data.trainer = trainer
    data.device_batch_size()  # Refuses a size that does not divide, before any folder is made.
    data.trainer = None  # Cached features are computed from whole splits, not from one rank's share.
    with run.lock() if is_first_rank() else nullcontext():
        if is_first_rank():
            _prepare_folder(plan, data)
        step = plan.checkpoint and read_checkpoint(plan.checkpoint)["global_step"]
        say(data.sample_notice)
        if isinstance(data, ImageData) and data.holds_out_similar:
            hold_out_similar(task, data, trainer)
        say(*data.summary(), _model_line(plan, task), device_line(trainer))
        for warning in plan.idle_options(data, task):
            logging.getLogger("horolab").warning(warning)
        say(f"Resuming {run.folder} from step {step}." if plan.checkpoint else f"Run: {run.folder}")
        if isinstance(data, ClassificationData) and plan.caches_features:
            data = on_cached_features(task, data)
        trainer.fit(task, datamodule=data, ckpt_path=plan.checkpoint, weights_only=True)
        if task.scored_step != trainer.global_step and data.classes:
            trainer.validate(task, datamodule=data, verbose=False)
            # The last checkpoint was written before this validation calibrated its weights.
            if trainer.is_global_zero and (calibrated := getattr(task, "calibrated", None)):
                calibrated.add_to(run.checkpoint)
        if trainer.is_global_zero:
            run.finish(task.results())
    say(format_scores(task.results()), f"Finished. The run is in {run.folder}", data.sample_notice)


def _model_line(plan: Plan, task: Task) -> str:
    model = plan.config["model"]
    with plan.trust.importing():  # It looks the backbone up.
        how = "fine-tuned" if is_pretrained(flatten(plan.config)) else "trained in full"
    if model.get("freeze_backbone"):
        how = "frozen, with cached features" if plan.caches_features else "frozen"
    network = (
        f"the head {model['head']} at dim {task.head.dim} on {model.get('backbone', type(task).__name__)}"
    )
    line = f"Model: {network}, {how}."
    return line + " To fine-tune instead, add --model.freeze_backbone false." * plan.caches_features


def _score(plan: Plan, task: Task, data: DataModule, trainer: Trainer) -> None:
    if not data.classes:
        raise InputError(f"The images in {data.root} have no labels, so there is nothing to score.")
    say(data.sample_notice, data.source_line(), device_line(trainer))
    loop = trainer.test if plan.command == "test" else trainer.validate
    loop(task, datamodule=data, ckpt_path=plan.checkpoint, weights_only=True, verbose=False)
    say(format_scores(task.scores), f"These are the scores of {plan.checkpoint}", data.sample_notice)


def _predict(plan: Plan, task: Task, data: DataModule, trainer: Trainer) -> None:
    say(data.sample_notice, data.source_line(), device_line(trainer))
    trainer.predict(
        task, datamodule=data, ckpt_path=plan.checkpoint, weights_only=True, return_predictions=False
    )
    say(f"The predictions are in {plan.run.predictions}", data.sample_notice)

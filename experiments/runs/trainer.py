"""The Trainer that a config describes, with what horolab adds to it."""

import re
from pathlib import Path
from typing import Any

from lightning import Callback, Trainer
from lightning.pytorch.callbacks import (
    BatchSizeFinder,
    Checkpoint,
    LearningRateFinder,
    ModelCheckpoint,
    ProgressBar,
    StochasticWeightAveraging,
    Timer,
)
from lightning.pytorch.utilities.exceptions import MisconfigurationException

from datamodules import DataModule
from experiments.config.options import Config
from experiments.runs.devices import best_precision, choose_devices
from experiments.runs.environment import RecordStart
from experiments.runs.identity import own_code
from experiments.runs.outcomes import Outcomes
from experiments.runs.planning import Plan
from experiments.runs.terminal import is_first_rank, say
from heads._support.errors import InputError
from lightning_modules import Classification, Task
from lightning_modules.callbacks.batch_norm import SyncBatchNorm
from lightning_modules.callbacks.checkpointing import Checkpointing, KeepBest
from lightning_modules.callbacks.dashboard import Dashboard
from lightning_modules.callbacks.divergence import StopOnDivergence
from lightning_modules.callbacks.drawing import Pictures, PrototypeHistory
from lightning_modules.callbacks.predictions import PredictionWriter
from lightning_modules.callbacks.progress import RunProgress
from lightning_modules.callbacks.watching import Board
from lightning_modules.task import check_length

_NOT_IN_A_RUN = {
    StochasticWeightAveraging: "it changes the weights after the run's last checkpoint and scores",
    LearningRateFinder: "the run's config.yaml would not hold the rate that it trains with",
    BatchSizeFinder: "the run's config.yaml would not hold the batch size that it trains with",
}


def build_trainer(given: Any, plan: Plan, task: Task, data: DataModule, first_step: int) -> Trainer:
    """``given`` holds the arguments in the config's ``trainer``."""
    try:
        ours = _arguments(given, plan, task, data, first_step)
        devices, note = choose_devices(given, data, plan.command == "fit")
        say(note)
        trainer = Trainer(**vars(given) | ours | devices)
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
    return trainer


def _arguments(given: Any, plan: Plan, task: Task, data: DataModule, first_step: int) -> dict[str, Any]:
    """The arguments that replace those ``given`` in the config's ``trainer``."""
    command, run, config = plan.command, plan.run, plan.config
    callbacks, loggers = _as_list(given.callbacks), []
    _refuse_unsupported(given, command)
    if given.enable_progress_bar is not False and not any(isinstance(c, ProgressBar) for c in callbacks):
        callbacks.append(RunProgress())
    if command != "fit":  # A run's config also serves to score it.
        callbacks = [callback for callback in callbacks if not isinstance(callback, Checkpoint)]
    if command == "predict":
        callbacks.append(PredictionWriter(run.predictions))
    if command == "fit":
        check_length(given.max_epochs, given.max_steps)  # Lightning would train for 1,000 epochs.
        best = [KeepBest(run.checkpoint)] if config.get("keep_best") else []
        _keep_apart(callbacks, [run.checkpoint, *(keeper.path for keeper in best)])
        callbacks += [RecordStart(run, config, data, own_code(config, plan.trust)), StopOnDivergence(), *best]
        if isinstance(task, Classification):
            callbacks.append(Outcomes(run.outcomes_file))
        callbacks += [SyncBatchNorm()] if given.sync_batchnorm else []
        # Under Lightning's own timer, a run that is out of time would look finished.
        allowed = Timer(given.max_time).time_remaining()
        callbacks.append(Checkpointing(run.checkpoint, config["checkpoint_minutes"], allowed))
        board = Board(run.folder, "", "", default_hp_metric=False, purge_step=first_step)
        loggers = [] if given.logger is False else [board, *_as_list(given.logger)]
        history = PrototypeHistory()
        callbacks += [history, Dashboard(board, _columns(config))]
        callbacks += [Pictures(run.pictures, history)] if config["pictures"] else []
    chosen_by_user = given.precision or given.plugins
    return {
        "callbacks": callbacks,
        "logger": loggers or False,
        "precision": given.precision
        if chosen_by_user
        else best_precision(given.accelerator, plan.caches_features),
        "sync_batchnorm": False,
        "max_time": None,
        "enable_checkpointing": command == "fit",
        "default_root_dir": run.folder,
    }


def _refuse_unsupported(given: Any, command: str) -> None:
    if given.precision in ("16-true", "bf16-true"):
        raise InputError(
            f"trainer.precision {given.precision} would round the prototypes off their manifold.\n"
            "Choices: 32-true, bf16-mixed, 16-mixed, 64-true."
        )
    if command != "predict" and re.match("ddp_(spawn|fork|notebook)", str(given.strategy)):
        raise InputError(
            f"trainer.strategy {given.strategy} would leave the scores in processes that have ended. Use ddp."
        )
    if command != "fit":
        return
    if given.enable_checkpointing is False:
        raise InputError(
            "trainer.enable_checkpointing cannot be false: a run is resumed, scored and used through its "
            "checkpoint.\nLeave the option out, and delete RUN/checkpoints afterwards if you do not need it."
        )
    for callback in _as_list(given.callbacks):
        for kind, reason in _NOT_IN_A_RUN.items():
            if isinstance(callback, kind):
                raise InputError(
                    f"trainer.callbacks cannot hold {type(callback).__name__}: {reason}.\n"
                    "Leave it out, or use a Trainer of your own (docs/api.md)."
                )


def _keep_apart(callbacks: list[Callback], ours: list[Path]) -> None:
    """Keep a user's ModelCheckpoint off our files. By default it writes into their folder."""
    folder = ours[0].parent.resolve()
    for saver in callbacks:
        if isinstance(saver, ModelCheckpoint) and Path(saver.dirpath or folder).resolve() == folder:
            saver.dirpath, saver.CHECKPOINT_NAME_LAST = str(folder), "model-checkpoint-last"
            if f"{saver.filename}{saver.FILE_EXTENSION}".lower() in [file.name for file in ours]:
                raise InputError(
                    f"ModelCheckpoint cannot have the filename {saver.filename!r} in {folder}, where the run "
                    "keeps its own checkpoint of that name.\nGive it another filename or dirpath."
                )


def _columns(config: Config) -> Config:
    """The options that tell runs apart, under the last part of their names."""
    model, data = config["model"], config["data"]
    return {
        **data,
        **config["trainer"],
        **model,
        **model["optimizer"],
        "optimizer": model["optimizer"]["name"],
        "task": config["task"],
        "seed": config["seed_everything"],
        "data": Path(data.get("root") or "sample").name,
        "hierarchy": data.get("hierarchy") and Path(data["hierarchy"]).name,
    }


def _as_list(given: Any) -> list[Any]:
    if given is None or isinstance(given, bool):
        return []
    return list(given) if isinstance(given, list) else [given]

"""``horolab fit | validate | test | predict``: LightningCLI, with recipes and run folders."""

from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import Any

import yaml
from lightning import Trainer
from lightning.pytorch.cli import LightningArgumentParser, LightningCLI
from lightning.pytorch.utilities.exceptions import MisconfigurationException

from datamodules import ClassificationData, DataModule
from experiments.commands import TRAINER_COMMANDS
from experiments.config import Config
from experiments.features import on_kept_features
from experiments.parsing import BriefParser
from experiments.request import DATA, Request, read_request
from experiments.starting import to_evaluate, to_train
from experiments.summary import format_scores
from experiments.trainer import DEFAULTS, is_first_rank, quieten, trainer_arguments
from heads.errors import InputError
from heads.prototypes import deferred
from lightning_modules import TASKS, Task
from lightning_modules.callbacks.checkpointing import Interrupted
from lightning_modules.checkpoints import read_checkpoint
from lightning_modules.supervised import Supervised

FROM_DATA = {"classes": "classes", "tree": "hierarchy", "loss_weights": "class_weights"}
"""What a supervised model takes from its DataModule, by their names there and here."""
NOT_SAVED = ("run", "ckpt_path", "weights_only", "verbose", "return_predictions")
DESCRIPTIONS = TRAINER_COMMANDS | {
    "predict": "Write a split's predictions. For any folder, see `horolab predict --input DIR --help`."
}


def run(command: str, arguments: list[str]) -> int:
    """Carry out one of Lightning's four commands. Returns the exit status."""
    quieten()
    try:
        with ExitStack() as held:
            HorolabCLI(command, read_request(command, arguments), held)
    except _AlreadyFinished:
        pass
    except MisconfigurationException as error:
        raise InputError(f"The trainer's options do not work here: {error}") from None
    except Interrupted as stop:
        say(f"Stopped by {stop} after saving. The same command continues the run.")
        # Lightning's launcher kills the first rank when another exits with a failure.
        return stop.status if is_first_rank() else 0
    return 0


def say(*lines: str | None) -> None:
    if is_first_rank():
        for line in filter(None, lines):
            print(f"{line}\n", end="", flush=True)  # In one write, since a sweep's threads print.


class _AlreadyFinished(Exception):
    """There is nothing to train."""


class _Parser(BriefParser, LightningArgumentParser):
    pass


class HorolabCLI(LightningCLI):
    """One command on one task. ``held`` keeps what must last until the command ends."""

    model: Task
    datamodule: DataModule

    def __init__(self, command: str, request: Request, held: ExitStack) -> None:
        self.command, self.request, self.held = command, request, held
        naming = {"prog": f"horolab {command}", "description": DESCRIPTIONS[command]}
        super().__init__(
            TASKS[request.task],
            DATA[request.task],
            save_config_callback=None,
            trainer_defaults=DEFAULTS,
            seed_everything_default=0,
            parser_kwargs={"prog": "horolab", command: naming},
            parser_class=_Parser,
            args=[command, *request.arguments],
            auto_configure_optimizers=False,
            load_from_checkpoint_support=False,
        )

    def subcommands(self) -> dict[str, set[str]]:  # type: ignore[override]
        return {self.command: LightningCLI.subcommands()[self.command]}

    def add_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        add = parser.add_argument
        add("--task", type=str, help=f"One of {', '.join(TASKS)}.")
        add("--run", type=str | None, help="The run folder; by default named after the config.")
        add("--checkpoint_minutes", type=float, default=15.0, help="Minutes between saves in an epoch.")
        add("--pictures", type=bool, default=True, help="Draw into TensorBoard and RUN/pictures.")
        add(
            "--continues",
            type=str | None,
            help="Another run's checkpoint to go on from; --ckpt_path sets it.",
        )
        if self.request.task == "classify":
            kept = "Compute a frozen backbone's features once, without augmentation, and train on those."
            add("--keep_features", type=bool, default=True, help=kept)
        supervised = issubclass(TASKS[self.request.task], Supervised)
        for source, target in {"preprocessing": "preprocessing", **(FROM_DATA if supervised else {})}.items():
            parser.link_arguments(f"data.{source}", f"model.{target}", apply_on="instantiate")

    def _parse_ckpt_path(self) -> None:
        """Lightning would let the checkpoint's hyper-parameters override the command line in silence."""

    def _set_seed(self) -> None:
        try:
            super()._set_seed()
        except ValueError as error:
            raise InputError(f"The seed {error}.") from None

    def before_instantiate_classes(self) -> None:
        self.options = options = self.config[self.command]
        self.saved_config = self.completed(options)
        choose = to_train if self.command == "fit" else to_evaluate
        self.run, self.checkpoint = choose(
            self.saved_config, self.defaults, self.request.source, options.run, options.ckpt_path
        )
        if self.command == "fit" and self.run.finished:
            say(format_scores(self.run.metrics()))
            say(f"This run has already finished, in {self.run.folder}. Another RUN (--run) trains it anew.")
            say(None if options.data.root else "It used the built-in sample; DATA=/path uses real data.")
            raise _AlreadyFinished

        self.first_step = 0
        if self.checkpoint is not None:
            self.first_step = read_checkpoint(self.checkpoint, self.request.task)["global_step"]
            # The checkpoint is about to replace every weight, so nothing is read or placed.
            options.model.init_from = None
            self.held.enter_context(deferred())
        if "pretrained" in options.model and (self.checkpoint or options.model.init_from):
            options.model.pretrained = False
        options.ckpt_path, options.weights_only = self.checkpoint and str(self.checkpoint), True

    def instantiate_trainer(self, **kwargs: Any) -> Trainer:
        given = self.config_init[self.command].trainer
        try:
            ours = trainer_arguments(given, self.command, self.run, self.saved_config, self.first_step)
            trainer = super().instantiate_trainer(**ours)
            if cluster := getattr(trainer.strategy, "cluster_environment", None):
                cluster.validate_settings(trainer.num_devices, trainer.num_nodes)
        except InputError:
            raise
        except (ValueError, RuntimeError) as error:
            raise MisconfigurationException(error) from None
        return trainer

    def fit(self, **arguments: Any) -> None:
        data, folder = self.datamodule, self.run.folder
        data.trainer = self.trainer
        data.device_batch_size()  # Refuses a size that does not divide, before any folder is made.
        data.trainer = None  # Kept features are computed from whole splits, not from one rank's share.
        if is_first_rank():
            self.held.callback(self.run.lock().release)
        say(data.sample_notice)
        say(f"Resuming {folder} from step {self.first_step}." if self.checkpoint else f"Run: {folder}")
        if isinstance(data, ClassificationData) and self.model.freeze_backbone and self.options.keep_features:
            say("Training on the frozen backbone's kept features. To augment, use --keep_features false.")
            self.datamodule = arguments["datamodule"] = on_kept_features(self.model, data)
        self.trainer.fit(**arguments)
        if self.model.scored_step != self.trainer.global_step and data.classes:
            self.trainer.validate(self.model, datamodule=self.datamodule, verbose=False)
        if self.trainer.is_global_zero:
            self.run.finish(self.model.results())
        say(format_scores(self.model.results()), f"Finished. The run is in {folder}", data.sample_notice)

    def validate(self, **arguments: Any) -> None:
        self._evaluate(self.trainer.validate, arguments)

    def test(self, **arguments: Any) -> None:
        self._evaluate(self.trainer.test, arguments)

    def predict(self, **arguments: Any) -> None:
        say(self.datamodule.sample_notice)
        self.trainer.predict(**{**arguments, "return_predictions": False})
        say(f"The predictions are in {self.run.predictions}", self.datamodule.sample_notice)

    def _evaluate(self, loop: Any, arguments: dict[str, Any]) -> None:
        data = self.datamodule
        if not data.classes:
            raise InputError(f"The images in {data.root} have no labels, so there is nothing to score.")
        say(data.sample_notice)
        loop(**{**arguments, "verbose": False})
        say(
            format_scores(self.model.scores), f"These are the scores of {self.checkpoint}", data.sample_notice
        )

    def completed(self, options: Any) -> Config:
        """Parsed options as a run's config.yaml holds them. It makes their paths absolute."""
        _make_paths_absolute(options)
        return self._plain(options)

    @cached_property
    def defaults(self) -> Config:
        return self._plain(self._parser(self.command).get_defaults())

    def _plain(self, options: Any) -> Config:
        text = self._parser(self.command).dump(options, skip_unset=False, skip_validation=True)
        config = {key: value for key, value in yaml.safe_load(text).items() if key not in NOT_SAVED}
        return {"task": self.request.task} | {key: value for key, value in config.items() if key != "task"}


def _make_paths_absolute(options: Any) -> None:
    """So that a run's config.yaml works from any folder."""
    for key in ("data.root", "model.init_from", "data.hierarchy"):
        if options[key] == "":
            raise InputError(f"{key} is empty. Give a path, or leave the option out.")
        if options[key] is not None:
            path = Path(options[key]).expanduser()
            if key != "data.hierarchy" or path.is_file():  # Else it names a built-in tree.
                options[key] = str(path.resolve())

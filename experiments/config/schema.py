"""The options of ``horolab fit | validate | test | predict``, as LightningCLI reads them from signatures."""

import inspect
from copy import deepcopy
from functools import cached_property
from pathlib import Path
from typing import Any

import yaml
from jsonargparse import Namespace, set_parsing_settings
from lightning import Trainer
from lightning.pytorch.cli import LightningArgumentParser, LightningCLI

from datamodules import DataModule
from experiments.commands import TRAINER_COMMANDS
from experiments.config.parsing import BriefParser, listed
from experiments.config.recipes import Config
from heads._support import plugins
from heads._support.errors import InputError, some
from lightning_modules import TASKS, Classification, Supervised, Task

FROM_DATA = {"classes": "classes", "tree": "hierarchy", "loss_weights": "class_weights"}
"""What a supervised model takes from its DataModule, by their names there and here."""
TRAINER_DEFAULTS = {
    "use_distributed_sampler": False,
    "sync_batchnorm": True,
    "enable_model_summary": False,
    "num_sanity_val_steps": 0,
    "log_every_n_steps": 10,
}
NOT_SAVED = ("run", "recipe_of", "trust_code", "ckpt_path", "weights_only", "verbose", "return_predictions")
DESCRIPTIONS = TRAINER_COMMANDS | {
    "predict": "Write a split's predictions. For any folder, see `horolab predict --input DIR --help`."
}

# Otherwise a `class_path` within a free-form option, such as head_options, would be imported and called.
set_parsing_settings(instantiate_subclass_spec_in_any=False)


class _Parser(BriefParser, LightningArgumentParser):
    pass


class HorolabCLI(LightningCLI):
    """One command's parser for one task and DataModule. ``read`` and ``build`` may be called many times."""

    parser: _Parser

    def __init__(self, command: str, task: type[Task], data: type[DataModule]) -> None:
        self.command, self.task = command, task
        super().__init__(
            task,
            data,
            save_config_callback=None,
            trainer_defaults=TRAINER_DEFAULTS,
            seed_everything_default=0,
            parser_kwargs={"prog": f"horolab {command}", "description": DESCRIPTIONS[command]},
            parser_class=_Parser,
            run=False,
            auto_configure_optimizers=False,
            load_from_checkpoint_support=False,
        )

    def add_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        add = parser.add_argument
        add("--task", type=str, help=f"One of {', '.join(TASKS)}, or your own: {plugins.FORMS}.")
        add("--datamodule", type=str | None, help="Your own DataModule, in place of the task's.")
        add("--trust_code", type=bool, default=False, help="Import any code that a run's files name.")
        add("--run", type=str | None, help="The run folder; by default named after the config.")
        add("--recipe_of", type=str | None, help="Use the recipe as it was when this other run began.")
        add("--checkpoint_minutes", type=float, default=15.0, help="Minutes between saves in an epoch.")
        add("--keep_best", type=bool, default=False, help="Also keep the best weights, as best.ckpt.")
        add("--pictures", type=bool, default=True, help="Draw into TensorBoard and RUN/pictures.")
        add(
            "--continues",
            type=str | None,
            help="Another run's checkpoint to go on from; --ckpt_path sets it.",
        )
        if issubclass(self.task, Classification):
            cached = "Compute a frozen backbone's features once, without augmentation, and train on those."
            add("--keep_features", type=bool, default=True, help=cached)
        links = {"preprocessing": "preprocessing", **(FROM_DATA if issubclass(self.task, Supervised) else {})}
        _check_task(self.task, parser.get_defaults().get("model", {}))
        for source, target in links.items():
            parser.link_arguments(f"data.{source}", f"model.{target}", apply_on="instantiate")
        parser.add_method_arguments(Trainer, self.command, skip=set(self.subcommands()[self.command]))

    def parse_arguments(self, parser: LightningArgumentParser, args: Any) -> None:
        """Lightning's constructor would go on to parse, seed and instantiate. Here it stops at the parser."""
        self.config = Namespace(seed_everything=False)

    def instantiate_classes(self) -> None:
        pass

    @cached_property
    def defaults(self) -> Config:
        """The config with no option set."""
        return self._plain(self.parser.get_defaults())

    def read(self, arguments: list[str]) -> Namespace:
        """The checked options, with absolute paths so that a run's config.yaml works from any folder."""
        options = self.parser.parse_args(arguments)
        self.parser.check_blanks(options, ("model.", "data."))
        for key in ("data.root", "model.init_from", "data.hierarchy"):
            if options.get(key) == "":
                raise InputError(f"{key} is empty. Give a path, or leave the option out.")
            if options.get(key) is not None:
                path = Path(options[key]).expanduser()
                if key != "data.hierarchy" or path.is_file():  # Else it names a built-in tree.
                    options[key] = str(path.resolve())
        for key in ("data.labels", "data.class_list"):  # These are looked for below the root first.
            given, root = options.get(key), Path(options.get("data.root") or "")
            paths = [
                str(Path(f).resolve()) if Path(f).is_file() and not (root / f).exists() else f
                for f in listed(given)
            ]
            if paths:
                options[key] = paths if isinstance(given, list) else paths[0]
        return options

    def as_config(self, options: Namespace) -> Config:
        """The options as a run's config.yaml holds them."""
        return {"task": options.task} | self._plain(options)

    def build(self, config: Config) -> Namespace:
        """The ``model``, the ``data`` and the arguments of the ``trainer`` that a config describes."""
        return self.parser.instantiate(self.parser.parse_object(deepcopy(config)))

    def _plain(self, options: Namespace) -> Config:
        config = yaml.safe_load(self.parser.dump(options, skip_unset=False, skip_validation=True))
        config.setdefault("data", {})  # A user's DataModule may have no options.
        return {key: value for key, value in config.items() if key not in ("task", *NOT_SAVED)}


def _check_task(task: type[Task], options: Any) -> None:
    """Refuse a user's task that could not be rebuilt from its checkpoint, which holds all our options."""
    for attribute in ("name", "dense") if issubclass(task, Supervised) else ("name",):
        if not hasattr(task, attribute):
            raise InputError(f"The task {task.__name__} must set `{attribute}` (docs/extending.md).")
    ours = [base for base in task.__mro__ if base.__module__.startswith("lightning_modules.")]
    needed = {name: None for base in ours for name in inspect.signature(base).parameters}
    if lacking := [name for name in needed if name != "kwargs" and name not in options]:
        raise InputError(
            f"The task {task.__name__} does not take {some(lacking)}.\n"
            "End its constructor's arguments with **kwargs, and pass them all to super().__init__. "
            "To fix one of our options, set it in the config."
        )

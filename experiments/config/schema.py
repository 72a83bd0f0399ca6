"""The options of a run, as jsonargparse reads them from the signatures of its task, data and Trainer."""

import inspect
from argparse import SUPPRESS
from collections.abc import Callable
from copy import deepcopy
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import yaml
from jsonargparse import Namespace
from lightning import Trainer
from lightning.pytorch.cli import LightningArgumentParser

import datamodules
import lightning_modules
from datamodules import DataModule
from experiments.config.options import Config, flatten, listed, plain
from experiments.config.parsing import Parser
from experiments.config.trust import Trust
from heads._support import plugins
from heads._support.errors import InputError, some
from lightning_modules import TASKS, Classification, Supervised, Task, migrate, task_named

DATA: dict[str, type[DataModule]] = {
    lightning_modules.Pretraining.name: datamodules.PretrainingData,
    lightning_modules.Classification.name: datamodules.ClassificationData,
    lightning_modules.ImageSegmentation.name: datamodules.SegmentationData,
    lightning_modules.PointSegmentation.name: datamodules.LidarData,
}
FROM_DATA = {"classes": "classes", "tree": "hierarchy", "loss_weights": "class_weights"}
"""What a supervised model takes from its DataModule, by their names there and here."""
TRAINER_DEFAULTS = {
    "use_distributed_sampler": False,
    "sync_batchnorm": True,
    "enable_model_summary": False,
    "num_sanity_val_steps": 0,
    "log_every_n_steps": 10,
}


class _Parser(Parser, LightningArgumentParser):
    pass


class Schema:
    """The options that one task takes with one DataModule."""

    def __init__(self, task: type[Task], data: type[DataModule]) -> None:
        self.task, self.data = task, data
        self.parser = parser = _Parser(description="", usage=SUPPRESS, add_help=False)
        add = parser.add_argument
        add("--task", type=str, help=f"One of {', '.join(TASKS)}, or your own: {plugins.FORMS}.")
        add("--format", type=int, default=migrate.FORMAT_VERSION, help="The version of a run's files.")
        add("--recipe", type=str | None, help="The shipped recipe that the run began from, as a note.")
        add("--datamodule", type=str | None, help="Your own DataModule, in place of the task's.")
        add("--seed_everything", type=bool | int, default=0, help="The seed; true takes the launcher's.")
        add("--checkpoint_minutes", type=float, default=15.0, help="Minutes between saves in an epoch.")
        add("--keep_best", type=bool, default=False, help="Also keep the best weights, as best.ckpt.")
        add("--pictures", type=bool, default=True, help="Draw into TensorBoard and RUN/pictures.")
        add("--continues", type=str | None, help="The checkpoint that a new run goes on from.")
        if issubclass(task, Classification):
            cached = "Compute a frozen backbone's features once, without augmentation, and train on those."
            add("--keep_features", type=bool, default=True, help=cached)
            rounds = "Stop once twice the steps add less than this to the top-1 of held-out training images."
            add("--min_gain", type=float | None, help=rounds)
        for group, cls in {"model": task, "data": data, "trainer": Trainer}.items():
            parser.add_lightning_class_args(cls, group)
        parser.set_defaults({f"trainer.{name}": value for name, value in TRAINER_DEFAULTS.items()})
        _check_task(task, parser.get_defaults().get("model", {}))
        links = {"preprocessing": "preprocessing", **(FROM_DATA if issubclass(task, Supervised) else {})}
        for source, target in links.items():
            parser.link_arguments(f"data.{source}", f"model.{target}", apply_on="instantiate")

    @staticmethod
    def of(config: Config) -> "Schema":
        """For the ``task`` and the ``datamodule`` that a config names. It imports a user's own."""
        task = task_named(config["task"])
        if config.get("datamodule") not in (None, "null"):
            return _schema(task, plugins.resolve(str(config["datamodule"]), DataModule, "DataModule"))
        for base in task.__mro__:
            if vars(base).get("name") in DATA:
                return _schema(task, DATA[vars(base)["name"]])
        raise InputError(f"The task {config['task']!r} needs a DataModule. Name one with --datamodule.")

    @cached_property
    def defaults(self) -> Config:
        """The config with no option set."""
        return self._plain(self.parser.get_defaults())

    def check(self, config: Config, trust: Trust) -> Config:
        """The whole config, with absolute paths so that a run's config.yaml works from any folder."""
        options = self.parser.check(plain(config))
        trust.check(options, self.parser.get_defaults())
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
        if options.get("data.add"):
            options["data.add"] = [
                str(Path(place).expanduser().resolve()) for place in listed(options["data.add"])
            ]
        return self._plain(options)

    def build(self, config: Config) -> Namespace:
        """The ``model``, the ``data`` and the arguments of the ``trainer`` that a whole config describes."""
        return self.parser.instantiate(self.parser.parse_object(deepcopy(config)))

    def open_data(self, config: Config) -> DataModule:
        """Its ``data`` alone, which has checked its files."""
        parser = Parser()
        parser.add_class_arguments(self.data, "data", fail_untyped=False)
        return parser.instantiate(parser.check(plain({"data": config["data"]}))).data

    def refuse_unknown(self, config: Config) -> None:
        self.parser.refuse_unknown(flatten(config))

    def _plain(self, options: Namespace) -> Config:
        config = yaml.safe_load(self.parser.dump(options, skip_unset=False, skip_validation=True))
        return config | {"data": config.get("data", {})}  # A user's DataModule may have no options.


_schema: Callable[..., Schema] = cache(Schema)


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

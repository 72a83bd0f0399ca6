"""From a command line to one config: the recipes resolved, and the task and its DataModule known."""

import argparse
import json
import logging
from collections.abc import Callable
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

import torch
import yaml

import datamodules
import lightning_modules
from datamodules import DataModule
from datamodules.layouts import Layout
from experiments.config.parsing import BriefParser
from experiments.config.recipes import Config, Stack, flatten, layers, merge, recipe_names
from experiments.config.schema import HorolabCLI
from experiments.config.trust import Trust, names_in
from experiments.runs.backups import has_changed
from experiments.runs.folder import Run, placed, places
from heads._support import plugins
from heads._support.errors import InputError
from lightning_modules import Task, task_named
from lightning_modules.backbones.deeplab import DECODER_OPTIONS
from lightning_modules.checkpoints import locate, read_checkpoint, sent_in
from lightning_modules.warm_start import inherited_options

DATA: dict[str, type[DataModule]] = {
    lightning_modules.Pretraining.name: datamodules.PretrainingData,
    lightning_modules.Classification.name: datamodules.ClassificationData,
    lightning_modules.ImageSegmentation.name: datamodules.SegmentationData,
    lightning_modules.PointSegmentation.name: datamodules.LidarData,
}
_FLAGS = ("trust_code", "keep_features", "model.pretrained", "model.freeze_backbone", "model.keep_head")
_DECIDING = (
    *("recipe_of", "task", "datamodule", "ckpt_path", "trainer.accelerator", "data.root", "data.dataset"),
    *("model.head", "model.backbone", "model.init_from", *_FLAGS),
)
_MAPPINGS = ("head_options", "backbone_options")
_PLACEMENT = ("accelerator", "devices", "num_nodes", "strategy")
_cli: Callable[..., HorolabCLI] = cache(HorolabCLI)


@dataclass(frozen=True)
class Request:
    """A command line, taken apart.

    Attributes:
        stack: The recipes and files that it names.
        given: Those of its options that decide how they resolve.
        mappings: Its options that are merged into theirs.
        arguments: All its other words, and ``given``.
        source: The run whose config.yaml is the last of those files.
    """

    command: str
    stack: Stack
    given: dict[str, Any]
    mappings: Config
    arguments: list[str]
    source: Run | None
    trust: Trust

    @classmethod
    def read(cls, command: str, arguments: list[str]) -> "Request":
        sources, given, mappings, rest = _split(arguments)
        checkpoint = given.get("ckpt_path")
        holder = Run.holding(locate(checkpoint)) if checkpoint not in (None, "last") else None
        is_named, sources = bool(sources), sources or ([str(holder.config_file)] if holder else [])
        stack = Stack.read(sources)
        if holder and not is_named and command != "fit":
            stack = _as_trained(stack, holder)
        source = Run.holding(sources[-1]) if sources else None
        trust = _trust(stack, given, rest)
        with trust.importing():
            config = stack.resolve(given, Layout.names())
        accelerator = given.get("trainer.accelerator", config.get("trainer", {}).get("accelerator", "auto"))
        has_gpu = accelerator in ("gpu", "cuda") or (accelerator == "auto" and torch.cuda.is_available())
        stack = stack.under(replace(stack.recipe, device="gpu" if has_gpu else "cpu"))
        if not (given.get("task") or config.get("task")):
            if not {"-h", "--help"} & set(rest):
                missing = f"{sources[-1]} has neither `task` nor `base`" if sources else "No config is given"
                raise InputError(
                    f"{missing}. Use `horolab {command} --config NAME_OR_FILE`.\n"
                    f"Recipes: {', '.join(recipe_names())}."
                )
            print("These are the options of classification. Add --config RECIPE for those of another task.\n")
            given["task"] = "classify"
        start = given.get("model.init_from", None if source else config.get("model", {}).get("init_from"))
        if start and "model.init_from" not in given:
            given["model.init_from"], trust = start, trust.adding(sent_in(start))
        request = cls(command, stack, given, mappings, rest, source, trust)
        earlier = Run(Path(given["recipe_of"]).expanduser()) if given.get("recipe_of") else holder
        if earlier and not earlier.begun and earlier is not holder:
            raise InputError(f"--recipe_of needs a run that has begun, and {earlier.folder} holds none.")
        return request.under_recipe_of(earlier) if earlier else request

    def under_recipe_of(self, run: Run) -> "Request":
        """The same command under the earlier form of its recipe that ``run`` began with."""
        if (recipe := run.form_of(self.stack.recipe)) == self.stack.recipe:
            return self
        return replace(self, stack=self.stack.under(recipe), trust=self.trust.adding(run.folder))

    def resolve(self) -> tuple[HorolabCLI, list[str]]:
        """The parser of the command's task, and the arguments for it, which start with the whole config."""
        named = self.stack.resolve(self.given) | self.given
        cli = cli_of(self.command, named)
        start = self.given.get("model.init_from")
        keep_head = self.given.get("model.keep_head", named.get("model", {}).get("keep_head"))
        if keep_head and not (start or self.source):
            raise InputError("model.keep_head needs the checkpoint to start from: CKPT (--model.init_from).")
        # The first release's recipes lost their decoder's settings to a checkpoint, and their runs must too.
        is_later = self.stack.recipe != self.stack.recipe.first_released()
        ours = named.get("model", {}).get("backbone_options") if is_later else None
        inherited = _architecture_of(start, cli.task, bool(keep_head), ours or {}) if start else []
        # A class of the user's own need not take all that a shipped recipe sets.
        accepted = {group: cli.defaults.get(group, {}) for group in ("model", "data")}
        config = self.stack.resolve(self.given, inherited=inherited, accepted=accepted)
        if self.source and self.command != "fit":  # A run from a cluster is often scored on one machine.
            config["trainer"] = {k: v for k, v in config.get("trainer", {}).items() if k not in _PLACEMENT}
        return cli, ["--config", json.dumps(merge(config, self.mappings), default=str), *self.arguments]


def cli_of(command: str, config: Config) -> HorolabCLI:
    """The parser for the ``task`` and the ``datamodule`` that a config names."""
    return _cli(command, *_classes(config))


def open_data(config: Config, run: Run | None = None) -> DataModule:
    """The DataModule that a whole config describes, split as in ``run``. It has checked its files."""
    parser = BriefParser()
    parser.add_class_arguments(_classes(config)[1], "data")
    data = parser.instantiate(parser.parse_object({"data": deepcopy(config["data"])})).data
    data.clusters_file = run and run.clusters_file
    return data


def open_data_of(run: Run, changes: Config, trust_code: bool = False) -> DataModule:
    """The DataModule of a run that anyone may have sent, with ``changes`` to those options that it has."""
    config = run.config()
    trust = Trust((run.folder,), trust_code, names_in(changes.values()))
    with trust.importing():
        cli, root = cli_of("fit", config), config["data"].get("root")
        config["data"] |= {
            option: value for option, value in changes.items() if option in cli.defaults["data"]
        }
        trust.check(cli.read(["--config", json.dumps({"data": config["data"]})]), cli.parser.get_defaults())
        return open_data(config, run if config["data"].get("root") == root else None)


def _classes(config: Config) -> tuple[type[Task], type[DataModule]]:
    task = task_named(config["task"])
    if config.get("datamodule"):
        return task, plugins.resolve(str(config["datamodule"]), DataModule, "DataModule")
    for base in task.__mro__:
        if vars(base).get("name") in DATA:
            return task, DATA[vars(base)["name"]]
    raise InputError(f"The task {config['task']!r} needs a DataModule. Name one with --datamodule.")


def _split(arguments: list[str]) -> tuple[list[str], dict[str, Any], Config, list[str]]:
    """The configs; the options that decide how they resolve; mappings to merge; the remaining arguments."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False, exit_on_error=False)
    parser.add_argument("-c", "--config", action="append", default=[])
    for option in _DECIDING:
        parser.add_argument(f"--{option}", default=argparse.SUPPRESS)
    # jsonargparse would replace the recipe's mapping, and so drop its other keys.
    for name in _MAPPINGS:
        parser.add_argument(f"--model.{name}", dest=name, type=_mapping, default=argparse.SUPPRESS)
    try:
        known, rest = parser.parse_known_args(arguments)
    except argparse.ArgumentError as error:
        raise InputError(str(error)) from None
    given = vars(known)
    sources, mappings = given.pop("config"), {name: given.pop(name) for name in _MAPPINGS if name in given}
    rest = [*(f"--{option}={value}" for option, value in given.items()), *rest]
    given = {option: None if value == "null" else value for option, value in given.items()}
    for flag in given.keys() & set(_FLAGS):
        given[flag] = yaml.SafeLoader.bool_values.get(str(given[flag]).lower(), False)
    return sources, given, {"model": mappings}, rest


def _as_trained(stack: Stack, run: Run) -> Stack:
    """A changed digit must not change a run's scores. Whoever edits config.yaml on purpose can name it."""
    if not has_changed(run.config_file):
        return stack
    config = placed(run.trained_config(), places(edited := run.config()))
    if config == edited:
        return stack
    logging.getLogger("horolab").warning(
        f"The run's own options are used. To use the changed ones, add --config {run.config_file}"
    )
    return replace(stack, own=[(run.config_file, config)])


def _trust(stack: Stack, given: dict[str, Any], arguments: list[str]) -> Trust:
    """A run's config.yaml is not the user's word, and neither is any file that it builds on."""
    stored = [file for file, _ in stack.own if Run.may_hold(file, given.get("ckpt_path"))]
    theirs = {base for file in stored for base, _ in layers(file)}
    values = [word.partition("=")[2] if word.startswith("--") else word for word in arguments]
    values += [value for file, layer in stack.own if file not in theirs for value in flatten(layer).values()]
    checkpoints = [given.get(option) for option in ("ckpt_path", "model.init_from")]
    folders = [file.parent for file in stored] + [sent_in(c) for c in checkpoints if c and c != "last"]
    return Trust(tuple(folders), bool(given.get("trust_code")), names_in(values))


def _mapping(text: str) -> Config | None:
    with suppress(yaml.YAMLError, ValueError):
        if isinstance(value := yaml.safe_load(text), dict | None):
            return value
    raise argparse.ArgumentTypeError(f"expected a mapping such as '{{clip: 2}}', not {text!r}")


def _architecture_of(path: str | Path, task: type[Task], keep_head: bool, ours: Config) -> list[Config]:
    """The options that give a new run the backbone of a checkpoint, and the input that it had.

    Args:
        ours: The run's own ``backbone_options``, which describe the decoder if the checkpoint has none.
    """
    checkpoint = read_checkpoint(path)
    saved, model = checkpoint["hyper_parameters"], inherited_options(checkpoint, task.name, keep_head)
    decoder = {key: value for key, value in ours.items() if key in DECODER_OPTIONS}
    if decoder and checkpoint["horolab"]["task"] != task.name:
        model["backbone_options"] = decoder | (model.get("backbone_options") or {})
    options: list[Config] = [{"model": dict.fromkeys(model)}, {"model": model}]  # Replace, not merge.
    if issubclass(task, lightning_modules.Classification) and "image_size" in (saved["preprocessing"] or {}):
        options.append({"data": {"image_size": saved["preprocessing"]["image_size"]}})
    if issubclass(task, lightning_modules.PointSegmentation) and "features" in (saved["preprocessing"] or {}):
        options.append({"data": {"features": saved["preprocessing"]["features"]}})
    return options

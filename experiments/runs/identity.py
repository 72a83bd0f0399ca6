"""Which options make two configs the same experiment, and the folder that is named after them."""

import hashlib
import json
import re
from contextlib import suppress
from pathlib import Path

from experiments.config.options import Config, flatten, listed, merge
from experiments.config.trust import Trust
from heads._support import plugins
from heads._support.errors import InputError
from lightning_modules.backbones.catalog import is_own
from lightning_modules.checkpoints import locate

INCIDENTAL = (
    *("format", "recipe", "checkpoint_minutes", "keep_best", "pictures"),
    *("model.compile", "model.grad_checkpointing"),
    *("data.workers", "data.eval_batch_size", "data.test_split", "data.download"),
    *("trainer.accelerator", "trainer.devices", "trainer.num_nodes", "trainer.strategy", "trainer.max_time"),
    *("trainer.enable_progress_bar", "trainer.log_every_n_steps", "trainer.profiler", "trainer.logger"),
)
"""Options that say where and how a run executes. They may change when it resumes."""
_PLACES = ("root", "hierarchy", "labels", "class_list", "split_lists", "add")
"""The options of ``data`` that may say where a dataset's files lie."""


def experiment(config: Config, defaults: Config) -> Config:
    """The dotted options that define an experiment.

    Those at their default are left out, so that an option added later renames no run.
    """
    usual, incidental = flatten(defaults), tuple(f"{option}." for option in INCIDENTAL)
    return {
        key: value
        for key, value in flatten(config).items()
        # A head's or backbone's own default is unknown here, and may be other than null.
        if (value != usual.get(key) or "_options." in key) and not f"{key}.".startswith(incidental)
    }


def differences(there: Config, here: Config, defaults: Config) -> list[str]:
    """A line for each option in which two configs are different experiments."""
    saved, asked, usual = experiment(there, defaults), experiment(here, defaults), flatten(defaults)
    return [
        f"  {key}: {saved.get(key, usual.get(key))} there, {asked.get(key, usual.get(key))} here"
        for key in sorted(saved.keys() | asked.keys())
        if saved.get(key, ...) != asked.get(key, ...)
    ]


def places(config: Config) -> Config:
    """The options of ``data`` that are absolute paths, and so change when the dataset moves."""
    given = {option: config["data"].get(option) for option in _PLACES}
    return {
        key: value for key, value in given.items() if any(Path(str(p)).is_absolute() for p in listed(value))
    }


def placed(config: Config, elsewhere: Config) -> Config:
    """``config`` with the ``places`` of another."""
    return merge(config, {"data": {key: elsewhere[key] for key in places(config) if key in elsewhere}})


def own_code(config: Config, trust: Trust) -> dict[str, str]:
    """A digest for each of the user's own classes that the config names, and that may be imported."""
    model, code = config["model"], {}
    names = [config["task"], config["datamodule"], model["head"], config["data"].get("dataset")]
    backbone = [model["backbone"]] if is_own(str(model.get("backbone"))) else []
    for name in [*filter(plugins.is_plugin, names), *backbone]:
        with suppress(InputError), trust.importing():  # Whatever needs the class reports it.
            code[name] = plugins.code_of(name)
    return code


def run_name(config: Config, defaults: Config, code: dict[str, str], data_at: Config | None = None) -> str:
    """Readable words, and a digest of the experiment, its ``own_code`` and the files that it starts from.

    With ``data_at``, it is the name that the run got while its data lay in those ``places``.
    """
    model, tree = config["model"], config["data"].get("hierarchy")
    config = placed(config, data_at or {})
    digest = hashlib.sha256(
        json.dumps(experiment(config, defaults | {"task": config["task"]}), sort_keys=True).encode()
    )
    digest.update("".join(code.values()).encode())
    for path in filter(None, (tree, model["init_from"] and locate(model["init_from"]))):
        if Path(path).is_file():
            with Path(path).open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
    root = config["data"].get("root")
    words = [config["task"], Path(root).name if root else config["datamodule"] or "sample", model["head"]]
    words += [f"dim{model['dim']}"] if model["dim"] else []
    return folder_name([*words, f"seed{config['seed_everything']}", digest.hexdigest()[:8]])


def folder_name(words: list[str]) -> str:
    """The words as one name that any file system and shell takes."""
    return re.sub(r"[^\w.-]+", "_", "-".join(words))

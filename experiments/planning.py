"""What `horolab fit` would do with some arguments, found without training."""

import json
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from threading import Lock
from typing import Any

from jsonargparse import Namespace

import heads
from datamodules import DataModule
from experiments.cli import HorolabCLI
from experiments.config import Config
from experiments.request import Request, open_data, read_request
from experiments.runs import Run
from heads.prototypes import deferred


@dataclass(frozen=True)
class Plan:
    """``arguments`` of `horolab fit`, the config.yaml that they make, and the run's folder."""

    arguments: list[str]
    config: Config
    run: Run


class Planner:
    """Parses many commands with one parser a task, and opens each dataset once."""

    def __init__(self) -> None:
        self._readers: dict[str, _Reader] = {}
        self._data: dict[str, DataModule] = {}
        self._lock = Lock()

    def defaults(self, task: str) -> Config:
        """The config of a task with no option set."""
        return self._reader(task).defaults

    def plan(self, recipe: str, options: Config, parent: Path = Path("runs")) -> Plan:
        """The run of ``recipe`` with these dotted ``options``, under its usual name in ``parent``."""
        config = self.config(recipe, options)
        run = Run(parent / Run.named_after(config, self.defaults(config["task"])).folder.name)
        return Plan([*_arguments(recipe, options), "--run", str(run.folder)], config, run)

    def config(self, recipe: str, options: Config) -> Config:
        """That run's config.yaml."""
        with self._lock:
            request = read_request("fit", _arguments(recipe, options))
            return self._reader(request.task).read(request)

    def data(self, plan: Plan) -> DataModule:
        """The plan's DataModule, which has checked its files."""
        key = json.dumps([plan.config["task"], plan.config["data"]], sort_keys=True)
        if key not in self._data:
            self._data[key] = open_data(plan.config["task"], plan.config["data"])
        return self._data[key]

    def check(self, plan: Plan) -> None:
        """Raise the error, if any, that the plan's data, tree or head would stop its run with."""
        data, model = self.data(plan), plan.config["model"]
        if plan.config["task"] == "pretrain":
            classes, tree = model["num_prototypes"], None
        else:
            classes, tree = len(data.classes), data.tree and heads.Hierarchy.from_dict(data.tree)
        with deferred():
            heads.create(
                model["head"], model["dim"] or 2, classes, tree or None, **model["head_options"] or {}
            )

    def _reader(self, task: str) -> "_Reader":
        if task not in self._readers:
            self._readers[task] = _Reader("fit", Request(task, [], None), ExitStack())
        return self._readers[task]


class _Reader(HorolabCLI):
    """The command's parser, with each step after parsing left out."""

    def read(self, request: Request) -> Config:
        return self.completed(self.parser.parse_args(["fit", *request.arguments])["fit"])

    def parse_arguments(self, parser: Any, args: Any) -> None:
        self.config = Namespace(subcommand=None)

    def _nothing(self) -> None:
        pass

    _set_seed = before_instantiate_classes = instantiate_classes = _nothing


def _arguments(recipe: str, options: Config) -> list[str]:
    words = {key: v if isinstance(v, str) else json.dumps(v, default=str) for key, v in options.items()}
    return ["--config", recipe, *(f"--{key}={word}" for key, word in words.items())]

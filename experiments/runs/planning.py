"""Deciding: from a command's arguments to its config, run folder and checkpoint. No run is touched."""

import json
import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from threading import Lock
from typing import Any

import heads
from datamodules import DataModule
from experiments.config.idle_options import idle_options
from experiments.config.recipes import Config, Recipe, Stack, caches_features, flatten
from experiments.config.request import Request, cli_of, open_data
from experiments.config.trust import Trust
from experiments.runs.fingerprints import Fingerprint
from experiments.runs.folder import Run, folder_name, places
from heads._support import plugins
from heads._support.errors import InputError
from heads.prototypes import deferred
from lightning_modules import TASKS, Pretraining, Task, task_named
from lightning_modules.checkpoints import locate


@dataclass(frozen=True)
class Plan:
    """All that ``experiments.runs.training.execute`` needs, as plain data.

    Attributes:
        command: fit, validate, test or predict.
        arguments: Those of ``horolab COMMAND`` that lead to this plan.
        config: Every option, as the run's config.yaml holds them.
        checkpoint: The one to resume or to evaluate, if any.
        recipe: The shipped part of the config.
        outdated: Whether that is not today's recipe, but the one that the run began with.
    """

    command: str
    arguments: list[str]
    config: Config
    run: Run
    checkpoint: Path | None
    recipe: Recipe
    trust: Trust
    outdated: bool = False

    @property
    def caches_features(self) -> bool:
        return caches_features(flatten(self.config))

    def idle_options(self, data: DataModule, task: Task | None = None) -> list[str]:
        """A warning for each option that the user has set to no effect."""
        options = flatten(self.config)
        with self.trust.importing():
            unset = flatten(_defaults(self.config)) | flatten(Stack(self.recipe, [], 0).resolve(options))
            return idle_options(options, unset, data, task)

    @property
    def pretrains(self) -> bool:
        with self.trust.importing():
            return issubclass(task_named(self.config["task"]), Pretraining)


class Datasets:
    """Opens each dataset once, and takes its fingerprint once."""

    def __init__(self) -> None:
        self._opened: dict[str, DataModule] = {}
        self.fingerprint = cache(Fingerprint.of)

    def open(self, config: Config, trust: Trust, run: Run | None = None) -> DataModule:
        key = json.dumps([config[key] for key in ("task", "datamodule", "data")], sort_keys=True)
        if key not in self._opened:
            with trust.importing():
                self._opened[key] = open_data(config)
        if run:
            self._opened[key].clusters_file = run.clusters_file  # type: ignore[attr-defined]
        return self._opened[key]

    def began(self, run: Run, config: Config, trust: Trust) -> bool:
        """Whether ``run`` began on the data that ``config`` names."""
        with suppress(InputError):  # Whatever needs the data reports it.
            if run.begun and run.fingerprint and (found := self.fingerprint(self.open(config, trust))):
                return found.digest == run.fingerprint
        return False


def plan(
    command: str, arguments: list[str], parent: Path = Path("runs"), datasets: Datasets | None = None
) -> Plan:
    """What ``horolab COMMAND ARGUMENTS`` is to do. A run that is given no folder gets one in ``parent``."""
    request, datasets = Request.read(command, arguments), datasets or Datasets()
    planned, differs = _plan(request, parent, datasets)
    if differs or not planned.run.begun:
        planned = next(_under_earlier_recipes(request, planned, parent, datasets), planned)
    if command == "fit":
        with planned.trust.importing():
            planned.run.check(planned.config, _defaults(planned.config))
    checkpoint = planned.checkpoint or (None if command == "fit" else locate(planned.run.checkpoint))
    return replace(planned, arguments=[*arguments, "--run", str(planned.run.folder)], checkpoint=checkpoint)


def as_arguments(recipe: str | os.PathLike[str], options: Config) -> list[str]:
    """A recipe and options, dotted or nested, as the words of a command line."""

    def word(value: Any) -> str:
        return plugins.name_of(value) if isinstance(value, type) else str(value)

    groups = {key: value for key, value in options.items() if key in ("model", "data", "trainer")}
    dotted = flatten(groups) | {key: value for key, value in options.items() if key not in groups}
    return [
        *("--config", os.fspath(recipe)),
        *(
            f"--{key}={word(v) if isinstance(v, str | type | os.PathLike) else json.dumps(v, default=word)}"
            for key, v in dotted.items()
        ),
    ]


def _plan(request: Request, parent: Path, datasets: Datasets) -> tuple[Plan, bool]:
    """The plan, and whether its folder holds the work of another experiment."""
    with request.trust.importing():
        cli, arguments = request.resolve()
        options = cli.read(arguments)
        request.trust.check(options, cli.parser.get_defaults())
        defaults = _defaults(vars(options))
    if options.seed_everything is True:  # Lightning's meaning: the launcher's seed.
        options.seed_everything = int(os.environ.get("PL_GLOBAL_SEED", 0))
    config, source = cli.as_config(options), request.source
    given = None if options.ckpt_path in (None, "last") else locate(options.ckpt_path)
    holder = Run.holding(given) if given else None
    training = request.command == "fit"

    def is_this_experiment(run: Run) -> bool:
        if not run.differences(config, defaults):
            return True
        has_moved = not run.differences(run.unmoved(config), defaults)
        return has_moved and datasets.began(run, config, request.trust)

    if training and given and not (holder and is_this_experiment(holder)):
        config["continues"] = str(given.resolve())  # Going on from another experiment is part of this one.

    if options.run:
        run = Run(Path(options.run).expanduser())
    elif not training and (known := source or holder):
        run = known
    elif source and is_this_experiment(source):
        # A run's own config.yaml continues it or, once it has finished, repeats it beside it.
        run = Run(Path(f"{source.folder.resolve()}-repeat")) if source.finished and not given else source
    else:
        run = Run.named_after(config, defaults, parent)
        moved = () if run.begun else _names_with_data_elsewhere(config, defaults, parent)
        run = next((other for other in moved if datasets.began(other, config, request.trust)), run)

    checkpoint = given
    if training:
        own_backup = given is not None and given.resolve().parent == run.checkpoint.resolve().parent
        if run.checkpoint.is_file() and not own_backup:
            checkpoint = run.checkpoint
        elif not given and config["continues"]:
            checkpoint = locate(config["continues"])
    differs = run.begun and run.config_file.is_file() and bool(run.differences(run.unmoved(config), defaults))
    return Plan(request.command, [], config, run, checkpoint, request.stack.recipe, request.trust), differs


def _defaults(config: Config) -> Config:
    """The config of the same task and DataModule with no option set."""
    return {"task": config["task"]} | cli_of("fit", config).defaults


def _runs_of_task(config: Config, parent: Path) -> list[Run]:
    return [Run(folder) for folder in sorted(parent.glob(f"{folder_name([config['task']])}-*"))]


def _names_with_data_elsewhere(config: Config, defaults: Config, parent: Path) -> Iterator[Run]:
    """The folder of this experiment for each place in which a run in ``parent`` found its data."""
    seen = [{}, places(config)]
    for run in _runs_of_task(config, parent) if places(config) else ():
        if (elsewhere := run.first_places) not in seen:
            seen.append(elsewhere)
            yield Run.named_after(config, defaults, parent, elsewhere)


def _under_earlier_recipes(request: Request, today: Plan, parent: Path, datasets: Datasets) -> Iterator[Plan]:
    """The plans for runs that this command began when its recipe had another form."""
    runs = [today.run] if today.run.begun else _runs_of_task(today.config, parent)
    for run in with_other_recipes(today, runs):
        with suppress(InputError):  # Another command's run must not stop this one.
            earlier, differs = _plan(request.under_recipe_of(run), parent, datasets)
            # A run may be scored with other options than it was trained with.
            if earlier.run.begun and (not differs or request.command != "fit"):
                yield replace(earlier, outdated=True)


def runs_like(plan: Plan, parent: Path) -> list[Run]:
    """The runs in ``parent`` that are named after the plan's task and data."""
    return [Run(folder) for folder in sorted(parent.glob(f"{Run.prefix(plan.config)}-*"))]


def with_other_recipes(plan: Plan, runs: list[Run]) -> Iterator[Run]:
    """One of ``runs`` for each other form of the plan's recipe that they began with."""
    seen = [plan.recipe]
    for run in runs:
        if run.begun and (recipe := run.form_of(plan.recipe)) not in seen:
            seen.append(recipe)
            yield run


class Planner:
    """Plans the runs of a sweep from any thread, and opens each dataset once."""

    def __init__(self) -> None:
        self.datasets = Datasets()
        self.lock = Lock()

    def defaults(self, task: str) -> Config:
        """The config of a task with no option set. A user's own task is not imported for this."""
        return _defaults({"task": task}) if task in TASKS else {"task": task}

    def plan(self, recipe: str, options: Config, parent: Path = Path("runs")) -> Plan:
        """The run of ``recipe`` with these dotted ``options``, under its usual name in ``parent``."""
        with self.lock:
            return plan("fit", as_arguments(recipe, options), parent, self.datasets)

    def config(self, recipe: str, options: Config) -> Config:
        """That run's config.yaml."""
        with self.lock:
            return _plan(Request.read("fit", as_arguments(recipe, options)), Path(), self.datasets)[0].config

    def data(self, plan: Plan) -> DataModule:
        """The plan's DataModule, which has checked its files."""
        with self.lock:
            return self.datasets.open(plan.config, plan.trust, plan.run)

    def check(self, plan: Plan) -> None:
        """Raise the error, if any, that the plan's data, tree or head would stop its run with."""
        data, model = self.data(plan), plan.config["model"]
        if plan.pretrains:
            classes, tree = model["num_prototypes"], None
        else:
            classes, tree = len(data.classes), data.tree and heads.Hierarchy.from_dict(data.tree)
        with self.lock, plan.trust.importing(), deferred():
            heads.create(
                model["head"], model["dim"] or 2, classes, tree or None, **model["head_options"] or {}
            )

"""Deciding: from a command's options to its config, run folder and checkpoint. No run is touched."""

import json
import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from threading import RLock

import heads
from datamodules import DataModule
from experiments.config.idle_options import idle_options
from experiments.config.options import Config, flatten
from experiments.config.recipes import caches_features, training_input
from experiments.config.request import Request, stack_of
from experiments.config.schema import Schema
from experiments.config.trust import Trust
from experiments.runs.folder import Run
from experiments.runs.identity import differences, folder_name, own_code, placed, places, run_name
from experiments.runs.record import Record, began_on, data_changes, first_places
from heads._support.errors import InputError, as_utf8, some
from heads.prototypes import deferred
from lightning_modules import TASKS, Pretraining, Task
from lightning_modules.checkpoints import locate

_PLACEMENT = ("accelerator", "devices", "num_nodes", "strategy")


@dataclass(frozen=True)
class Plan:
    """All that carrying out a command needs, as plain data that another process can take.

    Attributes:
        command: fit, validate, test or predict.
        options: Those that it was given.
        config: Every option, as the run's config.yaml holds them.
        checkpoint: The one to resume or to evaluate, if any.
        changed: The dotted options that the user has changed.
        kept: The options in which the run keeps its own settings, where a new one would have others.
    """

    command: str
    options: Config
    config: Config
    run: Run
    checkpoint: Path | None
    trust: Trust
    changed: frozenset[str]
    kept: list[str]
    pretrains: bool
    is_pretrained: bool

    @property
    def caches_features(self) -> bool:
        return caches_features(flatten(self.config))

    @property
    def tunes_blocks(self) -> bool:
        """Whether it caches what enters the backbone's last blocks, and trains those."""
        return training_input(flatten(self.config)) == "cached_tokens"

    def idle_options(self, data: DataModule, task: Task | None = None) -> list[str]:
        """A warning for each option that the user has set to no effect."""
        return idle_options(flatten(self.config), self.changed, self.is_pretrained, data, task)


class Planner:
    """Plans runs from any thread, and opens each dataset once."""

    def __init__(self) -> None:
        self.lock = RLock()
        self._opened: dict[str, DataModule] = {}

    def plan(
        self, sources: str | Sequence[str], options: Config, parent: Path = Path("runs"), command: str = "fit"
    ) -> Plan:
        """What a command is to do with these recipes or files, and these dotted ``options``.

        A run that is given no folder gets one in ``parent``.
        """
        with self.lock:
            return self._plan([sources] if isinstance(sources, str) else sources, options, parent, command)

    def config(self, recipe: str, options: Config) -> Config:
        """The config.yaml of a new run."""
        with self.lock:
            return Request.read(stack_of([recipe]), options).config

    def defaults(self, task: str) -> Config:
        """The config of a task with no option set. A user's own task is not imported for this."""
        return (Schema.of({"task": task}).defaults if task in TASKS else {}) | {"task": task}

    def data(self, plan: Plan | Request) -> DataModule:
        """The plan's DataModule, which has checked its files."""
        key = json.dumps([plan.config[key] for key in ("task", "datamodule", "data")], sort_keys=True)
        with self.lock:
            if key not in self._opened:
                with plan.trust.importing():
                    self._opened[key] = Schema.of(plan.config).open_data(plan.config)
            return self._opened[key]

    def began(self, run: Run, plan: Plan | Request) -> bool:
        """Whether ``run`` began on the plan's data."""
        with self.lock, suppress(InputError):  # Whatever needs the data reports it.
            return run.begun and began_on(run, self.data(plan))
        return False

    def check(self, plan: Plan, optional: bool = False) -> str | None:
        """Raise the error, if any, that the plan's data, tree or head would stop its run with.

        If the run is ``optional`` and lacks only a tree, this gives the name of the head that wants one.
        """
        data, model = self.data(plan), plan.config["model"]
        classes = model["num_prototypes"] if plan.pretrains else len(data.classes)
        tree = None if plan.pretrains or not data.tree else heads.Hierarchy.from_dict(data.tree)
        options = model["head_options"] or {}
        with self.lock, plan.trust.importing(), deferred():
            head = heads.describe(model["head"])
            if optional and tree is None and (head.needs_hierarchy or options.get("init") == "smart"):
                return head.name if head.needs_hierarchy else f"{head.name} with init smart"
            heads.create(model["head"], model["dim"] or 2, classes, tree, **options)
        return None

    def _plan(self, sources: Sequence[str], options: Config, parent: Path, command: str) -> Plan:
        training = command == "fit"
        fresh, source = request_of(sources, options, training)
        named = Run(Path(fresh.run).expanduser()) if fresh.run else None
        given = locate(fresh.checkpoint) if fresh.checkpoint else None
        holder = Run.holding(given) if given else None
        request = _going_on(fresh, named if named and named.begun else holder)
        if training and given and not (holder and self._is_of(holder, request)):
            request.config["continues"] = str(given.resolve())  # Where it goes on from is part of it.

        if named:
            run = named
        elif not training and (known := source or holder):
            run = known
        elif source and self._is_of(source, request):
            # A run's own config.yaml continues it or, once it has finished, repeats it beside it.
            run = Run(Path(f"{source.folder.resolve()}-repeat")) if source.finished and not given else source
        else:
            run = self._named_after(request, parent)
            request = _going_on(request, run)

        config, defaults = request.config, request.schema.defaults
        if not training and "data.root" in options and "data.split_names" not in options:
            self._forget_absent_splits(holder or run, request)
        if training:
            _refuse_taken(run, config, defaults)
            _refuse_edited(run, request)
        kept = [line.split()[0][:-1] for line in differences(config, fresh.config, defaults)]
        return Plan(
            command,
            options,
            config,
            run,
            _starting_point(run, given, config) if training else given or locate(run.checkpoint),
            request.trust,
            request.changed,
            [option for option in kept if option != "continues" and training],
            issubclass(request.schema.task, Pretraining),
            request.is_pretrained,
        )

    def _forget_absent_splits(self, run: Run, request: Request) -> None:
        """That the run's data lacks a split says nothing of other data."""
        names = request.config["data"].get("split_names")
        if names and not any(names.values()):
            with suppress(InputError):
                if not data_changes(run, self.data(request)):
                    return
            request.config["data"]["split_names"] = None

    def _is_of(self, run: Run, request: Request) -> bool:
        """Whether ``run``, as it was trained or as its config was edited, is this experiment."""
        defaults = request.schema.defaults
        for config in (run.trained_config(), run.config()):
            if not differences(config, request.config, defaults):
                return True
            if not differences(config, placed(request.config, places(config)), defaults):
                return self.began(run, request)
        return False

    def _named_after(self, request: Request, parent: Path) -> Run:
        """The experiment's folder, which is named after the place in which it first found its data."""
        config, defaults = request.config, request.schema.defaults
        code = own_code(config, request.trust)
        run, seen = Run(parent / run_name(config, defaults, code)), [{}, places(config)]
        others = parent.glob(f"{folder_name([config['task']])}-*") if places(config) and not run.begun else ()
        for elsewhere in (first_places(Run(folder)) for folder in sorted(others)):
            if elsewhere not in seen:
                seen.append(elsewhere)
                if self.began(moved := Run(parent / run_name(config, defaults, code, elsewhere)), request):
                    return moved
        return run


def request_of(sources: Sequence[str], options: Config, training: bool = True) -> tuple[Request, Run | None]:
    """What a command asks for, and the run whose config.yaml it reads, if any.

    Without ``sources``, a command that names a run or its checkpoint reads that run's config.
    """
    checkpoint, named = options.get("ckpt_path"), options.get("run")
    run = Run.holding(Run(Path(named).expanduser()).config_file) if named else None
    run = Run.holding(locate(checkpoint)) if checkpoint not in (None, "last") else run
    stack = stack_of(sources or ([str(run.config_file)] if run else []))
    source = Run.holding(stack[-1][0]) if stack else None
    if source and not training:
        stack[-1] = source.config_file, _for_scoring(source, stack[-1][1], is_named=bool(sources))
    return Request.read(stack, options), source


def _for_scoring(source: Run, config: Config, is_named: bool) -> Config:
    if not is_named and config != (trained := placed(source.trained_config(), places(source.config()))):
        # A changed digit must not change a run's scores. Whoever edits config.yaml on purpose can name it.
        message = (
            f"The run's own options are used. To use the changed ones, add --config {source.config_file}"
        )
        logging.getLogger("horolab").warning(message)
        config = trained
    # A run from a cluster is often scored on one machine.
    trainer = {key: value for key, value in config.get("trainer", {}).items() if key not in _PLACEMENT}
    return config | {"trainer": trainer}


def _going_on(request: Request, run: Run | None) -> Request:
    """A run that has begun goes on under its own config, unless the command names another recipe."""
    if not (run and run.begun and Run.holding(run.config_file)):
        return request
    stored, config = run.trained_config(), request.config
    if any(stored.get(key) != config[key] for key in ("task", "datamodule")):
        return request
    if None not in (stored.get("recipe"), config["recipe"]) and stored["recipe"] != config["recipe"]:
        return request
    return request.under(stored, run.folder, {"trainer": dict.fromkeys((*_PLACEMENT, "max_time"))})


def _starting_point(run: Run, given: Path | None, config: Config) -> Path | None:
    """The run's last checkpoint, unless another of its own is given; for a new run, what it continues."""
    is_own = given is not None and given.resolve().parent == run.checkpoint.resolve().parent
    if run.checkpoint.is_file() and not is_own:
        return run.checkpoint
    return given or (locate(config["continues"]) if config["continues"] else None)


def _refuse_taken(run: Run, config: Config, defaults: Config) -> None:
    """Refuse a folder that holds the work of another experiment, or files that are not a run's."""
    problem = None
    if run.folder.is_file():
        problem = f"The run folder {run.folder} is a file."
    elif str(run.folder) != as_utf8(str(run.folder)):
        problem = f"TensorBoard needs a path in UTF-8, not {run.folder}."
    elif run.begun and not run.config_file.is_file():
        problem = f"{run.folder} holds a run without its config.yaml."
    elif run.config_file.is_file() and not run.environment_file.is_file():
        problem = f"{run.config_file} was not written by a run."
    elif run.begun:  # Before its first checkpoint there is nothing to lose.
        trained = run.trained_config()
        if places(trained) != places(config) and Record.read(run).items:  # That tells whether it only moved.
            config = placed(config, places(trained))
        # An edit of config.yaml may change how a run goes on, but not what a finished one was.
        lines = differences(trained, config, defaults)
        if lines and (run.finished or differences(run.config(), config, defaults)):
            problem = "\n".join([f"{run.folder} holds a run with another config:", *lines])
    if problem:
        raise InputError(f"{problem}\nChoose another RUN (--run).")


def _refuse_edited(run: Run, request: Request) -> None:
    """An unfinished run may go on after an edit, which is how a crash is mended."""
    match run.starts() if run.finished else []:
        case [*_, {"code": {**then}}] if then:
            now = own_code(request.config, request.trust)
            if edited := [name for name in now if then.get(name, now[name]) != now[name]]:
                raise InputError(
                    f"{some(edited)} was edited since {run.folder} finished.\nChoose another RUN (--run)."
                )

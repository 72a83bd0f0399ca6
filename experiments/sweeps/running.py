"""Running a sweep's cells: each tuned if the sweep says so, trained, and probed if it was pretraining."""

import math
import os
import shutil
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from threading import Lock

from datamodules import ClassificationData
from datamodules.loaders import MOST_WORKERS, usable_cores
from experiments.config.gpus import has_gpu
from experiments.config.options import Config, as_words
from experiments.probing.protocols import Probing
from experiments.probing.records import has_probed, show_and_save
from experiments.probing.settings import Settings
from experiments.runs.features import encoder_for
from experiments.runs.folder import TUNING, Run
from experiments.runs.planning import Plan, Planner
from experiments.runs.terminal import is_first_rank, quiet, say
from experiments.runs.training import build, confirm_finished, train
from experiments.sweeps.duration import estimate
from experiments.sweeps.grid import Cell, Sweep
from experiments.sweeps.tuning import Tuning
from experiments.sweeps.workers import Workers
from heads._support.errors import InputError, unknown
from lightning_modules.callbacks.divergence import Diverged
from lightning_modules.metrics import LOWER_IS_BETTER, main_score


@dataclass
class Outcome:
    """The finished runs, the cells that failed, and what a reader of the scores should know."""

    runs: list[Run] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


class Sweeping:
    """Building it checks every cell, and says which cannot run; ``run`` trains the others.

    Args:
        cells: By their index.
        jobs: Cells at a time. By default one, or one per core for a frozen backbone on the CPU.
    """

    def __init__(self, sweep: Sweep, cells: dict[int, Cell], folder: Path, jobs: int | None) -> None:
        self.sweep, self.folder, self.planner, self.outcome = sweep, folder, Planner(), Outcome()
        self.probe = sweep.probe_settings()
        self.cells = self._runnable(cells)
        first = self._plan(next(iter((self.cells or cells).values())))
        if sweep.probe is not None and not first.pretrains:
            raise InputError(f"`probe` follows pretraining, but the recipe's task is {first.config['task']}.")
        if sweep.tune and not is_first_rank():
            raise InputError(
                "A sweep with `tune` needs one process per cell: start it without srun or torchrun."
            )
        self.is_brief = brief = first.caches_features and not first.tunes_blocks
        suited = min(usable_cores(), MOST_WORKERS) if brief and not has_gpu() else 1
        self.jobs = min(jobs or suited, len(self.cells)) or 1
        self.quiet = brief or self.jobs > 1
        # Steps on cached features are too small to share out, and one thread gives the same result anywhere.
        self.workers = Workers(1 if brief else max(usable_cores() // self.jobs, 1) if self.jobs > 1 else None)
        self._encoded: set[str] = set()
        self._encoding = Lock()
        if notice := self.planner.data(first).sample_notice:
            self.outcome.notes.append(notice)

    def run(self) -> Outcome:
        count = sum(len(cell.seeds) for cell in self.cells.values())
        tuning = ", and more to tune them" if self.sweep.tune else ""
        say(*self.outcome.notes, f"{count} runs in {self.folder}{tuning}; {self.jobs} at a time.")
        with self.workers.passing_on_signals(), ThreadPoolExecutor(self.jobs) as pool:
            self._estimate()
            for runs in pool.map(self._cell, self.cells):
                self.outcome.runs += runs
        return self.outcome

    def _estimate(self) -> None:
        """Of the cells that have not begun. Only runs on cached features are alike enough to tell."""
        plans = {index: self._plan(cell) for index, cell in self.cells.items()} if self.is_brief else {}
        if tuning := self.sweep.tune:
            middle = tuning.values[len(tuning.values) // 2]
            plans = {i: plans[i] for i in plans if not self._trial(self.cells[i], tuning, middle).run.begun}
        if plans := {index: plan for index, plan in plans.items() if not plan.run.begun}:
            cells = [
                (plan.config["model"]["dim"] or 256, len(self.cells[i].seeds)) for i, plan in plans.items()
            ]
            first, unseen = next(iter(plans.values())), Path(os.devnull)
            with suppress(InputError):  # Its own run reports it, and its warnings have been given.
                say(self.workers.call(estimate, first, cells, tuning, self.jobs, log=unseen))

    def _runnable(self, cells: dict[int, Cell]) -> dict[int, Cell]:
        runnable, errors, left_out = {}, {}, set()
        for index, cell in cells.items():
            self.sweep.check_needs(cell)
            try:
                plan = self._plan(cell)
                if head := self.planner.check(plan, cell.optional):
                    left_out.add(head)
                    continue
                idle = plan.idle_options(self.planner.data(plan))
                self.outcome.notes += [warning for warning in idle if warning not in self.outcome.notes]
                if self.sweep.tune:
                    self.planner.check(self._trial(cell, self.sweep.tune, self.sweep.tune.values[0]))
                runnable[index] = cell
            except InputError as error:
                errors[index] = error
        if left_out:
            self.outcome.notes.append(f"Left out for lack of a label tree: {', '.join(sorted(left_out))}.")
        if errors and not runnable:
            raise next(iter(errors.values()))
        for index, problem in errors.items():
            self._fail(index, cells[index], problem)
        return runnable

    def _plan(self, cell: Cell, changes: Config | None = None, below: str = "") -> Plan:
        options = {"seed_everything": cell.seeds[0], **cell.options, **(changes or {})}
        return self.planner.plan(self.sweep.recipe, options, self.folder / below)

    def _trial(self, cell: Cell, tuning: Tuning, value: float) -> Plan:
        changes = {tuning.option: _plain(value), "data.holdout": tuning.holdout, "pictures": False}
        if tuning.steps and not 0 < self._plan(cell).config["trainer"]["max_steps"] < tuning.steps:
            changes["trainer.max_steps"] = tuning.steps
        return self._plan(cell, changes, TUNING)

    def _cell(self, index: int) -> list[Run]:
        cell, runs = self.cells[index], []
        try:
            self.workers.check()
            chosen = self._tune(index, self.sweep.tune) if self.sweep.tune else {}
        except InputError as error:
            self._fail(index, cell, error)
            return []
        for seed in cell.seeds:
            try:
                plan = self._plan(cell, {**chosen, "seed_everything": seed})
                self._train(plan, f"[{index}] {cell} seed={seed}")
                if is_first_rank():
                    runs.append(plan.run)
                    self._follow_up(plan)
            except InputError as error:
                self._fail(index, cell, error, seed)
        return runs

    def _tune(self, index: int, tuning: Tuning) -> Config:
        cell, name = self.cells[index], tuning.option.rpartition(".")[2]

        def merit(value: float) -> float:
            plan, title = self._trial(cell, tuning, value), f"[{index}] {cell} {name}={value:g}, held out"
            try:
                self._train(plan, title)
            except Diverged:
                say(f"{title}: diverged")
                return -math.inf
            shutil.rmtree(plan.run.checkpoint.parent, ignore_errors=True)
            scores = {key: v for key, v in plan.run.metrics().items() if isinstance(v, int | float)}
            score = tuning.score or main_score(scores)
            if score not in scores:
                raise unknown("tune.score", score, scores)
            return -scores[score] if score in LOWER_IS_BETTER else scores[score]

        best = tuning.choose(merit)
        say(f"[{index}] {cell}: chose {name}={best:g}")
        if best in (tuning.values[0], tuning.values[-1]):
            self.outcome.notes.append(f"{cell} did best at the end of the range of {name}, {best:g}.")
        return {tuning.option: _plain(best)}

    def _train(self, plan: Plan, title: str) -> None:
        took = "finished before"
        if plan.run.finished:
            with self.planner.lock:
                confirm_finished(plan, self.planner)
        else:
            self._encode(plan)
            started = time.monotonic()
            say(None if self.quiet else title)
            if status := self.workers.call(_fit, plan, self.sweep.recipe, log=self._log(plan)):
                raise InputError(f"It stopped early, with the status {status}. The same command resumes it.")
            took = f"{time.monotonic() - started:.0f} s"
        if is_first_rank():
            scores = plan.run.metrics()
            score = main_score(scores)
            say(f"{title}: {f'{score} {scores[score]:.4f}' if score else 'done'} ({took})")

    def _follow_up(self, plan: Plan) -> None:
        is_labelled = bool(self.probe.data.root or main_score(plan.run.metrics()))
        if plan.pretrains and is_labelled and not has_probed(plan.run, self.probe):
            self.workers.call(_probe, str(plan.run.folder), self.probe, log=self._log(plan))
        if not self.sweep.keep_checkpoints:
            shutil.rmtree(plan.run.checkpoint.parent, ignore_errors=True)

    def _encode(self, plan: Plan) -> None:
        """Fill the cache of features on every core, in view, while the other cells wait."""
        model, data = plan.config["model"], plan.config["data"]
        key = repr([model.get("backbone"), model["init_from"], data.get("root"), data.get("image_size")])
        with self._encoding:
            if plan.caches_features and not plan.tunes_blocks and key not in self._encoded:
                self.workers.call(_cache_features, plan, log=None, alone=True)
                self._encoded.add(key)

    def _log(self, plan: Plan) -> Path | None:
        return plan.run.folder / "log.txt" if self.quiet else None

    def _fail(self, index: int, cell: Cell, error: InputError, seed: int | None = None) -> None:
        failure = f"[{index}] {cell}{'' if seed is None else f' seed={seed}'} failed: {error}"
        self.outcome.failures.append(failure)
        say(failure)


def _plain(value: float) -> float:
    """A whole number as an integer, which options of either type accept."""
    return int(value) if value == int(value) else value


def _fit(plan: Plan, recipe: str) -> int:
    # Lightning starts further ranks with this process's command line.
    sys.argv[1:] = ["fit", *as_words({"config": recipe, **plan.options, "run": plan.run.folder})]
    return train(plan)


@quiet()
def _cache_features(plan: Plan) -> None:
    task, data, trainer = build(plan)
    if isinstance(data, ClassificationData) and not plan.checkpoint:
        encoder = encoder_for(task, data, trainer, caches_tokens=False)
        for images in filter(None, (data.found.train, data.found.val)):
            encoder.feature_rows(images)


def _probe(run: str, settings: Settings) -> None:
    show_and_save(Probing(run, settings))

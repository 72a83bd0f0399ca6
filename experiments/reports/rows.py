"""Finished runs, gathered into rows whose runs differ in nothing but the seed."""

import json
import logging
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from experiments.config.options import Config, flatten
from experiments.probing.records import figures, saved_probes
from experiments.reports.wording import unit
from experiments.runs.folder import TUNING, Run
from experiments.runs.identity import experiment
from experiments.runs.record import described_data, first_places
from heads._support.errors import InputError, some
from lightning_modules.metrics import CURVE, STILL_IMPROVING

RATES = [f"model.optimizer.{name}" for name in ("lr", "backbone_lr", "head_lr", "manifold_lr", "lr_scale")]
INIT = "model.head_options.init"
CONTENTS = "contents"
"""Stands among a row's options where one path held different data in different runs."""
DATASET = ("task", "data.root", "data.dataset", "data.hierarchy", "data.holdout")
log = logging.getLogger("horolab")


@dataclass(frozen=True)
class Result:
    """One finished run.

    Attributes:
        options: Its dotted options that are not at their default, without the seed.
        scores: The numbers of its metrics.json, and the figures of its probes.
        data: The size of its dataset and a digest of its labels, if the run recorded them.
        curve: Its held-out scores after each round, if it trained in rounds.
        was_cut: Whether those were still improving when it reached its limit.
    """

    run: Run
    seed: int
    options: Config
    scores: dict[str, float]
    data: dict[str, Any]
    curve: list[dict[str, Any]]
    was_cut: bool


@dataclass(frozen=True)
class Row:
    """One experiment, with a result for each seed."""

    options: Config
    defaults: Config
    results: list[Result]

    def __getitem__(self, option: str) -> Any:
        return self.options.get(option, self.defaults.get(option))

    def text(self, option: str) -> str:
        """The option's value for a table; nothing where it is left to the head."""
        value = self[option]
        if isinstance(value, float) and float(f"{value:g}") == value:
            return f"{value:g}"
        if value is None and option not in self.options:
            return ""
        return value if isinstance(value, str) else json.dumps(value, default=str)

    @property
    def was_cut(self) -> bool:
        return any(result.was_cut for result in self.results)

    def values(self, score: str) -> list[float]:
        return [result.scores[score] for result in self.results if score in result.scores]

    def statistics(self, score: str) -> tuple[float | None, float | None, int]:
        """The mean and the sample standard deviation, in the tables' unit, and the number of seeds."""
        values = np.array(self.values(score)) * unit(score)
        mean = float(values.mean()) if len(values) else None
        return mean, float(values.std(ddof=1)) if len(values) > 1 else None, len(values)

    def apart_from(self, *prefixes: str) -> str:
        """Equal for rows whose other options agree."""
        return _key({key: value for key, value in self.options.items() if not key.startswith(prefixes)})


def find_runs(paths: Iterable[str | Path]) -> list[Run]:
    """The finished runs at or below these folders. Those that tuned a sweep count only if named."""
    found: dict[Path, Run] = {}
    for path in (Path(path).expanduser() for path in paths):
        if not path.exists():
            raise InputError(f"{path} does not exist. Give run folders, or folders that hold them.")
        # A file stands for its run, if any: a shell's `runs/sweep/*` also gives the report's own files.
        folder = path.parent if path.is_file() and Run(path.parent).config_file.is_file() else path
        for file in sorted(folder.rglob("config.yaml")):
            if TUNING not in file.relative_to(folder).parts[:-2] and (run := Run.holding(file)):
                found.setdefault(run.folder.resolve(), run)
    if unfinished := [str(run.folder) for run in found.values() if not run.finished]:
        log.warning(f"Left out, since they have not finished: {some(unfinished)}.")
    if len(unfinished) == len(found):
        raise InputError("There is no finished run to report. Give run folders, or folders that hold them.")
    return [run for run in found.values() if run.finished]


def gather(runs: list[Run], defaults_of: Callable[[str], Config]) -> list[Row]:
    """A row for each experiment, in the order of the runs. A seed that was repeated counts once."""
    probes = _probe_scores(runs)
    results = [_read(run, defaults_of, probes[run]) for run in runs]
    known = {(_dataset(result), _contents(result)) for result in results if result.data}
    versions = Counter(dataset for dataset, _ in known)
    groups: dict[str, tuple[Config, dict[int, Result]]] = {}
    for result in results:
        options = result.options | ({CONTENTS: _contents(result)} if versions[_dataset(result)] > 1 else {})
        first = groups.setdefault(_key(options), (options, {}))[1].setdefault(result.seed, result)
        if first is not result:
            log.warning(f"{result.run.folder} repeats {first.run.folder}, with its seed, and is left out.")
    return [
        Row(options, flatten(defaults_of(options["task"])), list(by_seed.values()))
        for options, by_seed in groups.values()
    ]


def _read(run: Run, defaults_of: Callable[[str], Config], probes: dict[str, float]) -> Result:
    config, metrics = run.trained_config(), run.metrics()
    options = {"task": config["task"], **experiment(config, defaults_of(config["task"]))}
    scores = {name: value for name, value in metrics.items() if type(value) in (int, float)}
    options.pop("seed_everything", None)
    rounds = metrics.get(CURVE, []), metrics.get(STILL_IMPROVING, False)
    return Result(
        run, config.get("seed_everything", 0), options, scores | probes, described_data(run), *rounds
    )


def _probe_scores(runs: list[Run]) -> dict[Run, dict[str, float]]:
    """A probe made with several settings gets a name for each, so that they are never averaged."""
    found, variants = [], defaultdict(list)
    for run in runs:
        for record in saved_probes(run):
            settings = _probe_settings(record["settings"], run)
            for name, value in figures(record["scores"]).items():
                found.append((run, name, settings, value))
                variants[name].append(settings)
    scores: dict[Run, dict[str, float]] = {run: {} for run in runs}
    for run, name, settings, value in found:
        others = [*variants[name], settings | {"untrained": False}]
        marks = [f"{key}={v}" for key, v in settings.items() if any(other.get(key) != v for other in others)]
        scores[run][" ".join([name, *marks])] = value
    return scores


def _probe_settings(settings: Config, run: Run) -> Config:
    """Those that can change a score. The others only choose which scores there are."""
    choosing = ("protocols", "head", "shots", "fraction", "accelerator", "data")
    root = settings["data"]["root"]
    kept = {key: value for key, value in settings.items() if key not in choosing}
    kept["test_split"] = settings["data"].get("test_split", "val")
    own = run.trained_config()["data"].get("root")
    return kept | {"data": "own" if root in (own, first_places(run).get("root", own)) else root}


def _dataset(result: Result) -> str:
    return _key([result.options.get(option) for option in DATASET])


def _contents(result: Result) -> str:
    size, digest = result.data.get("training_samples"), result.data.get("labels_digest", "")[:8]
    return f"{size:,} training samples with labels {digest}" if size else "contents not recorded"


def _key(value: Any) -> str:
    return json.dumps(value, sort_keys=True, default=str)

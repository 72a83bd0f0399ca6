"""Run folders: their names, their files, and whether a run is new, unfinished or finished."""

import hashlib
import io
import json
import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import yaml
from filelock import FileLock, Timeout

from experiments.config.parsing import listed
from experiments.config.recipes import Config, Recipe, flatten, merge, parse, read
from experiments.runs.backups import as_written, has_changed, read_with_backup, restore, write_with_backup
from heads._support.documents import parse_json
from heads._support.errors import InputError, as_utf8
from lightning_modules.checkpoints import PREVIOUS, locate, sent_in

TUNING = "tuning"
"""The folder, among a sweep's runs, of those that chose a setting on held-out data."""
_INCIDENTAL = re.compile(
    r"checkpoint_minutes|keep_best|pictures|model\.(compile|grad_checkpointing)|data\.(workers|eval_batch_size|test_split|download)"
    r"|trainer\.(accelerator|devices|num_nodes|strategy|max_time)"
    r"(\..*)?|trainer\.(enable_progress_bar|log_every_n_steps|profiler|logger)(\..*)?"
)
"""Options that say where and how a run executes. They may change when it resumes."""
_PLACES = ("root", "hierarchy", "labels", "class_list", "split_lists")
"""The options of ``data`` that may say where a dataset's files lie."""
log = logging.getLogger("horolab")


def experiment(config: Config, defaults: Config) -> Config:
    """The dotted options that define an experiment.

    Those at their default are left out, so that an option added later renames no run.
    """
    usual = flatten(defaults)
    return {
        key: value
        for key, value in flatten(config).items()
        # A head's or backbone's own default is unknown here, and may be other than null.
        if (value != usual.get(key) or "_options." in key) and not _INCIDENTAL.fullmatch(key)
    }


def places(config: Config) -> Config:
    """The options of ``data`` that are absolute paths, and so change when the dataset moves."""
    given = {option: config["data"].get(option) for option in _PLACES}
    return {
        key: value for key, value in given.items() if any(Path(str(p)).is_absolute() for p in listed(value))
    }


def placed(config: Config, elsewhere: Config) -> Config:
    """``config`` with the ``places`` of another."""
    return merge(config, {"data": {key: elsewhere[key] for key in places(config) if key in elsewhere}})


def folder_name(words: list[str]) -> str:
    """The words as one name that any file system and shell takes."""
    return re.sub(r"[^\w.-]+", "_", "-".join(words))


@dataclass(frozen=True)
class Run:
    """The folder of one run, which need not exist yet."""

    folder: Path

    @classmethod
    def named_after(
        cls, config: Config, defaults: Config, parent: Path = Path("runs"), data_at: Config | None = None
    ) -> "Run":
        """In ``parent``: readable words, and a digest of the experiment and of the files it starts from.

        With ``data_at``, it is the name that the run got while its data lay in those ``places``.
        """
        model, data, config = config["model"], config["data"], placed(config, data_at or {})
        digest = hashlib.sha256(json.dumps(experiment(config, defaults), sort_keys=True).encode())
        for path in filter(None, (data.get("hierarchy"), model["init_from"] and locate(model["init_from"]))):
            if Path(path).is_file():
                with Path(path).open("rb") as file:
                    digest.update(hashlib.file_digest(file, "sha256").digest())
        words = [cls.prefix(config), model["head"]] + ([f"dim{model['dim']}"] if model["dim"] else [])
        words += [f"seed{config['seed_everything']}", digest.hexdigest()[:8]]
        return cls(parent / folder_name(words))

    @staticmethod
    def prefix(config: Config) -> str:
        """The first words of that name, which no recipe sets: the task and the data."""
        root = config["data"].get("root")
        return folder_name(
            [config["task"], Path(root).name if root else config.get("datamodule") or "sample"]
        )

    @classmethod
    def may_hold(cls, file: Path, checkpoint: str | None) -> bool:
        """Whether a config file is a run's, even of a run that came without some of its files."""
        run = cls(file.parent)
        folders = [sent_in(checkpoint).resolve()] if checkpoint not in (None, "last") else []
        has_more = run.environment_file.exists() or run.checkpoint.exists() or run.folder.resolve() in folders
        return file.name == run.config_file.name and has_more

    @classmethod
    def holding(cls, file: str | Path) -> "Run | None":
        """The run whose config.yaml or checkpoint this is."""
        file = Path(file)
        run = cls(file.parent.parent if file.parent.name == "checkpoints" else file.parent)
        started = run.config_file.is_file() and run.environment_file.is_file()
        return run if started and (file == run.config_file or file.parent == run.checkpoint.parent) else None

    @property
    def config_file(self) -> Path:
        return self.folder / "config.yaml"

    @property
    def checkpoint(self) -> Path:
        return self.folder / "checkpoints" / "last.ckpt"

    @property
    def metrics_file(self) -> Path:
        return self.folder / "metrics.json"

    @property
    def environment_file(self) -> Path:
        return self.folder / "environment.json"

    @property
    def recipe_file(self) -> Path:
        return self.folder / "recipe.json"

    @property
    def clusters_file(self) -> Path:
        return self.folder / "clusters.json"

    @property
    def data_file(self) -> Path:
        return self.folder / "data.json"

    @property
    def samples_file(self) -> Path:
        return self.folder / "samples.jsonl.gz"

    @property
    def outcomes_file(self) -> Path:
        return self.folder / "correct.npy"

    @property
    def predictions(self) -> Path:
        return self.folder / "predictions"

    @property
    def pictures(self) -> Path:
        return self.folder / "pictures"

    @property
    def finished(self) -> bool:
        """Not if its scores are lost and its checkpoint can give them again."""
        if not self.metrics_file.is_file():
            return False
        return not self.checkpoint.exists() or _or_nothing(self.metrics_file, dict) is not None

    @property
    def begun(self) -> bool:
        """Whether it holds any work."""
        return self.metrics_file.is_file() or self.checkpoint.exists()

    @property
    def fingerprint(self) -> str | None:
        """The digest of the data that it began on, if it recorded one."""
        return self._data_record().get("fingerprint")

    @property
    def first_places(self) -> Config:
        """Where that data lay."""
        return self._data_record().get("places", {})

    def config(self) -> Config:
        """The run's config.yaml."""
        return self._whole(read(self.config_file))

    def trained_config(self) -> Config:
        """That file as the run wrote it, without later edits."""
        written = as_written(self.config_file)
        return self._whole(parse(written, self.config_file)) if written else self.config()

    def differences(self, config: Config, defaults: Config) -> list[str]:
        """A line for each option in which ``config`` is another experiment than this run, edited or not."""
        lines = _differences(self.trained_config(), config, defaults)
        return lines if lines and _differences(self.config(), config, defaults) else []

    def unmoved(self, config: Config) -> Config:
        """``config`` with the data where this run had it, if a fingerprint can tell that it is the same."""
        return placed(config, places(self.trained_config())) if self.fingerprint else config

    def check(self, config: Config, defaults: Config) -> None:
        """Refuse a folder that holds the work of another experiment, or files that are not a run's."""
        if self.folder.is_file():
            raise InputError(f"The run folder {self.folder} is a file.")
        if str(self.folder) != as_utf8(str(self.folder)):
            raise InputError(
                f"TensorBoard needs a path in UTF-8, not {self.folder}. Choose another RUN (--run)."
            )
        if not self.config_file.is_file():
            if self.begun:
                raise InputError(
                    f"{self.folder} holds a run without its config.yaml. Choose another RUN (--run)."
                )
            return
        if not self.environment_file.is_file():
            raise InputError(f"{self.config_file} was not written by a run. Choose another RUN (--run).")
        if not self.begun:
            return  # It stopped before its first checkpoint, so there is nothing to lose.
        config = self.unmoved(config)
        # An edit of config.yaml may change how a run goes on, but not what a finished one was.
        compare = partial(_differences, self.trained_config()) if self.finished else self.differences
        if differences := compare(config, defaults):
            lines = [f"{self.folder} holds a run with another config:", *differences]
            remedy = f"Choose another RUN (--run), or repeat the options in {self.config_file}."
            raise InputError("\n".join([*lines, remedy]))

    @contextmanager
    def lock(self) -> Iterator[None]:
        """Be the folder's one writer."""
        try:
            self.checkpoint.parent.mkdir(parents=True, exist_ok=True)
            lock = FileLock(self.folder / ".lock", timeout=0)
            lock.acquire()
        except Timeout:
            raise InputError(
                f"Another process is training in {self.folder}. Wait, or choose another RUN."
            ) from None
        except OSError as error:
            raise InputError(f"The run folder {self.folder} cannot be written: {error.strerror}.") from None
        try:
            yield
        finally:
            lock.release()

    def record_recipe(self, recipe: Recipe) -> None:
        if not self.begun:
            _write(self.recipe_file, asdict(recipe))

    def form_of(self, recipe: Recipe) -> Recipe:
        """``recipe`` as it was when the run began, if the run is of that recipe."""
        try:
            recorded = Recipe(**_or_nothing(self.recipe_file, dict))
            recorded = replace(recorded, layers=list(map(dict, recorded.layers)))
        except (ValueError, TypeError):  # The first release recorded none.
            return recipe.first_released()
        return recorded if recorded.name == recipe.name else recipe

    def record_data(self, config: Config, fingerprint: str | None) -> None:
        _write(self.data_file, {"fingerprint": fingerprint, "places": places(config)})

    def record_start(self, config: Config, environment: dict[str, Any]) -> None:
        """Add this start to environment.json. Write the config, unless the run resumes with it unchanged."""
        resuming = self.checkpoint.exists()
        earlier = _or_nothing(self.environment_file, list) if resuming else None
        _write(self.environment_file, [*(earlier or []), environment])
        if not resuming or self._is_outdated(config):
            self._write_config(config)

    def repair(self, config: Config) -> None:
        """Restore the files that have changed. A finished run also notes where ``config`` has the data."""
        for file in (self.recipe_file, self.data_file, self.clusters_file, self.outcomes_file):
            restore(file)
        if self.finished:  # Otherwise they are about to be written.
            restore(self.environment_file)
            restore(self.metrics_file)
            if self._is_outdated(config):
                self._write_config(placed(self.trained_config(), places(config)))

    def finish(self, metrics: dict[str, Any]) -> None:
        _write(self.metrics_file, metrics, allow_nan=False)
        self.checkpoint.with_name(PREVIOUS).unlink(missing_ok=True)

    def metrics(self) -> dict[str, Any]:
        """The scores of the finished run."""
        return _read(self.metrics_file, dict)

    def outcomes(self) -> np.ndarray | None:
        """Whether each validation image was right, if that is known."""
        if self.outcomes_file.is_file():
            try:
                return np.lib.format.read_array(io.BytesIO(read_with_backup(self.outcomes_file)))
            except Exception:  # The header's parser raises whatever a damaged file leads it to.
                log.warning(f"{self.outcomes_file} is damaged, and is left out.")
        return None

    def recorded_data(self) -> dict[str, Any]:
        """What the latest start recorded of the dataset; nothing before the first, or in early releases."""
        match _or_nothing(self.environment_file, list):
            case [*_, {"data": {"classes": _, "training_samples": _, "labels_digest": _} as data}]:
                return data
        return {}

    def _data_record(self) -> Config:
        record = _or_nothing(self.data_file, dict) or {}
        return record if isinstance(record.get("places"), dict) else {}

    def _whole(self, config: Config) -> Config:
        match config:
            case {"task": str(), "model": dict(), "data": dict()}:
                return config
        raise InputError(f"{self.config_file} is damaged: a run's config has `task`, `model` and `data`.")

    def _is_outdated(self, config: Config) -> bool:
        """Whether config.yaml was changed, or the data has moved."""
        return has_changed(self.config_file) or places(self.trained_config()) != places(config)

    def _write_config(self, config: Config) -> None:
        text = yaml.safe_dump(config, sort_keys=False, allow_unicode=True)
        write_with_backup(self.config_file, text.encode())


def _differences(there: Config, here: Config, defaults: Config) -> list[str]:
    saved, asked, usual = experiment(there, defaults), experiment(here, defaults), flatten(defaults)
    return [
        f"  {key}: {saved.get(key, usual.get(key))} there, {asked.get(key, usual.get(key))} here"
        for key in sorted(saved.keys() | asked.keys())
        if (key in saved, saved.get(key)) != (key in asked, asked.get(key))
    ]


def _write(file: Path, content: Any, allow_nan: bool = True) -> None:
    write_with_backup(file, f"{json.dumps(content, indent=2, allow_nan=allow_nan)}\n".encode())


def _read(file: Path, kind: type) -> Any:
    if not isinstance(content := parse_json(read_with_backup(file), file), kind):
        raise InputError(f"{file} is damaged: it holds {content!r:.40}.")
    return content


def _or_nothing(file: Path, kind: type) -> Any:
    """For a file that a run can do without."""
    try:
        return _read(file, kind) if file.is_file() else None
    except InputError as error:
        log.warning(f"{error} It is left out.")
        return None

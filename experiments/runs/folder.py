"""A run's folder: its files, and whether the run is new, unfinished or finished."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml
from filelock import FileLock, Timeout

from experiments.backups import as_written, read_json, stored_in, write_json, write_with_backup
from experiments.config.options import Config
from experiments.config.recipes import parse, read
from heads._support.errors import InputError
from lightning_modules.checkpoints import PREVIOUS

TUNING = "tuning"
"""The folder, among a sweep's runs, of those that chose a setting on held-out data."""


@dataclass(frozen=True)
class _Below:
    """A path in the run's folder."""

    name: str

    def __get__(self, run: "Run", owner: type) -> Path:
        return run.folder / self.name


@dataclass(frozen=True)
class Run:
    """The folder of one run, which need not exist yet."""

    folder: Path

    config_file = _Below("config.yaml")
    checkpoint = _Below("checkpoints/last.ckpt")
    metrics_file = _Below("metrics.json")
    environment_file = _Below("environment.json")
    samples_file = _Below("samples.jsonl.gz")
    outcomes_file = _Below("correct.npy")
    predictions = _Below("predictions")
    pictures = _Below("pictures")

    @classmethod
    def holding(cls, file: str | Path) -> "Run | None":
        """The run whose config.yaml or checkpoint this is."""
        file = Path(file)
        run = cls(file.parent.parent if file.parent.name == "checkpoints" else file.parent)
        started = run.config_file.is_file() and run.environment_file.is_file()
        return run if started and (file == run.config_file or file.parent == run.checkpoint.parent) else None

    @property
    def begun(self) -> bool:
        """Whether it holds any work."""
        return self.metrics_file.is_file() or self.checkpoint.exists()

    @property
    def finished(self) -> bool:
        """Not if its scores are lost and its checkpoint can give them again."""
        if not self.metrics_file.is_file():
            return False
        return not self.checkpoint.exists() or stored_in(self.folder, self.metrics_file.name) is not None

    def config(self) -> Config:
        """The run's config.yaml."""
        return self._whole(read(self.config_file))

    def trained_config(self) -> Config:
        """That file as the run wrote it, without later edits."""
        written = as_written(self.config_file)
        return self._whole(parse(written, self.config_file)) if written else self.config()

    def metrics(self) -> dict[str, Any]:
        """The scores of the finished run."""
        return read_json(self.metrics_file)

    def starts(self) -> list[Any]:
        """What environment.json says of each time that the run was started."""
        return stored_in(self.folder, self.environment_file.name, list) or []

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

    def write_config(self, config: Config) -> None:
        text = yaml.safe_dump(config, sort_keys=False, allow_unicode=True)
        write_with_backup(self.config_file, text.encode())

    def finish(self, metrics: dict[str, Any]) -> None:
        write_json(self.metrics_file, metrics)
        self.checkpoint.with_name(PREVIOUS).unlink(missing_ok=True)

    def _whole(self, config: Config) -> Config:
        match config:
            case {"task": str(), "model": dict(), "data": dict()}:
                return config
        raise InputError(f"{self.config_file} is damaged: a run's config has `task`, `model` and `data`.")

"""The software, hardware and data that a run finds at each start."""

import platform
import shlex
import subprocess
import sys
from datetime import UTC, datetime
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

import torch
from lightning import Callback, Trainer

from datamodules import DataModule
from datamodules.loaders import usable_cores
from experiments.backups import write_json
from experiments.config.options import Config
from experiments.runs.folder import Run
from experiments.runs.record import describe_data

PACKAGES = (
    "horolab",
    "torch",
    "torchvision",
    "lightning",
    "timm",
    "geoopt",
    "POT",
    "segmentation-models-pytorch",
)


class RecordStart(Callback):
    """Writes the run's config and environment once the data is checked and every rank has joined."""

    def __init__(self, run: Run, config: Config, data: DataModule, code: dict[str, str]) -> None:
        self.run, self.config, self.data, self.code = run, config, data, code
        self._is_done = False

    def on_fit_start(self, trainer: Trainer, task: Any) -> None:
        if self._is_done:  # The final stage is a second fit.
            return
        self._is_done = True
        if trainer.is_global_zero:
            earlier = self.run.starts() if self.run.checkpoint.exists() else []
            start = _describe(trainer, self.data, task.seed) | {"code": self.code}
            write_json(self.run.environment_file, [*earlier, start])
            self.run.write_config(self.config)
        for logger in trainer.loggers if trainer.enable_autolog_hparams else ():  # The task logs the model's.
            logger.log_hyperparams({key: value for key, value in self.config.items() if key != "model"})


def _describe(trainer: Trainer, data: DataModule, seed: int) -> dict[str, Any]:
    device = trainer.strategy.root_device
    return {
        "started": datetime.now(UTC).isoformat(timespec="seconds"),
        "command": shlex.join(sys.argv),
        "seed": seed,
        "versions": {"python": platform.python_version(), **{name: _version(name) for name in PACKAGES}},
        "git_commit": _commit(),
        "data": describe_data(data),
        "hardware": {
            "system": platform.platform(),
            "cpu_cores": usable_cores(),
            "threads": torch.get_num_threads(),
            "device": torch.cuda.get_device_name(device) if device.type == "cuda" else device.type,
            "ranks": trainer.world_size,
            "precision": trainer.precision,
        },
    }


def _version(package: str) -> str | None:
    try:
        return version(package)
    except PackageNotFoundError:
        return None


def _commit() -> str | None:
    """The commit of the checkout that horolab runs from, marked if it has changes; None when installed."""
    root = Path(__file__).parents[2]
    if not (root / ".git").exists():
        return None
    command = ["git", "-C", str(root), "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
    try:
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()
    except (OSError, subprocess.CalledProcessError):
        return None

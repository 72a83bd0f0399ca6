"""The software, hardware and data that a run finds."""

import hashlib
import json
import logging
import platform
import shlex
import subprocess
import sys
from collections.abc import Sized
from datetime import UTC, datetime
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any, cast

import torch
from lightning import Trainer

from datamodules import PretrainingData
from datamodules.base import DataModule, usable_cores
from heads._support.errors import InputError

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
NO_MPS = "Apple's GPU (MPS) lacks operators that horolab needs, so the CPU is used."


def describe(trainer: Trainer, seed: int) -> dict[str, Any]:
    device = trainer.strategy.root_device
    return {
        "started": datetime.now(UTC).isoformat(timespec="seconds"),
        "command": shlex.join(sys.argv),
        "seed": seed,
        "versions": {"python": platform.python_version(), **{name: _version(name) for name in PACKAGES}},
        "git_commit": _commit(),
        "data": describe_data(trainer.datamodule),  # type: ignore[attr-defined]
        "hardware": {
            "system": platform.platform(),
            "cpu_cores": usable_cores(),
            "threads": torch.get_num_threads(),
            "device": torch.cuda.get_device_name(device) if device.type == "cuda" else device.type,
            "ranks": trainer.world_size,
            "precision": trainer.precision,
        },
    }


def describe_data(data: DataModule) -> dict[str, Any]:
    """What tells two datasets apart that had the same path: their size, and their classes and tree."""
    labels = json.dumps(
        [data.classes, None if isinstance(data, PretrainingData) else data.tree], sort_keys=True
    )
    return {
        "classes": len(data.classes),
        "training_samples": len(cast(Sized, data.split("train"))),
        "labels_digest": hashlib.sha256(labels.encode()).hexdigest()[:16],
    }


def choose_device(name: str | torch.device | None) -> torch.device:
    """The device of that name, by default CUDA if there is one."""
    if name is None:
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    if str(name).startswith("mps"):
        logging.getLogger("horolab").warning(NO_MPS)
        return torch.device("cpu")
    try:
        return torch.zeros(1, device=name).device
    except (RuntimeError, AssertionError) as error:  # A build without CUDA asserts.
        raise InputError(
            f"The device {str(name)!r} cannot be used: {str(error).splitlines()[0]:.200}\n"
            "Give one such as cpu, cuda or cuda:1, or leave the option out."
        ) from error


def best_precision(accelerator: Any) -> str:
    """Mixed precision on a CUDA device, in bfloat16 where it is native; else float32."""
    if accelerator not in ("auto", "gpu", "cuda") or not torch.cuda.is_available():
        return "32-true"
    return "bf16-mixed" if torch.cuda.get_device_capability()[0] >= 8 else "16-mixed"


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

"""Whether a command will have a GPU, which chooses both its settings and its device."""

import re
from typing import Any

import torch

TOO_OLD = "The GPU is too old for this build of PyTorch, so the CPU is used. An earlier build may support it."


def has_gpu() -> bool:
    """Whether there is one that is no older than the oldest that the installed PyTorch has kernels for."""
    if not torch.cuda.is_available():
        return False
    built = [
        int(number) for number in re.findall(r"(?:sm|compute)_(\d+)", " ".join(torch.cuda.get_arch_list()))
    ]
    major, minor = torch.cuda.get_device_capability()
    return 10 * major + minor >= min(built, default=0)


def uses_gpu(accelerator: Any) -> bool:
    """Under this value of ``trainer.accelerator``."""
    return accelerator in ("gpu", "cuda") or (accelerator == "auto" and has_gpu())

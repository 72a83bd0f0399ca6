"""The devices and the precision that a command takes when the user has not said."""

import logging
import os
import sys
from typing import Any

import torch
from lightning import Trainer
from lightning.pytorch.accelerators import MPSAccelerator
from lightning.pytorch.plugins.environments import (
    ClusterEnvironment,
    LightningEnvironment,
    SLURMEnvironment,
    TorchElasticEnvironment,
)

from datamodules import DataModule
from experiments.config.gpus import TOO_OLD, has_gpu
from experiments.config.options import listed
from heads._support.errors import InputError
from lightning_modules import Task

NO_MPS = "Apple's GPU (MPS) lacks operators that horolab needs, so the CPU is used."


def choose_device(name: str | torch.device | None) -> torch.device:
    """The device of that name, by default CUDA if there is one."""
    if name is None:
        return torch.device("cuda" if has_gpu() else "cpu")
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


def cpu_has_bfloat16() -> bool:
    """Natively: elsewhere it is emulated, and slower than float32. PyTorch has no public way to ask."""
    return torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported()


def best_precision(accelerator: Any, encodes: bool = False) -> str:
    """Mixed precision on a CUDA device, in bfloat16 where it is native.

    A CPU takes bfloat16 only where the work is that of a backbone that ``encodes`` images once.
    """
    if accelerator not in ("auto", "gpu", "cuda") or not has_gpu():
        return "bf16-mixed" if encodes and cpu_has_bfloat16() else "32-true"
    return "bf16-mixed" if torch.cuda.get_device_capability()[0] >= 8 else "16-mixed"


def choose_devices(given: Any, data: DataModule, training: bool) -> tuple[dict[str, Any], str | None]:
    """The arguments that replace those ``given`` in ``trainer``, and a line on any GPU left unused."""
    if given.accelerator in ("auto", "gpu", "mps") and MPSAccelerator.is_available():
        return {"accelerator": "cpu"}, NO_MPS
    if given.accelerator == "auto" and torch.cuda.is_available() and not has_gpu():
        return {"accelerator": "cpu"}, TOO_OLD
    chosen, plugins = {}, listed(given.plugins)
    if given.num_nodes > 1 or TorchElasticEnvironment.detect():
        return {}, None
    if SLURMEnvironment.detect():
        if os.environ["SLURM_NTASKS"] != "1" or any(isinstance(p, ClusterEnvironment) for p in plugins):
            return {}, None
        # Lightning would take the one task for the only rank, whatever the number of devices.
        chosen["plugins"] = [*plugins, LightningEnvironment()]
    on_cuda = given.accelerator in ("auto", "gpu", "cuda") and torch.cuda.is_available()
    if not on_cuda or given.devices != "auto" or (present := torch.cuda.device_count()) == 1:
        return chosen, None
    count, reason = _usable(present, data, given.accumulate_grad_batches if training else None)
    note = f"Using {count} of the {present} GPUs, because {reason}." if count < present else None
    return {**chosen, "devices": count}, note


def _usable(present: int, data: DataModule, passes: int | None) -> tuple[int, str]:
    """The most GPUs that can share the work unchanged, and why no more. ``passes`` is None in evaluation."""
    if hasattr(sys, "ps1") or sys.flags.interactive:
        return 1, "a notebook cannot start further processes"
    if not torch.distributed.is_available() or not torch.distributed.is_nccl_available():
        return 1, "this build of PyTorch has no NCCL to connect them"
    sizes = data.split_sizes()
    evaluated = min(sizes.get("val") or present, sizes.get(data.test_split) or present)
    count, reason = min(present, evaluated), f"there are only {evaluated} samples to evaluate"
    while passes and count > 1:
        size, rest = divmod(data.batch_size, count * passes)
        if not rest and size >= data.smallest_batch:
            break
        count -= 1
        fitting = max(-(-data.batch_size // (present * passes)), data.smallest_batch) * present * passes
        reason = (
            f"data.batch_size {data.batch_size} does not divide among more; {fitting} would suit them all"
        )
    return count, reason


def device_line(trainer: Trainer) -> str:
    device, count = trainer.strategy.root_device, trainer.num_devices * trainer.num_nodes
    if device.type == "cuda":
        where = f"{count} GPU{'s' * (count > 1)} ({torch.cuda.get_device_name(device)})"
    else:
        where = f"the {device.type.upper()}" + f", in {count} processes" * (count > 1)
    return f"Device: {where}, at the precision {trainer.precision}."


def memory_advice(task: Task, data: DataModule, trainer: Trainer, training: bool) -> str:
    """The settings that decide how much memory a run takes, and which to change when it has run out."""
    passes = trainer.accumulate_grad_batches
    size = max(data.batch_size // (passes * trainer.world_size), 1)
    lines = [
        f"With data.batch_size {data.batch_size} and trainer.accumulate_grad_batches {passes}, a device "
        f"trains on {size} samples at a time, at the precision {trainer.precision}."
    ]
    if task.hparams.get("grad_checkpointing") is False:
        lines.append("--model.grad_checkpointing true trains the same model in far less memory.")
    if factor := next((n for n in range(2, size // data.smallest_batch + 1) if size % n == 0), None):
        lines.append(
            f"--trainer.accumulate_grad_batches {passes * factor} keeps the batch and needs less memory."
        )
    lines.append("A lower --data.batch_size or smaller inputs need less.")
    lines = lines if training else []
    if trainer.strategy.root_device.type == "cuda" and "mixed" not in trainer.precision:
        lines.append(f"--trainer.precision {best_precision('cuda')} needs less than {trainer.precision}.")
    return "\n".join(
        [
            *lines,
            f"Evaluation takes {data.eval_batch_size or size} at a time (--data.eval_batch_size).",
        ]
    )

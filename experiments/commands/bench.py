"""Measure time and memory beside the usual alternatives."""

import os
import platform
import re
from collections.abc import Callable
from pathlib import Path

import torch

from experiments.benchmarks import head_costs, lidar_steps, low_dim, own_photos, paper_runs, scale, steps
from experiments.config.options import listed
from heads._support.errors import InputError, unknown

BENCHMARKS: dict[str, Callable[[torch.device], None]] = {
    "calibration": head_costs.calibration,
    "heads": head_costs.losses,
    "hmsn": steps.hmsn,
    "launches": paper_runs.launches,
    "low_dim": low_dim.overhead,
    "memory": paper_runs.memory,
    "mixing": lidar_steps.mixing,
    "photos": own_photos.training,
    "placement": head_costs.placement,
    "predict": own_photos.predicting,
    "recipes": paper_runs.recipes,
    "scale": scale.scale,
    "segmentation": steps.segmentation,
    "sparse": lidar_steps.sparse,
}


def main(*, only: list[str] | str | None = None, device: str = "auto", threads: int | None = None) -> None:
    """Run the benchmarks, and print their tables.

        horolab bench --only heads --threads 1

    Args:
        only: The benchmarks to run, one name or a list in brackets; by default all.
        device: cpu, cuda or cuda:N; auto takes a GPU if there is one.
        threads: CPU threads, by default PyTorch's choice.
    """
    for name in listed(only):
        if name not in BENCHMARKS:
            raise unknown("benchmark", name, BENCHMARKS)
    gpus = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    devices = ["cuda", *gpus, "cpu"] if gpus else ["cpu"]
    if device not in ("auto", *devices):
        raise unknown("device", device, ["auto", *devices])
    if threads is not None:
        if threads < 1:
            raise InputError(f"--threads is {threads}; it must be at least 1.")
        torch.set_num_threads(threads)
    chosen = torch.device(devices[0] if device == "auto" else device)
    print(_hardware(chosen), end="\n\n", flush=True)
    for name in listed(only) or BENCHMARKS:
        BENCHMARKS[name](chosen)


def _hardware(device: torch.device) -> str:
    cpuinfo = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.+)", cpuinfo.read_text()) if cpuinfo.exists() else None
    processor = model[1] if model else platform.processor() or platform.machine()
    gpu = f"{torch.cuda.get_device_name(device)}; " if device.type == "cuda" else ""
    threads = f"{torch.get_num_threads()} thread(s) on {os.cpu_count()} core(s)"
    return f"{gpu}{processor}, {threads}; torch {torch.__version__}"

"""Measure time and memory beside the usual alternatives."""

import importlib

import torch

from experiments import benchmarks
from experiments.benchmarks.measure import hardware
from heads._support.errors import InputError, unknown


def main(*, only: list[str] | str | None = None, device: str = "auto", threads: int | None = None) -> None:
    """Run the benchmarks, and print their tables.

        horolab bench --only heads --threads 1

    Args:
        only: The benchmarks to run, one name or a list in brackets; by default all.
        device: cpu, cuda or cuda:N; auto takes a GPU if there is one.
        threads: CPU threads, by default PyTorch's choice.
    """
    names = [only] if isinstance(only, str) else only or benchmarks.names()
    for name in names:
        if name not in benchmarks.names():
            raise unknown("benchmark", name, benchmarks.names())
    gpus = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    devices = ["cuda", *gpus, "cpu"] if gpus else ["cpu"]
    if device not in ("auto", *devices):
        raise unknown("device", device, ["auto", *devices])
    if threads is not None:
        if threads < 1:
            raise InputError(f"--threads is {threads}; it must be at least 1.")
        torch.set_num_threads(threads)
    chosen = torch.device(devices[0] if device == "auto" else device)
    print(hardware(chosen), end="\n\n", flush=True)
    for name in names:
        importlib.import_module(f"{benchmarks.__name__}.{name}").run(chosen)

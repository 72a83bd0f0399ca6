"""How one process of a run shares out batches and loads them."""

import os
import signal
from collections.abc import Callable, Iterable, Iterator, Sized
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import chain, pairwise
from typing import Any, TypeVar, cast

import torch
from lightning.pytorch.plugins.environments import SLURMEnvironment
from torch.utils.data import DataLoader, Dataset

from datamodules.sampling import Shard
from heads._support.errors import InputError

MOST_WORKERS = 16
JOB_CORES = "_HOROLAB_JOB_CORES"
"""The variable that holds a sweep's job to its share of the cores, in every rank that the job starts."""
K = TypeVar("K")
T = TypeVar("T")


@dataclass(frozen=True)
class Loaders:
    """Makes the loaders of one rank.

    Attributes:
        batch_size: Samples in one optimiser step.
        passes: The forward passes that share it: one for each device and accumulated batch.
    """

    batch_size: int
    workers: int
    collate: Callable[[list[Any]], Any] | None
    passes: int = 1
    rank: int = 0
    world_size: int = 1
    on_cpu: bool = True

    def pass_size(self, smallest: int) -> int:
        """Samples in one forward pass of training."""
        size, rest = divmod(self.batch_size, self.passes)
        if rest or size < smallest:
            nearest = sorted({max(n, smallest) * self.passes for n in (size, size + 1)})
            split = f" over {self.passes} devices and accumulated batches" if self.passes > 1 else ""
            raise InputError(
                f"data.batch_size is {self.batch_size}{split}, but each forward pass needs the same number "
                f"of samples, and at least {smallest}.\nUse {' or '.join(map(str, nearest))}."
            )
        return size

    def evaluation(self, dataset: Dataset, batch_size: int | None) -> DataLoader:
        """Gives each sample to exactly one rank, where Lightning's own loader pads with repeats."""
        if (size := len(cast(Sized, dataset))) < self.world_size:
            raise InputError(
                f"{self.world_size} devices cannot share {size} samples to evaluate. Use fewer devices."
            )
        shard = Shard(size, self.rank, self.world_size)
        return self.loader(dataset, shard, batch_size or max(self.batch_size // self.passes, 1))

    def loader(self, dataset: Dataset, order: Shard, batch_size: int, persistent: bool = False) -> DataLoader:
        return DataLoader(
            dataset,
            batch_size=batch_size,
            sampler=order,
            num_workers=self.workers,
            collate_fn=self.collate,
            pin_memory=not self.on_cpu and torch.cuda.is_available(),
            persistent_workers=persistent and self.workers > 0,
            worker_init_fn=_shield_worker,
            generator=torch.Generator(),  # Keeps the loader's own seeding off the global generator.
        )


def spare_cores(devices: int = 1) -> int:
    """How many loader workers suit each of a machine's accelerators."""
    cores = usable_cores()
    if SLURMEnvironment.detect() and "SLURM_CPUS_PER_TASK" in os.environ:
        cores = int(os.environ["SLURM_CPUS_PER_TASK"]) * (1 if os.environ["SLURM_NTASKS"] == "1" else devices)
    share = min(cores, int(os.environ.get(JOB_CORES, cores)))
    return min(share // devices, MOST_WORKERS)


def usable_cores() -> int:
    """The cores that this process may run on."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def read_ahead(read: Callable[[K], T], batches: Iterable[Iterable[K]], threads: int) -> Iterator[list[T]]:
    """Each batch as ``read`` gives its members, while threads already read the next."""
    with ThreadPoolExecutor(max(threads, 1)) as pool:
        started = ([pool.submit(read, key) for key in batch] for batch in batches)
        for futures, _ in pairwise(chain(started, [[]])):
            yield [future.result() for future in futures]


def _shield_worker(worker_id: int) -> None:
    """Keep Ctrl-C and SLURM's warning from killing the workers while the run finishes its step and saves."""
    if os.name == "posix":
        os.setpgrp()
        signal.signal(signal.SIGUSR1, signal.SIG_IGN)

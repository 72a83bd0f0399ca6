"""The order and the randomness of training data, as pure functions of the seed and the step.

Neither depends on the number of ranks or loader workers, or on where a run was interrupted.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from torch.utils.data import Dataset, DistributedSampler

Draw = tuple[int, int]
"""The index of a sample, and the seed of its augmentation."""


class Shard(DistributedSampler):
    """Every ``world_size``-th of ``size`` samples, from ``rank`` on, with none repeated to fill the shards.

    Lightning shards any sampler again unless it is a ``DistributedSampler``, whose own methods go unused.
    """

    def __init__(self, size: int, rank: int = 0, world_size: int = 1) -> None:
        self.size, self.rank, self.world_size = size, rank, world_size

    def __len__(self) -> int:
        return len(range(self.rank, self.size, self.world_size))

    def __iter__(self) -> Iterator[Any]:
        return iter(range(self.rank, self.size, self.world_size))


class TrainingOrder(Shard):
    """One rank's share of an endless stream of shuffled passes over ``size`` samples.

    An epoch is the next stretch of that stream: a whole number of steps, and at least one.

    Args:
        size: Samples in the dataset.
        batch_size: Samples in one optimiser step, over all ranks.
        epoch_size: Samples in an epoch; by default as many as the dataset has.
        steps_done: Tells how many optimiser steps the run has taken.
    """

    def __init__(
        self,
        size: int,
        batch_size: int,
        epoch_size: int | None = None,
        *,
        steps_done: Callable[[], int],
        seed: int = 0,
        rank: int = 0,
        world_size: int = 1,
    ) -> None:
        super().__init__(size, rank, world_size)
        self.batch_size, self.steps_done, self.seed = batch_size, steps_done, seed
        self.length = max((epoch_size or size) // batch_size, 1) * batch_size

    def __len__(self) -> int:
        return self.length // self.world_size

    def __iter__(self) -> Iterator[Draw]:
        start = self.steps_done() * self.batch_size
        return self._stretch(start + self.rank, start + self.length)

    def _stretch(self, place: int, end: int) -> Iterator[Draw]:
        """A pass at a time, since an epoch may be hundreds of them."""
        while place < end:
            number, offset = divmod(place, self.size)
            mine = self._draws(number)[offset : offset + end - place : self.world_size]
            yield from zip(*mine.T.tolist(), strict=True)
            place += len(mine) * self.world_size

    def _draws(self, pass_number: int) -> np.ndarray:
        generator = np.random.default_rng([self.seed, pass_number])
        return np.stack([generator.permutation(self.size), generator.integers(2**32, size=self.size)], 1)


class Seeded(Dataset):
    """A dataset indexed by draws: torch's generator holds the draw's seed while the sample is made."""

    def __init__(self, dataset: Dataset) -> None:
        self.dataset = dataset

    def __getitem__(self, draw: Draw) -> Any:
        index, seed = draw
        state = torch.get_rng_state()
        torch.default_generator.manual_seed(seed)
        try:
            return self.dataset[index]
        finally:
            torch.set_rng_state(state)

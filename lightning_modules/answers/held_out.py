"""A bounded sample of an evaluation's rows (images, pixels or points), the same on any number of ranks."""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from heads import IGNORE_INDEX
from lightning_modules import ranks

if TYPE_CHECKING:
    from lightning_modules.supervised import Supervised

MOST_ROWS, MOST_VALUES = 2**17, 2**25
"""The limits on the rows, and on their features or their scores, whichever are wider."""
MOST_OF_A_SAMPLE = 2**13


class HeldOut(NamedTuple):
    """Labelled rows on the CPU. Every sample's first row comes before any second, so any prefix is fair.

    Attributes:
        features: (N, dim), the head's input.
        labels: (N,).
        samples: (N,), the index of each row's image or scan.
        confidence: (N,), the head's own top probability, averaged over all of that image or scan.
        keys: (N,), by which the rows are sorted.
    """

    features: Tensor
    labels: Tensor
    samples: Tensor
    confidence: Tensor
    keys: Tensor

    def rows(self, index: Any) -> "HeldOut":
        return HeldOut(*(column[index].clone() for column in self))


class Collector:
    """Keeps the rows with the lowest keys. A key depends on the sample's index alone, not on its batch."""

    def __init__(self) -> None:
        self._parts: list[HeldOut] = []
        self._room = MOST_ROWS
        self._rows = self._seen = 0

    def add(self, task: "Supervised", batch: dict[str, Any], features: Tensor, confidence: Tensor) -> None:
        """``confidence`` is the probability of the head's decision, for each of the batch's targets."""
        if task.head.decision != "argmax":
            tops = [log_probs.amax(1).exp() for _, log_probs in task.log_prob_chunks(features)]
            confidence = torch.cat(tops).view_as(confidence)
        target = batch["target"]
        count = len(task.per_sample(target, batch)) if task.dense else len(target)
        numbers = torch.arange(self._seen, self._seen + count) * ranks.world_size() + task.global_rank
        indices, self._seen = batch.get("index", numbers).cpu(), self._seen + count
        self._room = min(MOST_ROWS, max(MOST_VALUES // max(features.shape[-1], len(task.classes)), 1))
        if not task.dense:
            labelled = target != IGNORE_INDEX
            self._keep(features[labelled], target[labelled], indices[labelled.cpu()], confidence[labelled], 0)
            return
        samples = (task.per_sample(values, batch) for values in (features, target, confidence))
        for index, rows, labels, own in zip(indices.tolist(), *samples, strict=True):
            places = (labels.flatten() != IGNORE_INDEX).nonzero()[:, 0]
            size = min(len(places), MOST_OF_A_SAMPLE)
            drawn = torch.from_numpy(np.random.default_rng(index).choice(len(places), size, replace=False))
            chosen = torch.unravel_index(places[drawn.to(places.device)], labels.shape)
            sample, mean = torch.full((size,), index), own.mean().expand(size)
            self._keep(rows[chosen], labels[chosen], sample, mean, torch.arange(size))

    def gather(self) -> HeldOut | None:
        """The rows of all ranks, if there are any. It starts the next collection."""
        parts = ranks.concatenate([self._lowest(self._parts)] if self._parts else [])
        self._parts, self._rows, self._seen = [], 0, 0
        return self._lowest(parts) if parts else None

    def _keep(self, features: Tensor, labels: Tensor, samples: Tensor, confidence: Tensor, turn: Any) -> None:
        if not len(labels):
            return
        # Multiplying by the golden ratio scatters the indices, since splits are often sorted by class.
        keys = turn * 2**32 + samples.long() * 2654435769 % 2**32
        columns = (features.float(), labels.long(), samples.long(), confidence.float(), keys)
        self._parts.append(HeldOut(*(column.detach().cpu() for column in columns)))
        self._rows += len(labels)
        if self._rows > 2 * self._room:
            self._parts, self._rows = [self._lowest(self._parts)], self._room

    def _lowest(self, parts: list[HeldOut]) -> HeldOut:
        """A sample that came twice, as Lightning's own sampler pads the ranks, counts once."""
        joined = HeldOut(*map(torch.cat, zip(*parts, strict=True)))
        return joined.rows(np.unique(joined.keys.numpy(), return_index=True)[1][: self._room])

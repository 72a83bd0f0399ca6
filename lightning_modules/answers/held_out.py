"""What an evaluation keeps: counts of all its rows (images, pixels or points), and a sample of them."""

from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from heads import IGNORE_INDEX, Head
from lightning_modules import ranks
from lightning_modules.answers.decisions import decide, log_prob_chunks
from lightning_modules.metrics import Confusion

MOST_ROWS, MOST_VALUES = 2**17, 2**25
"""The limits on the rows, and on their features or their scores, whichever are wider."""
MOST_OF_A_SAMPLE = 2**13


class HeldOut(NamedTuple):
    """Labelled rows on the CPU. Every sample's first row comes before any second, so any prefix is fair.

    Attributes:
        features: (N, dim), the head's input.
        labels: (N,). For a class that the model lacks, the node of the lowest group that it belongs in.
        samples: (N,), the number of each row's image, scan or group.
        keys: (N,), by which the rows are sorted.
    """

    features: Tensor
    labels: Tensor
    samples: Tensor
    keys: Tensor

    def rows(self, index: Any) -> "HeldOut":
        return HeldOut(*(column[index].clone() for column in self))

    def grouped(self, groups: Sequence[str]) -> "HeldOut":
        """With the images or scans of one group as one sample, given each one's group."""
        return self._replace(
            samples=torch.from_numpy(np.unique(groups, return_inverse=True)[1])[self.samples]
        )

    def on(self, head: Head) -> Tensor:
        """The features, on the head's device and in its precision."""
        return self.features.to(
            next(filter(Tensor.is_floating_point, chain(head.parameters(), head.buffers(), self)))
        )

    @torch.no_grad()
    def scored_by(self, head: Head) -> dict[str, Any]:
        """The rows as the arguments of ``Calibration.fit``."""
        scores, predicted = torch.empty(len(self.labels), max(head.num_classes, 2), dtype=torch.float32), []
        rest = scores
        for chunk, log_probs in log_prob_chunks(head, self.on(head)):
            rest[: len(chunk)], rest = log_probs, rest[len(chunk) :]
            predicted.append(head.predict_given(chunk, log_probs).cpu())
        truth = {"labels": self.labels, "groups": self.samples, "unknown": True}
        return {"scores": scores, "predicted": torch.cat(predicted), **truth}


class Tally(nn.Module):
    """Counts every row, and keeps those with the lowest keys.

    A key depends on the sample's index alone, so the rows are the same for any batches and ranks.
    """

    def __init__(self, num_classes: int) -> None:
        super().__init__()
        self.confusion = Confusion(num_classes)
        self.takes_unknown = False
        """Whether a target may be a group's node, for a class that the model lacks. No matrix counts it."""
        self._parts: list[HeldOut] = []
        self._room = MOST_ROWS
        self._rows = self._seen = 0

    def indices(self, batch: dict[str, Any], samples: int) -> Tensor:
        """The places of a batch's samples in their split. Without an ``index`` they count as they come."""
        numbers = torch.arange(self._seen, self._seen + samples) * ranks.world_size() + ranks.rank()
        self._seen += samples
        return batch.get("index", numbers).cpu()

    def add(
        self, head: Head, features: Tensor, target: Tensor, indices: Tensor, sizes: Sequence[int] | None
    ) -> Tensor:
        """Note a batch, and return its predicted classes.

        Args:
            features: (..., dim), with a ``target`` (...).
            sizes: Each sample's number of pixels or points, or None if a sample is one row.
        """
        rows, labels = features.flatten(0, -2), target.flatten()
        predicted = self._count(head, rows, labels)
        if sizes is None:
            known = labels != IGNORE_INDEX
            self._keep(rows[known], labels[known], indices[known.cpu()], 0)
        else:
            for sample in zip(indices.tolist(), rows.split(sizes), labels.split(sizes), strict=True):
                self._draw(*sample)
        return predicted.view_as(target)

    def add_pieces(
        self, head: Head, pieces: Iterable[tuple[Any, Tensor]], target: Tensor, index: int
    ) -> Tensor:
        """``add`` for one image whose features come in ``pieces``, each with its place in ``target``."""
        share = 2 * MOST_OF_A_SAMPLE / (target != IGNORE_INDEX).count_nonzero()
        predicted, draws = torch.empty_like(target), torch.Generator().manual_seed(0)
        offered = []
        for place, features in pieces:
            labels = target[place].long()
            predicted[place] = self._count(head, features, labels)
            is_drawn = torch.rand(labels.shape, generator=draws).to(labels.device) < share
            is_drawn &= labels != IGNORE_INDEX
            offered.append((features[is_drawn], labels[is_drawn]))
        self._draw(index, *map(torch.cat, zip(*offered, strict=True)))
        return predicted

    def finish(self) -> tuple[Tensor, float, HeldOut | None]:
        """The confusion matrix, the calibration error and the kept rows of all ranks. It starts afresh."""
        matrix, calibration_error = self.confusion.compute()
        matrix = matrix.clone()
        parts = ranks.concatenate([self._lowest(self._parts)] if self._parts else [])
        self.confusion.reset()
        self._parts, self._rows, self._seen = [], 0, 0
        return matrix, float(calibration_error), self._lowest(parts) if parts else None

    def _count(self, head: Head, features: Tensor, labels: Tensor) -> Tensor:
        predicted, confidence = decide(head, features)
        if self.takes_unknown:
            labels = labels.where(labels < self.confusion.num_classes, IGNORE_INDEX)
        self.confusion.update(predicted, confidence, labels)
        return predicted

    def _draw(self, index: int, features: Tensor, labels: Tensor) -> None:
        """Keep some of the labelled pixels or points of one sample."""
        places = (labels != IGNORE_INDEX).nonzero()[:, 0]
        size = min(len(places), MOST_OF_A_SAMPLE)
        drawn = torch.from_numpy(np.random.default_rng(index).choice(len(places), size, replace=False))
        chosen = places[drawn.to(places.device)]
        self._keep(features[chosen], labels[chosen], torch.full((size,), index), torch.arange(size))

    def _keep(self, features: Tensor, labels: Tensor, samples: Tensor, turn: Any) -> None:
        width = max(features.shape[-1], self.confusion.num_classes)
        self._room = min(MOST_ROWS, max(MOST_VALUES // width, 1))
        if not len(labels):
            return
        # Multiplying by the golden ratio scatters the indices, since splits are often sorted by class.
        keys = turn * 2**32 + samples.long() * 2654435769 % 2**32
        columns = (features.float(), labels.long(), samples.long(), keys)
        self._parts.append(HeldOut(*(column.detach().cpu() for column in columns)))
        self._rows += len(labels)
        if self._rows > 2 * self._room:
            self._parts, self._rows = [self._lowest(self._parts)], self._room

    def _lowest(self, parts: list[HeldOut]) -> HeldOut:
        """A sample that came twice, as Lightning's own sampler pads the ranks, counts once."""
        joined = HeldOut(*map(torch.cat, zip(*parts, strict=True)))
        return joined.rows(np.unique(joined.keys.numpy(), return_index=True)[1][: self._room])

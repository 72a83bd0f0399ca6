"""Linear evaluation: any head, trained on frozen features by Nesterov SGD along a cosine."""

import copy
import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

import heads
from heads import Hierarchy, HyperbolicHead
from lightning_modules.hmsn import CLIP, as_tangent
from lightning_modules.optimization import Optimization

Batch = tuple[Tensor, Tensor]
RATES = tuple(6.4 * 4.0**power for power in range(-7, 3))
"""The rates that a search can reach. 6.4 is MSN's."""
HELD_OUT = 0.1
"""The share of each class's training images that judges the rates."""
SEARCH_SHARE = 0.25
"""The length of a rate's trial over that of the final training."""
GRADIENT_CLIP = 1.0
"""For hyperbolic heads, whose gradients grow exponentially with the radius: unclipped, a rate that
passes its trial can still diverge in the longer training."""
_ROWS = 4096
"""Rows scored at a time."""


class UnitLength(nn.LayerNorm):
    """MSN's preparation, for Euclidean heads: a learned LayerNorm, then L2 normalisation."""

    def forward(self, features: Tensor) -> Tensor:
        return normalize(super().forward(features))


class AsProjected(nn.Module):
    """HMSN's preparation, for hyperbolic heads: a projector's input, behind its batch ``norm``."""

    def __init__(self, norm: nn.Module, clip: float = CLIP, curvature: float = 1.0) -> None:
        super().__init__()
        self.norm, self.clip, self.curvature = norm, clip, curvature
        self.eval()

    def forward(self, features: Tensor) -> Tensor:
        return as_tangent(self.norm(features), self.clip)


class LinearProbe(nn.Module):
    """A head on features prepared for its geometry.

    A head with nothing to learn, such as ``ideal``, gets a linear map in front of it.

    Args:
        name: The head.
        options: Its options. A hyperbolic head takes the projector's curvature unless they name one.
        projected: The preparation, if the head is hyperbolic.
    """

    def __init__(
        self,
        name: str,
        options: Mapping[str, Any],
        width: int,
        num_classes: int,
        tree: Hierarchy | None,
        projected: AsProjected,
    ) -> None:
        super().__init__()
        info = heads.describe(name)
        self.hyperbolic = issubclass(info.cls, HyperbolicHead)
        if self.hyperbolic and "curvature" in info.options:
            options = {"curvature": projected.curvature, **options}
        self.head = heads.create(name, width, num_classes, tree, **options)
        self.prepare = nn.Sequential(projected if self.hyperbolic else UnitLength(width))
        if not any(parameter.requires_grad for parameter in self.head.parameters()):
            self.prepare.append(nn.Linear(width, width))
        self._initial = copy.deepcopy({key: value.data for key, value in self._learned().items()})

    def reset(self) -> None:
        """Go back to the first weights, so that every rate starts from the same."""
        for key, parameter in self._learned().items():
            parameter.data.copy_(self._initial[key])

    def loss(self, features: Tensor, labels: Tensor) -> Tensor:
        return self.head.loss(self.prepare(features), labels)

    @torch.no_grad()
    def mean_loss(self, features: Tensor, labels: Tensor) -> float:
        """The loss over any number of rows; infinite if training diverged."""
        chunks = zip(features.split(_ROWS), labels.split(_ROWS), strict=True)
        loss = float(sum(self.loss(*chunk) * len(chunk[1]) for chunk in chunks)) / len(labels)
        return loss if math.isfinite(loss) else math.inf

    @torch.no_grad()
    def predict(self, features: Tensor) -> Tensor:
        return torch.cat([self.head.predict(self.prepare(chunk)) for chunk in features.split(_ROWS)])

    def _learned(self) -> dict[str, nn.Parameter]:
        return {key: value for key, value in self.named_parameters() if value.requires_grad}


@dataclass(frozen=True)
class Batches:
    """Shuffled epochs over cached features, or over these ``rows`` of them. Each pass gives the same."""

    features: Tensor
    labels: Tensor
    epochs: int
    size: int
    seed: int
    rows: Tensor | None = None

    def __len__(self) -> int:
        return self.epochs * math.ceil(len(self.labels if self.rows is None else self.rows) / self.size)

    def __iter__(self) -> Iterator[Batch]:
        pool = torch.arange(len(self.labels)) if self.rows is None else self.rows
        generator = torch.Generator().manual_seed(self.seed)
        for _ in range(self.epochs):
            order = pool[torch.randperm(len(pool), generator=generator)].to(self.labels.device)
            for index in order.tensor_split(len(self) // self.epochs):
                yield self.features.index_select(0, index), self.labels[index]


class Training:
    """Probes that learn afresh, each at its rate, from the same ``steps`` batches."""

    def __init__(self, rates: Mapping[LinearProbe, float], steps: int, decay: float = 0) -> None:
        self.steps, self.done, self._learners = steps, 0, []
        for probe, rate in rates.items():
            probe.reset()
            schedule = Optimization("sgd", rate, weight_decay=decay, nesterov=True)
            self._learners.append((probe, schedule, schedule.build(probe)))

    def learn(self, batch: Batch) -> None:
        for probe, schedule, optimizer in self._learners:
            schedule.set_progress(optimizer, self.done / self.steps)
            optimizer.zero_grad()
            probe.loss(*batch).backward()
            if probe.hyperbolic:
                nn.utils.clip_grad_norm_(probe.parameters(), GRADIENT_CLIP)
            optimizer.step()
        self.done += 1

    def state_dict(self) -> dict[str, Any]:
        states = [(probe.state_dict(), optimizer.state_dict()) for probe, _, optimizer in self._learners]
        return {"done": self.done, "states": states}

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        self.done = saved["done"]
        for (probe, _, optimizer), (weights, moments) in zip(self._learners, saved["states"], strict=True):
            probe.load_state_dict(weights)
            optimizer.load_state_dict(moments)


def train(probe: LinearProbe, rate: float, batches: Batches, decay: float = 0) -> None:
    """A whole ``Training`` of one probe."""
    training = Training({probe: rate}, len(batches), decay)
    for batch in batches:
        training.learn(batch)


def draw(labels: np.ndarray, count: Callable[[int], int], *seed: int) -> np.ndarray:
    """The sorted indices of ``count(n)`` rows from each class of n. Under one seed, draws are nested."""
    shuffled = np.random.default_rng(seed).permutation(len(labels))
    by_class = shuffled[labels[shuffled].argsort(kind="stable")]
    classes = np.split(by_class, np.bincount(labels).cumsum()[:-1])
    return np.sort(np.concatenate([rows[: count(len(rows))] for rows in classes]))


def held_out_rate(probe: LinearProbe, batches: Batches) -> float:
    """The rate whose short trial is most accurate on training rows that it did not see."""
    labels, held = batches.labels, torch.zeros(len(batches.labels), dtype=torch.bool)
    held[draw(labels.cpu().numpy(), lambda n: min(math.ceil(HELD_OUT * n), n - 1), batches.seed)] = True
    if not held.any():
        return best_fitting_rate(probe, batches)
    queries, truth = batches.features[held], labels[held]
    trial = replace(batches, epochs=math.ceil(SEARCH_SHARE * batches.epochs), rows=(~held).nonzero()[:, 0])

    def cost(rate: float) -> tuple[float, ...]:
        train(probe, rate, trial)
        loss = probe.mean_loss(queries, truth)
        return (loss if math.isinf(loss) else int((probe.predict(queries) != truth).sum())), loss

    return search(cost, probe.hyperbolic)


def best_fitting_rate(probe: LinearProbe, batches: Batches, decay: float = 0) -> float:
    """The rate that ends with the least training loss: a few shots leave nothing to hold out."""

    def cost(rate: float) -> tuple[float, ...]:
        train(probe, rate, batches, decay)
        return (probe.mean_loss(batches.features, batches.labels),)

    return search(cost, probe.hyperbolic)


def search(cost: Callable[[float], tuple[float, ...]], hyperbolic: bool) -> float:
    """Walk along ``RATES`` to one that costs less than both its neighbours. Ties go to the lower rate."""
    costs: dict[int, tuple[float, ...]] = {}
    best = RATES.index(0.1 if hyperbolic else 6.4)
    while untried := {best - 1, best, best + 1}.intersection(range(len(RATES))) - costs.keys():
        costs.update({place: cost(RATES[place]) for place in sorted(untried)})
        best = min(sorted(costs), key=costs.__getitem__)
    return RATES[best]

"""What a trained model answers: a class or, under a threshold, the deepest node that it is sure of."""

import math
from collections import Counter
from typing import NamedTuple

import torch
from torch import Tensor

from heads import Hierarchy, InputError
from lightning_modules.supervised import Supervised

UNSURE = "(unsure)"
"""The name of a root that the tree leaves unnamed, and of the only group of a model without a tree."""


class Answers(NamedTuple):
    """One value for each image, pixel or point.

    Attributes:
        node: The answer, an index into the nodes' names. A class's node is its label.
        probability: That of ``node``: the sum over its classes.
        label: The class that the head decides on, whatever the threshold.
        label_probability: That of ``label``.
        uncertainty: The entropy of the classes' probabilities over its largest value, from 0 to 1.
        distance: From the origin, in the head's geometry.
    """

    node: Tensor
    probability: Tensor
    label: Tensor
    label_probability: Tensor
    uncertainty: Tensor
    distance: Tensor


class Answering:
    """Turns a model's features ``(..., dim)`` into ``Answers`` of shape ``(...)``, within bounded memory.

    Args:
        threshold: Where the head's class is less probable than this, the answer is the deepest node
            that reaches it, and of several equally deep the most probable. The root always reaches it.

    Attributes:
        names: Every node's name, the classes first.
        possible: The nodes that can be answers: the classes and, under a threshold, the forks above them.
    """

    def __init__(self, task: Supervised, threshold: float | None = None) -> None:
        if threshold is not None and not 0 <= threshold <= 1:
            raise InputError(f"The threshold is {threshold:g}; expected a probability from 0 to 1, like 0.9.")
        self.task, self.threshold = task, threshold
        count = len(task.classes)
        self.tree = task.tree or Hierarchy([*task.classes, "root"], [count] * count + [-1])
        self.names, self._root = list(self.tree.names), self.tree.parents.index(-1)
        if self.names[self._root] == "root":
            self.names[self._root] = UNSURE
        children = Counter(self.tree.parents)
        forks = [node for node in range(count, len(self.names)) if children[node] > 1]
        self.possible = [*range(count), *(forks if threshold is not None else [])]
        self._depths = torch.tensor([len(self.tree.path(node)) - 1 for node in range(len(self.names))])

    @torch.no_grad()
    def __call__(self, features: Tensor) -> Answers:
        chunks = [self._answer(*chunk) for chunk in self.task.log_prob_chunks(features)]
        return Answers(*(torch.cat(parts).view(features.shape[:-1]) for parts in zip(*chunks, strict=True)))

    def ancestors(self, node: int) -> list[str]:
        """The named groups that hold ``node``, the widest first."""
        return [self.names[above] for above in self.tree.path(node)[:-1] if self.names[above] != UNSURE]

    def _answer(self, features: Tensor, log_probs: Tensor) -> Answers:
        head, probs = self.task.head, log_probs.exp()
        node = label = head.predict_given(features, log_probs)
        probability = label_probability = probs.gather(1, label[:, None])[:, 0]
        if self.threshold is not None:
            unsure = (label_probability < self.threshold).nonzero(as_tuple=True)
            mass = self._node_probabilities(probs[unsure])
            rank = self._depths.to(mass.device) + mass / 2
            deepest = rank.masked_fill(mass < self.threshold, -1).argmax(1)
            node = label.index_put(unsure, deepest)
            probability = label_probability.index_put(unsure, mass.gather(1, deepest[:, None])[:, 0])
        uncertainty = (probs * -log_probs).nansum(1) / math.log(probs.shape[1])
        return Answers(
            node, probability, label, label_probability, uncertainty.clamp(0, 1), head.radius(features)
        )

    def _node_probabilities(self, probs: Tensor) -> Tensor:
        """Summed upwards a level at a time, so that an only child has exactly its parent's probability."""
        mass = torch.nn.functional.pad(probs.T, (0, 0, 0, len(self.names) - probs.shape[1])).contiguous()
        parents = torch.tensor(self.tree.parents)
        for depth in range(int(self._depths.max()), 0, -1):
            level = (self._depths == depth).nonzero()[:, 0]
            mass.index_add_(0, parents[level].to(mass.device), mass[level.to(mass.device)])
        return (mass / mass[self._root]).T

"""The way up from each class to the root, and the probability of each node on it."""

import difflib
import functools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import torch

from heads._support.errors import InputError, some
from heads._support.names import fold, stem
from heads.calibration.model_scores import Scores
from heads.calibration.temperature import exponentiate
from heads.hierarchy import Hierarchy

Among = Iterable[str | int] | str
TIE = 1e-5
"""Log-odds this close to a threshold count as equal to it. Equal scores round differently in another batch or
runtime, and a model with few distinct scores has many rows that equal the threshold."""


class Labels(tuple[int, ...]):
    """Indices of classes, which unlike a user's numbers are never taken for names."""


class NodeAnswers(NamedTuple):
    """One value for each row of scores, in tensors if the scores were a tensor and else in NumPy arrays.

    Attributes:
        node: The answer, an index into the tree's ``names``. A class's node is its label.
        probability: That of ``node``: the sum of the calibrated probabilities of its classes.
    """

    node: Any
    probability: Any


class Paths:
    """A tree cut down to some ``classes``. A column is an index into those.

    Of a chain of nodes with the same classes below them, a path has only the lowest.

    Attributes:
        nodes: (columns, steps): each path from its class upwards. Short ones repeat their top.
        top: The lowest node that holds all of the classes.
        columns: Each node's column, or -1 if it is a group or a class that is cut off.
        sizes: How many of the classes each node of the tree holds.
    """

    def __init__(self, tree: Hierarchy, classes: tuple[int, ...]) -> None:
        self.tree, self.classes = tree, np.array(classes)
        self.columns = np.full(len(tree.names), -1)
        self.columns[self.classes] = np.arange(len(classes))
        # In depth-first order, a node's classes are the `sizes[node]` from `starts[node]` on.
        order = self.columns[tree.leaf_order()]
        self._order = order[order >= 0]
        self._positions = np.argsort(self._order)
        self._in_order = bool((np.diff(self._order) == 1).all())
        upwards = [tree.path(label)[::-1] for label in classes]
        sizes, starts, depths = ([0] * len(tree.names) for _ in range(3))
        for position, column in reversed(list(enumerate(self._order))):
            for depth, node in enumerate(reversed(upwards[column])):
                sizes[node], starts[node], depths[node] = sizes[node] + 1, position, depth
        forks = [
            [node for step, node in enumerate(path) if not step or sizes[node] > sizes[path[step - 1]]]
            for path in upwards
        ]
        self.top, steps = forks[0][-1], max(map(len, forks))
        self.nodes = np.array([path + [self.top] * (steps - len(path)) for path in forks])
        self.sizes, self._starts, self._depths = np.array(sizes), np.array(starts), np.array(depths)
        first, end = self._starts[self.nodes], (self._starts + self.sizes)[self.nodes]
        self._edges = np.concatenate([first[:, ::-1], end], 1)

    def holds(self, nodes: np.ndarray, truths: np.ndarray | int) -> np.ndarray:
        """Whether each of ``nodes`` is the node in ``truths``, a group above it, or the top."""
        offset = self._starts[truths] - self._starts[nodes]
        is_above = (
            (offset >= 0) & (offset < self.sizes[nodes]) & (self._depths[nodes] <= self._depths[truths])
        )
        return is_above | (nodes == self.top)

    def answers(
        self,
        table: Scores,
        predicted: np.ndarray | None,
        temperature: float,
        threshold: float,
        floors: Mapping[int, float] | None = None,
    ) -> NodeAnswers:
        """The first node on each row's way up whose log-odds exceed ``threshold``.

        Args:
            floors: For some classes, the log-probability from which on an answer must also hold that class.
        """
        node, log_odds = np.empty(table.count, np.int64), np.empty(table.count)
        for rows, logits, nodes, odds in self.climbs(table, predicted, temperature):
            suffices = (odds > threshold) | (nodes == self.top)
            for label, floor in (floors or {}).items():
                may_be = self.log_probability(logits, label, temperature) >= floor
                suffices[may_be] &= self.holds(nodes[may_be], label)
            place = np.arange(len(odds)), suffices.argmax(1)
            node[rows], log_odds[rows] = nodes[place], odds[place]
        return NodeAnswers(table.like(node), table.like(probability_of(log_odds)))

    def climbs(
        self, table: Scores, predicted: np.ndarray | None, temperature: float
    ) -> Iterator[tuple[slice, np.ndarray, np.ndarray, np.ndarray]]:
        """Some rows at a time: their place, their logits, the nodes of their paths, and those' log-odds."""
        for rows, logits, best in table.chunks(self.classes):
            start = self.start(best, None if predicted is None else predicted[rows])
            yield rows, logits, self.nodes[start], self.log_odds(logits, best, start, temperature)

    def log_probability(self, logits: np.ndarray, label: int, temperature: float) -> np.ndarray:
        return (torch.from_numpy(logits) / temperature).log_softmax(1)[:, self.columns[label]].numpy()

    def start(self, best: np.ndarray, predicted: np.ndarray | None) -> np.ndarray:
        """The column in which each climb starts: that of ``predicted`` if it has one, else ``best``."""
        if predicted is None:
            return best
        return np.where(self.columns[predicted] < 0, best, self.columns[predicted])

    def log_odds(
        self, logits: np.ndarray, best: np.ndarray, start: np.ndarray, temperature: float
    ) -> np.ndarray:
        """(rows, steps): ``log(p / (1 − p))`` of the nodes above ``start``, which is infinite at the top.

        A path's nodes cut a row into nested ranges, so one segment sum gives the mass both inside and
        outside of each. Their ratio still orders the nodes where ``p`` itself would round to 1.
        """
        count, width = logits.shape
        flat = np.empty(count * width + 1, np.float32)  # The last range may be empty, and start at the end.
        mass, flat[-1] = flat[:-1].reshape(count, width), 0
        if not self._in_order:
            logits, best = logits.take(self._order, 1, mass, "wrap"), self._positions[best]
        top = torch.from_numpy(logits[np.arange(count), best, None])
        shifted = torch.sub(torch.from_numpy(logits), top, out=torch.from_numpy(mass))
        exponentiate(shifted, temperature)

        edges = self._edges[start]
        begins = edges[:, :-1] + width * np.arange(count)[:, None]
        sums = np.add.reduceat(flat, begins.ravel()).reshape(begins.shape).T.astype(np.float64, order="C")
        sums *= np.diff(edges).T > 0  # For an empty range, reduceat gives the next value.
        middle = len(sums) // 2
        added = sums[middle:]  # What each step upwards adds on its right, and then on its left.
        added[1:] += sums[middle - 1 :: -1]
        odds = np.full_like(added, np.inf)
        with np.errstate(divide="ignore"):
            odds[:-1] = np.log(added[:-1].cumsum(0) / added[:0:-1].cumsum(0)[::-1])
        return odds.T


def probability_of(log_odds: np.ndarray) -> np.ndarray:
    return (1 / (1 + np.exp(-log_odds))).astype(np.float32)


@functools.lru_cache(maxsize=4)
def paths_of(tree: Hierarchy, classes: tuple[int, ...]) -> Paths:
    return Paths(tree, classes)


def flat_tree(classes: Iterable[object]) -> Hierarchy:
    """The tree of a model that has none: every class under the root."""
    names = list(map(str, classes))
    return Hierarchy([*names, "root"], [len(names)] * len(names) + [-1])


def classes_named(tree: Hierarchy, names: Among, option: str) -> Labels:
    """The labels of the classes that the value of ``option`` names, itself or through their groups."""
    if isinstance(names, Labels):
        return names
    names = names.tolist() if isinstance(names, torch.Tensor) else names
    listed = names if isinstance(names, Iterable) and not isinstance(names, str) else [names]
    nodes = {node_named(tree, name, option) for name in listed}
    return Labels(label for label in range(len(tree.classes)) if nodes.intersection(tree.path(label)))


def classes_among(tree: Hierarchy, among: Among | None) -> Labels:
    """The labels that are left to answer with. None leaves all."""
    if among is None:
        return Labels(range(len(tree.classes)))
    classes = classes_named(tree, among, "among")
    if len(classes) < 2:
        found = f"only the class {tree.names[classes[0]]!r}" if classes else "no class"
        raise InputError(f"among leaves {found} to answer with. Name two classes or more, or their group.")
    return classes


def columns_of(tree: Hierarchy, classes: Sequence[object]) -> list[int]:
    """The column of each of the tree's classes, given the class of each column."""
    flat, exact = flat_tree(tree.classes), {name: label for label, name in enumerate(tree.classes)}
    labels = [exact[name] if name in exact else node_named(flat, name, "classes") for name in classes]
    if sorted(labels) != list(range(len(tree.classes))):
        raise InputError(
            f"classes must name each of the tree's {len(tree.classes):,} classes once.\n"
            "Hierarchy.load(file, classes) cuts a tree down to the model's."
        )
    return np.argsort(labels).tolist()


def node_named(tree: Hierarchy, name: object, place: str) -> int:
    """The class or group that a user means by a ``name``, which was found in ``place``.

    A number is a node's index, unless some class has a number for its name.
    """
    if isinstance(name, Integral):
        numbered = {int(other): label for label, other in enumerate(tree.classes) if other.isdecimal()}
        if int(name) in (nodes := numbered or range(len(tree.names))):
            return nodes[int(name)]
    for key in (str.strip, fold, stem):
        found = {node for node, other in enumerate(tree.names) if key(other) == key(str(name))}
        # A group may share its name with something inside it. "root" is also a part of a plant.
        found = {node for node in found if tree.parents[node] != -1} or found
        widest = sorted(node for node in found if not found.intersection(tree.path(node)[:-1]))
        if len(widest) > 1:
            places = (" > ".join(tree.names[above] for above in tree.path(node)[1:]) for node in widest)
            raise InputError(
                f"{place} has {name!r}, which could be {some(places)}. Name its classes instead."
            )
        if widest:
            return widest[0]
    spelt = {stem(other): other for other in tree.names}
    nearest = (repr(spelt[near]) for near in difflib.get_close_matches(stem(str(name)), spelt, 3, 0))
    raise InputError(f"{place} has {name!r}, which the model lacks. The nearest are {some(nearest)}.")

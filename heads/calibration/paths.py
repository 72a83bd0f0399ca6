"""The way up from each class to the root, and the probability of each node on it."""

import difflib
import functools
from collections.abc import Iterable
from numbers import Integral

import numpy as np
import torch

from heads._support.errors import InputError, some
from heads._support.names import fold, stem
from heads.calibration.temperature import exponentiate
from heads.hierarchy import Hierarchy

Among = Iterable[str | int] | str


class Paths:
    """A tree cut down to some ``classes``. A column is an index into those.

    Of a chain of nodes with the same classes below them, a path has only the lowest.

    Attributes:
        nodes: (columns, steps): each path from its class upwards. Short ones repeat their top.
        top: The lowest node that holds all of the classes.
        sizes: How many of the classes each node of the tree holds.
    """

    def __init__(self, tree: Hierarchy, classes: tuple[int, ...]) -> None:
        self.tree, self.classes = tree, np.array(classes)
        self.columns = np.full(len(tree.classes), -1)
        self.columns[self.classes] = np.arange(len(classes))
        # In depth-first order, a node's classes are the `sizes[node]` from `starts[node]` on.
        order = self.columns[tree.leaf_order()]
        self._order = order[order >= 0]
        self._positions = np.argsort(self._order)
        self._in_order = bool((np.diff(self._order) == 1).all())
        upwards = [tree.path(label)[::-1] for label in classes]
        sizes, starts = [0] * len(tree.names), [0] * len(tree.names)
        for position, column in reversed(list(enumerate(self._order))):
            for node in upwards[column]:
                sizes[node], starts[node] = sizes[node] + 1, position
        forks = [
            [node for step, node in enumerate(path) if not step or sizes[node] > sizes[path[step - 1]]]
            for path in upwards
        ]
        self.top, steps = forks[0][-1], max(map(len, forks))
        self.nodes = np.array([path + [self.top] * (steps - len(path)) for path in forks])
        self.sizes, self._starts = np.array(sizes), np.array(starts)
        first, end = self._starts[self.nodes], (self._starts + self.sizes)[self.nodes]
        self._edges = np.concatenate([first[:, ::-1], end], 1)

    def holds(self, nodes: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Whether each of ``nodes`` is the class in ``columns`` or a group above it."""
        offset = self._positions[columns] - self._starts[nodes]
        return (offset >= 0) & (offset < self.sizes[nodes])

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


@functools.lru_cache(maxsize=4)
def paths_of(tree: Hierarchy, classes: tuple[int, ...]) -> Paths:
    return Paths(tree, classes)


def flat_tree(classes: Iterable[object]) -> Hierarchy:
    """The tree of a model that has none: every class under the root."""
    names = list(map(str, classes))
    return Hierarchy([*names, "root"], [len(names)] * len(names) + [-1])


def classes_among(tree: Hierarchy, among: Among | None) -> tuple[int, ...]:
    """The labels of the classes that ``among`` names, itself or through their groups. None is all."""
    labels = range(len(tree.classes))
    if among is None:
        return tuple(labels)
    among = among.tolist() if isinstance(among, torch.Tensor) else among
    names = among if isinstance(among, Iterable) and not isinstance(among, str) else [among]
    nodes = {node_named(tree, name, "among") for name in names}
    classes = tuple(label for label in labels if nodes.intersection(tree.path(label)))
    if len(classes) < 2:
        found = f"only the class {tree.names[classes[0]]!r}" if classes else "no class"
        raise InputError(f"among leaves {found} to answer with. Name two classes or more, or their group.")
    return classes


def node_named(tree: Hierarchy, name: object, place: str) -> int:
    """The class or group that a user means by a ``name`` or a node's number, which was found in ``place``."""
    if isinstance(name, Integral) and 0 <= int(name) < len(tree.names):
        return int(name)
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

"""The classes in the tree's order, coloured by branch."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from heads import Hierarchy

FEW_CLASSES = 40
"""Up to here each class has a shade that the eye can tell, and room for its name anywhere."""
GREY = np.array([0.45, 0.47, 0.52])
# Björn Ottosson's Oklab, in which equal steps of hue look equal.
_TO_CONES = np.array(
    [[1, 0.39633778, 0.21580376], [1, -0.10556135, -0.06385417], [1, -0.08948418, -1.29148555]]
)
_TO_RGB = np.array(
    [
        [4.07674166, -3.30771159, 0.23096993],
        [-1.26843800, 2.60975740, -0.34131940],
        [-0.00419609, -0.70341861, 1.70761470],
    ]
)


class Branch(NamedTuple):
    name: str
    labels: list[int]


class Palette:
    """Hues go round the colour wheel in the tree's order, with a gap between branches.

    Attributes:
        order: The labels in depth-first order.
        branches: Groups that hold each class once, in that order. Without a tree, the classes themselves.
        branch_of: (K,) the number of each label's branch.
        colours: (K, 3) RGB in 0..1, by label.
        inks: The same, dark enough for text.
    """

    def __init__(self, classes: Sequence[str], tree: Hierarchy | None = None) -> None:
        self.classes, self.tree, count = list(classes), tree, len(classes)
        self.order = tree.leaf_order() if tree else list(range(count))
        self.below: dict[int, list[int]] = {}
        for label in self.order:
            for node in tree.path(label) if tree else [label]:
                self.below.setdefault(node, []).append(label)
        names = tree.names if tree else self.classes
        self.branches = [Branch(names[node], self.below[node]) for node in self._branch_nodes()]
        self.grouped = len(self.branches) < count

        hue, lightness, self.branch_of = np.zeros(count), np.zeros(count), np.zeros(count, int)
        arcs = np.sqrt([len(branch.labels) for branch in self.branches])
        middles, arcs = (arcs.cumsum() - arcs / 2 - arcs[:1] / 2) / arcs.sum(), arcs / arcs.sum()
        for number, (_, labels) in enumerate(self.branches):
            self.branch_of[labels] = number
            ramp = np.linspace(-1, 1, len(labels)) if len(labels) > 1 else np.zeros(1)
            hue[labels] = middles[number] + min(0.3 * arcs[number], 0.09) * ramp
            if count <= FEW_CLASSES and len(labels) > 1:
                # Neighbours in hue are far apart in lightness.
                turns = np.argsort(np.argsort(np.arange(len(labels)) % 2, kind="stable"))
                lightness[labels] = 0.64 + min(0.06 * len(labels), 0.18) * ramp[turns]
            else:
                lightness[labels] = (0.55, 0.74)[number % 2] + 0.05 * ramp
        self.colours = _rgb(lightness, 0.71 + hue)
        self.inks = _rgb(np.minimum(lightness, 0.56), 0.71 + hue)

    def of_node(self, node: int) -> np.ndarray:
        """The mean colour of the classes below ``node``, or grey where they span several branches."""
        labels = self.below[node]
        within = self.branch_of[labels[0]] == self.branch_of[labels[-1]]
        return self.colours[labels].mean(0) if within else GREY

    def key(self, labels: Iterable[int] = ()) -> list[tuple[str, np.ndarray]]:
        """The names and colours of a legend: those of ``labels`` if they are a few, else the branches'."""
        if 0 < len(wanted := set(labels)) <= FEW_CLASSES:
            return [(self.classes[label], self.colours[label]) for label in self.order if label in wanted]
        shown = self.branches if len(self.branches) <= FEW_CLASSES else []
        return [(name, self.colours[labels].mean(0)) for name, labels in shown]

    def _branch_nodes(self) -> list[int]:
        """The root's children, with any that holds over a third of the classes replaced by its own groups."""
        if self.tree is None:
            return self.order
        count, parents = len(self.classes), self.tree.parents
        children: dict[int, list[int]] = {}
        for node in self.below:
            children.setdefault(parents[node], []).append(node)
        nodes = children[children[-1][0]]
        while True:
            large = [n for n in nodes if n >= count and len(self.below[n]) > count / 3]
            room = min(max(12, count // 5), FEW_CLASSES) - len(nodes)
            fitting = [n for n in large if max(children[n]) >= count and len(children[n]) - 1 <= room]
            if not fitting:
                return nodes
            at = nodes.index(max(fitting, key=lambda node: len(self.below[node])))
            nodes = [*nodes[:at], *children[nodes[at]], *nodes[at + 1 :]]


def _rgb(lightness: np.ndarray, turns: np.ndarray, chroma: float = 0.16) -> np.ndarray:
    angle = 2 * np.pi * turns
    lab = np.stack([lightness, chroma * np.cos(angle), chroma * np.sin(angle)], -1)
    linear = ((lab @ _TO_CONES.T) ** 3 @ _TO_RGB.T).clip(0, 1)
    return np.where(linear < 0.0031308, 12.92 * linear, 1.055 * linear ** (1 / 2.4) - 0.055).clip(0, 1)

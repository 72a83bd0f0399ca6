"""Coarse labels: those that name a group of the label tree, and not one of its classes."""

from collections import Counter
from collections.abc import Sequence

from heads import IGNORE_INDEX, Hierarchy
from heads._support.errors import left_out


def training_targets(tree: Hierarchy, labels: Sequence[str], nodes: Sequence[int]) -> list[int]:
    """Each label's node in ``tree``, or ``IGNORE_INDEX`` for a group that training cannot use."""
    count = len(tree.classes)
    sizes = Counter(group for leaf in range(count) for group in tree.path(leaf)[:-1])
    advice = "To train one as a class, list it in the tree under itself"
    for size, reason in {
        1: "Labels of a group with only one class in the data are left out, as they would teach that class",
        count: "Labels of a group with every class in it are left out, as they rule nothing out",
    }.items():
        unusable = (label for label, node in zip(labels, nodes, strict=True) if sizes[node] == size)
        left_out(f"{reason}. {advice}", unusable)
    return [IGNORE_INDEX if sizes[node] in (1, count) else node for node in nodes]

"""What the labels in a dataset's files are to training: their targets, and the classes' weights.

A label is coarse if it names a group of the tree and not a class. Its target is that group's node.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress

import torch
from torch import Tensor

from datamodules.left_out import LeftOut
from heads import IGNORE_INDEX, Hierarchy
from heads._support.errors import InputError, unknown


def place_labels(
    labels: Sequence[str], given: str | None, columns: list[str] | str | None, own: str | Hierarchy | None
) -> tuple[Hierarchy | None, list[int]]:
    """The tree that the user has ``given``, or the dataset's ``own``, and each label's node in it.

    Without a tree that could make any label a group, each label is a class.
    """
    if given:
        with suppress(InputError):  # Whatever uses the tree raises it, and some commands need none.
            return Hierarchy.load_labels(given, labels, columns)
    elif isinstance(own, Hierarchy) and set(own.classes) < set(labels) <= set(own.names):
        first = {name: node for node, name in reversed(list(enumerate(own.names)))}
        return own, [first[label] for label in labels]
    return None, list(range(len(labels)))


def training_targets(
    tree: Hierarchy, labels: Sequence[str], nodes: Sequence[int], left_out: LeftOut
) -> list[int]:
    """Each label's node in ``tree``, or ``IGNORE_INDEX`` for a group that training cannot use."""
    count, advice = len(tree.classes), "To train a group as a class, list it in the tree under itself"
    if count < min(len(labels), 2):
        raise InputError(
            f"The data has only one class, {tree.classes[0]}: in the tree, its other labels are groups "
            f"above it.\n{advice}."
        )
    sizes = Counter(group for leaf in range(count) for group in tree.path(leaf)[:-1])
    for size, reason in {
        1: "Labels of a group with only one class in the data are left out, as they would teach that class",
        count: "Labels of a group with every class in it are left out, as they rule nothing out",
    }.items():
        unusable = (label for label, node in zip(labels, nodes, strict=True) if sizes[node] == size)
        left_out.add(f"{reason}. {advice}", unusable)
    return [IGNORE_INDEX if sizes[node] in (1, count) else node for node in nodes]


def coarse_names(targets: Sequence[int], labels: Sequence[str], classes: int) -> dict[int, str]:
    """The coarse ones among ``labels``, by their targets."""
    return {target: label for target, label in zip(targets, labels, strict=True) if target >= classes}


def named_weights(weights: Mapping[str, float], classes: Sequence[str]) -> list[float]:
    """One weight per class. A class that is not named weighs 1."""
    for name, weight in weights.items():
        if name not in classes:
            raise unknown("class in data.class_weights", name, classes)
        if not weight >= 0:
            raise InputError(f"data.class_weights gives {name!r} {weight}; weights cannot be negative.")
    return [weights.get(name, 1.0) for name in classes]


def inverse_weights(counts: Tensor, power: float) -> list[float]:
    """Each class's count to the ``-power``, scaled so that the mean target weighs 1."""
    counts = counts.double()
    weights = torch.where(counts > 0, counts**-power, 0.0)
    return (weights * counts.sum() / (weights * counts).sum()).tolist()

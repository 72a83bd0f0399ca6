"""Noticing scores whose columns are not the classes that the labels or the tree take them for."""

import numpy as np
import torch

from heads._support.errors import InputError
from heads.hierarchy import Hierarchy

FEWEST_ROWS = 50
NAME_THEM = "Give the columns' class names as classes=[...], and the labels by name."


def check_agreement(logits: np.ndarray, labels: np.ndarray, tree: Hierarchy, is_named: bool) -> None:
    """Refuse scores at chance and, unless the columns are named, scores that fit a sorted order better."""
    if len(labels) < FEWEST_ROWS or labels.min() == labels.max():
        return
    names, best = tree.classes, logits.argmax(1)
    orders = {tuple(sorted(range(len(names)), key=lambda k: key(names[k]))) for key in (str, str.casefold)}
    others = logits.copy()
    others[np.arange(len(labels)), labels] = -np.inf
    rivals = others.argmax(1)
    for order in map(np.array, () if is_named else orders):
        # Labels may follow the tree, so that only the columns are out of order; or both may be, and then
        # the classes that get confused lie closer in the tree if it is read in that order.
        given, reordered = _edges(tree, labels, rivals), _edges(tree, order[labels], order[rivals])
        is_closer = _score(given - reordered) > 4 and reordered.mean() < 0.9 * given.mean()
        if is_closer or _score((order[best] == labels) * 1.0 - (best == labels)) > 4:
            raise InputError(
                "The scores fit the tree far better if their columns are its classes in sorted order, but "
                f"they are taken in the tree's own, which starts with {names[0]!r}.\n{NAME_THEM}"
            )
    probabilities = (
        torch.from_numpy(logits / max(float(logits[np.isfinite(logits)].std()), 1e-9)).softmax(1).numpy()
    )
    probabilities -= probabilities.mean(0)
    shares = np.bincount(labels, minlength=len(names)) / len(labels)
    if _score(probabilities[np.arange(len(labels)), labels] - probabilities @ shares) < 2:
        raise InputError(
            f"The scores are no better than chance: {np.mean(best == labels):.1%} of their best classes are "
            "the labels.\nThe rows or the columns may be in another order, or the labels may count from 1. "
            + NAME_THEM
        )


def _score(gains: np.ndarray) -> float:
    """Their mean, in standard errors."""
    return float(gains.mean() * len(gains) ** 0.5 / (gains.std() + 1e-12))


def _edges(tree: Hierarchy, these: np.ndarray, those: np.ndarray) -> np.ndarray:
    return np.array(
        [len({*tree.path(a)} ^ {*tree.path(b)}) for a, b in zip(these.tolist(), those.tolist(), strict=True)]
    )

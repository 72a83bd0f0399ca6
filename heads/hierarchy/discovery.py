"""A tree for classes that have none, from how alike a backbone finds them."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
import yaml
from torch.nn.functional import normalize

from heads._support.errors import InputError, some
from heads._support.names import name_after, stem
from heads.hierarchy.tree import Hierarchy

BRANCHING = 3
MAX_LEVELS = 4
MAX_CLASSES = 20_000


def discover(features: torch.Tensor, labels: torch.Tensor, classes: Sequence[str]) -> Hierarchy:
    """Cluster the classes by the direction of their mean feature, with Ward's linkage.

    An answer backs off to the smallest group that holds the likely classes, so a useful tree has small
    groups inside larger ones. Ward's linkage keeps groups of like size, where average linkage tends to split
    off one odd class after another. The dendrogram is cut so that a group has about ``BRANCHING`` members,
    or more if that would take over ``MAX_LEVELS`` levels of groups.

    Args:
        features: (N, width), of training samples.
        labels: (N,) indices into ``classes``. Samples with any other label are left out.
        classes: The names, in label order.

    Example:
        >>> features = torch.tensor([[1.0, 0.0], [0.0, 1.0], [1.0, 0.1], [0.1, 1.0]])
        >>> tree = discover(features, torch.arange(4), ["cat", "car", "dog", "bus"])
        >>> tree.names[4:]
        ['root', 'cat + dog', 'car + bus']
    """
    from scipy.cluster.hierarchy import fcluster, linkage  # Half a second that other commands need not pay.

    count = len(classes)
    if not 3 <= count <= MAX_CLASSES:
        raise InputError(f"A tree can be discovered for 3 to {MAX_CLASSES:,} classes; found {count:,}.")
    seen, means = _class_means(features, labels, classes)
    depth = min(max(round(math.log(len(seen), BRANCHING)), 2), MAX_LEVELS + 1)
    merges = linkage(means, "ward")
    cuts = [fcluster(merges, round(len(seen) ** (level / depth)), "maxclust") for level in range(1, depth)]
    names, taken = [classes[label] for label in seen], {stem(name) for name in [*classes, "root"]}

    def branch(rows: list[int], level: int) -> list[Any]:
        if level == len(cuts):
            return [names[row] for row in rows]
        parts = defaultdict(list)
        for row in rows:
            parts[cuts[level][row]].append(row)
        if len(parts) == 1:
            return branch(rows, level + 1)
        return [
            {name_after([names[row] for row in _typical(part, means)], taken): branch(part, level + 1)}
            if len(part) > 1
            else names[part[0]]
            for part in parts.values()
        ]

    unseen = [classes[label] for label in sorted(set(range(count)) - set(seen))]
    return Hierarchy.from_nested(branch(list(range(len(seen))), 0) + unseen, classes)


def to_yaml(tree: Hierarchy, comment: str) -> str:
    """What lies below the root of ``tree``, as a file that ``Hierarchy.load`` reads."""
    members: dict[int, list[Any]] = defaultdict(list)
    for leaf in tree.leaf_order():
        for group in tree.path(leaf)[1:-1]:
            if group not in members:
                members[tree.parents[group]].append({tree.names[group]: members[group]})
        members[tree.parents[leaf]].append(tree.names[leaf])
    # PyYAML does not read back every unprintable character that it would write unescaped.
    is_plain = all(name.isprintable() for name in tree.names)
    body = yaml.safe_dump(members[tree.parents.index(-1)], allow_unicode=is_plain, width=math.inf)
    lines = ("".join(filter(str.isprintable, line)) for line in comment.splitlines())
    return "".join(f"# {line}\n" for line in lines) + body


def _class_means(
    features: torch.Tensor, labels: torch.Tensor, classes: Sequence[str]
) -> tuple[list[int], np.ndarray]:
    """The labels that have samples, and the unit vector along the mean of each one's unit features."""
    sums = torch.zeros(len(classes), features.shape[1], dtype=torch.float64)
    is_class = (labels >= 0) & (labels < len(classes))
    for rows in is_class.nonzero()[:, 0].split(4096):
        sums.index_add_(0, labels[rows].long(), normalize(features[rows].double()))
    seen = labels[is_class].unique().tolist()
    if len(seen) < 3:
        raise InputError(f"A tree needs samples of at least 3 classes; found samples of {len(seen)}.")
    if broken := [classes[label] for label in seen if not sums[label].isfinite().all()]:
        raise InputError(f"The features of {some(broken)} are not finite, so they cannot be clustered.")
    return seen, normalize(sums[seen]).numpy()


def _typical(rows: list[int], means: np.ndarray) -> list[int]:
    """``rows``, with those nearest to their centre first if there are too many to name them all."""
    likeness = means[rows] @ means[rows].mean(0)
    return rows if len(rows) <= 3 else [rows[i] for i in np.argsort(-likeness, kind="stable")]

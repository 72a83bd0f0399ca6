"""Clusters of look-alikes, which stand in for groups that nobody recorded, such as a burst of photos."""

import numpy as np
import torch
from scipy.cluster.hierarchy import fcluster, ward
from scipy.spatial.distance import cdist
from torch.nn.functional import normalize

from datamodules.rows import Rows

MOST_LINKED = 2000
"""Ward's method needs every distance. The rest of a larger class joins the cluster with the nearest mean."""
BURSTS_BELOW = 0.4
"""A share of mistakes. It is 0.07 for the groceries, 0.17 for traffic signs, and 0.53 for CIFAR-100."""
FINER, QUERIES, FEWEST_MISTAKES = 3, 2000, 50


def similar_groups(features: Rows | np.ndarray, labels: np.ndarray | None, share: float) -> list[str]:
    """Each row's cluster. One is about that ``share`` of a class or, without ``labels``, two are of all rows.

    Photos that do not come in bursts get smaller clusters, since large ones would only cost specificity.
    Two devices' features differ in their last digits, so every rank must use the same call's result.
    """
    if labels is not None:
        numbers = cluster(features, labels, count := max(round(1 / share), 2))
        has_bursts = _has_bursts(features, labels, numbers)
        return list(map(str, numbers if has_bursts else cluster(features, labels, FINER * count)))
    numbers = cluster(features[:] - features[:].mean(0), np.zeros(len(features), np.int64), round(2 / share))
    # Frames that are all alike cannot be told apart, and some must be held out all the same.
    return list(map(str, numbers if numbers.any() else range(len(numbers))))


def cluster(features: Rows | np.ndarray, labels: np.ndarray, count: int) -> np.ndarray:
    """A number for each row of ``features`` (N, width), from Ward's clustering of each class by direction."""
    clusters = np.empty(len(labels), np.int64)
    order = labels.argsort(kind="stable")
    for rows in np.split(order, np.flatnonzero(np.diff(labels[order])) + 1):
        clusters[rows] = labels[rows[0]] * count + _clusters_of_class(features, rows, count)
    return clusters


def _has_bursts(features: Rows | np.ndarray, labels: np.ndarray, clusters: np.ndarray) -> bool:
    """Whether photos' own clusters spare the nearest neighbour most mistakes, or too few can tell."""
    rows = np.arange(len(labels))
    asked = rows[:: -(-len(rows) // QUERIES)]
    queries = normalize(torch.as_tensor(features[asked]).float(), dim=1)
    best, nearest = np.full((2, len(asked)), -np.inf), np.zeros((2, len(asked)), np.int64)
    for chunk in np.array_split(rows, -(-len(rows) // 4096)):
        cosines = (queries @ normalize(torch.as_tensor(features[chunk]).float(), dim=1).T).numpy()
        for way, apart in enumerate((rows, clusters)):
            cosines[apart[asked, None] == apart[chunk]] = -np.inf
            largest = cosines.max(1)
            is_nearer = largest > best[way]
            best[way, is_nearer] = largest[is_nearer]
            nearest[way, is_nearer] = chunk[cosines.argmax(1)][is_nearer]
    with_own, without = (labels[nearest] != labels[asked]).sum(1)
    return bool(without < FEWEST_MISTAKES or with_own < BURSTS_BELOW * without)


def _clusters_of_class(features: Rows | np.ndarray, rows: np.ndarray, count: int) -> np.ndarray:
    def directions(chosen: np.ndarray) -> np.ndarray:
        return normalize(torch.as_tensor(features[chosen]).double(), dim=1).numpy()

    if len(rows) == 1:
        return np.zeros(1, np.int64)
    linked = directions(rows[:: -(-len(rows) // MOST_LINKED)])
    numbers = fcluster(ward(linked), count, "maxclust") - 1
    if len(linked) == len(rows):
        return numbers
    means = np.stack([linked[numbers == number].mean(0) for number in np.unique(numbers)])
    chunks = np.array_split(rows, len(rows) // MOST_LINKED)
    return np.concatenate([cdist(directions(chunk), means).argmin(1) for chunk in chunks])

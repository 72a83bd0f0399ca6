"""Clusters of look-alikes, which stand in for groups that nobody recorded, such as a burst of photos."""

import numpy as np
import torch
from scipy.cluster.hierarchy import fcluster, ward
from scipy.spatial.distance import cdist
from torch.nn.functional import normalize

from datamodules.rows import Rows

MOST_LINKED = 2000
"""Ward's method needs every distance. The rest of a larger class joins the cluster with the nearest mean."""


def similar_groups(features: Rows | np.ndarray, labels: np.ndarray | None, share: float) -> list[str]:
    """Each row's cluster. One is about that ``share`` of a class or, without ``labels``, two are of all rows.

    Two devices' features differ in their last digits, so every rank must use the same call's result.
    """
    if labels is not None:
        return list(map(str, cluster(features, labels, max(round(1 / share), 2))))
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

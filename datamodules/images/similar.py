"""Clusters of look-alikes, which stand in for groups that nobody recorded, such as a burst of photos."""

from collections.abc import Iterable, Sequence

import numpy as np
import torch
from scipy.cluster.hierarchy import fcluster, ward
from scipy.spatial.distance import cdist
from torch.nn.functional import normalize

from datamodules.images.sets import ImageSet
from datamodules.rows import Rows

MOST_LINKED = 2000
"""Ward's method needs every distance. The rest of a larger class joins the cluster with the nearest mean."""


def similar_groups(images: ImageSet, features: Rows, share: float) -> dict[str, str]:
    """Each labelled image's cluster, by its name. One cluster is about that ``share`` of a class.

    Two devices' features differ in their last digits, so every rank must use the same call's result.
    """
    assert images.labels is not None
    return dict(
        zip(images.names(), map(str, cluster(features, images.labels, max(round(1 / share), 2))), strict=True)
    )


def similar_frames(names: Sequence[str], outlines: Iterable[np.ndarray], share: float) -> dict[str, str]:
    """The same for images or scans without one class each. Two clusters are about that ``share`` of all."""
    rows = np.stack(list(outlines))
    numbers = cluster(rows - rows.mean(0), np.zeros(len(rows), np.int64), round(2 / share))
    # Frames that are all alike cannot be told apart, and some must be held out all the same.
    return dict(zip(names, map(str, numbers if numbers.any() else range(len(names))), strict=True))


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

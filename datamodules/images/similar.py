"""Clusters of similar images, which stand in for groups that nobody recorded, such as a burst of photos."""

import json
from collections.abc import Callable
from pathlib import Path

import numpy as np
from filelock import FileLock
from scipy.cluster.hierarchy import fcluster, ward
from scipy.spatial.distance import cdist
from torch import Tensor
from torch.nn.functional import normalize

from datamodules.images.sets import ImageSet
from experiments.runs.backups import read_with_backup, write_with_backup
from heads._support.documents import parse_json
from heads._support.errors import InputError

CLUSTERS = 5
"""Per class, so that one is about the usual share of a validation split."""
MOST_LINKED = 2000
"""Ward's method needs every distance. The rest of a larger class joins the cluster with the nearest mean."""


def similar_groups(
    images: ImageSet, features: Callable[[ImageSet], Tensor] | None, file: Path | None
) -> dict[str, str]:
    """Each image's cluster, by its name. ``file`` saves them, so that every rank and later command agrees."""
    names = images.names()
    if file is None or not file.exists():
        if features is None:
            raise InputError(
                "data.group_by is 'similar', which needs the clusters that `horolab fit` finds with a "
                "pretrained backbone.\nTrain first, or leave data.group_by out."
            )
        assert images.labels is not None
        found = dict(zip(names, map(str, cluster(features(images), images.labels)), strict=True))
        if file is None:
            return found
        file.parent.mkdir(parents=True, exist_ok=True)
        # Two devices' features differ in their last digits, so the first rank to finish decides.
        with FileLock(f"{file}.lock"):
            if not file.exists():
                write_with_backup(file, json.dumps(found).encode())
    saved = parse_json(read_with_backup(file), file)
    if not isinstance(saved, dict) or saved.keys() != set(names):
        raise InputError(
            f"The training images have changed since their clusters were saved in {file}, so the same "
            "images cannot be held out.\nPut them back as they were, or start a new run."
        )
    return saved


def cluster(features: Tensor, labels: np.ndarray) -> np.ndarray:
    """A number for each row of ``features`` (N, width), from Ward's clustering of each class by direction."""
    clusters = np.empty(len(labels), np.int64)
    order = labels.argsort(kind="stable")
    for rows in np.split(order, np.flatnonzero(np.diff(labels[order])) + 1):
        clusters[rows] = labels[rows[0]] * CLUSTERS + _clusters_of_class(features, rows)
    return clusters


def _clusters_of_class(features: Tensor, rows: np.ndarray) -> np.ndarray:
    def directions(chosen: np.ndarray) -> np.ndarray:
        return normalize(features[chosen].double(), dim=1).numpy()

    if len(rows) == 1:
        return np.zeros(1, np.int64)
    linked = directions(rows[:: -(-len(rows) // MOST_LINKED)])
    numbers = fcluster(ward(linked), CLUSTERS, "maxclust") - 1
    if len(linked) == len(rows):
        return numbers
    means = np.stack([linked[numbers == number].mean(0) for number in np.unique(numbers)])
    chunks = np.array_split(rows, len(rows) // MOST_LINKED)
    return np.concatenate([cdist(directions(chunk), means).argmin(1) for chunk in chunks])

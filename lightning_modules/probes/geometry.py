"""Measures of how tree-like a set of embeddings is, and of what its radii say."""

import math

import numpy as np
import torch
from torch import Tensor

from heads import Head, Hierarchy
from heads.euclidean import Cosine
from heads.geometry.tangent import clip_norm, norm, unit

DELTA_POINTS, DELTA_DRAWS = 250, 8
"""δ takes cubic time and grows with the number of points, so every set is measured in draws of one size."""


def euclidean_distances(points: Tensor) -> Tensor:
    """(N, N), in float64."""
    return torch.cdist(points.double(), points.double()).fill_diagonal_(0)


def head_distances(head: Head, features: Tensor) -> tuple[Tensor, str]:
    """The distances (N, N) between the points that ``head`` reads ``features`` as, and the metric's name."""
    v = clip_norm(features.double(), head.clip)
    if head.curvature is not None:
        return geodesic_distances(v, head.curvature), "geodesic"
    if isinstance(head, Cosine):
        return 2 * (euclidean_distances(unit(v)) / 2).clamp_max(1).asin(), "angle"
    return euclidean_distances(v), "Euclidean"


def geodesic_distances(v: Tensor, curvature: float) -> Tensor:
    """Between the points ``exp0(v)``, by ``sinh²(√c·d/2) = sinh²(R − S) + sinh 2R·sinh 2S·‖u − w‖²/4``.

    It works on logarithms, because without a clip the points may lie too far out for any float.
    """
    root = math.sqrt(curvature)
    r, half_chord = root * norm(v), euclidean_distances(unit(v)) / 2
    across = _log_sinh(2 * r) + _log_sinh(2 * r.T) + 2 * half_chord.log()
    log_square = torch.logaddexp(2 * _log_sinh((r - r.T).abs()), across)
    return 2 / root * torch.logaddexp(log_square / 2, torch.logaddexp(log_square, r.new_zeros(())) / 2)


def gromov_delta(distances: Tensor) -> float:
    """The least δ for which every four points that include the first meet Gromov's condition; 0 in a tree.

    With the Gromov products ``A`` at that point, it is the largest entry of ``max_k min(A_ik, A_kj) − A_ij``
    (Fournier, Ismail and Vigneron, 2015). The δ over all base points is at most twice as large.
    """
    products = (distances[:1] + distances[:, :1] - distances) / 2
    return max(float((torch.minimum(row[:, None], products).amax(0) - row).max()) for row in products)


def relative_delta(distances: Tensor, seed: int) -> float | None:
    """``2δ/diameter``, from 0 to 1, as in Khrulkov et al. (2020): the mean over random draws of points."""
    rng, values = np.random.default_rng(seed), []
    for _ in range(DELTA_DRAWS):
        rows = rng.permutation(len(distances))[:DELTA_POINTS]
        drawn = distances[rows][:, rows]
        if len(rows) < 4 or not drawn.any():
            return None
        values.append(2 * gromov_delta(drawn) / float(drawn.max()))
    return float(np.mean(values))


def tree_correlation(distances: Tensor, labels: Tensor, tree: Hierarchy) -> float | None:
    """Pearson's r, over pairs of classes, of their path length and the mean distance of their points."""
    present, places = labels.unique(return_inverse=True)
    members = torch.nn.functional.one_hot(places).to(distances)
    members /= members.sum(0)
    pairs = np.triu_indices(len(present), 1)
    means, edges = (members.T @ distances @ members).numpy(), tree.distances(present.tolist()).numpy()
    if len(present) < 3 or not (np.ptp(means[pairs]) and np.ptp(edges[pairs])):
        return None
    return float(np.corrcoef(means[pairs], edges[pairs])[0, 1])


def auroc(values: Tensor, is_positive: Tensor) -> float | None:
    """The chance that a positive row, such as a right answer, has a higher value. A tie counts as half."""
    from scipy.stats import mannwhitneyu  # Slow to import.

    positive, negative = values[is_positive].numpy(), values[~is_positive].numpy()
    if not (len(positive) and len(negative)):
        return None
    return (
        float(mannwhitneyu(positive, negative, method="asymptotic").statistic) / len(positive) / len(negative)
    )


def _log_sinh(x: Tensor) -> Tensor:
    return x + (-torch.expm1(-2 * x) / 2).log()

"""Metric-guided prototype learning (Garnot and Landrieu, 2021)."""

from typing import Any

import torch
from torch import Tensor, nn

from heads.base import Head, Sketch
from heads.geometry import euclidean_distance
from heads.hierarchy.metric import MOST_TABULATED, TreeMetric
from heads.registry import register
from heads.signatures import check_positive


@register("metric_guided")
class MetricGuided(Head):
    """Euclidean distance to learned prototypes, whose own distances follow the tree.

    Args:
        penalty: The weight of ``distortion`` in the loss.
    """

    needs_hierarchy = True
    supports_binary = False
    inverse_distances: Tensor

    def __init__(self, *args: Any, penalty: float = 1.0, **options: Any) -> None:
        super().__init__(*args, **options)
        assert self.hierarchy is not None
        self.penalty = check_positive("penalty", penalty, or_zero=True)
        self.prototypes = nn.Parameter(torch.randn(self.num_classes, self.dim))
        if self.num_classes > MOST_TABULATED:
            self.tree_metric = TreeMetric(self.hierarchy)
        else:
            inverse = self.hierarchy.distances().reciprocal().fill_diagonal_(0)
            self.register_buffer("inverse_distances", inverse, persistent=False)

    def scores(self, v: Tensor) -> Tensor:
        if self.training and self.num_classes > MOST_TABULATED:
            # Float64 would take most of a step, and matters only below a thousandth of the norm.
            return -torch.cdist(v, self.prototypes.to(v.dtype))
        return -euclidean_distance(v, self.prototypes)

    def sketch(self) -> Sketch:
        return Sketch(self.prototypes, "point")

    def distortion(self, dtype: torch.dtype = torch.float32) -> Tensor:
        """The mean of ``(s·ρ − 1)²`` over class pairs, with ``ρ = ‖π_i − π_j‖/D_ij`` and the best ``s``.

        Past ``MOST_TABULATED`` classes it is an estimate: each call pairs the neighbours in a new random
        order of the classes, which it draws from torch's global generator, as dropout does.
        """
        prototypes = self.prototypes.to(dtype)
        if self.num_classes > MOST_TABULATED:
            order = torch.randperm(self.num_classes, device=prototypes.device)
            shuffled = prototypes.index_select(0, order)
            gaps = (shuffled - shuffled.roll(1, 0)).norm(dim=1)
            ratio = gaps / self.tree_metric.between(order, order.roll(1))
            return (ratio.sum() / ratio.square().sum() * ratio - 1).square().mean()
        ratio = euclidean_distance(prototypes, prototypes) * self.inverse_distances.to(dtype)
        scale = ratio.sum() / ratio.square().sum()
        errors = (scale * ratio - 1).fill_diagonal_(0)
        return errors.square().sum() / (self.num_classes * (self.num_classes - 1))

    def weighted_loss(self, v: Tensor, target: Tensor, share: Tensor) -> Tensor:
        return super().weighted_loss(v, target, share) + self.penalty * share.sum() * self.distortion(v.dtype)

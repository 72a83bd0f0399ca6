"""The hierarchical softmax of Hyperbolic Image Segmentation (Ghadimi Atigh et al., 2022)."""

from collections import Counter
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from heads.base import Sketch
from heads.gyroplane import Gyroplane
from heads.registry import register


@register("his")
class HierarchicalSoftmax(Gyroplane):
    """A gyroplane for each node of the tree, under a softmax among siblings.

    A leaf's score is its log-probability: the sum of the log-probabilities along its path.
    Plane ``i`` belongs to the node ``nodes[i]`` of the hierarchy.
    """

    needs_hierarchy = True
    supports_binary = False
    family: Tensor
    paths: Tensor
    on_path: Tensor

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        tree = self.hierarchy
        assert tree is not None
        plane_of = {node: plane for plane, node in enumerate(self.nodes)}
        parents, family = torch.tensor([tree.parents[node] for node in plane_of]).unique(return_inverse=True)
        self.num_families = len(parents)
        planes = [
            torch.tensor([plane_of[node] for node in tree.path(leaf) if node in plane_of])
            for leaf in range(self.num_classes)
        ]
        # (depth, K): the planes along each leaf's path, padded where the tree is uneven.
        paths = pad_sequence(planes, padding_value=-1)
        self.register_buffer("family", family, persistent=False)
        self.register_buffer("paths", paths.clamp_min(0), persistent=False)
        self.register_buffer("on_path", paths >= 0, persistent=False)

    @property
    def nodes(self) -> list[int]:
        """The nodes that have a sibling. An only child has probability 1, and needs no plane."""
        assert self.hierarchy is not None
        children = Counter(self.hierarchy.parents)
        return [node for node, parent in enumerate(self.hierarchy.parents) if children[parent] > 1]

    def count_planes(self) -> int:
        return len(self.nodes)

    def scores(self, v: Tensor) -> Tensor:
        steps = self._log_steps(v)
        total = v.new_zeros(self.num_classes, v.shape[0])
        for planes, kept in zip(self.paths, self.on_path.to(v.dtype), strict=True):
            total = total + steps.index_select(0, planes) * kept[:, None]
        return total.T

    def row_losses(self, v: Tensor, target: Tensor) -> Tensor:
        if self.temperature != 1:
            return super().row_losses(v, target)
        return -(self._log_steps(v).gather(0, self.paths[:, target]) * self.on_path[:, target]).sum(0)

    def sketch(self) -> Sketch:
        return replace(super().sketch(), surfaces=super().scores, nodes=self.nodes)

    def _log_steps(self, v: Tensor) -> Tensor:
        """(planes, N): each node's log-probability among its siblings."""
        logits = super().scores(v).T.contiguous()
        by_family = logits.new_zeros(self.num_families, v.shape[0])
        peak = by_family.scatter_reduce(
            0, self.family[:, None].expand_as(logits), logits.detach(), "amax", include_self=False
        )
        logits = logits - peak.index_select(0, self.family)
        log_total = by_family.index_add(0, self.family, logits.exp()).log()
        return logits - log_total.index_select(0, self.family)

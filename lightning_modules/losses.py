"""The supervised loss: the head's own, with class weights, label smoothing, and targets that are groups."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from heads import IGNORE_INDEX, Head, Hierarchy, InputError
from lightning_modules import ranks


class HeadLoss(nn.Module):
    """What the task's options add to a head's loss. Its mean over the ranks is that over all their targets.

    Attributes:
        class_weights: (K,), or None if all are 1.
        coarse: Whether a target may be a group's node in the tree.
    """

    class_weights: Tensor | None
    node_weights: Tensor | None

    def __init__(
        self, tree: Hierarchy | None, class_weights: list[float] | None, smoothing: float, level_weight: float
    ) -> None:
        super().__init__()
        self.groups = None if tree is None else GroupLoss(tree)
        has_levels = tree is not None and len(tree.classes) > 1 and len(tree.levels()) > 0
        self.smoothing, self.level_weight, self.coarse = smoothing, level_weight * has_levels, False
        weights = None if class_weights is None else torch.tensor(class_weights)
        self.register_buffer("class_weights", weights, persistent=False)
        self.register_buffer("node_weights", None, persistent=False)

    def expect_coarse_targets(self) -> None:
        """It is told, because looking at each batch's targets would stall a GPU."""
        if self.groups is None:
            raise InputError(
                "The data has coarse labels, but the task has no label tree.\n"
                "Build the task with hierarchy=data.tree."
            )
        self.coarse = True
        if self.class_weights is not None:
            self.node_weights = self.groups.node_weights(self.class_weights)

    def forward(self, head: Head, features: Tensor, target: Tensor, rows: int) -> Tensor:
        """The loss of (N, dim) and (N,). The backward pass recomputes chunks of ``rows``, if N is more."""
        if len(target) <= rows:
            loss = self.of_features(head, features, target)
            return loss if ranks.world_size() == 1 else loss * self.weight(target) / self.mean_weight(target)
        parts = [
            checkpoint(self.of_features, head, chunk, labels, use_reentrant=False) * self.weight(labels)
            for chunk, labels in zip(features.split(rows), target.split(rows), strict=True)
        ]
        return torch.stack(parts).sum() / self.mean_weight(target)

    def of_features(self, head: Head, features: Tensor, target: Tensor) -> Tensor:
        """The mean over these rows alone."""
        own = partial(head.loss, features, ignore_index=IGNORE_INDEX, weight=self.class_weights)
        if self.coarse or self.level_weight or self.smoothing:
            return self.of_log_probs(head, head.log_probs(features), target, own)
        return own(target)

    def of_log_probs(
        self, head: Head, log_probs: Tensor, target: Tensor, own: Callable[[Tensor], Tensor] | None = None
    ) -> Tensor:
        """Classes are learned by the head's ``own`` loss, or by cross-entropy; groups by ``log_probs``."""
        weights, nodes, is_group = self._weights(target), target.clamp_min(0), target >= head.num_classes
        total = weights.sum().clamp_min(1e-12)
        share = weights.to(log_probs.dtype) / total
        if self.groups is not None and self.coarse:
            entropies = self.groups(log_probs, nodes) * share
        else:
            entropies = -log_probs.gather(1, nodes[:, None].long())[:, 0] * share
        loss = cross_entropy = entropies.sum()
        if own is not None:
            of_classes = own(target.masked_fill(is_group, IGNORE_INDEX)) * (share * ~is_group).sum()
            loss = of_classes + (entropies * is_group).sum()
        if self.smoothing:
            # As a correction, it leaves any margin or penalty in the head's own loss as it is.
            spread = -(log_probs if self.class_weights is None else log_probs * self.class_weights).mean(1)
            loss = loss + self.smoothing * ((spread * (weights > 0)).sum() / total - cross_entropy)
        if self.groups is not None and self.level_weight:
            loss = loss + self.level_weight * (self.groups.over_levels(log_probs, nodes) * share).sum()
        return loss

    def weight(self, target: Tensor) -> Tensor:
        """What these targets weigh together."""
        return self._weights(target).sum().float()

    def mean_weight(self, target: Tensor) -> Tensor:
        """The mean of ``weight`` over the ranks."""
        return ranks.stack(self.weight(target)).mean(0).clamp_min(1e-12)

    def _weights(self, target: Tensor) -> Tensor:
        labelled = target != IGNORE_INDEX
        weights = self.node_weights if self.coarse else self.class_weights
        return labelled if weights is None else weights[target * labelled] * labelled


class GroupLoss(nn.Module):
    """``−log Σ p(class)`` over the classes under a node. For a class, that is cross-entropy.

    Attributes:
        ancestors: (levels, nodes): ``Hierarchy.levels``, for the groups too.
    """

    positions: Tensor
    starts: Tensor
    ends: Tensor
    ancestors: Tensor

    def __init__(self, tree: Hierarchy) -> None:
        super().__init__()
        paths = [tree.path(node) for node in range(len(tree.names))]
        starts, ends = tree.spans().tolist()
        depths = range(1, max(map(len, paths)) - 1)
        ancestors = [[path[min(depth, len(path) - 1)] for path in paths] for depth in depths]
        positions = starts[: len(tree.classes)]
        tables = {"positions": positions, "starts": starts, "ends": ends, "ancestors": ancestors}
        for name, table in tables.items():
            self.register_buffer(name, torch.tensor(table, dtype=torch.long), persistent=False)

    def forward(self, log_probs: Tensor, nodes: Tensor) -> Tensor:
        """The loss (N,) of ``log_probs`` (N, K) at ``nodes`` (N,)."""
        inside = (self.positions >= self.starts[nodes, None]) & (self.positions < self.ends[nodes, None])
        # With −inf as the filler, a group whose classes all have probability 0 would get NaN gradients.
        return -torch.where(inside, log_probs, torch.finfo(log_probs.dtype).min).logsumexp(-1)

    def node_weights(self, class_weights: Tensor) -> Tensor:
        """The classes' weights, and then each group's: the harmonic mean of its classes' that are not 0.

        With weights inverse to frequency, that is what a sample of the group weighs on average.
        """
        weights = class_weights.cpu().double()[self.positions.argsort().cpu()]
        terms = torch.stack([weights > 0, torch.where(weights > 0, 1 / weights, 0)])
        running = nn.functional.pad(terms.cumsum(1), (1, 0))
        count, inverses = running[:, self.ends.cpu()] - running[:, self.starts.cpu()]
        groups = torch.where(count > 0, count / inverses, 0)[len(weights) :]
        return torch.cat([class_weights, groups.to(class_weights)])

    def over_levels(self, log_probs: Tensor, nodes: Tensor) -> Tensor:
        """The mean (N,), over the tree's levels, of the loss at each node's ancestor."""
        return torch.stack([self(log_probs, level[nodes]) for level in self.ancestors]).mean(0)

"""The loss of a target that is any node of the label tree: a class, or a group of classes."""

import torch
from torch import Tensor, nn

from heads import Hierarchy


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

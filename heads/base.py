"""What every head is, and what it tells pictures of its geometry."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any, ClassVar, Literal

import torch
from torch import Tensor, nn

from heads._support.errors import InputError
from heads.blocks import block_rows
from heads.geometry.precision import at_least_float32, no_autocast
from heads.geometry.tangent import clip_norm
from heads.hierarchy import Hierarchy
from heads.hierarchy.metric import MOST_TABULATED, TreeMetric
from heads.signatures import check_positive

IGNORE_INDEX = -100


@dataclass(frozen=True)
class Sketch:
    """Where a head's classes lie, and the surfaces that it measures its scores from.

    Attributes:
        prototypes: (K, dim), one row per class.
        kind: What a row is: an ``ideal`` point of the rim, a ``point`` given as a tangent vector, or
            the ``direction`` in which the class's score rises.
        surfaces: Takes unclipped tangent vectors (N, dim) to (N, M). Each column is zero on one surface.
        surface_name: What a caption calls them, in the plural.
        nodes: The node of the tree that each surface belongs to. By default surface k is class k's.
    """

    prototypes: Tensor
    kind: Literal["ideal", "point", "direction"]
    surfaces: Callable[[Tensor], Tensor] | None = None
    surface_name: str = "zero sets of the scores"
    nodes: Sequence[int] | None = None


class Head(nn.Module):
    """The last layer of a model: features (..., dim) to scores (..., num_classes).

    A subclass defines ``scores``, and ``row_losses`` if its loss is not cross-entropy. Both see a
    block of clipped rows in float32 or float64, with autocast off, and treat each row on its own.
    The keyword arguments of its constructor are its options.

    With ``num_classes=1`` a head is a binary classifier: ``P(y = 1)`` is the logistic function of its
    one score, targets are 0 or 1, and ``log_probs`` has two columns.

    Args:
        temperature: Divides the scores in ``log_probs`` and ``loss``.
        decision: What ``predict`` returns: the best score, or the least expected tree distance.
    """

    needs_hierarchy: ClassVar[bool] = False
    supports_binary: ClassVar[bool] = True
    softmax_loss: ClassVar[bool] = True
    """Whether the loss rests on a softmax's cross-entropy, as label smoothing needs."""
    curvature: float | None = None
    clip: float | None = None
    tree_distances: Tensor

    def __init__(
        self,
        dim: int,
        num_classes: int,
        hierarchy: Hierarchy | None = None,
        *,
        temperature: float = 1.0,
        decision: Literal["argmax", "tree"] = "argmax",
    ) -> None:
        super().__init__()
        if num_classes == 1 and not self.supports_binary:
            raise InputError("it has no logistic form. For two classes give num_classes=2.")
        self.dim, self.num_classes, self.hierarchy = dim, num_classes, hierarchy
        self.temperature = check_positive("temperature", temperature)
        self.decision = decision
        if decision == "tree":
            if hierarchy is None or num_classes == 1:
                raise InputError("decision='tree' needs a hierarchy of two classes or more.")
            if num_classes > MOST_TABULATED:
                self.tree_metric = TreeMetric(hierarchy)
            else:
                self.register_buffer("tree_distances", hierarchy.distances().clone(), persistent=False)

    @property
    def is_linear(self) -> bool:
        """Whether the scores are affine in the features, and the loss is just their cross-entropy."""
        return False

    def scores(self, v: Tensor) -> Tensor:
        """(N, dim) to (N, num_classes)."""
        raise NotImplementedError

    def row_losses(self, v: Tensor, target: Tensor) -> Tensor:
        """The loss (N,) of each row of ``v``; every target is a class."""
        logits = self._logits(self.scores(v))
        if logits.is_contiguous():
            return nn.functional.cross_entropy(logits, target, reduction="none")
        # Scores that are stored class by class are normalised where they lie.
        return -logits.T.log_softmax(0).gather(0, target[None])[0]

    def weighted_loss(self, v: Tensor, target: Tensor, share: Tensor) -> Tensor:
        """``Σ share·row_losses`` of unclipped rows. The shares sum to 1, or to 0 if nothing is labelled."""
        rows = block_rows(v, self.num_classes)
        blocks = zip(v.split(rows), target.split(rows), strict=True)
        losses = [self.row_losses(clip_norm(x, self.clip), y) for x, y in blocks]
        return (torch.cat(losses) * share).sum()

    def forward(self, features: Tensor) -> Tensor:
        """Raw scores (..., num_classes), before any temperature, in float32 or better."""
        with no_autocast(features):
            v = self._rows(features)
            # An export must leave the number of rows open.
            parts = [v] if torch.compiler.is_exporting() else v.split(block_rows(v, self.num_classes))
            blocks = [self.scores(clip_norm(x, self.clip)) for x in parts]
        scores = torch.cat(blocks) if len(blocks) > 1 else blocks[0]
        return scores.contiguous().view(*features.shape[:-1], self.num_classes)

    def log_probs(self, features: Tensor) -> Tensor:
        """Normalised log-probabilities (..., num_classes), at the head's temperature."""
        return self._logits(self(features)).log_softmax(-1)

    @torch.no_grad()
    def predict(self, features: Tensor) -> Tensor:
        """The class (...,) that the option ``decision`` chooses."""
        if self.decision == "argmax":
            return self._with_negative_class(self(features)).argmax(-1)
        return self._least_cost(self.log_probs(features))

    @torch.no_grad()
    def predict_given(self, features: Tensor, log_probs: Tensor) -> Tensor:
        """``predict(features)`` for a caller who has their ``log_probs``, without scoring them again.

        A subclass with its own ``predict`` or ``log_probs`` may decide otherwise, so it is asked.
        """
        cls = type(self)
        if cls.predict is not Head.predict or cls.log_probs is not Head.log_probs:
            return self.predict(features)
        return log_probs.argmax(-1) if self.decision == "argmax" else self._least_cost(log_probs)

    def loss(
        self, features: Tensor, target: Tensor, ignore_index: int = IGNORE_INDEX, weight: Tensor | None = None
    ) -> Tensor:
        """The mean loss over the targets that are not ignored.

        With no such target it is zero, and still gives every parameter a gradient, as DDP requires.

        Args:
            features: (..., dim).
            target: (...,) class indices.
            ignore_index: The target of rows that do not count.
            weight: (num_classes,) class weights, as in ``torch.nn.functional.cross_entropy``.
        """
        with no_autocast(features):
            v = self._rows(features)
            self._check_labels(features, target, weight)
            target = target.reshape(-1).long()
            ignored = target == ignore_index
            target = target.masked_fill(ignored, 0)
            self._check_range(target, ignore_index)
            share = v.new_ones(len(v)) if weight is None else weight.to(v)[target]
            share = share.masked_fill(ignored, 0)
            total = share.sum()
            return self.weighted_loss(v, target, share / torch.where(total == 0, 1, total))

    def radius(self, features: Tensor) -> Tensor:
        """The distance (...,) from the origin in the head's geometry, after clipping."""
        length = torch.linalg.vector_norm(self._rows(features), dim=-1).reshape(features.shape[:-1])
        if self.clip is not None:
            length = length.clamp_max(self.clip)
        # The ball's metric at the origin is twice the Euclidean one, at every curvature.
        return length if self.curvature is None else 2 * length

    def sketch(self) -> Sketch:
        """What pictures draw. By default the zero set of each score, and its gradient at the origin."""
        like = next((x for x in chain(self.parameters(), self.buffers()) if x.is_floating_point()), None)
        step = 0.01
        probes = step * torch.eye(self.dim).to(torch.empty(0) if like is None else like)
        return Sketch((self(probes) - self(-probes)).T / (2 * step), "direction", self.scores)

    def extra_repr(self) -> str:
        shown = {key: getattr(self, key) for key in ("dim", "num_classes", "curvature", "clip")}
        return ", ".join(f"{key}={value}" for key, value in shown.items() if value is not None)

    def _rows(self, features: Tensor) -> Tensor:
        if features.shape[-1:] != (self.dim,):
            raise InputError(
                f"Features have shape {tuple(features.shape)}, but the head expects (..., {self.dim}). "
                "Put the channels last."
            )
        return at_least_float32(features.reshape(-1, self.dim))

    def _least_cost(self, log_probs: Tensor) -> Tensor:
        with no_autocast(log_probs):
            if self.num_classes > MOST_TABULATED:
                return self.tree_metric.expected(log_probs.exp()).argmin(-1)
            return (log_probs.exp() @ self.tree_distances.to(log_probs.dtype)).argmin(-1)

    def _with_negative_class(self, scores: Tensor) -> Tensor:
        # The softmax of (0, ξ) is the logistic function of ξ.
        return nn.functional.pad(scores, (1, 0)) if self.num_classes == 1 else scores

    def _logits(self, scores: Tensor) -> Tensor:
        return self._with_negative_class(scores if self.temperature == 1 else scores / self.temperature)

    def _check_labels(self, features: Tensor, target: Tensor, weight: Tensor | None) -> None:
        if target.shape != features.shape[:-1] or target.is_floating_point():
            raise InputError(
                f"Targets must be class indices of shape {tuple(features.shape[:-1])}, "
                f"not {target.dtype} of shape {tuple(target.shape)}."
            )
        classes = max(self.num_classes, 2)
        if weight is not None and weight.shape != (classes,):
            raise InputError(f"Class weights must have shape ({classes},), not {tuple(weight.shape)}.")

    def _check_range(self, target: Tensor, ignore_index: int) -> None:
        # On a GPU the check would stall every step, and the indexing kernels assert the same.
        if target.device.type != "cpu" or len(target) == 0 or torch.compiler.is_compiling():
            return
        classes = max(self.num_classes, 2)
        for extreme in target.aminmax():
            if not 0 <= extreme < classes:
                raise InputError(
                    f"Found the target {int(extreme)}, but the classes are 0 to {classes - 1} "
                    f"and ignore_index is {ignore_index}."
                )


class HyperbolicHead(Head):
    """A head that reads a feature ``v`` as the point ``exp0(v)`` of the Poincaré ball.

    Args:
        curvature: The c > 0 of a space of curvature −c.
        clip: The largest feature norm; longer features are shortened to it.
    """

    curvature: float

    def __init__(self, *args: Any, curvature: float = 1.0, clip: float | None = None, **options: Any) -> None:
        super().__init__(*args, **options)
        self.curvature = check_positive("curvature", curvature)
        self.clip = None if clip is None else check_positive("clip", clip)

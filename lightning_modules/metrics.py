"""Supervised scores, all from one confusion matrix over the whole split."""

from collections import Counter
from collections.abc import Container
from typing import Any

import torch
import torchmetrics
from torch import Tensor

from heads import IGNORE_INDEX, Hierarchy
from heads.hierarchy.metric import MOST_TABULATED, TreeMetric
from lightning_modules import ranks

MAIN_SCORES = ("top1", "miou", "knn_top1")
"""The score that each task is judged by."""
LOWER_IS_BETTER = ("ahc", "ece", "unsure_at_90", "unsure_at_95", "unsure_at_99")
CURVE, STILL_IMPROVING = "held_out_curve", "still_improving"
"""What a run that trains in rounds adds to its scores."""
CALIBRATION_BINS = 15
_UNIT = 2**24
"""Confidences are summed as integers, so that the order of samples and ranks cannot change a score."""


class Confusion(torchmetrics.Metric):
    """Counts of (true, predicted) classes, and of confidence against correctness.

    Past ``MOST_TABULATED`` classes it keeps only the pairs that occur, and its matrix is a sparse tensor.
    The functions below take either kind.
    """

    full_state_update = False
    counts: Tensor
    gaps: Tensor

    def __init__(self, num_classes: int) -> None:
        super().__init__()
        self.num_classes, self.is_sparse = num_classes, num_classes > MOST_TABULATED
        self.add_state(
            "counts", torch.zeros(1 if self.is_sparse else num_classes**2, dtype=torch.long), "sum"
        )
        self.add_state("gaps", torch.zeros(CALIBRATION_BINS, dtype=torch.long), "sum")
        self._occurring: Counter[int] = Counter()

    def update(self, predicted: Tensor, confidence: Tensor, target: Tensor) -> None:
        labelled = target != IGNORE_INDEX
        predicted, confidence, target = predicted[labelled], confidence[labelled], target[labelled]
        cells = target * self.num_classes + predicted
        if self.is_sparse:
            self._occurring.update(cells.tolist())
        else:
            self.counts.index_add_(0, cells, torch.ones_like(target))
        bins = (confidence * CALIBRATION_BINS).long().clamp(0, CALIBRATION_BINS - 1)
        self.gaps.index_add_(0, bins, (confidence * _UNIT).round().long() - (predicted == target) * _UNIT)

    def compute(self) -> tuple[Tensor, Tensor]:
        """The ``(K, K)`` matrix, with a row for each true class, and the expected calibration error."""
        size = self.num_classes
        if self.is_sparse:
            found = ranks.concatenate(list(self._occurring.items()))
            cells, counts = torch.tensor(found, dtype=torch.long).view(-1, 2).T
            matrix = _sparse(cells // size, cells % size, counts, size)
        else:
            matrix = self.counts.view(size, size).cpu()
        return matrix, self.gaps.abs().sum().cpu().double() / _UNIT / matrix.sum()

    def reset(self) -> None:
        super().reset()
        self._occurring.clear()


def main_score(scores: Container[str]) -> str | None:
    """Which of ``scores`` leads. Pretraining without labels has none."""
    return next((name for name in MAIN_SCORES if name in scores), None)


def class_totals(matrix: Tensor) -> Tensor:
    """How often each class is the true one."""
    return matrix.sum(1).to_dense()


def accuracy(matrix: Tensor) -> float:
    return int(_hits(matrix).sum()) / int(matrix.sum())


def iou(matrix: Tensor) -> Tensor:
    """Each class's intersection over union; NaN for one that is neither present nor predicted."""
    hits = _hits(matrix).double()
    return hits / (class_totals(matrix) + class_totals(matrix.t()) - hits)


def mean_iou(matrix: Tensor) -> float:
    return float(iou(matrix).nanmean())


def average_hierarchical_cost(matrix: Tensor, tree: Hierarchy) -> float:
    """Eq. 13 of the horospherical paper: the mean path length from the prediction to the truth."""
    true, predicted, counts = _cells(matrix)
    return int(counts @ TreeMetric(tree).between(true, predicted)) / int(counts.sum())


def merge_classes(matrix: Tensor, groups: Tensor) -> Tensor:
    """The confusion matrix among groups, given the group of each class."""
    names, group = groups.unique(return_inverse=True)
    true, predicted, counts = _cells(matrix)
    merged = _sparse(group[true], group[predicted], counts, len(names))
    return merged if matrix.is_sparse else merged.to_dense()


def most_confused(matrix: Tensor, classes: list[str], most: int = 5) -> list[dict[str, Any]]:
    """The commonest mistakes, by their count, each with its share of the true class's samples."""
    (true, predicted, counts), totals = _cells(matrix), class_totals(matrix)
    counts = counts * (true != predicted)
    order = counts.argsort(descending=True, stable=True)[:most]
    return [
        {"true": classes[i], "predicted": classes[j], "count": count, "share": count / int(totals[i])}
        for i, j, count in zip(
            true[order].tolist(), predicted[order].tolist(), counts[order].tolist(), strict=True
        )
        if count
    ]


def summarize(matrix: Tensor, classes: list[str], tree: Hierarchy | None, dense: bool) -> dict[str, Any]:
    """The scores of a classification, or with ``dense`` of a segmentation. Level 1 is the coarsest."""
    name, score = ("miou", mean_iou) if dense else ("top1", accuracy)
    scores: dict[str, Any] = {name: score(matrix)}
    if dense:
        scores["accuracy"] = accuracy(matrix)
        per_class = zip(classes, iou(matrix), strict=True)
        scores["iou_per_class"] = {
            label: None if value.isnan() else float(value) for label, value in per_class
        }
    if tree is not None:
        scores["ahc"] = average_hierarchical_cost(matrix, tree)
        for level, groups in enumerate(tree.levels(), 1):
            scores[f"{name}_level{level}"] = score(merge_classes(matrix, groups))
    return scores


def _cells(matrix: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The row, the column and the count of each cell that is not 0, row by row."""
    sparse = matrix.to_sparse().coalesce()
    return sparse.indices()[0], sparse.indices()[1], sparse.values()


def _sparse(true: Tensor, predicted: Tensor, counts: Tensor, size: int) -> Tensor:
    """The matrix of these cells. Those that are listed twice add up."""
    cells = torch.stack([true, predicted])
    return torch.sparse_coo_tensor(cells, counts, (size, size), check_invariants=True).coalesce()


def _hits(matrix: Tensor) -> Tensor:
    true, predicted, counts = _cells(matrix)
    return counts.new_zeros(len(matrix)).index_add_(0, true, counts * (true == predicted))

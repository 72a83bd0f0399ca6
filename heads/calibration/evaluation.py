"""How a calibration does on labelled samples: on new ones, or on its own by cross-validation."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from heads._support.errors import InputError
from heads.calibration.conformal import Calibration
from heads.calibration.forms import LOGITS
from heads.calibration.model_scores import Scores
from heads.calibration.paths import Paths, paths_of, probability_of
from heads.calibration.risk import interval, row_weights, samples_needed
from heads.hierarchy import Hierarchy

ACCURACIES = (0.9, 0.95, 0.99)
FOLDS = 5
BINS = 15
KINDS = ("named", "group", "unsure", "wrong")

Outcomes = dict[Any, np.ndarray]
"""For each row its ``class`` and ``confidence``, and its answer under each key ``(accuracy, flat)``."""


def evaluate(
    calibration: Calibration,
    scores: Any,
    labels: Any,
    accuracies: Sequence[float] = ACCURACIES,
    *,
    groups: Any = None,
    predicted: Any = None,
    unknown: bool = False,
) -> dict[str, Any]:
    """The figures of ``calibration`` on samples that it was not fitted on. The arguments are as in ``fit``.

    Returns:
        ``ece``, the expected calibration error of the predicted class's probability in 15 bins, and
        ``answers``. That maps each accuracy for which the calibration has enough samples to:

        - ``right``: the share of answers that are the true class or a group above it;
        - ``right_low``, ``right_high``: its 95% interval;
        - ``unsure``: the share of answers that rule out no class, which count as right;
        - ``right_of_given``: the share of the other answers that are right, or None if there are none;
        - ``levels``: the shares of answers that are a ``class`` and a group of ``level1`` (the widest), ...;
        - ``specificity``: the mean of ``1 − log(classes under the answer) / log(all classes)``;
        - ``flat_specificity``: the same if each answer must be a class or unsure;
        - ``right_per_class``: ``right`` by the name of the true class, for the classes that occur;
        - ``per_class``: for those, how many rows are ``named``, given a ``group``, ``unsure`` and ``wrong``.
    """
    table = calibration.read(scores)
    paths = calibration.paths
    labels = calibration.labels(table, labels, "labels", unknown)
    if not len(labels) or not paths.sizes[labels].all():
        raise InputError("Expected one sample or more, all of the classes that the calibration answers with.")
    accuracies = [accuracy for accuracy in accuracies if samples_needed(accuracy) <= calibration.samples]
    outcomes = _outcomes(calibration, table, predicted, accuracies)
    return _figures(outcomes, labels, table.groups(groups), paths, accuracies)


def cross_validate(
    scores: Any,
    labels: Any,
    tree: Hierarchy | None = None,
    accuracies: Sequence[float] = ACCURACIES,
    *,
    classes: Any = None,
    form: str | None = None,
    groups: Any = None,
    predicted: Any = None,
    unknown: bool = False,
) -> dict[str, Any]:
    """The figures of ``evaluate``, with each fifth of the samples answered by a calibration on the rest."""
    whole = Calibration.fit(
        scores,
        labels,
        tree,
        classes=classes,
        form=form,
        predicted=predicted,
        temperature=1,
        keep=0,
        unknown=unknown,
    )
    table, tree = whole.read(scores), whole.tree
    labels, groups = whole.labels(table, labels, "labels", unknown), table.groups(groups)
    predicted = None if predicted is None else whole.labels(table, predicted, "predicted classes")
    logits = table.read(slice(None), np.arange(table.width))[0]
    if (samples := len(np.unique(groups))) < 2:
        raise InputError(f"Cross-validation needs two samples or more; there are {samples}.")
    accuracies = [accuracy for accuracy in accuracies if samples_to_cross_validate(accuracy) <= samples]
    folds = (np.random.default_rng(0).permutation(samples) % FOLDS)[groups]
    parts = []
    for fold in np.unique(folds):
        held = folds == fold
        start, held_start = (None, None) if predicted is None else (predicted[~held], predicted[held])
        calibration = Calibration.fit(
            logits[~held],
            labels[~held],
            tree,
            groups=groups[~held],
            predicted=start,
            keep=0,
            unknown=unknown,
            form=LOGITS,
            check=False,
        )
        parts.append(_outcomes(calibration, calibration.read(logits[held]), held_start, accuracies))
    order, paths = np.argsort(folds, kind="stable"), paths_of(tree, tuple(range(table.width)))
    return _figures(_joined(parts), labels[order], groups[order], paths, accuracies)


def samples_to_cross_validate(accuracy: float) -> int:
    """The fewest samples that leave enough for ``accuracy`` when one fold is held out."""
    return math.ceil(samples_needed(accuracy) * FOLDS / (FOLDS - 1))


def _outcomes(
    calibration: Calibration, table: Scores, predicted: Any, accuracies: Sequence[float]
) -> Outcomes:
    parts = []
    for _, _, nodes, odds in calibration.climbs(table, predicted):
        part: Outcomes = {"class": nodes[:, 0], "confidence": probability_of(odds[:, 0])}
        for accuracy in accuracies:
            steps = (odds > calibration.threshold(accuracy)).argmax(1)
            part[accuracy, False] = nodes[np.arange(len(nodes)), steps]
            sure = odds[:, 0] > calibration.threshold(accuracy, flat=True)
            part[accuracy, True] = np.where(sure, nodes[:, 0], nodes[:, -1])
        parts.append(part)
    return _joined(parts)


def _joined(parts: Sequence[Outcomes]) -> Outcomes:
    return {key: np.concatenate([part[key] for part in parts]) for key in parts[0]}


def _figures(
    outcomes: Outcomes, labels: np.ndarray, groups: np.ndarray, paths: Paths, accuracies: Iterable[float]
) -> dict[str, Any]:
    tree, weights = paths.tree, row_weights(groups)
    specificity = 1 - np.log(paths.sizes.clip(1)) / np.log(len(paths.classes))
    levels = defaultdict(list, {"class": paths.classes.tolist()})
    forks = [node for node in np.unique(paths.nodes[:, 1:]).tolist() if node != paths.top]
    for depth, node in sorted(((len(tree.path(node)) - 1, node) for node in forks), reverse=True):
        levels[f"level{depth}"].append(node)
    occurring = np.unique(labels[labels < len(tree.classes)]).tolist()

    def mean(values: np.ndarray) -> float:
        return float(np.average(values, weights=weights))

    answers = {}
    for accuracy in accuracies:
        nodes = outcomes[accuracy, False]
        right, given = paths.holds(nodes, labels), nodes != paths.top
        counts = np.zeros((len(tree.names), len(KINDS)), np.int64)
        np.add.at(counts, (labels, np.select([~right, ~given, nodes != labels], [3, 2, 1])), 1)
        low, high = interval(mean(right), len(np.unique(groups)))
        answers[accuracy] = {
            "right": mean(right),
            "right_low": low,
            "right_high": high,
            "unsure": mean(~given),
            "right_of_given": mean(right & given) / mean(given) if given.any() else None,
            "levels": {name: mean(np.isin(nodes, members)) for name, members in levels.items()},
            "specificity": mean(specificity[nodes]),
            "flat_specificity": mean(specificity[outcomes[accuracy, True]]),
            "right_per_class": {
                tree.names[k]: float(counts[k, :3].sum() / counts[k].sum()) for k in occurring
            },
            "per_class": {
                tree.names[k]: dict(zip(KINDS, counts[k].tolist(), strict=True)) for k in occurring
            },
        }
    confidence = outcomes["confidence"].astype(np.float64)
    bins = np.minimum(confidence * BINS, BINS - 1).astype(np.int64)
    gaps = np.bincount(bins, confidence - (outcomes["class"] == labels))
    return {"ece": float(abs(gaps).sum() / len(labels)), "answers": answers}

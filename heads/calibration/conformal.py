"""Split conformal prediction along a label tree.

Goren, Galil and El-Yaniv, Hierarchical Selective Classification (2024).
"""

import base64
import json
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from heads._support.atomic import write
from heads._support.documents import MAX_EXPORT_BYTES, parse_json, read_bytes
from heads._support.errors import InputError
from heads.calibration.agreement import check_agreement
from heads.calibration.forms import LOGITS, Form
from heads.calibration.model_scores import Scores, some_rows
from heads.calibration.paths import (
    TIE,
    Among,
    NodeAnswers,
    Paths,
    classes_among,
    classes_named,
    columns_of,
    flat_tree,
    paths_of,
)
from heads.calibration.risk import check_samples, least_threshold, row_weights
from heads.calibration.temperature import fit_temperature
from heads.hierarchy import Hierarchy
from heads.signatures import check_positive

FORMAT_VERSION = 2
TEMPERATURE_SCORES, TEMPERATURE_ROWS = 2**20, 1000
"""One number needs few samples: the temperature is fitted on that many scores or rows, whichever is more."""
CHECKED_ROWS = 2000
BLUR = 1 / 32
"""The step in log-odds to which ``anonymous`` rounds. It makes about 0.06% more of the answers right."""


@dataclass(eq=False, repr=False)
class Calibration:
    """Turns a model's scores into the most specific answers that are right as often as you ask.

    An answer starts at the predicted class and climbs the tree until its probability is high enough. It is
    right if it is the true class or a group above it. On data drawn like that given to ``fit``, the
    expected share of right answers is at least ``accuracy``. docs/answers.md has the limits.

    Attributes:
        tree: The label tree. For a model without one, its classes "0", "1", ... under one root.
        classes: The labels that it answers among.
        temperature: What the logits are divided by.
        samples: How many samples the promise rests on. A group of rows is one sample.

    Example:
        >>> tree = Hierarchy.from_nested({"animal": ["cat", "dog"], "vehicle": ["car", "bus"]})
        >>> rng = np.random.default_rng(0)
        >>> labels = rng.integers(4, size=1000)
        >>> calibration = Calibration.fit(rng.normal(size=(1000, 4)) + 2 * np.eye(4)[labels], labels, tree)
        >>> answers = calibration.answer([[4, 0, 0, 0], [2, 2, -1, -1], [0, 0, 0, 0]], accuracy=0.95)
        >>> [tree.names[node] for node in answers.node]
        ['cat', 'animal', 'root']
    """

    tree: Hierarchy
    classes: tuple[int, ...]
    temperature: float
    samples: int
    form: Form
    order: list[int] | None
    """The column of each of the tree's classes, if ``fit`` was given their names."""
    numbers: list[int] | None
    """Those names, if they were numbers."""
    takes_predicted: bool
    mistakes: dict[str, np.ndarray]
    """Of each wrong row: its ``weight``, and the log-odds of its ``class`` and highest wrong ``node``."""
    kept: dict[str, np.ndarray]
    """Some rows of ``fit``'s arguments, on which ``among`` and ``protect`` calibrate again."""
    _thresholds: dict[tuple[float, bool], float] = field(default_factory=dict, init=False)
    _floors: dict[tuple[float, int], float] = field(default_factory=dict, init=False)
    _latest_among: "Calibration | None" = field(default=None, init=False)

    @classmethod
    def fit(
        cls,
        scores: Any,
        labels: Any,
        tree: Hierarchy | None = None,
        *,
        classes: Any = None,
        form: str | Form | None = None,
        groups: Any = None,
        predicted: Any = None,
        among: Among | None = None,
        temperature: float | None = None,
        keep: int = 2**22,
        unknown: bool = False,
        check: bool = True,
    ) -> "Calibration":
        """Calibrate on labelled samples that the model was not trained on.

        Args:
            scores: (N, K), as a NumPy array or a tensor.
            labels: (N,) true classes, by name or as their columns from 0 to K − 1.
            tree: Without one, an answer is a class or the root, which is node K.
            classes: The class of each column. By default the columns are in the order of ``tree.classes``.
            form: "logits" (or log-probabilities), "probabilities" or "sigmoid", where that cannot be told.
            groups: (N,) names or numbers that tell which rows belong together, as one image's pixels do.
                Each group then counts as one sample, and the promise is about its share of right answers.
            predicted: (N,) classes at which the answers start, if not at the highest score.
            among: Calibrate for these classes or groups only, on their samples.
            temperature: Use this one instead of fitting one.
            keep: How many scores to keep for a later ``among`` or ``protect``, in randomly chosen whole rows.
            unknown: Allow samples of classes that the model lacks. The label of one is the node of the lowest
                group of ``tree`` that it belongs in, or of the root.
            check: Refuse scores that seem to be in another order, unless ``temperature`` is given.
        """
        table, tree, numbers = _named_scores(scores, tree, classes, form)
        labels = table.classes(
            labels,
            "labels",
            len(tree.names) if unknown else None,
            _named(tree, table.order, numbers, unknown),
        )
        given = {"labels": labels, "groups": table.groups(groups)}
        if predicted is not None:
            given["predicted"] = table.classes(
                predicted, "predicted classes", None, _named(tree, table.order, numbers)
            )
        is_named, classes = classes is not None, classes_among(tree, among)
        paths = paths_of(tree, classes)
        is_used = (paths.sizes == paths_of(tree, classes_among(tree, None)).sizes)[labels]
        truth, used = paths.columns[labels], np.flatnonzero(is_used)
        if not len(known := np.flatnonzero(truth >= 0)):
            raise InputError(f"No calibration sample is of any of the {len(classes)} classes to answer with.")
        if temperature is None:
            rows = some_rows(known, max(TEMPERATURE_SCORES // table.width, TEMPERATURE_ROWS))
            if check:
                check_agreement(
                    table.read(few := some_rows(rows, CHECKED_ROWS), np.arange(table.width))[0],
                    labels[few],
                    tree,
                    is_named,
                )
            temperature = fit_temperature(table.read(rows, paths.classes)[0], truth[rows])
        temperature = check_positive("temperature", temperature)

        weights = np.zeros(table.count)
        weights[used] = row_weights(given["groups"][used])
        found = _mistakes(table, paths, temperature, given.get("predicted"), labels, weights)
        mistakes = dict(
            zip(("node", "class", "weight"), map(np.concatenate, zip(*found, strict=True)), strict=True)
        )
        rows = some_rows(used, int(keep) // table.width)
        kept = {name: values[rows] for name, values in given.items()}
        kept["scores"] = table.read(rows, np.arange(table.width))[0]
        samples = len(np.unique(given["groups"][used]))
        reading = table.form, None if table.order is None else table.order.tolist(), numbers
        return cls(tree, classes, temperature, samples, *reading, "predicted" in given, mistakes, kept)

    @property
    def paths(self) -> Paths:
        return paths_of(self.tree, self.classes)

    def answer(
        self,
        scores: Any,
        accuracy: float = 0.95,
        among: Among | None = None,
        *,
        predicted: Any = None,
        protect: Among | None = None,
    ) -> NodeAnswers:
        """The answers for (N, K) ``scores``, of which a share ``accuracy`` is expected to be right.

        Args:
            among: The names of the classes or groups that can occur. See ``restricted``.
            predicted: As in ``fit``, and needed if it was given there.
            protect: The names of classes, or of their groups, for each of which the promise is to hold too.
        """
        if among is not None:
            return self.restricted(among).answer(scores, accuracy, predicted=predicted, protect=protect)
        threshold, floors, table = self.threshold(accuracy), self.floors(protect, accuracy), self.read(scores)
        return self.paths.answers(table, self._starts(table, predicted), self.temperature, threshold, floors)

    def probabilities(self, scores: Any) -> Any:
        """The calibrated probabilities of the classes, in the columns of the (N, K) ``scores``."""
        table, classes = self.read(scores), self.paths.classes
        result = np.zeros((table.count, table.width), np.float32)
        for rows, logits, _ in table.chunks(classes):
            result[rows, classes] = (torch.from_numpy(logits) / self.temperature).softmax(1).numpy()
        return table.like(result if self.order is None else result[:, np.argsort(self.order)])

    def restricted(self, among: Among) -> "Calibration":
        """The calibration for data that has only the classes in or under ``among``.

        Leaving classes out changes every probability, so it is fitted anew on the kept samples of those.
        """
        classes = classes_among(self.tree, among)
        if classes == self.classes:
            return self
        if not set(classes) <= set(self.classes):
            raise InputError("among has classes that this calibration was fitted without.")
        if self._latest_among is None or self._latest_among.classes != classes:
            if not np.isin(self.kept["labels"], classes).any():
                raise InputError(
                    f"None of the {len(self.kept['labels']):,} samples that the calibration kept is of those "
                    "classes.\nGive among to Calibration.fit, which then uses every sample that has them."
                )
            kept: dict[str, Any] = {**self.kept, "form": LOGITS, "unknown": True, "check": False}
            new = self.fit(tree=self.tree, among=classes, **kept)
            self._latest_among = replace(new, form=self.form, order=self.order, numbers=self.numbers)
        return self._latest_among

    def threshold(self, accuracy: float, flat: bool = False) -> float:
        """The log-odds that an answer must exceed; with ``flat``, if it is either a class or the root."""
        is_whole = len(self.classes) == len(self.tree.classes)
        check_samples(accuracy, self.samples, "" if is_whole else " of the chosen classes")
        if (accuracy, flat) not in self._thresholds:
            odds, weights = self.mistakes["class" if flat else "node"], self.mistakes["weight"]
            self._thresholds[accuracy, flat] = least_threshold(odds, weights, self.samples, accuracy) + TIE
        return self._thresholds[accuracy, flat]

    def floors(self, protect: Among | None, accuracy: float) -> dict[int, float]:
        """For each protected class, the log-probability that a share ``accuracy`` of its samples reach."""
        labels = () if protect is None else classes_named(self.tree, protect, "protect")
        for label in (label for label in labels if (accuracy, label) not in self._floors):
            if label not in self.classes:
                raise InputError(f"protect has {self.tree.names[label]!r}, which among leaves out.")
            rows = np.flatnonzero(self.kept["labels"] == label)
            groups = self.kept["groups"][rows]
            check_samples(accuracy, samples := len(np.unique(groups)), f" of {self.tree.names[label]!r}")
            logits = Scores(self.kept["scores"], LOGITS).read(rows, self.paths.classes)[0]
            doubts = -self.paths.log_probability(logits, label, self.temperature)
            self._floors[accuracy, label] = (
                -least_threshold(doubts, row_weights(groups), samples, accuracy) - TIE
            )
        return {label: self._floors[accuracy, label] for label in labels}

    def anonymous(self) -> "Calibration":
        """With no kept rows, and only a histogram of the mistakes. Its thresholds are rounded up."""
        parts = []
        for name in ("node", "class"):
            edges, bins = np.unique(np.ceil(self.mistakes[name] / BLUR) * BLUR, return_inverse=True)
            part = dict.fromkeys(("node", "class"), np.full(len(edges), -np.inf))
            parts.append(part | {name: edges, "weight": np.bincount(bins, self.mistakes["weight"])})
        mistakes = {name: np.concatenate([part[name] for part in parts]) for name in self.mistakes}
        return replace(self, mistakes=mistakes, kept={name: rows[:0] for name, rows in self.kept.items()})

    def read(self, scores: Any) -> Scores:
        """``scores``, which must have the form of those that were given to ``fit``."""
        table = Scores(scores, self.form, self.order)
        _check_width(table, self.tree)
        return table

    def climbs(
        self, table: Scores, predicted: Any
    ) -> Iterator[tuple[slice, np.ndarray, np.ndarray, np.ndarray]]:
        return self.paths.climbs(table, self._starts(table, predicted), self.temperature)

    def _starts(self, table: Scores, predicted: Any) -> np.ndarray | None:
        if (predicted is not None) != self.takes_predicted:
            raise InputError("Give predicted both when fitting and when answering, or in neither.")
        return None if predicted is None else self.labels(table, predicted, "predicted classes")

    def labels(self, table: Scores, values: Any, name: str, unknown: bool = False) -> np.ndarray:
        """``values``, given as those of ``fit`` were, as nodes of the tree."""
        nodes = len(self.tree.names) if unknown else None
        return table.classes(values, name, nodes, _named(self.tree, self.order, self.numbers, unknown))

    def to_dict(self) -> dict[str, Any]:
        """Plain values, which JSON and a checkpoint can hold."""
        plain = {item.name: getattr(self, item.name) for item in fields(self) if item.init}
        for name in ("mistakes", "kept"):
            plain[name] = {key: _encode(array) for key, array in plain[name].items()}
        plain["form"] = self.form._asdict()
        return {**plain, "tree": self.tree.to_dict(), "classes": list(self.classes), "format": FORMAT_VERSION}

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any]) -> "Calibration":
        """The inverse of ``to_dict``."""
        plain = dict(saved)
        if (version := plain.pop("format")) > FORMAT_VERSION:
            raise InputError(f"The calibration has format {version}, which needs a newer horolab.")
        for name in ("mistakes", "kept"):
            plain[name] = {key: _decode(**array) for key, array in plain[name].items()}
        if version == 1:  # It knew two forms. Its other scores may not have been logits at all.
            kind = "probabilities" if plain.pop("takes_probabilities") else "logits"
            is_signed = kind == "logits" and bool((plain["kept"]["scores"] < 0).any())
            plain |= {
                "form": Form(kind, 0, len(plain["classes"]), is_signed)._asdict(),
                "order": None,
                "numbers": None,
            }
        plain["form"] = Form(**plain["form"])
        plain["tree"], plain["classes"] = Hierarchy.from_dict(plain["tree"]), tuple(plain["classes"])
        return cls(**plain)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a JSON file that holds everything, the tree included."""
        write(Path(path).expanduser(), json.dumps(self.to_dict()))

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Calibration":
        """The calibration that ``save`` wrote."""
        contents = read_bytes(Path(path).expanduser(), MAX_EXPORT_BYTES)
        try:
            return cls.from_dict(parse_json(contents, path))
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            reason = f"\n{error}" * isinstance(error, InputError)
            raise InputError(
                f"{path} is damaged, or is not a file that this horolab's Calibration.save wrote.{reason}"
            ) from error

    def __repr__(self) -> str:
        return f"Calibration({len(self.classes):,} classes, {self.samples:,} samples)"


def _named_scores(
    scores: Any, tree: Hierarchy | None, classes: Any, form: str | Form | None
) -> tuple[Scores, Hierarchy, list[int] | None]:
    """Those arguments of ``fit`` as scores in the tree's order, the tree, and any names that are numbers."""
    table, names = Scores(scores, form), None if classes is None else np.asarray(classes).tolist()
    tree = flat_tree(range(table.width) if names is None else names) if tree is None else tree
    _check_width(table, tree)
    if names is None:
        return table, tree, None
    table.order = np.array(columns_of(tree, names))
    is_numbered = all(str(name).removeprefix("-").isdecimal() for name in names)
    return table, tree, list(map(int, names)) if is_numbered else None


def _named(tree: Hierarchy, order: Any, numbers: list[int] | None, groups: bool = False) -> dict[Any, int]:
    """The node that each name of a label stands for. A class comes before a group of the same name."""
    named: dict[Any, int] = {
        name: node for node, name in reversed(list(enumerate(tree.names if groups else tree.classes)))
    }
    return named | ({numbers[column]: label for label, column in enumerate(order)} if numbers else {})


def _mistakes(
    table: Scores,
    paths: Paths,
    temperature: float,
    predicted: np.ndarray | None,
    labels: np.ndarray,
    weights: np.ndarray,
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    for rows, logits, best in table.chunks(paths.classes):
        start = paths.start(best, None if predicted is None else predicted[rows])
        wrong = np.flatnonzero((paths.classes[start] != labels[rows]) & (weights[rows] > 0))
        odds = paths.log_odds(logits[wrong], best[wrong], start[wrong], temperature)
        first_right = paths.holds(paths.nodes[start[wrong]], labels[rows][wrong, None]).argmax(1)
        yield odds[np.arange(len(wrong)), first_right - 1], odds[:, 0].copy(), weights[rows][wrong]


def _check_width(table: Scores, tree: Hierarchy) -> None:
    if not isinstance(tree, Hierarchy):
        raise InputError(f"The tree is {tree!r:.60}; expected Hierarchy.load(file, classes), or None.")
    if table.width != len(tree.classes):
        raise InputError(
            f"The scores have {table.width} columns; expected one for each of {len(tree.classes)} classes."
        )


def _encode(array: np.ndarray) -> dict[str, Any]:
    """As text, the numbers would be four times as long, and JSON has no infinity."""
    return {
        "dtype": array.dtype.str,
        "shape": list(array.shape),
        "base64": base64.b64encode(array.tobytes()).decode(),
    }


def _decode(**array: Any) -> np.ndarray:
    return np.frombuffer(base64.b64decode(array["base64"]), array["dtype"]).reshape(array["shape"])

"""A model's calibration: fitted on held-out rows, assessed, and kept in the checkpoint."""

import re
import zlib
from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor

from heads import Calibration, Head, Hierarchy, InputError
from heads.calibration import cross_validate, evaluate
from heads.calibration.paths import Among, classes_among
from lightning_modules.answers.held_out import HeldOut
from lightning_modules.checkpoints import read_checkpoint, write_checkpoint
from lightning_modules.metrics import class_totals, most_confused

KEPT_VALUES = 2**21
"""The most features that a checkpoint keeps, to calibrate again for fewer classes or another decision."""
HEADLINE = 0.95
"""The accuracy of the score ``specificity``."""
WORST_CLASSES = 5
_AT = re.compile(r"(right|right_of_given|unsure|class|level\d+|specificity|flat_specificity)_at_(\d+)")
_NOTES = (
    *("calibrated_on", "calibration_is_random", "calibration_samples", "cross_validated"),
    *("worst_classes", "missing_classes", "most_confused"),
)


class Source(NamedTuple):
    """Where calibration samples come from: a phrase, and whether they were drawn from the training data."""

    description: str = "the validation split"
    is_random: bool = False


@dataclass
class Calibrated:
    """A ``Calibration`` with all that it rests on.

    Attributes:
        decision: The head's option of that name, which says where the answers started.
        weights: The model's ``fingerprint``.
        kept: The first of the rows that it was fitted on.
        scores: Its cross-validated figures, as metrics.json holds them.
        flip: The task's option of that name. It holds for that setting alone.
        head: The weights of the head that ``kept`` belongs to, if training has gone on since.
    """

    calibration: Calibration
    source: Source
    decision: str
    weights: int
    kept: HeldOut
    scores: dict[str, Any] = field(default_factory=dict)
    flip: bool = False
    head: dict[str, Tensor] | None = None

    @classmethod
    def fit(
        cls, head: Head, tree: Hierarchy, rows: HeldOut, source: Source, weights: int, flip: bool
    ) -> Self | None:
        """The calibration of ``head`` on these rows, unless its weights have diverged."""
        scored = rows.scored_by(head)
        if not scored["scores"].amax(1).isfinite().all():
            return None
        calibration = Calibration.fit(**scored, tree=tree, keep=0)
        kept = rows.rows(slice(KEPT_VALUES // rows.features.shape[1]))
        calibrated = cls(calibration, source, head.decision, weights, kept, flip=flip)
        calibrated.scores = calibrated._cross_validated(scored, tree)
        return calibrated

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any] | None) -> Self | None:
        if saved is None:
            return None
        calibration, source = Calibration.from_dict(saved["calibration"]), Source(**saved["source"])
        kept = HeldOut(**saved["kept"]).rows(slice(None))  # A copy, since the file may be memory-mapped.
        copied = {"kept": kept, "head": deepcopy(saved["head"])}
        return cls(**saved | copied | {"calibration": calibration, "source": source})

    def to_dict(self, state: Mapping[str, Any]) -> dict[str, Any] | None:
        """Itself as tensors and plain values, unless ``state`` has other weights than it was fitted for."""
        if self.weights != fingerprint(state):
            return None
        plain = {"source": self.source._asdict(), "kept": self.kept._asdict()}
        return {**vars(self), **plain, "calibration": self.calibration.to_dict()}

    def add_to(self, file: Path) -> None:
        """Put it into the checkpoint of its weights, whose other contents stay as they are."""
        checkpoint, mode = read_checkpoint(file), file.stat().st_mode
        if (plain := self.to_dict(checkpoint["state_dict"])) is None:
            raise InputError(f"{file} does not hold the weights that were calibrated. Calibrate it again.")
        write_checkpoint(checkpoint | {"calibration": plain}, file.resolve())
        file.chmod(mode)

    def adapted(self, head: Head, tree: Hierarchy, among: Among | None = None) -> Calibration:
        """The calibration, fitted anew on the kept rows if the classes, the tree or the decision differ."""
        own, classes = self.calibration, classes_among(tree, among)
        if (tree, classes, head.decision) == (own.tree, own.classes, self.decision):
            return own
        if self.head is not None:
            (head := deepcopy(head)).load_state_dict(self.head)
        return Calibration.fit(**self.kept.scored_by(head), tree=tree, among=classes, keep=0)

    def assess(self, head: Head, tree: Hierarchy, rows: HeldOut, matrix: Tensor) -> dict[str, Any]:
        """What it does on these rows, of a split with this confusion matrix. Its own are cross-validated."""
        calibration, classes = self.adapted(head, tree), list(tree.classes)
        if not self._rests_on(rows):
            scores = self._flattened(evaluate(calibration, **rows.scored_by(head)), rows.labels, False)
        elif calibration is self.calibration:
            scores = self.scores
        else:
            scores = self._cross_validated(rows.scored_by(head), tree)
        missing = [classes[label] for label, count in enumerate(class_totals(matrix).tolist()) if not count]
        return scores | {"missing_classes": missing, "most_confused": most_confused(matrix, classes)}

    def confidences(self, classes: tuple[int, ...]) -> list[float]:
        """The head's own confidence in each of the kept images or scans that has one of ``classes``."""
        rows = self.kept.rows(torch.isin(self.kept.labels, torch.tensor(classes)))
        return list(dict(zip(rows.samples.tolist(), rows.confidence.tolist(), strict=True)).values())

    def _rests_on(self, rows: HeldOut) -> bool:
        """Whether these are its own rows, allowing for another device or precision."""
        ours, theirs = self.kept, rows.rows(slice(len(self.kept.keys)))
        if not (ours.keys.equal(theirs.keys) and ours.labels.equal(theirs.labels)):
            return False
        return bool((ours.features - theirs.features).norm() <= 0.05 * ours.features.norm())

    def _cross_validated(self, scored: dict[str, Any], tree: Hierarchy) -> dict[str, Any]:
        figures = cross_validate(**scored, tree=tree) if self.calibration.samples > 1 else {"answers": {}}
        return self._flattened(figures, scored["labels"], True)

    def _flattened(self, figures: dict[str, Any], labels: Tensor, cross_validated: bool) -> dict[str, Any]:
        """With one number under each key, such as ``unsure_at_95``, which reports and sweeps can go by."""
        scores = dict(figures)
        answers = scores.pop("answers")
        if headline := answers.get(HEADLINE):
            scores["specificity"] = headline["specificity"]
            scores["worst_classes"] = _worst(headline["right_per_class"], labels, self.calibration.tree)
        for accuracy, found in answers.items():
            for name, value in (found | found["levels"]).items():
                if not isinstance(value, dict):
                    scores[f"{name}_at_{100 * accuracy:.0f}"] = value
        return scores | {
            "calibrated_on": self.source.description,
            "calibration_is_random": self.source.is_random,
            "calibration_samples": self.calibration.samples,
            "cross_validated": cross_validated,
        }


def figures_by_accuracy(scores: Mapping[str, Any]) -> dict[float, dict[str, Any]]:
    """A run's scores such as ``unsure_at_95`` as ``{0.95: {"unsure": ...}}``."""
    figures: dict[float, dict[str, Any]] = {}
    for name, value in scores.items():
        if found := _AT.fullmatch(name):
            figures.setdefault(int(found[2]) / 100, {})[found[1]] = value
    return figures


def levels_in(figures: Mapping[float, Mapping[str, Any]]) -> dict[str, str]:
    """The shares of answers in ``figures_by_accuracy``, from the classes to the root, with their titles."""
    groups = [name for name in next(iter(figures.values())) if name.startswith("level")]
    return {"class": "class", **{name: f"level {name[5:]}" for name in groups}, "unsure": "(unsure)"}


def is_about_answers(name: str) -> bool:
    """Whether this key of a run's scores describes its calibration, other than as a headline figure."""
    return name in _NOTES or bool(_AT.fullmatch(name))


def fingerprint(state: Mapping[str, Any]) -> int:
    """A checksum of some values of each tensor: any training changes it, and no change of device does."""
    checksum = 0
    for values in (state[name].flatten() for name in sorted(state) if isinstance(state[name], Tensor)):
        some = values[:: max(len(values) // 1021, 1)].detach().to("cpu", torch.float32)
        checksum = zlib.crc32(some.numpy().tobytes(), checksum)
    return checksum


def _worst(right: dict[str, float], labels: Tensor, tree: Hierarchy) -> list[dict[str, Any]]:
    """The classes whose answers are right least often, and less often than promised."""
    counts = dict(zip(tree.classes, labels.bincount().tolist(), strict=False))
    below = sorted(
        (name for name in right if right[name] < HEADLINE), key=lambda name: (right[name], -counts[name])
    )
    return [{"class": name, "right": right[name], "count": counts[name]} for name in below[:WORST_CLASSES]]

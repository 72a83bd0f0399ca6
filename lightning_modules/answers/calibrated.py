"""A supervised model's calibration: fitted on held-out rows, assessed, and kept in the checkpoint."""

import re
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import torch
from torch import Tensor

from heads import Calibration, Hierarchy, InputError
from heads.calibration import cross_validate, evaluate
from heads.calibration.paths import Among, classes_among, flat_tree
from lightning_modules.answers.held_out import HeldOut
from lightning_modules.checkpoints import read_checkpoint, write_checkpoint
from lightning_modules.metrics import class_totals, most_confused

if TYPE_CHECKING:
    from lightning_modules.supervised import Supervised

KEY = "calibration"
"""Where a checkpoint holds the calibration. It may be None or, in early releases, absent."""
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

    description: str
    is_random: bool = False

    @classmethod
    def of(cls, data: Any) -> "Source":
        """The validation split of a DataModule, which may be None or any of Lightning's."""
        description = getattr(data, "validation_source", "the validation split")
        return cls(description, getattr(data, "validation_is_random", False))


@dataclass
class Calibrated:
    """A ``Calibration`` with all that it rests on.

    Attributes:
        decision: The head's option of that name, which says where the answers started.
        weights: The model's ``fingerprint``.
        kept: The first of the rows that it was fitted on.
        scores: Its cross-validated figures, as metrics.json holds them.
        flip: The task's option of that name. It holds for that setting alone.
    """

    calibration: Calibration
    source: Source
    decision: str
    weights: int
    kept: HeldOut
    scores: dict[str, Any] = field(default_factory=dict)
    flip: bool = False

    @classmethod
    def on(cls, held_out: HeldOut, task: "Supervised", source: Source) -> "Calibrated | None":
        """The calibration of ``task`` on these rows, unless its weights have diverged."""
        arguments = _arguments(task, held_out)
        if not arguments["scores"].amax(1).isfinite().all():
            return None
        calibration = Calibration.fit(**arguments, tree=answer_tree(task), keep=0)
        kept = held_out.rows(slice(KEPT_VALUES // held_out.features.shape[1]))
        weights = fingerprint(task.state_dict())
        calibrated = cls(calibration, source, task.head.decision, weights, kept, flip=task.uses_flip)
        calibrated.scores = calibrated._cross_validated(task, held_out)
        return calibrated

    @classmethod
    def saved_in(cls, checkpoint: Mapping[str, Any]) -> "Calibrated | None":
        if (saved := checkpoint.get(KEY)) is None:
            return None
        calibration, source = Calibration.from_dict(saved["calibration"]), Source(**saved["source"])
        kept = HeldOut(**saved["kept"]).rows(slice(None))  # A copy, since the file may be memory-mapped.
        return cls(**saved | {"calibration": calibration, "source": source, "kept": kept})

    def describing(self, state: Mapping[str, Any]) -> dict[str, Any] | None:
        """Itself as tensors and plain values, unless ``state`` has other weights than it was fitted for."""
        if self.weights != fingerprint(state):
            return None
        plain = {"source": self.source._asdict(), "kept": self.kept._asdict()}
        return {**vars(self), **plain, "calibration": self.calibration.to_dict()}

    def add_to(self, file: Path) -> None:
        """Put it into the checkpoint of its weights, whose other contents stay as they are."""
        checkpoint = read_checkpoint(file)
        if (plain := self.describing(checkpoint["state_dict"])) is None:
            raise InputError(f"{file} does not hold the weights that were calibrated. Calibrate it again.")
        mode = file.stat().st_mode
        write_checkpoint(checkpoint | {KEY: plain}, file.resolve())
        file.chmod(mode)

    def adapted(self, task: "Supervised", among: Among | None) -> Calibration:
        """The calibration, fitted anew on the kept rows if the classes, the tree or the decision differ."""
        tree = answer_tree(task)
        classes = classes_among(tree, among)
        if (tree, classes, task.head.decision) == (
            self.calibration.tree,
            self.calibration.classes,
            self.decision,
        ):
            return self.calibration
        return Calibration.fit(**_arguments(task, self.kept), tree=tree, among=classes, keep=0)

    def assess(self, task: "Supervised", held_out: HeldOut, matrix: Tensor) -> dict[str, Any]:
        """What it does on these rows, of a split with this confusion matrix. Its own are cross-validated."""
        calibration = self.adapted(task, None)
        if not self._rests_on(held_out):
            scores = self._flattened(evaluate(calibration, **_arguments(task, held_out)), held_out, False)
        else:
            scores = self.scores if calibration is self.calibration else self._cross_validated(task, held_out)
        totals = class_totals(matrix).tolist()
        missing = [name for name, count in zip(task.classes, totals, strict=True) if not count]
        return scores | {"missing_classes": missing, "most_confused": most_confused(matrix, task.classes)}

    def confidences(self, classes: tuple[int, ...]) -> list[float]:
        """The head's own confidence in each of the kept images or scans that has one of ``classes``."""
        rows = torch.isin(self.kept.labels, torch.tensor(classes))
        by_sample = dict(
            zip(self.kept.samples[rows].tolist(), self.kept.confidence[rows].tolist(), strict=True)
        )
        return list(by_sample.values())

    def _rests_on(self, held_out: HeldOut) -> bool:
        """Whether these are its own rows, allowing for another device or precision."""
        ours, theirs = self.kept, held_out.rows(slice(len(self.kept.keys)))
        if not (ours.keys.equal(theirs.keys) and ours.labels.equal(theirs.labels)):
            return False
        return bool((ours.features - theirs.features).norm() <= 0.05 * ours.features.norm())

    def _cross_validated(self, task: "Supervised", held_out: HeldOut) -> dict[str, Any]:
        if self.calibration.samples < 2:
            return self._flattened({"answers": {}}, held_out, True)
        return self._flattened(
            cross_validate(**_arguments(task, held_out), tree=answer_tree(task)), held_out, True
        )

    def _flattened(self, figures: dict[str, Any], held_out: HeldOut, cross_validated: bool) -> dict[str, Any]:
        """With one number under each key, such as ``unsure_at_95``, which reports and sweeps can go by."""
        scores, answers = dict(figures), figures["answers"]
        del scores["answers"]
        if HEADLINE in answers:
            scores["specificity"] = answers[HEADLINE]["specificity"]
            scores["worst_classes"] = _worst(
                answers[HEADLINE]["right_per_class"], held_out, self.calibration.tree
            )
        for accuracy, found in answers.items():
            shares = {
                name: value
                for name, value in (found | found["levels"]).items()
                if not isinstance(value, dict)
            }
            scores |= {f"{name}_at_{100 * accuracy:.0f}": value for name, value in shares.items()}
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


def answer_tree(task: "Supervised") -> Hierarchy:
    """The task's label tree or, if it has none, its classes under one root."""
    return task.tree or flat_tree(task.classes)


def fingerprint(state: Mapping[str, Any]) -> int:
    """A checksum of some values of each tensor: any training changes it, and no change of device does."""
    checksum = 0
    for values in (state[name].flatten() for name in sorted(state) if isinstance(state[name], Tensor)):
        some = values[:: max(len(values) // 1021, 1)].detach().to("cpu", torch.float32)
        checksum = zlib.crc32(some.numpy().tobytes(), checksum)
    return checksum


@torch.no_grad()
def _arguments(task: "Supervised", rows: HeldOut) -> dict[str, Any]:
    """``rows`` as the arguments of ``Calibration.fit``."""
    scores, predicted = torch.empty(len(rows.labels), max(len(task.classes), 2), dtype=torch.float32), []
    rest = scores
    for chunk, log_probs in task.log_prob_chunks(rows.features.to(task.device).type(task.dtype)):
        rest[: len(chunk)], rest = log_probs, rest[len(chunk) :]
        predicted.append(task.head.predict_given(chunk, log_probs).cpu())
    return {
        "scores": scores,
        "labels": rows.labels,
        "groups": rows.samples,
        "predicted": torch.cat(predicted),
    }


def _worst(right: dict[str, float], held_out: HeldOut, tree: Hierarchy) -> list[dict[str, Any]]:
    """The classes whose answers are right least often, and less often than promised."""
    counts = dict(zip(tree.classes, held_out.labels.bincount().tolist(), strict=False))
    below = sorted(
        (name for name in right if right[name] < HEADLINE), key=lambda name: (right[name], -counts[name])
    )
    return [{"class": name, "right": right[name], "count": counts[name]} for name in below[:WORST_CLASSES]]

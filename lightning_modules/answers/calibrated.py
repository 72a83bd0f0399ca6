"""A model's calibration: fitted on held-out rows, assessed, and kept in the checkpoint."""

import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from heads import Calibration, Head, Hierarchy, InputError
from heads._support.task_data import Source
from heads.calibration import cross_validate, evaluate
from heads.calibration.paths import Among, classes_among
from lightning_modules.answers.decisions import largest_logits
from lightning_modules.answers.evidence import SUFFIX, Evidence
from lightning_modules.answers.figures import flattened, is_about_answers
from lightning_modules.answers.held_out import HeldOut
from lightning_modules.checkpoints import read_checkpoint, write_checkpoint
from lightning_modules.metrics import class_totals, most_confused

MOST_QUANTILES = 101


@dataclass
class Calibrated:
    """A ``Calibration`` with all that it rests on. Only ``evidence`` holds anything of a single sample.

    Attributes:
        decision: The head's option of that name, which says where the answers started.
        weights: The model's ``fingerprint``.
        mark: That of ``evidence``, by which its file is known.
        usual: Evenly spaced quantiles of the largest logit, over the rows of the model's own classes.
        scores: Its cross-validated figures, as metrics.json holds them.
        flip: The task's option of that name. It holds for that setting alone.
        met_unknown: Whether some rows were of classes that the model lacks.
    """

    calibration: Calibration
    source: Source
    decision: str
    weights: int
    mark: int
    evidence: Evidence | None
    usual: list[float]
    scores: dict[str, Any] = field(default_factory=dict)
    flip: bool = False
    met_unknown: bool = False

    @classmethod
    def fit(
        cls, head: Head, tree: Hierarchy, rows: HeldOut, source: Source, weights: int, flip: bool
    ) -> Self | None:
        """The calibration of ``head`` on these rows, unless its weights have diverged."""
        scored = rows.scored_by(head)
        if not scored["scores"].amax(1).isfinite().all():
            return None
        calibration, evidence = (
            Calibration.fit(**scored, tree=tree, keep=0, check=False).anonymous(),
            Evidence.of(rows, head),
        )
        logits = largest_logits(head, rows.on(head)[rows.labels < head.num_classes]).cpu().numpy()
        usual = np.quantile(logits, np.linspace(0, 1, min(len(logits) // 5 + 2, MOST_QUANTILES)))
        rounded, mark = (
            [float(f"{logit:.3g}") for logit in usual],
            fingerprint(evidence.rows._asdict() | evidence.head),
        )
        calibrated = cls(calibration, source, head.decision, weights, mark, evidence, rounded, flip=flip)
        calibrated.met_unknown = bool((rows.labels >= head.num_classes).any())
        calibrated.scores = calibrated._cross_validated(scored, tree)
        return calibrated

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any] | None) -> Self | None:
        if saved is None:
            return None
        calibration, source = Calibration.from_dict(saved["calibration"]), Source(**saved["source"])
        evidence = saved["evidence"] and Evidence.from_dict(saved["evidence"])
        parts: dict[str, Any] = {"calibration": calibration, "source": source, "evidence": evidence}
        return cls(**{**saved, **parts})

    def to_dict(self, state: Mapping[str, Any]) -> dict[str, Any] | None:
        """Itself as plain values, unless ``state`` has other weights than it was fitted for."""
        if self.weights != fingerprint(state):
            return None
        plain = {"source": self.source._asdict(), "calibration": self.calibration.to_dict()}
        return vars(self) | plain | {"evidence": None}

    def carry_to(self, weights: int) -> None:
        """Let it stand for a model that has trained on, for which it is only an estimate."""
        self.weights, self.source = weights, self.source._replace(is_estimate=True)
        self.scores = self.scores | {"calibration_is_estimate": True}

    def find_evidence(self, checkpoint: Path) -> None:
        self.evidence = self.evidence or Evidence.beside(checkpoint, self.mark)

    def save_evidence(self, checkpoint: Path) -> None:
        if self.evidence:
            self.evidence.save(checkpoint, self.mark)

    def add_to(self, file: Path) -> None:
        """Put it into the checkpoint of its weights, whose other contents stay as they are."""
        checkpoint, mode = read_checkpoint(file), file.stat().st_mode
        if (plain := self.to_dict(checkpoint["state_dict"])) is None:
            raise InputError(f"{file} does not hold the weights that were calibrated. Calibrate it again.")
        if stage := checkpoint["final_stage"]:  # What `validate` prints where nothing is held out any more.
            others: dict[str, Any] = {"missing_classes": [], "most_confused": []}
            others |= {name: value for name, value in stage["scores"].items() if not is_about_answers(name)}
            stage["scores"] = others | {
                name: value for name, value in self.scores.items() if is_about_answers(name)
            }
        write_checkpoint(checkpoint | {"calibration": plain}, file.resolve())
        file.chmod(mode)
        self.save_evidence(file)

    def adapted(
        self, head: Head, tree: Hierarchy, among: Among | None = None, protects: bool = False
    ) -> Calibration:
        """The calibration, fitted anew on the evidence if the classes, the tree or the decision differ.

        Args:
            protects: Whether it must keep the rows that ``protect`` needs.
        """
        own, classes = self.calibration, classes_among(tree, among)
        is_same = (tree, classes, head.decision) == (own.tree, own.classes, self.decision)
        if is_same and not protects:
            return own
        if self.evidence is None:
            raise InputError(
                "among, protect, and another decision or tree need the samples that the model was calibrated "
                f"on.\nThey are in the run's last{SUFFIX}, which is not beside this checkpoint. "
                "`horolab calibrate` makes one from labelled data."
            )
        scored = self.evidence.scored_by(head)
        if tree != own.tree:  # Its groups are other nodes.
            scored["labels"] = scored["labels"].where(
                scored["labels"] < len(tree.classes), tree.parents.index(-1)
            )
        new = Calibration.fit(
            **scored, tree=tree, among=classes, keep=scored["scores"].numel() * protects, check=False
        )
        return replace(own, kept=new.kept) if is_same else new

    def assess(self, head: Head, tree: Hierarchy, rows: HeldOut, matrix: Tensor) -> dict[str, Any]:
        """What it does on these rows, of a split with this confusion matrix. Its own are cross-validated."""
        calibration, classes = self.adapted(head, tree), list(tree.classes)
        # Without the evidence, as many samples may be its own, and cross-validation is honest either way.
        is_own = (
            self.evidence.begins(rows) if self.evidence else len(rows.samples.unique()) == calibration.samples
        )
        if not is_own:
            scores = self._described(evaluate(calibration, **rows.scored_by(head)), False)
        elif calibration is self.calibration and self.evidence:
            scores = self.scores
        else:
            scores = self._cross_validated(rows.scored_by(head), tree)
        missing = [classes[label] for label, count in enumerate(class_totals(matrix).tolist()) if not count]
        return scores | {"missing_classes": missing, "most_confused": most_confused(matrix, classes)}

    def _cross_validated(self, scored: dict[str, Any], tree: Hierarchy) -> dict[str, Any]:
        figures = cross_validate(**scored, tree=tree) if self.calibration.samples > 1 else {"answers": {}}
        return self._described(figures, True)

    def _described(self, figures: dict[str, Any], cross_validated: bool) -> dict[str, Any]:
        return flattened(figures) | {
            "calibrated_on": self.source.description,
            "calibration_is_random": self.source.is_random,
            "calibration_is_estimate": self.source.is_estimate,
            "calibration_samples": self.calibration.samples,
            "calibration_unit": self.source.unit,
            "cross_validated": cross_validated,
        }


def fingerprint(state: Mapping[str, Any]) -> int:
    """A checksum of some values of each tensor: any training changes it, and no change of device does."""
    checksum = 0
    for values in (state[name].flatten() for name in sorted(state) if isinstance(state[name], Tensor)):
        some = values[:: max(len(values) // 1021, 1)].detach().to("cpu", torch.float32)
        checksum = zlib.crc32(some.numpy().tobytes(), checksum)
    return checksum

"""Answers along a label tree that are right as often as promised, from any model's scores."""

from heads.calibration.conformal import Calibration
from heads.calibration.evaluation import ACCURACIES, cross_validate, evaluate
from heads.calibration.paths import NodeAnswers
from heads.calibration.risk import samples_needed

__all__ = ["ACCURACIES", "Calibration", "NodeAnswers", "cross_validate", "evaluate", "samples_needed"]

"""Noticing, without labels, that the input is not like the data that a model was calibrated on."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import torch

from lightning_modules.answers.calibrated import Calibrated
from lightning_modules.answers.decisions import Answering

FEWEST = 20
"""Images or scans, on either side. Fewer say little about a user's data, however odd they are."""
LEAST_AUROC, SIGNIFICANCE = 0.6, 1e-3


def unfamiliarity(known: Sequence[float], new: Sequence[float]) -> float | None:
    """The chance that a ``known`` confidence exceeds a ``new`` one, if it is clearly and well above half."""
    if min(len(known), len(new)) < FEWEST:
        return None
    from scipy.stats import mannwhitneyu  # Slow to import.

    test = mannwhitneyu(known, new, alternative="greater")
    auroc = float(test.statistic) / len(known) / len(new)
    return auroc if auroc >= LEAST_AUROC and test.pvalue < SIGNIFICANCE else None


class Familiarity:
    """Compares the head's confidence in each input with that in the calibration samples, if there are any."""

    def __init__(self, answering: Answering | None, calibrated: Calibrated | None) -> None:
        self._known: list[float] = []
        self._new: list[float] = []
        self._chunks: list[torch.Tensor] = []
        if answering and answering.calibration and calibrated:
            self._known, self._source = calibrated.confidences(answering.allowed), calibrated.source
            answering.on_confidence = self._chunks.append

    def note(self, samples: int) -> None:
        """After the answers for a batch: one row for each of its ``samples``, or all rows of one."""
        if sum(map(len, self._chunks)):
            self._new += torch.cat(self._chunks).view(samples, -1).mean(1).tolist()
        self._chunks.clear()

    @contextmanager
    def checked(self) -> Iterator[None]:
        """Around some batches, after which it warns if they were unfamiliar."""
        self._new.clear()
        self._chunks.clear()
        yield
        if auroc := unfamiliarity(self._known, self._new):
            logging.getLogger("horolab").warning(
                f"This input is clearly less familiar to the model than {self._source.description}, on which "
                f"it was calibrated (AUROC {auroc:.2f}; 0.5 is alike).\nExpect more wrong answers than the "
                "probabilities and --accuracy promise. Label some data like this, and run "
                "`horolab calibrate RUN --data.root DIR` on it."
            )

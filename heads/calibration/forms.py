"""What a model's numbers are: logits, probabilities or sigmoids. It is told once, and then held to."""

import math
from typing import NamedTuple

import numpy as np

from heads._support.errors import InputError, unknown

KINDS = ("logits", "probabilities", "sigmoid")
SCALES = (1, 100, 255)
"""What probabilities add up to: as they are, in percent, and as bytes."""
LARGEST_LOGIT = 30
"""Scores from 0 to more than this could as well be percentages."""
ASK = "Say which they are, with form='logits', 'probabilities' or 'sigmoid'."


class Form(NamedTuple):
    """The ``kind`` of scores. Probabilities may have any scale, and a zero for all but the top few.

    Attributes:
        least, most: The limits on the sum of a row of probabilities.
        is_signed: Whether logits had negative values, so that rows which look like shares cannot be logits.
    """

    kind: str = "logits"
    least: float = 0.0
    most: float = 0.0
    is_signed: bool = False

    @classmethod
    def of(cls, rows: np.ndarray, kind: "str | Form | None") -> "Form":
        """That of some ``rows``, which tell the ``kind`` unless it is given."""
        if isinstance(kind, Form) or not len(rows := rows[~np.isnan(rows).any(1)]):
            return kind if isinstance(kind, Form) else LOGITS
        if (kind := kind or _kind_of(rows)) not in KINDS:
            raise unknown("form", kind, KINDS)
        if kind != "probabilities":
            return cls(kind, is_signed=bool(rows.min() < 0))
        sums = rows.sum(1, dtype=np.float64)
        least, most = float(sums.min()), float(sums.max())
        slack = max(0.02 * most, 2 * (most - least))
        return cls(kind, least - slack, most + min(slack, 0.5 * most))

    def check_whole(self, rows: np.ndarray) -> None:
        """Refuse first ``rows`` that could each have this form, but clearly are shares of another."""
        if not rows.size or not rows.min() >= 0 or rows.min() == rows.max():
            return
        sums, is_rounded = rows.sum(1), (abs(1e3 * rows - (1e3 * rows).round()) < 1e-3).all()
        is_whole = any((abs(sums / scale - 1) < (0.025 if is_rounded else 1e-5)).all() for scale in SCALES)
        # A few logits can lie between 0 and 1 by chance.
        is_unit = rows.max() <= 1 and (rows.size >= 16 or (rows == 0).sum() >= 2)
        if (self.is_signed and (is_whole or is_unit)) or (
            self.kind == "sigmoid" and is_whole and rows.size >= 16 and not is_rounded
        ):
            raise self._mismatch("these scores are probabilities")

    def logits(self, rows: np.ndarray) -> np.ndarray:
        """Rows of this form as logits, which is without a copy if they are."""
        if self.kind == "logits" or not len(rows):
            return rows
        if rows.min() < 0 or (self.kind == "sigmoid" and rows.max() > 1):
            raise self._mismatch(f"these scores go from {rows.min():g} to {rows.max():g}")
        if self.kind == "sigmoid":
            rows = rows.clip(1e-30, 1 - 2**-24)
            return np.log(rows) - np.log1p(-rows)
        if len(odd := (sums := rows.sum(1))[(sums < self.least) | (sums > self.most)]):
            usual = f"{max(self.least, 0):.3g} to {self.most:.3g}"
            raise self._mismatch(f"a row of these scores adds up to {odd[0]:.3g}, not {usual}")
        with np.errstate(divide="ignore"):
            return np.log(rows)

    def _mismatch(self, found: str) -> InputError:
        return InputError(
            f"The calibration was fitted on {self.kind}, but {found}.\nGive all scores in one form."
        )


LOGITS = Form()
"""Logits that nothing is asked of."""


def _kind_of(rows: np.ndarray) -> str:
    if not 0 <= rows.min() <= rows.max() < math.inf:
        return "logits"
    # Rounding makes zeros, and so does keeping the top few. Either moves the sum.
    sums, has_zeros = rows.sum(1), (rows == 0).any(1).mean() > 0.5
    slack = 0.2 if has_zeros else 0.02 + 0.005 * math.sqrt(rows.shape[1])
    for scale in SCALES:
        if abs(sums.max() / scale - 1) <= slack and np.median(sums) >= scale * (0.2 if has_zeros else 0.98):
            return "probabilities"
    if 1 < rows.max() <= LARGEST_LOGIT:
        return "logits"
    raise InputError(
        f"The scores go from {rows.min():.3g} to {rows.max():.3g}, and a row's do not add up to 1, so "
        f"they could be logits or each class's own sigmoid.\n{ASK}"
    )

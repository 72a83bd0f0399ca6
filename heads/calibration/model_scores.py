"""A model's scores and the labels that go with them, checked and read a few rows at a time."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from heads._support.errors import InputError

CHUNK = 2**18
"""Scores that are read at a time. They stay in the CPU's cache from one operation to the next."""


class Scores:
    """(N, K) scores of any float type and device, as float32 logits on the CPU. Nothing is copied whole.

    Args:
        probabilities: Whether the values are probabilities, which are read as their logarithms.
            By default they are if the first rows are distributions, but for rounding.
    """

    def __init__(self, values: Any, probabilities: bool | None = None) -> None:
        self.values = values.detach() if isinstance(values, Tensor) else _numbers(values, "scores")
        if self.values.ndim != 2 or self.values.shape[1] < 2:
            raise InputError(
                f"The scores have shape {tuple(self.values.shape)}; expected (samples, classes), with two "
                "classes or more.\nFor pixels or points, give one row for each, and their images as groups."
            )
        self.count, self.width = map(int, self.values.shape)
        first = self._float32(slice(0, 64))
        in_range = bool(((first >= 0) & (first < 1.01)).all())
        whole = int((abs(first.sum(1) - 1) < 0.015).sum()) if in_range else -1
        self.probabilities = 2 * whole >= len(first) if probabilities is None else probabilities
        # A few logits can add up to 1 by chance.
        certain = whole == len(first) and first.size >= 8
        if (self.probabilities and not in_range) or (certain and not self.probabilities):
            fitted, found = ("logits", "probabilities") if certain else ("probabilities", "logits")
            raise InputError(
                f"The calibration was fitted on {fitted}, but these scores are {found}.\n"
                "Give both in the same form."
            )

    def read(self, rows: slice | np.ndarray, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The logits of ``rows`` in ``columns``, perhaps as a view, and each row's best of those columns."""
        block = self._float32(rows)
        if len(columns) < self.width:
            block = block.take(columns, 1)
        if self.probabilities:
            with np.errstate(divide="ignore", invalid="ignore"):
                block = np.log(block)
        best = block.argmax(1)  # It stops at a NaN, so no other pass has to look for one.
        top = block[np.arange(len(block)), best]
        if len(columns) < self.width:  # A row that rules out all of these says nothing about them.
            block[top == -np.inf] = top[top == -np.inf] = 0
        if len(bad := np.flatnonzero(~np.isfinite(top))):
            found = "only impossible classes" if top[bad[0]] < 0 else f"the logit {top[bad[0]]}"
            raise InputError(
                f"Row {np.arange(self.count)[rows][bad[0]]} of the scores has {found}.\n"
                "Expected finite numbers, with -inf at most for some of the classes."
            )
        return block, best

    def chunks(self, columns: np.ndarray) -> Iterator[tuple[slice, np.ndarray, np.ndarray]]:
        """``read`` of all rows, a few at a time, each time with their place."""
        step = max(CHUNK // self.width, 1)
        for start in range(0, self.count, step):
            rows = slice(start, start + step)
            yield rows, *self.read(rows, columns)

    def column(self, values: Any, name: str) -> np.ndarray:
        """``values`` as an array with one entry for each row."""
        array = values.detach().cpu().numpy() if isinstance(values, Tensor) else np.asarray(values)
        if array.shape != (self.count,):
            raise InputError(
                f"The {name} have shape {array.shape}; expected ({self.count},), one for each row of scores."
            )
        return array

    def classes(self, values: Any, name: str, nodes: int | None = None) -> np.ndarray:
        """``values`` as the index of a class for each row, or as that of one of so many ``nodes``."""
        array, count = self.column(values, name), nodes or self.width
        if array.size and array.dtype.kind not in "iub":
            raise InputError(
                f"The {name} are {array.dtype}, such as {array.tolist()[0]!r}; expected integers that "
                "index the columns of the scores."
            )
        if len(bad := np.flatnonzero((array < 0) | (array >= count))):
            raise InputError(
                f"Row {bad[0]} of the {name} is {array[bad[0]]}, but the classes are 0 to {count - 1}.\n"
                "Leave out the rows that have no class."
            )
        return array.astype(np.int64)

    def groups(self, values: Any) -> np.ndarray:
        """Each row's group as a number from 0. Without ``values`` each row is its own."""
        if values is None:
            return np.arange(self.count)
        return np.unique(self.column(values, "groups"), return_inverse=True)[1]

    def like(self, result: np.ndarray) -> Any:
        """``result`` as a tensor on the scores' device, if they are a tensor."""
        return torch.from_numpy(result).to(self.values.device) if isinstance(self.values, Tensor) else result

    def _float32(self, rows: slice | np.ndarray) -> np.ndarray:
        block = self.values[rows]
        if isinstance(block, Tensor):
            block = block.to("cpu", torch.float32).numpy()
        return np.require(block, np.float32, ["C_CONTIGUOUS", "WRITEABLE", "ENSUREARRAY"])


def some_rows(rows: np.ndarray, most: int) -> np.ndarray:
    """At most ``most`` of ``rows``: a random choice that is the same each time, in their order."""
    if len(rows) <= most:
        return rows
    return rows[np.sort(np.random.default_rng(0).choice(len(rows), most, replace=False))]


def _numbers(values: Any, name: str) -> np.ndarray:
    try:
        array = np.asarray(values)
    except (ValueError, TypeError, RuntimeError) as error:  # The last two are from lists of tensors.
        raise InputError(f"The {name} are not one array of numbers: {error}") from error
    if array.dtype.kind not in "fiu":
        raise InputError(f"The {name} are {array.dtype}; expected a NumPy array or a tensor of numbers.")
    return array

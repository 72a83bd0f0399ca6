"""A model's scores and the labels that go with them, checked and read a few rows at a time."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from heads._support.errors import InputError, unknown
from heads.calibration.forms import Form

CHUNK = 2**18
"""Scores that are read at a time. They stay in the CPU's cache from one operation to the next."""
TELLING = 2**20
"""The scores from which their form is told."""


class Scores:
    """(N, K) scores of any float type and device, as float32 logits on the CPU. Nothing is copied whole.

    Args:
        form: Their ``Form``, or its kind. By default some rows tell it.
        order: The column of each class, if they are not in the classes' order.
    """

    def __init__(self, values: Any, form: Form | str | None = None, order: Any = None) -> None:
        self.values = values.detach() if isinstance(values, Tensor) else _numbers(values, "scores")
        if self.values.ndim != 2 or self.values.shape[1] < 2:
            advice = "For pixels or points, give one row for each, and their images as groups."
            if self.values.ndim == 1 or self.values.shape[1:] == (1,):
                advice = (
                    "For two classes give two columns: 1 − p and p for a probability, or 0 and z for a logit."
                )
            raise InputError(
                f"The scores have shape {tuple(self.values.shape)}; expected (samples, classes).\n{advice}"
            )
        self.count, self.width = map(int, self.values.shape)
        self.order = None if order is None else np.asarray(order)
        if isinstance(form, Form):
            form.check_whole(self._float32(slice(0, 64)))
            self.form = form
        else:
            self.form = Form.of(
                self._float32(some_rows(np.arange(self.count), TELLING // self.width + 1)), form
            )

    def read(self, rows: slice | np.ndarray, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The logits of ``rows`` in ``columns``, perhaps as a view, and each row's best of those columns."""
        block = self.form.logits(self._float32(rows))
        if self.order is not None or len(columns) < self.width:
            block = block.take(columns if self.order is None else self.order[columns], 1)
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

    def classes(
        self, values: Any, name: str, nodes: int | None = None, named: Mapping[Any, int] | None = None
    ) -> np.ndarray:
        """``values`` as the index of a class for each row, or as that of one of so many ``nodes``.

        Args:
            named: The index that each name stands for. Numbers that are not names index the columns.
        """
        array, count, named = self.column(values, name), nodes or self.width, named or {}
        if array.size and (array.dtype.kind not in "iub" or any(isinstance(key, int) for key in named)):
            found, places = np.unique(
                array.astype(str) if array.dtype.kind in "OS" else array, return_inverse=True
            )
            for value in (value for value in found.tolist() if value not in named):
                raise unknown(f"class among the {name}:", value, map(str, named))
            return np.array([named[value] for value in found.tolist()], np.int64)[places]
        if len(bad := np.flatnonzero((array < 0) | (array >= count))):
            from_one = array.min() > 0 and array.max() == count
            raise InputError(
                f"Row {bad[0]} of the {name} is {array[bad[0]]}, but the classes are 0 to {count - 1}.\n"
                + (
                    "They seem to count from 1: subtract 1 from all."
                    if from_one
                    else "Each must index its column. Leave out only the rows that have no class."
                )
            )
        array = array.astype(np.int64)
        return array if self.order is None else np.r_[self.order.argsort(), self.width : count][array]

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

"""The table between the numbers in files of labels, which are masks or those of scans, and the classes."""

from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from pathlib import Path
from typing import Literal

import numpy as np

from heads import IGNORE_INDEX
from heads._support.errors import InputError, some

UNKNOWN = -1
VOID = 255
LARGEST_ID = 2**16 - 1
HUGE = 2**24
"""The pixels past which a mask is never held as int64 at once."""
Encoding = Literal["values", "colours"]


class LabelTable:
    """Class ``k`` is called ``classes[k]``, and is written as ``values[k]``.

    Args:
        void: The values of pixels or points that are neither trained on nor scored.
        advice: What to tell a user whose file holds any other value.
        colours: The value that each colour stands for, if the classes have colours.
        numbered: Whether the values were stated, and not just counted.
        class_of_id: The class of each value that is read, or None for void, if these are not those written.

    Attributes:
        encoding: Whether masks are read by their ``values`` or by the ``colours`` that a viewer shows.
            With None it is by their values, once their palettes are found to agree.
        rgb: Whether the masks are stored as RGB, so that predicted ones are too.
    """

    def __init__(
        self,
        classes: Iterable[str],
        values: Iterable[int],
        void: Iterable[int],
        advice: str,
        colours: Mapping[tuple[int, ...], int] | None = None,
        numbered: bool = True,
        class_of_id: Mapping[int, str | None] | None = None,
    ) -> None:
        self.classes, self.values, self.void, self.advice = list(classes), list(values), list(void), advice
        self.colours, self.numbered = dict(colours or {}), numbered
        self.encoding: Encoding | None = None
        self.rgb = False
        # Two more entries: one for all that is out of range, and one for -1, which marks an unlabelled point.
        self._targets = np.full(LARGEST_ID + 3, UNKNOWN, np.int64)
        self._targets[[*self.void, -1]] = IGNORE_INDEX
        if class_of_id is None:
            self._targets[self.values] = range(len(self.values))
        else:
            labels = {None: IGNORE_INDEX} | {name: label for label, name in enumerate(self.classes)}
            self._targets[list(class_of_id)] = [labels[name] for name in class_of_id.values()]

    def __repr__(self) -> str:
        return f"LabelTable({self.values}, {self.void}, {self.colours}, {self.encoding})"

    @property
    def palette(self) -> list[list[int]] | None:
        """The colour of each class, if each has its own."""
        colours = {value: list(colour) for colour, value in self.colours.items()}
        return [colours[value] for value in self.values] if colours.keys() >= set(self.values) else None

    def relabelled(self, targets: Sequence[int], count: int) -> "LabelTable":
        """The table in which label ``k`` has ``targets[k]``. Those from 0 below ``count`` are its classes."""
        table, kept = copy(self), [label for label, target in enumerate(targets) if 0 <= target < count]
        table.classes, table.values = [self.classes[k] for k in kept], [self.values[k] for k in kept]
        table.void = [*self.void, *sorted(set(self.values).difference(table.values))]
        table._targets = np.where(self._targets < 0, self._targets, np.take(targets, self._targets.clip(0)))
        return table

    def targets(self, mask: np.ndarray) -> np.ndarray:
        """A checked mask's class indices, with ``IGNORE_INDEX`` for void. A ``HUGE`` mask's are int16."""
        if mask.size > HUGE and self._targets.max() < 2**15:
            return self._targets.astype(np.int16)[mask]  # `take` would first widen the mask.
        return self._targets.take(mask)

    def checked_targets(self, ids: np.ndarray, path: Path) -> np.ndarray:
        """The ``targets`` of any int64 values from the file ``path``, which is refused for an unknown one."""
        targets = self._targets[ids.clip(-2, LARGEST_ID + 1)]
        if strange := np.unique(ids[targets == UNKNOWN]).tolist():
            raise InputError(f"{path} holds unknown labels: {some(strange, 10)}.\n{self.advice}")
        return targets

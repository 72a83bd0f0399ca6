"""Choosing one option, such as the learning rate, on held-out training data."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

from heads._support.errors import InputError


@dataclass(frozen=True)
class Tuning:
    """A climb along ``values`` from their middle, until both neighbours of the best have been tried.

    Args:
        option: The dotted option to choose.
        values: Its candidates, in order.
        holdout: The share of the training split that scores them.
        score: The key of metrics.json to go by. By default the task's main score.
        steps: The most steps of each try. By default it is as long as the runs.
        highest: The highest value to try under that limit: a rate that wins a short try can break a long run.
    """

    option: str = "model.optimizer.lr_scale"
    values: list[float] = field(default_factory=lambda: [2.0**power for power in range(-6, 7)])
    holdout: float = 0.2
    score: str | None = None
    steps: int | None = None
    highest: float = math.inf

    def __post_init__(self) -> None:
        if len(self.values) < 2 or self.values != sorted(set(self.values)):
            raise InputError(f"tune.values must be two or more rising numbers, not {self.values}.")
        if self.steps is not None and self.steps < 1:
            raise InputError(f"tune.steps is {self.steps}; it must be at least 1.")
        if not self.highest >= self.values[len(self.values) // 2]:
            raise InputError(f"tune.highest is {self.highest}; it must be at least the middle of the values.")

    def choose(self, merit: Callable[[float], float]) -> float:
        """The value of the highest ``merit``, which is −inf for a diverged run. Ties go to the middle."""
        around = middle = len(self.values) // 2
        merits: dict[int, float] = {}
        while untried := [n for n in (around, around - 1, around + 1) if self._is_open(n, merits)]:
            merits |= {place: merit(self.values[place]) for place in untried}
            best = max(merits, key=lambda place: (merits[place], -abs(place - middle)))
            # Rates that are far too high all diverge, or all collapse to chance: then go on downwards.
            around = min(merits) if len(set(merits.values())) == 1 else best
        if merits[best] == -math.inf:
            raise InputError(f"Training diverged with every {self.option} down to {self.values[0]:g}.")
        return self.values[best]

    def _is_open(self, place: int, merits: dict[int, float]) -> bool:
        is_allowed = 0 <= place < len(self.values) and not (self.steps and self.values[place] > self.highest)
        return is_allowed and place not in merits

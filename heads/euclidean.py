"""The flat baselines."""

import math
from typing import Any

import torch
from torch import Tensor, nn

from heads.base import Head, Sketch
from heads.geometry.tangent import unit
from heads.prototypes import place
from heads.registry import register


def _start(head: Head, rows: Tensor, init: str | None) -> nn.Parameter:
    """The random ``rows``, or those that ``init`` places. Either way their mean square length is 1/3."""
    if init is not None:
        rows = (place(init, head.num_classes, head.dim, head.hierarchy) / math.sqrt(3)).to(rows)
    return nn.Parameter(rows)


@register("euclidean")
class Euclidean(Head):
    """A linear layer.

    Args:
        bias: Learn a bias for each class.
        init: Where the rows of the weight start, as for ``horosphere``. By default they are random.
    """

    def __init__(self, *args: Any, bias: bool = True, init: str | None = None, **options: Any) -> None:
        super().__init__(*args, **options)
        layer = nn.Linear(self.dim, self.num_classes, bias=bias)
        self.weight, self.bias = _start(self, layer.weight.data, init), layer.bias

    @property
    def is_linear(self) -> bool:
        return type(self) is Euclidean and self.num_classes > 1  # A subclass may have changed either.

    def scores(self, v: Tensor) -> Tensor:
        bias = None if self.bias is None else self.bias.to(v.dtype)
        return nn.functional.linear(v, self.weight.to(v.dtype), bias)

    def sketch(self) -> Sketch:
        return Sketch(self.weight, "direction", self.scores, "hyperplanes")


@register("cosine", temperature=0.1)
class Cosine(Head):
    """Cosine similarity to learned prototypes; MSN in pretraining.

    Args:
        init: Where the prototypes start, as for ``horosphere``. By default they are random.
    """

    def __init__(self, *args: Any, init: str | None = None, **options: Any) -> None:
        super().__init__(*args, **options)
        bound = 1 / math.sqrt(self.dim)
        self.prototypes = _start(self, torch.empty(self.num_classes, self.dim).uniform_(-bound, bound), init)

    def scores(self, v: Tensor) -> Tensor:
        return nn.functional.linear(unit(v), unit(self.prototypes.to(v.dtype)))

    def sketch(self) -> Sketch:
        return Sketch(self.prototypes, "direction")

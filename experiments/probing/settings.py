"""The options of a probe."""

import logging
import math
from dataclasses import dataclass
from typing import Any, Literal

from experiments.config.options import listed
from experiments.probing.data import ProbeData
from heads._support.errors import InputError, unknown

USUAL_PROTOCOLS = ("knn", "linear", "low_shot")
PROTOCOLS = (*USUAL_PROTOCOLS, "geometry")
PAPER_HEADS = ("euclidean", "poincare_mlr")


@dataclass(frozen=True)
class Settings:
    """What to measure, and on which images.

    Args:
        data: The labelled images.
        protocols: knn, linear, low_shot or geometry, or a list such as [knn,geometry]. By default the
            first three.
        head: The head of the linear and low-shot probes, or a list of heads. By default the linear
            probes are euclidean and poincare_mlr, and low-shot is logistic regression alone.
        head_options: The head's options, such as `curvature`.
        seed: Draws the low-shot splits, the heads' first weights, the order of batches and the images
            whose geometry is measured.
        untrained: Probe random weights of the same architecture and seed instead, as the baseline.
        augment: Train the linear probes on random resized crops and flips, as MSN does on ImageNet.
            The encoder then runs in every epoch.
        lr: The heads' learning rate. By default each head's own, found on training images.
        epochs: The length of a head's training.
        batch_size: Images in one of its steps. By default 1,024, and for the linear probes at most a
            tenth of the training images.
        shots: Labelled images per class, or a list of such numbers. By default 1 and 5, unless
            fraction or subsets is given.
        fraction: The labelled share of each class, such as 0.01.
        subsets: A file that lists the labelled images, one name per line, or a list of such splits.
        splits: How many times the shots and the fraction are drawn.
        accelerator: Where to compute. By default a GPU, if there is one.
    """

    data: ProbeData = ProbeData()  # noqa: RUF009 (frozen)
    protocols: str | list[str] | None = None
    head: str | list[str] | None = None
    head_options: dict[str, Any] | None = None
    seed: int = 0
    untrained: bool = False
    augment: bool = False
    lr: float | None = None
    epochs: int = 100
    batch_size: int | None = None
    shots: int | list[int] | None = None
    fraction: float | None = None
    subsets: str | list[str] | None = None
    splits: int = 3
    accelerator: Literal["auto", "cpu"] = "auto"

    def __post_init__(self) -> None:
        for protocol in listed(self.protocols):
            if protocol not in PROTOCOLS:
                raise unknown("protocol", protocol, PROTOCOLS)
        for option, least in {"epochs": 1, "batch_size": 2, "shots": 1, "splits": 1, "seed": 0}.items():
            for value in listed(getattr(self, option)):
                if value < least:
                    raise InputError(f"--{option} is {value}; it must be at least {least}.")
        if self.lr is not None and not 0 < self.lr < math.inf:
            raise InputError(f"--lr is {self.lr}; it must be above 0.")
        if self.fraction is not None and not 0 < self.fraction <= 1:
            raise InputError(f"--fraction is {self.fraction}; it must be above 0 and at most 1: 1% is 0.01.")
        self._warn_of_idle_options()

    def _warn_of_idle_options(self) -> None:
        trains = self.linear_heads or self.low_shot_heads
        draws = self.runs("low_shot") and (self.shots or self.fraction or not self.subsets)
        is_random = trains or draws or self.untrained or self.runs("geometry")
        for options, are_read, needed in (
            ("augment", self.runs("linear"), "the linear protocol"),
            (
                "head head_options lr epochs batch_size",
                trains,
                "the linear protocol, or low_shot with --head",
            ),
            ("shots fraction subsets", self.runs("low_shot"), "the low_shot protocol"),
            ("splits", draws, "the low_shot protocol with shots or a fraction"),
            ("seed", is_random, "anything that is drawn at random"),
        ):
            for option in options.split():
                if not are_read and getattr(self, option) != getattr(Settings, option):
                    logging.getLogger("horolab").warning(f"--{option} has no effect without {needed}.")

    def runs(self, protocol: str) -> bool:
        return protocol in (listed(self.protocols) or USUAL_PROTOCOLS)

    @property
    def linear_heads(self) -> list[str]:
        return (listed(self.head) or list(PAPER_HEADS)) if self.runs("linear") else []

    @property
    def low_shot_heads(self) -> list[str]:
        return listed(self.head) if self.runs("low_shot") else []

"""What a task reads of its DataModule. It lives here because neither's package may import the other."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple


class Source(NamedTuple):
    """What a calibration rests on.

    Attributes:
        description: Where the samples come from. A checkpoint keeps it, so it names no file and no path.
        is_random: Whether they were drawn one by one from the training data, whose near copies they may be.
        is_estimate: Whether they were made harder than new data, or were then trained on.
        unit: What counts as one sample, in the plural.
    """

    description: str = "the validation split"
    is_random: bool = False
    is_estimate: bool = False
    unit: str = "samples"


class TaskData:
    """The base by which a task knows our DataModules from any other of Lightning's."""

    classes: list[str]
    preprocessing: dict[str, Any]
    seed: int
    coarse_labels: Mapping[int, str] = {}
    """The labels that name a group, by its node in ``tree``. Only ``split("train")`` has them as targets."""
    validation_source: str = "the validation split"
    """Where the validation samples come from, as a phrase such as "the folder val/"."""
    validation_is_random: bool = False
    test_split: str = "val"

    def counted(self, splits: Sequence[str]) -> tuple[Source, list[str] | None]:
        """The ``Source`` of ``val`` and, if some samples of ``splits`` count as one, each one's group."""
        return Source(self.validation_source, self.validation_is_random), None

    @cached_property
    def tree(self) -> dict[str, Any] | None:
        raise NotImplementedError

    @cached_property
    def loss_weights(self) -> list[float] | None:
        raise NotImplementedError

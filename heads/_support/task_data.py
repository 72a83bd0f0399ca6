"""What a task reads of its DataModule. It lives here because neither's package may import the other."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any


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
    """Whether they were drawn one by one from the training data, so that near copies lie on both sides."""

    @cached_property
    def tree(self) -> dict[str, Any] | None:
        raise NotImplementedError

    @cached_property
    def loss_weights(self) -> list[float] | None:
        raise NotImplementedError

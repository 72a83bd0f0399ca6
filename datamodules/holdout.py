"""Seeded draws of the samples that training does not see."""

import hashlib
import os
from collections import defaultdict
from collections.abc import Hashable, Sequence

from heads.errors import InputError


def hold_out(names: Sequence[str], fraction: float, seed: int) -> set[str]:
    """That ``fraction`` of ``names``, but never all of them, and never none of two or more.

    The draw ranks names by a seeded hash, so it is the same on every machine, and adding images
    moves few of the others across the split.
    """
    check_fraction("val_fraction", fraction)
    ranked = sorted(names, key=lambda name: hashlib.sha256(os.fsencode(f"{seed}/{name}")).digest())
    return set(ranked[: min(max(round(fraction * len(names)), 1), len(names) - 1)])


def divide(
    names: Sequence[str], fraction: float, labels: Sequence[Hashable] | None = None
) -> dict[str, list[int]]:
    """The rows of a training split that stay ``train`` and that become ``val``, class by class."""
    groups = defaultdict(list)
    for name, label in zip(names, labels or [None] * len(names), strict=True):
        groups[label].append(name)
    held = {name for group in groups.values() for name in hold_out(group, fraction, seed=0)}
    if not held:
        raise InputError(
            f"data.holdout is {fraction}, but nothing can be held out of {len(names)} training samples: "
            f"it takes two{' of a class' if labels else ''}.\nAdd samples, or leave data.holdout out."
        )
    return {
        "train": [row for row, name in enumerate(names) if name not in held],
        "val": [row for row, name in enumerate(names) if name in held],
    }


def check_fraction(option: str, fraction: float) -> None:
    if not 0 < fraction < 1:
        raise InputError(f"data.{option} is {fraction}; it must lie between 0 and 1, such as 0.2.")

"""Seeded draws of the samples that training does not see: one by one, or as whole groups."""

import hashlib
import os
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from typing import Any

from datamodules.inventory import Item
from heads._support.errors import InputError, some

LEARNED = "(learned before)"
"""The cluster of the samples that a run's starting weights were trained on, which is never held out."""
_SHARES = {0.1: "tenth", 0.2: "fifth", 0.25: "quarter", 0.33: "third", 0.5: "half"}


def draw_splits(
    items: Sequence[Item],
    val_fraction: float | None,
    seed: int = 0,
    holdout: float | None = None,
    group_by: str | Mapping[str, str] | None = None,
    coarse: Collection[str] = (),
    calibration: float | None = None,
    added: Collection[str] = (),
) -> list[Item]:
    """The list with its validation split drawn from ``train``, class by class, and with the groups used.

    Args:
        val_fraction: The share to draw, or None for data that has a validation split.
        holdout: A further share, which takes the place of the validation split.
        group_by: As for ``find_groups``.
        coarse: As for ``divide``.
        calibration: A last share, which is held out only until the model is calibrated.
        added: The files that take no part in any draw. They leave ``train`` only along with their group.
    """
    drawn, extra = list(items), [row for row, item in enumerate(items) if item.file in added]
    if group_by and extra:
        names, classes = [items[row].file for row in extra], [items[row].label for row in extra]
        for row, group in zip(extra, _found_groups(names, group_by, classes), strict=True):
            drawn[row] = drawn[row]._replace(group=group)

    def draw(
        fraction: float, seed: int, ranked_as: Callable[[list[str]], list[str]], into: str = "val"
    ) -> None:
        rows = [row for row, item in enumerate(drawn) if item.split == "train" and item.file not in added]
        files, labels = [drawn[row].file for row in rows], [drawn[row].label for row in rows]
        groups = find_groups(files, group_by, labels)
        parts = divide(ranked_as(files), fraction, labels, groups, seed, coarse)
        splits = dict.fromkeys(parts["train"], "train") | dict.fromkeys(parts["val"], into)
        unscored = "unused" if into == "val" else into
        drawn[:] = (item._replace(split="unused") if item.split == into else item for item in drawn)
        for place, row in enumerate(rows):
            group = groups[place] if groups else drawn[row].group
            drawn[row] = drawn[row]._replace(split=splits.get(place, unscored), group=group)
        held = {groups[place] for place in parts["val"]} if groups else set()
        for row in extra:
            if drawn[row].split == "train" and drawn[row].group in held:
                drawn[row] = drawn[row]._replace(split=unscored)

    if val_fraction is not None:
        # Names count from the class folder, so that the draw does not depend on where that folder is.
        draw(val_fraction, seed, below_shared_folder)
    if holdout is not None:
        draw(holdout, 0, list)
    if calibration is not None:
        draw(calibration, seed, below_shared_folder, "calibration")
    return drawn


def unseen_calibration(items: Sequence[Item], digests: Sequence[str], trained: Collection[str]) -> list[Item]:
    """The list without those calibration samples that are, or are copies of, samples that were trained on.

    If that leaves fewer than half of their classes, the rest could not speak for the model, and go too.

    Args:
        digests: Of the first items, which are all that can be trained on.
    """
    seen = {*trained, *(digest for digest, i in zip(digests, items, strict=False) if i.split == "train")}
    drawn = [row for row, item in enumerate(items) if item.split == "calibration"]
    kept = {row for row in drawn if digests[row] not in seen}
    classes = {item.label for item in items if item.split == "calibration" or item.group == LEARNED}
    if 2 * len({items[row].label for row in kept}) < len(classes):
        kept = set()
    back = set(drawn) - kept
    return [item._replace(split="train") if row in back else item for row, item in enumerate(items)]


def hold_out(names: Sequence[str], fraction: float, seed: int) -> set[str]:
    """That ``fraction`` of ``names``, but never all of them, and never none of two or more.

    The draw ranks names by a seeded hash, so it is the same on every machine, and adding images
    moves few of the others across the split.
    """
    return set(_ranked(names, seed)[: min(max(round(fraction * len(names)), 1), len(names) - 1)])


def _hold_out_groups(
    groups: Sequence[str],
    labels: Sequence[Hashable],
    fraction: float,
    seed: int,
    coarse: Collection[Hashable],
) -> set[str]:
    """Whole groups with about that ``fraction`` of each class, and never with all of a class.

    ``groups`` and ``labels`` have one entry per sample. A group may have samples of several classes.
    The ``coarse`` labels are no classes, and do not count.
    """
    members = defaultdict[str, dict[Hashable, int]](dict)
    for (group, label), count in Counter(zip(groups, labels, strict=True)).items():
        if label not in coarse and group != LEARNED:
            members[group][label] = count
    sizes, taken, held = Counter(labels), Counter[Hashable](), set()

    def take(group: str) -> None:
        if all(taken[label] + count < sizes[label] for label, count in members[group].items()):
            held.add(group)
            taken.update(members[group])

    ranked = _ranked(members, seed)
    for group in ranked:
        # What the group adds to the sum over classes of (taken - wanted)² / size.
        if sum(n * ((2 * taken[c] + n) / sizes[c] - 2 * fraction) for c, n in members[group].items()) < 0:
            take(group)
    # A class whose groups are all too large gives its smallest one.
    for group in sorted(ranked, key=lambda group: sum(members[group].values())):
        if not any(taken[label] for label in members[group]):
            take(group)
    return held


def divide(
    names: Sequence[str],
    fraction: float,
    labels: Sequence[Hashable] | None = None,
    groups: Sequence[str] | None = None,
    seed: int = 0,
    coarse: Collection[Hashable] = (),
) -> dict[str, list[int]]:
    """The rows of a training split that stay ``train`` and that become ``val``, class by class.

    Args:
        groups: Each sample's group, as ``find_groups`` gives it. No group lies on both sides.
        coarse: The labels that cannot be scored. Their samples are trained on, unless their group is
            held out, and then they are on neither side.
    """
    check_fraction("val_fraction", fraction)
    classes = labels or [None] * len(names)
    if groups is None:
        by_class = defaultdict(list)
        for name, label in zip(names, classes, strict=True):
            by_class[label].append(name)
        scored = (members for label, members in by_class.items() if label not in coarse)
        held = {name for members in scored for name in hold_out(members, fraction, seed)}
        if not held:
            raise InputError(
                f"A share of {fraction} is to be held out, but there are only {len(names)} training samples: "
                f"it takes two{' of a class' if labels else ''}.\nAdd samples, or leave data.holdout out."
            )
    elif not (held := _hold_out_groups(groups, classes, fraction, seed, coarse)):
        raise InputError(
            f"None of the groups that data.group_by finds ({some(dict.fromkeys(groups))}) can be held out, "
            f"since each has all the training samples{' of some class' if labels else ''}.\n"
            "Choose smaller groups, or leave data.group_by out."
        )
    is_held = list(map(held.__contains__, names if groups is None else groups))
    return {
        "train": [row for row, out in enumerate(is_held) if not out],
        "val": [row for row, out in enumerate(is_held) if out and classes[row] not in coarse],
    }


def find_groups(
    names: Sequence[str], group_by: str | Mapping[str, str] | None, labels: Sequence[Hashable] | None = None
) -> list[str] | None:
    r"""The group of each file, as ``data.group_by`` asks: by ``folder``, or by a regular expression.

    Args:
        names: The files' paths, with / between folders.
        group_by: That option, or each file's group where it is known.
        labels: Their classes. With these, a class's own folder is not taken for a group.

    Example:
        >>> find_groups(["cat/ann/1.jpg", "cat/bob/2.jpg", "dog/ann/3.jpg"], "folder", labels=[0, 0, 1])
        ['ann', 'bob', 'ann']
        >>> find_groups(["cat/cam7_001.jpg", "dog/cam12_001.jpg"], r"cam(\d+)")
        ['7', '12']
    """
    if group_by is None:
        return None
    groups = _found_groups(names, group_by, labels)
    if lacking := [name for name, group in zip(names, groups, strict=True) if not group]:
        if not isinstance(group_by, str):
            raise InputError(f"The column that data.group_by names is empty for {some(lacking)}. Fill it in.")
        cause = (
            "lie in no subfolder of their own" if group_by == "folder" else "have names that do not match it"
        )
        raise InputError(
            f"data.group_by is '{group_by}', but {len(lacking):,} of {len(names):,} files {cause}: "
            f"{some(lacking)}.\nIt takes 'folder', a column of the table of labels, 'similar', or a regular "
            "expression such as '^[^_]+', which is the name up to its first underscore."
        )
    return groups


def named_groups(
    names: Sequence[str], group_by: str | Mapping[str, str] | None, labels: Sequence[Hashable] | None = None
) -> list[str]:
    """The groups that count as one sample each, or blanks. Clusters of look-alikes are too wide for that."""
    groups = (
        _found_groups(names, group_by, labels) if group_by not in (None, "similar") else [""] * len(names)
    )
    # Files without a group may belong together, so they count as one more.
    return [group or "\0" for group in groups] if any(groups) else groups


def describe_draw(fraction: float, group_by: str | None, of: str) -> str:
    """A draw in words, such as "a random fifth of each class"."""
    share = _SHARES.get(fraction, f"{100 * fraction:g}%")
    if group_by is None:
        return f"a random {share} of {of}"
    groups = {"folder": "subfolders", "similar": "clusters of look-alikes"}
    whole = groups.get(group_by, f"groups by '{group_by}'")
    return f"about {'a ' * (fraction in _SHARES)}{share} of {of}, held out as whole {whole}"


def below_shared_folder(names: Collection[str]) -> list[str]:
    """The paths without the folders that all of them start with."""
    start = os.path.commonprefix(list(names)).rfind("/") + 1  # noqa: RUF071 (cut back to a whole folder)
    return [name[start:] for name in names]


def check_fraction(option: str, fraction: float) -> None:
    if not 0 < fraction < 1:
        raise InputError(f"data.{option} is {fraction}; it must lie between 0 and 1, such as 0.2.")


def _found_groups(names: Sequence[str], group_by: Any, labels: Sequence[Hashable] | None) -> list[str]:
    if not isinstance(group_by, str):
        return [group_by.get(name) or "" for name in names]
    return _subfolders(names, labels) if group_by == "folder" else _matches(names, group_by)


def _ranked(names: Iterable[str], seed: int) -> list[str]:
    return sorted(names, key=lambda name: hashlib.sha256(os.fsencode(f"{seed}/{name}")).digest())


def _subfolders(names: Sequence[str], labels: Sequence[Hashable] | None) -> list[str]:
    """The first folder that sets a file apart, other than its class's."""
    paths = below_shared_folder(names)
    tops = [path.partition("/")[0] for path in paths]
    if labels and len(set(zip(tops, labels, strict=True))) == len(set(tops)) == len(set(labels)):
        paths = below_shared_folder([path.partition("/")[2] for path in paths])
    return [path.partition("/")[0] if "/" in path else "" for path in paths]


def _matches(names: Sequence[str], expression: str) -> list[str]:
    try:
        pattern = re.compile(expression)
    except re.error as error:
        raise InputError(
            f"data.group_by is '{expression}', which is no regular expression: {error}."
        ) from None
    searched = names if "/" in expression else (name.rpartition("/")[2] for name in names)
    matches = map(pattern.search, searched)
    return ["/".join(filter(None, found.groups())) or found[0] if found else "" for found in matches]

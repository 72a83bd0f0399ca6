"""How a dataset's classes meet a tree's leaves: by name, never by position."""

import difflib
import logging
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence

from heads.errors import some
from heads.hierarchy.outline import Outline

SHOWN = 8
_PREFIX = re.compile(r"^(\d+)[.):\s]+(?=[^\W\d])")


def fold(name: str) -> str:
    """``name`` in lower case, with one space for any spaces, underscores and hyphens, and no full stop."""
    plain = unicodedata.normalize("NFKC", name).casefold()
    return re.sub(r"[\s_-]+", " ", plain).strip().removesuffix(".") or plain


def stem(name: str) -> str:
    """``fold`` without a numeric prefix such as ``001.``; a whole number loses its leading zeros."""
    return re.sub(r"^0+(?=\d+$)", "", _PREFIX.sub("", fold(name)))


def match(outline: Outline, classes: Sequence[str] | None) -> list[int]:
    """The leaf of each class. Without ``classes``, every leaf in the order of the file."""
    leaves = outline.leaves()
    if not leaves:
        raise outline.error("the tree has no classes.")
    _refuse_duplicates(outline, leaves, set(classes or ()))
    if classes is None:
        return leaves
    if not classes:
        raise outline.error("the list of classes to match is empty.")
    name, count = Counter(classes).most_common(1)[0]
    if count > 1:
        raise outline.error(f"the data has {count} classes named {name!r}. Give each its own name.")

    found: dict[str, int] = {}
    # Strictest first, so that "2_wheeler" and "4_wheeler", or "A" and "a", each keep their own leaf.
    for key in (str.strip, fold, stem):
        by_key = _alone(key, ((outline.names[leaf], leaf) for leaf in leaves))
        taken = set(found.values())
        for spelling, label in _alone(key, ((name, i) for i, name in enumerate(classes))).items():
            leaf = by_key.get(spelling)
            if leaf is not None and leaf not in taken and _numbers_agree(classes[label], outline.names[leaf]):
                found.setdefault(classes[label], leaf)

    taken = set(found.values())
    spare = [outline.names[leaf] for leaf in leaves if leaf not in taken]
    if missing := [name for name in classes if name not in found]:
        raise outline.error(_describe_missing(outline, missing, spare, len(classes)))
    if spare:
        logging.getLogger("horolab").warning(
            "%s: dropped %d of %d leaves, which the data lacks: %s.",
            *(outline.source, len(spare), len(leaves), listing(spare)),
        )
    return [found[name] for name in classes]


def listing(names: Sequence[str]) -> str:
    """The first few ``names``, quoted."""
    return some(map(repr, names), SHOWN)


def _numbers_agree(*names: str) -> bool:
    """Whether bare leading numbers, as in ``2_wheeler``, are equal. ``017.`` and ``3)`` are only indices."""
    return len({found[1] for name in names if (found := re.match(r"([1-9]\d*) ", fold(name)))}) < 2


def _alone(key: Callable[[str], str], named: Iterable[tuple[str, int]]) -> dict[str, int]:
    """Each key that exactly one name has, with that name's number."""
    sharing = defaultdict(list)
    for name, number in named:
        sharing[key(name)].append(number)
    return {spelling: numbers[0] for spelling, numbers in sharing.items() if len(numbers) == 1}


def _refuse_duplicates(outline: Outline, leaves: list[int], classes: set[str]) -> None:
    seen = defaultdict[str, list[int]](list)
    for leaf in leaves:
        name = outline.names[leaf]
        for twin in seen[fold(name)]:
            other = outline.names[twin]
            if other == name or not {name, other} <= classes:
                first, second = (outline.under(outline.parents[n], outline.lines[n]) for n in (twin, leaf))
                spelt = "" if other == name else f", as {name!r},"
                raise outline.error(
                    f"duplicate class {other!r}: it is listed {first} and again{spelt} {second}. "
                    "A class is listed once, and cannot have two parents."
                )
        seen[fold(name)].append(leaf)


def _describe_missing(outline: Outline, missing: list[str], spare: list[str], total: int) -> str:
    groups = {stem(outline.names[node]) for node in set(outline.parents) if node >= 0}
    free = {stem(name): name for name in spare}
    every = {stem(outline.names[leaf]): outline.names[leaf] for leaf in outline.leaves()}
    lines = [f"the tree lacks {len(missing)} of the data's {total} classes:"]
    for name in missing[:SHOWN]:
        if stem(name) in groups and stem(name) not in every:
            lines.append(f"  {name!r} is a group there, not a leaf: list it under itself as well")
            continue
        # A misspelt class leaves its own leaf unclaimed, so a close one among those is the best guess.
        close = difflib.get_close_matches(stem(name), free, n=1)
        nearest = free[close[0]] if close else every[difflib.get_close_matches(stem(name), every, 1, 0)[0]]
        lines.append(f"  {name!r} (nearest leaf: {nearest!r})")
    if len(missing) > SHOWN:
        lines.append(f"  and {len(missing) - SHOWN:,} more")
    return "\n".join([*lines, "Add each to the tree, or correct its spelling there."])

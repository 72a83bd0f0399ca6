"""How a dataset's classes meet a tree's nodes: by name, never by position."""

import difflib
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence

from heads._support.labels import is_missing
from heads._support.names import SHOWN, fold, listing, stem
from heads.hierarchy.outline import MAX_DEPTH, MAX_NODES, TOP, Outline

_MOST_COMPARED = 5_000


def match(outline: Outline, classes: Sequence[str] | None) -> list[int]:
    """The leaf of each class, or else its group. Without ``classes``, every leaf in the order of the file."""
    leaves = outline.leaves()
    if not leaves and not outline.faults:
        raise outline.error("the tree has no classes.")
    if classes is None:
        ancestors(outline, range(len(outline.names)))
        _refuse_duplicates(outline, leaves, set())
        return leaves
    if not classes:
        raise outline.error("the list of classes to match is empty.")
    name, count = Counter(classes).most_common(1)[0]
    if count > 1:
        raise outline.error(f"the data has {count} classes named {name!r}. Give each its own name.")

    named = {node for node, name in enumerate(outline.names) if stem(name) in outline.stems}
    named_leaves = [leaf for leaf in leaves if leaf in named]
    _refuse_duplicates(outline, named_leaves, set(classes))
    found = _pair(outline, named_leaves, classes)
    if rest := [name for name in classes if name not in found]:
        stems = set(map(stem, rest))
        groups = {node for node in named.difference(named_leaves) if stem(outline.names[node]) in stems}
        # Of a subgenus and its genus of the same name, the wider one is meant.
        widest = [node for node in sorted(groups) if not _repeats_parent(outline, node)]
        _refuse_duplicates(outline, widest, set(classes))
        found |= _pair(outline, widest, rest)
        found = {n: outline.other_names[stem(n)] for n in rest if stem(n) in outline.other_names} | found

    covered = set(found.values())
    for node, parent in enumerate(outline.parents):
        if parent in covered:
            covered.add(node)
    spare = [outline.names[leaf] for leaf in leaves if leaf not in covered]
    if missing := [name for name in classes if name not in found]:
        raise outline.error(_describe_missing(outline, missing, spare, len(classes)))
    if spare:
        outline.warn(f"dropped {len(spare)} of {len(leaves)} leaves, which the data lacks: {listing(spare)}.")
    return [found[name] for name in classes]


def ancestors(outline: Outline, nodes: Sequence[int]) -> list[int]:
    """The groups above ``nodes``, in the order in which they are reached. Faults elsewhere do not count."""
    depths = {TOP: -1}
    for node in nodes:
        new = []
        while (node := outline.parents[node]) not in depths:
            new.append(node)
        for group in reversed(new):
            depths[group] = depths[outline.parents[group]] + 1
    kept = sorted({*nodes, *depths} - {TOP})
    for node in kept:
        if node in outline.faults:
            raise outline.error(*outline.faults[node])
    if max(depths.values()) >= MAX_DEPTH:
        raise outline.too_deep()
    if len(kept) > MAX_NODES:
        raise outline.too_large()
    return list(depths)[1:]


def _pair(outline: Outline, nodes: list[int], classes: Sequence[str]) -> dict[str, int]:
    found: dict[str, int] = {}
    # Strictest first, so that "2_wheeler" and "4_wheeler", or "A" and "a", each keep their own node.
    for key in (str.strip, fold, stem):
        by_key = _alone(key, ((outline.names[node], node) for node in nodes))
        taken = set(found.values())
        for spelling, label in _alone(key, ((name, i) for i, name in enumerate(classes))).items():
            node = by_key.get(spelling)
            if node is not None and node not in taken and _numbers_agree(classes[label], outline.names[node]):
                found.setdefault(classes[label], node)
    return found


def _repeats_parent(outline: Outline, node: int) -> bool:
    parent = outline.parents[node]
    return parent != TOP and fold(outline.names[parent]) == fold(outline.names[node])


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
    every = [outline.names[leaf] for leaf in outline.leaves()]
    lines = [f"the tree lacks {len(missing)} of the data's {total} classes:"]
    for name in missing[:SHOWN]:
        # A misspelt class leaves its own leaf unclaimed, so a close one among those is the best guess.
        nearest = _nearest(name, spare) or _nearest(name, every)
        hint = f" (nearest leaf: {nearest!r})" if nearest else ""
        if is_missing(name) or stem(name) == "void":
            hint = " (it seems to mean no label, which a class list calls `ignore`)"
        lines.append(f"  {name!r}{hint}")
    if len(missing) > SHOWN:
        lines.append(f"  and {len(missing) - SHOWN:,} more")
    return "\n".join([*lines, "Add each to the tree, or correct its spelling there."])


def _nearest(name: str, others: list[str]) -> str | None:
    if len(others) > _MOST_COMPARED:
        start = stem(name)[:3]
        others = [other for other in others if other[:3].lower() == start][:_MOST_COMPARED]
    by_stem = {stem(other): other for other in others}
    return next((by_stem[close] for close in difflib.get_close_matches(stem(name), by_stem, 1)), None)

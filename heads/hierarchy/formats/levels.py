"""Which columns of a table are the levels of a tree, and in what order."""

import re
from collections.abc import Sequence
from functools import cmp_to_key
from itertools import combinations, pairwise

from heads._support.names import fold, stem
from heads._support.tables import NUMBER, Table
from heads.hierarchy.formats import titles
from heads.hierarchy.formats.titles import titled, words
from heads.hierarchy.outline import MAX_DEPTH, Outline, column_advice

EXPECTED = "Expected 'parent,child' rows, or one column per level, separated by commas, semicolons or tabs."
FILE = re.compile(r"\.(jpe?g|png|tiff?|bmp|webp|gif|txt|wav|bin|npy|ply|pcd)$|^https?://", re.IGNORECASE)
_UUID = re.compile(r"(?i)[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}")


def choose_levels(table: Table, outline: Outline) -> Table:
    """The levels, from the widest group to the class. Where that would be a guess, the user is asked."""
    for find_extras in (_remarks, _about_samples, _mere_numbers, _second_names):
        extras = find_extras(table, outline)
        table = table.select(i for i in table.all if i not in extras)
        if len(table.all) < 2:
            raise outline.error(f"only one column holds names. {EXPECTED}")
    as_written = list(table.all) if _runs_downwards(table, outline) else list(reversed(table.all))
    if len(as_written) == 2 or _nest(table, as_written):
        return table.select(as_written)
    return table.select(_reorder(table, outline, as_written))


def _remarks(table: Table, outline: Outline) -> list[int]:
    return titled(table, titles.REMARK) + [i for i in table.all if not any(table.columns[i])]


def _about_samples(table: Table, outline: Outline) -> list[int]:
    """The file names, ids and splits of a table that has one row per sample."""
    files = [i for i in table.all if table.mostly(i, FILE.search) or table.mostly(i, _UUID.fullmatch)]
    named = [
        i for i in titled(table, titles.SAMPLE) if words(table.titles[i]) <= titles.SAMPLE | {"id", "name"}
    ]
    found = [i for i in {*files, *named} if not outline.classes_in(table.columns[i])]
    # A title such as `split` is not reason enough to leave only one column.
    return found if files or len(table.all) - len(found) >= 2 else []


def _mere_numbers(table: Table, outline: Outline) -> list[int]:
    """Indices, counts and weights, as against numbers that are the only names of classes or groups."""
    # R and pandas give their index no title, and an index may have a broken cell.
    indices = titled(table, titles.INDEX) + [0] * (any(table.titles) and not table.titles[0])
    indices = [
        i for i in indices if words(table.titles[i]) <= titles.INDEX and table.mostly(i, NUMBER.fullmatch)
    ]
    numeric = [i for i in table.all if i in indices or table.is_numeric(i)]
    if len(table.all) == 2:  # Only a numbered list of classes has any.
        return numeric if len(numeric) == 1 and all(len(set(end)) == len(end) for end in _ends(table)) else []
    if holders := _holders(table, numeric, outline):
        numeric.remove(max(holders, key=lambda i: (i in titled(table, titles.CLASS), i not in indices, i)))
    unnamed = [i for i in numeric if i not in indices + titled(table, titles.AMOUNT)]
    levels, doubtful = _numbered_levels(table, unnamed, [i for i in table.all if i not in numeric])
    numeric = [i for i in numeric if i not in levels]

    def can_spare(columns: list[int]) -> bool:
        rest = [i for i in table.all if i not in columns]
        return len(rest) >= 2 and (set(columns) <= set(indices) or _has_classes(table, rest, outline))

    choices = numeric, [i for i in numeric if i in indices], numeric[:1]
    extras = next((columns for columns in choices if columns and can_spare(columns)), [])
    for i in doubtful:
        verdict = "is left out. If it is a level" if i in extras else "is read as a level. If it is not"
        advice = "name the columns with --data.hierarchy_columns."
        outline.warn(f"the column of numbers {table.describe([i])} {verdict}, {advice}")
    return extras


def _holders(table: Table, numeric: list[int], outline: Outline) -> list[int]:
    """The ``numeric`` columns that hold all of the classes whose names are numbers."""
    numbers = {name for name in outline.stems if NUMBER.fullmatch(name)}
    if 0 < len(numbers) < len(outline.stems):
        numbers.difference_update(*(map(stem, set(table.columns[i])) for i in table.all if i not in numeric))
    return [i for i in numeric if numbers and numbers <= set(map(stem, set(table.columns[i])))]


def _has_classes(table: Table, columns: list[int], outline: Outline) -> bool:
    """Whether ``columns`` hold the dataset's classes, or else names that tell most rows apart."""
    if any(outline.classes_in(table.columns[i]) or words(table.titles[i]) == {"species"} for i in columns):
        return True
    most = max(*map(table.distinct, columns), *(len(set(names)) for names in _ends(table.select(columns))))
    return most > 0.75 * len(table.lines)


def _numbered_levels(table: Table, numeric: list[int], named: list[int]) -> tuple[list[int], list[int]]:
    """Those ``numeric`` columns that are levels beside the ``named`` ones, and those that leave a doubt."""
    by_title = titled(table, titles.NUMBERED_LEVEL)
    repeats = {i: table.distinct(i) < sum(map(bool, table.columns[i])) for i in numeric}
    levels: list[int] = []
    doubtful = []
    for i in sorted(numeric, key=lambda i: (not repeats[i], i not in by_title)):
        if i not in by_title and not (repeats[i] and table.distinct(i) > 1):
            continue
        own, twins = words(table.titles[i]), [words(table.titles[j]) for j in named if table.are_twins(i, j)]
        if any(own & twin and own != twin for twin in twins):
            continue  # `group_id` beside `group`, or `group` beside `group name`
        order = sorted([*named, *levels, i])
        fits = any(not any(table.straddling(*pair) for pair in pairwise(way)) for way in (order, order[::-1]))
        if fits and (repeats[i] or order[0] < i < order[-1]) and (i in by_title or not twins):
            levels.append(i)
        if not (i in by_title and i in levels):
            doubtful.append(i)
    return levels, doubtful


def _second_names(table: Table, outline: Outline) -> list[int]:
    """The codes and other names of the classes, and the likes of `family_code` beside `family`."""
    if len(table.all) < 3 or not any(table.titles):
        return []
    held = [outline.classes_in(column) for column in table.columns]
    leaf = max(table.all, key=lambda i: (held[i], table.distinct(i), titles.naming(table.titles[i])))
    # Beside `subclass`, `class` is a level.
    other_names = titles.OTHER_NAME | (frozenset() if leaf in titled(table, titles.CHILD) else titles.CLASS)

    def names_again(i: int, of: int) -> bool:
        own, shorter = words(table.titles[i]), words(table.titles[of])
        of_class = of == leaf and own & other_names and not titles.is_level(table.titles[i])
        of_group = shorter and shorter < own and own - shorter <= titles.OTHER_NAME
        return bool(of_class or of_group) and _is_alias(table, i, of)

    found = [i for i in table.all if i != leaf and any(names_again(i, of) for of in table.all)]
    return found if len(table.all) - len(found) >= 2 else []


def _is_alias(table: Table, column: int, of: int) -> bool:
    return table.distinct(column) == table.distinct(of) and table.are_twins(column, of)


def _ends(table: Table) -> tuple[list[str], list[str]]:
    """The first name of each row, and the last."""
    rows = [names for _, cells in table.rows() if (names := list(filter(None, cells)))]
    return [names[0] for names in rows], [names[-1] for names in rows]


def _runs_downwards(table: Table, outline: Outline) -> bool:
    """Whether the groups are on the left, by the first sign that tells the two sides apart."""
    sides = table.columns if len(table.all) == 2 else _ends(table)

    def signs_of_leaves(column: int, names: Sequence[str]) -> tuple[int, ...]:
        title = words(table.titles[column])
        by_title = bool(title & titles.CHILD) - bool(title & titles.PARENT)
        variety = len({fold(name) for name in set(names) if name})
        return (
            by_title,
            outline.classes_in(names),
            variety,
            table.distinct(column),
            bool(title & titles.CLASS),
        )

    left, right = signs_of_leaves(0, sides[0]), signs_of_leaves(table.all[-1], sides[1])
    # A repeat on both sides, or a closed loop, is an error in either direction, with a better message.
    if left != right or len(set(sides[0])) < len(table.lines) or set(sides[0]) == set(sides[1]):
        return left <= right
    raise outline.question(table, "cannot tell which side holds the classes, as no name repeats.", table.all)


def _reorder(table: Table, outline: Outline, as_written: list[int]) -> list[int]:
    """The levels among columns that do not nest as they stand: ranks, or else what groups the classes."""
    leaf = _class_column(table, outline, as_written)
    as_written = list(table.all if leaf else reversed(table.all))
    groups = _sort(table, [i for i in as_written if i != leaf and _is_grouping(table, i, leaf)])
    ranks = [i for i in groups if titles.rank(table.titles[i])]
    by_title = [i for i in groups if titles.is_level(table.titles[i])]
    # A shop's catalogue may have the same groups in every department.
    is_catalogue = [*groups, leaf] == list(table.all) and (not any(table.titles) or groups[-1] in by_title)
    if len(ranks) > 1:
        levels = ranks
    elif groups and (by_title == groups or is_catalogue or _nest(table, groups, allowed=0.5)):
        levels = groups
    elif len(by_title) > 1 or (by_title and by_title[0] in titled(table, titles.PARENT)):
        levels = by_title
    else:
        problem = "cannot tell which columns hold the tree, as they do not nest inside each other."
        raise outline.question(table, problem, [*(by_title or groups or as_written[:1])[:2], leaf])
    levels = [*_sort(table, levels), leaf]
    if levels != as_written:
        shown = " > ".join(table.titles[i] or str(table.places[i]) for i in levels)
        outline.warn(f"read the columns {shown} as the tree. {column_advice(table, levels)}")
    return levels


def _class_column(table: Table, outline: Outline, as_written: list[int]) -> int:
    """The narrowest column that holds classes of the dataset or, without those, has the title for it."""
    held = {i: outline.stems.intersection(map(stem, set(table.columns[i]))) for i in as_written[::-1]}
    holders: list[int] = []
    # Labels may be at several ranks. A column that only repeats some of them is not needed.
    for i in sorted(held, key=lambda i: (not titles.rank(table.titles[i]), -len(held[i]))):
        if held[i].difference(*(held[j] for j in holders)):
            holders.append(i)
    if holders:
        return _sort(table, [i for i in as_written if i in holders])[-1]
    levels = [i for i in as_written if titles.is_level(table.titles[i])]
    most = max(map(table.distinct, as_written))
    # A title of several words, such as `colour name`, says less than `name` does.
    naming = {i: titles.naming(table.titles[i]) for i in as_written if i not in levels}
    named = [i for i in naming if naming[i] > (table.distinct(i) < most)]
    narrowest = max(named, key=lambda i: (table.distinct(i), naming[i]), default=None)
    return _sort(table, as_written if narrowest is None else [*levels, narrowest])[-1]


def _is_grouping(table: Table, column: int, leaf: int) -> bool:
    """Whether ``column`` groups the classes: it neither varies within them nor names them again."""
    if titles.is_level(table.titles[column]) and not table.mostly(column, NUMBER.fullmatch):
        return _sort(table, [column, leaf])[-1] == leaf
    is_steady = table.straddling(leaf, column) <= 0.25
    return is_steady and table.distinct(column) > 1 and not _is_alias(table, column, leaf)


def _sort(table: Table, columns: Sequence[int]) -> list[int]:
    """``columns`` from the widest to the narrowest: by rank, by nesting, by their titles, or as given."""

    def place(i: int, other: int) -> tuple:
        both = table.titles[i], table.titles[other]
        numbers = [re.findall(r"\d+", title) for title in both]
        share = table.straddling(other, i)
        return (
            titles.rank(both[0]) if all(map(titles.rank, both)) else (),
            share if share <= 0.5 else 1,
            list(map(int, numbers[0])) if all(numbers) else [],
            titles.narrowness(both[0]) if all(map(titles.is_level, both)) else 0,
        )

    def compare(first: int, second: int) -> int:
        left, right = place(first, second), place(second, first)
        return (left > right) - (left < right)

    return sorted(columns, key=cmp_to_key(compare))


def _nest(table: Table, columns: Sequence[int], allowed: float = 0) -> bool:
    """Whether at most the ``allowed`` share of each column's names has several groups before it."""
    pairs = combinations(columns[: MAX_DEPTH + 1], 2)
    return all(table.straddling(inner, outer) <= allowed for outer, inner in pairs)

"""Tables with one row per node, which names its parent or its children, or says how deep it lies."""

import re
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple

from heads._support.names import stem
from heads._support.tables import Table
from heads.hierarchy.formats import titles
from heads.hierarchy.formats.titles import titled, words
from heads.hierarchy.outline import Edge, Outline

_NO_PARENT = {"", "0", "-1", "0.0", "-1.0", "None", "null", "[]", "#"}
_ROOTS = {"root", "all", "life", "entity", "thing", "everything"}
# Looking for a link under no telling title compares every two columns.
_MOST_UNTITLED = 30
_SECTION = re.compile(r"\d{1,9}(?:\.\d{1,9})*\.?")


class Links(NamedTuple):
    """The column that points at other rows, and the column of ids that it points at."""

    link: int
    key: int
    downwards: bool = False


def find_links(table: Table, outline: Outline) -> Links | None:
    """The columns that link the rows to each other, if there are such."""
    telling = [
        i for i in titled(table, titles.LINKS) if not words(table.titles[i]) & (titles.AMOUNT | {"num"})
    ]
    telling.sort(
        key=lambda i: (not words(table.titles[i]) & titles.PARENTS, "id" not in words(table.titles[i]))
    )
    keys = [i for i in table.all if i not in telling and table.is_varied(i)]
    may_be_untitled = 3 <= len(table.all) <= _MOST_UNTITLED and not any(map(titles.rank, table.titles))
    untitled = [
        i for i in table.all if may_be_untitled and not words(table.titles[i]) & (titles.PATH | {"depth"})
    ]
    for link in telling or untitled:
        cells = set(table.columns[link])
        if not telling and cells.isdisjoint(_NO_PARENT):
            continue
        targets = cells.union(*map(_split, cells)) - {""}
        reach = {key: len(targets.intersection(table.columns[key])) for key in keys if key != link}
        if not any(reach.values()):
            continue
        # An index may hold the same numbers as the ids, so the title breaks a tie.
        key = max(
            reach,
            key=lambda i: (reach[i], len(words(table.titles[i]) & (words(table.titles[link]) | {"id"}))),
        )
        if telling and words(table.titles[link]).isdisjoint(titles.PARENTS):
            return Links(link, key, downwards=True)
        if not telling and any("\n" in cell for cell in cells):
            # Under any title, a list that holds only other records is that of the children.
            if len(set().union(*map(_split, cells))) <= reach[key]:
                return Links(link, key, downwards=True)
            continue
        is_parent = telling or _may_be_parents(table, link, key, outline)
        if is_parent and not _numbers_groups(table, link, key, outline):
            return Links(link, key)
    return None


def read_records(table: Table, links: Links, outline: Outline, name: int | None = None) -> None:
    """Add each row as a node. ``name`` is the column of the nodes' names, if the user chose it."""
    keys, cells = table.columns[links.key], table.columns[links.link]
    shown = table.columns[name] if name is not None else _names(table, links, outline)
    names = {key: text or key for key, text in zip(keys, shown, strict=True) if key}
    is_chain = bool(words(table.titles[links.link]) & titles.ANCESTORS)
    # Ancestors may be listed in either direction. The parent is the one that has the most of its own.
    depths = {key: len(_split(cell)) for key, cell in zip(keys, cells, strict=True)} if is_chain else {}
    edges = []
    for line, key, cell in zip(table.lines, keys, cells, strict=True):
        if not key:
            outline.warn(f"skipped a row that has nothing in column {table.spell([links.key])}.", line)
            continue
        others = [cell] if cell in names else _split(cell)
        if is_chain:
            above = [other for other in others if other != key]
            others = sorted(above, key=lambda other: depths.get(other, -1))[-1:]
        elif "\n" not in cell and names.keys().isdisjoint(others):
            others = _whole([cell])  # one name, which may hold a comma
        others = [other for other in others if other in names or other not in _NO_PARENT]
        pairs = [(key, other) if links.downwards else (other, key) for other in others]
        edges += [Edge(line, *pair) for pair in pairs or [("", key)]]
    outline.add_edges(edges, None if shown is keys else names)


def as_records(table: Table, outline: Outline) -> Table | None:
    """``table`` as records, whose first columns are the parent and the id, if it is such an outline."""
    for i, cells in enumerate(table.columns):
        if are_sections(cells):
            ids = [cell.rstrip(".") for cell in cells]
            parents = [number.rpartition(".")[0] for number in ids]
        elif words(table.titles[i]) and words(table.titles[i]) <= titles.DEPTH and _are_depths(cells):
            ids, parents, latest = [], [], dict[int, str]()
            for row, depth in enumerate(map(int, cells)):
                latest[depth] = f"row {row}"
                ids.append(latest[depth])
                parents.append(latest.get(depth - 1, ""))
        else:
            continue
        names = [j for j in table.all if not table.is_numeric(j) and j != i]
        groups = set(parents)
        inner = [table.columns[j][row] for row, key in enumerate(ids) if key in groups for j in [i, *names]]
        if any(map(table.is_varied, names)) and 2 * outline.classes_in(inner) < len(groups):
            columns = [parents, ids, *(table.columns[j] for j in names)]
            return Table(["parent", "id", *(table.titles[j] for j in names)], table.lines, columns)
    return None


def are_sections(cells: Sequence[str]) -> bool:
    """Whether ``cells`` count as 1, 1.1, 1.2 and 2 do. Decimals, and codes of other kinds, leave gaps."""
    if not all(map(_SECTION.fullmatch, cells)) or 2 * sum("." in cell[:-1] for cell in cells) <= len(cells):
        return False
    numbers = {tuple(map(int, cell.rstrip(".").split("."))) for cell in cells}
    before = {(*above, last - 1) if last > 1 else tuple(above) for *above, last in numbers if above}
    return len(numbers) == len(cells) and before <= numbers


def _are_depths(cells: Sequence[str]) -> bool:
    """Whether ``cells`` start at the top, descend one step at a time, and also climb."""
    if not all(cell.isdecimal() and len(cell) < 3 for cell in cells):
        return False
    depths = list(map(int, cells))
    steps = {second - first for first, second in pairwise(depths)}
    return depths[0] == min(depths) and min(steps, default=0) < 0 and max(steps) == 1


def _whole(cells: Iterable[str]) -> list[str]:
    """pandas writes a column of integers that has a gap as floats."""
    return [cell.removesuffix(".0") for cell in cells]


def _split(cell: str) -> list[str]:
    """The ids in a cell that lists several."""
    parts = cell.split("\n") if "\n" in cell else re.split(r"[,;|]|(?<=\d)[/ ](?=\d)", cell)
    return _whole(name for part in parts if (name := part.strip(" []{}'\"")))


def _may_be_parents(table: Table, link: int, key: int, outline: Outline) -> bool:
    """Whether a column without a telling title gives most rows another row, and marks the rest as tops."""
    keys, parents = _whole(table.columns[key]), _whole(table.columns[link])
    known = set(keys) - {""}
    tops = [cell for cell in parents if cell not in known]
    return (
        len(known) == len(keys) >= 2 * len(tops) > 0
        and _NO_PARENT.issuperset(tops)
        and not any(map(str.__eq__, keys, parents))
        and all(outline.classes_in(column) < len(keys) for column in table.columns)
    )


def _numbers_groups(table: Table, link: int, key: int, outline: Outline) -> bool:
    """Whether ``link`` holds the numbers of groups that have no rows, and so only look like ids."""
    numbers, keys = set(_whole(table.columns[link])), _whole(table.columns[key])
    if outline.columns or not all(map(str.isdecimal, numbers)):
        return False
    if words(table.titles[link]) & titles.PARENTS and not numbers.issubset(keys):
        return False
    rows = [row for row, number in enumerate(keys) if number in numbers]
    names = [table.columns[i][row] for i in table.all if i not in (link, key) for row in rows]
    if not _ROOTS.isdisjoint(map(stem, names)):
        return False
    if outline.stems:
        return 2 * outline.classes_in([*names, *numbers.intersection(keys)]) > len(rows)
    # Groups are numbered without gaps.
    if max(map(int, numbers)) > len(numbers):
        return False
    outline.warn(
        f"read column {table.spell([link])} as the numbers of groups. If it holds each row's parent, "
        "give the classes, or name it, the ids and the names with --data.hierarchy_columns."
    )
    return True


def _names(table: Table, links: Links, outline: Outline) -> Sequence[str]:
    """Each row's name. If the dataset knows its classes by an id, the classes take that as theirs."""
    columns = [
        i
        for i in table.all
        if i == links.key or not (i == links.link or words(table.titles[i]) & titles.LINKS)
    ]
    held = {i: outline.classes_in(table.columns[i]) for i in columns}

    def fitness(i: int) -> tuple:
        naming, is_varied = titles.naming(table.titles[i]), table.is_varied(i)
        is_code = words(table.titles[i]) & {"id", "code"} or all(
            re.search(r"\d", cell) for cell in table.columns[i]
        )
        is_other = words(table.titles[i]) & (titles.REMARK | {"rank", "level", "type"})
        return is_varied and naming > 0, held[i], is_varied, naming, not is_code, not is_other, i != links.key

    name = max((i for i in columns if not table.is_numeric(i)), key=fitness, default=links.key)
    holders = [i for i in columns if held[i] == max(held.values()) > held[name]]
    if len({tuple(table.columns[i]) for i in holders}) > 1:
        problem = f"the classes could be those of column {' or '.join(table.spell([i]) for i in holders)}."
        raise outline.question(table, problem, [links.link, links.key, holders[-1]])
    if not holders:
        return table.columns[name]
    pairs = zip(table.columns[holders[0]], table.columns[name], strict=True)
    return [label if stem(label) in outline.stems else text for label, text in pairs]

"""Trees written as tables: linked records, an edge list, a column of paths, or one column per level."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import islice

from heads._support.errors import some
from heads._support.names import fold, listing, stem
from heads._support.tables import MARGIN, Row, Table, filled, take_header
from heads.hierarchy.formats import titles
from heads.hierarchy.formats.levels import EXPECTED, FILE, choose_levels
from heads.hierarchy.formats.records import Links, as_records, find_links, read_records
from heads.hierarchy.formats.taxa import group_rows, with_whole_names
from heads.hierarchy.formats.titles import titled, words
from heads.hierarchy.outline import MAX_NODES, TOP, Edge, Outline, column_advice

MAX_COLUMNS = 1_000
ARROW = re.compile(r"\s?(?:[-=]?>+|[→»›]|::)\s*")
_PLAIN_SEPARATOR = re.compile(r"\s?[/\\;|\n]\s*")
# What R, pandas, databases and people write in a cell that has no value.
_BLANKS = {"NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "\\N", "not_classified", "-", "|"}


def to_table(rows: Iterable[Row], outline: Outline) -> Table:
    """The distinct rows of the tree, under their header."""
    blanks = {blank for blank in _BLANKS if stem(blank) not in outline.stems}
    lines: dict[tuple[str, ...], int] = {}
    for line, cells in rows:
        if not blanks.isdisjoint(cells):
            cells = ["" if cell in blanks else cell for cell in cells]
            while cells and not cells[-1]:
                cells.pop()
        lines.setdefault(tuple(cells), line)
    if max(map(len, lines), default=0) > MAX_COLUMNS:
        raise outline.error(f"the table has more than {MAX_COLUMNS:,} columns, which is the limit.")
    distinct = [Row(line, list(cells)) for cells, line in lines.items() if any(cells)]
    table = Table.of(*_tree_rows(distinct, outline))
    return Table(table.titles, table.lines, list(map(_with_single_spaces, table.columns)))


def read_table(table: Table, outline: Outline) -> None:
    if not table.lines:
        return
    table = with_whole_names(table, outline)
    if outline.columns:
        advice = column_advice(table, table.all[:3])
        chosen = [table.find(name, outline.source, advice) for name in outline.columns]
        _read_chosen(table.select(chosen), outline)
    elif pair := _parent_and_child(table, outline):
        _read_levels(table.select(pair), outline)
    elif links := find_links(table, outline):
        read_records(table, links, outline)
    elif records := as_records(table, outline):
        read_records(records, Links(0, 1), outline)
    elif columns := _path_and_class(table, outline):
        _read_path_column(table.select(columns), outline)
    else:
        _read_levels(choose_levels(table, outline), outline)


def find_separator(table: Table, column: int, outline: Outline) -> re.Pattern[str] | None:
    """What parts the names in ``column``, if it holds paths."""
    cells = [cell for cell in table.columns[column][:1000] if cell]
    may_be_plain = words(table.titles[column]) & titles.LINEAGE or len(table.all) == 1
    for separator in (ARROW, _PLAIN_SEPARATOR)[: 2 if may_be_plain else 1]:
        paths = [cell for cell in cells if separator.search(cell.strip("<>=")) and not FILE.search(cell)]
        if 2 * len(paths) > len(cells) and not outline.classes_in(paths):
            return separator
    return None


def _tree_rows(rows: list[Row], outline: Outline) -> tuple[list[str], Iterable[Row]]:
    """Any word may be a name, so a row is data if it shares one with the classes or with another row."""
    wide = list(islice((row for row in rows if filled(row.cells) > 1), 2 * MARGIN))
    if not wide:
        raise outline.error(f"no row holds both a class and its group. {EXPECTED}")
    ends = rows[:MAX_NODES] + rows[MAX_NODES:][-MARGIN:]
    uses = Counter(fold(cell) for row in ends for cell in set(row.cells) if cell)

    def is_shared(cells: list[str]) -> bool:
        return any(uses[fold(cell)] > 1 or stem(cell) in outline.stems for cell in cells if cell)

    top = [row.cells for row in wide]
    likely = next((cells for at, cells in enumerate(top) if titles.is_header(at, top, is_shared(cells))), [])
    header, body = take_header(
        rows,
        is_data=lambda cells: cells != likely and is_shared(cells),
        named=outline.columns,
        rank=lambda cells: cells == likely,
        skipped=lambda row: outline.warn("skipped a row that reads as a title, a note or a total.", row.line),
    )
    if not (header or outline.stems or is_shared(top[0])) and len(rows) > 1:
        advice = "If it is a header or a title, delete it."
        outline.warn(f"read {listing([*filter(None, top[0])])} as part of the tree. {advice}", wide[0].line)
    return header, body


def _with_single_spaces(column: Sequence[str]) -> Sequence[str]:
    joined = "|".join(column)  # Most columns have them already, and this finds that out quickly.
    is_tidy = joined.isprintable() and "  " not in joined
    return column if is_tidy else [" ".join(cell.split()) for cell in column]


def _read_chosen(table: Table, outline: Outline) -> None:
    """The user's columns are levels, or a parent's id, an id and a name, or a path and perhaps a class."""
    links = find_links(table, outline) if len(table.all) == 3 else None
    if links and links[:2] == (0, 1):
        read_records(table, links, outline, name=2)
    elif len(table.all) == 1 or (len(table.all) == 2 and find_separator(table, 0, outline)):
        _read_path_column(table, outline)
    else:
        _read_levels(table, outline)


def _parent_and_child(table: Table, outline: Outline) -> list[int]:
    """The two columns that are titled so, and hold names rather than ids if there are both."""
    pair = []
    for found in (titled(table, {"parent"}), titled(table, {"child"})):
        pair += found if len(found) == 1 else [i for i in found if "id" not in words(table.titles[i])]
    if len(pair) != 2 or titled(table, {"grandparent"}):
        return []
    above, below = (words(table.titles[i]) for i in pair)
    is_pair = "parent" in above and "child" in below - above and below.isdisjoint(titles.AMOUNT | {"ids"})
    has_classes = len(table.all) == 2 or not outline.stems or outline.classes_in(table.columns[pair[1]])
    return pair if is_pair and has_classes else []


def _path_and_class(table: Table, outline: Outline) -> list[int]:
    """A column of paths, and the column of the classes if the paths end at their groups."""
    for column in table.all:
        if separator := find_separator(table, column, outline):
            held = outline.classes_in(
                name for cell in set(table.columns[column]) for name in separator.split(cell)
            )
            others = [i for i in table.all if i != column]
            if outline.stems:
                others = [i for i in others if outline.classes_in(table.columns[i]) > held]
            else:
                others = [i for i in others if titles.naming(table.titles[i])]
            return [column, *sorted(others, key=lambda i: outline.classes_in(table.columns[i]))[-1:]]
    return []


def _read_path_column(table: Table, outline: Outline) -> None:
    separator = find_separator(table, 0, outline)
    if separator is None:
        raise outline.error(
            f"the column {table.spell([0])} holds no paths. Name a column of groups before it."
        )
    split = {cell: list(filter(None, separator.split(cell))) for cell in set(table.columns[0])}
    firsts, lasts = ({name for path in split.values() for name in path[end:][:1]} for end in (0, -1))
    step = -1 if len(firsts) > len(lasts) and words(table.titles[0]) & titles.ANCESTORS else 1
    paths = []
    for line, (cell, *label) in table.rows():
        path = split[cell][::step]
        if any(label):
            path = path[:-1] + label if path and stem(path[-1]) == stem(label[0]) else path + label
        paths.append((line, path))
    outline.add_paths((line, path) for line, path in paths if path)


def _read_levels(table: Table, outline: Outline) -> None:
    _refuse_merged_cells(table, outline)
    # A table of two levels is an edge list too, so two columns need no guess between the formats.
    if len(table.all) == 2:
        outline.add_edges(Edge(line, *cells) for line, cells in table.rows())
        if table.distinct(0) == len(table.lines) > 4:
            outline.warn(f"no two classes share a group. Does column {table.spell([0])} hold the groups?")
        return
    of_groups = group_rows(table)
    paths = ((line, cells[:-1] if cells in of_groups else cells) for line, cells in table.rows())
    groups = outline.add_paths((line, list(filter(None, cells))) for line, cells in paths if any(cells))
    for *path, name in of_groups:
        node = TOP
        for group in filter(None, path):
            node = groups[node, fold(group)]
        outline.other_names[stem(name)] = node
    for column in table.all[1:-1]:
        links = {(name, up) for name, up in zip(table.folded(column), table.folded(column - 1), strict=True)}
        uses = Counter(name for name, up in links if name and up)
        if shared := sorted(repr(name) for name, count in uses.items() if count > 1):
            outline.warn(f"read {some(shared)} as a separate group under each of its parents.")


def _refuse_merged_cells(table: Table, outline: Outline) -> None:
    """A spreadsheet saves a merged cell as one name above blanks, which would read as having no group."""
    tops = table.columns[0]
    if not (tops and tops[0] and "" in tops):
        return
    uses = Counter(cell for column in table.columns for cell in column)
    if all(uses[name] == 1 for name in tops if name):
        row = tops.index("")
        raise outline.error(
            f"{next(column[row] for column in table.columns if column[row])!r} has an empty top-level group, "
            "as merged cells leave it. Write the group on every row; "
            "for a class that has none, repeat the class.",
            table.lines[row],
        )

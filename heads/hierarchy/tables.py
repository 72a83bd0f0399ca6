"""Trees written as tables: linked records, an edge list, a column of paths, or one column per level."""

import re
from collections import Counter

from heads._support.errors import some
from heads.hierarchy import titles
from heads.hierarchy.levels import choose_levels
from heads.hierarchy.names import fold, stem
from heads.hierarchy.outline import Edge, Outline
from heads.hierarchy.records import Links, find_links, read_records
from heads.hierarchy.sections import as_records
from heads.hierarchy.sheet import FILE, Sheet

ARROW = re.compile(r"\s?(?:[-=]?>+|[→»›]|::)\s*")
_PLAIN_SEPARATOR = re.compile(r"\s?[/\\;|\n]\s*")


def read_table(sheet: Sheet, outline: Outline) -> None:
    if not sheet.lines:
        return
    if outline.columns:
        _read_chosen(sheet.select([_find(sheet, column, outline) for column in outline.columns]), outline)
    elif pair := _parent_and_child(sheet, outline):
        _read_levels(sheet.select(pair), outline)
    elif links := find_links(sheet, outline):
        read_records(sheet, links, outline)
    elif records := as_records(sheet, outline):
        read_records(records, Links(0, 1), outline)
    elif columns := _path_and_class(sheet, outline):
        _read_path_column(sheet.select(columns), outline)
    else:
        _read_levels(choose_levels(sheet, outline), outline)


def _find(sheet: Sheet, column: str, outline: Outline) -> int:
    """The column that the user gave by its title or its number."""
    found = [i for i in sheet.all if sheet.titles[i] == column and not column.isdecimal()]
    found = found or [i for i in sheet.all if str(sheet.places[i]) == column]
    found = found or [i for i in sheet.all if fold(sheet.titles[i]) == fold(column)]
    if len(found) != 1:
        problem = f"{'several columns are' if found else 'no column is'} called {column!r}."
        raise sheet.question(outline, problem, sheet.all[:3])
    return found[0]


def _read_chosen(sheet: Sheet, outline: Outline) -> None:
    """The user's columns are levels, or a parent's id, an id and a name, or a path and perhaps a class."""
    links = find_links(sheet, outline) if len(sheet.all) == 3 else None
    if links and links[:2] == (0, 1):
        read_records(sheet, links, outline, name=2)
    elif len(sheet.all) == 1 or (len(sheet.all) == 2 and find_separator(sheet, 0, outline)):
        _read_path_column(sheet, outline)
    else:
        _read_levels(sheet, outline)


def _parent_and_child(sheet: Sheet, outline: Outline) -> list[int]:
    """The two columns that are titled so, and hold names rather than ids if there are both."""
    pair = []
    for found in (sheet.titled({"parent"}), sheet.titled({"child"})):
        pair += found if len(found) == 1 else [i for i in found if "id" not in sheet.words[i]]
    if len(pair) != 2 or sheet.titled({"grandparent"}):
        return []
    above, below = (sheet.words[i] for i in pair)
    is_pair = "parent" in above and "child" in below - above and below.isdisjoint(titles.AMOUNT | {"ids"})
    has_classes = len(sheet.all) == 2 or not outline.stems or outline.classes_in(sheet.columns[pair[1]])
    return pair if is_pair and has_classes else []


def find_separator(sheet: Sheet, column: int, outline: Outline) -> re.Pattern[str] | None:
    """What parts the names in ``column``, if it holds paths."""
    cells = [cell for cell in sheet.columns[column][:1000] if cell]
    may_be_plain = sheet.words[column] & titles.LINEAGE or len(sheet.all) == 1
    for separator in (ARROW, _PLAIN_SEPARATOR)[: 2 if may_be_plain else 1]:
        paths = [cell for cell in cells if separator.search(cell.strip("<>=")) and not FILE.search(cell)]
        if 2 * len(paths) > len(cells) and not outline.classes_in(paths):
            return separator
    return None


def _path_and_class(sheet: Sheet, outline: Outline) -> list[int]:
    """A column of paths, and the column of the classes if the paths end at their groups."""
    for column in sheet.all:
        if separator := find_separator(sheet, column, outline):
            held = outline.classes_in(
                name for cell in set(sheet.columns[column]) for name in separator.split(cell)
            )
            others = [i for i in sheet.all if i != column]
            if outline.stems:
                others = [i for i in others if outline.classes_in(sheet.columns[i]) > held]
            else:
                others = [i for i in others if titles.naming(sheet.titles[i])]
            return [column, *sorted(others, key=lambda i: outline.classes_in(sheet.columns[i]))[-1:]]
    return []


def _read_path_column(sheet: Sheet, outline: Outline) -> None:
    separator = find_separator(sheet, 0, outline)
    if separator is None:
        raise outline.error(
            f"the column {sheet.spell([0])} holds no paths. Name a column of groups before it."
        )
    split = {cell: list(filter(None, separator.split(cell))) for cell in set(sheet.columns[0])}
    firsts, lasts = ({name for path in split.values() for name in path[end:][:1]} for end in (0, -1))
    step = -1 if len(firsts) > len(lasts) and sheet.words[0] & titles.ANCESTORS else 1
    paths = []
    for line, (cell, *label) in sheet.rows():
        path = split[cell][::step]
        if any(label):
            path = path[:-1] + label if path and stem(path[-1]) == stem(label[0]) else path + label
        paths.append((line, path))
    outline.add_paths((line, path) for line, path in paths if path)


def _read_levels(sheet: Sheet, outline: Outline) -> None:
    _refuse_merged_cells(sheet, outline)
    # A table of two levels is an edge list too, so two columns need no guess between the formats.
    if len(sheet.all) == 2:
        outline.add_edges(Edge(line, *cells) for line, cells in sheet.rows())
        if sheet.distinct(0) == len(sheet.lines) > 4:
            outline.warn(f"no two classes share a group. Does column {sheet.spell([0])} hold the groups?")
        return
    outline.add_paths((line, [name for name in cells if name]) for line, cells in sheet.rows() if any(cells))
    for column in sheet.all[1:-1]:
        links = {(name, up) for name, up in zip(sheet.folded(column), sheet.folded(column - 1), strict=True)}
        uses = Counter(name for name, up in links if name and up)
        if shared := sorted(repr(name) for name, count in uses.items() if count > 1):
            outline.warn(f"read {some(shared)} as a separate group under each of its parents.")


def _refuse_merged_cells(sheet: Sheet, outline: Outline) -> None:
    """A spreadsheet saves a merged cell as one name above blanks, which would read as having no group."""
    tops = sheet.columns[0]
    if not (tops and tops[0] and "" in tops):
        return
    uses = Counter(cell for column in sheet.columns for cell in column)
    if all(uses[name] == 1 for name in tops if name):
        row = tops.index("")
        raise outline.error(
            f"{next(column[row] for column in sheet.columns if column[row])!r} has an empty top-level group, "
            "as merged cells leave it. Write the group on every row; "
            "for a class that has none, repeat the class.",
            sheet.lines[row],
        )

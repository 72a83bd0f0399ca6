"""The classes of a list with no header to go by: names, each perhaps beside a value and a colour.

A row is one string here, with tabs between its cells.
"""

import logging
import re
from pathlib import Path

from datamodules.class_lists.columns import (
    COLOUR,
    NUMBER,
    OPTION,
    TITLE_ROWS,
    WHOLE,
    Colour,
    Entry,
    parse_colour,
)
from datamodules.images.masks import VOID
from heads._support.errors import InputError, some

VOID_NAMES = ("void", "unlabeled", "unlabelled")
HEADING = re.compile(r"(class|label|category|name)(es|s)?([ _]?names?)?|categories|.*(?<!:):", re.IGNORECASE)
NAME_TITLE = re.compile(r"(\w+[ _])?name|class", re.IGNORECASE)
VALUE_TITLE = re.compile(r"(\w+[ _])?(id|idx|index|value|r|rgb|colou?r)", re.IGNORECASE)
COLOUR_ALONE = re.compile(r"#[0-9a-f]{6}|\d+( \d+)+", re.IGNORECASE)
AFTER_COLOUR = re.compile(r"^(\d+ (?:\D\S* )?\d+ \d+ \d+)(?: [\d.]+)+(?= |$)")
"""The opacity and flags that follow the colour in the tables of 3D Slicer, ITK-SNAP and QGIS."""
FLAWED_COLOUR = re.compile(r"(?<![\d.:/-])\d{1,3}\s(\S+\s)?\d{1,3}\b|:\d{1,3}\s|#\w|::")
"""Marks a line as a class with a mistyped colour, which must not pass for a title."""
NUMBERED = (
    re.compile(r"(?P<value>\d+|-1)(?:\.0)?(?:\s*[\t:=]\s*|[.)]\s+|\s+-\s+|\s+)(?P<name>[^\t]+)(?:\t.*)?"),
    re.compile(r"(?P<name>[^\t]+?)(?:\s*[\t:=]\s*|\s+-\s+|\s+)(?P<value>\d+|-1)"),
)
"""The value before the name, or after it."""
EXPECTED = (
    "Expected one name per line, for the values 0, 1, 2 and so on, or lines such as `3 road` or "
    "`road,128,64,128`."
)


def is_void(value: int, name: str) -> bool:
    """A value is void if it is named ``ignore``, or if it is 255 and has a name such as ``unlabelled``."""
    return name.strip("_").lower() == "ignore" or (value == VOID and name.lower() in VOID_NAMES)


def by_lines(table: list[list[str]], path: Path) -> tuple[list[Entry], str]:
    """The classes in the file's order, and a remark on any line that was taken for a heading."""
    if len(table) == 1 and all(any(map(title.fullmatch, table[0])) for title in (NAME_TITLE, VALUE_TITLE)):
        raise InputError(f"{path} has a header, but no classes below it.\n{EXPECTED}")
    rows, colours = _without_colours(["\t".join(filter(None, cells)) for cells in table], path)
    listed, heading = _numbered(rows), ""
    if listed is None:
        if rows and not colours and HEADING.fullmatch(rows[0]):
            heading = f"\nThe line {rows.pop(0)!r} is read as a heading. If it is a class, number every line."
        found = [Entry(name, None, None) for name in _counted(rows, path)]
    else:
        found = [Entry(name, value, None) for value, name in listed]
    _check_names([entry.name for entry in found], any(row.count("\t") > 1 for row in rows[-1:]), path)
    if len(colours) == len(found):
        found = [entry._replace(colour=colour) for entry, colour in zip(found, colours, strict=True)]
    return found, heading


def _check_names(names: list[str], further_columns: bool, path: Path) -> None:
    """What stands where names usually do may be colours or statistics, or the values below their title."""
    if any(map(COLOUR_ALONE.fullmatch, names)):
        raise InputError(f"{path} has colours, but no names for the classes.\n{EXPECTED}")
    if names and all(map(WHOLE.fullmatch, names[1:])) and VALUE_TITLE.fullmatch(names[0]):
        raise InputError(f"{path} has values, but no names for the classes.\n{EXPECTED}")
    if further_columns and all(map(NUMBER.fullmatch, names)):
        if not all(map(WHOLE.fullmatch, names)):
            raise InputError(f"{path}: cannot tell which columns hold the values and the names.\n{OPTION}")
        logging.getLogger("horolab").warning(
            f"The numbers in the second column of {path} ({some(names)}) are read as the classes' names. "
            f"Are the names elsewhere? {OPTION}"
        )


def _without_colours(rows: list[str], path: Path) -> tuple[list[str], list[Colour | None]]:
    """If every row below any title has a colour: what else those rows say, and the colours."""
    matches = [COLOUR.search(AFTER_COLOUR.sub(r"\1", row)) for row in rows]
    start = next((place for place, match in enumerate(matches) if match), len(rows))
    found = [match for match in matches if match and parse_colour(match[0])]
    titles = start <= TITLE_ROWS and not any(FLAWED_COLOUR.search(row) for row in rows[:start])
    if not titles or not len(found) == len(rows) - start >= 2:
        return rows, []
    for match in found:  # In CVAT's lines, a colon parts the name from the colour.
        if ":" in match[0] and not match.string[: match.start()].rstrip().endswith(":"):
            line = match.string.expandtabs(1)
            raise InputError(f"{path}: cannot make out the line {line!r}.\nExpected `road:128,64,128::`.")
    sides = ((match.string[: match.start()], match.string[match.end() :]) for match in found)
    rest = ["\t".join(filter(None, (side.strip('\t :=,"') for side in pair))) for pair in sides]
    if all(
        NUMBER.fullmatch(row) or not row for row in rest
    ):  # With no name left, the numbers were no colour.
        return rows, []
    return rest, [parse_colour(match[0]) for match in found]


def _numbered(rows: list[str]) -> list[tuple[int, str]] | None:
    """The classes if each has its value beside it, below any title and header."""
    for pattern in NUMBERED:
        matches = [pattern.fullmatch(row) for row in rows]
        start = next((place for place, match in enumerate(matches) if match), len(rows))
        listed = [(int(match["value"]), match["name"]) for match in matches if match]
        titles = start <= TITLE_ROWS and not any(row[0].isdigit() for row in rows[:start])
        whole = titles and len(listed) == len(rows) - start >= 2
        if whole and not _numbers_are_in_names(rows, pattern):
            return listed
    return None


def _numbers_are_in_names(rows: list[str], pattern: re.Pattern[str]) -> bool:
    """Whether only the numbers tell names apart, as in `zone 1`, `zone 2`, and they are hardly values."""
    listed = [(int(match["value"]), match["name"]) for match in map(pattern.fullmatch, rows) if match]
    values = [value for value, _ in listed]
    names = [name for value, name in listed if not is_void(value, name)]
    if len(set(names)) == len(names) or any("\t" in row for row in rows):
        return False
    below_a_background = len(listed) < len(rows) and 0 not in values
    return len({name for _, name in listed}) == 1 or len(set(values)) < len(values) or below_a_background


def _counted(rows: list[str], path: Path) -> list[str]:
    """The rows as plain names, unless they look like a table with a flawed line."""
    if len(rows) == 1:
        rows = rows[0].split("\t")
    numbered = [row for row in rows if NUMBERED[0].fullmatch(row)]
    needs_values = len(numbered) > len(rows) / 2 and not _numbers_are_in_names(rows, NUMBERED[0])
    if 2 * len(painted := [row for row in rows if COLOUR.search(row)]) > len(rows) > len(painted):
        lacking = next(row for row in rows if row not in painted)
        raise InputError(f"{path}: the line {lacking.expandtabs(1)!r} lacks a colour.\n{EXPECTED}")
    for row in rows:
        if "\t" in row or (needs_values and row not in numbered):
            advice = f"{EXPECTED}\n{OPTION}" if "\t" in row else EXPECTED
            raise InputError(f"{path}: cannot make out the line {row.expandtabs(1)!r}.\n{advice}")
    return rows

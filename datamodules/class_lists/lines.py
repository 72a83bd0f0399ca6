"""The classes of a list with no header to go by: names, each perhaps beside a value and a colour."""

import logging
import re
from collections.abc import Callable
from pathlib import Path

from datamodules.class_lists.columns import COLOUR, FIGURE, OPTION, WHOLE, Entry, parse_colour
from datamodules.label_table import VOID
from heads._support.errors import InputError, some
from heads._support.tables import Row, take_header

TITLE_ROWS = 3
HEADING = re.compile(r"(class|label|category|name)(es|s)?([ _]?names?)?|categories|.*(?<!:):", re.IGNORECASE)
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
    is_unlabelled = name.lower() in ("void", "unlabeled", "unlabelled")
    return name.strip("_").lower() == "ignore" or (value == VOID and is_unlabelled)


def by_lines(rows: list[Row], path: Path) -> tuple[list[Entry], str]:
    """The classes in the file's order, and a remark on any line that was taken for a heading.

    Each entry starts with its whole line as its name, and then gives up its colour and its value.
    """
    painted = _painted(_below_titles(rows, _colour_in, FLAWED_COLOUR.search), path)
    found, heading = painted or _entries(rows), ""
    for pattern in NUMBERED:
        listed = painted or _below_titles(rows, pattern.fullmatch, lambda text: text[0].isdigit())
        matches = [match for entry in listed if (match := pattern.fullmatch(entry.name))]
        if len(matches) == len(listed) > 0 and not _numbers_are_in_names(found, pattern):
            pairs = zip(listed, matches, strict=True)
            found = [entry._replace(name=match["name"], value=int(match["value"])) for entry, match in pairs]
            break
    else:
        if found and not painted and HEADING.fullmatch(found[0].name):
            heading = (
                f"\nThe line {found.pop(0).name!r} is read as a heading. If it is a class, number every line."
            )
        if len(found) == 1:
            found = [Entry(found[0].line, name) for name in found[0].name.split("\t")]
        _refuse_flawed_lines(found, path)
    _check_names(
        [entry.name for entry in found], not painted and any(len(row.cells) > 2 for row in rows[-1:]), path
    )
    return found, heading


def _entries(rows: list[Row]) -> list[Entry]:
    return [Entry(line, _text(cells)) for line, cells in rows]


def _text(cells: list[str]) -> str:
    return "\t".join(filter(None, cells))


def _below_titles(
    rows: list[Row], fits: Callable[[str], object], is_flawed: Callable[[str], object]
) -> list[Entry]:
    """The lines of the classes, if each below the titles ``fits`` one form."""

    def is_data(cells: list[str]) -> object:
        return fits(_text(cells)) or is_flawed(_text(cells))

    found = _entries(list(take_header(rows, is_data)[1]))
    if len(found) < 2 or not all(fits(entry.name) for entry in found):
        return []
    titles = [row.cells for row in rows if row.line < found[0].line]
    return found if len(titles) <= TITLE_ROWS and not any(map(is_data, titles)) else []


def _colour_in(text: str) -> re.Match[str] | None:
    match = COLOUR.search(AFTER_COLOUR.sub(r"\1", text))
    return match if match and parse_colour(match[0]) else None


def _painted(lines: list[Entry], path: Path) -> list[Entry]:
    """The lines with their colours apart, unless that leaves no names: then the numbers were no colours."""
    found = []
    for entry in lines:
        if match := _colour_in(entry.name):
            before, after = match.string[: match.start()], match.string[match.end() :]
            if ":" in match[0] and not before.rstrip().endswith(":"):
                raise _unclear(path, entry.name, "Expected `road:128,64,128::`.")
            name = _text([side.strip('\t :=,"') for side in (before, after)])
            found.append(Entry(entry.line, name, colour=parse_colour(match[0])))
    return found if any(entry.name and not FIGURE.fullmatch(entry.name) for entry in found) else []


def _numbers_are_in_names(lines: list[Entry], pattern: re.Pattern[str]) -> bool:
    """Whether only the numbers tell names apart, as in `zone 1`, `zone 2`, and they are hardly values."""
    listed = [
        (int(match["value"]), match["name"]) for line in lines if (match := pattern.fullmatch(line.name))
    ]
    values = [value for value, _ in listed]
    names = [name for value, name in listed if not is_void(value, name)]
    if len(set(names)) == len(names) or any("\t" in line.name for line in lines):
        return False
    below_a_background = len(listed) < len(lines) and 0 not in values
    return len({name for _, name in listed}) == 1 or len(set(values)) < len(values) or below_a_background


def _refuse_flawed_lines(lines: list[Entry], path: Path) -> None:
    """Where most lines have a colour or a value, or any has several cells, they are no plain names."""
    names = [line.name for line in lines]
    for has_it in (COLOUR.search, NUMBERED[0].fullmatch)[
        : 1 if _numbers_are_in_names(lines, NUMBERED[0]) else 2
    ]:
        if 0 < 2 * len(lacking := [name for name in names if not has_it(name)]) < len(names):
            raise _unclear(path, lacking[0], EXPECTED)
    for name in names:
        if "\t" in name:
            raise _unclear(path, name, f"{EXPECTED}\n{OPTION}")


def _check_names(names: list[str], further_columns: bool, path: Path) -> None:
    """What stands where names usually do may be colours or statistics, or the values below their title."""
    are_values = names and all(map(WHOLE.fullmatch, names[1:])) and VALUE_TITLE.fullmatch(names[0])
    if are_values or any(map(COLOUR_ALONE.fullmatch, names)):
        raise InputError(f"{path} has values or colours, but no names for the classes.\n{EXPECTED}")
    if further_columns and all(map(FIGURE.fullmatch, names)):
        if not all(map(WHOLE.fullmatch, names)):
            raise InputError(f"{path}: cannot tell which columns hold the values and the names.\n{OPTION}")
        logging.getLogger("horolab").warning(
            f"The numbers in the second column of {path} ({some(names)}) are read as the classes' names. "
            f"Are the names elsewhere? {OPTION}"
        )


def _unclear(path: Path, text: str, advice: str) -> InputError:
    return InputError(f"{path}: cannot make out the line {text.expandtabs(1)!r}.\n{advice}")

"""The classes of a table whose header, or whose user, says which columns hold names, values and colours."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from heads._support.errors import InputError, unknown
from heads._support.tables import Row, Table, take_header

Colour = tuple[int, ...]
Columns = Mapping[str, str | int]

FIGURE = re.compile(r"[-+]?\d[\d.,]*(e[-+]?\d+|%)?", re.IGNORECASE)
WHOLE = re.compile(r"-?\d+(\.0)?")
COLOUR = re.compile(
    r"#(?P<hex>[0-9a-f]{6})\b"
    # The last three of a run of numbers. CVAT goes on with `:parts:actions`.
    r"|(?:rgb)?[(\[]?(?<![\w.])(?P<rgb>\d{1,3}(?:[\s,]+\d{1,3}){2})(?![\w.]|[\s,]+\d+\b)[)\]]?(?::.*:.*)?",
    re.IGNORECASE,
)
# Titles in lower case with letters alone. An earlier pattern goes before a later one.
TITLES = {
    "name": (r"(class|label|category|object)?names?", r"(class|label|category|object)(es|s)?"),
    "value": (
        r"(pixel|mask|gr[ae]y|label|class)?values?|pixel|gr[ae]y(level)?",
        r"(class|label|category|train)?(id|idx|index|number)|class|label|code|no|nr",
    ),
    "colour": (r"(class|label)?(rgb|bgr|hex)?(colou?r|rgb|bgr|hex)(rgb|bgr|hex|code|values?)?",),
}
CHANNELS = (r"(colou?r|rgb)?(r|red)", r"(colou?r|rgb)?(g|green)", r"(colou?r|rgb)?(b|blue)")
OPTION = "Name the columns by title or by number from 1, as in --data.class_columns '{name: 3, value: 1}'."


class Entry(NamedTuple):
    """One class as a file lists it."""

    line: int
    name: str
    value: int | None = None
    colour: Colour | None = None


def parse_colour(text: str) -> Colour | None:
    """``#8040ff``, or three numbers from 0 to 255."""
    if not (found := COLOUR.fullmatch(text)):
        return None
    colour = tuple(
        bytes.fromhex(found["hex"]) if found["hex"] else map(int, re.findall(r"\d+", found["rgb"]))
    )
    return colour if max(colour) <= 255 else None


def by_columns(rows: list[Row], given: Columns, path: Path) -> list[Entry] | None:
    """The classes, or None if nothing says where they are. A ``given`` colour may be three, as ``r,g,b``."""
    for role in given.keys() - TITLES.keys():
        raise unknown("key in data.class_columns", role, TITLES)
    if given and "name" not in given:
        raise InputError(f"data.class_columns does not say which column has the classes' names.\n{OPTION}")
    wanted = [re.split(r"\s*,\s*", str(given[role])) if role in given else [] for role in TITLES]
    has_data = any(_has_figures(row.cells) for row in rows)

    def rank(cells: list[str]) -> int:
        return len(cells) > 1 and has_data + (_count_titles(cells) > 0)

    header, body = take_header(rows, _has_figures, chain(*wanted), rank)
    table = Table.of(header, body)
    if given:
        name, value, colour = ([table.find(part, path, OPTION) for part in parts] for parts in wanted)
    elif len(rows) == 1 and _count_titles(header) > 1:
        raise InputError(f"{path} has a header, but no classes below it.")
    else:
        name, value, colour = _by_titles(table, header, path)
    if not name:
        return None
    entries = []
    for line, cells in table.rows():
        number = cells[value[0]] if value else ""
        paint = _cell_colour(",".join(cells[i].removesuffix(".0") for i in colour))
        if not cells[name[0]] or (value and not WHOLE.fullmatch(number)) or (colour and not paint):
            raise InputError(
                f"{path}: cannot make out the line {' '.join(cells).strip()!r}.\n"
                "Each class needs a name. Values are whole numbers, and a colour is three from 0 to 255."
            )
        entries.append(Entry(line, cells[name[0]], int(float(number)) if value else None, paint))
    return entries


def _by_titles(table: Table, header: list[str], path: Path) -> tuple[list[int], list[int], list[int]]:
    """The columns of the names, the values and the colours, or no names if the header does not tell."""

    def mostly(fits: Callable[[str], object]) -> list[int]:
        """The columns in which most cells fit. Any other cell there is refused later."""
        return [
            i
            for i in range(len(header))
            if 2 * sum(map(bool, map(fits, table.columns[i]))) > len(table.lines)
        ]

    whole, painted = mostly(WHOLE.fullmatch), mostly(parse_colour)
    channels = [_titled(header, [pattern], mostly(FIGURE.fullmatch))[:1] for pattern in CHANNELS]
    colour = (
        list(chain(*channels))
        if all(channels)
        else _titled(header, TITLES["colour"], mostly(_cell_colour))[:1]
    )
    values = _titled(header, TITLES["value"], whole) or [i for i in whole if i == 0 and i not in colour]
    texts = [i for i in mostly(lambda cell: cell and not _has_figures([cell])) if i not in colour]
    # A colour without quotes spills over into further cells.
    if not (values or colour) or ((painted or len(table.all) > len(header)) and not colour):
        return [], [], []
    names = _titled(header, TITLES["name"][:1], [*texts, *range(len(header))])
    if not names:
        names = _titled(header, TITLES["name"], texts) or (texts if len(texts) == 1 else [])
        if names and values[:1] == [0] and 1 not in colour and _second_has_the_names(table, names[0]):
            names = []
    if colour and colour[0] <= 1 and not (names or texts):
        raise InputError(f"{path} has colours, but no names for the classes.\n{OPTION}")
    if names and values and values[0] > 0 and len({table.columns[i] for i in values}) > 1:
        raise InputError(
            f"{path}: the values could be in any of the columns {table.describe(values)}.\n{OPTION}"
        )
    return names, values, colour


def _titled(header: Sequence[str], patterns: Iterable[str], among: Iterable[int]) -> list[int]:
    """The columns whose titles fit the first pattern that any fits."""
    titles = {i: re.sub("[^a-z]", "", header[i].lower()) for i in among}
    ranks = ([i for i, title in titles.items() if re.fullmatch(pattern, title)] for pattern in patterns)
    return next(filter(None, ranks), [])


def _count_titles(cells: list[str]) -> int:
    words = [i for i, cell in enumerate(cells) if not _cell_colour(cell)]
    return len(_titled(cells, ["|".join(chain(*TITLES.values(), CHANNELS))], words))


def _second_has_the_names(table: Table, other: int) -> bool:
    """Whether the names follow the values, as they usually do, and column ``other`` holds groups or notes."""
    is_titled = _titled(table.titles, (*TITLES["name"], "description|title"), [other])
    repeats = table.distinct(other) < table.distinct(1)
    return other > 1 and (repeats or (not is_titled and all(map(WHOLE.fullmatch, table.columns[1]))))


def _cell_colour(cell: str) -> Colour | None:
    """In a column of colours, ``8040ff`` is one too."""
    return parse_colour(cell) or parse_colour(f"#{cell}")


def _has_figures(cells: list[str]) -> bool:
    return any(FIGURE.fullmatch(cell) or parse_colour(cell) for cell in cells)

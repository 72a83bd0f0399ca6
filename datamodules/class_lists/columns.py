"""Which columns of a table of classes hold the names, the values and the colours."""

import re
from collections.abc import Callable, Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from heads._support.errors import InputError, some, unknown

Colour = tuple[int, ...]
Columns = Mapping[str, str | int]

TITLE_ROWS = 3
NUMBER = re.compile(r"[-+]?\d[\d.,]*(e[-+]?\d+|%)?", re.IGNORECASE)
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

    name: str
    value: int | None
    colour: Colour | None


def parse_colour(text: str) -> Colour | None:
    """``#8040ff``, or three numbers from 0 to 255."""
    found = COLOUR.fullmatch(text)
    if found is None:
        return None
    colour = tuple(
        bytes.fromhex(found["hex"]) if found["hex"] else map(int, re.findall(r"\d+", found["rgb"]))
    )
    return colour if max(colour) <= 255 else None


def by_header(rows: list[list[str]], path: Path) -> list[Entry] | None:
    """The classes of a table whose header says where their names, and their values or colours, are."""
    start = _body_start(rows)
    if not 0 < start < len(rows):
        return None
    titles = list(map(_plain, rows[start - 1]))
    table = _columns(rows[start:], len(titles))

    def titled(patterns: Sequence[str], among: Sequence[int]) -> list[int]:
        """The columns whose titles fit the first pattern that any fits."""
        ranks = ([place for place in among if re.fullmatch(pattern, titles[place])] for pattern in patterns)
        return next(filter(None, ranks), [])

    def mostly(fits: Callable[[str], object]) -> list[int]:
        """The columns in which most cells fit. Any other cell there is refused later."""
        return [
            place for place, cells in enumerate(table) if 2 * sum(map(bool, map(fits, cells))) > len(cells)
        ]

    whole, painted, numbers = mostly(WHOLE.fullmatch), mostly(parse_colour), mostly(_is_number)
    channels = [titled([pattern], whole)[:1] for pattern in CHANNELS]
    colour = list(chain(*channels)) if all(channels) else titled(TITLES["colour"], mostly(_cell_colour))[:1]
    values = titled(TITLES["value"], whole) or ([0] if 0 in whole and 0 not in colour else [])
    texts = [place for place in range(len(titles)) if place not in painted + numbers + colour]
    names = titled(TITLES["name"][:1], texts + whole)
    if not names:
        names = titled(TITLES["name"], texts) or (texts if len(texts) == 1 else [])
        if names and values[:1] == [0] and 1 not in colour and _second_has_the_names(table, titles, names[0]):
            names = []
    if not names and colour and colour[0] <= 1 and not texts:
        raise InputError(f"{path} has colours, but no names for the classes.\n{OPTION}")
    # A colour without quotes spills over into further cells.
    spilt = len(rows[-1]) > len(titles)
    if not names or not (values or colour) or ((painted or spilt) and not colour):
        return None
    if values and values[0] > 0 and any(table[place] != table[values[0]] for place in values):
        listed = some(rows[start - 1][place] for place in values)
        raise InputError(f"{path}: the masks' values could be in any of the columns {listed}.\n{OPTION}")
    return _entries(table, names[0], values[:1], colour, path)


def by_option(rows: list[list[str]], columns: Columns, path: Path) -> list[Entry]:
    """The classes in the ``columns`` that a user named. A colour may take three, as ``r,g,b``."""
    for role in columns.keys() - TITLES.keys():
        raise unknown("key in data.class_columns", role, TITLES)
    if "name" not in columns:
        raise InputError(f"data.class_columns does not say which column has the classes' names.\n{OPTION}")
    wanted = {role: [part.strip() for part in str(given).split(",")] for role, given in columns.items()}
    words = {part.lower() for parts in wanted.values() for part in parts if not part.isdecimal()}
    top = [[cell.lower() for cell in row] for row in rows[: TITLE_ROWS + 1]]
    start = next((place + 1 for place, row in enumerate(top) if words & set(row)), _body_start(rows))
    titles, width = top[start - 1] if start else [], max(map(len, rows), default=0)

    def place(part: str) -> int:
        if part.lower() in titles:
            return titles.index(part.lower())
        if not (part.isdecimal() and 1 <= int(part) <= width):
            raise InputError(
                f"{path} has no column {part!r}; its titles are {some(titles, 12) or 'missing'}.\n{OPTION}"
            )
        return int(part) - 1

    name, value, colour = ([place(part) for part in wanted.get(role, [])] for role in TITLES)
    return _entries(_columns(rows[start:], width), name[0], value, colour, path)


def _second_has_the_names(table: list[list[str]], titles: list[str], other: int) -> bool:
    """Whether the names follow the values, as they usually do, and column ``other`` holds groups or notes."""
    titled = re.fullmatch("|".join((*TITLES["name"], "description", "title")), titles[other])
    repeats = len(set(table[other])) < len(set(table[1]))
    return other > 1 and (repeats or (not titled and all(map(WHOLE.fullmatch, table[1]))))


def _plain(title: str) -> str:
    return re.sub("[^a-z]", "", title.lower())


def _cell_colour(cell: str) -> Colour | None:
    """In a column of colours, ``8040ff`` is one too."""
    return parse_colour(cell) or parse_colour(f"#{cell}")


def _is_number(cell: str) -> bool:
    return not cell or bool(NUMBER.fullmatch(cell))


def _body_start(rows: list[list[str]]) -> int:
    """The first row of classes. A header has several cells, all words, and if possible a known title."""

    def wordy(row: list[str]) -> bool:
        return len(row) > 1 and not any(cell and (_is_number(cell) or parse_colour(cell)) for cell in row)

    def known(row: list[str]) -> bool:
        return any(re.fullmatch("|".join(chain(*TITLES.values())), _plain(title)) for title in row)

    headers = [(known(row), n + 1) for n, row in enumerate(rows[: TITLE_ROWS + 1]) if wordy(row)]
    titled, start = max(headers, default=(False, 0))
    return start if titled or not all(map(wordy, rows)) else 0


def _columns(rows: list[list[str]], width: int) -> list[list[str]]:
    return [[row[place] if place < len(row) else "" for row in rows] for place in range(width)]


def _entries(
    table: list[list[str]], name: int, value: list[int], colour: list[int], path: Path
) -> list[Entry]:
    entries = []
    for row in zip(*table, strict=True):
        number = row[value[0]] if value else ""
        paint = _cell_colour(",".join(row[place].removesuffix(".0") for place in colour))
        if not row[name] or (value and not WHOLE.fullmatch(number)) or (colour and not paint):
            raise InputError(
                f"{path}: cannot make out the line {' '.join(row).strip()!r}.\n"
                "Each class needs a name. Values are whole numbers, and a colour is three from 0 to 255."
            )
        entries.append(Entry(row[name], int(float(number)) if value else None, paint))
    return entries

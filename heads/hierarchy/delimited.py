"""From the text of a table, as a person or a spreadsheet saved it, to rows of cells."""

import csv
import io
import re
from collections.abc import Iterator
from typing import NamedTuple

from heads._support.errors import InputError

# Rarest first, since a tie goes to the first: names hold commas more often than tabs.
DELIMITERS = "\t;|,"
_SAMPLE_LINES = 1000
_EXCEL_HINT = re.compile(r'\s*"?sep=([^"\r\n])')
_QUOTED = re.compile(r'(?<![^\s;|,])"[^"]*"')
# Comments, Excel's hint at the delimiter, and Markdown's fences and rules.
_NOT_A_ROW = re.compile(r"# |sep=|```|[-:]{3,}$")


class Row(NamedTuple):
    line: int
    cells: list[str]


def first_lines(text: str) -> list[str]:
    """Enough of the lines that are neither blank nor comments to tell a file's format by."""
    lines = text[: 1000 * _SAMPLE_LINES].split("\n", _SAMPLE_LINES)[:_SAMPLE_LINES]
    return [line for line in lines if line.strip() not in ("", "#") and not line.startswith("# ")]


def find_delimiter(text: str) -> str | None:
    """The delimiter that a ``sep=`` line names, or else the one that most lines hold outside quotes."""
    if hint := _EXCEL_HINT.match(text):
        return hint[1]
    lines = [_QUOTED.sub("_", line).strip() for line in first_lines(text)]
    reach = {mark: sum(mark in line for line in lines) for mark in DELIMITERS}
    return max(reach, key=reach.__getitem__) if any(reach.values()) else None


def read_rows(text: str, source: object, delimiter: str | None = None) -> Iterator[Row]:
    r"""The rows that say something, one at a time, so that the caller can stop at its own limit.

    Blank rows and comments (``# `` and then any text) are skipped. Cells are trimmed, and the empty ones at
    the end of a row are dropped, so rows may differ in length.

    Args:
        text: The table.
        source: The file, for messages.
        delimiter: By default ``find_delimiter``'s. With ``" "``, any run of spaces parts two cells.

    Example:
        >>> list(read_rows("# pets\ncat ; 1,5;\n\ndog;2\n", "pets.csv"))
        [Row(line=2, cells=['cat', '1,5']), Row(line=4, cells=['dog', '2'])]
    """
    delimiter = delimiter or find_delimiter(text) or "\t"
    reader = csv.reader(
        io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True, strict=True
    )
    end = 0
    try:
        for raw in reader:
            line, end = end + 1, reader.line_num
            cells = list(map(str.strip, raw))
            while cells and not cells[-1]:
                cells.pop()
            is_comment = cells[:1] == ["#"] and (delimiter == " " or len(cells) == 1)
            if cells and not is_comment and not _NOT_A_ROW.match(cells[0] or cells[-1]):
                yield Row(line, cells)
    except csv.Error as error:
        raise InputError(
            f"{source}, line {end + 1}: not a valid table: {error}. Look for a stray quote."
        ) from None

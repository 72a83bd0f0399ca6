"""The one reader of tables, as people and spreadsheets save them.

``read_rows`` turns text into rows, ``take_header`` parts the data from what stands around it, and a ``Table``
holds the data by its columns.
"""

import csv
import io
import re
import shlex
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice, takewhile, zip_longest
from typing import NamedTuple

from heads._support.errors import InputError, some
from heads._support.names import fold

# Rarest first, since a tie goes to the first: names hold commas more often than tabs.
DELIMITERS = "\t;|,"
NUMBER = re.compile(r"[-+]?\d+([.,]\d+)?([eE][-+]?\d+)?")
MARGIN = 50
"""The rows at each end of a table that may be other than data."""
_SAMPLE_LINES, _DETECTED_CHARACTERS = 1000, 4096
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
    """The delimiter that a ``sep=`` line names, or else the one that best fits the first lines."""
    if hint := _EXCEL_HINT.match(text):
        return hint[1]
    lines = [_QUOTED.sub("x", line).strip() for line in first_lines(text)]
    # A title or a few names may hold any mark, but a delimiter is in about every row.
    marks = _most_common(DELIMITERS, lines, 0.6)
    if len(marks) > 1 and "\t" not in marks:
        import clevercsv  # Slow to import.

        # It favours many columns, so it must not see the commas of 1,5 or 255,0,0 or "tench, Tinca tinca".
        lines = [re.sub(r"(?<=\d),(?=\d)|,(?= )", "", line) for line in lines]
        marks = _most_common(marks, lines, 1) or marks
        dialect = clevercsv.Detector().detect("\n".join(lines)[:_DETECTED_CHARACTERS], marks)
        return (dialect and dialect.delimiter) or marks[0]
    return next(iter(marks), None)


def _most_common(marks: Iterable[str], lines: list[str], share: float) -> list[str]:
    """The marks that are in at least this ``share`` of as many lines as the most common one."""
    reach = {mark: sum(mark in line for line in lines) for mark in marks}
    return [mark for mark, count in reach.items() if count and count >= share * max(reach.values())]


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


def filled(cells: Iterable[str]) -> int:
    return sum(map(bool, cells))


def take_header(
    rows: Iterable[Row],
    is_data: Callable[[list[str]], object],
    named: Iterable[object] = (),
    rank: Callable[[list[str]], int] = bool,
    skipped: Callable[[Row], None] = lambda row: None,
) -> tuple[list[str], Iterator[Row]]:
    r"""A table's header, or no cells, and its rows of data. Only what data looks like differs between tables.

    The header is the row that holds the ``named`` titles, or else the best one above the first row of data.
    Left out are its repeats, the titles above it or alone in the first rows, and a total or notes at the end.

    Args:
        is_data: Whether a row's cells are surely data.
        named: The columns that the user gave, by title or by number.
        rank: How surely a row's cells are the header, where 0 rules it out. A tie goes to the lower row.
        skipped: Is told of each row left out that could have been data.

    Example:
        >>> rows = read_rows("Pets,,\nname,kind,legs\nRex,dog,4\nTotal,,4", "pets.csv")
        >>> header, rows = take_header(rows, is_data=lambda cells: cells[-1].isdecimal())
        >>> header, list(rows)
        (['name', 'kind', 'legs'], [Row(line=3, cells=['Rex', 'dog', '4'])])
    """
    rows = iter(rows)
    top = list(islice(rows, MARGIN))
    wanted = {fold(str(title)) for title in named if not str(title).isdecimal()}
    wide = [row for row in top if len(row.cells) > 1] or top
    above = [row for row in takewhile(lambda row: not is_data(row.cells), wide) if rank(row.cells)]
    by_name = (row for row in top if wanted and wanted <= set(map(fold, row.cells)))
    if header := next(by_name, None) or max(above[::-1], key=lambda row: rank(row.cells), default=None):
        del top[: top.index(header) + 1]
    elif len(wide) < len(top):
        while filled(top[0].cells) == 1 and not is_data(top[0].cells) and len(top) > 1:
            skipped(top.pop(0))
    titles = header.cells if header else []

    def body() -> Iterator[Row]:
        end = deque(row for row in top if row.cells != titles)  # Held back, since any may be the last.
        for row in rows:
            if row.cells != titles:
                end.append(row)
                yield end.popleft()
        while len(end) > 1 and _is_footer(end[-1].cells, is_data):
            skipped(end.pop())
        yield from end

    return titles, body()


def _is_footer(cells: list[str], is_data: Callable[[list[str]], object]) -> bool:
    """Whether a row is the word "Total" before sums, or a note such as "Source: our lab"."""
    text, *rest = filter(None, cells)
    is_total = fold(text).rstrip(":") == "total" and all(map(NUMBER.fullmatch, rest))
    is_note = not rest and (":" in text or text.count(" ") > 1)
    # Sums look like data, but the gaps between them do not.
    return (is_total or is_note) and not is_data([text] if "" in cells else cells)


class Table:
    """Columns of equal length, each known by its index.

    Attributes:
        titles: One for each column, and empty without a header.
        lines: Each row's line in the file.
        places: Each column's number in the file, from 1.
        all: The indices of the columns.
    """

    def __init__(
        self,
        titles: Sequence[str],
        lines: Sequence[int],
        columns: Sequence[Sequence[str]],
        places: Sequence[int] = (),
    ) -> None:
        self.titles, self.lines, self.columns = titles, lines, columns
        self.places = places or range(1, len(columns) + 1)
        self.all = range(len(columns))
        self._distinct: dict[int, int] = {}
        self._folded: dict[int, list[str]] = {}

    @classmethod
    def of(cls, header: Sequence[str], rows: Iterable[Row]) -> "Table":
        """The table of these rows, with empty cells at the end of the short ones."""
        body = list(rows)
        whole = list(zip_longest(header, *(row.cells for row in body), fillvalue=""))
        return cls([cells[0] for cells in whole], [row.line for row in body], [cells[1:] for cells in whole])

    def rows(self) -> Iterable[tuple[int, tuple[str, ...]]]:
        return zip(self.lines, zip(*self.columns, strict=True), strict=True)

    def select(self, columns: Iterable[int]) -> "Table":
        """These columns, without the rows that are then empty or repeat an earlier one."""
        kept = list(columns)
        if kept == list(self.all):
            return self
        rows: dict[tuple[str, ...], int] = {}
        for cells, line in zip(zip(*(self.columns[i] for i in kept), strict=True), self.lines, strict=False):
            rows.setdefault(cells, line)
        rows.pop(("",) * len(kept), None)
        titles, places = [self.titles[i] for i in kept], [self.places[i] for i in kept]
        return Table(titles, list(rows.values()), list(zip(*rows, strict=True)) or [()] * len(kept), places)

    def find(self, name: str | int, source: object, advice: str) -> int:
        """The column that the user gave by its number or its title."""
        given = str(name).strip()
        for key, names in ((str, map(str, self.places)), (str, self.titles), (fold, self.titles)):
            if found := [i for i, own in enumerate(names) if key(own) == key(given)]:
                break
        if len(found) != 1:
            problem = f"{'several columns are' if found else 'no column is'} called {given!r}"
            raise InputError(f"{source}: {problem}.\nThe columns are {self.describe(self.all)}.\n{advice}")
        return found[0]

    def describe(self, columns: Iterable[int]) -> str:
        """Each column's number, and its title or else its first cell."""
        names = {i: self.titles[i] or next(filter(None, self.columns[i]), "") for i in columns}
        return some((f"{self.places[i]} {name[:40]!r}" for i, name in names.items()), 40)

    def spell(self, columns: Sequence[int]) -> str:
        """``columns`` as the user would give them."""
        names = [self.titles[i] for i in columns]
        is_typable = all(re.fullmatch(r"[^\W\d][\w .()-]*", name) for name in names)
        is_clear = is_typable and all(self.titles.count(name) == 1 for name in names)
        return shlex.quote(",".join(names if is_clear else (str(self.places[i]) for i in columns)))

    def folded(self, column: int) -> list[str]:
        if column not in self._folded:
            folds = {name: fold(name) for name in set(self.columns[column])}
            self._folded[column] = [folds[name] for name in self.columns[column]]
        return self._folded[column]

    def distinct(self, column: int) -> int:
        if column not in self._distinct:
            self._distinct[column] = len(set(self.columns[column]) - {""})
        return self._distinct[column]

    def mostly(self, column: int, fits: Callable[[str], object]) -> bool:
        """Whether more than half of the column's cells fit, leaving aside the empty ones."""
        cells = list(islice(filter(None, self.columns[column]), 5000))
        return 2 * sum(bool(fits(cell)) for cell in cells) > len(cells)

    def is_numeric(self, column: int) -> bool:
        return all(map(NUMBER.fullmatch, filter(None, self.columns[column])))

    def is_varied(self, column: int) -> bool:
        """Whether most rows have a value of their own, as ids and names do."""
        return 2 * self.distinct(column) > len(self.lines)

    def straddling(self, inner: int, outer: int) -> float:
        """The share of the names in ``inner`` that go with several in ``outer``. It is 0 if they nest."""
        links = set(zip(self.folded(inner), self.folded(outer), strict=True))
        counts = Counter(name for name, group in links if name and group)
        return sum(count > 1 for count in counts.values()) / max(len(counts), 1)

    def are_twins(self, first: int, second: int) -> bool:
        """Whether the two columns name the same things, one to one."""
        return not self.straddling(first, second) and not self.straddling(second, first)

"""One table or list with a row per image: its header, and which column holds what."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import dropwhile, islice
from pathlib import Path

from datamodules.images.file_index import FileIndex
from datamodules.listing import IMAGE_SUFFIXES
from datamodules.splits import split_of
from heads._support.errors import InputError, some
from heads.hierarchy.delimited import Row, find_delimiter, read_rows
from heads.hierarchy.names import fold

Columns = Mapping[str, str | int]
"""The title, or number from 1, of a table's ``file``, ``label`` or ``split`` column."""
SAMPLE_ROWS, FIRST_CHARACTERS = 2000, 1 << 16
_LABEL_TITLE = re.compile(r"(?:label|class|category|target|choice)(?:e?s)? ?(?:name|id|idx|index)?")
_SPLIT_TITLE = re.compile(r"(?:data ?(?:set)? ?)?(?:split|partition)|is ?(?:train|val|test).*")


class ImageTable:
    """The text of a table whose rows name images of ``index``. It refuses any other text.

    Args:
        near: The folders in which to look first for a file.
        given: The columns that the user has named.
    """

    def __init__(self, path: Path, text: str, index: FileIndex, near: Sequence[str], given: Columns) -> None:
        self.path, self.text, self.index, self.near, self.given = path, text, index, near, given
        # The last two are for a file and its label with a space between, and for files alone.
        self._delimiter = max(dict.fromkeys((find_delimiter(text) or " ", " ", "\t")), key=self._images_found)
        self._two_cells = False
        self._two_cells = self._delimiter == " " and self._holds_spaces_within_cells()
        first = next((row for row in self._all_rows() if any(map(self._matches, row.cells))), None)
        if first is None:
            raise InputError(
                f"{path} names none of the images, such as {some(index.names[:2]) or 'photo.jpg'}.\n"
                "Expected a row for each image, with its file's name and its class."
            )
        top = list(islice(self._all_rows(), SAMPLE_ROWS))
        before = [row for row in top if row.line < first.line]
        # Rows above the first image that exists are titles, the header, and images that are missing.
        at = [column for column, cell in enumerate(first.cells) if self._matches(cell)]
        wordy = [row for row in before if not _is_data(row.cells, at)]
        header = next((row for row in reversed(wordy) if len(row.cells) >= min(len(first.cells), 2)), None)
        self.titles = header.cells if header else []
        self._start = max((row.line for row in wordy), default=0)
        head = [row.cells for row in top if row.line > self._start]
        self._sample = list(dict.fromkeys(map(tuple, [first.cells, *head, *self._further_rows()])))
        self.width = max(map(len, [self.titles, *self._sample]))
        self.file_column = self._file_column()

    def rows(self) -> Iterator[Row]:
        """The rows below the header."""
        return dropwhile(lambda row: row.line <= self._start, self._all_rows())

    def titled(self, title: str) -> int | None:
        """The column of this title, if there is one."""
        return next((column for column, own in enumerate(self.titles) if fold(own) == fold(title)), None)

    def split_column(self) -> int | None:
        """The column that says which split a row is in, if there is one."""
        if "split" in self.given:
            return self._given("split")
        found = [
            column
            for column in self._other_columns()
            if (len(values := self._values(column)) < 10 and "train" in map(split_of, values))
            and all(map(split_of, values))
        ] or [column for column in self._other_columns() if _SPLIT_TITLE.fullmatch(self._title(column))]
        return self._only(found, "split") if found else None

    def label_columns(self, without: Collection[int | None], classes: Collection[str] = ()) -> list[int]:
        """The column of the labels, or none; or a column for each class, if each row marks one with a 1.

        ``classes`` are those of the training split, where this table is of another.
        """
        if "label" in self.given:
            return [self._given("label")]
        columns = [column for column in self._other_columns() if column not in without]
        if found := self.titled_as_label():
            columns = [column for column in found if column in columns]
        elif self._is_one_hot(columns):
            return columns
        elif classes:
            columns = [column for column in columns if self._mostly_among(column, classes)]
        elif len(columns) > 1:
            columns = [c for c in columns if 1 < len(self._values(c)) < len(self._sample)] or columns
        if len(columns) > 1 and self._say_the_same(columns):  # A class's name beside its number.
            columns = [max(columns, key=lambda c: (self._values(c) <= set(classes), not self._numeric(c)))]
        return [self._only(columns, "label")] if columns else []

    def titled_as_label(self) -> list[int]:
        """The columns with a title such as "label". Beside "species", "class" is only a rank."""
        titles = [self._title(column) for column in range(self.width)]
        is_taxonomy = not {"species", "genus", "family"}.isdisjoint(titles)
        return [
            column
            for column in self._other_columns()
            if _LABEL_TITLE.fullmatch(titles[column]) and not (is_taxonomy and titles[column] == "class")
        ]

    def could_be_a_class_list(self) -> bool:
        """Whether it is like "0 cat, 1 dog", whose numbers name images only by chance."""
        is_unique = all(len(self._values(column)) == len(self._sample) for column in range(self.width))
        return self.width > 1 and is_unique and self._numeric(self.file_column)

    def _all_rows(self, text: str | None = None) -> Iterator[Row]:
        rows = read_rows(self.text if text is None else text, self.path, self._delimiter)
        return (Row(line, _file_and_label(cells)) for line, cells in rows) if self._two_cells else rows

    def _further_rows(self) -> Iterator[list[str]]:
        """Some rows from the rest of a long table, which is often sorted by class or split."""
        lines = self.text.split("\n")[SAMPLE_ROWS:]
        for line in lines[:: 1 + len(lines) // SAMPLE_ROWS]:
            with suppress(InputError):  # The line may be part of a quoted cell.
                yield from (cells for _, cells in self._all_rows(line) if any(map(self._matches, cells)))

    def _images_found(self, delimiter: str) -> int:
        """How many of the first rows name an image, if this is the delimiter."""
        count = 0
        with suppress(InputError):  # Under another delimiter, a quote is a stray one.
            for _, cells in islice(read_rows(self.text[:FIRST_CHARACTERS], self.path, delimiter), 200):
                count += any(map(self._matches, cells + _file_and_label(cells) * (delimiter == " ")))
        return count

    def _holds_spaces_within_cells(self) -> bool:
        """Whether the words of each line are a file and its label, rather than a column each."""
        rows = [row.cells for row in islice(self._all_rows(), SAMPLE_ROWS)]
        found = [cells for cells in rows if any(map(self._matches, cells))]
        listed = found + [cells for cells in rows if any(map(_is_image, cells))]
        if not found or len(set(map(len, listed))) > 1:
            return True
        only_words = not any(cell.isdigit() or split_of(cell) for cells in found for cell in cells[1:])
        return only_words and len(found[0]) > 2 and found[0] is rows[0]

    def _file_column(self) -> int:
        if "file" in self.given:
            return self._given("file")
        # Numbers of classes or rows may name files too, but fewer, or with no extension and no title.
        files = [
            {found[0] for c in self._values(n) if (found := self._matches(c))} for n in range(self.width)
        ]
        columns = [column for column, found in enumerate(files) if len(found) >= 0.8 * max(map(len, files))]
        columns = [column for column in columns if any(map(_is_image, self._values(column)))] or columns
        columns = [column for column in columns if self._title(column)] or columns
        named = {tuple(tuple(self._matches(cell)) for cell in self._cells(column)) for column in columns}
        return columns[0] if len(named) == 1 else self._only(columns, "file")

    def _other_columns(self) -> list[int]:
        """Those that hold something other than files. pandas writes its row numbers under no title."""
        return [
            column
            for column in range(self.width)
            if column != self.file_column
            and (self._title(column) or not self.titles)
            and not any(map(_is_image, self._values(column)))
        ]

    def _is_one_hot(self, columns: list[int]) -> bool:
        marks = [[cell.removesuffix(".0") for cell in self._cells(column)] for column in columns]
        is_binary = all(set(column) <= {"0", "1"} for column in marks)
        marked = [row.count("1") for row in zip(*marks, strict=True)]
        return bool(self.titles) and len(columns) > 1 and is_binary and 2 * marked.count(1) > len(marked)

    def _mostly_among(self, column: int, classes: Collection[str]) -> bool:
        return 2 * sum(cell in classes for cell in self._cells(column)) > len(self._sample)

    def _say_the_same(self, columns: list[int]) -> bool:
        together = set(zip(*map(self._cells, columns), strict=True))
        return all(len(set(self._cells(column))) == len(together) for column in columns)

    def _given(self, role: str) -> int:
        name = str(self.given[role])
        if (column := self.titled(name)) is not None:
            return column
        if name.isdecimal() and 1 <= int(name) <= self.width:
            return int(name) - 1
        raise InputError(
            f"data.label_columns names the {role} column {name!r}, but the columns of {self.path} are "
            f"{some(self.titles or range(1, self.width + 1), 12)}."
        )

    def _only(self, columns: list[int], role: str) -> int:
        if len(columns) == 1:
            return columns[0]
        names = [self.titles[column] if self._title(column) else column + 1 for column in columns]
        shown = (f"{name} ({self._cells(column)[0]!r})" for name, column in zip(names, columns, strict=True))
        raise InputError(
            f"In {self.path}, the {role} could be in any of the columns {some(shown, 8)}.\n"
            f"Name it, as in --data.label_columns '{{{role}: {names[0]}}}'."
        )

    def _matches(self, cell: str) -> list[str]:
        return self.index.matches(cell, self.near)

    def _title(self, column: int) -> str:
        return fold(self.titles[column]) if column < len(self.titles) else ""

    def _cells(self, column: int) -> list[str]:
        return [cells[column] if column < len(cells) else "" for cells in self._sample]

    def _values(self, column: int) -> set[str]:
        return set(self._cells(column)) - {""}

    def _numeric(self, column: int) -> bool:
        return all(map(str.isdecimal, self._values(column)))


def _is_image(cell: str) -> bool:
    return cell.lower().endswith(IMAGE_SUFFIXES)


def _is_data(cells: list[str], columns: list[int]) -> bool:
    """Whether a row has a file's name, or in these columns ids with digits."""
    has_ids = all(column < len(cells) and any(map(str.isdigit, cells[column])) for column in columns)
    return has_ids or any(map(_is_image, cells))


def _file_and_label(words: list[str]) -> list[str]:
    end = next((count for count, word in enumerate(words, 1) if _is_image(word)), 1)
    return [" ".join(part) for part in (words[:end], words[end:]) if part]

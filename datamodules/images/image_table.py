"""One table or list with a row per image, and which of its columns holds what."""

import re
import shlex
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import dropwhile, islice
from pathlib import Path

from datamodules.images.file_index import FileIndex
from datamodules.images.records import JSON_SUFFIXES
from datamodules.listing import IMAGE_SUFFIXES
from datamodules.splits import split_of
from heads._support.errors import InputError, some
from heads._support.names import fold
from heads._support.tables import Row, Table, find_delimiter, read_rows, take_header

Columns = Mapping[str, str | int]
"""The title, or number from 1, of a table's ``file``, ``label`` or ``split`` column."""
SAMPLE_ROWS, FIRST_CHARACTERS = 2000, 1 << 16
_LABEL_TITLE = re.compile(r"(?:label|class|category|target|choice)(?:e?s)? ?(?:name|id|idx|index)?")
_LABEL_HINT = re.compile(r"label|class|categor|species|scientific|taxon|common|diagnos")
"""It only orders the columns that the user is offered."""
_SITE_TITLE = re.compile(r"(?:location|site|deployment|station|camera|group) ?(?:id|name)?")
_SPLIT_TITLE = re.compile(r"(?:data ?(?:set)? ?)?(?:split|partition)|is ?(?:train|val|test).*")


class ImageTable:
    """The text of a table whose rows name images of ``index``. It refuses any other text.

    Args:
        near: The folders in which to look first for a file.
        given: The columns that the user has named.
        linked: The other table whose columns ``text`` has too.

    Attributes:
        sample: The rows by which the columns are told apart.
    """

    def __init__(
        self, path: Path, text: str, index: FileIndex, near: Sequence[str], given: Columns, linked: str = ""
    ) -> None:
        self.path, self.text, self.index, self.near, self.given = path, text, index, near, given
        self.is_json = path.suffix.lower() in JSON_SUFFIXES
        self.source, self._is_made = f"{path} with {linked}" if linked else str(path), self.is_json or linked
        # The last two are for a file and its label with a space between, and for files alone.
        delimiters = ("\t",) if self._is_made else (find_delimiter(text) or " ", " ", "\t")
        self._delimiter = max(dict.fromkeys(delimiters), key=self._images_found)
        self._two_cells = self._delimiter == " " and self._holds_spaces_within_cells()
        first = next((row for row in self._read(text) if self._names_an_image(row.cells)), None)
        if first is None:
            cells = [cell for row in islice(read_rows(text, path), 5) for cell in row.cells]
            shown = some(repr(cell[:100]) for cell in list(filter(_is_image, cells)) or cells)
            raise InputError(
                f"{path} names none of the images, such as {some(index.names[:2]) or 'photo.jpg'}. "
                f"It has {shown or 'no rows'}.\n"
                "Expected a row for each image, with its file's name and its class."
            )
        self._named_at = [column for column, cell in enumerate(first.cells) if self.matches(cell)]
        self.titles, rows = self._header_and_rows()
        distinct = {
            tuple(row.cells): row for row in [first, *islice(rows, SAMPLE_ROWS), *self._further_rows()]
        }
        self.sample = Table.of(self.titles, distinct.values())
        self._titles = list(map(fold, self.sample.titles))
        self.width, self.file_column = len(self._titles), self._file_column()
        # pandas writes its row numbers under no title.
        self._other_columns = [
            column
            for column, cells in enumerate(self.sample.columns)
            if column != self.file_column
            and (self._titles[column] or not self.titles)
            and not any(map(_is_image, cells))
        ]

    def rows(self) -> Iterator[Row]:
        """The rows below the header."""
        return self._header_and_rows()[1]

    def at(self, line: int) -> str:
        """A row's place, for a message."""
        return self.source if self._is_made else f"{self.source}, line {line}"

    def shown(self, columns: Sequence[int]) -> str:
        """A line for each of these columns, with a few of its cells."""
        cells = {
            i: dict.fromkeys(repr(cell[:40]) for cell in self.sample.columns[i] if cell) for i in columns
        }
        return "\n".join(f"  {self.sample.describe([i])}: {some(cells[i])}" for i in columns[:20])

    def titled(self, title: str) -> int | None:
        """The column of this title, if there is one."""
        return self._titles.index(fold(title)) if self.titles and fold(title) in self._titles else None

    def site_column(self) -> int | None:
        """The column in which JSON says where each photo was taken, if there is one."""
        sites = (i for i in self._other_columns if self.is_json and _SITE_TITLE.fullmatch(self._titles[i]))
        return min(sites, key=self.sample.distinct, default=None)

    def split_column(self) -> int | None:
        """The column that says which split a row is in, if there is one."""
        found = [
            column
            for column in self._other_columns
            if (len(values := self._values(column)) < 10 and "train" in map(split_of, values))
            and all(map(split_of, values))
        ] or [column for column in self._other_columns if _SPLIT_TITLE.fullmatch(self._titles[column])]
        return self._choose("split", found) if found or "split" in self.given else None

    def label_columns(
        self, without: Collection[int | None], classes: Collection[str] = (), is_part: bool = False
    ) -> list[int]:
        """The column of the labels, or none; or a column for each class, if each row marks one with a 1.

        ``classes`` are those of the training split, where this table is of another. A table that
        ``is_part`` of a split may hold a single class, so its variety says nothing.
        """
        sample, columns = self.sample, [column for column in self._other_columns if column not in without]
        if "label" in self.given:
            return [self._choose("label", columns)]
        if found := self.titled_as_label():
            columns = [column for column in found if column in columns]
        elif self._is_one_hot(columns):
            return columns
        elif classes:
            columns = [column for column in columns if sample.mostly(column, lambda cell: cell in classes)]
        elif not is_part:
            columns = [
                column for column in columns if 1 < sample.distinct(column) < len(sample.lines)
            ] or columns
        together = len(sample.select(columns).lines)
        # A name beside its number.
        if columns and (found or not is_part) and all(sample.distinct(c) == together for c in columns):
            columns = [
                max(columns, key=lambda c: (self._values(c) <= set(classes), not sample.is_numeric(c)))
            ]
        return [self._choose("label", columns)] if columns else []

    def titled_as_label(self) -> list[int]:
        """The columns with a title such as "label". Beside "species", "class" is only a rank."""
        rank = "class" if {"species", "genus", "family"}.intersection(self._titles) else None
        titled = (column for column in self._other_columns if _LABEL_TITLE.fullmatch(self._titles[column]))
        return [column for column in titled if self._titles[column] != rank]

    def could_be_a_class_list(self) -> bool:
        """Whether it is like "0 cat, 1 dog", whose numbers name images only by chance."""
        is_unique = all(self.sample.distinct(column) == len(self.sample.lines) for column in self.sample.all)
        return self.width > 1 and is_unique and self.sample.is_numeric(self.file_column)

    def surely_lists_images(self) -> bool:
        """A note or a tree may name an image too, and a few counts may be the names of numbered ones."""
        cells = self._values(self.file_column)
        least = min(len(self.index.names), 200) // 4 if self.sample.is_numeric(self.file_column) else 0
        return sum(bool(self.matches(cell)) for cell in cells) > max(least, 1)

    def _read(self, text: str) -> Iterator[Row]:
        rows = read_rows(text, self.path, self._delimiter)
        return (Row(line, _file_and_label(cells)) for line, cells in rows) if self._two_cells else rows

    def _header_and_rows(self) -> tuple[list[str], Iterator[Row]]:
        def rank(cells: list[str]) -> int:
            """A row whose image is missing still has a file's name, or an id with digits."""
            has_ids = all(re.search(r"\d", "".join(cells[i : i + 1])) for i in self._named_at)
            is_titled = any(_LABEL_TITLE.fullmatch(fold(cell)) for cell in cells)
            return 0 if has_ids or any(map(_is_image, cells)) else len(set(cells)) + 1000 * is_titled

        titles, rows = take_header(self._read(self.text), self._names_an_image, rank=rank)
        # Types or units may stand below the titles.
        return titles, dropwhile(lambda row: rank(row.cells) and not self._names_an_image(row.cells), rows)

    def _further_rows(self) -> Iterator[Row]:
        """Some rows from the rest of a long table, which is often sorted by class or split."""
        lines = self.text.split("\n")[SAMPLE_ROWS:]
        for line in lines[:: 1 + len(lines) // SAMPLE_ROWS]:
            with suppress(InputError):  # The line may be part of a quoted cell.
                yield from (row for row in self._read(line) if self._names_an_image(row.cells))

    def _images_found(self, delimiter: str) -> int:
        """How many of the first rows name an image, if this is the delimiter."""
        count = 0
        with suppress(InputError):  # Under another delimiter, a quote is a stray one.
            for _, cells in islice(read_rows(self.text[:FIRST_CHARACTERS], self.path, delimiter), 200):
                count += self._names_an_image(cells + _file_and_label(cells) * (delimiter == " "))
        return count

    def _holds_spaces_within_cells(self) -> bool:
        """Whether the words of each line are a file and its label, rather than a column each."""
        rows = list(islice(read_rows(self.text, self.path, " "), SAMPLE_ROWS))
        found = [row.cells for row in rows if self._names_an_image(row.cells)]
        listed = found + [cells for _, cells in rows if any(map(_is_image, cells))]
        if not found or len(set(map(len, listed))) > 1:
            return True
        only_words = not any(cell.isdigit() or split_of(cell) for cells in found for cell in cells[1:])
        return only_words and len(found[0]) > 2 and found[0] is rows[0].cells

    def _file_column(self) -> int:
        # Numbers of classes or rows may name files too, but fewer, or with no extension and no title.
        files = [filter(None, map(self.matches, set(cells))) for cells in self.sample.columns]
        counts = [len({found[0] for found in column}) for column in files]
        columns = [column for column, count in enumerate(counts) if count >= 0.8 * max(counts)]
        columns = [column for column in columns if any(map(_is_image, self._values(column)))] or columns
        columns = [column for column in columns if self._titles[column]] or columns
        named = {str(list(map(self.matches, self.sample.columns[column]))) for column in columns}
        return self._choose("file", columns[:1] if len(named) == 1 else columns)

    def _is_one_hot(self, columns: list[int]) -> bool:
        marks = [[cell.removesuffix(".0") for cell in self.sample.columns[column]] for column in columns]
        is_binary = all(set(column) <= {"0", "1"} for column in marks)
        marked = [row.count("1") for row in zip(*marks, strict=True)]
        return bool(self.titles) and len(columns) > 1 and is_binary and 2 * marked.count(1) > len(marked)

    def _choose(self, role: str, columns: list[int]) -> int:
        """The column that the user gave for this role, or else the only one of ``columns``."""
        if role in self.given:
            return self.sample.find(
                self.given[role], self.source, f"Correct the {role} in --data.label_columns."
            )
        if len(columns) > 1:
            offered = (
                sorted(columns, key=self._likeness_to_labels, reverse=True) if role == "label" else columns
            )
            title = self.sample.titles[offered[0]]
            is_typable = re.fullmatch(r"[A-Za-z]\w{5,}", title) and self._titles.count(fold(title)) == 1
            answer = {**self.given, role: title if is_typable else offered[0] + 1}
            option = shlex.quote("{" + ", ".join(f"{key}: {name}" for key, name in answer.items()) + "}")
            raise InputError(
                f"{self.source}: the {role} could be in any of the columns {self.sample.describe(columns)}.\n"
                f"{self.shown(offered)}\nName it by its title or number, as in --data.label_columns {option}."
            )
        return columns[0]

    def _likeness_to_labels(self, column: int) -> tuple[bool, bool, bool, int]:
        title, sample = self._titles[column], self.sample
        is_name = not (sample.is_numeric(column) or title.endswith("id") or _SITE_TITLE.fullmatch(title))
        return bool(_LABEL_HINT.search(title)), is_name, not sample.is_varied(column), sample.distinct(column)

    def matches(self, cell: str) -> list[str]:
        return self.index.matches(cell, self.near)

    def _names_an_image(self, cells: list[str]) -> bool:
        return any(map(self.matches, cells))

    def _values(self, column: int) -> set[str]:
        return set(self.sample.columns[column]) - {""}


def _is_image(cell: str) -> bool:
    return cell.lower().endswith(IMAGE_SUFFIXES)


def _file_and_label(words: list[str]) -> list[str]:
    end = next((count for count, word in enumerate(words, 1) if _is_image(word)), 1)
    return [" ".join(part) for part in (words[:end], words[end:]) if part]

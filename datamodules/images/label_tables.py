"""The tables and lists in a dataset's folder, read as each image's label and split."""

import logging
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path

from datamodules.images.class_folders import ClassFolders, Splits
from datamodules.images.file_index import FileIndex
from datamodules.images.image_table import FIRST_CHARACTERS, Columns, ImageTable
from datamodules.splits import NAME_THEM, SplitNames, split_of
from heads._support.documents import SPREADSHEETS, read_text
from heads._support.errors import InputError, some

SUFFIXES = (".csv", ".lst", ".tsv", ".txt")
OTHER_SUFFIXES = (".json", ".jsonl", ".mat", ".parquet", *SPREADSHEETS)
MAX_BYTES = 1 << 30
MOST_IN_A_FOLDER = 50
"""A folder with more text files holds one per image, such as captions."""
_YES, _NO = ("1", "true", "yes"), ("0", "false", "no")


@dataclass
class Listing:
    """The ``labels`` ("" for none) and ``splits`` of the listed images, and the rows with no file."""

    labels: dict[str, str] = field(default_factory=dict)
    splits: dict[str, str] = field(default_factory=dict)
    missing: list[str] = field(default_factory=list)

    def apply_to(self, splits: Splits) -> None:
        """Relabel and move the listed images. A split's folder with none of them stays as it is."""
        rest, unlisted = splits["rest"], dict[str, list[str]]()
        labelled = defaultdict[str, dict[str, list[str]]](lambda: defaultdict(list))
        for split, found in splits.items():
            own = split if split in ("val", "test") else "train"
            unlisted[split] = []
            for name in found.names():
                if (label := self.labels.get(name)) is None:
                    unlisted[split].append(name)
                else:
                    labelled[self.splits.get(name, own)][label].append(name)
        for split, found in list(splits.items()):
            if split in labelled or len(unlisted[split]) < sum(
                map(len, (found.loose, *found.by_class.values()))
            ):
                found.by_class, found.loose = {}, unlisted[split]
        for split, by_class in labelled.items():
            found = splits.setdefault(split, ClassFolders(rest.root, rest.folder, []))
            found.loose += by_class.pop("", [])
            found.by_class = by_class
        spellings = defaultdict(list)
        for label in labelled.get("train", ()):
            spellings[label.casefold()].append(label)
        if twins := [" and ".join(labels) for labels in spellings.values() if len(labels) > 1]:
            logging.getLogger("horolab").warning(
                f"Labels that differ only in letter case are different classes: {some(twins)}."
            )


@dataclass
class LabelTables:
    """The tables among ``files``. Every path is relative to ``root``.

    Attributes:
        folders: Each split's folder, where it has one, ending in /.
    """

    root: Path
    files: Sequence[str]
    index: FileIndex
    folders: Mapping[str, str]
    columns: Columns
    split_names: SplitNames
    group_by: str | None

    @cached_property
    def found(self) -> dict[str, ImageTable]:
        """The start of each table that lists images."""
        tables = {}
        for name in self._text_files():
            with suppress(InputError, OSError), (self.root / name).open("rb") as file:
                start = b"".join(file.readlines(FIRST_CHARACTERS)).decode("utf-8-sig", errors="replace")
                if not (table := self._table(name, start, {})).could_be_a_class_list():
                    tables[name] = table
        return tables

    def choose(self, splits: Collection[str] | None = None) -> list[str]:
        """The one table, or the one list for each split. With ``splits``, only the lists of those."""
        by_split: dict[str | None, list[str]] = {}
        for name in self.found:
            by_split.setdefault(self.split_of(name), []).append(name)
        if splits is not None:
            by_split = {split: names for split, names in by_split.items() if split in splits}
        elif "train" in by_split:
            by_split.pop(None, None)
        elif not by_split:  # A single table is opened even so, to say what is wrong with it.
            tables = [name for name in self._text_files() if name.lower().endswith((".csv", ".tsv"))]
            return tables if len(tables) == 1 else []
        for names in by_split.values():
            if len(names) > 1:
                raise InputError(
                    f"Several tables in {self.root} list the images: {some(names, 6)}.\n"
                    f"Name the one with the labels, as in --data.labels {names[0]}, "
                    "or one for each split, as in --data.labels '[train.txt, val.txt]'."
                )
        return [name for (name,) in by_split.values()]

    def refuse_other_formats(self, names: Sequence[str] = ()) -> None:
        """Say what to do if any of these files, by default those near the top, is JSON or the like."""
        names = names or self._text_files(OTHER_SUFFIXES)
        if others := [name for name in names if name.lower().endswith(OTHER_SUFFIXES)]:
            raise InputError(
                f"The images in {self.root} need class folders or a text table of labels, and "
                f"{some(others)} cannot be read as one.\nIf the labels are there, save them as labels.csv in "
                "that folder, with the header `file,label` and a row such as `0001.jpg,owl` for each image."
            )

    def split_of(self, name: str) -> str | None:
        """The split that a table's name or folder gives it."""
        path = Path(name)
        spoken = (split_of(part, self.split_names) for part in (path.name, path.stem))
        inside = (split for split, folder in self.folders.items() if name.startswith(folder))
        return next(filter(None, (*spoken, *inside)), None)

    def read(self, names: Sequence[str], classes: Collection[str] = ()) -> Listing:
        """These tables as one listing. ``classes`` are the training classes, where folders give them."""
        listing = Listing()
        training: tuple[ImageTable, list[int]] | None = None
        for name in sorted(names, key=lambda name: self.split_of(name) not in ("train", None)):
            table, split = self._whole(name), self.split_of(name)
            split_column = table.split_column()
            if split == "test" and training and _lacks_the_label_of(table, *training):
                columns = []
            else:
                group_column = table.titled(self.group_by) if self.group_by else None
                known = classes or set(listing.labels.values()) - {""}
                columns = table.label_columns((split_column, group_column), known if split != "train" else ())
            training = training or (table, columns)
            by_folder = not classes and not training[1]
            self._add(listing, table, columns, split_column, split, by_folder)
        return listing

    def column(self, title: str, names: Sequence[str]) -> dict[str, str]:
        """Each image's cell in the column of that title, in those of these tables that have one."""
        cells: dict[str, str] = {}
        for table in map(self._whole, names):
            if (column := table.titled(title)) is not None:
                rows = self._rows(table, [], table.split_column(), None)
                cells |= {file: row[column] for _, file, row, _ in rows if file}
        return cells

    def _add(
        self,
        listing: Listing,
        table: ImageTable,
        columns: list[int],
        split_column: int | None,
        split: str | None,
        by_folder: bool,
    ) -> None:
        labels, splits, plain = listing.labels, listing.splits, cache(_plain)
        for line, file, cells, own_split in self._rows(table, columns, split_column, split):
            if file is None:
                listing.missing.append(cells[table.file_column] or f"line {line}")
                continue
            if len(columns) == 1:
                label = plain(cells[columns[0]])
            elif columns:
                label, *more = [table.titles[n] for n in columns if cells[n] in ("1", "1.0")] or [""]
                if more:
                    raise _several(table, line, file, "classes", label, more[0])
            else:
                label = plain(file.rpartition("/")[0].rpartition("/")[2]) if by_folder else ""
            if own_split and splits.setdefault(file, own_split) != own_split:
                raise _several(table, line, file, "splits", splits[file], own_split)
            if labels.setdefault(file, label) != label:
                raise _several(table, line, file, "classes", labels[file], label)

    def _rows(
        self, table: ImageTable, columns: list[int], split_column: int | None, split: str | None
    ) -> Iterator[tuple[int, str | None, list[str], str | None]]:
        """Each row's line, image, cells and split."""
        width, at, matches = table.width, table.file_column, self.index.matches
        splits: dict[str, str] = {}
        near = {own: [folder, *table.near] for own, folder in self.folders.items()}
        folders = table.near
        for line, cells in table.rows():
            if len(cells) < width:
                cells += [""] * (width - len(cells))
            if split_column is not None:
                if (cell := cells[split_column]) not in splits:
                    splits[cell] = self._split_in(table, split_column, cell, line)
                split = splits[cell]
                folders = near.get(split, table.near)
            found = matches(cells[at], folders)
            if len(found) > 1 and columns:
                found = matches(f"{cells[columns[0]]}/{cells[at]}", folders) or found
            if len(found) > 1:
                raise InputError(
                    f"{table.path}, line {line}: {cells[at]!r} could be any of {some(found)}.\n"
                    "Write enough of each file's path to tell them apart."
                )
            yield line, found[0] if found else None, cells, split

    def _split_in(self, table: ImageTable, column: int, cell: str, line: int) -> str:
        if split := split_of(cell, self.split_names):
            return split
        if (asked := split_of("".join(table.titles[column : column + 1]))) and cell.lower() in _YES + _NO:
            return asked if cell.lower() in _YES else "val" if asked == "train" else "train"  # is_valid
        if self.split_names and "train" not in self.split_names:
            return "train"
        raise InputError(
            f"{table.path}, line {line}: the split is {cell!r}; expected train, val or test.\n"
            f"{NAME_THEM} Without a name for train, it takes all other rows."
        )

    def _text_files(self, suffixes: tuple[str, ...] = SUFFIXES) -> list[str]:
        names = [name for name in self.files if name.lower().endswith(suffixes)]
        crowding = Counter(name.rpartition("/")[0] for name in names)
        # Deeper files belong to a class, as Tiny ImageNet's boxes do.
        depth = 1 + min((folder.count("/") - 1 for folder in self.folders.values()), default=1)
        return [
            name
            for name in names
            if name.count("/") <= depth
            and crowding[name.rpartition("/")[0]] <= MOST_IN_A_FOLDER
            and not any(word in name.lower() for word in ("submission", "predictions", "readme"))
        ]

    def _whole(self, name: str) -> ImageTable:
        self.refuse_other_formats([name])
        return self._table(name, read_text(self.root / name, MAX_BYTES), self.columns)

    def _table(self, name: str, text: str, columns: Columns) -> ImageTable:
        beside = f"{name.rpartition('/')[0]}/" if "/" in name else None
        near = [self.folders.get(self.split_of(name) or "train"), beside]
        return ImageTable(self.root / name, text, self.index, list(filter(None, near)), columns)


def _lacks_the_label_of(table: ImageTable, training: ImageTable, columns: list[int]) -> bool:
    """Whether a competition's test table is its training table without the answers."""
    if table.titles and training.titles and columns:
        return table.titled(training.titles[columns[0]]) is None
    return table.width == 1


def _plain(label: str) -> str:
    return " ".join(unicodedata.normalize("NFC", label).split())


def _several(table: ImageTable, line: int, file: str, kind: str, first: str, second: str) -> InputError:
    return InputError(
        f"{table.path}, line {line}: {file} is in two {kind}, {first!r} and {second!r}.\n"
        "An image can be in only one. Correct the table, or name another with --data.labels."
    )

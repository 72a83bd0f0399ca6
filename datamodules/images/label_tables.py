"""The tables and lists in a dataset's folder, read as each image's label and split."""

import re
import unicodedata
import zipfile
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, cached_property
from itertools import islice
from pathlib import Path

from datamodules.images.class_folders import ClassFolders, Splits
from datamodules.images.file_index import FileIndex
from datamodules.images.image_table import FIRST_CHARACTERS, Columns, ImageTable
from datamodules.images.records import AS_CSV, JSON_SUFFIXES, Records, as_text, joined, read_records
from datamodules.left_out import as_option
from datamodules.listing import IMAGE_SUFFIXES
from datamodules.splits import NAME_THEM, SplitNames, split_of
from heads._support.documents import MAX_EXPORT_BYTES, SPREADSHEETS, read_text
from heads._support.errors import InputError, some
from heads._support.tables import Row, read_rows

SUFFIXES = (".csv", ".lst", ".tsv", ".txt")
OTHER_SUFFIXES = (".db", ".ddb", ".mat", ".parquet", ".sqlite", ".xml", ".yaml", ".yml", *SPREADSHEETS)
MAX_BYTES = 1 << 30
MOST_IN_A_FOLDER = 50
"""A folder with more text files holds one per image, such as captions."""
_YES, _NO = ("1", "true", "yes"), ("0", "false", "no")
_IMAGE_NAME = re.compile(rf"(?i)\w(?:{'|'.join(map(re.escape, IMAGE_SUFFIXES))})".encode())


@dataclass
class Listing:
    """The ``labels`` ("" for none) and ``splits`` of the listed images, and the rows with no file.

    Attributes:
        training: The table of the training images, and its columns of labels.
        clashes: Where an image is given a second class. Its label is then both, joined by a bar.
    """

    labels: dict[str, str] = field(default_factory=dict)
    splits: dict[str, str] = field(default_factory=dict)
    missing: list[str] = field(default_factory=list)
    training: tuple[ImageTable, list[int]] | None = None
    clashes: dict[str, str] = field(default_factory=dict)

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
    _converted: dict[str, str] = field(default_factory=dict)

    @cached_property
    def found(self) -> dict[str, ImageTable]:
        """The start of each table that lists images."""
        tables = {}
        for name in self.candidates(SUFFIXES + JSON_SUFFIXES):
            with suppress(InputError, OSError):
                if not (
                    table := self._table(name, self._text(name, whole=False), {})
                ).could_be_a_class_list():
                    tables[name] = table
        return tables

    @cached_property
    def unread(self) -> list[str]:
        """The files that hold names of images, though not as a table of these. Reading one says why."""
        names = self.candidates(SUFFIXES + JSON_SUFFIXES + OTHER_SUFFIXES)
        return [name for name in names if name not in self.found and _mentions_images(self.root / name)]

    def choose(self, splits: Collection[str] | None = None) -> list[str]:
        """The one table, or the one for each split, which may be in parts. With ``splits``, only of those."""
        by_split: dict[str | None, list[str]] = {}
        for name in self.found:
            by_split.setdefault(self.split_of(name), []).append(name)
        if splits is not None:
            by_split = {split: names for split, names in by_split.items() if split in splits}
        elif "train" in by_split:
            by_split.pop(None, None)
        elif not by_split:  # A single table is opened even so, to say what is wrong with it.
            tables = self.candidates((".csv", ".tsv"))
            return self.unread[:1] or (tables if len(tables) == 1 else [])
        chosen = {split: self._best(names) for split, names in by_split.items()}
        for names in chosen.values():
            if not self._are_parts(names):
                example = [
                    n for each in chosen.values() for n in (each if self._are_parts(each) else each[:1])
                ]
                raise InputError(
                    f"Several tables in {self.root} list the images: {some(names, 6)}.\n"
                    f"Name the one with the labels, or one for each split: {as_option('labels', example)}."
                )
        return [name for names in chosen.values() for name in names]

    def split_of(self, name: str) -> str | None:
        """The split that a table's name or folder gives it."""
        path = Path(name)
        spoken = (split_of(part, self.split_names) for part in (path.name, path.stem))
        inside = (split for split, folder in self.folders.items() if name.startswith(folder))
        return next(filter(None, (*spoken, *inside)), None)

    def read(self, names: Sequence[str], classes: Collection[str] = ()) -> Listing:
        """These tables as one listing. ``classes`` are the training classes, where folders give them."""
        listing, parts = Listing(), Counter(map(self.split_of, names))
        for name in sorted(names, key=lambda name: self.split_of(name) not in ("train", None)):
            table, split = self._whole(name), self.split_of(name)
            split_column = table.split_column()
            if split == "test" and listing.training and _lacks_the_label_of(table, *listing.training):
                columns = []
            else:
                group_column = table.titled(self.group_by) if self.group_by else None
                known = classes or set(listing.labels.values()) - {""}
                without = split_column, group_column, table.site_column()
                columns = table.label_columns(
                    without, known if split in ("val", "test") else (), parts[split] > 1
                )
            listing.training = listing.training or (table, columns)
            by_folder = not classes and not listing.training[1]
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
        labels, splits, plain = listing.labels, listing.splits, cache(plain_label)
        for line, file, cells, own_split in self._rows(table, columns, split_column, split):
            if file is None:
                listing.missing.append(cells[table.file_column] or f"line {line}")
                continue
            if len(columns) == 1:
                label = plain(cells[columns[0]])
            elif columns:
                label = "|".join(table.titles[n] for n in columns if cells[n] in ("1", "1.0"))
            else:
                label = plain(file.rpartition("/")[0].rpartition("/")[2]) if by_folder else ""
            if own_split and splits.setdefault(file, own_split) != own_split:
                raise InputError(
                    f"{table.at(line)}: {file} is in two splits, {splits[file]!r} and {own_split!r}.\n"
                    "An image can be in only one. Correct the table, or name another with --data.labels."
                )
            if label and (first := labels.get(file) or label) != label:
                clash = f"{table.at(line)}: {file} is in two classes, {first!r} and {label!r}."
                listing.clashes.setdefault(file, clash)
                label = f"{first}|{label}"
            labels[file] = label or labels.get(file, "")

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
                    f"{table.at(line)}: {cells[at]!r} could be any of {some(found)}.\n"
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
            f"{table.at(line)}: the split is {cell!r}; expected train, val or test.\n"
            f"{NAME_THEM} Without a name for train, it takes all other rows."
        )

    def _best(self, names: list[str]) -> list[str]:
        """Those with a column that is called the label, if any; and of a table and its JSON, the table."""
        names = [name for name in names if self.found[name].titled_as_label()] or names
        return [name for name in names if not self.found[name].is_json] or names

    def _are_parts(self, names: list[str]) -> bool:
        """Whether these tables are alike, and each lists other images, as with one in each site's folder."""
        tables = [self.found[name] for name in names]
        files = Counter(
            file
            for table in tables
            for file in {
                file for cell in table.sample.columns[table.file_column] for file in table.matches(cell)
            }
        )
        return len({table.file_column for table in tables}) == 1 and max(files.values(), default=1) == 1

    def candidates(self, suffixes: tuple[str, ...]) -> list[str]:
        """The files with these suffixes that could be about the whole dataset."""
        names = [name for name in self.files if name.lower().endswith(suffixes)]
        crowding = Counter(name.rpartition("/")[0] for name in names)
        # Deeper .txt files belong to a class, as Tiny ImageNet's boxes do.
        depth = 1 + min((folder.count("/") - 1 for folder in self.folders.values()), default=1)
        return [
            name
            for name in names
            if (name.count("/") <= depth or not name.lower().endswith(".txt"))
            and crowding[name.rpartition("/")[0]] <= MOST_IN_A_FOLDER
            and not any(word in name.lower() for word in ("submission", "predictions", "readme", "thumbs.db"))
            and not ("/" in name and self.index.matches(Path(name).stem))  # It is about that one image.
        ]

    def _text(self, name: str, whole: bool = True) -> str:
        path = self.root / name
        if name.lower().endswith(OTHER_SUFFIXES):
            raise InputError(f"{path} is neither a text table nor JSON.\n{AS_CSV}")
        if name.lower().endswith(JSON_SUFFIXES):
            if name not in self._converted:
                self._converted[name] = as_text(read_records(read_text(path, MAX_EXPORT_BYTES), path))
            return self._converted[name]
        if whole:
            return read_text(path, MAX_BYTES)
        with path.open("rb") as file:
            return b"".join(file.readlines(FIRST_CHARACTERS)).decode("utf-8-sig", errors="replace")

    def _whole(self, name: str) -> ImageTable:
        """A table without labels comes with the columns of another that describes its rows by their ids."""
        table = self._table(name, self._text(name), self.columns)
        if table.titled_as_label() or table.titled(str(self.columns.get("label"))) is not None:
            return table
        sample = table.sample
        ids = [sample.titles[i] for i in sample.all if sample.titles[i] and sample.is_varied(i)]
        for other in (other for other in self.candidates(SUFFIXES) if ids and other not in self.found):
            with suppress(InputError, OSError):
                header = next(read_rows(self._text(other, whole=False), other), (0, []))[1]
                if other != name and (key := next(filter(header.__contains__, ids), None)):
                    rows = islice(read_rows(self._text(other), other), 1, None)
                    text = as_text(joined(_records(table.titles, table.rows()), _records(header, rows), key))
                    return self._table(name, text, self.columns, other)
        return table

    def _table(self, name: str, text: str, columns: Columns, linked: str = "") -> ImageTable:
        beside = f"{name.rpartition('/')[0]}/" if "/" in name else None
        near = [self.folders.get(self.split_of(name) or "train"), beside]
        return ImageTable(self.root / name, text, self.index, list(filter(None, near)), columns, linked)


def _records(titles: list[str], rows: Iterator[Row]) -> Records:
    return [dict(zip(titles, cells, strict=False)) for _, cells in rows]


def _mentions_images(path: Path) -> bool:
    """Whether several names of images are in a file's first megabytes, in any format that shows its text.

    A table with no rows counts too, since an export that failed leaves one.
    """
    with suppress(OSError, zipfile.BadZipFile), path.open("rb") as file:
        if (start := file.read(1 << 22)).startswith(b"PK\3\4"):  # A spreadsheet.
            with zipfile.ZipFile(file) as archive:
                texts = [n for n in archive.namelist() if re.search(r"Strings|content.xml|sheet1.xml$", n)]
                start = b"".join(archive.open(name).read(1 << 22) for name in texts[:3])
        if path.suffix.lower() in (".csv", ".tsv", *JSON_SUFFIXES) and not start.strip():
            return True
        if path.suffix.lower() in (".csv", ".tsv") and len(start.strip().splitlines()) == 1:
            return bool(re.search(rb"(?i)file|image|path", start))
        return len(_IMAGE_NAME.findall(start.replace(b"\0", b""))) > 1
    return False


def _lacks_the_label_of(table: ImageTable, training: ImageTable, columns: list[int]) -> bool:
    """Whether a competition's test table is its training table without the answers."""
    if table.titles and training.titles and columns:
        return table.titled(training.titles[columns[0]]) is None
    return table.width == 1


def plain_label(label: str) -> str:
    return " ".join(unicodedata.normalize("NFC", label).split())

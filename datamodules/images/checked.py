"""The table that the review page saves: a random sample to calibrate on, and more photos to train on."""

import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import compress, takewhile
from pathlib import Path

import numpy as np

from datamodules.images.checks import check_images
from datamodules.images.file_index import FileIndex
from datamodules.images.label_tables import plain_label
from datamodules.images.reading import Decoding
from datamodules.images.sets import ImageFiles, ImageSource, Joined
from datamodules.images.sources import ImageLayout
from datamodules.inventory import Item
from datamodules.layouts import register
from datamodules.left_out import LeftOut
from datamodules.listing import image_names
from heads import Hierarchy
from heads._support.documents import read_text
from heads._support.errors import InputError, as_utf8, some
from heads._support.names import fold
from heads._support.tables import Row, read_rows, take_header

TABLE, COLUMNS, DRAWN = "labels.csv", ("file", "label", "drawn"), ("random", "chosen")
NONE_OF_THESE = "(none of these)"
_GUARD = re.compile(r"^'(?='*\s*[=+@-])")
"""The page puts it before a name that a spreadsheet would run as a formula."""


def checked_table(root: Path, labels: str | Sequence[str] | None) -> Path | None:
    """The page's table, if ``labels`` names one or, without them, ``root`` holds one."""
    names = [labels] if isinstance(labels, str) else labels or [file.name for file in root.glob("*.csv")]
    files = (root / name if (root / name).is_file() else Path(name).expanduser() for name in sorted(names))
    tables = [file for file in files if _is_checked(file)]
    if tables and len(names if labels else tables) > 1:
        raise InputError(
            f"Each table of checked photos stands alone, but there are {some(names if labels else tables)}.\n"
            "Name the latest one with --data.labels."
        )
    return tables[0] if tables else None


@register("checked")
class RandomSample(ImageLayout):
    """The photos that the page drew at random. Those that someone chose would bias a calibration."""

    takes = ("labels",)

    def open(self) -> ImageSource:
        table = checked_table(self.root, self.labels) or self.root / TABLE
        rows = {file: label for file, label, drawn in _read(self.root, table) if drawn == "random"}
        if not rows:
            raise InputError(
                f"No row of {table} is drawn at random, and chosen photos can promise nothing.\n"
                "Check a random sample in review.html, and save the table again."
            )
        return _source(self.root, table, rows, self.decoding)


def unspent(sample: Sequence[Item], untrained: Collection[str]) -> list[str]:
    """The files of a random sample, in its order, that may calibrate a model which was trained on some.

    Where a stretch of the sample was added to the training, its "none of these" are left over. Kept, they
    would be far more than their share.
    """
    spent = takewhile(lambda item: item.file not in untrained or _is_none(item.label), sample)
    end = max((place for place, item in enumerate(spent, 1) if item.file not in untrained), default=0)
    return [item.file for item in sample[end:] if item.file in untrained]


def _is_none(label: str | None) -> bool:
    return fold(label or "") == fold(NONE_OF_THESE)


def open_checked(root: Path, table: Path, decoding: Decoding, left_out: LeftOut) -> ImageSource:
    """All the table's photos that have a label to train on."""
    rows = {file: label for file, label, _ in _read(root, table)}
    unnamed = [file for file, label in rows.items() if _is_none(label)]
    if len(unnamed) == len(rows):
        raise InputError(f"No photo in {table} has a class or a group to train on.")
    left_out.add(f"Photos that are {NONE_OF_THESE} are not trained on", unnamed)
    return _source(root, table, {file: rows[file] for file in sorted(rows.keys() - unnamed)}, decoding)


def with_added(
    found: ImageSource, places: Sequence[str], decoding: Decoding, left_out: LeftOut
) -> ImageSource:
    """With the checked photos of these ``places``. One that it has already gets the new label."""
    folders: dict[Path, Path] = {}
    for root, table in _folders_and_tables(places):
        if folders.setdefault(table, root) != root:
            raise InputError(
                f"{table} is given for {folders[table]} and for {root}. Each needs its own table."
            )
        new = open_checked(root, table, decoding, left_out)
        spelt = {fold(name): name for name in found.classes}  # A spreadsheet may have changed a capital.
        named = [name if name in found.classes else spelt.get(fold(name), name) for name in new.classes]
        classes = list(dict.fromkeys([*found.classes, *named]))
        labels = np.array(list(map(classes.index, named)))[new.train.labels]
        known, digests = (images.digests(range(len(images))) for images in (found.train, new.train))
        corrected, is_new = dict(zip(digests, labels, strict=True)), ~np.isin(digests, known)
        earlier = list(map(corrected.get, known, np.asarray(found.train.labels)))
        # The folder's name tells them from the other files, wherever it is moved.
        names = [f"{root.name}/{name}" for name in compress(new.train.names(), is_new)]
        if shared := set(found.train.names()).intersection(names):
            raise InputError(
                f"Two photos would be known as {some(sorted(shared))}. Rename the folder {root}."
            )
        files = ImageFiles(root.parent, names, decoding=decoding)
        train, added = Joined(found.train, files, np.r_[earlier, labels[is_new]]), found.added.union(names)
        found = replace(found, classes=classes, train=train, added=added, hierarchy=_grown(found, classes))
    return found


def _grown(found: ImageSource, labels: list[str]) -> str | Hierarchy | None:
    """The dataset's own tree, with any new classes directly below its root."""
    if found.hierarchy is None or labels == found.classes:
        return found.hierarchy
    tree = found.hierarchy
    tree = Hierarchy.load(tree, found.classes) if isinstance(tree, str) else tree
    new, count = [name for name in labels if name not in tree.names], len(tree.classes)
    parents = [parent + len(new) * (parent >= 0) for parent in tree.parents]
    parents[count:count] = [parents.index(-1) + len(new)] * len(new)
    return Hierarchy([*tree.classes, *new, *tree.names[count:]], parents)


def _folders_and_tables(places: Sequence[str]) -> Iterator[tuple[Path, Path]]:
    """Each folder with the table that follows it, or with its own. A table alone lies among its photos."""
    paths = [Path(place).expanduser().absolute() for place in places]
    while paths:
        if not (path := paths.pop(0)).exists():
            raise InputError(
                f"{path} does not exist. data.add takes a folder of photos, and then its {TABLE}."
            )
        if path.is_file():
            yield path.parent, path
        else:
            yield path, paths.pop(0) if paths and not paths[0].is_dir() else path / TABLE


def _rows(table: Path) -> tuple[list[str], Iterator[Row]]:
    rows = read_rows(read_text(table), table)
    titles, rows = take_header(rows, lambda cells: any(fold(cell) in DRAWN for cell in cells), COLUMNS)
    return list(map(fold, titles)), rows


def _is_checked(table: Path) -> bool:
    with suppress(InputError):  # Whatever reads it as another table reports that.
        return "drawn" in _rows(table)[0]
    return False


def _read(root: Path, table: Path) -> Iterator[tuple[str, str, str]]:
    """Each row's file below ``root``, its label, and how it was drawn."""
    titles, rows = _rows(table)
    if lacking := [title for title in COLUMNS if title not in titles]:
        raise InputError(f"{table} has no column {some(lacking)}. Expected the table that review.html saves.")
    names = {as_utf8(name): name for name in image_names(root)}
    index, labels = FileIndex(list(names)), dict[str, str]()
    for line, cells in rows:
        cell, label, drawn = (_GUARD.sub("", "".join(cells[titles.index(t) :][:1])) for t in COLUMNS)
        if not (label := plain_label(label)) or fold(drawn) not in DRAWN:
            raise InputError(f"{table}, line {line}: expected a file, its label, and {' or '.join(DRAWN)}.")
        if len(found := [cell] if cell in names else index.matches(cell)) != 1:
            problem = f"could be any of {some(found)}" if found else f"is not in {root}"
            raise InputError(
                f"{table}, line {line}: {cell!r} {problem}.\nGive the folder that was predicted."
            )
        if labels.setdefault(found[0], label) != label:
            raise InputError(f"{table}, line {line}: {cell!r} is both {labels[found[0]]!r} and {label!r}.")
        yield names[found[0]], label, fold(drawn)


def _source(root: Path, table: Path, rows: dict[str, str], decoding: Decoding) -> ImageSource:
    check_images(sorted(root / file for file in rows), decoding)
    classes, labels = np.unique(list(rows.values()), return_inverse=True)
    images = ImageFiles(root, list(rows), labels, decoding)
    return ImageSource(classes.tolist(), images, read_as=f"the photos that are checked in {table.name}")

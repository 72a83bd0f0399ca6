"""A user's own images, labelled by their folders or by tables, with or without folders for the splits."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import ClassVar

from datamodules.images.checks import check_images
from datamodules.images.class_folders import ClassFolders, Splits, by_split, holds_any, unwrapped
from datamodules.images.decoding import DamagedError
from datamodules.images.file_index import FileIndex
from datamodules.images.label_tables import LabelTables, Listing
from datamodules.images.records import JSON_SUFFIXES
from datamodules.images.sets import ImageFiles, ImageSource
from datamodules.images.sources import ImageLayout
from datamodules.images.stray_masks import without_masks
from datamodules.layouts import recognise, register
from datamodules.left_out import as_option
from datamodules.listing import UNREADABLE_SUFFIXES, file_names, only_images, subfolders
from datamodules.splits import NAME_THEM, SPELLINGS, is_denied
from heads._support.documents import SPREADSHEETS
from heads._support.errors import InputError, some
from heads._support.labels import case_twins, meaning
from heads._support.names import stem
from heads.hierarchy import Hierarchy

CHECK_LIMIT = 200_000
"""Above this many images, a damaged one is found when it is read, not before training."""
EXPECTED = (
    "Expected one folder of images for each class, such as cat/ and dog/, or train/cat/ and val/cat/; "
    "or a table of files and labels (--data.labels)."
)
NO_VAL = "--data.split_names '{val: null}'"
SKIPPED = {
    "damaged": "Damaged images are left out",
    "ambiguous": "Images whose label is not one class are left out",
    "unmatched": "Rows whose image was not found are left out",
}
"""What ``data.skip`` takes besides extensions."""
log = logging.getLogger("horolab")


@register("folder")
class ImageFolder(ImageLayout):
    """Class folders or tables of labels. Without ``need_labels``, any folder of images."""

    takes: ClassVar[tuple[str, ...]] = ("labels", "label_columns", "split_names")

    def open(self) -> ImageSource:
        splits, tree = self.sort()
        source = self._as_source(splits, tree)
        names = [name for each in source.sets().values() for name in each.names()]
        if unread := [name for name in names if name.lower().endswith(UNREADABLE_SUFFIXES)]:
            problem = (
                f"The format of {some(unread)} in {self.root} is not supported.\nSave them as PNG or JPEG."
            )
            raise self._or_skip(problem, sorted({Path(name).suffix.lower() for name in unread}))
        try:
            if len(names) <= CHECK_LIMIT or "damaged" in self.skip:
                check_images(sorted(self.root / name for name in names), self.decoding)
        except DamagedError as error:
            damaged = [Path(path).relative_to(self.root).as_posix() for path in error.paths]
            self._skip("damaged", damaged, str(error), splits)
            source = self._as_source(splits, tree)
            if tree and not set(tree.classes) <= set(source.classes):
                raise InputError(f"{error}\nThat is every image of some class. Remove its folder.") from None
        return replace(source, groups=self._groups(), sites=self._sites())

    def sort(self) -> tuple[Splits, Hierarchy | None]:
        """The images by split and class, and the tree that their folders form, if any."""
        root = self.root
        given = [self.labels] if isinstance(self.labels, str) else self.labels or ()
        self._used = [_table_name(root, name) for name in given]
        self._listing = Listing()
        self._refuse_other_layouts(root)
        files = file_names(root, self.left_out)
        images, endings = only_images(files), tuple(kind.lower() for kind in self.skip if kind not in SKIPPED)
        self.left_out.add("data.skip names their format", [n for n in images if n.lower().endswith(endings)])
        images = [name for name in images if not name.lower().endswith(endings)]
        images = without_masks(root, images, self.decoding, self.left_out)
        if (top := unwrapped(root, images, skip_notes=self.need_labels)) != root:
            self._refuse_other_layouts(top)
        splits, unmatched = self._by_split(top, images)
        self._folders = {split: found.prefix for split, found in splits.items() if split in SPELLINGS}
        options = self.label_columns or {}, self.split_names or {}, self.group_by
        self._tables = LabelTables(root, files, FileIndex(images), self._folders, *options)
        if len((train := splits.get("train", splits["rest"])).by_class) > 1:
            held = (f"{train.prefix}{path.name}/" for path in subfolders(train.folder))
            empty = [folder for folder in held if not holds_any(folder, images)]
            self.left_out.add("Folders with no images are not classes", empty)
        tree = self.relabel(splits)
        if unmatched and not self._used:
            raise unmatched
        return self._without_rest(splits), tree

    def relabel(self, splits: Splits) -> Hierarchy | None:
        """Change the classes that the top folders give, where need be. Returns the folders' tree, if any."""
        train = splits.get("train", splits["rest"])
        if self._used == ["folders"]:
            self._used = []
            self._label_other_splits(set(train.by_class), splits)
        elif self._used or self.label_columns or (self.need_labels and len(train.by_class) < 2):
            tables = self._used or self._tables.choose()
            if (
                not tables
                and train.names()
                and all(len(train.subfolders(name)) < 2 for name in train.by_class)
            ):
                tables = self._tables.candidates(JSON_SUFFIXES + SPREADSHEETS)[:1]  # To say what is wrong.
            self._use(tables, splits)
        elif len(train.by_class) > 1:
            try:
                self._heed_tables(train, splits)
            except InputError as error:
                advice = (
                    f"If the folders ({some(train.by_class)}) are the classes, give --data.labels folders."
                )
                raise InputError(f"{error}\n{advice}") from None
            if not self._used:
                self._label_other_splits(set(train.by_class), splits)
            if self.need_labels and not self._used:
                self._doubt_the_folders(train, has_splits="train" in splits)
        elif self._tables.found:
            log.warning(f"Pretraining reads {some(self._tables.found)} only if --data.labels names it.")
        self._settle_labels(splits)
        return None

    def _heed_tables(self, train: ClassFolders, splits: Splits) -> None:
        """Folders are the classes only if whatever lists their images agrees, or has no labels."""
        tables, elsewhere = self._tables, self._folders.keys() - {"train"}
        unread = [name for name in tables.unread if tables.split_of(name) not in elsewhere]
        listed = [name for name, table in tables.found.items() if table.surely_lists_images()]
        if not (names := tables.choose() if {*map(tables.split_of, listed)} - elsewhere else unread[:1]):
            return
        listing = tables.read(names)
        assert listing.training
        table, columns = listing.training
        if unread and not columns:
            tables.read(unread[:1])
        places = {
            name: (label, split if split in elsewhere else "train")
            for split, found in splits.items()
            for label, group in found.by_class.items()
            for name in (group if label in train.by_class else ())
        }
        pairs = {
            (label, places[name][0]) for name, label in listing.labels.items() if label and name in places
        }
        labels = {label for label, _ in pairs}
        are_numbers = all(map(str.isdecimal, labels)) and len(labels) == len(pairs) == len(train.by_class)
        if not columns or are_numbers or {stem(label) == stem(folder) for label, folder in pairs} == {True}:
            if all(places[name][1] == split for name, split in listing.splits.items() if name in places):
                return
            kept = listing.labels if "train" in listing.splits.values() else places
            listing.labels |= {name: places[name][0] for name in kept if name in places}
        else:
            is_whole = all(name in listing.labels for name, (_, split) in places.items() if split == "train")
            if not (is_whole and (len(columns) > 1 or columns[0] in table.titled_as_label())):
                raise InputError(
                    f"{table.source} lists images, and does not agree with their folders:\n"
                    f"{table.shown([table.file_column, *columns])}\n"
                    f"If those are the labels, give {as_option('labels', names)}."
                )
        self._use(names, splits, listing)

    def _settle_labels(self, splits: Splits) -> None:
        """Unwrap the labels that are lists or JSON, and let none that is missing or compound be a class."""
        labels, unclear = {label for found in splits.values() for label in found.by_class}, dict[str, str]()
        if self._used and (twins := case_twins(labels.difference(self.literal_labels))):
            option = as_option("literal_labels", [*self.literal_labels, *twins])
            raise InputError(
                f"These labels differ only in letter case: {some(twins, 6)}.\n"
                f"Spell each class in one way or, if they are different classes, give {option}."
            )
        for found in splits.values():
            written, found.by_class = found.by_class, defaultdict(list)
            for label, names in written.items():
                meant = label if label in self.literal_labels else meaning(label, labels, bool(self._used))
                if meant is None:
                    unclear |= dict.fromkeys(names, label)
                (found.by_class[meant or label] if meant != "" else found.loose).extend(names)
            found.by_class = dict(found.by_class)
        if unclear:
            odd = sorted(set(unclear.values()))
            problem = next(iter(self._listing.clashes.values()), "") or (
                f"Labels that hold several classes, none, or other JSON: {some(repr(o[:80]) for o in odd)}. "
                f"They are those of {some(unclear)}."
            )
            problem += "\nGive each image one class."
            if len(odd) <= 10 and not any(label[0] in "[{" for label in odd) and not self._listing.clashes:
                option = as_option("literal_labels", [*self.literal_labels, *odd])
                problem += f" If these are classes, give {option}."
            if all(label in odd for found in splits.values() for label in found.by_class):
                raise InputError(problem)  # Skipping would leave nothing.
            self._skip("ambiguous", list(unclear), problem, splits)

    def _skip(self, kind: str, names: list[str], problem: str, splits: Splits) -> None:
        """Leave out what cannot be used, if the user has allowed that."""
        if kind not in self.skip:
            raise self._or_skip(problem, [kind])
        self.left_out.add(SKIPPED[kind], names)
        for found in splits.values():
            found.discard(set(names))

    def _or_skip(self, problem: str, kinds: Sequence[str]) -> InputError:
        return InputError(
            f"{problem}\nTo go on without them, give {as_option('skip', [*self.skip, *kinds])}."
        )

    def _by_split(self, top: Path, images: list[str]) -> tuple[Splits, InputError | None]:
        """The error is for ``split_names`` that are no folders, and so must be those of cells or lists."""
        names, unmatched = self.split_names or {}, None
        try:
            splits = by_split(self.root, top, images, names, self.literal_labels)
        except InputError as error:
            denied = {split: None for split, name in names.items() if name is None}
            splits, unmatched = by_split(self.root, top, images, denied, self.literal_labels), error
        if "train" not in splits:  # Beside a train folder, all that is in no split is left out anyway.
            classes = splits["rest"].by_class
            for name in [name for name in classes if is_denied(name, names)]:
                self.left_out.add("data.split_names says that there is no such split", classes.pop(name))
        return splits, unmatched

    def _use(self, tables: list[str], splits: Splits, listing: Listing | None = None) -> None:
        self._listing = listing = listing or self._tables.read(tables)
        touched = [names for found in splits.values() if listing.labels.keys() & (names := found.names())]
        unlisted = [name for names in touched for name in names if name not in listing.labels]
        # Either alone is a part of a dataset. Both at once are names that were changed.
        if min(len(listing.missing), len(unlisted)) > 1 and "unmatched" not in self.skip:
            raise self._or_skip(
                f"{some(tables)} lists {some(listing.missing)}, which are not in {self.root}, and has no "
                f"rows for {some(unlisted)}.\nIf they are the same images, correct their names.",
                ["unmatched"],
            )
        self.left_out.add(SKIPPED["unmatched"], listing.missing)
        listing.apply_to(splits)
        self._used = tables

    def _label_other_splits(self, classes: set[str], splits: Splits) -> None:
        """Where only the training images are in class folders, as in Tiny ImageNet."""
        unsorted = [s for s in ("val", "test") if s in splits and classes.isdisjoint(splits[s].by_class)]
        if not self.need_labels:  # Only a val/images/, which would pass for a class, needs its table.
            unsorted = [split for split in unsorted if split == "val" and splits[split].by_class]
        try:
            if unsorted:
                tables = self._tables.choose(unsorted)
                self._use(tables, splits, self._tables.read(tables, classes))
        except InputError as error:
            if "val" in unsorted:
                raise
            log.warning(f"The test images are read without labels. {error}")

    def _refuse_other_layouts(self, place: Path) -> None:
        if not self._used and recognise(place):
            hint = EXPECTED if self.need_labels else "To use its images alone, give a folder of only them."
            raise ImageLayout.mismatch(self.root, f"{place} is not a plain folder of images. {hint}")

    def _doubt_the_folders(self, train: ClassFolders, has_splits: bool) -> None:
        """Say so where the top folders may not be the classes."""
        depth = train.prefix.count("/") + 1
        if all(name.count("/") > depth for group in train.by_class.values() for name in group):
            inside = {frozenset(train.subfolders(name)) for name in train.by_class}
            if inside != {frozenset(["images"])}:
                alike = not has_splits and frozenset.intersection(*inside)
                log.warning(
                    f"The classes are the top folders ({some(train.by_class)}), but they hold only "
                    "subfolders. If those are the classes, use DATASET=nested (--data.dataset nested)."
                    + (" If the top folders are splits, name them with --data.split_names." if alike else "")
                )

    def _without_rest(self, splits: Splits) -> Splits:
        """The images that are in no split are the training split, unless there is one."""
        rest = splits.pop("rest")
        if self.need_labels and (extra := splits.get("unlabelled")):
            reason = f"{extra.folder} is not a class; only pretraining uses its images"
            self.left_out.add(reason, extra.names())
        if "train" in splits:
            reason = f"Images in {rest.folder} that are in no split, or in no table, are left out"
            self.left_out.add(reason, rest.names())
            classes = splits["train"].by_class.keys()
            alike = [name for name in rest.by_class if classes & rest.subfolders(name)]
            if alike and "val" not in splits and "val" not in (self.split_names or ()):
                log.warning(f"To validate on {alike[0]}/, add --data.split_names '{{val: {alike[0]}}}'.")
            return splits
        if others := [splits.pop(split) for split in ("val", "test") if split in splits]:
            if self.need_labels or not (rest.names() or splits):
                found = some(f"{other.folder.name}/" for other in others)
                cause = f"{rest.folder} has {found} but no train/ with images. {EXPECTED} {NAME_THEM}"
                raise ImageLayout.mismatch(self.root, cause)
            names = [name for other in others for name in other.names()]
            self.left_out.add("Validation and test images are not trained on", names)
            rest.forget_classes()
        return splits | {"train": rest}

    def _as_source(self, splits: Splits, tree: Hierarchy | None) -> ImageSource:
        """Where no split can validate, the source has no ``val``."""
        root, train, last = self.root, splits["train"], splits.get("test")
        classes = sorted(train.by_class)
        extra = splits["unlabelled"].names() if "unlabelled" in splits else []
        if not (classes or train.loose or extra):
            raise ImageLayout.mismatch(root, f"Found no images in {train.folder}. {EXPECTED}")
        if last and classes and last.by_class and last.by_class.keys().isdisjoint(classes):
            log.warning(f"{last.folder} is read as unlabelled: it has none of the training classes.")
            last.forget_classes()
        given = next((found for found in (splits.get("val"), last) if found and found.by_class), None)
        if problem := _why_unlabelled(splits, given):
            if self.need_labels:
                raise ImageLayout.mismatch(root, f"{problem} {EXPECTED}")
            if classes:
                log.warning(f"{problem} The folders' names are not used as labels.")
            return ImageSource([], ImageFiles(root, train.names() + extra), read_as="images without labels")

        sets = {
            found: found.labelled(classes, self.left_out) if found.by_class else ImageFiles(root, found.loose)
            for found in dict.fromkeys(filter(None, (given, last, train)))
        }
        val, test = (sets[found] if found else None for found in (given, last))
        loose = None if self.need_labels else ImageFiles(root, train.loose + extra) or None
        source = ImageSource(classes, sets[train], val, test, loose, tree, read_as=self._read_as())
        if given and given.prefix in self._folders.values() and sets[given].name(0).startswith(given.prefix):
            return replace(source, validation_source=f"the folder {given.prefix}")
        return source

    def _groups(self) -> dict[str, str] | None:
        if self.group_by is None:
            return None
        titled = [
            name for name, table in self._tables.found.items() if table.titled(self.group_by) is not None
        ]
        return self._tables.column(self.group_by, list(dict.fromkeys(self._used + titled))) or None

    def _sites(self) -> tuple[str, dict[str, str]] | None:
        table = self._listing.training[0] if self._listing.training else None
        if self.group_by != "similar" or not table or (column := table.site_column()) is None:
            return None
        return table.titles[column], self._tables.column(table.titles[column], self._used)

    def _read_as(self) -> str:
        return f"images with labels in {some(self._used)}" if self._used else "one folder per class"


def folder_classes(root: Path) -> list[str]:
    """The classes that training finds in ``root``."""
    return sorted(ImageFolder(root).sort()[0]["train"].by_class)


def _why_unlabelled(splits: Splits, given: ClassFolders | None) -> str | None:
    train, val = splits["train"], splits.get("val")
    if not train.by_class:
        return f"The images in {train.folder} are in no class folders."
    if len(train.by_class) == 1:
        (only,) = train.by_class
        inner = (train.folder / only).is_dir() and len(train.subfolders(only)) > 1
        advice = f" If the classes are inside it, give {train.folder / only} as DATA." if inner else ""
        return f"{train.folder} has only one class, {only}.{advice}"
    if val and val.loose and not val.by_class:
        return f"The images in {val.folder} are in no class folders ({NO_VAL} leaves them out)."
    if not given and all(len(names) == 1 for names in train.by_class.values()):
        return f"Each class in {train.folder} has one image, which leaves none to validate on."
    return None


def _table_name(root: Path, given: str) -> str:
    """A table's path from ``root`` if it lies there, or else its absolute one."""
    path = Path(given).expanduser()
    if path.is_file() and not (root / path).is_file():
        path = path.absolute()
    return (path.relative_to(root.absolute()) if path.is_relative_to(root.absolute()) else path).as_posix()

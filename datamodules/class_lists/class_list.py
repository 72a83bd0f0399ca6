"""``classes.txt`` and its kin: the classes of masks or scans, and their values or colours."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from datamodules.class_lists.columns import Columns, Entry, by_columns
from datamodules.class_lists.lines import EXPECTED, by_lines, is_void
from datamodules.label_table import LARGEST_ID, VOID, LabelTable
from datamodules.listing import child, entries
from heads._support.documents import read_text
from heads._support.errors import InputError, some, unknown
from heads._support.tables import Row, find_delimiter, read_rows

ADE20K = "objectinfo150.txt"
"""Counts from 1, and leaves 0 for unlabelled pixels."""
FILE_NAME = re.compile(
    r"(_?(class(es)?|labels?)[ _-]?(names?|dict|map|list|colou?rs?)?(_seg)?|colou?r(s|[_-]?map)"
    r"|objectinfo150)\.(txt|csv|tsv)",
    re.IGNORECASE,
)
LABELME_IGNORE = re.compile(r"_+ignore_+", re.IGNORECASE)
"""As the first of the names it has the value -1, so that the next has 0."""
SPREADSHEET_ERROR = re.compile(r"#(DIV/0!|N/A\b|NAME\?|NULL!|NUM!|REF!|VALUE!)")
# A line that starts with a colour, such as `#804080,road`, is no comment.
COMMENT_OR_BULLET = re.compile(r"^[ \t]*(#(?![0-9a-f]{6}[,;\t]).*|- )", re.IGNORECASE | re.MULTILINE)


def find_class_lists(top: Path, *others: Path) -> list[Path]:
    """The ``classes.txt`` of ``top``, or else every file with a usual name there and in ``others``."""
    if plain := child(top, "classes.txt"):
        return [plain]
    held = (
        folder / entry.name
        for folder in dict.fromkeys((top, *others))
        for entry in entries(folder)
        if FILE_NAME.fullmatch(entry.name)
    )
    return [path for path in held if path.is_file()]


def read_class_list(path: Path, columns: Columns | None = None, void: Sequence[int | str] = ()) -> LabelTable:
    """Names alone count from 0. A value is void if it is named ``ignore``, or is 255 and names no class.

    Args:
        columns: The titles or numbers of the columns ``name``, ``value`` and ``colour``.
        void: Further values, or names of classes, that are void.
    """
    found, heading = _entries(path, columns)
    numbered = any(entry.value is not None for entry in found)
    if not numbered and found and LABELME_IGNORE.fullmatch(found[0].name):
        found = found[1:]
    by_value = [(entry.value if entry.value is not None else n, entry) for n, entry in enumerate(found)]
    listed = [(value, entry.name) for value, entry in by_value if value >= 0]
    names = [name for value, name in listed if not is_void(value, name)]
    for kind, column in (("value", [value for value, _ in listed]), ("class", names)):
        if repeated := [item for item, count in Counter(column).items() if count > 1]:
            raise InputError(f"{path} lists the {kind} {repeated[0]!r} more than once.\n{EXPECTED}")
    if listed and (largest := max(listed)[0]) > LARGEST_ID:
        raise InputError(f"{path} lists the value {largest}; a mask holds at most {LARGEST_ID}.")
    ignored = {value for value, name in listed if is_void(value, name)} | _named_void(void, listed)
    if path.name.lower() == ADE20K and 0 not in dict(listed):
        ignored.add(0)
    classes = {value: name for value, name in sorted(listed) if value not in ignored}
    if len(classes) < 2:
        raise InputError(
            f"{path} names fewer than two classes; the background counts as one.{heading}\n{EXPECTED}"
        )
    unused = sorted((ignored | {VOID}) - classes.keys())
    known = some((f"{value} {name}" for value, name in classes.items()), 12)
    advice = (
        f"{path} gives {known}; void: {some(unused) or 'none'}.{heading}\n"
        "Add the missing class, or write each class's value before its name, as in `3 road` or `0 ignore`."
    )
    if list(classes) == [0, 1]:
        advice += f" For masks in black and white, write `0 {classes[0]}` and `255 {classes[1]}`."
    # A class at -1 is in no mask, but its colour may be.
    colours = {entry.colour: value if value >= 0 else VOID for value, entry in by_value if entry.colour}
    return LabelTable(list(classes.values()), list(classes), unused, advice, colours, numbered)


def _named_void(void: Sequence[int | str], listed: list[tuple[int, str]]) -> set[int]:
    values = {name: value for value, name in listed}
    for item in void:
        if item not in values and not (str(item).isdecimal() and int(item) <= LARGEST_ID):
            raise unknown("class or value in data.void", item, values)
    return {values[str(item)] if item in values else int(item) for item in void}


def _entries(path: Path, columns: Columns | None) -> tuple[list[Entry], str]:
    """The classes in the file's order, and a remark on any line that was taken for a heading."""
    if path.suffix.lower() in (".json", ".yaml", ".yml", ".xml"):
        raise InputError(f"{path}: a class list is plain text, CSV or TSV.\n{EXPECTED}")
    text = read_text(path)
    for line in text.splitlines():
        if SPREADSHEET_ERROR.match(line):  # It would pass for a comment, and its class would be lost.
            raise InputError(
                f"{path}: the line {line!r} starts with a spreadsheet's error.\nCorrect that cell."
            )
    text = COMMENT_OR_BULLET.sub("", text)

    def read(delimiter: str | None) -> list[Row]:
        rows = read_rows(text, path, delimiter)
        return [Row(line, [" ".join(cell.split()) for cell in cells]) for line, cells in rows]

    rows = table = read(delimiter := find_delimiter(text))
    if not delimiter and len({len(row.cells) for row in read(" ")}) == 1:
        table = read(" ")
    titled = by_columns(table, columns or {}, path)
    found, heading = by_lines(rows, path) if titled is None else (titled, "")
    header = [row.cells for row in rows if found and row.line < found[0].line][-1:]
    if "bgr" in str(header).lower():  # OpenCV's order.
        found = [entry._replace(colour=entry.colour and entry.colour[::-1]) for entry in found]
    return found, heading

"""nuScenes' JSON tables, a row at a time: the largest has 2.6 million rows in 1.3 GB."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

from heads._support.errors import InputError

LONGEST_ROW = 2**20
"""Characters. A row of the release has about 500."""
_BEFORE_FIRST, _BEFORE_NEXT = re.compile(r"\s*\[\s*(?=[^\s\]])"), re.compile(r"\s*,\s*")


def table_path(tables: Path, name: str) -> Path:
    path = tables / f"{name}.json"
    if not path.is_file():
        raise InputError(f"{path} is missing. Extract the metadata of {tables.name} into {tables.parent}.")
    return path


@contextmanager
def table(tables: Path, name: str) -> Iterator[Iterator[Any]]:
    """A table's rows. A row that lacks what the ``with`` block reads is reported with the table's path."""
    path = table_path(tables, name)
    try:
        with path.open(encoding="utf-8-sig") as file:
            yield _rows(file)
    except (json.JSONDecodeError, UnicodeDecodeError, RecursionError):
        raise InputError(
            f"{path} is cut short, or is not a JSON table in UTF-8.\nExtract it again."
        ) from None
    except (KeyError, TypeError) as error:
        problem = f"the field or token {error} is missing" if isinstance(error, KeyError) else error
        raise InputError(
            f"{path} is not a nuScenes table of {tables.name}: {problem}.\nExtract it again."
        ) from None


def _rows(file: TextIO) -> Iterator[Any]:
    """The items of a JSON list. Not ijson, whose memory grows with the square of a bad file's nesting."""
    decode, text, at, separator = json.JSONDecoder().raw_decode, "", 0, _BEFORE_FIRST
    while True:
        if len(text) - at < LONGEST_ROW and (more := file.read(4 * LONGEST_ROW)):
            text, at = text[at:] + more, 0
        if not (found := separator.match(text, at)):
            break
        (row, at), separator = decode(text, found.end()), _BEFORE_NEXT
        yield row
    if "".join(text[at:].split()) != ("[]" if separator is _BEFORE_FIRST else "]"):
        raise json.JSONDecodeError("Expecting the end of a list", text, at)

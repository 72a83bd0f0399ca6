"""Finding the file that a cell of a table names."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from urllib.parse import unquote

from datamodules.listing import IMAGE_SUFFIXES

_AROUND_A_PATH = re.compile(r"^[^?]*/\?\w+=|\?.*")
"""A server's own address has the file's path in its query, and a bucket's has it before the query."""
_ADDED_ON_UPLOAD = re.compile(r"(?<=/)[0-9a-f]{8}-(?=[^/]*$)"), re.compile(r"_[^\W_]{7}(?=\.\w+$)")


class FileIndex:
    r"""Images by the end of their path, in any letter case, with or without their extension.

    Example:
        >>> index = FileIndex(["train/cat/7.jpg", "test/7.jpg"])
        >>> index.matches(r"C:\photos\cat\7.JPG"), index.matches("7", near=["test/"])
        (['train/cat/7.jpg'], ['test/7.jpg'])
    """

    def __init__(self, names: Sequence[str]) -> None:
        self.names = names
        self._endings: dict[int, dict[str, str | list[str]]] = {}

    def matches(self, cell: str, near: Sequence[str] = ()) -> list[str]:
        """The images that ``cell`` may name. Those in the first of the folders ``near`` that has any win."""
        if (found := self._as_written(cell, near)) or not ("/" in cell or "%" in cell):
            return found
        found = self._as_written(path := unquote(_AROUND_A_PATH.sub("", cell)), near)
        for added in _ADDED_ON_UPLOAD if "/upload/" in path else ():  # By Label Studio.
            own = added.sub("", path)
            found = found or self._as_written(own, near) or self._as_written(own.replace("_", " "), near)
        return found

    def _as_written(self, cell: str, near: Sequence[str]) -> list[str]:
        key = cell.lower() if cell.isascii() else _folded(cell)
        key = key.rpartition(".")[0] if key.endswith(IMAGE_SUFFIXES) else key
        if "/" in cell or "\\" in cell:
            for folder in (*near, ""):
                if folder + cell in self._exact:
                    return [folder + cell]
            found = self._by_ending(key.replace("\\", "/"))
        elif isinstance(named := self._by_name.get(key, []), str):
            return [named]
        else:
            found = named
        if len(found) > 1:
            for folder in near:
                found = [name for name in found if name.startswith(folder)] or found
            found = [name for name in found if name in {folder + cell for folder in (*near, "")}] or found
            found = [name for name in found if name.endswith(cell)] or found
        return found

    def _by_ending(self, path: str) -> list[str]:
        parts = [part for part in path.split("/") if part not in ("", ".", "..")]
        for size in range(min(len(parts), self._depth), 0, -1):
            if found := self._ending_in(size).get("/".join(parts[-size:])):
                names = [found] if isinstance(found, str) else found
                # A path from another machine starts anywhere, but test/7.jpg never means train/7.jpg.
                if size == len(parts) or path.startswith("/") or ":" in path:
                    return names
                return [name for name in names if name.count("/") < size]
        return []

    def _ending_in(self, size: int) -> dict[str, str | list[str]]:
        """The images by the last ``size`` parts of their paths."""
        if size not in self._endings:
            paths = _folded("\0".join(self.names)).split("\0")
            keys = ["/".join(path[: path.rfind(".")].rsplit("/", size)[-size:]) for path in paths]
            endings: dict[str, str | list[str]] = dict(zip(keys, self.names, strict=False))
            if len(endings) < len(self.names):
                shared = defaultdict(list)
                for key, name in zip(keys, self.names, strict=True):
                    shared[key].append(name)
                endings |= {key: names for key, names in shared.items() if len(names) > 1}
            self._endings[size] = endings
        return self._endings[size]

    @cached_property
    def _by_name(self) -> dict[str, str | list[str]]:
        return self._ending_in(1)

    @cached_property
    def _exact(self) -> frozenset[str]:
        return frozenset(self.names)

    @cached_property
    def _depth(self) -> int:
        return 1 + max((name.count("/") for name in self.names), default=0)


def _folded(text: str) -> str:
    return unicodedata.normalize("NFC", text).lower()

"""Reading text, YAML and JSON within limits, so that no file can hang a command or fill the memory."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import yaml

from heads._support.errors import InputError

MAX_BYTES = 16 * 2**20
MAX_EXPORT_BYTES = 256 * 2**20
"""Whole taxonomies and tables of samples come in formats that are quicker to read than YAML."""
MAX_DEPTH = 64
MAX_YAML_VALUES, MAX_JSON_VALUES = 100_000, 5_000_000
SPREADSHEETS = (".numbers", ".ods", ".xls", ".xlsb", ".xlsm", ".xlsx")


def read_bytes(path: Path, limit: int = MAX_BYTES) -> bytes:
    with _reading(path, limit):
        return path.read_bytes()


def read_text(path: Path, limit: int = MAX_BYTES) -> str:
    """The text of a file that a user wrote, of at most ``limit`` bytes."""
    with _reading(path, limit):
        return path.read_text(encoding="utf-8-sig")


def read_json(path: Path) -> Any:
    return parse_json(read_bytes(path, MAX_EXPORT_BYTES), path)


def refuse_spreadsheet(path: Path) -> None:
    if path.suffix.lower() in SPREADSHEETS:
        raise InputError(
            f"{path} is a spreadsheet. Save the sheet as CSV (in Excel, 'CSV UTF-8'), and give the .csv file."
        )


@contextmanager
def _reading(path: Path, limit: int) -> Iterator[None]:
    refuse_spreadsheet(path)
    try:
        if path.stat().st_size > limit:
            raise InputError(f"{path}: the file is larger than {limit >> 20} MB, which is the limit.")
        yield
    except UnicodeDecodeError:
        raise InputError(f"{path}: not UTF-8 text. Save it as UTF-8 (in Excel, 'CSV UTF-8').") from None
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {str(error.strerror).lower()}.") from None


def parse_json(
    text: str | bytes, source: object, values: int = MAX_JSON_VALUES, depth: int = MAX_DEPTH, **hooks: Any
) -> Any:
    """``hooks`` are those of ``json.loads``."""
    marks: Any = ",[{" if isinstance(text, str) else b",[{"
    if sum(map(text.count, marks)) > values:
        raise _too_many(source, values)
    try:
        content = json.loads(text, **hooks)
    except InputError:
        raise
    except json.JSONDecodeError as error:
        raise InputError(
            f"{source}, line {error.lineno}: not valid JSON: {error.msg} (column {error.colno})."
        ) from None
    except ValueError as error:
        raise InputError(f"{source}: not valid JSON: {error}.") from None
    except RecursionError:
        raise too_deep(source) from None
    level = [content]
    for _ in range(depth):
        held = (item.values() if isinstance(item, dict) else item for item in level if _nests(item))
        level = [item for items in held for item in items if _nests(item)]
    if level:
        raise too_deep(source)
    return content


def parse_yaml(text: str | bytes, source: Path, as_typed: bool = False) -> Any:
    """With ``as_typed``, every scalar stays text: 010 is not eight, and `no` is not false."""
    try:
        loader = (_TextLoader if as_typed else _Loader)(text)
        loader.limits = YamlLimits(source)
        return loader.get_single_data()
    except InputError:
        raise
    except (yaml.YAMLError, ValueError, LookupError, AttributeError) as error:  # A bad date or tag.
        problem = str(error).replace("<byte string>", source.name).replace("<unicode string>", source.name)
        raise InputError(f"{source} is not valid YAML: {problem}") from None


def check_value(text: str) -> None:
    """Apply the limits to an option's value, which may be read as YAML and may be plain text."""
    limits = YamlLimits(f"The value {text[:30]!r}…")
    with suppress(yaml.YAMLError):
        for event in yaml.parse(text, yaml.BaseLoader):
            limits.note(event)


class YamlLimits:
    """Follows a parser's events, and stops it at a limit. An alias counts as all that it stands for."""

    def __init__(self, source: object, values: int = MAX_YAML_VALUES, depth: int = MAX_DEPTH) -> None:
        self.source, self.values, self.depth, self.count = source, values, depth, 0
        self._open: list[list[Any]] = [[None, 0, 0]]
        """For each open collection: its anchor, the count before it, and the height of what it holds."""
        self._anchors: dict[str | None, tuple[int, int]] = {}

    def note(self, event: yaml.Event) -> None:
        height = 0
        if isinstance(event, yaml.CollectionStartEvent):
            self._open.append([event.anchor, self.count, 0])
            self._anchors[event.anchor] = 0, self.depth + 1  # Within itself, it is endless.
            self.count += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before, held = self._open.pop()
            self._anchors[anchor] = self.count - before, (height := held + 1)
        elif isinstance(event, yaml.ScalarEvent):
            size = 1 + len(event.value) // 256  # Long texts multiply too.
            self._anchors[event.anchor] = size, 0
            self.count += size
        elif isinstance(event, yaml.AliasEvent):
            size, height = self._anchors.get(event.anchor, (0, 0))
            self.count += size
        self._open[-1][2] = max(self._open[-1][2], height)
        if len(self._open) - 1 + height > self.depth:
            raise too_deep(self.source)
        if self.count > self.values:
            raise _too_many(self.source, self.values)


class _Limited(yaml.parser.Parser):
    limits: YamlLimits

    def get_event(self) -> Any:
        self.limits.note(event := super().get_event())
        return event


class _TextLoader(_Limited, yaml.BaseLoader):
    pass


class _Loader(_Limited, yaml.SafeLoader):
    """Refuses a repeated key, where PyYAML would keep the last block and drop the first in silence."""

    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode) and key.value in seen:
                raise yaml.MarkedYAMLError(
                    problem=f"{key.value!r} is given twice", problem_mark=key.start_mark
                )
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


def _nests(value: Any) -> bool:
    return isinstance(value, list | dict)


def too_deep(source: object) -> InputError:
    return InputError(f"{source}: its depth is more than {MAX_DEPTH} levels, which is the limit.")


def _too_many(source: object, limit: int) -> InputError:
    return InputError(f"{source}: written out, it holds more than {limit:,} values, which is the limit.")

"""Trees in YAML, JSON or Python's own lists and dicts: nested, or flat as records, columns or edges.

Each is first brought to dicts, lists and text, with names as they were typed: ``no`` and ``007`` are names
here, not a boolean and a number.
"""

import re
from collections import Counter
from collections.abc import Mapping
from functools import partial
from typing import Any

import yaml

from heads._support.documents import MAX_DEPTH, YamlLimits, parse_json
from heads._support.tables import Row, Table
from heads.hierarchy.formats import titles
from heads.hierarchy.formats.nesting import is_name, line_of, read_nested, record_lists
from heads.hierarchy.formats.records import find_links
from heads.hierarchy.formats.tabular import ARROW, find_separator, read_table, to_table
from heads.hierarchy.formats.titles import titled, words
from heads.hierarchy.outline import MAX_LISTED, Edge, Outline

SCALARS_A_NODE, NESTING = 8, 3 * MAX_DEPTH + 2
"""Loose bounds for reading. The outline then applies the limits on nodes and levels exactly."""


class _Scalar(str):
    """YAML text, with its line and whether it says, as a key's value, that there is none."""

    line: int
    is_null: bool


def read_yaml(text: str, outline: Outline) -> None:
    try:
        documents = [document for document in _compose(text, outline) if not _is_null(document)]
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 0
        hint = " Indent with spaces, not tabs." if "\n\t" in text else ""
        raise outline.error(f"not valid YAML: {error.problem}.{hint}", line) from None
    except yaml.YAMLError as error:
        raise outline.error(f"not valid YAML: {error}") from None
    if len(documents) > 1:
        raise outline.error(f"found {len(documents)} YAML documents. Remove the '---' between them.")
    _read(documents[0] if documents else [], outline)


def read_json(text: str, outline: Outline) -> None:
    hooks: dict[str, Any] = {
        "object_pairs_hook": partial(_dict, outline),
        "parse_int": str,
        "parse_float": str,
    }
    _read(parse_json(text, outline.source, SCALARS_A_NODE * MAX_LISTED, NESTING, **hooks), outline)


def read_json_lines(text: str, outline: Outline) -> None:
    records = re.sub(r"(?<=\S)(?=[ \t]*\n\s*\S)", ",", text)
    read_json(f"[{records}]", outline)


def read_python(content: Any, outline: Outline) -> None:
    def plain(value: Any, depth: int) -> Any:
        if depth > NESTING:
            raise outline.too_deep()
        if isinstance(value, Mapping):
            return _dict(outline, [(plain(key, 0), plain(inner, depth + 1)) for key, inner in value.items()])
        if isinstance(value, list | tuple):
            return [plain(inner, depth + 1) for inner in value]
        return value if value is None or isinstance(value, bool) else str(value)

    _read(plain(content, 0), outline)


def _compose(text: str, outline: Outline) -> list[Any]:
    """The documents in ``text``, built from the parser's events so that a limit stops it midway."""
    stack: list[list[Any]] = [[]]
    scalars, limits = 0, YamlLimits(outline.source, MAX_LISTED, NESTING)
    for event in yaml.parse(text, Loader=getattr(yaml, "CBaseLoader", yaml.BaseLoader)):
        line = event.start_mark.line + 1 if event.start_mark else 0
        if isinstance(event, yaml.AliasEvent):
            raise outline.error(f"the alias *{event.anchor} repeats a part of the tree. Write it out.", line)
        limits.note(event)
        if isinstance(event, yaml.ScalarEvent):
            scalar = _Scalar(event.value)
            scalar.line, scalar.is_null = line, not event.style and event.value.lower() in ("", "~", "null")
            stack[-1].append(scalar)
            scalars += 1
        elif isinstance(event, yaml.CollectionStartEvent):
            stack.append([])
        elif isinstance(event, yaml.SequenceEndEvent):
            stack[-2].append(stack.pop())
        elif isinstance(event, yaml.MappingEndEvent):
            items = stack.pop()
            values = (None if _is_null(value) else value for value in items[1::2])
            stack[-1].append(_dict(outline, list(zip(items[::2], values, strict=True))))
        outline.check_listed(scalars // SCALARS_A_NODE)
    return stack[0]


def _is_null(value: Any) -> bool:
    return isinstance(value, _Scalar) and value.is_null


def _dict(outline: Outline, pairs: list[tuple[Any, Any]]) -> dict[str, Any]:
    """``dict(pairs)``, which alone would keep the last of two equal keys, in silence."""
    fields = {}
    for key, value in pairs:
        if not isinstance(key, str):
            raise outline.error(f"found the key {key!r:.60} in place of a name.")
        if key in fields:
            raise outline.error(f"the key {key!r} is given twice. Merge the two.", line_of(key))
        fields[key] = value
    return fields


def _read(content: Any, outline: Outline) -> None:
    if not isinstance(content, dict | list):
        raise outline.error(
            f"expected groups with their classes, such as 'animal: [cat, dog]'; found {str(content)[:60]!r}."
        )
    if table := _find_table(content, outline):
        return read_table(table, outline)
    outline.refuse_columns()
    if isinstance(content, dict) and (edges := _find_edges(content, outline)):
        return outline.add_edges(edges)
    return read_nested(content, outline)


def _find_table(content: dict[str, Any] | list[Any], outline: Outline) -> Table | None:
    """The rows, paths or flat records that ``content`` is, or holds beside other things."""
    values = content if isinstance(content, list) else list(content.values())
    if all(map(is_name, values)):
        columns = [values] if isinstance(content, list) else [values, list(content)]
        paths = Table([""] * len(columns), [0] * len(values), [list(map(_cell, cells)) for cells in columns])
        return paths if find_separator(paths, 0, outline) is ARROW else None
    if isinstance(content, list):
        if all(isinstance(item, list) and all(map(is_name, item)) for item in content):
            return to_table([Row(0, item) for item in content], outline)
        return _as_table(content, outline)
    for key in ("categories", "links", "edges"):  # COCO's, and those of a graph from NetworkX or D3
        if isinstance(content.get(key), list) and (table := _as_table(content[key], outline)):
            return table
    if table := _as_columns(content):
        return table
    if all(isinstance(value, dict) for value in values):
        return _as_table([{"key": key, **value} for key, value in content.items()], outline, by_title=True)
    lists = [content[key] for key in record_lists(content)]
    is_record = any(words(key) & titles.CHILDREN for key in content)
    return _as_table(lists[0], outline, by_title=True) if len(lists) == 1 and not is_record else None


def _as_columns(fields: dict[str, Any]) -> Table | None:
    """A table saved by its columns, as pandas does. Unlike a group's members, their values repeat."""
    columns = [list(value.values()) if isinstance(value, dict) else value for value in fields.values()]
    if len(columns) < 2 or not all(
        isinstance(cells, list) and len(cells) == len(columns[0]) for cells in columns
    ):
        return None
    table = Table(list(fields), [0] * len(columns[0]), [list(map(_cell, column)) for column in columns])
    groups = [i for i in table.all if titles.is_level(table.titles[i]) and all(map(is_name, columns[i]))]
    return table if any(table.distinct(i) < len(table.lines) for i in groups) else None


def _as_table(items: list[Any], outline: Outline, by_title: bool = False) -> Table | None:
    """``items`` with one column per key, if they are records that name their groups or link to each other.

    With ``by_title``, only a key such as ``family`` names a group.
    """
    if len(items) < 2 or not all(isinstance(item, dict) and item for item in items):
        return None
    records = list(map(_flatten, items))
    uses = Counter(key for record in records for key, value in record.items() if is_name(value))
    if len(records) not in uses.values() or any(map(record_lists, records)):
        return None
    shared = Counter(key for record in records for key in record)
    # Keys that a single record has are names in a nested tree.
    keys = [key for key, count in shared.items() if count > 1 or words(key) & titles.LINKS]
    lines = [line_of(next(iter(record))) for record in records]
    table = Table(keys, lines, [[_cell(record.get(key)) for record in records] for key in keys])
    has_paths = any(find_separator(table, i, outline) for i in titled(table, titles.PATH))
    if outline.columns or has_paths or find_links(table, outline):
        return table
    has_levels = any(titles.is_level(key) for key in uses if uses[key] > 1)
    lists = [i for i in table.all if any(isinstance(record.get(keys[i]), list) for record in records)]
    # A list holds a group's members, unless the record names its own group: then it is a colour or the like.
    listed = (name for i in lists for cell in table.columns[i] for name in cell.split("\n"))
    has_members = any(titles.is_members(keys[i]) for i in lists) or outline.classes_in(listed)
    is_flat = len(keys) - len(lists) > 1 and (has_levels or not (lists or by_title or "name" in keys))
    return table.select(i for i in table.all if i not in lists) if is_flat and not has_members else None


def _find_edges(content: dict[str, Any], outline: Outline) -> list[Edge]:
    """The edges of a flat mapping that gives each node's parent, or the children of groups at every depth."""
    values = [value for value in content.values() if value not in (None, "")]
    # "cat: animal" beside "dog: animal" can only give each node's parent.
    if all(map(is_name, values)) and (
        len(set(values)) < len(values) or (outline.classes_in(content) and not outline.classes_in(values))
    ):
        return [Edge(line_of(key), parent or "", key) for key, parent in content.items()]
    if not all(isinstance(value, list) and all(map(is_name, value)) for value in values):
        return []
    edges = [Edge(line_of(key), key, child) for key, members in content.items() for child in members or [""]]
    children = [edge.child for edge in edges if edge.child and edge.child != edge.parent]
    inner = set(children) & {edge.parent for edge in edges if edge.child}
    repeat = len(set(children)) < len(children)
    if repeat and not inner and outline.classes_in(content) > outline.classes_in(children):
        raise outline.error(
            "the classes are the keys here. Write each group with its own: 'pet: [cat, dog]'."
        )
    return edges if outline.classes_in(inner) < len(inner) else []


def _flatten(record: dict[str, Any]) -> dict[str, Any]:
    """A record's fields, with ``parent: {id: 3}`` as ``parent id: 3``, and ``fields: {parent: 3}`` alike."""
    fields: dict[str, Any] = {}
    for key, value in record.items():
        inner = {f"{key} {name}": value[name] for name in value} if isinstance(value, dict) else {}
        fields |= inner if any(words(name) & titles.PARENTS for name in inner) else {key: value}
    return fields


def _cell(value: Any) -> str:
    """A field as a table's cell, with one line for each name in a list."""
    return "\n".join(
        name.strip() for name in (value if isinstance(value, list) else [value]) if is_name(name)
    )

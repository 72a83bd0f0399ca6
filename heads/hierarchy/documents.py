"""YAML and JSON text as lists and pairs, with names as they were typed."""

import re
from typing import Any

import yaml

from heads._support.documents import MAX_DEPTH, YamlLimits, parse_json
from heads.hierarchy.nested import read_nested
from heads.hierarchy.outline import MAX_LISTED, Outline
from heads.hierarchy.values import Pairs, Scalar, is_empty

SCALARS_A_NODE, NESTING = 8, 3 * MAX_DEPTH + 2
"""Loose bounds for reading. The outline then applies the limits on nodes and levels exactly."""


def read_yaml(text: str, outline: Outline) -> None:
    try:
        documents = _compose(text, outline)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 0
        hint = " Indent with spaces, not tabs." if "\n\t" in text else ""
        raise outline.error(f"not valid YAML: {error.problem}.{hint}", line) from None
    except yaml.YAMLError as error:
        raise outline.error(f"not valid YAML: {error}") from None
    documents = [document for document in documents if not is_empty(document)]
    if len(documents) > 1:
        raise outline.error(f"found {len(documents)} YAML documents. Remove the '---' between them.")
    read_nested(documents[0] if documents else [], outline)


def read_json(text: str, outline: Outline) -> None:
    hooks: dict[str, Any] = {"object_pairs_hook": Pairs, "parse_int": str, "parse_float": str}
    content = parse_json(text, outline.source, SCALARS_A_NODE * MAX_LISTED, NESTING, **hooks)
    read_nested(content, outline)


def read_json_lines(text: str, outline: Outline) -> None:
    records = re.sub(r"(?<=\S)(?=[ \t]*\n\s*\S)", ",", text)
    read_json(f"[{records}]", outline)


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
            scalar = Scalar(event.value)
            scalar.line, scalar.null = line, not event.style and event.value.lower() in ("", "~", "null")
            stack[-1].append(scalar)
            scalars += 1
        elif isinstance(event, yaml.CollectionStartEvent):
            stack.append([])
        elif isinstance(event, yaml.CollectionEndEvent):
            items = stack.pop()
            is_mapping = isinstance(event, yaml.MappingEndEvent)
            stack[-1].append(Pairs(zip(items[::2], items[1::2], strict=True)) if is_mapping else items)
        outline.check_listed(scalars // SCALARS_A_NODE)
    return stack[0]

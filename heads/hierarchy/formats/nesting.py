"""Groups that hold their members: under their own name, or as records with a name and children."""

from collections import Counter, defaultdict
from typing import Any

from heads._support.names import fold
from heads.hierarchy.formats import titles
from heads.hierarchy.outline import MAX_DEPTH, TOP, Outline

_WRAPPERS = {"children", "subcategories", "subclasses"}


def is_name(value: Any) -> bool:
    return isinstance(value, str) and value != ""


def line_of(name: str) -> int:
    """Only names from YAML know theirs."""
    return getattr(name, "line", 0)


def record_lists(fields: dict[str, Any]) -> list[str]:
    """The keys that hold lists of records."""
    return [
        key
        for key, value in fields.items()
        if isinstance(value, list) and value and isinstance(value[0], dict)
    ]


def read_nested(content: dict[str, Any] | list[Any], outline: Outline) -> None:
    nesting = _Nesting(content, outline)
    nesting.add(nesting.unwrap(content) if isinstance(content, dict) else content, TOP, 0)
    if any(isinstance(item, dict) for item in content) and set(outline.parents) == {TOP}:
        outline.warn("found no groups in these records. Name their keys with --data.hierarchy_columns.")


class _Nesting:
    """Files call a record's name and its children anything, so those two fields are found by their use.

    A key that holds a name in several items of a list, or in an item and the mapping around it, is a field.

    Attributes:
        values: The names that each key holds anywhere.
        recurring: How often each key holds a list directly inside a list of the same key.
        name_keys: The fields, with the likeliest to hold a record's name first.
        wrappers: Keys such as "children" in ``pet: {children: [cat, dog]}``, which are no groups.
    """

    def __init__(self, content: Any, outline: Outline) -> None:
        self.outline = outline
        self.values: dict[str, list[str]] = defaultdict(list)
        self.fields = {"name"}
        self.recurring: Counter[str] = Counter()
        self.is_alone: dict[str, list[bool]] = defaultdict(list)
        self._survey(content, None)
        self.wrappers = {key for key, uses in self.is_alone.items() if len(uses) > 1 and all(uses)}
        self.name_keys = sorted(sorted(self.fields), key=self._fitness, reverse=True)

    def unwrap(self, content: dict[str, Any]) -> Any:
        """The records in ``content``, if it holds only them and such fields as a version."""
        rest = [value for value in content.values() if isinstance(value, dict | list)]
        is_node = self._children_key(content, listed=False) and self.fields & content.keys()
        if len(rest) != 1 or len(content) == 1 or is_node:
            return content
        first = rest[0][0] if isinstance(rest[0], list) and rest[0] else rest[0]
        return (
            rest[0]
            if isinstance(first, dict) and self.fields & first.keys() and record_lists(first)
            else content
        )

    def add(self, content: Any, parent: int, depth: int) -> None:
        outline = self.outline
        groups: dict[str, int] = {}
        for name, children in self._entries(content):
            if isinstance(name, list):
                raise outline.error(f"a list {outline.under(parent)} has no name. Write 'name: [a, b]'.")
            if not isinstance(name, str):
                advice = "Quote the name, or give each record a 'name' and its 'children'."
                raise outline.error(f"found {name} {outline.under(parent)} in place of a name. {advice}")
            if depth > MAX_DEPTH:
                raise outline.too_deep()
            node = outline.add(name, parent, line := line_of(name))
            self.add(children, node, depth + 1)
            is_group = len(outline.names) > node + 1
            if is_group and groups.setdefault(fold(name), node) != node:
                raise outline.error(f"duplicate group {name!r} {outline.under(parent)}. Merge the two.", line)

    def _entries(self, content: Any, listed: bool = False) -> list[tuple[Any, Any]]:
        """The (name, children) pairs in ``content``, which is ``listed`` if it is an item of a list."""
        if isinstance(content, dict):
            name = next((content[key] for key in self.name_keys if is_name(content.get(key))), None)
            key = self._children_key(content, listed)
            if name is not None and (listed or key is not None):
                return [(name, content.get(key))]
            wrappers = content.keys() & self.wrappers
            return self._entries(content[wrappers.pop()]) if wrappers else list(content.items())
        if isinstance(content, list) and not listed:
            return [entry for item in content for entry in self._entries(item, listed=True)]
        return [] if content == "" or (content is None and not listed) else [(content, None)]

    def _children_key(self, fields: dict[str, Any], listed: bool) -> str | None:
        """The key of a record's members: "children", the one that recurs, or else its one list of them."""
        if "children" in fields:
            return "children"
        # Open Images lists a node's parts beside its subcategories, which are what recurs.
        if self.recurring:
            key = self.recurring.most_common(1)[0][0]
            if key in fields or listed:
                return key if key in fields else None
        nested = record_lists(fields)
        if len(nested) == 1 and (listed or self.fields & fields[nested[0]][0].keys() & fields.keys()):
            return nested[0]
        lists = [key for key, value in fields.items() if listed and isinstance(value, list)]
        members = (
            key for key in lists if titles.is_members(key) or self.outline.classes_in(map(str, fields[key]))
        )
        is_pair = len(fields) == 2 and "name" not in fields
        return next(members, lists[0] if lists and is_pair else None)

    def _survey(self, content: Any, under: str | None) -> None:
        """Gather the fields and their values, and count the keys that recur inside themselves."""
        if isinstance(content, list):
            items = [item for item in content if isinstance(item, dict)]
            uses = Counter(key for item in items for key, value in item.items() if is_name(value))
            self.fields.update(key for key, count in uses.items() if count > 1)
            for item in items:
                self._survey(item, under)
        elif isinstance(content, dict):
            names = {key for key, value in content.items() if is_name(value)}
            for key in names:
                self.values[key].append(content[key])
            for key in record_lists(content):
                self.fields |= names & content[key][0].keys()
            nested = [key for key, value in content.items() if isinstance(value, dict | list)]
            for key in _WRAPPERS.intersection(nested):
                self.is_alone[key].append(len(nested) == 1)
            for key in nested:
                if key == under and names and isinstance(content[key], list):
                    self.recurring[key] += 1
                self._survey(content[key], key)

    def _fitness(self, key: str) -> tuple[Any, ...]:
        """Orders the fields by how surely they hold the names."""
        values = self.values[key]
        distinct = len(set(values))
        held = self.outline.classes_in(values) if 2 * distinct > len(values) else 0
        return held, titles.naming(key), not "".join(values).isdecimal(), distinct

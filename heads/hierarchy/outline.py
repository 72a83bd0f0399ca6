"""A tree as its file spells it, before it meets a dataset's classes.

Every format comes down to nested names (``add``), to paths (``add_paths``) or to edges (``add_edges``).
"""

import logging
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from heads._support.documents import MAX_DEPTH
from heads._support.errors import InputError
from heads._support.names import fold, stem
from heads._support.tables import Table

MAX_NODES = 50_000
# Of nodes or rows in a file from which the classes pick their part.
MAX_LISTED = 3_000_000
TOP = -1


class Edge(NamedTuple):
    """An empty ``parent`` puts the child at the top."""

    line: int
    parent: str
    child: str


class Outline:
    """Named nodes, each after its parent. Several may stand at the ``TOP``.

    Args:
        source: The file, for messages.
        classes: The dataset's classes, which settle what a file leaves open.
        columns: The columns of a table that the user chose.

    Attributes:
        stems: The ``stem`` of each of the dataset's classes.
        lines: Where each node is listed, or 0 if the format has no line numbers.
        faults: What is wrong with a node, and on which line. It matters only if a class lies below it.
        other_names: The groups that have a common name too, by its ``stem``.
    """

    def __init__(
        self, source: str, classes: Sequence[str] | None = None, columns: Sequence[str] = ()
    ) -> None:
        self.source = source
        self.stems = {stem(name) for name in classes or ()}
        self.columns = columns
        self.names: list[str] = []
        self.parents: list[int] = []
        self.lines: list[int] = []
        self.faults: dict[int, tuple[str, int]] = {}
        self.other_names: dict[str, int] = {}

    def add(self, name: str | None, parent: int, line: int = 0) -> int:
        """Append a node and return its index. A group called None is later named after its classes."""
        self.check_listed(len(self.names) + 1)
        if name is not None and not name.strip():
            raise self.error(f"an entry {self.under(parent)} has no name.", line)
        self.names.append((name or "").strip())
        self.parents.append(parent)
        self.lines.append(line)
        return len(self.names) - 1

    def add_paths(self, paths: Iterable[tuple[int, Sequence[str]]]) -> dict[tuple[int, str], int]:
        """Add each line's names, from the top down. Paths may repeat, and groups may have their own.

        Returns each group by its parent and the ``fold`` of its name.
        """
        groups: dict[tuple[int, str], int] = {}
        nodes: dict[tuple[str, ...], int] = {(): TOP}
        ends: dict[tuple[int, str], int] = {}
        for line, path in paths:
            if (above := tuple(path[:-1])) not in nodes:
                parent = TOP
                for name in above:
                    if (key := (parent, fold(name))) not in groups:
                        groups[key] = self.add(name, parent, line)
                    parent = groups[key]
                nodes[above] = parent
            ends.setdefault((nodes[above], path[-1]), line)
            self.check_listed(len(ends))
        for (parent, name), line in ends.items():
            if (parent, fold(name)) not in groups:
                self.add(name, parent, line)
        return groups

    def add_edges(self, edges: Iterable[Edge], names: Mapping[str, str] | None = None) -> None:
        """Add edges between names, or between ids if ``names`` gives the name of each id.

        The edge ``sky, sky`` is a group that holds a class of its own name.
        """
        key_of = fold if names is None else str
        below: dict[str, dict[str, int]] = {}
        starts: dict[str, tuple[int, str]] = {}
        above: dict[str, str] = {}
        for line, group, child in edges:
            key = key_of(group or child)
            starts.setdefault(key, (line, group or child))
            if group and child:
                below.setdefault(key, {}).setdefault(child, line)
                if (child_key := key_of(child)) != key:
                    above.setdefault(child_key, key)
                    self.check_listed(len(above))
        has_two_levels = len(below) > 1 and below.keys().isdisjoint(above)

        groups: dict[str, int] = {}
        for start in sorted(starts, key=above.__contains__):
            if start in groups or (start in above and start not in below):
                continue
            # The tops come first. A group that none of them reaches hangs from a cycle: start on that.
            climbed = set()
            while start in above and start not in climbed:
                climbed.add(start)
                start = above[start]
            pending = [(*starts[start], TOP)]
            while pending:
                line, label, parent = pending.pop()
                key, name = key_of(label), (names or {}).get(label, label)
                is_loop = groups.get(key) == parent
                is_class = is_loop and (len(below[key]) == 1 or has_two_levels or stem(name) in self.stems)
                if key not in below or is_class:
                    self.add(name, parent, line)
                elif key not in groups:
                    groups[key] = self.add(name, parent, line)
                    pending += [(at, child, groups[key]) for child, at in reversed(below[key].items())]
                elif not (is_loop and key not in above):  # Some files mark the root as its own parent.
                    self._add_parent(groups[key], parent, line)

    def _add_parent(self, node: int, parent: int, line: int) -> None:
        """Note the fault of a group that is listed once more."""
        if node in self.faults or self.parents[node] == parent:
            return
        loop = [parent]
        while loop[-1] > node:
            loop.append(self.parents[loop[-1]])
        if loop[-1] == node:
            names = [self.names[member] for member in [*reversed(loop), node]]
            shown = names if len(names) <= 10 else [*names[:5], "...", *names[-4:]]
            self.faults[node] = f"a cycle: {' > '.join(map(repr, shown))}. Remove one of its edges.", line
        else:
            first, second = self.under(self.parents[node], self.lines[node]), self.under(parent, line)
            advice = "Keep one, or rename one if these are two different groups."
            problem = f"{self.names[node]!r} has two parents: it is listed {first} and {second}. {advice}"
            self.faults[node] = problem, 0

    def check_listed(self, nodes: int) -> None:
        """Stop reading at the limit. Without classes to pick a part, every node is kept."""
        if nodes > MAX_LISTED:
            raise self.error(f"the file lists more than {MAX_LISTED:,} nodes or rows, which is the limit.")
        if nodes > MAX_NODES and not self.stems:
            raise self.too_large(" Give the dataset's classes, and only their part of it counts.")

    def refuse_columns(self) -> None:
        if self.columns:
            raise self.error(
                "columns were given, but this is not a table or a list of records. Leave them out."
            )

    def too_large(self, advice: str = "") -> InputError:
        return self.error(f"the tree has more than {MAX_NODES:,} nodes, which is the limit.{advice}")

    def too_deep(self) -> InputError:
        return self.error(f"the tree's depth is more than {MAX_DEPTH} levels, which is the limit.")

    def leaves(self) -> list[int]:
        groups = set(self.parents)
        return [node for node in range(len(self.names)) if node not in groups]

    def classes_in(self, names: Iterable[str]) -> int:
        """How many of the dataset's classes are among ``names``."""
        return len(self.stems.intersection(map(stem, set(names)))) if self.stems else 0

    def under(self, parent: int, line: int = 0) -> str:
        """A place in the tree, in words."""
        where = "at the top level" if parent == TOP else f"under {self.names[parent]!r}"
        return f"{where} (line {line})" if line else where

    def error(self, problem: str, line: int = 0) -> InputError:
        return InputError(self._at(line, problem))

    def question(self, table: Table, problem: str, example: Sequence[int]) -> InputError:
        """The error for a table whose columns only the user can choose."""
        found = table.describe(table.all)
        return self.error(f"{problem}\nThe columns are {found}.\n{column_advice(table, example)}")

    def warn(self, problem: str, line: int = 0) -> None:
        logging.getLogger("horolab").warning(self._at(line, problem))

    def _at(self, line: int, problem: str) -> str:
        return f"{self.source}, line {line}: {problem}" if line else f"{self.source}: {problem}"


def column_advice(table: Table, example: Sequence[int]) -> str:
    return (
        "To choose the columns, list them from the widest group to the class: "
        f"--data.hierarchy_columns {table.spell(example)} (--columns for `horolab hierarchy`)."
    )

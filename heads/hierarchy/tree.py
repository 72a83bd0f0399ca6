"""The label tree."""

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from heads._support.errors import InputError, unknown
from heads._support.names import name_after, stem
from heads.hierarchy.formats import read_tree
from heads.hierarchy.formats.yaml_json import read_python
from heads.hierarchy.matching import ancestors, match
from heads.hierarchy.outline import TOP, Outline

Columns = str | Sequence[str | int] | None

_BUILT_IN = {file.stem: file for file in sorted((Path(__file__).parent / "trees").glob("*.yaml"))}
# The other datasets number their classes in sorted order.
_LABEL_ORDER = {
    "camvid": "sky, building, pole, road, pavement, tree, sign, fence, car, pedestrian, bicyclist",
    "cityscapes": "road, sidewalk, building, wall, fence, pole, traffic light, traffic sign, vegetation, "
    "terrain, sky, person, rider, car, truck, bus, train, motorcycle, bicycle",
    "fashion_mnist": "t-shirt, trouser, pullover, dress, coat, sandal, shirt, sneaker, bag, ankle_boot",
    "nuscenes": "barrier, bicycle, bus, car, construction_vehicle, motorcycle, pedestrian, traffic_cone, "
    "trailer, truck, driveable_surface, other_flat, sidewalk, terrain, manmade, vegetation",
    "semantickitti": "car, bicycle, motorcycle, truck, other-vehicle, person, bicyclist, motorcyclist, road, "
    "parking, sidewalk, other-ground, building, fence, vegetation, trunk, terrain, pole, traffic-sign",
}


class Hierarchy:
    """A rooted tree whose leaves are a dataset's K classes.

    Attributes:
        classes: The leaves' names, in label order.
        names: Every node's name. Nodes 0 to K-1 are the leaves, so a label is its own node.
        parents: Every node's parent; the root's is -1.

    Example:
        >>> tree = Hierarchy.from_nested({"animal": ["cat", "dog"], "vehicle": ["car"]})
        >>> tree.distances()[0].tolist()
        [0.0, 2.0, 4.0]
        >>> [tree.names[node] for node in tree.path(1)]
        ['root', 'animal', 'dog']
    """

    def __init__(self, names: Sequence[str], parents: Sequence[int]) -> None:
        self.names = [str(name) for name in names]
        self.parents = [int(parent) for parent in parents]
        size = len(self.parents)
        if len(self.names) != size or self.parents.count(-1) != 1:
            raise InputError("A hierarchy has one parent for each name, and one root, whose parent is -1.")
        children: dict[int, list[int]] = {}
        for node, parent in enumerate(self.parents):
            children.setdefault(parent, []).append(node)
        self._depths = [0] * size
        self._preorder: list[int] = []
        pending = list(children[-1])
        while pending:
            node = pending.pop()
            self._preorder.append(node)
            for child in reversed(children.get(node, ())):
                self._depths[child] = self._depths[node] + 1
                pending.append(child)
        self.classes = self.names[: size + 1 - len(children)]
        if len(self._preorder) != size or any(leaf in children for leaf in range(len(self.classes))):
            raise InputError("A hierarchy lists its leaves first, and each node descends from the root.")

    @classmethod
    def load(
        cls,
        name_or_path: str | os.PathLike[str],
        classes: Iterable[str] | None = None,
        columns: Columns = None,
    ) -> "Hierarchy":
        """A built-in tree, or the tree in a file (docs/hierarchies.md lists the formats).

        Args:
            name_or_path: One of ``Hierarchy.builtin()``, or a file.
            classes: The dataset's class names in label order. Each becomes a leaf, and the rest of the tree
                is dropped. One that is a group above other classes gets a leaf under that group. By default
                a built-in tree has its dataset's order, and a file its own.
            columns: The columns of a table that hold the tree, from the widest group to the class: their
                titles, or their numbers from 1. A list, or one string with commas between them.
        """
        return cls._from_outline(*_read(name_or_path, _as_names(classes), columns))[0]

    @classmethod
    def load_labels(
        cls, source: str | os.PathLike[str], labels: Iterable[str], columns: Columns = None
    ) -> tuple["Hierarchy", list[int]]:
        """The tree over those ``labels`` that are classes, in their order, and each label's node in it.

        A label that the file has only as a group above other labels is a coarse label: its node is that
        group. The arguments are those of ``load``.

        Example:
            >>> tree, nodes = Hierarchy.load_labels("cifar10", ["cat", "animal", "dog", "ship"])
            >>> tree.classes, nodes, tree.names[nodes[1]]
            (['cat', 'dog', 'ship'], [0, 4, 1, 2], 'animal')
        """
        return cls._from_outline(*_read(source, _as_names(labels), columns), allow_coarse=True)

    @classmethod
    def from_nested(cls, nested: Mapping | Sequence, classes: Iterable[str] | None = None) -> "Hierarchy":
        """The tree in nested dicts and lists, shaped like a YAML file. ``classes`` is as in ``load``."""
        labels = _as_names(classes)
        outline = Outline("Hierarchy", labels)
        read_python(nested, outline)
        return cls._from_outline(outline, labels)[0]

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any]) -> "Hierarchy":
        """The inverse of ``to_dict``."""
        if set(saved) != {"names", "parents"}:
            raise InputError(f"A saved hierarchy has the keys 'names' and 'parents'; found {list(saved)}.")
        return cls(saved["names"], saved["parents"])

    @staticmethod
    def builtin() -> list[str]:
        """The names of the built-in trees, sorted."""
        return sorted(_BUILT_IN)

    def to_dict(self) -> dict[str, list]:
        """Plain lists, which a checkpoint loaded with ``weights_only=True`` can hold."""
        return {"names": list(self.names), "parents": list(self.parents)}

    def path(self, node: int) -> list[int]:
        """The nodes from the root down to ``node``, both included."""
        nodes = [range(len(self.names))[node]]
        while self.parents[nodes[-1]] != -1:
            nodes.append(self.parents[nodes[-1]])
        return nodes[::-1]

    def leaf_order(self) -> list[int]:
        """The labels in depth-first order, in which each group's classes are adjacent."""
        return [node for node in self._preorder if node < len(self.classes)]

    def spans(self) -> torch.Tensor:
        """Each node's start and end, (2, nodes): its classes are ``leaf_order()[start:end]``."""
        starts, ends = [len(self.classes)] * len(self.names), [0] * len(self.names)
        for position, leaf in enumerate(self.leaf_order()):
            for node in self.path(leaf):
                starts[node], ends[node] = min(starts[node], position), position + 1
        return torch.tensor([starts, ends])

    def distances(self, nodes: Iterable[int] | None = None) -> torch.Tensor:
        """The number of edges between each two classes, (K, K) in float32; or between the given ``nodes``."""
        chosen = list(range(len(self.classes)) if nodes is None else nodes)
        depths = np.array(self._depths, dtype=np.int32)[self._preorder]
        positions = np.argsort(self._preorder)[chosen]
        own = depths[positions]
        result = np.empty((len(chosen), len(chosen)), dtype=np.float32)
        shared = np.empty_like(depths)
        # In preorder, the shallowest node in (i, j] is a child of the lowest common ancestor of i and j.
        for row, at in enumerate(positions):
            shared[at] = depths[at] + 1
            shared[at + 1 :] = np.minimum.accumulate(depths[at + 1 :])
            shared[:at] = np.minimum.accumulate(depths[at:0:-1])[::-1]
            result[row] = depths[at] + own - 2 * (shared[positions] - 1)
        return torch.from_numpy(result)

    def levels(self) -> torch.Tensor:
        """Each class's ancestors, (L, K): row d holds the node at depth d + 1, or the leaf if it is higher.

        There is a row for each depth between the root and the deepest leaves, so none for a flat tree.
        """
        paths = [self.path(leaf) for leaf in range(len(self.classes))]
        rows = [[path[min(d, len(path) - 1)] for path in paths] for d in range(1, max(self._depths))]
        return torch.tensor(rows, dtype=torch.long).reshape(len(rows), len(paths))

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Hierarchy):
            return NotImplemented
        return self.names == other.names and self.parents == other.parents

    def __hash__(self) -> int:
        return hash((*self.names, *self.parents))

    def __repr__(self) -> str:
        return f"Hierarchy({len(self.classes)} classes, {len(self.names)} nodes, depth {max(self._depths)})"

    @classmethod
    def _from_outline(
        cls, outline: Outline, labels: list[str] | None, allow_coarse: bool = False
    ) -> tuple["Hierarchy", list[int]]:
        nodes = match(outline, labels)
        labels = labels or [outline.names[node] for node in nodes]
        inner = set(ancestors(outline, nodes))
        if not allow_coarse:
            nodes = [outline.add(outline.names[node], node) if node in inner else node for node in nodes]
        classes = {node: label for node, label in zip(nodes, labels, strict=True) if node not in inner}
        # Groups are numbered as the classes reach them, so the order of the file leaves no trace.
        groups = ancestors(outline, list(classes))
        if not groups or sum(outline.parents[node] == TOP for node in [*classes, *groups]) > 1:
            groups.insert(0, TOP)
        number = {node: i for i, node in enumerate([*classes, *groups])}
        names = [*classes.values(), *("root" if node == TOP else outline.names[node] for node in groups)]
        tree = cls(names, [-1 if node == TOP else number.get(outline.parents[node], -1) for node in number])
        if "" in names:
            tree._name_groups()
        return tree, [number[node] for node in nodes]

    def _name_groups(self) -> None:
        """Name the groups that have no name after their classes."""
        members: dict[int, list[str]] = {}
        for leaf in range(len(self.classes)):
            for group in self.path(leaf):
                if not self.names[group]:
                    members.setdefault(group, []).append(self.names[leaf])
        taken = set(map(stem, self.names))
        for group, classes in members.items():
            self.names[group] = "root" if self.parents[group] == -1 else name_after(classes, taken)


def _read(
    source: str | os.PathLike[str], labels: list[str] | None, columns: Columns
) -> tuple[Outline, list[str] | None]:
    """The outline of a built-in tree or a file, and the labels to match with it."""
    name, path = str(source), Path(source).expanduser()
    if is_builtin := name.lower() in _BUILT_IN:
        name, path = f"Built-in tree {name.lower()!r}", _BUILT_IN[name.lower()]
    elif not path.suffix and len(path.parts) <= 1:
        raise InputError(f"{unknown('hierarchy', name, _BUILT_IN)} It may also be the path of a file.")
    outline = Outline(name, labels, _as_columns(columns))
    read_tree(path, outline)
    if is_builtin and labels is None:
        order = _LABEL_ORDER.get(path.stem)
        labels = order.split(", ") if order else sorted(outline.names[leaf] for leaf in outline.leaves())
        outline.stems = set(map(stem, labels))
    return outline, labels


def _as_names(classes: Iterable[str] | None) -> list[str] | None:
    if isinstance(classes, str):
        raise InputError(f"classes is a list of names; found the single string {classes!r}.")
    return None if classes is None else [str(name) for name in classes]


def _as_columns(columns: Columns) -> list[str]:
    listed = columns.split(",") if isinstance(columns, str) else columns or ()
    return [name for column in listed if (name := str(column).strip())]

"""The labels of other data, as nodes of a trained model's tree."""

import logging
from contextlib import suppress

from datamodules import DataModule
from experiments.config.options import Config
from heads import IGNORE_INDEX, Hierarchy
from heads._support.errors import InputError, some
from heads._support.names import stem
from heads.calibration.paths import flat_tree, node_named
from lightning_modules import Supervised


def matched_labels(task: Supervised, data: DataModule, options: Config, is_sample: bool = False) -> list[int]:
    """The model's target for each of the data's, by name.

    That of a class which the model lacks is the lowest of the model's groups above it in the user's whole
    tree, which the data's ``options`` name, or else the root. A label that names a group cannot be scored.
    But a random sample (``is_sample``) must stay whole, so there it counts as such a class in that group.
    """
    tree, flat = task.answer_tree, flat_tree(task.classes)
    known, spelt = {name: label for label, name in enumerate(task.classes)}, set(map(stem, tree.names))

    def node(name: str) -> int:
        with suppress(InputError):  # A class comes before a group of the same name.
            return known[name] if name in known else node_named(flat, name, str(data.root))
        return node_named(tree, name, str(data.root))

    nodes = {name: node(name) for name in data.classes if stem(name) in spelt}
    groups = [name for name in nodes if nodes[name] >= len(known) and not is_sample]
    data.left_out.add(
        "Labels that name a group of the model's classes cannot be scored, and are left out", groups
    )
    nodes |= dict.fromkeys(groups, IGNORE_INDEX)
    if lacking := [name for name in data.classes if name not in nodes]:
        wholes = [Hierarchy.from_dict(data.tree)] if data.tree else []
        if options.get("hierarchy"):
            with suppress(InputError):  # Without the file, only the root is right for them, which is safe.
                wholes.insert(0, Hierarchy.load(options["hierarchy"], None, options.get("hierarchy_columns")))
        nodes |= {name: _group_above(name, tree, wholes) for name in lacking}
        placed = (f"{name} ({tree.names[nodes[name]]})" for name in lacking)
        logging.getLogger("horolab").warning(
            f"The model lacks these classes, whose answers are right from this group on: {some(placed, 20)}."
        )
    return [nodes[name] for name in data.classes] + [IGNORE_INDEX] * (data.target_count - len(data.classes))


def _group_above(name: str, tree: Hierarchy, wholes: list[Hierarchy]) -> int:
    for whole in wholes:
        with suppress(InputError):
            for above in reversed(whole.path(node_named(whole, name, ""))[1:-1]):
                for node in range(len(tree.classes), len(tree.names)):
                    if tree.names[node] == whole.names[above] and _lineage(whole, above) >= _lineage(
                        tree, node
                    ):
                        return node
    return tree.parents.index(-1)


def _lineage(tree: Hierarchy, node: int) -> set[str]:
    """Groups in different places may share a name."""
    return {tree.names[above] for above in tree.path(node)[1:]}

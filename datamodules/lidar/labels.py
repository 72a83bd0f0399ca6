"""What the ids in a user's labels mean: a class list, or a YAML file in semantic-kitti-api's form."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from datamodules.class_lists.class_list import find_class_lists, read_class_list
from datamodules.label_table import LARGEST_ID
from datamodules.listing import entries
from heads._support.documents import parse_yaml, read_text
from heads._support.errors import InputError

_VOID_NAMES = ("ignore", "void", "unlabeled", "unlabelled")
_YAML = (".yaml", ".yml")
_LABELS_KEY = re.compile(rb"(?m)^[^\w\s#]*labels[\"' ]*:")


@dataclass(frozen=True)
class Labels:
    """The classes, and the ids that stand for them in the files.

    Attributes:
        source: The file or dataset that defines them.
        submitted: Each class, in label order, and the id that predictions give it.
        class_of_id: The class of every id, or ``None`` where it is ignored.
        names: The name of each id, before any are merged into one class.
        splits: The sequences of ``train``, ``val`` and ``test``, where the source lists them.
        colours: The id of each RGB colour, where the source has them.
    """

    source: str
    submitted: Mapping[str, int]
    class_of_id: Mapping[int, str | None]
    names: Mapping[int, str] = field(default_factory=dict)
    splits: Mapping[str, list[Any]] = field(default_factory=dict)
    colours: Mapping[tuple[int, ...], int] = field(default_factory=dict)

    @classmethod
    def of(cls, source: str, ids: Mapping[str, tuple[int, ...]], ignored: tuple[int, ...]) -> "Labels":
        """From each class's ids, of which predictions use the first."""
        merged = {label: name for name, labels in ids.items() for label in labels}
        return cls(source, {name: labels[0] for name, labels in ids.items()}, dict.fromkeys(ignored) | merged)


def label_files(folder: Path) -> list[Path]:
    """The files in ``folder`` that define labels: ``classes.txt`` or its like, or else YAML files."""
    yaml_files = (folder / entry.name for entry in entries(folder) if entry.name.lower().endswith(_YAML))
    return find_class_lists(folder) or [path for path in yaml_files if _LABELS_KEY.search(path.read_bytes())]


def read_labels(path: Path, columns: Mapping[str, str | int] | None = None) -> Labels:
    if path.suffix.lower() in _YAML:
        labels = _read_yaml(path)
    else:
        table = read_class_list(path, columns)
        names = dict(zip(table.values, table.classes, strict=True))
        labels = replace(_merged(path, names, dict.fromkeys(table.void) | names), colours=table.colours)
    if len(labels.submitted) < 2:
        raise InputError(f"{path} names fewer than two classes that are not ignored.")
    return labels


def _read_yaml(path: Path) -> Labels:
    config = parse_yaml(read_text(path), path, as_typed=True)
    try:
        names = {int(label): name.strip() for label, name in config["labels"].items()}
        class_of_id: dict[int, str | None] = dict(names)
        first: dict[int, int] = {}
        if "learning_map" in config:
            first = {int(index): int(label) for index, label in config["learning_map_inv"].items()}
            flags = config.get("learning_ignore", {}).items()
            ignored = {int(index) for index, flag in flags if parse_yaml(flag, path)}
            first = {index: first[index] for index in sorted(first) if index >= 0 and index not in ignored}
            indices = {int(label): int(index) for label, index in config["learning_map"].items()}
            class_of_id = {
                label: None if index < 0 or index in ignored else names[first[index]]
                for label, index in indices.items()
            }
        splits = {
            "val" if split == "valid" else split: sequences
            for split, sequences in config.get("split", {}).items()
            if isinstance(sequences, list)
        }
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        problem = "it has no entry for " * isinstance(error, KeyError) + " ".join(str(error).split())
        raise InputError(
            f"{path} cannot be read as labels: {problem}.\nExpected `labels:` with lines such as `40: road` "
            "below it and, to merge ids, both `learning_map` and `learning_map_inv`."
        ) from error
    if outside := [label for label in (*names, *class_of_id) if not -1 <= label <= LARGEST_ID]:
        raise InputError(f"{path} lists the id {outside[0]}; ids go from 0 to {LARGEST_ID}.")
    labels = _merged(path, names, class_of_id, list(first.values()))
    colours: dict[tuple[int, ...], int] = {}
    with suppress(AttributeError, KeyError, TypeError, ValueError):  # Colours are not worth a refusal.
        listed = {int(label): bytes(map(int, bgr)) for label, bgr in config["color_map"].items()}
        colours = {(r, g, b): n for n, (b, g, r) in listed.items() if n in labels.submitted.values()}
    return replace(labels, splits=splits, colours=colours)


def _merged(
    path: Path, names: dict[int, str], class_of_id: Mapping[int, str | None], order: Sequence[int] = ()
) -> Labels:
    """Ids of one name are one class, which takes its place and its id from the first of them in ``order``."""
    kept = {
        label: None if name is None or name.lower() in _VOID_NAMES else name
        for label, name in class_of_id.items()
        if label >= 0
    }
    submitted: dict[str, int] = {}
    for label in [*order, *sorted(kept)]:
        if name := kept.get(label):
            submitted.setdefault(name, label)
    return Labels(str(path), submitted, kept, names)

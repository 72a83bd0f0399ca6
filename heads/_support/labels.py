"""What a label says, as tools and people write it in a cell or in a folder's name."""

import ast
import json
import re
from collections import Counter
from collections.abc import Collection
from contextlib import suppress
from typing import Any

from heads._support.names import fold

# In exactly this case, since "na" is a syllable and "Na" an element.
_NO_VALUE = re.compile(r"NA|#?N/A|n/a|<NA>|NaN|nan|NULL|null|\\N|#[A-Z/0]+[!?]")
_NO_LABEL = re.compile(r"(un|not? ?)(label+ed|labels?|annotated|tagged|assigned|classified)")
_DOUBTFUL = ("None", "-", "?")
"""Each stands for no value in some datasets, and is a class in others."""
_JOINT = re.compile(r"\s*[,;+&/#]+\s*| and | or ")


def is_missing(label: str) -> bool:
    """Whether ``label`` says that there is none, as ``NA`` and ``_unlabeled`` do."""
    return bool(_NO_VALUE.fullmatch(label) or _NO_LABEL.fullmatch(fold(label).strip("()[]<>")))


def case_twins(labels: Collection[str]) -> list[str]:
    """Those that differ from another only in letter case, each beside its twins."""
    counts = Counter(label.casefold() for label in labels if not is_missing(label))
    return sorted(
        (label for label in labels if counts[label.casefold()] > 1), key=lambda s: (s.casefold(), s)
    )


def meaning(label: str, others: Collection[str], in_cell: bool = True) -> str | None:
    """The one class that ``label`` names, "" if it names none, or None if that is not clear.

    Args:
        others: The dataset's labels. Words that are joined are several classes if each is among these.
        in_cell: In a table, even a space may join them.

    Example:
        >>> [meaning(label, ["cat", "dog"]) for label in ("['cat']", "NA", "cat, dog", "cat, tabby")]
        ['cat', '', None, 'cat, tabby']
    """
    if (content := _parsed(label)) is not None:
        names = set(_names(content)) or {""}
        return None if len(names) > 1 or None in names else meaning(str(*names), others)
    if is_missing(label):
        return ""
    ways = [_JOINT.split(label), label.split() if in_cell else []]
    is_joined = any(len(set(parts)) > 1 and all(part in others for part in parts) for parts in ways)
    is_listed = "|" in label.strip("|") or (";" in label and label.partition(";")[0].strip() in others)
    return None if is_joined or is_listed or label in _DOUBTFUL else label


def _parsed(label: str) -> list | tuple | set | dict | None:
    """What JSON or Python's own notation wraps."""
    for parse in (json.loads, ast.literal_eval) if label.startswith(("[", "{", "(")) else ():
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            if isinstance(content := parse(label), list | tuple | set | dict):
                return content
    return None


def _names(content: Any) -> list[str | None]:
    """None stands for a record of several fields, any of which could be the name."""
    if isinstance(content, dict):
        if isinstance(paths := content.get("taxonomy"), list):  # Label Studio's, from the top down.
            return _names([path[-1:] if isinstance(path, list) else path for path in paths])
        inner = [content[key] for key in ("result", "value") if key in content] or list(content.values())
        return [None] if len(inner) > 1 else _names(inner)
    if isinstance(content, list | tuple | set):
        return [name for item in content for name in _names(item)]
    return [] if content is None else [str(content).strip()]

"""What a DataModule understood of its files, in words."""

from collections.abc import Mapping, Sequence

from heads._support.errors import some
from heads.hierarchy import Hierarchy


def splits_line(sizes: Mapping[str, int], validation_source: str) -> str:
    parts = ", ".join(f"{size:,} {split}" for split, size in sizes.items())
    return f"Splits: {parts}." + (f" Validation uses {validation_source}." if validation_source else "")


def classes_line(classes: Sequence[str], tree: Hierarchy | None) -> str:
    if not classes:
        return "Classes: none; the samples have no labels."
    depth = tree and max(len(tree.path(leaf)) - 1 for leaf in range(len(tree.classes)))
    under = f"in a tree of depth {depth}" if tree else "with no tree"
    return f"Classes: {len(classes):,} ({some(map(printable, classes), 4)}), {under}."


def coarse_line(names: Mapping[int, str], counts: Sequence[int], labelled: str) -> str:
    """``names`` are those of the coarse targets, and ``counts`` those of every target in training."""
    return (
        f"Coarse labels: {sum(counts[target] for target in names):,} of {sum(counts):,} training {labelled} "
        f"have only a group ({some(map(printable, names.values()))}). Validation leaves such {labelled} out."
    )


def left_out_line(left_out: Mapping[str, Sequence[str]]) -> str:
    names = list(dict.fromkeys(name for group in left_out.values() for name in group))
    if not names:
        return "Left out: nothing."
    return f"Left out: {some(map(printable, names), 2)}. `horolab inspect` lists each, with the reason."


def printable(name: str) -> str:
    """A user's text, with control characters as escapes."""
    return name if name.isprintable() else repr(name)

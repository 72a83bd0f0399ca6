"""Which of a user's folders, lists or cells names which split."""

import re
from collections.abc import Collection, Mapping
from pathlib import Path

from heads._support.errors import InputError, some, unknown

SPELLINGS = {
    "train": ("train", "training"),
    "val": ("val", "valid", "validation"),
    "test": ("test", "testing"),
}
SplitNames = Mapping[str, str | int | None]
"""The user's own name for ``train``, ``val`` or ``test``. None says that the data has no such split."""
NAME_THEM = "Name the splits, as in --data.split_names '{train: NAME, val: NAME}'."

_WORDS = {word: split for split, words in SPELLINGS.items() for word in words}
_WORDS |= dict.fromkeys(("dev", "eval", "evaluation"), "val") | {"trn": "train", "tst": "test"}
_SPLIT_WORD = re.compile(rf"(?<![a-z])({'|'.join(_WORDS)})(?=(?:set|data|images|labels|list)?(?![a-z]))")


def check_split_names(own_names: SplitNames | None) -> None:
    for split, name in (own_names or {}).items():
        if split not in SPELLINGS:
            raise unknown("split in data.split_names", split, SPELLINGS)
        if split == "train" and name is None:
            raise InputError("data.split_names says that there is no train split. Name it, or leave it out.")


def plain_split(name: str) -> str | None:
    """The split that ``name`` is a usual spelling of, and so is one wherever it stands."""
    return next((split for split, spellings in SPELLINGS.items() if name.lower() in spellings), None)


def is_denied(name: str, own_names: SplitNames) -> bool:
    """Whether ``name`` looks like a split that the user says the data lacks. What it names is left out."""
    return own_names.get(split_of(name) or "", "") is None and not split_of(name, own_names)


def split_of(name: str, own_names: SplitNames | None = None) -> str | None:
    """The one split that ``name`` speaks of, if any.

    >>> [split_of(name) for name in ("seg_train", "ValidationSet", "test2017", "trainval", "valley")]
    ['train', 'val', 'test', None, None]
    """
    for split, own in (own_names or {}).items():
        if own is not None and str(own).casefold() == name.casefold():
            return split
    splits = {_WORDS[word] for word in _SPLIT_WORD.findall(_spaced(name))}
    return splits.pop() if len(splits) == 1 and splits.isdisjoint(own_names or ()) else None


def match_splits(place: Path, held: Mapping[str, Collection[str]], own_names: SplitNames) -> dict[str, str]:
    """Each split's folder or list, among those that ``place`` has ``held`` with any subfolders' names.

    A longer name, such as seg_train, is a split only beside another with the same wording or the same
    subfolders, since freight_train and test_tube may be classes.
    """
    by_case = {name.casefold(): name for name in held}
    found = {}
    for split, spellings in SPELLINGS.items():
        if own_names.get(split, "") is None:
            continue
        wanted = [str(own_names[split]).rstrip("/").casefold()] if split in own_names else spellings
        # A name that the user has given to another split is taken.
        wanted = [name for name in wanted if split in own_names or split_of(name, own_names) == split]
        if present := [by_case[name] for name in wanted if name in by_case]:
            found[split] = present[0]
        elif split in own_names:
            raise InputError(
                f"data.split_names calls the {split} split {own_names[split]!r}, but {place} has no such "
                f"name among {some(held, 6) or 'its folders'}."
            )
    splits = {name: said for name in held if (said := split_of(name, own_names)) and said not in found}
    splits |= {name: split for split, name in found.items()}

    def belong_together(name: str, other: str) -> bool:
        is_a_pair = splits[name] != splits[other] and "train" in (splits[name], splits[other])
        return is_a_pair and (
            _wording(name) == _wording(other) or not set(held[name]).isdisjoint(held[other])
        )

    for split in [split for split in SPELLINGS if split not in found]:
        names = [
            n for n in splits if splits[n] == split and any(belong_together(n, other) for other in splits)
        ]
        if len(names) == 1:
            found[split] = names[0]
        elif names and (split == "train" or "train" not in found or not found.keys() - {"train"}):
            raise InputError(f"In {place}, each of {some(names)} could be the {split} split.\n{NAME_THEM}")
    return found


def missing_split(root: Path | None, split: str) -> InputError:
    """The error for asking a dataset for a split that it lacks."""
    return InputError(f"{root or 'The built-in sample'} has no {split} split. Use --data.test_split val.")


def _spaced(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()


def _wording(name: str) -> str:
    return _SPLIT_WORD.sub("*", _spaced(name))

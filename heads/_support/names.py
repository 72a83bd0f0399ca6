"""When two names count as the same, and what a group without a name is called."""

import re
import unicodedata
from collections.abc import Sequence

from heads._support.errors import some

SHOWN = 8
_PREFIX = re.compile(r"^(\d+)[.):\s]+(?=[^\W\d])")
_ZEROS = re.compile(r"^0+(?=\d+$)")


def fold(name: str) -> str:
    """``name`` in lower case, with one space for any spaces, underscores and hyphens, and no full stop."""
    plain = unicodedata.normalize("NFKC", name).casefold()
    return " ".join(plain.replace("_", " ").replace("-", " ").split()).removesuffix(".") or plain


def stem(name: str) -> str:
    """``fold`` without a numeric prefix such as ``001.``; a whole number loses its leading zeros."""
    folded = fold(name)
    return _ZEROS.sub("", _PREFIX.sub("", folded)) if folded[:1].isdecimal() else folded


def listing(names: Sequence[str]) -> str:
    """The first few ``names``, quoted."""
    return some(map(repr, names), SHOWN)


def name_after(members: Sequence[str], taken: set[str]) -> str:
    """A name for a group, from its first ``members``. Its stem is not among ``taken``, and is added there.

    Example:
        >>> name_after(["cat", "dog", "fox", "wolf"], set())
        'cat + dog + 2 more'
    """
    shown = [*members[:2], f"{len(members) - 2} more"] if len(members) > 3 else members
    name = plain = " + ".join(member.strip() for member in shown)
    count = 1
    while stem(name) in taken:
        count += 1
        name = f"{plain} ({count})"
    taken.add(stem(name))
    return name

"""Trees in the Newick format, such as ``((cat,dog)pet,wolf)animal;``."""

import re

from heads._support.errors import InputError
from heads._support.names import stem
from heads.hierarchy.outline import TOP, Outline

_TOKEN = re.compile(
    r"""\s+ | \[[^\]]*\] | :\s*[^\s(),;\[]*
    | (?P<mark>[(),;]) | (?P<quoted>'(?:[^']|'')*'|"[^"]*")
    | (?P<plain>[^(),;:\['"][^(),;:\[]*) | (?P<stray>.)""",
    re.VERBOSE,
)
# It stands in place of a clade's name, or before it.
_SUPPORT = re.compile(r"^[\d.]+([eE]-?\d+)?(/[\d.]+)*(:|$)")
_OPEN_TREE_ID = re.compile(r"(.+?)[ _](ott\d+)")


def read_newick(text: str, outline: Outline) -> None:
    """Branch lengths, support values and comments are left out. It does not recurse, so any depth is read."""

    def invalid(problem: str, at: int) -> InputError:
        return outline.error(
            f"not valid Newick: {problem}, near {text[max(at - 20, 0) : at + 20]!r}.", line(at)
        )

    def line(at: int) -> int:
        return text.count("\n", 0, at) + 1

    outline.refuse_columns()
    groups = [TOP]
    previous, closed = "(", TOP
    for token in _TOKEN.finditer(text):
        if token.lastgroup is None:
            continue
        mark, at = token["mark"], token.start()
        if previous == ";":
            raise invalid("a second tree follows the first. Keep one", at)
        if token["stray"]:
            raise invalid("a quote or a comment is not closed", at)
        if mark is None:
            if previous in ("(", ","):
                outline.add(_name(token, outline), groups[-1])
            elif previous != ")":
                raise invalid("expected a comma between two names", at)
            else:
                name = _name(token, outline)
                outline.names[closed] = name if stem(name) in outline.stems else _SUPPORT.sub("", name)
        elif (mark == "(") != (previous in ("(", ",")):
            raise invalid("expected a comma" if mark == "(" else "a leaf has no name", at)
        elif mark == "(":
            groups.append(outline.add(None, groups[-1]))
        elif (mark == ";") != (len(groups) == 1):
            raise invalid("the brackets do not match", at)
        elif mark == ")":
            closed = groups.pop()
        previous = mark or "name"
    if len(groups) > 1:
        raise invalid("the brackets do not match", len(text))


def _name(token: re.Match[str], outline: Outline) -> str:
    if quoted := token["quoted"]:
        name = quoted[1:-1].replace("''", "'").strip()
    else:
        name = " ".join(token["plain"].replace("_", " ").split())
    # Open Tree of Life writes each taxon's id after its name, and a dataset may go by either.
    if (parts := _OPEN_TREE_ID.fullmatch(name)) and stem(name) not in outline.stems:
        return parts[2] if parts[2] in outline.stems else parts[1]
    return name

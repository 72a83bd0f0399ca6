"""List the heads, or explain one head's options."""

import inspect
import json

from docstring_parser import parse
from tabulate import tabulate

import heads


def main(name: str | None = None) -> None:
    """List the heads, or explain one head's options.

        horolab heads
        horolab heads horosphere

    Args:
        name: A head's name, or your own, such as my/heads.py:MyHead.
    """
    if name is None:
        listed = map(heads.describe, heads.names())
        rows = [[info.name, "yes" * info.needs_hierarchy, info.description] for info in listed]
        print(_table(rows, "Head", "Needs a tree", "Scores", wrap=None))
        print("\n`horolab heads NAME` explains a head's options.")
        return
    info = heads.describe(name)
    meanings = {
        option.arg_name: " ".join((option.description or "").replace("``", "").split())
        for cls in reversed(info.cls.__mro__)
        if issubclass(cls, heads.Head)
        for option in parse(cls.__doc__ or "").params
    }
    rows = []
    for option, default in info.options.items():
        shown = "required" if default is inspect.Parameter.empty else json.dumps(default, default=str)
        rows.append([option, shown, meanings.get(option, "")])
    print(f"{info.name}: {info.description}{' Needs a tree.' if info.needs_hierarchy else ''}\n")
    print(_table(rows, "Option", "Default", "Meaning") if rows else "It has no options.")


def _table(rows: list[list[str]], *headers: str, wrap: int | None = 70) -> str:
    return tabulate(rows, headers, maxcolwidths=[None, None, wrap], disable_numparse=True)

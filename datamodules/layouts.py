"""The ways to keep a dataset in a folder: one registry, and what to say of a folder in another layout."""

from collections.abc import Callable
from pathlib import Path
from typing import ClassVar, Self, TypeVar

from datamodules.listing import child, entries, is_folder
from heads._support import plugins
from heads._support.errors import InputError, some, unknown


class Layout:
    """Reads one kind of folder. Each DataModule takes the subclasses of its own base.

    Attributes:
        title: What a message calls a folder in this layout.
        command: How to train on such a folder.
        marks: The files, or folders if they end in /, that give it away. Without any it is never recognised.
        unpacked: The folder that its archive unpacks to.
    """

    title: ClassVar[str] = ""
    command: ClassVar[str] = ""
    marks: ClassVar[tuple[str, ...]] = ()
    unpacked: ClassVar[str] = "."

    @classmethod
    def find(cls, root: Path) -> Path | None:
        """The dataset's folder, which is ``root`` or was unpacked into it."""
        places = (root, root / cls.unpacked) if cls.marks else ()
        return next((place for place in places if all(_has(place, mark) for mark in cls.marks)), None)

    @classmethod
    def names(cls) -> list[str]:
        """The names of the registered subclasses."""
        return list(dict.fromkeys(name for name, layout in _REGISTRY if issubclass(layout, cls)))

    @classmethod
    def named(cls, name: str) -> type[Self]:
        """The subclass that is registered as ``name``, or the user's own that it names."""
        for registered, layout in reversed(_REGISTRY):
            if registered == name and issubclass(layout, cls):
                return layout
        if not plugins.is_plugin(name):
            error = unknown("DATASET (--data.dataset)", name, cls.names())
            raise InputError(f"{error}\nFor a layout of your own, give {plugins.FORMS}.")
        return plugins.resolve(name, cls, "layout")

    @classmethod
    def mismatch(cls, root: Path, cause: str, instead: str = "") -> InputError:
        """The error for a folder that no reader of this base can use: the cause, and what it is instead.

        ``instead`` is the advice for a folder in no known layout.
        """
        held = entries(root)
        names = [entry.name + "/" * is_folder(entry) for entry in held]
        lines = [cause, f"{root} holds {some(names, 6) or 'nothing'}."]
        folders = [root / entry.name for entry in held if is_folder(entry)]
        archives = [name for name in names if name.lower().endswith((".zip", ".tar", ".tgz", ".tar.gz"))]
        for place in [root, *folders[:20]]:
            if layout := recognise(place):
                subject, data = ("It", "") if place == root else (place, " with that folder as DATA")
                other_task = not issubclass(layout, cls) and layout.command.startswith("DATASET")
                command = f"`make classify {layout.command}`" if other_task else layout.command
                lines.append(f"{subject} looks like {layout.title}: use {command}{data}.")
                break
        else:
            if archives:
                lines.append(f"Unpack {some(archives)} first.")
            elif instead:
                lines.append(instead)
        return InputError("\n".join([*lines, f"DATASET (--data.dataset) choices: {', '.join(cls.names())}."]))


LayoutClass = TypeVar("LayoutClass", bound=type[Layout])
_REGISTRY: list[tuple[str, type[Layout]]] = []


def register(name: str) -> Callable[[LayoutClass], LayoutClass]:
    """Decorate a layout to make it known as ``name``. Layouts of different bases may share a name."""

    def add(layout: LayoutClass) -> LayoutClass:
        _REGISTRY.append((name, layout))
        return layout

    return add


def recognise(root: Path) -> type[Layout] | None:
    """The registered layout whose marks ``root`` has, if any."""
    return next((layout for _, layout in _REGISTRY if layout.find(root)), None)


def _has(place: Path, mark: str) -> bool:
    top, slash, rest = mark.partition("/")
    found = child(place, top)
    return found is not None and found.is_dir() == bool(slash) and (not rest or _has(found, rest))

"""What a config may ask for when it comes from a run's folder, which anyone may have sent."""

import inspect
import pkgutil
import re
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import timm
from jsonargparse import Namespace

from heads._support import plugins
from heads._support.errors import InputError


@dataclass(frozen=True)
class Trust:
    """Where a command's options came from.

    Attributes:
        folders: Those whose stored files supplied some of the options.
        trust_code: The user lets those files run any code.
        typed: The classes and functions that the user named, which are always allowed.
    """

    folders: tuple[Path, ...] = ()
    trust_code: bool = False
    typed: tuple[str, ...] = ()

    def adding(self, folder: Path) -> "Trust":
        return replace(self, folders=(*self.folders, folder))

    @contextmanager
    def importing(self) -> Iterator[None]:
        """Resolve the names in the options, without importing from ``folders``."""
        with ExitStack() as guards:
            for folder in self.folders:
                guards.enter_context(plugins.stored(folder, self.trust_code, self.typed))
            plugins.search_working_directory()
            # The parser imports a class such as a callback itself, and the guards could not tell whose it is.
            for name in self.typed if self.folders else ():
                if name.rpartition(".")[2][:1].isupper():
                    with suppress(InputError):
                        plugins.module_of(name, "class")
            yield

    def check(self, options: Namespace, defaults: Namespace) -> None:
        """Refuse parsed options that would call anything but one of the Trainer's own kinds of class."""
        for key, value in options.items() if self.folders and not self.trust_code else ():
            for name in _code(value, allowed=key.startswith("trainer.")):
                if name not in self.typed and value != defaults.get(key):
                    raise plugins.untrusted(self.folders[0], f"call {name}, as its option {key}")


def names_in(values: Iterable[Any]) -> tuple[str, ...]:
    """What may name code in these values of options. `last.ckpt` and timm's names only look as if they do."""
    words: list[str] = []
    for text in map(str, values):
        words += re.findall(r"[\w./-]+", text) if text.startswith(("[", "{")) else [text]
    names = [word for word in words if plugins.is_plugin(word) and len(word) < 256]  # Longer fail `exists`.
    return tuple(name for name in names if not Path(name).exists() and not timm.is_model(name))


def _code(value: Any, allowed: bool = False) -> Iterator[str]:
    """The functions and classes in an option. The parser has held an ``allowed`` class to its base."""
    if isinstance(value, Namespace) and (path := value.get("class_path")):
        called = pkgutil.resolve_name(path)
        if not (allowed and isinstance(called, type)):
            yield path
        parameters = inspect.signature(called).parameters
        for name, item in vars(value.get("init_args") or Namespace()).items():
            if name not in parameters or item is not parameters[name].default:
                yield from _code(item)
    elif isinstance(value, Namespace | dict):
        yield from _code(list((vars(value) if isinstance(value, Namespace) else value).values()))
    elif isinstance(value, list | tuple | set):
        for item in value:
            yield from _code(item, allowed)
    elif callable(value):
        yield f"{value.__module__}.{getattr(value, '__qualname__', type(value).__name__)}"

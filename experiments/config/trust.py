"""What a config may ask for when it comes from a run's folder, which anyone may have sent."""

import inspect
import pkgutil
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import timm
from jsonargparse import Namespace

from experiments.config.options import Config, flatten, is_on, nested
from experiments.config.recipes import Layer, cases, layers
from heads._support import plugins
from heads._support.errors import InputError
from lightning_modules.checkpoints import sent_in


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

    @classmethod
    def of(cls, files: Sequence[Layer], options: Config) -> "Trust":
        """A run's config.yaml is not the user's word, and neither is any file that it builds on."""
        stored = [file for file, _ in files if is_stored(file, options.get("ckpt_path"))]
        theirs = {base for file in stored for base, _ in layers(file)}
        own = [
            nested(options),
            *(case for file, layer in files if file not in theirs for case in cases(layer)),
        ]
        given = [item for config in own for item in flatten(config).items()]
        folders = [file.parent for file in stored]
        for path in (value for key, value in given if key in ("ckpt_path", "model.init_from") and value):
            with suppress(InputError):  # Whatever reads the checkpoint reports that it is missing.
                folders.append(sent_in(str(path)))
        return cls(tuple(folders), is_on(options.get("trust_code")), names_in(value for _, value in given))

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


def is_stored(file: Path, checkpoint: str | None) -> bool:
    """Whether a config file is a run's, even of a run that came without some of its files."""
    folder = file.parent
    has_more = (folder / "environment.json").exists() or (folder / "checkpoints" / "last.ckpt").exists()
    is_beside = checkpoint not in (None, "last") and sent_in(str(checkpoint)).resolve() == folder.resolve()
    return file.name == "config.yaml" and (has_more or is_beside)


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

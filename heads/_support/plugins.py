"""Users' own classes, named as ``package.module.Name`` or ``path/to/file.py:Name``.

Importing a module runs its code. So a name that comes from a checkpoint or a run's config is resolved
within ``stored``, which keeps imports out of the folder that those files came in.
"""

import hashlib
import importlib.util
import inspect
import re
import site
import sys
import sysconfig
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from importlib.machinery import PathFinder
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar

from heads._support.errors import InputError, unknown

T = TypeVar("T")
FORMS = "package.module.Name or path/to/file.py:Name"
_OURS = ("horolab", "heads", "datamodules", "lightning_modules", "experiments")
_NAMES: dict[type, str] = {}


def is_plugin(name: object) -> bool:
    """Whether ``name`` has one of the two forms."""
    module, member = _split(str(name))
    is_module = all(part.isidentifier() for part in module.split("."))
    return bool(member) and (module.endswith(".py") or is_module)


def resolve(name: str, base: type[T], kind: str) -> type[T]:
    """The subclass of ``base`` that ``name`` names. Messages call it a ``kind``, such as "head"."""
    module, member = module_of(name, kind)
    found = vars(module).get(member)
    if found is None and _split(name)[0] == "__main__":
        raise InputError(
            f"The {kind} {member} was defined in the script or notebook that trained it.\n"
            "Define it in this one too. For the `horolab` command, train with it in a file of its own."
        )
    if found is None:
        fitting = [key for key, cls in vars(module).items() if _is_subclass(cls, base) and cls is not base]
        raise unknown(f"{kind} in {_split(name)[0]}", member, fitting)
    if not _is_subclass(found, base):
        expected = f"{base.__module__.partition('.')[0]}.{base.__name__}"
        raise InputError(f"The {kind} {name!r} must be a subclass of {expected}, not {found!r}.")
    _NAMES[found] = name
    return found


def name_of(cls: type) -> str:
    """A name that ``resolve`` takes back to ``cls``: the one it was found by, or else its import path."""
    return _NAMES.get(cls, f"{cls.__module__}.{cls.__qualname__}")


def module_of(name: str, kind: str) -> tuple[ModuleType, str]:
    """The imported module of ``name``, and the name's last part."""
    module, member = _split(name)
    if not is_plugin(name):
        raise InputError(f"{name!r} cannot name a {kind}. Expected {FORMS}.")
    is_file = ":" in name and module.endswith(".py")
    origins = [finder for finder in sys.meta_path if isinstance(finder, _Origin) and not finder.trusted]
    typed = [origin for origin in origins if name in origin.typed]
    try:
        for origin in typed:
            origin.trusted = True
        if is_file:
            return _import_file(_locate(Path(module).expanduser(), name, kind)), member
        search_working_directory()
        return importlib.import_module(module), member
    except (ImportError, SyntaxError) as error:
        advice = "Install it, put its folder on PYTHONPATH, or name its file, as in my/file.py:Name."
        if is_file:
            advice = "A file imports as a script does. For relative imports, name it as package.module.Name."
        raise InputError(f"Cannot import the {kind} {name!r}: {error}.\n{advice}") from error
    finally:
        for origin in typed:
            origin.trusted = False


def class_name(name: str) -> str:
    """A user's class without its module or file. One of our own names stays as it is."""
    return re.split(r"[:.]", name)[-1]


def code_of(name: str) -> str:
    """A digest of the file that defines ``name`` or, in a script, of that class alone."""
    module, member = module_of(name, "class")
    return _digest(vars(module).get(member, module) if module.__name__ == "__main__" else module)


@cache
def _digest(defined: Any) -> str:
    """As it was when first asked for, since an edit does not change what is imported."""
    with suppress(OSError, TypeError):  # A class from a notebook has no file.
        return hashlib.sha256(inspect.getsource(defined).encode()).hexdigest()[:16]
    return ""


def search_working_directory() -> None:
    """Let import paths start from the working directory, after the installed packages."""
    _search(Path.cwd())


@contextmanager
def stored(folder: Path, trust_code: bool = False, typed: Collection[str] = ()) -> Iterator[None]:
    """Resolve names that were read from the files in ``folder``, which anyone may have written.

    Args:
        trust_code: Import whatever they name, also from ``folder``.
        typed: The names that the user gave, which are not stored ones.
    """
    origin, searched = _Origin(folder.resolve(), trust_code, typed), list(sys.path)
    sys.meta_path.insert(0, origin)
    if trust_code:
        _search(origin.folder)
    try:
        yield
    finally:
        sys.meta_path.remove(origin)
        if not trust_code:  # Libraries probe for optional modules, which the folder could then supply.
            sys.path[:] = [entry for entry in sys.path if entry in searched or not origin.holds(Path(entry))]
        if origin.refusal:  # Whoever was importing may have reworded the error, or swallowed it.
            raise origin.refusal from None


def untrusted(folder: Path, what: str) -> InputError:
    """The error for files in ``folder`` that ask for code to be run."""
    return InputError(
        f"The run in {folder} asks to {what}. That runs code, and anyone may have written it.\n"
        "If you trust it, add --trust_code (in Python, trust_code=True)."
    )


@dataclass(eq=False)
class _Origin:
    """Where stored names came from. On ``sys.meta_path``, it sees each import before any code runs."""

    folder: Path
    trusted: bool
    typed: Collection[str]
    refusal: InputError | None = None

    def holds(self, file: Path) -> bool:
        places = file.absolute(), file.resolve()
        return any(place.is_relative_to(self.folder) for place in places) and not _is_installed(file)

    def check(self, file: Path, allowed: bool = True) -> None:
        if not self.trusted and (self.holds(file) or not allowed):
            self.refusal = untrusted(self.folder, f"import {file.absolute()}")
            raise self.refusal

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> None:
        if (spec := PathFinder.find_spec(name, path)) and spec.origin:
            self.check(Path(spec.origin), allowed=not name.endswith(".__main__"))  # Those are programs.


def _split(name: str) -> tuple[str, str]:
    module, _, member = name.rpartition(":" if ":" in name else ".")
    return module, member


def _is_subclass(found: object, base: type) -> bool:
    return isinstance(found, type) and issubclass(found, base)


def _is_installed(file: Path) -> bool:
    ours = [Path(__file__).parents[2] / package for package in _OURS]
    libraries = [*site.getsitepackages(), site.getusersitepackages(), sysconfig.get_path("stdlib")]
    return any(file.resolve().is_relative_to(place.resolve()) for place in [*map(Path, libraries), *ours])


def _search(folder: Path) -> None:
    if str(folder) not in sys.path:
        sys.path.append(str(folder))


def _locate(file: Path, name: str, kind: str) -> Path:
    origins = [finder for finder in sys.meta_path if isinstance(finder, _Origin)]
    places = [file, *(origin.folder / file for origin in origins)]
    file = next(filter(Path.is_file, places), file)
    if not file.is_file():
        raise InputError(
            f"The {kind} {name!r} needs the file {file.absolute()}, which does not exist.\n"
            "A relative path starts from the working directory."
        )
    for origin in () if _imported(file.resolve()) else origins:
        origin.check(file, allowed=file.resolve().is_relative_to(Path.cwd()))
    return file.resolve()


def _imported(file: Path) -> ModuleType | None:
    modules = [module for module in list(sys.modules.values()) if isinstance(module, ModuleType)]
    return next((module for module in modules if vars(module).get("__file__") == str(file)), None)


def _import_file(file: Path) -> ModuleType:
    if module := _imported(file):
        return module
    # As for a script, its neighbours can be imported.
    _search(file.parent)
    search_working_directory()
    # Under its own name a spawned loader worker finds it too, but that name may be taken, as `heads` is.
    own = file.stem.isidentifier() and file.stem not in sys.modules and importlib.util.find_spec(file.stem)
    if own and own.origin == str(file):
        return importlib.import_module(file.stem)
    name = f"horolab_plugin_{hashlib.sha256(bytes(file)).hexdigest()[:12]}"
    spec = importlib.util.spec_from_file_location(name, file)
    assert spec is not None and spec.loader is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except BaseException:
        del sys.modules[name]
        raise
    return module

"""Heads by name."""

import importlib
import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any, TypeVar

from heads._support import plugins
from heads._support.errors import InputError, unknown
from heads.base import Head
from heads.hierarchy import Hierarchy
from heads.signatures import check_count, convert, declared_options

HeadClass = TypeVar("HeadClass", bound=type[Head])


@dataclass(frozen=True)
class HeadInfo:
    """What a head is and needs, known without building it. ``options`` maps names to defaults."""

    name: str
    description: str
    needs_hierarchy: bool
    options: Mapping[str, Any]
    cls: type[Head]


_BUILT_IN = (
    *("busemann", "euclidean", "geodesic", "gyroplane", "his"),
    *("horosphere", "horosphere_mixture", "metric_guided"),
)
"""The modules of our heads. Importing one registers its heads."""
_REGISTRY: dict[str, HeadInfo] = {}


def register(name: str, description: str | None = None, **defaults: Any) -> Callable[[HeadClass], HeadClass]:
    """Decorate a ``Head`` subclass to make it known as ``name``.

    Args:
        name: The word that selects the head.
        description: One line; by default the first line of the class's docstring.
        **defaults: Other defaults for the class's options, which make this name a preset.
    """

    def add(cls: HeadClass) -> HeadClass:
        info = _describe_class(name, cls, description, defaults)
        if not cls.__module__.startswith("heads."):
            names()  # Ours are registered first.
        # The same path again is a module reloaded, or a notebook's cell run twice.
        if name in _REGISTRY and _path(_REGISTRY[name].cls) != _path(cls):
            raise InputError(f"The name {name!r} is taken by {_path(_REGISTRY[name].cls)}. Choose another.")
        _REGISTRY[name] = info
        return cls

    return add


def names() -> list[str]:
    """The names of the registered heads, sorted."""
    for module in _BUILT_IN:
        importlib.import_module(f"heads.{module}")
    return sorted(_REGISTRY)


def describe(name: str) -> HeadInfo:
    """The record of a registered name, or of your own class, such as ``my/heads.py:MyHead``."""
    if name in names():
        return _REGISTRY[name]
    if not plugins.is_plugin(name):
        error = unknown("head", name, _REGISTRY)
        raise InputError(f"{error}\nFor a head of your own, give its import path: {plugins.FORMS}.")
    module, member = plugins.module_of(name, "head")
    if member in _REGISTRY and not isinstance(vars(module).get(member), type):
        return _REGISTRY[member]  # The module has just registered it.
    found = plugins.resolve(name, Head, "head")
    registered = (info for info in _REGISTRY.values() if info.cls is found)
    return next(registered, None) or _describe_class(name, found, None, {})


def create(
    name: str, dim: int, num_classes: int | None = None, hierarchy: Hierarchy | None = None, **options: Any
) -> Head:
    """Build a head.

    Args:
        name: One of ``names()``, or a head of your own, by its import path or its file.
        dim: The size of the features.
        num_classes: The number of scores, by default the tree's leaves. 1 makes a binary classifier.
        hierarchy: The label tree, with its leaves in label order.
        **options: See ``describe(name).options``.
    """
    info = describe(name)
    for option in options:
        if option not in info.options:
            raise unknown(f"{name} option", option, info.options)
    declared = declared_options(info.cls)
    try:
        values = {key: convert(declared[key], value) for key, value in options.items()}
        values = {**info.options, **values}
        for key, value in values.items():
            if value is inspect.Parameter.empty:
                raise InputError(f"the option {key} has no default, so it needs a value.")
        if info.needs_hierarchy and hierarchy is None:
            raise InputError(
                "it needs a hierarchy of the classes, and has none. Give one, or choose another head."
            )
        return info.cls(check_count("dim", dim), _count_classes(num_classes, hierarchy), hierarchy, **values)
    except InputError as error:
        raise InputError(f"Head {name!r}: {error}") from None


def _count_classes(num_classes: int | None, hierarchy: Hierarchy | None) -> int:
    if hierarchy is None:
        if num_classes is None:
            raise InputError("give num_classes or a hierarchy.")
        return check_count("num_classes", num_classes)
    if not isinstance(hierarchy, Hierarchy):
        raise InputError(f"hierarchy must be a Hierarchy, not {hierarchy!r}. Use heads.Hierarchy.load.")
    if num_classes not in (None, len(hierarchy.classes)):
        raise InputError(f"num_classes is {num_classes}, but the tree has {len(hierarchy.classes)} leaves.")
    return len(hierarchy.classes)


def _describe_class(name: str, cls: Any, description: str | None, defaults: Mapping[str, Any]) -> HeadInfo:
    if not (isinstance(cls, type) and issubclass(cls, Head)):
        raise InputError(f"The head {name!r} must be a subclass of heads.Head, not {cls!r}.")
    if cls.scores is Head.scores:
        raise InputError(f"The head {name!r} must define scores(v), which forward and loss both call.")
    options = {key: parameter.default for key, parameter in declared_options(cls).items()}
    for option in defaults:
        if option not in options:
            raise unknown(f"{name} option", option, options)
    description = description or inspect.cleandoc(cls.__doc__ or "").partition("\n")[0]
    return HeadInfo(name, description, cls.needs_hierarchy, MappingProxyType({**options, **defaults}), cls)


def _path(cls: type) -> str:
    return f"{cls.__module__}.{cls.__qualname__}"

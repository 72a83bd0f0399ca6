"""A head's options: read from its constructor's signature, and checked against its annotations."""

import contextlib
import inspect
import math
import numbers
import os
import types
import typing
from typing import Any, Literal

from heads._support.errors import InputError

_WORDS = {
    bool: "true or false",
    int: "a whole number",
    float: "a number",
    str: "text",
    types.NoneType: "null",
}
_SHAPE = ("self", "dim", "num_classes", "hierarchy")


def declared_options(cls: type) -> dict[str, inspect.Parameter]:
    """The options of ``cls``, and those of its bases for as long as ``**options`` passes them on."""
    found: dict[str, inspect.Parameter] = {}
    for base in cls.__mro__:
        if "__init__" not in vars(base):
            continue
        parameters = inspect.signature(vars(base)["__init__"], eval_str=True).parameters.values()
        for parameter in parameters:
            is_named = parameter.kind in (parameter.KEYWORD_ONLY, parameter.POSITIONAL_OR_KEYWORD)
            if is_named and parameter.name not in _SHAPE:
                found.setdefault(parameter.name, parameter)
        if all(parameter.kind != parameter.VAR_KEYWORD for parameter in parameters):
            break
    return found


def convert(option: inspect.Parameter, value: Any) -> Any:
    """``value`` as the type of ``option``. Types that YAML has no word for are left to the head."""
    is_union = typing.get_origin(option.annotation) in (typing.Union, types.UnionType)
    expected = []
    for kind in typing.get_args(option.annotation) if is_union else [option.annotation]:
        if typing.get_origin(kind) is Literal:
            if value in typing.get_args(kind):
                return value
            expected += [repr(choice) for choice in typing.get_args(kind)]
        elif kind not in _WORDS:
            return value
        elif kind is float and not isinstance(value, bool):
            # YAML reads 1e-3 as text.
            with contextlib.suppress(TypeError, ValueError):
                return float(value)
            expected.append(_WORDS[kind])
        elif kind is str and isinstance(value, os.PathLike):
            return os.fspath(value)
        elif type(value) is kind:
            return value
        else:
            expected.append(_WORDS[kind])
    raise InputError(f"{option.name} must be {' or '.join(expected)}, not {value!r}.")


def check_positive(name: str, value: float, *, or_zero: bool = False) -> float:
    if not (math.isfinite(value) and (value > 0 or (or_zero and value == 0))):
        hint = " A curvature of c means a space of curvature −c." if name == "curvature" else ""
        raise InputError(f"{name} must be {'0 or more' if or_zero else 'above 0'}, not {value!r}.{hint}")
    return float(value)


def check_count(name: str, value: object) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < 1:
        raise InputError(f"{name} must be a whole number of at least 1, not {value!r}.")
    return int(value)

"""Checking options against signatures, with brief errors where jsonargparse prints every option."""

import re
from collections.abc import Iterable
from dataclasses import fields, is_dataclass
from types import NoneType
from typing import Any, Literal, NoReturn, TypeVar, get_args, get_origin

import yaml
from jsonargparse import ArgumentParser, Namespace, get_loader, set_loader, set_parsing_settings

from experiments.config.options import Config, flatten
from heads._support.documents import check_value
from heads._support.errors import InputError, as_utf8, unknown

T = TypeVar("T")
_NO_SUBTYPE_FITS = (
    r'key "(?P<option>[\w.]+)":.*?Subtypes: \[(?P<kinds>[^\n]*)\]\n.*Given value: (?P<value>.*)'
)
_load_yaml = get_loader("yaml")


def _load_value(text: str) -> Any:
    """jsonargparse reads any text as YAML, with no limits and with libyaml, which takes only UTF-8."""
    check_value(text)
    return _load_yaml(text) if text == as_utf8(text) else text


set_loader("yaml", _load_value, (yaml.YAMLError,))
# Otherwise a `class_path` within a free-form option, such as head_options, would be imported and called.
set_parsing_settings(instantiate_subclass_spec_in_any=False)


class Parser(ArgumentParser):
    """Checks a config. A mistake raises ``InputError``."""

    def check(self, config: Config) -> Namespace:
        """The config with its values in their types, and with the defaults in its gaps."""
        options = flatten(config)
        self.refuse_unknown(options)
        for action in self._actions:  # jsonargparse would pass a blank on as None, whatever the type.
            kind = getattr(action, "_typehint", None)
            is_blank = action.default is not None and options.get(action.dest, "") in (None, "null")
            if is_blank and (kind in (bool, int, float, str) or get_origin(kind) is Literal):
                raise InputError(f"{action.dest} is blank. Give it a value, or leave it out.")
        return self.parse_object(config)

    def refuse_unknown(self, options: Iterable[str]) -> None:
        """An unknown option gets the nearest one, and the choices in its group."""
        tree: Config = {}
        for action in self._actions:
            node = tree
            for part in action.dest.split(".") if not action.dest.endswith("help") else ():
                node = node.setdefault(part, {})
        for option in options:
            node, group = tree, ""
            for part in option.replace("+", "").split("."):
                if node and part not in node:  # Below a leaf lie the keys of its value.
                    raise unknown("option", option, (group + name for name in node))
                node, group = node.get(part, {}), f"{group}{part}."

    def error(self, message: str, ex: Exception | None = None) -> NoReturn:
        if isinstance(ex, InputError):
            raise ex
        if found := re.search(_NO_SUBTYPE_FITS, message, re.DOTALL):
            kinds = re.sub(r"<class '([\w.]+)'>", r"\1", found["kinds"]).replace("NoneType", "null")
            kinds = kinds.replace("typing.", "")
            message = f"{found['option']} cannot be {found['value'].strip()!r}. It takes: {kinds}."
        raise InputError(message.strip()) from None


def parse_as(cls: type[T], keys: Config, source: str) -> T:
    """The dataclass whose fields a file gives as ``keys``, checked as a command's options are."""
    parser = Parser()
    parser.add_class_arguments(cls)
    try:
        return _built(cls, parser.check(_stated(cls, keys)).as_dict())
    except InputError as error:
        raise InputError(f"In {source}: {error}") from None


def _nested(cls: type) -> dict[str, Any]:
    """Each field, with the dataclass that it may hold."""
    kinds = {field.name: get_args(field.type) or [field.type] for field in fields(cls)}
    return {name: next(filter(is_dataclass, choices), None) for name, choices in kinds.items()}


def _stated(cls: type, keys: Config) -> Config:
    """Without the blank values of fields that cannot be null, which then keep their defaults."""
    nested = _nested(cls)
    for key in keys.keys() - nested.keys():
        raise unknown("key", key, nested)
    optional = {field.name for field in fields(cls) if NoneType in get_args(field.type)}
    return {
        key: _stated(nested[key], value) if nested[key] and isinstance(value, dict) else value
        for key, value in keys.items()
        if value is not None or key in optional
    }


def _built(cls: type[T], keys: Config) -> T:
    """jsonargparse would bury the error of a nested class among those of a union."""
    nested = _nested(cls)
    return cls(**{k: _built(nested[k], v) if nested[k] and v is not None else v for k, v in keys.items()})

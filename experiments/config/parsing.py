"""Options from a command line or a file, with brief errors where jsonargparse prints every option."""

import json
import logging
import re
from contextlib import suppress
from dataclasses import fields, is_dataclass
from itertools import islice
from types import NoneType
from typing import Any, Literal, NoReturn, TypeVar, get_args, get_origin

import yaml
from jsonargparse import ArgumentParser, get_loader, set_loader

from heads._support.documents import check_value
from heads._support.errors import InputError, as_utf8, unknown

T = TypeVar("T")
_UNKNOWN_OPTION = (
    r"[Uu]nrecognized arguments: --([\w.-]+)",
    r"(?:[Oo]ption|[Kk]ey) '([\w.-]+)' is not (?:accepted|expected)",
    r"[Gg]roup '([\w.]+)' does not accept (?:option|nested key) '([\w.-]+)'",
    r"does not accept (?:option|nested key) '([\w.-]+)'",
)
_NO_SUBTYPE_FITS = (
    r'key "(?P<option>[\w.]+)":.*?Subtypes: \[(?P<kinds>[^\n]*)\]\n.*Given value: (?P<value>.*)'
)


_load_yaml = get_loader("yaml")


def _load_value(text: str) -> Any:
    """jsonargparse reads any text as YAML, with no limits and with libyaml, which takes only UTF-8."""
    check_value(text)
    if text.startswith(('{"', '["')):
        with suppress(json.JSONDecodeError):
            return json.loads(text)
    return _load_yaml(text) if text == as_utf8(text) else text


set_loader("yaml", _load_value, (yaml.YAMLError,))


def listed(value: T | list[T] | None) -> list[T]:
    """An option that takes one value or several, as a list."""
    return [] if value is None else list(value) if isinstance(value, list | tuple) else [value]


def parse_as(cls: type[T], keys: dict[str, Any], source: str) -> T:
    """The dataclass whose fields a file gives as ``keys``, checked as a command's options are."""
    parser = BriefParser()
    parser.add_class_arguments(cls)
    try:
        return _built(cls, parser.parse_object(_stated(cls, keys)).as_dict())
    except InputError as error:
        raise InputError(f"In {source}: {str(error).removesuffix(parser.advice)}") from None


def _nested(cls: type) -> dict[str, Any]:
    """Each field, with the dataclass that it may hold."""
    kinds = {field.name: get_args(field.type) or [field.type] for field in fields(cls)}
    return {name: next(filter(is_dataclass, choices), None) for name, choices in kinds.items()}


def _stated(cls: type, keys: dict[str, Any]) -> dict[str, Any]:
    """Without the blank values of fields that cannot be null, which jsonargparse would pass on as None."""
    nested = _nested(cls)
    for key in keys.keys() - nested.keys():
        raise unknown("key", key, nested)
    optional = {field.name for field in fields(cls) if NoneType in get_args(field.type)}
    return {
        key: _stated(nested[key], value) if nested[key] and isinstance(value, dict) else value
        for key, value in keys.items()
        if value is not None or key in optional
    }


def _built(cls: type[T], keys: dict[str, Any]) -> T:
    """jsonargparse would bury the error of a nested class among those of a union."""
    nested = _nested(cls)
    return cls(**{k: _built(nested[k], v) if nested[k] and v is not None else v for k, v in keys.items()})


def gathering_options(arguments: list[str]) -> list[str]:
    """The arguments, with dotted ones such as ``--data.root DIR`` joined into one ``--fit_options``."""
    options, rest, words = {}, [], iter(arguments)
    for word in words:
        if not (found := re.fullmatch(r"--(\w+\.[\w.]+|pictures)(?:=(.*))?", word, re.DOTALL)):
            rest.append(word)
        elif (text := next(words, None) if found[2] is None else found[2]) is None:
            raise InputError(f"{word} needs a value.")
        else:
            options[found[1]] = _collection(text) if text.startswith(("[", "{")) else text
    return [*rest, f"--fit_options={json.dumps(options)}"] if options else rest


def gathering_positionals(arguments: list[str]) -> list[str]:
    """The arguments, with the words that belong to no option joined into one list, as a glob gives them."""
    listed, rest, words = [], [], iter(arguments)
    for word in words:
        if word.startswith("-"):
            rest += [word, *islice(words, "=" not in word)]
        else:
            listed.append(word)
    return [json.dumps(listed), *rest] if listed else rest


def naming_first(arguments: list[str]) -> list[str]:
    """The arguments, with a first word that belongs to no option as ``--name``."""
    return ["--name", *arguments] if arguments and not arguments[0].startswith("-") else arguments


def _collection(text: str) -> Any:
    try:
        return yaml.safe_load(text)
    except (yaml.YAMLError, ValueError):
        return text  # A path may start with a bracket.


class BriefParser(ArgumentParser):
    """Raises ``InputError``. An unknown option gets the nearest one and the choices in its group."""

    def error(self, message: str, ex: Exception | None = None) -> NoReturn:
        if isinstance(ex, InputError):
            raise ex
        for pattern in _UNKNOWN_OPTION:
            if found := re.search(pattern, message):
                raise self._unknown(".".join(found.groups())) from None
        if found := re.search(_NO_SUBTYPE_FITS, message, re.DOTALL):
            kinds = re.sub(r"<class '([\w.]+)'>", r"\1", found["kinds"]).replace("NoneType", "null")
            kinds = kinds.replace("typing.", "")
            message = f"{found['option']} cannot be {found['value'].strip()!r}. It takes: {kinds}."
        raise InputError(message.strip() + self.advice) from None

    def check_blanks(self, options: Any, groups: tuple[str, ...]) -> None:
        """jsonargparse passes a file's blank value on as None, whatever the option's type."""
        for action in self._actions:
            name, kind = action.dest, getattr(action, "_typehint", None)
            if name.startswith(groups) and action.default is not None and options.get(name, "") is None:
                if kind is bool:  # Released configs may rely on that.
                    logging.getLogger("horolab").warning(f"{name} is blank, which counts as false.")
                elif kind in (int, float, str) or get_origin(kind) is Literal:
                    raise InputError(f"{name} is blank. Give it a value, or remove its line.")

    @property
    def advice(self) -> str:
        return f"\n`{self.prog} --help` lists the options."

    def _unknown(self, option: str) -> InputError:
        known = [action.dest for action in self._actions if action.option_strings]
        group = option
        while group and not any(name.startswith(f"{group}.") for name in known):
            group = group.rpartition(".")[0]
        depth = group.count(".") + 2 if group else 1
        siblings = {
            ".".join(name.split(".")[:depth])
            for name in known
            if name.startswith(f"{group}." if group else "")
        }
        return unknown("option", option, siblings - {"help", "print_config", "print_shtab"})

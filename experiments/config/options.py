"""Options as plain data: dotted, as people type them, and nested, as a config holds them."""

import json
import os
from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Any, TypeVar

import yaml

from heads._support import plugins
from heads._support.documents import check_value
from heads._support.errors import InputError

T = TypeVar("T")
Config = dict[str, Any]
GROUPS = ("model", "data", "trainer")


def from_words(
    words: list[str], switches: Collection[str] = (), lists: Collection[str] = ()
) -> tuple[list[str], Config]:
    """The words of a command line that belong to no option, and the dotted options.

    A value stays text for the parser, which knows its type. Only a mapping is read here, to be merged.

    Args:
        switches: The options that may stand without a value.
        lists: Those that take names, repeated or as ``[a, b]``.
    """
    loose: list[str] = []
    options: Config = {}
    words = list(words)
    while words:
        if not (word := words.pop(0)).startswith("--"):
            loose.append(word)
            continue
        key, has_value, text = word[2:].partition("=")
        key = key.replace("-", "_") if "." not in key else key
        if key in switches and not has_value:
            text = words.pop(0) if words and words[0].lower() in ("true", "false") else "true"
        elif not has_value:
            if not words or words[0].startswith("--"):
                raise InputError(f"{word} needs a value.")
            text = words.pop(0)
        check_value(text)
        if key in lists:
            options[key] = [*options.get(key, []), *names(text)]
        elif key.endswith("+"):
            options[key] = [*options.get(key, []), *listed(collection(text))]
        elif owner := next((k for k in options if k.endswith("+") and key.startswith(f"{k[:-1]}.")), None):
            # As in `--trainer.callbacks+=Timer --trainer.callbacks.verbose false`.
            last = {"last": options[owner].pop(), f"last.{key[len(owner) :]}": text}
            options[owner].append(nested(last)["last"])
        else:
            options[key] = collection(text) if text.startswith("{") else text
    return loose, options


def as_words(options: Config) -> list[str]:
    """The command line that ``from_words`` reads as these options."""
    return [f"--{key}={v if isinstance(v, str) else json.dumps(v)}" for key, v in plain(options).items()]


def names(text: str) -> list[str]:
    """One name, or several in brackets. 007 stays text."""
    found = collection(text, yaml.BaseLoader) if text.startswith("[") else text
    return listed(found) or [""]  # No names at all would mean all, so this one is there to be refused.


def collection(value: Any, loader: Any = yaml.SafeLoader) -> Any:
    """The list or mapping that ``value`` spells, if any. A path or a pattern may start with a bracket too."""
    if isinstance(value, str) and value.startswith(("[", "{")):
        with suppress(yaml.YAMLError, ValueError):
            return yaml.load(value, loader)
    return value


def plain(options: Mapping[str, Any]) -> Config:
    """With text in place of each path and class."""

    def text(value: Any) -> str:
        if isinstance(value, type):
            return plugins.name_of(value)
        return os.fspath(value) if isinstance(value, os.PathLike) else str(value)

    return json.loads(json.dumps(dict(options), default=text))


def nested(options: Mapping[str, Any]) -> Config:
    """Dotted options as a config. What follows the name of a class, as a logger's, are its arguments."""
    config: Config = {}
    for key, value in options.items():
        if key in GROUPS and isinstance(value, dict):
            value = nested(value)
        *path, last = str(key).split(".")
        node = config
        for part, after in zip(path, [*path[1:], last], strict=False):
            held = node.get(part) or {}
            node[part] = node = dict(held) if isinstance(held, dict) else {"class_path": held}
            if "class_path" in node and after not in ("class_path", "init_args", "dict_kwargs"):
                node["init_args"] = node = dict(node.get("init_args", {}))
        both = isinstance(value, dict) and isinstance(node.get(last), dict)
        node[last] = merge(node[last], value) if both else value
    return config


def flatten(config: Mapping[str, Any], prefix: str = "") -> Config:
    """A config as dotted options."""
    flat: Config = {}
    for key, value in config.items():
        flat |= flatten(value, f"{prefix}{key}.") if isinstance(value, dict) else {f"{prefix}{key}": value}
    return flat


def merge(*layers: Mapping[str, Any]) -> Config:
    """Later beats earlier, mapping by mapping. A key that ends in + appends to a list."""
    merged: Config = {}
    for key, value in (item for layer in layers for item in layer.items()):
        if str(key).endswith("+"):
            merged[key[:-1]] = listed(merged.get(key[:-1])) + listed(value)
        elif isinstance(value, dict):
            merged[key] = merge(merged[key], value) if isinstance(merged.get(key), dict) else merge(value)
        else:
            merged[key] = value
    return merged


def listed(value: T | list[T] | None) -> list[T]:
    """An option that takes one value or several, as a list."""
    return [] if value is None else list(value) if isinstance(value, list | tuple) else [value]


def is_on(value: Any) -> bool:
    """A switch or a path before it is checked, when it may still be the text that was typed."""
    return bool(value) and str(value).lower() not in ("false", "no", "off", "null")

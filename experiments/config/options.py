"""Options as plain data: dotted, as people type them, and nested, as a config holds them."""

import json
import os
from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Any, TypeVar

import yaml

from heads._support import plugins
from heads._support.documents import check_value

T = TypeVar("T")
Config = dict[str, Any]
GROUPS = ("model", "data", "trainer")
_CLASSES = ("callbacks", "logger", "plugins", "profiler", "strategy")
"""The options of the Trainer that name classes, whose arguments are options in turn."""


def from_words(
    words: list[str], switches: Collection[str] = (), lists: Collection[str] = ()
) -> tuple[list[str], Config]:
    """The words of a command line that belong to no option, and the dotted options.

    A value stays text for the parser, which knows its type. Only a mapping is read here, to be merged.

    Args:
        switches: The options that take no word after them but true or false.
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
        if not has_value:
            following = words[0] if words else "--"
            if following.startswith("--") or (key in switches and following.lower() not in ("true", "false")):
                options[key] = True  # The parser refuses it for any option but a switch.
                continue
            text = words.pop(0)
        check_value(text)
        if key in lists:
            options[key] = [*options.get(key, []), *names(text)]
        elif key.endswith("+"):
            options[key] = [*options.get(key, []), *listed(collection(text))]
        elif owner := next((k for k in options if k.endswith("+") and key.startswith(f"{k[:-1]}.")), None):
            # As in `--trainer.callbacks+=Timer --trainer.callbacks.verbose false`.
            options[owner] = _with_arguments(options[owner], nested({key[len(owner) :]: text}))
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
    """Dotted options as a config."""
    layers = []
    for key, value in options.items():
        value = nested(value) if key in GROUPS and isinstance(value, dict) else value
        for part in reversed(str(key).split(".")):
            value = {part: value}
        layers.append(value)
    return merge(*layers, appends=False)


def flatten(config: Mapping[str, Any], prefix: str = "") -> Config:
    """A config as dotted options."""
    flat: Config = {}
    for key, value in config.items():
        flat |= flatten(value, f"{prefix}{key}.") if isinstance(value, dict) else {f"{prefix}{key}": value}
    return flat


def merge(*layers: Mapping[str, Any], appends: bool = True) -> Config:
    """Later beats earlier, mapping by mapping. A key that ends in + ``appends`` to a list."""
    merged: Config = {}
    for key, value in (item for layer in layers for item in layer.items()):
        earlier = merged.get(key)
        if appends and str(key).endswith("+"):
            merged[key[:-1]] = listed(merged.get(key[:-1])) + listed(value)
        elif key in _CLASSES and isinstance(value, dict) and earlier and earlier is not True:
            merged[key] = _with_arguments(earlier, value)
        elif isinstance(value, dict):
            merged[key] = merge(earlier if isinstance(earlier, dict) else {}, value, appends=appends)
        else:
            merged[key] = value
    return merged


def _with_arguments(named: Any, changes: Config) -> Any:
    """A class that a config names, or the last of a list, with these arguments or replaced by another."""
    if "class_path" in changes:
        return changes
    if isinstance(named, list):
        return [*named[:-1], _with_arguments(named[-1], changes)]
    spec = named if isinstance(named, dict) else {"class_path": named}
    is_bare = "class_path" in spec and not changes.keys() & {"init_args", "dict_kwargs"}
    return merge(spec, {"init_args": changes} if is_bare else changes)


def listed(value: T | list[T] | None) -> list[T]:
    """An option that takes one value or several, as a list."""
    return [] if value is None else list(value) if isinstance(value, list | tuple) else [value]


def is_on(value: Any) -> bool:
    """A switch or a path before it is checked, when it may still be the text that was typed."""
    return bool(value) and str(value).lower() not in ("false", "no", "off", "null")

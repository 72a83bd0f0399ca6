"""Reads today's interface in the terms of a release's record."""

import csv
import inspect
import json
import os
import re
import subprocess
from functools import reduce

import numpy as np
import yaml
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from tests.released.stored import printed
from tests.running import ROOT


def offers(owner, entry):
    """Whether ``owner`` has a name such as ``a.b``, and takes a call such as ``a.b(c, d=)``."""
    name, is_call, arguments = entry.partition("(")
    words = re.findall(r"\w+=?", arguments)
    try:
        found = reduce(getattr, name.split("."), owner)
        if is_call:
            keywords = {word[:-1]: None for word in words if word.endswith("=")}
            inspect.signature(found).bind(*words[len(keywords) :], **keywords)
    except (AttributeError, TypeError):
        return False
    return True


def options_in_help(words):
    return re.findall(r"--[\w.]*\w", printed(*words.split(), "--help"))


def config_of(recipe):
    return dotted(yaml.safe_load(printed("fit", "--config", recipe, "--print_config")))


def dotted(mapping, prefix=""):
    """Every key at every depth."""
    flat = {}
    for key, value in mapping.items():
        flat[f"{prefix}{key}"] = value
        if isinstance(value, dict):
            flat |= dotted(value, f"{prefix}{key}.")
    return flat


def make(*words):
    """The output of a make that inherits nothing from the one that runs these tests."""
    command = ["make", "--silent", "-C", ROOT, *words]
    return subprocess.check_output(command, env={"PATH": os.environ["PATH"]}, text=True)


def keys_in(file):
    """A file's columns, keys or tags."""
    if file.suffix == ".csv":
        return next(csv.reader(file.read_text("utf-8").splitlines()))
    if file.suffix == ".json":
        return list(dotted(json.loads(file.read_bytes())))
    if file.suffix == ".npz":
        return list(np.load(file))
    tags = EventAccumulator(str(file.parent)).Reload().Tags()
    return tags["scalars"] + tags["images"]

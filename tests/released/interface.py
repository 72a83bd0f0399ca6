"""Reads horolab's interface as plain data, and finds what it has lost since a release.

At a release, `python -m tests.released.interface > tests/released/interface-VERSION.yaml` records it.
Records are never edited.
"""

import csv
import dataclasses
import inspect
import io
import json
import os
import pkgutil
import re
import shlex
import shutil
import subprocess
import tempfile
from contextlib import redirect_stdout
from pathlib import Path

import lightning
import numpy as np
import torch
import yaml
from PIL import Image

import heads
from tests.running import ROOT, TASKS, horolab, tiny

PACKAGES = ("horolab", "heads", "datamodules", "lightning_modules", "experiments")
DOCUMENTED = (
    "experiments.main.main",
    "experiments.reports.rows.find_runs",
    "experiments.config.request.DATA",
)
"""What the docs name outside any `__all__`."""
POSITIONALS = {"sweep": 1, "probe": 1, "export": 1, "draw": 2, "report": 2, "hierarchy": 1, "fetch": 1}
VARIABLES = (
    *("HEAD", "DIM", "BACKBONE", "DATA", "DATASET", "HIERARCHY", "RECIPE"),
    *("RUN", "CKPT", "SEED", "DEVICES", "PRECISION", "VENV"),
)


def losses(released, present):
    """A line for each entry of ``released`` that ``present`` lacks or has changed. Additions pass."""
    lines = []
    for name, was in released.items():
        if isinstance(was, dict) and isinstance(present.get(name), dict):
            lines += [f"{name}: {line}" for line in losses(was, present[name])]
        elif name not in present or not _keeps(was, present[name]):
            lines.append(f"{name}: was {was}, is {present.get(name, 'gone')}")
    return lines


def _keeps(was, now):
    if isinstance(was, str) and was.startswith("(") and isinstance(now, str):
        return _takes_the_same_calls(was, now)
    if isinstance(was, list) and isinstance(now, list):
        return all(item in now for item in was)
    return was in (now, "exists")


def _takes_the_same_calls(was, now):
    old, new = (re.findall(r"[^;\s][^;]*", text[1:-1]) for text in (was, now))
    # An argument may gain a default.
    new = [name if (name := word.partition("=")[0]) in old else word for word in new]
    positional = next((n for n, word in enumerate(old) if word.startswith("*")), len(old))
    kept = positional + (positional < len(old) and bool(re.match(r"\*\w", old[positional])))
    return (
        new[:kept] == old[:kept]
        and set(old) - {"*"} <= set(new)
        and all("=" in word or word.startswith("*") for word in set(new) - set(old))
    )


def public_names():
    """Each `__all__`, what it lists, and the public members of those classes."""
    files = [file for package in PACKAGES for file in sorted((ROOT / package).rglob("__init__.py"))]
    modules = [".".join(f.parent.relative_to(ROOT).parts) for f in files if b"__all__" in f.read_bytes()]
    found = [f"{module}.{name}" for module in modules for name in pkgutil.resolve_name(module).__all__]
    hooks = {*dir(lightning.LightningModule), *dir(lightning.LightningDataModule)} - {"forward", "name"}
    names, seen = [f"{module}.__all__" for module in modules], set()
    for name in [*found, *DOCUMENTED]:
        names.append(name)
        for cls in getattr(pkgutil.resolve_name(name), "__mro__", ()):
            if cls.__module__.startswith(PACKAGES) and cls not in seen:
                seen.add(cls)
                own = [member for member, value in vars(cls).items() if hasattr(value, "__get__")]
                names += [f"{name}.{m}" for m in own if m == "__call__" or not (m[0] == "_" or m in hooks)]
    return sorted(set(names))


def python(names):
    found = {}
    for name in names:
        try:
            found[name] = described(pkgutil.resolve_name(name))
        except (ImportError, AttributeError):
            continue
    return found


def described(value):
    """A signature as ``(a; b=1; *; c=2)``, the keys of a table, a constant's value, or else "exists"."""
    if isinstance(value, dict | list):
        return list(value)
    if isinstance(value, int | float | str):
        return value
    if not callable(value) or (inspect.isclass(value) and issubclass(value, Exception)):
        return "exists"
    words = []
    for name, argument in inspect.signature(value).parameters.items():
        stars = {argument.VAR_POSITIONAL: "*args", argument.VAR_KEYWORD: "**kwargs"}
        if argument.kind is argument.KEYWORD_ONLY and not {"*", "*args"} & set(words):
            words.append("*")
        default = "" if argument.default is argument.empty else f"={_shown(argument.default)}"
        words += [stars.get(argument.kind, name + default)] * (name != "self")
    return f"({'; '.join(words)})"


def _shown(default):
    if dataclasses.is_dataclass(default):
        return f"{type(default).__name__}()"
    return getattr(default, "__name__", repr(default))


def command_line():
    """Each command's options, which are also its YAML keys, with their defaults and their choices."""
    commands = re.findall(r"^  (\w+)  ", _printed("--help"), re.MULTILINE)
    calls = [[command, *["first", "second"][: POSITIONALS.get(command, 0)]] for command in commands]
    calls = [call for call in calls if call[0] not in ("fit", "validate", "test", "predict")]
    calls += [["fit", "--task", task] for task in TASKS]
    calls += [[command, "--task", "classify"] for command in ("validate", "test", "predict")]
    calls += [["predict", "--ckpt_path", "run", "--input", "folder"]]
    found = {}
    for call in calls:
        # A command that was added later may need arguments that this call lacks.
        defaults = _dotted(yaml.safe_load(_printed(*call, "--print_config", check=False)) or {})
        usage = _printed(*call, "--help")
        listed = dict(re.findall(r"^  (?:-\w \w+, )?--([\w.]+)(?: \{(\S+)\})?", usage, re.MULTILINE))
        options = {name: "exists" for name in listed if not re.search("help$|^print_", name)}
        options |= {
            name: json.dumps(value) if isinstance(value, list) else value for name, value in defaults.items()
        }
        options |= {
            f"{name} choices": text.split(",") for name, text in listed.items() if text and "true" not in text
        }
        # Lightning's four commands and the tasks have these options in common.
        common = ("model.", "data.", "trainer.") if call[0] != "fit" else ("trainer.", "model.optimizer.")
        if call[1:2] == ["--task"] and call != ["fit", "--task", "classify"]:
            options = {name: value for name, value in options.items() if not name.startswith(common)}
        found[" ".join(call)] = options
    return found


def _printed(*arguments, check=True):
    with redirect_stdout(io.StringIO()) as output:
        try:
            status = horolab(*arguments)
        except SystemExit as stop:
            status = stop.code
    assert not (check and status), arguments
    return output.getvalue()


def _dotted(mapping, prefix=""):
    flat = {}
    for key, value in mapping.items():
        nested = isinstance(value, dict) and value and key not in ("iou_per_class", "versions")
        flat |= _dotted(value, f"{prefix}{key}.") if nested else {f"{prefix}{key}": value}
    return flat


def configs():
    """The shipped files, and the keys that are no command's options: those of heads and of sweeps."""
    found = {
        kind: re.findall(r"^([\w/-]+)  ", _printed("recipes", *options), re.MULTILINE)
        for kind, options in {"recipes": [], "sweeps": ["--sweeps", "true"]}.items()
    }
    for name in heads.names():
        found[f"head {name}"] = dict(heads.describe(name).options)
    for name in ("grid.Sweep", "tuning.Tuning"):
        fields = dataclasses.fields(pkgutil.resolve_name(f"experiments.sweeps.{name}"))
        defaults = {f.name: f.default_factory() if callable(f.default_factory) else f.default for f in fields}
        found[f"sweep file, {name.partition('.')[0]}"] = {
            key: "required" if value is dataclasses.MISSING else json.dumps(value)
            for key, value in defaults.items()
        }
    return found


def make():
    """The targets, and the command that each runs: with no variable, with DATA alone, and with all."""

    def run(*words):
        return subprocess.check_output(
            ["make", "-s", "-C", ROOT, *words], env={"PATH": os.environ["PATH"]}, text=True
        )

    found = {"targets": re.findall(r"^  make (\S+)", run("help"), re.MULTILINE)}
    cases = {
        "": [],
        " DATA": ["DATA=data"],
        " with all": [*(f"{v}={v.lower()}" for v in VARIABLES), "ARGS=--args"],
    }
    for target in (
        "pretrain",
        "classify",
        "cityscapes",
        "segment",
        "nuscenes",
        "probe",
        "compare",
        "tensorboard",
    ):
        for case, variables in cases.items():
            line = run("--dry-run", target, *variables, *["CKPT=ckpt"] * (target == "probe")).splitlines()[-1]
            found[target + case] = re.split(r" (?=--)", " ".join(shlex.split(line)))
    return found


def output_files(folder):
    """The files that the commands write under ``folder``, each with its columns or keys."""
    runs, photos, out = folder / "runs", folder / "photos", folder / "out"
    for number, pixels in enumerate(np.random.default_rng(0).integers(256, size=(10, 32, 32, 3), dtype="u1")):
        (photos / "ab"[number % 2]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(photos / "ab"[number % 2] / f"{number}.png")
    np.random.default_rng(0).uniform(1, 30, size=(60, 5)).round().astype("f4").tofile(folder / "0.pcd.bin")
    for task in TASKS:
        run = shutil.copytree(ROOT / "tests" / "released" / "0.1.0" / task, runs / task)
        (run / "metrics.json").unlink()  # So that the run is scored and finished again.
        _printed("fit", "--config", run / "config.yaml", "--pictures", "false")
        given = folder / "0.pcd.bin" if task == "lidar" else photos / "a" / "0.png"
        _printed("predict", "--ckpt_path", run, "--input", given, "--output", out / task)
    _printed(
        "predict",
        "--ckpt_path",
        runs / "classify",
        "--input",
        photos,
        "--output",
        out / "threshold",
        "--threshold",
        0.9,
    )
    _printed("predict", "--config", runs / "classify" / "config.yaml", "--trainer.limit_predict_batches", 1)
    _printed(
        "probe",
        runs / "pretrain",
        "--data.root",
        photos,
        "--data.dataset",
        "folder",
        "--epochs",
        1,
        "--lr",
        0.1,
        "--shots",
        1,
    )
    _printed("export", runs / "pretrain")
    for head in ("euclidean", "horosphere"):
        _printed(*tiny("classify", folder / "fresh" / head, "--model.head", head))
    _printed("report", folder / "fresh", "--output", out / "report")
    files = [
        file for top in (runs, out, folder / "fresh" / "horosphere") for file in sorted(top.rglob("[!.]*"))
    ]
    return {
        re.sub(r"-[0-9a-f]{8}\.|(?<=tfevents).*", ".", file.relative_to(folder).as_posix()): _keys(file)
        for file in files
        if file.is_file()
        and not (file.is_relative_to(runs) and file.name in ("last.ckpt", "environment.json"))
    }


def _keys(file):
    if file.suffix == ".csv":
        return next(csv.reader(file.read_text(encoding="utf-8").splitlines()))
    if file.suffix == ".json":
        contents = json.loads(file.read_bytes())
        return list(_dotted(contents[-1] if isinstance(contents, list) else contents))
    if file.suffix == ".npz":
        return list(np.load(file))
    return list(torch.load(file, weights_only=True)) if file.suffix == ".ckpt" else []


def _record():
    with tempfile.TemporaryDirectory() as folder:
        files = output_files(Path(folder))
    return {
        "python": python(public_names()),
        "command_line": command_line(),
        "configs": configs(),
        "make": make(),
        "output_files": files,
    }


if __name__ == "__main__":
    print(
        yaml.safe_dump(_record(), sort_keys=False, default_flow_style=None, width=110, allow_unicode=True),
        end="",
    )

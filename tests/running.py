"""Running `horolab` on the tiny configs, in this process or in new ones."""

import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

import torch

from experiments.config.options import from_words
from experiments.main import main
from experiments.runs.planning import Planner

ROOT = Path(__file__).parents[1]
TASKS = ("pretrain", "classify", "segment", "lidar")


def tiny(task, run, *options):
    """The arguments that train three steps an epoch."""
    return ["fit", "--config", ROOT / "tests" / "tiny" / f"{task}.yaml", "--run", run, *options]


def horolab(*arguments):
    return main([str(argument) for argument in arguments])


def made(*words):
    """The arguments that make would give horolab. It inherits nothing from a make that runs these tests."""
    make = ["env", "-i", "make", "--dry-run", "--no-print-directory", "-C", ROOT, *words]
    program, *arguments = shlex.split(subprocess.check_output(make, text=True).splitlines()[-1])
    assert program == ".venv/bin/horolab"
    return arguments


def fit(task, run, *options):
    assert horolab(*tiny(task, run, *options)) == 0
    return metrics(run)


def start(*arguments, launcher=("-m",), **variables):
    """A new process in a group of its own, as a shell would start it."""
    # Lightning leaves the seed of earlier in-process runs in the environment.
    environment = {name: value for name, value in os.environ.items() if not name.startswith("PL_")}
    environment |= {"OMP_NUM_THREADS": "1", "PYTHONPATH": str(ROOT), **variables}
    command = [sys.executable, *launcher, "experiments.main", *map(str, arguments)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    return subprocess.Popen(command, env=environment, start_new_session=True, **pipes)


def finish(process, status=0):
    """The output, once the process and every rank that shares its pipe have ended."""
    try:
        output, _ = process.communicate(timeout=600)
    except subprocess.TimeoutExpired:
        os.killpg(process.pid, 9)
        raise
    assert process.returncode == status, output
    return output


def metrics(run):
    return json.loads((run / "metrics.json").read_text())


def checkpoint(run):
    return torch.load(run / "checkpoints" / "last.ckpt", weights_only=True)


def assert_identical(first, second):
    torch.testing.assert_close(first, second, atol=0, rtol=0, equal_nan=True)


def plan(command, words):
    """The plan of a command line."""
    options = from_words(list(map(str, words)), lists=["config"])[1]
    return Planner().plan(options.pop("config", []), options, command=command)

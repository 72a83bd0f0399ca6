"""``horolab``: finds the subcommand, and prints a user's mistakes without a traceback."""

import ast
import importlib
import io
import logging
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import pairwise
from pathlib import Path
from typing import Any

from experiments.commands import TRAINER_COMMANDS


def commands() -> dict[str, str]:
    """Each subcommand's summary, read without importing it."""
    files = sorted((Path(__file__).parent / "commands").glob("[!_]*.py"))
    summaries = {file.stem: ast.get_docstring(ast.parse(file.read_bytes())) or "" for file in files}
    others = {name: text.splitlines()[0] for name, text in summaries.items() if name not in TRAINER_COMMANDS}
    return {**TRAINER_COMMANDS, **others}


def main(argv: list[str] | None = None) -> int:
    """Run ``horolab`` with these arguments, by default the process's own. Returns the exit status."""
    command, *arguments = (sys.argv[1:] if argv is None else argv) or ["--help"]
    if command in ("-h", "--help"):
        print("usage: horolab COMMAND [OPTIONS]     (horolab COMMAND --help lists the options; --version)\n")
        print("\n".join(f"  {name:<11}{summary}" for name, summary in commands().items()))
        return 0
    if command == "--version":
        print(f"horolab {importlib.import_module('horolab').__version__}")
        return 0

    from heads._support.atomic import refusals_explained
    from heads._support.documents import check_value
    from heads._support.errors import InputError, lack_of_memory

    # The one option that may stand without a value.
    for place, (word, after) in enumerate(pairwise([*arguments, ""])):
        if word in ("--trust_code", "--trust-code"):
            arguments[place] = "--trust_code" if after.lower() in ("true", "false") else "--trust_code=true"
    try:
        with _terminal(), refusals_explained("the disk"):
            for word in arguments:
                check_value(word.partition("=")[2] if word.startswith("--") else word)
            return _dispatch(command, arguments)
    except InputError as error:
        # A loader worker's error arrives with the worker's traceback in front of it.
        print(f"error: {str(error).rpartition('InputError: ')[2].strip()}", file=sys.stderr)
        return 2
    except (MemoryError, RuntimeError) as error:
        if not (message := lack_of_memory(error)):
            raise
        print(f"error: {message}", file=sys.stderr)
        return 1


@contextmanager
def _terminal() -> Iterator[None]:
    """Print any file's name, and each warning once, although a command may read a file several times."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        with suppress(OSError):  # It asks for its position, which fails if a pipe has taken a file's place.
            sys.stdout.reconfigure(errors="backslashreplace")
    said: Counter[str] = Counter()

    def is_new(record: logging.LogRecord) -> bool:
        said[record.getMessage()] += 1
        return said[record.getMessage()] == 1

    assert logging.lastResort
    logging.lastResort.addFilter(is_new)
    try:
        yield
    finally:
        logging.lastResort.removeFilter(is_new)


def _dispatch(command: str, arguments: list[str]) -> int:
    from experiments.config.parsing import BriefParser
    from heads._support.errors import unknown

    if command not in commands():
        raise unknown("command", command, commands())
    of_a_folder = command == "predict" and any(word.partition("=")[0] == "--input" for word in arguments)
    if command in TRAINER_COMMANDS and not of_a_folder:
        from experiments.runs.training import run

        return run(command, arguments)

    from jsonargparse import auto_cli

    module = importlib.import_module(f"experiments.commands.{command}")
    if prepare := getattr(module, "PREPARE", None):
        arguments = prepare(arguments)
    naming: dict[str, Any] = {"parser_class": BriefParser, "prog": f"horolab {command}"}
    return auto_cli(module.main, args=arguments, as_positional=not of_a_folder, **naming) or 0


if __name__ == "__main__":
    sys.exit(main())

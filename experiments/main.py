"""``horolab``: from the words of a command line to a call of that command's ``main``.

Each module of ``experiments.commands`` is a command. Its docstring is the summary, and that of its ``main``
opens its help. Arguments before a ``*`` may be given without their names. ``**fit_options`` takes the
options of `horolab fit`, as they were typed.
"""

import ast
import difflib
import importlib
import inspect
import io
import logging
import sys
from argparse import SUPPRESS
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, get_args


def commands() -> dict[str, str]:
    """Each command's summary, read without importing it."""
    files = sorted((Path(__file__).parent / "commands").glob("[!_]*.py"))
    return {
        file.stem: (ast.get_docstring(ast.parse(file.read_bytes())) or "").split("\n")[0] for file in files
    }


def main(argv: list[str] | None = None) -> int:
    """Run ``horolab`` with these arguments, by default the process's own. Returns the exit status."""
    command, *words = (sys.argv[1:] if argv is None else argv) or ["--help"]
    if command in ("-h", "--help"):
        print("usage: horolab COMMAND [OPTIONS]     (horolab COMMAND --help gives examples; --version)\n")
        print("\n".join(f"  {name:<11}{summary}" for name, summary in commands().items()))
        return 0
    if command == "--version":
        print(f"horolab {importlib.import_module('horolab').__version__}")
        return 0

    from heads._support.atomic import refusals_explained
    from heads._support.errors import InputError, lack_of_memory, unknown

    try:
        with _terminal(), refusals_explained("the disk"):
            if command not in commands():
                raise unknown("command", command, commands())
            return _call(importlib.import_module(f"experiments.commands.{command}").main, words) or 0
    except InputError as error:
        # A loader worker's error arrives with the worker's traceback in front of it.
        print(f"error: {str(error).rpartition('InputError: ')[2].strip()}", file=sys.stderr)
        return 2
    except (MemoryError, RuntimeError) as error:
        if not (message := lack_of_memory(error)):
            raise
        print(f"error: {message}", file=sys.stderr)
        return 1


def _call(command: Callable[..., int | None], words: list[str]) -> int | None:
    import yaml

    from experiments.config.options import from_words, nested
    from experiments.config.parsing import Parser
    from heads._support.errors import InputError

    usage = f"`horolab {command.__module__.rpartition('.')[2]} --help` gives examples."
    parameters = inspect.signature(command).parameters
    kinds = {name: {p.annotation, *get_args(p.annotation)} for name, p in parameters.items()}
    switches, lists = ([name for name in kinds if kind in kinds[name]] for kind in (bool, list[str]))
    words = [{"-h": "--help", "-c": "--config"}.get(word, word) for word in words]
    loose, options = from_words(words, [*switches, "help", "print_config"], lists)
    for name, parameter in parameters.items():
        if parameter.kind is parameter.POSITIONAL_OR_KEYWORD and name not in options:
            if loose:
                options[name], loose = (loose, []) if name in lists else (loose[0], loose[1:])
            elif parameter.default is parameter.empty and "help" not in options:
                raise InputError(f"{name.upper()} is missing. {usage}")

    parser = Parser(usage=SUPPRESS, add_help=False)
    parser.add_function_arguments(command, as_positional=True, as_group=False)
    if options.pop("help", None):
        print(f"{(inspect.getdoc(command) or '').partition('Args:')[0].strip()}\n\n{parser.format_help()}")
        if "fit_options" in parameters and (options.get("config") or options.get("task")):
            print(_request(options).schema.parser.format_help())
        return 0
    if "fit_options" in parameters and options.pop("print_config", None):
        print(yaml.safe_dump(_request(options).config, sort_keys=False, allow_unicode=True), end="")
        return 0
    if loose:
        raise InputError(f"{loose[0]!r} belongs to no option. {usage}")
    # A near miss of the command's own option is reported as that.
    own = [
        key for key in options if "." not in key and difflib.get_close_matches(key, parameters, cutoff=0.8)
    ]
    checked = {key: options.pop(key) for key in (own if "fit_options" in parameters else list(options))}
    arguments: dict[str, Any] = vars(parser.instantiate(parser.check(nested(checked))))
    return command(**arguments, **options)


def _request(options: dict[str, Any]) -> Any:
    from experiments.config.options import listed
    from experiments.runs.planning import request_of

    return request_of(listed(options.pop("config", None)), options)[0]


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


if __name__ == "__main__":
    sys.exit(main())

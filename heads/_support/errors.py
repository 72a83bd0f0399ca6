"""The one exception for mistakes in what a user gave us, and the wording that messages share."""

import difflib
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class InputError(ValueError):
    """A name, option or file is wrong. The command line prints it without a traceback."""


def unknown(kind: str, name: object, choices: Iterable[str]) -> InputError:
    """The error for a ``name`` that is not among ``choices``, with the nearest one if any is near."""
    listed = sorted(choices)
    near = difflib.get_close_matches(str(name).lower(), listed, n=1)
    hint = f" Did you mean {near[0]!r}?" if near else ""
    return InputError(f"Unknown {kind} {name!r}.{hint}\nChoices: {', '.join(listed) or 'none'}.")


def some(names: Iterable[object], limit: int = 3) -> str:
    """The first of ``names`` and how many more there are, for a message."""
    listed = list(map(str, names))
    more = f" and {len(listed) - limit:,} more" if len(listed) > limit else ""
    return ", ".join(listed[:limit]) + more


def as_utf8(text: str) -> str:
    """With an escape for each byte of a file's name that is not UTF-8, so that it can be shown or saved."""
    return text.encode(errors="backslashreplace").decode()


def lack_of_memory(error: BaseException) -> str | None:
    """The message for a user if ``error`` says that memory ran out, with the error's notes as advice."""
    text = str(error)
    on_gpu = re.search(r"CUDA.* out of memory|_STATUS_ALLOC_FAILED", text)
    if not (on_gpu or isinstance(error, MemoryError) or "DefaultCPUAllocator" in text):
        return None
    asked = re.search(r"allocate ([\d.]+ (?:[KMGT]iB|bytes))", text)
    found = f"The {'GPU' if on_gpu else 'machine'} ran out of memory" + (
        f" when asked for {asked[1]}" if asked else ""
    )
    return "\n".join([f"{found}.", *getattr(error, "__notes__", ["Use smaller batches or smaller inputs."])])


@contextmanager
def fitting_in_memory(file: object) -> Iterator[None]:
    """Around the work on one file, so that a lack of memory names it."""
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        if not (message := lack_of_memory(error)):
            raise
        raise InputError(
            f"Cannot process {file}. {message.splitlines()[0]}\n"
            "Resize it or cut it into parts, or allow more memory."
        ) from None

"""The files that a dataset holds and does not use."""

import json
import logging
import re
import shlex
from collections.abc import Iterable, Sequence

from heads._support.errors import some


class LeftOut(dict[str, list[str]]):
    """Their names, under each reason."""

    def add(self, reason: str, names: Iterable[object]) -> None:
        """Note these files and warn of them, if there are any."""
        if listed := list(map(str, names)):
            self[reason] = list(dict.fromkeys([*self.get(reason, ()), *listed]))
            logging.getLogger("horolab").warning(f"{reason}: {some(listed)}.")


def as_option(option: str, names: Sequence[str]) -> str:
    """A data option that takes one name or a list, as it is typed in a shell."""
    is_plain = len(names) == 1 and re.fullmatch(r"[\w./-]*\.[a-z]\w*|[a-z]{6,}", names[0])
    return f"--data.{option} {shlex.quote(names[0] if is_plain else json.dumps(names, ensure_ascii=False))}"

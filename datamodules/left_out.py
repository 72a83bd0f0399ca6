"""The files that a dataset holds and does not use."""

import logging
from collections.abc import Iterable

from heads._support.errors import some


class LeftOut(dict[str, list[str]]):
    """Their names, under each reason."""

    def add(self, reason: str, names: Iterable[object]) -> None:
        """Note these files and warn of them, if there are any."""
        if listed := list(map(str, names)):
            self[reason] = list(dict.fromkeys([*self.get(reason, ()), *listed]))
            logging.getLogger("horolab").warning(f"{reason}: {some(listed)}.")

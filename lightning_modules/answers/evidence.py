"""The held-out rows behind a calibration. They tell which samples those were, so no checkpoint has them."""

import pickle
from collections.abc import Iterator
from contextlib import suppress
from copy import deepcopy
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor

from heads import Head
from lightning_modules.answers.held_out import HeldOut
from lightning_modules.checkpoints import is_whole, sent_in, write_checkpoint

SUFFIX = "-evidence.pt"
KEPT_VALUES = 2**22
"""The most features that are kept."""


class Evidence(NamedTuple):
    """The first of those rows, and the weights of the head that scored them, which may have trained since."""

    rows: HeldOut
    head: dict[str, Tensor]

    @classmethod
    def of(cls, rows: HeldOut, head: Head) -> "Evidence":
        weights = {name: tensor.detach().cpu().clone() for name, tensor in head.state_dict().items()}
        return cls(rows.rows(slice(KEPT_VALUES // rows.features.shape[1])), weights)

    @classmethod
    def from_dict(cls, saved: dict[str, Any]) -> "Evidence":
        """A copy, since the file may be memory-mapped."""
        return cls(HeldOut(**saved["rows"]).rows(slice(None)), deepcopy(saved["head"]))

    @classmethod
    def beside(cls, checkpoint: Path, mark: int) -> "Evidence | None":
        """That with this ``mark`` in the checkpoint's run or folder, whatever the files are called now."""
        return next(
            (cls.from_dict(saved) for saved in _files(sent_in(checkpoint)) if saved["mark"] == mark), None
        )

    def save(self, checkpoint: Path, mark: int) -> None:
        saved = {"mark": mark, "rows": self.rows._asdict(), "head": self.head}
        write_checkpoint(saved, sent_in(checkpoint) / f"{checkpoint.stem}{SUFFIX}")

    def scored_by(self, head: Head) -> dict[str, Any]:
        """``HeldOut.scored_by`` a head that decides like ``head``, with the weights that it had then."""
        (head := deepcopy(head)).load_state_dict(self.head)
        return self.rows.scored_by(head)

    def begins(self, rows: HeldOut) -> bool:
        """Whether it was taken from these rows, allowing for another device or precision."""
        ours, theirs = self.rows, rows.rows(slice(len(self.rows.keys)))
        if not (ours.keys.equal(theirs.keys) and ours.labels.equal(theirs.labels)):
            return False
        return bool((ours.features - theirs.features).norm() <= 0.05 * ours.features.norm())


def _files(folder: Path) -> Iterator[dict[str, Any]]:
    """A damaged one counts as missing."""
    for file in filter(is_whole, sorted(folder.glob(f"*{SUFFIX}"))):
        with suppress(RuntimeError, OSError, pickle.UnpicklingError):
            if isinstance(saved := torch.load(file, "cpu", weights_only=True), dict) and "mark" in saved:
                yield saved

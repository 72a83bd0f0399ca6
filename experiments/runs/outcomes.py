"""Which validation images a classifier got right, so that two runs can be compared image by image."""

import io
import logging
from pathlib import Path
from typing import Any

import numpy as np
from lightning import Callback, Trainer

from experiments.backups import read_with_backup, write_with_backup
from lightning_modules import ranks


class Outcomes(Callback):
    """Writes one boolean for each image of the latest validation, in the split's order, as ``.npy``."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._seen: list[tuple[int, bool]] = []

    def on_validation_batch_end(
        self, trainer: Trainer, task: Any, outputs: Any, batch: Any, index: int, dataloader_idx: int = 0
    ) -> None:
        correct = outputs["predicted"] == batch["target"]
        self._seen += zip(batch["index"].tolist(), correct.tolist(), strict=True)

    def on_validation_end(self, trainer: Trainer, task: Any) -> None:
        seen, self._seen = sorted(ranks.concatenate(self._seen)), []
        if seen and trainer.is_global_zero:
            np.save(buffer := io.BytesIO(), np.array([correct for _, correct in seen]))
            write_with_backup(self.path, buffer.getvalue())


def read_outcomes(file: Path) -> np.ndarray | None:
    """What ``Outcomes`` wrote, if it is there."""
    if file.is_file():
        try:
            return np.lib.format.read_array(io.BytesIO(read_with_backup(file)))
        except Exception:  # The header's parser raises whatever a damaged file leads it to.
            logging.getLogger("horolab").warning(f"{file} is damaged, and is left out.")
    return None

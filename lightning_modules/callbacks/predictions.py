"""Writing the predictions for a dataset's split."""

from pathlib import Path
from typing import Any

import numpy as np
from lightning import Callback, Trainer
from torch import Tensor

from lightning_modules import prediction_files as files
from lightning_modules import ranks
from lightning_modules.answers.decisions import decide
from lightning_modules.image_segmentation import ImageSegmentation
from lightning_modules.supervised import Batch, Supervised


class PredictionWriter(Callback):
    """Writes into ``folder`` a submission for a dense task, a table of classes, or embeddings.

    On any number of ranks the files are the same: each sample once, in the split's order.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._kept: list[tuple[int, Any]] = []

    def on_predict_start(self, trainer: Trainer, task: Any) -> None:
        if trainer.is_global_zero:
            files.begin_folder(self.folder)
        self._data = trainer.datamodule  # type: ignore[attr-defined]
        self._answering = task.answering() if isinstance(task, Supervised) else None
        if isinstance(task, ImageSegmentation):
            task.classes_suffice = True

    def on_predict_batch_end(
        self, trainer: Trainer, task: Any, features: Tensor, batch: Batch, idx: int, loader: int = 0
    ) -> None:
        indices = batch["index"].tolist()
        if self._answering is None:
            self._kept += zip(indices, features.float().cpu().numpy(), strict=True)
        elif task.dense:
            classes = decide(task.head, features)[0] if features.is_floating_point() else features
            for index, labels in zip(indices, task.per_sample(classes, batch), strict=True):
                self._data.write_prediction(index, labels, self.folder)
        else:
            self._kept += zip(indices, files.in_words(features, self._answering), strict=True)

    def on_predict_epoch_end(self, trainer: Trainer, task: Any) -> None:
        if isinstance(task, ImageSegmentation):
            task.classes_suffice = False
        # Gathering also waits for every rank's files.
        kept, self._kept = dict(ranks.concatenate(self._kept)), []
        if not trainer.is_global_zero:
            return
        names = [self._data.sample_name(index) for index in sorted(kept)]
        values = [kept[index] for index in sorted(kept)]
        if self._answering is None:
            files.write_embeddings(self.folder, names, np.stack(values))
        elif task.dense:
            self._data.finish_predictions(self.folder)
        else:
            files.write_predictions(self.folder, zip(names, values, strict=True))
        files.end_folder(self.folder)

"""What the frozen part of a backbone makes of each image, served in place of the image."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Dataset

from datamodules.base import STEP_OPTIONS, DataModule
from datamodules.classification import ClassificationData
from datamodules.images import ImageSet
from datamodules.rows import Rows
from datamodules.sampling import Draw
from heads._support.task_data import Source


class EncodedData(DataModule):
    """The batches of ``data``, in the same order, with ``key`` in place of ``image``.

    Args:
        encode: Gives the rows of a set of images. It is first called once the model is on its device.
    """

    is_augmented = False

    def __init__(
        self, data: ClassificationData, encode: Callable[[ImageSet], Rows], key: str = "encoded"
    ) -> None:
        sizes: dict[str, Any] = {name: getattr(data, name) for name in (*STEP_OPTIONS, "eval_batch_size")}
        super().__init__(**sizes, workers=0)
        self.data, self.encode, self.seed = data, cache(encode), data.seed
        self.classes, self.tree, self.sample_notice = data.classes, data.tree, data.sample_notice
        self.coarse_labels = data.coarse_labels
        self.key, self.collate = key, _already_collated

    def counted(self, splits: Sequence[str]) -> tuple[Source, list[str] | None]:
        return self.data.counted(splits)

    def split(self, name: str) -> "Encoded":
        images = self.data.split(name).images
        return Encoded(self.encode(images), torch.as_tensor(images.labels), self.key)


class Encoded(Dataset):
    """Rows and labels, fetched a whole batch at a time: a head costs less than collating its batch."""

    def __init__(self, rows: Rows, labels: Tensor, key: str) -> None:
        self.rows, self.labels, self.key = rows.in_memory_if_small(), labels, key

    def __len__(self) -> int:
        return len(self.rows)

    def __getitems__(self, keys: list[int] | list[Draw]) -> dict[str, Tensor]:
        index = torch.from_numpy(np.array([key[0] if isinstance(key, tuple) else key for key in keys]))
        return {
            self.key: torch.from_numpy(self.rows[index.numpy()]),
            "target": self.labels[index],
            "index": index,
        }


def _already_collated(batch: Any) -> Any:
    return batch

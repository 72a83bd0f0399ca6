"""A frozen backbone's features, cached for each image and served in place of the images."""

from collections.abc import Callable, Iterable, Sequence
from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Dataset

from datamodules.base import STEP_OPTIONS, DataModule
from datamodules.cache import cached_rows
from datamodules.classification import ClassificationData
from datamodules.images import ImageSet
from datamodules.sampling import Draw


def cached_features(
    images: ImageSet, rows: Sequence[int], encoder: str, compute: Callable[[list[int]], Iterable[Tensor]]
) -> Tensor:
    """The features ``(len(rows), width)`` of these images. An image is known by its contents.

    Args:
        encoder: A name that changes whenever the features of the same image would.
        compute: Gives, batch by batch, the features of those rows that the cache lacks.
    """

    def batches(places: np.ndarray) -> Iterable[np.ndarray]:
        return (batch.numpy() for batch in compute([rows[place] for place in places]))

    keys = images.digests(rows)
    return torch.from_numpy(cached_rows(f"features/{encoder}", keys, batches))


class EncodedData(DataModule):
    """The batches of ``data``, in the same order, with ``encoded`` in place of ``image``.

    Args:
        encode: Gives the features of a set of images. It is first called once the model is on its device.
    """

    is_augmented = False

    def __init__(self, data: ClassificationData, encode: Callable[[ImageSet], Tensor]) -> None:
        sizes: dict[str, Any] = {name: getattr(data, name) for name in (*STEP_OPTIONS, "eval_batch_size")}
        super().__init__(**sizes, workers=0)
        self.data, self.encode, self.seed = data, cache(encode), data.seed
        self.classes, self.tree, self.sample_notice = data.classes, data.tree, data.sample_notice
        self.validation_source, self.validation_is_random = data.validation_source, data.validation_is_random
        self.coarse_labels = data.coarse_labels
        self.collate = _already_collated

    def split(self, name: str) -> "Encoded":
        images = self.data.split(name).images
        return Encoded(self.encode(images), torch.as_tensor(images.labels))


class Encoded(Dataset):
    """Features and labels, fetched a whole batch at a time: a head costs less than collating its batch."""

    def __init__(self, features: Tensor, labels: Tensor) -> None:
        self.features, self.labels = features, labels

    def __len__(self) -> int:
        return len(self.features)

    def __getitems__(self, keys: list[int] | list[Draw]) -> dict[str, Tensor]:
        index = torch.tensor([key[0] if isinstance(key, tuple) else key for key in keys])
        return {"encoded": self.features.index_select(0, index), "target": self.labels[index], "index": index}


def _already_collated(batch: Any) -> Any:
    return batch

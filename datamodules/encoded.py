"""A frozen backbone's features, kept in the cache and served in place of the images."""

import hashlib
import os
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Dataset

from datamodules.base import DataModule
from datamodules.cache import cached
from datamodules.classification import ClassificationData
from datamodules.images import ImageSet
from datamodules.images.sets import ImageArray, ImageFiles, Selected
from datamodules.images.stl10 import MappedImages
from datamodules.sampling import Draw
from heads.errors import InputError


def kept_features(
    images: ImageSet, rows: Sequence[int], encoder: str, compute: Callable[[], Iterable[Tensor]]
) -> Tensor:
    """The features ``(len(rows), width)`` of these images, mapped from the cache's file.

    Args:
        encoder: Text that changes whenever the features of the same image would.
        compute: Gives the features batch by batch. It is called only if the cache lacks them.
    """

    def build(folder: Path) -> None:
        with (folder / "features.npy").open("wb") as file:
            for number, batch in enumerate(array.numpy() for array in compute()):
                if number == 0:
                    shape = (len(rows), batch.shape[1])
                    header = {**np.lib.format.header_data_from_array_1_0(batch), "shape": shape}
                    np.lib.format.write_array_header_1_0(file, {**header, "fortran_order": False})
                file.write(batch.tobytes())
        np.load(folder / "features.npy", mmap_mode="r")  # Fails on a short file, before it is kept.

    folder = cached(f"features/{_digest(images, rows, encoder)}", build)
    return torch.from_numpy(np.load(folder / "features.npy", mmap_mode="c"))


def _digest(images: ImageSet, rows: Sequence[int], encoder: str) -> str:
    if isinstance(images, Selected):  # Known by its split's files, which spares decoding each image.
        return _digest(images.whole, images.rows[list(rows)].tolist(), encoder)
    digest = hashlib.sha256(encoder.encode() + np.asarray(rows, np.int64).tobytes())
    if isinstance(images, ImageFiles | MappedImages):
        for path in _files(images, rows):
            try:
                status = os.stat(path)  # noqa: PTH116 (a Path for each image costs more than its stat)
            except OSError as error:
                raise InputError(f"Cannot read the image {path}: {error.strerror}.") from error
            digest.update(os.fsencode(f"{path}\0{status.st_size} {status.st_mtime_ns}\0"))
    else:
        arrays = [images.pixels] if isinstance(images, ImageArray) else map(images.image, rows)
        for pixels in map(np.ascontiguousarray, arrays):
            digest.update(str(pixels.shape).encode())
            digest.update(pixels.data)
    return digest.hexdigest()[:32]


def _files(images: ImageFiles | MappedImages, rows: Sequence[int]) -> Iterable[str]:
    if isinstance(images, MappedImages):
        return [str(images.path.absolute())]
    root = images.root.absolute()
    return (f"{root}/{images.name(row)}" for row in rows)


class EncodedData(DataModule):
    """The batches of ``data``, in the same order, with ``encoded`` in place of ``image``.

    Args:
        encode: Gives the features of a set of images. It is first called once the model is on its device.
    """

    def __init__(self, data: ClassificationData, encode: Callable[[ImageSet], Tensor]) -> None:
        sizes: dict[str, Any] = {
            name: getattr(data, name) for name in ("batch_size", "eval_batch_size", "epoch_size")
        }
        super().__init__(**sizes, workers=0)
        self.data, self.encode, self.seed = data, cache(encode), data.seed
        self.classes, self.tree, self.sample_notice = data.classes, data.tree, data.sample_notice
        self.collate = _already_collated

    def split(self, name: str) -> "Encoded":
        images = self.data.split(name).images
        return Encoded(self.encode(images), torch.as_tensor(images.labels))

    def drawn(self, dataset: "Encoded") -> Dataset:
        return _Drawn(dataset)


class Encoded(Dataset):
    """Features and labels, fetched a whole batch at a time: a head costs less than collating its batch."""

    def __init__(self, features: Tensor, labels: Tensor) -> None:
        self.features, self.labels = features, labels

    def __len__(self) -> int:
        return len(self.features)

    def __getitems__(self, indices: list[int]) -> dict[str, Tensor]:
        index = torch.tensor(indices)
        return {"encoded": self.features.index_select(0, index), "target": self.labels[index], "index": index}


class _Drawn(Dataset):
    """Indexed by draws, whose seeds go unused because nothing is augmented."""

    def __init__(self, encoded: Encoded) -> None:
        self.encoded = encoded

    def __len__(self) -> int:
        return len(self.encoded)

    def __getitems__(self, draws: list[Draw]) -> dict[str, Tensor]:
        return self.encoded.__getitems__([index for index, _ in draws])


def _already_collated(batch: Any) -> Any:
    return batch

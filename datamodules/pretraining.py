"""Images as views for self-supervision and, where they have labels, as a k-NN task."""

import logging
from typing import Any

import numpy as np
from torch.utils.data import DataLoader, Dataset, Subset

from datamodules.image_data import ImageData
from datamodules.images import ImageSet, LabelledImages, evaluation_transform
from datamodules.views import Views
from heads._support.errors import InputError


class PretrainingData(ImageData):
    """Training batches of ``large`` and ``focal`` views, ``(B, views, 3, side, side)``.

    Args:
        dataset: The layout of ``root``: folder, nested, imagenet, stl10, cifar10, cifar100 or cub200.
        views: The crops and colour changes.
        crop_fraction: Evaluation resizes the short side to views.size / crop_fraction and crops the centre.
        knn_bank: The most training images that the online k-NN score compares with.
        val_fraction: The share of each class that is held out, in a folder with no validation split.
        split_seed: The seed of that draw and of the bank's, apart from the run's.
        download: Fetch CIFAR or STL-10 into ``root`` through torchvision, unless it is there.
    """

    learns_groups = False

    def __init__(
        self,
        dataset: str = "folder",
        views: Views = Views(),  # noqa: B008 (frozen)
        crop_fraction: float = 0.875,
        knn_bank: int = 50_000,
        val_fraction: float = 0.2,
        split_seed: int = 0,
        download: bool = False,
        **kwargs: Any,
    ) -> None:
        self.download = download
        super().__init__(**kwargs)
        if knn_bank < 1:
            raise InputError(f"data.knn_bank is {knn_bank}; it must be at least 1.")
        if self.class_weights is not None:
            logging.getLogger("horolab").warning(
                "Pretraining uses no labels, so it ignores data.class_weights."
            )
        self.views, self.knn_bank = views, knn_bank
        self.preprocessing = {"image_size": views.size, "crop_fraction": crop_fraction}
        self._transform = evaluation_transform(self.preprocessing)
        self.preprocessing |= self.decoding.preprocessing
        self.open(dataset, False, val_fraction, split_seed)

    def split(self, name: str) -> Dataset:
        if name == "train":
            return ViewedImages(self.source.pretrain, self.views)
        return LabelledImages(self._evaluated(name), self._transform)

    def sample_name(self, index: int) -> str:
        return self._evaluated(self.test_split).name(index)

    def val_dataloader(self) -> list[DataLoader]:
        return self._knn_loaders("val")

    def test_dataloader(self) -> list[DataLoader]:
        return self._knn_loaders(self.test_split)

    def on_after_batch_transfer(self, batch: dict[str, Any], dataloader_idx: int) -> dict[str, Any]:
        return self.views.augment(batch) if "large" in batch else batch

    def _evaluated(self, split: str) -> ImageSet:
        """A folder without labels has no splits, so all of it is what gets embedded."""
        return self.images("train" if split == "val" and not self.classes else split)

    def _knn_loaders(self, split: str) -> list[DataLoader]:
        if not self.classes:
            return []
        if self._evaluated(split).labels is None:
            raise InputError(
                f"The {split} split of {self.root} has no labels to score.\n"
                "Use --data.test_split val, or `horolab predict` for its embeddings."
            )
        train = self.source.train
        chosen = bank_rows(len(train), self.knn_bank, self.split_seed)
        bank = Subset(LabelledImages(train, self._transform), chosen.tolist())
        return [self.evaluation_loader(bank), self.evaluation_loader(self.split(split))]


def bank_rows(count: int, size: int, seed: int) -> np.ndarray:
    """Which of ``count`` training images make up a k-NN bank of at most ``size``, in ascending order."""
    return np.sort(np.random.default_rng(seed).permutation(count)[:size])


class ViewedImages(Dataset):
    """Each image, decoded once, as the crops of all its views."""

    def __init__(self, images: ImageSet, views: Views) -> None:
        self.images, self.views = images, views

    def __len__(self) -> int:
        return len(self.images)

    def __getitem__(self, index: int) -> dict[str, Any]:
        return self.views.crop(self.images.image(index))

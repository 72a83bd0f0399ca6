"""Images with one label each."""

from typing import Any, Literal

import torch
from torch import Tensor

from datamodules.base import DataModule
from datamodules.images import ImageSet, LabelledImages, evaluation_transform, open_images
from datamodules.images.splits import missing_split
from datamodules.images.transforms import training_transform


class ClassificationData(DataModule):
    """Samples of ``image`` (uint8, (3, S, S), RGB), ``target`` and ``index``.

    Args:
        dataset: The layout of ``root``: folder, imagenet, stl10, cifar10, cifar100 or cub200.
        image_size: The side of the square images that the model sees.
        augmentation: A random resized crop and a flip; a crop after padding by 4 pixels and a flip;
            a flip alone; or nothing.
        crop_fraction: Evaluation resizes the short side to image_size / crop_fraction and crops the
            centre. By default 0.875 with resized_crop, else 1.
        val_fraction: The share of each class that is held out, in a folder with no validation split.
        split_seed: The seed of that draw, apart from the run's, so that runs share their split.
        download: Fetch CIFAR or STL-10 into ``root`` through torchvision, unless it is there.
    """

    def __init__(
        self,
        dataset: str = "folder",
        image_size: int = 224,
        augmentation: Literal["resized_crop", "pad_crop", "flip", "none"] = "resized_crop",
        crop_fraction: float | None = None,
        val_fraction: float = 0.2,
        split_seed: int = 0,
        download: bool = False,
        **kwargs: Any,
    ) -> None:
        self.download = download
        super().__init__(**kwargs)
        if crop_fraction is None:
            crop_fraction = 0.875 if augmentation == "resized_crop" else 1.0
        self.preprocessing = {"image_size": image_size, "crop_fraction": crop_fraction}
        self._augment = training_transform(augmentation, self.preprocessing)
        self.source = open_images(
            dataset, self.root, val_fraction=val_fraction, split_seed=split_seed, download=download
        ).holding_out(self.holdout)
        self.classes, self.own_hierarchy = self.source.classes, self.source.hierarchy
        self.sample_notice = self.source.notice
        self._tested = self._images(self.test_split)

    def split(self, name: str) -> LabelledImages:
        transform = self._augment if name == "train" else evaluation_transform(self.preprocessing)
        return LabelledImages(self._images(name), transform)

    def label_counts(self) -> Tensor:
        return torch.as_tensor(self.source.train.labels).bincount(minlength=len(self.classes))

    def sample_name(self, index: int) -> str:
        return self._tested.name(index)

    def _images(self, split: str) -> ImageSet:
        images = {"train": self.source.train, "val": self.source.val, "test": self.source.test}[split]
        if images is None:
            raise missing_split(self.root, split)
        return images

"""Images with one label each."""

import math
from dataclasses import replace
from pathlib import Path
from statistics import median
from typing import Any, Literal, cast

import torch
from torch import Tensor

from datamodules.feature_archive import is_archive, open_archive
from datamodules.image_data import ImageData
from datamodules.images import ImageSet, ImageSource, LabelledImages, evaluation_transform
from datamodules.images.sources import refuse_options
from datamodules.images.transforms import training_transform

LARGEST_AUTO = 224


class ClassificationData(ImageData):
    """Samples of ``image`` (uint8, (3, S, S), RGB), ``target`` and ``index``.

    A ``root`` that ends in .npz is an archive of features, and each ``image`` is then one row of it.

    Args:
        dataset: The layout of ``root``: folder, nested, imagenet, stl10, cifar10, cifar100 or cub200.
        image_size: The side of the square images that the model sees. 'auto' is near the images' own,
            from 112 to 224.
        augmentation: A random resized crop and a flip; a crop after padding by 4 pixels and a flip;
            a flip alone; or nothing.
        crop_fraction: Evaluation resizes the short side to image_size / crop_fraction and crops the
            centre. By default 0.875 with resized_crop, else 1.
        val_fraction: The share of each class that is held out, in a folder with no validation split.
        split_seed: The seed of that draw, apart from the run's, so that runs share their split.
        download: Fetch CIFAR or STL-10 into ``root`` through torchvision, unless it is there.
        final_share: Once the held-out images have scored and calibrated the model, train on them too, for
            this share of the steps so far. They are then drawn even beside a validation split.
        draft: Decode large JPEGs at no more than the size that is needed, which is several times faster.
    """

    def __init__(
        self,
        dataset: str = "folder",
        image_size: int | Literal["auto"] = 224,
        augmentation: Literal["resized_crop", "pad_crop", "flip", "none"] = "resized_crop",
        crop_fraction: float | None = None,
        val_fraction: float = 0.2,
        split_seed: int = 0,
        download: bool = False,
        final_share: float = 0.0,
        draft: bool = False,
        **kwargs: Any,
    ) -> None:
        self.download = download
        super().__init__(**kwargs)
        self.final_share = final_share
        if crop_fraction is None:
            crop_fraction = 0.875 if augmentation == "resized_crop" else 1.0
        if draft and crop_fraction > 0:  # A random crop may enlarge a small part.
            side = (LARGEST_AUTO if image_size == "auto" else image_size) / crop_fraction
            side *= 4 if augmentation == "resized_crop" else 1
            self.decoding = replace(self.decoding, draft_side=math.ceil(side))
        self.open(dataset, True, val_fraction, split_seed)
        if self.test_split == "test":
            self.images("test")
        if is_archive(self.root):
            self.preprocessing = {"feature_width": len(self.found.train.image(0))}  # type: ignore[arg-type]
            self._augment = evaluation_transform(self.preprocessing)
            return
        if image_size == "auto":
            image_size = _fitting_size(self.own_images)  # Added photos must not empty the cache.
        self.preprocessing = {"image_size": image_size, "crop_fraction": crop_fraction}
        self._augment = training_transform(augmentation, self.preprocessing)
        self.preprocessing |= self.decoding.preprocessing

    def reads_file(self, path: Path) -> bool:
        return is_archive(path) and path.is_file()

    def find(self, dataset: str, need_labels: bool) -> ImageSource:
        if not (self.root and is_archive(self.root)):
            return super().find(dataset, need_labels)
        refuse_options(self._options, ["split_names"])
        found = open_archive(self.root, cast(Any, self._options["split_names"]))
        self.sample, self.labelled = "row", "rows"  # type: ignore[misc]
        self.group_by = "group" if found.groups else self.group_by
        return found

    def split(self, name: str) -> LabelledImages:
        if name == "train":
            return LabelledImages(self.images(name), self._augment)
        return self.unaugmented(name)

    def unaugmented(self, name: str) -> LabelledImages:
        return LabelledImages(self.images(name), evaluation_transform(self.preprocessing))

    def summary(self) -> list[str]:
        data, *rest = super().summary()
        side = self.preprocessing.get("image_size")
        return [f"{data.removesuffix('.')}, at {side}×{side} pixels." if side else data, *rest]

    def label_counts(self) -> Tensor:
        # Class weights are needed to build the model, which is before any clusters can be found.
        train = (self.found if self.holds_out_similar or self.final_share else self.source).train
        return torch.as_tensor(train.labels).bincount(minlength=self.target_count)

    def sample_name(self, index: int) -> str:
        return self.images(self.test_split).name(index)


def _fitting_size(images: ImageSet) -> int:
    """About the usual short side, since enlarging small images only costs time. It suits patches of 14."""
    rows = range(0, len(images), -(-len(images) // 64))
    side = median(min(images.image(row).size) for row in rows)
    return min(max(28 * round(side / 28), 112), LARGEST_AUTO)

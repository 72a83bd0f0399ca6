"""Images with one label per pixel."""

import logging
from collections.abc import Iterator
from dataclasses import replace
from itertools import zip_longest
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Dataset

from datamodules.dense import DenseData, Entry
from datamodules.images.checks import check_images
from datamodules.images.masks.cityscapes import Cityscapes
from datamodules.images.masks.crops import Crops, RandomCrop, WholeImages
from datamodules.images.masks.encoding import as_mask, check_masks, check_palettes
from datamodules.images.masks.folder import MaskFolder  # noqa: F401 (registers the layout)
from datamodules.images.masks.layout import FolderOptions, MaskedImages, MaskLayout, paths
from datamodules.images.masks.orientation import ASK, Orientation, upright_sizes
from datamodules.images.reading import Decoding
from datamodules.images.transforms import evaluation_transform
from datamodules.inventory import Item
from datamodules.label_table import Encoding
from datamodules.samples import scenes
from datamodules.splits import SPELLINGS
from heads._support.atomic import write_picture
from heads._support.errors import InputError, some, unknown


class SegmentationData(DenseData):
    """Samples of ``image`` (uint8, (3, H, W), RGB), ``target`` (``IGNORE_INDEX`` where void) and ``index``.

    Evaluation is on whole images, one at a time by default. Its samples also have ``size``, the
    file's height and width, at which ``target`` always is. An unlabelled split has no ``target``.

    Args:
        dataset: The layout of ``root``: cityscapes, or folder for images, masks and a class list.
        crop_size: The height and width of training crops. A smaller image is padded with void.
        scale: The least and the greatest factor by which an image is resized before it is cropped.
        color_jitter: The largest relative change of brightness, contrast and saturation.
        max_size: Images with a longer side than this are shrunk to it before anything else.
        val_fraction: The share of the images that is held out, in a folder with no validation split.
        split_seed: The seed of that draw, apart from the run's, so that runs share their split.
        images: The folder of images, in ``root`` or in each split, if its name is not a usual one.
            A * stands for the split, as in ``*_rgb``.
        masks: The folder of masks, named as ``images`` is.
        image_suffix: What each image's name ends in and its mask's does not, such as _sat or .jpg.
        mask_suffix: What each mask's name ends in, such as _labelIds or .png. Other files are no masks.
        split_names: Your names for the splits' folders or lists, as in {train: fold1, val: fold2}.
            With null there is no such split.
        split_lists: The folder with the train.txt and val.txt that list each split's images.
        class_list: The list of classes or table of colours, if it is not classes.txt or another usual name.
        class_columns: Its columns by title or number from 1, as in {name: Name, value: Idx, colour: 'R,G,B'}.
        void: Further mask values, or classes by name, that are neither trained on nor scored.
        mask_encoding: Whether palette masks are read by their indices (values) or by their colours.
        bands: The bands or pages of each image, from 1, that are grey, or red, green and blue.
        white_level: The value that is white in images of more than 8 bits, such as 4095 for 12 bits.
        final_share: Once the held-out images have scored and calibrated the model, train on them too, for
            this share of the steps so far. They are then drawn even beside a validation split.
        mask_orientation: For photos that an EXIF tag turns, whether the masks fit them upright or as stored.
    """

    sample, labelled = "image", "pixels"

    def __init__(
        self,
        dataset: str = "cityscapes",
        crop_size: tuple[int, int] = (512, 1024),
        scale: tuple[float, float] = (0.5, 2.0),
        color_jitter: float = 0.4,
        max_size: int | None = None,
        val_fraction: float = 0.2,
        split_seed: int = 0,
        images: str | None = None,
        masks: str | None = None,
        image_suffix: str | None = None,
        mask_suffix: str | None = None,
        split_names: dict[str, str | int | None] | None = None,
        split_lists: str | None = None,
        class_list: str | None = None,
        class_columns: dict[str, str | int] | None = None,
        void: list[int | str] | None = None,
        mask_encoding: Encoding | None = None,
        bands: list[int] | None = None,
        white_level: float | None = None,
        final_share: float = 0.0,
        mask_orientation: Orientation | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        for split in (split_names or {}).keys() - SPELLINGS.keys():
            raise unknown("split in data.split_names", split, SPELLINGS)
        self.eval_batch_size = self.eval_batch_size or 1
        self._transform = evaluation_transform({"max_size": max_size})
        self._crop = RandomCrop(crop_size, scale, color_jitter)
        decoding = Decoding(bands, white_level)
        layout = MaskLayout.named(dataset)
        if self.root is None:
            layout, self.sample_notice = Cityscapes, scenes.NOTICE
        reader = layout(self.root or scenes.folder(), val_fraction, split_seed)
        names = (images, masks, image_suffix, mask_suffix, split_names, split_lists)
        reader.options = FolderOptions(*names, class_list, class_columns, void, mask_encoding)
        reader.left_out = self.left_out
        self.source = source = reader.open()
        self.read_as = source.read_as or reader.title or layout.__name__
        self.own_hierarchy, self.train_folder = source.hierarchy, source.train_folder
        for split, files in source.splits.items():
            files.images.decoding = decoding
            source.splits[split] = replace(files, as_stored=mask_orientation == "stored")
        self.mask_orientation = mask_orientation
        self.val_fraction, self.split_seed, self.final_share = val_fraction, split_seed, final_share
        self._found = {
            split: list(zip_longest(files.images.names(), paths(files.images), paths(files.masks)))
            for split, files in source.splits.items()
        }
        self.begin("val" in source.splits, source.validation)

        targets = self.use_table(source.table)
        self.preprocessing |= {
            "max_size": max_size,
            "mask_values": self.table.values,
            "void_values": self.table.void,
            **decoding.preprocessing,
        }
        if self.table.palette:
            self.preprocessing["mask_colours"] = self.table.palette
        self._survey(decoding, torch.tensor(targets))
        self._check_counts()

    def split(self, name: str) -> Dataset:
        if name == "train":
            return Crops(self._files(name), self.training_table, self._crop, self.preprocessing["max_size"])
        return self.unaugmented(name)

    def unaugmented(self, name: str) -> Dataset:
        return WholeImages(self._files(name), self.table, self._transform)

    def found(self, split: str) -> list[Entry]:
        return self._found.get(split, [])

    def outline(self, sample: dict[str, Any]) -> Tensor:
        return torch.nn.functional.adaptive_avg_pool2d(sample["image"] / 255, 8)

    def label_counts(self) -> Tensor:
        origin, rows = self.rows("train")
        return self._counts[origin][list(rows)].sum(0)

    def class_counts(self, name: str) -> Tensor | None:
        origin, rows = self.rows(name)
        return (
            self._counts[origin][list(rows)].sum(0) if origin in self._counts else super().class_counts(name)
        )

    def split_sizes(self) -> dict[str, int]:
        return {name: len(rows) for name in SPELLINGS if (rows := self._place(name)[1])}

    def inventory(self) -> Iterator[Item]:
        table = self.source.table
        yield Item("the class list", repr([table.values, table.void, sorted(table.colours.items())]), "")
        yield from super().inventory()

    def write_prediction(self, index: int, labels: Tensor, folder: Path) -> None:
        """Write class indices (H, W), at the file's size, as a PNG of the dataset's own values or colours."""
        origin, rows = self.rows(self.test_split)
        name, size = self.sample_name(index), self._sizes[origin][rows[index]].tolist()
        if list(labels.shape) != size:
            raise ValueError(f"The labels of {name} have the shape {list(labels.shape)}; expected {size}.")
        mask = as_mask(labels.cpu().numpy(), self.table)
        write_picture(folder / self.source.prediction_name(name), mask)

    def _files(self, split: str) -> MaskedImages:
        origin, rows = self.rows(split)
        whole = self.source.splits[origin]
        return whole if len(rows) == len(whole.images) else whole.select(rows)

    def _survey(self, decoding: Decoding, targets: Tensor) -> None:
        """Check every file in use, and note each found image's size and its pixels of each target."""
        scored = ["train" if self.holdout or not self._has_val else "val"]
        scored += [self.rows("test")[0]] if self.test_split == "test" else []
        splits = {name: self.source.splits[name] for name in ("train", *scored)}
        every = check_images([path for files in splits.values() for path in paths(files.images)], decoding)
        ends = np.cumsum([len(files.images) for files in splits.values()])
        self._sizes = sizes = dict(zip(splits, np.split(every, ends[:-1]), strict=True))
        self._counts: dict[str, Tensor] = {}
        masks, colours, used = [], [], targets >= 0
        for name, files in splits.items():
            if files.masks:
                mask_sizes, pixels, shown = check_masks(paths(files.masks), self.source.table)
                mask_sizes = upright_sizes(
                    paths(files.images), paths(files.masks), mask_sizes, self.mask_orientation
                )
                _check_sizes(files, sizes[name], mask_sizes)
                self._counts[name] = torch.zeros(len(pixels), self.target_count, dtype=torch.long)
                self._counts[name][:, targets[used]] = torch.from_numpy(pixels)[:, used]
                masks += paths(files.masks)
                colours.append(shown)
        check_palettes(self.source.table, masks, np.concatenate(colours))
        for name in [*scored, "train"] if self.final_share else scored:
            if self.eval_batch_size != 1 and (sizes[name] != sizes[name][0]).any():
                raise InputError(
                    f"data.eval_batch_size is {self.eval_batch_size}, but the {name} images differ in size "
                    "and cannot share a batch. Use 1."
                )

    def _check_counts(self) -> None:
        absent = [name for name, count in zip(self.classes, self.label_counts(), strict=False) if not count]
        if len(self.classes) - len(absent) < 2:
            raise InputError(
                f"The training masks in {self.root} hold fewer than two classes: none has {some(absent)}.\n"
                f"{self.table.advice}"
            )
        origin, rows = self._place("val")
        if rows and not (
            origin in self._counts and self._counts[origin][list(rows), : len(self.classes)].any()
        ):
            raise InputError(f"No validation mask in {self.root} holds any class.\n{self.table.advice}")
        if absent:
            notice = f"No training mask has {some(absent, 8)}."
            if self.source.table.values == list(range(len(self.classes))) and absent[-1] == self.classes[-1]:
                # A title above a list of names moves every name by one, and leaves the last unused.
                notice += f" If {self.classes[0]!r} in classes.txt is a title and no class, remove it."
            logging.getLogger("horolab").warning(notice)


def _check_sizes(files: MaskedImages, images: np.ndarray, masks: np.ndarray) -> None:
    for row in np.flatnonzero((images != masks).any(1))[:1]:
        (height, width), (rows, columns) = images[row], masks[row]
        turned = f" The image is read upright, as its EXIF tag says. {ASK}" * (
            (rows, columns) == (width, height)
        )
        raise InputError(
            f"The mask {paths(files.masks)[row]} is {columns}×{rows}, but its image {files.images.path(row)} "
            f"is {width}×{height}.\nA mask must have its image's size.{turned}"
        )

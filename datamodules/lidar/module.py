"""LiDAR scans with one label per point."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Literal

import torch
from torch import Tensor

from datamodules.base import DataModule
from datamodules.holdout import check_fraction, divide, find_groups
from datamodules.images.colours import official_colours
from datamodules.inventory import Item, file_items
from datamodules.lidar.batches import FEATURES, Scans, collate, rotate_flip_scale, used_scale
from datamodules.lidar.clouds import is_cloud
from datamodules.lidar.formats import returned
from datamodules.lidar.intensity import choose_scale
from datamodules.lidar.mixing import PolarMix
from datamodules.lidar.nuscenes import NuScenes
from datamodules.lidar.scans import LabelReader, Scan, ScanLayout, ScanOptions, check_files
from datamodules.samples import scans as sample
from heads import IGNORE_INDEX
from heads._support.errors import InputError, left_out, unknown


class LidarData(DataModule):
    """Batches of each point's ``features``, ``coordinates`` and ``target``, with the scans' ``sizes``.

    Args:
        dataset: The layout of ``root``: folder (PCD or PLY scans), nuscenes, semantickitti,
            semanticposs, rellis3d, or your own `ScanLayout`.
        version: The nuScenes tables to train and validate on. By default v1.0-trainval if it is
            there, else v1.0-mini. The test split is always v1.0-test.
        voxel_size: A voxel's side, in metres.
        features: What the network knows of a point beside its voxel: any of intensity, height and
            range. By default the intensity alone.
        intensity_scale: The sensor's largest intensity. By default 255 for nuScenes, 1 for SemanticKITTI,
            and otherwise the largest in the scans.
        augment: Turn each training scan about z, and mirror half of them. False also turns off
            scaling, jitter, swap and paste.
        scaling: Augmentation also scales a scan, by up to this fraction.
        class_list: The file that gives each label id its class: a list, or a YAML file like
            semantic-kitti.yaml. By default the one in ``root``.
        class_columns: A list's columns by title or number from 1, as in {name: Name, value: Id}.
        columns: The float32 values of a point in .bin files. In KITTI's layout, their sizes tell it.
        label_field: The field of PCD and PLY files that holds the labels, if it has no usual name.
        intensity_field: The same for the intensity.
        val_fraction: The share of the scans to validate on, where the folder has no validation split.
        split_seed: The seed of that draw.
        jitter: Augmentation also moves each point by noise of this standard deviation, in metres.
        swap: The share of the training scans that take half of their circle from another one (PolarMix).
        paste: The classes whose points each training scan takes from another one, in three turned copies
            (PolarMix). True is the rarer objects of nuScenes or SemanticKITTI.
    """

    smallest_batch = 1
    labelled = "points"

    def __init__(
        self,
        dataset: str = "nuscenes",
        version: Literal["v1.0-trainval", "v1.0-mini", "v1.0-test"] | None = None,
        voxel_size: float = 0.1,
        features: list[str] | None = None,
        intensity_scale: float | None = None,
        augment: bool = True,
        scaling: float = 0.0,
        batch_size: int = 8,
        class_list: str | None = None,
        class_columns: dict[str, str | int] | None = None,
        columns: int | None = None,
        label_field: str | None = None,
        intensity_field: str | None = None,
        val_fraction: float = 0.2,
        split_seed: int = 0,
        jitter: float = 0.0,
        swap: float = 0.0,
        paste: bool | list[str] = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(batch_size=batch_size, **kwargs)
        for option, value in {"voxel_size": voxel_size, "intensity_scale": intensity_scale}.items():
            if value is not None and not 0 < value < math.inf:
                raise InputError(f"data.{option} is {value}; it must be a positive number.")
        features = ["intensity"] if features is None else list(features)
        for name in features or [""]:
            if name not in FEATURES:
                raise unknown("feature in data.features", name, FEATURES)
        for option, value in {"scaling": scaling, "jitter": jitter}.items():
            if not 0 <= value < 1:
                raise InputError(f"data.{option} is {value}; it must be at least 0 and below 1.")
        if not 0 <= swap <= 1:
            raise InputError(f"data.swap is {swap}; it is a share of the scans, from 0 to 1.")
        if columns is not None and columns < 3:
            raise InputError(f"data.columns is {columns}; a point has at least 3 values: x, y and z.")
        check_fraction("val_fraction", val_fraction)
        self.val_fraction, self.split_seed = val_fraction, split_seed
        self._augment = partial(rotate_flip_scale, scaling=scaling, jitter=jitter) if augment else None
        self._found: dict[str, list[Scan]] = {}
        self.collate = collate

        self.layout = self._open(dataset, version)
        self.layout.prepare(ScanOptions(class_list, class_columns, columns, label_field, intensity_field))
        self.own_hierarchy, ids = self.layout.hierarchy, self.layout.format.submitted
        self._targets = self.use_labels(list(ids))
        self._format = replace(self.layout.format, submitted={name: ids[name] for name in self.classes})
        listed = self.layout.labels.colours if self.layout.labels else {}
        own = [listed[label] for label in self._format.submitted.values() if label in listed]
        self.colours = own if len(own) == len(self.classes) else official_colours(self.classes)
        pasted = self._pasted(paste) if augment else ()
        self._mix = PolarMix(swap, pasted) if augment and (swap or pasted) else None
        self.preprocessing = {
            "scan_format": dataset,
            "scan_files": self._format.to_dict(),
            "voxel_size": voxel_size,
            **self._choose_features(features, intensity_scale),
            **self.group_values(self._targets, ids.values()),
        }
        self.read_as = self._describe()
        for split in self._splits_in_use():
            self._dataset(split)[0]  # One scan shows a wrong format or scale; reading all would take minutes.

    def split(self, name: str) -> Scans:
        if name == "train":
            scans = self._scans(name)
            return Scans(scans, self.preprocessing, self._read_for_training, self._augment, self._mix)
        return self._dataset(name)

    def unaugmented(self, name: str) -> Scans:
        return self._dataset(name)

    def label_counts(self) -> Tensor:
        counts = torch.zeros(self.target_count, dtype=torch.long)
        scans = self._dataset("train")
        for index, scan in enumerate(scans.scans):
            assert scan.labels is not None
            kept = None if self.layout.format.strict else returned(scans.points(index))
            target = self._read_for_training(scan.labels, kept)
            counts += target[target != IGNORE_INDEX].bincount(minlength=len(counts))
        return counts

    def inventory(self) -> Iterator[Item]:
        yield Item("the class list", repr(sorted(self.layout.class_of_id().items())), "")
        for split in ("train", "val"):
            names, files, labels = zip(*((s.name, s.path, s.labels) for s in self._scans(split)), strict=True)
            yield from file_items(names, split, files, labels)

    def sample_name(self, index: int) -> str:
        return self._scans(self.test_split)[index].name

    def write_prediction(self, index: int, labels: Tensor, folder: Path) -> None:
        scan = self._scans(self.test_split)[index]
        if not self.layout.format.strict:
            kept = returned(self._dataset(self.test_split).points(index))
            labels = torch.full(kept.shape, IGNORE_INDEX).masked_scatter(kept, labels.cpu())
        self._format.write_labels(labels, self.layout.prediction_path(scan, self.test_split, folder))

    def finish_predictions(self, folder: Path) -> None:
        self.layout.finish_predictions(self.test_split, folder)

    def _open(self, dataset: str, version: str | None) -> ScanLayout:
        layout = ScanLayout.named(dataset)
        if issubclass(layout, NuScenes):
            self.sample_notice = None if self.root else sample.NOTICE
            return layout(self.root or sample.folder(), version)
        if self.root is None:
            raise InputError(
                f"The built-in sample is in nuScenes' layout. Give DATA (--data.root) for {dataset}."
            )
        if version is not None:
            raise InputError(f"data.version is {version}, but only nuScenes has versions. Leave it out.")
        return layout(self.root)

    def _pasted(self, paste: bool | list[str]) -> tuple[int, ...]:
        names = (
            [name for name in self.layout.rare_objects if name in self.classes] if paste is True else paste
        )
        if paste is True and not names:
            left_out(
                "No class is known to be an object (--data.paste names some), so this is left out",
                ["pasting"],
            )
        for name in names or ():
            if name not in self.classes:
                raise unknown("class in data.paste", name, self.classes)
        return tuple(map(self.classes.index, names or ()))

    @cached_property
    def _read_labels(self) -> LabelReader:
        return LabelReader(self.layout, self.without_groups(self._targets))

    @cached_property
    def _read_for_training(self) -> LabelReader:
        return LabelReader(self.layout, self._targets)

    def _splits_in_use(self) -> tuple[str, ...]:
        # The test split comes as a download of its own, and is predicted without the others.
        return ("test",) if self.test_split == "test" else ("train", "val")

    def _choose_features(self, features: list[str], scale: float | None) -> dict[str, Any]:
        """The features that the scans have, and their intensity scale."""
        splits = self._splits_in_use() if self.layout.format.published else ("train", "val")
        scans = [scan for split in splits for scan in self._scans(split)]
        read_labels = self._read_labels if any(scan.labels for scan in scans) else None
        found, dim = choose_scale(scans, self.layout.format, read_labels, scale, "intensity" in features)
        if found is None:
            features = [name for name in features if name != "intensity"] or ["height", "range"]
        scale = found or scale or self.layout.format.intensity_scale or 1.0
        return {"features": features, "intensity_scale": scale} | ({"dim_scans": True} if dim else {})

    def _describe(self) -> str:
        layout, scale = self.layout, used_scale(self.preprocessing)
        parts = [layout.title or type(layout).__name__]
        if layout.labels is not type(layout).labels and layout.labels:
            parts.append(f"the classes of {layout.labels.source}")
        if not is_cloud(self._scans(self.test_split)[0].path):
            parts.append(f"{layout.format.columns} values per point")
        return ", ".join([*parts, f"intensities from 0 to {scale:g}" if scale else "no intensity"])

    def _scans(self, split: str) -> list[Scan]:
        if split not in self._found:
            found = {split: self.layout.scans(split)} if split == "test" else self._train_and_val()
            for name, scans in found.items():
                if not scans:
                    raise InputError(
                        f"{self.root} has no scan of the {name} split.\n"
                        "Extract the whole download, with its lists and tables unchanged."
                    )
                check_files(scans, self.layout.format)
            self._found |= found
        return self._found[split]

    def _train_and_val(self) -> dict[str, list[Scan]]:
        train = self.layout.scans("train")
        splits = {"train": train, "val": []}
        if (
            self.layout.draws_validation or not self.holdout
        ):  # Holding out needs no official validation scans.
            splits["val"] = self.layout.scans("val")
            self.validation_source = self.layout.validation_source
        if train and not splits["val"] and self.layout.draws_validation:
            if self.layout.in_sequences and len({scan.name.partition("/")[0] for scan in train}) > 1:
                self.group_by = self.group_by or "folder"
            splits = self._draw(train, self.val_fraction, self.split_seed)
        return self._draw(splits["train"], self.holdout, seed=0) if train and self.holdout else splits

    def _draw(self, scans: list[Scan], fraction: float, seed: int) -> dict[str, list[Scan]]:
        if len(scans) < 2:
            raise InputError(
                f"{self.root} has one training scan, which leaves none to validate on. Add scans."
            )
        groups = find_groups([self.layout.grouped_as(scan) for scan in scans], self.group_by)
        rows = divide([scan.name for scan in scans], fraction, groups=groups, seed=seed)
        self.note_draw(fraction, "the training scans")
        return {split: [scans[row] for row in chosen] for split, chosen in rows.items()}

    def _dataset(self, split: str) -> Scans:
        scans = self._scans(split)  # First, since it explains a missing split better than the reader would.
        read_labels = self._read_labels if any(scan.labels for scan in scans) else None
        return Scans(scans, self.preprocessing, read_labels)

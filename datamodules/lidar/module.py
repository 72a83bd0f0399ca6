"""LiDAR scans with one label per point."""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Literal

import torch
from torch import Tensor

from datamodules.dense import DenseData
from datamodules.holdout import check_fraction
from datamodules.inventory import Item
from datamodules.lidar.batches import FEATURES, PolarMix, Scans, collate, rotate_flip_scale, used_scale
from datamodules.lidar.clouds import is_cloud
from datamodules.lidar.folder import ScanFolder
from datamodules.lidar.formats import returned
from datamodules.lidar.intensity import choose_scale, survey, too_dim
from datamodules.lidar.nuscenes import NuScenes
from datamodules.lidar.scans import Scan, ScanLayout, ScanOptions, check_files
from datamodules.samples import scans as generated
from datamodules.splits import check_split_names
from heads import IGNORE_INDEX
from heads._support.errors import InputError, unknown


class LidarData(DenseData):
    """Batches of each point's ``features``, ``coordinates`` and ``target``, with the scans' ``sizes``.

    Args:
        dataset: The layout of ``root``: folder (PCD, PLY or LAS), nuscenes, semantickitti,
            semanticposs, rellis3d, or your own `ScanLayout`.
        version: The nuScenes tables to train and validate on. By default v1.0-trainval if it is
            there, else v1.0-mini. The test split is always v1.0-test.
        voxel_size: A voxel's side, in metres.
        features: What the network knows of a point beside its voxel: any of intensity, height and
            range. By default all three.
        intensity_scale: The sensor's largest intensity. By default 255 for nuScenes, 1 for SemanticKITTI,
            and otherwise the largest in the scans.
        augment: Turn each training scan about z, and mirror half of them. False also turns off
            scaling, jitter, swap and paste.
        scaling: Augmentation also scales a scan, by up to this fraction.
        class_list: The file that gives each label id its class: a list, or a YAML file like
            semantic-kitti.yaml. By default the one in ``root``.
        class_columns: A list's columns by title or number from 1, as in {name: Name, value: Id}.
        columns: The float32 values of a point in .bin files. In KITTI's layout, their sizes tell it.
        label_field: The field of a scan that holds the labels, if it has no usual name.
        intensity_field: The same for the intensity.
        val_fraction: The share of the scans to validate on, where the folder has no validation split.
        split_seed: The seed of that draw.
        jitter: Augmentation also moves each point by noise of this standard deviation, in metres.
        swap: The share of the training scans that take half of their circle from another one (PolarMix).
        paste: The classes whose points each training scan takes from another one, in three turned copies
            (PolarMix). True is the rarer objects of nuScenes or SemanticKITTI.
        split_names: Your names for a folder's splits, as in {train: town, val: village}. With null there is
            no such split.
        final_share: Once the held-out scans have scored and calibrated the model, train on them too, for
            this share of the steps so far. They are then drawn even beside a validation split.
        keep_zeros: Take points at (0, 0, 0) as real, and not as beams that had no return.
    """

    smallest_batch = 1
    sample, labelled = "scan", "points"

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
        split_names: dict[str, str | int | None] | None = None,
        final_share: float = 0.0,
        keep_zeros: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(batch_size=batch_size, **kwargs)
        for option, value in {"voxel_size": voxel_size, "intensity_scale": intensity_scale}.items():
            if value is not None and not 0 < value < math.inf:
                raise InputError(f"data.{option} is {value}; it must be a positive number.")
        features = list(FEATURES if features is None else features)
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
        check_split_names(split_names)
        self.val_fraction, self.split_seed, self.final_share = val_fraction, split_seed, final_share
        self._augment = partial(rotate_flip_scale, scaling=scaling, jitter=jitter) if augment else None
        self._found: dict[str, list[Scan]] = {}
        self.collate = collate

        self.layout = layout = self._open(dataset, version)
        if split_names and not isinstance(layout, ScanFolder):
            raise InputError(f"data.split_names is for DATASET=folder; {dataset} has its own splits.")
        options = ScanOptions(
            class_list, class_columns, columns, label_field, intensity_field, split_names, keep_zeros
        )
        layout.prepare(options, self.left_out)
        self.own_hierarchy = layout.hierarchy
        self.use_table(layout.label_table())
        submitted = dict(zip(self.table.classes, self.table.values, strict=True))
        self._format = replace(layout.format, submitted=submitted)
        pasted = self._pasted(paste) if augment else ()
        self._mix = PolarMix(swap, pasted) if augment and (swap or pasted) else None
        # The test split comes as a download of its own, and is predicted without the others.
        self._used = {}
        with suppress(InputError if self.test_split == "test" else ()):  # type: ignore[arg-type]
            self._begin()
        in_use = ["test"] if self.test_split == "test" else list(self._found)
        self.preprocessing |= {
            "scan_format": dataset,
            "scan_files": self._format.to_dict(),
            "voxel_size": voxel_size,
        }
        self._choose_features(features, intensity_scale, in_use)
        self.read_as = self._describe()
        for split in in_use:  # One scan shows a wrong format or scale; reading all would take minutes.
            Scans(self.found(split), self.preprocessing, self.table)[0]

    def split(self, name: str) -> Scans:
        if name == "train":
            return Scans(self._scans(name), self.preprocessing, self.training_table, self._augment, self._mix)
        return self.unaugmented(name)

    def unaugmented(self, name: str) -> Scans:
        return Scans(self._scans(name), self.preprocessing, self.table)

    def found(self, split: str) -> list[Scan]:
        if split not in self._found and (split != "val" or self._has_val):
            check_files(scans := self.layout.scans(split), split, self.layout)
            self._found[split] = scans
        return self._found.get(split, [])

    def grouped_as(self, entry: Scan) -> str:
        return self.layout.grouped_as(entry)

    def outline(self, sample: dict[str, Any]) -> Tensor:
        """How the points are spread, seen from above."""
        if not len(places := sample["coordinates"][:, :2].float()):
            return torch.zeros(256)
        cells = (
            ((places - places.median(0).values) / places.std().nan_to_num().clamp(min=1) * 4 + 8)
            .clamp(0, 15)
            .long()
        )
        return ((16 * cells[:, 0] + cells[:, 1]).bincount(minlength=256) / len(cells)).sqrt()

    def label_counts(self) -> Tensor:
        counts, train = torch.zeros(self.target_count, dtype=torch.long), self.unaugmented("train")
        for index, scan in enumerate(train.scans):
            assert scan.labels is not None
            kept = None if self._format.strict else returned(train.points(index))
            target = self._format.read_targets(scan.labels, self.training_table, kept)
            counts += target[target != IGNORE_INDEX].bincount(minlength=len(counts))
        return counts

    def inventory(self) -> Iterator[Item]:
        yield Item("the class list", repr(sorted(self.layout.class_of_id().items())), "")
        yield from super().inventory()

    def write_prediction(self, index: int, labels: Tensor, folder: Path) -> None:
        scan = self._scans(self.test_split)[index]
        if not self._format.strict:
            kept = returned(self.unaugmented(self.test_split).points(index))
            labels = torch.full(kept.shape, IGNORE_INDEX).masked_scatter(kept, labels.cpu())
        self._format.write_labels(labels, self.layout.prediction_path(scan, self.test_split, folder))

    def finish_predictions(self, folder: Path) -> None:
        self.layout.finish_predictions(self.test_split, folder)

    def _open(self, dataset: str, version: str | None) -> ScanLayout:
        layout = ScanLayout.named(dataset)
        if issubclass(layout, NuScenes):
            self.sample_notice = None if self.root else generated.NOTICE
            return layout(self.root or generated.folder(), version)
        if self.root is None:
            raise InputError(
                f"The built-in sample is in nuScenes' layout. Give DATA (--data.root) for {dataset}."
            )
        if version is not None:
            raise InputError(f"data.version is {version}, but only nuScenes has versions. Leave it out.")
        return layout(self.root)

    def _pasted(self, paste: bool | list[str]) -> tuple[int, ...]:
        known = [name for name in self.layout.rare_objects if name in self.classes]
        if paste is True and not known:
            reason = "No class is known to be an object (--data.paste names some), so this is left out"
            self.left_out.add(reason, ["pasting"])
        names = known if paste is True else paste or []
        for name in set(names).difference(self.classes):
            raise unknown("class in data.paste", name, self.classes)
        return tuple(map(self.classes.index, names))

    def _choose_features(self, features: list[str], given: float | None, in_use: list[str]) -> None:
        """Note in ``preprocessing`` the features that the scans have, and their intensity scale."""
        form, wanted = self.layout.format, "intensity" in features
        scans = [s for split in (in_use if form.published else ("train", "val")) for s in self.found(split)]
        brightest = survey(scans, form, self.table, given, wanted)
        scale = choose_scale(brightest, form, given)
        if scale and too_dim(max(brightest.values()), scale):
            self.preprocessing["dim_scans"] = True
        if wanted and not scale:
            reason = "The scans have no intensity (--data.intensity_field names it), so this is left out"
            self.left_out.add(reason, ["the feature intensity"])
            features = [name for name in features if name != "intensity"] or ["height", "range"]
        self.preprocessing["features"] = features
        self.preprocessing["intensity_scale"] = scale or given or form.intensity_scale or 1.0

    def _describe(self) -> str:
        layout, scale = self.layout, used_scale(self.preprocessing)
        parts = [layout.title or type(layout).__name__]
        if layout.labels is not type(layout).labels and layout.labels:
            parts.append(f"the classes of {layout.labels.source}")
        if not is_cloud(self.found("test" if self.test_split == "test" else "train")[0].path):
            parts.append(f"{layout.format.columns} values per point")
        return ", ".join([*parts, f"intensities from 0 to {scale:g}" if scale else "no intensity"])

    def _scans(self, split: str) -> list[Scan]:
        origin, rows = self.rows(split)
        return list(map(self.found(origin).__getitem__, rows))

    def _begin(self) -> None:
        layout, train = self.layout, self.found("train")
        has_val = not layout.draws_validation or bool(layout.scans("val"))
        if has_val and not self.holdout:  # Holding out needs no official validation scans.
            self.found("val")
        if layout.in_scenes:
            self.own_groups = "folder"
            self.group_by = "folder" if self.group_by == "similar" else self.group_by
        if not has_val and layout.in_sequences and len({scan.name.partition("/")[0] for scan in train}) > 1:
            self.group_by = self.group_by or "folder"
        self.begin(has_val, layout.validation_source)

"""Datasets in KITTI's files: a folder per sequence, with a .bin and a .label file per frame."""

import logging
import re
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import ClassVar

from datamodules.layouts import register
from datamodules.left_out import LeftOut
from datamodules.lidar.labels import Labels, label_files
from datamodules.lidar.scans import Scan, ScanFormat, ScanLayout, ScanOptions
from datamodules.listing import entries
from heads._support.documents import read_text
from heads._support.errors import InputError

_ID_AND_NAME = re.compile(rb"(?mi)^\d+[ \t:,;]+[a-z][a-z _-]*\r?$")
_LIKELY_COLUMNS = (3, 5, 6, 7, 9, 10, 11)
"""Not 8: a scan of float64 values, or one with 16-bit labels, has the same ratio of sizes."""
# The ids of each class; a submission uses the first. Those from 252 mark the moving objects.
_KITTI_IDS = {
    "car": (10, 252),
    "bicycle": (11,),
    "motorcycle": (15,),
    "truck": (18, 258),
    "other-vehicle": (20, 13, 16, 256, 257, 259),
    "person": (30, 254),
    "bicyclist": (31, 253),
    "motorcyclist": (32, 255),
    "road": (40, 60),
    "parking": (44,),
    "sidewalk": (48,),
    "other-ground": (49,),
    "building": (50,),
    "fence": (51,),
    "vegetation": (70,),
    "trunk": (71,),
    "terrain": (72,),
    "pole": (80,),
    "traffic-sign": (81,),
}
_KITTI_SEQUENCES = {"train": (*range(8), 9, 10), "val": (8,), "test": range(11, 22)}
_POSS_IDS = {
    "person": (4, 5), "rider": (6,), "car": (7,), "trunk": (8,), "plants": (9,), "traffic-sign": (10, 11, 12),
    "pole": (13,), "trashcan": (14,), "building": (15,), "cone-stone": (16,), "fence": (17,), "bike": (21,),
    "ground": (22,),
}  # fmt: skip
# The classes of its LiDAR benchmark, which ignores the very rare dirt, sky, object, asphalt and building.
_RELLIS_IDS = {
    "grass": (3,), "tree": (4,), "pole": (5,), "water": (6,), "vehicle": (8,), "log": (15,), "person": (17,),
    "fence": (18,), "bush": (19,), "concrete": (23,), "barrier": (27,), "puddle": (31,), "mud": (33,),
    "rubble": (34,),
}  # fmt: skip


class Sequences(ScanLayout):
    """The folder ``sequences``, or the one or two folders above it that a download makes.

    Labelled sequences train, except the ``validation`` one, and unlabelled ones are the test split.
    """

    in_sequences = True
    points_folder: ClassVar[str] = "velodyne"
    labels_folder: ClassVar[str] = "labels"
    places: ClassVar[tuple[str, ...]] = ("sequences", "dataset/sequences", ".")
    validation: ClassVar[str] = "08"

    def __init__(self, root: Path) -> None:
        super().__init__(root)
        for place in self.places:
            self.sequences = root / place
            if self.sequences.is_dir() and self.present():
                return
        raise ScanLayout.mismatch(
            root, f"{root} is not a {self.title} folder: no sequence in it has {self.points_folder}/."
        )

    def present(self) -> list[str]:
        """The names of the sequences that have points or labels."""
        inner = (self.points_folder, self.labels_folder)
        return [e.name for e in entries(self.sequences) if any(Path(e, name).is_dir() for name in inner)]

    def prepare(self, options: ScanOptions, left_out: LeftOut) -> None:
        super().prepare(options, left_out)
        if options.columns is None and (columns := self._values_per_label()) in _LIKELY_COLUMNS:
            self.format = replace(self.format, columns=int(columns))

    def class_files(self) -> list[Path]:
        above = [self.sequences.parent] if self.sequences.name == "sequences" else []
        folders = dict.fromkeys([self.root, *above, self.sequences])
        found = (path for folder in folders for path in label_files(folder))
        return list(filter(_defines_labels, found))

    def use_labels(self, labels: Labels) -> None:
        # 0 is what the labelling tools give a point that nobody has labelled.
        super().use_labels(replace(labels, class_of_id={0: None, **labels.class_of_id}))
        self.format = replace(self.format, name="this dataset", intensity_scale=None, strict=False)

    def scans(self, split: str) -> list[Scan]:
        present = self.present()
        labelled = [name for name in present if (self.sequences / name / self.labels_folder).is_dir()]
        if self.labels and self.labels.splits:
            chosen = self._listed(split, present, self.labels)
        else:
            val = [self.validation] if self.validation in labelled and len(labelled) > 1 else []
            train = [name for name in labelled if name not in val]
            chosen = {"train": train, "val": val, "test": [n for n in present if n not in labelled]}[split]
            if split == "train":
                reason = f"Sequences without {self.labels_folder}/ are not trained on"
                self.left_out.add(reason, (name for name in present if name not in labelled))
        if split == "val":
            self.validation_source = f"sequence {', '.join(chosen)}"
        return [scan for name in chosen for scan in self.frames(name, split != "test" or name in labelled)]

    def frames(self, name: str, labelled: bool) -> list[Scan]:
        """The scans of one sequence."""
        points, labels = (self.sequences / name / inner for inner in (self.points_folder, self.labels_folder))
        # Scans and labels are separate downloads: a frame that only one of them has is reported as missing.
        frames = {path.stem for path in (*points.glob("[!.]*.bin"), *labels.glob("[!.]*.label"))}
        return [
            Scan(f"{name}/{frame}", points / f"{frame}.bin", labels / f"{frame}.label" if labelled else None)
            for frame in sorted(frames)
        ]

    def prediction_path(self, scan: Scan, split: str, folder: Path) -> Path:
        sequence, frame = scan.name.split("/")
        return folder / "sequences" / sequence / "predictions" / f"{frame}{self.format.label_suffix}"

    def _listed(self, split: str, present: list[str], labels: Labels) -> list[str]:
        """The sequences that the label file puts in ``split``. It may write 08 as 8."""
        folders = {name.lstrip("0"): name for name in present}
        listed = {key: {str(name).lstrip("0") for name in names} for key, names in labels.splits.items()}
        if split == "train":
            if shared := listed.get("train", set()) & listed.get("val", set()):
                raise InputError(f"{labels.source} has sequence {min(shared) or 0} in both train and valid.")
            unlisted = sorted(folders[n] for n in folders.keys() - set().union(*listed.values()))
            self.left_out.add(f"Sequences in no split of {labels.source} are left out", unlisted)
        wanted = listed.get(split, set())
        absent = sorted(name or "0" for name in wanted - folders.keys())
        self.left_out.add(f"Sequences of the {split} split that {self.sequences} lacks are left out", absent)
        return [name for number, name in folders.items() if number in wanted]

    def _values_per_label(self) -> float:
        """How many float32 values the first labelled scan has for each of its labels."""
        for name in self.present():
            for labels in sorted((self.sequences / name / self.labels_folder).glob("[!.]*.label")):
                points = self.sequences / name / self.points_folder / f"{labels.stem}.bin"
                if points.is_file() and labels.stat().st_size:
                    return points.stat().st_size / labels.stat().st_size
        return 0


@register("semanticposs")  # Before SemanticKITTI, whose marks it has too.
class SemanticPoss(Sequences):
    """SemanticPOSS (Pan et al., 2020): six sequences, of which the third validates."""

    title, command = "SemanticPOSS", "`make nuscenes DATASET=semanticposs`"
    marks, unpacked, validation = ("sequences/00/tag/",), "dataset", "02"
    labels = Labels.of(title, _POSS_IDS, ignored=(0, 1, 2, 3, 18, 19, 20))
    format = ScanFormat(title, submitted=labels.submitted, strict=False)


@register("semantickitti")
class SemanticKitti(Sequences):
    """SemanticKITTI (Behley et al., 2019) or, beside a class list, any scans in its layout."""

    title, command = "SemanticKITTI", "`make nuscenes DATASET=semantickitti`"
    marks, unpacked, hierarchy = ("sequences/00/",), "dataset", "semantickitti"
    draws_validation, validation_source = False, "sequence 08"
    rare_objects = ("bicycle", "motorcycle", "truck", "other-vehicle", "person", "bicyclist", "motorcyclist")
    labels = Labels.of(title, _KITTI_IDS, ignored=(0, 1, 52, 99))
    format = ScanFormat(title, 4, 1.0, "<u4", ".label", labels.submitted)

    def use_labels(self, labels: Labels) -> None:
        super().use_labels(labels)
        self.draws_validation = True
        if labels.submitted.keys() == _KITTI_IDS.keys():
            self.hierarchy = type(self).hierarchy

    def scans(self, split: str) -> list[Scan]:
        if self.labels is not type(self).labels:
            return super().scans(split)
        found = {f"{n:02}": self.frames(f"{n:02}", labelled=split != "test") for n in _KITTI_SEQUENCES[split]}
        absent = ", ".join(name for name, scans in found.items() if not scans)
        if not any(found.values()):
            raise InputError(
                f"{self.sequences} has no scans of the {split} split, which is sequence {absent}.\n"
                "Extract the whole download into that folder. For SemanticPOSS use DATASET=semanticposs, "
                "and for your own scans add a classes.txt (--data.class_list)."
            )
        if absent:
            logging.getLogger("horolab").warning(
                "The %s split is not the official one: %s lacks sequence %s.", split, self.sequences, absent
            )
        return [scan for scans in found.values() for scan in scans]


@register("rellis3d")
class Rellis3D(Sequences):
    """RELLIS-3D (Jiang et al., 2021), split by ``pt_train.lst`` and its like, which are another download."""

    title, command = "RELLIS-3D", "`make nuscenes DATASET=rellis3d`"
    points_folder, labels_folder = "os1_cloud_node_kitti_bin", "os1_cloud_node_semantickitti_label_id"
    marks, unpacked, places = (f"00000/{points_folder}/",), "Rellis-3D", (".", "Rellis-3D")
    labels = Labels.of(title, _RELLIS_IDS, ignored=(0, 1, 7, 9, 10, 12))
    format = ScanFormat(title, submitted=labels.submitted, strict=False)

    def scans(self, split: str) -> list[Scan]:
        folder = next((f for f in (self.sequences, self.root) if (f / "pt_train.lst").is_file()), None)
        if folder is None:
            return super().scans(split)
        path, scans = folder / f"pt_{split}.lst", []
        for line in filter(str.strip, read_text(path).splitlines()):
            if len(files := line.split()) != 2 or len(parts := PurePosixPath(files[0]).parts) != 3:
                raise InputError(f"{path}: expected the paths of a scan and its labels, but found {line!r}.")
            name = f"{parts[0]}/{parts[2].removesuffix('.bin')}"
            scans.append(Scan(name, self.sequences / files[0], self.sequences / files[1]))
        self.validation_source = "the scans in pt_val.lst"
        return scans


def _defines_labels(path: Path) -> bool:
    """Beside a published dataset, a name such as labels.txt may be a list of files."""
    is_plain = path.stem.lower() == "classes" or path.suffix.lower() != ".txt"
    return is_plain or bool(_ID_AND_NAME.search(path.read_bytes()))

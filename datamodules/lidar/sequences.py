"""KITTI's files: a folder per sequence, with a .bin file of points and a .label file per frame."""

import re
from dataclasses import replace
from pathlib import Path
from typing import ClassVar

from datamodules.lidar.labels import Labels, label_files
from datamodules.lidar.scans import Scan, ScanLayout, ScanOptions
from datamodules.listing import entries
from heads._support.errors import InputError, left_out

_ID_AND_NAME = re.compile(rb"(?mi)^\d+[ \t:,;]+[a-z][a-z _-]*\r?$")
_LIKELY_COLUMNS = (3, 5, 6, 7, 9, 10, 11)
"""Not 8: a scan of float64 values, or one with 16-bit labels, has the same ratio of sizes."""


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

    def prepare(self, options: ScanOptions) -> None:
        super().prepare(options)
        if options.columns is None and (columns := self._values_per_label()) in _LIKELY_COLUMNS:
            self.format = replace(self.format, columns=int(columns))

    def class_files(self) -> list[Path]:
        above = [self.sequences.parent] if self.sequences.name == "sequences" else []
        folders = dict.fromkeys([self.root, *above, self.sequences])
        found = (path for folder in folders for path in label_files(folder))
        # Beside a published dataset, a name such as labels.txt may be a list of files.
        return [
            path
            for path in found
            if path.stem.lower() == "classes"
            or path.suffix.lower() != ".txt"
            or _ID_AND_NAME.search(path.read_bytes())
        ]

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
                left_out(reason, (name for name in present if name not in labelled))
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
            unlisted = folders.keys() - set().union(*listed.values())
            left_out(
                f"Sequences in no split of {labels.source} are left out", sorted(folders[n] for n in unlisted)
            )
        wanted = listed.get(split, set())
        absent = sorted(name or "0" for name in wanted - folders.keys())
        left_out(f"Sequences of the {split} split that {self.sequences} lacks are left out", absent)
        return [name for number, name in folders.items() if number in wanted]

    def _values_per_label(self) -> float:
        """How many float32 values the first labelled scan has for each of its labels."""
        for name in self.present():
            for labels in sorted((self.sequences / name / self.labels_folder).glob("[!.]*.label")):
                points = self.sequences / name / self.points_folder / f"{labels.stem}.bin"
                if points.is_file() and labels.stat().st_size:
                    return points.stat().st_size / labels.stat().st_size
        return 0

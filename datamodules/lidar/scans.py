"""What every layout of scans shares: its options, its classes and the checks of its files."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from typing import ClassVar

from datamodules.label_table import LabelTable
from datamodules.layouts import Layout
from datamodules.left_out import LeftOut
from datamodules.lidar.clouds import is_cloud
from datamodules.lidar.formats import Scan, ScanFormat
from datamodules.lidar.labels import Labels, label_files, read_labels
from datamodules.splits import SplitNames
from heads._support.errors import InputError, some

__all__ = ["Scan", "ScanFormat", "ScanLayout"]

LABEL_FOLDER = "point_labels"


@dataclass(frozen=True)
class ScanOptions:
    """The options of ``LidarData`` that say how to read a folder."""

    class_list: str | None = None
    class_columns: Mapping[str, str | int] | None = None
    columns: int | None = None
    label_field: str | None = None
    intensity_field: str | None = None
    split_names: SplitNames | None = None
    keep_zeros: bool = False


class ScanLayout(Layout):
    """A dataset's folder: where its scans are, what their label ids mean, and where predictions go.

    A subclass implements ``scans``. Unless it sets ``format`` with its classes, they come from a class list.

    Attributes:
        hierarchy: The built-in tree over the classes.
        labels: The classes and their ids, if the dataset or a class list defines them.
        validation_source: Where the validation scans come from.
    """

    format = ScanFormat("this dataset", strict=False)
    hierarchy: str | None = None
    labels: Labels | None = None
    validation_source = "the validation split"
    draws_validation = True
    """Whether validation scans are drawn from the training scans when there are none."""
    in_sequences: ClassVar[bool] = False
    """Whether scans are named SEQUENCE/FRAME, so that a drawn validation split can take whole sequences."""
    in_scenes: ClassVar[bool] = False
    """Whether ``grouped_as`` starts with a scene, whose scans count as one sample in a calibration."""
    rare_objects: ClassVar[tuple[str, ...]] = ()
    """What ``data.paste: true`` pastes. Common objects, such as cars, would crowd these out."""

    def __init__(self, root: Path) -> None:
        self.root = root

    def scans(self, split: str) -> list[Scan]:
        """The scans of ``train``, ``val`` or ``test``. Without any for ``val``, some are drawn."""
        raise NotImplementedError

    def class_of_id(self) -> Mapping[int, str | None]:
        """The class of each id in the label files, or ``None`` where it is ignored."""
        if self.labels is not None:
            return self.labels.class_of_id
        return {label: name for name, label in self.format.submitted.items()}

    def grouped_as(self, scan: Scan) -> str:
        """The path in which ``data.group_by`` looks for the scan's group."""
        return scan.name + scan.path.suffix

    def prediction_path(self, scan: Scan, split: str, folder: Path) -> Path:
        return folder / LABEL_FOLDER / f"{scan.name}{self.format.label_suffix}"

    def finish_predictions(self, split: str, folder: Path) -> None:
        """Write what a submission holds beside its labels."""

    def prepare(self, options: ScanOptions, left_out: LeftOut) -> None:
        """Complete ``format`` from the options and from what the folder holds."""
        self.left_out = left_out
        given = {key: value for key, value in vars(options).items() if value and hasattr(self.format, key)}
        self.format = replace(self.format, **given)
        self.choose_classes(options)

    def choose_classes(self, options: ScanOptions) -> None:
        """Take the classes from the file that the user named, or else from the one in the folder."""
        paths = [Path(options.class_list).expanduser()] if options.class_list else self.class_files()
        found = [read_labels(path, options.class_columns) for path in paths]
        found = [labels for labels in found if options.class_list or not self.is_own(labels)]
        if len(found) > 1:
            raise InputError(
                f"Several files define the labels: {some(labels.source for labels in found)}.\n"
                "Choose one with --data.class_list."
            )
        if found:
            self.use_labels(found[0])
        if not self.format.submitted:
            raise InputError(
                f"{self.root} has no classes.txt.\nWrite each label id and its class on a line, as in "
                "`40 road`, or name a file that does with --data.class_list."
            )
        ids, classes = self.class_of_id(), set(self.format.submitted.values())
        ignored = [label for label, name in ids.items() if name is None]
        unused = (label for label in count(255) if label not in ids and label not in classes)
        self.format = replace(self.format, void=min(ignored or [next(unused)]), reserved=sorted(ids))

    def class_files(self) -> list[Path]:
        """The files in the folder that define labels, unless the layout has classes of its own."""
        return [] if self.format.submitted else label_files(self.root)

    def is_own(self, labels: Labels) -> bool:
        """Whether a file only lists the dataset's own classes, as semantic-kitti.yaml does."""
        return bool(self.format.submitted) and self.format.submitted.keys() <= set(labels.names.values())

    def use_labels(self, labels: Labels) -> None:
        self.labels, self.hierarchy = labels, None
        self.format = replace(self.format, submitted=labels.submitted)

    def label_table(self) -> LabelTable:
        """From the ids in the label files to the classes."""
        advice = (
            f"They are not among the ids of {self.labels.source if self.labels else self.format.name}. List "
            "every id in classes.txt (--data.class_list), as in `3 grass` or `0 ignore`."
        )
        ids, colours = self.format.submitted, self.labels.colours if self.labels else None
        return LabelTable(ids, ids.values(), (), advice, colours, class_of_id=self.class_of_id())


def check_files(scans: list[Scan], split: str, layout: ScanLayout) -> None:
    """Refuse a split that is empty, or has a missing file or a headerless one of the wrong size."""
    if not scans:
        raise InputError(
            f"{layout.root} has no scan of the {split} split.\n"
            "Extract the whole download, with its lists and tables unchanged."
        )
    labels = [scan.labels for scan in scans if scan.labels]
    for kind, paths in {"scans": [scan.path for scan in scans], "label files": labels}.items():
        if missing := [path for path in paths if not path.is_file()]:
            raise InputError(
                f"{len(missing):,} of {len(paths):,} {kind} are missing. The first is {missing[0]}.\n"
                f"Extract every part of {layout.format.name} into the same folder."
            )
    for scan in scans:
        if not is_cloud(scan.path):
            layout.format.check_sizes(scan)

"""SemanticKITTI (Behley et al., 2019), single scans."""

import logging

from datamodules.layouts import register
from datamodules.lidar.labels import Labels
from datamodules.lidar.scans import Scan, ScanFormat
from datamodules.lidar.sequences import Sequences
from heads._support.errors import InputError

# The ids of each class; a submission uses the first. Those from 252 mark the moving objects.
_IDS = {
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
_IGNORED = (0, 1, 52, 99)
_SEQUENCES = {"train": (*range(8), 9, 10), "val": (8,), "test": range(11, 22)}


@register("semantickitti")
class SemanticKitti(Sequences):
    """The dataset with its official classes and splits or, beside a class list, any scans in its layout."""

    title, command = "SemanticKITTI", "`make nuscenes DATASET=semantickitti`"
    marks, unpacked, hierarchy = ("sequences/00/",), "dataset", "semantickitti"
    draws_validation, validation_source = False, "sequence 08"
    rare_objects = ("bicycle", "motorcycle", "truck", "other-vehicle", "person", "bicyclist", "motorcyclist")
    labels = Labels.of(title, _IDS, _IGNORED)
    format = ScanFormat(title, 4, 1.0, "<u4", ".label", labels.submitted)

    def use_labels(self, labels: Labels) -> None:
        super().use_labels(labels)
        self.draws_validation = True
        if labels.submitted.keys() == _IDS.keys():
            self.hierarchy = type(self).hierarchy

    def scans(self, split: str) -> list[Scan]:
        if self.labels is not type(self).labels:
            return super().scans(split)
        found = {f"{n:02}": self.frames(f"{n:02}", labelled=split != "test") for n in _SEQUENCES[split]}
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

"""RELLIS-3D (Jiang et al., 2021), as its Ouster sensor saw it."""

from pathlib import PurePosixPath

from datamodules.layouts import register
from datamodules.lidar.labels import Labels
from datamodules.lidar.scans import Scan, ScanFormat
from datamodules.lidar.sequences import Sequences
from heads._support.documents import read_text
from heads._support.errors import InputError

# The classes of the LiDAR benchmark. It ignores dirt, sky, object, asphalt and building, which are very rare.
_IDS = {
    "grass": (3,), "tree": (4,), "pole": (5,), "water": (6,), "vehicle": (8,), "log": (15,), "person": (17,),
    "fence": (18,), "bush": (19,), "concrete": (23,), "barrier": (27,), "puddle": (31,), "mud": (33,),
    "rubble": (34,),
}  # fmt: skip


@register("rellis3d")
class Rellis3D(Sequences):
    """Split by ``pt_train.lst``, ``pt_val.lst`` and ``pt_test.lst``, which are a download of their own."""

    title, command = "RELLIS-3D", "`make nuscenes DATASET=rellis3d`"
    points_folder, labels_folder = "os1_cloud_node_kitti_bin", "os1_cloud_node_semantickitti_label_id"
    marks, unpacked, places = (f"00000/{points_folder}/",), "Rellis-3D", (".", "Rellis-3D")
    labels = Labels.of(title, _IDS, ignored=(0, 1, 7, 9, 10, 12))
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

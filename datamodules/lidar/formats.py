"""How a scan's points and labels are stored, and the checks that their values must pass."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from datamodules.label_table import LabelTable
from datamodules.lidar.clouds import MAX_RANGE, Cloud, check_size, is_cloud
from heads._support.atomic import write
from heads._support.errors import InputError

"""Metres along an axis. A scan that exceeds it is in other units or another format."""
MOST_CLIPPED = 0.1
"""The share of a scan's points that may be brighter than the scale, before the scale itself is in doubt."""
WITHOUT_INTENSITY = "train with --data.features '[height, range]'."


class Scan(NamedTuple):
    """A scan's name in a submission, its file, and its labels' file unless the split is unlabelled.

    A PCD or PLY file with a label field is its own ``labels``.
    """

    name: str
    path: Path
    labels: Path | None = None


@dataclass(frozen=True)
class ScanFormat:
    """How a dataset stores points and labels. It is plain data, so that a checkpoint can keep it.

    Attributes:
        columns: The float32 values of a point in a headerless file: x, y, z, the intensity, and any others.
        intensity_scale: The largest intensity, or ``None`` if it has to be found in the scans.
        label_type: The numpy type of a label.
        label_suffix: How the name of a label file ends.
        submitted: Each class, in label order, and the id that a submission gives it.
        strict: Whether a point without a return, or one brighter than the scale, shows a damaged file.
        void: The id of a point without a return.
        reserved: Other ids that the label files use, and that no group of classes may take.
        label_field: The labels' field in PCD and PLY files, if it has no usual name.
        intensity_field: The same for the intensity.
        keep_zeros: Whether points at (0, 0, 0) are real. Otherwise several of them are beams with no return.
    """

    name: str
    columns: int = 4
    intensity_scale: float | None = None
    label_type: str = "<u4"
    label_suffix: str = ".label"
    submitted: Mapping[str, int] = field(default_factory=dict)
    strict: bool = True
    void: int = 0
    reserved: Sequence[int] = ()
    label_field: str | None = None
    intensity_field: str | None = None
    keep_zeros: bool = False

    @property
    def published(self) -> bool:
        """Whether the format is known so fully that a few scans can stand for all."""
        return self.strict and self.intensity_scale is not None

    def to_dict(self) -> dict[str, Any]:
        """The plain data from which ``ScanFormat(**data)`` makes this again."""
        return asdict(self) | {"submitted": dict(self.submitted), "reserved": list(self.reserved)}

    def check_sizes(self, scan: Scan) -> None:
        """Refuse a headerless scan unless the sizes of its files agree on the number of points."""
        size = scan.path.stat().st_size
        points, rest = divmod(size, 4 * self.columns)
        labels = scan.labels and scan.labels.stat().st_size / np.dtype(self.label_type).itemsize
        remedy = "Download or export it again."
        if labels and size and size % (4 * labels) == 0:
            fitting = f"{size / 4 / labels:g}"
            remedy = f"If each point has {fitting} values, set --data.columns {fitting}."
        if rest:
            raise InputError(
                f"{scan.path} has {size:,} bytes, but a point of {self.name} has {4 * self.columns}."
                f"\nThe file is cut short or in another format. {remedy}"
            )
        check_size(scan.path, points)
        if labels is not None and labels != points:
            raise InputError(
                f"{scan.labels} has {labels:,.10g} labels, but {scan.path} has {points:,} points.\n"
                f"One of them is cut short, or they belong to different scans. {remedy}"
            )

    def read_values(self, scan: Scan, with_intensity: bool = True) -> np.ndarray:
        """x, y, z and, if the file has one, the intensity, all unchecked."""
        if is_cloud(scan.path):
            return Cloud.read(scan.path).points(self.intensity_field, with_intensity)
        self.check_sizes(scan)
        return np.fromfile(scan.path, "<f4").reshape(-1, self.columns)[:, :4]

    def read_points(self, scan: Scan, intensity_scale: float | None) -> Tensor:
        """The scan's points, as ``checked`` gives them."""
        return self.checked(self.read_values(scan, intensity_scale is not None), intensity_scale, scan.path)

    def checked(
        self, values: np.ndarray, scale: float | None, source: object, options: str = "--data."
    ) -> Tensor:
        """``(points, 4)``: x, y and z in metres, and the intensity from 0 to 1, which is 0 without a scale.

        Messages call the points ``source``, and start the names of options with ``options``.
        """
        if scale is None:
            values, scale = np.pad(values[:, :3], ((0, 0), (0, 1))), 1
        if values.shape[1] < 4:
            raise InputError(f"{source} has no intensity.\nExport it with one, or {WITHOUT_INTENSITY}")
        if not (self.strict or self.keep_zeros):
            zeros = np.flatnonzero(~values[:, :3].any(1))
            if len(zeros) > 1:
                values = values.copy()
                values[zeros] = np.nan
        missing = ~np.isfinite(values[:, :3]).all(1) & (not self.strict)
        bright = ~missing & (values[:, 3] > scale)
        if not self.strict and bright.sum() <= MOST_CLIPPED * (~missing).sum():
            bright[:] = False
        headerless = isinstance(source, Path) and not is_cloud(source)
        columns = f" If a point is not {self.columns} float32 values, set {options}columns." * headerless

        def refuse(invalid: np.ndarray, problem: str, remedy: str) -> None:
            if (bad := np.flatnonzero(invalid & ~missing)).size:
                first = ", ".join(f"{value:g}" for value in values[bad[0]])
                raise InputError(
                    f"{source} has {problem} at {len(bad):,} of {len(values):,} points. "
                    f"The first is point {bad[0]}: ({first}).\n{remedy}{columns}"
                )

        far, outside = (np.abs(values[:, :3]) > MAX_RANGE).any(1), f"an intensity outside 0 to {scale:g}"
        refuse(~np.isfinite(values).all(1), "a non-finite coordinate or intensity", "Remove those points.")
        refuse(far, f"a coordinate beyond {MAX_RANGE:,}", "Give positions in metres from the sensor.")
        refuse(values[:, 3] < 0, outside, f"Shift the intensities to start at 0, or {WITHOUT_INTENSITY}")
        refuse(bright, outside, f"Set {options}intensity_scale to the sensor's largest.")
        points = np.array(values[:, :4], np.float32)
        points[:, 3] = np.where(missing, 0, points[:, 3].clip(max=scale)) / np.float32(scale)
        return torch.from_numpy(points)

    def read_targets(self, path: Path, table: LabelTable, kept: Tensor | None = None) -> Tensor:
        """The targets of the ``kept`` points, by default of all. The others' labels may hold anything."""
        if is_cloud(path):
            ids = Cloud.read(path).labels(self.label_field)
        else:  # Above its lower 16 bits, a label holds an instance number.
            ids = np.fromfile(path, self.label_type).astype(np.uint16).astype(np.int64)
        if kept is not None and len(ids) != len(kept):
            raise InputError(f"{path} has {len(ids):,} labels, but its scan has {len(kept):,} points.")
        return torch.from_numpy(table.checked_targets(ids if kept is None else ids[kept.numpy()], path))

    def write_labels(self, labels: Tensor, path: Path) -> None:
        """Write class indices as a submission's ids, and negative ones as ``void``."""
        ids = np.array([*self.submitted.values(), self.void], self.label_type)
        write(path, ids[labels.clamp(min=-1).cpu().numpy()].tobytes())


def returned(points: Tensor) -> Tensor:
    """Which points have a position. An organised cloud keeps NaN for each beam that did not come back."""
    return points[:, :3].isfinite().all(1)

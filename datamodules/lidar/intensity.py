"""Finding the scale of the scans' intensities, and noticing one that does not fit them."""

import logging
import math
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from datamodules.images import checks
from datamodules.label_table import LabelTable
from datamodules.lidar.formats import WITHOUT_INTENSITY, Scan, ScanFormat, returned
from heads._support.errors import InputError

_USUAL_SCALES = (1 / 255, 1, 255)
_SAMPLE = 8
"""Scans that stand for a published dataset, all of which would take minutes to read."""


def largest_intensity(values: np.ndarray) -> float:
    return values[:, 3:].max(initial=0, where=np.isfinite(values).all(1, keepdims=True))


def too_dim(brightest: float, scale: float) -> bool:
    """Whether the intensities all fit a usual scale far below ``scale``, as 0 to 1 does below 255."""
    return any(0 < brightest <= np.float32(usual) <= scale / 16 for usual in _USUAL_SCALES)


def survey(
    scans: Sequence[Scan], form: ScanFormat, table: LabelTable, given: float | None, wanted: bool
) -> dict[Scan, float]:
    """Each scan's largest intensity, or -1 if it has none or none is ``wanted``.

    A user's own scans are all checked here, with their labels, so that a bad one cannot end a run hours in.
    """
    if form.published:
        read = {scan: form.read_values(scan, wanted) for scan in scans[:: math.ceil(len(scans) / _SAMPLE)]}
        return {scan: largest_intensity(v) if wanted and v.shape[1] > 3 else -1 for scan, v in read.items()}

    def inspect(path: Path, labels: Path | None = None) -> float:
        values = form.read_values(Scan(path.name, path, labels), wanted)
        has_intensity, largest = wanted and values.shape[1] > 3, largest_intensity(values)
        points = form.checked(values, (given or max(largest, 1)) if has_intensity else None, path)
        if labels:
            form.read_targets(labels, table, returned(points))
        return largest if has_intensity else -1

    files = [[scan.path, scan.labels] if scan.labels else [scan.path] for scan in scans]
    return dict(zip(scans, checks.scan(files, inspect, repr(["scans", form, given, wanted])), strict=True))


def choose_scale(brightest: Mapping[Scan, float], form: ScanFormat, given: float | None) -> float | None:
    """The ``given`` scale, the format's, or the ``survey``'s largest intensity. ``None`` if there is none."""
    scale = given or form.intensity_scale
    least, most = min(brightest, key=brightest.__getitem__), max(brightest, key=brightest.__getitem__)
    if (largest := float(brightest[most])) < 0 or (largest == 0 and not scale):
        return None
    if brightest[least] < 0:
        raise InputError(
            f"{least.path} has no intensity, but {most.path} has.\nExport them alike, or {WITHOUT_INTENSITY}"
        )
    if scale and largest > scale:
        form.read_points(most, scale)  # It words the error, unless few points are too bright.
    if scale and too_dim(largest, scale):
        problem = f"The intensities in {most.path} and other scans reach only {largest:g} of {scale:g}."
        if not given:
            raise InputError(f"{problem}\nSet --data.intensity_scale to the sensor's largest intensity.")
        logging.getLogger("horolab").warning(f"{problem} Check data.intensity_scale.")
    return scale or float(math.ceil(largest))

"""Finding the scale of the scans' intensities, and noticing one that does not fit them."""

import logging
import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from datamodules.images import scanning
from datamodules.lidar.formats import Scan, ScanFormat, returned
from datamodules.lidar.scans import LabelReader
from heads._support.errors import InputError, left_out

_USUAL_SCALES = (1 / 255, 1, 255)
_SAMPLE = 8
"""Scans that stand for a published dataset, all of which would take minutes to read."""


def too_dim(brightest: float, scale: float) -> bool:
    """Whether the intensities all fit a usual scale far below ``scale``, as 0 to 1 does below 255."""
    return any(0 < brightest <= np.float32(usual) <= scale / 16 for usual in _USUAL_SCALES)


def choose_scale(
    scans: Sequence[Scan],
    form: ScanFormat,
    read_labels: LabelReader | None,
    given: float | None,
    wanted: bool,
) -> tuple[float | None, bool]:
    """The ``given`` scale, the format's, or the largest intensity. ``None`` if no intensity is to be used.

    With it comes whether the scans are far dimmer than a given scale.

    A user's own scans are all read here, with their labels, so that a bad one cannot end a run hours in.
    """
    scale = given or form.intensity_scale
    if form.published:
        scans = scans[:: math.ceil(len(scans) / _SAMPLE)]
        values = (form.read_values(scan, wanted) for scan in scans)
        brightest = np.array([np.nanmax(v[:, 3], initial=0) if v.shape[1] > 3 else -1 for v in values])
    else:
        brightest = _survey(scans, form, read_labels, given, wanted)
    if not wanted:
        return None, False
    least, most, largest = int(brightest.argmin()), int(brightest.argmax()), float(brightest.max())
    if largest < 0 or (largest == 0 and not scale):
        reason = "The scans have no intensity (--data.intensity_field names its field), so this is left out"
        left_out(reason, ["the feature intensity"])
        return None, False
    if brightest.min() < 0:
        raise InputError(
            f"{scans[least].path} has no intensity, but {scans[most].path} has.\n"
            "Export them alike, or leave the intensity out with --data.features '[height, range]'."
        )
    if scale and largest > scale:
        form.read_points(scans[most], scale)  # It words the error, unless few points are too bright.
    if dim := bool(scale and too_dim(largest, scale)):
        problem = f"The intensities in {scans[0].path} and other scans reach only {largest:g} of {scale:g}."
        if not given:
            raise InputError(f"{problem}\nSet --data.intensity_scale to the sensor's largest intensity.")
        logging.getLogger("horolab").warning(f"{problem} Check data.intensity_scale.")
    return scale or float(math.ceil(largest)), dim


def _survey(
    scans: Sequence[Scan],
    form: ScanFormat,
    read_labels: LabelReader | None,
    given: float | None,
    wanted: bool,
) -> np.ndarray:
    """Check each scan, and give its largest intensity, or -1 if it has none."""

    def inspect(path: Path, labels: Path | None = None) -> float:
        values = form.read_values(Scan(path.name, path, labels), wanted)
        has_intensity = wanted and values.shape[1] > 3
        largest = values[:, 3:].max(initial=0, where=np.isfinite(values).all(1, keepdims=True))
        points = form.checked(values, (given or max(largest, 1)) if has_intensity else None, path)
        if read_labels and labels:
            read_labels(labels, returned(points))
        return largest if has_intensity else -1

    groups = [[scan.path, scan.labels] if scan.labels else [scan.path] for scan in scans]
    return scanning.scan(groups, inspect, repr(["scans", form, given, wanted]))

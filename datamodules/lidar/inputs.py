"""New scans for a trained model, in any format that we read, whichever it was trained on."""

import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor

from datamodules.lidar.batches import used_scale
from datamodules.lidar.clouds import Cloud, check_size, is_cloud
from datamodules.lidar.folder import OTHER_SUFFIXES
from datamodules.lidar.formats import Scan, ScanFormat
from datamodules.lidar.intensity import largest_intensity, too_dim
from datamodules.lidar.nuscenes import NuScenes
from datamodules.lidar.sequences import SemanticKitti
from heads._support.errors import InputError


class ScanReader:
    """Reads a scan as ``(points, 4)``: x, y, z and the intensity from 0 to 1, with every point in its place.

    Args:
        preprocessing: ``LidarData``'s, as a checkpoint keeps it.
        columns: The float32 values of a point in a .bin file. By default as in training, in KITTI or in
            nuScenes, whichever is the first to fit the file.
        intensity_scale: The sensor's largest intensity. By default that of the training scans, or of the
            dataset that a .bin file fits.
    """

    def __init__(
        self,
        preprocessing: Mapping[str, Any],
        columns: int | None = None,
        intensity_scale: float | None = None,
    ) -> None:
        if columns is not None and columns < 3:
            raise InputError(f"columns is {columns}; a point has at least 3 values: x, y and z.")
        if intensity_scale is not None and not 0 < intensity_scale < math.inf:
            raise InputError(f"intensity_scale is {intensity_scale}; it must be a positive number.")
        self.format, self.trained_scale = ScanFormat(**preprocessing["scan_files"]), used_scale(preprocessing)
        self.columns, self.given_scale = columns, intensity_scale
        # A model that was trained on dim scans must take them.
        self._takes_dim_files = preprocessing.get("dim_scans", False)

    def from_array(self, array: np.ndarray) -> Tensor:
        """From rows of x, y, z, the intensity and any further values, or from an array with named fields."""
        source = "The array"
        if array.dtype.names:
            cloud = Cloud(source, {name: array[name].ravel() for name in array.dtype.names})
            array = cloud.points(self.format.intensity_field, self.trained_scale is not None)
        if array.ndim != 2 or array.shape[1] < 3 or array.dtype.kind not in "fiu":
            raise InputError(
                f"The array has the shape {array.shape} and the type {array.dtype}. "
                "Expected one row of numbers per point: x, y, z and the intensity."
            )
        if array.shape[0] in (3, 4, 5) and array.shape[1] > 32:
            raise InputError(f"The array has the shape {array.shape}. Transpose it: a point is a row.")
        check_size(source, len(array))
        return self._checked(array[:, :4].astype(np.float32), self.trained_scale, source)

    def from_file(self, path: Path) -> Tensor:
        if is_cloud(path):
            values = self.format.read_values(Scan(path.name, path), self.trained_scale is not None)
            return self._checked(values, self.trained_scale, path)
        if path.suffix.lower() in OTHER_SUFFIXES and path.suffix.lower() != ".bin":
            raise InputError(f"{path} is not a .bin, .pcd, .ply or .las file. Convert it to one of those.")
        try:
            return self._headerless(path, self.columns or self.format.columns, self.trained_scale)
        except OSError as error:
            raise InputError(f"Cannot read {path}: {error.strerror}.") from error
        except InputError:
            for other in (SemanticKitti.format, NuScenes.format) if self.columns is None else ():
                with suppress(InputError):
                    return self._headerless(path, other.columns, other.intensity_scale)
            raise

    def _headerless(self, path: Path, columns: int, scale: float | None) -> Tensor:
        size = path.stat().st_size
        if size % (4 * columns):
            raise InputError(
                f"{path} has {size:,} bytes, but a point of {columns} float32 values has {4 * columns}.\n"
                "The file is cut short, or --columns must give its number of values per point."
            )
        values = replace(self.format, columns=columns).read_values(Scan(path.name, path))
        if self.trained_scale is None and self.columns is None and columns > 3:
            # With a wrong number of columns, coordinates turn up as negative intensities.
            replace(self.format, columns=columns, strict=False).checked(values, math.inf, path, "--")
        return self._checked(values, scale, path, columns)

    def _checked(self, values: np.ndarray, scale: float | None, source: object, columns: int = 0) -> Tensor:
        scale = None if self.trained_scale is None else self.given_scale or scale
        lenient = replace(self.format, columns=columns, strict=False)
        points = lenient.checked(values, scale, source, "--")
        exempt = self.given_scale or (self._takes_dim_files and columns == self.format.columns)
        if scale and not exempt and too_dim(largest := largest_intensity(values), scale):
            raise InputError(
                f"The intensities in {source} reach only {largest:g} of {scale:g}: set --intensity_scale "
                "to the sensor's largest."
            )
        return points

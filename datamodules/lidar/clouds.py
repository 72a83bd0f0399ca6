"""PCD, PLY and LAS files, whose points have named fields."""

import importlib
import io
import re
from collections.abc import Mapping
from pathlib import Path
from types import ModuleType
from typing import BinaryIO

import numpy as np

from heads._support.errors import InputError, some

MAX_POINTS = 20_000_000
MAX_RANGE = 1000
LAS_SUFFIXES = (".las", ".laz")
SUFFIXES = (".pcd", ".ply", *LAS_SUFFIXES)
USUAL_NAMES = {
    "intensity": ("intensity", "intensities", "i", "reflectance", "reflectivity", "remission"),
    "label": (
        "label", "labels", "label_id", "class", "class_id", "classification", "category",
        "semantic", "semantics", "semantic_label", "semantic_id", "objtag",
    ),
}  # fmt: skip
_HEADER_BYTES = 2**16


def is_cloud(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES


def check_size(source: object, points: int) -> None:
    if points > MAX_POINTS:
        raise InputError(f"{source} has {points:,} points; the limit is {MAX_POINTS:,}. Split it up.")


class Cloud:
    """Points with one array per field. Letter case and CloudCompare's ``scalar_`` prefix do not count."""

    def __init__(self, source: object, fields: Mapping[str, np.ndarray]) -> None:
        self.source, self.fields = source, {_plain(name): values for name, values in fields.items()}
        if not {"x", "y", "z"} <= self.fields.keys():
            raise InputError(f"{source} has no fields x, y and z. {self._listed()}")

    @classmethod
    def read(cls, path: Path) -> "Cloud":
        kind = path.suffix[1:].upper()
        try:
            with path.open("rb") as file:
                count, fields = {"PCD": _read_pcd, "PLY": _read_ply}.get(kind, _read_las)(file)
            if short := [len(values) for values in fields.values() if len(values) != count]:
                raise ValueError(f"its header promises {count:,} points, and it holds {short[0]:,}")
        except InputError:
            raise
        except OSError as error:
            raise InputError(f"Cannot read {path}: {error.strerror}.") from error
        except Exception as error:  # The libraries raise whatever a broken file happens to cause.
            raise InputError(
                f"{path} cannot be read as {kind}: {' '.join(str(error).split()):.200}.\n"
                "It is cut short or in another format. Export it again."
            ) from error
        return cls(path, fields)

    def points(self, intensity_field: str | None, with_intensity: bool) -> np.ndarray:
        """x, y, z and, if it is wanted and present, the intensity."""
        intensity = self._find("intensity", intensity_field) if with_intensity else None
        columns = [self.fields[axis] for axis in "xyz"] + ([] if intensity is None else [intensity])
        return np.stack(columns, axis=1, dtype=np.float32)

    def labels(self, field: str | None) -> np.ndarray:
        """Each point's label id. NaN, which is how CloudCompare leaves a point unlabelled, becomes -1."""
        remedy = f"{self._listed()}\nName the one that holds the labels with --data.label_field."
        if (values := self._find("label", field)) is None:
            raise InputError(f"{self.source} has no label field. {remedy}")
        values = np.where(np.isnan(values), -1.0, values)
        if (odd := values[(values != values.round()) | (np.abs(values) > 2**32)]).size:
            raise InputError(f"{self.source} has the label {odd[0]:g}, which is no whole number. {remedy}")
        return values.astype(np.int64)

    def has(self, role: str, field: str | None) -> bool:
        return any(name in self.fields for name in ([_plain(field)] if field else USUAL_NAMES[role]))

    def _find(self, role: str, field: str | None) -> np.ndarray | None:
        """The field that the user named, or else the only one with a usual name for ``role``."""
        if field is not None:
            if _plain(field) not in self.fields:
                raise InputError(
                    f"{self.source} has no field {field!r}, which data.{role}_field names. {self._listed()}"
                )
            return self.fields[_plain(field)]
        found = [name for name in USUAL_NAMES[role] if name in self.fields]
        # Ouster's sensors write a reflectivity beside the intensity.
        if len(found) > 1 and found[0] != "intensity":
            raise InputError(
                f"{self.source} has several fields that may hold the {role}: {', '.join(found)}.\n"
                f"Choose one with --data.{role}_field."
            )
        return self.fields[found[0]] if found else None

    def _listed(self) -> str:
        return f"Its fields are {some(self.fields, 16)}."


def _plain(name: str) -> str:
    return name.lower().removeprefix("scalar_")


def _read_pcd(file: BinaryIO) -> tuple[int, dict[str, np.ndarray]]:
    pypcd4 = _library("pypcd4")
    # pypcd4 takes only version 0.7, which added nothing but the optional VIEWPOINT.
    text = re.sub(rb"(?m)^VERSION +0?\.[56]", b"VERSION 0.7", _header(file, b"DATA"))
    header = pypcd4.MetaData.parse_header(text.decode().splitlines())
    check_size(file.name, header.points)
    if header.data == "ascii" and header.points:  # pypcd4 allows only single spaces between values.
        points = np.loadtxt(file, header.build_dtype(), ndmin=1)
    else:
        points = pypcd4.PointCloud.from_fileobj(io.BytesIO(text + file.read())).pc_data
    # pypcd4 renames the padding fields, `_`, to random names that start with #.
    return header.points, {name: points[name] for name in points.dtype.names or () if name[0] != "#"}


def _read_ply(file: BinaryIO) -> tuple[int, dict[str, np.ndarray]]:
    ply = _library("trimesh.exchange.ply")
    # trimesh fails on PCL's `element face 0`, which has no properties, and on comments that are not UTF-8.
    skipped = rb"(?m)^(comment.*|obj_info.*|element (?!vertex)\w+ 0\s*(?=\nelement|\nend_header))\n"
    header = re.sub(skipped, b"", _header(file, b"end_header"))
    header = re.sub(rb"(?m)^property +\w+ +[XYZ]\s*$", lambda line: line[0].lower(), header)
    if not (declared := re.search(rb"element vertex +(\d+)", header)):
        raise ValueError("it has no vertices")
    # trimesh would skip such a property, and give its values to the next one.
    if spaced := re.search(rb"(?m)^property +(?!list)\w+ +(\S+ +\S.*)", header):
        raise ValueError(f"the property name {spaced[1].strip().decode()!r} holds a space")
    check_size(file.name, count := int(declared[1]))
    loaded = ply.load_ply(io.BytesIO(header + file.read()), fix_texture=False, skip_materials=True)
    vertices = loaded["metadata"]["_ply_raw"]["vertex"]
    names = [name for name, kind in vertices["properties"].items() if "," not in kind]  # No lists.
    return count, {name: np.asarray(vertices["data"][name] if count else [], float).ravel() for name in names}


def _read_las(file: BinaryIO) -> tuple[int, dict[str, np.ndarray]]:
    with _library("laspy").open(file, closefd=False) as reader:
        check_size(file.name, count := reader.header.point_count)
        points = reader.read()
    places = points.xyz
    if np.abs(places).max(initial=0) > MAX_RANGE:  # On a map, and too large for float32 to keep centimetres.
        middle = (places.min(0) + places.max(0)) / 2
        places = places - [*middle[:2], np.quantile(places[:, 2], 0.01)]
    # X, Y and Z are whole numbers that are still to be scaled.
    names = [name for name in points.point_format.dimension_names if name not in ("X", "Y", "Z")]
    return count, {name: np.asarray(points[name]) for name in names} | dict(zip("xyz", places.T, strict=True))


def _header(file: BinaryIO, last_word: bytes) -> bytes:
    """The lines up to the one that starts with ``last_word``. The file is left just after it."""
    start = file.read(_HEADER_BYTES)
    if not (last := re.search(rb"(?m)^" + last_word + rb".*\n?", start)):
        raise ValueError(f"its header has no {last_word.decode()} line")
    return start[: file.seek(last.end())]


def _library(name: str) -> ModuleType:
    try:
        return importlib.import_module(name)
    except ImportError as error:
        raise InputError(
            f"Reading this scan needs the extra `scans`, and {name.partition('.')[0]} is missing.\n"
            "Install it with: pip install 'horolab[scans]'"
        ) from error

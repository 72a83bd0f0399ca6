"""nuScenes-lidarseg (Caesar et al., 2020; Fong et al., 2022), read from its own tables."""

import hashlib
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

from datamodules.cache import cached
from datamodules.known_classes import NUSCENES
from datamodules.layouts import recognise, register
from datamodules.lidar.scans import Scan, ScanFormat, ScanLayout, ScanOptions
from heads._support.atomic import write
from heads._support.errors import InputError

CLASSES = tuple(NUSCENES)
CATEGORIES = {
    "noise": None,
    "animal": None,
    "human.pedestrian.adult": "pedestrian",
    "human.pedestrian.child": "pedestrian",
    "human.pedestrian.construction_worker": "pedestrian",
    "human.pedestrian.personal_mobility": None,
    "human.pedestrian.police_officer": "pedestrian",
    "human.pedestrian.stroller": None,
    "human.pedestrian.wheelchair": None,
    "movable_object.barrier": "barrier",
    "movable_object.debris": None,
    "movable_object.pushable_pullable": None,
    "movable_object.trafficcone": "traffic_cone",
    "static_object.bicycle_rack": None,
    "vehicle.bicycle": "bicycle",
    "vehicle.bus.bendy": "bus",
    "vehicle.bus.rigid": "bus",
    "vehicle.car": "car",
    "vehicle.construction": "construction_vehicle",
    "vehicle.emergency.ambulance": None,
    "vehicle.emergency.police": None,
    "vehicle.motorcycle": "motorcycle",
    "vehicle.trailer": "trailer",
    "vehicle.truck": "truck",
    "flat.driveable_surface": "driveable_surface",
    "flat.other": "other_flat",
    "flat.sidewalk": "sidewalk",
    "flat.terrain": "terrain",
    "static.manmade": "manmade",
    "static.other": None,
    "static.vegetation": "vegetation",
    "vehicle.ego": None,
}
# The official validation scenes, as ranges with both ends included. All other scenes are for training.
_VALIDATION = {
    "v1.0-trainval": (
        (3, 3), (12, 18), (35, 36), (38, 39), (92, 110), (221, 221), (268, 278), (329, 332), (344, 346),
        (519, 524), (552, 565), (625, 627), (629, 630), (632, 638), (770, 771), (775, 775), (777, 778),
        (780, 784), (794, 800), (802, 802), (904, 917), (919, 931), (962, 963), (966, 969), (971, 972),
        (1059, 1073),
    ),
    "v1.0-mini": ((103, 103), (916, 916)),
}  # fmt: skip
_TEST = "v1.0-test"
_INDEXED = ("sensor", "calibrated_sensor", "scene", "sample", "sample_data")
_GET_LIDARSEG = "Download nuScenes-lidarseg and extract it into the same folder, after the main download."
LONGEST_ROW = 2**20
"""Characters. A row of the release has about 500."""
_BEFORE_FIRST, _BEFORE_NEXT = re.compile(r"\s*\[\s*(?=[^\s\]])"), re.compile(r"\s*,\s*")


@register("nuscenes")
class NuScenes(ScanLayout):
    """The official tree. ``version`` holds ``train`` and ``val``, and ``test`` is always ``v1.0-test``."""

    title, command, marks = "nuScenes", "`make nuscenes`", ("samples/", "lidarseg/")
    hierarchy, draws_validation, in_scenes = "nuscenes", False, True
    validation_source = "the official validation scenes"
    rare_objects = tuple(name for name in CLASSES[:10] if name not in ("car", "truck"))
    format = ScanFormat("nuScenes", 5, 255.0, "u1", "_lidarseg.bin", {c: n for n, c in enumerate(CLASSES, 1)})

    def __init__(self, root: Path, version: str | None = None) -> None:
        present = [name for name in (*_VALIDATION, _TEST) if (root / name).is_dir()]
        if not present:
            hint = "Choose another DATASET (--data.dataset), such as semantickitti or folder."
            if root.name in (*_VALIDATION, _TEST) and (root / "scene.json").exists():
                hint = f"Give the folder above it, {root.parent}."
            elif inner := next(root.glob("*/v1.0-*/scene.json"), None):
                hint = f"Give {inner.parents[1]}."
            elif (other := recognise(root)) and other is not type(self):
                hint = f"It looks like {other.title}: use {other.command}."
            raise InputError(
                f"{root} is not a nuScenes folder: it has no v1.0-trainval, v1.0-mini or v1.0-test.\n{hint}"
            )
        self.root, self.version = root, version or present[0]
        self._scene_of: dict[str, str] = {}

    def scans(self, split: str) -> list[Scan]:
        tables = self.root / (_TEST if split == "test" else self.version)
        if not tables.is_dir():
            raise InputError(f"{tables} is missing. Extract that version's metadata into {self.root}.")
        if split == "test":
            return [Scan(token, self.root / file) for _, token, file in _key_frames(tables)]
        if self.version == _TEST:
            raise InputError(
                f"{tables} has no labels, so it has no {split} split.\n"
                "Add v1.0-trainval or v1.0-mini, or predict with --data.test_split test."
            )
        if not (tables / "lidarseg.json").exists():
            raise InputError(f"{tables / 'lidarseg.json'} is missing: no point has a label.\n{_GET_LIDARSEG}")
        with table(tables, "lidarseg") as rows:
            labels = {row["sample_data_token"]: self.root / row["filename"] for row in rows}
        held_out = {f"scene-{n:04}" for low, high in _VALIDATION[self.version] for n in range(low, high + 1)}
        frames = [frame for frame in _key_frames(tables) if (frame[0] in held_out) == (split == "val")]
        if lacking := [file for _, token, file in frames if token not in labels]:
            raise InputError(f"{tables / 'lidarseg.json'} lists no labels for {lacking[0]}.\n{_GET_LIDARSEG}")
        self._scene_of |= {token: scene for scene, token, _ in frames}
        return [Scan(token, self.root / file, labels[token]) for _, token, file in frames]

    def grouped_as(self, scan: Scan) -> str:
        return f"{self._scene_of[scan.name]}/{scan.path.name}"

    def choose_classes(self, options: ScanOptions) -> None:
        if options.class_list is not None:
            raise InputError(
                "data.class_list is given, but the classes of nuScenes cannot be changed.\n"
                "Leave it out, or keep your scans as DATASET=folder or DATASET=semantickitti does."
            )

    def class_of_id(self) -> dict[int, str | None]:
        path = self.root / self.version / "category.json"
        if not path.with_name("lidarseg.json").exists():  # The test split needs no labels.
            return {}
        with table(path.parent, "category") as rows:
            names = {row.get("index"): row["name"] for row in rows}
        if None in names:
            raise InputError(f"{path} has no label indices: it is not lidarseg's version.\n{_GET_LIDARSEG}")
        if others := [name for name in names.values() if name not in CATEGORIES]:
            raise InputError(f"{path} has categories that lidarseg does not: {others}.\n{_GET_LIDARSEG}")
        return {index: CATEGORIES[name] for index, name in names.items()}

    def prediction_path(self, scan: Scan, split: str, folder: Path) -> Path:
        return folder / "lidarseg" / self._official_name(split) / f"{scan.name}{self.format.label_suffix}"

    def finish_predictions(self, split: str, folder: Path) -> None:
        used = {f"use_{kind}": kind == "lidar" for kind in ("camera", "lidar", "radar", "map", "external")}
        path = folder / self._official_name(split) / "submission.json"
        write(path, json.dumps({"meta": used}, indent=2))

    def _official_name(self, split: str) -> str:
        return f"mini_{split}" if self.version == "v1.0-mini" and split != "test" else split


def _key_frames(tables: Path) -> list[list[str]]:
    """The scene, token and file of each LiDAR key frame. The tables are parsed once, until they change."""
    stats = [_table_path(tables, name).stat() for name in _INDEXED]
    state = repr([str(tables.resolve()), *((stat.st_size, stat.st_mtime_ns) for stat in stats)])
    folder = cached(
        f"nuscenes-index-{hashlib.sha256(state.encode()).hexdigest()[:16]}",
        lambda folder: _write_index(tables, folder / "key_frames.json"),
    )
    return json.loads((folder / "key_frames.json").read_text())


def _write_index(tables: Path, path: Path) -> None:
    with table(tables, "sensor") as rows:
        lidars = {row["token"] for row in rows if row["channel"] == "LIDAR_TOP"}
    with table(tables, "calibrated_sensor") as rows:
        mounts = {row["token"] for row in rows if row["sensor_token"] in lidars}
    with table(tables, "scene") as rows:
        scenes = {row["token"]: row["name"] for row in rows}
    with table(tables, "sample") as rows:
        scene_of = {row["token"]: scenes[row["scene_token"]] for row in rows}
    with table(tables, "sample_data") as rows:
        frames = sorted(
            (scene_of[row["sample_token"]], row["timestamp"], row["token"], row["filename"])
            for row in rows
            if row["is_key_frame"] and row["calibrated_sensor_token"] in mounts
        )
    path.write_text(json.dumps([(scene, token, file) for scene, _, token, file in frames]))


def _table_path(tables: Path, name: str) -> Path:
    path = tables / f"{name}.json"
    if not path.is_file():
        raise InputError(f"{path} is missing. Extract the metadata of {tables.name} into {tables.parent}.")
    return path


@contextmanager
def table(tables: Path, name: str) -> Iterator[Iterator[Any]]:
    """A table's rows, one at a time: the largest has 2.6 million in 1.3 GB.

    A row that lacks what the ``with`` block reads is reported with the table's path.
    """
    path = _table_path(tables, name)
    try:
        with path.open(encoding="utf-8-sig") as file:
            yield _rows(file)
    except (json.JSONDecodeError, UnicodeDecodeError, RecursionError):
        raise InputError(
            f"{path} is cut short, or is not a JSON table in UTF-8.\nExtract it again."
        ) from None
    except (AttributeError, KeyError, TypeError) as error:
        problem = f"the field or token {error} is missing" if isinstance(error, KeyError) else error
        raise InputError(
            f"{path} is not a nuScenes table of {tables.name}: {problem}.\nExtract it again."
        ) from None


def _rows(file: TextIO) -> Iterator[Any]:
    """The items of a JSON list. Not ijson, whose memory grows with the square of a bad file's nesting."""
    decode, text, at, separator = json.JSONDecoder().raw_decode, "", 0, _BEFORE_FIRST
    while True:
        if len(text) - at < LONGEST_ROW and (more := file.read(4 * LONGEST_ROW)):
            text, at = text[at:] + more, 0
        if not (found := separator.match(text, at)):
            break
        (row, at), separator = decode(text, found.end()), _BEFORE_NEXT
        yield row
    if "".join(text[at:].split()) != ("[]" if separator is _BEFORE_FIRST else "]"):
        raise json.JSONDecodeError("Expecting the end of a list", text, at)

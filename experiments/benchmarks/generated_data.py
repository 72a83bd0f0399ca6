"""Generated files and trees with the sizes of real datasets, so that no benchmark needs a download."""

import json
import shutil
import time
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from datamodules.cache import cached
from datamodules.images.masks.cityscapes import IMAGE, MASK
from datamodules.lidar.nuscenes import NuScenes
from datamodules.samples import scans, scenes
from heads import Hierarchy

PHOTO, FRAME, AZIMUTHS = (500, 375), (2048, 1024), 1084
"""The sizes of ImageNet's commonest images, of Cityscapes' frames and of nuScenes' scans."""
RANKS = {"kingdom": 3, "phylum": 13, "class": 51, "order": 273, "family": 1_103, "genus": 4_884}
SPECIES = 10_000
"""iNaturalist 2021."""
SAMPLES, FRAMES_A_SAMPLE, SAMPLES_A_SCENE = 34_149, 77, 40
"""nuScenes' v1.0-trainval."""


def paper_data(recipe: str) -> dict[str, Any]:
    """The options that give a ``paper`` recipe its data. CIFAR's part goes to the built-in sample."""
    root = cached("benchmark-data-1", _write_paper_data)
    options: dict[str, dict[str, Any]] = {
        "pretrain/paper": {"data.root": root / "photos", "data.dataset": "folder"},
        "cityscapes/paper": {"data.root": root / "frames", "model.pretrained": False},
        "nuscenes/paper": {"data.root": root / "scans"},
    }
    return {**options.get(recipe, {}), "data.epoch_size": 2**17}


def _write_paper_data(root: Path) -> None:
    picture, mask = map(Image.fromarray, scenes.scene("benchmark"))

    def enlarged(size: tuple[int, int]) -> Image.Image:
        """With a camera's grain, so that it takes as long to decode as a photo."""
        pixels = np.asarray(picture.resize(size)) + np.random.default_rng(0).normal(0, 4, (*size[::-1], 3))
        return Image.fromarray(pixels.clip(0, 255).astype(np.uint8))

    for folder, image, ending in (
        *((f"photos/{{}}/{label}", enlarged(PHOTO), ".jpg") for label in "ab"),
        ("frames/leftImg8bit/{}/generated", enlarged(FRAME), IMAGE),
        ("frames/gtFine/{}/generated", mask.resize(FRAME, Image.Resampling.NEAREST), MASK),
    ):
        image.save(first := root / f"first{ending}", quality=90)
        for split in ("train", "val"):
            (place := root / folder.format(split)).mkdir(parents=True)
            for number in range(8):
                shutil.copy(first, place / f"generated_000000_{number:06d}{ending}")
    scans.write(root / "scans", scans_per_scene=1, azimuths=AZIMUTHS)


def decimal_tree(count: int) -> Hierarchy:
    """Classes named by number, grouped by their leading digits."""
    nested: dict = {}
    for label in range(count):
        name, group = str(label).zfill(len(str(count - 1))), nested
        for digits in range(1, len(name) + 1):
            group = group.setdefault(name[:digits], {})
    return Hierarchy.from_nested(nested)


def taxonomy(share: float) -> Hierarchy:
    """A random tree with that share of each of iNaturalist's seven ranks. Every group has a class."""
    rng = np.random.default_rng(0)
    sizes = {rank: max(round(size * share), 2) for rank, size in (RANKS | {"species": SPECIES}).items()}
    nested: dict = {}
    above = [nested]
    for rank, size in sizes.items():
        parents = np.sort([*range(len(above)), *rng.integers(len(above), size=size - len(above))])
        above = [above[parent].setdefault(f"{rank} {n:04}", {}) for n, parent in enumerate(parents)]
    return Hierarchy.from_nested(nested)


def write_species(folder: Path, tree: Hierarchy) -> None:
    """A ``taxonomy`` as tree.csv, and in data/ one training and two validation images of each class."""
    rng = np.random.default_rng(0)
    lines = (",".join(tree.names[node] for node in tree.path(leaf)[1:]) for leaf in range(len(tree.classes)))
    (folder / "tree.csv").write_text("\n".join([",".join([*RANKS, "species"]), *lines]))
    for name in tree.classes:
        for number, split in enumerate(("train", "val", "val")):
            (place := folder / "data" / split / name).mkdir(parents=True, exist_ok=True)
            Image.fromarray(rng.integers(256, size=(8, 8, 3), dtype=np.uint8)).save(place / f"{number}.png")


def write_masks(root: Path, side: int, classes: int = 19) -> Path:
    """A mask folder with one small training image, and a validation image with that ``side``."""
    blocks = np.random.default_rng(0).integers(classes, size=(64, 64), dtype=np.uint8)
    for split, size in {"train": (64, 64), "val": (side, side)}.items():
        for kind, picture in {"masks": blocks, "images": np.dstack([blocks * 13] * 3)}.items():
            (folder := root / kind / split).mkdir(parents=True)
            Image.fromarray(picture).resize(size, Image.Resampling.NEAREST).save(folder / "scene.png")
    (root / "classes.txt").write_text("\n".join(f"class{n}" for n in range(classes)))
    return root


def write_nuscenes_tables(root: Path, share: float) -> None:
    """That share of the rows and of the bytes of v1.0-trainval, without the scans."""
    tokens = [f"{n:032x}" for n in range(round(share * SAMPLES))]
    firsts = tokens[::SAMPLES_A_SCENE]
    small: dict[str, list[dict[str, Any]]] = {
        "sensor": [{"token": "lidar", "channel": "LIDAR_TOP"}],
        "calibrated_sensor": [{"token": tokens[0], "sensor_token": "lidar"}],
        "scene": [{"token": token, "name": f"scene-{n:04}"} for n, token in enumerate(firsts)],
        "sample": [{"token": t, "scene_token": firsts[n // SAMPLES_A_SCENE]} for n, t in enumerate(tokens)],
        "lidarseg": [{"sample_data_token": t, "filename": f"lidarseg/{t}_lidarseg.bin"} for t in tokens],
    }
    (tables := root / "v1.0-trainval").mkdir()
    for name, table in small.items():
        (tables / f"{name}.json").write_text(json.dumps(table, indent=0))
    key_frame = dict.fromkeys(("token", "sample_token", "ego_pose_token", "prev", "next"), "TOKEN") | {
        "calibrated_sensor_token": tokens[0],
        "timestamp": 1531883530449377,
        "fileformat": "pcd",
        "is_key_frame": True,
        "height": 0,
        "width": 0,
        "filename": "samples/LIDAR_TOP/n015-2018-07-18-11-07-57+0800__LIDAR_TOP__1531883530449377.pcd.bin",
    }
    frames = [key_frame, *[key_frame | {"is_key_frame": False}] * (FRAMES_A_SAMPLE - 1)]
    text = json.dumps(frames, indent=0)[1:-1]
    with (tables / "sample_data.json").open("w") as file:
        file.writelines(("," if n else "[") + text.replace("TOKEN", t) for n, t in enumerate(tokens))
        file.write("]")


def index_nuscenes_tables(root: Path) -> float:
    """The seconds that it takes. It is here so that its process loads no model, which would add memory."""
    start = time.process_time()
    NuScenes(root).scans("train")
    return time.process_time() - start

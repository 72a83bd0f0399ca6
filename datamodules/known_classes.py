"""The classes of the public datasets, and the colours in which any classes are shown."""

import itertools
from collections.abc import Sequence

import numpy as np

_CITYSCAPES = {
    "road": (7, (128, 64, 128)),
    "sidewalk": (8, (244, 35, 232)),
    "building": (11, (70, 70, 70)),
    "wall": (12, (102, 102, 156)),
    "fence": (13, (190, 153, 153)),
    "pole": (17, (153, 153, 153)),
    "traffic light": (19, (250, 170, 30)),
    "traffic sign": (20, (220, 220, 0)),
    "vegetation": (21, (107, 142, 35)),
    "terrain": (22, (152, 251, 152)),
    "sky": (23, (70, 130, 180)),
    "person": (24, (220, 20, 60)),
    "rider": (25, (255, 0, 0)),
    "car": (26, (0, 0, 142)),
    "truck": (27, (0, 0, 70)),
    "bus": (28, (0, 60, 100)),
    "train": (31, (0, 80, 100)),
    "motorcycle": (32, (0, 0, 230)),
    "bicycle": (33, (119, 11, 32)),
}
"""The label id and the colour of each training class, in the order of the training ids."""
CITYSCAPES_IDS = {name: label_id for name, (label_id, _) in _CITYSCAPES.items()}
CITYSCAPES = {name: colour for name, (_, colour) in _CITYSCAPES.items()}
CAMVID = {
    "sky": (128, 128, 128), "building": (128, 0, 0), "pole": (192, 192, 128), "road": (128, 64, 128),
    "pavement": (0, 0, 192), "tree": (128, 128, 0), "sign": (192, 128, 128), "fence": (64, 64, 128),
    "car": (64, 0, 128), "pedestrian": (64, 64, 0), "bicyclist": (0, 128, 192),
}  # fmt: skip
NUSCENES = {
    "barrier": (112, 128, 144), "bicycle": (220, 20, 60), "bus": (255, 127, 80), "car": (255, 158, 0),
    "construction_vehicle": (233, 150, 70), "motorcycle": (255, 61, 99), "pedestrian": (0, 0, 230),
    "traffic_cone": (47, 79, 79), "trailer": (255, 140, 0), "truck": (255, 99, 71),
    "driveable_surface": (0, 207, 191), "other_flat": (175, 0, 75), "sidewalk": (75, 0, 75),
    "terrain": (112, 180, 60), "manmade": (222, 184, 135), "vegetation": (0, 175, 0),
}  # fmt: skip
SEMANTICKITTI = {
    "car": (100, 150, 245), "bicycle": (100, 230, 245), "motorcycle": (30, 60, 150), "truck": (80, 30, 180),
    "other-vehicle": (0, 0, 255), "person": (255, 30, 30), "bicyclist": (255, 40, 200),
    "motorcyclist": (150, 30, 90), "road": (255, 0, 255), "parking": (255, 150, 255), "sidewalk": (75, 0, 75),
    "other-ground": (175, 0, 75), "building": (255, 200, 0), "fence": (255, 120, 50),
    "vegetation": (0, 175, 0), "trunk": (135, 60, 0), "terrain": (150, 240, 80), "pole": (255, 240, 150),
    "traffic-sign": (255, 0, 0),
}  # fmt: skip


def official_colours(classes: Sequence[str]) -> list[list[int]] | None:
    """The palette of the public dataset that has just these classes, in their order."""
    for palette in (CITYSCAPES, CAMVID, NUSCENES, SEMANTICKITTI):
        if palette.keys() == set(classes):
            return [list(palette[name]) for name in classes]
    return None


def class_colours(classes: Sequence[str], own: Sequence[Sequence[int]] = ()) -> np.ndarray:
    """RGB colours (K, 3), uint8: a public dataset's own for its classes, and distinct ones for any others.

    Each other class takes the colour farthest from those taken, and from black and white.

    Args:
        own: The colours of the first classes, where a dataset has its own.
    """
    levels = np.linspace(32, 240, max(6, round(len(classes) ** (1 / 3)) + 2)).round()
    candidates = np.array(list(itertools.product(levels, repeat=3)))
    colours: dict[str, Sequence[int]] = {name: CITYSCAPES[name] for name in classes if name in CITYSCAPES}
    colours |= zip(classes, own or official_colours(classes) or (), strict=False)
    taken = np.array([(0, 0, 0), (255, 255, 255), *colours.values()])
    room = np.linalg.norm(candidates[:, None] - taken, axis=-1).min(1)
    for name in classes:
        if name not in colours:
            colours[name] = candidates[room.argmax()]
            room = np.minimum(room, np.linalg.norm(candidates - colours[name], axis=-1))
    return np.array([colours[name] for name in classes], np.uint8).reshape(-1, 3)

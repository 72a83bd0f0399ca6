"""Generated street scenes in Cityscapes' layout and label ids. They are drawings, not Cityscapes."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from random import Random

import numpy as np
from PIL import Image

from datamodules.cache import cached
from datamodules.known_classes import CITYSCAPES_IDS as ID
from datamodules.samples import props
from datamodules.samples.canvas import EYE_HEIGHT, SKY, Canvas, Plane
from datamodules.samples.props import pick, shade

VERSION = 1
"""Part of the cached folder's name: raise it whenever the scenes change."""
SIZE = (256, 128)
COUNTS = {"train": 200, "val": 40, "test": 8}
NOTICE = (
    f"Built-in sample: {COUNTS['train']} training and {COUNTS['val']} validation scenes that are generated, "
    "not Cityscapes. DATA=/path (--data.root) points at real data."
)
EGO_VEHICLE = 1
NEAR, FAR = 1.5, 400.0
SKIES = [
    ((84, 142, 214), (196, 220, 238)),
    ((146, 158, 174), (214, 216, 218)),
    ((108, 128, 188), (250, 206, 164)),
]

Painting = tuple[float, Callable[[], None]]
"""How far away a thing is, and the call that paints it."""


def folder() -> Path:
    """The sample's root, which is written into the cache on first use."""
    return cached(f"street-scenes-{VERSION}", _write)


def scene(seed: str) -> tuple[np.ndarray, np.ndarray]:
    """A picture (H, W, 3) and its label ids (H, W)."""
    random = Random(seed)
    zenith, haze = random.choice(SKIES)
    vanishing_point = (SIZE[0] * random.uniform(0.38, 0.62), SIZE[1] * random.uniform(0.48, 0.58))
    canvas = Canvas(SIZE, vanishing_point, SIZE[0] * random.uniform(0.6, 0.72), haze)
    kerbs = {side: side * random.uniform(2.8, 4.2) for side in (-1, 1)}
    crossing = random.uniform(15, 21)
    _sky(canvas, random, zenith)
    _ground(canvas, random, kerbs, crossing)
    things = _traffic(canvas, random, kerbs, crossing)
    for side, kerb in kerbs.items():
        things += _roadside(canvas, random, side, kerb, crossing)
    for _, paint in sorted(things, key=lambda thing: -thing[0]):
        paint()
    bonnet = Plane(canvas, (0, 0, 1), across=(3, 0, 0))
    edge = EYE_HEIGHT - (0.96 * SIZE[1] - vanishing_point[1]) / canvas.focal_length
    bonnet.disc(0, edge - 0.5, 0.5, props.TYRE, EGO_VEHICLE)

    picture, mask = canvas.finish()
    noise = np.random.default_rng(random.getrandbits(64))
    light = noise.uniform(0.85, 1.1) * noise.uniform(0.95, 1.05, 3)
    grain = noise.normal(0, 3, mask.shape) * np.where(
        np.isin(mask, (ID["terrain"], ID["vegetation"])), 2.5, 1
    )
    return (picture * light + grain[..., None]).clip(0, 255).astype(np.uint8), mask


def _write(root: Path) -> None:
    for split, count in COUNTS.items():
        images, masks = (root / package / split / "generated" for package in ("leftImg8bit", "gtFine"))
        images.mkdir(parents=True)
        masks.mkdir(parents=True)
        for number in range(count):
            picture, mask = scene(f"{split} {number}")
            frame = f"generated_{list(COUNTS).index(split):06d}_{number:06d}"
            Image.fromarray(picture).save(images / f"{frame}_leftImg8bit.png", compress_level=1)
            if split != "test":
                Image.fromarray(mask).save(masks / f"{frame}_gtFine_labelIds.png")


def _sky(canvas: Canvas, random: Random, zenith: tuple[int, int, int]) -> None:
    sky = Plane(canvas, (0, 0, SKY), across=(SKY, 0, 0), up=(0, SKY, 0))
    for band in range(24):
        colour = [low + (high - low) * band / 23 for low, high in zip(canvas.haze, zenith, strict=True)]
        sky.box(-2, band / 48 - 0.02, 2, 1, colour, ID["sky"])
    clouds = Plane(canvas, (0, 0, SKY), across=(2.5 * SKY, 0, 0), up=(0, SKY, 0))
    for _ in range(4):
        a, u = random.uniform(-0.3, 0.3), random.uniform(0.15, 0.4)
        for puff in range(3):
            clouds.disc(a + 0.02 * puff, u + 0.012 * (puff % 2), 0.02, shade(canvas.haze, 1.08))


def _ground(canvas: Canvas, random: Random, kerbs: dict[int, float], crossing: float) -> None:
    ground = Plane(canvas, (0, 0, 0), up=(0, 0, 1))
    tone = random.uniform(78, 124)
    asphalt, paving = (tone, tone, tone + 6), shade((1.04, 1, 0.95), random.uniform(116, 176))
    ground.box(-FAR, NEAR, FAR, FAR, shade(pick(random, props.GREENS), 1.15), ID["terrain"])
    for side, kerb in kerbs.items():
        ground.box(kerb, NEAR, kerb + 2 * side, FAR, paving, ID["sidewalk"])
        ground.box(kerb, NEAR, kerb + 0.18 * side, FAR, shade(paving, 1.2))
        for joint in range(3, 15):
            ground.box(kerb, joint, kerb + 2 * side, joint + 0.06, shade(paving, 0.8))
    ground.box(kerbs[-1], NEAR, kerbs[1], FAR, asphalt, ID["road"])
    middle = (kerbs[-1] + kerbs[1]) / 2
    for dash in np.arange(random.uniform(2, 5), 60, 4):
        ground.box(middle - 0.07, dash, middle + 0.07, dash + 2, props.WHITE)
    ground.box(-60, crossing - 3, 60, crossing + 3, asphalt, ID["road"])


def _roadside(canvas: Canvas, random: Random, side: int, kerb: float, crossing: float) -> list[Painting]:
    """Blocks before and after the crossing, each a building or a garden, and what is on the pavement."""
    things: list[Painting] = []
    blocks = [(3.0, crossing - 7)] + [(crossing + 4 + 12 * block, 12.0) for block in range(4)]
    for start, length in blocks:
        line = kerb + side * random.uniform(2, 3.2)
        along = Plane(canvas, (line, 0, start), across=(0, 0, 1))
        front = Plane(canvas, (line, 0, start), across=(side, 0, 0))
        behind = start + length
        if random.random() < (0.3 if start < crossing else 0.7):
            height, colour = random.uniform(6, 14), pick(random, props.MASONRY)
            things.append((behind, partial(props.facade, along, random, length, height, shade(colour, 0.82))))
            if start > crossing:
                things.append((start, partial(props.facade, front, random, 14, height, colour)))
            continue
        if barrier := random.choice([props.wall, props.fence, None]):
            things.append((behind, partial(barrier, along, random, length)))
            if start > crossing:
                things.append((start, partial(barrier, front, random, 14)))
        for _ in range(2):
            place = (line + side * random.uniform(1.5, 6), 0, start + random.uniform(0.5, 1) * length)
            things.append((behind + place[2] / 100, partial(props.tree, Plane(canvas, place), random)))
    furniture = [props.traffic_light, props.traffic_sign, props.street_lamp]
    for prop in [*random.sample(furniture, random.randint(1, 2)), *[props.person] * random.randint(0, 2)]:
        inset = random.uniform(0.6, 1.5) if prop is props.person else 0.3
        distance = random.uniform(7, crossing - 4.5)
        plane = Plane(canvas, (kerb + side * inset, 0, distance), across=(-side, 0, 0))
        things.append((distance, partial(prop, plane, random)))
    return things


def _traffic(canvas: Canvas, random: Random, kerbs: dict[int, float], crossing: float) -> list[Painting]:
    def place(prop: Callable[[Plane, Random], None], x: float, distance: float) -> Painting:
        plane = Plane(canvas, (x, 0, distance), across=(random.choice((-1, 1)), 0, 0))
        return distance, partial(prop, plane, random)

    heavy = random.choice([props.truck, props.bus, props.train, props.car])
    things = [place(heavy, random.uniform(-3, 3), crossing + random.uniform(-2, 1))]
    lanes = [0.55 * kerb for kerb in kerbs.values()]
    random.shuffle(lanes)
    if random.random() < 0.8:
        things.append(
            place(random.choice([props.bicycle, props.motorcycle]), lanes[0], random.uniform(6, 10))
        )
    if random.random() < 0.7:
        things.append(place(props.car_from_behind, lanes[1], random.uniform(6.5, 11)))
    return things

"""What stands in a generated street, each drawn on a plane whose origin is at its foot.

Classes of one category share their colours, so that shape and place must tell them apart.
"""

from random import Random

from datamodules.known_classes import CITYSCAPES_IDS as ID
from datamodules.samples.canvas import Colour, Plane

PAINTS = [
    (196, 52, 48),
    (44, 96, 172),
    (232, 230, 224),
    (236, 184, 52),
    (52, 132, 112),
    (66, 70, 82),
    (224, 116, 52),
]
MASONRY = [
    (208, 180, 146),
    (176, 104, 82),
    (222, 212, 196),
    (150, 150, 156),
    (196, 150, 112),
    (160, 172, 164),
]
GREENS = [(72, 118, 58), (98, 138, 66), (58, 102, 66), (128, 144, 70)]
SKINS = [(240, 200, 170), (204, 150, 112), (128, 86, 60)]
GLASS, TYRE, STEEL, WHITE = (62, 86, 108), (30, 30, 34), (132, 136, 142), (240, 238, 230)


def pick(random: Random, palette: list) -> Colour:
    return [max(value + random.uniform(-12, 12), 0) for value in random.choice(palette)]


def shade(colour: Colour, factor: float) -> Colour:
    return [value * factor for value in colour]


def facade(plane: Plane, random: Random, width: float, height: float, colour: Colour) -> None:
    plane.box(0, 0, width, height, colour, ID["building"])
    plane.box(0, height - 0.4, width, height, shade(colour, 0.75))
    columns = max(int(width / 2.4), 1)
    for floor in range(min(int(height / 2.8), 5)):
        for column in range(columns):
            middle, sill = (column + 0.5) * width / columns, 2.8 * floor + 0.9
            glass = (236, 208, 140) if random.random() < 0.1 else GLASS
            plane.box(middle - 0.55, sill, middle + 0.55, sill + 1.4, glass)


def wall(plane: Plane, random: Random, length: float) -> None:
    colour, courses = pick(random, MASONRY), random.randint(4, 6)
    plane.box(0, 0, length, 0.4 * courses, colour, ID["wall"])
    for course in range(1, courses + 1):
        plane.box(0, 0.4 * course - 0.06, length, 0.4 * course, shade(colour, 0.68))


def fence(plane: Plane, random: Random, length: float) -> None:
    colour, height = pick(random, MASONRY), random.uniform(1.3, 1.9)
    plane.box(0, 0, length, height, shade(pick(random, GREENS), 0.55), ID["fence"])
    for slat in range(int(length / 0.5)):
        plane.box(0.5 * slat, 0, 0.5 * slat + 0.22, height, colour)
    plane.box(0, 0.7 * height, length, 0.78 * height, colour)


def tree(plane: Plane, random: Random) -> None:
    green, height = pick(random, GREENS), random.uniform(3.2, 5)
    plane.box(-0.17, 0, 0.17, height, (92, 68, 50), ID["vegetation"])
    for tuft in range(10):
        a, u = random.uniform(-1.2, 1.2), height + random.uniform(-0.8, 1.3)
        plane.disc(a, u, 1.3 - 0.08 * tuft, shade(green, 0.7 + 0.05 * tuft), ID["vegetation"])


def traffic_light(plane: Plane, random: Random) -> None:
    plane.box(-0.11, 0, 0.11, 2.6, STEEL, ID["pole"])
    plane.box(-0.33, 2.4, 0.33, 4.0, TYRE, ID["traffic light"])
    lit = random.randrange(3)
    for lamp, colour in enumerate([(60, 220, 120), (250, 190, 40), (245, 60, 50)]):
        plane.disc(0, 2.7 + 0.5 * lamp, 0.2, colour if lamp == lit else shade(colour, 0.3))


def traffic_sign(plane: Plane, random: Random) -> None:
    plane.box(-0.11, 0, 0.11, 2.6, STEEL, ID["pole"])
    colour = pick(random, [*PAINTS[:2], PAINTS[3]])
    if random.random() < 0.6:
        plane.disc(0, 2.9, 0.62, colour, ID["traffic sign"])
        plane.box(-0.4, 2.78, 0.4, 3.02, WHITE)
    else:
        plane.shape([(-0.75, 2.4), (0.75, 2.4), (0, 3.7)], colour, ID["traffic sign"])
        plane.shape([(-0.4, 2.6), (0.4, 2.6), (0, 3.3)], WHITE)


def street_lamp(plane: Plane, random: Random) -> None:
    height = random.uniform(4.5, 5.5)
    plane.stroke([(0, 0), (0, height), (0.9, height + 0.3)], 0.24, shade(STEEL, 0.8), ID["pole"])
    plane.box(0.6, height + 0.05, 1.2, height + 0.25, WHITE, ID["pole"])


def person(plane: Plane, random: Random) -> None:
    label, stride = ID["person"], random.uniform(0.1, 0.28)
    coat, trousers = pick(random, PAINTS), shade(pick(random, PAINTS), 0.45)
    for side in (-1, 1):
        plane.stroke([(0.1 * side, 1.0), (stride * side, 0)], 0.22, trousers, label)
        plane.stroke([(0.24 * side, 1.52), (0.36 * side, 0.9)], 0.14, shade(coat, 0.8), label)
    plane.box(-0.25, 0.88, 0.25, 1.56, coat, label)
    plane.disc(0, 1.73, 0.17, pick(random, SKINS), label)


def bicycle(plane: Plane, random: Random) -> None:
    label, paint = ID["bicycle"], pick(random, PAINTS)
    for a in (-0.62, 0.62):
        plane.disc(a, 0.42, 0.44, TYRE, label)
        plane.disc(a, 0.42, 0.35, shade(STEEL, 1.2))
    frame = [(-0.62, 0.42), (-0.25, 0.95), (0.45, 0.95), (0, 0.42), (-0.62, 0.42)]
    plane.stroke(frame, 0.11, paint, label)
    plane.stroke([(0.62, 0.42), (0.4, 1.15)], 0.11, paint, label)
    _rider(plane, random)


def motorcycle(plane: Plane, random: Random) -> None:
    label = ID["motorcycle"]
    _wheels(plane, (-0.78, 0.78), 0.36, label)
    body = [(-1.1, 0.95), (-0.9, 0.6), (-0.3, 0.25), (0.4, 0.25), (0.95, 0.8), (0.6, 1.25), (0.1, 0.9)]
    plane.shape(body, pick(random, PAINTS), label)
    plane.box(-0.35, 0.28, 0.35, 0.55, shade(STEEL, 0.6))
    _rider(plane, random)


def car(plane: Plane, random: Random) -> None:
    body = [
        (-2, 0.28),
        (2, 0.28),
        (2, 0.82),
        (1.15, 0.98),
        (0.55, 1.52),
        (-1.1, 1.52),
        (-1.65, 1),
        (-2, 0.95),
    ]
    plane.shape(body, pick(random, PAINTS), ID["car"])
    plane.shape([(-1.4, 1), (-0.3, 1), (-0.3, 1.42), (-1.02, 1.42)], GLASS)
    plane.shape([(-0.18, 1), (0.95, 1), (0.5, 1.42), (-0.18, 1.42)], GLASS)
    _wheels(plane, (-1.25, 1.25), 0.36, ID["car"])


def car_from_behind(plane: Plane, random: Random) -> None:
    paint = pick(random, PAINTS)
    plane.box(-0.85, 0, 0.85, 0.3, TYRE, ID["car"])
    plane.shape(
        [(-0.92, 0.22), (0.92, 0.22), (0.92, 0.95), (0.66, 1.5), (-0.66, 1.5), (-0.92, 0.95)],
        paint,
        ID["car"],
    )
    plane.shape([(-0.74, 1), (0.74, 1), (0.57, 1.4), (-0.57, 1.4)], GLASS)
    plane.box(-0.25, 0.42, 0.25, 0.56, WHITE)
    for side in (-1, 1):
        plane.box(0.55 * side, 0.68, 0.88 * side, 0.86, (220, 40, 36))


def truck(plane: Plane, random: Random) -> None:
    label = ID["truck"]
    plane.box(-3.2, 0.5, 3, 1, shade(STEEL, 0.4), label)
    plane.box(-3.3, 1, 1.3, 3.4, pick(random, PAINTS), label)
    plane.shape([(1.45, 0.5), (3.3, 0.5), (3.3, 1.7), (2.95, 2.7), (1.45, 2.7)], pick(random, PAINTS), label)
    plane.shape([(2, 1.7), (3.1, 1.7), (2.83, 2.5), (2, 2.5)], GLASS)
    _wheels(plane, (-2.4, -1.3, 2.3), 0.5, label)


def bus(plane: Plane, random: Random) -> None:
    plane.shape([(-4.2, 0.35), (4.2, 0.35), (4.2, 2.7), (3.9, 3), (-4.2, 3)], pick(random, PAINTS), ID["bus"])
    for window in range(6):
        plane.box(-4 + 1.35 * window, 0.6 if window == 5 else 1.5, -2.8 + 1.35 * window, 2.6, GLASS)
    _wheels(plane, (-2.6, 1.9), 0.5, ID["bus"])


def train(plane: Plane, random: Random) -> None:
    label, paint = ID["train"], pick(random, PAINTS)
    plane.box(-5.7, 0, 5.7, 0.5, TYRE, label)
    plane.stroke([(0, 3.2), (0.8, 3.8), (0, 4.3)], 0.14, TYRE, label)
    plane.shape([(-6, 0.35), (6, 0.35), (6, 1.6), (5.2, 3.3), (-5.2, 3.3), (-6, 1.6)], (196, 200, 204), label)
    plane.box(-6, 0.8, 6, 1.4, paint)
    for window in range(11):
        plane.box(-5.1 + 0.95 * window, 1.8, -4.45 + 0.95 * window, 2.6, GLASS)


def _wheels(plane: Plane, places: tuple[float, ...], radius: float, label: int) -> None:
    for a in places:
        plane.disc(a, radius, radius, TYRE, label)
        plane.disc(a, radius, 0.45 * radius, STEEL)


def _rider(plane: Plane, random: Random) -> None:
    label, coat = ID["rider"], pick(random, PAINTS)
    plane.stroke([(-0.3, 1.08), (0.14, 0.88), (0, 0.42)], 0.2, shade(pick(random, PAINTS), 0.45), label)
    plane.stroke([(-0.3, 1), (0, 1.66)], 0.42, coat, label)
    plane.stroke([(0, 1.55), (0.48, 1.2)], 0.15, shade(coat, 0.8), label)
    plane.disc(0.1, 1.86, 0.2, pick(random, PAINTS), label)
    plane.disc(0.17, 1.8, 0.12, pick(random, SKINS), label)

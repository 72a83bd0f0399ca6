"""A pinhole camera that paints flat shapes into a picture and its label mask at once."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from PIL import Image, ImageDraw

Colour = Sequence[float]
Point = tuple[float, float]
Vector = tuple[float, float, float]
"""Metres to the right of the camera, above the ground, and ahead."""

OVERSAMPLING = 3
EYE_HEIGHT = 1.7
SKY = 2000.0
"""The distance of the sky, which is beyond the haze."""
CIRCLE = [(math.cos(step * math.pi / 8), math.sin(step * math.pi / 8)) for step in range(16)]


@dataclass
class Canvas:
    """Later shapes cover earlier ones. Colours fade into ``haze`` with distance."""

    size: tuple[int, int]
    vanishing_point: Point
    focal_length: float
    haze: Colour

    def __post_init__(self) -> None:
        fine = (self.size[0] * OVERSAMPLING, self.size[1] * OVERSAMPLING)
        self._picture, self._mask = Image.new("RGB", fine), Image.new("L", fine)
        self._brush, self._labeller = ImageDraw.Draw(self._picture), ImageDraw.Draw(self._mask)

    def polygon(self, corners: Sequence[Vector], colour: Colour, label: int | None) -> None:
        """Paint a shape. Without a ``label`` it is a detail, and leaves the mask as it is."""
        (u, v), f = self.vanishing_point, self.focal_length
        outline = [
            (OVERSAMPLING * (u + f * x / z), OVERSAMPLING * (v + f * (EYE_HEIGHT - y) / z))
            for x, y, z in corners
        ]
        distance = corners[0][2]
        fade = min(distance / 160, 0.5) if distance < SKY else 0
        paint = [
            min(round(own + fade * (air - own)), 255) for own, air in zip(colour, self.haze, strict=True)
        ]
        self._brush.polygon(outline, tuple(paint))
        if label is not None:
            self._labeller.polygon(outline, label)

    def finish(self) -> tuple[np.ndarray, np.ndarray]:
        """The picture (H, W, 3), with smooth edges, and the label at each pixel's centre (H, W)."""
        mask = self._mask.resize(self.size, Image.Resampling.NEAREST)
        return np.array(self._picture.reduce(OVERSAMPLING)), np.array(mask)


@dataclass(frozen=True)
class Plane:
    """A flat surface to draw on, in metres along its two axes. By default it faces the camera."""

    canvas: Canvas
    origin: Vector
    across: Vector = (1, 0, 0)
    up: Vector = (0, 1, 0)

    def shape(self, points: Sequence[Point], colour: Colour, label: int | None = None) -> None:
        (x, y, z), (ax, ay, az), (ux, uy, uz) = self.origin, self.across, self.up
        corners = [(x + a * ax + u * ux, y + a * ay + u * uy, z + a * az + u * uz) for a, u in points]
        self.canvas.polygon(corners, colour, label)

    def box(
        self, a0: float, u0: float, a1: float, u1: float, colour: Colour, label: int | None = None
    ) -> None:
        self.shape([(a0, u0), (a1, u0), (a1, u1), (a0, u1)], colour, label)

    def disc(self, a: float, u: float, radius: float, colour: Colour, label: int | None = None) -> None:
        self.shape([(a + radius * cos, u + radius * sin) for cos, sin in CIRCLE], colour, label)

    def stroke(self, points: Sequence[Point], width: float, colour: Colour, label: int | None = None) -> None:
        for (a0, u0), (a1, u1) in pairwise(points):
            scale = width / 2 / math.hypot(a1 - a0, u1 - u0)
            da, du = (u0 - u1) * scale, (a1 - a0) * scale
            corners = [(a0 + da, u0 + du), (a1 + da, u1 + du), (a1 - da, u1 - du), (a0 - da, u0 - du)]
            self.shape(corners, colour, label)

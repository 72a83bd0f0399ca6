"""The plane through the origin that a head is drawn in, with its frame and its prototypes."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.linalg
import torch
from contourpy import contour_generator
from matplotlib.axes import Axes
from matplotlib.markers import MarkerStyle
from matplotlib.patches import Circle
from matplotlib.ticker import MaxNLocator
from torch import Tensor

from heads.geometry import clip_norm, expmap0, logmap0
from heads.geometry.tangent import unit
from lightning_modules.pictures.canvas import FAINT, INK, Panel
from lightning_modules.pictures.subject import Subject

RINGS, SPOKES = 100, 480
"""The polar grid on which surfaces are traced. Its rings crowd towards the rim, where scores change fast."""
MARKS = {
    "ideal": "Diamonds: ideal prototypes.",
    "point": "Diamonds: prototypes.",
    "direction": "Arrows: the direction in which each score rises.",
}


class Plane:
    """Coordinates in a picture: those of ``in_space``, projected orthogonally above dim 2.

    It shows most of the variance of the sample's features or, without them, of the prototypes.

    Args:
        over_time: Whether it is to show the prototypes' whole history, and no features.

    Attributes:
        kind: What the prototypes are drawn as.
        basis: (2, dim), orthonormal rows.
        reach: Half the side of the picture; 1 for the whole disk.
        description: A sentence on what space the picture is of, and whether it is a projection.
    """

    def __init__(self, subject: Subject, over_time: bool = False) -> None:
        self.subject, self.head, self.is_disk = subject, subject.head, subject.head.curvature is not None
        # In a flat plane, a direction's vector can be shown whole.
        self.kind = "point" if over_time and not self.is_disk else subject.sketch.kind
        prototypes = torch.cat([*subject.history.values()]) if over_time else subject.prototypes
        points = marks = self._marks(prototypes)
        if not over_time and subject.sample and len(subject.sample.features) > 2:
            points = self.in_space(clip_norm(subject.sample.features, self.head.clip)).nan_to_num()

        dim, curvature = self.head.dim, f"c = {self.head.curvature or 0:.3g}"
        self.basis, self.reach = torch.eye(2, dim, dtype=torch.float64), 1.0
        space = f"Poincaré disk, {curvature}" if self.is_disk else "Euclidean plane"
        self.description = f"{space}." if dim == 2 else f"One dimension, along the level axis of the {space}."
        if dim > 2:
            basis, kept = _principal(points)
            self.basis = _upright(marks[-self.head.num_classes :] @ basis.T, subject) @ basis
            space = f"Poincaré ball ({curvature})" if self.is_disk else "Euclidean space"
            self.description = (
                f"A projection of the {dim}-dimensional {space} that keeps {kept:.0%} of the "
                f"{'prototypes' if points is marks else 'embeddings'}' variance; it shortens distances."
            )
        if not self.is_disk:
            reach = float((points @ self.basis.T).abs().amax(1).quantile(0.995))
            farthest_mark = float((marks @ self.basis.T).abs().max()) if self.kind == "point" else 0
            self.reach = 1.08 * max(reach, farthest_mark) or 1.0

    def magnify(self, places: np.ndarray, below: float) -> None:
        """Show only the part of the disk that holds ``places``, if its radius is ``below`` this."""
        farthest = math.ceil(105 * np.linalg.norm(places, axis=-1).max()) / 100
        if self.is_disk and 0 < farthest < below:
            self.reach = farthest
            self.description += f" Magnified: the dotted circle has {farthest:.0%} of the disk's radius."

    def in_space(self, v: Tensor) -> Tensor:
        """Tangent vectors as points of the ball scaled to radius 1, or as they are under a flat head."""
        curvature = self.head.curvature
        return v.double() if curvature is None else math.sqrt(curvature) * expmap0(v.double(), curvature)

    def tangents(self, places: np.ndarray) -> Tensor:
        """The tangent vectors, in the basis, of places (..., 2) in the picture."""
        x, curvature = torch.from_numpy(places), self.head.curvature
        return x if curvature is None else logmap0(x / math.sqrt(curvature), curvature)

    def place(self, features: Tensor) -> np.ndarray:
        """Where the head sees ``features``, after its clip."""
        return (self.in_space(clip_norm(features, self.head.clip)) @ self.basis.T).numpy()

    def place_prototypes(self, prototypes: Tensor) -> np.ndarray:
        """Points and ideal points where they are. Directions, and points beyond the picture, at its edge."""
        seen = self._marks(prototypes) @ self.basis.T
        has_place = self.kind == "point" or (self.kind == "ideal" and self.is_disk)
        length = seen.norm(2 if self.is_disk else math.inf, dim=1, keepdim=True)
        return (self.reach * seen / length.clamp_min(self.reach if has_place else 1e-12)).numpy()

    def trace(self, surfaces: Callable[[Tensor], Tensor]) -> list[list[np.ndarray]]:
        """For each column of ``surfaces``, the curves (n, 2) in which its zero set cuts the plane."""
        steps = np.linspace(1e-4, 1, RINGS)
        radii = np.sin(0.985 * np.pi / 2 * steps) if self.is_disk else math.sqrt(2) * self.reach * steps
        # Scores are nearly linear in the length of a tangent vector, so that is what is interpolated.
        lengths = self.tangents(radii[:, None])[:, 0].numpy()
        angles = np.linspace(0, 2 * np.pi, SPOKES + 1)
        grid = _from_polar(*np.meshgrid(angles, lengths)).flatten(0, 1)
        values = self.subject.apply(surfaces, grid, self.basis).T.reshape(-1, RINGS, SPOKES + 1)
        traced: Any = (contour_generator(angles, lengths, z, line_type="Separate").lines(0) for z in values)
        return [[self.in_space(_from_polar(*line.T)).numpy() for line in lines] for lines in traced]

    def frame(self, panel: Panel, side: float, left: float = 0) -> Axes:
        """Axes that are the disk with its rim, or a square with its scale."""
        axes, reach = panel.axes(left, 0, side, side, framed=not self.is_disk), self.reach
        axes.set(xlim=(-reach, reach), ylim=(-reach, reach), autoscale_on=False)
        axes.plot(0, 0, "+", color=FAINT, markersize=6, markeredgewidth=0.6, zorder=4)
        if self.is_disk:
            rim = Circle((0, 0), reach, fill=False, edgecolor=INK, linewidth=0.9, clip_on=False, zorder=4)
            axes.add_patch(rim).set_linestyle("-" if reach == 1 else ":")
            return axes
        ticks = [t for t in MaxNLocator(4, symmetric=True).tick_values(-reach, reach) if abs(t) < 0.9 * reach]
        axes.set(xticks=ticks, yticks=ticks)
        axes.tick_params(direction="in", labelsize=7.5, pad=-5)  # Names stand outside the frame.
        halo = {"facecolor": "white", "edgecolor": "none", "pad": 0.5, "alpha": 0.85}
        for across, up in zip(axes.get_xticklabels(), axes.get_yticklabels(), strict=True):
            across.set(va="bottom", bbox=halo)
            up.set(ha="left", bbox=halo)
        return axes

    def mark(self, axes: Axes, prototypes: Tensor, area: float) -> np.ndarray:
        """Diamonds, or arrowheads for directions. Returns their places."""
        marks, edge = self.place_prototypes(prototypes), INK if self.subject.palette else "white"
        dots = axes.scatter(marks[:, 0], marks[:, 1], area, self.subject.colours, marker="D")
        dots.set(edgecolor=edge, linewidth=min(area / 30, 0.7), zorder=5, clip_on=False, gid="prototypes")
        if self.kind == "direction":
            arrow = MarkerStyle([(1.3, 0), (-0.9, 0.8), (-0.4, 0), (-0.9, -0.8), (1.3, 0)])
            turned = (arrow.rotated(rad=math.atan2(y, x)) for x, y in marks)
            dots.set_paths([marker.get_path().transformed(marker.get_transform()) for marker in turned])
            dots.set_sizes([3 * area])
        return marks

    def _marks(self, prototypes: Tensor) -> Tensor:
        return self.in_space(prototypes) if self.kind == "point" else unit(prototypes)


def _from_polar(angle: np.ndarray, length: np.ndarray | float = 1) -> Tensor:
    return torch.from_numpy(np.stack([length * np.cos(angle), length * np.sin(angle)], -1))


def _principal(points: Tensor) -> tuple[Tensor, float]:
    """Their two principal directions, and the share of the variance along those."""
    centred = (points - points.mean(0)).numpy()
    scatter, dim = centred.T @ centred, points.shape[1]
    values, vectors = scipy.linalg.eigh(scatter, subset_by_index=(dim - 2, dim - 1))
    return torch.from_numpy(vectors.T.copy()), values.sum() / scatter.trace() if scatter.trace() else 1.0


def _upright(marks: Tensor, subject: Subject) -> Tensor:
    """The turn that best lays the prototypes round a circle in order, so that later pictures do not flip."""
    places = np.argsort(subject.palette.order) if subject.palette else np.arange(len(marks))
    circle = _from_polar(2 * np.pi * places / len(marks))
    return torch.from_numpy(scipy.linalg.orthogonal_procrustes(marks.numpy(), circle.numpy())[0].T)

"""Classes against classes, in the tree's order: distances and confusions."""

from typing import Any

import numpy as np
import torch
from matplotlib.axes import Axes
from matplotlib.colors import PowerNorm
from matplotlib.ticker import MaxNLocator
from scipy.cluster.hierarchy import leaves_list, linkage
from scipy.spatial.distance import squareform
from torch import Tensor

from heads.geometry import distance, expmap0
from heads.geometry.tangent import unit
from lightning_modules.metrics import accuracy, class_totals
from lightning_modules.pictures.canvas import FAINT, INK, Panel, add_scale, legible
from lightning_modules.pictures.lettering import MOST_NAMES, spread
from lightning_modules.pictures.palette import FEW_CLASSES, Palette
from lightning_modules.pictures.sample import evenly
from lightning_modules.pictures.subject import Subject

MOST_ROWS, MOST_NUMBERED = 1024, 24
NAME_ROOM = 0.085
"""The least height of a named row, in inches."""


def _distances(subject: Subject, prototypes: Tensor) -> tuple[np.ndarray, str]:
    """The distances and their name. Points of the rim are infinitely far apart, so theirs are angles."""
    if subject.sketch.kind != "point":
        cosines = unit(prototypes) @ unit(prototypes).T
        matrix, name = cosines.clamp(-1, 1).acos().rad2deg(), "angle (degrees)"
    elif (curvature := subject.head.curvature) is None:
        matrix, name = torch.cdist(prototypes, prototypes), "Euclidean distance"
    else:
        matrix, name = distance(prototypes, expmap0(prototypes, curvature), curvature), "geodesic distance"
    return matrix.fill_diagonal_(0).numpy(), name


def draw_distances(panel: Panel, subject: Subject) -> None:
    palette, rows = subject.palette, _rows(panel, subject)
    tree = palette.tree if palette else None
    if tree is None and len(rows) > 2 and (palette is None or len(rows) > FEW_CLASSES):
        present = _distances(subject, subject.prototypes[rows])[0]
        rows = rows[leaves_list(linkage(squareform(present, checks=False), "average"))]
        panel.caption.append("There is no tree, so rows are clustered by the last matrix.")
    side = float(np.clip(0.135 * len(rows), 2.7, 4.6))
    if palette and not palette.grouped and len(rows) <= MOST_NAMES:
        side = max(side, NAME_ROOM * len(rows))  # No branch can stand in for the classes' names.
    if tree is not None:
        edges = tree.distances(rows).numpy()
        image = _matrix(panel, side, edges, rows, palette, "Tree", cmap="magma")
        add_scale(image, "path length (edges)", ticks=MaxNLocator(6, integer=True))
        panel.caption.append("r is Pearson's correlation with the tree's distances, over pairs of classes.")

    moments = {f"at step {subject.step:,}": subject.prototypes}
    if (start := subject.history.get(0)) is None:
        panel.caption.append("The checkpoint does not hold the starting prototypes.")
    else:
        moved = not torch.allclose(start, subject.prototypes)
        moments = {"at the start": start} | moments if moved else {"as they started": start}
    measured = {when: _distances(subject, points[rows]) for when, points in moments.items()}
    pairs = np.triu_indices(len(rows), 1)
    every = np.concatenate([matrix[pairs] for matrix, _ in measured.values()])
    low, high = (every.min(), every.max()) if len(every) else (0, 1)
    colours = {"cmap": "magma", "clim": (max(low - 0.1 * (high - low) - 1e-3, 0), high + 1e-3)}
    for when, (matrix, name) in measured.items():
        title = f"{'Directions' if subject.sketch.kind == 'direction' else 'Prototypes'} {when}"
        if tree is not None and len(rows) > 2 and min(edges[pairs].std(), matrix[pairs].std()) > 1e-4:
            title += f"\nr = {np.corrcoef(edges[pairs], matrix[pairs])[0, 1]:.2f}"
        add_scale(_matrix(panel, side, matrix, rows, palette, title, **colours), name)


def draw_confusion(panel: Panel, subject: Subject) -> None:
    assert subject.confusion is not None
    rows = _rows(panel, subject)
    count, shown, totals = len(rows), torch.from_numpy(rows), class_totals(subject.confusion).numpy()[rows]
    counts = subject.confusion.index_select(0, shown).index_select(1, shown).to_dense().numpy()
    shares = np.ma.divide(100.0 * counts, totals[:, None])
    room = 0.25 if count <= MOST_NUMBERED else 0.135 if count <= FEW_CLASSES else NAME_ROOM
    side = max(3.8, count * room) if count <= MOST_NAMES else 9
    # The root brings out small shares, which is where the mistakes are.
    image = _matrix(panel, side, shares, rows, subject.palette, cmap="Blues", norm=PowerNorm(0.5, 0, 100))
    image.axes.set_facecolor("0.88")
    add_scale(image, "% of the true class", above=True, ticks=[0, 1, 5, 20, 50, 100])
    numbered = np.argwhere(counts).tolist() if count <= MOST_NUMBERED else []
    for row, column in numbered:
        share = shares[row, column]
        text, ink = f"{share:.0f}" if share > 0.5 else "·", "white" if share > 40 else INK
        image.axes.text(column, row, text, size=7.5, color=ink, ha="center", va="center")
    right = accuracy(subject.confusion)
    panel.caption += [f"Rows are true classes and columns predictions; {right:.1%} are right."]
    panel.caption += ["A dot is at most half a percent."] * any(shares[*cell] <= 0.5 for cell in numbered)
    panel.caption += ["Grey classes do not occur."] * (not totals.all())


def _rows(panel: Panel, subject: Subject) -> np.ndarray:
    order = np.array(subject.palette.order if subject.palette else range(len(subject.prototypes)))
    if len(order) > MOST_ROWS:
        panel.caption.append(f"{MOST_ROWS:,} of the {len(order):,} rows, evenly spaced.")
    return order[evenly(len(order), MOST_ROWS)]


def _matrix(
    panel: Panel, side: float, values: Any, rows: Any, palette: Palette | None, title: str = "", **style: Any
) -> Any:
    """The image of the panel's next matrix, edged with its classes' colours.

    The first names its rows. One with no title stands alone, and names its columns too.
    """
    count, left = len(rows), len(panel.parts) * (side + 0.3)
    axes = panel.axes(left, 0, side, side)
    image = axes.imshow(values, interpolation="none" if count < 100 * side else "antialiased", **style)
    axes.set(title=title, frame_on=True, autoscale_on=False)
    if palette is None:
        return image
    strip, near, thick = palette.colours[rows], -0.1 / side, 0.07 / side
    for place, pixels in (((near, 0, thick, 1), strip[:, None]), ((0, near, 1, thick), strip[None])):
        edge = axes.inset_axes(place, frame_on=False, xticks=[], yticks=[])
        edge.imshow(pixels, aspect="auto", interpolation="none")
    if palette.grouped and not title:
        for lines in (axes.hlines, axes.vlines):
            lines(np.flatnonzero(np.diff(palette.branch_of[rows])) + 0.5, -0.5, count - 0.5, FAINT, lw=0.4)
    if left == 0:
        _name(axes, side, rows, palette, columns=not title)
    return image


def _name(axes: Axes, side: float, rows: np.ndarray, palette: Palette, columns: bool) -> None:
    """By class where the names fit, else by branch."""
    inch, end, branches = len(rows) / side, len(rows) - 0.5, palette.branch_of[rows]
    size, away, places = min(9.0, 0.98 * 72 / inch), 0.14 * inch, np.arange(len(rows), dtype=float)
    names, inks = [palette.classes[row] for row in rows], palette.inks[rows]
    if size < 5.5:
        present = np.unique(branches)
        size, away = min(8.0, 0.9 * 72 * side / len(present)), 0.33 * inch
        if size < 5.5 or not palette.grouped:
            return
        middles = np.array([places[branches == branch].mean() for branch in present])
        places = spread(middles, 1.08 * size / 72 * inch, -0.5, end)
        names = [palette.branches[branch].name for branch in present]
        inks = np.array([inks[branches == branch].mean(0) for branch in present])
        for place, middle, ink in zip(places, middles, inks, strict=True):
            axes.plot([-0.5 - 0.11 * inch, -0.5 - 0.3 * inch], [middle, place], c=ink, lw=0.5, clip_on=False)
    for place, name, ink in zip(places, map(legible, names), inks, strict=True):
        axes.text(-0.5 - away, place, name, size=size, color=ink, ha="right", va="center")
        if columns:
            axes.text(place, end + away, name, size=size, color=ink, ha="center", va="top", rotation=90)

"""The Poincaré disk, or a flat head's plane: embeddings, prototypes, surfaces and decision regions."""

import math

import numpy as np
import torch
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.markers import MarkerStyle
from matplotlib.patches import Annulus, Circle
from matplotlib.ticker import MaxNLocator
from torch import Tensor

from lightning_modules.pictures import labels
from lightning_modules.pictures.palette import FEW_CLASSES, GREY, Palette
from lightning_modules.pictures.plane import Plane, in_space
from lightning_modules.pictures.sheet import FAINT, INK, Panel, Sheet
from lightning_modules.pictures.subject import Subject

MOST_SURFACES = 400
UNLABELLED = (0.35, 0.62, 0.9)
MARKS = {
    "ideal": "Diamonds: ideal prototypes.",
    "point": "Diamonds: prototypes.",
    "direction": "Arrows: the direction in which each score rises.",
}


def draw_disk(sheet: Sheet, subject: Subject) -> None:
    panel, axes, plane = _open(sheet, subject)
    sample, sentences = subject.sample, [describe(plane), MARKS[subject.sketch.kind]]
    if sample is not None:
        # Shuffled, so that no class is painted over the others.
        order = np.random.default_rng(0).permutation(len(sample.features))
        colours = [UNLABELLED] if sample.labels is None else sample.palette.colours[sample.labels[order]]
        x, y = plane.place(sample.features[order]).T
        area = 1.7 * axes.get_position().width
        axes.scatter(x, y, s=area, c=colours, alpha=0.75, linewidths=0, zorder=3, gid="embeddings")
        sentences.append(f"Dots: {len(order):,} embeddings.")
        if subject.palette is None and sample.labels is not None:
            sheet.legend(sample.palette.key(sample.labels))
    panel.caption = " ".join(filter(None, [*sentences, _surfaces(axes, plane), _clip(axes, plane)]))


def draw_regions(sheet: Sheet, subject: Subject) -> None:
    panel, axes, plane = _open(sheet, subject)
    head, side = subject.head, 700 if subject.head.num_classes <= FEW_CLASSES else 480
    ticks = plane.reach * ((2 * np.arange(side) + 1) / side - 1)
    places = np.stack(np.meshgrid(ticks, ticks), -1).reshape(-1, 2)
    if plane.is_disk:
        places /= np.maximum(np.linalg.norm(places, axis=1, keepdims=True) / 0.9995, 1)

    def answer(v: Tensor) -> Tensor:
        log_probs = head.log_probs(v)
        label = head.predict_given(v, log_probs)[:, None]
        return torch.cat([label, log_probs.gather(1, label).exp()], 1)

    answers = subject.apply(answer, plane.tangents(places)).reshape(side, side, 2)
    label, probability = answers[..., 0].astype(int), np.nan_to_num(answers[..., 1:])
    colours = subject.colours if subject.palette else _turning_colours(subject)
    pixels = 1 - (0.22 + 0.68 * probability) * (1 - colours[label])
    pixels[:-1, :-1][(label[:-1, :-1] != label[1:, :-1]) | (label[:-1, :-1] != label[:-1, 1:])] = 1
    extent = (-plane.reach, plane.reach, -plane.reach, plane.reach)
    image = axes.imshow((255 * pixels).astype(np.uint8), origin="lower", extent=extent, gid="regions")
    if plane.is_disk:
        image.set_clip_path(Circle((0, 0), 1, transform=axes.transData))
    chosen = "predicted class" if subject.palette else "nearest prototype"
    panel.caption = f"{describe(plane)} The {chosen}, paler where it is less probable. {_clip(axes, plane)}"


def frame(panel: Panel, plane: Plane, left: float, side: float) -> Axes:
    """Axes that are the disk with its rim, or a square with its scale."""
    axes = panel.axes(left, 0, side, side, framed=not plane.is_disk)
    axes.set(xlim=(-plane.reach, plane.reach), ylim=(-plane.reach, plane.reach), autoscale_on=False)
    if plane.is_disk:
        rim = Circle((0, 0), plane.reach, fill=False, edgecolor=INK, linewidth=0.9, clip_on=False, zorder=4)
        axes.add_patch(rim).set_linestyle("-" if plane.reach == 1 else ":")
    else:
        # Inside the frame, since names stand outside it.
        ticks = [
            t
            for t in MaxNLocator(4, symmetric=True).tick_values(*axes.get_xlim())
            if abs(t) < 0.9 * plane.reach
        ]
        axes.set(xticks=ticks, yticks=ticks)
        axes.tick_params(direction="in", labelsize=7.5)
        axes.tick_params("x", pad=-11)
        axes.tick_params("y", pad=-5)
        for text in axes.get_yticklabels():
            text.set_horizontalalignment("left")
        for text in (*axes.get_xticklabels(), *axes.get_yticklabels()):
            text.set_bbox({"facecolor": "white", "edgecolor": "none", "pad": 0.5, "alpha": 0.85})
    axes.plot(0, 0, "+", color=FAINT, markersize=6, markeredgewidth=0.6, zorder=4)
    return axes


def mark_prototypes(axes: Axes, plane: Plane, prototypes: Tensor, area: float) -> np.ndarray:
    """Diamonds, or arrowheads for directions. Returns their places."""
    subject, marks = plane.subject, plane.place_prototypes(prototypes)
    dots = axes.scatter(marks[:, 0], marks[:, 1], s=area, c=subject.colours, marker="D", gid="prototypes")
    edge = INK if subject.palette else "white"
    dots.set(edgecolor=edge, linewidth=min(area / 30, 0.7), zorder=5, clip_on=False)
    if subject.sketch.kind == "direction":
        arrow = MarkerStyle([(1.3, 0), (-0.9, 0.8), (-0.4, 0), (-0.9, -0.8), (1.3, 0)])
        turned = (arrow.rotated(rad=math.atan2(y, x)) for x, y in marks)
        dots.set_paths([marker.get_path().transformed(marker.get_transform()) for marker in turned])
        dots.set_sizes([3 * area])
    return marks


def describe(plane: Plane) -> str:
    """What space the picture is of, and whether it is a projection."""
    head = plane.subject.head
    curvature = f"c = {head.curvature:.3g}" if head.curvature else ""
    if head.dim <= 2:
        space = f"Poincaré disk, {curvature}" if plane.is_disk else "Euclidean plane"
        return f"{space}." if head.dim == 2 else f"One dimension, along the level axis of the {space}."
    space = f"Poincaré ball ({curvature})" if plane.is_disk else "Euclidean space"
    return (
        f"A projection of the {head.dim}-dimensional {space} that keeps {plane.kept:.0%} "
        f"of the {plane.of}' variance; it shortens distances."
    )


def _open(sheet: Sheet, subject: Subject) -> tuple[Panel, Axes, Plane]:
    """A panel with the frame and the labelled prototypes."""
    plane = Plane.showing(subject, subject.sample.features if subject.sample else None, subject.prototypes)
    palette, count = subject.palette, len(subject.prototypes)
    named = palette is not None and count <= labels.MOST_NAMES
    size = 10.5 if count <= 20 else 9 if count <= FEW_CLASSES else 7
    # Enough of the rim, or of the square's two sides, for every name.
    needed = 1.15 * size / 72 * count / (1.09 * math.pi if plane.is_disk else 2) if named else 0
    side = max(4.2 if count <= FEW_CLASSES else 5.5, needed)
    panel = sheet.panel(subject.title + ", projected" * (subject.head.dim > 2))
    axes = frame(panel, plane, 0, side)
    marks = mark_prototypes(
        axes, plane, subject.prototypes, np.clip(1400 / count, 11 if palette else 5, 36) * side / 4.2
    )
    if palette is None:
        return panel, axes, plane
    em = size / 72 * 2 * plane.reach / side
    if named and plane.is_disk and count > FEW_CLASSES:
        labels.as_spokes(axes, marks, palette.classes, palette.inks, size, em)
    elif named:
        reach = None if plane.is_disk else plane.reach
        labels.at_the_sides(axes, marks, palette.classes, palette.inks, size, em, reach)
    if palette.grouped:
        sheet.legend(palette.key())
    return panel, axes, plane


def _surfaces(axes: Axes, plane: Plane) -> str:
    """Draw them. Returns a sentence for the caption."""
    subject, name = plane.subject, plane.subject.sketch.surface_name
    nodes, is_cut = subject.sketch.nodes or range(len(subject.prototypes)), subject.head.dim > 2
    if subject.sketch.surfaces is None or subject.head.dim < 2:
        return ""
    if len(nodes) > MOST_SURFACES:
        return f"The {name} are too many to draw."
    alpha = 0.3 if subject.palette is None else 0.85 if len(nodes) <= FEW_CLASSES else 0.55
    width = float(np.clip(16 / len(nodes), 0.4, 1.1))
    traced = plane.trace()
    for number, (node, curves) in enumerate(zip(nodes, traced, strict=False)):
        lines = LineCollection(curves, colors=[subject.palette.of_node(node) if subject.palette else GREY])
        lines.set(linewidth=width, alpha=alpha * (0.6 if is_cut else 1), zorder=2, gid=f"surface-{number}")
        axes.add_collection(lines, autolim=False)
    return (
        f"{'Curves' if plane.is_disk else 'Lines'}: {'where the plane cuts the ' * is_cut}{name}."
        if any(traced)
        else ""
    )


def _clip(axes: Axes, plane: Plane) -> str:
    """Veil what no feature reaches. Returns a sentence for the caption."""
    if (clip := plane.subject.head.clip) is None or not plane.is_disk:
        return ""
    radius = float(in_space(plane.subject, torch.tensor([clip])))
    if radius < 0.999:
        axes.add_patch(Annulus((0, 0), 1, 1 - radius, facecolor="0.93", alpha=0.75, linewidth=0, zorder=2.5))
        axes.add_patch(Circle((0, 0), radius, fill=False, edgecolor=FAINT, lw=0.5, ls="--", zorder=2.5))
    return f"Features are clipped at norm {clip:g}{' (dashed)' if radius < 0.999 else ''}."


def _turning_colours(subject: Subject) -> np.ndarray:
    """Colours for prototypes that are no classes, by their angle."""
    x, y = subject.prototypes.T.numpy()
    return Palette([""] * len(x)).colours[np.argsort(np.argsort(np.arctan2(y, x)))]

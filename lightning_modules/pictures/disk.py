"""The Poincaré disk, or a flat head's plane: embeddings, surfaces, decision regions and prototypes' paths."""

import math

import numpy as np
import torch
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.patches import Annulus, Circle
from torch import Tensor

from lightning_modules.pictures.canvas import FAINT, Panel
from lightning_modules.pictures.lettering import MOST_NAMES, as_spokes, at_sides
from lightning_modules.pictures.palette import FEW_CLASSES, GREY, Palette
from lightning_modules.pictures.plane import MARKS, Plane
from lightning_modules.pictures.subject import Subject

MOST_SURFACES = 400
MOMENTS = 5


def draw_disk(panel: Panel, subject: Subject) -> None:
    axes = _open(panel, plane := Plane(subject))
    panel.caption.append(MARKS[plane.kind])
    if sample := subject.sample:
        (x, y), area = plane.place(sample.features[sample.order]).T, 1.7 * axes.get_position().width
        axes.scatter(x, y, area, sample.colours[sample.order], alpha=0.75, lw=0, zorder=3, gid="embeddings")
        panel.caption.append(f"Dots: {len(x):,} embeddings.")
        if subject.palette is None and sample.labels is not None:
            panel.key = sample.palette.key(sample.labels)
    _draw_surfaces(panel, axes, plane)
    _veil_clip(panel, axes, plane)


def draw_regions(panel: Panel, subject: Subject) -> None:
    axes = _open(panel, plane := Plane(subject))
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
    colours = subject.colours
    if subject.palette is None:  # Prototypes that are no classes are coloured by their angle.
        x, y = subject.prototypes.T.numpy()
        colours = Palette([""] * len(x)).colours[np.argsort(np.argsort(np.arctan2(y, x)))]
    pixels = 1 - (0.22 + 0.68 * probability) * (1 - colours[label])
    pixels[:-1, :-1][(label[:-1, :-1] != label[1:, :-1]) | (label[:-1, :-1] != label[:-1, 1:])] = 1
    extent = (-plane.reach, plane.reach, -plane.reach, plane.reach)
    image = axes.imshow((255 * pixels).astype(np.uint8), origin="lower", extent=extent, gid="regions")
    if plane.is_disk:
        image.set_clip_path(Circle((0, 0), 1, transform=axes.transData))
    chosen = "predicted class" if subject.palette else "nearest prototype"
    panel.caption.append(f"The {chosen}, paler where it is less probable.")
    _veil_clip(panel, axes, plane)


def draw_history(panel: Panel, subject: Subject) -> None:
    """Figure 4 of HMSN."""
    plane, steps, count = Plane(subject, over_time=True), list(subject.history), len(subject.prototypes)
    paths = np.stack([plane.place_prototypes(points) for points in subject.history.values()], 1)
    on_rim = plane.kind == "direction" or (plane.kind == "ideal" and subject.head.dim == 2)
    plane.magnify(paths, below=0.5)  # HMSN's prototypes stay close to the origin.
    faint = {"lw": np.clip(20 / count, 0.3, 0.9), "alpha": np.clip(40 / count, 0.15, 0.7)}
    for column, moment in enumerate(np.unique(np.linspace(0, len(steps) - 1, MOMENTS).round().astype(int))):
        axes, so_far = plane.frame(panel, 2.1, left=2.35 * column), paths[:, : moment + 1]
        trails = _inwards(so_far, 0.6 / len(steps)) if on_rim else so_far
        axes.add_collection(LineCollection(list(trails), colors=subject.colours, **faint), autolim=False)
        plane.mark(axes, subject.history[steps[moment]], np.clip(500 / count, 2, 18))
        axes.set_title(f"step {steps[moment]:,}", pad=9)
    shown = "earlier angles, the older the further in" if on_rim else "the way so far"
    panel.caption += [plane.description, f"Trails show {shown}."]
    panel.key = subject.palette.key(range(count)) if subject.palette else []


def _inwards(paths: np.ndarray, pitch: float) -> np.ndarray:
    """Paths (K, steps, 2) along the rim, where they would hide each other, with age as depth."""
    steps = np.arange(paths.shape[1])
    between = np.linspace(0, steps[-1], 8 * len(steps))
    angles = np.stack([np.interp(between, steps, path) for path in np.unwrap(np.angle(paths @ [1, 1j]))])
    return (1 - pitch * (steps[-1] - between))[:, None] * np.stack([np.cos(angles), np.sin(angles)], -1)


def _open(panel: Panel, plane: Plane) -> Axes:
    """The frame, with the prototypes and their names."""
    subject, palette, count = plane.subject, plane.subject.palette, plane.head.num_classes
    size = 10.5 if count <= 20 else 9 if count <= FEW_CLASSES else 7
    side = 4.2 if count <= FEW_CLASSES else 5.5
    if palette and count <= MOST_NAMES:  # Enough of the rim, or of the square's two sides, for every name.
        side = max(side, 1.15 * size / 72 * count / (1.09 * math.pi if plane.is_disk else 2))
    axes, area = plane.frame(panel, side), np.clip(1400 / count, 11 if palette else 5, 36) * side / 4.2
    marks, em = plane.mark(axes, subject.prototypes, area), size / 72 * 2 * plane.reach / side
    if palette and plane.is_disk and FEW_CLASSES < count <= MOST_NAMES:
        as_spokes(axes, marks, palette, size, em)
    elif palette and count <= MOST_NAMES:
        at_sides(axes, marks, palette, size, em, 0 if plane.is_disk else plane.reach)
    panel.title += ", projected" * (plane.head.dim > 2)
    panel.caption.append(plane.description)
    panel.key = palette.key() if palette and palette.grouped else []
    return axes


def _draw_surfaces(panel: Panel, axes: Axes, plane: Plane) -> None:
    sketch, palette, is_cut = plane.subject.sketch, plane.subject.palette, plane.head.dim > 2
    nodes = sketch.nodes or range(len(sketch.prototypes))
    if sketch.surfaces is None or plane.head.dim < 2:
        return
    if len(nodes) > MOST_SURFACES:
        panel.caption.append(f"The {sketch.surface_name} are too many to draw.")
        return
    alpha = (0.3 if palette is None else 0.85 if len(nodes) <= FEW_CLASSES else 0.55) * (0.6 if is_cut else 1)
    traced, width = plane.trace(sketch.surfaces), float(np.clip(16 / len(nodes), 0.4, 1.1))
    for number, (node, curves) in enumerate(zip(nodes, traced, strict=False)):
        lines = LineCollection(curves, colors=[palette.of_node(node) if palette else GREY])
        lines.set(linewidth=width, alpha=alpha, zorder=2, gid=f"surface-{number}")
        axes.add_collection(lines, autolim=False)
    if any(traced):
        shape = "Curves" if plane.is_disk else "Lines"
        panel.caption.append(f"{shape}: {'where the plane cuts the ' * is_cut}{sketch.surface_name}.")


def _veil_clip(panel: Panel, axes: Axes, plane: Plane) -> None:
    """Grey out the ring that no feature reaches."""
    if (clip := plane.head.clip) is None or not plane.is_disk:
        return
    if (radius := float(plane.in_space(torch.tensor([clip])))) < 0.999:
        axes.add_patch(Annulus((0, 0), 1, 1 - radius, facecolor="0.93", alpha=0.75, linewidth=0, zorder=2.5))
        axes.add_patch(Circle((0, 0), radius, fill=False, edgecolor=FAINT, lw=0.5, ls="--", zorder=2.5))
    panel.caption.append(f"Features are clipped at norm {clip:g}{' (dashed)' if radius < 0.999 else ''}.")

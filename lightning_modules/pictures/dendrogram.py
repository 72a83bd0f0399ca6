"""The label tree: from left to right or, with many classes, round a circle."""

from collections.abc import Callable

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from rich.cells import cell_len

from heads import Hierarchy
from lightning_modules.pictures.canvas import Panel, legible
from lightning_modules.pictures.lettering import spoke
from lightning_modules.pictures.palette import FEW_CLASSES, Palette

MOST_LEAVES = 1024
"""Past this many classes, only groups are named."""
LETTER = 0.56 / 72
"""The usual width of a letter in inches, for each point of its size. A Chinese one counts twice."""


def draw_tree(panel: Panel, tree: Hierarchy) -> None:
    layout = _Layout(tree)
    (_level if layout.count <= FEW_CLASSES else _round)(panel, layout)
    panel.caption.append(f"{layout.count:,} classes, {len(tree.names):,} nodes, depth {layout.depth.max()}.")
    panel.key = layout.palette.key() if layout.count > FEW_CLASSES and layout.palette.grouped else []


class _Layout:
    """Each node's depth, and its place ``across`` the leaves, which stand at 0, 1, 2 and so on."""

    def __init__(self, tree: Hierarchy) -> None:
        self.tree, self.palette, self.count = tree, Palette(tree.classes, tree), len(tree.classes)
        nodes, rank, below = range(len(tree.names)), np.argsort(self.palette.order), self.palette.below
        self.depth = np.array([len(tree.path(node)) - 1 for node in nodes])
        self.across = np.array([(rank[below[node][0]] + rank[below[node][-1]]) / 2 for node in nodes])
        self.groups = sorted((n for n in nodes[self.count :] if self.depth[n]), key=lambda n: -len(below[n]))

    def ink(self, node: int) -> np.ndarray:
        return self.palette.inks[node] if node < self.count else 0.75 * self.palette.of_node(node)

    def edges(self, axes: Axes, place: Callable[[np.ndarray, np.ndarray], tuple], width: float) -> None:
        """``place`` takes depths and places across to x and y."""
        nodes, pieces, colours = [*self.groups, *range(self.count)], [], []
        for node in nodes:
            parent = self.tree.parents[node]
            along = np.linspace(self.across[parent], self.across[node], 48)
            pieces.append(np.stack(place(np.full(len(along), self.depth[parent]), along), 1))
            pieces.append(np.stack(place(self.depth[[parent, node]], along[[-1, -1]]), 1))
            colours += [self.palette.of_node(parent), self.palette.of_node(node)]
        lines = LineCollection(pieces, colors=colours, linewidths=width, capstyle="round")
        lines.set(clip_on=False, in_layout=False)
        axes.add_collection(lines, autolim=False)
        x, y = place(self.depth[nodes], self.across[nodes])
        axes.scatter(x, y, s=9 * width**2, c=colours[1::2], zorder=3, clip_on=False)


def _level(panel: Panel, layout: _Layout) -> None:
    names = [legible(name) for name in layout.tree.names]
    steps = np.full(layout.depth.max() + 1, 0.45)
    for node, depth in zip(layout.groups, layout.depth[layout.groups], strict=True):
        steps[depth] = max(steps[depth], 0.25 + 8.5 * LETTER * cell_len(names[node]))
    inches = steps.cumsum() - steps[0]
    axes = panel.axes(0, 0, inches[-1], 0.23 * layout.count)
    axes.set(xlim=(0, inches[-1]), ylim=(layout.count - 0.5, -0.5))
    layout.edges(axes, lambda depth, across: (inches[depth], across), 1.3)
    for node in (*range(layout.count), *layout.groups):
        x, y, ink = inches[layout.depth[node]], layout.across[node], layout.ink(node)
        if node < layout.count:
            axes.text(x + 0.08, y, names[node], size=9.5, color=ink, va="center")
        else:
            axes.text(x - 0.07, y - 0.08, names[node], size=8.5, color=ink, ha="right", va="bottom")


def _round(panel: Panel, layout: _Layout) -> None:
    """A group is named along its edge, unless the name of a larger one is in the way."""
    count, deepest, names = layout.count, layout.depth.max(), layout.tree.names
    size = 8.0 if count <= 120 else 7.0 if count <= 300 else 5.0
    radius = max(1.35 * size / 72 * count / (2 * np.pi), min(deepest, 6), 2.5) if count <= MOST_LEAVES else 6
    # Leaves need no room for a name on their edge, and groups have more room further out.
    rings, apart = np.linspace(0, radius, deepest + 1), min(1.1, (radius - 0.25) / max(deepest - 1, 1))
    rings[1:-1] = radius - 0.25 - apart * np.arange(deepest - 1)[::-1]
    axes = panel.axes(0, 0, 2 * radius, 2 * radius)
    axes.set(xlim=(-radius, radius), ylim=(-radius, radius))
    turn = 2 * np.pi / count
    layout.edges(axes, lambda d, at: (rings[d] * np.cos(turn * at), rings[d] * np.sin(turn * at)), 0.8)
    for leaf in range(count) if count <= MOST_LEAVES else ():
        start = rings[layout.depth[leaf]] + 0.07
        spoke(axes, turn * layout.across[leaf], start, names[leaf], size=size, color=layout.ink(leaf))
    halo = {"facecolor": "white", "edgecolor": "none", "pad": 0.2}
    taken: dict[int, list[float]] = {}
    for node in layout.groups:
        depth, angle = layout.depth[node], turn * layout.across[node]
        name = legible(names[node], max(int((rings[depth] - rings[depth - 1] - 0.1) / (size * LETTER)), 6))
        inner_end = rings[depth] - size * LETTER * cell_len(name)
        gaps = [min(abs(angle - other), 2 * np.pi - abs(angle - other)) for other in taken.get(depth, ())]
        if not gaps or inner_end * min(gaps) >= 0.95 * size / 72:
            taken.setdefault(depth, []).append(angle)
            style = {"size": size, "color": layout.ink(node), "bbox": halo}
            spoke(axes, angle, rings[depth] - 0.05, name, inwards=True, **style)

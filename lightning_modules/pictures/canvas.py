"""A figure that grows to fit its panels, laid out in inches.

Matplotlib's layout engines shrink axes to fit a figure, and then the names around them would overlap.
"""

import io
import math
import textwrap
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.transforms import Bbox
from rich.cells import cell_len

from lightning_modules.pictures.fonts import add_fonts

INK, FAINT = "#22252b", "#656b76"
GAP = 0.35
Key = Sequence[tuple[str, Any]]
"""The names and colours of a legend."""
_STYLE: Any = {
    # Names are users' text, and stay text in the file too.
    "text.parse_math": False,
    "text.usetex": False,
    "axes.formatter.use_mathtext": False,
    "pdf.fonttype": 42,
    "svg.fonttype": "none",
    "svg.hashsalt": "horolab",
    "figure.autolayout": False,
    "figure.constrained_layout.use": False,
    "font.size": 9,
    "image.origin": "upper",
    "image.aspect": "equal",
    "axes.grid": False,
    "axes.facecolor": "white",
    "axes.linewidth": 0.6,
    "axes.titlesize": 10,
    "legend.frameon": False,
    "legend.handlelength": 1.0,
    "legend.handletextpad": 0.5,
    "legend.columnspacing": 1.4,
    "savefig.facecolor": "white",
    **dict.fromkeys(("text.color", "axes.labelcolor"), INK),
    **dict.fromkeys(("axes.edgecolor", "xtick.color", "ytick.color"), FAINT),
}
_UNDATED = {"pdf": {"CreationDate": None}, "svg": {"Date": None}}


@contextmanager
def styled() -> Iterator[None]:
    """The settings that a figure is drawn and saved under. The user's own come back afterwards."""
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield


def legible(name: str, longest: int = 32) -> str:
    """One line with no control character. A long name loses its middle, since either end may tell."""
    name = "".join(letter if letter.isprintable() else " " for letter in name)
    return name if len(name) <= longest else f"{name[: longest // 2]}…{name[1 - longest // 2 :]}"


class Panel:
    """One model's part of a canvas: axes, under a title and over the sentences of a caption."""

    def __init__(self, figure: Figure, title: str) -> None:
        self.figure, self.title = figure, title
        self.parts: list[Axes] = []
        self.caption: list[str] = []
        self.key: Key = []

    def axes(self, left: float, top: float, width: float, height: float, framed: bool = False) -> Axes:
        """New axes, placed in inches to the right and down from the panel's corner."""
        axes = self.figure.add_axes((left, -top - height, width, height))
        if not framed:
            axes.set(frame_on=False, xticks=[], yticks=[])
        self.parts.append(axes)
        return axes


def add_scale(image: Any, label: str, above: bool = False, **options: Any) -> None:
    """A level colour bar below or above ``image``."""
    _, _, width, height = image.axes.get_position(original=True).bounds
    share = min(0.8, 3 / width)
    place = ((1 - share) / 2, 1 + 0.46 / height if above else -0.28 / height, share, 0.09 / height)
    axes = image.axes.inset_axes(place)
    axes.figure.colorbar(image, axes, orientation="horizontal", **options).set_label(label, size=8.5)
    axes.tick_params(labelsize=8, length=2)
    axes.spines[:].set_visible(False)


class Canvas:
    """Panels in rows, and below them each legend once. Use it within ``styled``.

    The figure is one inch square, so that its coordinates are inches; what is saved is the drawing's extent.
    """

    def __init__(self, dpi: float = 130) -> None:
        self.figure = Figure((1, 1), dpi)
        FigureCanvasAgg(self.figure)
        self.panels: list[Panel] = []

    def panel(self, title: str) -> Panel:
        self.panels.append(Panel(self.figure, title))
        return self.panels[-1]

    def save(self, file_format: str, most_columns: int = 1) -> bytes:
        """The contents of a ``png``, ``pdf`` or ``svg`` file."""
        file, box = io.BytesIO(), self.arrange(most_columns).padded(0.12)
        dpi, undated = self.figure.dpi if file_format == "png" else 300, _UNDATED.get(file_format)
        self.figure.savefig(file, format=file_format, bbox_inches=box, dpi=dpi, metadata=undated)
        return file.getvalue()

    def arrange(self, most_columns: int = 1) -> Bbox:
        """Move the panels apart, and add titles, captions and legends. Returns the extent of it all."""
        extents, boxes = [self._extent(panel.parts) for panel in self.panels], list[Bbox]()
        columns = _even_share(len(extents), most_columns)
        for start in range(0, len(extents), columns):
            row = Bbox.union(extents[start : start + columns])
            left, top = 0.0, Bbox.union(boxes).y0 - GAP - 0.3 if boxes else 0.0
            for place, panel in enumerate(self.panels[start : start + columns]):
                # Panels of one column share their corner, whatever their labels take.
                column = Bbox.union(extents[place::columns])
                for axes in panel.parts:
                    axes.set_position(axes.get_position(True).translated(left - column.x0, top - row.y1))
                box = Bbox.from_bounds(left, top - row.height, column.width, row.height)
                boxes.append(self._inscribe(panel, box))
                left = boxes[-1].x1 + GAP
        for key in {repr(panel.key): panel.key for panel in self.panels if panel.key}.values():
            boxes.append(self._explain(key, Bbox.union(boxes)))
        return Bbox.union(boxes)

    def _inscribe(self, panel: Panel, box: Bbox) -> Bbox:
        size = 8.5 * max(box.width / 11, 1)
        write = partial(self.figure.text, box.intervalx.mean(), ha="center")
        texts = [write(box.y1 + 0.1, legible(panel.title, 120), size=1.45 * size, va="bottom")]
        if lines := _wrapped(panel.caption, max(int(125 * box.width / size), 40)):
            texts.append(write(box.y0 - 0.1, lines, size=size, color=FAINT, va="top", linespacing=1.35))
        return Bbox.union([box, self._extent(texts)])

    def _explain(self, key: Key, above: Bbox) -> Bbox:
        names, swatches = [legible(name) for name, _ in key], [Patch(facecolor=colour) for _, colour in key]
        fitting = max(int(above.width / (0.45 + 0.066 * max(map(cell_len, names)))), 1)
        top, columns = (above.intervalx.mean(), above.y0 - 0.02), _even_share(len(key), fitting)
        legend = self.figure.legend(swatches, names, loc="upper center", bbox_to_anchor=top, ncols=columns)
        return self._extent([legend])

    def _extent(self, artists: Sequence[Any]) -> Bbox:
        for artist in artists:
            add_fonts(artist)
        pixels = Bbox.union([artist.get_tightbbox() for artist in artists])
        return pixels.transformed(self.figure.dpi_scale_trans.inverted())


def _wrapped(sentences: list[str], width: int) -> str:
    """Lines that break between sentences, where those fit."""
    glued = (text.replace(" ", "\0") if len(text) <= width else text for text in sentences)
    return textwrap.fill(" ".join(glued), width, break_on_hyphens=False).replace("\0", " ")


def _even_share(count: int, most: int) -> int:
    """The fewest columns that need no more rows than ``most`` columns do."""
    return math.ceil(count / math.ceil(count / most))

"""The pictures by name, and what each needs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from heads import Hierarchy
from lightning_modules.pictures import charts, disk, matrices, mosaics, thumbnails
from lightning_modules.pictures.canvas import Canvas, Panel, styled
from lightning_modules.pictures.dendrogram import draw_tree
from lightning_modules.pictures.subject import Subject

Need = tuple[Callable[[Subject], Any], str]
"""A test of a subject, and what to say of one that fails it."""
NO_DATA = "its data is not at hand"

DIM_2: Need = (lambda s: s.head.dim == 2, "its dim is not 2")
CLASSES: Need = (lambda s: s.palette, "pretraining predicts no classes")
PRETRAINING: Need = (lambda s: not s.palette, "it is no pretraining")
DENSE: Need = (lambda s: getattr(s.task, "dense", False), "it is no segmentation")
WHOLE: Need = (lambda s: not getattr(s.task, "dense", False), "it embeds pixels or points, not images")
TREE: Need = (lambda s: s.palette and s.palette.tree, "it has no label tree")
HISTORY: Need = (lambda s: len(s.history) > 1, "its checkpoint has no history of its prototypes")
PLACED: Need = (lambda s: s.sketch.kind != "direction" or not s.head.curvature, "its head has no prototypes")
CALIBRATED: Need = (charts.figures_of, "it is not calibrated on enough samples (see `horolab calibrate`)")
SAMPLE: Need = (lambda s: s.sample, NO_DATA)
SCENES: Need = (lambda s: s.sample and s.sample.scenes, NO_DATA)
IMAGES: Need = (lambda s: s.sample and s.sample.thumbnails is not None, NO_DATA)
SCORED: Need = (lambda s: s.confusion is not None, NO_DATA)


@dataclass(frozen=True)
class Picture:
    """One kind of drawing.

    Attributes:
        draw: Adds the panels of some subjects to a canvas.
        columns: The most panels side by side.
        on_dashboard: Whether a run draws it as it trains.
        reads_data: Whether it shows anything that a checkpoint does not hold.
    """

    draw: Callable[[Canvas, Sequence[Any]], None]
    needs: tuple[Need, ...] = ()
    columns: int = 1
    on_dashboard: bool = True
    reads_data: bool = True

    def lacks(self, subject: Subject) -> str | None:
        """Why ``subject`` has no such picture, if so."""
        return next((reason for test, reason in self.needs if not test(subject)), None)

    def wants_data(self, subject: Subject) -> bool:
        return self.reads_data and self.lacks(subject) in (None, NO_DATA)

    def render(self, subjects: Sequence[Any], file_format: str, dpi: float = 130) -> bytes:
        """The contents of a ``png``, ``pdf`` or ``svg`` file."""
        with styled():
            self.draw(canvas := Canvas(dpi), subjects)
            return canvas.save(file_format, self.columns)


def _each(draw: Callable[[Panel, Subject], None]) -> Callable[[Canvas, Sequence[Subject]], None]:
    def draw_each(canvas: Canvas, subjects: Sequence[Subject]) -> None:
        for subject in subjects:
            draw(canvas.panel(subject.title), subject)

    return draw_each


def _trees(canvas: Canvas, sources: Sequence[Subject | tuple[str, Hierarchy]]) -> None:
    """Each tree once, be it a subject's or given with its name."""
    named: list[Any] = [("Label tree", s.task.tree) if isinstance(s, Subject) else s for s in sources]
    for tree, title in {tree: title for title, tree in named}.items():
        draw_tree(canvas.panel(title), tree)


PICTURES = {
    "disk": Picture(_each(disk.draw_disk), columns=3),
    "thumbnails": Picture(_each(thumbnails.draw_thumbnails), (WHOLE, IMAGES), columns=2),
    "regions": Picture(_each(disk.draw_regions), (DIM_2,), columns=3),
    "distances": Picture(_each(matrices.draw_distances), reads_data=False),
    "confusion": Picture(_each(matrices.draw_confusion), (CLASSES, SCORED), columns=3),
    "answers": Picture(_each(charts.draw_answers), (CLASSES, CALIBRATED), reads_data=False),
    "predictions": Picture(_each(mosaics.draw_predictions), (DENSE, SCENES)),
    "views": Picture(_each(mosaics.draw_views), (PRETRAINING, SAMPLE), columns=2),
    "nearest": Picture(_each(mosaics.draw_nearest), (PRETRAINING, SAMPLE), columns=3),
    "history": Picture(_each(disk.draw_history), (HISTORY,), on_dashboard=False, reads_data=False),
    "norms": Picture(charts.draw_norms, (HISTORY, PLACED), on_dashboard=False, reads_data=False),
    "tree": Picture(_trees, (TREE,), columns=3, on_dashboard=False, reads_data=False),
}

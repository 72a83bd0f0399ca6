"""Figure 2 of Berg et al.: three classifiers of the Poincaré disk, on a toy set of three classes."""

from pathlib import Path

import torch

from heads._support.atomic import write
from lightning_modules import Classification, Optimization
from lightning_modules.pictures import Subject
from lightning_modules.pictures.canvas import Canvas, styled
from lightning_modules.pictures.disk import draw_disk, draw_regions
from lightning_modules.pictures.palette import Palette
from lightning_modules.pictures.sample import Sample

CLASSES = ["A", "B", "C"]
TITLES = {"gyroplane": "Gyroplanes", "busemann": "Busemann prototypes", "horosphere": "Horospheres"}


def figure_2(output: str = "figure-2.pdf", steps: int = 300) -> None:
    """Fit each head to the same points, and draw its surfaces above its decisions.

    Args:
        output: A .pdf, .svg or .png file.
        steps: Of each head that has anything to train.
    """
    torch.manual_seed(0)
    options = {"classes": CLASSES, "dim": None, "preprocessing": {"feature_width": 2}}
    tasks = {head: Classification("none", head=head, **options) for head in TITLES}  # type: ignore[arg-type]
    # Clouds of three sizes, each somewhat aside from its fixed prototype.
    labels, (x, y) = torch.arange(150) % 3, tasks["busemann"].head.sketch().prototypes.T
    angles, lengths = y.atan2(x) + torch.tensor([0.5, -0.2, 0.1]), torch.tensor([0.9, 0.35, 0.7])
    centres = lengths[:, None] * torch.stack([angles.cos(), angles.sin()], 1)
    points = centres[labels] + torch.tensor([0.14, 0.2, 0.12])[labels, None] * torch.randn(len(labels), 2)
    sample, subjects = Sample(points, labels.numpy(), Palette(CLASSES)), []
    for head, task in tasks.items():
        if list(task.parameters()):
            optimizer = Optimization(lr=0.05).build(task)
            for _ in range(steps):
                task.loss(points, labels).backward()
                optimizer.step()
                optimizer.zero_grad()
        right = (task.head.predict(points) == labels).float().mean()
        subjects.append(Subject(task.eval(), steps, sample=sample, name=f"{TITLES[head]}: {right:.0%} right"))
    with styled(), torch.no_grad():
        canvas = Canvas(100)
        for draw in (draw_disk, draw_regions):
            for subject in subjects:
                draw(canvas.panel(subject.title if draw is draw_disk else "Their decisions"), subject)
        write(Path(output), canvas.save(Path(output).suffix[1:], len(subjects)))

import numpy as np
import pytest
import torch

import heads
from lightning_modules import Classification
from lightning_modules.callbacks.watching import undisturbed
from lightning_modules.pictures import PICTURES, Subject
from lightning_modules.pictures.canvas import Canvas, styled
from lightning_modules.pictures.palette import Palette
from lightning_modules.pictures.sample import Sample


@pytest.fixture
def subject_of():
    """Make a classifier whose head has left its starting values, with a sample and a history."""

    def make(head, dim=2, tree="fashion_mnist", classes=None, **options):
        torch.manual_seed(0)
        tree = heads.Hierarchy.load(tree) if isinstance(tree, str) else tree
        classes = classes or tree.classes
        task = Classification(
            "resnet8",
            classes=classes,
            hierarchy=tree and tree.to_dict(),
            head=head,
            dim=dim,
            head_options=options,
        ).eval()
        with torch.no_grad():
            start = task.head.sketch().prototypes.clone()
            for parameter in task.head.parameters():
                parameter += 0.2 * torch.randn_like(parameter) / max(1, task.head.curvature or 1) ** 0.5
                if hasattr(parameter, "manifold"):
                    parameter.copy_(parameter.manifold.projx(parameter))
        labels = np.arange(400) % len(classes)
        sample = Sample(torch.randn(400, dim), labels, Palette(classes, tree))
        return Subject(task, 10, {0: start}, sample, torch.randint(9, (len(classes), len(classes))))

    return make


@pytest.fixture
def artists():
    """Draw a picture and lay it out. Gives its artists of one type."""

    def draw(name, subject, kind):
        with styled(), undisturbed(subject.task):
            canvas = Canvas()
            PICTURES[name].draw(canvas, [subject])
            canvas.arrange()
        return canvas.figure.findobj(kind)

    return draw

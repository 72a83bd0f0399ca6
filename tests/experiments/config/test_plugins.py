"""The examples of docs/extending.md, from a folder outside the checkout."""

import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

import horolab
from datamodules import DataModule
from experiments.runs.planning import Planner
from lightning_modules import Supervised
from tests import running
from tests.running import ROOT

SHORT = {"pictures": False, "trainer.max_epochs": 1, "data.epoch_size": 960, "data.batch_size": 16}
OWN_BACKBONE = {"model.backbone": "my/backbones.py:TwoLayers", "model.backbone_options": {"width": 12}}


@pytest.fixture(autouse=True)
def project(photos, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    shutil.copytree(ROOT / "docs" / "examples", tmp_path / "my")
    files = sorted(photos.glob("*/*"))
    np.savez("photos.npz", images=[Image.open(f) for f in files], labels=[f.parent.name for f in files])
    (tmp_path / "flat").mkdir()
    for file in files:
        shutil.copy(file, f"flat/{file.parent.name}_{file.name}")


def train(options):
    run = horolab.fit("classify/quick", SHORT | OWN_BACKBONE | options)
    assert run.metrics()["top1"] == 1
    colours = ["red", "green", "blue"]
    assert [a.name for a in horolab.Predictor(run.folder)([f"photos/{c}/0.bmp" for c in colours])] == colours
    return run


def test_the_examples_of_a_backbone_a_head_and_a_layout():
    head = {"model.head": "my/heads.py:Margin", "model.head_options": {"margin": 0.2}}
    run = train(head | {"data.root": "flat", "data.dataset": "my/layouts.py:LabelInName"})
    assert horolab.load(run.folder).head.margin == 0.2


def test_the_examples_of_a_task_and_a_datamodule():
    run = train(
        {
            "task": "my/tasks.py:Mirrored",
            "datamodule": "my/data.py:Archive",
            "data.file": "photos.npz",
            "data.class_weights": "inverse",
        }
    )
    assert running.horolab("validate", "--ckpt_path", run.folder) == 0
    assert running.horolab("report", run.folder) == 0
    model, images = horolab.load(run.folder), torch.randint(256, (2, 3, 24, 24))
    torch.testing.assert_close(model({"image": images}), model({"image": images.flip(-1)}))


def test_a_subclass_sees_images_even_with_a_frozen_backbone():
    options = {"task": "my/tasks.py:Mirrored", "model.freeze_backbone": True}
    assert not Planner().plan("classify/quick", options).caches_features


class Rows(DataModule):
    def __init__(self):
        super().__init__(batch_size=4)
        self.classes = ["low", "high"]

    def split(self, name):
        return [{"x": torch.tensor([row % 2 - 0.5]), "target": row % 2, "index": row} for row in range(40)]


class Unnamed(Supervised):
    dense = False

    def __init__(self, width=8, **kwargs):
        super().__init__(**kwargs)
        self.attach(torch.nn.Linear(1, width), width)

    def features(self, batch):
        return self.embed(self.backbone(batch["x"]))


class Table(Unnamed):
    name = "table"


class FixedDim(Table):
    def __init__(self, **kwargs):
        super().__init__(dim=5, **kwargs)


class WithPath(Table):
    def __init__(self, file: Path = Path("weights.pt"), **kwargs):
        super().__init__(**kwargs)


def test_a_new_kind_of_task_without_annotations_on_a_datamodule_without_options():
    options = {
        "task": Table,
        "model.width": 3,
        "datamodule": Rows,
        "trainer.max_epochs": 1,
        "pictures": False,
    }
    run = horolab.fit("classify/quick", options)
    assert run.metrics()["top1"] == 1
    assert horolab.load(run.folder).backbone.out_features == 3


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"task": "my/tasks.py:Mirored"}, "Did you mean 'Mirrored'"),
        ({"task": "my/data.py:Archive"}, "subclass of lightning_modules.Task"),
        ({"datamodule": "my/gone.py:Archive"}, "gone.py, which does not exist"),
        ({"data.root": "flat", "data.dataset": "my/data.py:Archive"}, "subclass of datamodules.ImageLayout"),
        ({"datamodule": "my/data.py:Archive", "data.image_size": 8}, "Unknown option 'data.image_size'"),
        ({"task": "__main__.Gone"}, "defined in the script or notebook that trained it"),
        ({"task": Unnamed, "datamodule": Rows}, "must set `name`"),
        ({"task": FixedDim, "datamodule": Rows}, "does not take dim"),
        ({"task": WithPath, "datamodule": Rows}, "option file of WithPath .* only plain values"),
    ],
)
def test_a_wrong_class_is_explained_before_training(options, words):
    with pytest.raises(horolab.InputError, match=words):
        horolab.fit("classify/quick", options)

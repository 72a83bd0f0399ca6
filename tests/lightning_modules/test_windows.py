"""Work in pieces, against the same work on whole tensors."""

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn.functional import avg_pool2d, interpolate

from datamodules import label_table
from datamodules.images.masks import encoding
from experiments.benchmarks.measure import peak_bytes
from heads import IGNORE_INDEX, Hierarchy
from heads._support.task_data import Source
from lightning_modules import ImageSegmentation, Supervised, windows
from lightning_modules.answers import held_out
from tests import layouts

WIDTH = 32
TREE = Hierarchy.from_nested({"pet": ["cat", "dog"], "car": None}, ["cat", "dog", "car"])


class Blur:
    """A model whose features depend on the pixels up to two away."""

    largest = 0

    def __call__(self, image):
        self.largest = max(self.largest, image[0].numel())
        return avg_pool2d(image, 5, 1, 2).movedim(0, -1).__getitem__


class Patches(ImageSegmentation):
    """Its network reads each 4×4 patch on its own, so that windows change nothing."""

    def __init__(self, **options):
        Supervised.__init__(self, TREE.classes, hierarchy=TREE.to_dict(), **{"dim": None, **options})
        torch.manual_seed(0)
        self.attach(nn.Sequential(nn.ZeroPad2d((0, 3, 0, 3)), nn.Conv2d(3, WIDTH, 4, 4)), WIDTH)
        self.log_step = lambda *arguments: None


class Negated(Patches):
    def features(self, batch):
        return -super().features(batch)


def draw(*size, seed=0, nodes=3):
    generator = torch.Generator().manual_seed(seed)
    target = torch.randint(-1, nodes, (2, *size), generator=generator)
    image = 3 * torch.randn(2, 3, *size, generator=generator)
    return {"image": image, "target": target.where(target >= 0, IGNORE_INDEX), "index": torch.tensor([4, 9])}


@pytest.fixture
def small_pieces(monkeypatch):
    for name, value in {"WHOLE": 400, "WINDOW": 24, "MARGIN": 4, "STRIP": 200}.items():
        monkeypatch.setattr(windows, name, value)


@pytest.mark.parametrize("scale", [1, 1.37, 9])
@pytest.mark.parametrize("shape", [(1, 1), (20, 20), (17, 33), (3, 200), (61, 16), (45, 50)])
def test_pieces_cover_the_file_once_and_join_without_seams(monkeypatch, shape, scale):
    for name, value in {"WHOLE": 400, "WINDOW": 16, "MARGIN": 3, "STRIP": 200}.items():
        monkeypatch.setattr(windows, name, value)
    image = torch.rand(3, *shape, generator=torch.Generator().manual_seed(0))
    size, blur = tuple(round(side * scale) for side in shape), Blur()
    joined = torch.zeros(*size, 3)
    for place, features in windows.pieces(blur, image, size, 3):
        assert features[..., 0].numel() <= 200
        joined[place] += features
    assert blur.largest <= 400
    whole = interpolate(avg_pool2d(image[None], 5, 1, 2), size, mode="bilinear")[0].movedim(0, -1)
    torch.testing.assert_close(joined, whole)


@pytest.mark.parametrize("kind", [Patches, Negated])
@pytest.mark.parametrize(("seen", "size"), [((36, 52), (36, 52)), ((13, 18), (31, 43))])
@torch.no_grad()
def test_large_images_get_the_scores_classes_and_calibration_of_whole_ones(small_pieces, kind, seen, size):
    task, batch = kind().eval(), draw(*size) | {"image": draw(*seen)["image"], "size": torch.tensor([size])}
    batch["target"][1, :20] = IGNORE_INDEX
    features = task.features(batch)
    predicted, expected, whole = Supervised.observe(task, batch), task.score(Source("all")), task.calibrated

    assert not task.fits(batch)
    assert task.observe(batch | {"target": batch["target"].short()}).equal(predicted.short())
    scores = task.score(Source("all"))
    assert (scores["iou_per_class"], scores["ece"]) == (
        expected["iou_per_class"],
        pytest.approx(expected["ece"], abs=1e-5),
    )
    assert task.calibrated.evidence.rows.samples.bincount().equal(whole.evidence.rows.samples.bincount())
    assert task.calibration().temperature == pytest.approx(whole.calibration.temperature, rel=1e-3)
    task.classes_suffice = True
    assert task.predict_step(batch, 0).equal(predicted.int())

    few, at_few = task.thinned(batch)
    step = round(size[1] / at_few.shape[2])
    assert step > 1 and few["target"].equal(batch["target"][:, ::step, ::step])
    torch.testing.assert_close(at_few, features[:, ::step, ::step])


@torch.no_grad()
def test_a_few_labelled_pixels_all_calibrate_and_many_are_thinned_evenly(small_pieces, monkeypatch):
    monkeypatch.setattr(held_out, "MOST_OF_A_SAMPLE", 100)
    task, batch = Patches().eval(), draw(36, 52)
    batch["target"][0], batch["target"][1] = IGNORE_INDEX, torch.arange(36)[:, None] // 12
    batch["target"][0, [1, 30], [7, 50]] = 0
    task.observe(batch)
    rows = task.tally.finish()[2]
    assert (rows.samples == 4).sum() == 2
    assert rows.labels[rows.samples == 9].bincount().tolist() == pytest.approx([33] * 3, abs=12)
    task.observe(batch | {"target": torch.full_like(batch["target"], IGNORE_INDEX)})
    assert task.tally.finish()[2] is None


@pytest.mark.parametrize(
    "options",
    [
        {"head": "euclidean", "head_options": {"temperature": 2.0}},
        {"head": "euclidean", "class_weights": [0.5, 2.0, 0.0], "label_smoothing": 0.1, "level_weight": 0.5},
        {"head": "horosphere", "head_options": {"init": "uniform"}, "class_weights": [0.5, 2.0, 1.0]},
    ],
)
@pytest.mark.parametrize("coarse", [False, True])
def test_wide_features_train_in_strips_with_the_same_gradients_in_less_memory(small_pieces, options, coarse):
    task, batch = Patches(**options), draw(38, 37)
    if coarse:
        task.expect_coarse_targets()
        batch["target"][:, 5:9] = TREE.names.index("pet")

    def step():
        loss = task.training_step(batch, 0)
        loss.backward()
        results.append([loss, *(parameter.grad for parameter in task.parameters())])
        task.zero_grad()

    results = []
    whole = peak_bytes(step, task.device)
    task.max_scores = batch["target"].numel() * WIDTH - 1
    assert peak_bytes(step, task.device) < whole / 2
    torch.testing.assert_close(*results, atol=1e-4, rtol=1e-4)


def test_a_huge_mask_is_counted_and_read_like_any_other(monkeypatch, tmp_path):
    colours = {(9, 0, 0): 7, (0, 9, 0): 3, (0, 0, 0): 255}
    table = label_table.LabelTable(["a", "b"], [7, 3], [255], "", colours)
    table.encoding = "colours"
    labels = np.random.default_rng(0).integers(3, size=(11, 13))
    file = layouts.save(tmp_path / "mask.png", np.array(list(colours), np.uint8)[labels])
    for module in (label_table, encoding):
        monkeypatch.setattr(module, "HUGE", 100)
    assert encoding.check_masks([file], table)[1][0].tolist() == np.bincount(labels.ravel())[:2].tolist()
    targets = table.targets(encoding.read_mask(file, table))
    assert targets.dtype == np.int16
    assert (targets == np.where(labels == 2, IGNORE_INDEX, labels)).all()

import itertools
import re
import subprocess
import sys
import warnings
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.image import AxesImage
from matplotlib.path import Path
from matplotlib.text import Text

import heads
from heads import IGNORE_INDEX
from lightning_modules import PointSegmentation, Pretraining
from lightning_modules.callbacks.watching import undisturbed
from lightning_modules.pictures import PICTURES, Subject
from lightning_modules.pictures.lettering import spread
from lightning_modules.pictures.palette import Palette
from lightning_modules.pictures.sample import Sample, scene_of
from tests.running import ROOT


def words(name, subject):
    with undisturbed(subject.task):
        svg = ElementTree.fromstring(PICTURES[name].render([subject], "svg"))
    return [element.text for element in svg.iter("{http://www.w3.org/2000/svg}text")]


@pytest.mark.parametrize("head", heads.names())
def test_every_head_is_drawn_with_its_classes_named(head, subject_of, artists):
    for name, dim in (("disk", 2), ("disk", 3), ("distances", 3), ("history", 3)):
        subject = subject_of(head, dim)
        assert set(subject.task.classes) <= {text.get_text() for text in artists(name, subject, Text)}


def test_one_dimension_and_two_classes(subject_of):
    subject = subject_of("euclidean", 1, None, ["no", "yes"])
    for name in ("disk", "distances", "confusion"):
        assert "yes" in words(name, subject)


def test_names_stay_text_and_the_users_settings_stay_theirs(subject_of, monkeypatch):
    monkeypatch.setattr("lightning_modules.pictures.fonts._installed", list)  # Some would need Type 3.
    classes = ["$5 or $6", r"$\broken{$", "_private", "猫 & <b>", "two\nlines\x00\udcff"]
    tree = heads.Hierarchy([*classes, "root", "_$left$", "$\\right$"], [6, 6, 7, 7, 7, -1, 5, 5])
    subject = subject_of("horosphere", tree=tree)
    with matplotlib.rc_context({"text.usetex": True}), warnings.catch_warnings(action="error"):
        before = matplotlib.rcParams.copy()
        for name in ("disk", "confusion", "history", "tree"):
            assert {*classes[:4], "two lines  "} <= set(words(name, subject))
        assert {"_$left$", "$\\right$"} <= set(words("disk", subject))
        with undisturbed(subject.task):
            pdf = PICTURES["disk"].render([subject], "pdf")
        assert dict.__eq__(matplotlib.rcParams, before)
    assert b"/FontFile2" in pdf and b"/Type3" not in pdf


def outline(text):
    """The corners of a name's letters, which may be turned."""
    angle = text.get_rotation()
    text.set_rotation(0)
    box = text.get_window_extent()
    anchor = text.get_transform().transform(text.get_position())
    corners = box.expanded(1, 0.7).corners()[[0, 1, 3, 2, 0]] - anchor
    turn = matplotlib.transforms.Affine2D().rotate_deg(angle)
    return Path(turn.transform(corners) + anchor)


@pytest.mark.parametrize(
    ("name", "head", "tree"),
    [
        ("disk", "horosphere", "cub200"),
        ("disk", "euclidean", "cub200"),
        ("disk", "geodesic", "cityscapes"),
        ("tree", "euclidean", "cub200"),
    ],
)
def test_every_class_is_named_and_no_name_covers_another(name, head, tree, subject_of, artists):
    subject = subject_of(head, tree=tree)
    starts = {label[:8] for label in subject.task.classes}
    texts = [text for text in artists(name, subject, Text) if text.get_text()[:8] in starts and text.axes]
    assert len(texts) == len(subject.task.classes)
    assert min(text.get_size() for text in texts) >= 7
    outlines = [(path, path.get_extents()) for path in map(outline, texts)]
    near = ((a, b) for (a, box), (b, other) in itertools.combinations(outlines, 2) if box.overlaps(other))
    assert not any(a.intersects_path(b) for a, b in near)


@settings(derandomize=True, deadline=None, max_examples=50)
@given(st.lists(st.floats(-2, 2), min_size=1, max_size=30))
def test_spread_keeps_order_gaps_and_bounds(wanted):
    places = spread(np.array(wanted), 0.05, -1, 1)[np.argsort(wanted, kind="stable")]
    assert (np.diff(places) > 0.05 - 1e-9).all() and (abs(places) < 1 + 1e-9).all()


@pytest.mark.parametrize("name", heads.Hierarchy.builtin())
def test_branches_hold_each_class_once_and_colours_differ(name):
    tree = heads.Hierarchy.load(name)
    palette = Palette(tree.classes, tree)
    assert [label for branch in palette.branches for label in branch.labels] == tree.leaf_order()
    assert len(np.unique((255 * palette.colours).round(), axis=0)) == len(tree.classes)
    assert len(palette.key()) >= 2


def test_matrices_are_in_the_trees_order(subject_of, artists):
    subject = subject_of("horosphere", 3)
    order, counts = subject.task.tree.leaf_order(), subject.confusion.double()
    assert order != sorted(order)

    def matrices(name):
        images = artists(name, subject, AxesImage)
        return [np.asarray(image.get_array()) for image in images if image.get_array().shape == (10, 10)]

    (shares,) = matrices("confusion")
    np.testing.assert_allclose(shares, (100 * counts / counts.sum(1, keepdim=True))[order][:, order])
    edges, *angles = matrices("distances")
    np.testing.assert_allclose(edges, subject.task.tree.distances()[order][:, order])
    for drawn, points in zip(angles, (subject.snapshots[0], subject.head.prototypes.detach()), strict=True):
        np.testing.assert_allclose(np.cos(np.radians(drawn)), points[order] @ points[order].T, atol=1e-5)


def test_each_of_1024_prototypes_shows_its_own_images(artists):
    torch.manual_seed(0)
    task = Pretraining("cosine", dim=16, backbone="vit_mini", projector_width=8).eval()
    owners = torch.randperm(4096) % 1024
    shades = torch.stack([owners // 32, owners % 32, 0 * owners], 1).byte().numpy()
    features = task.head.prototypes.detach()[owners]
    sample = Sample(features, None, Palette([]), thumbnails=np.tile(shades[:, None, None], (1, 7, 7, 1)))
    (image,) = artists("nearest", Subject(task, 1, sample=sample), AxesImage)
    tiles = np.asarray(image.get_array(), int).reshape(32, 15, 32, 15, 3)[:, 1:, :, :-1]
    assert (32 * tiles[..., 0] + tiles[..., 1] == np.arange(1024).reshape(32, 1, 32, 1)).all()


def test_a_scan_from_above_shows_each_cells_highest_point():
    preprocessing = {"voxel_size": 0.5}
    task = PointSegmentation("minkunet_small", classes=["a", "b", "c"], dim=2, preprocessing=preprocessing)
    points = torch.tensor([[0, 2, 2, 5], [0, 2, 2, 0], [0, -2, 2, 0], [0, 2, -2, 0]])
    batch = {"coordinates": points, "target": torch.tensor([2, 0, 1, IGNORE_INDEX])}
    scene = scene_of(task, batch, torch.tensor([[3.0, 4], [0, 0], [0, 1], [1, 0]]))
    assert (scene.metres, scene.truth.shape, scene.truth.count()) == (3, (6, 6), 3)
    assert (scene.truth[0, 5], scene.truth[0, 1], scene.truth[4, 5]) == (2, 1, IGNORE_INDEX)
    assert scene.distance[0, 5] == 10


@pytest.mark.slow
def test_a_run_imports_the_pictures_only_if_it_draws_them(tmp_path):
    code = """
import sys
from pathlib import Path
from tests.running import fit
for wanted in ("false", "true"):
    fit("classify", Path(sys.argv[1], wanted), "--pictures", wanted)
    print("imported:", "lightning_modules.pictures" in sys.modules)
"""
    done = subprocess.run([sys.executable, "-c", code, tmp_path], cwd=ROOT, capture_output=True, text=True)
    assert re.findall(r"imported: (\w+)", done.stdout) == ["False", "True"], done.stderr


@pytest.mark.slow
def test_more_classes_than_can_be_named(subject_of):
    tree = heads.Hierarchy.from_nested({f"group{g}": [f"c{g}-{n}" for n in range(100)] for g in range(12)})
    subject = subject_of("poincare_mlr", 3, tree)
    for name in ("disk", "distances", "confusion", "tree"):
        shown = words(name, subject)
        assert "group11" in shown and "c11-0" not in shown

"""The drawn coordinates, against the heads' scores and the papers' formulas."""

import math

import numpy as np
import pytest
import torch
from matplotlib.collections import Collection
from matplotlib.image import AxesImage
from matplotlib.patches import Circle
from matplotlib.text import Text

import heads
from heads.geometry import gyroplane, logmap0
from lightning_modules.pictures.plane import Plane


class Ring(heads.HyperbolicHead):
    """Knows nothing of pictures, and has noise and statistics of its own."""

    def __init__(self, *args, **options):
        super().__init__(*args, **options)
        self.norm, self.dropout = torch.nn.BatchNorm1d(self.dim), torch.nn.Dropout()
        self.centres = torch.nn.Parameter(0.5 * torch.randn(self.num_classes, self.dim))

    def scores(self, v):
        return 0.5 - torch.cdist(self.dropout(self.norm(v)), self.centres)


@pytest.fixture
def ring(monkeypatch):
    monkeypatch.setattr(heads, "Ring", Ring, raising=False)
    return "heads.Ring"


def named(collections, prefix):
    return [artist for artist in collections if (artist.get_gid() or "").startswith(prefix)]


def curves(artists, subject):
    drawn = named(artists("disk", subject, Collection), "surface-")
    return [torch.tensor(np.concatenate([np.zeros((0, 2)), *lines.get_segments()])) for lines in drawn]


def tangents(head, places):
    return places if head.curvature is None else logmap0(places / math.sqrt(head.curvature), head.curvature)


def assert_zero_sets(drawn, head, function, basis=None):
    """A step of 1/2,000 of the radius across each vertex must reach both signs of its function."""
    assert sum(map(len, drawn)) > 100 * len(drawn)
    steps = 5e-4 * torch.tensor([[math.cos(n * math.pi / 4), math.sin(n * math.pi / 4)] for n in range(8)])
    for column, places in enumerate(drawn):
        places = places[places.norm(dim=1) < 0.99]
        v = tangents(head, (places[:, None] + steps).flatten(0, 1))
        with torch.no_grad():
            values = function((v if basis is None else v @ basis).float())[:, column].view(-1, 8)
        assert (values.amin(1) < 0).all() and (values.amax(1) > 0).all(), column


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("horosphere", {}),
        ("horosphere", {"curvature": 0.3, "learn_scale": True, "temperature": 0.2}),
        ("horosphere", {"curvature": 2.0, "penalty": 0.2, "scale": 3.0}),
        ("horosphere_scaled", {}),
        ("ideal", {}),
        ("gyroplane", {"curvature": 0.5}),
        ("poincare_mlr", {"curvature": 2.0}),
        ("euclidean", {}),
    ],
)
def test_a_drawn_surface_is_the_zero_level_set_of_the_heads_score(name, options, subject_of, artists):
    subject = subject_of(name, **options)
    drawn = curves(artists, subject)
    assert len(drawn) == 10
    assert_zero_sets(drawn, subject.head, subject.head)


def test_a_horosphere_is_the_papers_circle_and_touches_its_prototype(subject_of, artists):
    subject = subject_of("horosphere")
    (marks,) = named(artists("disk", subject, Collection), "prototypes")
    prototypes, radii = subject.head.prototypes.detach(), (1 + (subject.head.bias.detach() / 2).tanh()) / 2
    np.testing.assert_allclose(marks.get_offsets(), prototypes, atol=1e-6)
    for places, p, radius in zip(curves(artists, subject), prototypes, radii, strict=True):
        offsets = places - (1 - radius) * p
        assert (offsets.norm(dim=1) - radius).abs().max() < 5e-4
        angles = torch.atan2(offsets[:, 1], offsets[:, 0]).sort().values
        assert angles.diff(append=angles[:1] + 2 * math.pi).max() < 0.2  # The whole circle is there.


def test_a_clip_is_marked_and_holds_the_embeddings(subject_of, artists):
    subject = subject_of("horosphere", clip=0.8, curvature=2.0)
    radius = math.tanh(math.sqrt(2) * 0.8)
    assert [circle.radius for circle in artists("disk", subject, Circle)] == pytest.approx([1, radius])
    (dots,) = named(artists("disk", subject, Collection), "embeddings")
    assert np.linalg.norm(dots.get_offsets(), axis=1).max() == pytest.approx(radius)
    reached = [places[places.norm(dim=1) < radius] for places in curves(artists, subject)]
    assert_zero_sets(reached, subject.head, subject.head)


def test_the_hierarchical_softmax_shows_a_gyroplane_for_each_node(subject_of, artists):
    subject = subject_of("his")
    head, drawn = subject.head, curves(artists, subject)
    assert len(drawn) == len(head.nodes) > 10
    assert_zero_sets(drawn, head, lambda v: gyroplane(v, head.points, head.normals))


def test_a_head_that_knows_nothing_of_pictures_is_traced_and_left_as_it_was(ring, subject_of, artists):
    subject = subject_of(ring)
    subject.task.train()
    state = torch.get_rng_state()
    drawn = curves(artists, subject)
    assert subject.head.training and subject.head.norm.num_batches_tracked == 0
    assert torch.equal(state, torch.get_rng_state())
    assert_zero_sets(drawn, subject.head, subject.head.eval())


def test_above_dim_2_the_curves_are_true_cuts_and_the_picture_says_so(subject_of, artists):
    subject = subject_of("horosphere", dim=3)
    subject.sample.features[:, 1] *= 0.01
    basis = Plane(subject).basis
    torch.testing.assert_close(basis @ basis.T, torch.eye(2).double())
    assert basis[:, 1].abs().max() < 0.01
    assert_zero_sets(curves(artists, subject), subject.head, subject.head, basis)
    words = " ".join(text.get_text() for text in artists("disk", subject, Text))
    assert "A projection of the 3-dimensional" in words and "100%" in words


def test_prototypes_inside_the_ball_are_where_the_head_has_them(subject_of, artists):
    subject = subject_of("geodesic", curvature=4.0)
    (marks,) = named(artists("disk", subject, Collection), "prototypes")
    np.testing.assert_allclose(marks.get_offsets(), 2 * subject.head.prototypes.detach(), atol=1e-5)


def test_a_flat_head_gets_no_disk(subject_of, artists):
    subject = subject_of("euclidean")
    assert not artists("disk", subject, Circle)
    (dots,) = named(artists("disk", subject, Collection), "embeddings")
    np.testing.assert_allclose(np.sort(dots.get_offsets(), 0), np.sort(subject.sample.features, 0))


@pytest.mark.parametrize("options", [{}, {"decision": "tree", "curvature": 0.5}])
def test_a_region_has_the_colour_of_the_class_predicted_there(options, subject_of, artists):
    subject = subject_of("horosphere", **options)
    (image,) = artists("regions", subject, AxesImage)
    pixels = np.asarray(image.get_array())
    assert image.origin == "lower"
    cells = np.random.default_rng(0).integers(len(pixels), size=(500, 2))
    places = torch.tensor((2 * cells + 1) / len(pixels) - 1)
    tint = 1 - pixels[cells[:, 1], cells[:, 0]] / 255
    inside = (places.norm(dim=1) < 0.99).numpy() & tint.any(1)
    colours = subject.palette.colours
    hues = (1 - colours) / np.linalg.norm(1 - colours, axis=1, keepdims=True)
    expected = subject.head.predict(tangents(subject.head, places[inside]))
    assert inside.sum() > 300
    assert ((tint[inside] @ hues.T).argmax(1) == expected.numpy()).all()

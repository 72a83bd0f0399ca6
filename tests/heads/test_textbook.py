"""Each head against its paper's formula in ball coordinates, computed with geoopt in float64."""

import geoopt
import pytest
import torch
from torch.testing import assert_close

import heads
from heads import textbook

HYPERBOLIC = [name for name in heads.names() if "curvature" in heads.describe(name).options]
CASES = [
    *((name, {"temperature": 0.5}) for name in heads.names()),
    *((name, {"curvature": c}) for name in HYPERBOLIC for c in (0.01, 0.3, 2.5)),
    *((name, {"clip": 0.7}) for name in HYPERBOLIC),
    ("horosphere", {}),
    ("horosphere", {"penalty": 0.5, "curvature": 0.3}),
    ("horosphere", {"bias": False, "freeze": True}),
    ("horosphere_scaled", {"learn_scale": True, "penalty": 0.1, "temperature": 2, "curvature": 0.3}),
    ("busemann", {"penalty": 0.75, "clip": None}),
    ("metric_guided", {"penalty": 3}),
    ("poincare_mlr", {"bias": False}),
    ("euclidean", {"bias": False}),
]


@pytest.mark.parametrize(("name", "options"), CASES, ids=str)
def test_scores_loss_and_gradients(build, name, options):
    head = build(name, **options).double()
    v = (0.6 * torch.randn(40, 3, dtype=torch.float64)).requires_grad_()
    target = torch.randint(head.num_classes, (40,))
    assert_close(head(v), textbook.scores(name, head, v), rtol=1e-7, atol=1e-8)
    loss, expected = head.loss(v, target), textbook.loss(name, head, v, target)
    assert_close(loss, expected)
    inputs = [v, *head.parameters()]
    assert_close(torch.autograd.grad(loss, inputs), torch.autograd.grad(expected, inputs))


@pytest.mark.parametrize(("scale", "factor"), [("dim", 3), (0.5, 0.5)])
def test_a_scaled_busemann_head_has_the_papers_loss_of_shorter_features(build, scale, factor):
    plain, scaled = (build("busemann", penalty=0.75, scale=each).double() for each in (1, scale))
    v, target = 2 * torch.randn(40, 3, dtype=torch.float64), torch.randint(plain.num_classes, (40,))
    assert_close(scaled.loss(factor * v, target), textbook.loss("busemann", plain, v, target))
    assert_close(scaled(factor * v), factor * plain(v))


@pytest.mark.parametrize("name", HYPERBOLIC)
def test_gradient_at_the_origin_is_the_true_one(build, name):
    head = build(name, curvature=0.3)
    origin, target = torch.zeros(6, 3, requires_grad=True), torch.arange(6)
    jacobian = torch.autograd.functional.jacobian(head, torch.zeros(3))
    (gradient,) = torch.autograd.grad(head.loss(origin, target), origin)

    head.double()
    step = 1e-5 * torch.eye(3, dtype=torch.float64)
    expected = (textbook.scores(name, head, step) - textbook.scores(name, head, -step)).T / 2e-5
    assert_close(jacobian, expected.float(), rtol=1e-4, atol=1e-5)
    for row, axis in [(0, 0), (3, 1), (5, 2)]:
        ahead, behind = (textbook.loss(name, head, s * step[[axis]], target[[row]]) for s in (1, -1))
        assert 6 * gradient[row, axis].item() == pytest.approx((ahead - behind).item() / 2e-5, abs=1e-4)


@pytest.mark.parametrize("name", HYPERBOLIC)
def test_radius_is_the_distance_from_the_origin_after_clipping(build, name):
    head = build(name, curvature=0.3, clip=1.5)
    v = torch.tensor([[0.3, 0.4, 0.0], [0.0, 30.0, 0.0]])
    ball = geoopt.PoincareBall(head.curvature)
    assert_close(head.radius(v), ball.dist0(ball.expmap0(v * torch.tensor([[1], [0.05]]))))


@pytest.mark.parametrize("name", heads.names())
def test_many_classes_and_dimensions(name):
    """Wide matrices are stored and multiplied the other way round."""
    torch.manual_seed(0)
    tree = heads.Hierarchy.from_nested({f"g{i}": [f"c{i}x{j}" for j in range(10)] for i in range(7)})
    options = {"init": "uniform"} if "init" in heads.describe(name).options else {}
    head = heads.create(name, 20, hierarchy=tree, **options).double()
    v, target = (0.2 * torch.randn(9, 20, dtype=torch.float64)).requires_grad_(), torch.randint(70, (9,))
    assert_close(head(v), textbook.scores(name, head, v))
    losses = head.loss(v, target), textbook.loss(name, head, v, target)
    assert_close(*(torch.autograd.grad(loss, [v, *head.parameters()]) for loss in losses))

import math

import ot
import pytest
import torch
from lightly.loss import MSNLoss
from torch.distributions import Categorical
from torch.nn.functional import one_hot

import heads
from heads import InputError
from lightning_modules.hmsn import Health, Objective, sinkhorn


@pytest.mark.parametrize(("iterations", "weight"), [(3, 1.0), (0, 1.0), (3, 0.4)])
def test_cosine_gives_lightlys_msn_loss_and_gradient(iterations, weight):
    torch.manual_seed(0)
    head = heads.create("cosine", dim=8, num_classes=12).double()
    anchors = torch.randn(3, 10, 8, dtype=torch.float64, requires_grad=True)
    targets = torch.randn(10, 8, dtype=torch.float64, requires_grad=True)

    objective = Objective(sinkhorn_iterations=iterations, mean_entropy_weight=weight)
    ours, _ = objective(head(anchors), head(targets))
    theirs = MSNLoss(0.1, iterations, weight)(anchors.flatten(0, 1), targets, head.prototypes, 0.25)

    torch.testing.assert_close(ours + weight * math.log(12), theirs)
    inputs = [anchors, head.prototypes]
    torch.testing.assert_close(
        torch.autograd.grad(ours, inputs, retain_graph=True), torch.autograd.grad(theirs, inputs)
    )
    assert torch.autograd.grad(ours, targets, allow_unused=True) == (None,)


def test_beta_adds_the_anchors_entropy():
    torch.manual_seed(0)
    anchors, targets = (
        torch.randn(2, 5, 7, dtype=torch.float64, requires_grad=True),
        torch.randn(5, 7).double(),
    )
    added = Objective(entropy_weight=0.3)(anchors, targets)[0] - Objective()(anchors, targets)[0]
    expected = 0.3 * Categorical(logits=anchors / 0.1).entropy().mean()
    torch.testing.assert_close(added, expected)
    torch.testing.assert_close(torch.autograd.grad(added, anchors), torch.autograd.grad(expected, anchors))


def test_sinkhorn_converges_to_the_entropic_plan():
    torch.manual_seed(0)
    logits = torch.randn(9, 4, dtype=torch.float64)
    plan = ot.sinkhorn(logits.new_full((9,), 1 / 9), logits.new_full((4,), 1 / 4), -logits, 1.0)
    torch.testing.assert_close(sinkhorn(logits, 200), 9 * plan, atol=1e-5, rtol=0)


def test_unbounded_scores_stay_finite():
    torch.manual_seed(0)
    anchors, targets = (1e3 * torch.randn(2, 4, 50)).requires_grad_(), 1e3 * torch.randn(4, 50)
    loss, terms = Objective(entropy_weight=0.1)(anchors, targets)
    loss.backward()
    assert all(value.isfinite().all() for value in (loss, anchors.grad, *terms.values()))


@pytest.mark.parametrize("name", ["cosine", "geodesic", "ideal"])
def test_the_loss_prefers_anchors_at_their_targets_prototype(name):
    torch.manual_seed(0)
    head = heads.create(name, dim=6, num_classes=6)
    points = torch.nn.functional.normalize(head.prototypes.detach(), dim=1)
    assert head(points).argmax(1).tolist() == list(range(6))  # Fails if Eq. 8 keeps its printed sign.
    agreeing, differing = (Objective()(head(a)[None], head(points))[0] for a in (points, points.roll(1, 0)))
    assert agreeing < differing


def test_a_zero_temperature_is_refused():
    with pytest.raises(InputError, match="target_temperature"):
        Objective(target_temperature=0)


def epoch(features, nearest):
    health = Health()
    health.observe(features, one_hot(nearest, 40).float())
    health.finish_epoch(0)
    return float(health.prototypes_in_use)


def test_a_healthy_epoch_says_nothing(caplog):
    assert epoch(torch.eye(200), torch.arange(200) % 30) == 0.75
    assert not caplog.text


def test_few_prototypes_are_announced(caplog):
    epoch(torch.eye(200), torch.arange(200) % 2)
    assert "collapsed in epoch 1: the images fall on only 2 of 40 prototypes" in caplog.text


def test_equal_features_are_announced(caplog):
    epoch(torch.ones(200, 8), torch.arange(200) % 40)
    assert "nearly the same features" in caplog.text

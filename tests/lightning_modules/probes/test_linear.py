import math
from functools import partial

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn

import heads
from lightning_modules.probes import linear
from lightning_modules.probes.linear import AsProjected, Batches, draw

TREE = heads.Hierarchy.load("cifar10")
WIDTH = 16


@pytest.fixture(scope="module")
def projected():
    return AsProjected(nn.BatchNorm1d(WIDTH).requires_grad_(False), clip=1.5, curvature=0.5)


@pytest.fixture(scope="module")
def blobs():
    generator = torch.Generator().manual_seed(0)
    labels = torch.arange(200) % 10
    centres = torch.randn(10, WIDTH, generator=generator)
    return centres[labels] + 0.2 * torch.randn(200, WIDTH, generator=generator), labels


def build(name, projected):
    torch.manual_seed(0)
    return linear.LinearProbe(name, {}, WIDTH, 10, TREE, projected)


@pytest.mark.parametrize("name", heads.names())
def test_every_head_learns_and_leaves_the_projector_alone(name, projected, blobs):
    before = {key: value.clone() for key, value in projected.state_dict().items()}
    probe = build(name, projected)
    linear.train(probe, 0.1 if probe.hyperbolic else 1.6, Batches(*blobs, 30, 100, 0))
    assert (probe.predict(blobs[0]) == blobs[1]).float().mean() > 0.9
    torch.testing.assert_close(projected.state_dict(), before, rtol=0, atol=0)


def test_the_euclidean_probe_is_msns_recipe_in_plain_torch(projected, blobs):
    probe = build("euclidean", projected)
    norm, layer = nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 10)
    layer.load_state_dict(probe.head.state_dict())
    batches = Batches(*blobs, 3, 64, 0)
    assert len(list(batches)) == len(batches) == 12
    optimizer = torch.optim.SGD([*norm.parameters(), *layer.parameters()], 0.4, 0.9, nesterov=True)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, len(batches))
    for features, labels in batches:
        optimizer.zero_grad()
        nn.functional.cross_entropy(layer(nn.functional.normalize(norm(features))), labels).backward()
        optimizer.step()
        schedule.step()

    linear.train(probe, 25.6, batches)  # An earlier trial must leave no trace.
    linear.train(probe, 0.4, batches)
    torch.testing.assert_close(probe.head.weight, layer.weight)


@pytest.mark.parametrize("hyperbolic", [False, True])
@pytest.mark.parametrize("best", linear.RATES)
def test_the_search_reaches_any_rate_even_from_where_training_diverges(best, hyperbolic):
    def cost(rate):
        return (math.inf if rate > 4 * best else abs(math.log(rate / best)),)

    assert linear.search(cost, hyperbolic) == best


def test_rates_are_judged_on_rows_that_their_trials_never_saw(projected, blobs, monkeypatch):
    probe, trained, judged = build("euclidean", projected), set(), set()
    loss = probe.loss

    def watched(features, labels):
        (trained if torch.is_grad_enabled() else judged).update(features[:, 0].tolist())
        return loss(features, labels)

    monkeypatch.setattr(probe, "loss", watched)
    linear.held_out_rate(probe, Batches(*blobs, 4, 64, 0))
    assert (len(trained), len(judged), len(trained | judged)) == (180, 20, 200)


def test_a_hyperbolic_probe_survives_a_rate_far_above_its_best(projected, blobs):
    probe = build("poincare_mlr", projected)
    unlearnable = blobs[0], blobs[1].sort().values
    linear.train(probe, 1.6, Batches(*unlearnable, 25, 50, 0))
    assert probe.mean_loss(*unlearnable) < 10


@settings(derandomize=True, deadline=None, max_examples=50)
@given(st.lists(st.integers(0, 6), min_size=1, max_size=60), st.integers(1, 6), st.integers(0, 99))
def test_each_class_gives_its_count_and_draws_are_nested(labels, shots, seed):
    labels = np.array(labels)
    rows = draw(labels, partial(min, shots), seed)
    assert rows.tolist() == sorted(set(rows))
    assert np.bincount(labels[rows]).tolist() == np.bincount(labels).clip(max=shots).tolist()
    assert set(rows) <= set(draw(labels, partial(min, shots + 1), seed))


def test_seeds_draw_other_rows():
    labels = np.arange(1000) % 10
    assert len({tuple(draw(labels, lambda size: 1, 0, split)) for split in range(5)}) == 5

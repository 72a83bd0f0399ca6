"""Past the size of a table of all pairs, heads follow the tree's own structure."""

import signal

import pytest
import torch

import heads
from experiments.benchmarks.generated_data import taxonomy
from heads import metric_guided
from lightning_modules.callbacks.checkpointing import Checkpointing
from tests.running import assert_identical, checkpoint, fit, horolab, tiny


@pytest.fixture(scope="module")
def tree():
    return taxonomy(0.11)


@pytest.mark.parametrize("name", heads.names())
def test_no_head_holds_a_table_of_pairs(name, tree):
    with heads.prototypes.deferred():
        head = heads.create(name, 3, hierarchy=tree, decision="tree")
    assert sum(tensor.numel() for tensor in head.buffers()) < len(tree.classes) ** 2 / 10


def test_the_decision_is_the_least_expected_distance(tree):
    torch.manual_seed(0)
    head = heads.create("euclidean", 8, hierarchy=tree, decision="tree").double()
    features = 5 * torch.randn(200, 8).double()
    expected = (head.log_probs(features).exp() @ tree.distances().double()).argmin(1)
    assert head.predict(features).equal(expected)
    assert not head(features).argmax(1).equal(expected)


def test_sampled_pairs_estimate_the_distortion_and_its_gradient(tree):
    torch.manual_seed(0)
    head = heads.create("metric_guided", 4, hierarchy=tree)
    pairs = torch.triu_indices(len(tree.classes), len(tree.classes), 1)
    ratio = torch.pdist(head.prototypes) / tree.distances()[*pairs]
    exact = 1 - ratio.mean() ** 2 / ratio.square().mean()
    estimates = torch.stack([head.distortion() for _ in range(1000)])
    assert estimates.mean().item() == pytest.approx(exact.item(), rel=0.02)
    ours, theirs = (torch.autograd.grad(value, head.prototypes)[0] for value in (estimates.mean(), exact))
    assert (ours - theirs).norm() < 0.25 * theirs.norm()


def test_training_scores_stay_close_and_finite_on_a_prototype(tree):
    torch.manual_seed(0)
    head = heads.create("metric_guided", 16, hierarchy=tree)
    features = torch.cat([torch.randn(30, 16), head.prototypes[:30].detach()]).requires_grad_()
    exact = -(features[:, None].double() - head.prototypes.double()).norm(dim=-1)
    assert (head(features) - exact).abs().max() < 5e-3
    head.loss(features, torch.arange(60) % 30).backward()
    assert features.grad.norm(dim=1).max() <= 2 / 60
    assert (head.eval()(features) - exact).abs().max() < 1e-5


def test_a_resumed_run_samples_the_same_pairs(tmp_path, monkeypatch):
    monkeypatch.setattr(metric_guided, "MOST_TABULATED", 4)
    options = ["--model.head", "metric_guided", "--trainer.max_epochs", "2"]
    fit("classify", tmp_path / "whole", *options)
    with monkeypatch.context() as patch:
        patch.setattr(Checkpointing, "on_train_batch_start", lambda *_: signal.raise_signal(signal.SIGTERM))
        assert horolab(*tiny("classify", tmp_path / "run", *options)) == 128 + signal.SIGTERM
    fit("classify", tmp_path / "run", *options)
    assert_identical(*(checkpoint(tmp_path / name)["state_dict"] for name in ("run", "whole")))

import pytest
import torch
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy
from torch.testing import assert_close

import heads

BINARY = [name for name in heads.names() if heads.describe(name).cls.supports_binary]


def test_weights_and_ignored_targets_follow_cross_entropy(build):
    head = build("euclidean")
    v, target, weight = torch.randn(30, 3), torch.randint(6, (30,)), torch.rand(6)
    assert_close(head.loss(v, target, 2, weight), cross_entropy(head(v), target, weight, ignore_index=2))


def test_255_is_a_class_by_default():
    head = heads.create("euclidean", 2, 300)
    assert head.loss(torch.randn(1, 2), torch.tensor([255])) > 0


@pytest.mark.parametrize("name", BINARY)
def test_one_score_is_a_logistic_classifier(name):
    torch.manual_seed(0)
    head = heads.create(name, 3, num_classes=1, temperature=0.5)
    v, target = torch.randn(50, 3), torch.randint(2, (50,))
    logit = head(v)[:, 0] / 0.5
    assert head(v).shape == (50, 1)
    assert_close(head.log_probs(v).exp(), torch.stack([1 - logit.sigmoid(), logit.sigmoid()], 1))
    assert_close(head.loss(v, target), binary_cross_entropy_with_logits(logit, target.float()))
    assert torch.equal(head.predict(v), (logit > 0).long())


@pytest.mark.parametrize("name", ["geodesic", "busemann"])
def test_heads_with_no_logistic_form_say_so(name):
    with pytest.raises(heads.InputError, match=f"{name}.*num_classes=2"):
        heads.create(name, 3, num_classes=1)


def test_tree_decision_prefers_a_likely_branch_to_a_lone_favourite(uneven_tree):
    probs = {"cat": 0.35, "dog": 0.01, "cloud": 0.01, "bus": 0.3, "truck": 0.28, "bike": 0.05}
    logits = torch.tensor([probs[name] for name in uneven_tree.classes]).log()
    for decision, expected in [("argmax", "cat"), ("tree", "bus")]:
        head = heads.create("euclidean", 6, hierarchy=uneven_tree, decision=decision, bias=False)
        head.load_state_dict({"weight": torch.eye(6)})
        assert uneven_tree.classes[head.predict(logits)] == expected


@pytest.mark.parametrize("name", heads.names())
def test_tree_decision_has_the_least_expected_distance(build, uneven_tree, name):
    head = build(name, decision="tree")
    v = torch.randn(4, 10, 3)
    costs = (head.log_probs(v).exp()[..., None] * uneven_tree.distances()).sum(-2)
    assert_close(costs.gather(-1, head.predict(v)[..., None])[..., 0], costs.amin(-1))


@pytest.mark.parametrize("name", ["euclidean", "cosine", "metric_guided"])
def test_flat_heads_measure_plain_length(build, name):
    head = build(name)
    assert (head.curvature, head.clip) == (None, None)
    assert head.radius(torch.tensor([3.0, 4.0, 0.0])) == 5


@pytest.mark.parametrize(
    ("features", "target", "weight", "message"),
    [
        (torch.zeros(2, 3, 8, 8), torch.zeros(2, 8, 8).long(), None, r"\(2, 3, 8, 8\).*channels last"),
        (torch.zeros(2, 4, 3), torch.zeros(4, 2).long(), None, r"shape \(2, 4\), not .* \(4, 2\)"),
        (torch.zeros(2, 3), torch.zeros(2), None, "class indices.*float32"),
        (torch.zeros(2, 3), torch.tensor([0, 255]), None, "target 255.*0 to 5.*ignore_index is -100"),
        (torch.zeros(2, 3), torch.tensor([-1, 0]), None, "target -1"),
        (torch.zeros(2, 3), torch.tensor([1, 0]), torch.ones(7), r"\(6,\), not \(7,\)"),
    ],
)
def test_bad_batches_are_named(build, features, target, weight, message):
    with pytest.raises(heads.InputError, match=message):
        build("horosphere").loss(features, target, weight=weight)


@pytest.mark.parametrize("name", heads.names())
def test_a_nan_feature_is_not_hidden(build, name):
    v = torch.tensor([[0.1, torch.nan, 0.2], [1, 2, 3]])
    assert build(name).loss(v, torch.tensor([0, 1])).isnan()


@pytest.mark.parametrize("decision", ["argmax", "tree"])
@pytest.mark.parametrize("name", heads.names())
def test_log_probabilities_decide_as_predict_does_without_scoring_again(name, decision, build):
    head, v = build(name, decision=decision), torch.randn(2, 50, 3)
    expected, log_probs = head.predict(v), head.log_probs(v)
    head.scores = None
    assert torch.equal(head.predict_given(v, log_probs), expected)


def test_a_heads_own_predict_is_asked():
    class Contrary(heads.euclidean.Euclidean):
        def predict(self, features):
            return self(features).argmin(-1)

    head, v = Contrary(3, 5), torch.randn(20, 3)
    assert torch.equal(head.predict_given(v, head.log_probs(v)), head(v).argmin(-1))


def test_by_default_a_sketch_has_the_gradients_of_the_scores_at_the_origin(build):
    head = build("poincare_mlr", curvature=0.5)
    gradients = torch.autograd.functional.jacobian(head, torch.zeros(3))
    assert_close(heads.Head.sketch(head).prototypes, gradients, atol=1e-3, rtol=1e-3)

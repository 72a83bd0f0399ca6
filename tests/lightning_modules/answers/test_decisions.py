import math

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from heads import Head, Hierarchy, InputError
from lightning_modules import Classification
from lightning_modules.answers import decisions
from lightning_modules.answers.decisions import UNSURE, Answering

TREE = Hierarchy.from_nested(
    {"thing": {"vehicle": ["bus", "truck"]}, "animal": ["cat", "dog", "fox"], "above": {"air": ["sky"]}}
)


class Logits(Head):
    def scores(self, v):
        return v


def model(threshold=None, tree=TREE, **options):
    """The answers of a model whose features are its logits."""
    return Answering(Logits(len(tree.classes), len(tree.classes), tree, **options), tree, threshold=threshold)


def answer(answering, **probabilities):
    row = [probabilities.get(name, 1e-12) for name in answering.tree.classes]
    answers = answering(torch.tensor([row]).log())
    return answering.names[answers.node], pytest.approx(float(answers.probability), abs=1e-6)


@pytest.mark.parametrize(
    ("threshold", "probabilities", "expected"),
    [
        (None, {"bus": 0.5, "truck": 0.45, "cat": 0.05}, ("bus", 0.5)),
        (0.4, {"bus": 0.5, "truck": 0.45, "cat": 0.05}, ("bus", 0.5)),
        (0.9, {"bus": 0.5, "truck": 0.45, "cat": 0.05}, ("vehicle", 0.95)),
        (0.99, {"bus": 0.5, "truck": 0.45, "cat": 0.05}, (UNSURE, 1)),
        (1, {"bus": 0.5, "truck": 0.45, "cat": 0.05}, (UNSURE, 1)),
        (0.9, {"sky": 0.95, "cat": 0.05}, ("sky", 0.95)),
        (0.7, {"bus": 0.28, "cat": 0.24, "dog": 0.24, "fox": 0.24}, (UNSURE, 1)),
        (0, {"bus": 0.5, "truck": 0.45, "cat": 0.05}, ("bus", 0.5)),
    ],
)
def test_the_answer_is_the_first_sure_node_above_the_class(threshold, probabilities, expected):
    assert answer(model(threshold), **probabilities) == expected


def test_without_a_tree_the_answer_is_a_class_or_unsure():
    task = Classification("resnet8", classes=["cat", "dog"])
    task.head = Logits(2, 2)
    assert answer(task.answering(0.7), cat=0.2, dog=0.8) == ("dog", 0.8)
    assert answer(task.answering(0.9), cat=0.2, dog=0.8) == (UNSURE, 1)
    assert task.answering().ancestors(0) == []


def test_a_root_with_a_name_is_an_answer_and_an_ancestor():
    answering = model(0.9, Hierarchy.from_nested({"animal": {"pet": ["cat", "dog"], "wild": ["fox"]}}))
    assert answer(answering, cat=0.5, fox=0.5) == ("animal", 1)
    assert answering.ancestors(0) == ["animal", "pet"]


def test_the_heads_decision_holds_wherever_it_is_sure_enough():
    probabilities = {"bus": 0.3, "cat": 0.25, "dog": 0.23, "fox": 0.22}
    assert answer(model(), **probabilities) == ("bus", 0.3)
    assert answer(model(decision="tree"), **probabilities) == ("cat", 0.25)
    assert answer(model(0.1, decision="tree"), **probabilities) == ("cat", 0.25)


def test_uncertainty_is_the_normalised_entropy():
    logits = torch.tensor([[0.0] * 6, [0, 0] + [-math.inf] * 4, [1e4] + [0] * 5])
    expected = [1, math.log(2) / math.log(6), 0]
    assert model()(logits).uncertainty.tolist() == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("threshold", [-0.1, 90, math.nan])
def test_a_threshold_is_a_probability(threshold):
    with pytest.raises(InputError, match="from 0 to 1"):
        model(threshold)


def test_chunks_and_leading_shapes_change_nothing(monkeypatch):
    logits = torch.randn(2, 3, 5, 6, generator=torch.Generator().manual_seed(0))
    whole = model(0.6)(logits.flatten(0, 2))
    monkeypatch.setattr(decisions, "EVALUATION_SCORES", 24)
    for ours, expected in zip(model(0.6)(logits), whole, strict=True):
        torch.testing.assert_close(ours, expected.view(2, 3, 5))


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.lists(st.integers(0, 99), min_size=3, max_size=14), st.floats(0.51, 0.99))
def test_random_trees_agree_with_a_walk_down_from_the_root(draws, threshold):
    nested = [{}, {}, {}]
    nested[0].update(a=nested[1], b=nested[2])
    for number, draw in enumerate(draws):
        nested.append({})
        nested[draw % (len(nested) - 1)][f"n{number}"] = nested[-1]
    tree = Hierarchy.from_nested(_leaves_as_none(nested[0]))
    logits = 3 * torch.randn(20, len(tree.classes), generator=torch.Generator().manual_seed(0)).double()
    answering = model(threshold, tree)
    answers = answering(logits)
    for probs, ours, probability in zip(logits.softmax(1).tolist(), *answers[:2], strict=True):
        mass = [
            sum(p for leaf, p in enumerate(probs) if node in tree.path(leaf))
            for node in range(len(tree.names))
        ]
        node = -1
        while sure := [n for n, parent in enumerate(tree.parents) if parent == node and mass[n] >= threshold]:
            (node,) = sure
        assert (ours, float(probability)) == (node, pytest.approx(mass[node]))
        assert node in answering.possible


def _leaves_as_none(group):
    return {name: _leaves_as_none(inner) if inner else None for name, inner in group.items()}

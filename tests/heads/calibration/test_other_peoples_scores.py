"""Scores in the orders and forms that other models give them in."""

import numpy as np
import pytest
from scipy.special import expit, softmax

from heads import Calibration, Hierarchy, InputError
from heads.calibration import cross_validate, evaluate

TREE = Hierarchy.from_nested(
    {"pet": ["dog", "cat", "rat"], "vehicle": ["van", "bus", "car"], "plant": ["oak", "elm", "fir", "ash"]}
)
NAMES, SORTED = np.array(TREE.classes), np.argsort(TREE.classes)


def draw(seed, size=600):
    """In the tree's order. Relatives are confused."""
    rng = np.random.default_rng(seed)
    labels = rng.integers(10, size=size)
    return rng.normal(size=(size, 10)) + 3 - 0.75 * TREE.distances().numpy()[labels], labels


(SCORES, LABELS), (NEW, NEW_LABELS) = draw(0), draw(1, 2000)
EXPECTED = Calibration.fit(SCORES, LABELS, TREE)


def right(nodes):
    return np.mean([node in TREE.path(label) for node, label in zip(nodes, NEW_LABELS, strict=True)])


@pytest.mark.parametrize("labels", [NAMES[LABELS], list(NAMES[LABELS]), SORTED.argsort()[LABELS]])
def test_named_columns_may_have_any_order(labels, tmp_path):
    Calibration.fit(SCORES[:, SORTED], labels, TREE, classes=NAMES[SORTED]).save(tmp_path / "c.json")
    named = Calibration.load(tmp_path / "c.json")
    for options in ({}, {"among": ["pet", "bus"]}, {"protect": "elm"}):
        assert (named.answer(NEW[:, SORTED], **options).node == EXPECTED.answer(NEW, **options).node).all()
    np.testing.assert_allclose(
        named.probabilities(NEW[:, SORTED]), EXPECTED.probabilities(NEW)[:, SORTED], atol=1e-6
    )
    assert (
        evaluate(named, SCORES[:, SORTED], labels)["answers"] == evaluate(EXPECTED, SCORES, LABELS)["answers"]
    )
    figures = cross_validate(SCORES[:, SORTED], labels, TREE, classes=NAMES[SORTED])
    assert figures["answers"] == cross_validate(SCORES, LABELS, TREE)["answers"]


@pytest.mark.parametrize(
    ("scores", "labels", "message"),
    [
        (SCORES[:, SORTED], LABELS, "in sorted order"),
        (SCORES[:, SORTED], NAMES[LABELS], "in sorted order"),
        (SCORES[:, SORTED], SORTED.argsort()[LABELS], "in sorted order"),
        (SCORES[::-1], LABELS, "no better than chance"),
        (SCORES, LABELS + 1, "subtract 1 from all"),
        (SCORES, np.where(LABELS == 0, "dgo", NAMES[LABELS]), "'dgo'"),
        (expit(SCORES[:, 0]), LABELS, "give two columns"),
        (SCORES[:, :1], LABELS, "give two columns"),
        (expit(SCORES), LABELS, "form="),
        (255 * expit(SCORES), LABELS, "form="),
    ],
)
def test_scores_that_would_be_misread_are_refused(scores, labels, message):
    with pytest.raises(InputError, match=message):
        Calibration.fit(scores, labels, TREE)


def test_a_rare_class_that_is_never_the_best_is_not_taken_for_chance():
    rng = np.random.default_rng(0)
    labels = (rng.random(1000) < 0.03).astype(int)
    scores = np.stack([np.zeros(1000), rng.normal(size=1000) + 1.5 * labels - 6], 1)
    assert not scores.argmax(1).any() and Calibration.fit(scores, labels).samples == 1000


def test_numbers_that_name_classes_are_names():
    tree = Hierarchy([*map(str, range(1, 11)), *TREE.names[10:]], TREE.parents)
    calibration = Calibration.fit(SCORES, LABELS + 1, tree, classes=np.arange(1, 11))
    assert (calibration.answer(NEW).node == EXPECTED.answer(NEW).node).all()
    assert (
        calibration.answer(NEW, among=[1, 2]).node == EXPECTED.answer(NEW, among=["dog", "cat"]).node
    ).all()
    with pytest.raises(InputError, match="among has 0"):
        calibration.answer(NEW, among=[0, 1])


def top_five(logits):
    return np.where(logits >= np.sort(logits)[:, [-5]], softmax(logits, 1), 0)


FORMS = {
    "logits": lambda logits: logits,
    "softmax": lambda logits: softmax(logits, 1),
    "rounded": lambda logits: softmax(logits, 1).round(2),
    "top five": top_five,
    "percent": lambda logits: 100 * softmax(logits, 1),
    "bytes": lambda logits: (255 * softmax(logits, 1)).round().astype(np.uint8),
    "sigmoid": expit,
}


@pytest.mark.parametrize("name", FORMS)
def test_each_form_is_read_as_what_it_is_also_a_row_at_a_time(name):
    form = FORMS[name]
    calibration = Calibration.fit(form(SCORES), LABELS, TREE, form="sigmoid" if name == "sigmoid" else None)
    assert calibration.temperature == pytest.approx(EXPECTED.temperature, rel=0.15)
    nodes = calibration.answer(form(NEW), 0.9).node
    assert 0.88 < right(nodes) < 0.93 and np.mean(nodes == EXPECTED.answer(NEW, 0.9).node) > 0.8
    assert [calibration.answer(row[None], 0.9).node[0] for row in form(NEW[:300])] == nodes[:300].tolist()


@pytest.mark.parametrize(
    ("first", "later"),
    [
        *(("logits", name) for name in ("softmax", "rounded", "top five", "percent", "bytes")),
        *(("softmax", name) for name in ("logits", "percent", "sigmoid")),
        *(("percent", name) for name in ("logits", "softmax", "bytes")),
    ],
)
def test_a_single_row_in_another_form_is_refused(first, later):
    calibration = Calibration.fit(FORMS[first](SCORES), LABELS, TREE)
    with pytest.raises(InputError, match="in one form"):
        calibration.answer(FORMS[later](NEW[:1]))

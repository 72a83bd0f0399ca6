import itertools
import json
import math
from collections import Counter
from fractions import Fraction

import numpy as np
import pytest
import torch
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax, softmax
from scipy.stats import binomtest

from heads import Calibration, Hierarchy, InputError
from heads.calibration import cross_validate, evaluate, samples_needed
from heads.calibration.paths import flat_tree

SHOP = Hierarchy.from_nested(
    {"Fruit": {"Apple": ["gala", "fuji"], "Citrus": ["lime", "lemon"]}, "Dairy": {"Milk": ["whole", "skim"]}}
)


def random_tree(rng, count):
    """Uneven, with chains of only children, and with its classes in no order."""
    parents, tops = [-1] * count, list(rng.permutation(count))
    while len(tops) > 1 or rng.random() < 0.3:
        rng.shuffle(tops)
        for _ in range(min(rng.integers(1, 5), len(tops))):
            parents[tops.pop()] = len(parents)
        tops.append(len(parents))
        parents.append(-1)
    return Hierarchy([f"n{node}" for node in range(len(parents))], parents)


def draw(rng, size, count=6, skill=1.5):
    labels = rng.integers(count, size=size)
    return (rng.normal(size=(size, count)) + skill * np.eye(count)[labels]).astype(np.float32), labels


def is_right(tree, nodes, labels):
    return np.array([node in tree.path(label) for node, label in zip(nodes, labels, strict=True)])


def plain_answers(scores, labels, new, tree, accuracy, temperature):
    """The method as its paper states it, one sample at a time."""

    def climb(row):
        probs = softmax(row.astype(float) / temperature)
        for node in tree.path(int(row.argmax()))[::-1]:
            below = [label for label in range(len(row)) if node in tree.path(label)]
            yield node, probs[below].sum(), below

    wrong = [
        max((mass for _, mass, below in climb(row) if label not in below), default=0)
        for row, label in zip(scores, labels, strict=True)
    ]
    theta = sorted(wrong)[math.ceil((len(labels) + 1) * Fraction(str(accuracy))) - 1]
    return [next((node, mass) for node, mass, _ in climb(row) if mass > theta) for row in new]


@pytest.mark.parametrize("seed", range(6))
def test_it_is_the_plain_method(seed):
    rng = np.random.default_rng(seed)
    count = int(rng.integers(2, 14))
    tree, (scores, labels), (new, _) = random_tree(rng, count), draw(rng, 59, count), draw(rng, 40, count)
    calibration = Calibration.fit(scores, labels, tree)
    for accuracy in (0.3, 0.8, 0.95):
        nodes, masses = zip(
            *plain_answers(scores, labels, new, tree, accuracy, calibration.temperature), strict=True
        )
        answers = calibration.answer(new, accuracy)
        assert answers.node.tolist() == list(nodes)
        np.testing.assert_allclose(answers.probability, masses, rtol=1e-5)


@pytest.mark.parametrize(
    ("size", "accuracy"), [(10, 0.9), (20, 0.95), (20, 0.9), (25, 0.56), (30, 0.7), (37, 0.9), (100, 0.55)]
)
def test_leaving_each_sample_out_gives_exactly_the_promised_count(size, accuracy):
    """Each of the samples is as likely to be the new one, so this count is the expectation itself."""
    rng = np.random.default_rng(size)
    tree, scores = random_tree(rng, 9), rng.normal(size=(size, 9))
    labels = (scores.argmax(1) + rng.integers(1, 9, size)) % 9  # All wrong, so that no two samples tie.
    right = 0
    for out in range(size):
        rest = np.arange(size) != out
        calibration = Calibration.fit(scores[rest], labels[rest], tree, temperature=1.0)
        right += is_right(tree, calibration.answer(scores[[out]], accuracy).node, labels[[out]])[0]
    assert right == math.ceil(size * Fraction(str(accuracy)))


SIZES = pytest.mark.parametrize(
    ("size", "accuracy"), [(10, 0.9), (20, 0.95), (21, 0.9), (30, 0.7), (39, 0.8)]
)


def all_wrong(rng, size, labels=None):
    """Scores of nine classes whose best is never the label, so that no two samples tie."""
    scores = rng.normal(size=(size, 9))
    labels = rng.integers(9, size=size) if labels is None else labels
    scores[np.arange(size), labels] = scores.min(1) - rng.random(size)
    return scores, labels


@SIZES
def test_a_burst_of_any_length_counts_as_one_sample(size, accuracy):
    rng = np.random.default_rng(size)
    tree, (scores, labels), right = random_tree(rng, 9), all_wrong(rng, size), 0
    bursts = np.repeat(np.arange(size), rng.integers(1, 12, size))
    for out in range(size):
        rest = bursts[bursts != out]
        calibration = Calibration.fit(scores[rest], labels[rest], tree, groups=rest, temperature=1.0)
        right += is_right(tree, calibration.answer(scores[[out]], accuracy).node, labels[[out]])[0]
    assert calibration.samples == size - 1 and right == math.ceil(size * Fraction(str(accuracy)))


@SIZES
def test_classes_that_the_model_lacks_are_right_exactly_as_often_as_promised(size, accuracy):
    rng = np.random.default_rng(size)
    tree, (scores, labels), right = random_tree(rng, 9), all_wrong(rng, size), 0
    labels[::2] = rng.integers(9, len(tree.names), len(labels[::2]))
    top = next(n for n in tree.path(0)[::-1] if all(n in tree.path(label) for label in range(9)))
    for out in range(size):
        rest = np.arange(size) != out
        calibration = Calibration.fit(scores[rest], labels[rest], tree, temperature=1.0, unknown=True)
        (node,) = calibration.answer(scores[[out]], accuracy).node
        right += node == top or node in tree.path(labels[out])
    assert right == math.ceil(size * Fraction(str(accuracy)))
    with pytest.raises(InputError, match="the classes are 0 to 8"):
        Calibration.fit(scores, labels, tree)


@SIZES
@pytest.mark.parametrize("burst", [1, 3])
def test_a_protected_class_is_right_exactly_as_often_as_promised(size, accuracy, burst):
    """It is so rare that the overall promise lets every one of its samples be wrong."""
    rng, tree = np.random.default_rng(size), flat_tree(range(9))
    rare, _ = all_wrong(rng, size, np.full(size, 4))
    easy = np.delete(np.arange(9), 4)[rng.integers(8, size=1000 * burst)]
    plain = protected = 0
    for out in range(size):
        rest = np.repeat(np.delete(np.arange(size), out), burst)
        scores, labels = np.r_[rare[rest], 9 * np.eye(9)[easy]], np.r_[np.full(len(rest), 4), easy]
        groups = np.r_[rest, size + np.arange(len(easy))]
        calibration = Calibration.fit(scores, labels, tree, groups=groups, temperature=1.0)
        plain += calibration.answer(rare[[out]], accuracy).node[0] == 9
        protected += calibration.answer(rare[[out]], accuracy, protect=["4"]).node[0] == 9
    assert (plain, protected) == (0, math.ceil(size * Fraction(str(accuracy))))


def test_protection_climbs_no_further_than_it_must_and_needs_samples_of_the_class():
    rng = np.random.default_rng(0)
    (scores, labels), (new, _) = draw(rng, 600), draw(rng, 300)
    calibration = Calibration.fit(scores, labels, SHOP)
    probabilities = softmax(np.r_[scores[labels == 2], new] / calibration.temperature, 1)[:, 2]
    count = (labels == 2).sum()
    may_be = probabilities[count:] >= np.sort(probabilities[:count])[(count + 1) // 5 - 1]
    expected = [
        next(above for above in SHOP.path(node)[::-1] if not needed or above in SHOP.path(2))
        for node, needed in zip(calibration.answer(new, 0.8).node, may_be, strict=True)
    ]
    assert calibration.answer(new, 0.8, protect="LIME").node.tolist() == expected
    with pytest.raises(InputError, match=f"199 calibration samples of 'lime'; there are {count}"):
        calibration.answer(new, 0.995, protect=["Citrus"])
    with pytest.raises(InputError, match="among leaves out"):
        calibration.answer(new, 0.8, among="Dairy", protect="lime")


def test_an_anonymous_calibration_holds_no_score_and_is_only_a_little_more_cautious():
    scores, labels = draw(np.random.default_rng(0), 400)
    exact = Calibration.fit(scores, labels, SHOP, groups=np.arange(400) // 3)
    blurred = Calibration.from_dict(exact.anonymous().to_dict())
    assert (
        not len(blurred.kept["scores"])
        and not np.isin(exact.mistakes["node"], blurred.mistakes["node"]).any()
    )
    for accuracy, flat in itertools.product((0.7, 0.8, 0.9, 0.99), (False, True)):
        assert 0 < blurred.threshold(accuracy, flat) - exact.threshold(accuracy, flat) <= 1 / 32


def test_the_interval_is_wilsons_and_counts_groups():
    rng = np.random.default_rng(0)
    calibration, (scores, labels) = Calibration.fit(*draw(rng, 200), SHOP), draw(rng, 80)
    rows = np.repeat(np.arange(80), 5)
    found = evaluate(calibration, scores[rows], labels[rows], [0.9], groups=rows)["answers"][0.9]
    expected = binomtest(round(80 * found["right"]), 80).proportion_ci(method="wilson")
    assert (found["right_low"], found["right_high"]) == pytest.approx(tuple(expected), abs=1e-4)
    nodes = calibration.answer(scores[labels == 2], 0.9).node
    kinds = Counter(
        {2: "named", SHOP.path(2)[0]: "unsure"}.get(n, "group" if n in SHOP.path(2) else "wrong")
        for n in nodes
    )
    assert found["per_class"]["lime"] == {
        kind: 5 * kinds[kind] for kind in ("named", "group", "unsure", "wrong")
    }


@pytest.mark.parametrize("kind", ["ties", "impossible", "groups", "predicted", "among"])
def test_the_promise_holds_with_each_sample_left_out(kind):
    rng = np.random.default_rng(1)
    scores, labels = draw(rng, 300 if kind == "groups" else 60, skill=0.7)
    groups = np.sort(rng.integers(30, size=300)) if kind == "groups" else np.arange(60)
    predicted = rng.integers(6, size=60) if kind == "predicted" else None
    among = "Fruit" if kind == "among" else None
    if kind in ("ties", "impossible"):
        scores = np.where(scores < np.median(scores, 1, keepdims=True), -np.inf if kind != "ties" else 0, 1.0)
    shares = []
    for out in np.unique(groups[labels < (4 if among else 6)]):
        held = groups == out
        start, held_start = (None, None) if predicted is None else (predicted[~held], predicted[held])
        calibration = Calibration.fit(
            scores[~held],
            labels[~held],
            SHOP,
            groups=groups[~held],
            predicted=start,
            among=among,
            form="logits",
            temperature=1,
        )
        nodes = calibration.answer(scores[held], 0.8, predicted=held_start).node
        shares.append(is_right(SHOP, nodes, labels[held]).mean())
    assert 0.8 <= np.mean(shares) <= (1 if kind in ("ties", "impossible") else 0.85)


def test_a_higher_accuracy_only_moves_an_answer_up_its_path():
    rng = np.random.default_rng(2)
    tree = random_tree(rng, 12)
    calibration, (new, _) = Calibration.fit(*draw(rng, 300, 12), tree), draw(rng, 100, 12)
    answers = [calibration.answer(new, accuracy).node for accuracy in (0.1, 0.6, 0.9, 0.99)]
    assert (answers[0] == new.argmax(1)).all()
    assert all(is_right(tree, higher, lower).all() for lower, higher in itertools.pairwise(answers))


def test_probabilities_that_round_to_one_are_still_told_apart():
    scores = np.stack([np.arange(20.0, 59), np.zeros(39)], 1)
    calibration = Calibration.fit(scores, (scores[:, 0] < 30).astype(int), temperature=1, form="logits")
    answers = calibration.answer([[25.0, 0], [40, 0]])
    assert answers.node.tolist() == [2, 0]
    assert answers.probability.tolist() == [1, 1]


@pytest.mark.parametrize("count", [5, 7, 11, 13])
def test_rounding_breaks_no_tie_in_a_batch_or_alone(count):
    """Every row is the same but for its order, and a fifth are wrong, so that no class may be an answer."""
    rng = np.random.default_rng(count)
    scores = rng.permuted(np.tile(rng.normal(size=count), (100, 1)), axis=1)
    labels = (scores.argmax(1) + (np.arange(100) % 5 == 0)) % count
    calibration = Calibration.fit(scores, labels)
    for rows in (scores, *scores[:20, None]):
        assert (calibration.answer(rows, 0.85).node == count).all()


def test_probabilities_that_were_rounded_for_a_table_are_probabilities():
    scores, labels = draw(np.random.default_rng(11), 200)
    rounded = softmax(scores, 1).round(2)
    calibration = Calibration.fit(rounded, labels, SHOP)
    assert calibration.temperature == pytest.approx(Calibration.fit(scores, labels).temperature, rel=0.1)
    alone = [calibration.answer(row[None]).node[0] for row in rounded]
    assert alone == calibration.answer(rounded).node.tolist()


def test_a_row_that_rules_out_all_of_among_favours_none_of_them():
    scores, labels = draw(np.random.default_rng(12), 200)
    votes = np.eye(6)[scores.argmax(1)]
    apples = Calibration.fit(votes, labels, SHOP).restricted("Apple")
    assert apples.probabilities(np.eye(6)[[5]]).tolist() == [[0.5, 0.5, 0, 0, 0, 0]]


def test_a_class_may_be_called_root():
    calibration = Calibration.fit(
        *draw(np.random.default_rng(13), 50, 3), flat_tree(["leaf", "root", "stem"])
    )
    assert calibration.restricted(["root", "stem"]).classes == (1, 2)


def test_the_temperature_is_the_most_likely_one():
    scores, labels = draw(np.random.default_rng(3), 500)
    best = minimize_scalar(
        lambda t: -log_softmax(7 * scores.astype(float) / t, 1)[np.arange(500), labels].mean(),
        bounds=(0.1, 50),
    )
    calibration = Calibration.fit(7 * scores, labels)
    assert calibration.temperature == pytest.approx(best.x, rel=1e-3)
    np.testing.assert_allclose(
        calibration.probabilities(7 * scores), softmax(7 * scores / best.x, 1), atol=1e-3
    )


def test_samples_without_a_mistake_do_not_make_everything_certain():
    labels = np.arange(99) % 2
    answers = Calibration.fit(3 * np.eye(2)[labels], labels).answer([[3.0, 0]])
    assert answers.node.tolist() == [0]
    assert answers.probability[0] == pytest.approx(0.99, abs=1e-3)


def test_the_lowest_of_only_children_answers():
    tree = Hierarchy.from_nested(
        {"Food": {"Dairy": {"Milk": ["whole", "skim"]}, "Fruit": {"Apple": ["gala"]}}}
    )
    calibration = Calibration.fit(*draw(np.random.default_rng(4), 400, 3), tree)
    nodes = calibration.answer([[5.0, 5, -5], [-5, -5, 5], [0, 0, 0]], 0.97).node
    assert [tree.names[node] for node in nodes] == ["Milk", "gala", "Food"]


def test_every_form_of_scores_gives_the_same_answers():
    rng = np.random.default_rng(5)
    (scores, labels), (new, _) = draw(rng, 200), draw(rng, 50)
    before, expected = scores.copy(), Calibration.fit(scores, labels, SHOP).answer(new).node.tolist()
    forms = (
        lambda x: torch.tensor(x, requires_grad=True),
        lambda x: np.asfortranarray(x, float),
        lambda x: log_softmax(x, 1).tolist(),
        lambda x: softmax(x, 1),
    )
    for form in forms:
        node = Calibration.fit(form(scores), torch.tensor(labels), SHOP).answer(form(new)).node
        assert node.tolist() == expected
        assert isinstance(node, torch.Tensor) == isinstance(form(new), torch.Tensor)
    assert (scores == before).all()
    assert Calibration.fit(softmax(scores, 1), labels).answer(new[:0]).node.shape == (0,)


def test_among_is_a_calibration_on_those_classes_also_after_saving(tmp_path):
    rng = np.random.default_rng(6)
    (scores, labels), (new, _) = draw(rng, 300), draw(rng, 80)
    scores[labels != 5, 5] = -np.inf
    Calibration.fit(scores, labels, SHOP).save(tmp_path / "c.json")
    json.loads((tmp_path / "c.json").read_text(), parse_constant=pytest.fail)
    loaded = Calibration.load(tmp_path / "c.json")
    assert loaded.answer(new).node.tolist() == Calibration.fit(scores, labels, SHOP).answer(new).node.tolist()

    fruit = Hierarchy.from_nested({"Fruit": {"Apple": ["gala", "fuji"], "Citrus": ["lime", "lemon"]}})
    expected = Calibration.fit(scores[labels < 4, :4], labels[labels < 4], fruit).answer(new[:, :4])
    for among in (["fruit"], "FRUIT", ["Apple", "lime", 3], torch.arange(4)):
        answers = loaded.answer(new, among=among)
        assert [SHOP.names[node] for node in answers.node] == [fruit.names[node] for node in expected.node]
        np.testing.assert_allclose(answers.probability, expected.probability, rtol=1e-5)


def test_what_is_kept_for_among_is_bounded():
    calibration = Calibration.fit(*draw(np.random.default_rng(7), 300), SHOP, keep=120)
    assert calibration.kept["scores"].shape == (20, 6)
    with pytest.raises(InputError, match="at least 19 calibration samples of the chosen classes"):
        calibration.answer(np.zeros((1, 6)), among=["Dairy"])


def test_the_samples_needed():
    assert [samples_needed(accuracy) for accuracy in (0.5, 0.8, 0.9, 0.95, 0.97, 0.9999)] == [
        1,
        4,
        9,
        19,
        33,
        9999,
    ]


SCORES, LABELS = draw(np.random.default_rng(8), 30)


@pytest.mark.parametrize(
    ("fit", "answer", "message"),
    [
        (
            {"scores": np.where(np.eye(30, 6, -7), np.nan, SCORES)},
            {},
            "Row 7 of the scores has the logit nan",
        ),
        (
            {"scores": np.where(np.eye(30, 6, -7), np.inf, SCORES)},
            {},
            "Row 7 of the scores has the logit inf",
        ),
        ({}, {"scores": np.full((1, 6), -np.inf)}, "only impossible classes"),
        ({"scores": SCORES[:, 0]}, {}, r"shape \(30,\)"),
        ({"scores": [[1, 2], [3]]}, {}, "not one array"),
        ({"scores": list(torch.tensor(SCORES, requires_grad=True))}, {}, "not one array"),
        ({"scores": SCORES[:0], "labels": []}, {}, "No calibration sample"),
        ({}, {"scores": SCORES[:, :5]}, "5 columns"),
        ({}, {"scores": softmax(SCORES, 1)}, "fitted on logits, but these scores are probabilities"),
        ({"scores": softmax(SCORES, 1)}, {}, "fitted on probabilities"),
        ({"labels": LABELS[1:]}, {}, r"labels have shape \(29,\)"),
        ({"labels": LABELS - 1}, {}, "is -1, but the classes are 0 to 5"),
        ({"labels": ["galas"] * 30}, {}, "Did you mean 'gala'"),
        ({"tree": "cifar10"}, {}, "Hierarchy.load"),
        ({"predicted": LABELS}, {}, "Give predicted"),
        ({"groups": np.arange(30) // 3}, {}, "at least 19 calibration samples; there are 10"),
        ({}, {"accuracy": 0.99}, "at least 99 calibration samples; there are 30"),
        ({}, {"accuracy": 95}, "such as 0.95"),
        ({}, {"accuracy": 1.0}, "below 1"),
        ({}, {"among": ["Friut"]}, "nearest are 'Fruit'"),
        ({}, {"among": ["gala"]}, "only the class 'gala'"),
    ],
)
def test_bad_input_is_refused(fit, answer, message):
    with pytest.raises(InputError, match=message):
        Calibration.fit(**{"scores": SCORES, "labels": LABELS, "tree": SHOP} | fit).answer(
            **{"scores": SCORES} | answer
        )


@pytest.mark.parametrize("text", ["", "[1]", '{"top1": 0.5}'])
def test_another_file_is_refused(tmp_path, text):
    (tmp_path / "c.json").write_text(text)
    with pytest.raises(InputError, match="damaged"):
        Calibration.load(tmp_path / "c.json")


def test_the_figures_are_those_of_the_answers():
    from torchmetrics.functional.classification import multiclass_calibration_error

    rng = np.random.default_rng(9)
    old, (scores, labels) = draw(rng, 90), draw(rng, 300)
    calibration = Calibration.fit(*old, SHOP)
    figures = evaluate(calibration, scores, labels)
    assert list(figures["answers"]) == [0.9, 0.95]
    probs = torch.tensor(calibration.probabilities(scores))
    assert figures["ece"] == pytest.approx(
        float(multiclass_calibration_error(probs, torch.tensor(labels), 6)), abs=1e-5
    )

    nodes, at = calibration.answer(scores, 0.9).node, figures["answers"][0.9]
    sizes = np.array([is_right(SHOP, [node] * 6, range(6)).sum() for node in nodes])
    right = is_right(SHOP, nodes, labels)
    assert at["right"] == pytest.approx(right.mean())
    assert at["right_of_given"] == pytest.approx(right[sizes < 6].mean())
    assert at["right_per_class"]["lime"] == pytest.approx(right[labels == 2].mean())
    assert at["unsure"] == pytest.approx((sizes == 6).mean())
    assert at["levels"] == pytest.approx(
        {"class": (sizes == 1).mean(), "level2": (sizes == 2).mean(), "level1": (sizes == 4).mean()}
    )
    assert at["specificity"] == pytest.approx((1 - np.log(sizes) / np.log(6)).mean())
    assert at["flat_specificity"] == pytest.approx(
        (Calibration.fit(*old).answer(scores, 0.9).node < 6).mean()
    )


def test_cross_validation_never_scores_a_sample_with_its_own_calibration():
    """Of the samples that set a threshold at least the promised share is right, and of others often not."""
    rng = np.random.default_rng(10)
    shares = [cross_validate(*draw(rng, 49), SHOP, [0.9])["answers"][0.9]["right"] for _ in range(30)]
    assert min(shares) < 0.9 <= np.mean(shares) + 0.01 < 0.93
    assert list(cross_validate(*draw(rng, 23))["answers"]) == [0.9]
    assert list(cross_validate(*draw(rng, 24))["answers"]) == [0.9, 0.95]

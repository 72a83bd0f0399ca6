"""The loss of groups, against sums over explicit sets of classes and against cross-entropy."""

import math
import random
from fractions import Fraction
from statistics import harmonic_mean

import pytest
import torch
from torch.nn.functional import cross_entropy

import heads
from heads import IGNORE_INDEX, Hierarchy, InputError
from lightning_modules import Classification
from lightning_modules.losses import GroupLoss

NESTED = {"animal": {"pet": ["cat", "dog"], "wolf": None}, "vehicle": ["car", "bus"], "rock": None}
TREE = Hierarchy.from_nested(NESTED, ["bus", "cat", "rock", "wolf", "car", "dog"])
PET, VEHICLE = TREE.names.index("pet"), TREE.names.index("vehicle")


def under(tree, node):
    return [leaf for leaf in range(len(tree.classes)) if node in tree.path(leaf)]


def random_tree(draw):
    def branch(names):
        cut = draw.randrange(len(names))
        inner = (
            {f"g{draw.random()}": branch(part) for part in (names[:cut], names[cut:]) if part} if cut else {}
        )
        return inner or dict.fromkeys(names)

    names = [f"c{n}" for n in range(draw.randint(2, 12))]
    return Hierarchy.from_nested(branch(names), draw.sample(names, len(names)))


def classifier(tree=TREE, classes=TREE.classes, **options):
    torch.manual_seed(0)
    return Classification("resnet8", classes=classes, hierarchy=tree and tree.to_dict(), dim=4, **options)


@pytest.mark.parametrize("seed", range(20))
def test_every_node_s_loss_is_that_of_its_exact_probability(seed):
    draw = random.Random(seed)
    tree = random_tree(draw)
    odds = [draw.randint(1, 1000) for _ in tree.classes]
    nodes, loss = torch.arange(len(tree.names)), GroupLoss(tree)
    log_probs = torch.tensor(odds).double().log().log_softmax(0).expand(len(nodes), -1)
    exact = [-math.log(Fraction(sum(odds[c] for c in under(tree, n)), sum(odds))) for n in nodes.tolist()]
    assert loss(log_probs, nodes).tolist() == pytest.approx(exact, abs=1e-12)
    assert loss.ancestors.view(-1, len(nodes))[:, : len(odds)].equal(tree.levels())


@pytest.mark.parametrize("score", [-1e4, -math.inf])
def test_a_hopeless_group_has_finite_gradients(score):
    logits = torch.tensor([[0, score, 0, 0, 0, score]], requires_grad=True)
    loss = GroupLoss(TREE)(logits.log_softmax(1), torch.tensor([PET]))
    assert loss.item() >= 1e4 and torch.autograd.grad(loss, logits)[0].isfinite().all()


@pytest.mark.parametrize("weights", [None, [0.5, 2.0, 1.0, 3.0, 0.0, 4.0]])
@pytest.mark.parametrize("max_scores", [6 * 7, 2**20])
@pytest.mark.parametrize(("coarse", "level_weight"), [(True, 0), (False, 0.7), (True, 0.7)])
def test_the_task_s_loss_in_any_number_of_chunks(weights, max_scores, coarse, level_weight):
    task = classifier(class_weights=weights, max_scores=max_scores, level_weight=level_weight)
    if coarse:
        task.expect_coarse_targets()
    features = torch.randn(40, 4, requires_grad=True)
    target = torch.randint(len(TREE.names) if coarse else 6, (40,))
    target[:10] = IGNORE_INDEX
    total, losses = 0, []
    for p, node in zip(task.head(features).softmax(1)[10:], target[10:].tolist(), strict=True):
        weight = harmonic_mean([weights[c] for c in under(TREE, node) if weights[c]] or [0]) if weights else 1
        ancestors = [TREE.path(node)[: depth + 1][-1] for depth in (1, 2)]
        own, *levels = (-p[under(TREE, n)].sum().log() for n in (node, *ancestors))
        losses.append(weight * (own + level_weight * sum(levels) / 2))
        total += weight
    ours, expected = task.loss(features, target), sum(losses) / total
    torch.testing.assert_close(ours, expected)
    torch.testing.assert_close(torch.autograd.grad(ours, features), torch.autograd.grad(expected, features))
    assert task.loss(features, torch.full_like(target, IGNORE_INDEX)) == 0


@pytest.mark.parametrize("tree", [None, Hierarchy.from_nested(TREE.classes), TREE])
def test_without_levels_or_groups_the_loss_is_cross_entropy(tree):
    task = classifier(tree, level_weight=float(tree is not TREE))
    if tree:
        task.expect_coarse_targets()
    features, target = torch.randn(20, 4), torch.randint(6, (20,))
    torch.testing.assert_close(task.loss(features, target), cross_entropy(task.head(features), target))


@pytest.mark.parametrize("head", heads.names())
def test_every_head_learns_groups_from_coarse_labels_alone(head):
    task = classifier(head=head)
    task.expect_coarse_targets()
    features, target = (0.1 * torch.randn(8, 4)).requires_grad_(), torch.tensor([PET, VEHICLE] * 4)
    optimizer = torch.optim.Adam([features], 0.1)
    for _ in range(30):
        optimizer.zero_grad()
        task.loss(features, target).backward()
        optimizer.step()
    for label, group in zip(task.head.predict(features).tolist(), target.tolist(), strict=True):
        assert group in TREE.path(label)


def test_what_cannot_work_is_refused():
    with pytest.raises(InputError, match="level_weight is -1"):
        classifier(level_weight=-1)
    with pytest.raises(InputError, match="no label tree"):
        classifier(None).expect_coarse_targets()

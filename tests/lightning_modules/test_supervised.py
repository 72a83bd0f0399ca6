import pytest
import torch
from torch.nn.functional import cross_entropy, interpolate, one_hot

import heads
from heads import IGNORE_INDEX, Hierarchy, InputError
from lightning_modules import Classification, ImageSegmentation
from lightning_modules.supervised import Standardize

CLASSES = ["a", "b", "c"]
TREE = Hierarchy.from_nested({"ab": ["a", "b"], "c": None}, CLASSES)


class Margin(heads.Head):
    """A user's head with a loss of its own."""

    def scores(self, v):
        return v

    def loss(self, features, target, ignore_index=IGNORE_INDEX, weight=None):
        return cross_entropy(
            features - one_hot(target.clamp_min(0), 3), target, weight, ignore_index=ignore_index
        )


def smoothed(head, **options):
    torch.manual_seed(0)
    tree = TREE.to_dict()
    return Classification(
        "resnet8", classes=CLASSES, hierarchy=tree, head=head, dim=3, label_smoothing=0.2, **options
    )


@pytest.mark.parametrize("weights", [None, [0.5, 2.0, 0.0]])
@pytest.mark.parametrize("max_scores", [3 * 7, 2**20])
def test_the_loss_is_cross_entropy_in_any_number_of_chunks(weights, max_scores):
    torch.manual_seed(0)
    task = Classification("resnet8", classes=CLASSES, dim=4, class_weights=weights, max_scores=max_scores)
    features, target = torch.randn(2, 20, 4, requires_grad=True), torch.randint(3, (2, 20))
    target[0, :15] = IGNORE_INDEX
    ours = task.loss(features, target)
    expected = cross_entropy(
        task.head(features).flatten(0, 1), target.flatten(), task.head_loss.class_weights
    )
    torch.testing.assert_close(ours, expected)
    torch.testing.assert_close(torch.autograd.grad(ours, features), torch.autograd.grad(expected, features))
    assert task.loss(features, torch.full_like(target, IGNORE_INDEX)) == 0


@pytest.mark.parametrize("head", [name for name in heads.names() if name != "busemann"])
def test_label_smoothing_is_torchs_with_every_softmax_head(head):
    task = smoothed(head, class_weights=[0.5, 2.0, 1.0])
    features, target = torch.randn(30, 3, requires_grad=True), torch.randint(3, (30,))
    target[:9] = IGNORE_INDEX
    logits = task.head(features) / task.head.temperature
    for weights, max_scores in ((task.head_loss.class_weights, 3 * 7), (None, 2**20)):
        task.head_loss.class_weights, task.max_scores = weights, max_scores
        expected = cross_entropy(logits, target, weights, label_smoothing=0.2)
        ours = task.loss(features, target)
        torch.testing.assert_close(
            ours, expected + (task.head.distortion() if head == "metric_guided" else 0)
        )
        gradients = (torch.autograd.grad(loss, features, retain_graph=True) for loss in (ours, expected))
        torch.testing.assert_close(*gradients)
    assert task.loss(features, torch.full_like(target, IGNORE_INDEX)) == 0


def test_label_smoothing_keeps_the_margin_of_a_users_loss():
    task, features, target = (
        smoothed("euclidean"),
        torch.randn(30, 3, requires_grad=True),
        torch.randint(3, (30,)),
    )
    task.head = Margin(3, 3)
    losses = (
        task.loss(features, target),
        cross_entropy(features - one_hot(target, 3), target, label_smoothing=0.2),
    )
    torch.testing.assert_close(*(torch.autograd.grad(loss, features) for loss in losses))


def test_label_smoothing_spreads_a_coarse_target_too_and_skips_a_class_of_no_weight():
    task, features = smoothed("euclidean", class_weights=[1.0, 1.0, 0.0]), torch.randn(3, 3)
    task.expect_coarse_targets()
    p = task.head(features).softmax(1)
    exact = 0.8 * -(p[0, 1].log() + p[1, :2].sum().log()) + 0.2 * -p[:2, :2].log().sum() / 3
    torch.testing.assert_close(task.loss(features, torch.tensor([1, TREE.names.index("ab"), 2])), exact / 2)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"head": "busemann", "label_smoothing": 0.1}, "softmax loss, which the head busemann"),
        ({"label_smoothing": 1.0}, "below 1"),
        ({"flip": True}, "for pixels and points"),
    ],
)
def test_options_that_cannot_work_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        Classification("resnet8", classes=CLASSES, dim=2, **options)


def test_a_frozen_backbone_keeps_its_batch_statistics():
    task = Classification("resnet8", classes=CLASSES, freeze_backbone=True).train()
    assert not any(module.training for module in task.backbone.modules())
    assert {name.split(".")[0] for name, p in task.named_parameters() if p.requires_grad} == {
        "embedding",
        "head",
    }


def test_a_null_dim_leaves_the_linear_map_out():
    task = Classification("resnet8", classes=CLASSES, dim=None)
    assert task.features({"image": torch.zeros(2, 3, 8, 8)}).shape == (2, 64)


def test_segmentation_upsamples_the_embedding_for_any_size_of_image():
    torch.manual_seed(0)
    task = ImageSegmentation("resnet10t", classes=CLASSES, dim=4).eval()
    images = torch.randint(256, (1, 3, 48, 64), dtype=torch.uint8)
    expected = interpolate(task.backbone(images), (48, 64), mode="bilinear").movedim(1, -1)
    torch.testing.assert_close(
        task.features({"image": images}), task.embedding(expected), atol=1e-5, rtol=1e-4
    )
    assert task.features({"image": images[..., :37, :50]}).shape == (1, 37, 50, 4)
    assert task.features({"image": images, "size": torch.tensor([[99, 130]])}).shape == (1, 99, 130, 4)


def test_the_authors_shortcuts_and_initialisation():
    torch.manual_seed(0)
    options = {"backbone_options": {"shortcut_size": 3}, "kaiming_init": True}
    usual, theirs = (Classification("resnet8", classes=CLASSES, dim=200, **given) for given in ({}, options))
    for task, sizes, variance in [(usual, {1, 3}, 1 / 3), (theirs, {3}, 2)]:
        assert {weight.shape[-1] for weight in task.backbone.parameters() if weight.ndim == 4} == sizes
        assert task.embedding.weight.var().item() == pytest.approx(variance / 64, rel=0.05)
        assert task.features({"image": torch.zeros(2, 3, 9, 9)}).shape == (2, 200)


def test_the_first_training_batch_sets_one_scale_that_a_loaded_copy_keeps():
    generator = torch.Generator().manual_seed(0)
    first, later = torch.randn(2, 50, 3, generator=generator) * torch.tensor([1.0, 5.0, 0.0]) + 7
    layer = Standardize(3)
    assert torch.equal(layer.eval()(later), later)
    result = layer.train()(first)
    torch.testing.assert_close(result, (first - first.mean(0)) / first.var(0, correction=0).mean().sqrt())

    copy = Standardize(3)
    copy.load_state_dict(layer.state_dict())
    for module in (layer, copy):
        module(later)
        assert torch.equal(module(first), result)

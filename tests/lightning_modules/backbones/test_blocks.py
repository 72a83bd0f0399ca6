import pytest
import torch

from heads import InputError
from lightning_modules import Classification


def classifier(backbone, blocks):
    torch.manual_seed(0)
    return Classification(backbone, classes=["a", "b"], head="euclidean", tuned_blocks=blocks)


@pytest.mark.parametrize(
    ("backbone", "blocks"), [("vit_mini", 1), ("vit_mini", 3), ("resnet10t", 3), ("resnet8", 2)]
)
def test_the_two_parts_give_what_the_uncut_network_gives(backbone, blocks):
    images = torch.randint(256, (3, 3, 28, 28))
    cut, whole = classifier(backbone, blocks).eval(), classifier(backbone, None).eval()
    torch.testing.assert_close(cut({"tokens": cut.backbone.entering(images)}), whole({"image": images}))


def test_training_changes_nothing_below_the_cut_not_even_batch_statistics():
    task, images = classifier("resnet10t", 2).train(), torch.randint(256, (4, 3, 32, 32))
    before = task.backbone.entering(images)
    task.loss(task.features({"image": images}), torch.arange(4) % 2).backward()
    trained = {name.split(".")[1] for name, p in task.backbone.named_parameters() if p.grad is not None}
    assert trained == {"layer3", "layer4"}
    assert task.eval().backbone.entering(images).equal(before)


def test_another_architecture_stays_frozen_unless_blocks_are_asked_for():
    assert classifier("test_convnext", "auto").tuned_blocks == 0
    with pytest.raises(InputError, match="plain ViTs and ResNets"):
        classifier("test_convnext", 1)

import shutil

import pytest
import timm
import torch
from timm.models import save_for_hf

import heads
from heads import Hierarchy, InputError
from lightning_modules import TASKS, load
from lightning_modules.warm_start import inherited_options

SMALL = {
    "pretrain": {"num_prototypes": 8, "dim": 4, "projector_width": 8, "head": "cosine"},
    "classify": {"classes": ["a", "b"], "head": "euclidean"},
    "segment": {"classes": ["a", "b"], "head": "euclidean"},
}


def build(task, backbone="vit_mini", **options):
    return TASKS[task](backbone=backbone, **SMALL[task] | options).eval()


def save(task, file):
    """Write a checkpoint, with weights that no new model has."""
    for tensor in task.parameters():
        tensor.data.mul_(0.9).add_(0.01 * torch.randn_like(tensor))
    checkpoint = {"state_dict": task.state_dict(), "hyper_parameters": dict(task.hparams)}
    task.on_save_checkpoint(checkpoint)
    torch.save(checkpoint, file)
    return str(file)


def late_map(task, images):
    """The last feature map but one. Pretraining skips most of the last."""
    backbone = task.get_submodule(task.kept_backbone)
    images = backbone.normalize(images)
    if task.name == "segment":
        return backbone.encoder.model(images)[-2]
    return backbone.network.forward_intermediates(images, indices=2, intermediates_only=True)[0]


@pytest.mark.parametrize(
    ("first", "second", "backbone", "said"),
    [
        ("pretrain", "segment", "vit_mini", "The encoder is kept, and the decoder is new."),
        ("segment", "pretrain", "vit_mini", "but for its last layers (norm). The projector"),
        ("classify", "segment", "test_mambaout", "The encoder is kept, and the decoder is new."),
        ("segment", "classify", "test_mambaout", "but for its last layers (head."),
    ],
)
def test_one_tasks_encoder_starts_another(tmp_path, caplog, first, second, backbone, said):
    old = build(first, backbone)
    new = build(second, backbone, init_from=save(old, tmp_path / "old.ckpt"))
    images = 255 * torch.rand(1, 3, 64, 64)
    maps = [late_map(task, images).flatten().sort().values for task in (old, new)]  # In either layout.
    torch.testing.assert_close(*maps, atol=1e-4, rtol=1e-4)
    assert said in caplog.text and "keep_head" not in caplog.text


@pytest.mark.parametrize(
    ("task", "options", "message"),
    [
        ("segment", {"depth": 4}, r"only this run has blocks\.3\."),
        ("classify", {"depth": 2}, r"only the checkpoint has network\.blocks\.2\."),
        ("segment", {"embed_dim": 32}, r"shape \(1, 1, 64\) there and \(1, 1, 32\) here"),
    ],
)
def test_a_misfit_says_what_differs(tmp_path, task, options, message):
    file = save(build("pretrain"), tmp_path / "old.ckpt")
    with pytest.raises(InputError, match=message):
        build(task, backbone_options=options, init_from=file)


def test_a_deeper_network_does_not_pass_for_its_first_blocks(tmp_path):
    file = save(build("classify", backbone_options={"depth": 4}), tmp_path / "old.ckpt")
    with pytest.raises(InputError, match=r"only the checkpoint has blocks\.3\."):
        build("segment", init_from=file)


@pytest.mark.parametrize(
    ("task", "name", "arguments"),
    [
        ("classify", "test_resnet", {"channels": (8, 8, 8, 16)}),
        ("segment", "test_resnet", {"channels": (8, 8, 8, 16), "in_chans": 3}),
        ("pretrain", "test_vit", {"depth": 1, "img_size": 32}),
        ("segment", "test_vit", {"depth": 3, "img_size": 32}),
    ],
)
def test_a_checkpoint_outlives_its_backbones_folder(tmp_path, task, name, arguments):
    save_for_hf(timm.create_model(name, **arguments), str(tmp_path / "source"), None, arguments, True)
    backbone = f"local-dir:{tmp_path / 'source'}"
    old = build(task, backbone, pretrained=True)
    file = save(old, tmp_path / "old.ckpt")
    shutil.rmtree(tmp_path / "source")
    images = 255 * torch.rand(1, 3, 48, 48)
    expected = old.get_submodule(old.kept_backbone)(images)
    for new in (load(file), build(task, backbone, init_from=file)):
        torch.testing.assert_close(new.get_submodule(new.kept_backbone)(images), expected)
        assert new.hparams["backbone_config"] == old.hparams["backbone_config"]


def test_other_tasks_inherit_neither_decoder_nor_head():
    saved = {
        "backbone": "x",
        "backbone_options": {"decoder_channels": 8, "depth": 2},
        "head": "his",
        "dim": 3,
    }
    checkpoint = {"hyper_parameters": saved, "horolab": {"task": "segment"}}
    assert inherited_options(checkpoint, "classify", True) == {
        "backbone": "x",
        "backbone_options": {"depth": 2},
    }
    assert inherited_options(checkpoint, "segment", True) == saved


BEFORE = Hierarchy.from_nested({"pet": ["cat", "dog"], "car": ["van", "taxi", "bus"], "tree": ["oak", "elm"]})
AFTER = Hierarchy.from_nested(
    {"tree": ["elm", "ash", "oak"], "pet": ["dog", "cat"], "car": ["van", "bus"], "boat": ["raft"]}
)


def classifier(tree, **options):
    return build("classify", "resnet8", classes=tree.classes, hierarchy=tree.to_dict(), **options)


@pytest.mark.parametrize("head", heads.names())
def test_keep_head_keeps_the_odds_between_shared_classes(tmp_path, caplog, head):
    torch.manual_seed(0)
    old = classifier(BEFORE, head=head, dim=4)
    file = save(old, tmp_path / "old.ckpt")
    new = classifier(AFTER, head=head, dim=4, init_from=file, keep_head=True)
    batch = {"image": 255 * torch.rand(5, 3, 8, 8)}

    def log_odds(task, first, second):
        log_probs = task.head.log_probs(task.features(batch))
        return log_probs[:, task.classes.index(first)] - log_probs[:, task.classes.index(second)]

    # Under a hierarchical softmax, a group whose children changed shares its probability anew.
    for pair in [("cat", "dog"), ("van", "bus"), ("oak", "elm"), *[("cat", "oak")] * (head != "his")]:
        torch.testing.assert_close(log_odds(new, *pair), log_odds(old, *pair), atol=1e-4, rtol=1e-4)
    assert "6 of 8 classes. New classes: ash, raft. Classes left out: taxi." in caplog.text
    assert "keep_head" not in new.hparams


def test_a_run_without_keep_head_is_told_of_it(tmp_path, caplog):
    classifier(AFTER, init_from=save(classifier(BEFORE), tmp_path / "old.ckpt"))
    assert "the head are new. To keep them" in caplog.text


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"dim": 3}, "model.dim is 16 there and 3 here"),
        ({"head_options": {"curvature": 2}}, "curvature 1, and"),
    ],
)
def test_keep_head_refuses_another_head(tmp_path, options, message):
    file = save(classifier(BEFORE, head="geodesic"), tmp_path / "old.ckpt")
    with pytest.raises(InputError, match=message):
        classifier(AFTER, head="geodesic", init_from=file, keep_head=True, **options)

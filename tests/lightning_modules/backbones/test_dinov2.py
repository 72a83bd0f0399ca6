import json

import pytest
import timm
import torch

from experiments.exporting.timm_folder import export_encoder
from heads import InputError
from lightning_modules import Classification
from lightning_modules.backbones.deeplab import DeepLab
from lightning_modules.backbones.encoder import ImageEncoder, MaskedViT
from lightning_modules.backbones.repositories import PINNED

transformers = pytest.importorskip("transformers")

TINY = {"hidden_size": 20, "num_hidden_layers": 3, "num_attention_heads": 2, "image_size": 98}
KINDS = {
    "plain": ("Dinov2", {}),
    "gated": ("Dinov2", {"use_swiglu_ffn": True}),
    "registers": ("Dinov2WithRegisters", {"num_register_tokens": 2, "patch_size": 14}),
}


def publish(folder, kind="plain"):
    family, options = KINDS[kind]
    torch.manual_seed(0)
    config = getattr(transformers, f"{family}Config")(**TINY, **options)
    model = getattr(transformers, f"{family}Model")(config).eval()
    for weight in model.parameters():
        weight.data.normal_(std=0.3)
    model.save_pretrained(folder)
    return model


def assert_same_features(ours, theirs, sizes):
    for size in sizes:
        images = torch.randint(256, (2, 3, *size), generator=torch.Generator().manual_seed(0))
        with torch.no_grad():
            expected = theirs(ours.normalize(images)).pooler_output
            torch.testing.assert_close(ours.eval()(images), expected, atol=2e-4, rtol=1e-4)


@pytest.mark.parametrize("encoder", [ImageEncoder, MaskedViT])
@pytest.mark.parametrize("kind", KINDS)
def test_features_are_those_of_transformers_at_any_size(tmp_path, kind, encoder):
    theirs = publish(tmp_path, kind)
    ours = encoder(f"local-dir:{tmp_path}", pretrained=True)
    assert_same_features(ours, theirs, [(98, 98), (42, 42), (224, 224), (64, 45)])


def test_segmentation_reads_the_publishers_feature_maps(tmp_path):
    theirs = publish(tmp_path)
    ours = DeepLab(f"local-dir:{tmp_path}", {"decoder_channels": 8}, True, 16).eval()
    images = torch.randn(1, 3, 42, 70)
    expected = theirs(images, output_hidden_states=True).hidden_states[-1][:, 1:]
    torch.testing.assert_close(ours.encoder.model(images)[-1].flatten(2).mT, expected, atol=1e-4, rtol=1e-4)
    assert ours(torch.zeros(1, 3, 30, 50)).shape[1] == 8


@pytest.mark.parametrize("kind", KINDS)
def test_plain_timm_gives_an_exported_encoders_features(tmp_path, kind):
    publish(tmp_path / "source", kind)
    options = {"classes": ["a", "b"], "preprocessing": {"image_size": 45, "crop_fraction": 1.0}}
    task = Classification(f"local-dir:{tmp_path / 'source'}", pretrained=True, **options).eval()
    images = 255 * torch.rand(2, 3, 45, 45)
    expected = task.backbone(images)
    export_encoder(task, tmp_path)
    theirs = timm.create_model(f"local-dir:{tmp_path}", pretrained=True).eval()
    torch.testing.assert_close(theirs(task.backbone.normalize(images)), expected, atol=1e-4, rtol=1e-4)


def test_a_repositorys_own_mean_and_deviation_are_used(tmp_path):
    publish(tmp_path)
    processor = transformers.BitImageProcessor(image_mean=[0.5] * 3, image_std=[0.25] * 3)
    processor.save_pretrained(tmp_path)
    standardised = ImageEncoder(f"local-dir:{tmp_path}").normalize(torch.full((1, 3, 1, 1), 255))
    assert standardised.flatten().tolist() == pytest.approx([2, 2, 2])


def test_an_image_smaller_than_a_patch_is_refused(tmp_path):
    publish(tmp_path)
    with pytest.raises(InputError, match="cannot take images of 8 pixels"):
        ImageEncoder(f"local-dir:{tmp_path}").check_size(8)


@pytest.mark.parametrize(
    ("config", "message"),
    [({"model_type": "bert"}, "'bert' model for transformers"), ({}, "timm's models and DINOv2")],
)
def test_a_repository_in_another_format_gets_a_message(tmp_path, config, message):
    (tmp_path / "config.json").write_text(json.dumps(config))
    with pytest.raises(InputError, match=message):
        ImageEncoder(f"local-dir:{tmp_path}", pretrained=True)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["facebook/dinov2-small", "hf-hub:facebook/dinov2-small"])
def test_the_published_weights_give_the_publishers_features(name):
    try:
        theirs = transformers.Dinov2Model.from_pretrained(
            "facebook/dinov2-small", revision=PINNED["facebook/dinov2-small"], local_files_only=True
        )
    except OSError:
        pytest.skip("Run `horolab fetch facebook/dinov2-small` first.")
    ours = ImageEncoder(name, pretrained=True)
    assert ours.normalize.mean.flatten().tolist() == pytest.approx([0.485, 0.456, 0.406])
    assert_same_features(ours, theirs, [(224, 224), (128, 128)])

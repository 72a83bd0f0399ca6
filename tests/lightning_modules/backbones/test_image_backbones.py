import pytest
import timm
import torch
from safetensors.torch import save_file
from segmentation_models_pytorch import DeepLabV3Plus
from torchvision.transforms.v2.functional import normalize

from heads import InputError
from lightning_modules.backbones.deeplab import DeepLab
from lightning_modules.backbones.encoder import ImageEncoder, MaskedViT

SHALLOW = {"depth": 2, "img_size": 64}


def test_resnet32_has_the_published_depth_and_size():
    network = ImageEncoder("resnet32").network
    convolutions = [
        m for m in network.modules() if isinstance(m, torch.nn.Conv2d) and m.kernel_size == (3, 3)
    ]
    assert len(convolutions) == 31
    assert sum(p.numel() for p in network.parameters()) == pytest.approx(0.46e6, rel=0.02)


@pytest.mark.parametrize("name", ["test_resnet", "test_efficientnet", "test_vit", "mobilenetv3_small_050"])
def test_an_encoder_is_timms_model_on_its_own_normalisation(name):
    torch.manual_seed(0)
    encoder = ImageEncoder(name).eval()
    images = torch.randint(256, (2, 3, 160, 160), dtype=torch.uint8)
    config = timm.data.resolve_data_config(model=encoder.network)
    features = encoder(images)
    assert features.shape == (2, encoder.width)
    expected = encoder.network(normalize(images / 255, config["mean"], config["std"]))
    torch.testing.assert_close(features, expected, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(
    "name",
    [
        "vit_tiny_patch16_224",
        "deit_tiny_distilled_patch16_224",
        "vit_small_patch14_reg4_dinov2",
        "vit_small_patch16_dinov3",
        "eva02_tiny_patch14_224",
        "vit_wee_patch16_reg1_gap_256",
    ],
)
def test_vit_families_load_their_weights_mask_and_take_focal_views(name, tmp_path):
    torch.manual_seed(0)
    plain = timm.create_model(
        name, num_classes=0, dynamic_img_size=True, dynamic_img_pad=True, **SHALLOW
    ).eval()
    save_file(plain.state_dict(), tmp_path / "weights.safetensors")
    source = {"pretrained_cfg_overlay": {"file": str(tmp_path / "weights.safetensors"), "custom_load": False}}
    ours = MaskedViT(name, {**SHALLOW, **source}, pretrained=True)

    tokens = []
    ours.network.blocks[0].register_forward_pre_hook(lambda _, inputs: tokens.append(inputs[0].shape[1]))
    for side in (64, 32):
        images = 255 * torch.rand(2, 3, side, side)
        torch.testing.assert_close(ours(images), plain(ours.normalize(images)), atol=1e-4, rtol=1e-4)
        assert ours(images, mask_ratio=0.5).shape == (2, ours.width)
        whole, masked = (count - plain.num_prefix_tokens for count in tokens[-2:])
        assert masked == whole // 2


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: ImageEncoder("resnet_18"), "Unknown backbone 'resnet_18'. The nearest are resnet18"),
        (lambda: ImageEncoder("resnet32", pretrained=True), "no published weights"),
        (lambda: ImageEncoder("resnet18", {"colour": 1}), "colour"),
        (lambda: MaskedViT("resnet18"), "needs a plain ViT"),
        (lambda: DeepLab("test_coatnet", None, False, 16), "takes images of any size, but 'test_coatnet'"),
        (lambda: DeepLab("test_resnet", {"colour": 1}, False, 16), "colour"),
    ],
)
def test_a_wrong_backbone_gets_a_message(build, message):
    with pytest.raises(InputError, match=message):
        build()


@pytest.mark.parametrize("output_stride", [8, 16])
@pytest.mark.parametrize("name", ["test_resnet", "test_efficientnet"])
def test_a_dilated_deeplab_is_smps(name, output_stride):
    torch.manual_seed(0)
    ours = DeepLab(name, None, False, output_stride)
    torch.manual_seed(0)
    theirs = DeepLabV3Plus(f"tu-{name}", encoder_weights=None, encoder_output_stride=output_stride)
    assert all(module.training for module in ours.modules())
    for part in ("encoder", "decoder"):
        torch.testing.assert_close(getattr(ours, part).state_dict(), getattr(theirs, part).state_dict())


@pytest.mark.parametrize(
    ("name", "options", "output_stride"),
    [
        ("test_vit", {}, 8),
        ("vit_mini", {}, 16),
        ("test_maxvit", {}, 16),
        ("test_mambaout", {}, 16),
        ("swin_tiny_patch4_window7_224", {"embed_dim": 24, "depths": (2, 1, 1, 1)}, 16),
        ("pvt_v2_b0", {"depths": (1, 1, 1, 1)}, 8),
        ("densenet121", {"block_config": (1, 1, 1, 1)}, 16),
        ("hrnet_w18_small", {}, 16),
    ],
)
def test_encoders_that_cannot_be_dilated_segment_and_train_every_weight(name, options, output_stride):
    torch.manual_seed(0)
    network = DeepLab(name, {"decoder_channels": 8, **options}, False, output_stride)
    features = network(torch.randint(256, (2, 3, 37, 70), dtype=torch.uint8))
    padded = [side + -side % network.multiple for side in (37, 70)]
    assert features.shape == (2, network.width, padded[0] // 4, padded[1] // 4) and network.width == 8
    features.square().mean().backward()
    assert [key for key, weight in network.named_parameters() if weight.grad is None] == []

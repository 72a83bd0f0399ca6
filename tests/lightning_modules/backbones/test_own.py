import pytest
import torch

from heads import InputError
from lightning_modules import Classification, ImageSegmentation, Pretraining
from lightning_modules.backbones.catalog import is_own
from lightning_modules.backbones.encoder import OwnEncoder

NETS = """
import torch
from torch import nn

class Net(nn.Module):
    def __init__(self, channels=2, output="rows"):
        super().__init__()
        self.output = output
        self.layers = nn.Sequential(nn.Conv2d(3, channels, 4, 4), nn.BatchNorm2d(channels))

    def forward(self, images):
        maps = self.layers(images + 0 * torch.rand(()))
        return {"rows": maps.view(len(maps), -1), "maps": maps, "pair": (maps, maps)}[self.output]
"""


@pytest.fixture
def net(tmp_path):
    (tmp_path / "nets.py").write_text(NETS)
    return f"{tmp_path}/nets.py:Net"


def test_a_module_in_a_file_is_a_backbone_whatever_pretrained_says(net):
    task = Classification(net, {"channels": 5}, True, classes=["a", "b"], preprocessing={"image_size": 8})
    assert task.backbone.width == 5 * 2 * 2
    assert task({"image": torch.zeros(3, 3, 8, 8, dtype=torch.uint8)}).shape == (3, 2)


def test_measuring_the_width_changes_no_statistics_or_random_numbers(net):
    torch.manual_seed(0)
    encoder, after = OwnEncoder(net, None, 8), torch.get_rng_state()
    torch.manual_seed(0)
    plain = type(encoder.network)()
    assert torch.equal(torch.get_rng_state(), after) and encoder.network.training
    torch.testing.assert_close(encoder.network.state_dict(), plain.state_dict())


@pytest.mark.parametrize(
    ("options", "side", "message"),
    [
        ({"output": "maps"}, 8, r"gives \(2, 2, 2, 2\)"),
        ({"output": "pair"}, 8, "gives a tuple"),
        ({"colour": 1}, 8, "colour"),
        ({}, 2, "data.image_size"),
    ],
)
def test_a_module_that_does_not_fit_gets_a_message(net, options, side, message):
    with pytest.raises(InputError, match=message):
        OwnEncoder(net, options, side)


def test_the_other_tasks_refuse_it_by_name(net):
    for build in (lambda: ImageSegmentation(net, classes=["a", "b"]), lambda: Pretraining(backbone=net)):
        with pytest.raises(InputError, match="Net' serves classification only"):
            build()


def test_timms_names_are_not_taken_for_import_paths():
    assert all(map(is_own, ["torch.nn.Flatten", "my/nets.py:Net", "my.nets:Net"]))
    assert not any(
        map(is_own, ["resnet50.a1_in1k", "hf_hub:timm/x.y", "local-dir:a.py", "facebook/dinov2-base"])
    )
    with pytest.raises(InputError, match="The nearest are resnet50"):
        Classification("resnet_50.a1_in1k", classes=["a", "b"])

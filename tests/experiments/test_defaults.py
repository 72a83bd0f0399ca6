"""What one gets with no option is what the recipes found to be right."""

from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import ExifTags, Image, ImageOps

from datamodules import LidarData, SegmentationData
from experiments.benchmarks.stand_in import stand_in_cuda
from experiments.runs.devices import choose_device
from experiments.runs.planning import Planner
from heads import InputError
from lightning_modules import Classification, ImageSegmentation, Pretraining
from tests import layouts
from tests.running import finish, start, tiny


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(("stride", "rates"), [(16, {6, 12, 18}), (8, {12, 24, 36})])
def test_deeplabs_rates_follow_its_stride(stride, rates):
    layers = list(
        ImageSegmentation("resnet10t", output_stride=stride, classes=["a", "b"]).backbone.decoder.modules()
    )
    assert {layer.dilation[0] for layer in layers if isinstance(layer, torch.nn.Conv2d)} == {1, *rates}
    assert [layer.p for layer in layers if isinstance(layer, torch.nn.Dropout)] == [0.1]


def test_bare_pretraining_is_hmsn_ip_and_bare_scans_have_every_feature():
    ideal, geodesic = (
        Pretraining(head, backbone="vit_mini", projector_width=8) for head in ("ideal", "geodesic")
    )
    assert (ideal.head.clip, ideal.objective.entropy_weight, ideal.optimization.weight_decay) == (
        2.3,
        0.3,
        0.04,
    )
    assert (geodesic.head.clip, geodesic.objective.entropy_weight) == (2.3, 0)
    assert LidarData().split("val")[0]["features"].shape[1] == 3


def test_the_distance_from_the_origin_goes_on_past_the_clip():
    task = Classification("resnet8", classes=["a", "b"], dim=2, head_options={"clip": 1.0})
    assert task.answering()(torch.tensor([[0.3, 0.4], [3.0, 4.0]])).distance.tolist() == pytest.approx(
        [1, 10]
    )


@pytest.mark.parametrize(
    ("options", "size"),
    [
        ({}, 64),
        ({"trainer.devices": 3}, 63),
        ({"trainer.devices": "0,1,2,3,4"}, 65),
        ({"trainer.devices": 40}, 80),
    ],
)
def test_a_batch_that_the_user_did_not_set_suits_the_devices(options, size):
    assert Planner().config("pretrain/finetune", options)["data"]["batch_size"] == size
    assert (
        Planner().config("pretrain/finetune", options | {"data.batch_size": 64})["data"]["batch_size"] == 64
    )


@pytest.mark.parametrize(("capability", "device"), [((6, 1), "cpu"), ((7, 5), "cuda"), ((12, 0), "cuda")])
def test_a_card_that_is_too_old_is_passed_over(capability, device, monkeypatch):
    monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: ["sm_75", "sm_90a", "compute_100"])
    with stand_in_cuda(capability=capability):
        model = Planner().config("classify/finetune", {})["model"]
        assert (choose_device(None).type, model["tuned_blocks"]) == (
            device,
            "auto" if device == "cpu" else None,
        )


@pytest.mark.parametrize(("tag", "size"), [(3, (8, 12)), (2, (8, 12)), (6, (8, 8)), (8, (8, 12))])
@pytest.mark.parametrize("drawn", ["upright", "stored"])
def test_a_mask_that_fits_a_turned_photo_both_ways_is_asked_about(tag, size, drawn):
    for number, split in enumerate(("train", "val")):
        pixels, exif = np.full((*size, 3), number, np.uint8), Image.Exif()
        pixels[:3, :2], exif[ExifTags.Base.Orientation] = 255, tag
        with Image.open(layouts.save(Path(f"data/images/{split}/a.png"), pixels, exif=exif)) as photo:
            seen = np.asarray(ImageOps.exif_transpose(photo)) if drawn == "upright" else pixels
        layouts.save(Path(f"data/masks/{split}/a.png"), (seen[..., 0] > 99).astype(np.uint8))
    Path("data/classes.txt").write_text("dark\nbright\n")
    if (tag, drawn) != (8, "upright"):
        with pytest.raises(InputError, match="mask_orientation"):
            SegmentationData("folder", root="data")
    plain = {"crop_size": (12, 12), "scale": (1, 1), "color_jitter": 0}
    data = SegmentationData("folder", root="data", mask_orientation=drawn, **plain)
    for sample in (data.split("val")[0], data.split("train")[0]):
        assert (sample["target"] == 1).equal(sample["image"][0] > 200)


def test_camvid_is_read_as_downloaded_and_its_void_is_no_class():
    for number, split in enumerate(("train", "val")):
        layouts.save(Path(f"CamVid/{split}/0016E5_0{number}.png"), layouts.picture(number, (12, 12)))
        layouts.save(
            Path(f"CamVid/{split}annot/0016E5_0{number}.png"), np.tile(np.arange(12, dtype=np.uint8), (12, 1))
        )
    data = SegmentationData("folder", root="CamVid")
    assert (data.classes[4], data.classes[9], "human" in data.tree["names"]) == (
        "pavement",
        "pedestrian",
        True,
    )
    assert data.split("val")[0]["target"][0].tolist() == [*range(11), -100]
    Path("CamVid/classes.txt").write_text("\n".join([*data.classes, "Unlabelled"]))
    with pytest.raises(InputError, match=r"'Unlabelled' \(it seems to mean no label"):
        SegmentationData("folder", root="CamVid", hierarchy="camvid").summary()


@pytest.mark.slow
def test_a_run_of_an_edited_head_is_not_reported_as_finished():
    head = "import heads\nclass Mine(heads.Head):\n    scores = lambda self, v: {} * v.repeat(1, 4)[:, :10]\n"
    named = tiny("classify", "named", "--model.head", "mine.py:Mine")
    for factor, status in ((1, 0), (20, 2)):
        Path("mine.py").write_text(head.format(factor))
        assert "already finished" not in finish(start(*named[:3], *named[5:]))
        assert ("was edited since" in finish(start(*named), status)) == bool(status)
    assert len(list(Path("runs").iterdir())) == 2

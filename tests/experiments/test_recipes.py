"""The long recipes, with only their batch size and step count cut, on small trees in the official layouts."""

import os

import pytest
import timm
import yaml
from safetensors.torch import save_file

from experiments.probing import probe
from lightning_modules import load
from tests import layouts
from tests.running import horolab, metrics, start

CUT = ["--data.batch_size", "2", "--trainer.max_steps", "1", "--trainer.accelerator", "cpu"]


def arguments(recipe, dataset, tmp_path, *options):
    data = ["--data.root", tmp_path / "data", "--data.dataset", dataset]
    return ["fit", "--config", recipe, "--run", tmp_path / "run", *data, *CUT, *options]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("dataset", "head"),
    [("imagenet", "cosine"), ("imagenet", "geodesic"), ("imagenet", "ideal"), ("stl10", "ideal")],
)
def test_pretraining_from_start_to_probe(dataset, head, tmp_path):
    getattr(layouts, dataset)(tmp_path / "data")
    assert horolab(*arguments("pretrain/paper", dataset, tmp_path, "--model.head", head)) == 0
    scores = probe(tmp_path / "run", shots=1)
    assert scores["knn"]["top1"] == metrics(tmp_path / "run")["knn_top1"]
    assert "linear/poincare_mlr" in scores
    dim = yaml.safe_load((tmp_path / "run" / "config.yaml").read_text())["model"]["dim"]
    assert dim == (2 if dataset == "stl10" else 256 if head == "cosine" else 64)


@pytest.mark.parametrize("dataset", ["cifar10", "cifar100", pytest.param("cub200", marks=pytest.mark.slow)])
def test_classification(dataset, tmp_path):
    getattr(layouts, dataset)(tmp_path / "data", **({"classes": 10} if dataset == "cub200" else {}))
    assert horolab(*arguments("classify/paper", dataset, tmp_path)) == 0
    assert {"top1", "ahc", "top1_level1"} <= metrics(tmp_path / "run").keys()


@pytest.mark.slow
def test_cityscapes_at_full_resolution_in_under_8_gb(tmp_path):
    layouts.cityscapes(tmp_path / "data", size=(1024, 2048))
    process = start(*arguments("cityscapes/paper", "cityscapes", tmp_path))
    output = process.stdout.read()
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, output
    assert len(metrics(tmp_path / "run")["iou_per_class"]) == 19
    assert usage.ru_maxrss * 1024 < 8e9


@pytest.mark.slow
@pytest.mark.parametrize("frozen", ["true", "false"])
def test_the_default_recipe_learns_colours_frozen_or_fine_tuned(frozen, photos, tmp_path):
    options = ["--data.root", photos, "--model.freeze_backbone", frozen, "--trainer.max_steps", "30"]
    options += ["--run", tmp_path / "run", "--data.batch_size", "8", "--pictures", "false"]
    options += ["--data.augmentation", "none", "--data.image_size", "56"]
    assert horolab("fit", "--config", "classify/finetune", *options) == 0
    assert metrics(tmp_path / "run")["top1"] >= 8 / 9  # The held-out photos are those least like the rest.


@pytest.mark.slow
def test_fine_tuning_a_segmentation_starts_from_the_published_weights(tmp_path):
    layouts.mask_folder(tmp_path / "data")
    assert horolab(*arguments("segment/finetune", "folder", tmp_path)) == 0
    published = timm.create_model("resnet50.a1_in1k", pretrained=True).conv1.weight
    trained = load(tmp_path / "run").backbone.encoder.model.conv1.weight
    assert 0 < (trained - published).abs().max() < 1e-3  # One step of AdamW moves no weight past its rate.


@pytest.mark.slow
def test_continued_pretraining_from_a_file_of_weights(tmp_path):
    layouts.class_folders(tmp_path / "data", splits=("",))
    save_file(timm.create_model("vit_small_patch16_224.dino").state_dict(), tmp_path / "dino.safetensors")
    weights = f"{{pretrained_cfg_overlay: {{file: {tmp_path / 'dino.safetensors'}}}}}"
    assert (
        horolab(*arguments("pretrain/finetune", "folder", tmp_path, "--model.backbone_options", weights)) == 0
    )
    assert "knn_top1" in metrics(tmp_path / "run")

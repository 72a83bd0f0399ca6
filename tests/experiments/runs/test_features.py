import json
import os
import re
import subprocess
import sys

import pytest
import torch
from PIL import Image

import lightning_modules
from datamodules import ClassificationData
from experiments.main import main
from experiments.runs.features import FrozenEncoder
from heads import InputError
from lightning_modules import Classification


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("HOROLAB_CACHE", str(tmp_path / "cache"))


def arguments(photos, run, *options):
    return [
        *("fit", "--config=classify/quick", f"--data.root={photos}", f"--run={photos.parent / run}"),
        *("--model.freeze_backbone=true", "--model.dim=3", "--data.image_size=8", "--data.batch_size=8"),
        *("--data.epoch_size=null", "--trainer.max_epochs=3", "--trainer.accelerator=cpu", *options),
    ]


def numbers(run):
    return {k: v for k, v in json.loads((run / "metrics.json").read_text()).items() if isinstance(v, float)}


def fit(photos, run, *options):
    assert main(arguments(photos, run, *options)) == 0
    folder = photos.parent / run
    return lightning_modules.load(folder), numbers(folder)


def test_cached_features_train_the_model_that_images_do_and_serve_the_next_head(photos, capsys):
    plain, plain_scores = fit(photos, "plain", "--keep_features=false", "--data.augmentation=none")
    assert "Computing" not in capsys.readouterr().err
    kept, kept_scores = fit(photos, "kept")
    assert capsys.readouterr().err.count("Computing the features") == 2
    assert kept_scores == pytest.approx(plain_scores, abs=1e-4)
    images = {"image": torch.randint(256, (4, 3, 8, 8), generator=torch.Generator().manual_seed(0))}
    torch.testing.assert_close(kept(images), plain(images), atol=1e-4, rtol=0)

    fit(photos, "second", "--model.head=euclidean")
    assert "Computing" not in capsys.readouterr().err


@pytest.mark.slow
def test_two_ranks_compute_each_split_once_and_score_as_one_does(photos):
    command = [sys.executable, "-m", "experiments.main", *arguments(photos, "two", "--trainer.devices=2")]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert done.stderr.count("Computing the features") == 2
    two = numbers(photos.parent / "two")
    assert two == pytest.approx(fit(photos, "one")[1], abs=1e-4)


def features(photos, seed=0, heads=2, precision="32-true", **options):
    torch.manual_seed(seed)
    data = ClassificationData(root=photos, **{"image_size": 14, **options})
    task = Classification(
        "vit_mini", {"depth": 1, "num_heads": heads}, classes=data.classes, head="euclidean"
    )
    return FrozenEncoder(task, data, precision).features(data.source.train)


def test_any_change_gives_new_features(photos):
    first = features(photos)
    changes = {"seed": 1, "heads": 4, "precision": "bf16-mixed", "crop_fraction": 0.5, "split_seed": 1}
    for option, value in changes.items():
        assert not torch.equal(features(photos, **{option: value}), first), option
    for file in (photos / "red").iterdir():  # The same names and sizes.
        status = file.stat()
        Image.new("RGB", (12, 12)).save(file)
        os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns + 10**9))
    changed = (features(photos) != first).any(1)
    assert changed.tolist() == [False] * 16 + [True] * 8


def test_features_that_are_not_finite_are_refused(photos):
    data = ClassificationData(root=photos, image_size=8)
    task = Classification("resnet8", classes=data.classes, head="euclidean")
    task.backbone.normalize.std.zero_()
    with pytest.raises(InputError, match=r"features of blue/\d.bmp are not finite"):
        FrozenEncoder(task, data, "32-true").features(data.source.train)


@pytest.mark.parametrize("frozen", ["true", "false"])
def test_clusters_of_similar_images_are_held_out_and_found_again(photos, frozen, capsys):
    _, scores = fit(photos, "run", "--data.group_by=similar", f"--model.freeze_backbone={frozen}")
    assert "similar" in capsys.readouterr().out
    assert main(["validate", "--ckpt_path", str(photos.parent / "run")]) == 0
    assert re.search(rf"top1 +{scores['top1']:.4f}", capsys.readouterr().out)

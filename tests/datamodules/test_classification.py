import json
import pickle

import numpy as np
import pytest
import torch
from PIL import Image

from datamodules.classification import ClassificationData
from datamodules.images import evaluation_transform, read_image
from heads._support.errors import InputError
from tests.layouts import class_folders


@pytest.mark.parametrize("augmentation", ["resized_crop", "pad_crop", "flip", "none"])
def test_batches(tmp_path, augmentation):
    data = ClassificationData(
        root=class_folders(tmp_path), image_size=16, augmentation=augmentation, batch_size=4
    )
    for loader in (data.train_dataloader(), data.val_dataloader()):
        batch = next(iter(loader))
        assert batch["image"].shape == (4, 3, 16, 16) and batch["image"].dtype == torch.uint8
        assert batch["target"].dtype == torch.int64 and torch.equal(batch["target"], batch["index"] // 5)
    assert len(pickle.loads(pickle.dumps(data.split("train")))) == 15
    assert data.label_counts().tolist() == [5, 5, 5]


def test_the_preprocessing_alone_repeats_validation(tmp_path):
    data = ClassificationData(root=class_folders(tmp_path), image_size=14)
    transform = evaluation_transform(json.loads(json.dumps(data.preprocessing)))
    assert data.preprocessing == {"image_size": 14, "crop_fraction": 0.875}
    assert torch.equal(transform(read_image(tmp_path / data.sample_name(6))), data.split("val")[6]["image"])


def test_workers_change_no_batch(tmp_path):
    def first_batch(workers):
        torch.manual_seed(0)
        data = ClassificationData(root=tmp_path, image_size=8, batch_size=4, workers=workers)
        return next(iter(data.train_dataloader()))["image"]

    class_folders(tmp_path)
    assert torch.equal(first_batch(0), first_batch(1))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"dataset": "cifar"}, "Did you mean 'cifar10'"),
        ({"augmentation": "mixup"}, "Unknown augmentation"),
        ({"workers": -1}, "workers is -1"),
        ({"image_size": 0}, "image_size is 0"),
        ({"crop_fraction": 1.5}, "crop_fraction is 1.5"),
        ({"val_fraction": 20}, "val_fraction is 20"),
        ({"test_split": "test"}, "no test split"),
        ({"root": None, "download": True}, "folder to download into"),
    ],
)
def test_wrong_options_stop_the_start(tmp_path, options, cause):
    with pytest.raises(InputError, match=cause):
        ClassificationData(**{"root": class_folders(tmp_path, splits=("",)), **options})


def test_a_large_jpeg_is_decoded_at_the_size_that_is_needed_and_upright(tmp_path):
    ramp = Image.fromarray(np.tile(np.linspace(0, 255, 1600).astype(np.uint8), (1200, 1))).convert("RGB")
    (exif := Image.Exif())[0x0112] = 6
    for name in ("a/0", "a/1", "b/0", "b/1"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        ramp.save(tmp_path / f"{name}.jpg", exif=exif)
    quick, full = (
        ClassificationData(root=tmp_path, image_size=200, augmentation="none", draft=draft)
        for draft in (True, False)
    )
    assert [data.images("train").image(0).size for data in (quick, full)] == [(300, 400), (1200, 1600)]
    assert (quick.split("val")[0]["image"].int() - full.split("val")[0]["image"]).abs().max() <= 3

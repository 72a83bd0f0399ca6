from collections import Counter
from functools import partial

import numpy as np
import pytest
import torch
from PIL import Image

from datamodules import ClassificationData, LidarData, PretrainingData, SegmentationData
from datamodules.holdout import divide
from datamodules.images import evaluation_transform, read_image
from datamodules.samples import scans
from datamodules.views import Views
from heads import InputError
from tests import layouts

SHARE = 0.25
CLASS_SIZES = {"car": 12, "cat": 8, "dog": 4, "fox": 1}
LAYOUTS = ["classification", "cifar10", "pretraining", "segmentation", "nuscenes", "semantickitti"]


@pytest.fixture(scope="module")
def datasets(tmp_path_factory):
    """What opens each task's data, given further options."""
    root = tmp_path_factory.mktemp("holdout")
    photos, streets = root / "photos", layouts.mask_folder(root / "streets", per_split=8)
    for name, size in CLASS_SIZES.items():
        layouts.class_folders(photos, [name], size)
    scans.write(root / "nuscenes", scans_per_scene=1, azimuths=16)
    return {
        "classification": partial(ClassificationData, root=photos, image_size=16),
        "cifar10": partial(ClassificationData, "cifar10", 32, root=layouts.cifar10(root / "cifar")),
        "pretraining": partial(PretrainingData, root=photos, views=Views(size=16, focal_size=8)),
        "segmentation": partial(SegmentationData, "folder", (16, 24), root=streets),
        "nuscenes": partial(LidarData, root=root / "nuscenes"),
        "semantickitti": partial(LidarData, "semantickitti", root=layouts.semantickitti(root / "kitti")),
    }


def names(data, split):
    dataset = data.split(split)
    return [scan.name for scan in dataset.scans] if isinstance(data, LidarData) else dataset.images.names()


def by_class(files):
    return Counter(file.split("/")[1] for file in files)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_parts_make_up_the_training_split(datasets, layout):
    whole, data = datasets[layout](), datasets[layout](holdout=SHARE)
    trained, held = names(data, "train"), names(data, "val")
    assert held and set(trained).isdisjoint(held)
    assert sorted(trained + held) == sorted(names(whole, "train"))
    assert set(trained + held).isdisjoint(names(whole, "val"))
    assert len(held) / len(trained + held) == pytest.approx(SHARE, abs=0.06)
    assert [data.sample_name(index) for index in range(len(held))] == held


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_seed_changes_neither_the_held_out_samples_nor_their_values(datasets, layout):
    def held_out(seed):
        torch.manual_seed(seed)
        data = datasets[layout](holdout=SHARE)
        return names(data, "val"), [data.split("val")[index] for index in range(len(data.split("val")))]

    (first, first_samples), (second, second_samples) = held_out(0), held_out(1)
    assert first == second
    torch.testing.assert_close(first_samples, second_samples, rtol=0, atol=0)


@pytest.mark.parametrize("layout", ["classification", "pretraining", "segmentation"])
def test_held_out_images_are_read_as_in_evaluation(datasets, layout):
    data = datasets[layout](holdout=SHARE)
    for index, name in enumerate(names(data, "val")):
        sample = data.split("val")[index]
        expected = evaluation_transform(data.preprocessing)(read_image(data.root / name))
        assert torch.equal(sample["image"], expected)
        if layout == "segmentation":
            mask = np.asarray(Image.open(data.root / name.replace("images", "masks")))
            assert (sample["target"].numpy() == mask)[mask != 255].all()
        else:
            assert data.classes[sample["target"]] == name.split("/")[1]


@pytest.mark.parametrize("layout", ["classification", "pretraining"])
def test_each_class_gives_its_share_but_never_its_only_image(datasets, layout):
    assert by_class(names(datasets[layout](holdout=SHARE), "val")) == {"car": 3, "cat": 2, "dog": 1}


def test_the_knn_bank_lacks_its_queries(datasets):
    data = datasets["pretraining"](holdout=SHARE)
    bank, queries = (loader.dataset for loader in data.val_dataloader())
    assert [bank.dataset.images.name(row) for row in bank.indices] == names(data, "train")
    assert queries.images.names() == names(data, "val")


def test_the_test_split_stays(datasets):
    tested = partial(datasets["cifar10"], test_split="test")
    assert names(tested(holdout=SHARE), "test") == names(tested(), "test")


@pytest.mark.parametrize("layout", ["classification", "segmentation", "nuscenes"])
def test_class_weights_count_only_what_is_trained_on(datasets, layout):
    data = datasets[layout](holdout=SHARE, class_weights="inverse")
    held = torch.cat(
        [data.split("val")[index]["target"].flatten() for index in range(len(data.split("val")))]
    )
    counts = datasets[layout]().label_counts() - held[held >= 0].bincount(minlength=len(data.classes))
    assert torch.equal(data.label_counts(), counts)
    shares = (torch.tensor(data.loss_weights) * counts)[counts > 0]
    torch.testing.assert_close(shares, shares.mean().expand_as(shares))


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("value", [0, 1, -0.2, 20, float("nan")])
def test_a_share_outside_0_to_1_is_refused(datasets, layout, value):
    with pytest.raises(InputError, match=f"data.holdout is {value}; it must lie between 0 and 1"):
        datasets[layout](holdout=value)


def test_images_without_labels_are_refused(datasets):
    with pytest.raises(InputError, match="needs labelled images"):
        PretrainingData(root=datasets["pretraining"]().root / "train" / "car", holdout=SHARE)


def test_too_few_samples_are_refused():
    with pytest.raises(InputError, match="it takes two of a class"):
        divide(["a", "b"], SHARE, labels=[0, 1])
    with pytest.raises(InputError, match=r"it takes two\."):
        divide(["a"], SHARE)


def test_an_extreme_share_leaves_a_sample_on_each_side():
    assert [len(divide(list("abcde"), share)["val"]) for share in (0.001, 0.999)] == [1, 4]

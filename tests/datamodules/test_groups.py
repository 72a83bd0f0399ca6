import random
from collections import Counter

import numpy as np
import pytest
import torch
from sklearn.cluster import AgglomerativeClustering
from sklearn.metrics import adjusted_rand_score

from datamodules import ClassificationData, PretrainingData
from datamodules.holdout import divide, find_groups
from datamodules.images import similar
from experiments.probing.data import ProbeData
from heads import InputError
from tests.layouts import photos

FILES = [
    f"{pet}/p{p}/visit{n}/p{p}_{pet}{n}.png" for pet in ("cat", "dog") for p in range(5) for n in range(2)
]


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = photos(tmp_path_factory.mktemp("groups"), *FILES)
    rows = (f"{name.split('/')[-1]},{name.split('/')[1]}\n" for name in FILES)
    (root / "owners.csv").write_text("file,Owner\n" + "".join(rows))
    return root


def owners(images):
    return {name.split("/")[1] for name in images.names()}


def test_no_group_is_on_both_sides_and_every_class_is_trained_on():
    generator, shares = random.Random(0), []
    for seed in range(200):
        size, count = generator.randint(30, 300), generator.randint(8, 40)
        labels = [int(generator.expovariate(0.5)) for _ in range(size)]
        own_class = seed % 2
        groups = [f"{generator.randrange(count)} {label * own_class}" for label in labels]
        rows = divide(list(map(str, range(size))), 0.2, labels, groups, seed)
        assert sorted(rows["train"] + rows["val"]) == list(range(size)) and rows["val"]
        assert {groups[row] for row in rows["train"]}.isdisjoint(groups[row] for row in rows["val"])
        assert {labels[row] for row in rows["train"]} == set(labels)
        shares.append(len(rows["val"]) / size)
    assert np.mean(shares) == pytest.approx(0.2, abs=0.02)


@pytest.mark.parametrize("kind", [ClassificationData, PretrainingData])
@pytest.mark.parametrize("group_by", ["folder", "owner", r"^p(\d+)_", "^[^_]+", r"/(p\d)/"])
@pytest.mark.parametrize("holdout", [None, 0.25])
def test_a_folder_a_column_or_a_pattern_holds_out_one_owner(root, kind, group_by, holdout):
    data = kind(root=root, labels="folders", group_by=group_by, holdout=holdout)
    train, val = data.source.train, data.source.val
    assert len(owners(val)) == 1 and len(val) == 4 and owners(val).isdisjoint(owners(train))
    assert len(train) == (12 if holdout else 16)
    assert data.validation_is_drawn and not data.validation_is_random and "whole" in data.validation_source


def test_a_probe_splits_as_its_run_did(root):
    saved = {"root": str(root), "group_by": "owner", "split_seed": 3, "holdout": 0.25}
    assert ProbeData().open(saved).source.val.names() == PretrainingData(**saved).source.val.names()


@pytest.mark.parametrize(
    ("group_by", "cause"),
    [
        ("ownr", "20 of 20 files have names that do not match"),
        ("(", "no regular"),
        ("cat|dog", "can be held out"),
    ],
)
def test_groups_that_cannot_work_are_refused(root, group_by, cause):
    with pytest.raises(InputError, match=cause):
        ClassificationData(root=root, labels="folders", group_by=group_by)


def test_an_empty_cell_is_no_group(tmp_path):
    rows = "".join(f"{name},{name.split('/')[1] * (name != FILES[3])}\n" for name in FILES)
    (photos(tmp_path, *FILES) / "owners.csv").write_text("file,owner\n" + rows)
    with pytest.raises(InputError, match=f"empty for {FILES[3]}"):
        ClassificationData(root=tmp_path, group_by="owner")


def test_files_in_no_subfolder_have_no_group():
    with pytest.raises(InputError, match=r"1 of 3 files lie in no subfolder of their own: dog/c\.png"):
        find_groups(["cat/x/a.png", "cat/y/b.png", "dog/c.png"], "folder", [0, 0, 1])


def test_clusters_are_ward_s_within_each_class():
    features = torch.randn(90, 6, generator=torch.Generator().manual_seed(0))
    labels = np.array([0, 1] * 44 + [2, 1])
    found = similar.cluster(features, labels, 5)
    assert len(set(zip(found, labels, strict=True))) == len(set(found)) == 11
    for label in (0, 1):
        own = torch.nn.functional.normalize(features[labels == label])
        assert adjusted_rand_score(AgglomerativeClustering(5).fit_predict(own), found[labels == label]) == 1


def test_a_large_class_is_clustered_from_a_sample(monkeypatch):
    monkeypatch.setattr(similar, "MOST_LINKED", 30)
    truth = torch.arange(200) // 40
    features = torch.eye(5)[truth] + 0.02 * torch.randn(200, 5, generator=torch.Generator().manual_seed(0))
    assert adjusted_rand_score(truth, similar.cluster(features, np.zeros(200, int), 5)) == 1


def test_similar_images_are_held_out_together_and_later_commands_agree(root, tmp_path):
    def opened(folder=root):
        return ClassificationData(root=folder, labels="folders", group_by="similar", class_weights="inverse")

    def features(images):
        return torch.eye(5)[[int(name.split("/")[1][1]) for name in images.names()]]

    data = opened()
    assert data.awaits_groups and data.loss_weights == [1, 1] and "20 train" in data.summary()[1]
    assert {(item.split, item.group) for item in data.inventory()} == {("train", "")}
    with pytest.raises(InputError, match="horolab fit"):
        data.split("val")
    clusters = similar.similar_groups(features(data.found.train), data.found.train.labels, 0.2)
    data.use_groups(dict(zip(data.training_files(), clusters, strict=True)))
    held = data.split("val").images.names()
    assert list(Counter(name[:6] for name in held).values()) == [2, 2] and "16 train" in data.summary()[1]

    recorded, later = {item.file: item.group for item in data.inventory()}, opened()
    later.use_groups(recorded)
    later.use_groups({})
    assert not later.awaits_groups and later.split("val").images.names() == held
    for name, files in {"fewer": FILES[1:], "more": [*FILES, "cat/new.png"]}.items():
        with pytest.raises(InputError, match="have changed"):
            opened(photos(tmp_path / name, *files)).use_groups(recorded)


@pytest.mark.parametrize(("frames", "clusters"), [(1, 9), (6, 3)])
def test_only_photos_that_come_in_bursts_get_large_clusters(frames, clusters):
    rng = np.random.default_rng(0)
    labels = np.arange(5).repeat(120)
    scenes = rng.normal(size=(600 // frames, 32)).repeat(frames, 0) + 1.5 * np.eye(32)[labels]
    found = similar.similar_groups(scenes + 0.1 * rng.normal(size=(600, 32)), labels, 0.33)
    assert len(set(found)) == 5 * clusters

import datetime
import pickle
import shutil
import subprocess

import numpy as np
import pytest
from torchvision import datasets

from datamodules.images import open_images
from heads import Hierarchy
from heads._support.errors import InputError
from tests import layouts


def assert_same(images, expected):
    assert len(images) == len(expected)
    for index in range(len(images)):
        image, label = expected[index]
        assert np.array_equal(images.image(index), image)
        assert images.labels is None or images.labels[index] == label


@pytest.fixture
def no_checksums(monkeypatch):
    monkeypatch.setattr(datasets.cifar, "check_integrity", lambda *_: True)
    monkeypatch.setattr(datasets.stl10, "check_integrity", lambda *_: True)


@pytest.mark.parametrize("name", ["cifar10", "cifar100"])
def test_cifar_is_read_as_torchvision_reads_it(tmp_path, no_checksums, name):
    getattr(layouts, name)(tmp_path)
    reference = getattr(datasets, name.upper())
    for root in (tmp_path, tmp_path / reference.base_folder):
        source = open_images(name, root)
        assert_same(source.train, reference(tmp_path))
        assert_same(source.val, reference(tmp_path, train=False))
    assert source.classes == reference(tmp_path).classes
    assert Hierarchy.load(source.hierarchy, classes=source.classes).classes == source.classes


def test_a_batch_as_python_2_pickled_it_is_read(tmp_path):
    pixels = bytes(range(256)) * 12
    array = (
        b"cnumpy.core.multiarray\n_reconstruct\ncnumpy\nndarray\nK\x00\x85U\x01b\x87R(K\x01K\x01M\x00\x0c\x86"
        b"cnumpy\ndtype\nU\x02u1K\x00K\x01\x87R(K\x03U\x01|NNNJ\xff\xff\xff\xffJ\xff\xff\xff\xffK\x00tb"
        b"\x89T\x00\x0c\x00\x00" + pixels + b"tb"
    )
    batch = layouts.cifar10(tmp_path) / "cifar-10-batches-py" / "test_batch"
    batch.write_bytes(b"\x80\x02}(U\x04data" + array + b"U\x06labels]K\x07au.")
    val = open_images("cifar10", tmp_path).val
    assert val.labels.tolist() == [7] and np.asarray(val.image(0)).transpose(2, 0, 1).tobytes() == pixels


def test_a_pickle_of_anything_but_arrays_is_refused(tmp_path):
    meta = layouts.cifar10(tmp_path) / "cifar-10-batches-py" / "batches.meta"
    meta.write_bytes(pickle.dumps({"label_names": layouts.CIFAR10, "made": datetime.date(2009, 4, 8)}))
    with pytest.raises(InputError, match=r"batches\.meta.*datetime\.date"):
        open_images("cifar10", tmp_path)


def test_stl10_is_read_as_torchvision_reads_it(tmp_path, no_checksums):
    source = open_images("stl10", layouts.stl10(tmp_path), need_labels=False)
    assert source.classes == datasets.STL10(tmp_path).classes
    for images, split in (
        (source.train, "train"),
        (source.val, "test"),
        (source.pretrain, "train+unlabeled"),
    ):
        assert_same(images, datasets.STL10(tmp_path, split))
    sent_to_a_worker = pickle.dumps(source.pretrain)
    assert len(sent_to_a_worker) < 96 * 96
    assert np.array_equal(pickle.loads(sent_to_a_worker).image(25), source.pretrain.image(25))


def test_only_pretraining_needs_stl10s_unlabelled_split(tmp_path):
    (layouts.stl10(tmp_path) / "stl10_binary" / "unlabeled_X.bin").unlink()
    assert len(open_images("stl10", tmp_path).train) == 20
    with pytest.raises(InputError, match="unlabeled_X"):
        open_images("stl10", tmp_path, need_labels=False)


def test_cub_has_its_official_split_and_tree(tmp_path):
    layouts.cub200(tmp_path, classes=3)
    for root in (tmp_path, tmp_path / "CUB_200_2011"):
        source = open_images("cub200", root)
        assert source.train.labels.tolist() == source.val.labels.tolist() == [0, 1, 2]
        assert source.train.image(1).size == (56, 40)
    assert source.train.name(1) == "images/002.Laysan_Albatross/Laysan_Albatross_0001_1.jpg"
    assert source.val.name(1).endswith("_0000_1.jpg")
    assert Hierarchy.load(source.hierarchy, classes=source.classes).classes == source.classes
    (root / source.val.name(1)).unlink()
    with pytest.raises(InputError, match=r"Laysan_Albatross_0000_1\.jpg"):
        open_images("cub200", root)


def test_the_small_cub_tree_has_the_real_class_list(tmp_path, real_data):
    written = layouts.cub200(tmp_path, classes=1) / "CUB_200_2011" / "classes.txt"
    assert written.read_text().split() == (real_data / "trees" / "cub200-classes.txt").read_text().split()


@pytest.mark.parametrize(
    ("dataset", "file"),
    [
        ("cifar10", "data_batch_3"),
        ("cifar100", "test"),
        ("stl10", "train_X.bin"),
        ("stl10", "test_y.bin"),
        ("cub200", "train_test_split.txt"),
    ],
)
def test_a_file_cut_short_is_named(tmp_path, dataset, file):
    (path,) = getattr(layouts, dataset)(tmp_path).glob(f"*/{file}")
    path.write_bytes(path.read_bytes()[:-7])
    with pytest.raises(InputError, match=file):
        open_images(dataset, tmp_path)


@pytest.mark.parametrize("inner", ["", "ILSVRC/Data/CLS-LOC"])
def test_imagenet_is_read_as_torchvision_reads_it(tmp_path, inner):
    layouts.imagenet(tmp_path / inner)
    source = open_images("imagenet", tmp_path)
    assert source.classes == layouts.WORDNET_IDS
    assert_same(source.train, datasets.ImageFolder(tmp_path / inner / "train"))
    assert_same(source.val, datasets.ImageFolder(tmp_path / inner / "val"))


@pytest.mark.skipif(not shutil.which("sh"), reason="needs a POSIX shell")
def test_the_advice_for_a_flat_imagenet_val_sorts_it(tmp_path):
    layouts.imagenet(tmp_path, per_class=1, sorted_val=False)
    rows = [f"ILSVRC2012_val_{n:08d},{name} 1 2 3 4 \n" for n, name in enumerate(layouts.WORDNET_IDS, 1)]
    (tmp_path / "LOC_val_solution.csv").write_text("ImageId,PredictionString\n" + "".join(rows))
    with pytest.raises(InputError, match="not sorted into class folders") as error:
        open_images("imagenet", tmp_path)
    command = str(error.value).splitlines()[-1].replace("/path/to", "..")
    subprocess.run(["sh", "-c", command], cwd=tmp_path / "val", check=True)
    assert open_images("imagenet", tmp_path).val.labels.tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize("name", ["cifar10", "cifar100", "stl10"])
def test_torchvision_fetches_only_when_asked_and_only_once(tmp_path, monkeypatch, name):
    calls = []

    def fetch(root, download):
        calls.append((root, download))
        getattr(layouts, name)(tmp_path)

    monkeypatch.setattr(datasets, name.upper(), fetch)
    with pytest.raises(InputError, match=r"--data\.download true"):
        open_images(name, tmp_path)
    assert not calls
    for _ in range(2):
        assert len(open_images(name, tmp_path, download=True).train)
    assert calls == [(str(tmp_path), True)]


def test_a_failed_download_is_explained(tmp_path, monkeypatch):
    def fetch(root, download):
        raise OSError("no route")

    monkeypatch.setattr(datasets, "CIFAR10", fetch)
    with pytest.raises(InputError, match=r"Could not download CIFAR-10.*no route"):
        open_images("cifar10", tmp_path, download=True)

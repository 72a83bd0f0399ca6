"""A run notices that its data has changed, and follows data that has only moved."""

import gzip
import hashlib
import json
import os
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import yaml
from PIL import Image

from datamodules import ClassificationData, LidarData, PretrainingData, SegmentationData
from experiments.probing import ProbeData
from experiments.probing.protocols import Probing
from experiments.probing.records import has_probed
from experiments.probing.settings import Settings
from experiments.runs.folder import Run
from experiments.runs.record import Record, data_changes
from tests import layouts
from tests.running import ROOT, checkpoint, horolab, plan, tiny

STOP = ["--trainer.max_time", "00:00:00:00"]


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def by_default_name(root):
    return [*tiny("classify", "")[:3], "--data.root", root, "--data.hierarchy", Path(root, "tree.yaml")]


def test_a_run_follows_its_data_and_refuses_other_data(photos, capsys):
    (photos / "tree.yaml").write_text("warm: [red]\ncold: [green, blue]")
    assert horolab(*by_default_name(photos), *STOP) == 124
    (run,) = Path("runs").iterdir()

    (photos / "red" / "0.bmp").rename(photos / "blue" / "new.bmp")
    assert horolab(*by_default_name(photos)) == 2
    message = capsys.readouterr().err
    assert all(words in message for words in ("added: blue/new.bmp", "removed: red/0.bmp", "another RUN"))
    (photos / "blue" / "new.bmp").rename(photos / "red" / "0.bmp")

    photos.rename("renamed")
    assert horolab(*by_default_name("renamed")) == 0
    assert f"Resuming {run} from step 1" in capsys.readouterr().out

    shutil.copytree("renamed", "copy", copy_function=shutil.copy)
    shutil.rmtree("renamed")
    assert horolab(*by_default_name("copy")) == 0
    assert f"already finished, in {run}" in capsys.readouterr().out
    assert horolab("validate", "--ckpt_path", run) == 0

    Image.new("RGB", (12, 12)).save("copy/red/0.bmp")  # As large as before.
    assert horolab(*by_default_name("copy"), "--run", run) == 2
    assert "changed: red/0.bmp" in capsys.readouterr().err
    assert horolab(*by_default_name("copy"), *STOP) == 124
    assert len(list(Path("runs").iterdir())) == 2 and checkpoint(run)["global_step"] == 3


def mirror(file):
    Image.open(file).transpose(Image.Transpose.FLIP_LEFT_RIGHT).save(file)


def reverse(file):
    np.fromfile(file, "<u4")[::-1].tofile(file)


@pytest.mark.parametrize(
    ("write", "module", "pattern", "change", "finding"),
    [
        (layouts.class_folders, PretrainingData, "train/*/*", Path.unlink, "removed"),
        (layouts.cifar10, lambda root: ClassificationData("cifar10", root=root), None, None, None),
        (layouts.cityscapes, SegmentationData, "gtFine/train/*/*labelIds.png", mirror, "relabelled"),
        (
            layouts.semantickitti,
            lambda root: LidarData("semantickitti", root=root),
            "**/*.label",
            reverse,
            "relabelled",
        ),
    ],
)
def test_each_kind_of_data_is_known_wherever_it_lies(write, module, pattern, change, finding):
    run = Run(Path("run"))
    write(Path("data"))
    Record.of(module(root="data"), {"data": {}}).write(run)
    shutil.copytree("data", "copy", copy_function=shutil.copy)
    assert Record.read(run).items and not data_changes(run, module(root="copy"))
    if change:
        change(file := min(Path("copy").glob(pattern)))
        (line,) = data_changes(run, module(root="copy"))
        assert finding in line and file.name[:6] in line


@pytest.mark.slow
def test_a_sweep_follows_a_renamed_folder(photos, capsys, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    monkeypatch.setattr("experiments.sweeps.workers.Workers.call", lambda _, call, *given, log: call(*given))
    monkeypatch.setattr("sys.argv", ["horolab"])
    Path("grid.yaml").write_text(
        yaml.safe_dump({"recipe": str(tiny("classify", "")[2]), "keep_checkpoints": None})
    )
    assert horolab("sweep", "grid.yaml", "--data.root", photos, "--index", 0) == 0
    assert horolab("sweep", "grid.yaml", "--data.root", photos.rename("renamed"), "--index", 0) == 0
    assert "finished before" in capsys.readouterr().out
    assert len(list(Path("runs").rglob("last.ckpt"))) == 1  # A blank keep_checkpoints deletes nothing.


def test_names_that_are_not_utf8(photos, capsys):
    sys.stderr.reconfigure(errors="backslashreplace")  # As Python's own is, and unlike pytest's.
    (photos / "red" / "0.bmp").rename(photos / "red" / os.fsdecode(b"\xff.bmp"))
    (photos / "blue").rename(photos / os.fsdecode(b"bl\xe5"))
    root = photos.rename(os.fsdecode(b"caf\xe9") + " \N{OWL}")
    command = [*tiny("classify", "")[:3], "--data.root", root]
    assert horolab(*command) == horolab(*command) == 0
    (run,) = Path("runs").iterdir()
    assert horolab("validate", "--ckpt_path", run) == horolab("report", run) == 0
    assert horolab(*command, "--run", root / "run") == 2
    assert horolab("predict", "--ckpt_path", run.rename(root / "run"), "--input", root) == 0
    assert len(Path("predictions", root.name, "predictions.csv").read_text().splitlines()) == 31


@pytest.mark.slow
def test_a_run_without_a_record_resumes_unless_its_size_has_changed(photos, capsys):
    command, run = tiny("classify", "run", "--data.root", photos), Run(Path("run"))
    assert horolab(*command, *STOP) == 124
    run.samples_file.unlink()
    shutil.copy(photos / "red" / "0.bmp", photos / "red" / "new.bmp")
    assert horolab(*command) == 2
    assert "24 training samples then, 25 now" in capsys.readouterr().err
    (photos / "red" / "new.bmp").unlink()
    assert horolab(*command) == 0 and Record.read(run).items


def test_a_probe_splits_a_moved_dataset_as_its_run_did(photos):
    (photos / "tree.yaml").write_text("warm: [red]\ncold: [green, blue]")
    command = ["--run", "run", "--data.group_by", r"(\d+)\.bmp"]
    assert horolab(*by_default_name(photos), *command) == 0
    assert horolab("probe", "run", "--protocols", "knn") == 0
    scored = list(Probing("run", Settings(protocols="knn")).scored.names())

    photos.rename("renamed")
    moved = Probing("run", Settings(protocols="knn", data=ProbeData(root="renamed")))
    assert list(moved.scored.names()) == scored and moved.tree is not None
    assert horolab(*by_default_name("renamed"), *command) == 0
    assert has_probed(Run(Path("run")), Settings(protocols="knn"))


def test_the_record_lists_every_sample_as_it_was_used(photos):
    assert (
        horolab(*tiny("classify", "run", "--data.root", photos, "--data.group_by", r"(\d)\.bmp"), *STOP)
        == 124
    )
    whole, *lines = map(json.loads, gzip.decompress(Path("run/samples.jsonl.gz").read_bytes()).splitlines())
    rows = [dict(zip(whole["columns"], line, strict=True)) for line in lines]
    assert len(rows) == 30 and sum(row["split"] == "val" for row in rows) == 6
    for row in rows:
        assert row["file"] == f"{row['label']}/{row['group']}.bmp"
        assert hashlib.sha256((photos / row["file"]).read_bytes()).hexdigest().startswith(row["digest"])
        assert len(row["digest"]) > 24


def test_a_split_that_the_runs_data_lacks_is_found_in_other_data(capsys):
    layouts.class_folders(Path("first")), layouts.class_folders(Path("second"))
    next(Path("second/train").glob("*/*")).unlink()
    assert horolab(*tiny("classify", "run", "--data.root", "first", "--data.split_names", "{val: null}")) == 0
    names = [
        plan("validate", ["--ckpt_path", "run", "--data.root", root]).config["data"]["split_names"]
        for root in (shutil.copytree("first", "moved"), "second")
    ]
    assert names == [{"val": None}, None]

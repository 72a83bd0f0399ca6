"""Damaged files, full disks and interruptions give the right result, or a message that names the file."""

import errno
import os
import random
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pytest
import yaml

import lightning_modules
from experiments.predict import Predictor
from experiments.runs.folder import Run
from experiments.runs.outcomes import read_outcomes
from heads import InputError
from tests import layouts
from tests.damage import DAMAGES, full_disk, spoil
from tests.running import ROOT, assert_identical, checkpoint, fit, horolab, metrics, plan, tiny

RELEASED = ROOT / "tests" / "released" / "0.1.0"
STOP = ["--trainer.max_time", "00:00:00:00"]


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """Photos, and a finished run on them."""
    folder = tmp_path_factory.mktemp("home")
    layouts.class_folders(folder / "photos")
    fit("classify", folder / "run", "--data.root", folder / "photos")
    return folder


def outcomes(home, capsys, caplog):
    """For each command on ./run: its result or None, and all that it said."""
    commands = {
        "predict": ["predict", "--ckpt_path", "run", "--input", home / "photos" / "val", "--output", "out"],
        "validate": ["validate", "--ckpt_path", "run"],
        "report": ["report", "run", "--output", "out"],
        "fit": tiny("classify", "run", "--data.root", home / "photos"),
    }
    for name, arguments in commands.items():
        caplog.clear()
        status, (out, err) = horolab(*arguments), capsys.readouterr()
        assert status in (0, 2)
        table = Path("out", "predictions.csv" if name == "predict" else "report.csv")
        result = None if status else table.read_text() if name in ("predict", "report") else out
        yield name, result, err + caplog.text


def check_damage(home, cases, capsys, caplog, monkeypatch):
    monkeypatch.setattr(
        "experiments.reports.report.save_plots", lambda *_: []
    )  # It reads no file, and is slow.
    shutil.copytree(home / "run", "run")
    right = {name: result for name, result, _ in outcomes(home, capsys, caplog)}
    assert all(right.values())
    for name, damage in cases:
        shutil.rmtree("run")
        shutil.copytree(home / "run", "run")
        spoil(Path("run", name), damage, random.Random(f"{name} {damage}"))
        for command, result, said in outcomes(home, capsys, caplog):
            assert result == right[command] if result else name in said, (name, damage, command, said)
        assert (read_outcomes(Path("run/correct.npy")) == np.load(home / "run/correct.npy")).all()
        assert metrics(Path("run")) == metrics(home / "run")


def test_a_sample_of_damage(home, capsys, caplog, monkeypatch):
    cases = [
        ("metrics.json", "one digit"),
        ("checkpoints/last.ckpt", "one bit"),
    ]
    check_damage(home, cases, capsys, caplog, monkeypatch)


@pytest.mark.slow
def test_every_damage_to_every_file(home, capsys, caplog, monkeypatch):
    files = [file for file in sorted((home / "run").rglob("*")) if file.is_file() and file.stat().st_size]
    cases = [(file.relative_to(home / "run").as_posix(), damage) for file in files for damage in DAMAGES]
    assert len(files) >= 12
    check_damage(home, cases, capsys, caplog, monkeypatch)


@pytest.mark.slow
def test_an_edited_config_is_followed_where_it_is_named(home, caplog):
    run = Run(shutil.copytree(home / "run", Path("run")))
    config = run.config()
    config["model"]["optimizer"]["lr"], config["data"]["image_size"] = 0.125, 13
    run.config_file.write_text(yaml.safe_dump(config))
    assert [
        plan("validate", [option, str(path)]).config["data"]["image_size"]
        for option, path in (("--ckpt_path", run.folder), ("--config", run.config_file))
    ] == [12, 13]
    assert horolab("fit", "--config", run.config_file) == 0
    assert "model.optimizer.lr (was 0.01)" in caplog.text
    assert checkpoint(Path("run-repeat"))["hyper_parameters"]["optimizer"]["lr"] == 0.125
    assert run.trained_config()["model"]["optimizer"]["lr"] == 0.01


@pytest.mark.slow
def test_a_released_run_gets_its_scores_again(caplog):
    run = shutil.copytree(RELEASED / "classify", Path("run"))
    for name in ("metrics.json", "environment.json"):
        spoil(run / name, "truncated", random.Random(0))
    assert horolab("fit", "--config", run / "config.yaml") == 0
    assert "metrics.json" in caplog.text
    assert metrics(run)["top1"] == pytest.approx(metrics(RELEASED / "classify")["top1"])


def test_a_damaged_checkpoint_gives_way_to_the_one_before(home, caplog, monkeypatch):
    command, run = tiny("classify", "run", "--data.root", home / "photos"), Run(Path("run"))
    monkeypatch.setattr(tempfile, "mkstemp", None)  # Lightning's own writer would need it.
    assert horolab(*command, *STOP) == horolab(*command, *STOP) == 124
    contents = bytearray(run.checkpoint.read_bytes())
    contents[contents.index(checkpoint(run.folder)["state_dict"]["embedding.weight"].numpy().tobytes())] ^= 1
    run.checkpoint.write_bytes(contents)
    lightning_modules.load("run")
    assert "last.ckpt is damaged, so the older run/checkpoints/previous.ckpt is used" in caplog.text
    assert horolab(*command) == 0
    assert_identical(checkpoint(run.folder)["state_dict"], checkpoint(home / "run")["state_dict"])
    assert list(run.checkpoint.parent.iterdir()) == [run.checkpoint]


@pytest.mark.filterwarnings("error::pytest.PytestUnhandledThreadExceptionWarning")
def test_a_full_disk_loses_nothing(home, capsys):
    command, run = tiny("classify", "run", "--data.root", home / "photos"), Run(Path("run"))
    assert horolab(*command, *STOP) == 124
    for room, name in ((20_000, "last.ckpt"), (100, "run")):
        with full_disk(room):
            status = horolab(*command)
        assert status == 2 and f"{name}: File too large" in capsys.readouterr().err
        assert checkpoint(run.folder)["global_step"] == 1 and not list(run.folder.rglob("*.partial"))
    assert horolab(*command) == 0
    assert metrics(run.folder) == metrics(home / "run")


@pytest.mark.parametrize("fault", ["full", "read-only"])
@pytest.mark.parametrize("command", ["predict", "report", "export", "draw"])
def test_an_output_folder_that_takes_nothing(command, fault, home, capsys, monkeypatch):
    def refuse(path, *_):
        raise OSError(errno.EROFS, os.strerror(errno.EROFS), path)

    arguments = {
        "predict": ["--ckpt_path", home / "run", "--input", home / "photos"],
        "report": [home / "run"],
        "export": [RELEASED / "pretrain"],
        "draw": ["cifar10"],
    }[command]
    if fault == "read-only":
        monkeypatch.setattr(os, "mkdir", refuse)
    with full_disk(100 if fault == "full" else 2**30):
        status = horolab(command, *arguments, "--output", "out")
    assert status == 2 and "Cannot write out" in capsys.readouterr().err
    assert not list(Path().glob("out/[!.]*.*"))


def test_a_read_only_run_is_read_and_refuses_to_go_on(home, capsys, monkeypatch):
    def guarded(function):
        def call(path, *arguments, **options):
            writes = function is mkdir or arguments[0] & (os.O_WRONLY | os.O_RDWR)
            if writes and Path(path).absolute().is_relative_to(Path("locked").absolute()):
                raise OSError(errno.EROFS, os.strerror(errno.EROFS), path)
            return function(path, *arguments, **options)

        return call

    data, mkdir = ["--data.root", home / "photos"], os.mkdir
    shutil.copytree(home / "run", "locked/finished")
    assert horolab(*tiny("classify", "locked/stopped", *data, *STOP)) == 124
    before = {file: file.read_bytes() for file in Path("locked").rglob("*") if file.is_file()}
    for name in ("mkdir", "open"):  # Permissions would not stop a superuser.
        monkeypatch.setattr(os, name, guarded(getattr(os, name)))
    assert horolab(*tiny("classify", "locked/finished", *data)) == 0
    assert horolab("validate", "--ckpt_path", "locked/finished") == 0
    assert horolab(*tiny("classify", "locked/stopped", *data)) == 2
    assert "locked/stopped cannot be written: Read-only" in capsys.readouterr().err
    assert before == {file: file.read_bytes() for file in Path("locked").rglob("*") if file.is_file()}


@pytest.mark.parametrize("task", ["classify", "pretrain", "segment"])
def test_an_interrupted_prediction_does_not_look_complete(task, home, monkeypatch):
    predictor, results = Predictor(RELEASED / task), Predictor._results

    def interrupted(*arguments):
        yield next(results(*arguments))
        raise KeyboardInterrupt

    predictor.write(home / "photos" / "val", "out")
    before = {file.name: file.read_bytes() for file in Path("out").glob("[!.]*.*")}
    monkeypatch.setattr(Predictor, "_results", interrupted)
    with pytest.raises(KeyboardInterrupt):
        predictor.write(home / "photos" / "val", "out")
    after = {file.name: file.read_bytes() for file in Path("out").glob("[!.]*.*")}
    if task == "segment":
        assert before.keys() ^ after.keys() == {"predictions.csv", "UNFINISHED.txt"}
        assert "UNFINISHED.txt" in after
    else:
        assert after == before
    if task == "classify":  # Its table is still known, so an edit of it is safe.
        Path("out/predictions.csv").write_text("edited")
        with pytest.raises(InputError, match="so it stays"):
            predictor.write(home / "photos" / "val", "out")

import csv
import json
import signal
import time

import pytest
import yaml

import heads
from experiments.sweeps.grid import Sweep
from experiments.sweeps.running import Sweeping
from tests.running import ROOT, checkpoint, finish, fit, horolab, made, metrics, start

BROKEN_HEADS = """
import os
import heads

class Dying(heads.Head):
    def scores(self, v):
        os._exit(7)

class Raising(heads.Head):
    def scores(self, v):
        raise RuntimeError("no luck")
"""


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(ROOT))  # The fork server finds horolab there, installed or not.


def written(folder, task="classify", **keys):
    (folder / "grid.yaml").write_text(yaml.safe_dump({"recipe": f"{ROOT}/tests/tiny/{task}.yaml", **keys}))
    return "grid.yaml"


def finished(folder):
    """Each run's folder by its config."""
    runs = [file.parent for file in sorted(folder.glob("*/metrics.json"))]
    return {run: yaml.safe_load((run / "config.yaml").read_text()) for run in runs}


def table(folder):
    with (folder / "report.csv").open() as file:
        return list(csv.DictReader(file))


def test_one_cell_then_the_rest_then_nothing(tmp_path, capsys, one_thread):
    file, folder = (
        written(tmp_path, grid={"head": ["euclidean", "his"]}, seeds=[0, 5]),
        tmp_path / "runs/grid",
    )
    assert horolab("sweep", file, "--index", 3) == 0
    [(first, config)] = finished(folder).items()
    assert (config["model"]["head"], config["seed_everything"]) == ("his", 5)
    made_at = (first / "metrics.json").stat().st_mtime_ns

    assert horolab("sweep", file, "--jobs", 2) == 0
    assert (first / "metrics.json").stat().st_mtime_ns == made_at
    assert [(row["model.head"], row["seeds"]) for row in table(folder)] == [("euclidean", "2"), ("his", "2")]
    capsys.readouterr()
    assert horolab("sweep", file) == 0
    assert capsys.readouterr().out.count("finished before") == 4

    by_hand = fit("classify", tmp_path / "by-hand", "--model.head=his", "--seed_everything=5")
    assert all(metrics(first)[key] == pytest.approx(by_hand[key], abs=1e-5) for key in ("top1", "ahc", "ece"))


def test_it_goes_on_past_bad_options_errors_and_crashes(tmp_path, capsys):
    (tmp_path / "broken_heads.py").write_text(BROKEN_HEADS)
    names = ["horospere", "broken_heads.Dying", "broken_heads.Raising", "cosine"]
    assert horolab("sweep", written(tmp_path, grid={"head": names})) == 1
    output = capsys.readouterr().out
    assert output.index("Did you mean 'horosphere'") < output.index("runs in")
    assert "died with the status 7" in output and "RuntimeError: no luck" in output
    assert [row["model.head"] for row in table(tmp_path / "runs/grid")] == ["cosine"]


@pytest.mark.parametrize(
    ("keys", "arguments", "message"),
    [
        ({}, ["--data.root", "nowhere"], "does not exist"),
        ({}, ["--data.rot", "x"], "Did you mean 'data.root'"),
        ({}, ["--index", 1], "cells are 0 to 0"),
        ({"needs": ["data.root"]}, [], "needs --data.root"),
        ({"probe": {"shots": 1}}, [], "follows pretraining"),
        ({"tune": {"holdout": 2.0}}, [], "data.holdout is 2.0"),
    ],
)
def test_a_sweep_that_cannot_work_starts_nothing(tmp_path, capsys, keys, arguments, message):
    assert horolab("sweep", written(tmp_path, **keys), *arguments) == 2
    assert message in capsys.readouterr().err
    assert not (tmp_path / "runs").exists()


@pytest.mark.slow
def test_a_sweep_runs_where_processes_cannot_fork_as_on_windows(tmp_path, monkeypatch):
    monkeypatch.setattr("multiprocessing.get_all_start_methods", lambda: ["spawn"])
    monkeypatch.setattr("multiprocessing.forkserver.connect_to_new_process", None)
    assert horolab("sweep", written(tmp_path, grid={"head": ["euclidean", "his"]}), "--jobs", 2) == 0
    logs = [(run / "log.txt").read_text("utf-8") for run in finished(tmp_path / "runs/grid")]
    assert ["12×12" in log and "Finished." in log for log in logs] == [True, True]


def test_pretraining_is_probed_once(tmp_path, photos):
    file = written(tmp_path, "pretrain", probe={"protocols": "low_shot", "shots": 2, "splits": 1})
    assert horolab("sweep", file, "--data.root", photos) == 0
    [probe] = tmp_path.glob("runs/grid-photos/*/probes/*.json")
    made_at, top1 = (
        probe.stat().st_mtime_ns,
        json.loads(probe.read_text())["scores"]["2-shot/logistic"]["top1"],
    )
    assert horolab("sweep", file, "--data.root", photos) == 0
    assert probe.stat().st_mtime_ns == made_at
    [row] = table(tmp_path / "runs/grid-photos")
    assert float(row["2-shot/logistic % mean"]) == pytest.approx(100 * top1, abs=1e-3)


def test_old_scores_are_not_reported_for_a_folder_that_has_gained_photos(tmp_path, photos, capsys):
    assert horolab("sweep", written(tmp_path), "--data.root", photos) == 0
    (photos / "red" / "new.bmp").write_bytes((photos / "red" / "0.bmp").read_bytes())
    assert horolab("sweep", written(tmp_path), "--data.root", photos) == 1
    assert "24 training samples then, 25 now" in capsys.readouterr().out


def test_a_rate_that_diverges_is_passed_over(tmp_path):
    tune = {"option": "model.optimizer.lr", "values": [0.01, 1e30], "score": "ahc"}
    assert horolab("sweep", written(tmp_path, tune=tune)) == 0
    [config] = finished(tmp_path / "runs/grid").values()
    assert config["model"]["optimizer"]["lr"] == 0.01


@pytest.mark.parametrize(("given", "tried"), [(-1, 2), (1, 1)])
def test_each_try_gets_the_tunings_steps_unless_the_runs_are_shorter(tmp_path, given, tried):
    file = written(tmp_path, tune={"values": [1, 2], "steps": 2})
    assert horolab("sweep", file, "--trainer.max_steps", given) == 0
    tries, runs = (finished(tmp_path / "runs/grid" / below).values() for below in ("tuning", ""))
    assert [config["trainer"]["max_steps"] for config in (*tries, *runs)] == [tried, tried, given]


def test_make_compare_tunes_on_training_images_and_ends_with_the_differences(tmp_path, photos, capsys):
    small = "--model.pretrained false --data.image_size 8 --data.batch_size 8 --data.epoch_size 80"
    small += " --data.group_by null"  # Each seed's random backbone would find other look-alikes.
    variables = [
        f"DATA={photos}",
        "HEAD=horosphere",
        "DIM=2",
        "SEED=0,1",
        "BACKBONE=resnet8",
        f"ARGS={small}",
    ]
    assert horolab(*made("compare", *variables)) == 0
    printed = capsys.readouterr().out
    assert "top1 vs euclidean" in printed and "lack of a label tree: euclidean with init smart" in printed
    assert printed.index("It will take about a minute") < printed.index("held out")
    folder = tmp_path / "runs/compare-photos"
    final, trials = finished(folder), finished(folder / "tuning")
    assert len(final) == 4 and all(config["data"]["holdout"] is None for config in final.values())
    assert all(config["data"]["holdout"] == 0.2 for config in trials.values())
    for config in final.values():
        held_out = {
            trial["model"]["optimizer"]["lr_scale"]: metrics(run)["top1"]
            for run, trial in trials.items()
            if trial["model"]["head"] == config["model"]["head"]
        }
        assert len(held_out) >= 3
        assert held_out[config["model"]["optimizer"]["lr_scale"]] == max(held_out.values())
    assert [row["verdict"] != "" for row in table(folder)] == [False, True]
    assert not list(folder.rglob("*.ckpt"))


def test_compare_leaves_out_its_own_heads_that_lack_a_tree_but_not_those_asked_for(tmp_path, photos):
    compare = Sweep.read("compare")
    options = {"data.root": str(photos), "model.backbone": "resnet8", "model.pretrained": False}

    def checked(options):
        return Sweeping(compare, dict(enumerate(compare.cells(options))), tmp_path, 1).outcome

    usual = checked(options)
    assert not usual.failures and "label tree: euclidean with init smart, metric_guided." in usual.notes[-1]
    assert "metric_guided" in checked(options | {"model.head": ["euclidean", "metric_guided"]}).failures[0]


def test_heads_that_need_a_tree_are_left_out_of_all(tmp_path, photos, capsys):
    file = written(tmp_path, grid={"head": "all"})
    index = heads.names().index("his")
    assert horolab("sweep", file, "--data.root", photos, "--index", index) == 0
    assert "Left out for lack of a label tree: his" in capsys.readouterr().out


@pytest.mark.slow
def test_a_signal_saves_the_running_cell_and_starts_no_other(tmp_path):
    file = written(tmp_path, seeds=[0, 1], options={"trainer.max_epochs": 100_000})
    process = start("sweep", file)
    while not (saved := list(tmp_path.glob("runs/grid/*/checkpoints/last.ckpt"))):
        assert process.poll() is None, process.stdout.read()
        time.sleep(0.2)
    process.send_signal(signal.SIGTERM)
    assert "The same command continues the sweep" in finish(process, 128 + signal.SIGTERM)
    assert checkpoint(saved[0].parents[1])["global_step"] > 0
    assert len(list(tmp_path.glob("runs/grid/*"))) == 1


@pytest.mark.slow
def test_a_cell_can_have_two_ranks(tmp_path):
    finish(start("sweep", written(tmp_path, options={"trainer.devices": 2})))
    [run] = finished(tmp_path / "runs/grid")
    assert json.loads((run / "environment.json").read_text())[0]["hardware"]["ranks"] == 2

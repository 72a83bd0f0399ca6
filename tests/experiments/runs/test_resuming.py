"""A run that is stopped and continued ends exactly as one that never was."""

import json
import signal

import pytest
import torch

from lightning_modules.callbacks.checkpointing import Checkpointing
from tests.running import TASKS, assert_identical, checkpoint, finish, fit, horolab, metrics, start, tiny
from tests.spies import using

OPTIONS = ["--trainer.max_epochs", "3", *using("Record", "SendSignal")]
MIXING = ["--data.swap", "0.5", "--data.paste", "true", "--data.jitter", "0.005"]


def assert_same_end(run, reference):
    ours, theirs = checkpoint(run), checkpoint(reference)
    assert ours["global_step"] == theirs["global_step"]
    assert_identical(ours["state_dict"], theirs["state_dict"])
    assert_identical(ours["optimizer_states"][0]["state"], theirs["optimizer_states"][0]["state"])
    assert metrics(run) == metrics(reference)


@pytest.mark.slow
@pytest.mark.parametrize("task", TASKS)
def test_sigkill_and_a_restart_from_an_epochs_checkpoint(task, tmp_path, one_thread):
    run, options = tmp_path / "run", [*OPTIONS, "--data.workers", "1"]
    finish(start(*tiny(task, run, *options), SIGNAL=json.dumps([signal.SIGKILL, 4, [0]])), -signal.SIGKILL)
    assert checkpoint(run)["global_step"] == 3
    fit(task, run, *options)
    fit(task, tmp_path / "whole", *OPTIONS)
    assert_same_end(run, tmp_path / "whole")


@pytest.mark.parametrize(
    ("task", "options"),
    [
        *((task, []) for task in TASKS if task != "lidar"),
        ("lidar", MIXING),
        ("classify", ["--trainer.accumulate_grad_batches", "2"]),
        ("classify", ["--trainer.max_steps", "8", "--trainer.check_val_every_n_epoch", "2"]),
        ("classify", ["--trainer.max_steps", "8", "--trainer.accumulate_grad_batches", "2"]),
    ],
)
def test_stopping_again_and_again_in_and_between_epochs(task, options, tmp_path, monkeypatch):
    fit(task, tmp_path / "whole", *OPTIONS, *options)
    rates = torch.load(tmp_path / "whole" / "fit-0.pt")["rates"]
    stops = [1, 3, 5, 6]

    def stop_when_due(self, trainer, *_):
        if stops and trainer.global_step + 1 == stops[0]:
            signal.raise_signal(signal.SIGTERM)

    monkeypatch.setattr(Checkpointing, "on_train_batch_start", stop_when_due)
    while stops:
        assert horolab(*tiny(task, tmp_path / "run", *OPTIONS, *options)) == 128 + signal.SIGTERM
        assert checkpoint(tmp_path / "run")["global_step"] == stops.pop(0)
    fit(task, tmp_path / "run", *OPTIONS, *options)
    assert torch.load(tmp_path / "run" / "fit-0.pt")["rates"] == rates[6:]
    assert_same_end(tmp_path / "run", tmp_path / "whole")


@pytest.mark.slow
def test_mixed_scans_resume_in_mid_epoch_with_another_number_of_workers(tmp_path, one_thread):
    run, options = tmp_path / "run", [*OPTIONS, *MIXING, "--data.workers"]
    stopped = start(*tiny("lidar", run, *options, "2"), SIGNAL=json.dumps([signal.SIGTERM, 3, [0]]))
    finish(stopped, 128 + signal.SIGTERM)
    assert checkpoint(run)["global_step"] == 4
    fit("lidar", run, *options, "1")
    fit("lidar", tmp_path / "whole", *options, "0")
    assert_same_end(run, tmp_path / "whole")


@pytest.mark.slow
def test_ctrl_c_reaches_the_whole_process_group_and_saves(tmp_path):
    command = tiny("classify", tmp_path, *OPTIONS, "--data.workers", "1")
    output = finish(start(*command, SIGNAL=json.dumps([signal.SIGINT, 4, [0]])), 128 + signal.SIGINT)
    assert "The same command continues" in output
    assert "Traceback" not in output
    assert checkpoint(tmp_path)["global_step"] == 5


def test_a_run_that_died_after_its_last_checkpoint_is_scored(tmp_path):
    scores = fit("classify", tmp_path)
    (tmp_path / "metrics.json").unlink()
    assert fit("classify", tmp_path) == scores
    assert checkpoint(tmp_path)["global_step"] == 3


def test_a_run_that_is_out_of_time_is_not_finished(tmp_path):
    assert horolab(*tiny("classify", tmp_path, "--trainer.max_time", "00:00:00:00")) == 124
    assert (checkpoint(tmp_path)["global_step"], (tmp_path / "metrics.json").exists()) == (1, False)
    fit("classify", tmp_path)
    assert checkpoint(tmp_path)["global_step"] == 3


def test_going_on_from_a_checkpoint_takes_a_new_rate_and_refuses_what_cannot_change(tmp_path, capsys):
    fit("classify", tmp_path / "first", *using("Record"), "--model.optimizer.schedule", "constant")
    longer = [
        "fit",
        "--ckpt_path",
        tmp_path / "first",
        "--run",
        tmp_path / "second",
        "--trainer.max_epochs",
        "2",
    ]
    for option, value in (("model.optimizer.name", "sgd"), ("data.batch_size", "6")):
        assert horolab(*longer, f"--{option}", value) == 2
        assert option.removeprefix("model.") in capsys.readouterr().err
    assert horolab(*longer, "--model.optimizer.lr", "1e-5") == 0
    assert torch.load(tmp_path / "second" / "fit-0.pt")["rates"] == pytest.approx([1e-5] * 3)
    assert "continues: " + str(tmp_path / "first") in (tmp_path / "second" / "config.yaml").read_text()


def test_another_seed_gives_other_weights(tmp_path):
    for seed in "01":
        fit("classify", tmp_path / seed, "--seed_everything", seed)
    first, second = (checkpoint(tmp_path / seed)["state_dict"]["embedding.weight"] for seed in "01")
    assert not torch.equal(first, second)


@pytest.mark.parametrize(
    ("what", "finding"), [("features", "The loss is nan"), ("gradients", "is not finite")]
)
def test_divergence_stops_the_run_and_keeps_the_timers_checkpoint(
    what, finding, tmp_path, monkeypatch, capsys
):
    monkeypatch.setenv("SPOIL", json.dumps([what, 4]))
    options = ["--trainer.max_epochs", "2", "--checkpoint_minutes", "0", *using("Spoil")]
    assert horolab(*tiny("classify", tmp_path, *options)) == 2
    message = capsys.readouterr().err
    assert all(words in message for words in (finding, "step 5", "'horosphere'", "Feature norms", "Try"))
    saved = checkpoint(tmp_path)
    assert saved["global_step"] == 4
    assert all(weight.isfinite().all() for weight in saved["state_dict"].values())
    assert not (tmp_path / "metrics.json").exists()

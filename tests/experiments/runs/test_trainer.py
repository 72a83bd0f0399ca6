"""Lightning's own callbacks, loggers and options in a run's config."""

import json
import logging
import signal
import warnings

import pytest
import torch
import yaml
from PIL import Image

from experiments.runs.terminal import quiet, with_progress
from lightning_modules.callbacks import progress
from lightning_modules.callbacks.checkpointing import Checkpointing
from tests.running import checkpoint, finish, fit, horolab, start, tiny
from tests.spies import ImageLogger, using

BEST = ["--keep_best", "true", *using("Scripted")]


def adding(option, name, **arguments):
    path = name if "." in name else f"lightning.pytorch.{option.removesuffix('s')}s.{name}"
    return f"--trainer.{option}+={json.dumps({'class_path': path, 'init_args': arguments})}"


def best(run):
    saved = torch.load(run / "checkpoints" / "best.ckpt", weights_only=True)
    return saved["global_step"], saved["best_score"]


def stop_at(step, monkeypatch, number=signal.SIGTERM):
    def stop(self, trainer, *_):
        if trainer.global_step + 1 == step:
            signal.raise_signal(number)

    monkeypatch.setattr(Checkpointing, "on_train_batch_start", stop)


@pytest.mark.parametrize("bar", ["RichProgressBar", "TQDMProgressBar"])
def test_lightnings_bars_replace_ours(bar, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(progress, "SECONDS_BETWEEN_LINES", 0)
    fit("classify", tmp_path, adding("callbacks", bar))
    output = capsys.readouterr().out
    assert "Epoch 0" in output and "step 3/3" not in output


@pytest.mark.parametrize("terminal", [False, True])
def test_our_progress_in_a_log_and_in_a_terminal(terminal, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(progress, "SECONDS_BETWEEN_LINES", 0)
    monkeypatch.setattr(progress.Console, "is_terminal", terminal)
    monkeypatch.setenv("TERM", "xterm")
    fit("classify", tmp_path)
    assert list(with_progress("ab", 2, "Reading [red]")) == ["a", "b"]
    output, errors = capsys.readouterr()
    assert "step 3/3  loss" in output and "Reading [red]: 100%  0:00:00 left" in errors
    assert ("\033" in output) == ("\033" in errors) == terminal


@pytest.mark.parametrize(
    ("option", "named"),
    [
        ("--trainer.enable_checkpointing=false", "trainer.enable_checkpointing"),
        ("--trainer.strategy=ddp_spawn", "trainer.strategy ddp_spawn"),
        (adding("callbacks", "StochasticWeightAveraging", swa_lrs=0.1), "StochasticWeightAveraging"),
        (adding("callbacks", "LearningRateFinder"), "LearningRateFinder"),
        (adding("callbacks", "ModelCheckpoint", filename="last"), "ModelCheckpoint"),
    ],
)
def test_what_cannot_work_is_refused_by_name(option, named, tmp_path, capsys):
    assert horolab(*tiny("classify", tmp_path / "run", option)) == 2
    assert named in capsys.readouterr().err and not (tmp_path / "run").exists()


def test_a_users_model_checkpoint_leaves_ours_alone(tmp_path, monkeypatch):
    theirs = adding("callbacks", "ModelCheckpoint", save_last=True, save_weights_only=True)
    options = ["--trainer.max_epochs", "2", theirs]
    stop_at(4, monkeypatch)
    assert horolab(*tiny("classify", tmp_path, *options)) == 128 + signal.SIGTERM
    assert checkpoint(tmp_path)["global_step"] == 4
    fit("classify", tmp_path, *options)
    names = {file.stem for file in (tmp_path / "checkpoints").iterdir()}
    assert names == {"last", "model-checkpoint-last", "epoch=1-step=6"}
    assert "optimizer_states" in checkpoint(tmp_path)
    assert horolab("validate", "--config", tmp_path / "config.yaml") == 0


def test_a_run_that_stops_early_is_finished(tmp_path):
    stopping = adding("callbacks", "EarlyStopping", monitor="val/top1", min_delta=2, patience=1, mode="max")
    others = [
        adding("callbacks", "LearningRateMonitor"),
        adding("callbacks", "BackboneFinetuning", unfreeze_backbone_at_epoch=1),
    ]
    assert "top1" in fit("classify", tmp_path, "--trainer.max_epochs", "9", stopping, *others)
    assert checkpoint(tmp_path)["global_step"] == 6


def test_the_best_checkpoint_outlives_a_stop_and_a_lost_last_one(tmp_path, monkeypatch):
    monkeypatch.setenv("SCORES", json.dumps({3: 0.2, 6: 0.9, 9: 0.5, 12: 0.9}))
    command, last = (
        tiny("classify", tmp_path, *BEST, "--trainer.max_epochs", "4"),
        tmp_path / "checkpoints" / "last.ckpt",
    )
    stop_at(4, monkeypatch)
    assert horolab(*command) and best(tmp_path) == (3, 0.2)
    earlier = last.read_bytes()
    stop_at(7, monkeypatch)
    assert horolab(*command) and best(tmp_path) == (6, 0.9)
    weights = checkpoint(tmp_path)["state_dict"]

    last.write_bytes(earlier)  # As if it had been killed between the two files.
    monkeypatch.setenv("SCORES", json.dumps({6: 0.8, 9: 0.5, 12: 0.9}))
    stop_at(0, monkeypatch)
    assert horolab(*command) == 0 and best(tmp_path) == (6, 0.9)
    assert not torch.equal(weights["head.prototypes"], checkpoint(tmp_path)["state_dict"]["head.prototypes"])


def test_the_best_checkpoint_may_be_the_one_scored_after_training(tmp_path):
    scores = fit("classify", tmp_path, "--keep_best", "true", "--trainer.check_val_every_n_epoch", "2")
    assert best(tmp_path) == (3, scores["top1"])
    assert horolab("validate", "--ckpt_path", tmp_path / "checkpoints" / "best.ckpt") == 0


def test_there_is_no_best_without_validation(tmp_path, capsys):
    assert (
        horolab(*tiny("classify", tmp_path, "--keep_best", "true", "--trainer.limit_val_batches", "0")) == 2
    )
    assert "keep_best needs validation" in capsys.readouterr().err


@pytest.mark.slow
def test_two_ranks_agree_on_the_best_after_resuming(tmp_path, monkeypatch):
    scores = json.dumps({3: 0.9, 6: 0.5, 9: 0.95, 12: 0.1})
    command = tiny(
        "classify", tmp_path, *BEST, "--trainer.max_epochs", "4", "--trainer.use_distributed_sampler=true"
    )
    monkeypatch.setenv("SCORES", scores)
    stop_at(4, monkeypatch)
    assert horolab(*command) == 128 + signal.SIGTERM
    finish(start(*command, "--trainer.devices", "2"))
    assert best(tmp_path) == (9, 0.95) and checkpoint(tmp_path)["global_step"] == 12


def test_further_loggers_get_the_options_and_the_pictures(tmp_path, monkeypatch):
    monkeypatch.setattr(ImageLogger, "received", {})
    loggers = (
        adding("logger", "CSVLogger", save_dir=str(tmp_path)),
        adding("logger", "tests.spies.ImageLogger"),
    )
    fit("classify", tmp_path / "run", "--pictures", "true", *loggers)
    for logged in (ImageLogger.received, yaml.safe_load(next(tmp_path.glob("*/*/hparams.yaml")).read_text())):
        assert (logged["head"], logged["optimizer"]["lr"], logged["data"]["batch_size"]) == (
            "horosphere",
            0.01,
            4,
        )
    (image,), step = ImageLogger.received["pictures/disk"]
    assert step == 2 and image.tobytes() == Image.open(tmp_path / "run" / "pictures" / "disk.png").tobytes()


@pytest.mark.parametrize("ending", ["finished", "signal", "diverged"])
def test_a_fit_leaves_the_signal_handlers_as_they_were(ending, tmp_path, monkeypatch):
    before = {number: signal.getsignal(number) for number in signal.valid_signals()}
    stop_at(2 * (ending == "signal"), monkeypatch, signal.SIGINT)
    monkeypatch.setenv("SPOIL", json.dumps(["features", 1] * (ending == "diverged")))
    assert (
        horolab(*tiny("classify", tmp_path, *using("Spoil")))
        == {"finished": 0, "signal": 130, "diverged": 2}[ending]
    )
    assert {number: signal.getsignal(number) for number in before} == before


def test_quiet_leaves_no_trace(monkeypatch):
    theirs, ours = logging.getLogger("lightning.pytorch"), logging.getLogger("horolab")
    monkeypatch.setattr(theirs, "level", logging.DEBUG)
    monkeypatch.setattr("experiments.runs.terminal.is_first_rank", lambda: False)
    filters = list(warnings.filters)
    with pytest.raises(ZeroDivisionError), quiet():
        assert (theirs.level, ours.disabled) == (logging.WARNING, True) and warnings.filters != filters
        raise ZeroDivisionError
    assert (theirs.level, ours.disabled, warnings.filters) == (logging.DEBUG, False, filters)

"""A run that someone sent runs no code of its own."""

import shutil
import sys
from pathlib import Path

import pytest
import torch
import yaml

import horolab as api
from tests.running import ROOT, checkpoint, horolab, plan

PLANTED = """\
import pathlib
import heads, lightning, lightning_modules, datamodules.images

pathlib.Path({mark!r}).touch()
class Head(heads.describe("horosphere").cls): pass
class Task(lightning_modules.Classification): pass
class Data(datamodules.ClassificationData): pass
class Layout(datamodules.images.ImageLayout): pass
class Callback(lightning.Callback): pass
"""


@pytest.fixture
def sent(tmp_path, monkeypatch):
    """A released run in inbox/sent, with a module that leaves the file `ran` when it is imported."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    run = shutil.copytree(ROOT / "tests/released/0.1.0/classify", tmp_path / "inbox" / "sent")
    (run / "planted.py").write_text(PLANTED.format(mark=str(tmp_path / "ran")))
    yield run
    for name in [name for name in sys.modules if name.partition(".")[0] in ("planted", "inbox")]:
        del sys.modules[name]


def set_checkpoint(run, part, key, value):
    saved = checkpoint(run)
    saved[part][key] = value
    torch.save(saved, run / "checkpoints" / "last.ckpt")


def set_config(run, option, value):
    config = yaml.safe_load((run / "config.yaml").read_text())
    *groups, key = option.split(".")
    (config[groups[0]] if groups else config)[key] = value
    (run / "config.yaml").write_text(yaml.safe_dump(config))


@pytest.mark.parametrize(
    ("module", "member", "inside"),
    [
        ("inbox/sent/planted.py:", "Head", False),
        ("planted.py:", "Task", False),
        ("inbox.sent.planted.", "Task", False),
        ("planted.", "Head", True),
    ],
)
def test_a_checkpoint_imports_from_its_folder_only_when_trusted(
    sent, module, member, inside, tmp_path, monkeypatch
):
    part, key = ("hyper_parameters", "head") if member == "Head" else ("horolab", "class")
    set_checkpoint(sent, part, key, module + member)
    monkeypatch.chdir(sent if inside else tmp_path)
    with pytest.raises(api.InputError, match=rf"(?s)import {sent / 'planted.py'}.*--trust_code"):
        api.load(sent)
    assert not (tmp_path / "ran").exists()
    assert str(sent) not in sys.path
    model = api.load(sent, trust_code=True)
    assert member in (type(model).__name__, type(model.head).__name__)


def test_a_file_outside_the_working_directory_needs_trust_and_one_under_it_does_not(
    sent, tmp_path, monkeypatch
):
    (tmp_path / "mine").mkdir()
    set_checkpoint(
        sent, "hyper_parameters", "head", f"{shutil.move(sent / 'planted.py', tmp_path / 'mine')}:Head"
    )
    monkeypatch.chdir(tmp_path / "inbox")
    command = ["predict", "--ckpt_path", sent, "--input", ROOT / "docs" / "images"]
    assert horolab(*command) == 2
    assert not (tmp_path / "ran").exists()
    monkeypatch.chdir(tmp_path)
    assert type(api.load(sent).head).__name__ == "Head"


@pytest.mark.parametrize("name", ["pathlib.Path", "os.system", "unittest.__main__.Head"])
def test_a_stored_name_that_is_no_head_is_never_called(sent, name):
    set_checkpoint(sent, "hyper_parameters", "head", name)
    with pytest.raises(api.InputError, match=r"subclass of heads.Head|--trust_code"):
        api.load(sent)


LAMBDA = {"class_path": "lightning.pytorch.callbacks.LambdaCallback"}


@pytest.mark.parametrize(
    ("option", "value"),
    [
        ("task", "planted.py:Task"),
        ("datamodule", "inbox.sent.planted.Data"),
        ("data.dataset", "inbox/sent/planted.py:Layout"),
        ("model.head", "inbox.sent.planted.Head"),
        ("model.backbone", "planted.py:Head"),
        ("trainer.callbacks", [{"class_path": "inbox.sent.planted.Callback"}]),
        ("trainer.callbacks+", "inbox.sent.planted.Callback"),
        ("trainer.callbacks", [LAMBDA | {"init_args": {"setup": "pprint.pprint"}}]),
    ],
)
def test_a_runs_config_names_no_code_even_if_it_claims_trust(sent, option, value, tmp_path, capsys):
    set_config(sent, option, value)
    set_config(sent, "trust_code", True)
    if option in ("datamodule", "data.dataset"):  # Other commands open only its data.
        assert horolab("draw", sent, "--only", "confusion") == 2
        assert horolab("calibrate", sent) == 2
        assert horolab("report", sent, "--baseline", "null") == 0
    (sent / "environment.json").unlink()
    capsys.readouterr()
    assert horolab("validate", "--config", sent / "config.yaml", "--ckpt_path", sent) == 2
    assert "--trust_code" in capsys.readouterr().err
    assert not (tmp_path / "ran").exists()


def test_a_starting_checkpoint_names_no_backbone_in_its_folder(sent, tmp_path, capsys):
    set_checkpoint(sent, "hyper_parameters", "backbone", "inbox.sent.planted.Head")
    assert horolab("fit", "--config", "classify/quick", "--model.init_from", sent) == 2
    assert "--trust_code" in capsys.readouterr().err
    assert not (tmp_path / "ran").exists()


def test_free_form_options_stay_plain_data(sent, tmp_path):
    writer = {"class_path": "logging.FileHandler", "init_args": {"filename": str(tmp_path / "ran")}}
    set_config(sent, "model.backbone_options", {"widths": writer})
    assert horolab("validate", "--ckpt_path", sent) == 2
    assert not Path("ran").exists()


@pytest.mark.parametrize("name", ["config.yaml", "last.ckpt"])
def test_a_path_on_the_command_line_vouches_for_no_module(sent, name, tmp_path, monkeypatch):
    monkeypatch.chdir(sent)
    shutil.copy("planted.py", Path(name).with_suffix(".py"))
    set_config(sent, "task", name)
    assert horolab("validate", "--config", "config.yaml", "--ckpt_path", "checkpoints/last.ckpt") == 2
    assert not (tmp_path / "ran").exists()


def test_the_base_of_a_runs_config_vouches_for_nothing(sent, tmp_path):
    (sent / "more.yaml").write_text("datamodule: inbox/sent/planted.py:Data")
    set_config(sent, "base", "more.yaml")
    assert horolab("validate", "--ckpt_path", sent) == 2
    assert not (tmp_path / "ran").exists()


def test_a_sweep_over_a_runs_config_imports_nothing_from_it(sent, tmp_path):
    set_config(sent, "model.head", "inbox.sent.planted.Head")
    Path("sweep.yaml").write_text("recipe: inbox/sent/config.yaml")
    assert horolab("sweep", "sweep.yaml") == 2
    assert not (tmp_path / "ran").exists()


def test_a_runs_folder_is_not_left_where_libraries_look_for_optional_modules(sent, monkeypatch):
    monkeypatch.chdir(sent)
    set_config(sent, "task", "lightning_modules.Classification")
    set_config(sent, "model.backbone", "torchvision.models.AlexNet")
    set_config(sent, "model.pretrained", True)
    assert plan("fit", ["--config", "config.yaml"]).pretrains is False
    for option in ("--model.init_from", "--ckpt_path"):
        plan("fit", ["--config", "classify/quick", option, "."])
    assert str(sent) not in sys.path


def test_lightnings_own_callbacks_need_no_trust_with_their_default_functions(sent):
    callback = "lightning.pytorch.callbacks.BackboneFinetuning"
    set_config(sent, "trainer.callbacks", [{"class_path": callback}])
    (stored,) = plan("validate", ["--ckpt_path", str(sent)]).config["trainer"]["callbacks"]
    assert stored["init_args"]["lambda_func"].endswith("multiplicative")


def test_the_users_own_classes_work_beside_a_starting_checkpoint(sent, tmp_path):
    shutil.copy(sent / "checkpoints" / "last.ckpt", "start.ckpt")
    shutil.copy(sent / "planted.py", tmp_path)
    own = ["--trainer.callbacks+=planted.Callback", "--task", "planted.py:Task"]
    config = plan("fit", ["--config", "classify/quick", "--model.init_from", "start.ckpt", *own]).config
    assert config["trainer"]["callbacks"][0]["class_path"] == "planted.Callback"

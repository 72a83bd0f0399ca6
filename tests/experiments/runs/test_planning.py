import shutil
from pathlib import Path

import pytest

from experiments.config.options import as_words
from experiments.config.shelves import RECIPES
from experiments.runs.planning import Planner
from heads import InputError
from tests.running import ROOT, checkpoint, horolab, plan

OWN_PHOTOS = ["--config", "classify/finetune", "--data.root", "/photos"]


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("options", "frozen", "blocks", "batch_size"),
    [
        ("--trainer.accelerator cpu", False, "auto", 32),
        ("--trainer.accelerator cpu --model.backbone my/nets.py:Net", False, None, 32),
        ("--trainer.accelerator cpu --model.pretrained false", False, None, 32),
        ("--trainer.accelerator gpu", False, None, 32),
        ("--trainer.accelerator gpu --model.tuned_blocks 2", False, 2, 32),
        ("--trainer.accelerator cpu --model.freeze_backbone false", False, None, 32),
        ("--trainer.accelerator cpu --model.freeze_backbone true", True, None, 256),
        ("--trainer.accelerator cpu --keep_features false", True, "auto", 32),
    ],
)
def test_the_default_recipe_suits_the_device_and_planning_writes_nothing(options, frozen, blocks, batch_size):
    planned = plan("fit", [*OWN_PHOTOS, *options.split()]).config
    model = planned["model"]
    assert (model["freeze_backbone"], model["tuned_blocks"], planned["data"]["batch_size"]) == (
        frozen,
        blocks,
        batch_size,
    )
    assert not list(Path().iterdir())


@pytest.mark.parametrize("recipe", [name for name in RECIPES.names() if not name.startswith("nuscenes")])
@pytest.mark.parametrize(
    "backbone", ["hf-hub:facebook/dinov2-small", "vit_base_patch14_dinov2", "swin_tiny_patch4_window7_224"]
)
def test_a_pretrained_transformer_gets_a_low_rate_under_any_name(recipe, backbone):
    options = {"data.root": "/photos", "model.backbone": backbone, "model.pretrained": True}
    config = Planner().config(
        recipe, options | ({} if "pretrain" in recipe else {"model.freeze_backbone": False})
    )
    rates = config["model"]["optimizer"]
    assert (
        rates["backbone_lr"] <= 3e-5 and rates["layer_decay"] < 1 and config["trainer"]["gradient_clip_val"]
    )
    assert config["task"] != "segment" or rates["decoder_lr"] >= 3e-4


@pytest.fixture
def improve_recipe(tmp_path, monkeypatch):
    recipes = shutil.copytree(RECIPES.folder, tmp_path / "recipes")
    monkeypatch.setitem(vars(RECIPES), "folder", recipes)
    file = recipes / "classify" / "quick.yaml"
    return lambda: file.write_text(file.read_text().replace("lr: 1.0e-2", "lr: 0.5"))


TINY = str(ROOT / "tests" / "tiny" / "classify.yaml")


def rate(planned):
    return planned.config["model"]["optimizer"]["lr"]


def record(planned):
    """Leave what a run leaves by its first checkpoint."""
    planned.run.checkpoint.parent.mkdir(parents=True)
    planned.run.write_config(planned.config)
    planned.run.environment_file.write_text("[]")
    planned.run.checkpoint.touch()
    return planned.run


def test_a_named_run_outlives_a_change_to_its_recipe(improve_recipe, capsys):
    command = ["fit", "--config", TINY, "--run", "mine"]
    assert horolab(*command, "--trainer.max_time", "00:00:00:00") == 124
    improve_recipe()
    assert horolab(*command) == 0
    assert "settings that it began with, of model.optimizer.lr." in capsys.readouterr().out
    assert checkpoint(Path("mine"))["hyper_parameters"]["optimizer"]["lr"] == 0.01
    assert rate(plan("fit", ["--config", TINY])) == 0.5


def test_a_named_run_is_resumed_scored_and_extended_under_its_own_config(improve_recipe):
    record(plan("fit", ["--config", TINY, "--run", "mine", "--model.head", "cosine"]))
    improve_recipe()
    longer = ["--config", TINY, "--trainer.max_epochs", "9"]
    for command, words in [
        ("fit", ["--run", "mine"]),
        ("fit", ["--config", TINY, "--run", "mine"]),
        ("validate", [*longer, "--run", "mine"]),
        ("fit", [*longer, "--ckpt_path", "mine"]),
    ]:
        planned = plan(command, words)
        assert (rate(planned), planned.config["model"]["head"]) == (0.01, "cosine")


@pytest.mark.parametrize(
    ("words", "difference"),
    [
        (["--config", TINY, "--trainer.max_epochs", "9"], "trainer.max_epochs: 1 there, 9 here"),
        (["--config", TINY, "--model.head_options.clip", "2"], "model.head_options.clip"),
        (["--config", "edited.yaml"], "model.dim: 3 there, 5 here"),
        (["--config", "classify/paper"], "model.backbone: resnet8 there"),
    ],
)
def test_what_the_user_asks_for_is_compared_with_a_run_that_has_begun(words, difference):
    Path("edited.yaml").write_text(f"base: {TINY}\nmodel: {{dim: 5}}")
    record(plan("fit", ["--config", TINY, "--run", "mine"]))
    with pytest.raises(InputError, match=difference):
        plan("fit", [*words, "--run", "mine"])


def test_a_callback_that_is_added_again_is_the_same_experiment():
    timer = ["--trainer.callbacks+=EarlyStopping", "--trainer.callbacks.monitor", "val/top1"]
    words = ["--config", TINY, "--run", "mine", *timer, "--trainer.callbacks+=LearningRateMonitor"]
    record(plan("fit", words))
    first, second = plan("fit", words).config["trainer"]["callbacks"]
    assert first["init_args"]["monitor"] == "val/top1" and second["class_path"].endswith("RateMonitor")


def test_further_ranks_of_a_sweeps_run_get_its_plan():
    options = {
        "model.dim": None,
        "model.head_options": {"clip": 2},
        "data.group_by": "[0-9]",
        "pictures": False,
    }
    assert plan("fit", ["--config", TINY, *as_words(options)]).config == Planner().plan(TINY, options).config


def test_a_resumed_run_keeps_what_it_was_asked_to_keep_but_not_its_time_limit():
    first = ["--keep_best", "--trainer.max_time", "00:00:00:01", "--trainer.logger", "CSVLogger"]
    record(plan("fit", ["--config", TINY, "--run", "mine", *first, "--trainer.logger.save_dir", "logs"]))
    config = plan("fit", ["--config", TINY, "--run", "mine"]).config
    assert config["keep_best"] and config["trainer"]["max_time"] is None
    assert config["trainer"]["logger"]["init_args"]["save_dir"] == "logs"


def test_an_option_reaches_the_callback_of_a_file():
    stopping = "{class_path: EarlyStopping, init_args: {monitor: val/top1}}"
    Path("mine.yaml").write_text(f"base: {TINY}\ntrainer:\n  callbacks: [{stopping}]")
    (found,) = plan("fit", ["--config", "mine.yaml", "--trainer.callbacks.patience", "7"]).config["trainer"][
        "callbacks"
    ]
    assert (found["init_args"]["monitor"], found["init_args"]["patience"]) == ("val/top1", 7)

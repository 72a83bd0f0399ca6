import shutil
from pathlib import Path

import pytest
import yaml

from experiments.config import recipes as config
from experiments.config.request import cli_of
from experiments.runs.planning import Planner
from experiments.sweeps.grid import Sweep
from experiments.sweeps.running import Sweeping
from heads import InputError
from tests.running import ROOT, checkpoint, horolab, plan

OWN_PHOTOS = ["--config", "classify/finetune", "--data.root", "/photos"]


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("options", "frozen", "batch_size"),
    [
        ("--trainer.accelerator cpu", True, 256),
        ("--trainer.accelerator cpu --model.backbone my/nets.py:Net", False, 32),
        ("--trainer.accelerator cpu --model.pretrained false", False, 32),
        ("--trainer.accelerator gpu", False, 32),
        ("--trainer.accelerator cpu --model.freeze_backbone false", False, 32),
        ("--trainer.accelerator gpu --model.freeze_backbone true", True, 256),
        ("--trainer.accelerator cpu --keep_features false", True, 32),
    ],
)
def test_the_default_recipe_suits_the_device_and_planning_writes_nothing(options, frozen, batch_size):
    planned = plan("fit", [*OWN_PHOTOS, *options.split()]).config
    assert (planned["model"]["freeze_backbone"], planned["data"]["batch_size"]) == (frozen, batch_size)
    assert not list(Path().iterdir())


@pytest.mark.parametrize("name", config.recipe_names())
def test_a_shipped_recipe_sets_only_options_that_exist(name):
    """One that its task lacks would be dropped in silence, as it is for a user's own class."""
    recipe = config.resolve([name])
    defaults = cli_of("fit", recipe).defaults
    assert all(recipe[group].keys() <= defaults[group].keys() for group in ("model", "data"))


def begin(name):
    Path("runs", name, "checkpoints").mkdir(parents=True)
    Path("runs", name, "checkpoints", "last.ckpt").touch()


def test_each_command_of_the_first_release_finds_the_run_that_it_began(monkeypatch):
    """The names are those that release gave, and their digests cover its whole config."""
    released = yaml.safe_load((Path(__file__).parents[1] / "released" / "run-names.yaml").read_text())
    monkeypatch.setattr("experiments.runs.folder.Run.check", lambda *arguments: None)
    for name in released.values():
        begin(name)
    assert {
        recipe: Planner().plan(recipe, {"data.root": "/photos"}).run.folder.name for recipe in released
    } == released


@pytest.fixture
def improve_recipe(tmp_path, monkeypatch):
    recipes = shutil.copytree(config.RECIPES, tmp_path / "recipes")
    monkeypatch.setattr(config, "RECIPES", recipes)
    monkeypatch.setitem(vars(config.RECIPE_SHELF), "folder", recipes)
    file = recipes / "classify" / "quick.yaml"
    return lambda: file.write_text(file.read_text().replace("lr: 1.0e-2", "lr: 0.5"))


TINY = str(ROOT / "tests" / "tiny" / "classify.yaml")


def rate(planned):
    return planned.config["model"]["optimizer"]["lr"]


def record(planned):
    """Leave what a run leaves by its first checkpoint."""
    planned.run.checkpoint.parent.mkdir(parents=True)
    planned.run.record_recipe(planned.recipe)
    planned.run.record_start(planned.config, {})
    planned.run.checkpoint.touch()
    return planned.run


def test_a_run_outlives_a_change_to_its_recipe(improve_recipe, capsys):
    assert horolab("fit", "--config", TINY, "--trainer.max_time", "00:00:00:00") == 124
    improve_recipe()
    assert horolab("fit", "--config", TINY) == 0
    assert "began under other settings of classify/quick" in capsys.readouterr().out
    (run,) = Path("runs").iterdir()
    assert checkpoint(run)["hyper_parameters"]["optimizer"]["lr"] == 0.01
    assert plan("fit", ["--config", TINY]).run.finished
    assert rate(plan("fit", ["--config", TINY, "--model.dim", "4"])) == 0.5  # Another experiment.


def test_a_named_run_is_resumed_scored_and_extended_under_its_own_recipe(improve_recipe):
    record(plan("fit", ["--config", TINY, "--run", "mine"]))
    improve_recipe()
    longer = ["--config", TINY, "--trainer.max_epochs", "9"]
    assert rate(plan("fit", ["--config", TINY, "--run", "mine"])) == 0.01
    assert rate(plan("validate", [*longer, "--run", "mine"])) == 0.01
    assert rate(plan("fit", [*longer, "--ckpt_path", "mine"])) == 0.01
    with pytest.raises(InputError, match="holds a run with another config"):
        plan("fit", [*longer, "--run", "mine"])


def test_another_runs_unusable_recipe_stops_no_command():
    run = record(plan("fit", ["--config", TINY]))
    run.recipe_file.write_text(run.recipe_file.read_text().replace('"lr"', '"no_such_option"'))
    assert rate(plan("fit", ["--config", TINY, "--model.dim", "4"])) == 0.01


def test_a_half_done_sweep_keeps_one_recipe_for_all_its_runs(improve_recipe, photos):
    sweep = Sweep(TINY, {"dim": [2, 3]}, {"data.root": str(photos)})
    first, second = sweep.cells()
    record(Planner().plan(TINY, first.options, Path("swept")))
    improve_recipe()
    planned = Sweeping(sweep, {1: second}, Path("swept"), 1)._plan(second)
    assert rate(planned) == rate(plan("fit", planned.arguments)) == 0.01  # Further ranks get the arguments.

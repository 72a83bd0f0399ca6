from types import SimpleNamespace

import pytest

from experiments.config.shelves import RECIPES
from experiments.runs.planning import Planner
from tests.running import fit

PLAIN = SimpleNamespace(tree=None, validation_is_drawn=False)
"""Data with its own validation split and no tree."""


def warned(recipe, options, data=PLAIN):
    return [line.split()[0] for line in Planner().plan(recipe, options).idle_options(data)]


@pytest.mark.parametrize(
    ("recipe", "option", "value", "idle", "working"),
    [
        ("classify", "model.optimizer.nesterov", True, {}, {"model.optimizer.name": "sgd"}),
        ("classify", "model.optimizer.start_factor", 0.5, {"model.optimizer.warmup": 0}, {}),
        ("classify", "model.optimizer.stretch", 2, {"model.optimizer.schedule": "constant"}, {}),
        ("classify", "model.optimizer.backbone_lr", 0.1, {"model.freeze_backbone": True}, {}),
        ("classify", "data.augmentation", "resized_crop", {"model.freeze_backbone": True}, {}),
        ("classify", "model.kaiming_init", True, {"model.dim": None}, {}),
        ("classify", "model.head_options.penalty", 0.5, {}, {"model.head": "busemann"}),
        ("pretrain", "model.projector_clip", 1.0, {"model.head": "cosine"}, {}),
        ("pretrain", "data.views.focal_size", 7, {"data.views.focal": 0}, {}),
        ("nuscenes", "data.scaling", 0.2, {"data.augment": False}, {}),
    ],
)
def test_an_option_is_reported_only_where_it_does_nothing(recipe, option, value, idle, working):
    assert warned(f"{recipe}/quick", {option: value, **idle}) == [option]
    assert warned(f"{recipe}/quick", {option: value, **working}) == []


def test_what_the_data_leaves_without_effect():
    options = {"model.level_weight": 1, "data.val_fraction": 0.5, "data.split_seed": 3}
    assert warned("classify/quick", options) == list(options)
    grouped = SimpleNamespace(tree={"parents": [3, 3, 4, 4, -1]}, validation_is_drawn=True)
    assert warned("classify/quick", options, grouped) == []


@pytest.mark.parametrize("recipe", RECIPES.names())
def test_a_recipes_own_settings_are_not_reported(recipe):
    assert warned(recipe, {"model.head": "euclidean"}) == []


def test_a_run_warns_and_goes_on(tmp_path, caplog):
    rates = ["--model.optimizer.manifold_lr", "0.1", "--model.optimizer.head_lr", "0.1"]
    fit("classify", tmp_path, "--model.head", "euclidean", "--model.optimizer.nesterov", "true", *rates)
    assert [line for line in caplog.messages if "no effect" in line] == [
        "model.optimizer.nesterov has no effect with adamw; it is for sgd.",
        "model.optimizer.manifold_lr has no effect on a model that trains no points on a manifold.",
    ]

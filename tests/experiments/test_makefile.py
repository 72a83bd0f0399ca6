import pytest

from experiments.config.shelves import RECIPES
from tests.running import made


@pytest.mark.parametrize("target", ["pretrain", "classify", "cityscapes", "segment", "nuscenes"])
def test_each_target_chooses_a_recipe_that_exists(target):
    assert made(target) == ["fit", "--config", f"{target}/quick"]
    recipe = "paper" if target in ("cityscapes", "nuscenes") else "finetune"
    assert made(target, "DATA=/d")[2] == f"{target}/{recipe}"
    assert made(target, "DATA=/d", "DATASET=other")[2] == f"{target}/paper"
    assert all(RECIPES.find(f"{target}/{name}") for name in ("quick", "paper", recipe))


def test_variables_become_options():
    variables = ["DATA=/my dog's (2)", "DATASET=cub200", "HIERARCHY=t.csv", "HEAD=his", "DIM=2", "BACKBONE=b"]
    variables += [
        "CKPT=c",
        "RUN=r",
        "SEED=1",
        "DEVICES=[0,1]",
        "PRECISION=32",
        "RECIPE=my.yaml",
        "ARGS=--a 1",
    ]
    _, *words = made("classify", *variables)
    assert dict(zip(words[::2], words[1::2], strict=True)) == {
        "--config": "my.yaml",
        "--data.root": "/my dog's (2)",
        "--data.dataset": "cub200",
        "--data.hierarchy": "t.csv",
        "--model.head": "his",
        "--model.dim": "2",
        "--model.backbone": "b",
        "--model.init_from": "c",
        "--run": "r",
        "--seed_everything": "1",
        "--trainer.devices": "[0,1]",
        "--trainer.precision": "32",
        "--a": "1",
    }


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ([], ""),
        (["DATA=/d", "HIERARCHY=t.csv", "DIM=2,4"], "--data.root /d --data.hierarchy t.csv --dims 2,4"),
        (["RECIPE=quick", "HEAD=his", "SEED=1,2"], "--recipe classify/quick --heads his --seeds 1,2"),
        (["RECIPE=segment/finetune", "RUN=r"], "--recipe segment/finetune --folder r"),
        (["DATASET=semantickitti"], "--recipe nuscenes/quick --data.dataset semantickitti"),
    ],
)
def test_compare_chooses_a_recipe_for_the_layout(variables, expected):
    assert made("compare", *variables) == ["compare", *expected.split()]

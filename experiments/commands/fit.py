"""Train a model, or resume an unfinished run."""

from typing import Any

from experiments.runs.planning import Planner
from experiments.runs.terminal import quiet
from experiments.runs.training import train


@quiet()
def main(
    *,
    config: list[str] | None = None,
    run: str | None = None,
    ckpt_path: str | None = None,
    trust_code: bool = False,
    **fit_options: Any,
) -> int:
    """Train a recipe. The same command resumes a run that was stopped, and reports one that has finished.

        horolab fit --config pretrain/quick
        horolab fit --config cityscapes/quick --model.head horosphere --model.dim 2
        horolab fit --config classify/finetune --data.root photos --data.hierarchy groups.csv --run runs/mine
        horolab fit --ckpt_path runs/mine --trainer.max_epochs 20      # train on, into a new folder

    Any key of a recipe is an option too. People most often set --model.head, --model.dim, --model.backbone,
    --data.root, --data.hierarchy, --data.batch_size, --trainer.max_epochs and --seed_everything.
    `horolab fit --config RECIPE --help` lists them all, and --print_config prints their values.

    Args:
        config: A recipe from `horolab recipes`, or a YAML file.
        run: The run's folder. By default one under runs/, named after the config.
        ckpt_path: A checkpoint or a run to go on from.
        trust_code: Import any code that a run's files name.
    """
    named = {"run": run, "ckpt_path": ckpt_path, "trust_code": trust_code}
    return train(Planner().plan(config or [], fit_options | named))

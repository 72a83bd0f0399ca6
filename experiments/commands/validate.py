"""Score a checkpoint on the validation split."""

from typing import Any

from lightning import Trainer

from datamodules import DataModule
from experiments.runs.devices import device_line
from experiments.runs.planning import Plan, Planner
from experiments.runs.score_lines import HELD_OUT, format_scores
from experiments.runs.terminal import quiet, say
from experiments.runs.training import execute
from heads._support.errors import InputError
from lightning_modules import Task
from lightning_modules.checkpoints import read_checkpoint


@quiet()
def main(
    *,
    ckpt_path: str | None = None,
    config: list[str] | None = None,
    trust_code: bool = False,
    **fit_options: Any,
) -> int:
    """Score a run again, on this machine's devices. Any option of `horolab fit` may follow.

        horolab validate --ckpt_path runs/mine
        horolab validate --ckpt_path runs/streets --model.flip true

    Args:
        ckpt_path: A checkpoint, or the folder of a run.
        config: A config to use in place of the run's own.
        trust_code: Import any code that the run's files name.
    """
    options = fit_options | {"ckpt_path": ckpt_path, "trust_code": trust_code}
    return execute(Planner().plan(config or [], options, command="validate"), score)


def score(plan: Plan, task: Task, data: DataModule, trainer: Trainer) -> None:
    if not data.classes:
        raise InputError(f"The images in {data.root} have no labels, so there is nothing to score.")
    stage = read_checkpoint(plan.checkpoint)["final_stage"] if plan.checkpoint else None
    is_as_trained = plan.command == "validate" and not any(name.startswith("model.") for name in plan.options)
    if stage and data.final_share and is_as_trained and "val" not in data.split_sizes():
        say(
            format_scores(stage["scores"]), f"These are the scores that {plan.checkpoint} recorded.", HELD_OUT
        )
        return
    say(data.sample_notice, data.source_line(), device_line(trainer))
    loop = trainer.test if plan.command == "test" else trainer.validate
    loop(task, datamodule=data, ckpt_path=plan.checkpoint, weights_only=True, verbose=False)
    say(format_scores(task.scores), f"These are the scores of {plan.checkpoint}", data.sample_notice)

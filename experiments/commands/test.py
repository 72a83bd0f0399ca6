"""Score a checkpoint on the split that --data.test_split names."""

from typing import Any

from experiments.commands.validate import score
from experiments.runs.planning import Planner
from experiments.runs.terminal import quiet
from experiments.runs.training import execute


@quiet()
def main(
    *,
    ckpt_path: str | None = None,
    config: list[str] | None = None,
    trust_code: bool = False,
    **fit_options: Any,
) -> int:
    """Score a run on its test split, or on other labelled data. Any option of `horolab fit` may follow.

        horolab test --ckpt_path runs/mine --data.test_split test

    Args:
        ckpt_path: A checkpoint, or the folder of a run.
        config: A config to use in place of the run's own.
        trust_code: Import any code that the run's files name.
    """
    options = fit_options | {"ckpt_path": ckpt_path, "trust_code": trust_code}
    return execute(Planner().plan(config or [], options, command="test"), score)

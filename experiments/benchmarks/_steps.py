"""A recipe's model and its optimiser step, outside the Trainer."""

from collections.abc import Callable
from typing import Any

from torch import Tensor

from experiments.runs.planning import Planner
from lightning_modules import TASKS, Task


def model_of(recipe: str, head: str, **options: Any) -> Task:
    """The model that ``recipe`` trains with ``head``, from random weights."""
    config = Planner().config(recipe, {"model.head": head})
    return TASKS[config["task"]](**{**config["model"], "head": head, "pretrained": False, **options})


def training_step(task: Task, loss: Callable[[], Tensor]) -> Callable[[], None]:
    """Forward, backward and the task's own optimiser."""
    optimizer = task.optimization.build(task, task.undecayed())

    def step() -> None:
        loss().backward()
        optimizer.step()
        optimizer.zero_grad()

    return step

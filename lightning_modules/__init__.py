"""One LightningModule per task, and ``load``, which rebuilds any of them from its checkpoint."""

from pathlib import Path

from heads._support import plugins
from heads._support.errors import InputError, unknown
from heads.prototypes import deferred
from lightning_modules.checkpoints import read_checkpoint, sent_in
from lightning_modules.classification import Classification
from lightning_modules.image_segmentation import ImageSegmentation
from lightning_modules.optimization import Optimization
from lightning_modules.point_segmentation import PointSegmentation
from lightning_modules.pretraining import Pretraining
from lightning_modules.supervised import Supervised
from lightning_modules.task import Task

__all__ = [
    "TASKS",
    "Classification",
    "ImageSegmentation",
    "Optimization",
    "PointSegmentation",
    "Pretraining",
    "Supervised",
    "Task",
    "load",
]

TASKS: dict[str, type[Task]] = {
    task.name: task for task in (Pretraining, Classification, ImageSegmentation, PointSegmentation)
}


def task_named(name: object) -> type[Task]:
    """One of ``TASKS``, or the user's own class that ``name`` names."""
    if isinstance(name, str) and name in TASKS:
        return TASKS[name]
    if not plugins.is_plugin(name):
        raise InputError(f"{unknown('task', name, TASKS)}\nFor a task of your own, give {plugins.FORMS}.")
    return plugins.resolve(str(name), Task, "task")


def load(path: str | Path, task: str | None = None, *, trust_code: bool = False) -> Task:
    """The model of a checkpoint or a run folder, on the CPU in evaluation mode.

    It needs no other file, except the code of any class of your own that it names.

    Args:
        task: The task that the checkpoint must be of, such as ``"pretrain"``.
        trust_code: Import such code from anywhere, also from the checkpoint's own folder.
    """
    checkpoint = read_checkpoint(path, task)
    stamp = checkpoint["horolab"]
    with plugins.stored(sent_in(path), trust_code), deferred():
        model = task_named(stamp.get("class", stamp["task"]))(**checkpoint["hyper_parameters"])
    model.restore(checkpoint)
    if isinstance(model, Supervised) and model.calibrated:
        model.calibrated.find_evidence(Path(path))
    return model.eval()

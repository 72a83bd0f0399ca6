"""TensorBoard's Custom Scalars and HParams tabs."""

from collections.abc import Mapping
from typing import Any

from lightning import Trainer
from lightning.pytorch.loggers import TensorBoardLogger
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.plugins.hparams import api_pb2, metadata, plugin_data_pb2, summary_v2
from torch.utils.tensorboard import summary

from heads._support.errors import as_utf8
from lightning_modules.callbacks.watching import Watcher, add_summary
from lightning_modules.metrics import MAIN_SCORES

CHARTS = {
    "Scores": {
        "Main score, and specificity of answers": f"val/({'|'.join(MAIN_SCORES)}|specificity)",
        "At each level of the tree": r"val/(top1|miou)_level\d+",
        "Average hierarchical cost": "val/ahc",
        "Calibration error": "val/ece",
    },
    "Training": {"Loss": "train/loss", "Learning rate": "train/lr"},
    "Geometry": {
        "Norms of features and prototypes": "train/(feature|prototype)_norm",
        "Share of features clipped": "train/clipped_share",
    },
    "Pretraining": {
        "Terms of the loss": "train/(cross|mean|anchor)_entropy",
        "Signs of collapse": "train/(prototypes_in_use|feature_spread|target_confidence)",
    },
}
"""Each chart's tags, as a regular expression. TensorBoard merges the layouts of the runs that it shows."""

FINAL = "val_final"
# TensorBoard takes its columns from any one run of the folder, so every run of every task lists the same.
# Left to infer them, it finds no scores when the folder is itself the run. It shows the first five of each.
FIRST_COLUMNS = ("head", "dim", "lr", "lr_scale", "seed")
TEXTS = ["task", "head", "head_options", "backbone", "freeze_backbone", "projector", "optimizer"]
TEXTS += ["data", "hierarchy", "hidden"]
NUMBERS = ["dim", "num_prototypes", "lr", "lr_scale", "backbone_lr", "head_lr", "manifold_lr"]
NUMBERS += ["weight_decay", "seed", "batch_size", "max_epochs", "holdout"]
SCORES = (*MAIN_SCORES, "ahc", "ece", "accuracy", "knn_top1_untrained", "prototypes_in_use", "specificity")


class Dashboard(Watcher):
    """Writes the layout of the charts and the run's row of the HParams table, with its final scores.

    Args:
        options: The run's value of each column that it has.
    """

    def __init__(self, board: TensorBoardLogger, options: Mapping[str, Any]) -> None:
        self.board = board
        given = {name: value for name, value in options.items() if value is not None}
        self.row = {name: as_utf8(str(given[name])) for name in TEXTS if name in given}
        self.row |= {name: given[name] for name in NUMBERS if name in given}

    def on_fit_start(self, trainer: Trainer, task: Any) -> None:
        # Without a trial's name the row is named after the run's folder, and no two runs are averaged.
        for entry in (_layout(task), _columns(), summary_v2.hparams_pb(self.row, trial_id="")):
            self._write(trainer, entry, 0)

    def look(self, trainer: Trainer, task: Any, final: bool) -> None:
        for name, value in task.results().items() if final else ():
            if name in SCORES:
                self._write(trainer, summary.scalar(f"{FINAL}/{name}", value), trainer.global_step)

    def _write(self, trainer: Trainer, entry: Summary, step: int) -> None:
        if trainer.is_global_zero and self.board in trainer.loggers:  # `trainer.logger` may be off.
            add_summary(self.board, entry, step)


def _layout(task: Any) -> Summary:
    """The charts that this run fills."""
    empty = {"Pretraining" if hasattr(task, "classes") else "Calibration error"}
    if task.head.clip is None:
        empty.add("Share of features clipped")
    if getattr(task, "tree", None) is None:
        empty |= {"At each level of the tree", "Average hierarchical cost"}
    layout = {
        group: {title: ["Multiline", [f"{tags}$"]] for title, tags in charts.items() if title not in empty}
        for group, charts in CHARTS.items()
        if group not in empty
    }
    return summary.custom_scalars(layout)


def _columns() -> Summary:
    kinds = dict.fromkeys(TEXTS, api_pb2.DATA_TYPE_STRING) | dict.fromkeys(NUMBERS, api_pb2.DATA_TYPE_FLOAT64)
    options = [api_pb2.HParamInfo(name=n, type=kind, differs=n in FIRST_COLUMNS) for n, kind in kinds.items()]
    scores = [summary_v2.Metric(f"{FINAL}/{name}", display_name=name).as_proto() for name in SCORES]
    # hparams_config_pb can give a column a type only together with all its values.
    experiment = api_pb2.Experiment(hparam_infos=options, metric_infos=scores)
    about = metadata.create_summary_metadata(plugin_data_pb2.HParamsPluginData(experiment=experiment))
    value = Summary.Value(tag=metadata.EXPERIMENT_TAG, metadata=about, tensor=metadata.NULL_TENSOR)
    return Summary(value=[value])

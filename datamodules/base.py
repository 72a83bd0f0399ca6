"""What every DataModule shares: its options, and what a run may ask of it."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence, Sized
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Literal, cast

import lightning
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from datamodules import summary
from datamodules.holdout import check_fraction
from datamodules.inventory import Item
from datamodules.left_out import LeftOut
from datamodules.loaders import Loaders, spare_cores
from datamodules.sampling import Seeded, TrainingOrder
from datamodules.targets import coarse_names, inverse_weights, named_weights, place_labels, training_targets
from heads._support.errors import InputError, some
from heads._support.task_data import TaskData
from heads.hierarchy import Hierarchy

STEP_OPTIONS = ("batch_size", "epoch_size", "least_epoch_steps")
"""The options by which a run counts its steps."""


class DataModule(lightning.LightningDataModule, TaskData):
    """Files on disk as batches, class names and a label tree.

    A subclass finds and checks its files in ``__init__``, so that a mistake stops a run before it
    starts. It sets ``classes``, may set ``own_hierarchy``, ``preprocessing`` and ``sample_notice``,
    and implements ``split``, minding ``holdout``. Random augmentation draws from torch's global generator.

    Args:
        root: The dataset's folder. Without it, the built-in sample is used.
        hierarchy: A built-in tree or the path of a tree file. By default the dataset's own, if any.
        batch_size: Samples in one optimiser step, over all devices and accumulated batches.
        eval_batch_size: Samples in one device's validation batch. By default as in training.
        epoch_size: Training samples in an epoch. By default one pass over the training split.
        class_weights: Weights of the classes in the loss: inverse to their frequency, to its square
            root, or given by class name, where a class left out weighs 1.
        workers: Loader processes for each device. By default the cores that training leaves free.
        test_split: The split that `horolab test` and `horolab predict` read.
        holdout: A share of the training split that is not trained on, and stands in for the validation
            split. Choose settings on it, and the validation split stays unseen.
        hierarchy_columns: The columns of a ``hierarchy`` table that hold the tree, where they cannot be told.
        group_by: The groups that are held out whole, and that each count as one sample in a calibration:
            'folder' (each subfolder), a regular expression on the files' names, or a column of the table of
            labels. 'similar' holds out clusters of look-alikes.
        least_epoch_steps: The fewest optimiser steps in an epoch, so that a small dataset is still trained
            for long enough. Such an epoch goes over the data several times.
    """

    smallest_batch: ClassVar[int] = 2
    """Batch norm on pooled features cannot train on one sample."""
    labelled: ClassVar[str] = "samples"
    """What has one label each, in the plural."""
    is_augmented: ClassVar[bool] = True
    """If not, ``split("train")`` is indexed by the draws of ``TrainingOrder``, and nothing is seeded."""

    learns_groups: bool = True
    """False for what has no use for coarse labels, which takes their images as unlabelled."""
    own_hierarchy: str | Hierarchy | None = None
    """The dataset's own tree over ``classes``, or the name of a built-in one."""
    colours: list[list[int]] | None = None
    """The dataset's own RGB colour for each class, in which masks and scans are drawn."""
    read_as: str = ""
    """The layout that the files were found in, as a phrase such as "class folders"."""
    validation_is_drawn: bool = False
    """Whether the validation samples were drawn from the training data."""
    sample_notice: str | None = None
    """What the built-in sample is and how to use real data, when the sample is in use."""
    download: bool = False
    """Whether ``root`` may still be missing, to be fetched. Set it before ``__init__``."""
    final_share: float = 0.0
    """Above 0, training ends on the held-out samples too. They are then apart only under ``hold_out``."""
    collate: Callable[[list[Any]], Any] | None = None

    def __init__(
        self,
        root: str | None = None,
        hierarchy: str | None = None,
        batch_size: int = 128,
        eval_batch_size: int | None = None,
        epoch_size: int | None = None,
        class_weights: Literal["inverse", "inverse_sqrt"] | dict[str, float] | None = None,
        workers: int | None = None,
        test_split: Literal["val", "test"] = "val",
        holdout: float | None = None,
        hierarchy_columns: list[str] | str | None = None,
        group_by: str | None = None,
        least_epoch_steps: int | None = None,
    ) -> None:
        super().__init__()
        self.root = None if root is None else Path(root).expanduser()
        is_there = self.root is not None and (self.root.is_dir() or self.reads_file(self.root))
        if self.root is not None and not is_there and (self.root.exists() or not self.download):
            problem = "is a file, not a folder" if self.root.exists() else "does not exist"
            raise InputError(
                f"The data folder {self.root} {problem}.\n"
                "Give the dataset's folder as DATA (--data.root), or leave it out to use the built-in sample."
            )
        self.batch_size, self.eval_batch_size, self.epoch_size = batch_size, eval_batch_size, epoch_size
        self.least_epoch_steps, self.workers = least_epoch_steps, workers
        for option, least in (dict.fromkeys((*STEP_OPTIONS, "eval_batch_size"), 1) | {"workers": 0}).items():
            if (value := getattr(self, option)) is not None and value < least:
                raise InputError(f"data.{option} is {value}; it must be at least {least}.")
        if holdout is not None:
            check_fraction("holdout", holdout)
        self.hierarchy, self.hierarchy_columns = hierarchy, hierarchy_columns
        self.class_weights, self.test_split = class_weights, test_split
        self.holdout, self.group_by = holdout, group_by
        self.left_out = LeftOut()
        self.preprocessing: dict[str, Any] = {}
        self.seed = torch.initial_seed()
        self._resumed_step = 0

    def reads_file(self, path: Path) -> bool:
        """Whether this ``root`` is a single file that holds the dataset."""
        return False

    def use_labels(self, labels: Sequence[str]) -> list[int]:
        """Set ``classes`` from the labels in the files, of which some may name groups of the tree.

        Set ``own_hierarchy`` first. Returns each label's target in training: its node, or ``IGNORE_INDEX``.
        """
        tree, nodes = place_labels(labels, self.hierarchy, self.hierarchy_columns, self.own_hierarchy)
        if tree is None:
            self.classes = list(labels)
            return nodes
        targets = training_targets(tree, labels, nodes, self.left_out)
        self.classes, self.tree = list(tree.classes), tree.to_dict()
        self.coarse_labels = coarse_names(targets, labels, len(self.classes))
        return targets

    @property
    def target_count(self) -> int:
        """One more than the largest training target."""
        return max(self.coarse_labels, default=len(self.classes) - 1) + 1

    def split(self, name: str) -> Dataset:
        """The samples of ``train`` (augmented), ``val`` or ``test``, each a dict with its ``index``."""
        raise NotImplementedError

    def unaugmented(self, name: str) -> Dataset:
        """A split as evaluation reads it. By default ``train`` is still augmented."""
        return self.split(name)

    def inventory(self) -> Iterable[Item]:
        """The dataset as one list, by which a run notices that its data has changed or moved."""
        return ()

    @property
    def awaits_groups(self) -> bool:
        """Whether the validation split cannot be drawn until ``use_groups`` is given the samples' groups."""
        return False

    def use_groups(self, groups: Mapping[str, str]) -> None:
        """Draw the validation split by each training file's group, if that is awaited."""

    def hold_out(self, apart: bool, trained: Collection[str] = ()) -> None:
        """With a ``final_share``: set the held-out samples apart as the split ``val``, or put them back.

        Args:
            trained: The digests of samples that the starting weights were trained on, and that cannot serve.
        """

    def leave_out(self, trained: Collection[str], splits: Sequence[str] = ("val", "test")) -> None:
        """Take the samples with these digests out of these splits, since a model was trained on them."""
        for split in splits:
            items = self.listed(split) if trained else []
            if seen := [item.file for item in items if item.digest and item.digest in trained]:
                self.keep(split, [row for row, item in enumerate(items) if item.digest not in trained])
                self.left_out.add("What the model was trained on can neither score nor calibrate it", seen)

    def listed(self, split: str) -> list[Item]:
        """The samples of a split as it is used just now, in its order, with any groups that count as one."""
        return [item for item in self.inventory() if item.split == split]

    def keep(self, split: str, rows: Sequence[int]) -> None:
        """Cut a split down to these rows of ``listed``."""
        others = [item.file for row, item in enumerate(self.listed(split)) if row not in rows]
        raise InputError(
            f"The model was trained on samples of the {split} split: {some(others)}. Remove them."
        )

    def label_counts(self) -> Tensor:
        """How many training targets each class has and, with coarse labels, each group after them."""
        raise NotImplementedError

    def class_counts(self, name: str) -> Tensor | None:
        """How many targets each class has in a split, if it has labels. This may read every sample."""
        if name == "train":
            with suppress(NotImplementedError):
                return self.label_counts()
        samples, counts = self.split(name), torch.zeros(len(self.classes), dtype=torch.long)
        for index in range(len(cast(Sized, samples))):
            if "target" not in (sample := samples[index]):
                return None
            target = torch.as_tensor(sample["target"]).flatten()
            counts += target[(target >= 0) & (target < len(counts))].bincount(minlength=len(counts))
        return counts

    def split_sizes(self) -> dict[str, int]:
        """The number of samples in each split that there is. By default ``test`` counts only when in use."""
        sizes = {}
        for name in dict.fromkeys(("train", "val", self.test_split)):
            with suppress(InputError):  # Whatever needs a missing split reports it.
                sizes[name] = len(cast(Sized, self.split(name)))
        return sizes

    def source_line(self) -> str:
        place = self.root or ("the built-in sample" if self.sample_notice else "no folder given")
        return f"Data: {place}, read as {self.read_as or type(self).__name__}."

    def summary(self) -> list[str]:
        """A few lines on what was understood: the layout, the splits, the classes and what was left out."""
        counts = self.class_counts("train") if self.coarse_labels and self.learns_groups else None
        lines = [
            self.source_line(),
            summary.splits_line(self.split_sizes(), self.validation_source if self.classes else ""),
            summary.classes_line(self.classes, Hierarchy.from_dict(self.tree) if self.tree else None),
        ]
        if counts is not None:
            lines.append(summary.coarse_line(self.coarse_labels, counts.tolist(), self.labelled))
        return [*lines, summary.left_out_line(self.left_out)]

    def sample_name(self, index: int) -> str:
        """What a table of predictions calls this sample of ``test_split``."""
        return str(index)

    def write_prediction(self, index: int, labels: Tensor, folder: Path) -> None:
        """Write the labels of one sample's pixels or points, in the dataset's submission format."""
        raise NotImplementedError

    def finish_predictions(self, folder: Path) -> None:
        """Complete a submission. One rank calls this, after every sample is written."""

    @cached_property
    def tree(self) -> dict[str, Any] | None:
        """The label tree over ``classes``, as the plain data that a checkpoint keeps."""
        source = self.hierarchy or self.own_hierarchy
        if isinstance(source, Hierarchy):
            return source.to_dict()
        return Hierarchy.load(source, self.classes, self.hierarchy_columns).to_dict() if source else None

    @cached_property
    def loss_weights(self) -> list[float] | None:
        """One weight per class, as ``class_weights`` asks."""
        if self.class_weights is None:
            return None
        if isinstance(self.class_weights, dict):
            return named_weights(self.class_weights, self.classes)
        counts = cast(Tensor, DataModule.class_counts(self, "train"))[: len(self.classes)]
        return inverse_weights(counts, 1.0 if self.class_weights == "inverse" else 0.5)

    def device_batch_size(self) -> int:
        """Samples in one device's forward pass."""
        return self._loaders().pass_size(self.smallest_batch)

    def train_dataloader(self) -> DataLoader:
        dataset, loaders = self.split("train"), self._loaders()
        count = len(cast(Sized, dataset))
        order = TrainingOrder(
            count,
            self.batch_size,
            max(self.epoch_size or count, (self.least_epoch_steps or 0) * self.batch_size),
            steps_done=self._steps_done,
            seed=self.seed,
            rank=loaders.rank,
            world_size=loaders.world_size,
        )
        samples = Seeded(dataset) if self.is_augmented else dataset
        return loaders.loader(samples, order, self.device_batch_size(), persistent=True)

    def val_dataloader(self) -> DataLoader | list[DataLoader]:
        return self.evaluation_loader(self.split("val"))

    def test_dataloader(self) -> DataLoader | list[DataLoader]:
        return self.evaluation_loader(self.split(self.test_split))

    def predict_dataloader(self) -> DataLoader:
        return self.evaluation_loader(self.split(self.test_split))

    def evaluation_loader(self, dataset: Dataset) -> DataLoader:
        """A loader that gives each sample to exactly one rank."""
        return self._loaders().evaluation(dataset, self.eval_batch_size)

    def state_dict(self) -> dict[str, Any]:
        return {"step": self._steps_done(), **{option: getattr(self, option) for option in STEP_OPTIONS}}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self._resumed_step = state_dict["step"]
        if self.trainer is None or self.trainer.state.fn != "fit":
            return
        for option in STEP_OPTIONS:
            if state_dict.get(option) != getattr(self, option):
                raise InputError(
                    f"The checkpoint counts its steps with data.{option} {state_dict.get(option)}, so it "
                    f"cannot go on with {getattr(self, option)}.\n"
                    "--model.init_from starts a new run from its backbone."
                )

    def _steps_done(self) -> int:
        # Lightning starts the first iterator before it has restored its own step count.
        return max(self.trainer.global_step if self.trainer else 0, self._resumed_step)

    def _loaders(self) -> Loaders:
        if (trainer := self.trainer) is None:
            return Loaders(self.batch_size, self.workers or 0, self.collate)
        on_cpu, workers = trainer.strategy.root_device.type == "cpu", self.workers
        if workers is None:  # On the CPU, training itself uses every core.
            workers = 0 if on_cpu else spare_cores(trainer.num_devices)
        rank, world_size = trainer.global_rank, trainer.world_size
        passes = world_size * trainer.accumulate_grad_batches
        return Loaders(self.batch_size, workers, self.collate, passes, rank, world_size, on_cpu)

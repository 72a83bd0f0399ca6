"""Which labelled images a probe reads."""

from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Literal

from datamodules import ClassificationData
from experiments.runs.datasets import open_data_of
from experiments.runs.folder import Run
from experiments.runs.identity import places
from experiments.runs.record import began_on
from heads._support.errors import InputError


class _ProbedImages(ClassificationData):
    learns_groups = False


@dataclass(frozen=True)
class ProbeData:
    """The labelled images. By default those of the checkpoint's run, or without it the built-in sample.

    Args:
        root: The dataset's folder.
        dataset: Its layout: folder, nested, imagenet, stl10, cifar10, cifar100 or cub200.
        hierarchy: A built-in tree or the path of a tree file. By default the dataset's own, if any.
        eval_batch_size: Images encoded at a time.
        workers: Loader processes. By default one per core beside a GPU, and none on the CPU.
        hierarchy_columns: The columns of a ``hierarchy`` table that hold the tree, where they cannot be told.
        labels: A table of files and labels, or one per split, where none is found or several are.
        label_columns: That table's file, label or split column, as in '{label: dx}'.
        split_names: What the dataset calls its splits, as in '{train: A, val: B}'.
        group_by: The groups that a drawn validation split holds out whole, as in `horolab fit`.
        test_split: The split that is scored.
        skip: What to leave out instead of stopping at, as in `horolab fit`.
        literal_labels: Labels that are classes as they stand, as in `horolab fit`.
    """

    root: str | None = None
    dataset: str | None = None
    hierarchy: str | None = None
    eval_batch_size: int | None = None
    workers: int | None = None
    hierarchy_columns: list[str] | str | None = None
    labels: str | list[str] | None = None
    label_columns: dict[str, int | str] | None = None
    split_names: dict[str, int | str | None] | None = None
    group_by: str | None = None
    test_split: Literal["val", "test"] = "val"
    skip: list[str] | str | None = None
    literal_labels: list[str] | str | None = None

    def completed(self, saved: dict[str, Any]) -> "ProbeData":
        """These options, with the run's ``saved`` ones in the gaps unless ``root`` is another dataset."""
        root = str(Path(self.root).expanduser().resolve()) if self.root else saved.get("root")
        own = {"dataset": "folder"} | (saved if root == saved.get("root") else {})
        carried = ["dataset", "labels", "label_columns", "split_names", "group_by", "skip", "literal_labels"]
        carried += [] if self.hierarchy else ["hierarchy", "hierarchy_columns"]
        options: dict[str, Any] = {name: getattr(self, name) or own.get(name) for name in carried}
        return replace(self, root=root, **options)

    def open(self, saved: dict[str, Any], **options: Any) -> ClassificationData:
        """The images, split as in the run so that none that it trained on is scored."""
        given = asdict(self.completed(saved))
        given["eval_batch_size"] = self.eval_batch_size or saved.get("eval_batch_size")
        split = ["val_fraction", "split_seed"] + (
            ["holdout", "final_share"] if given["root"] == saved.get("root") else []
        )
        try:
            return _ProbedImages(**given, **{key: saved[key] for key in split if key in saved}, **options)
        except InputError as error:
            if self.root or not saved.get("root"):
                raise
            raise InputError(f"{error}\nThose are the run's images; --data.root names others.") from None

    def saved_by(self, run: Run, trust_code: bool) -> dict[str, Any]:
        """The run's options for its data, with their new paths if ``root`` is a moved copy of that data."""
        saved = run.config()["data"]
        root = self.completed(saved).root

        def moved(path: Any) -> Any:
            if isinstance(path, list):
                return list(map(moved, path))
            is_inside = Path(path).is_relative_to(saved["root"])
            return str(Path(str(root), Path(path).relative_to(saved["root"]))) if is_inside else path

        if saved.get("root") not in (None, root):
            changes = {option: moved(path) for option, path in places(run.config()).items()}
            with suppress(InputError):  # Another dataset need not open as the run's does.
                if began_on(run, open_data_of(run, changes, trust_code)):
                    return saved | changes
        return saved

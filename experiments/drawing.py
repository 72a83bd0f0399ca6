"""From run folders, checkpoints and trees to files of pictures."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from lightning.pytorch.utilities import move_data_to_device

from datamodules import DataModule
from experiments.runs.datasets import open_data_of
from experiments.runs.devices import choose_device
from experiments.runs.folder import Run
from experiments.runs.terminal import with_progress
from heads import Hierarchy
from heads._support.atomic import write
from heads._support.errors import InputError, unknown
from lightning_modules import Task, load
from lightning_modules.callbacks.drawing import HISTORY
from lightning_modules.callbacks.watching import undisturbed
from lightning_modules.checkpoints import locate, read_checkpoint
from lightning_modules.pictures import PICTURES, Subject, take_sample
from lightning_modules.pictures.sample import validation_batches
from lightning_modules.supervised import Supervised

MOST_SOURCES = 24
DPI = range(30, 601)
_log = logging.getLogger("horolab")


def draw(
    sources: Sequence[str],
    folder: Path,
    names: Sequence[str] | None,
    file_format: str,
    titles: Sequence[str] | None,
    root: str | None,
    dpi: int,
    device: str | None,
    trust_code: bool = False,
) -> Iterator[Path]:
    """Writes each picture of ``names``, by default each that some source has, and yields its file."""
    _check(sources, names, titles, dpi)
    trees: list[Any] = []
    subjects: list[tuple[str, Subject]] = []
    wanted = list(dict.fromkeys(names or PICTURES))
    with ExitStack() as held:
        for source, title in zip(sources, titles or [""] * len(sources), strict=True):
            if _is_tree(source):
                trees.append((title or Path(source).stem, Hierarchy.load(source)))
                continue
            subject = _open(source, title, trust_code)
            held.enter_context(undisturbed(subject.task.to(choose_device(device))))
            subjects.append((source, subject))
        for source, subject in subjects:
            _add_data(subject, source, root, wanted, trust_code)
        _tell_apart(subjects)
        chosen = {name: _having(name, subjects, trees, asked=bool(names)) for name in wanted}
        for name, shown in chosen.items():
            if shown:
                file = folder / f"{name}.{file_format}"
                write(file, PICTURES[name].render(shown, file_format, dpi))
                yield file


def _check(
    sources: Sequence[str], names: Sequence[str] | None, titles: Sequence[str] | None, dpi: int
) -> None:
    if not 0 < len(sources) <= MOST_SOURCES:
        raise InputError(f"There are {len(sources)} runs to draw; a figure holds 1 to {MOST_SOURCES}.")
    for name in names or ():
        if name not in PICTURES:
            raise unknown("picture", name, PICTURES)
    if titles is not None and len(titles) != len(sources):
        raise InputError(f"There are {len(titles)} titles for {len(sources)} runs. Give one for each.")
    if dpi not in DPI:
        raise InputError(f"The dpi is {dpi}; expected {DPI[0]} to {DPI[-1]}. PDF and SVG scale to any size.")


def _is_tree(source: str) -> bool:
    path = Path(source).expanduser()
    if path.is_dir():  # A dataset's folder often has the name of its tree.
        return source.lower() in Hierarchy.builtin() and not Run(path).checkpoint.is_file()
    if path.is_file() or source.lower() in Hierarchy.builtin():
        return path.suffix != ".ckpt"
    raise InputError(
        f"There is no run folder, checkpoint or tree file {source}.\n"
        f"Built-in trees: {', '.join(Hierarchy.builtin())}."
    )


def _open(source: str, title: str, trust_code: bool) -> Subject:
    checkpoint = read_checkpoint(source)
    return Subject(
        load(source, trust_code=trust_code),
        checkpoint["global_step"],
        checkpoint.get(HISTORY, {}),
        name=title,
    )


def _add_data(
    subject: Subject, source: str, root: str | None, wanted: Sequence[str], trust_code: bool
) -> None:
    """Without its data, a model still has its prototypes to show."""
    if not any(PICTURES[name].wants_data(subject) for name in wanted):
        return
    task = subject.task
    try:
        data = _data(task, source, root, trust_code)
        subject.sample = take_sample(task, data)
    except InputError as error:
        if root:
            raise
        reason = str(error).splitlines()[0]
        _log.warning(f"{source} is drawn without its data: {reason} --data names the dataset's folder.")
        return
    if "confusion" in wanted and isinstance(task, Supervised):
        batches = validation_batches(data)
        scoring = with_progress(batches, len(batches), f"Scoring {source}")
        for batch in scoring:
            task.observe(move_data_to_device(batch, task.device))
        subject.confusion = task.tally.confusion.compute()[0]


def _data(task: Task, source: str, root: str | None, trust_code: bool) -> DataModule:
    """The run's DataModule, split as in training."""
    run = Run.holding(locate(source))
    if run is None:
        raise InputError(f"{source} lies in no run folder, whose config.yaml would say how to read the data.")
    changes = {"workers": None, "test_split": "val"} | ({"root": root} if root else {})
    data = open_data_of(run, changes, trust_code)
    if isinstance(task, Supervised) and data.classes != task.classes:
        raise InputError(f"The classes in {data.root} are not the {len(task.classes)} that {source} learned.")
    return data


def _tell_apart(subjects: Sequence[tuple[str, Subject]]) -> None:
    """Titles name the head and the dim and, where that is not enough, the source."""
    short = [f"{subject.task.hparams['head']}, dim {subject.head.dim}" for _, subject in subjects]
    for (source, subject), title in zip(subjects, short, strict=True):
        folder = Path(source.removesuffix("checkpoints/last.ckpt")).resolve().name
        subject.name = subject.name or (title if short.count(title) == 1 else f"{title} ({folder})")


def _having(name: str, subjects: Sequence[tuple[str, Subject]], trees: list[Any], asked: bool) -> list[Any]:
    """The sources that have this picture. Asking for one that none has is a mistake."""
    lacking = {source: PICTURES[name].lacks(subject) for source, subject in subjects}
    shown = [subject for source, subject in subjects if not lacking[source]] + trees * (name == "tree")
    reasons = [f"{source} has no picture {name!r}: {why}." for source, why in lacking.items() if why]
    if asked and not shown:
        raise InputError("\n".join(reasons) or f"A tree has no picture {name!r}. Give a run.")
    for reason in reasons if asked or shown or name == "history" else ():
        _log.warning(reason)
    return shown

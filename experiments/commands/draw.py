"""Draw runs side by side, or a label tree, as PDF, SVG or PNG."""

import logging
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Literal

from lightning.pytorch.utilities import move_data_to_device

from experiments.config.options import listed
from experiments.runs.datasets import open_data_of
from experiments.runs.devices import choose_device
from experiments.runs.folder import Run
from experiments.runs.terminal import with_progress
from experiments.runs.trained import keep_unseen
from heads import Hierarchy
from heads._support.atomic import write
from heads._support.errors import InputError, unknown
from lightning_modules import load
from lightning_modules.callbacks.drawing import HISTORY
from lightning_modules.callbacks.watching import undisturbed
from lightning_modules.checkpoints import locate, read_checkpoint
from lightning_modules.pictures import PICTURES, Subject, take_sample
from lightning_modules.pictures.sample import validation_batches
from lightning_modules.supervised import Supervised

MOST_SOURCES = 24
DPI = range(30, 601)
_log = logging.getLogger("horolab")


def main(
    sources: list[str],
    *,
    only: str | list[str] | None = None,
    format: Literal["pdf", "svg", "png"] = "pdf",
    output: str = "figures",
    titles: list[str] | None = None,
    data: str | None = None,
    dpi: int = 200,
    device: str | None = None,
    trust_code: bool = False,
) -> None:
    """Write one file per picture, with a panel for each run. The runs' folders stay as they are.

        horolab draw runs/euclidean runs/horosphere --titles '[Linear, Ours]'
        horolab draw runs/horosphere --only disk --format png
        horolab draw cub200

    Args:
        sources: Run folders or checkpoints; or label trees, as built-in names or files.
        only: One of disk, thumbnails, regions, distances, confusion, answers, predictions, views, nearest,
            history, norms and tree, or several as '[disk, tree]'. By default all that the runs have.
        format: In PDF and SVG, lines are vectors and text stays text.
        output: The folder for the files.
        titles: One for each source, as '[First, Second]'. By default its head and dim.
        data: The dataset's folder, if it is no longer where the runs read it.
        dpi: The resolution of PNG files.
        device: By default a CUDA device if there is one, else the CPU.
        trust_code: Import any code that the runs name, also from their own folders.
    """
    if not 0 < len(sources) <= MOST_SOURCES:
        raise InputError(f"There are {len(sources)} runs to draw; a figure holds 1 to {MOST_SOURCES}.")
    if titles is not None and len(titles) != len(sources):
        raise InputError(f"There are {len(titles)} titles for {len(sources)} runs. Give one for each.")
    if dpi not in DPI:
        raise InputError(f"The dpi is {dpi}; expected {DPI[0]} to {DPI[-1]}. PDF and SVG scale to any size.")
    names = listed(only) or list(PICTURES)
    for name in set(names) - PICTURES.keys():
        raise unknown("picture", name, PICTURES)

    trees, subjects = [], []
    for source, title in zip(sources, titles or [""] * len(sources), strict=True):
        if _is_tree(source):
            trees.append((title or Path(source).stem, Hierarchy.load(source)))
        else:
            task, stored = load(source, trust_code=trust_code), read_checkpoint(source)
            step, history = stored["global_step"], stored.get(HISTORY, {})
            subjects.append((source, Subject(task.to(choose_device(device)), step, history, name=title)))
    _tell_apart(subjects)
    with ExitStack() as held:
        for source, subject in subjects:
            held.enter_context(undisturbed(subject.task))
            try:
                if any(PICTURES[name].wants_data(subject) for name in names):
                    _add_data(subject, source, data, "confusion" in names, trust_code)
            except InputError as error:  # Without its data, a model still has its prototypes to show.
                if data:
                    raise
                reason = str(error).splitlines()[0]
                _log.warning(f"{source} is drawn without its data: {reason} --data names its folder.")
        for name, shown in {name: _having(name, subjects, trees, asked=bool(only)) for name in names}.items():
            if shown:
                file = Path(output, f"{name}.{format}").expanduser()
                write(file, PICTURES[name].render(shown, format, dpi))
                print(file, flush=True)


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


def _add_data(subject: Subject, source: str, root: str | None, scored: bool, trust_code: bool) -> None:
    """A sample of the run's validation split and, if it is to be ``scored``, its confusion matrix."""
    task, run = subject.task, Run.holding(locate(source))
    if run is None:
        raise InputError(f"{source} lies in no run folder, whose config.yaml would say how to read the data.")
    changes = {"workers": None, "test_split": "val"} | ({"root": root} if root else {})
    data = open_data_of(run, changes, trust_code)
    if isinstance(task, Supervised) and data.classes != task.classes:
        raise InputError(f"The classes in {data.root} are not the {len(task.classes)} that {source} learned.")
    keep_unseen(data, run, ["val"])
    if data.final_share and "val" not in data.split_sizes():  # They can be shown, but no longer scored.
        data.hold_out(True)
        scored = False
    subject.sample = take_sample(task, data)
    if scored and isinstance(task, Supervised):
        batches = validation_batches(data)
        for batch in with_progress(batches, len(batches), f"Scoring {source}"):
            task.observe(move_data_to_device(batch, task.device))
        subject.confusion = task.tally.confusion.compute()[0]


def _tell_apart(subjects: list[tuple[str, Subject]]) -> None:
    """Titles name the head and the dim and, where that is not enough, the source."""
    short = [f"{subject.task.hparams['head']}, dim {subject.head.dim}" for _, subject in subjects]
    for (source, subject), title in zip(subjects, short, strict=True):
        folder = Path(source.removesuffix("checkpoints/last.ckpt")).resolve().name
        subject.name = subject.name or (title if short.count(title) == 1 else f"{title} ({folder})")


def _having(name: str, subjects: list[tuple[str, Subject]], trees: list[Any], asked: bool) -> list[Any]:
    """The sources that have this picture. Asking for one that none has is a mistake."""
    lacking = {source: PICTURES[name].lacks(subject) for source, subject in subjects}
    shown = [subject for source, subject in subjects if not lacking[source]] + trees * (name == "tree")
    reasons = [f"{source} has no picture {name!r}: {why}." for source, why in lacking.items() if why]
    if asked and not shown:
        raise InputError("\n".join(reasons) or f"A tree has no picture {name!r}. Give a run.")
    for reason in reasons if asked or shown or name == "history" else ():
        _log.warning(reason)
    return shown

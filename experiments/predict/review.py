"""review.html: one page that shows a folder's answers, and lets someone check and correct them."""

import hashlib
import io
import json
import os
import re
import shlex
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from datamodules.images.checked import NONE_OF_THESE, TABLE
from datamodules.listing import OUTPUT_MARK
from experiments.predict.output import known_as
from experiments.runs.folder import Run
from experiments.runs.score_lines import basis_line
from heads._support.atomic import write
from heads._support.errors import as_utf8
from heads._support.plugins import class_name
from heads.calibration.risk import interval
from lightning_modules.answers.decisions import UNSURE, Answering
from lightning_modules.checkpoints import locate

PAGE, THUMBNAILS = "review.html", "review_files"
SIDE, QUALITY = 512, 80
"""A thumbnail is also the larger view, so that the page needs none of the original files."""
OTHERS = 4
"""How many of the next most probable classes a photo offers."""
ELSEWHERE = "PATH/TO/"
_FOLDERS = re.compile(r"(?<![\w.])(?:[A-Za-z]:)?[/\\](?:[^/\\()]+[/\\])+")


def thumbnail(image: Image.Image) -> bytes:
    """As a JPEG, with none of the file's own tags. It may shrink ``image`` itself."""
    image.thumbnail((SIDE, SIDE), Image.Resampling.BILINEAR, reducing_gap=1.0)
    image.info = {}
    image.save(buffer := io.BytesIO(), "JPEG", quality=QUALITY)
    return buffer.getvalue()


def promise(task: Any, answering: Answering) -> list[str]:
    """How often the answers are right, and what that rests on."""
    if answering.accuracy is None or answering.calibration is None:
        return ["No share of right answers is promised. `horolab predict --accuracy 0.95` promises one."]
    accuracy, samples = answering.accuracy, answering.calibration.samples
    low, high = interval(accuracy, samples)
    return [
        f"Expect {100 * accuracy:g}% of the answers to be right (95% interval: {low:.1%} to {high:.1%}).",
        basis_line(task.calibrated.scores | {"calibration_samples": samples}),
    ]


class Review:
    """Takes each photo of ``source`` as it is answered, and then writes the page into ``folder``."""

    def __init__(self, folder: Path, source: Path, checkpoint: Path, task: Any, answering: Answering) -> None:
        self.folder, self.source, self.task, self.answering = folder, source, task, answering
        self.checkpoint = locate(checkpoint)
        self.photos: list[list[Any]] = []
        self._starts, self._ends = answering.tree.spans().numpy()
        self._in_tree_order = np.asarray(answering.tree.leaf_order())

    def add(self, name: str, picture: bytes, *values: Any) -> None:
        """The photo's key names its thumbnail and its label, and is its place in the random order."""
        with (self.source / name if self.source.is_dir() else self.source).open("rb") as file:
            key = hashlib.file_digest(file, lambda: hashlib.sha256(os.fsencode(name))).hexdigest()[:14]
        if not self.photos:
            write(self.folder / THUMBNAILS / OUTPUT_MARK, "")
        (self.folder / THUMBNAILS / f"{key}.jpg").write_bytes(picture)
        self.photos.append([key, as_utf8(name), *values])

    def chances(self, probabilities: np.ndarray, label: int) -> tuple[list[float], list[list[float]]]:
        """The probabilities along the path to the class ``label``, and the next classes with theirs."""
        running, path = np.r_[0, probabilities[self._in_tree_order].cumsum()], self.answering.tree.path(label)
        along = running[self._ends[path]] - running[self._starts[path]]
        others = [int(other) for other in np.argsort(-probabilities)[: OTHERS + 1] if other != label]
        rounded = [[other, round(float(probabilities[other]), 2)] for other in others[:OTHERS]]
        return along.round(4).tolist(), [pair for pair in rounded if pair[1]]

    def write(self, **more: Any) -> None:
        """``more`` goes to the page's script, as the rest does."""
        run, options = Run.holding(self.checkpoint), self.task.hparams
        model = _shown(run.folder if run and run.checkpoint == self.checkpoint else self.checkpoint)
        photos = _shown(self.source if self.source.is_dir() else self.source.parent)
        table = _shown(self.folder / TABLE)  # Beside the page, each folder's table has a place of its own.
        commands = [["calibrate", model, "--data.root", photos, "--data.labels", table]]
        if run:
            added, home = json.dumps([photos, table], ensure_ascii=False), _shown(run.folder)
            commands += [
                ["fit", "--config", f"{home}/config.yaml", "--data.add+", added, "--run", f"{home}-more"]
            ]
        head = class_name(options["head"])
        about = f"Answered by {model.removeprefix(ELSEWHERE)}: the head {head} on {options.get('backbone')}."
        sentences = [_FOLDERS.sub("", line) for line in (about, *promise(self.task, self.answering))]
        data = {
            "title": as_utf8(self.source.resolve().name),
            "about": list(map(as_utf8, sentences)),
            "accuracy": self.answering.accuracy,
            "commands": [as_utf8(shlex.join(["horolab", *words])) for words in commands],
            "storage": f"horolab:{known_as(self.source)}",
            "names": self.answering.names,
            "parents": self.answering.tree.parents,
            "classes": len(self.answering.tree.classes),
            "words": {"unsure": UNSURE, "none": NONE_OF_THESE, "table": TABLE, "thumbnails": THUMBNAILS},
            "photos": self.photos,
            **more,
        }
        parts = {kind: _asset(f"review.{kind}") for kind in ("css", "js")}
        # Without any "<", no name can end the script that holds it.
        parts["json"] = json.dumps(data, separators=(",", ":")).replace("<", "\\u003c")
        page = re.sub(r'/\* (css|js) \*/|"(json)"', lambda slot: parts[slot[1] or slot[2]], _asset(PAGE))
        write(self.folder / PAGE, page)


def _asset(name: str) -> str:
    return Path(__file__).with_name("page").joinpath(name).read_text("utf-8")


def _shown(path: Path) -> str:
    """From the working folder, or else by its name alone: the page may be passed on."""
    path, here = Path(os.path.abspath(path)), Path.cwd()  # noqa: PTH100 (a link keeps the name that was typed)
    is_near = path.is_relative_to(here) and here != here.parent
    return path.relative_to(here).as_posix() if is_near else ELSEWHERE + path.name

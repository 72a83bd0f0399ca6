"""The stored runs of each release, and what can be observed of one through the public interface."""

import csv
import io
import json
import math
import re
import shutil
from contextlib import redirect_stdout
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import yaml

from horolab import Predictor
from tests.released.first_losses import logged_losses
from tests.released.folders import noise
from tests.running import horolab

HERE = Path(__file__).parent
ACCURACY = 0.7
"""Three samples can promise it."""


@cache
def results(release):
    """What 0.2.0 gave for each run of a release."""
    return json.loads((HERE / release / "results.json").read_bytes())


def printed(*arguments):
    with redirect_stdout(io.StringIO()) as output:
        try:
            status = horolab(*arguments)
        except SystemExit as stop:  # How a parser may end after --help.
            status = stop.code
    assert not status, output.getvalue()
    return output.getvalue()


@dataclass
class Copy:
    """A stored run in the working directory, which also holds its data.

    Attributes:
        command: The options of the `horolab fit` that began it. Its paths are relative.
    """

    folder: Path
    command: list[str]

    @classmethod
    def of(cls, release, name, record):
        folder = shutil.copytree(HERE / release / name, Path(record["folder"]))
        return cls(folder, record["command"].split())

    @property
    def data(self):
        """The options that say where the data lies now."""
        return [word for word in self.command if word.startswith(("--data.root=", "--data.hierarchy="))]

    @property
    def config(self):
        return yaml.safe_load((self.folder / "config.yaml").read_bytes())

    def fit(self):
        return printed("fit", *self.command)

    def scores(self):
        lines = printed("validate", "--ckpt_path", self.folder, *self.data)
        return {name: float(score) for name, score in re.findall(r"^ {0,4}(\w+) +(\d+\.\d+)$", lines, re.M)}

    def validation_samples(self):
        """The names in the predictions of the split; of a built-in sample, only the first."""
        shutil.rmtree(written := self.folder / "predictions", ignore_errors=True)
        options = self.data or ["--trainer.limit_predict_batches=2"]
        printed("predict", "--config", self.folder / "config.yaml", "--ckpt_path", self.folder, *options)
        if self.config["task"] == "pretrain":
            return np.load(written / "embeddings.npz")["files"].tolist()
        if self.config["task"] == "classify":
            return [row["file"] for row in table(written / "predictions.csv")]
        return sorted(file.relative_to(written).as_posix() for file in written.rglob("[!.]*.*"))

    def answers(self, accuracy=None):
        """Names and probabilities for new photos, pixels or points, or an encoder's features."""
        task, photos = self.config["task"], sorted(Path("new").glob("*/*.png"))
        predict = Predictor(
            self.folder, accuracy=accuracy, **{"intensity_scale": 63} if task == "lidar" else {}
        )
        if task == "pretrain":
            return {"numbers": predict(photos[0]).tolist()}
        if task == "classify":
            found = predict(photos)
            return {"names": [one.name for one in found], "numbers": [one.probability for one in found]}
        found = predict(Path("new.bin") if task == "lidar" else photos[0])
        labels = (found.labels if task == "lidar" else found.mask).ravel()
        some = slice(None, None, len(labels) // 7)
        names = [found.names[label] for label in labels[some]]
        return {"names": names, "numbers": found.probability.ravel()[some].tolist()}

    def later_losses(self):
        """Those of an unfinished run's remaining steps, or of training a finished one half as long again."""
        if (self.folder / "metrics.json").exists():
            epochs = math.ceil(1.5 * self.config["trainer"]["max_epochs"])
            longer = [f"--trainer.max_epochs={epochs}", "--trainer.log_every_n_steps=1", "--pictures=false"]
            printed("fit", "--ckpt_path", self.folder, *self.data, *longer, "--run", run := "longer")
        else:
            for log in self.folder.glob("events.*"):
                log.unlink()
            self.fit()
            run = self.folder
        return {str(step): loss for step, loss in list(logged_losses(run).items())[:6]}


def reported(folders):
    """The means in the report of these runs, column by column."""
    printed("report", *folders, "--output", "report")
    rows = table(Path("report", "report.csv"))
    columns = [column for column in rows[0] if column.endswith(" mean")]
    return {column: sorted(float(row[column]) for row in rows if row[column]) for column in columns}


def calibrated_answers(calibration):
    scores = noise("new scores", 12, 4) / 64
    cases = {"0.8": {"accuracy": 0.8}, "0.95": {"accuracy": 0.95}}
    cases["0.9 among animals"] = {"accuracy": 0.9, "among": ["animal"]}
    found = {name: calibration.answer(scores, **options) for name, options in cases.items()}
    return {
        name: {"nodes": answers.node.tolist(), "numbers": answers.probability.tolist()}
        for name, answers in found.items()
    }


def table(file):
    return list(csv.DictReader(file.read_text("utf-8").splitlines()))

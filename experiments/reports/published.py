"""The papers' figures, for rows that used a paper's dataset and recipe."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from experiments.config.options import Config
from experiments.config.recipes import read
from experiments.reports.rows import CONTENTS, Row
from experiments.runs.identity import experiment
from experiments.runs.planning import Planner

_FREE = (
    *("task", "seed_everything", CONTENTS, "data.root", "data.hierarchy", "data.val_fraction"),
    *("trainer.precision", "trainer.check_val_every_n_epoch"),
)
"""Options in which a run may differ from the paper's recipe."""


@dataclass(frozen=True)
class Figure:
    """``text`` is in the unit of our tables, and ``source`` says where the paper has it."""

    text: str
    source: str


def published(row: Row, planner: Planner) -> dict[str, Figure]:
    """By the name of the score. The dataset is known by its layout, its classes and its size."""
    found = {}
    for table, options, score, text in _figures():
        dataset = _catalogue()["datasets"][table["dataset"]]
        is_candidate = (
            row["data.root"] is not None
            and row["data.dataset"] == table["dataset"]
            and all(row[key] == options[key] for key in ("model.head", "model.dim"))
            and all(dataset.items() <= result.data.items() for result in row.results)
        )
        if is_candidate and _fixed(row.options) == _recipe(table, options, row, planner):
            found[score] = Figure(text, table["source"])
    return found


def _recipe(table: dict[str, Any], options: Config, row: Row, planner: Planner) -> Config:
    data = {"data.root": row["data.root"], "data.dataset": table["dataset"]}
    config = planner.config(table["recipe"], data | table.get("options", {}) | options)
    return _fixed(experiment(config, planner.defaults(config["task"])))


def _fixed(options: Config) -> Config:
    return {key: value for key, value in options.items() if key not in _FREE}


def _figures() -> Iterator[tuple[dict[str, Any], Config, str, str]]:
    methods = _catalogue()["methods"]
    for table in _catalogue()["tables"]:
        for method, texts in table["rows"].items():
            score = table["score"][method] if isinstance(table["score"], dict) else table["score"]
            for dim, text in zip(table["dims"], texts, strict=True):
                if text is not None:
                    yield table, methods[method] | {"model.dim": dim}, score, str(text)


@cache
def _catalogue() -> Config:
    return read(Path(__file__).with_name("published.yaml"))

"""The papers' figures, for rows that used a paper's dataset and recipe."""

from functools import cache
from itertools import product
from pathlib import Path

from experiments.config.options import Config
from experiments.config.recipes import read
from experiments.reports.rows import CONTENTS, Row
from experiments.runs.identity import experiment
from experiments.runs.planning import Planner

_FREE = {"task", "seed_everything", CONTENTS, "data.root", "data.hierarchy", "data.val_fraction"}
_FREE |= {"trainer.precision", "trainer.check_val_every_n_epoch"}
"""Options in which a run may differ from the paper's recipe."""


def published(row: Row, planner: Planner) -> dict[str, tuple[str, str]]:
    """For each score, the figure in our tables' unit and where the paper has it.

    The dataset is known by its layout, its classes and its size.
    """
    papers, found, dim = _papers(), {}, row["model.dim"]
    data = {option: row[option] for option in ("data.root", "data.dataset")}
    for table, (method, options) in product(papers["tables"], papers["methods"].items()):
        text = dict(zip(table["dims"], table["rows"].get(method, ()), strict=False)).get(dim)
        is_alike = (row["model.head"], row["data.dataset"]) == (options["model.head"], table["dataset"])
        is_whole = all(papers["datasets"][table["dataset"]].items() <= r.data.items() for r in row.results)
        if text and is_alike and is_whole and row["data.root"]:
            config = planner.config(
                table["recipe"], data | table.get("options", {}) | options | {"model.dim": dim}
            )
            if _fixed(row.options) == _fixed(experiment(config, planner.defaults(config["task"]))):
                score = table["score"][method] if isinstance(table["score"], dict) else table["score"]
                found[score] = str(text), table["source"]
    return found


def _fixed(options: Config) -> Config:
    return {key: value for key, value in options.items() if key not in _FREE}


@cache
def _papers() -> Config:
    return read(Path(__file__).with_name("published.yaml"))

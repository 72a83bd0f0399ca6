"""The rows of one task on one dataset: what tells them apart, and how they compare."""

from collections.abc import Iterator, Sequence
from functools import cache
from itertools import product
from pathlib import Path
from typing import Any

from experiments.config.options import Config
from experiments.config.recipes import read
from experiments.reports.differences import LEVEL, difference
from experiments.reports.rows import CONTENTS, INIT, RATES, Row
from experiments.reports.wording import TASKS, head_names, without_folders, words
from experiments.runs.identity import experiment
from experiments.runs.planning import Planner
from lightning_modules.metrics import LOWER_IS_BETTER, MAIN_SCORES

HEAD, DIM = "model.head", "model.dim"
_OF_THE_HEAD = (HEAD, *RATES)
"""Its options and the rates count as part of a head."""
CUT = "†"
_CURVED = ("horosphere", "horosphere_scaled")
"""The heads that differ from a linear one in nothing but their geometry, and can start from the tree."""
_GUIDED = "metric_guided"
"""Flat, with prototypes that follow the tree: what it gains as well is not due to the curvature."""
_FREE = {"task", "seed_everything", CONTENTS, "data.root", "data.hierarchy", "data.val_fraction"}
_FREE |= {"trainer.precision", "trainer.check_val_every_n_epoch"}
"""Options in which a run may differ from the paper's recipe."""


class Section:
    """One table. ``asked`` are the scores to show, by default the task's usual ones and every probe's.

    Attributes:
        varying: The head, the dim and each option in which rows differ, with its shortest unambiguous name.
        scores: Those that are shown. The first is plotted.
        differences: Each row's from its baseline, in the first score and in the specificity: heads of
            equal top-1 can differ in how often they decline.
        published: Each row's figures in the papers, if it used their dataset, tree and recipe.
        names: What the tables call each head.
        lines: The rows by a label and then by their dim.
    """

    def __init__(self, rows: list[Row], asked: Sequence[str], baseline: str | None, planner: Planner) -> None:
        self.baseline, self.varying = baseline, _varying(rows)
        self.rows = sorted(rows, key=self._place)
        self.available = list(dict.fromkeys(s for row in self.rows for r in row.results for s in r.scores))
        probes = [name for name in self.available if "/" in name or name.partition(" ")[0] == "knn"]
        usual = [*MAIN_SCORES, "accuracy", "ahc", "specificity", *probes]
        self.scores = [name for name in asked or usual if name in self.available]
        self.differences = {
            score: [difference(row, self._baseline_of(row), score) for row in self.rows]
            for score in self.scores
            if score in (self.scores[0], "specificity")
        }
        self.is_ranked = len(rows) > 1 and "specificity" in self.differences
        self.published = [_published(row, planner) for row in self.rows]
        heads = [row.text(HEAD) for row in rows]
        self.names = dict(zip(heads, head_names(heads), strict=True))
        self.lines = self._lines() if self.scores else {}
        self.dims = sorted({dim for line in self.lines.values() for dim in line})

    def title(self, for_paper: bool = False) -> str:
        row = self.rows[0]
        task, data, tree, holdout = row["task"], row["data.root"], row["data.hierarchy"], row["data.holdout"]
        if for_paper:
            task, data = TASKS.get(task, Path(task).name), data and Path(data).name
        parts = [
            f"{task} on {'the built-in sample (not a benchmark)' if data is None else data}",
            tree and f"tree {Path(tree).name}",
            row[CONTENTS],
            holdout and f"scored on a held-out {holdout:.0%} of the training split",
        ]
        return ", ".join(filter(None, parts))

    def ranks(self, score: str) -> list[int | None]:
        """Each row's place by its mean, from 1, if it has the score. Equal means share a place."""
        sign = -1 if score in LOWER_IS_BETTER else 1
        means = [row.statistics(score)[0] for row in self.rows]
        known = [sign * mean for mean in means if mean is not None]
        return [None if mean is None else 1 + sum(other > sign * mean for other in known) for mean in means]

    def notes(self, for_paper: bool = False) -> Iterator[str]:
        """What stands under the table."""
        found = [d for column in self.differences.values() for d in column if d]
        yield "Scores are the mean ± the standard deviation over seeds."
        yield from self.cut_note()
        if for_paper and found:
            yield f"Differences are from the {self.names[str(self.baseline)]} head."
        if self.is_ranked:
            yield (
                "Specificity is that of answers which are right 95% of the time: 1 if each is a class, 0 if "
                "each is unsure." + " A rank goes by the mean, however close." * (not for_paper)
            )
        if paired := [d.over_images for d in found if d.margin is not None]:
            over = "seeds and scored images" if any(paired) else "seeds alone, not the scored samples"
            over += " (for top-1; otherwise over seeds alone)" * (any(paired) and not all(paired))
            yield (
                f"In brackets: the {LEVEL:.0%} interval of the difference, over {over}. A difference is "
                "within noise when its interval holds zero. Of 20 intervals, one may miss by chance."
            )
        cited = {figures[score][1] for figures in self.published for score in self.scores if score in figures}
        yield from (f"Published, not measured here: {source}." for source in sorted(cited))
        if self.scores and not for_paper:
            yield from self._effects(self.scores[0])

    def cut_note(self) -> Iterator[str]:
        if any(row.was_cut for row in self.rows):
            yield f"{CUT} Still improving on held-out samples when a run reached its limit of steps."

    def _lines(self) -> dict[str, dict[int, Row]]:
        """Rates that were tuned for each dim do not break a line, nor do options that a head always has."""
        rows = [row for row in self.rows if row[DIM] and row.values(self.scores[0])]
        are_tuned = len({row.apart_from(*RATES) for row in rows}) == len(rows)
        options = [key for key in self.varying if key not in (HEAD, DIM, *(RATES if are_tuned else ()))]
        texts = {key: without_folders([row.text(key) for row in rows]) for key in options}
        lines: dict[str, dict[int, Row]] = {}
        for place, row in enumerate(rows):
            alike = [other for other in rows if other[HEAD] == row[HEAD]]
            marks = [
                f"{self.varying[key]}={texts[key][place]}"
                for key in options
                if row.text(key) and not (key.startswith(HEAD) and len({r.text(key) for r in alike}) == 1)
            ]
            lines.setdefault(", ".join([self.names[row.text(HEAD)], *marks]), {})[row[DIM]] = row
        return lines

    def _effects(self, score: str) -> Iterator[str]:
        """What the tree adds to the baseline, and the curvature to the best flat row with the tree."""
        ranks = self.ranks(score)
        ranked = [self.rows[n] for _, n in sorted((rank, n) for n, rank in enumerate(ranks) if rank)]
        for control, tree in zip(self.rows, self.differences[score], strict=True):
            if tree and (control[HEAD], control[INIT]) == (self.baseline, "smart"):
                where, name, head = f"at dim {control.text(DIM)}", words(score), self.baseline
                yield f"The tree {where}: starting {head} from it gives {tree} in {name}, {tree.verdict}."
                alike = _alike(ranked, control, *_OF_THE_HEAD)
                best = next((r for r in alike if r[HEAD] in _CURVED and r[INIT] in (None, "smart")), None)
                flat = next(row for row in alike if row is control or row[HEAD] == _GUIDED)
                if best and (added := difference(best, flat, score)):
                    yield (
                        f"The curvature {where}: the best horospherical row ({best[HEAD]}) adds {added} in "
                        f"{name} to the best flat row that knows the tree ({flat[HEAD]}), {added.verdict}."
                    )

    def _baseline_of(self, row: Row) -> Row | None:
        """The baseline's row that differs from ``row`` only in the head, by preference with no ``init``."""
        alike = _alike([other for other in self.rows if other[HEAD] == self.baseline], row, *_OF_THE_HEAD)
        alike = [other for other in alike if other[INIT] is None] or alike
        alike = _alike(alike, row, HEAD) if len(alike) > 1 else alike
        return alike[0] if len(alike) == 1 else None

    def _place(self, row: Row) -> Any:
        return _order(row[DIM]), row[HEAD] != self.baseline, [_order(row[option]) for option in self.varying]


def _published(row: Row, planner: Planner) -> dict[str, tuple[str, str]]:
    """For each score, the figure and its source. A dataset is known by its layout, size, classes and tree."""
    papers, found, dim = _papers(), {}, row[DIM]
    data = {option: row[option] for option in ("data.root", "data.dataset")}
    for table, (method, options) in product(papers["tables"], papers["methods"].items()):
        text = dict(zip(table["dims"], table["rows"].get(method, ()), strict=False)).get(dim)
        is_alike = (row[HEAD], row["data.dataset"]) == (options[HEAD], table["dataset"])
        is_whole = all(papers["datasets"][table["dataset"]].items() <= r.data.items() for r in row.results)
        if text and is_alike and is_whole and row["data.root"]:
            config = planner.config(table["recipe"], data | table.get("options", {}) | options | {DIM: dim})
            if _fixed(row.options) == _fixed(experiment(config, planner.defaults(config["task"]))):
                score = table["score"][method] if isinstance(table["score"], dict) else table["score"]
                found[score] = str(text), table["source"]
    return found


def _fixed(options: Config) -> Config:
    return {key: value for key, value in options.items() if key not in _FREE}


@cache
def _papers() -> Config:
    return read(Path(__file__).with_name("published.yaml"))


def _varying(rows: list[Row]) -> dict[str, str]:
    keys = {key for row in rows for key in row.options}
    differing = [key for key in sorted(keys) if len({row.text(key) for row in rows}) > 1]
    tuned = keys & {"model.optimizer.lr_scale"}  # Wanted even where every head chose the same.
    ends = {option: option.rpartition(".")[2] for option in (HEAD, DIM, *differing, *tuned)}
    return {option: end if list(ends.values()).count(end) == 1 else option for option, end in ends.items()}


def _alike(rows: list[Row], row: Row, *but: str) -> list[Row]:
    return [other for other in rows if other.apart_from(*but) == row.apart_from(*but)]


def _order(value: Any) -> tuple[int, float, str]:
    return (1, value, "") if isinstance(value, int | float) else (0 if value is None else 2, 0, str(value))

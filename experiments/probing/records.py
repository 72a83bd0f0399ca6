"""A probe's scores as a table for a person, and as a file beside the checkpoint."""

import hashlib
import json
import logging
import re
import textwrap
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from tabulate import tabulate

from experiments.probing.data import ProbeData
from experiments.probing.protocols import Probing, Scores
from experiments.probing.settings import Settings
from experiments.runs.folder import Run
from experiments.runs.identity import folder_name, placed
from experiments.runs.record import first_places
from heads._support.atomic import write
from heads._support.documents import parse_json, read_bytes

FOLDER = "probes"
_PROBE_COLUMNS = {
    "labels": ("labels", "{:,.0f}"),
    "top1": ("top-1 %", "{:.2%}"),
    "top1_std": ("", "± {:.2%}"),
    "ahc": ("AHC", "{:.2f}"),
    "lr": ("lr", "{:.3g}"),
}
_GEOMETRY_COLUMNS = {
    "metric": ("metric", "{}"),
    "delta": ("relative δ", "{:.3f}"),
    "tree_correlation": ("r with tree", "{:.2f}"),
    "mistakes_of": ("mistakes of", "{}"),
    "radius_auroc": ("radius AUROC", "{:.2f}"),
    "probability_auroc": ("probability AUROC", "{:.2f}"),
    "clipped_share": ("clipped %", "{:.0%}"),
}


def show_and_save(probing: Probing) -> None:
    data = probing.data
    kept = "target encoder" if probing.task.name == "pretrain" else "backbone"
    encoder = "an untrained encoder like that of" if probing.settings.untrained else f"the {kept} of"
    if data.sample_notice:
        print(data.sample_notice)
    print(f"Probing {encoder} {probing.checkpoint} on {data.root or 'the built-in sample'}.", flush=True)
    scores = probing.scores()
    print(format_table(scores), flush=True)
    print(f"The scores are in {save(probing, scores)}")
    if data.sample_notice:
        print(data.sample_notice)


def format_table(scores: Scores) -> str:
    """The probes' accuracies and, below them, the measures of geometry."""
    probes = {name: score for name, score in scores.items() if "top1" in score}
    spaces = {name: score for name, score in scores.items() if name not in probes}
    tables = [_table("probe", probes, _PROBE_COLUMNS), _table("space", spaces, _GEOMETRY_COLUMNS)]
    return textwrap.indent("\n\n".join(filter(None, tables)), "  ")


def _table(title: str, scores: Scores, formats: dict[str, tuple[str, str]]) -> str:
    columns = [[title, *scores]]
    for key, (header, form) in formats.items():
        cells = ["" if s.get(key) is None else form.format(s[key]).removesuffix("%") for s in scores.values()]
        columns += [[header, *cells]] if any(cells) else []
    sides = ["left", *["right"] * (len(columns) - 1)]
    table = tabulate(zip(*columns, strict=True), tablefmt="plain", disable_numparse=True, colalign=sides)
    return table if scores else ""


def figures(scores: Scores) -> dict[str, float]:
    """What a report shows: each probe's top-1, and each measure of geometry, as ``geometry/head/delta``."""
    found: dict[str, float] = {}
    for name, score in scores.items():
        measures = {f"{name}/{key}": value for key, value in score.items() if isinstance(value, float)}
        found |= {name: score["top1"]} if "top1" in score else measures
    return found


def save(probing: Probing, scores: Scores) -> Path:
    """Write the scores and their settings. The name holds a digest of both, so no other result is lost."""
    run, settings = probing.run, probing.settings
    record = {
        "checkpoint": str(probing.checkpoint.resolve()),
        "encoder": probing.encoder.identity,
        "precision": probing.encoder.precision,
        "sample_notice": probing.data.sample_notice,
        "final_weights": bool(run and run.finished and probing.checkpoint.name == run.checkpoint.name),
        "settings": _completed(asdict(settings), probing.saved_data),
        "scores": scores,
    }
    text = json.dumps(record, indent=2) + "\n"
    data = probing.data.root.name if probing.data.root else "sample"
    words = [data, *["untrained"] * settings.untrained, _digest(text.encode())]
    folder = (run.folder if run else probing.checkpoint.parent) / FOLDER
    file = folder / f"{folder_name(words)}.json"
    write(file, text)
    return file


def saved_probes(run: Run) -> list[dict[str, Any]]:
    """What ``save`` wrote for the run's final weights."""
    records = []
    for file in sorted((run.folder / FOLDER).glob("*.json")):
        contents, named = read_bytes(file), re.search(r"-([0-9a-f]{8})$", file.stem)
        if named and named[1] != _digest(contents.replace(b"\r\n", b"\n")):
            logging.getLogger("horolab").warning(f"{file} is damaged, and is left out. Probe the run again.")
        else:
            records.append(parse_json(contents, file))
    return [record for record in records if record.get("final_weights", True)]


def has_probed(run: Run, settings: Settings) -> bool:
    configs = run.config(), placed(run.config(), first_places(run))  # Its data may have moved since.
    return any(
        _completed(record["settings"], config["data"]) == _completed(asdict(settings), config["data"])
        for record in saved_probes(run)
        for config in configs
    )


def _completed(settings: dict[str, Any], saved_data: dict[str, Any]) -> dict[str, Any]:
    """With the defaults and the run's options in the gaps, and without what cannot change a score."""
    data = replace(ProbeData(**settings["data"]).completed(saved_data), eval_batch_size=None, workers=None)
    return asdict(Settings()) | settings | {"data": asdict(data)}


def _digest(contents: bytes) -> str:
    return hashlib.sha256(contents).hexdigest()[:8]

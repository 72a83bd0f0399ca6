"""A run's record of its data, which tells whether a dataset is the one that it began on, wherever it lies."""

import gzip
import hashlib
import json
import logging
import zlib
from collections import defaultdict
from collections.abc import Iterator, Sized
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, cast

from datamodules import DataModule, PretrainingData
from datamodules.inventory import Item
from experiments.backups import stored_in, write_with_backup
from experiments.config.options import Config
from experiments.runs.folder import Run
from experiments.runs.identity import places
from heads import Hierarchy
from heads._support.errors import InputError, some
from lightning_modules import migrate

_CHANGES = {"label": "relabelled", "split": "in another split", "digest": "changed", "size": "changed"}


@dataclass(frozen=True)
class Record:
    """The contents of samples.jsonl.gz: a line about the whole, and a line for each sample.

    Attributes:
        places: Where the data lay when the run began.
        group_by: What made the groups.
        items: A field that is None is unknown, and agrees with any value.
    """

    places: Config
    group_by: str | None
    items: list[Item]

    @classmethod
    def of(cls, data: DataModule, config: Config) -> "Record":
        # A built-in sample cannot change, so only its groups are worth the time.
        items = [] if data.sample_notice and not data.group_by else list(data.inventory())
        return cls(places(config), data.group_by, items)

    @classmethod
    def read(cls, run: Run) -> "Record":
        """An empty one if the run has none."""
        lines = stored_in(run.folder, run.samples_file.name, list) or []
        try:
            whole, *rows = migrate.samples(lines, run.samples_file, partial(_beside, run))
            return cls(whole["places"], whole["group_by"], list(map(Item._make, rows)))
        except (ValueError, TypeError, LookupError):
            logging.getLogger("horolab").warning(f"{run.samples_file} is damaged, and is left out.")
            return cls({}, None, [])

    def write(self, run: Run) -> None:
        whole = {"format": migrate.FORMAT_VERSION, "places": self.places, "group_by": self.group_by}
        lines = "".join(f"{json.dumps(line)}\n" for line in [whole | {"columns": Item._fields}, *self.items])
        write_with_backup(run.samples_file, gzip.compress(lines.encode(), compresslevel=1, mtime=0))

    def groups(self) -> dict[str, str]:
        return {item.file: item.group for item in self.items if item.group}


def first_places(run: Run) -> Config:
    """The ``places`` of the run's record, without reading its samples."""
    with suppress(OSError, EOFError, zlib.error, ValueError, TypeError, LookupError):
        with gzip.open(run.samples_file) as lines:
            first = [json.loads(lines.readline())]
        return migrate.samples(first, run.samples_file, partial(_beside, run))[0]["places"]
    return Record.read(run).places


def describe_data(data: DataModule) -> dict[str, Any]:
    """What environment.json says of a dataset: its size, and a digest of its classes and tree."""
    labels = json.dumps(
        [data.classes, None if isinstance(data, PretrainingData) else data.tree], sort_keys=True
    )
    count = None
    if data.final_share and not data.awaits_groups:  # Its training split differs from stage to stage.
        count = sum(item.split in ("train", "calibration") for item in data.inventory())
    elif not data.awaits_groups:
        count = len(cast(Sized, data.split("train")))
    return {
        "classes": len(data.classes),
        "training_samples": count,
        "labels_digest": hashlib.sha256(labels.encode()).hexdigest()[:16],
        "tree_shape": data.tree and tree_shape(Hierarchy.from_dict(data.tree)),
    }


def tree_shape(tree: Hierarchy) -> str:
    """Equal for trees whose groups hold the same classes, whatever their names and order in a file."""
    below = defaultdict(list)
    for leaf in range(len(tree.classes)):
        for node in tree.path(leaf):
            below[node].append(leaf)
    return hashlib.sha256(repr(sorted(below.values())).encode()).hexdigest()[:16]


def described_data(run: Run) -> dict[str, Any]:
    """That description at the run's latest start, if it is known."""
    match run.starts():
        case [*_, {"data": {"classes": _, "training_samples": _, "labels_digest": _} as data}]:
            return data
    return {}


def data_changes(run: Run, data: DataModule) -> list[str]:
    """A line for each way in which ``data`` is not what the run began on."""
    lines = [] if data.sample_notice else list(changed_samples(Record.read(run).items, data))
    if then := described_data(run):
        now = describe_data(data)
        if then["labels_digest"] != now["labels_digest"]:
            lines.append(
                f"its {now['classes']} classes or their tree are not those of {run.environment_file}"
            )
        if now["training_samples"] not in (None, then["training_samples"]):
            counts = f"{then['training_samples']:,} training samples then, {now['training_samples']:,} now"
            lines.append(counts + f", by {run.environment_file}" * (not lines))
    return [f"  {line}" for line in lines]


def began_on(run: Run, data: DataModule) -> bool:
    """Whether the run's record shows that it began on this very data."""
    return run.begun and bool(Record.read(run).items) and not data_changes(run, data)


def refuse_other_data(run: Run, data: DataModule) -> None:
    if run.begun and (changes := data_changes(run, data)):
        remedy = (
            "Put it back as it was, or choose another RUN (--run; for a sweep, --folder) to train anew.\n"
            f"CKPT={run.folder} (--model.init_from) starts a new run from this one's backbone."
        )
        raise InputError("\n".join([f"The data has changed since {run.folder} began:", *changes, remedy]))


def name_conflicts(items: list[Item]) -> None:
    """Warn of files that have the same contents and different labels."""
    copies = defaultdict[str, dict[str, str]](dict)
    for item in items:
        if item.digest and item.label:
            copies[item.digest].setdefault(item.label, item.file)
    if conflicts := [" = ".join(files.values()) for files in copies.values() if len(files) > 1]:
        logging.getLogger("horolab").warning(
            f"These are the same file with different labels, of which one must be wrong: {some(conflicts)}."
        )


def _beside(run: Run, name: str) -> Any:
    is_config = name == run.config_file.name and run.config_file.is_file()
    return run.trained_config() if is_config else stored_in(run.folder, name)


def changed_samples(recorded: list[Item], data: DataModule) -> Iterator[str]:
    then, now = (
        {item.file: item for item in items} for items in (recorded, data.inventory() if recorded else ())
    )
    changes = {"added": [f for f in now if f not in then], "removed": [f for f in then if f not in now]}
    for file in (file for file in now if then.get(file, now[file]) != now[file]):
        for field, change in _CHANGES.items():
            is_known = getattr(then[file], field) is not None and not (
                field == "split" and data.awaits_groups
            )
            values = {getattr(then[file], field), getattr(now[file], field)}
            if is_known and len(values) > 1 and (field, values) != ("split", {"train", "calibration"}):
                changes.setdefault(change, []).append(file)
    return (f"{change}: {some(dict.fromkeys(files))}" for change, files in changes.items() if files)

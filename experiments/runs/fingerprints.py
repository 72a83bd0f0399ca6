"""Whether a dataset is still the one that a run began on, wherever it lies."""

import gzip
import hashlib
import io
import json
import zlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from datamodules import DataModule
from datamodules.base import Item
from experiments.config.recipes import Config
from experiments.runs.environment import describe_data
from experiments.runs.folder import Run
from heads._support.atomic import write
from heads._support.errors import InputError, some


@dataclass(frozen=True)
class Fingerprint:
    """A ``digest`` of a dataset's inventory, classes and tree, and the inventory as compressed JSON lines."""

    digest: str
    listing: bytes

    @classmethod
    def of(cls, data: DataModule) -> "Fingerprint | None":
        """None for the built-in samples, and for a DataModule that lists nothing."""
        items = () if data.sample_notice else data.inventory()
        if not (lines := b"".join(json.dumps(item).encode() + b"\n" for item in items)):
            return None
        digest = hashlib.sha256(lines)
        digest.update(json.dumps([data.classes, data.tree], sort_keys=True).encode())
        return cls(digest.hexdigest()[:32], gzip.compress(lines, compresslevel=1, mtime=0))


def record(run: Run, config: Config, fingerprint: Fingerprint | None) -> None:
    if fingerprint:
        write(run.samples_file, fingerprint.listing)
    run.record_data(config, fingerprint.digest if fingerprint else None)


def refuse_other_data(run: Run, data: DataModule, now: Fingerprint | None) -> None:
    if run.begun and (changes := data_changes(run, data, now)):
        remedy = (
            "Put it back as it was, or choose another RUN (--run; for a sweep, --folder) to train anew.\n"
            f"CKPT={run.folder} (--model.init_from) starts a new run from this one's backbone."
        )
        raise InputError("\n".join([f"The data has changed since {run.folder} began:", *changes, remedy]))


def data_changes(run: Run, data: DataModule, now: Fingerprint | None) -> list[str]:
    """A line for each way in which ``data`` differs. Early releases recorded only its size, or nothing."""
    if now and now.digest == run.fingerprint:
        return []
    lines: list[str] = []
    if run.fingerprint:
        with suppress(OSError, EOFError, zlib.error, ValueError, TypeError):  # The digest says enough.
            lines += _named(_items(run.samples_file.read_bytes()), _items(now.listing) if now else {})
        lines = lines or [f"its files, classes, tree or splits are not those of {run.data_file}"]
    with suppress(InputError):  # Images that the saved clusters do not cover cannot be split.
        if (then := run.recorded_data()) and then != (size := describe_data(data)):
            lines.append(
                f"{then['classes']} classes and {then['training_samples']:,} training samples then, "
                f"{size['classes']} and {size['training_samples']:,} now"
                + ", with other names or another tree" * (then["labels_digest"] != size["labels_digest"])
                + ("" if lines else f", by {run.environment_file}")
            )
    return [f"  {line}" for line in lines]


def _items(listing: bytes) -> dict[str, Item]:
    with gzip.open(io.BytesIO(listing)) as lines:
        return {item.name: item for item in map(Item._make, map(json.loads, lines))}


def _named(then: dict[str, Item], now: dict[str, Item]) -> Iterator[str]:
    pairs = [(then[name], item) for name, item in now.items() if then.get(name, item) != item]
    for change, names in {
        "added": [name for name in now if name not in then],
        "removed": [name for name in then if name not in now],
        "relabelled": [new.name for old, new in pairs if old.label != new.label],
        "changed": [new.name for old, new in pairs if _holds_other_bytes(old, new)],
        "in another split": [new.name for old, new in pairs if old.split != new.split],
    }.items():
        if names:
            yield f"{change}: {some(names)}"


def _holds_other_bytes(old: Item, new: Item) -> bool:
    return old.size != new.size or bool(old.contents and new.contents and old.contents != new.contents)

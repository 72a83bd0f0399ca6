"""Labels in JSON, or spread over two tables, as the text of one table with a row per image."""

import csv
import io
import json
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from heads._support.documents import parse_json
from heads._support.errors import InputError

JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
MAX_VALUES = 30_000_000
AS_CSV = "Save the labels as labels.csv, with the header `file,label` and rows such as `0001.jpg,owl`."
Records = list[dict[str, Any]]


def read_records(text: str, path: Path) -> Records:
    """COCO's images with their categories, a list or lines of records, or a map from files to labels."""
    lines = [line.strip() for line in text.split("\n")]
    if all(line[0] + line[-1] == "{}" for line in lines if line) and sum(map(bool, lines)) > 1:
        text = "[" + "\n".join(line and f"{line}," for line in lines).rstrip(",\n") + "]"
    content = parse_json(text, path, MAX_VALUES)
    try:
        if isinstance(content, dict) and {"images", "annotations"} <= content.keys():
            return _coco(content)
        if isinstance(content, dict) and all(
            isinstance(value, str | int | None) for value in content.values()
        ):
            return [{"file": file, "label": label} for file, label in content.items()]
        if isinstance(content, dict):  # Such as COCO's test images, which have no annotations.
            content = content.get("images") or max(
                (v for v in content.values() if isinstance(v, list)), key=len
            )
        return list(map(_flat, content))
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        found = f": {error} is not found" if isinstance(error, KeyError) else ""
        raise InputError(
            f"{path} is neither COCO's images, annotations and categories, nor a list of records{found}.\n"
            + AS_CSV
        ) from None


def joined(left: Records, right: Records, key: str) -> Records:
    """Each of ``left``, once with each of ``right`` that has its ``key``, or else alone."""
    by_key = defaultdict(list)
    for record in right:
        by_key[record.get(key)].append(record)
    return [own | (other | own) for own in left for other in by_key.get(own.get(key) or object(), [{}])]


def as_text(records: Records) -> str:
    """A table with a column for each key. Lists stay JSON."""
    text, titles = io.StringIO(), list(dict.fromkeys(key for record in records for key in record))
    writer = csv.writer(text, delimiter="\t", lineterminator="\n")
    writer.writerow(titles)
    writer.writerows(_cells(map(record.get, titles)) for record in records)
    return text.getvalue()


def _cells(values: Iterable[Any]) -> list[str]:
    cells = (json.dumps(v) if isinstance(v, list | dict) else "" if v is None else str(v) for v in values)
    # Outlines and captions can be longer than the csv module reads, and are no labels.
    return [" ".join(cell[:10_000].splitlines()).replace("\t", " ") for cell in cells]


def _coco(content: dict[str, Any]) -> Records:
    names = {str(category["id"]): category["name"] for category in content["categories"]}
    labels = [
        {"id": str(note["image_id"]), "label": names[str(note["category_id"])]}
        for note in content["annotations"]
    ]
    # Ids and addresses may look like the names of files too.
    dropped = ("id", "label", "coco_url", "flickr_url")
    images = [
        {key: value for key, value in _flat(image).items() if key not in dropped} | {"id": str(image["id"])}
        for image in content["images"]
    ]
    return [{"label": None} | record | {"id": None} for record in joined(images, labels, "id")]


def _flat(record: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """``{"data": {"image": 1}}`` as ``{"data.image": 1}``. A label stays whole."""
    flat: dict[str, Any] = {}
    for key, value in record.items():
        nests = isinstance(value, dict) and key not in ("label", "choice")
        flat |= _flat(value, f"{prefix}{key}.") if nests else {prefix + key: value}
    return flat

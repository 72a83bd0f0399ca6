"""What a calibration's answers are like, as the keys of a run's scores."""

import re
from collections.abc import Mapping
from typing import Any

HEADLINE = 0.95
"""The accuracy of the scores ``specificity``, ``answers_per_class`` and ``worst_classes``."""
WORST_CLASSES = 5
_AT = re.compile(r"(right\w*|unsure|class|level\d+|specificity|flat_specificity)_at_(\d+)")
_NOTES = re.compile(r"calibrat\w+|cross_validated|answers_per_class|(worst|missing)_classes|most_confused")


def flattened(figures: Mapping[str, Any]) -> dict[str, Any]:
    """Those of ``evaluate`` with one number under each key, such as ``unsure_at_95``."""
    scores = dict(figures)
    answers = scores.pop("answers")
    if headline := answers.get(HEADLINE):
        counts, right = headline["per_class"], headline["right_per_class"]
        totals = {name: sum(found.values()) for name, found in counts.items()}
        worst = [name for name in worst_first(counts) if counts[name]["named"] < totals[name]][:WORST_CLASSES]
        scores["specificity"], scores["answers_per_class"] = headline["specificity"], counts
        scores["worst_classes"] = [
            {"class": name, "right": right[name], "count": totals[name], **counts[name]} for name in worst
        ]
    for accuracy, found in answers.items():
        for name, value in (found | found["levels"]).items():
            if not isinstance(value, dict):
                scores[f"{name}_at_{100 * accuracy:.0f}"] = value
    return scores


def worst_first(counts: Mapping[str, Mapping[str, int]]) -> list[str]:
    """The classes by their share of named answers less that of wrong ones. To be unsure earns nothing."""
    return sorted(
        counts, key=lambda name: (counts[name]["named"] - counts[name]["wrong"]) / sum(counts[name].values())
    )


def figures_by_accuracy(scores: Mapping[str, Any]) -> dict[float, dict[str, Any]]:
    """A run's scores such as ``unsure_at_95`` as ``{0.95: {"unsure": ...}}``."""
    figures: dict[float, dict[str, Any]] = {}
    for name, value in scores.items():
        if found := _AT.fullmatch(name):
            figures.setdefault(int(found[2]) / 100, {})[found[1]] = value
    return figures


def levels_in(figures: Mapping[float, Mapping[str, Any]]) -> dict[str, str]:
    """The shares of answers in ``figures_by_accuracy``, from the classes to the root, with their titles."""
    groups = [name for name in next(iter(figures.values())) if name.startswith("level")]
    return {"class": "class", **{name: f"level {name[5:]}" for name in groups}, "unsure": "(unsure)"}


def is_about_answers(name: str) -> bool:
    """Whether this key of a run's scores describes its calibration, other than as a headline figure."""
    return bool(_NOTES.fullmatch(name) or _AT.fullmatch(name))

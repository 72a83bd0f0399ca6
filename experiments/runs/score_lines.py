"""Scores as a few lines for a person."""

import textwrap
from collections.abc import Iterable
from typing import Any

from tabulate import tabulate

from heads._support.errors import some
from heads.calibration import ACCURACIES, samples_needed
from heads.calibration.evaluation import KINDS, samples_to_cross_validate
from lightning_modules.answers.figures import (
    HEADLINE,
    figures_by_accuracy,
    is_about_answers,
    levels_in,
    worst_first,
)
from lightning_modules.metrics import CURVE, STILL_IMPROVING

HELD_OUT = "The scores come from samples that were held out until the last stage of training."
MOST_CLASSES, SOME_CLASSES = 20, 8
"""With more than the most, only some classes are shown."""


def format_scores(scores: dict[str, Any]) -> str:
    """One line a score, and then what a calibrated model's answers are like."""
    plain = {name: value for name, value in scores.items() if not is_about_answers(name)}
    curve, is_unfinished = plain.pop(CURVE, None), plain.pop(STILL_IMPROVING, False)
    width = max(map(len, plain), default=0) + 2
    lines = []
    for name, value in sorted(plain.items(), key=lambda item: isinstance(item[1], dict)):
        label = f"  {name:<{width}}"
        if isinstance(value, dict):
            pairs = (f"{key} {'-' if score is None else f'{score:.2f}'}" for key, score in value.items())
            lines.append(_paragraph(label, pairs, len(label)))
        else:
            lines.append(f"{label}{value:.4f}" if isinstance(value, int | float) else f"{label}{value}")
    if curve:
        points = (f"{point['top1']:.1%} at {point['step']:,}" for point in curve)
        lines.append(_paragraph("Top-1 on held-out training samples, by step: ", points))
    if is_unfinished:
        lines.append(
            "It was still improving at its limit. A new run with more --trainer.max_epochs goes further."
        )
    return "\n".join([*lines, *(_answers(scores) if "calibrated_on" in scores else [])])


def basis_line(scores: dict[str, Any]) -> str:
    """What the promise of a calibration with these scores rests on, and how far it goes."""
    reach = "It is a guarantee for data that is drawn like those."
    if scores["calibration_is_random"]:
        reach = "It is too hopeful if near-duplicates lie on both sides of that draw: see --data.group_by."
    elif scores.get("calibration_is_estimate"):
        reach = "It is a cautious estimate, not a guarantee."
    count, unit = scores["calibration_samples"], scores.get("calibration_unit", "samples")
    samples = f"{count:,} {unit if count > 1 else unit[:-1]}"
    return f"The promise rests on {samples} ({scores['calibrated_on']}). {reach}"


def _answers(scores: dict[str, Any]) -> list[str]:
    lines, figures, own = [""], figures_by_accuracy(scores), scores["cross_validated"]
    if figures:
        lines += ["What `horolab predict --accuracy` gives:", textwrap.indent(_table(figures), "  ")]
    if counts := scores.get("answers_per_class"):
        shown = worst_first(counts)[: SOME_CLASSES if len(counts) > MOST_CLASSES else None]
        rows = [[name, *(counts[name][kind] for kind in KINDS)] for name in shown]
        rest = f" (metrics.json has all {len(counts):,})" * (len(shown) < len(counts))
        table = tabulate(rows, ["class", *KINDS], "plain", intfmt=",", disable_numparse=[0])
        lines += [
            f"The answers at {HEADLINE} for each class, the worst first{rest}:",
            textwrap.indent(table, "  "),
        ]
    confused = [f"{row['true']} as {row['predicted']} ({row['count']:,})" for row in scores["most_confused"]]
    lines += [_paragraph("Most confused: ", confused)] if confused else []
    if scores["missing_classes"]:
        lines.append(f"Not in this split, so nothing is known of them: {some(scores['missing_classes'], 8)}.")
    if lacking := [accuracy for accuracy in ACCURACIES if accuracy not in figures]:
        needed, checked = samples_needed(lacking[0]), samples_to_cross_validate(lacking[0])
        more = f", and {checked} to cross-validate" if own else ""
        unit = scores.get("calibration_unit", "samples")
        lines.append(
            f"An accuracy of {lacking[0]} needs {needed} {unit}{more}. `horolab calibrate` takes others."
        )
    lines.append("")
    accuracy, where = (
        HEADLINE if HEADLINE in figures else ACCURACIES[0],
        "in cross-validation" if own else "here",
    )
    if "right_low" in (found := figures.get(accuracy, {})):
        lines.append(
            f"Asked for {accuracy:.0%}, {found['right']:.1%} of the answers are right {where} "
            f"(95% interval: {found['right_low']:.1%} to {found['right_high']:.1%})."
        )
    return [*lines, basis_line(scores), ""]


def _table(figures: dict[float, dict[str, Any]]) -> str:
    shares = {"right": "right", "right_of_given": "right if given"}
    shares |= levels_in(figures)
    rows = [
        [
            f"{accuracy:.2f}",
            *("-" if found[name] is None else f"{found[name]:.1%}" for name in shares),
            f"{found['specificity']:.2f} ({found['flat_specificity']:.2f})",
        ]
        for accuracy, found in figures.items()
    ]
    header = ["accuracy", *shares.values(), "specificity (flat)"]
    return tabulate(rows, header, "plain", stralign="right", disable_numparse=True)


def _paragraph(label: str, items: Iterable[str], indent: int = 2) -> str:
    # An item's words are joined by no-break spaces until the paragraph is wrapped.
    text = ", ".join(item.replace(" ", "\xa0") for item in items)
    lines = textwrap.fill(
        text, 100, initial_indent=label, subsequent_indent=" " * indent, break_on_hyphens=False
    )
    return lines.replace("\xa0", " ")

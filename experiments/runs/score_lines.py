"""Scores as a few lines for a person."""

import textwrap
from collections.abc import Iterable
from typing import Any

from tabulate import tabulate

from heads._support.errors import some
from heads.calibration import ACCURACIES, samples_needed
from heads.calibration.evaluation import samples_to_cross_validate
from lightning_modules.answers.calibrated import HEADLINE, figures_by_accuracy, is_about_answers, levels_in

HELD_OUT = (
    "The scores and the calibration come from photos that were held out until the last stage of training.\n"
    "They are a cautious estimate: the final model has seen those photos too."
)


def format_scores(scores: dict[str, Any]) -> str:
    """One line a score, and then what a calibrated model's answers are like."""
    plain = {name: value for name, value in scores.items() if not is_about_answers(name)}
    width = max(map(len, plain), default=0) + 2
    lines = []
    for name, value in sorted(plain.items(), key=lambda item: isinstance(item[1], dict)):
        label = f"  {name:<{width}}"
        if isinstance(value, dict):
            pairs = (f"{key} {'-' if score is None else f'{score:.2f}'}" for key, score in value.items())
            lines.append(_paragraph(label, pairs, len(label)))
        else:
            lines.append(f"{label}{value:.4f}" if isinstance(value, int | float) else f"{label}{value}")
    return "\n".join([*lines, *(_answers(scores) if "calibrated_on" in scores else [])])


def _answers(scores: dict[str, Any]) -> list[str]:
    samples, own = scores["calibration_samples"], scores["cross_validated"]
    lines = ["", f"Calibrated on {scores['calibrated_on']}: {samples:,} sample{'s' * (samples != 1)}."]
    if scores["calibration_is_random"]:
        lines.append(
            "If near-duplicates lie on both sides of that draw, this is too hopeful: see --data.group_by."
        )
    if figures := figures_by_accuracy(scores):
        lines.append(
            f"What `horolab predict --accuracy` gives{', cross-validated' if own else ' on this split'}:"
        )
        lines.append(textwrap.indent(_table(figures), "  "))
    if lacking := [accuracy for accuracy in ACCURACIES if accuracy not in figures]:
        needed, checked = samples_needed(lacking[0]), samples_to_cross_validate(lacking[0])
        more = f", and {checked} to cross-validate" if own else ""
        lines.append(f"An accuracy of {lacking[0]} needs {needed} calibration samples{more}.")
    worst = [
        f"{row['class']} {row['right']:.0%} of {row['count']:,}" for row in scores.get("worst_classes", [])
    ]
    confused = [f"{row['true']} as {row['predicted']} ({row['count']:,})" for row in scores["most_confused"]]
    lines += [_paragraph(f"Least often right at {HEADLINE}: ", worst)] if worst else []
    lines += [_paragraph("Most confused: ", confused)] if confused else []
    if scores["missing_classes"]:
        lines.append(f"Not in this split, so nothing is known of them: {some(scores['missing_classes'], 8)}.")
    return [*lines, ""]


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

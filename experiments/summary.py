"""A run's scores: which one leads, and all of them as a few lines for a person."""

import textwrap
from collections.abc import Container
from typing import Any

MAIN_SCORES = ("top1", "miou", "knn_top1")
LOWER_IS_BETTER = ("ahc", "ece")


def main_score(scores: Container[str]) -> str | None:
    """The name of the score that a task is judged by. Pretraining without labels has none."""
    return next((name for name in MAIN_SCORES if name in scores), None)


def format_scores(scores: dict[str, Any]) -> str:
    """One line a score; scores for each class share a paragraph."""
    width = max(map(len, scores), default=0) + 2
    lines = []
    for name, value in sorted(scores.items(), key=lambda item: isinstance(item[1], dict)):
        label = f"  {name:<{width}}"
        if isinstance(value, dict):
            # Pairs are joined by a no-break space until the paragraph is wrapped.
            pairs = [f"{key}\xa0{'-' if score is None else f'{score:.2f}'}" for key, score in value.items()]
            text = textwrap.fill(
                ", ".join(pairs), 100, initial_indent=label, subsequent_indent=" " * len(label)
            )
            lines.append(text.replace("\xa0", " "))
        else:
            lines.append(f"{label}{value:.4f}")
    return "\n".join(lines)

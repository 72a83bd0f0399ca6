"""Scores as a few lines for a person."""

import textwrap
from typing import Any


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

"""A section as text for a terminal, Markdown, LaTeX, and records for a CSV file."""

import re
import textwrap
from collections.abc import Iterator
from typing import Any

from tabulate import LATEX_ESCAPE_RULES, tabulate

from datamodules.summary import printable
from experiments.reports.rows import Row
from experiments.reports.sections import Section
from experiments.reports.wording import heading, number_format, score_heading, without_folders, words

# LaTeX's default font has other signs in the places of these three.
_LATEX = LATEX_ESCAPE_RULES | {"|": r"\textbar{}", '"': r"\texttt{\char34}", "`": r"\textasciigrave{}"}


def as_text(section: Section) -> str:
    table = tabulate(_cells(section), "firstrow", disable_numparse=True)
    return "\n".join([section.title(), "", table, "", *(textwrap.fill(n, 110) for n in section.notes())])


def as_markdown(section: Section) -> str:
    cells = [list(map(_inert, row)) for row in _cells(section)]
    table = tabulate(cells, "firstrow", "github", disable_numparse=True)
    return "\n\n".join([f"## {_inert(section.title())}", table, *map(_inert, section.notes())])


def as_latex(section: Section) -> str:
    caption = _tex(" ".join([f"{section.title(for_paper=True)}.", *section.notes(for_paper=True)]))
    headings, *rows = _cells(section, for_paper=True)
    # Two short lines in place of a long one let the table fit the page.
    stacks = (r"\\".join(map(_tex, textwrap.wrap(text, 13, break_long_words=False))) for text in headings)
    head = " & ".join(rf"\shortstack{{{stack}}}" for stack in stacks) + r" \\"
    body = (" & ".join(map(_tex, row)) + r" \\" for row in rows)
    opening = rf"\begin{{tabular}}{{l{'c' * (len(headings) - 1)}}}"
    table = [opening, r"\toprule", head, r"\midrule", *body, r"\bottomrule", r"\end{tabular}"]
    style = r"\centering\footnotesize\setlength{\tabcolsep}{3pt}"
    return "\n".join([r"\begin{table}", style, *table, rf"\caption{{{caption}}}", r"\end{table}"])


def as_records(section: Section) -> Iterator[dict[str, Any]]:
    """One number a field, in the tables' units."""
    ranks = {score: section.ranks(score) for score in section.differences}
    for place, (row, figures) in enumerate(zip(section.rows, section.published, strict=True)):
        record = {"data": section.title(), "seeds": len(row.results)}
        record |= {key: row[key] if type(row[key]) is int else row.text(key) for key in section.varying}
        for score in section.scores:
            values = (*row.statistics(score), *figures.get(score, ()))
            for part, value in zip(("mean", "std", "seeds", "published"), values, strict=False):
                record[f"{score_heading(score)} {part}"] = value
        for score, prefix in zip(ranks, ("", "specificity "), strict=False):
            found = section.differences[score][place]
            fields = (
                {"difference": found.mean, "margin": found.margin, "verdict": found.verdict} if found else {}
            )
            record |= {
                prefix + name: value for name, value in (fields | {"rank": ranks[score][place]}).items()
            }
        yield record


def _cells(section: Section, for_paper: bool = False) -> list[list[str]]:
    """The header and the rows. A paper gets words for keys, and no ranks, verdicts or absolute paths."""
    columns = [
        [in_words, *without_folders(cells)] if for_paper else [key, *cells]
        for key, in_words, cells in _columns(section)
        if in_words or not for_paper
    ]
    return [[" ".join(cell.split()) for cell in row] for row in zip(*columns, strict=True)]


def _columns(section: Section) -> Iterator[tuple[str, str, list[str]]]:
    """Each one's key, its heading in a paper if it belongs there, and its cells."""
    for option, name in section.varying.items():
        weighted = option.partition("data.class_weights.")[2]
        yield (
            name,
            f"Weight of {weighted}" if weighted else heading(name),
            [r.text(option) for r in section.rows],
        )
    yield "seeds", "Seeds", [str(len(row.results)) for row in section.rows]
    for score in section.scores:
        yield score_heading(score), score_heading(score, True), [_score(row, score) for row in section.rows]
        if any(texts := [figures[score][0] if score in figures else "" for figures in section.published]):
            yield "published", "Published", texts
        if section.is_ranked and score in section.differences:
            yield "rank", "", [str(rank or "") for rank in section.ranks(score)]
    for score, found in section.differences.items():
        if any(found):
            yield (
                f"{score} vs {section.baseline}",
                f"Difference in {words(score)}",
                [str(d or "") for d in found],
            )
            yield "verdict", "", [d.verdict if d else "" for d in found]


def _score(row: Row, score: str) -> str:
    *values, seeds = row.statistics(score)
    text = " ± ".join(format(value, number_format(score)) for value in values if value is not None)
    return f"{text} (n={seeds})" if 0 < seeds < len(row.results) else text


def _tex(text: str) -> str:
    """As LaTeX that prints this text, with a true minus sign before a number."""
    text = printable(" ".join(text.split())).translate(str.maketrans(_LATEX))
    # A line break would take a leading [ or * as its argument, and TeX joins -- and '' into one sign.
    return re.sub(r"^(?=[\[*])|(?<=-)(?=-)|(?<=')(?=')", "{}", re.sub(r"(?<![^\s\[])-(?=\d)", "$-$", text))


def _inert(text: str) -> str:
    """As Markdown that shows this text. An underscore inside a word and a bare bracket mean nothing there."""
    return re.sub(r"[\\`*<>|&~$#]|(?<![^\W_])_|_(?![^\W_])|\](?=[(\[:])", r"\\\g<0>", " ".join(text.split()))

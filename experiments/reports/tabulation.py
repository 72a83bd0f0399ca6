"""A section as text for a terminal, Markdown, LaTeX, and records for a CSV file."""

import re
import textwrap
from collections.abc import Iterator
from typing import Any

from tabulate import LATEX_ESCAPE_RULES, tabulate

from datamodules.summary import printable
from experiments.reports.rows import Row
from experiments.reports.sections import CUT, HEAD, Section
from experiments.reports.wording import heading, number_format, score_heading, without_folders, words
from lightning_modules.metrics import LOWER_IS_BETTER, STILL_IMPROVING

# LaTeX's default font has other signs in the places of these three.
_LATEX = LATEX_ESCAPE_RULES | {"|": r"\textbar{}", '"': r"\texttt{\char34}", "`": r"\textasciigrave{}"}
_LATEX["†"] = r"\dag{}"
Cells = list[list[str]]
"""The header, and then the rows."""


class _Best(str):
    """A cell that is set in bold."""


def as_text(section: Section) -> str:
    table = tabulate(_cells(section), "firstrow", disable_numparse=True)
    return "\n".join([section.title(), "", table, "", *(textwrap.fill(n, 110) for n in section.notes())])


def as_markdown(section: Section) -> str:
    parts = [f"## {_inert(section.title())}"]
    for cells, notes in _tables(section, for_paper=False):
        rows = [[f"**{_inert(c)}**" if isinstance(c, _Best) else _inert(c) for c in row] for row in cells]
        parts += [tabulate(rows, "firstrow", "github", disable_numparse=True), *map(_inert, notes)]
    return "\n\n".join(parts)


def as_latex(section: Section) -> str:
    title = f"{section.title(for_paper=True)}."
    return "\n\n".join(_latex(cells, [title, *notes]) for cells, notes in _tables(section, for_paper=True))


def _latex(cells: Cells, caption: list[str]) -> str:
    headings, *rows = cells
    # Two short lines in place of a long one let the table fit the page.
    stacks = (r"\\".join(map(_tex, textwrap.wrap(text, 13, break_long_words=False))) for text in headings)
    head = " & ".join(rf"\shortstack{{{stack}}}" for stack in stacks) + r" \\"
    body = (
        " & ".join(rf"\textbf{{{_tex(c)}}}" if isinstance(c, _Best) else _tex(c) for c in row) + r" \\"
        for row in rows
    )
    opening = rf"\begin{{tabular}}{{l{'c' * (len(headings) - 1)}}}"
    table = [opening, r"\toprule", head, r"\midrule", *body, r"\bottomrule", r"\end{tabular}"]
    style = r"\centering\footnotesize\setlength{\tabcolsep}{3pt}"
    return "\n".join(
        [r"\begin{table}", style, *table, rf"\caption{{{_tex(' '.join(caption))}}}", r"\end{table}"]
    )


def _tables(section: Section, for_paper: bool) -> Iterator[tuple[Cells, list[str]]]:
    """Heads against dims for the first two scores, and then every row in full. Each comes with its notes."""
    for score in section.scores[:2] if len(section.lines) > 1 else ():
        name = score_heading(score, for_paper=True)
        note = f"{name}: the mean ± the standard deviation over seeds. The best mean of each dim is in bold."
        yield _across_dims(section, score), [note, *section.cut_note()]
    yield _cells(section, for_paper), list(section.notes(for_paper))


def _across_dims(section: Section, score: str) -> Cells:
    columns, choose = [["Head", *section.lines]], min if score in LOWER_IS_BETTER else max
    for dim in section.dims:
        rows = [line.get(dim) for line in section.lines.values()]
        means = [row.statistics(score)[0] if row else None for row in rows]
        best = choose((mean for mean in means if mean is not None), default=None)
        texts = [_score(row, score) if row else "" for row in rows]
        marked = (
            _Best(text) if text and mean == best else text for text, mean in zip(texts, means, strict=True)
        )
        columns.append([f"dim {dim}", *marked])
    return [list(row) for row in zip(*columns, strict=True)]


def as_records(section: Section) -> Iterator[dict[str, Any]]:
    """One number a field, in the tables' units."""
    ranks = {score: section.ranks(score) for score in section.differences}
    for place, (row, figures) in enumerate(zip(section.rows, section.published, strict=True)):
        record = {"data": section.title(), "seeds": len(row.results)}
        record |= {key: row[key] if type(row[key]) is int else row.text(key) for key in section.varying}
        record |= {STILL_IMPROVING: row.was_cut} if any(other.was_cut for other in section.rows) else {}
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


def _cells(section: Section, for_paper: bool = False) -> Cells:
    """A paper gets words for keys, and no ranks, verdicts or absolute paths."""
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
        texts = [section.names[r.text(HEAD)] if option == HEAD else r.text(option) for r in section.rows]
        yield name, f"Weight of {weighted}" if weighted else heading(name), texts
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
    return text + f" (n={seeds})" * (0 < seeds < len(row.results)) + f" {CUT}" * (row.was_cut and seeds > 0)


def _tex(text: str) -> str:
    """As LaTeX that prints this text, with a true minus sign before a number."""
    text = printable(" ".join(text.split())).translate(str.maketrans(_LATEX))
    # A line break would take a leading [ or * as its argument, and TeX joins -- and '' into one sign.
    return re.sub(r"^(?=[\[*])|(?<=-)(?=-)|(?<=')(?=')", "{}", re.sub(r"(?<![^\s\[])-(?=\d)", "$-$", text))


def _inert(text: str) -> str:
    """As Markdown that shows this text. An underscore inside a word and a bare bracket mean nothing there."""
    return re.sub(r"[\\`*<>|&~$#]|(?<![^\W_])_|_(?![^\W_])|\](?=[(\[:])", r"\\\g<0>", " ".join(text.split()))

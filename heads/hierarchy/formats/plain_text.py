"""Trees in plain text: paths, an indented outline, Darknet's parent lines, Newick, or else a table."""

import re
from collections.abc import Iterator
from itertools import dropwhile

from heads._support.names import stem
from heads._support.tables import Row, find_delimiter, first_lines, read_rows
from heads.hierarchy.formats.newick import read_newick
from heads.hierarchy.formats.records import are_sections
from heads.hierarchy.formats.tabular import ARROW, read_table, to_table
from heads.hierarchy.outline import MAX_LISTED, TOP, Edge, Outline

_NEWICK = re.compile(r"\s*(\[[^\]]*\]\s*)*\([^()]*[(,]")
_DELIMITER = re.compile("[\t;|,]")
# A comma before a space is part of a name, as in "Food, Beverages & Tobacco".
_CELL_BREAK = re.compile(r"[\t;|]|,(?! )")
_SEPARATORS = re.compile(r"\s?[/\\]\s*"), re.compile(" [-–] "), re.compile(r"(?<=[^\W\d])[.:](?=[^\W\d])")
# Google's and Shopify's taxonomies put an id before each path.
_PATH_ID = re.compile(r"^(\d+ - |\S+\s+:\s+|[\w.-]*\d:\s+)")
# Indents are spaces, tabs, a spreadsheet's empty cells, or the lines that `tree` draws.
_ITEM = re.compile(
    r"""(?P<indent>(?:[\s,;│├└─]|\|(?=\s{3})|[|`+\\](?=--))*)
    (?P<bullet>-+(?!\d)\s* | [-–*+•·◦▪]+\s+ | o\t | \d+(\.\d+)*[.)]\s+)?
    (?P<name>.*)""",
    re.VERBOSE,
)
# The last line that `tree` prints, and a sentence in Markdown.
_REMARK = re.compile(r"\d+ directories(, \d+ files?)?|[^\W\d]\S*( \S+){3,}\.")
_HEADING = re.compile(r"(#{1,6}) +(.*)")
_PARENT_LINE = re.compile(r'\s*"?(.*?[^\s,;"])"?[\s,;]+(-1|\d{1,9})[\s,;]*')


def read_lines(text: str, outline: Outline) -> None:
    """Tell the format by the first lines, and read it."""
    if text.count("\n") > MAX_LISTED:
        outline.check_listed(text.count("\n"))
    sample = [line for _, line in _content_lines("\n".join(first_lines(text)))]
    delimiter = find_delimiter(text)
    is_spaced = not delimiter and {len(line.split()) for line in sample} == {2}
    if not outline.columns:
        if _NEWICK.match(text) and re.search(r"\)[^()\n]*;\s*$", text[-1000:]):
            return read_newick(text, outline)
        if _are_paths(sample, ARROW, outline):
            return _read_paths(text, ARROW, outline)
        if _are_parent_lines(sample):
            return _read_parent_lines(text, outline)
        if delimiter != "\t" and are_sections([line.split()[0] for line in sample]):
            rows = (Row(number, line.split(maxsplit=1)) for number, line in _content_lines(text))
            return read_table(to_table(rows, outline), outline)
        if _is_indented(sample, is_spaced):
            return _read_indented(text, outline)
        for separator in _SEPARATORS[: 1 if is_spaced else None]:
            if _are_paths(sample, separator, outline, is_spaced):
                return _read_paths(text, separator, outline)
    return read_table(to_table(read_rows(text, outline.source, " " if is_spaced else None), outline), outline)


def read_markdown(text: str, outline: Outline) -> None:
    """A table, or a list whose headings are groups."""
    if any(line.startswith("|") for line in first_lines(text)):
        read_lines(text, outline)
    else:
        outline.refuse_columns()
        _read_indented(text, outline, has_headings=True)


def _content_lines(text: str, has_headings: bool = False) -> Iterator[tuple[int, str]]:
    """The lines that are neither blank nor comments, without a spreadsheet's empty cells at their end."""
    for number, raw in enumerate(text.split("\n"), 1):
        line = raw.rstrip(" \t\xa0,;")
        if line.strip("# ") and (has_headings or not line.lstrip().startswith(("# ", "sep=", "```"))):
            yield number, line


def _unquote(text: str) -> str:
    text = text.strip()
    return text[1:-1].replace('""', '"') if len(text) > 1 and text[0] == text[-1] == '"' else text


def _has_cells(line: str, breaks: re.Pattern[str]) -> bool:
    """Whether ``breaks`` part ``line`` outside its quotes, as in a row of a table."""
    return bool(breaks.search(re.sub('"[^"]*"', "_", line).strip(" \t,;")))


def _are_paths(
    sample: list[str], separator: re.Pattern[str], outline: Outline, is_spaced: bool = False
) -> bool:
    """Whether many lines hold ``separator``, and share their tops (names such as `AC/DC` do not)."""
    split = [separator.split(_PATH_ID.sub("", _unquote(line))) for line in sample]
    paths = [path for path in split if len(path) > 1]
    share_tops = len({path[0] for path in split}) < len(sample)
    # Then a space or a comma in each line is part of a name.
    are_plain = 2 * sum(len(path) > 2 for path in paths) > len(paths) or outline.classes_in(
        p[-1] for p in paths
    )
    breaks = _CELL_BREAK if separator is ARROW or (are_plain and share_tops) else _DELIMITER
    is_table = 4 * sum(_has_cells(line, breaks) for line in sample) > 3 * len(sample)
    is_tree = share_tops or (len(paths) == len(sample) and (separator is ARROW or are_plain))
    is_pairs = is_spaced and not (are_plain and share_tops)
    return 3 * len(paths) > len(sample) and bool(is_tree) and not (is_table or is_pairs)


def _read_paths(text: str, separator: re.Pattern[str], outline: Outline) -> None:
    paths = []
    for number, line in dropwhile(lambda found: re.match(r"#\D", found[1]), _content_lines(text)):
        whole = _PATH_ID.sub("", _unquote(line))
        if path := list(filter(None, separator.split(whole))):
            # A dataset may call a class by its whole path, as in `vehicle.car`.
            paths.append((number, [*path[:-1], whole] if stem(whole) in outline.stems else path))
    # "animal > pet" and "pet > cat" are edges.
    if all(len(path) == 2 for _, path in paths):
        outline.add_edges(Edge(number, *path) for number, path in paths)
    else:
        outline.add_paths(paths)


def _are_parent_lines(sample: list[str]) -> bool:
    found = [_PARENT_LINE.fullmatch(line) for line in sample]
    parents = [int(match[2]) for match in found if match and not _has_cells(match[1], _CELL_BREAK)]
    # Two groups that are called -1 and 1 are not line numbers.
    return len(parents) == len(found) and parents[:1] == [-1] and not set(parents) <= {-1, 1}


def _read_parent_lines(text: str, outline: Outline) -> None:
    """Darknet follows each name with the line of its parent, counted from 0, or with -1."""
    lines = list(_content_lines(text))
    names, edges = {}, []
    for index, (number, line) in enumerate(lines):
        match = _PARENT_LINE.fullmatch(line)
        if not match or int(match[2]) >= len(lines) or int(match[2]) == index:
            expected = "a name and then the line of its parent, counted from 0, or -1"
            raise outline.error(f"found {line[:60]!r}; expected {expected}.", number)
        names[str(index)] = match[1]
        edges.append(Edge(number, "" if match[2] == "-1" else str(int(match[2])), str(index)))
    outline.add_edges(edges, names)


def _indent(item: re.Match[str]) -> int:
    """Each dash or bullet counts as one more space."""
    bullet = (item["bullet"] or "").strip()
    return len(item["indent"].expandtabs(4)) + (0 if bullet[:1].isdecimal() else len(bullet))


def _is_indented(sample: list[str], is_spaced: bool) -> bool:
    items = [item for line in sample if (item := _ITEM.match(line))]
    deeper = sum(_indent(item) > _indent(items[0]) for item in items)
    is_item = [item["bullet"] or item["indent"].startswith(("  ", "\t")) for item in items]
    breaks = [_CELL_BREAK if marked else _DELIMITER for marked in is_item]
    with_cells = sum(map(_has_cells, (item["name"] for item in items), breaks))
    # A stray space before a row of a table is no indent.
    return deeper > (len(items) / 3 if is_spaced else 0) and 2 * with_cells < len(items)


def _read_indented(text: str, outline: Outline, has_headings: bool = False) -> None:
    """Each name lies under the last one above it that is indented less. Headings come before any indent."""
    trail: list[tuple[int, int]] = []  # the indent and the node of each open group
    for number, line in _content_lines(text, has_headings):
        if _REMARK.fullmatch(line) and (has_headings or line[0].isdecimal()):
            continue
        if heading := _HEADING.match(line):
            indent, name = len(heading[1]) - 7, heading[2]
        elif item := _ITEM.match(line):
            indent, name = _indent(item), item["name"]
        closed = []
        while trail and trail[-1][0] >= indent:
            closed.append(trail.pop()[0])
        if closed and closed[-1] != indent and not heading:
            problem = (
                f"the indent of {name!r} matches no line above it. Line it up with the others in its group."
            )
            raise outline.error(problem, number)
        if name := _unquote(name).replace("**", "").rstrip(":/"):
            trail.append((indent, outline.add(name, trail[-1][1] if trail else TOP, number)))

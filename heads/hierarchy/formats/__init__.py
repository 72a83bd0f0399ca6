"""The files that trees are written in. Each format's reader fills an ``Outline``."""

from pathlib import Path

from heads._support.documents import MAX_BYTES, MAX_EXPORT_BYTES, read_text, refuse_spreadsheet
from heads.hierarchy.formats.newick import read_newick
from heads.hierarchy.formats.plain_text import read_lines, read_markdown
from heads.hierarchy.formats.yaml_json import read_json, read_json_lines, read_yaml
from heads.hierarchy.outline import Outline

READERS = {
    **dict.fromkeys([".yaml", ".yml"], read_yaml),
    ".json": read_json,
    ".jsonl": read_json_lines,
    **dict.fromkeys([".csv", ".tsv", ".txt", ".tree"], read_lines),
    ".md": read_markdown,
    **dict.fromkeys([".nwk", ".newick", ".nw", ".nhx", ".tre", ".treefile"], read_newick),
}


def read_tree(path: Path, outline: Outline) -> None:
    """Fill ``outline`` from the file."""
    refuse_spreadsheet(path)
    suffix = path.suffix.lower()
    if suffix not in READERS:
        found = "this is a folder; " if path.is_dir() else ""
        raise outline.error(f"{found}a tree is a file that ends in {', '.join(READERS)}.")
    reader = READERS[suffix]
    reader(read_text(path, MAX_BYTES if reader is read_yaml else MAX_EXPORT_BYTES), outline)

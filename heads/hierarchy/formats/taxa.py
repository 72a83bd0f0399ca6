"""What lists of species do that other tables of levels do not."""

from heads._support.tables import Table
from heads.hierarchy.formats import titles
from heads.hierarchy.outline import Outline


def with_whole_names(table: Table, outline: Outline) -> Table:
    """With `Parus major` for `major`, if the dataset's classes have their two words in two columns."""
    pairs = {tuple(name.split(" ", 1)) for name in outline.stems if " " in name}
    if not pairs:
        return table
    genus, epithet = (
        max(table.all, key=lambda i: len(words.intersection(table.folded(i))))
        for words in map(set, zip(*pairs, strict=True))
    )
    held = len(pairs.intersection(zip(table.folded(genus), table.folded(epithet), strict=True)))
    if not held or any(
        outline.classes_in(cell for cell in column if " " in cell) >= held for column in table.columns
    ):
        return table
    columns = list(table.columns)
    columns[epithet] = [
        own and f"{up} {own}" for up, own in zip(columns[genus], columns[epithet], strict=True)
    ]
    return Table(table.titles, table.lines, columns, table.places)


def group_rows(levels: Table) -> set[tuple[str, ...]]:
    """The rows that only give a group its common name, as `aves,,,bird` does beside `aves,parus,major,tit`.

    Elsewhere an empty cell skips a level, so the last column must be a second name, and no level of its own.
    """
    if len(levels.all) < 4 or all(levels.columns[-2]):
        return set()
    rows = [cells for _, cells in levels.rows() if cells[0] and cells[-1]]
    species = [cells[:-1] for cells in rows if cells[-2]]
    has_one_name = len(set(species)) > 0.9 * len(species) and len({path[:-1] for path in species}) < len(
        set(species)
    )
    if not (has_one_name or titles.words(levels.titles[-2]) & {"species", "epithet"}):
        return set()
    paths = {cells: tuple(filter(None, cells[:-1])) for cells in rows}
    groups = {path[:depth] for path in paths.values() for depth in range(1, len(path))}
    return {cells for cells, path in paths.items() if not cells[-2] and path in groups}

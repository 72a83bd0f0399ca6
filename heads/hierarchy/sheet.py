"""A table as columns with titles, and how those columns relate to each other."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

from heads._support.errors import InputError
from heads.hierarchy import titles
from heads.hierarchy.names import fold
from heads.hierarchy.outline import Outline

EXPECTED = "Expected 'parent,child' rows, or one column per level, separated by commas, semicolons or tabs."
FILE = re.compile(r"\.(jpe?g|png|tiff?|bmp|webp|gif|txt|wav|bin|npy|ply|pcd)$|^https?://", re.IGNORECASE)


class Sheet:
    """Columns of equal length, with their titles (empty, without a header) and each row's line.

    ``places`` holds each column's number in the file, from 1.
    """

    def __init__(
        self,
        names: Sequence[str],
        lines: Sequence[int],
        columns: Sequence[Sequence[str]],
        places: Sequence[int] = (),
    ) -> None:
        self.titles, self.lines, self.columns = names, lines, columns
        self.places = places or range(1, len(columns) + 1)
        self.words = [titles.words(title) for title in names]
        self.all = range(len(columns))
        self._distinct: dict[int, int] = {}
        self._folded: dict[int, list[str]] = {}

    def rows(self) -> Iterable[tuple[int, tuple[str, ...]]]:
        return zip(self.lines, zip(*self.columns, strict=True), strict=True)

    def select(self, columns: Iterable[int]) -> "Sheet":
        """These columns, without the rows that are then empty or repeat an earlier one."""
        kept = list(columns)
        if kept == list(self.all):
            return self
        rows: dict[tuple[str, ...], int] = {}
        for cells, line in zip(zip(*(self.columns[i] for i in kept), strict=True), self.lines, strict=False):
            rows.setdefault(cells, line)
        rows.pop(("",) * len(kept), None)
        cells_of = list(zip(*rows, strict=True)) or [()] * len(kept)
        return Sheet(
            [self.titles[i] for i in kept], list(rows.values()), cells_of, [self.places[i] for i in kept]
        )

    def without(self, columns: Sequence[int]) -> "Sheet":
        return self.select(i for i in self.all if i not in columns)

    def titled(self, words: Iterable[str]) -> list[int]:
        """The columns whose title holds one of ``words``."""
        return [i for i in self.all if not self.words[i].isdisjoint(words)]

    def folded(self, column: int) -> list[str]:
        if column not in self._folded:
            folds = {name: fold(name) for name in set(self.columns[column])}
            self._folded[column] = [folds[name] for name in self.columns[column]]
        return self._folded[column]

    def distinct(self, column: int) -> int:
        if column not in self._distinct:
            self._distinct[column] = len(set(self.columns[column]) - {""})
        return self._distinct[column]

    def is_varied(self, column: int) -> bool:
        """Whether most rows have a value of their own, as ids and names do."""
        return 2 * self.distinct(column) > len(self.lines)

    def ends(self) -> tuple[list[str], list[str]]:
        """The first name of each row, and the last."""
        filled = [names for _, cells in self.rows() if (names := [cell for cell in cells if cell])]
        return [names[0] for names in filled], [names[-1] for names in filled]

    def straddling(self, inner: int, outer: int) -> float:
        """The share of the names in ``inner`` that go with several in ``outer``. It is 0 if they nest."""
        links = set(zip(self.folded(inner), self.folded(outer), strict=True))
        counts = Counter(name for name, group in links if name and group)
        return sum(count > 1 for count in counts.values()) / max(len(counts), 1)

    def are_twins(self, first: int, second: int) -> bool:
        """Whether the two columns name the same things, one to one."""
        return not self.straddling(first, second) and not self.straddling(second, first)

    def spell(self, columns: Iterable[int]) -> str:
        """``columns`` as the user would give them."""
        chosen = list(columns)
        names = [self.titles[i] for i in chosen]
        if all(re.fullmatch(r"[^\W\d][\w .()-]*", name) for name in names) and len(set(names)) == len(names):
            text = ",".join(names)
            return text if re.fullmatch(r"[\w,.-]+", text) else f"'{text}'"
        return ",".join(str(self.places[i]) for i in chosen)

    def advice(self, example: Iterable[int]) -> str:
        """How to name the columns."""
        spelt = self.spell(example)
        return (
            "To choose the columns, list them from the widest group to the class: "
            f"--data.hierarchy_columns {spelt} (--columns for `horolab hierarchy`)."
        )

    def question(self, outline: Outline, problem: str, example: Iterable[int]) -> InputError:
        """The error for a table whose columns only the user can choose."""
        names = [self.titles[i] or next(filter(None, self.columns[i]), "") for i in self.all]
        found = ", ".join(
            f"{place} {name[:40]!r}" for place, name in zip(self.places[:40], names, strict=False)
        )
        return outline.error(f"{problem}\nThe columns are {found}.\n{self.advice(example)}")

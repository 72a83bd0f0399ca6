"""What the title of a column, or the key of a record, says about its values."""

import re
from collections.abc import Iterable
from functools import lru_cache
from itertools import zip_longest

from heads._support.tables import Table, filled


def _set(text: str) -> frozenset[str]:
    return frozenset(text.split())


PARENT = _set("parent parents hypernym superclass supercategory super coarse")
CHILD = _set("child children hyponym subclass subcategory sub fine leaf")
CLASS = _set("class label name species node")
INDEX = _set("id idx index indices no nr num number row unnamed")
DEPTH = _set("depth level lvl indent")
AMOUNT = _set("count counts depth frequency images n samples size total weight")
REMARK = _set("comment comments description note notes remark remarks")
SAMPLE = _set("file filename filepath path url image img photo sample sampleid processid specimen split")
OTHER_NAME = _set("name names code id wnid synset slug sku common scientific sci latin english display title")
ANCESTORS = _set("ancestry ancestor ancestors")
PATH = ANCESTORS | _set("path lineage breadcrumb breadcrumbs")
LINEAGE = PATH | _set("taxonomy taxon hierarchy category categories")

# Fields that link a record to others.
PARENTS = ANCESTORS | _set("parent parents parentid pid hypernym hypernyms broader")
CHILDREN = _set("child children childids hyponyms narrower subcategories subclasses kids")
LINKS = PARENTS | CHILDREN

_MAIN_RANKS = _set("kingdom phylum order family genus")
NUMBERED_LEVEL = PARENT | _MAIN_RANKS | _set("level l lvl group subgroup subfamily cluster")
HEADER = PARENT | CHILD | CLASS | INDEX | REMARK | _MAIN_RANKS
HEADER |= _set("level l lvl tier rank group category type source target from to")

_BIOLOGY = ["domain", "kingdom", "phylum", "class", "order", "family", "tribe", "genus", "species"]
_PREFIXES = {"super": -1, "": 0, "sub": 1, "infra": 2}
_RANKS = {
    prefix + rank: (place, step) for place, rank in enumerate(_BIOLOGY) for prefix, step in _PREFIXES.items()
}
_LEVEL = NUMBERED_LEVEL | _RANKS.keys() - {"class", "species"}
_LEVEL |= _set("category subcategory supergroup department division section tier clade")


@lru_cache(maxsize=4096)
def words(title: str) -> frozenset[str]:
    """The words of ``parent_id``, ``parentId`` or ``Parent ID``, in lower case."""
    spaced = re.sub("(?<=[a-z])(?=[A-Z])", " ", title.replace("#", " no "))
    return frozenset(re.findall("[a-z]+", spaced.lower()))


def titled(table: Table, wanted: Iterable[str]) -> list[int]:
    """The columns whose title holds one of the ``wanted`` words."""
    return [i for i in table.all if not words(table.titles[i]).isdisjoint(wanted)]


def is_header(at: int, rows: list[list[str]], is_shared: bool) -> bool:
    """Whether row ``at`` of a table's first ``rows`` holds titles. It may share a name with the tree."""
    columns = list(zip_longest(*rows, fillvalue=""))
    cells, size = [column[at] for column in columns], filled(rows[at])
    others = [column[:at] + column[at + 1 :] for column in columns]
    known = sum(map(_is_title, cells, others))
    numbers = list(map(str, range(size)))  # pandas numbers the columns, and gives its index no title.
    if known == size or (at == 0 and rows[0] == ["", *numbers]):
        return True
    # Unknown words need more signs. A caption above the header fills fewer cells.
    if any(filled(above) >= (size if known > 1 else size / 2) for above in rows[:at]):
        return False
    if is_shared or 2 * size < len(cells):
        return known > 2
    indices = [cell for cell, below in zip(cells, others, strict=True) if all(map(str.isdecimal, below))]
    is_above_index = len(rows) > 2 and len(cells) > 2 and not all(map(str.isdecimal, indices))
    return known > 0 or is_above_index or cells == numbers


def _is_title(cell: str, others: Iterable[str]) -> bool:
    """A word such as "class" is a title, but "class_1" above "class_2" is a name."""
    known = words(cell) & HEADER
    is_bare = known == words(cell) and not re.search(r"\d", cell)
    return bool(known) and (is_bare or not any(known & words(other) for other in others))


def rank(title: str) -> tuple[int, int] | None:
    """The place of a biological rank, widest first, if the title is that of one."""
    rest = words(title) - {"name", "taxon", "tax", "label"}
    return _RANKS.get(next(iter(rest))) if len(rest) == 1 else None


def is_level(title: str) -> bool:
    return bool(words(title) & _LEVEL)


def narrowness(title: str) -> int:
    """Orders the titles of levels that are not biological ranks."""
    found = words(title)
    is_wide = bool(found & {"department", "division"}) + bool(found & (PARENT | {"department", "supergroup"}))
    return any(word.startswith("sub") for word in found) - is_wide


def is_members(title: str) -> bool:
    return bool(words(title) & (CHILDREN | _set("classes labels members items species")))


def naming(title: str) -> int:
    """How surely a title is that of the names: 0 to 3 for `code`, `short name`, `label` and `name`."""
    found = words(title)
    if not found & (CLASS | CHILD | {"title", "text"}) or found & (INDEX | PARENT | {"code"}):
        return 0
    return 1 + (len(found) == 1) + (found == {"name"})

import csv
import io
import random

import pytest

from heads._support.errors import InputError
from heads.hierarchy.delimited import DELIMITERS, find_delimiter, read_rows


@pytest.mark.parametrize("delimiter", DELIMITERS)
def test_what_the_csv_module_writes_is_read_back(delimiter):
    rng = random.Random(0)
    names = ["cat", "two  spaces", "a,b", "a;b", "a|b", 'say "hi"', "é", "#1"]
    for quoting in (csv.QUOTE_MINIMAL, csv.QUOTE_ALL):
        rows = [["x", "y", "z"], *([rng.choice(names) for _ in range(3)] for _ in range(30))]
        text = io.StringIO()
        csv.writer(text, delimiter=delimiter, quoting=quoting).writerows(rows)
        assert list(read_rows(text.getvalue(), "t.csv")) == list(enumerate(rows, 1))


def test_rows_keep_their_line_numbers():
    text = 'sep=;\n# a, b, c\n\n a ;"two\nlines";;\n;;\n;b\n#;c\n'
    assert list(read_rows(text, "t.csv")) == [(4, ["a", "two\nlines"]), (7, ["", "b"]), (8, ["#", "c"])]


@pytest.mark.parametrize(
    ("text", "delimiter"),
    [("1,5;2\n3,5;4", ";"), ('"a;b",c', ","), ("sep=:\na:b,c", ":"), ("a b\nc d", None)],
)
def test_the_delimiter(text, delimiter):
    assert find_delimiter(text) == delimiter


def test_a_stray_quote_is_reported_where_it_opens():
    with pytest.raises(InputError, match=r"t\.csv, line 2: .*stray quote"):
        list(read_rows('a,b\nc,"d\ne,f\ng,h', "t.csv"))

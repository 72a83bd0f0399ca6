import csv
import io
import random

import pytest

from heads._support.errors import InputError
from heads._support.tables import DELIMITERS, MARGIN, Table, find_delimiter, read_rows, take_header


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
    [
        ("1,5;2\n3,5;4", ";"),
        ('"a;b",c', ","),
        ("sep=:\na:b,c", ":"),
        ("a b\nc d", None),
        ("sky;70,130,180\nroad;1,2,3", ";"),
        ("fish\ttench,ray,cod\nbird\then,owl,jay", "\t"),
        ("Pets, v2\n" + "cat;1,5\n" * 4, ";"),
        ("file,lineage\n" + "x.jpg,a;b;c;d\n" * 9, ","),
        ("x.jpg,cat,a;b\ny.jpg,dog,a;b;c\nz.jpg,hen,a;c", ","),
    ],
)
def test_the_delimiter(text, delimiter):
    assert find_delimiter(text) == delimiter


def test_a_stray_quote_is_reported_where_it_opens():
    with pytest.raises(InputError, match=r"t\.csv, line 2: .*stray quote"):
        list(read_rows('a,b\nc,"d\ne,f\ng,h', "t.csv"))


def parted(text, **options):
    """The header, the rows and the skipped rows of a table whose data has a number."""
    skipped = []
    rows = read_rows(text, "t.csv")
    header, rows = take_header(
        rows, lambda cells: any(map(str.isdecimal, cells)), skipped=skipped.append, **options
    )
    return header, [row.cells for row in rows], [row.line for row in skipped]


@pytest.mark.parametrize("count", [2, 3 * MARGIN])
@pytest.mark.parametrize("top", ["", "Pets\n", "Pets,,\nby Ann,in May\n,,\n"])
@pytest.mark.parametrize("end", ["", "Total,,9", "TOTAL:", "name,kind,legs", "Total,,9\n\nSource: our lab"])
def test_what_stands_around_the_data_is_left_out(top, count, end):
    data = [[f"pet {n}", "total", str(n)] for n in range(count)]
    text = top + "\n".join(["name,kind,legs", *map(",".join, data), end])
    assert parted(text)[:2] == (["name", "kind", "legs"], data)


def test_only_rows_that_could_have_been_data_are_reported():
    assert parted("Pets\ncat,4\nhen,2\nTotal") == ([], [["cat", "4"], ["hen", "2"]], [1, 4])
    assert parted("Pets\nkind,legs\ncat,4\ntotal,2") == (["kind", "legs"], [["cat", "4"], ["total", "2"]], [])


def test_the_header_is_the_named_row_or_else_the_best():
    text = "kind,legs\nsnake,none\ncat,4"
    assert parted(text)[0] == ["snake", "none"]
    assert (
        parted(text, named=["Legs", 1])[0]
        == parted(text, rank=lambda cells: "kind" in cells)[0]
        == ["kind", "legs"]
    )
    assert parted(text, rank=lambda cells: 0)[0] == []


def test_a_column_is_found_by_its_number_or_title():
    table = Table.of(["Pet name", "a", "A", "b", "b"], read_rows("Rex,1\nTom", "t.csv"))
    assert table.columns[1] == ("1", "")
    assert [table.find(name, "t.csv", "") for name in ("pet_name", 2, "A")] == [0, 1, 2]
    for name, problem in (("b", "several columns are"), (6, "no column is")):
        with pytest.raises(InputError, match=rf"(?s)t\.csv: {problem}.*1 'Pet name', 2 'a'.*Try again"):
            table.find(name, "t.csv", "Try again.")

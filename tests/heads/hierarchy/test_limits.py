import pytest

from heads._support.documents import MAX_BYTES
from heads._support.errors import InputError
from heads.hierarchy.outline import MAX_DEPTH, MAX_LISTED, MAX_NODES


def chain(suffix, depth):
    if suffix == ".csv":
        return "parent,child\n" + "\n".join(f"n{i},n{i + 1}" for i in range(depth))
    return '{"n": [' * depth + '"leaf"' + "]}" * depth


@pytest.mark.parametrize("suffix", [".yaml", ".json", ".csv"])
def test_depth(load, suffix):
    assert len(load(chain(suffix, MAX_DEPTH), suffix).path(0)) == MAX_DEPTH + 1
    for depth in (MAX_DEPTH + 1, 5_000):
        with pytest.raises(InputError, match=f"depth is more than {MAX_DEPTH}"):
            load(chain(suffix, depth), suffix)


@pytest.mark.parametrize("suffix", [".yaml", ".json", ".csv"])
def test_nodes(load, suffix):
    names = [f'"n{i}"' for i in range(MAX_NODES + 100)]
    text = "\n".join(f"all,{name}" for name in names) if suffix == ".csv" else f"[{','.join(names)}]"
    with pytest.raises(InputError, match=f"more than {MAX_NODES:,} nodes"):
        load(text, suffix)


def test_file_size(load):
    with pytest.raises(InputError, match="larger than 16 MB"):
        load(b" " * (MAX_BYTES + 1), ".yaml")


def test_limits_count_what_the_classes_keep(load):
    unused = [f"n{i},n{i + 1}" for i in range(MAX_NODES + 100)]
    text = "\n".join(["parent,child", "all,cat", "all,dog", "all,n0", *unused])
    assert load(text, classes=["cat", "dog"]).names == ["cat", "dog", "all"]
    with pytest.raises(InputError, match="depth"):
        load(text[:2000], classes=["cat", "n70"])


def test_too_many_rows_are_refused_before_they_are_read(load):
    with pytest.raises(InputError, match=f"more than {MAX_LISTED:,}"):
        load('a,"b' + "\n" * (MAX_LISTED + 1), classes=["b"])

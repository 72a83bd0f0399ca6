import pytest

from heads._support.atomic import replacing


def test_a_file_is_replaced_only_by_a_complete_one(tmp_path):
    file = tmp_path / "scores.json"
    file.write_text("old")
    with pytest.raises(KeyboardInterrupt), replacing(file) as partial:
        partial.write_text("ne")
        raise KeyboardInterrupt
    assert list(tmp_path.iterdir()) == [file] and file.read_text() == "old"
    with replacing(file) as partial:
        partial.write_text("new")
        assert file.read_text() == "old"
    assert list(tmp_path.iterdir()) == [file] and file.read_text() == "new"


def test_a_folder_holds_nothing_that_a_killed_writer_left(tmp_path):
    (tmp_path / "cache.partial" / "stale").mkdir(parents=True)
    with replacing(tmp_path / "cache") as partial:
        partial.mkdir()
        (partial / "fresh").touch()
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["cache", "fresh"]

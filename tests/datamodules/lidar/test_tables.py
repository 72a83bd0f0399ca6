import json
import random
import tracemalloc

import pytest

from datamodules.lidar import nuscenes
from heads import InputError


def read(folder, text):
    (folder / "t.json").write_text(text, encoding="utf-8")
    with nuscenes.table(folder, "t") as rows:
        return list(rows)


@pytest.mark.parametrize("seed", range(20))
def test_rows_are_those_of_json_wherever_a_block_ends_and_any_cut_is_refused(seed, tmp_path, monkeypatch):
    draw = random.Random(seed)
    monkeypatch.setattr(nuscenes, "LONGEST_ROW", draw.randrange(120, 160))
    values = ['}, {"]', "é\n\\", 12345, None, [1.5, [True]], {"a": {}}]
    rows = [{"token": n, "value": draw.choice(values)} for n in range(3 * seed)]
    text = json.dumps(rows, indent=draw.choice([None, 0, 2]), ensure_ascii=draw.random() < 0.5)
    assert read(tmp_path, draw.choice(["", "\ufeff", "\n "]) + text + draw.choice(["", "\r\n"])) == rows
    with pytest.raises(InputError, match=r"t\.json is cut short"):
        read(tmp_path, text[: draw.randrange(len(text))])


@pytest.mark.parametrize(
    "text",
    ["{}", "[{},]", "[{} {}]", "[,{}]", "[{}][]", "[" * 10**6, f'["{"a" * 6 * nuscenes.LONGEST_ROW}"]'],
    ids=lambda text: text[:8],
)
def test_what_is_no_table_is_refused(text, tmp_path):
    with pytest.raises(InputError, match="not a JSON table"):
        read(tmp_path, text)


def test_memory_does_not_grow_with_the_table(tmp_path, monkeypatch):
    monkeypatch.setattr(nuscenes, "LONGEST_ROW", 2**10)
    size = (tmp_path / "t.json").write_text(json.dumps([{"token": "a" * 500}] * 4000))
    tracemalloc.start()
    with nuscenes.table(tmp_path, "t") as rows:
        count = sum(1 for _ in rows)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (count, peak < size / 10) == (4000, True)

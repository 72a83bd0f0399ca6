import numpy as np
import pytest
import torch

from heads._support.errors import InputError
from heads.prototypes import place

ROWS = [[1.5, 2.0], [0.0, -2.0], [-1.0, 0.0]]
UNIT = torch.tensor([[0.6, 0.8], [0.0, -1.0], [-1.0, 0.0]])


def save(path, content):
    if isinstance(content, str):
        path.write_text(content, encoding="utf-8")
    elif isinstance(content, np.ndarray):
        np.save(path, content)
    else:
        torch.save(content, path)
    return str(path)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("p.npy", np.array(ROWS) * 1e-200),
        ("p.pt", torch.nn.Parameter(torch.tensor(ROWS, dtype=torch.bfloat16))),
        ("p.csv", "1.5,2\n0,-2\n-1,0\n"),
        ("p.CSV", '\ufeff"1,5";2\n\n0;-2\n-1;0\n;\n'),
        ("p.txt", "# by savetxt\n1.5e0 2\n0 -2\n-1 0"),
        ("p.tsv", "1.5\t2\n0\t-2\n-1\t0"),
    ],
)
def test_rows_become_unit_vectors(tmp_path, name, content):
    assert torch.allclose(place(save(tmp_path / name, content), 3, 2), UNIT)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("p.npy", np.array(ROWS).T, r"shape \(2, 3\).*3 × 2.*Transpose"),
        ("p.npy", np.array([[1, 0], [0, 0], [0, 1]]), "label 1 is zero"),
        ("p.npy", np.array([{}]), "cannot read"),
        ("p.npy", "text", "cannot read"),
        ("p.pt", {"prototypes": UNIT}, "holds a dict"),
        ("p.pt", torch.nn.Linear(2, 3), "not a plain tensor"),
        ("p.pt", "", "cannot read"),
        ("p.pt", "hello", "cannot read"),
        ("p.csv", "1,0\n0,1\nnan,1", "label 2 is zero or not finite"),
        ("p.csv", "x,y\n1,0\n0,1\n1,1", "'x'"),
        ("p.csv", "1,0\n0\n1,1", "columns changed"),
        ("p.csv", "", "empty"),
        ("p.json", "", r"\.npy"),
        ("p.xlsx", "", "as CSV"),
    ],
)
def test_mistakes_name_the_file_and_the_cause(tmp_path, name, content, message):
    with pytest.raises(InputError, match=rf"{name}.*{message}"):
        place(save(tmp_path / name, content), 3, 2)

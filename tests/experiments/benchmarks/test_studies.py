import re

import pytest
import torch
from scipy.stats import entropy
from sklearn.metrics import roc_auc_score

import heads
from experiments.benchmarks import studies
from lightning_modules import load
from tests import layouts
from tests.experiments.benchmarks.tables import printed_rows
from tests.running import ROOT


@torch.no_grad()
def test_the_figures_are_scikit_learns_over_the_known_classes():
    torch.manual_seed(0)
    head, labels = heads.create("euclidean", dim=3, num_classes=4), torch.randint(4, (500,))
    features = torch.randn(500, 3) * torch.where(labels == 1, 2, 6)[:, None]
    probs, known = head(features)[:, [0, 2, 3]].double().softmax(1), labels != 1
    right = torch.tensor([0, 2, 3])[probs.argmax(1)] == labels
    signals = -features.norm(dim=1), entropy(probs, axis=1), -probs.amax(1)
    expected = [float(right[known].double().mean()), *(roc_auc_score(~known, signal) for signal in signals)]
    assert list(studies.signals(head, features, labels, 1).values()) == pytest.approx(expected, abs=1e-4)


def test_the_study_trains_with_no_weight_on_that_class_alone(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    options = {"data.root": layouts.mask_folder(tmp_path / "data"), "data.dataset": "folder"}
    studies.unknown(str(ROOT / "tests/tiny/segment.yaml"), "road", ["euclidean"], [1], options)
    (run,) = tmp_path.glob("runs/*")
    assert (load(run).head_loss.class_weights > 0).tolist() == [True, False, True]
    assert [(row["Head"], row["Seed"]) for row in printed_rows(capsys.readouterr().out)] == [
        ("euclidean", "1")
    ]


def test_figure_2_has_each_heads_surfaces_and_decisions(tmp_path):
    studies.figure_2(str(tmp_path / "figure.svg"), steps=30)
    drawn = (tmp_path / "figure.svg").read_text()
    assert drawn.count('id="surface-0"') == drawn.count('id="regions"') == 3
    assert all(int(share) > 85 for share in re.findall(r"(\d+)% right", drawn)) and "Horospheres" in drawn

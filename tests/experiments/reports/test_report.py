import csv
import itertools
import json
import re
import shutil
import statistics
import string
import subprocess

import numpy as np
import pytest
import yaml
from markdown_it import MarkdownIt
from matplotlib.figure import Figure

from experiments.config.recipes import read
from experiments.reports import Report
from experiments.reports.plots import draw_dims, draw_steps
from experiments.reports.rows import find_runs
from experiments.runs.planning import Planner
from experiments.runs.record import tree_shape
from experiments.sweeps.grid import Sweep
from heads import Hierarchy
from tests.running import ROOT, fit, horolab

PLANNER = Planner()
CUB = {"classes": 200, "training_samples": 5994, "labels_digest": "a"}
CUB["tree_shape"] = tree_shape(Hierarchy.load("cub200"))


@pytest.fixture
def run(tmp_path):
    """Writes the folder of a run that ended with these scores."""
    numbers = itertools.count()

    def write(scores, seed=0, recipe="classify/quick", data=None, below="", **options):
        folder = tmp_path / "runs" / below / f"{next(numbers):03}"
        folder.mkdir(parents=True)
        dotted = {key if "." in key else f"model.{key}": value for key, value in options.items()}
        config = PLANNER.config(recipe, dotted | {"seed_everything": seed})
        (folder / "config.yaml").write_text(yaml.safe_dump(config))
        (folder / "environment.json").write_text(json.dumps([{"data": data} if data else {}]))
        if scores is not None:
            scores = scores if isinstance(scores, dict) else {"top1": scores}
            (folder / "metrics.json").write_text(json.dumps(scores))
        return folder

    return write


@pytest.fixture
def report(tmp_path):
    def rows(*options):
        assert horolab("report", "--output", tmp_path / "out", tmp_path / "runs", *options) == 0
        with (tmp_path / "out" / "report.csv").open() as file:
            return list(csv.DictReader(file))

    return rows


def probed(folder, scores, **settings):
    (folder / "probes").mkdir(exist_ok=True)
    root = yaml.safe_load((folder / "config.yaml").read_text())["data"]["root"]
    record = {
        "settings": {"data": {"root": root}, "untrained": False, "epochs": 100, **settings},
        "scores": {name: {"top1": top1} for name, top1 in scores.items()},
    }
    (folder / "probes" / f"{len(list((folder / 'probes').iterdir()))}.json").write_text(json.dumps(record))


def test_seeds_are_averaged_in_every_format(run, report, tmp_path, capsys):
    scores = [0.5, 0.53, 0.61]
    for seed, top1 in enumerate(scores):
        run({"top1": top1, "ahc": 2.0 + seed}, seed, **{"data.workers": seed})
    [row] = report()
    assert float(row["top1 % mean"]) == pytest.approx(100 * statistics.mean(scores), abs=1e-3)
    assert float(row["top1 % std"]) == pytest.approx(100 * statistics.stdev(scores), abs=1e-3)
    assert row["seeds"] == "3"
    texts = [
        capsys.readouterr().out,
        *((tmp_path / f"out/report.{end}").read_text() for end in ("md", "tex")),
    ]
    assert all("54.7 ± 5.7" in text and "3.00 ± 1.00" in text and "built-in sample" in text for text in texts)
    assert (tmp_path / "out/report.pdf").read_bytes().startswith(b"%PDF")


@pytest.mark.parametrize(
    "change",
    [
        {"dim": 3},
        {"model.optimizer.lr": 0.5},
        {"model.head_options.clip": 1},
        {"model.head_options.clip": None},
        {"trainer.max_epochs": 1},
        {"data.root": "/other"},
        {"data.holdout": 0.2},
        {"data": CUB | {"labels_digest": "edited tree"}},
        {"data": CUB | {"training_samples": 6000}},
    ],
)
def test_differing_runs_are_never_averaged_and_their_rows_differ(run, report, change):
    run(0.5, 0, data=CUB)
    run(0.5, 1, **change)
    first, second = report()
    assert first["seeds"] == second["seeds"] == "1" and first != second


def test_repeats_unfinished_and_tuning_runs_do_not_count(run, report, caplog):
    run(0.2), run(0.9), run(None, 1), run(0.9, 2, below="tuning")
    [row] = report()
    assert (row["seeds"], row["top1 % mean"], row["top1 % std"]) == ("1", "20", "")
    assert "repeats" in caplog.text and "not finished" in caplog.text


def test_runs_of_an_earlier_release_join_new_seeds(tmp_path):
    old = ROOT / "tests/released/0.1.0/classify"
    assert horolab("fit", "--config", old / "config.yaml", "--seed_everything=1", "--run", tmp_path) == 0
    [section] = Report(find_runs([old, tmp_path])).sections
    assert [len(row.results) for row in section.rows] == [2]


def test_verdicts(run, report):
    for seed, noise in enumerate([0.0, 0.01, -0.01]):
        for head, top1 in {"euclidean": 0.5, "cosine": 0.6, "his": 0.51, "ideal": 0.4}.items():
            scores = {"top1": top1 + noise, "ahc": top1 + noise}
            run(scores, seed, head=head, **{"model.optimizer.lr_scale": top1})
    run(0.9, head="geodesic"), run(0.9, head="geodesic", dim=2)
    verdicts = [(row["model.head"], row["verdict"], row["difference"]) for row in report()]
    assert verdicts == [
        ("geodesic", "", ""),
        ("euclidean", "", ""),
        ("cosine", "better", "10"),
        ("geodesic", "too few seeds", "40"),
        ("his", "within noise", "1"),
        ("ideal", "worse", "-10"),
    ]
    assert [row["verdict"] for row in report("--scores", "ahc")][2:] == [
        "worse",
        "",
        "within noise",
        "better",
    ]


def test_specificity_is_ranked_and_judged_beside_the_first_score(run, report, capsys):
    for seed, noise in enumerate([0.0, 0.01, -0.01]):
        for head, (top1, specificity) in {"euclidean": (0.5, 0.5), "his": (0.6, 0.2)}.items():
            notes = {
                "calibrated_on": "the folder val/",
                "calibration_is_random": False,
                "missing_classes": [],
            }
            run({"top1": top1 + noise, "specificity": specificity + noise, **notes}, seed, head=head)
    run(0.1, head="ideal")  # From before runs were calibrated.
    fields = ("rank", "specificity rank", "verdict", "specificity verdict", "specificity mean")
    assert [[row[field] for field in fields] for row in report()] == [
        ["2", "1", "", "", "0.5"],
        ["1", "2", "better", "worse", "0.2"],
        ["3", "", "too few seeds", "", ""],
    ]
    assert "specificity vs euclidean" in capsys.readouterr().out


@pytest.mark.parametrize(("gained", "verdict"), [(1, "within noise"), (12, "better")])
def test_one_image_in_thirty_is_noise_even_if_every_seed_agrees(run, report, gained, verdict):
    for seed, (head, right) in itertools.product(range(3), {"euclidean": 15, "his": 15 + gained}.items()):
        np.save(run(right / 30, seed, head=head) / "correct.npy", np.arange(30) < right)
    assert report()[1]["verdict"] == verdict


def test_a_runs_outcomes_are_those_of_its_predictions(tmp_path, photos):
    scores = fit("classify", tmp_path / "run", f"--data.root={photos}")
    assert horolab("predict", "--config", tmp_path / "run/config.yaml") == 0
    with (tmp_path / "run/predictions/predictions.csv").open() as file:
        right = [row["file"].startswith(row["class"]) for row in csv.DictReader(file)]
    assert np.load(tmp_path / "run/correct.npy").tolist() == right
    assert 0 < np.mean(right) == scores["top1"] < 1


def test_probes_with_other_settings_are_kept_apart(run, report):
    folders = [run({"knn_top1": 0.5}, seed, "pretrain/quick") for seed in range(2)]
    probed(folders[0], {"linear/euclidean": 0.6, "1-shot/logistic": 0.2})
    probed(folders[1], {"linear/euclidean": 0.8}, epochs=5)
    probed(folders[1], {"1-shot/logistic": 0.4})
    probed(folders[1], {"knn": 0.1}, untrained=True)
    means = {key.removesuffix(" % mean"): value for key, value in report()[0].items() if "mean" in key}
    assert means == {
        "knn_top1": "50",
        "linear/euclidean epochs=100": "60",
        "linear/euclidean epochs=5": "80",
        "1-shot/logistic": "30",
        "knn untrained=True": "10",
    }


ON_CUB = {"recipe": "classify/paper", "data.root": "/cub", "data.dataset": "cub200"}


def test_a_papers_figure_stands_beside_a_run_of_its_recipe_on_its_dataset(run, report, capsys):
    run({"top1": 0.1, "ahc": 3.0}, data=CUB, **ON_CUB)
    [row] = report()
    assert (row["top1 % published"], row["ahc published"], row["top1 % mean"]) == ("56.3 ± 0.8", "1.63", "10")
    assert "Published, not measured here: Berg et al., Table 2" in capsys.readouterr().out


@pytest.mark.parametrize(
    "change",
    [
        {"trainer.max_epochs": 5},
        {"dim": 5},
        {"data.root": None},
        {"data": CUB | {"training_samples": 600}},
        {"data": CUB | {"tree_shape": "another"}},
    ],
)
def test_and_beside_no_other_run(run, report, change):
    run(0.1, **{"data": CUB, **ON_CUB, **change})
    assert "top1 % published" not in report()[0]


@pytest.mark.parametrize(
    ("name", "figures"),
    [
        ("horospherical/ahc", 16),
        ("horospherical/bias", 10),
        ("horospherical/classification", 32),
        ("hmsn/tables-1-2", 3),
        ("hmsn/table-3", 4),
    ],
)
def test_the_shipped_grids_meet_the_papers_figures(run, report, name, figures):
    sweep, is_hmsn = Sweep.read(name), name.startswith("hmsn")
    data = CUB | {"classes": 1000, "training_samples": 1281167} if is_hmsn else CUB
    for cell in sweep.cells({"data.root": "/data", "data.dataset": "imagenet" if is_hmsn else "cub200"}):
        if cell.seeds == (0,):
            folder = run({"top1": 0.1, "ahc": 1.0}, 0, sweep.recipe, data, **cell.options)
            probed(folder, {"linear/euclidean": 0.1, "linear/poincare_mlr": 0.1})
    assert sum(bool(value) for row in report() for key, value in row.items() if "published" in key) == figures


def test_users_text_stays_text(run, report, tmp_path):
    nasty = r"=1+1 <b>*a*</b> | _x_ [l](u) $\y$ 50% &amp;"
    run(0.5, backbone=nasty, **{"data.root": "/d/<i>$a^$"})
    run(0.5, **{"data.root": "/d/<i>$a^$"})
    assert report()[0]["model.backbone"] == f"'{nasty}"
    tokens = MarkdownIt("commonmark").enable("table").parse((tmp_path / "out/report.md").read_text())
    inline = [child for token in tokens if token.type == "inline" for child in token.children]
    marked = [n for n, child in enumerate(inline) if child.type != "text"]
    assert {inline[n + 1].content for n in marked[::2]} == {"50.0"}  # Only the best scores are in bold.
    assert nasty in [child.content for child in inline]
    assert r"\$\textbackslash{}y\$ 50\% \&amp;" in (tmp_path / "out/report.tex").read_text()


def test_the_report_tells_the_tree_from_the_curvature(run, report, capsys):
    smart, uniform = ({"model.head_options.init": init} for init in ("smart", "uniform"))
    rows = [("euclidean", {}, 0.5), ("euclidean", smart, 0.6), ("horosphere", {}, 0.3)]
    rows += [("horosphere_scaled", {}, 0.55), ("horosphere_scaled", uniform, 0.9), ("cosine", smart, 0.8)]
    for (seed, noise), (head, options, top1) in itertools.product(enumerate([0, 0.001]), rows):
        run(top1 + noise, seed, head=head, dim=3, **options, **{"model.optimizer.lr_scale": top1})
    run(0.99, head="horosphere", dim=4)
    assert [row["difference"] for row in report()] == ["", "10", "30", "-20", "5", "40", ""]
    printed = " ".join(capsys.readouterr().out.split())
    assert re.search(r"The tree at dim 3: [^.]* \+10\.0 \[.{,15}\] in top-1, better", printed)
    added = r"adds -5\.0 \[.{,15}\] in top-1 to the best flat row that knows the tree \(euclidean\), worse"
    assert re.search(rf"The curvature at dim 3: [^.]*\(horosphere_scaled\) {added}", printed)


@pytest.mark.parametrize(
    ("guided", "said"),
    [(0.7, r"\+0\.0 .*\(metric_guided\), within noise"), (0.4, r"\+10\.0 .*\(euclidean\)")],
)
def test_what_flat_prototypes_gain_too_is_not_put_down_to_the_curvature(run, report, capsys, guided, said):
    rows = [("euclidean", {}, 0.5), ("euclidean", {"model.head_options.init": "smart"}, 0.6)]
    rows += [("horosphere", {}, 0.7), ("metric_guided", {}, guided)]
    for (seed, noise), (head, options, top1) in itertools.product(enumerate([0, 0.001]), rows):
        run(top1 + noise, seed, head=head, dim=2, **options)
    report()
    assert re.search(f"The curvature at dim 2: [^.]* adds {said}", " ".join(capsys.readouterr().out.split()))


def test_latex_has_words_for_keys_and_no_absolute_path(run, report, tmp_path):
    for seed, (head, top1) in itertools.product(range(2), {"euclidean": 0.6, "/home/me/a.py:B": 0.5}.items()):
        folder = run({"knn_top1": top1, "ahc": 1}, seed, **{"data.root": "/home/me/birds"})
        config = yaml.safe_load((folder / "config.yaml").read_text())
        config["model"] |= {"head": head, "head_options": {"init": f"/home/me/{top1}/start.pt"}}
        config["model"]["optimizer"]["lr_scale"] = 2
        (folder / "config.yaml").write_text(yaml.safe_dump(config))
        probed(folder, {"linear/poincare_mlr": 0.5}, data={"root": f"/home/me/set {seed}"})
    report()
    tex = (tmp_path / "out/report.tex").read_text()
    assert "/home" not in tex and r"\_" not in tex
    for text in ("Classification on birds.", "k-NN top-1", "LR scale", "0.5/start.pt", "$-$10.0", "set 1"):
        assert text in tex.replace("\\\\", " ")


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex with booktabs")
def test_latex_compiles_whatever_signs_a_name_has(run, report, tmp_path):
    name = f"[é {string.punctuation} -- ''\x01"
    for dim, weight in enumerate([1, 2], 2):
        config_file = run(0.5, dim=dim, **{"data.root": f"/d/{name}"}) / "config.yaml"
        config = yaml.safe_load(config_file.read_text())
        config["model"]["head"], config["data"]["class_weights"] = name, {"cat|dog": weight}
        config_file.write_text(yaml.safe_dump(config))
    report()
    # \showoutput logs each sign that is set, with its font: in the text font, | and " would be other signs.
    document = r"\documentclass{article}\usepackage{booktabs}\showoutput\begin{document}\input{report}"
    command = ["pdflatex", "-halt-on-error", "-jobname=paper", document + r"\end{document}"]
    subprocess.run(command, cwd=tmp_path / "out", check=True, capture_output=True, stdin=subprocess.DEVNULL)
    log = (tmp_path / "out/paper.log").read_text(errors="replace")
    assert "OMS/cmsy" in log and not re.search(r'OT1/cmr/\S+ [|"<>]', log)
    assert r"cat\textbar{}dog" in (tmp_path / "out/report.tex").read_text()


def test_the_plot_has_a_line_for_each_setting_whatever_rate_was_tuned(run, tmp_path):
    for dim, head in itertools.product([16, 2], ["euclidean", "his"]):
        run(dim / 100 + len(head) / 100, head=head, dim=dim, **{"model.optimizer.lr_scale": dim})
    draw_dims(Report(find_runs([tmp_path])).sections[0], figure := Figure(layout="constrained"))
    assert [text.get_text() for text in figure.legends[0].get_texts()] == ["euclidean", "his"]
    points = [container.lines[0].get_xydata() for container in figure.axes[0].containers]
    np.testing.assert_allclose(points, [[[2, 11], [16, 25]], [[2, 5], [16, 19]]])


def in_rounds(*top1, cut=False):
    curve = [{"step": 125 * 2**n, "top1": score} for n, score in enumerate(top1)]
    return {"top1": top1[-1], "held_out_curve": curve, "still_improving": cut}


def test_a_curve_is_the_mean_over_all_seeds_and_a_row_that_was_cut_is_marked(run, report, tmp_path, capsys):
    (
        run(in_rounds(0.1, 0.2, 0.2), 0, head="euclidean"),
        run(in_rounds(0.2, 0.3, 0.4, 0.4), 1, head="euclidean"),
    )
    run(in_rounds(0.1, 0.1), 0, head="his"), run(in_rounds(0.1, 0.7, cut=True), 1, head="his")
    assert [row["still_improving"] for row in report()] == ["False", "True"]
    marked = [line.split()[0] for line in capsys.readouterr().out.splitlines() if "†" in line]
    assert marked == ["his", "†"] and (tmp_path / "out/report-steps.png").is_file()
    draw_steps(Report(find_runs([tmp_path / "runs"])).sections[0], figure := Figure(layout="constrained"))
    np.testing.assert_allclose(
        figure.axes[0].lines[0].get_xydata(), [[125, 15], [250, 25], [500, 30], [1000, 30]]
    )


def test_a_papers_table_has_heads_down_dims_across_and_the_best_in_bold(run, report, tmp_path):
    rows = {("euclidean", 2): 0.3, ("euclidean", 50): 0.7, ("/home/me/my.py:Mine", 2): 0.5}
    rows |= {("ideal", 2): 0.2, ("ideal", 50): 0.6}
    for (head, dim), top1 in rows.items():
        config_file = run({"top1": top1, "ahc": top1}, dim=dim) / "config.yaml"
        config = yaml.safe_load(config_file.read_text())
        config["model"] |= {"head": head, "head_options": {"clip": 2} if head == "ideal" else None}
        config_file.write_text(yaml.safe_dump(config))
    report()
    lines = [line.replace(" ", "") for line in (tmp_path / "out/report.md").read_text().splitlines()]
    first = lines.index("|Head|dim2|dim50|")
    assert lines[first + 2 : first + 5] == [
        "|euclidean|30.0|**70.0**|",
        "|Mine|**50.0**||",
        "|ideal|20.0|60.0|",
    ]
    assert "|ideal|**0.20**|**0.60**|" in lines  # The lowest AHC is the best.
    tex = (tmp_path / "out/report.tex").read_text()
    assert r"Mine & \textbf{50.0} &" in tex and "my.py" not in tex


def test_a_trees_shape_is_that_of_its_groups_whatever_they_are_called():
    pets = Hierarchy(["a", "b", "c", "root", "x", "y"], [4, 4, 5, -1, 3, 3])
    renamed = Hierarchy(["a", "b", "c", "q", "p", "top"], [4, 4, 3, 5, 5, -1])
    other = Hierarchy(["a", "b", "c", "root", "x", "y"], [4, 5, 5, -1, 3, 3])
    assert tree_shape(pets) == tree_shape(renamed) != tree_shape(other)


def test_the_papers_cifar100_tree_is_known_and_is_not_the_built_in_one(real_data):
    built_in, published = Hierarchy.load("cifar100"), read(ROOT / "experiments/reports/published.yaml")
    theirs = Hierarchy.load(real_data / "trees/cifar100-edges.csv", sorted(built_in.classes))
    assert published["datasets"]["cifar100"]["tree_shape"] == tree_shape(theirs) != tree_shape(built_in)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["missing"], "does not exist"),
        (["runs", "--scores", "top"], "Did you mean 'top1'"),
        (["empty"], "no finished"),
    ],
)
def test_mistakes_are_named(run, tmp_path, monkeypatch, capsys, arguments, message):
    monkeypatch.chdir(tmp_path)
    run(0.5), (tmp_path / "empty").mkdir()
    assert horolab("report", *arguments) == 2
    assert message in capsys.readouterr().err

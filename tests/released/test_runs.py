"""The runs of every release score, predict and resume as they did under 0.2.0, with their data elsewhere."""

import json
import shutil
from pathlib import Path

import pytest

from horolab import Calibration, load
from tests.released import folders, stored
from tests.released.stored import HERE, Copy, printed, results
from tests.running import TASKS, horolab, metrics

RELEASES = sorted(file.parent.name for file in HERE.glob("*/results.json"))
RECORDS = {
    f"{release}/{name}": record for release in RELEASES for name, record in results(release)["runs"].items()
}
WITH_DATA = [name for name, record in RECORDS.items() if "--data.root" in record["command"]]
NAMED = [name for name in WITH_DATA if "--run" in RECORDS[name]["command"]]
FINISHED = [name for name in RECORDS if (HERE / name / "metrics.json").exists()]


def runs(names=RECORDS, quick=RECORDS):
    """Parametrises a test by ``names``. Those that are not ``quick`` are slow."""
    cases = [pytest.param(name, marks=[] if name in quick else pytest.mark.slow) for name in names]
    return pytest.mark.parametrize("name", cases)


def of(release, *names):
    return [f"{release}/{name}" for name in names]


def close(recorded, tolerance=1e-4):
    """For ``recorded`` with its nested numbers, on any processor."""
    if isinstance(recorded, dict):
        return {key: close(value, tolerance) for key, value in recorded.items()}
    if isinstance(recorded, list):
        return [close(value, tolerance) for value in recorded]
    return pytest.approx(recorded, rel=tolerance, abs=tolerance) if isinstance(recorded, float) else recorded


def holds(found, recorded, tolerance):
    """Later releases may add keys."""
    assert {key: found.get(key) for key in recorded} == close(recorded, tolerance)


def root_of(run):
    return Path(run.data[0].partition("=")[2])


def contents(folder):
    return {file.relative_to(folder): file.read_bytes() for file in folder.rglob("*") if file.is_file()}


@pytest.fixture(autouse=True)
def beside_the_data(one_thread, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    folders.write_all(tmp_path)


@pytest.fixture
def run(name):
    return Copy.of(*name.split("/"), RECORDS[name])


@runs(quick=[*of("0.1.0", "classify"), *of("0.2.0", *TASKS)])
def test_a_run_loads_and_stays_as_it_is(name, run):
    model = load(run.folder)
    assert model.name == run.config["task"] and not model.training
    assert contents(run.folder) == contents(HERE / name)


@runs(quick=[*of("0.1.0", "classify"), *of("0.2.0", "pretrain-photos", "segment", "lidar", "similar")])
def test_a_run_scores_as_before(name, run):
    holds(run.scores(), RECORDS[name]["scores"], 2e-3)


@runs(quick=of("0.2.0", "similar", "table", "dev-left-out", "masks-pooled"))
def test_a_run_validates_on_the_same_samples(name, run):
    assert run.validation_samples() == RECORDS[name]["validation samples"]


@runs(quick=[*of("0.1.0", *TASKS), *of("0.2.0", *TASKS, "cached")])
def test_a_run_answers_as_before(name, run):
    assert run.answers() == close(RECORDS[name]["answers"])
    if recorded := RECORDS[name].get("answers at the accuracy"):
        assert run.answers(stored.ACCURACY) == close(recorded)


@runs(quick=[*of("0.1.0", "pretrain"), *of("0.2.0", "lidar", "unfinished", "blank")])
def test_a_run_resumes_as_before(name, run):
    assert run.later_losses() == close(RECORDS[name]["later losses"], 1e-3)


@runs(FINISHED, quick=[*of("0.1.0", "classify"), *of("0.2.0", "cached", "dev-left-out", "masks-pooled")])
def test_the_command_that_began_a_run_finds_it_finished(name, run):
    assert f"already finished, in {run.folder}" in run.fit()
    assert metrics(run.folder) == metrics(HERE / name)
    assert list(Path("runs").iterdir()) == [run.folder]


@runs(WITH_DATA, quick=[])
def test_a_run_that_was_opened_keeps_its_samples_when_the_data_moves_again(name, run, tmp_path, monkeypatch):
    run.fit()
    folders.write_all(tmp_path / "again")
    shutil.move("runs", "again")
    shutil.rmtree(root_of(run))
    monkeypatch.chdir("again")
    assert "already finished" in run.fit()
    assert run.validation_samples() == RECORDS[name]["validation samples"]


@runs(FINISHED, quick=[])
def test_a_run_without_its_scores_gets_them_again(name, run):
    for file in ("metrics.json", "backup/metrics.json.gz"):
        (run.folder / file).unlink(missing_ok=True)
    run.fit()
    recorded = metrics(HERE / name)
    if name.startswith("0.1.0"):  # It is calibrated on the way, which that release could not do.
        recorded.pop("ece", None)
    holds(metrics(run.folder), recorded, 2e-3)


@runs(NAMED, quick=of("0.2.0", "table", "segment", "lidar"))
def test_a_run_refuses_a_changed_file(name, run, capsys):
    files = sorted(root_of(run).rglob("*"))
    *_, other, changed = (f for f in files if f.suffix in (".png", ".bin") and "masks" not in f.parts)
    shutil.copy(other, changed)  # Of the same size.
    assert horolab("fit", *run.command) == 2
    message = capsys.readouterr().err
    assert "data has changed" in message and changed.stem in message


@runs(of("0.2.0", "similar", "unfinished"))
def test_a_run_refuses_added_and_removed_files(run, capsys):
    Path("photos/cat/03.png").unlink()
    shutil.copy("new/dog/00.png", "photos/dog/stray.png")
    assert horolab("fit", *run.command) == 2
    message = capsys.readouterr().err
    assert "cat/03.png" in message and "dog/stray.png" in message


@pytest.mark.slow
@pytest.mark.parametrize("release", RELEASES)
def test_a_report_shows_every_run(release):
    copies = [Copy.of(release, *item).folder for item in results(release)["runs"].items()]
    holds(stored.reported(copies), results(release)["report"], 1e-5)


def test_a_saved_calibration_answers_as_before():
    recorded = json.loads((HERE / "0.2.0" / "calibration-answers.json").read_bytes())
    calibration = Calibration.load(HERE / "0.2.0" / "calibration.json")
    assert stored.calibrated_answers(calibration) == close(recorded, 1e-6)


@runs(["0.2.0/similar"], quick=[])
def test_an_export_describes_its_model_as_before(run):
    pytest.importorskip("onnxscript")
    printed("export", run.folder, "--format=onnx", "--output=export")
    recorded = json.loads((HERE / "0.2.0" / "model.json").read_bytes())
    holds(json.loads(Path("export/model.json").read_bytes()), recorded, 1e-5)

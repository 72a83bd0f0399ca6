"""review.html in a real browser, from the disk, and its table in the two commands that it shows."""

import csv
import json
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from scipy import stats

from datamodules.images import list_images
from experiments.predict import Predictor
from experiments.runs.folder import Run
from experiments.runs.record import Record
from tests import layouts
from tests.running import fit, horolab, metrics

pytestmark = pytest.mark.slow
CLASSES = ["<b>bold", "=1+1", 'a "b", c', "猫"]
TREE = {"</script><i>": CLASSES[:2], "pets": CLASSES[2:]}
FILES = ["<img src=x onerror=alert(1)>", "=1+1", "'=2", 'say "hi", 你好', "#5 50%?"]


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def opened(browser):
    """Opens a page. Any error, dialog or request that leaves the page's folder fails the test."""
    context, problems = browser.new_context(viewport={"width": 1280, "height": 800}), []

    def open_page(file):
        page, folder = context.new_page(), Path(file).resolve().parent.as_uri()
        for event in ("pageerror", "dialog", "requestfailed"):
            page.on(
                event,
                lambda found: getattr(found, "failure", "") == "net::ERR_ABORTED" or problems.append(found),
            )
        page.on("request", lambda request: request.url.startswith(folder) or problems.append(request.url))
        page.goto(Path(file).resolve().as_uri())
        return page

    yield open_page
    context.close()
    assert not problems


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    """A run, and its answers for 40 new photos, each of which has its class's number in its name."""
    folder = tmp_path_factory.mktemp("review")
    layouts.class_folders(folder / "photos", CLASSES, 16, ("",))
    (folder / "tree.json").write_text(json.dumps(TREE))
    data = [
        "--data.root",
        folder / "photos",
        "--data.hierarchy",
        folder / "tree.json",
        "--data.val_fraction",
        0.5,
    ]
    fit(
        "classify",
        folder / "run",
        *data,
        "--trainer.max_epochs",
        15,
        "--trainer.check_val_every_n_epoch",
        15,
        "--data.batch_size",
        12,
    )
    for n in range(40):
        picture = layouts.picture(n % 4, (24, 32), 100 + n)
        layouts.save(folder / "new photos" / f"{FILES[n % 5]} {n} of {n % 4}.png", picture)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        words = ["--ckpt_path", folder / "run", "--input", folder / "new photos", "--accuracy", 0.9]
        assert horolab("predict", *words, "--output", "out") == 0
    return folder


@pytest.fixture
def home(made, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(made, tmp_path / "home"))


def table(file):
    with Path(file).open(encoding="utf-8-sig", newline="") as lines:
        return list(csv.DictReader(lines))


def answers():
    return {re.sub("^'(?==1)", "", row["file"]): row for row in table("out/predictions.csv")}


def label(page, letters=""):
    """Gives the photo that is on show a label from the keyboard, and returns its name."""
    file = page.text_content("#file")
    page.keyboard.type(letters)
    page.keyboard.press("Enter")
    return file


def saved(page):
    with page.expect_download() as download:
        page.click("#save")
    download.value.save_as(Path("out", download.value.suggested_filename))
    return [shlex.split(page.text_content(f"#{name}"))[1:] for name in ("calibrate", "fit")]


def test_from_the_keyboard_to_a_guarantee_and_to_more_training(home, opened, capsys):
    page, given = opened("out/review.html"), {}
    page.focus("#check")
    page.keyboard.press("Enter")
    for _ in range(21):
        truth = int(page.text_content("#file")[-5])
        given[label(page, ["<b", "=1", '"b"', "猫"][truth])] = CLASSES[truth]
    file = label(page)
    given[file] = answers()[file]["best_class"].lstrip("'")
    for letters, name in {"pet": "pets", "none": "(none of these)"}.items():
        given[label(page, letters)] = name
    slip = label(page, "a slip")
    page.keyboard.press("Control+z")
    page.keyboard.press("Escape")

    page.reload()
    page.click("#check")
    assert page.text_content("#file") == slip and page.text_content("#step").endswith("photo 25")
    page.keyboard.press("Escape")
    page.locator(".card:not(:has(.right, .wrong))").first.press("Enter")
    chosen = label(page, CLASSES[1])
    page.keyboard.press("Escape")
    groups = {name: group for group, names in TREE.items() for name in names}
    right = sum(
        answers()[file]["class"].lstrip("'") in ("(unsure)", name, groups.get(name))
        for file, name in given.items()
    )
    low, high = stats.binomtest(right, 24).proportion_ci(method="wilson")
    tally = f"24 checked, {right / 24:.1%} right (95% interval: {low:.0%} to {high:.0%}). 1 chosen."
    assert page.text_content("header .tally") == tally

    calibrate, train = saved(page)
    rows = table("out/labels.csv")
    assert [row["drawn"] for row in rows] == ["random"] * 24 + ["chosen"] and len(rows[0]) == 3
    assert not any(cell.startswith("=") for row in rows for cell in row.values())
    assert (
        horolab(*calibrate) == 0
        and "now guarantees any share of right answers up to 96%" in capsys.readouterr().out
    )
    scores, model = metrics(Path("run")), Predictor("run").model
    assert (scores["calibration_samples"], scores["calibrated_on"]) == (24, "drawn at random from new photos")
    names = [model.tree.names[node] for node in model.calibrated.evidence.rows.labels]
    assert sorted(names) == sorted(name.replace("(none of these)", "root") for name in given.values())

    assert horolab(*train) == 0
    added = {
        i.file: (i.label, i.split) for i in Record.read(Run(Path("run-more"))).items if "new photos" in i.file
    }
    trained = {file: name for file, name in (given | {chosen: CLASSES[1]}).items() if "none" not in name}
    assert added == {f"new photos/{file}": (name, "train") for file, name in trained.items()}
    assert horolab(*(word.replace("run", "run-more") for word in calibrate)) == 2
    assert "was trained on all but 1 of these 24" in capsys.readouterr().err


def test_it_is_browsed_by_the_tree_and_sorted(home, opened):
    page, rows = opened("out/review.html"), answers()
    assert "run: the head horosphere" in (about := page.text_content("#about"))
    assert "Expect 90%" in about and "32 images" in about

    def shown():
        page.locator(".card").first.click()
        files = []
        while page.text_content("#file") not in files:
            files.append(page.text_content("#file"))
            page.keyboard.press("ArrowRight")
        page.keyboard.press("Escape")
        return [rows[file] for file in files]

    chances = [round(float(row["best_probability"]), 4) for row in shown()]
    assert len(chances) == 40 and chances == sorted(chances)
    page.select_option("#sort", "novelty")
    page.click(".pick[title=pets]")
    pets = [row for row in rows.values() if "pets" in (row["class"], row["ancestors"])]
    novelties = [round(float(row["novelty"]), 3) for row in shown()]
    assert novelties == sorted((round(float(row["novelty"]), 3) for row in pets), reverse=True)
    assert page.text_content("#place") == f"pets · {len(pets)} photos"

    page.locator(".card").first.click()
    chances = Predictor("run").arrays(Path("new photos", page.text_content("#file")))["probabilities"]
    expected = [f"{share:.0%}" for share in (chances[2:].sum(), chances.max())]
    assert [text.split()[-1] for text in page.locator(".step > small").all_text_contents()] == expected
    assert page.evaluate("document.querySelector('#large').decode().then(() => large.naturalWidth)") == 32
    assert not page.locator("i, b b, img[src=x]").count()


def test_the_order_and_the_work_outlast_other_answers_and_a_held_key_labels_once(home, opened):
    orders = []
    for options in (["--accuracy", 0.9], ["--among", "pets"]):
        assert (
            horolab("predict", "--ckpt_path", "run", "--input", "new photos", "--output", "out", *options)
            == 0
        )
        page = opened("out/review.html")
        page.select_option("#sort", "random order")
        orders.append([card.get_attribute("title") for card in page.locator(".card").all()])
        page.click("#check")
        assert page.text_content("#file") == orders[0][len(orders) - 1]
        for _ in range(3):
            page.keyboard.down("Enter")
        page.close()
    assert orders[0] == orders[1] != sorted(orders[0])
    page = opened("out/review.html")
    page.evaluate("window.confirm = () => true")
    page.click("#clear")
    page.reload()
    assert page.text_content("header .tally") == "No photo is checked yet."


def test_the_commands_name_the_checkpoint_that_answered_and_own_up_to_missing_paths(home, made):
    shutil.copy("run/checkpoints/last.ckpt", "run/checkpoints/best.ckpt")
    Predictor("run/checkpoints/best.ckpt").write(made / "new photos", "other")
    expected = (
        "calibrate run/checkpoints/best.ckpt --data.root 'PATH/TO/new photos' --data.labels other/labels.csv"
    )
    assert expected in Path("other/review.html").read_text()


def test_only_the_rows_in_view_exist(home, opened):
    text = Path("out/review.html").read_text()
    data = json.loads(held := re.search(r'application/json">(.*?)</script>', text)[1])
    data["photos"] = [[key, f"{n}", *rest] for n in range(250) for key, _, *rest in data["photos"]]
    Path("out/review.html").write_text(text.replace(held, json.dumps(data).replace("<", "\\u003c")))
    page = opened("out/review.html")
    page.select_option("#sort", "file name")
    page.evaluate("scroller.scrollTop = scroller.scrollHeight")
    page.wait_for_selector(".card[title='249']")
    assert page.locator(".card").count() < 60


def test_the_folder_holds_no_absolute_path_and_its_thumbnails_are_never_data(made, tmp_path):
    assert str(made.parent) not in (made / "out/review.html").read_text()
    assert len(list((made / "out/review_files").glob("*.jpg"))) == 40 and not list_images(made / "out")
    photo = Image.fromarray(np.zeros((900, 1800, 3), np.uint8))
    layouts.save(tmp_path / "in/a.jpg", photo, comment="private", exif=b"Exif\0\0II*\0\x08\0\0\0\0\0private")
    Predictor(made / "run").write(tmp_path / "in", tmp_path / "out")
    [small] = (tmp_path / "out/review_files").glob("*.jpg")
    assert Image.open(small).size == (512, 256) and b"private" not in small.read_bytes()
    assert str(tmp_path.parent) not in (tmp_path / "out/review.html").read_text()
    (tmp_path / "in/a.jpg").rename(tmp_path / "in/b.jpg")
    Predictor(made / "run").write(tmp_path / "in", tmp_path / "out")
    assert not small.exists()


def test_a_segmentation_shows_its_overlays_by_uncertainty(tmp_path, opened):
    fit("segment", tmp_path / "run")
    for n, name in enumerate(FILES):
        layouts.save(tmp_path / "in" / f"{name}.png", layouts.picture(n, (40, 600)))
    words = [
        "predict",
        "--ckpt_path",
        tmp_path / "run",
        "--input",
        tmp_path / "in",
        "--output",
        tmp_path / "out",
    ]
    assert horolab(*words, "--radius") == 0 and len(list(tmp_path.glob("out/radius/*.tif"))) == 5
    assert horolab(*words) == 0 and not list(tmp_path.glob("out/radius/*"))
    page = opened(tmp_path / "out/review.html")
    doubts = {
        re.sub("^'(?==1)", "", r["file"]): float(r["mean_uncertainty"])
        for r in table(tmp_path / "out/predictions.csv")
    }
    shown = [round(doubts[card.get_attribute("title")], 4) for card in page.locator(".card").all()]
    assert shown == sorted(shown, reverse=True) and len(shown) == 5 and not page.is_visible("#check")
    page.locator(".card").first.click()
    for _ in FILES:
        assert page.evaluate("large.decode().then(() => large.naturalWidth)") == 600
        page.keyboard.press("ArrowRight")

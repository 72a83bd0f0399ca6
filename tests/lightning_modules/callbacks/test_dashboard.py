"""What runs leave for TensorBoard, read as TensorBoard reads it."""

import io
import json
import re
import shutil
import signal
from types import SimpleNamespace

import pytest
import torch
from PIL import Image
from tensorboard.backend.event_processing import data_provider, plugin_event_multiplexer
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.context import RequestContext
from tensorboard.plugins.base_plugin import TBContext
from tensorboard.plugins.custom_scalar.custom_scalars_plugin import CustomScalarsPlugin
from tensorboard.plugins.hparams import api_pb2, backend_context, list_session_groups

from lightning_modules import Classification
from lightning_modules.callbacks import drawing
from lightning_modules.callbacks.checkpointing import Checkpointing
from tests import layouts
from tests.running import (
    ROOT,
    TASKS,
    assert_identical,
    checkpoint,
    finish,
    fit,
    horolab,
    metrics,
    start,
    tiny,
)

ON = ["--pictures", "true"]
SHARED = {"disk", "distances"}
DRAWN = {
    "pretrain": SHARED | {"views", "nearest", "thumbnails"},
    "classify": SHARED | {"confusion", "regions", "answers", "thumbnails"},
    "segment": SHARED | {"confusion", "predictions"},
    "lidar": SHARED | {"confusion", "predictions"},
}
HEADLINE = {"pretrain": "knn_top1", "classify": "top1", "segment": "miou", "lidar": "miou"}


def options(task):
    dim = ["--model.dim", "2"] if task == "classify" else []
    return ["--trainer.log_every_n_steps", "1", "--trainer.max_epochs", "2", *dim]


def files(run):
    return {file.stem for file in (run / "pictures").iterdir()}


def board(folder):
    runs = plugin_event_multiplexer.EventMultiplexer().AddRunsFromDirectory(str(folder))
    return TBContext(data_provider=data_provider.MultiplexerDataProvider(runs.Reload(), str(folder)))


def hparams_rows(folder):
    request = api_pb2.ListSessionGroupsRequest(allowed_statuses=api_pb2.Status.values(), slice_size=99)
    handler = list_session_groups.Handler(
        RequestContext(), backend_context.Context(board(folder)), "", request
    )
    return {
        group.name: (group.hparams, {metric.name.tag: metric.value for metric in group.metric_values})
        for group in handler.run().session_groups
    }


def stop_once_at(step, monkeypatch):
    def stop(self, trainer, *_):
        if trainer.global_step + 1 == step:
            signal.raise_signal(signal.SIGTERM)

    monkeypatch.setattr(Checkpointing, "on_train_batch_start", stop)


@pytest.fixture(scope="module")
def drawn(tmp_path_factory):
    """A run of each task, made when first asked for, with pictures in the middle as well as at the end."""
    folder = tmp_path_factory.mktemp("drawn")

    def run(task):
        if not (folder / task).exists():
            with pytest.MonkeyPatch.context() as patch:
                patch.setattr(drawing, "SHARE_OF_TIME", 1e9)
                patch.setattr("lightning_modules.pictures.sample.POINTS", 60)
                fit(task, folder / task, *ON, *options(task))
        return folder / task

    return run


@pytest.mark.parametrize("task", TASKS)
def test_the_tags_of_each_task(task, drawn):
    run = drawn(task)
    events = EventAccumulator(str(run)).Reload()
    scalars = set(events.Tags()["scalars"])
    assert {"train/loss", "train/lr", "train/feature_norm", f"val/{HEADLINE[task]}"} <= scalars
    assert set(events.Tags()["images"]) == {f"pictures/{name}" for name in DRAWN[task]}
    assert files(run) == DRAWN[task]
    for name in DRAWN[task]:
        earlier, last = events.Images(f"pictures/{name}")
        assert [earlier.step, last.step] == [event.step for event in events.Scalars(f"val/{HEADLINE[task]}")]
        assert last.encoded_image_string == (run / "pictures" / f"{name}.png").read_bytes()
        assert Image.open(io.BytesIO(last.encoded_image_string)).size == (last.width, last.height)

    layout = CustomScalarsPlugin(board(run)).layout_impl(RequestContext(), "")
    patterns = [
        chart["multiline"]["tag"][0] for group in json.loads(layout)["category"] for chart in group["chart"]
    ]
    assert len(patterns) >= 6
    assert all(any(re.match(pattern, tag) for tag in scalars) for pattern in patterns)


@pytest.mark.parametrize(("task", "road"), [("segment", (128, 64, 128)), ("lidar", (0, 207, 191))])
def test_scenes_have_their_datasets_colours(task, road, drawn):
    picture = Image.open(drawn(task) / "pictures/predictions.png").convert("RGB")
    counts = {colour: count for count, colour in picture.getcolors(2**24)}
    assert counts[road] > 1000  # More than the legend's swatch.


@pytest.mark.parametrize("task", TASKS)
def test_drawing_changes_no_weight(task, drawn, tmp_path):
    assert fit(task, tmp_path, *options(task)) == metrics(drawn(task))
    assert_identical(checkpoint(tmp_path)["state_dict"], checkpoint(drawn(task))["state_dict"])
    assert not (tmp_path / "pictures").exists()


def test_hparams_has_a_row_a_run_whatever_its_task_and_however_it_ended(tmp_path, monkeypatch):
    fit("pretrain", tmp_path / "pretrain")
    shutil.copytree(tmp_path / "pretrain", tmp_path / "same options")
    fit("lidar", tmp_path / "scored afterwards", "--trainer.check_val_every_n_epoch", "5")
    stop_once_at(4, monkeypatch)
    resumed = tiny("classify", tmp_path / "resumed", "--trainer.max_epochs", "2")
    assert horolab(*resumed) == 128 + signal.SIGTERM
    assert hparams_rows(tmp_path)["resumed"][1] == {}
    assert horolab(*resumed) == 0

    rows = hparams_rows(tmp_path)
    assert rows.keys() == {run.name for run in tmp_path.iterdir()}
    for name, (columns, scores) in rows.items():
        headline = HEADLINE[columns["task"].string_value]
        assert scores[f"val_final/{headline}"] == pytest.approx(metrics(tmp_path / name)[headline])
        assert columns["dim"].number_value == checkpoint(tmp_path / name)["hyper_parameters"]["dim"]
    assert hparams_rows(tmp_path / "resumed") == {".": rows["resumed"]}


def test_the_history_starts_at_the_start_survives_a_stop_and_stays_bounded(tmp_path, monkeypatch):
    monkeypatch.setattr(drawing, "MOST_SNAPSHOTS", 4)
    longer = ["--trainer.max_epochs", "3", "--model.dim", "2"]
    fit("classify", tmp_path / "whole", *longer)
    whole = checkpoint(tmp_path / "whole")[drawing.HISTORY]
    assert list(whole) == [0, 2, 5]
    angles = torch.atan2(whole[0][:, 1], whole[0][:, 0]).sort().values
    torch.testing.assert_close(angles.diff(), torch.full((9,), torch.pi / 5))
    assert not torch.equal(whole[0], whole[5])

    further = ["--trainer.max_epochs", "12", "--model.dim", "2", "--ckpt_path", tmp_path / "whole"]
    fit("classify", tmp_path / "further", *further, "--trainer.check_val_every_n_epoch", "12")
    assert list(checkpoint(tmp_path / "further")[drawing.HISTORY]) == [0, 5, 9, 20]

    stop_once_at(4, monkeypatch)
    assert horolab(*tiny("classify", tmp_path / "stopped", *longer)) == 128 + signal.SIGTERM
    fit("classify", tmp_path / "stopped", *longer)
    assert_identical(checkpoint(tmp_path / "stopped")[drawing.HISTORY], whole)


def test_a_run_from_before_histories_resumes_without_a_false_start(tmp_path):
    released = ROOT / "tests" / "released" / "0.1.0" / "classify"
    longer = ["--trainer.max_epochs", "2", "--run", tmp_path, "--ckpt_path", released, "--pictures", "false"]
    assert horolab("fit", "--config", released / "config.yaml", *longer) == 0
    assert min(checkpoint(tmp_path)[drawing.HISTORY]) >= checkpoint(released)["global_step"]


@pytest.mark.parametrize(
    "more",
    [
        ["--model.freeze_backbone", "true"],
        ["--trainer.precision", "bf16-mixed"],
        ["--trainer.precision", "64-true"],
        ["--trainer.plugins", "tests.spies.HalfOnCpu", "--trainer.logger", "false"],
    ],
    ids=["kept features", "bf16", "float64", "fp16 and no logger"],
)
def test_classes_without_a_tree_are_drawn_once_in_a_short_run(more, tmp_path, monkeypatch):
    monkeypatch.setattr(drawing, "SHARE_OF_TIME", 1e-3)
    layouts.class_folders(tmp_path / "data")
    run = tmp_path / "run"
    fit("classify", run, *ON, "--data.root", tmp_path / "data", "--trainer.max_epochs", "2", *more)
    of_images = set() if "--model.freeze_backbone" in more else {"thumbnails"}
    assert files(run) == SHARED | {"confusion", "answers"} | of_images
    if "--trainer.logger" in more:
        assert not list(run.glob("events*"))
    else:
        assert len(EventAccumulator(str(run)).Reload().Images("pictures/disk")) == 1


@pytest.mark.parametrize("stopped", [False, True], ids=["whole", "stopped after its last step"])
def test_pretraining_without_labels(stopped, tmp_path, monkeypatch):
    for number in range(6):
        layouts.save(tmp_path / "data" / f"{number}.png", layouts.picture(number % 3, (30, 40), number))
    arguments = ["pretrain", tmp_path / "run", *ON, "--data.root", tmp_path / "data"]
    if stopped:
        stop_once_at(3, monkeypatch)
        assert horolab(*tiny(*arguments)) == 128 + signal.SIGTERM
    fit(*arguments)
    assert files(tmp_path / "run") == DRAWN["pretrain"]
    assert "val_final/prototypes_in_use" in hparams_rows(tmp_path / "run")["."][1]


def test_a_picture_that_fails_costs_neither_the_run_nor_the_others(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr("lightning_modules.pictures.plane.Plane.trace", lambda *_: 1 / 0)
    fit("classify", tmp_path, *ON)
    assert files(tmp_path) == {"distances", "confusion", "answers", "thumbnails"}
    assert caplog.text.count("Could not draw the picture 'disk'") == 1


@pytest.mark.parametrize(("seconds", "sets"), [(60, 1), (200, 2), (1000, 12), (100_000, 20)])
def test_drawing_keeps_to_its_share_of_a_run(seconds, sets, tmp_path, monkeypatch):
    """On a made-up clock, with a hundred validations and three seconds a set."""
    clock, drawn = SimpleNamespace(now=0.0), []
    task = Classification("resnet8", classes=["a", "b"])
    monkeypatch.setattr(drawing, "time", SimpleNamespace(monotonic=lambda: clock.now))
    monkeypatch.setattr(Classification, "progress", 0.0)

    def draw(*_):
        clock.now += 3
        drawn.append(task.progress)

    callback = drawing.Pictures(tmp_path, None)
    callback._draw_all = draw
    callback.on_train_start(None, task)
    for done in range(1, 101):
        clock.now, task.progress = clock.now + seconds / 100, done / 100
        callback.look(None, task, done == 100)
    assert sets <= len(drawn) <= 21 and drawn[-1] == 1
    assert 3 * len(drawn) < 0.05 * clock.now


@pytest.mark.slow
@pytest.mark.parametrize("task", TASKS)
def test_each_task_is_drawn_on_cuda(task, tmp_path, cuda):
    fit(task, tmp_path, *ON, *options(task), "--trainer.accelerator", "cuda", "--trainer.devices", "1")
    assert files(tmp_path) == DRAWN[task]


@pytest.mark.slow
@pytest.mark.parametrize("task", ["classify", "pretrain"])
def test_the_first_of_two_ranks_draws_alone(task, tmp_path):
    output = finish(start(*tiny(task, tmp_path, *ON, *options(task), "--trainer.devices", "2")))
    assert "Could not draw" not in output
    assert files(tmp_path) == DRAWN[task]
    assert list(hparams_rows(tmp_path)) == ["."]

"""How tests/released/0.2.0 and both results.json were made, with that release's code and one thread.

At the next release, change the version and run `python -m tests.released.record` from a neutral folder.
What is recorded is never made again.
"""

import json
import shutil
import signal
import sys
import tempfile
from contextlib import chdir, contextmanager
from pathlib import Path
from unittest import mock

import numpy as np

from horolab import Calibration, Hierarchy, __version__
from lightning_modules import Classification
from tests.released import first_losses, folders, stored
from tests.released.stored import HERE, Copy, printed
from tests.running import TASKS, horolab

RELEASE = HERE / __version__
PLACE = Path("/tmp/photos")
"""Where the runs say that their data lay. It is deleted before anything is observed."""
BRIEF = "--trainer.max_epochs=4 --trainer.log_every_n_steps=1 --trainer.accelerator=cpu --data.batch_size=4 "
BRIEF += (
    "--data.epoch_size=12 --trainer.limit_val_batches=12 --trainer.check_val_every_n_epoch=4 --model.dim=3"
)
CLASSIFIER = f"{BRIEF} --model.backbone_options.widths=[8,8,8] --data.image_size=12 --data.eval_batch_size=3"
CLASSIFY = f"--config=classify/quick {CLASSIFIER} --pictures=false"
PRETRAIN = (
    f"--config=pretrain/quick {BRIEF} --model.backbone_options.embed_dim=8 --model.backbone_options.depth=1 "
    "--model.num_prototypes=8 --model.projector_width=8 --data.eval_batch_size=3 --data.knn_bank=21 "
    "--pictures=false"
)
SEGMENT = (
    f"--config=segment/quick {BRIEF} --model.backbone=resnet10t --model.pretrained=false "
    "--model.backbone_options.channels=[8,8,8,8] --model.backbone_options.stem_width=16 "
    "--model.backbone_options.decoder_channels=8 --model.optimizer.backbone_lr=0.02 "
    "--model.optimizer.lr=0.02 --data.crop_size=[20,20] --data.epoch_size=24 --pictures=false"
)
COMMANDS = {
    "pretrain": PRETRAIN,
    "classify": f"{CLASSIFY} --keep_best=true",
    "segment": f"{SEGMENT} --data.root=streets",
    # Frozen, or the optimiser's state would triple the checkpoint.
    "lidar": f"--config=lidar.yaml {BRIEF} --data.root=scans --data.dataset=semantickitti "
    "--data.voxel_size=4 --data.eval_batch_size=1 --model.freeze_backbone=true --pictures=false",
    "pretrain-photos": f"{PRETRAIN} --data.root=photos --model.head=geodesic",
    "similar": f"{CLASSIFY} --data.root=photos --data.hierarchy=groups.csv --data.group_by=similar",
    "cached": f"{CLASSIFY} --data.root=photos --data.hierarchy=groups.csv --model.head=horosphere_scaled "
    "--model.freeze_backbone=true --model.standardize=true",
    "table": f"{CLASSIFY} --data.root=listed --data.group_by=visit --data.epoch_size=24",
    "dev-left-out": f"{CLASSIFY} --data.root=parts",
    "unfinished": f"{CLASSIFY} --data.root=photos --model.head=gyroplane",
    "blank": f"--config=blank.yaml {CLASSIFIER} --data.root=photos --pictures=false",
    "masks-pooled": f"{SEGMENT} --data.root=coco",
}
NAMED_BY_DEFAULT = ("classify", "cached")
BLANKS = {
    "lidar.yaml": "base: nuscenes/quick\ndata: {augment: }\n",
    "blank.yaml": "base: classify/quick\nkeep_features:\nmodel: {freeze_backbone: true, standardize: }\n",
}
"""Blank switches, of which `augment` and `keep_features` are on by default."""


def train(name):
    """The run's folder, and the command that finds it again."""
    words = list({word.partition("=")[0]: word for word in COMMANDS[name].split()}.values())
    words += [f"--run=runs/{name}"] * (name not in NAMED_BY_DEFAULT)
    before, step = set(Path().glob("runs/*")), Classification.training_step

    def interrupted(task, *arguments):
        if name == "unfinished" and task.global_step == 6:
            signal.raise_signal(signal.SIGUSR1)
        return step(task, *arguments)

    with (
        mock.patch.object(sys, "argv", ["horolab", "fit", *words]),
        mock.patch("socket.gethostname", return_value="host"),
        mock.patch.object(Classification, "training_step", interrupted),
    ):
        assert horolab("fit", *words) == (128 + signal.SIGUSR1) * (name == "unfinished")
    (folder,) = set(Path().glob("runs/*")) - before
    if words[0].endswith(".yaml"):
        words = [*own_config(folder), *Copy(folder, words).data]
    return {"folder": folder.as_posix(), "command": " ".join(words)}


def own_config(folder):
    return [f"--config={folder}/config.yaml", f"--run={folder}"]


def make_runs():
    PLACE.mkdir()
    with chdir(PLACE):
        folders.write_all(PLACE)
        for name, text in BLANKS.items():
            Path(name).write_text(text)
        records = {name: train(name) for name in COMMANDS}
        printed("probe", "runs/pretrain-photos", "--protocols=knn")
        printed("predict", "--config=runs/similar/config.yaml", "--ckpt_path=runs/similar")
        printed("export", "runs/similar", "--format=onnx", "--output=export")
        shutil.copy("export/model.json", RELEASE)
        for name, record in records.items():
            shutil.copytree(record["folder"], RELEASE / name)
    shutil.rmtree(PLACE)
    return records


@contextmanager
def elsewhere():
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        folders.write_all(Path(folder))
        yield Path(folder)


def observe(release, records):
    for name, record in records.items():
        with elsewhere():
            run = Copy.of(release, name, record)
            record |= {"scores": run.scores(), "answers": run.answers()}
            if release != "0.1.0" and name != "unfinished" and not name.startswith("pretrain"):
                record["answers at the accuracy"] = run.answers(stored.ACCURACY)
            record |= {"validation samples": run.validation_samples(), "later losses": run.later_losses()}
    with elsewhere():
        report = stored.reported([Copy.of(release, *item).folder for item in records.items()])
    write(HERE / release / "results.json", {"runs": records, "report": report})


def calibrate():
    labels = folders.noise("labels", 120).astype(int) % 4
    scores = folders.noise("scores", 120, 4) / 64 + 2 * np.eye(4)[labels]
    tree = Hierarchy.from_nested({"vehicle": ["bus", "car"], "animal": ["cat", "dog"]})
    Calibration.fit(scores, labels, tree).save(RELEASE / "calibration.json")
    answers = stored.calibrated_answers(Calibration.load(RELEASE / "calibration.json"))
    write(RELEASE / "calibration-answers.json", answers)


def record_first_losses():
    losses = {}
    for case in first_losses.PORTABLE | first_losses.OPTIMISED:
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            losses[case] = first_losses.first_losses(case, Path(folder))
    write(RELEASE / "first-losses.json", {"arithmetic": first_losses.arithmetic(), "losses": losses})


def write(file, contents):
    file.write_text(json.dumps(contents, indent=1) + "\n")


if __name__ == "__main__":
    RELEASE.mkdir(exist_ok=True)
    record_first_losses()
    calibrate()
    observe(__version__, make_runs())
    first = {task: f"runs/{task}" for task in TASKS}
    observe(
        "0.1.0", {task: {"folder": at, "command": " ".join(own_config(at))} for task, at in first.items()}
    )

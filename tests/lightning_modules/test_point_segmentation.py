import lightning
import pytest
import torch

import heads
from datamodules.lidar import LidarData
from datamodules.lidar.batches import network_input
from datamodules.samples import scans
from heads import IGNORE_INDEX, InputError
from lightning_modules.point_segmentation import PointSegmentation


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scans")
    scans.write(folder / "data", scans_per_scene=1, azimuths=12)
    return LidarData(root=str(folder / "data"), voxel_size=0.5, features=["intensity", "height"])


def model(data, **options):
    torch.manual_seed(0)
    given = {"classes": data.classes, "hierarchy": data.tree, "preprocessing": data.preprocessing}
    return PointSegmentation("minkunet_small", dim=4, **given, **options)


def emptied(sample):
    return {key: value if key == "index" else value[:0] for key, value in sample.items()}


@pytest.mark.parametrize("head", heads.names())
def test_every_head_learns_a_batch(head, data):
    task, (batch,) = model(data, head=head, optimizer={"lr": 1e-2}), data.val_dataloader()
    optimizer, losses = task.optimization.build(task), []
    for _ in range(8):
        optimizer.zero_grad()
        loss = task.loss(task.features(batch), batch["target"])
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    assert losses[-1] < losses[0] - 0.05
    assert all(parameter.grad is not None for parameter in task.parameters() if parameter.requires_grad)


def test_every_point_is_scored_and_not_every_voxel(data):
    task, (batch,) = model(data).eval(), data.val_dataloader()
    assert len(batch["coordinates"].unique(dim=0)) < len(batch["target"])
    with torch.no_grad():
        task.validation_step(batch, 0)
    labelled = batch["target"][batch["target"] != IGNORE_INDEX]
    assert task.tally.confusion.compute()[0].sum(1).tolist() == labelled.bincount(minlength=16).tolist()
    assert torch.equal(task.per_sample(batch["target"], batch)[1], data.split("val")[1]["target"])


@pytest.mark.parametrize("kind", ["empty", "ignored"])
def test_a_batch_with_nothing_to_learn_from_gives_zero_gradients(kind, data):
    task, sample = model(data), data.split("val")[0]
    sample["target"][:] = IGNORE_INDEX
    batch = data.collate([emptied(sample) if kind == "empty" else sample])
    loss = task.loss(task.features(batch), batch["target"])
    loss.backward()
    assert loss == 0
    assert not any(parameter.grad.any() for parameter in task.parameters())
    assert all(buffer.isfinite().all() for buffer in task.buffers())
    task.eval().validation_step(batch, 0)
    assert not task.tally.confusion.counts.any()


def test_an_empty_scan_leaves_the_rest_of_its_batch_alone(data):
    task, sample = model(data), data.split("val")[0]
    torch.testing.assert_close(task(data.collate([emptied(sample), sample])), task(data.collate([sample])))


def test_flip_averages_each_point_over_the_scan_and_its_mirror_image(data):
    points = data.split("val").points(0)
    points[:, 1] += 1e-3  # A point on a voxel's wall would change sides.
    scan, mirrored = (
        data.collate([network_input(rows, data.preprocessing) | {"index": 0}])
        for rows in (points, points * torch.tensor([1, -1, 1, 1]))
    )
    plain, flipping = model(data), model(data, flip=True)
    assert torch.equal(flipping.features(scan), plain.features(scan))  # Training is left alone.
    first, second = plain.eval().features(scan), plain.features(mirrored)
    assert not torch.allclose(first, second)
    torch.testing.assert_close(flipping.eval().features(scan), (first + second) / 2)


def test_compile_is_refused(data):
    with pytest.raises(InputError, match=r"model\.compile"):
        model(data, compile=True)


def test_a_network_that_was_built_for_other_point_features_is_refused(data):
    task = PointSegmentation("minkunet_small", classes=data.classes, dim=4)
    trainer = lightning.Trainer(accelerator="cpu", max_steps=1, logger=False, enable_checkpointing=False)
    with pytest.raises(InputError, match=r"preprocessing=data\.preprocessing"):
        trainer.fit(task, datamodule=data)

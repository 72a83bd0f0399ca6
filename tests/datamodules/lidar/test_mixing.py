import numpy as np
import pytest
import torch

from datamodules.lidar import LidarData
from datamodules.lidar.batches import PolarMix, Scans, rotate_flip_scale
from tests import layouts

MIXING = {"swap": 0.5, "paste": True, "jitter": 0.005}


def ring(radius, intensity, targets):
    """A point at each degree."""
    angle = torch.arange(360).deg2rad()
    flat = torch.polar(torch.full((360,), float(radius)), angle)
    return torch.stack([flat.real, flat.imag, angle, torch.full((360,), intensity)], 1), targets


def degrees(points):
    return torch.atan2(points[:, 1], points[:, 0]).rad2deg() % 360


def test_a_swap_takes_one_half_of_the_circle_from_each_scan_with_its_labels():
    torch.manual_seed(0)
    scan, other = ring(5, 0.0, torch.arange(360)), ring(9, 1.0, 1000 + torch.arange(360))
    starts = []
    for _ in range(200):
        points, target = PolarMix(0.25, ())(scan, other)
        assert sorted((target % 1000).tolist()) == list(range(360))
        assert torch.equal(points, torch.cat([scan[0], other[0]])[target % 1000 + 360 * (target >= 1000)])
        if taken := set((target[target >= 1000] - 1000).tolist()):
            (start,) = (degree for degree in taken if (degree - 1) % 360 not in taken)
            assert len(taken) == 180
            starts.append(start)
    assert 35 < len(starts) < 65
    assert {start // 90 for start in starts} == {0, 1, 2, 3}


def test_pasting_adds_three_turned_copies_of_the_chosen_classes():
    torch.manual_seed(0)
    scan, other = (torch.rand(2000, 4), torch.zeros(2000).long()), ring(9, 1.0, torch.arange(360) // 10)
    turns = []
    for _ in range(100):
        points, target = PolarMix(0, (1, 2))(scan, other)
        assert torch.equal(points[:2000], scan[0])
        assert target[2000:].tolist() == ([1] * 10 + [2] * 10) * 3
        for copy in points[2000:].split(20):
            assert torch.equal(copy[:, 2:], other[0][10:30, 2:])
            torch.testing.assert_close(copy[:, :2].norm(dim=1), torch.full((20,), 9.0))
            torch.testing.assert_close(degrees(copy).diff(), torch.ones(19), atol=1e-3, rtol=0)
            turns.append(degrees(copy)[0] - 10)
    least, most = torch.tensor(turns).view(-1, 3).aminmax(dim=0)
    torch.testing.assert_close(least, torch.tensor([0.0, 0, 120]), atol=6, rtol=0)
    torch.testing.assert_close(most, torch.tensor([0.0, 120, 240]), atol=6, rtol=0)


def test_large_objects_are_pasted_whole_and_so_rarely_that_scans_grow_by_a_twentieth():
    torch.manual_seed(0)
    scan = ring(5, 0.0, torch.arange(360) // 60)
    added = torch.tensor([len(PolarMix(0, (1,))(scan, scan)[0]) - 360 for _ in range(1000)])
    assert not (added % 60).any()
    assert added.float().mean() / 360 == pytest.approx(0.05, abs=0.01)


def test_jitter_adds_noise_of_its_size_to_the_same_turn():
    moved = []
    for jitter in (0, 0.02):
        torch.manual_seed(0)
        moved.append(rotate_flip_scale(torch.ones(5000, 3), 0.1, jitter))
    assert len(moved[0].unique(dim=0)) == 1
    np.testing.assert_allclose((moved[1] - moved[0]).square().mean(0).sqrt(), 0.02, rtol=0.05)


@pytest.mark.parametrize("options", [{}, {"holdout": 0.4}])
def test_mixing_reads_every_other_training_scan_and_nothing_else(options, nuscenes_root, monkeypatch):
    data, read, points = LidarData(root=str(nuscenes_root), **MIXING, **options), [], Scans.points
    monkeypatch.setattr(Scans, "points", lambda self, n: read.append(self.scans[n]) or points(self, n))
    train, val = data.split("train"), data.split("val")
    torch.manual_seed(0)
    for _ in range(50):
        train[1]
    assert set(read[::2]) == {train.scans[1]}
    assert set(read[1::2]) == set(train.scans) - {train.scans[1]}
    assert not set(read) & set(val.scans)
    read.clear()
    val[0], data.unaugmented("train")[0]
    LidarData(root=str(nuscenes_root), augment=False, **MIXING, **options).split("train")[0]
    assert read[:2] + read[-2:] == [val.scans[0], train.scans[0], val.scans[0], train.scans[0]]


def test_true_pastes_the_rare_objects_and_a_list_pastes_its_classes(nuscenes_root):
    def pasted(paste):
        data = LidarData(root=str(nuscenes_root), paste=paste)
        mixed, plain = data.split("train"), data.unaugmented("train")
        torch.manual_seed(0)
        added = [mixed[n % 8]["target"][len(plain[n % 8]["target"]) :] for n in range(40)]
        return {data.classes[target] for target in torch.cat(added)}

    assert pasted(["sidewalk"]) == {"sidewalk"}
    assert {"bus", "barrier"} <= pasted(True)
    assert not pasted(True) & {"car", "truck", "sidewalk", "vegetation"}


def test_classes_of_the_users_own_are_not_pasted_unless_named(tmp_path, caplog):
    layouts.semantickitti(tmp_path)
    ids = {int(n) for file in tmp_path.rglob("*.label") for n in np.fromfile(file, "<u4") & 0xFFFF}
    (tmp_path / "classes.txt").write_text("".join(f"{n} class{n}\n" for n in sorted(ids)))
    data = LidarData(root=str(tmp_path), dataset="semantickitti", paste=True)
    assert len(data.split("train")[0]["target"]) == len(data.unaugmented("train")[0]["target"])
    assert "--data.paste" in caplog.text

"""Training in rounds, through classify/frozen on an archive of features."""

from pathlib import Path

import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from lightning_modules import Classification
from lightning_modules.callbacks import rounds
from tests.running import assert_identical, checkpoint, finish, horolab, metrics, start

TRAINING = 120
SHIPPED_FIRST_ROUND = rounds.FIRST_ROUND


@pytest.fixture(autouse=True)
def archive(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(rounds, "FIRST_ROUND", 4)
    save("a.npz")


def save(name, shift=0):
    """Groups of five rows. The ``shift`` makes the validation labels wrong."""
    labels, is_val = np.arange(160) // 5 % 4, np.arange(160) >= TRAINING
    features = np.random.default_rng(0).normal(size=(160, 8)) + 2 * np.eye(4, 8)[labels]
    columns = {"split": np.where(is_val, "val", "train"), "group": np.arange(160) // 5}
    np.savez(name, features=features, labels=(labels + shift * is_val) % 4, **columns)


def command(run, *options, root="a.npz"):
    small = ["--model.hidden", "[16,16]", "--model.dim", 2, "--data.batch_size", 40, "--pictures", "false"]
    return ["fit", "--config", "classify/frozen", "--data.root", root, "--run", run, *small, *options]


def fit(run, *options, **more):
    assert horolab(*command(run, *options, **more)) == 0
    return metrics(Path(run)), checkpoint(Path(run))


def test_whole_groups_tell_when_to_stop_and_only_the_last_round_trains_on_them(monkeypatch):
    seen, step = [], Classification.training_step

    def spy(task, batch, index):
        seen.append((set(batch["index"].tolist()), task.optimizers().param_groups[0]["lr"]))
        return step(task, batch, index)

    monkeypatch.setattr(Classification, "training_step", spy)
    scores, saved = fit("run", "--model.optimizer.warmup", 0)
    ends, top1 = ([point[key] for point in scores["held_out_curve"]] for key in ("step", "top1"))
    assert ends == [4 * 2**n for n in range(len(ends))] and not scores["still_improving"]
    gains = np.diff(top1)[1:]
    assert gains[-1] < 0.01 and all(gains[:-1] >= 0.01)
    assert len(seen) == saved["global_step"] == 1.25 * ends[-1]
    early, late = (set().union(*(rows for rows, _ in part)) for part in (seen[: ends[-1]], seen[ends[-1] :]))
    held = set(range(TRAINING)) - early
    assert len(held) == 20 and len({row // 5 for row in held}) == 4 and len(held & late) > 10
    assert [number for number, (_, rate) in enumerate(seen) if rate == pytest.approx(0.03)] == [0, *ends]
    logged = EventAccumulator("run").Reload().Scalars("held_out/top1")
    assert [event.value for event in logged] == pytest.approx(top1)


def test_the_validation_split_decides_nothing():
    save("b.npz", shift=1)
    (right, first), (wrong, second) = fit("a"), fit("b", root="b.npz")
    assert right["top1"] > 0.6 > 0.3 > wrong["top1"]
    assert_identical(first["state_dict"], second["state_dict"])


@pytest.mark.parametrize(("limit", "ends"), [(3, []), (19, [4, 8]), (20, [4, 8, 16])])
def test_a_run_that_meets_its_limit_says_so(limit, ends, capsys):
    scores, saved = fit("run", "--min_gain", -1, "--trainer.max_steps", limit)
    assert [point["step"] for point in scores["held_out_curve"]] == ends and saved["global_step"] == limit
    assert scores["still_improving"] and "still improving" in capsys.readouterr().out


@pytest.mark.parametrize("stops", [4, 18])
def test_it_resumes_exactly_in_any_round(stops):
    scores, saved = fit("whole", "--min_gain", 1)
    for _ in range(stops):
        assert horolab(*command("run", "--min_gain", 1, "--trainer.max_time", "00:00:00:00")) == 124
    again, resumed = fit("run", "--min_gain", 1)
    assert again == scores and resumed["global_step"] == 20
    assert_identical(resumed["state_dict"], saved["state_dict"])
    Path("run/metrics.json").unlink()  # As if it had died before its scores were written.
    assert fit("run", "--min_gain", 1)[0]["held_out_curve"] == scores["held_out_curve"]
    assert_identical(checkpoint(Path("run"))["state_dict"], saved["state_dict"])


@pytest.mark.parametrize("min_gain", [1, -1])
def test_a_run_that_is_lengthened_trains_on_and_scores_nothing_that_it_has_seen(min_gain):
    scores, _ = fit("run", "--min_gain", min_gain, "--trainer.max_steps", 30)
    longer = ["fit", "--ckpt_path", "run", "--trainer.max_steps", 90, "--run", "longer"]
    assert horolab(*longer) == 2 and horolab(*longer, "--trainer.max_epochs", 2) == 0
    assert checkpoint(Path("longer"))["global_step"] == 90 and "still_improving" not in metrics(
        Path("longer")
    )
    assert metrics(Path("longer"))["held_out_curve"] == scores["held_out_curve"]


@pytest.mark.parametrize("rows", [2, 5])
def test_classes_with_nothing_to_spare_still_train(rows):
    labels = np.arange(3 * rows) // rows
    groups = 2 * labels + (np.arange(3 * rows) % rows > 0)
    np.savez(
        "few.npz", features=np.random.default_rng(0).normal(size=(3 * rows, 4)), labels=labels, group=groups
    )
    assert len(fit("run", "--min_gain", 1, root="few.npz")[0]["held_out_curve"]) == 3


def test_a_final_stage_keeps_the_curve():
    np.savez("b.npz", **{name: column for name, column in np.load("a.npz").items() if name != "group"})
    scores, saved = fit("run", "--min_gain", 1, "--data.final_share", 0.5, root="b.npz")
    assert len(scores["held_out_curve"]) == 3 and saved["global_step"] == 30


def test_busemann_learns_as_fast_as_a_linear_head_at_a_high_dim():
    labels = np.arange(1000) % 20
    features = np.random.default_rng(0).normal(size=(1000, 20)) + 4 * np.eye(20)[labels]
    np.savez("many.npz", features=features, labels=labels)
    options = ["--model.hidden", "[128,128]", "--model.dim", 50, "--min_gain", -1, "--trainer.max_steps", 80]
    linear, busemann = (
        fit(head, "--model.head", head, *options, root="many.npz")[0]["top1"]
        for head in ("euclidean", "busemann")
    )
    assert busemann > linear - 0.05 > 0.7


def test_the_first_round_does_not_merge_a_group_of_similar_classes(monkeypatch):
    monkeypatch.setattr(rounds, "FIRST_ROUND", SHIPPED_FIRST_ROUND)
    rng, labels = np.random.default_rng(0), np.arange(960) % 48
    centres = rng.normal(size=(3, 64)).repeat(16, axis=0) + 0.5 * rng.normal(size=(48, 64))
    np.savez("alike.npz", features=centres[labels] + 0.3 * rng.normal(size=(960, 64)), labels=labels)
    Path("tree.csv").write_text("parent,child\n" + "".join(f"g{n // 16},{n}\n" for n in range(48)))
    options = ["--data.root", "alike.npz", "--data.hierarchy", "tree.csv", "--data.group_by", "null"]
    options += ["--model.head", "horosphere", "--model.dim", 2, "--trainer.max_steps", 320]
    assert horolab("fit", "--config", "classify/frozen", "--run", "run", "--pictures", "false", *options) == 0
    assert metrics(Path("run"))["top1"] > 0.9


def test_memorising_bursts_does_not_pass_for_learning():
    rng, burst = np.random.default_rng(0), np.arange(400) // 20
    features = rng.normal(size=(20, 50))[burst] + 0.01 * rng.normal(size=(400, 50))
    np.savez("bursts.npz", features=features, labels=burst % 4)
    options = ["--model.dim", 8, "--min_gain", -1, "--trainer.max_steps", 60]
    assert fit("default", *options, root="bursts.npz")[0]["top1"] <= 0.75
    assert fit("random", *options, "--data.group_by", "null", root="bursts.npz")[0]["top1"] == 1


def test_it_trains_in_rounds_on_a_gpu(cuda):
    assert len(fit("run", "--min_gain", 1, "--trainer.accelerator", "cuda")[0]["held_out_curve"]) == 3


@pytest.mark.slow
def test_two_ranks_stop_together():
    finish(start(*command("run", "--min_gain", 1, "--trainer.devices", 2)))
    assert checkpoint(Path("run"))["global_step"] == 625


def test_a_silent_units_weights_never_become_subnormal(monkeypatch):
    attach = Classification.attach

    def silenced(task, *given):
        attach(task, *given)
        task.embedding[1].bias.data[0] = -100

    monkeypatch.setattr(Classification, "attach", silenced)
    decay = ["--model.optimizer.weight_decay", 6.5, "--model.optimizer.schedule", "constant"]
    saved = fit("run", "--min_gain", "null", "--trainer.max_steps", 430, *decay)[1]  # 0.805⁴³⁰ is 3e-41.
    weights = saved["state_dict"]["embedding.0.weight"]
    assert not weights[0].any() and weights[1:].any()

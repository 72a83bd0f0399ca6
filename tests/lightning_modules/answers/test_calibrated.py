"""Calibration within a task, on a model whose features are its logits."""

import numpy as np
import pytest
import torch
from lightning import Trainer
from torch import nn
from torch.utils.data import DataLoader

from heads import IGNORE_INDEX, Calibration, Head, Hierarchy, InputError
from heads._support.task_data import Source
from heads.calibration import cross_validate
from lightning_modules import Optimization, Supervised, ranks
from lightning_modules.answers import held_out

TREE = Hierarchy.from_nested({"animal": {"pet": ["cat", "dog"], "wild": ["fox"]}, "thing": ["bus", "car"]})


class Logits(Head):
    def scores(self, v):
        return v


class Model(Supervised):
    name, dense = "logits", False

    def __init__(self, decision="argmax", dropout=0.0):
        super().__init__(
            TREE.classes, hierarchy=TREE.to_dict(), dropout=dropout, optimizer=Optimization(lr=0.01)
        )
        self.backbone, self.embedding = nn.Identity(), nn.Linear(5, 5, bias=False)
        self.head = Logits(5, 5, TREE, decision=decision)
        nn.init.eye_(self.embedding.weight)

    def features(self, batch):
        return self.embed(batch["logits"])


def draw(*shape, seed=0):
    generator = torch.Generator().manual_seed(seed)
    target = torch.randint(5, shape, generator=generator)
    logits = 3 * (torch.randn(*shape, 5, generator=generator) + 1.2 * torch.eye(5)[target])
    return {"logits": logits, "target": target, "index": torch.arange(shape[0])}


def part(batch, rows):
    return {key: value[rows] for key, value in batch.items()}


def scored(task, batch, source=None):
    with torch.no_grad():
        task.observe(batch)
    return task.score(source and Source(source))


def calibrated(batch, **options):
    task = Model(**options)
    scored(task, batch, "these")
    return task


def right(nodes, labels):
    return np.mean(
        [node in TREE.path(label) for node, label in zip(nodes.tolist(), labels.tolist(), strict=True)]
    )


def test_a_task_answers_as_a_calibration_of_its_scores_does():
    old, new = draw(300), draw(200, seed=1)["logits"]
    plain, task = Calibration.fit(old["logits"], old["target"], TREE), calibrated(old)
    for among in (None, ["animal"]):
        ours, expected = (
            task.answering(accuracy=0.9, among=among)(new),
            (plain if among else plain.anonymous()).answer(new, 0.9, among),
        )
        assert ours.node.equal(expected.node)
        torch.testing.assert_close(ours.probability, expected.probability, atol=1e-4, rtol=0)
    torch.testing.assert_close(
        task.answering()(new).probability, plain.probabilities(new).amax(1), atol=1e-4, rtol=0
    )
    alone = Model().answering(among=["thing"])(new)
    assert alone.node.equal(3 + new[:, 3:].argmax(1))
    torch.testing.assert_close(alone.probability, new[:, 3:].softmax(1).amax(1))


def test_another_decision_is_calibrated_anew():
    old = draw(299)
    old["logits"] /= 4  # Flat enough for the decisions to differ.
    task, logits = calibrated(old), old["logits"]
    task.head = Model(decision="tree").head
    answers, decided = task.answering(accuracy=0.8)(logits), task.head.predict(logits)
    expected = Calibration.fit(logits, old["target"], TREE, predicted=decided).answer(
        logits, 0.8, predicted=decided
    )
    assert answers.node.equal(expected.node)
    assert not answers.label.equal(logits.argmax(1))
    assert right(answers.node, answers.label) == 1
    assert right(answers.node, old["target"]) == 240 / 299


def test_its_own_samples_are_cross_validated_and_others_scored_as_they_are():
    old, new, task = draw(200), draw(400, seed=1), Model()
    new["target"][new["target"] == 2] = IGNORE_INDEX
    own, figures = scored(task, old, "these"), cross_validate(old["logits"], old["target"], TREE)
    assert own["ece"] == pytest.approx(figures["ece"], abs=1e-4)
    assert (
        own["specificity"]
        == own["specificity_at_95"]
        == pytest.approx(figures["answers"][0.95]["specificity"])
    )
    assert scored(task, old) == own

    other, known = scored(task, new), part(new, new["target"] >= 0)
    nodes, labels = task.answering(accuracy=0.95)(known["logits"]).node, known["target"]
    assert other["right_at_95"] == pytest.approx(right(nodes, labels))
    assert (own["cross_validated"], other["cross_validated"], other["missing_classes"]) == (
        True,
        False,
        ["fox"],
    )
    pairs = [
        pair
        for pair in zip(labels.tolist(), known["logits"].argmax(1).tolist(), strict=True)
        if len({*pair}) > 1
    ]
    assert other["most_confused"][0]["count"] == max(map(pairs.count, pairs))


@pytest.mark.parametrize("shape", [(90,), (9, 6, 7)])
def test_the_kept_rows_are_bounded_and_the_same_for_any_batches_and_ranks(shape, monkeypatch):
    monkeypatch.setattr(held_out, "MOST_ROWS", 18)
    monkeypatch.setattr("lightning_modules.answers.evidence.KEPT_VALUES", 5 * 9)
    monkeypatch.setattr(Model, "dense", len(shape) > 1)
    batch = draw(*shape)
    batch["target"].view(-1)[::4] = IGNORE_INDEX

    def collected(rows, size):
        task = Model()
        for chunk in torch.arange(shape[0])[rows].split(size):
            task.observe(part(batch, chunk))
        return task.tally.finish()[2]

    whole, other_rank = collected(slice(None), 100), collected(slice(1, None, 2), 2)
    assert len(whole.labels) == 18 and whole.labels.min() == 0
    assert len(whole.samples.unique()) == min(shape[0], 18)
    for features, label, sample in zip(*whole[:3], strict=True):
        assert batch["target"][sample][(batch["logits"][sample] == features).all(-1)].tolist() == [label]
    assert len(calibrated(batch).calibrated.evidence.rows.labels) == 9
    monkeypatch.setattr(ranks, "concatenate", lambda parts: [other_rank, *parts])
    torch.testing.assert_close(collected(slice(0, None, 2), 1), whole)


@pytest.mark.filterwarnings("ignore")
def test_under_a_plain_trainer_a_checkpoint_has_only_the_calibration_of_its_own_weights(tmp_path):
    batch, task = draw(60), Model()
    loader = DataLoader([{"logits": x, "target": y} for x, y, _ in zip(*batch.values(), strict=True)], 20)
    off = dict.fromkeys(
        ("logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary"), False
    )

    def saved():
        trainer.save_checkpoint(tmp_path / "saved.ckpt")
        return torch.load(tmp_path / "saved.ckpt", weights_only=True)

    trainer = Trainer(accelerator="cpu", max_epochs=3, check_val_every_n_epoch=2, **off)
    trainer.fit(task, loader, loader)
    assert task.calibrated is not None
    assert task.calibration() is saved()["calibration"] is None
    with pytest.raises(InputError, match="horolab calibrate"):
        task.answering(accuracy=0.9)

    trainer.validate(task, loader, verbose=False)
    loaded = Model()
    loaded.restore(saved())
    assert loaded.calibration().samples == 60
    assert loaded.calibration().threshold(0.9) == task.calibration().threshold(0.9)


def test_a_class_that_is_never_named_is_the_worst_even_if_it_is_never_wrong():
    batch = draw(600)
    batch["logits"][batch["target"] == 2] = 0
    batch["logits"][:, 2] -= 0.1
    scores, count = scored(Model(), batch, "these"), int((batch["target"] == 2).sum())
    assert scores["answers_per_class"]["fox"] == {"named": 0, "group": 0, "unsure": count, "wrong": 0}
    assert (scores["worst_classes"][0]["class"], scores["worst_classes"][0]["right"]) == ("fox", 1)


def test_novelty_is_the_rank_of_the_largest_logit():
    old, new = draw(1000), draw(200, seed=1)["logits"]
    expected = (old["logits"].amax(1) > new.amax(1, keepdim=True)).float().mean(1)
    answering = calibrated(old).answering()
    assert answering.novelty(new) == pytest.approx(expected.tolist(), abs=0.015)
    assert answering.novelty(torch.tensor([[-99.0] * 5, [99.0] * 5])) == [1, 0]
    assert Model().answering().novelty(new[:1]) == [None]


def test_a_rare_class_of_pixels_can_be_protected(monkeypatch):
    monkeypatch.setattr(Model, "dense", True)
    old, new = draw(100, 20, 20), draw(100, 20, 20, seed=1)
    for batch in (old, new):
        batch["target"][:, 1:][batch["target"][:, 1:] == 2] = IGNORE_INDEX
        batch["logits"][..., 2] -= 6
    task, is_fox = calibrated(old), new["target"] == 2
    plain, careful = (
        task.answering(accuracy=0.9, protect=p)(new["logits"]).node[is_fox] for p in (None, ["fox"])
    )
    assert right(plain, new["target"][is_fox]) < 0.75 and right(careful, new["target"][is_fox]) > 0.88
    with pytest.raises(InputError, match="needs one"):
        task.answering(protect=["fox"])


def test_dropout_draws_only_in_training_and_above_zero():
    features = torch.ones(50, 5)
    none, half = Model(), Model(dropout=0.5).eval()
    state = torch.get_rng_state()
    assert none.embed(features).equal(features) and half.embed(features).equal(features)
    assert torch.get_rng_state().equal(state)
    assert half.train().embed(features).unique().tolist() == [0, 2]

from copy import deepcopy
from unittest.mock import Mock

import pytest
import torch

from lightning_modules.backbones.encoder import ImageEncoder
from lightning_modules.callbacks import replay
from lightning_modules.callbacks.replay import Recording, suits
from tests.running import assert_identical, checkpoint, fit
from tests.spies import using

ON_GPU = ["--trainer.accelerator", "cuda", "--trainer.devices", 1, "--trainer.precision", "32-true"]


@pytest.fixture(autouse=True)
def usual_algorithms():
    yield
    torch.use_deterministic_algorithms(False)


@pytest.mark.gpu
def test_a_recording_gives_what_the_module_does():
    torch.manual_seed(0)
    torch.use_deterministic_algorithms(True)
    plain = ImageEncoder("resnet8").cuda()
    recorded = deepcopy(plain)
    batches = [torch.randint(256, (size, 3, 32, 32), device="cuda").byte() for size in (8, 8, 1, 8)]
    recorded.forward = Recording(recorded, batches[0])

    def seen(module):
        optimizer, features = torch.optim.SGD(module.parameters(), 0.01), []
        for batch in batches:  # The gradients add up, and the weights move.
            features.append(module(batch))
            features[-1].square().mean().backward()
            optimizer.step()
        return features, module.eval()(batches[0]), module.state_dict()

    torch.testing.assert_close(seen(recorded), seen(plain))


@pytest.mark.gpu
def test_a_replayed_run_ends_on_the_same_weights(tmp_path, monkeypatch):
    monkeypatch.setattr("datamodules.loaders.MOST_WORKERS", 2)
    monkeypatch.setattr(replay._Replayed, "apply", replays := Mock(wraps=replay._Replayed.apply))
    options = [*ON_GPU, "--trainer.deterministic", "true", "--trainer.max_epochs", 2, "--pictures", "true"]
    options += ["--trainer.accumulate_grad_batches", 2]
    fit("classify", tmp_path / "replayed", *options)
    fit("classify", tmp_path / "plain", *options, *using("Record"))
    assert replays.call_count == 12
    assert_identical(*(checkpoint(tmp_path / run)["state_dict"] for run in ("replayed", "plain")))


@pytest.mark.parametrize(
    ("task", "options", "is_recorded"),
    [
        ("classify", [], True),
        ("classify", using("Record"), False),
        ("classify", ["--trainer.precision", "bf16-mixed"], False),
        ("classify", ["--trainer.accelerator", "cpu"], False),
        ("classify", ["--model.freeze_backbone", "true", "--keep_features", "false"], False),
        ("pretrain", [], False),
    ],
)
def test_only_a_plain_step_is_recorded(task, options, is_recorded, stand_in, tmp_path, monkeypatch):
    verdicts = []
    monkeypatch.setattr(replay, "suits", lambda *arguments: verdicts.append(suits(*arguments)))
    fit(task, tmp_path, *ON_GPU, *options)
    assert any(verdicts) == is_recorded

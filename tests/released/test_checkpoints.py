"""A released checkpoint in other hands: Lightning's loader, another model, or a copy that broke off."""

import pytest
import torch

import lightning_modules
from heads import InputError
from tests.running import ROOT, horolab

RELEASED = ROOT / "tests" / "released"
CLASSIFIER = RELEASED / "0.1.0" / "classify"


def test_lightnings_own_loader_rebuilds_the_model():
    ours = lightning_modules.load(CLASSIFIER)
    theirs = lightning_modules.Classification.load_from_checkpoint(
        CLASSIFIER / "checkpoints" / "last.ckpt", map_location="cpu", weights_only=True
    )
    torch.testing.assert_close(theirs.state_dict(), ours.state_dict())


@pytest.mark.parametrize("share", [0, 0.01, 0.5, 0.99])
def test_a_truncated_checkpoint(share, tmp_path):
    whole = (CLASSIFIER / "checkpoints" / "last.ckpt").read_bytes()
    (tmp_path / "cut.ckpt").write_bytes(whole[: int(share * len(whole))])
    with pytest.raises(InputError, match=r"cut\.ckpt cannot be read"):
        lightning_modules.load(tmp_path / "cut.ckpt")


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        ({"horolab": {"format_version": 99, "task": "classify"}}, "format 99.*Upgrade horolab"),
        ({"weight": torch.zeros(1)}, "not a checkpoint that horolab wrote"),
        ({"horolab": torch.nn.Identity()}, "cannot be read"),
    ],
)
def test_a_foreign_checkpoint(contents, message, tmp_path):
    torch.save(contents, tmp_path / "other.ckpt")
    with pytest.raises(InputError, match=message):
        lightning_modules.load(tmp_path / "other.ckpt")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (
            ["--ckpt_path", RELEASED / "0.1.0" / "pretrain"],
            "of the task 'pretrain', but 'classify' is needed",
        ),
        (["--model.head", "ideal"], "The checkpoint has head 'horosphere', but this run has 'ideal'"),
        (["--model.head_options.curvature", "2"], "head_options"),
        (["--model.backbone_options.widths", "[8,8,16]"], "backbone_options"),
    ],
)
def test_a_checkpoint_of_another_model_is_refused(options, message, capsys):
    assert horolab("validate", "--config", CLASSIFIER / "config.yaml", *options) == 2
    assert message in capsys.readouterr().err


def test_the_command_line_still_changes_how_a_checkpoint_decides(capsys):
    outputs = []
    for decision in ("argmax", "tree"):
        assert horolab("validate", "--ckpt_path", CLASSIFIER, "--model.head_options.decision", decision) == 0
        outputs.append(capsys.readouterr().out)
    assert outputs[0] != outputs[1]

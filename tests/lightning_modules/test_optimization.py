import copy
import io

import geoopt
import pytest
import timm
import torch
from torch import nn

import heads
from heads import InputError
from lightning_modules import Optimization


def network():
    torch.manual_seed(0)
    return nn.ModuleDict(
        {"backbone": nn.Linear(5, 3), "head": heads.create("horosphere", dim=3, num_classes=4)}
    )


def train(model, optimizers, steps):
    for step in steps:
        features = torch.randn(16, 5, generator=torch.Generator().manual_seed(step))
        model.zero_grad()
        model.head.loss(model.backbone(features), torch.arange(16) % 4).backward()
        for optimizer in optimizers:
            optimizer.step()


@pytest.mark.parametrize(
    ("name", "reference", "extra"),
    [
        ("adamw", torch.optim.AdamW, {}),
        ("adam", torch.optim.Adam, {}),
        ("sgd", torch.optim.SGD, {"momentum": 0.9}),
    ],
)
def test_one_object_steps_as_torch_and_geoopt_do(name, reference, extra):
    ours, theirs = network(), network()
    settings = Optimization(name, lr=0.1, backbone_lr=0.02, manifold_lr=0.05, weight_decay=0.3)
    train(ours, [settings.build(ours)], range(4))
    groups = [
        {"params": [theirs.backbone.weight], "lr": 0.02, "weight_decay": 0.3},
        {"params": [theirs.backbone.bias], "lr": 0.02},
        {"params": [theirs.head.bias], "lr": 0.1},
    ]
    riemannian = geoopt.optim.RiemannianAdam([theirs.head.prototypes], lr=0.05)
    train(theirs, [reference(groups, weight_decay=0, **extra), riemannian], range(4))
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())
    torch.testing.assert_close(ours.head.prototypes.norm(dim=1), torch.ones(4))


def test_a_reloaded_optimiser_goes_on_exactly():
    settings, whole = Optimization(lr=0.1), network()
    optimizer = settings.build(whole)
    train(whole, [optimizer], range(3))
    file, resumed = io.BytesIO(), copy.deepcopy(whole)
    torch.save(optimizer.state_dict(), file)
    file.seek(0)
    reloaded = settings.build(resumed)
    reloaded.load_state_dict(torch.load(file, weights_only=True))
    for model, stepper in ((whole, optimizer), (resumed, reloaded)):
        settings.set_progress(stepper, 0.5)
        train(model, [stepper], range(3, 6))
    torch.testing.assert_close(resumed.state_dict(), whole.state_dict(), atol=0, rtol=0)


@pytest.mark.parametrize("schedule", ["cosine", "poly"])
def test_schedules_match_torchs(schedule):
    schedulers = torch.optim.lr_scheduler
    optimizer = torch.optim.SGD([nn.Parameter(torch.zeros(1))], lr=1.0)
    fall = schedulers.CosineAnnealingLR(optimizer, 115, 0.001)
    if schedule == "poly":
        fall = schedulers.PolynomialLR(optimizer, 115, 0.9)
    reference = schedulers.SequentialLR(optimizer, [schedulers.LinearLR(optimizer, 0.2, 1, 10), fall], [10])
    final = 0.001 if schedule == "cosine" else 0
    ours = Optimization(schedule=schedule, warmup=0.1, start_factor=0.2, final_factor=final, stretch=1.25)
    for step in range(100):
        assert ours.lr_factor(step / 100) == pytest.approx(reference.get_last_lr()[0])
        optimizer.step()
        reference.step()


def test_weight_decay_rises_along_a_stretched_cosine():
    settings = Optimization(weight_decay=0.04, final_weight_decay=0.4, stretch=1.25)
    assert [settings.decay(progress) for progress in (0, 0.625, 1.25)] == pytest.approx([0.04, 0.22, 0.4])


@pytest.mark.parametrize(
    "options", [{"lr": -1.0}, {"warmup": 15}, {"stretch": 0.5}, {"nesterov": True, "momentum": 0}]
)
def test_senseless_settings_are_refused(options):
    with pytest.raises(InputError, match=next(iter(options))):
        Optimization(**options)


@pytest.mark.parametrize("name", ["vit_tiny_patch16_224", "swin_tiny_patch4_window7_224"])
def test_each_block_learns_more_slowly_than_the_next(name):
    with torch.device("meta"):
        model = nn.ModuleDict(
            {"backbone": nn.ModuleDict({"network": timm.create_model(name), "decoder": nn.Linear(2, 2)})}
        )
    groups = Optimization(backbone_lr=1.0, decoder_lr=7.0, layer_decay=0.5).build(model).param_groups
    rate = {id(parameter): group["lr"] for group in groups for parameter in group["params"]}
    rates = {name: rate[id(parameter)] for name, parameter in model.named_parameters()}
    assert [value for name, value in rates.items() if name.endswith("qkv.weight")] == [
        0.5**n for n in range(11, -1, -1)
    ]
    ends = ("network.patch_embed.proj.weight", "network.norm.weight", "decoder.weight")
    assert [rates[f"backbone.{name}"] for name in ends] == [0.5**12, 1.0, 7.0]

"""Options that a user has set, and that the run's other settings leave without effect."""

from collections.abc import Collection, Iterator
from typing import Any

from datamodules import DataModule
from experiments.config.options import Config
from experiments.config.recipes import caches_features
from heads.geometry.manifolds import load_geoopt
from lightning_modules import Task

Rule = tuple[Any, str, str]
"""Whether it applies, the options that then do nothing, and why."""


def idle_options(
    options: Config, changed: Collection[str], is_pretrained: bool, data: DataModule, task: Task | None = None
) -> list[str]:
    """A warning for each such option. Without the ``task``, the rates of its parts go unchecked.

    Args:
        options: The whole config, as dotted options.
        changed: Those that the user set. A recipe serves many heads and datasets, so its own do not count.
    """
    warnings = {}
    rules = [*_of_the_optimizer(options), *_of_the_model(options, data), *_of_the_data(options, data)]
    rules.append((not is_pretrained, "model.pretrained", "on a backbone of your own"))
    for applies, names, reason in [*rules, *(_of_the_parts(task) if task else ())]:
        for name in names.split() if applies else ():
            if options.get(name) and name in changed:
                warnings[name] = f"{name} has no effect {reason}."
    return list(warnings.values())


def _of_the_optimizer(options: Config) -> Iterator[Rule]:
    own = {name.removeprefix("model.optimizer."): value for name, value in options.items()}
    is_constant = own["schedule"] == "constant"
    is_steady = is_constant and own["final_weight_decay"] is None and "model.momentum" not in options
    for applies, names, reason in (
        (own["name"] != "sgd", "nesterov momentum", f"with {own['name']}; it is for sgd"),
        (own["name"] == "sgd", "fused", "with sgd"),
        (not own["warmup"], "start_factor", "without a warmup"),
        (is_constant, "final_factor", "with a constant schedule"),
        (is_steady, "stretch", "with a constant schedule"),
        (not (own["weight_decay"] or own["final_weight_decay"]), "decay_all", "without a weight decay"),
        (options.get("model.freeze_backbone"), "backbone_lr", "on a frozen backbone"),
    ):
        yield applies, " ".join(f"model.optimizer.{name}" for name in names.split()), reason


def _of_the_parts(task: Task) -> Iterator[Rule]:
    trained = {name: weights for name, weights in task.named_parameters() if weights.requires_grad}
    has_points = any(isinstance(weights, load_geoopt().ManifoldParameter) for weights in trained.values())
    yield not has_points, "model.optimizer.manifold_lr", "on a model that trains no points on a manifold"
    trains_head = has_points or any(name.startswith("head.") for name in trained)
    yield not trains_head, "model.optimizer.head_lr", "on a head that trains nothing"


def _of_the_model(options: Config, data: DataModule) -> Iterator[Rule]:
    if options.get("model.level_weight"):
        has_groups = data.tree and len(set(data.tree["parents"])) > 2
        yield not has_groups, "model.level_weight", "without a label tree that has groups"
    yield options.get("model.freeze_backbone"), "model.tuned_blocks", "on a frozen backbone"
    yield not options.get("model.dim"), "model.kaiming_init", "without a model.dim"
    is_horosphere = options.get("model.head") in ("horosphere", "horosphere_scaled", "ideal")
    yield is_horosphere, "model.head_options.penalty", "on training, since the softmax cancels it"
    is_euclidean = options.get("model.projector") == "euclidean"
    yield is_euclidean, "model.projector_clip model.projector_curvature", "on the Euclidean projector"
    yield options.get("model.init_from"), "model.pretrained", "beside model.init_from, whose weights are used"


def _of_the_data(options: Config, data: DataModule) -> Iterator[Rule]:
    if options.get("datamodule"):  # Its options may mean anything.
        return
    if caches_features(options):
        reason = "on cached features; --keep_features false trains on the images"
        yield options["data.augmentation"] != "none", "data.augmentation", reason
    yield not data.validation_is_drawn, "data.val_fraction", "where no validation split is drawn"
    is_seeded = data.validation_is_drawn or "data.knn_bank" in options
    yield not is_seeded, "data.split_seed", "where no validation split is drawn"
    yield not options["data.hierarchy"], "data.hierarchy_columns", "without data.hierarchy"
    fetched = options["data.dataset"] in ("cifar10", "cifar100", "stl10") or "." in options["data.dataset"]
    yield not fetched, "data.download", "on this layout; it is for CIFAR and STL-10"
    augmenting = "data.scaling data.jitter data.swap data.paste"
    yield options.get("data.augment") is False, augmenting, "without data.augment"
    lacks_intensity = "intensity" not in (options.get("data.features") or ["intensity"])
    yield lacks_intensity, "data.intensity_scale", "unless data.features has the intensity"
    for switch, names in {
        "focal": "data.views.focal_size data.views.focal_area",
        "jitter_chance": "data.views.jitter",
        "blur_chance": "data.views.blur_sigma",
    }.items():
        yield options.get(f"data.views.{switch}") == 0, names, f"while data.views.{switch} is 0"

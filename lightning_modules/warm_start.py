"""What a new run takes from the checkpoint that it starts from."""

import logging
import re
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

import heads
from heads import Hierarchy, InputError
from heads._support.errors import some
from heads.prototypes import deferred
from heads.remapping import take_rows
from lightning_modules.backbones import repositories
from lightning_modules.backbones.catalog import building
from lightning_modules.backbones.deeplab import DECODER_OPTIONS
from lightning_modules.checkpoints import read_checkpoint

_log = logging.getLogger("horolab")
Weights = Mapping[str, Tensor]
_HEAD = ("head", "dim", "hidden", "standardize")
_WRAPPER = re.compile(r"^(network|encoder\.model(\.model|\.body)?)\.")


def inherited_options(checkpoint: dict[str, Any], task: str, keep_head: bool = False) -> dict[str, Any]:
    """The model options under which a new run of ``task`` fits ``checkpoint``."""
    saved, same_task = checkpoint["hyper_parameters"], checkpoint["horolab"]["task"] == task
    names = ["backbone", "backbone_options"]
    if keep_head and same_task:
        names += [*_HEAD, "head_options", "output_stride"]
    options = {name: saved[name] for name in names if name in saved}
    # A file of prototypes was written for the earlier classes, and a decoder for the earlier task.
    dropped = {"head_options": ["init"], "backbone_options": () if same_task else DECODER_OPTIONS}
    for name in filter(options.get, dropped):
        options[name] = {key: value for key, value in options[name].items() if key not in dropped[name]}
    return options


def record_backbone(task: Any, backbone: str, config: dict[str, Any] | None) -> dict[str, Any] | None:
    """The description of a backbone from a repository, which ``task``'s checkpoints will then hold.

    It is ``config``, or that of the checkpoint that the task starts from. Failing both, the source is read.
    """
    task.hparams.pop("backbone_config", None)
    if not (source := repositories.source_of(backbone)):
        return None
    if not config and task.init_from is not None:
        saved = read_checkpoint(task.init_from)["hyper_parameters"]
        config = saved.get("backbone_config") if saved.get("backbone") == backbone else None
    with building(backbone, pretrained=False):
        task.hparams["backbone_config"] = config = config or repositories.describe(source)
    return config


def start_pretraining(task: Any, path: str) -> None:
    """Copy a checkpoint's backbone into ``task``, and say so."""
    kept = _take_backbone(task, read_checkpoint(path), path)
    _log.warning(f"Starting from {path}. {kept} The projector and the prototypes are new.")


def start_supervised(task: Any, path: str) -> None:
    """Copy a checkpoint's backbone into ``task``, and with ``keep_head`` its head. Says what was kept."""
    checkpoint = read_checkpoint(path)
    kept = _take_backbone(task, checkpoint, path)
    rest = _take_head(task, checkpoint, path) if task.keep_head else "The linear map and the head are new."
    is_alike = checkpoint["horolab"]["task"] == task.name and not task.keep_head
    if is_alike and set(checkpoint["hyper_parameters"]["classes"]) & set(task.classes):
        rest += " To keep them for the classes that both runs share, add --model.keep_head true."
    _log.warning(f"Starting from {path}. {kept} {rest}")


def _take_backbone(task: Any, checkpoint: dict[str, Any], path: str) -> str:
    their_task = checkpoint["horolab"]["task"]
    theirs = _part(checkpoint, "target_backbone" if their_task == "pretrain" else "backbone")
    ours = task.backbone.state_dict()
    if _has_decoder(theirs) == _has_decoder(ours):
        try:
            task.backbone.load_state_dict(theirs)
            return "The backbone is kept."
        except RuntimeError as error:
            misfit = _misfit(theirs, ours, set(theirs) ^ set(ours)) or str(error)
    else:
        source, target = _encoder(theirs), _encoder(ours)
        # An encoder of feature maps lacks the network's last layers, but none of its numbered blocks.
        whole = target if _has_decoder(theirs) else source
        blocks = {_unnumbered(name) for name in source.keys() & target.keys()}
        unshared = source.keys() ^ target.keys()
        misfit = _misfit(source, target, {n for n in unshared if n not in whole or _unnumbered(n) in blocks})
        if not misfit:
            for name in source.keys() & target.keys():
                target[name].copy_(source[name])
            if _has_decoder(ours):
                return "The encoder is kept, and the decoder is new."
            new = {
                name.rpartition(".")[0].removeprefix("network.") for name in ours if _plain(name) in unshared
            }
            return f"The encoder is kept{f', but for its last layers ({some(sorted(new))})' if new else ''}."
    raise InputError(
        f"{path} holds the backbone {checkpoint['hyper_parameters'].get('backbone')!r} of the task "
        f"{their_task!r}, whose weights do not fit this run's {task.hparams.get('backbone')!r} for "
        f"{task.name!r}: {misfit}.\nLeave BACKBONE and model.backbone_options out, or give another CKPT."
    )


def _part(checkpoint: dict[str, Any], module: str) -> dict[str, Tensor]:
    weights, prefix = checkpoint["state_dict"], f"{module}."
    return {name.removeprefix(prefix): weights[name] for name in weights if name.startswith(prefix)}


def _has_decoder(weights: Weights) -> bool:
    return any(name.startswith("decoder.") for name in weights)


def _encoder(weights: Weights) -> dict[str, Tensor]:
    return {_plain(name): weights[name] for name in weights if not name.startswith("decoder.")}


def _plain(name: str) -> str:
    """A weight's name in the bare network. timm's feature extractors turn `stages.0` into `stages_0`."""
    return _WRAPPER.sub("", name).replace("_", ".")


def _unnumbered(name: str) -> str:
    return re.sub(r"\d+", "", name)


def _misfit(theirs: Weights, ours: Weights, unmatched: set[str]) -> str:
    """The first difference of each kind, or nothing."""
    found = [
        f"{name} has shape {tuple(theirs[name].shape)} there and {tuple(ours[name].shape)} here"
        for name in ours
        if name in theirs and theirs[name].shape != ours[name].shape
    ][:1]
    for owner, weights in {"the checkpoint": theirs, "this run": ours}.items():
        if extra := [name for name in weights if name in unmatched]:
            found.append(f"only {owner} has {some(extra, 1)}")
    return "; ".join(found)


def _take_head(task: Any, checkpoint: dict[str, Any], path: str) -> str:
    saved, theirs = checkpoint["hyper_parameters"], checkpoint["horolab"]["task"]
    if theirs != task.name:
        misfit = f"it is of the task {theirs!r}, and this run of {task.name!r}"
    else:
        differing = (name for name in _HEAD if saved[name] != task.hparams[name])
        misfit = ", ".join(f"model.{n} is {saved[n]} there and {task.hparams[n]} here" for n in differing)
    if misfit:
        raise InputError(
            f"model.keep_head cannot keep the head of {path}: {misfit}.\n"
            "Match that run's options, or leave model.keep_head out."
        )
    tree = Hierarchy.from_dict(saved["hierarchy"]) if saved["hierarchy"] else None
    with deferred(), torch.random.fork_rng(devices=[]):
        old = heads.create(
            saved["head"], task.head.dim, len(saved["classes"]), tree, **saved["head_options"] or {}
        )
    old.load_state_dict(_part(checkpoint, "head"))
    take_rows(task.head, task.classes, old, saved["classes"])
    for part in ("standardize", "embedding"):
        task.get_submodule(part).load_state_dict(_part(checkpoint, part))

    new = [name for name in task.classes if name not in saved["classes"]]
    gone = [name for name in saved["classes"] if name not in task.classes]
    total = len(task.classes)
    said = f"The linear map is kept, and so is the head for {total - len(new)} of {total} classes."
    for title, names in {"New classes": new, "Classes left out": gone}.items():
        said += f" {title}: {some(names, 5)}." if names else ""
    return said

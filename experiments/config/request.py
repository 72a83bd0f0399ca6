"""From recipes, files and typed options to one checked config. Users' classes are imported here."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

from datamodules import DataModule
from datamodules.feature_archive import is_archive
from experiments.config.options import Config, flatten, is_on, merge, nested, plain
from experiments.config.recipes import Layer, cases, is_pretrained, layers, resolve
from experiments.config.schema import Schema
from experiments.config.shelves import RECIPES
from experiments.config.trust import Trust, is_stored
from heads._support.errors import InputError
from lightning_modules import Classification, PointSegmentation, Task
from lightning_modules.backbones.deeplab import DECODER_OPTIONS
from lightning_modules.checkpoints import read_checkpoint
from lightning_modules.warm_start import inherited_options

_OF_THE_COMMAND = ("run", "ckpt_path", "trust_code")
"""These say what to do with a config, and are no part of it."""
_ON_FEATURES = {
    "model": {"backbone": "none", "pretrained": False, "freeze_backbone": True, "standardize": True},
    "data": {"augmentation": "none"},
}
"""What any recipe becomes for an archive of features, which may have any scale."""


def stack_of(sources: Sequence[str]) -> list[Layer]:
    """The recipes or files ``sources``, each after its bases."""
    return [layer for source in sources for layer in layers(RECIPES.find(source))]


@dataclass(frozen=True)
class Request:
    """What a command asks for.

    Attributes:
        config: Every option, as a run's config.yaml holds them.
        asked: Those that the user's own files and typed options set, unchecked.
        changed: Those of them, dotted, that would have another value otherwise.
        run: The run folder, if one is named.
        checkpoint: The one to go on from or to evaluate, if one is named.
        is_pretrained: Whether the backbone starts from published weights or from a checkpoint.
    """

    config: Config
    asked: Config
    changed: frozenset[str]
    schema: Schema
    trust: Trust
    run: str | None
    checkpoint: str | None
    is_pretrained: bool

    @classmethod
    def read(cls, stack: Sequence[Layer], options: Config, trust: Trust | None = None) -> "Request":
        """``stack`` is from ``stack_of``, and the dotted ``options`` beat all of it."""
        count = next(
            (n for n, (f, _) in enumerate(stack) if not f.is_relative_to(RECIPES.folder)), len(stack)
        )
        options = plain({k: v for k, v in options.items() if v is not None or k not in _OF_THE_COMMAND})
        typed, trust = nested(options), trust or Trust.of(stack[count:], options)
        roots = (nested(layer).get("data") for layer in [typed, *(layer for _, layer in stack[count:][::-1])])
        if count and is_archive(
            next((d["root"] for d in roots if isinstance(d, dict) and "root" in d), None)
        ):
            stack, count = [*stack[:count], (stack[count - 1][0], _ON_FEATURES), *stack[count:]], count + 1
        # A run's config already describes the backbone that it started from.
        inherits = not (stack and is_stored(stack[-1][0], options.get("ckpt_path")))
        saved = cache(read_checkpoint)

        def combine(selected: list[Config]) -> Config:
            recipe, config = merge(*selected[:count]), merge(*selected)
            if not config.get("task"):
                missing = f"{stack[-1][0]} has neither `task` nor `base`" if stack else "No config is given"
                raise InputError(
                    f"{missing}. Use --config NAME_OR_FILE.\nRecipes: {', '.join(RECIPES.names())}."
                )
            schema, model = Schema.of(config), (config if inherits else typed).get("model", {})
            if is_on(model.get("init_from")):
                start = saved(str(model["init_from"]))
                recipe = _starting_from(start, recipe, schema.task, is_on(model.get("keep_head")))
            elif inherits and is_on(model.get("keep_head")):
                raise InputError(
                    "model.keep_head needs the checkpoint to start from: CKPT (--model.init_from)."
                )
            if "freeze_backbone" in merge(*selected[count:]).get("model", {}):  # It speaks of all the blocks.
                recipe.get("model", {}).pop("tuned_blocks", None)
            for group in ("model", "data"):  # A class of the user's own need not take all that a recipe sets.
                recipe[group] = {
                    k: v for k, v in recipe.get(group, {}).items() if k in schema.defaults[group]
                }
            return merge(recipe, *selected[count:])

        with trust.importing():
            every_case = [case for _, layer in [*stack[count:], (None, typed)] for case in cases(layer)]
            selected = resolve([*(layer for _, layer in stack), typed], combine)
            config = combine(selected) | ({"recipe": RECIPES.name_of(stack[count - 1][0])} if count else {})
            run, checkpoint, _ = (config.pop(key, None) for key in _OF_THE_COMMAND)
            schema = Schema.of(config)
            for case in every_case:
                schema.refuse_unknown(
                    {key: value for key, value in case.items() if key not in _OF_THE_COMMAND}
                )
            config = schema.check(config, trust)
            pretrained = is_pretrained(flatten(config))
        if config["seed_everything"] is True:  # Lightning's meaning.
            config["seed_everything"] = int(os.environ.get("PL_GLOBAL_SEED", 0))
        checkpoint = None if checkpoint == "last" else checkpoint
        asked, unset = merge(*selected[count:]), flatten(merge(schema.defaults, *selected[:count]))
        if count and "batch_size" in config["data"] and "batch_size" not in asked.get("data", {}):
            config["data"]["batch_size"] = _shareable(
                config["data"]["batch_size"], config["trainer"], schema.data
            )
        changed = frozenset(k for k, v in flatten(config).items() if v != unset.get(k)) & set(flatten(asked))
        return cls(config, asked, changed, schema, trust, run, checkpoint, pretrained)

    def under(self, stored: Config, folder: Path, kept: Config) -> "Request":
        """With the ``stored`` config of the run in ``folder``, but for what is asked and ``kept``."""
        config = _overlaid(stored, self.config, merge(self.asked, kept))
        if config == self.config:
            return self
        request = Request.read([(folder / "config.yaml", config)], {}, self.trust.adding(folder))
        return replace(request, changed=self.changed, run=self.run, checkpoint=self.checkpoint)


def _shareable(batch_size: int, trainer: Config, data: type[DataModule]) -> int:
    """The nearest size that the devices which were asked for, and the accumulated batches, can share."""
    devices = re.findall(r"-?\d+", text := str(trainer["devices"]))
    count = len(devices) if "," in text or "[" in text else int(devices[0]) if devices else 1
    passes = max(count, 1) * max(trainer["num_nodes"], 1) * max(trainer["accumulate_grad_batches"], 1)
    return passes * max(round(batch_size / passes), data.smallest_batch) if passes > 1 else batch_size


def _overlaid(below: Config, above: Config, mask: Config) -> Config:
    """``below``, with the values of ``above`` at the keys of ``mask``."""
    result = dict(below)
    for key in mask.keys() & above.keys():
        goes_deeper = all(isinstance(config.get(key), dict) for config in (below, above, mask))
        result[key] = _overlaid(below[key], above[key], mask[key]) if goes_deeper else above[key]
    return result


def _starting_from(checkpoint: dict[str, Any], recipe: Config, task: type[Task], keep_head: bool) -> Config:
    """The recipe with the backbone of a checkpoint, and with the input that it had."""
    ours, model = recipe.get("model", {}), inherited_options(checkpoint, task.name, keep_head)
    decoder = {k: v for k, v in (ours.get("backbone_options") or {}).items() if k in DECODER_OPTIONS}
    if decoder and checkpoint["horolab"]["task"] != task.name:
        model["backbone_options"] = decoder | (model.get("backbone_options") or {})
    inputs = {"image_size": Classification, "features": PointSegmentation}
    preprocessing = checkpoint["hyper_parameters"]["preprocessing"] or {}
    data = {key: value for key, value in preprocessing.items() if issubclass(task, inputs.get(key, ()))}
    return merge(recipe, {"data": data}) | {"model": ours | model}

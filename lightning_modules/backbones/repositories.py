"""Backbones in a Hugging Face Hub repository, or in a folder that is laid out like one."""

import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from huggingface_hub import hf_hub_download
from huggingface_hub.errors import EntryNotFoundError, GatedRepoError
from timm.models import parse_model_name
from timm.models._hub import load_model_config_from_hf, load_model_config_from_path

from heads._support.documents import read_json
from heads._support.errors import InputError
from lightning_modules.backbones import dinov2

PINNED = {"facebook/dinov2-small": "ed25f3a31f01632728cabb09d1542f84ab7b0056"}
"""The revision of the default weights, so that a change to the repository changes no result."""
_PREFIXED = re.compile(r"(hf[-_]hub|local-dir):.+", re.IGNORECASE)
_REPOSITORY = re.compile(r"\w[\w.-]*/[\w.-]+(?<!\.py)(@.+)?")
_PUBLISHED = ("input_size", "fixed_input_size", "mean", "std", "first_conv", "classifier", "license")
"""The entries of timm's ``pretrained_cfg`` that shape a network or its input, or that an export passes on."""


def source_of(name: str) -> str | None:
    """``name`` with timm's prefix, if it names a repository or a folder."""
    if _PREFIXED.fullmatch(name):
        return name
    return f"hf-hub:{name}" if _REPOSITORY.fullmatch(name) and not Path(name).is_dir() else None


def fetch(source: str, file: str) -> Path:
    """Where one of the source's files is on this machine."""
    folder, place = _parse(source)
    if folder:
        return Path(place) / file
    repository, _, revision = place.partition("@")
    return Path(hf_hub_download(repository, file, revision=revision or PINNED.get(repository)))


def describe(source: str) -> dict[str, Any]:
    """All that builds the source's network without its weights, as plain data for a checkpoint."""
    try:
        config = _settings(source, "config.json")
    except OSError as error:
        raise InputError(
            f"The config.json of the backbone {source} cannot be read: {str(error).strip().splitlines()[0]}\n"
            + advice(
                error, "Check the name. A Hub repository needs a network, or `horolab fetch` beforehand."
            )
        ) from error
    if config.get("model_type") in dinov2.MODEL_TYPES:
        architecture, arguments = dinov2.timm_model(config)
        with suppress(FileNotFoundError, EntryNotFoundError):  # Without it, ImageNet's, as in the original.
            scaling = _settings(source, "preprocessor_config.json")
            arguments["pretrained_cfg_overlay"] = {"mean": scaling["image_mean"], "std": scaling["image_std"]}
        return {"format": "dinov2", "architecture": architecture, "arguments": arguments}
    if "architecture" not in config:
        found = f"a {config['model_type']!r} model for transformers" if "model_type" in config else "neither"
        raise InputError(
            f"horolab reads timm's models and DINOv2, but by its config.json {source} is {found}.\n"
            "Look for the same model at huggingface.co/timm, or wrap it in a backbone of your own."
        )
    folder, place = _parse(source)
    published, architecture, arguments = (
        load_model_config_from_path if folder else load_model_config_from_hf
    )(place)
    kept = {key: published[key] for key in _PUBLISHED if key in published}
    return {
        "format": "timm",
        "architecture": architecture,
        "arguments": {**arguments, "pretrained_cfg": kept},
    }


def advice(error: BaseException, otherwise: str) -> str:
    """What to do about a file that could not be fetched."""
    if isinstance(error, GatedRepoError):
        return "The repository is gated: accept its terms on huggingface.co, and log in with `hf auth login`."
    return otherwise


def _settings(source: str, name: str) -> Any:
    (file := fetch(source, name)).stat()  # Callers tell a missing file from a damaged one.
    return read_json(file)


def _parse(source: str) -> tuple[bool, str]:
    """Whether the source is a folder, and its path or its name on the Hub."""
    kind, place = parse_model_name(source)
    return kind == "local-dir", place

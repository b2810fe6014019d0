"""The keys of `stillray train`, read and checked before any long work."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from omegaconf import DictConfig, OmegaConf

from stillray.errors import ArgumentError, FileError
from stillray.experiments.output import as_folder, check_output
from stillray.experiments.processes import Processes
from stillray.experiments.settings import is_auto
from stillray.experiments.training.checkpoint import CHECKPOINT, read_checkpoint
from stillray.experiments.training.losses import TERMS
from stillray.render.checks import as_count, as_number, check_choice

WEIGHTS, CONFIG, PICTURE = "weights.safetensors", "denoiser/trained.yaml", "validation.png"

_MAY_CHANGE = {
    *("out", "dataset", "steps", "minutes", "validate_every", "half_weights", "device"),
    *("compile", "cuda_graph", "precision", "tracer.compile", "tracer.backend", "tracer.wavefront"),
}
_PRECISIONS = {"float32": torch.float32, "bfloat16": torch.bfloat16}


@dataclass(frozen=True, kw_only=True)
class Plan:
    """The keys that the loop needs; `config` has the rest, with `auto` settled."""

    config: DictConfig
    out: Path
    processes: Processes
    device: torch.device
    steps: int
    seconds: float
    batch: int
    crop: int
    window: int
    validate_every: int
    precision: torch.dtype
    loss: dict[str, float]
    seed: int

    @staticmethod
    def read(config: DictConfig) -> Plan:
        out, processes = as_folder(config.out), Processes.from_environment()
        device, earlier = processes.device(config.device), {}
        if os.path.isfile(out / CHECKPOINT):  # noqa: PTH113 (Path's raises for an overlong name)
            progress = read_checkpoint(out / CHECKPOINT)[0]
            earlier = progress.keys if progress.step else {}  # nothing learnt, so nothing to keep
        else:
            check_output(out, "train", [CHECKPOINT, WEIGHTS, CONFIG, PICTURE])
        config = _settled(config, device, earlier)
        _check_unchanged(out, earlier, flat_keys(config))
        _check_learning(config)
        if config.cuda_graph and (device.type != "cuda" or processes.count > 1):
            raise ArgumentError("cuda_graph needs a CUDA device and a single process")
        if config.minutes is not None and as_number("minutes", config.minutes) <= 0:
            raise ArgumentError(f"minutes must be above 0, or null, not {config.minutes}")
        counts = ("steps", "batch", "crop", "window", "validate_every")
        return Plan(
            config=config,
            out=out,
            processes=processes,
            device=device,
            seconds=60 * (config.minutes or float("inf")),
            precision=_PRECISIONS[config.precision],
            loss=_loss_weights(config.loss),
            seed=as_count("seed", config.seed, 0, 2**24 - 1),
            **{name: as_count(name, config[name], 1) for name in counts},
        )


def flat_keys(config: DictConfig) -> dict[str, Any]:
    """The config's values by dotted key, as JSON gives them back."""

    def flat(keys: Mapping[str, Any], prefix: str) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for key, value in keys.items():
            name = f"{prefix}{key}"
            found |= flat(value, f"{name}.") if isinstance(value, dict) else {name: value}
        return found

    keys: Any = OmegaConf.to_container(config, resolve=True)
    own = {key: value for key, value in keys.items() if key not in ("auto", "swept")}
    return dict(json.loads(json.dumps(flat(own, ""))))


def _settled(config: DictConfig, device: torch.device, earlier: Mapping[str, Any]) -> DictConfig:
    if not isinstance(config.clips, DictConfig):
        raise ArgumentError(f"clips holds keys such as clips.frames, not {config.clips}")
    config = config.copy()
    defaults = flat_keys(config.auto["cpu" if device.type == "cpu" else "gpu"])
    if config.dataset is not None:
        defaults |= flat_keys(config.auto.stored)
    for key, default in defaults.items():
        if is_auto(OmegaConf.select(config, key)):
            OmegaConf.update(config, key, earlier.get(key, default))
    return config


def _check_unchanged(out: Path, earlier: Mapping[str, Any], keys: Mapping[str, Any]) -> None:
    """Keys that a later release adds are not in `earlier`, but a denoiser's must all agree."""
    own = [key for key in keys if key.startswith("denoiser.")] if earlier else []
    for key in (*earlier, *own):
        if key in keys or key.startswith("denoiser."):
            was, now = (json.dumps(one.get(key), separators=(",", ":")) for one in (earlier, keys))
            if key not in _MAY_CHANGE and earlier.get(key) != keys.get(key):
                cause = f"{out} was trained with {key}={was}, not {now}"
                raise FileError(f"{cause}; give that, or choose another out")


def _check_learning(config: DictConfig) -> None:
    check_choice("optimizer", config.optimizer, ("muon", "adam"))
    check_choice("precision", config.precision, _PRECISIONS)
    for name in ("half_weights", "compile", "cuda_graph"):
        check_choice(name, config[name], (True, False))
    if not is_auto(rate := config.learning_rate) and not 0 < as_number("learning_rate", rate) <= 1:
        raise ArgumentError(f"learning_rate must be above 0 and at most 1, not {rate}")
    for name in ("weight_decay", "averaging"):
        if not 0 <= as_number(name, config[name]) < 1:
            raise ArgumentError(f"{name} must be 0 or more, and below 1, not {config[name]}")


def _loss_weights(loss: Any) -> dict[str, float]:
    if not isinstance(loss, DictConfig):
        raise ArgumentError(f"loss holds weights such as loss.flicker, not {loss}")
    for name, weight in loss.items():
        check_choice("a term of the loss", name, TERMS)
        if as_number(f"loss.{name!s}", weight) < 0:
            raise ArgumentError(f"loss.{name!s} must be 0 or more, not {weight}")
    weights = {str(name): float(weight) for name, weight in loss.items() if weight}
    if not weights.keys() - {"flicker"}:
        raise ArgumentError("loss needs a weight above 0 on a term other than flicker")
    return weights

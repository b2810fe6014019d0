"""`stillray evaluate`: a study, with its keys, denoisers and metrics from configs."""

import inspect
import shutil
import sys
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import torch
from hydra.utils import get_object, instantiate
from omegaconf import DictConfig, ListConfig, OmegaConf
from torch import nn

from stillray import datasets, denoise, experiments, render
from stillray.errors import ArgumentError
from stillray.experiments.denoisers import build_denoiser, named_denoisers
from stillray.experiments.groups import group_config
from stillray.experiments.lab.digests import digest, source_digest
from stillray.experiments.lab.plan import DryRunError, Hooks
from stillray.experiments.output import RECORDS, as_folder, check_output, output_folder
from stillray.experiments.reporting.write import (
    FILES,
    print_pointers,
    print_summary,
    write_results,
)
from stillray.experiments.results import Results
from stillray.experiments.scenes import SceneSettings
from stillray.experiments.settings import is_auto, read_tracer
from stillray.render import Camera, Scene
from stillray.render.checks import as_device, check_choice

_DEFAULT_DENOISERS = ["relax", "svgf"]
_PASSED_ON = (
    *("preset", "width", "height", "frames", "fps", "spp", "repeats", "seed"),
    *("reference_spp", "reference_budget", "tone_curve", "cache"),
)
_JOURNAL = "finished-cases"


def check(config: DictConfig) -> None:
    """Raise what `run` would for a bad key or a clash in `out`."""
    study, hooks = _study(config)
    check_output(as_folder(config.out), "evaluate", FILES)
    with suppress(DryRunError):
        study(_hooks=replace(hooks, is_dry=True))


def run(config: DictConfig) -> None:
    """Do the study and write it to `out`. A run that was stopped there goes on."""
    (study, hooks), out = _study(config), as_folder(config.out)
    journal = out / RECORDS / _JOURNAL
    with output_folder(out, "evaluate", FILES) as folder:
        hooks = replace(hooks, tell=_tell, journal=journal / _fingerprint(config, study))
        results = study(_hooks=hooks)
        if not isinstance(results, Results):
            raise ArgumentError(f"study {config.study.name} must return Results")
        swept = {
            key: value if isinstance(value, int | float) else str(value)
            for key, value in config.get("swept", {}).items()
            if key not in ("scene", "denoiser", "study")
        }
        results.rows = [replace(row, condition=swept | row.condition) for row in results.rows]
        results.study, results.settings = str(config.study.name), OmegaConf.to_yaml(_keys(config))
        write_results(results, folder)
    shutil.rmtree(journal, ignore_errors=True)
    print_summary(results)
    print_pointers(out)


def _study(config: DictConfig) -> tuple[partial[Any], Hooks]:
    """The study's function with all its arguments, and the hooks that stage its scenes."""
    keys: Any = OmegaConf.to_container(config, resolve=True)
    if not isinstance(keys.get("study"), dict) or "_target_" not in keys["study"]:
        raise ArgumentError("study must be a config with a _target_, such as shadow_edges")
    own = {key: value for key, value in keys["study"].items() if key not in ("name", "_target_")}
    device, tracer = as_device(config.device), read_tracer(config)
    shared = {key: keys[key] for key in _PASSED_ON} | {"device": device, "tracer": tracer}
    shared["metrics"] = _metrics(config.metrics, device)
    scene = SceneSettings.read(config)

    def stage(given: Scene | None, frames: int, path: str) -> tuple[Scene, list[Camera]]:
        settings = replace(scene, camera={"path": path} | scene.camera)
        return settings.stage(device, tracer, frames, config.fps, given)

    hooks = Hooks(stage, (scene.name, scene.aspect) if config.get("scene") else None)
    function = get_object(config.study._target_)
    return partial(function, _denoisers(config, device), **shared | own), hooks


def _denoisers(config: DictConfig, device: torch.device) -> dict[str, nn.Module]:
    single = dict([build_denoiser(config.denoiser, device)] if config.get("denoiser") else [])
    if is_auto(config.denoisers):
        return single or named_denoisers(_DEFAULT_DENOISERS, device)
    return named_denoisers(config.denoisers, device) | single


def _metrics(names: Any, device: torch.device) -> dict[str, Any]:
    """A `_target_` is a function of image, reference and the config's keys, or a class of them."""
    metrics = {}
    for entry in names if isinstance(names, ListConfig) else [names] * (names is not None):
        keys = dict(group_config("metric", entry))
        name, higher = str(keys.pop("name")), keys.pop("higher_is_better", None)
        check_choice(f"higher_is_better of metric {name}", higher, (True, False, None))
        if "_target_" not in keys or name in metrics:
            raise ArgumentError(f"metric {name} needs a _target_, and a name of its own")
        is_class = isinstance(get_object(keys["_target_"]), type)
        metric = instantiate(keys, _convert_="all", _partial_=not is_class)
        metrics[name] = metric.to(device).eval() if isinstance(metric, nn.Module) else metric
        if higher is not None:
            metric.higher_is_better = higher
    return metrics


def _keys(config: DictConfig) -> dict[str, Any]:
    keys: Any = OmegaConf.to_container(config)
    return {key: value for key, value in keys.items() if key != "swept"}


def _fingerprint(config: DictConfig, study: partial[Any]) -> str:
    """Of the keys, our code, and the weights and files of the user's, so that none is stale."""
    modules = [part for module in study.args[0].values() for part in module.modules()]
    own = [study.func, *modules, *study.keywords["metrics"].values()]
    states = [_state(getattr(one, "func", one)) for one in own]
    arguments = [getattr(one, "keywords", None) for one in own[1:]]
    packages = datasets, denoise, experiments, render
    code = [source_digest(Path(package.__path__[0])) for package in packages]
    return digest(_keys(config), code, states, arguments)


def _state(thing: Any) -> list[Any]:
    plain = {
        k: v for k, v in vars(thing).items() if isinstance(v, str | int | float | tuple | list)
    }
    weights = thing.state_dict() if isinstance(thing, nn.Module) else None
    file = getattr(inspect.getmodule(thing), "__file__", None)
    return [plain, weights, file and Path(file).read_bytes()]


def _tell(words: str) -> None:
    print(words, file=sys.stderr, flush=True)

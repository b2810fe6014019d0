"""The measurements of `stillray bench` other than speed, from their keys to their tables."""

import statistics
import time
from pathlib import Path

import torch
from omegaconf import DictConfig, ListConfig

from stillray.errors import ArgumentError
from stillray.experiments.bench.moving import time_character, with_character
from stillray.experiments.bench.result import Result
from stillray.experiments.bench.scale import time_sizes
from stillray.experiments.bench.xml_agreement import compare_with_mitsuba
from stillray.experiments.settings import Settings, or_auto
from stillray.render import load_scene
from stillray.render.checks import as_count
from stillray.render.io.files import existing_file


def xml(config: DictConfig, settings: Settings) -> Result:
    """A Mitsuba file, as each renderer reads it."""
    path, bounces = settings.scene.path, settings.tracer.bounces
    if path is None or Path(path).suffix.lower() != ".xml":
        raise ArgumentError("measure=xml needs a Mitsuba file, as in scene=scene.xml")
    spp = as_count("spp", or_auto(config, "spp", settings.device), 1, 1 << 16)
    variant = str(or_auto(config, "variant", settings.device))
    agreement = compare_with_mitsuba(
        path,
        (settings.width, settings.height),
        spp,
        bounces,
        settings.device,
        matched=config.matched if isinstance(config.matched, bool) else listed(config, "matched"),
        repeats=config.repeats,
        seed=settings.seed,
        variant=variant,
        compile=settings.tracer.compile is True,
    )
    pictures = settings.display(agreement.picture(), 1.0), agreement.ratio_map()
    return Result(
        f"{settings.scene.name}, {settings.width}x{settings.height}, {bounces} bounces",
        ["value"],
        list(agreement.figures().items()),
        ["Each read the file as it is; keys for the scene, camera or lighting do not apply."],
        picture=torch.cat(pictures, dim=2),
        chosen={"spp": spp, "variant": variant},
    )


def motion(config: DictConfig, settings: Settings) -> Result:
    """What an animated character adds to a frame of the scene."""
    if config.character is None:
        raise ArgumentError("measure=motion needs an animated file, as in character=fox.glb")
    character = load_scene(
        existing_file("character", config.character), environment=torch.ones(3, 1, 1)
    )
    room, (camera,) = settings.scene.stage(settings.device, settings.tracer, 1, settings.fps)
    size = {"width": settings.width, "height": settings.height}
    costs = time_character(room, character, camera, settings.tracer, frames=config.frames, **size)
    rows = [
        (name, *(1e3 * s for s in (statistics.median(cost.without), cost.added, cost.error)))
        for name, cost in costs.items()
    ]
    both = with_character(room, character, camera)
    color = settings.tracer(both, camera, width=settings.width, height=settings.height).color
    return Result(
        f"{settings.scene.name}, {settings.width}x{settings.height}, 1 spp",
        ["ms without the character", "ms added", "its standard error"],
        rows,
        picture=settings.display(color[0].cpu(), room.exposure),
    )


def load(config: DictConfig, settings: Settings) -> Result:
    """The time to load the scene with its sky."""
    seconds = []
    for _ in range(1 + as_count("repeats", config.repeats, 1, 1000)):
        began = time.perf_counter()
        triangles = len(settings.scene.load(settings.device).faces)
        seconds.append(time.perf_counter() - began)
    rows = [("first load", seconds[0]), ("later loads", statistics.median(seconds[1:]))]
    return Result(f"{settings.scene.name}, {triangles:,} triangles", ["seconds"], rows)


def scale(config: DictConfig, settings: Settings) -> Result:
    """How loading and a first render grow with a file's triangles."""
    suffixes = [f".{name}" for name in listed(config, "formats")]
    return Result(
        "Generated hills",
        ["load, s", "first render, s", "peak memory, GiB"],
        [
            (
                f"{one.triangles:,} triangles in {one.suffix}",
                one.load,
                one.first_render,
                one.peak_memory / 2**30,
            )
            for one in time_sizes(listed(config, "triangles"), suffixes, settings.device)
        ],
    )


def listed(config: DictConfig, key: str) -> list:
    """A key's list, for which a single value may stand."""
    return list(config[key]) if isinstance(config[key], ListConfig) else [config[key]]

"""`measure=lights`: the three ways of choosing among 80 lights, in a hall of its own."""

import colorsys
import math
import random
import statistics
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from omegaconf import DictConfig
from torch import Tensor
from torch.nn.functional import adaptive_avg_pool2d

from stillray.datasets.shapes import box
from stillray.errors import ArgumentError
from stillray.experiments.bench.result import Result
from stillray.experiments.clock import clock
from stillray.experiments.console import progress_bars
from stillray.experiments.settings import Settings, or_auto
from stillray.render import Camera, Material, PathTracer, PointLight, Scene
from stillray.render.checks import as_count

_CHOICES = ("all", "grid", "power")
_TILES = 4  # each way
_DARK = 0.01  # as in relmse
_QUICK, _LONG = 8, 2  # renders a repeat, of 1 spp and of many


@dataclass(eq=False)
class Runs:
    """One choice's renders, each from its own seed: `[3, H, W]` pictures, and their seconds."""

    pictures: list[Tensor] = field(default_factory=list)
    seconds: list[float] = field(default_factory=list)


def crowded_hall(seed: int = 0) -> Scene:
    """A roofed hall of 40 by 32 m, with pillars and crates, under 80 lamps of many strengths."""
    luck = random.Random(seed)
    stone = Material(name="stone", base_color=(0.5, 0.48, 0.45), roughness=0.7)
    wood = Material(name="wood", base_color=(0.5, 0.35, 0.2), roughness=0.8)
    meshes, lights = [box((-20, 0, -16), (20, 4.5, 16), stone)], []
    for x in range(-20, 20, 4):
        for z in range(-16, 16, 4):
            place = x + luck.uniform(0.8, 3.2), luck.uniform(2, 3.5), z + luck.uniform(0.8, 3.2)
            color = colorsys.hsv_to_rgb(
                luck.random(), luck.uniform(0.1, 0.6), 2 ** luck.uniform(1, 4)
            )
            lights.append(PointLight(position=place, intensity=color, radius=0.08))
            if (x + z) % 8:
                meshes.append(box((x - 0.3, 0, z - 0.3), (x + 0.3, 4.5, z + 0.3), stone))
            else:
                half = luck.uniform(0.4, 0.8)
                meshes.append(box((x - half, 0, z - half), (x + half, 2 * half, z + half), wood))
    camera = Camera.look_at((-13.5, 2.6, 14.5), (-6, 0.8, 2), fov_y=55)
    return Scene.build(meshes, lights=lights, cameras=[camera])


def measure_lights(config: DictConfig, settings: Settings) -> Result:
    """Each choice's time and error at 1 spp, and how its converged picture differs from "all"."""
    if settings.tracer.lighting == "engine":
        raise ArgumentError(
            "measure=lights compares tracer.light_choice, which tracer.lighting=engine does not "
            "use: give physical or linear"
        )
    spp = as_count("spp", or_auto(config, "spp", settings.device), 1, 1 << 16)
    repeats = as_count("repeats", config.repeats, 2, 1000)
    scene, size = crowded_hall().to(settings.device), (settings.width, settings.height)
    seeds = range(settings.seed, settings.seed + (_QUICK + _LONG) * repeats)
    quick = render_each(scene, settings.tracer, size, 1, seeds[: _QUICK * repeats])
    long = render_each(scene, settings.tracer, size, spp, seeds[_QUICK * repeats :])
    reference = torch.stack([*long["all"].pictures, *long["grid"].pictures]).mean(dim=0)

    seconds = {choice: statistics.median(quick[choice].seconds) for choice in _CHOICES}
    errors = {choice: relative_variance(quick[choice].pictures, reference) for choice in _CHOICES}
    costs = {choice: errors[choice] * seconds[choice] / seconds["all"] for choice in _CHOICES}
    rows = [
        (
            choice,
            *(100 * x for x in difference(long[choice].pictures, long["all"].pictures)),
            1e3 * seconds[choice],
            errors[choice],
            costs[choice],
            seconds["all"] / seconds[choice],
            costs["all"] / costs[choice],
        )
        for choice in _CHOICES
    ]
    columns = ["converged, % off all", "its standard error", "ms", "relmse", "relmse in equal time"]
    samples = [quick[choice].pictures[0] for choice in _CHOICES]
    return Result(
        f"80 lights, {size[0]}x{size[1]}, {settings.tracer.bounces} bounces",
        [*columns, "speed-up", "speed-up to equal error"],
        rows,
        [
            f"Times and errors are of 1 spp; converged pictures have {_LONG * repeats * spp} spp.",
            f"In {_TILES}x{_TILES} tiles, the grid's is off that of all lights by "
            f"{tile_difference(long['grid'].pictures, long['all'].pictures):.2f} standard errors, "
            "root mean square; noise alone gives about 1.",
            "The hall is always the same; scene, camera and game keys do not apply.",
        ],
        settings.display(torch.cat([reference, *samples], dim=2), scene.exposure),
        {"spp": spp},
    )


def render_each(
    scene: Scene, tracer: PathTracer, size: tuple[int, int], spp: int, seeds: range
) -> dict[str, Runs]:
    """The choices take turns, so that a change in the machine's speed meets all alike.

    Samples go through the pixels' centres, so all the noise is the light's.
    """
    runs = {choice: Runs() for choice in _CHOICES}

    def draw(choice: Any, spp: int, seed: int) -> Tensor:
        own, (width, height) = replace(tracer, light_choice=choice), size
        camera = scene.cameras[0]
        return own(
            scene, camera, width=width, height=height, spp=spp, seed=seed, jitter=(0, 0)
        ).color[0]

    with progress_bars() as bars:
        for choice in _CHOICES:
            draw(choice, 1, seeds[0])  # builds trees and tables, and compiles
        for seed in bars.track(seeds, description=f"Rendering {spp} spp"):
            for choice, run in runs.items():
                began = clock(scene.device)
                picture = draw(choice, spp, seed)
                run.seconds.append(clock(scene.device) - began)
                run.pictures.append(picture.cpu())
    return runs


def relative_variance(pictures: list[Tensor], reference: Tensor) -> float:
    """The relmse of unbiased pictures, from their spread, so that the reference adds no noise."""
    return float((torch.stack(pictures).var(dim=0) / (reference.square() + _DARK)).mean())


def difference(pictures: list[Tensor], others: list[Tensor]) -> tuple[float, float]:
    """By what share the first are brighter than their likes of the same seeds, and its error."""
    gaps = (torch.stack(pictures).double() - torch.stack(others)).mean(dim=(1, 2, 3))
    gaps = gaps / torch.stack(others).double().mean()
    return float(gaps.mean()), float(gaps.std() / math.sqrt(len(gaps)))


def tile_difference(pictures: list[Tensor], others: list[Tensor]) -> float:
    """The root mean square of the tiles' differences over that of their standard errors."""
    gaps = adaptive_avg_pool2d(torch.stack(pictures).double() - torch.stack(others), _TILES)
    variance = gaps.var(dim=0).mean().clamp(min=1e-300) / len(gaps)
    return float((gaps.mean(dim=0).square().mean() / variance).sqrt())

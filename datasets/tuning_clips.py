"""The clips of built-in scenes on which the ReLAX-like filter's constants are fitted."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import Any

import torch
from torch.utils.data import default_collate

from stillray.datasets.augmentation import relit, thinned
from stillray.datasets.camera_paths import camera_path
from stillray.datasets.clips import Pair, render_clip
from stillray.datasets.cornell import cornell_box
from stillray.datasets.props import with_ball
from stillray.datasets.sitting_room import interior
from stillray.render import Camera, Scene
from stillray.render.records import take_rows
from stillray.render.scene.lights import stack_lights

_DIMMED = 0.1  # of the lamps' light, while they are switched down
_POLISHED = 0.12  # a roughness
_THINNED = {0: 0.1, 2: 0.2}  # clips, and the share of their samples that a copy keeps
_OVERCAST = 4.0  # the sky's radiance that exposes the interior by its windows alone


def tuning_clips(
    frames: int, referenced: Collection[int], device: torch.device, seed: int, **options: Any
) -> Iterator[Pair]:
    """A `Pair` a frame, whose batch holds six clips, with their light already exposed.

    They are the interior; its floor, polished, from close by; its floor as satin metal under a dull
    sky alone; and a ball in the Cornell box. In the second and the last, the lamps dim and come
    back. Then come the first and the third again, thinned out.

    Args:
        options: `render_clip`'s.
    """
    switched, box = interior(device=device), cornell_box(device=device)
    low = Camera.look_at((0.6, 0.6, 2.6), (-1.2, 0.3, -0.6), fov_y=45.0)
    across = Camera.look_at((2.4, 1.0, 1.8), (-2.0, 0.3, 0.0), fov_y=50.0)
    inside = Camera.look_at((0, 1, 2.6), (0, 0.9, 0), fov_y=39.0)
    box = with_ball(box, inside)
    switched.materials.roughness[switched.materials.index("floor")] = _POLISHED
    shots: list[tuple[Scene, str, Camera | int]] = [
        (interior(device=device), "auto", 0),
        (switched, "orbit", low),
        (_overcast(interior(device=device)), "orbit", across),
        (box, "orbit", inside),
    ]
    clips = [
        render_clip(
            scene,
            camera_path(scene, path, frames=frames, start=start),
            reference_frames=referenced,
            seed=seed * len(shots) + index,
            **options,
        )
        for index, (scene, path, start) in enumerate(shots)
    ]
    exposures = torch.tensor([scene.exposure for scene, *_ in shots], device=device)
    lamps = [(scene.materials, scene.materials.emission) for scene in (switched, box)]
    generator = torch.Generator().manual_seed(seed)
    for index in range(frames):
        is_dim = frames // 2 <= index < frames * 7 // 8
        for materials, emission in lamps:
            materials.emission = emission * (_DIMMED if is_dim else 1)
        pair = _exposed([next(clip) for clip in clips], exposures.view(-1, 1, 1, 1))
        yield with_thinned(pair, generator)


def _overcast(scene: Scene) -> Scene:
    scene.lights = stack_lights([], scene.device)
    scene.materials.emission = torch.zeros_like(scene.materials.emission)
    floor = scene.materials.index("floor")
    scene.materials.roughness[floor], scene.materials.metallic[floor] = 0.3, 0.7
    scene.environment = torch.full((3, 4, 8), _OVERCAST, device=scene.device)
    return scene


def _exposed(pairs: list[Pair], exposures: torch.Tensor) -> Pair:
    return relit(default_collate(pairs), lambda light: light * exposures)


def with_thinned(pair: Pair, generator: torch.Generator) -> Pair:
    """The batch with copies that keep few of their samples, but as much light on average.

    The built-in scenes are made to render well. A room that is lit through glass is far noisier.
    """
    rows = torch.tensor([*range(len(pair.noisy.color)), *_THINNED], device=pair.noisy.color.device)
    pair, shares = take_rows(pair, rows), [1.0] * len(pair.noisy.color) + [*_THINNED.values()]
    share, frame = torch.tensor(shares).view(-1, 1, 1, 1), pair.noisy
    chance = torch.rand(frame.color[:, :1].shape, generator=generator)
    return replace(pair, noisy=thinned(frame, share, chance))

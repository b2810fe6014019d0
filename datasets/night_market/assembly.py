"""The built-in night market, put together."""

import math
from typing import Any

import torch

from stillray.datasets.night_market.lanterns import add_glass_lamp, add_lanterns
from stillray.datasets.night_market.lot import FAR_END, HALF_WIDTH, NEAR_END, Lot
from stillray.datasets.night_market.materials import market_materials
from stillray.datasets.night_market.people import CHARACTERS, add_people
from stillray.datasets.night_market.signs import add_gate, add_signs
from stillray.datasets.night_market.stalls import add_stalls
from stillray.datasets.night_market.street import add_street
from stillray.datasets.night_market.textures import market_textures
from stillray.datasets.random_scenes.dice import Dice
from stillray.datasets.shapes import vector
from stillray.datasets.skyline import skyline
from stillray.render import Camera, Flashlight, HeightFog, Scene, Skybox, Zone
from stillray.render.checks import as_device, check_choice
from stillray.render.precision import in_float32
from stillray.render.scene.guessing import guess_materials

_EYE = (0.1, 1.15, 7.1)
_MOON = (-0.035, 0.505, -1.0)


@in_float32()
def market(*, flashlight: bool = False, device: str | torch.device = "cpu") -> Scene:
    """A wet street of stalls, lanterns and neon at night, with every feature of game lighting.

    People walk, lights waver, signs play and the first camera drifts, for a minute. The second
    camera has a lens, focused on the fruit; the third looks at the mirror; the fourth at the fog.

    Args:
        flashlight: the camera carries one, with haze.
    """
    check_choice("flashlight", flashlight, (True, False))
    device, lot = as_device(device), Lot(Dice("market"), market_materials())
    for add in (add_street, add_stalls, add_lanterns, add_signs, add_gate):
        add(lot)
    add_glass_lamp(lot, 2.45, 2.55, 3.1)
    add_people(lot, _EYE)
    scene = Scene.build(
        lot.meshes,
        lights=lot.lights,
        textures=market_textures(Dice("market textures")),
        environment=vector((0.03, 0.06, 0.14))[:, None, None].repeat(1, 4, 8),
        cameras=[_drift_camera, *_still_cameras()],
        exposure=1.2,
        duration=60.0,
    )
    scene = guess_materials(scene)
    scene.zones = _zones()
    scene.height_fog = HeightFog(0.014, falloff=5.0, color=(0.02, 0.08, 0.18))
    scene.skybox = Skybox(skyline(Dice("market skyline"), _MOON))
    if flashlight:
        scene.flashlight = Flashlight(intensity=(14.0, 14.0, 13.0), haze=0.005, fog=0.0)
    scene.wetness = 1.0
    scene.characters, scene.hidden = list(CHARACTERS), ["ghost"]
    scene.shadowless = ["lantern", "cord"]
    return scene.to(device)


def _zones() -> list[Zone]:
    """Blue night everywhere, a warmer strip along each row of stalls, and mist further down."""
    wide, warm = HALF_WIDTH + 1, (0.36, 0.26, 0.2)
    night = (0.22, 0.25, 0.4)
    return [
        Zone((-wide, -1, FAR_END - 4), (wide, 12, NEAR_END + 1), ambient=night),
        Zone((-wide, -1, FAR_END), (wide, 4.5, -7.0), ambient=night, fog=0.02),
        Zone((-wide, -1, -4.6), (-1.5, 2.2, 3.6), ambient=warm),
        Zone((1.5, -1, -2.2), (wide, 2.2, 1.0), ambient=warm),
    ]


def _drift_camera(seconds: float) -> Camera:
    turns = math.tau * seconds / 24
    eye = vector(_EYE) + vector((-0.35 * math.sin(2 * turns), 0, -1.5 * math.sin(turns)))
    return Camera.look_at(eye, target=(0.0, 1.85, -9.0), fov_y=54.0)


def _still_cameras() -> list[Camera]:
    lens: dict[str, Any] = {"aperture": 0.025, "focus_distance": 1.4}
    return [
        Camera.look_at((-1.7, 1.22, 3.55), (-1.25, 1.45, -1.0), fov_y=42.0, **lens),
        Camera.look_at((0.75, 1.5, 6.1), target=(1.3, 1.2, 2.0), fov_y=45.0),
        Camera.look_at((0.03, 0.7, -4.6), target=(0.0, 3.0, -12.0), fov_y=55.0),
    ]

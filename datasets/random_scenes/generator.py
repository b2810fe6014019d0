"""A seed's scene."""

from typing import Any

import torch

from stillray.datasets.clips import MOST_SEED
from stillray.datasets.random_scenes.assets import Assets
from stillray.datasets.random_scenes.dice import Dice
from stillray.datasets.random_scenes.exteriors import country, stage, street
from stillray.datasets.random_scenes.game import add_game
from stillray.datasets.random_scenes.interiors import corridor, hall, room
from stillray.datasets.random_scenes.palette import Palette
from stillray.datasets.random_scenes.plot import Plot
from stillray.datasets.shapes import quad
from stillray.errors import ArgumentError
from stillray.render import Scene
from stillray.render.checks import as_count, as_device, as_number, check_choice
from stillray.render.precision import in_float32
from stillray.render.scene.guessing import guess_materials

MOST_SECONDS = 600.0

_SETTINGS = {room: 42, hall: 10, corridor: 10, street: 13, country: 11, stage: 14}
_GAME_SETTINGS = {room: 20, hall: 17, corridor: 15, street: 30, country: 8, stage: 10}


@in_float32()
def random_scene(
    seed: int,
    *,
    seconds: float = 2.0,
    assets: Any = None,
    materials: str = "all",
    game: bool = False,
    device: str | torch.device = "cpu",
) -> Scene:
    """A room, hall, corridor, street, landscape or stage, with its lights and a camera's path.

    The same arguments give the same scene. All scenes of one `materials` share their compiled code,
    unless they are games'.

    Args:
        seconds: how long it moves. A longer scene starts as a shorter one does.
        assets: a folder, or a list of them, of models, textures and environments to mix in.
        materials: "all", or "common" for the part of the material model that traces faster.
        game: add a random choice of what games have: crowds of lights, neon, fog, rain and so on.
    """
    dice = Dice(f"scene {as_count('seed', seed, 0, MOST_SEED)}")
    if not 0 < (seconds := as_number("seconds", seconds)) <= MOST_SECONDS:
        raise ArgumentError(f"seconds must be above 0 and at most {MOST_SECONDS:g}, not {seconds}")
    check_choice("materials", materials, ("all", "common"))
    check_choice("game", game, (True, False))
    target = as_device(device)
    palette = Palette(dice, Assets.of(assets), complete=materials == "all", nightly=game)
    setting = dice.weighted(_GAME_SETTINGS if game else _SETTINGS)
    plot = setting(palette, seconds)
    if game:
        add_game(plot, outdoors=setting in (street, country, stage))
    _bury_swatch(plot)
    scene = plot.scene(target)
    return guess_materials(scene) if game and dice.chance(0.15) else scene


def _bury_swatch(plot: Plot) -> None:
    """A moving speck under the floor, with whatever features the scene might otherwise lack."""
    speck = quad((0, -0.1, 0), (0.01, 0, 0), (0, 0, 0.01), plot.palette.swatch())
    plot.add([speck], plot.node(translation=plot.times[:, None] * (1e-3, 0, 0)))

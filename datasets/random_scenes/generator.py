"""A seed's scene."""

from typing import Any

import torch

from stillray.datasets.clips import MOST_SEED
from stillray.datasets.random_scenes.assets import Assets
from stillray.datasets.random_scenes.dice import Dice
from stillray.datasets.random_scenes.exteriors import country, stage, street
from stillray.datasets.random_scenes.interiors import corridor, hall, room
from stillray.datasets.random_scenes.palette import Palette
from stillray.datasets.random_scenes.plot import Plot
from stillray.datasets.shapes import quad
from stillray.errors import ArgumentError
from stillray.render import Scene
from stillray.render.checks import as_count, as_device, as_number, check_choice
from stillray.render.precision import in_float32

MOST_SECONDS = 600.0

_SETTINGS = {room: 42, hall: 10, corridor: 10, street: 13, country: 11, stage: 14}


@in_float32()
def random_scene(
    seed: int,
    *,
    seconds: float = 2.0,
    assets: Any = None,
    materials: str = "all",
    device: str | torch.device = "cpu",
) -> Scene:
    """A room, hall, corridor, street, landscape or stage, with its lights and a camera's path.

    The same arguments give the same scene. All scenes of one `materials` share their compiled code.

    Args:
        seconds: how long it moves. A longer scene starts as a shorter one does.
        assets: a folder, or a list of them, of models, textures and environments to mix in.
        materials: "all", or "common" for the part of the material model that traces faster.
    """
    dice = Dice(f"scene {as_count('seed', seed, 0, MOST_SEED)}")
    if not 0 < (seconds := as_number("seconds", seconds)) <= MOST_SECONDS:
        raise ArgumentError(f"seconds must be above 0 and at most {MOST_SECONDS:g}, not {seconds}")
    check_choice("materials", materials, ("all", "common"))
    target = as_device(device)
    palette = Palette(dice, Assets.of(assets), complete=materials == "all")
    plot = dice.weighted(_SETTINGS)(palette, seconds)
    _bury_swatch(plot)
    return plot.scene(target)


def _bury_swatch(plot: Plot) -> None:
    """A moving speck under the floor, with whatever features the scene might otherwise lack."""
    speck = quad((0, -0.1, 0), (0.01, 0, 0), (0, 0, 0.01), plot.palette.swatch())
    plot.add([speck], plot.node(translation=plot.times[:, None] * (1e-3, 0, 0)))

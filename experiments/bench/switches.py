"""A render's costly features, and how each is switched off."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch

from stillray.errors import ArgumentError
from stillray.render import Camera, PathTracer, Scene
from stillray.render.integrators.inspection import view_of
from stillray.render.integrators.world import World
from stillray.render.scene.dressing import materials_change
from stillray.render.scene.materials import LAYER_KINDS
from stillray.render.scene.roles import layer_triangles


@dataclass(frozen=True)
class Setup:
    """What a render is of, and by."""

    scene: Scene
    camera: Camera
    tracer: PathTracer

    def with_scene(self, **changes: Any) -> Setup:
        return replace(self, scene=replace(self.scene, **changes))

    def with_materials(self, **changes: Any) -> Setup:
        return self.with_scene(materials=replace(self.scene.materials, **changes))

    def with_lights(self, **changes: Any) -> Setup:
        return self.with_scene(lights=replace(self.scene.lights, **changes))

    def with_tracer(self, **changes: Any) -> Setup:
        return replace(self, tracer=replace(self.tracer, **changes))


Switch = Callable[[Setup], Setup | None]
"""Gives the setup without a feature, or None if it does not have it."""


def switched_off(setup: Setup, switches: dict[str, Switch]) -> dict[str, Setup]:
    """For each of these features that the setup has, the setup without that one."""
    return {name: off for name, switch in switches.items() if (off := switch(setup)) is not None}


def require_comparable(setup: Setup) -> None:
    """Refuse what Mitsuba would leave out, since the two would then do unlike work."""
    tracer, lacking = setup.tracer, list(switched_off(setup, GAME_FEATURES))
    if tracer.lighting != "physical":
        lacking.append(f"tracer.lighting={tracer.lighting}")
    if tracer.glossy_bounces is not None:
        lacking.append("tracer.glossy_bounces")
    if lacking:
        raise ArgumentError(
            f"Mitsuba's copy of this render would lack its {', '.join(lacking)}, so the two cannot "
            "be compared; measure=features times it alone"
        )


def _scene_part(name: str, off: Any, setup: Setup) -> Setup | None:
    return setup.with_scene(**{name: off}) if getattr(setup.scene, name) else None


def _material_value(name: str, off: float, setup: Setup) -> Setup | None:
    values = getattr(setup.scene.materials, name)
    changed = setup.with_materials(**{name: torch.full_like(values, off)})
    return changed if (values != off).any() else None


def _light_kind(name: str, off: str, setup: Setup) -> Setup | None:
    kinds = getattr(setup.scene.lights, name)
    return setup.with_lights(**{name: [off] * len(kinds)}) if set(kinds) - {off} else None


def _fog_zones(setup: Setup) -> Setup | None:
    zones = setup.scene.zones
    clear = [replace(zone, fog=0.0) for zone in zones]  # their ambient stays
    return setup.with_scene(zones=clear) if any(zone.fog > 0 for zone in zones) else None


def _haze(setup: Setup) -> Setup | None:
    flashlight, hazes = setup.scene.flashlight, setup.scene.lights.haze
    if not hazes.any() and not (flashlight and flashlight.haze):
        return None
    setup = setup.with_lights(haze=torch.zeros_like(hazes))
    return setup.with_scene(flashlight=flashlight and replace(flashlight, haze=0.0))


def _layers(setup: Setup) -> Setup | None:
    """Their triangles go, since a sprite made solid would hide and shade the scene."""
    scene = setup.scene
    if (layers := layer_triangles(scene)) is None:
        return None
    kept = {name: getattr(scene, name)[~layers] for name in ("faces", "material_ids", "object_ids")}
    plain = {kind: torch.zeros_like(getattr(scene.materials, kind)) for kind in LAYER_KINDS}
    dark = scene.materials.emission * ~scene.materials.additive[:, None]
    return setup.with_scene(**kept).with_materials(**plain, emission=dark)


def _detail(setup: Setup) -> Setup | None:
    given = setup.scene.materials.textures
    rest = [{slot: name for slot, name in own.items() if slot != "detail"} for own in given]
    return setup.with_materials(textures=rest) if rest != given else None


def _moving_textures(setup: Setup) -> Setup | None:
    materials = setup.scene.materials
    stopped = [
        {slot: replace(one, pan=(0, 0), wave=(0, 0), frames=()) for slot, one in own.items()}
        for own in materials.mappings
    ]
    return setup.with_materials(mappings=stopped) if materials_change(materials) else None


def _lens(setup: Setup) -> Setup | None:
    aperture = setup.camera.aperture
    pinhole = replace(setup.camera, aperture=torch.zeros_like(aperture))
    return replace(setup, camera=pinhole) if aperture.any() else None


def _light_grid(setup: Setup) -> Setup | None:
    has_grid = setup.tracer.lighting != "engine" and _world(setup).lights.crowd is not None
    return setup.with_tracer(light_choice="power") if has_grid else None


def _shadow_masks(setup: Setup) -> Setup | None:
    has_masks = setup.tracer.lighting == "engine" and setup.tracer.shadow_masks > 0
    return setup.with_tracer(shadow_masks=0.0) if has_masks else None


def _glossy_bounces(setup: Setup) -> Setup | None:
    tracer = setup.tracer
    has_any = tracer.lighting != "engine" and tracer.bounces > 1 and tracer.glossy_bounces != 0
    has_any = has_any and _world(setup).materials.has_gloss
    return setup.with_tracer(glossy_bounces=0) if has_any else None


def _indirect_light(setup: Setup) -> Setup | None:
    has_any = setup.tracer.lighting != "engine" and setup.tracer.bounces > 1
    return setup.with_tracer(bounces=1) if has_any else None


def _filtering(name: str, off: Any, setup: Setup) -> Setup | None:
    filters = setup.tracer.mips and any(setup.scene.materials.textures)
    is_on = filters and getattr(setup.tracer, name) != off
    return setup.with_tracer(**{name: off}) if is_on else None


def _world(setup: Setup) -> World:
    return view_of(setup.tracer, setup.scene, setup.camera)[1]


GAME_FEATURES: dict[str, Switch] = {
    "light shapes": partial(_light_kind, "shape", "plain"),
    "light signals": partial(_light_kind, "signal", "steady"),
    "fog zones": _fog_zones,
    "haze": _haze,
    "height fog": partial(_scene_part, "height_fog", None),
    "flashlight": partial(_scene_part, "flashlight", None),
    "layers": _layers,
    "tinted panes": partial(_material_value, "passes_light", False),
    "hidden objects": partial(_scene_part, "hidden", []),
    "shadowless objects": partial(_scene_part, "shadowless", []),
    "skybox": partial(_scene_part, "skybox", None),
    "wetness": partial(_scene_part, "wetness", 0.0),
    "brightness bump": partial(_material_value, "brightness_bump", 0.0),
    "detail textures": _detail,
    "moving textures": _moving_textures,
    "glow gain": partial(_material_value, "glow_gain", 1.0),
    "lens": _lens,
}
"""Those of the scene and the camera. Mitsuba's copy of a scene can have none of them."""

TRACER_FEATURES: dict[str, Switch] = {
    "light grid": _light_grid,
    "shadow masks": _shadow_masks,
    "glossy bounces": _glossy_bounces,
    "indirect light": _indirect_light,
    "mips": partial(_filtering, "mips", False),
    "anisotropy": partial(_filtering, "anisotropy", 1),
}

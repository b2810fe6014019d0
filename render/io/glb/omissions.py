"""Naming the games' features that a scene has and glTF cannot hold."""

from collections.abc import Iterator

from stillray.render.scene.lights import Lights
from stillray.render.scene.materials import LAYER_KINDS, Material
from stillray.render.scene.scene import Scene

_OF_MATERIALS = ("brightness_bump", "glow_gain", "passes_light", *LAYER_KINDS)
_OF_MAPPINGS = {"pan": any, "wave": any, "frames": bool}
_OF_LIGHTS = {"signal": "steady", "shape": "plain", "baked": False, "fog": 0, "haze": 0}
_OF_SCENES = ("zones", "height_fog", "flashlight", "skybox", "wetness")
_FLAGS = ("hidden", "shadowless", "characters")
_MOST_NAMED = 8


def omissions(scene: Scene) -> list[str]:
    """One message for each feature that is dropped, with whatever had it."""
    messages = [f"scene.{key} is dropped" for key in (*_OF_SCENES, *_FLAGS) if getattr(scene, key)]
    lenses = [str(index) for index, camera in enumerate(scene.cameras) if camera.aperture.any()]
    for kind, features in (
        ("material", _of_materials(scene)),
        ("light", _of_lights(scene.lights)),
        ("camera", [("the lens (aperture and focus_distance)", lenses)]),
    ):
        messages += [
            f"{what} is dropped from {_listed(kind, who)}" for what, who in features if who
        ]
    return messages


def _of_materials(scene: Scene) -> Iterator[tuple[str, list[str]]]:
    given, plain = scene.materials, Material()
    names = {row: repr(given.names[row]) for row in scene.material_ids.unique().tolist()}
    for key in _OF_MATERIALS:
        values = getattr(given, key).tolist()
        yield key, [name for row, name in names.items() if values[row] != getattr(plain, key)]
    yield "the detail texture", [n for row, n in names.items() if "detail" in given.textures[row]]
    for key, is_set in _OF_MAPPINGS.items():
        has = [any(is_set(getattr(one, key)) for one in own.values()) for own in given.mappings]
        yield f"TextureMapping.{key}", [name for row, name in names.items() if has[row]]


def _of_lights(lights: Lights) -> Iterator[tuple[str, list[str]]]:
    for key, plain in _OF_LIGHTS.items():
        yield key, [str(row) for row, value in enumerate(getattr(lights, key)) if value != plain]
    endless = lights.reach.isinf() & ~lights.is_sun.bool()
    yield "an infinite reach", [str(row) for row in endless.nonzero()[:, 0].tolist()]


def _listed(kind: str, names: list[str]) -> str:
    names = list(dict.fromkeys(names))
    more = f" and {len(names) - _MOST_NAMED} more" if len(names) > _MOST_NAMED else ""
    return f"{kind}{'s' * (len(names) > 1)} {', '.join(names[:_MOST_NAMED])}{more}"

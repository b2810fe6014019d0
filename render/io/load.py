"""Loading a scene file of any format."""

from collections.abc import Callable
from numbers import Integral
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from stillray.errors import ArgumentError, FileError, warn
from stillray.render.checks import as_device, as_floats, as_number
from stillray.render.io.contents import Contents
from stillray.render.io.environment import default_sky, load_environment
from stillray.render.io.files import PathLike, blaming, existing_file
from stillray.render.io.gltf.container import Container
from stillray.render.io.gltf.reader import list_choices, read_gltf
from stillray.render.io.images import levels_of
from stillray.render.io.indoors import indoor_camera
from stillray.render.io.mitsuba.reader import read_mitsuba
from stillray.render.io.obj.reader import read_obj
from stillray.render.io.ply import read_ply
from stillray.render.precision import in_float32
from stillray.render.scene.scene import Scene, check_scene
from stillray.render.scene.textures import as_rgb

GLTF_SUFFIXES = (".glb", ".gltf")
_READERS: dict[str, Callable[[Path], Contents]] = {
    ".obj": read_obj,
    ".ply": read_ply,
    ".xml": read_mitsuba,
}


@in_float32()
def load_scene(
    path: PathLike,
    *,
    environment: PathLike | Tensor | None = None,
    environment_rotation: float | Tensor = 0.0,
    scene: str | int | None = None,
    animation: str | int | None = None,
    device: str | torch.device = "cpu",
) -> Scene:
    """The scene in a glTF, GLB, OBJ, PLY or Mitsuba XML file.

    What is dropped or approximated is warned of by name.

    Args:
        environment: the sky, as an .exr or .hdr file or latitude-longitude radiance `[3, H, W]`.
            Without one, a file from `save_scene` has its own sky and exposure, and any other
            that holds no light gets a default sky.
        environment_rotation: turns the sky about +Y, in degrees.
        scene: the name or index of one of a glTF file's scenes; by default the file's own choice.
        animation: the name or index of the animation that `at` plays; by default the first.
    """
    file, device = existing_file("path", path), as_device(device)
    degrees = as_number("environment_rotation", environment_rotation)
    rotation = environment_rotation if isinstance(environment_rotation, Tensor) else degrees
    sky = _as_sky(environment)
    # A file's numbers may overflow on the way; the results are checked for that.
    with np.errstate(all="ignore"):
        contents = _read(file, {"scene": scene, "animation": animation})
        with blaming(file):
            loaded = _build(contents)
    is_dark_on_purpose = False
    if sky is None and (setting := contents.setting) is not None:
        loaded.exposure, is_dark_on_purpose = setting.exposure, not setting.sky_name
        if setting.sky is not None:
            sky, rotation = load_environment(setting.sky), rotation + setting.rotation
        elif setting.sky_name:
            contents.note(
                f"the sky {setting.sky_name!r} is no file on this disk, so it is left out"
            )
    if sky is None and contents.environment is not None:
        sky, rotation = contents.environment, rotation + contents.environment_rotation
    if sky is None and not is_dark_on_purpose and not _has_light(loaded, contents):
        contents.note("it holds no light, so it gets a default sky; give an environment instead")
        sky = default_sky()
    loaded.environment, loaded.environment_rotation = sky, rotation
    check_scene(loaded)
    loaded = loaded.to(device)
    if sky is None and not contents.cameras and (camera := indoor_camera(loaded)) is not None:
        loaded.cameras = [camera]
    for note in contents.notes:
        warn(f"{file}: {note}")
    return loaded


def _has_light(scene: Scene, contents: Contents) -> bool:
    """Whether anything shines. Exporters write a white emission under a texture that is black."""
    for row in (scene.materials.emission > 0).any(dim=1).nonzero().flatten().tolist():
        name = scene.materials.textures[row].get("emission")
        if name is None or as_rgb(levels_of(contents.textures[name])[0]).any():
            return True
    return bool(scene.lights.intensity.any())


def _as_sky(environment: PathLike | Tensor | None) -> Tensor | None:
    if isinstance(environment, Tensor | np.ndarray):
        return as_floats("environment", environment, (3, "H", "W"))
    return None if environment is None else load_environment(environment)


def _read(file: Path, choices: dict[str, str | int | None]) -> Contents:
    """The file's contents. A wrong choice of scene or animation is not blamed on the file."""
    suffix, suffixes = file.suffix.lower(), [*GLTF_SUFFIXES, *_READERS]
    with blaming(file):
        if suffix not in suffixes:
            raise FileError(f"a scene file's name must end in one of {', '.join(suffixes)}")
        gltf = Container(file) if suffix in GLTF_SUFFIXES else None
        names = {} if gltf is None else list_choices(gltf)
    indices = {key: index_of(file, key, one, names.get(key, [])) for key, one in choices.items()}
    with blaming(file):
        return _READERS[suffix](file) if gltf is None else read_gltf(gltf, **indices)


def index_of(file: Path, key: str, choice: object, names: list[str]) -> int | None:
    """The place among `names` of the argument `key`, which is a name, an index or None."""
    if choice is None:
        return None
    if isinstance(choice, str) and choice and choice in names:
        return names.index(choice)
    if (
        isinstance(choice, Integral)
        and not isinstance(choice, bool)
        and choice in range(len(names))
    ):
        return int(choice)
    listed = ", ".join(f"{i} ({name!r})" if name else str(i) for i, name in enumerate(names))
    raise ArgumentError(f"{key}={choice!r} is not in {file}, whose {key}s are: {listed or 'none'}")


def _build(contents: Contents) -> Scene:
    if not contents.meshes:
        raise FileError("; ".join(["it holds no triangles", *contents.notes]))
    return Scene.build(
        contents.meshes,
        lights=contents.lights,
        textures=contents.textures,
        cameras=contents.cameras,
    )

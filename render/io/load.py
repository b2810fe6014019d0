"""Loading a scene file of any format."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from stillray.errors import FileError, warn
from stillray.render.checks import as_device, as_floats, as_number
from stillray.render.io.contents import Contents
from stillray.render.io.environment import default_sky, load_environment
from stillray.render.io.files import PathLike, blaming, existing_file
from stillray.render.io.gltf.reader import read_gltf
from stillray.render.io.mitsuba.reader import read_mitsuba
from stillray.render.io.obj.reader import read_obj
from stillray.render.io.ply import read_ply
from stillray.render.precision import in_float32
from stillray.render.scene.scene import Scene, check_scene

READERS: dict[str, Callable[[Path], Contents]] = {
    ".glb": read_gltf,
    ".gltf": read_gltf,
    ".obj": read_obj,
    ".ply": read_ply,
    ".xml": read_mitsuba,
}


@in_float32()
def load_scene(
    path: PathLike,
    *,
    environment: PathLike | Tensor | None = None,
    environment_rotation: float = 0.0,
    device: str | torch.device = "cpu",
) -> Scene:
    """The scene in a glTF, GLB or OBJ file. What is dropped or approximated is warned of by name.

    Args:
        environment: the sky, as an .exr or .hdr file or latitude-longitude radiance `[3, H, W]`.
            Without one, a file that holds no light gets a default sky.
        environment_rotation: turns the sky about +Y, in degrees.
    """
    file, device = existing_file("path", path), as_device(device)
    rotation = as_number("environment_rotation", environment_rotation)
    sky = _as_sky(environment)
    # A file's numbers may overflow on the way; the results are checked for that.
    with blaming(file), np.errstate(all="ignore"):
        contents = _read(file)
        scene = Scene.build(
            contents.meshes,
            lights=contents.lights,
            textures=contents.textures,
            cameras=contents.cameras,
        )
    if sky is None and contents.environment is not None:
        sky, rotation = contents.environment, rotation + contents.environment_rotation
    if sky is None and not (scene.materials.emission.any() or scene.lights.intensity.any()):
        contents.note("it holds no light, so it gets a default sky; give an environment instead")
        sky = default_sky()
    scene.environment, scene.environment_rotation = sky, rotation
    check_scene(scene)
    for note in contents.notes:
        warn(f"{file}: {note}")
    return scene.to(device)


def _as_sky(environment: PathLike | Tensor | None) -> Tensor | None:
    if isinstance(environment, Tensor | np.ndarray):
        return as_floats("environment", environment, (3, "H", "W"))
    return None if environment is None else load_environment(environment)


def _read(file: Path) -> Contents:
    reader = READERS.get(file.suffix.lower())
    if reader is None:
        raise FileError(f"a scene file's name must end in one of {', '.join(READERS)}")
    contents = reader(file)
    if not contents.meshes:
        raise FileError("; ".join(["it holds no triangles", *contents.notes]))
    return contents

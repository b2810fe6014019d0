"""Saving a scene as a glTF binary."""

import os
from pathlib import Path

import torch

from stillray.errors import ArgumentError, FileError, warn
from stillray.render.checks import check_finite
from stillray.render.io.atomic import atomic_path
from stillray.render.io.files import PathLike, as_path
from stillray.render.io.glb.writer import describe_scene
from stillray.render.io.images import write_exr
from stillray.render.precision import in_float32
from stillray.render.scene.scene import Scene, check_scene


@in_float32()
@torch.no_grad()
def save_scene(scene: Scene, path: PathLike, *, overwrite: bool = False) -> None:
    """Write the scene, as it is at its moment, as a .glb file that `load_scene` opens again.

    A sky goes beside it, as `<stem>.sky.exr`. What glTF cannot hold is warned of by name.

    Args:
        overwrite: whether either file may replace one that exists.
    """
    check_scene(scene)
    file = as_path("path", path)
    if file.suffix.lower() != ".glb":
        raise ArgumentError(f"path must end in .glb, not {str(file)!r}")
    if "\\" in file.name:
        raise ArgumentError(f"path's name, {file.name}, holds a backslash, which loads as a slash")
    sky = None if scene.environment is None else file.with_name(f"{file.stem}.sky.exr")
    for target in filter(None, (file, sky)):
        _check_free(target, overwrite)
    if scene.environment is not None:
        check_finite("scene.environment", scene.environment)
    document = describe_scene(scene, None if sky is None else sky.name)
    # Before anything is written, so that a filter which makes errors of them leaves no file.
    for note in document.notes:
        warn(f"{file}: {note}")
    with atomic_path(file) as temporary:
        document.write(temporary)
        if sky is not None and scene.environment is not None:
            write_exr(sky, scene.environment.clamp(min=0))


def _check_free(target: Path, overwrite: bool) -> None:
    if os.path.isdir(target):  # noqa: PTH112 (Path's raises for an overlong name)
        raise FileError(f"{target} is a folder")
    if os.path.lexists(target) and not overwrite:
        raise FileError(f"{target} exists; pass overwrite=True to replace it")

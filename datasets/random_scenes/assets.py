"""The user's own models, textures and environments, reduced to what every random scene has."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import adaptive_avg_pool2d

from stillray.errors import ArgumentError, FileError
from stillray.render import Material, Mesh, Scene
from stillray.render.io import load_environment, load_scene, read_image
from stillray.render.io.files import as_path, blaming
from stillray.render.scene.mapping import PLAIN
from stillray.render.scene.textures import Encoded, as_rgb

_SUFFIXES = {
    "models": (".glb", ".gltf", ".obj", ".ply"),
    "textures": (".png", ".jpg", ".jpeg", ".webp", ".tga", ".dds"),
    "environments": (".exr", ".hdr"),
}
_MOST_TEXELS_A_SIDE = 1024
_KEPT_VALUES = ("base_color", "roughness", "metallic", "specular", "ior", "transmission", "thin")
_KEPT_SLOTS = ("base_color", "roughness", "normal", "alpha")


@dataclass(frozen=True)
class Assets:
    """Files by kind, in an order that no file system changes."""

    models: Sequence[Path]
    textures: Sequence[Path]
    environments: Sequence[Path]

    @staticmethod
    def of(folders: Any) -> "Assets":
        """What lies in and below a folder, a list of folders, or None."""
        if folders is None or isinstance(folders, str | os.PathLike):
            folders = [] if folders is None else [folders]
        if not isinstance(folders, Sequence):
            raise ArgumentError(f"assets must be a folder or a list of folders, not {folders!r}")
        files = [file for folder in folders for file in _listing(as_path("assets", folder))]
        return Assets(
            **{k: [f for f in files if f.suffix.lower() in own] for k, own in _SUFFIXES.items()}
        )


def load_texture(file: Path) -> Encoded:
    """An image as an 8-bit colour texture."""
    return _eight_bit(as_rgb(read_image(file)), srgb=True)


def load_sky(file: Path) -> Tensor:
    """An environment, scaled to a mean of 1."""
    sky = _reduced(load_environment(file))
    if not sky.any():
        raise FileError(f"{file}: the environment is black")
    return sky / sky.mean()


def load_model(file: Path, textures: dict[str, Encoded]) -> list[Mesh]:
    """A model at rest, standing on the origin, its longest side 1. Its textures are added."""
    scene = load_scene(file, environment=torch.ones(3, 1, 1))
    low, high = scene.vertices[scene.faces.flatten()].aminmax(dim=0)
    if not (high > low).any():
        raise FileError(f"{file}: the model has no size")
    foot = torch.stack([(low[0] + high[0]) / 2, low[1], (low[2] + high[2]) / 2])
    vertices, meshes = (scene.vertices - foot) / (high - low).max(), []
    for row in scene.material_ids.unique().tolist():
        used, faces = scene.faces[scene.material_ids == row].unique(return_inverse=True)
        matrix = torch.tensor(scene.materials.mappings[row].get("base_color", PLAIN).matrix)
        uvs = scene.uvs[used] @ matrix[:, :2].T + matrix[:, 2]
        material = _material(scene, row, file, textures)
        normals, name = scene.normals[used], file.name
        meshes.append(Mesh(vertices[used], faces, material, normals=normals, uvs=uvs, name=name))
    return meshes


def _material(scene: Scene, row: int, file: Path, textures: dict[str, Encoded]) -> Material:
    given, slots = scene.materials, {}
    for slot in (slot for slot in _KEPT_SLOTS if slot in given.textures[row]):
        source = given.textures[row][slot]
        slots[slot] = name = f"{file}: {slot} {source}"
        if name not in textures:
            textures[name] = _eight_bit(scene.textures[source], srgb=slot == "base_color")
    values = {key: getattr(given, key)[row] for key in _KEPT_VALUES}
    if "metallic" in given.textures[row]:
        values["metallic"] *= as_rgb(scene.textures[given.textures[row]["metallic"]])[2].mean()
    return Material(name=given.names[row], textures=slots, **values)


def _listing(folder: Path) -> list[Path]:
    """Its usable files. Hidden ones are left out, such as those that macOS adds to archives."""
    with blaming(folder):
        if not folder.is_dir():
            raise FileError("it is not a folder" if folder.exists() else "there is no such folder")
        suffixes = [suffix for own in _SUFFIXES.values() for suffix in own]
        found = [f.relative_to(folder) for f in folder.rglob("*") if f.suffix.lower() in suffixes]
        shown = [f.parts for f in found if not any(part.startswith(".") for part in f.parts)]
        files = [folder.joinpath(*parts) for parts in sorted(shown)]
        if not (files := [file for file in files if not file.is_dir()]):
            raise FileError(f"it holds no file that ends in {', '.join(suffixes)}")
    return files


def _eight_bit(image: Tensor, *, srgb: bool) -> Encoded:
    return Encoded.encode(_reduced(image.nan_to_num()), srgb)


def _reduced(image: Tensor) -> Tensor:
    factor = -(-max(image.shape[1:]) // _MOST_TEXELS_A_SIDE)
    height, width = (max(side // factor, 1) for side in image.shape[1:])
    return adaptive_avg_pool2d(image, (height, width))

"""What a scene file's reader gathers."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

from torch import Tensor

from stillray.render.checks import check_finite
from stillray.render.io.files import blaming, find_file
from stillray.render.io.images import read_stored
from stillray.render.scene.camera import Camera
from stillray.render.scene.lights import Light
from stillray.render.scene.mesh import Mesh
from stillray.render.scene.textures import Encoded, color_channels


@dataclass(eq=False)
class Contents:
    """The parts of a scene, in world space, and notes on what was dropped or approximated."""

    meshes: list[Mesh] = field(default_factory=list)
    lights: list[Light] = field(default_factory=list)
    cameras: list[Camera] = field(default_factory=list)
    textures: dict[str, Tensor | Encoded] = field(default_factory=dict)
    environment: Tensor | None = None
    environment_rotation: float = 0.0
    notes: list[str] = field(default_factory=list)
    _texture_names: dict[Hashable, str] = field(default_factory=dict)

    def note(self, message: str) -> None:
        """Keep a message to warn of, once, if the file loads."""
        if message not in self.notes:
            self.notes.append(message)

    def find_texture(self, folder: Path, reference: str) -> Path | None:
        """The image that a file in `folder` refers to. One that is missing is noted."""
        path = find_file(folder, reference)
        if path is None:
            self.note(f"texture {reference!r} is no file on this disk, so it is left out")
        return path

    def add_texture(self, source: Path | bytes, name: str, srgb: bool) -> str:
        """An image's name in `textures`. It is decoded once as colour and once as data."""
        if (source, srgb) not in self._texture_names:
            with blaming(source if isinstance(source, Path) else f"image {name!r}"):
                texture = _read_texture(source, srgb)
            self._keep((source, srgb), name, texture)
        return self._texture_names[source, srgb]

    def add_mask(self, name: str) -> str | None:
        """The name of a texture of this one's alpha alone, if it has any.

        Being apart, the holes stay when a user replaces the colour.
        """
        texture = self.textures[name]
        texels = texture.texels if isinstance(texture, Encoded) else texture
        if len(texels) > color_channels(texels) and name not in self._texture_names:
            alpha = texels[-1:]
            mask = Encoded(alpha, srgb=False) if isinstance(texture, Encoded) else alpha.clone()
            self._keep(name, f"{name} alpha", mask)
        return self._texture_names.get(name)

    def _keep(self, key: Hashable, name: str, texture: Tensor | Encoded) -> None:
        if name in self.textures:
            name = next(f"{name}.{n}" for n in count(2) if f"{name}.{n}" not in self.textures)
        self.textures[name], self._texture_names[key] = texture, name


def _read_texture(source: Path | bytes, srgb: bool) -> Tensor | Encoded:
    texture = read_stored(source, srgb)
    if isinstance(texture, Encoded):
        return Encoded(_without_idle_alpha(texture.texels, opaque=255), srgb)
    check_finite("the texture", texture)
    return _without_idle_alpha(texture, opaque=1)


def _without_idle_alpha(texels: Tensor, opaque: int) -> Tensor:
    """`[C, H, W]` less an alpha that cuts nothing, since rays pay for every see-through surface."""
    if len(texels) in (2, 4) and (texels[-1] >= opaque).all():
        return texels[:-1].clone()
    return texels

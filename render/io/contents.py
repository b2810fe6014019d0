"""What a scene file's reader gathers."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

from torch import Tensor

from stillray.render.checks import check_finite
from stillray.render.io.files import blaming, find_file
from stillray.render.io.images import from_levels, levels_of, read_stored
from stillray.render.scene.camera import Camera
from stillray.render.scene.lights import Light
from stillray.render.scene.mesh import Mesh
from stillray.render.scene.textures import Encoded, color_channels


@dataclass(frozen=True)
class Setting:
    """The sky and exposure that a saved scene states. The sky is read only if it is wanted.

    Attributes:
        sky_name, sky: the file as it is named, or "" for no sky, and as it was found, if it was.
    """

    sky_name: str
    sky: Path | None
    rotation: float
    exposure: float


@dataclass(eq=False)
class Contents:
    """The parts of a scene, in world space, and notes on what was dropped or approximated."""

    meshes: list[Mesh] = field(default_factory=list)
    lights: list[Light] = field(default_factory=list)
    cameras: list[Camera] = field(default_factory=list)
    textures: dict[str, Tensor | Encoded] = field(default_factory=dict)
    environment: Tensor | None = None
    environment_rotation: float = 0.0
    setting: Setting | None = None
    notes: list[str] = field(default_factory=list)
    _noted: set[str] = field(default_factory=set)
    _texture_names: dict[Hashable, str] = field(default_factory=dict)

    def note(self, message: str) -> None:
        """Keep a message to warn of, once, if the file loads."""
        if message not in self._noted:
            self._noted.add(message)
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
        texels = levels_of(self.textures[name])[0]
        if len(texels) == color_channels(texels):
            return None
        return self.derive(name, "alpha", lambda level: level[-1:].clone())

    def derive(
        self, name: str, suffix: str, change: Callable[[Tensor], Tensor], srgb: bool = False
    ) -> str:
        """The name of a texture made from this one, once for each `suffix`.

        `change` is given each level `[C, H, W]` as it is held, so 8-bit or linear floats.
        """
        if (name, suffix) not in self._texture_names:
            levels = [change(level) for level in levels_of(self.textures[name])]
            self._keep((name, suffix), f"{name} {suffix}", from_levels(levels, srgb))
        return self._texture_names[name, suffix]

    def drop_unused_textures(self) -> None:
        """Forget the images that were read only to derive others from."""
        materials = {mesh.material for mesh in self.meshes}
        used = {name for material in materials for name in material.textures.values()}
        self.textures = {name: one for name, one in self.textures.items() if name in used}

    def _keep(self, key: Hashable, name: str, texture: Tensor | Encoded) -> None:
        if name in self.textures:
            name = next(f"{name}.{n}" for n in count(2) if f"{name}.{n}" not in self.textures)
        self.textures[name], self._texture_names[key] = texture, name


def _read_texture(source: Path | bytes, srgb: bool) -> Tensor | Encoded:
    """An image less an alpha that cuts nothing, since rays pay for every see-through surface."""
    levels = levels_of(read_stored(source, srgb))
    first, opaque = levels[0], 255
    if first.is_floating_point():
        opaque = 1
        for level in levels:
            check_finite("the texture", level)
    if len(first) in (2, 4) and (first[-1] >= opaque).all():
        levels = [level[:-1].clone() for level in levels]
    return from_levels(levels, srgb)

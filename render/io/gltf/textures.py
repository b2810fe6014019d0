"""glTF's textures: their images, samplers and transforms."""

import math
from pathlib import Path

from stillray.render.io.contents import Contents
from stillray.render.io.gltf.container import Container
from stillray.render.io.gltf.entry import Entry
from stillray.render.scene.mapping import TextureMapping

IMAGE_EXTENSIONS = ("MSFT_texture_dds", "EXT_texture_webp")
TRANSFORM = "KHR_texture_transform"
_REPEAT, NEAREST = 10497, 9728
WRAPS = {_REPEAT: "repeat", 33071: "clamp", 33648: "mirror"}


class Images:
    """Adds a file's images to `contents` as they are asked for, each once."""

    def __init__(self, file: Container, contents: Contents) -> None:
        self._file, self._contents = file, contents
        self._names: dict[tuple[Entry, bool], str] = {}

    def add(self, use: Entry, srgb: bool) -> str | None:
        """The name of the texture that a material refers to; None, with a note, if it is absent."""
        texture = self._file.follow(use, "index", "textures")
        holders = [*map(texture.extension, IMAGE_EXTENSIONS), texture]
        images = [self._file.follow(one, "source", "images") for one in holders if "source" in one]
        for image in images:
            if (image, srgb) in self._names or self._read(image, srgb):
                return self._names[image, srgb]
        if images:
            cause = f"{images[-1].text('uri')!r} is no file on this disk"
        else:
            cause = f"{texture.name!r} has no PNG, JPEG, WebP or DDS image"
        self._contents.note(f"texture {cause}, so it is left out")
        return None

    def _read(self, image: Entry, srgb: bool) -> bool:
        file = self._file
        source = file.resolve(image) if "uri" in image else bytes(file.view_bytes(image))
        if source is not None:
            name = image.text("name", "") or (
                source.stem if isinstance(source, Path) else image.where
            )
            self._names[image, srgb] = self._contents.add_texture(source, name, srgb)
        return source is not None


def texcoord_of(use: Entry) -> int:
    """The n of the `TEXCOORD_n` that a material's texture is laid on."""
    return use.extension(TRANSFORM).count("texCoord", use.count("texCoord", 0))


def read_mapping(file: Container, use: Entry, uv_set: int) -> TextureMapping:
    """The sampler and transform of a material's texture."""
    texture, transform = file.follow(use, "index", "textures"), use.extension(TRANSFORM)
    sampler = file.follow(texture, "sampler", "samplers") if "sampler" in texture else Entry({})
    (u, v), (across, down) = transform.numbers("offset", (0, 0)), transform.numbers("scale", (1, 1))
    angle = transform.number("rotation", 0)  # counter-clockwise in a picture, where v points down
    cos, sin = math.cos(angle), math.sin(angle)
    wrap = [WRAPS[sampler.choice(key, WRAPS, _REPEAT)] for key in ("wrapS", "wrapT")]
    return TextureMapping(
        uv_set=uv_set,
        matrix=((cos * across, sin * down, u), (-sin * across, cos * down, v)),
        wrap=wrap,
        nearest=sampler.count("magFilter", 0) == NEAREST,
    )

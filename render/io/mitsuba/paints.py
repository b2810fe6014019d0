"""Properties that may be a number, a colour or a texture."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from stillray.render.display.luminance import luminance
from stillray.render.io.contents import Contents
from stillray.render.io.mitsuba.document import Document
from stillray.render.io.mitsuba.plugin import Plugin
from stillray.render.io.mitsuba.spectra import spectrum_color
from stillray.render.io.mitsuba.values import affine
from stillray.render.scene.mapping import PLAIN, WRAPS, TextureMapping
from stillray.render.scene.materials import MATERIAL_SHAPES, Material
from stillray.render.scene.textures import Encoded, as_rgb

_TAGS = ("rgb", "spectrum", "float", "integer", "texture", "volume")
_FILTERS = ("bilinear", "nearest", "trilinear", "anisotropic", "ewa")
_CHECKER_TEXELS = 64  # a side; enough that the filtered look-up keeps the edges sharp


@dataclass(frozen=True, eq=False)
class Paint:
    """A `factor` `[3]`, times the texture of this name if there is one. Read textures have 1."""

    factor: Tensor
    texture: str | None = None
    mapping: TextureMapping = PLAIN


def plain(color: Any) -> Paint:
    """A number or a colour, with no texture."""
    return Paint(torch.as_tensor(color, dtype=torch.float32).expand(3))


def painted(material: Material, **paints: Paint) -> Material:
    """A copy of a material with these paints in the slots of their names."""
    copy = replace(material)
    textures, mappings = dict(material.textures), dict(material.mappings)
    for slot, paint in paints.items():
        if slot in MATERIAL_SHAPES:
            setattr(copy, slot, paint.factor if MATERIAL_SHAPES[slot] else float(paint.factor[0]))
        textures.pop(slot, None)
        mappings.pop(slot, None)
        if paint.texture is not None:
            textures[slot] = paint.texture
        if paint.mapping != PLAIN:
            mappings[slot] = paint.mapping
    return replace(copy, textures=textures, mappings=mappings)


class Paints:
    """Reads paints, and keeps their images in `contents`."""

    def __init__(self, document: Document, contents: Contents) -> None:
        self._document, self._contents = document, contents
        self._read: dict[Plugin, Paint | None] = {}
        self._means: dict[str | None, Tensor] = {None: torch.ones(3)}

    def color(self, owner: Plugin, name: str, default: float) -> Paint:
        """A property as RGB. A texture that cannot be had is noted, and gives way to `default`."""
        value = owner.get(name, _TAGS, default)
        if owner.tag_of(name) == "spectrum":
            if not isinstance(value, float):
                self._contents.note("spectra are approximated by RGB colours")
            return plain(spectrum_color(value, is_light=owner.tag == "emitter"))
        if not isinstance(value, Plugin):
            return plain(value)
        if value not in self._read:
            self._read[value] = self._texture(value)
        return self._read[value] or plain(default)

    def grey(self, owner: Plugin, name: str, default: float) -> Paint:
        """A property as one number in every channel; a colour gives its luminance."""
        paint = self.color(owner, name, default)
        if paint.texture is None:
            return self.mapped(paint, "grey", _luminance)
        stored = self._stored(paint.texture)
        if len(stored.texels) == 1 and not stored.srgb:
            return paint

        def grey(level: Tensor) -> Tensor:
            # As floats: opacities and heights are linear, where 8 bits would lose sRGB's darks.
            return _luminance(as_rgb(Encoded(level, stored.srgb).decode()))

        return replace(paint, texture=self._contents.derive(paint.texture, "grey", grey))

    def constant(self, owner: Plugin, name: str, default: float) -> Tensor:
        """`[3]`, for a property that cannot vary over a surface here."""
        paint = self.color(owner, name, default)
        if paint.texture is not None:
            self._contents.note(f"a texture as the {name} of a {owner} is replaced by its mean")
        return self.mean(paint)

    def mean(self, paint: Paint) -> Tensor:
        """`[3]`, over the whole texture."""
        return paint.factor * self.mean_of(paint.texture)

    def mean_of(self, texture: str | None) -> Tensor:
        """`[3]`, the mean of the texture of this name; 1 for none."""
        if texture is not None and texture not in self._means:
            self._means[texture] = as_rgb(self._stored(texture).decode()).mean(dim=(1, 2))
        return self._means[texture]

    def mapped(self, paint: Paint, label: str, change: Callable[[Tensor], Tensor]) -> Paint:
        """A paint whose values are `change` of these, which takes `[3, H, W]` and keeps to 0..1.

        `label` names the new texture, and must tell this change from all others.
        """
        if paint.texture is None:
            return plain(change(paint.factor[:, None, None]).flatten())
        srgb = self._stored(paint.texture).srgb

        def changed(level: Tensor) -> Tensor:
            values = change(as_rgb(Encoded(level, srgb).decode()))
            return values if level.is_floating_point() else Encoded.encode(values, srgb).texels

        return replace(paint, texture=self._contents.derive(paint.texture, label, changed, srgb))

    def image_file(self, plugin: Plugin) -> Path | None:
        """The image that a plugin names. One that is missing is noted."""
        reference = plugin.text("filename")
        found = self._document.find(reference)
        return found or self._contents.find_texture(self._document.folder, reference)

    def _stored(self, name: str) -> Encoded:
        texture = self._contents.textures[name]
        return texture if isinstance(texture, Encoded) else Encoded(texture, srgb=False)

    def _texture(self, plugin: Plugin) -> Paint | None:
        match plugin.kind:
            case "bitmap":
                return self._bitmap(plugin)
            case "checkerboard":
                return self._checkerboard(plugin)
            case "uniform" | "constvolume":
                return plain(self.constant(plugin, "value", 1))
            case "srgb" | "d65":
                return plain(self.constant(plugin, "color", 1) * plugin.number("scale", 1))
        self._contents.note(f"{plugin}s are left out")
        return None

    def _bitmap(self, plugin: Plugin) -> Paint | None:
        plugin.skip("accel", "format")
        mapping = TextureMapping(
            matrix=_uv_matrix(plugin),
            wrap=plugin.choice("wrap_mode", WRAPS, "repeat"),
            nearest=plugin.choice("filter_type", _FILTERS, "bilinear") == "nearest",
        )
        srgb, path = not plugin.flag("raw"), self.image_file(plugin)
        if path is None:
            return None
        return Paint(torch.ones(3), self._contents.add_texture(path, path.stem, srgb), mapping)

    def _checkerboard(self, plugin: Plugin) -> Paint:
        first, second = self.constant(plugin, "color0", 0.4), self.constant(plugin, "color1", 0.2)
        half = torch.arange(_CHECKER_TEXELS) < _CHECKER_TEXELS // 2
        name = f"checkerboard/{len(self._contents.textures)}"  # no file's stem holds a slash
        image = first[:, None, None].where(half[:, None] == half, second[:, None, None])
        self._contents.textures[name] = image
        return Paint(torch.ones(3), name, TextureMapping(matrix=_uv_matrix(plugin), nearest=True))


def _luminance(image: Tensor) -> Tensor:
    # As an offset from green, so that a grey keeps its exact value.
    return image[1:2] + luminance(image - image[1:2])


def _uv_matrix(plugin: Plugin) -> np.ndarray:
    """`[2, 3]` from `to_uv`, and from the scales and offsets of Mitsuba 0.5 and 0.6."""
    scale = np.diag([plugin.number("uscale", 1), plugin.number("vscale", 1), 1])
    older = affine(scale, (plugin.number("uoffset", 0), plugin.number("voffset", 0), 0))
    return (plugin.transform("to_uv") @ older)[:2, [0, 1, 3]]

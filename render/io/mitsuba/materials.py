"""A shape's material: its BSDF with all that wraps it, its emitter and its medium."""

from dataclasses import replace

import torch
from torch import Tensor

from stillray.render.io.contents import Contents
from stillray.render.io.mitsuba.bsdfs import BSDFS
from stillray.render.io.mitsuba.paints import Paints, painted
from stillray.render.io.mitsuba.plugin import Plugin
from stillray.render.scene.materials import Material

_Parts = tuple[Plugin | None, ...]


class Surfaces:
    """Makes each material once, however many shapes share it."""

    def __init__(self, paints: Paints, contents: Contents) -> None:
        self._paints, self._contents = paints, contents
        self._of_bsdf: dict[Plugin, Material] = {}
        self._of_parts: dict[_Parts, Material] = {}

    def of(self, shape: Plugin) -> Material:
        """A shape's material. It has an alpha of 0 if its BSDF is `null`."""
        medium = shape.get("interior", ("medium",)) if "interior" in shape else None
        bsdf, emitter = shape.child("bsdf"), shape.child("emitter")
        if (bsdf, emitter, medium) not in self._of_parts:
            unlisted = Material(
                name="default", base_color=[0.0 if emitter else 0.5] * 3, specular=0
            )
            material = self._bsdf(bsdf) if bsdf else unlisted
            material = self._glowing(material, emitter) if emitter else material
            material = self._filled(material, medium) if medium else material
            # A shape that glows or absorbs has a material to itself, which is named after it.
            name = (shape.id if emitter or medium else "") or material.name
            self._of_parts[bsdf, emitter, medium] = replace(material, name=name)
        return self._of_parts[bsdf, emitter, medium]

    def _bsdf(self, bsdf: Plugin) -> Material:
        if bsdf not in self._of_bsdf:
            material = self._convert(bsdf)
            self._of_bsdf[bsdf] = replace(material, name=bsdf.id or material.name or bsdf.kind)
        return self._of_bsdf[bsdf]

    def _convert(self, bsdf: Plugin) -> Material:
        paints, note = self._paints, self._contents.note
        match bsdf.kind:
            case kind if kind in BSDFS:
                return BSDFS[kind](bsdf, paints, self._contents)
            case "null":
                return Material(base_color=(0, 0, 0), specular=0.0, alpha=0.0, blend=True)
            case "twosided":
                front, *back = self._nested(bsdf, (1, 2))
                if back and back[0] is not front:
                    note("the back of a twosided bsdf is drawn like its front")
                return front
            case "mask":
                return self._masked(self._nested(bsdf)[0], bsdf)
            case "bumpmap" | "normalmap":
                return self._with_relief(self._nested(bsdf)[0], bsdf)
            case "blendbsdf":
                note("a blendbsdf is approximated by one material between its two")
                weight = float(paints.constant(bsdf, "weight", 0.5).mean().clamp(0, 1))
                first, second = self._nested(bsdf, (2,))
                if weight > 0.5:
                    return self._blended(second, first, 1 - weight)
                return self._blended(first, second, weight)
        inner = bsdf.children("bsdf")
        note(f"{bsdf}s are drawn {'like the bsdf that they hold' if inner else 'diffuse'}")
        bsdf.skip(*bsdf.properties)
        return self._bsdf(inner[0]) if inner else BSDFS["diffuse"](bsdf, paints, self._contents)

    def _nested(self, bsdf: Plugin, counts: tuple[int, ...] = (1,)) -> list[Material]:
        inner = bsdf.children("bsdf")
        if len(inner) not in counts:
            raise bsdf.error(f"it holds {len(inner)} <bsdf>s, not {' or '.join(map(str, counts))}")
        return [self._bsdf(one) for one in inner]

    def _masked(self, material: Material, bsdf: Plugin) -> Material:
        """A material whose own opacity, if it has one, is multiplied by this mask's."""
        opacity = self._paints.grey(bsdf, "opacity", 1 if "opacity" in bsdf else 0.5)
        alpha = float(material.alpha) * float(opacity.factor[0].clamp(0, 1))
        if opacity.texture is not None:
            if (inner := material.textures.get("alpha")) is not None:
                self._contents.note("of two opacity textures, the inner is replaced by its mean")
                alpha *= float(self._paints.mean_of(inner)[0])
            material = painted(material, alpha=opacity)
        return replace(material, alpha=alpha, blend=alpha < 1 or "alpha" in material.textures)

    def _with_relief(self, material: Material, bsdf: Plugin) -> Material:
        if bsdf.flag("use_shadowing_function", True):
            self._contents.note(f"{bsdf}s tilt the normal without Mitsuba's shadowing function")
        if bsdf.kind == "normalmap":
            return painted(material, normal=self._paints.color(bsdf, "normalmap", 0))
        names = [name for name in bsdf.properties if bsdf.tag_of(name) == "texture"]
        if len(names) != 1:
            raise bsdf.error(f"it holds {len(names)} <texture>s, not 1")
        material = replace(material, bump_scale=bsdf.number("scale", 1))
        return painted(material, bump=self._paints.grey(bsdf, names[0], 0))

    def _blended(self, main: Material, other: Material, weight: float) -> Material:
        """`main`, with its textures, moved `weight` of the way to `other`."""
        if weight == 0:
            return main
        shares = torch.tensor([1 - weight, weight])

        def mean(key: str, shares: Tensor) -> Tensor:
            values = torch.tensor([float(getattr(one, key)) for one in (main, other)])
            return (shares * values).sum() / shares.sum() if shares.any() else values[0]

        def times(key: str, invert: bool = False) -> Tensor:
            values = torch.tensor([float(getattr(one, key)) for one in (main, other)])
            return shares * (1 - values if invert else values)

        solid, dielectric = times("alpha"), times("metallic", invert=True)
        color = self._mean_color(main) * solid[0] + self._mean_color(other) * solid[1]
        texture = self._paints.mean_of(main.textures.get("base_color"))
        return replace(
            main,
            base_color=color / (texture * solid.sum()).clamp(min=1e-6),
            metal_k=(0.0, 0.0, 0.0),
            roughness=mean("roughness", times("specular")),
            metallic=mean("metallic", solid),
            specular=mean("specular", dielectric),
            transmission=mean("transmission", dielectric),
            alpha=solid.sum(),
            blend=main.blend or other.blend,
        )

    def _mean_color(self, material: Material) -> Tensor:
        """`[3]`, seen head-on: a metal's includes its Fresnel term."""
        color, eta, k = (
            torch.as_tensor(value)
            for value in (material.base_color, material.metal_eta, material.metal_k)
        )
        fresnel = ((eta - 1) ** 2 + k**2) / ((eta + 1) ** 2 + k**2) if k.any() else 1
        return color * fresnel * self._paints.mean_of(material.textures.get("base_color"))

    def _glowing(self, material: Material, emitter: Plugin) -> Material:
        if emitter.kind != "area":
            self._contents.note(f"{emitter}s on shapes are dropped")
            return material
        emitter.skip("sampling_weight")
        if float(material.alpha) == 0:
            self._contents.note("a shape that glows through a null bsdf is made opaque")
            material = replace(material, alpha=1.0, blend=False)
        if "alpha" in material.textures:
            self._contents.note("a shape with an opacity texture does not glow from its holes")
        # Mitsuba's mask does not dim the emitter, where our opacity does.
        radiance = self._paints.color(emitter, "radiance", 1)
        radiance = replace(radiance, factor=radiance.factor / float(material.alpha))
        return painted(material, emission=radiance)

    def _filled(self, material: Material, medium: Plugin) -> Material:
        if medium.kind != "homogeneous" or not material.transmission or material.thin:
            self._contents.note("media are dropped, but for homogeneous ones inside solid glass")
            return material
        medium.skip("has_spectral_extinction", "sample_emitters")
        medium.children("phase")
        albedo = self._paints.constant(medium, "albedo", 0.75).clamp(0, 1)
        if albedo.any():
            self._contents.note("a homogeneous medium absorbs, but its scattering is dropped")
        extinction = self._paints.constant(medium, "sigma_t", 1) * medium.number("scale", 1)
        return replace(material, absorption=extinction * (1 - albedo))

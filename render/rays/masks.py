"""Triangles that only some kinds of ray meet."""

from __future__ import annotations

from dataclasses import replace

from torch import Tensor

from stillray.render.rays.query import CAMERA, LIGHT, RELAYED, Accelerator, Hits, Rays
from stillray.render.scene.roles import layer_triangles, passed_by_light, triangles_of
from stillray.render.scene.scene import Scene

NO_RAY = 0b1111
"""The mask of a triangle that every kind of ray ignores."""


def ray_masks(scene: Scene) -> Tensor | None:
    """Int32 `[F]`, with bit k set if rays of kind k ignore the triangle. None if all meet all."""
    hidden = triangles_of(scene, scene.hidden) if scene.hidden else None
    parts = (
        (hidden, 1 << CAMERA),
        (passed_by_light(scene), 1 << LIGHT),
        (_dark(scene), 1 << RELAYED),
    )
    masks = None
    for chosen, bits in (*parts, (layer_triangles(scene), NO_RAY)):
        if chosen is not None:
            masks = chosen.int() * bits if masks is None else masks | (chosen.int() * bits)
    return masks


def _dark(scene: Scene) -> Tensor | None:
    """Shadowless triangles that do not glow. Beyond glass, only a hit finds those that do."""
    if not scene.shadowless:
        return None
    glows = (scene.materials.emission > 0).any(dim=1) | scene.materials.unlit.bool()
    return triangles_of(scene, scene.shadowless) & ~glows.to(scene.device)[scene.material_ids]


def ignores(mask: Tensor | int, kind: Tensor | int | None) -> Tensor | int:
    """1 where rays of a `Rays.kind` pass triangles of a mask, and else 0."""
    return (mask >> (CAMERA if kind is None else kind)) & 1


class Masked:
    """An accelerator that some kinds of ray ignore."""

    def __init__(self, member: Accelerator, mask: int) -> None:
        self._member, self._mask = member, mask

    def closest(self, rays: Rays) -> Hits:
        hits = self._member.closest(self._heeding(rays))
        return Hits(hits.triangle, hits.distance.where(hits.triangle >= 0, rays.reach))

    def occluded(self, rays: Rays) -> Tensor:
        return self._member.occluded(self._heeding(rays))

    def _heeding(self, rays: Rays) -> Rays:
        return replace(rays, reach=rays.reach * (1 - ignores(self._mask, rays.kind)))

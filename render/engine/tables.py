"""What engine lighting needs of a scene beyond the world's own tables."""

from __future__ import annotations

from dataclasses import dataclass

import torch
from torch import Tensor

from stillray.errors import warn
from stillray.render.engine.blocks import in_blocks
from stillray.render.engine.masks import ShadowMasks
from stillray.render.scene.roles import triangles_of
from stillray.render.scene.scene import Scene
from stillray.render.scene.surroundings import zone_table
from stillray.render.shading.surface import Surface
from stillray.render.vector import Vec3, gather, pad_rows

_OFF_THE_WALL = 4  # margins; a wall on a zone's boundary belongs to the side that it faces


@dataclass(eq=False)
class Engine:
    """A scene's tables for engine lighting. What it lacks is None.

    Attributes:
        lights: the indices of its lights. As an int, each number of them would compile anew.
        exposure: `[]`, the factor on the picture's linear light.
        zones: `[1 + Z, 9]`: low, high and displayed ambient. Row 0 stands for no zone.
        characters: `[F]` bool.
    """

    lights: range
    exposure: Tensor
    zones: Tensor | None
    characters: Tensor | None
    masks: ShadowMasks | None

    @staticmethod
    def of(scene: Scene, exposure_byte: int, shadow_masks: float, backend: str = "auto") -> Engine:
        """`shadow_masks` is the size of their texels in metres, or 0 for none."""
        zones = zone_table(scene.zones, scene.device)[:, :9].float()
        if not len(scene.lights) and not zones[:, 6:].any():
            warn(
                'lighting="engine" leaves this scene dark but for what glows: it has no point, '
                "spot or sun light and no zone with an ambient, and in this mode glowing surfaces "
                'and the sky light nothing. Add one, or use lighting="physical"'
            )
        characters = triangles_of(scene, scene.characters) if scene.characters else None
        return Engine(
            lights=range(len(scene.lights)),
            exposure=zones.new_full((), 0.2 + exposure_byte / 127.5),
            zones=torch.cat([zones.new_zeros(1, 9), zones]) if len(zones) else None,
            characters=None if characters is None else pad_rows(characters),
            masks=ShadowMasks.of(scene, shadow_masks, characters, backend),
        )

    def ambient_at(self, surface: Surface) -> Vec3:
        """The displayed ambient of the last zone that holds each hit; black outside them all."""
        if self.zones is None:
            return Vec3.full(surface.distance, 0.0)
        low, high = self.zones.detach()[:, None, :6].split(3, dim=2)
        rows = torch.arange(len(low), device=low.device)[:, None]

        def last_zone(points: Tensor) -> Tensor:
            return (((points >= low) & (points <= high)).all(dim=2) * rows).amax(dim=0)

        lifted = surface.position + surface.geometric_normal * (surface.margin * _OFF_THE_WALL)
        zone = in_blocks(last_zone, lifted.detach().stack(), len(low))
        return Vec3(*gather(self.zones[:, 6:], zone))

"""Where a ray meets the scene."""

from __future__ import annotations

from dataclasses import dataclass

import torch
from torch import Tensor

from stillray.render.rays.query import FAR, Rays
from stillray.render.scene.scene import Scene
from stillray.render.shading.mipmaps import Footprint
from stillray.render.shading.triangles import Triangle
from stillray.render.stage import stage
from stillray.render.vector import (
    Vec3,
    cross,
    dot,
    gather,
    length,
    normalize,
    pad_rows,
    select,
    sign,
    tangents,
)


@dataclass(eq=False)
class Cone:
    """A ray's width in metres, and how much it grows a metre."""

    width: Tensor
    spread: Tensor


@dataclass(eq=False)
class Corner:
    """One vertex of each of N triangles."""

    position: Vec3
    normal: Vec3
    u: Tensor
    v: Tensor


@dataclass(eq=False)
class Geometry:
    """A scene's triangles as two tables.

    Attributes:
        vertices: `[V, 8]`: position, normal and UV.
        faces: int32 `[F, 4]`: three rows of `vertices`, and the material.
        textured, normal_mapped: whether any material needs footprints, or tangents.
    """

    vertices: Tensor
    faces: Tensor
    textured: bool
    normal_mapped: bool

    @staticmethod
    def of(scene: Scene) -> Geometry:
        slots = {slot for slots in scene.materials.textures for slot in slots} - {"alpha"}
        vertices = torch.cat([scene.vertices, scene.normals, scene.uvs], dim=1).float()
        faces = torch.cat([scene.faces, scene.material_ids[:, None]], dim=1).int()
        return Geometry(pad_rows(vertices), pad_rows(faces), bool(slots), "normal" in slots)

    def fetch(self, triangle: Tensor) -> tuple[Triangle, list[Corner], Tensor]:
        """Triangles `[N]`, their three corners and their materials."""
        *rows, material = gather(self.faces, triangle)
        tables = [gather(self.vertices, row) for row in rows]
        corners = [Corner(Vec3(*t[0:3]), Vec3(*t[3:6]), t[6], t[7]) for t in tables]
        return Triangle.of(*[corner.position for corner in corners]), corners, material


@dataclass(eq=False)
class Surface:
    """N hits, in world space. Where `triangle` is -1 the rest is finite and means nothing.

    Attributes:
        distance: metres along the ray; 0 for a miss.
        geometric_normal, normal: unit, both on the side that the ray came from.
        front: whether that is the triangle's counter-clockwise side.
        margin: how far off the surface a new ray starts, in metres.
        width: the ray cone's, in metres.
        curvature: about how fast the shading normal turns, in radians a metre.
        tangent, bitangent: the directions of a normal map's red and green, seen from this side.
    """

    triangle: Tensor
    material: Tensor
    distance: Tensor
    position: Vec3
    geometric_normal: Vec3
    normal: Vec3
    front: Tensor
    margin: Tensor
    width: Tensor
    curvature: Tensor
    footprint: Footprint | None
    tangent: Vec3 | None
    bitangent: Vec3 | None

    def spawn(self, direction: Vec3, reach: Tensor) -> Rays:
        """Rays that leave the surface and cannot meet it again."""
        lift = self.margin * sign(dot(direction, self.geometric_normal))
        return Rays(self.position + self.geometric_normal * lift, direction, reach)

    def bounce(
        self, direction: Vec3, alive: Tensor, cone: Cone, blur: Tensor | float
    ) -> tuple[Rays, Cone]:
        """The next ray and its cone, which widens by the curvature and by `blur` radians."""
        spread = (cone.spread + 2 * self.curvature * self.width + blur).clamp(max=1)
        return self.spawn(direction, torch.where(alive, FAR, 0.0)), Cone(self.width, spread)


@stage
def surface_at(triangle: Tensor, geometry: Geometry, rays: Rays, cone: Cone) -> Surface:
    """The hits of rays on the triangles `[N]` that a ray query found."""
    plane, (a, b, c), material = geometry.fetch(triangle.clamp(min=0))
    distance, second, third = plane.meet(rays)
    distance = distance.clamp(min=0).where(triangle >= 0, 0.0)
    front = dot(plane.normal, rays.direction) < 0
    # A triangle without area has no normal of its own.
    facing = select(plane.area > 1e-15, select(front, plane.normal, -plane.normal), -rays.direction)

    turn1, turn2 = b.normal - a.normal, c.normal - a.normal
    smooth = a.normal + turn1 * second + turn2 * third
    authored = normalize(select(dot(smooth, smooth) > 1e-12, smooth, plane.normal))
    side = sign(dot(authored, facing))
    curvature = torch.maximum(
        length(turn1) / length(plane.edge1), length(turn2) / length(plane.edge2)
    )
    width = (cone.width + cone.spread * distance).detach()

    footprint = tangent = bitangent = None
    if geometry.textured:
        du1, dv1, du2, dv2 = b.u - a.u, b.v - a.v, c.u - a.u, c.v - a.v
        u, v = a.u + du1 * second + du2 * third, a.v + dv1 * second + dv2 * third
        slope_u, slope_v = (
            plane.slope1 * du1 + plane.slope2 * du2,
            plane.slope1 * dv1 + plane.slope2 * dv2,
        )
        diameters = _cone_section(facing, rays.direction, width)
        axes = [dot(axis, slope).detach() for axis in diameters for slope in (slope_u, slope_v)]
        footprint = Footprint(u, v, *axes)
    if geometry.normal_mapped:
        along_u = (plane.edge1 * dv2 - plane.edge2 * dv1) * sign(du1 * dv2 - du2 * dv1)
        tangent = normalize(along_u - authored * dot(authored, along_u)) * side
        bitangent = cross(authored, tangent)
        bitangent = bitangent * (
            -side * sign(dot(bitangent, slope_v))
        )  # green is up, and v is down

    return Surface(
        triangle=triangle,
        material=material,
        distance=distance,
        position=plane.point(second, third),
        geometric_normal=facing,
        normal=select(dot(authored, authored) > 0.5, authored * side, facing),
        front=front,
        margin=plane.margin(),
        width=width,
        curvature=curvature.detach(),
        footprint=footprint,
        tangent=tangent,
        bitangent=bitangent,
    )


def _cone_section(normal: Vec3, direction: Vec3, width: Tensor) -> tuple[Vec3, Vec3]:
    """Two conjugate diameters of the ellipse that a cone of this width cuts from a plane."""
    slide = direction / dot(normal, direction).clamp(max=-1e-4)
    right, up = tangents(direction)
    return (right - slide * dot(normal, right)) * width, (up - slide * dot(normal, up)) * width

"""Shading normals: mapped, bumped, and turned as far as they must be to make sense."""

from torch import Tensor

from stillray.render.shading.surface import Surface
from stillray.render.vector import Vec3, dot, mirror, normalize, select, tangents

Relief = tuple[Vec3, Tensor]
"""What a normal or bump map's chain reads, as `mip_chains` describes it, and the map's scale."""


def shading_normal(
    surface: Surface,
    view: Vec3,
    roughness: Tensor,
    normal_map: Relief | None,
    bump_map: Relief | None = None,
    bump_spread: Vec3 | None = None,
    puddle: Tensor | None = None,
) -> tuple[Vec3, Tensor]:
    """The unit normal, facing the viewer, and the roughness with the relief too fine to be seen.

    The vertices' normal gives way to +Y by the share `puddle`.
    """
    normal, variances = surface.normal, []
    if puddle is not None:
        rest = normal * (1 - puddle)
        normal = normalize(Vec3(rest.x, rest.y + puddle, rest.z))
    if normal_map is not None and surface.frame is not None:
        (texel, scale), (tangent, bitangent) = normal_map, surface.frame
        x, y = texel.x * 2 - 1, texel.y * 2 - 1
        height = (1 - x * x - y * y).clamp(min=1e-6).sqrt()
        normal = normalize((tangent * x + bitangent * y) * scale + normal * height)
        variances.append((texel.z * scale) ** 2)
    if bump_map is not None and bump_spread is not None and surface.uv_slopes is not None:
        (texel, scale), (slope_u, slope_v) = bump_map, surface.uv_slopes
        uphill = (slope_u * texel.x + slope_v * texel.y) * scale
        normal = normalize(normal * (1 + dot(normal, uphill)) - uphill)
        spreads = slope_u * (bump_spread.x * scale), slope_v * (bump_spread.y * scale)
        variances += [dot(spread, spread) for spread in spreads]
    if variances:
        # Slopes' variances add, and alpha² is the facets' own.
        variance = sum(variances[1:], variances[0])
        widened = (roughness**4 + variance).clamp(1e-12, 1).sqrt().sqrt()
        roughness = widened.where(variance > 0, roughness)
    least = dot(surface.geometric_normal, view).clamp(max=0.01)
    return normalize(normal + view * (least - dot(normal, view)).clamp(min=0)), roughness


def reflecting_normal(normal: Vec3, geometric_normal: Vec3, view: Vec3) -> Vec3:
    """The shading normal, turned so that its mirror reflection clears the true surface."""
    reflected = mirror(-view, normal)
    lift = (0.5 * dot(geometric_normal, view)).clamp(max=0.01) - dot(geometric_normal, reflected)
    return select(
        lift > 1e-6, normalize(view + normalize(reflected + geometric_normal * lift)), normal
    )


def tangent_towards(surface: Surface, normal: Vec3, x: Tensor, y: Tensor) -> Vec3:
    """The unit vector across `normal` nearest to (x, y) of the surface's frame, if it has one."""
    any_tangent, _ = tangents(normal)
    if surface.frame is None:
        return any_tangent
    along = surface.frame[0] * x + surface.frame[1] * y
    along = along - normal * dot(normal, along)
    return normalize(select(dot(along, along) > 1e-8, along, any_tangent))

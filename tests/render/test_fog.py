"""Fog along single rays, against closed forms and quadrature."""

import math
from dataclasses import replace

import pytest
import torch

from stillray.errors import ArgumentError
from stillray.render import HeightFog, PointLight, Scene, SpotLight, SunLight, Zone
from stillray.render.rays.query import FAR, Rays
from stillray.render.shading.fog import medium
from stillray.render.shading.fog.medium import Fog
from stillray.render.shading.fog.shafts import SHADOW_RAYS
from stillray.render.shading.lights.punctual import Punctual
from stillray.render.vector import Vec3
from support import assert_mean, wall

ROOM = (-4.0, -4.0, -4.0), (4.0, 4.0, 4.0)
THIN = 1e-6  # so little fog that it dims nothing


def fog_of(zones=(), height_fog=None, lights=(), lighting="physical", time=0.0):
    scene = Scene.build([wall()], lights=list(lights))
    scene.zones, scene.height_fog = list(zones), height_fog
    scene = scene.at(time)
    return Fog.of(scene, Punctual.of(scene, torch.tensor(10.0), lighting))


def rays_of(origin, direction, count=1, seed=0):
    origin, direction = (torch.as_tensor(v, dtype=torch.float32) for v in (origin, direction))
    origin, direction = (
        Vec3.of(v.expand(count, 3)) for v in (origin, direction / direction.norm())
    )
    return Rays(
        origin, direction, torch.full((count,), FAR), torch.arange(count).int() + seed * count
    )


def unblocked(rays):
    return torch.ones_like(rays.reach)


def through(fog, origin, direction, distance):
    return fog.transmittance(rays_of(origin, direction), torch.as_tensor(distance).reshape(1))[0]


def samples(fog, origin, direction, distance, count=2000, clear=unblocked, seed=0):
    """`[count, 3]`, independent estimates of one ray's light."""
    far = torch.as_tensor(distance).expand(count)
    return fog.inscatter(rays_of(origin, direction, count, seed), far, clear).stack().double()


def quadrature(zones, layer, origin, direction, distance, irradiance=None, steps=40_000):
    """The transmittance and the light, by the midpoint rule. `irradiance` maps points to RGB."""
    origin, direction = (torch.tensor(v, dtype=torch.float64) for v in (origin, direction))
    step = distance / steps
    points = origin + direction / direction.norm() * (torch.arange(steps)[:, None] + 0.5) * step
    extinction, source = torch.zeros(steps, 1).double(), torch.zeros(steps, 3).double()
    for zone in zones:
        inside = (points > torch.tensor(zone.low)) & (points < torch.tensor(zone.high))
        own = zone.fog * inside.all(dim=1, keepdim=True).double()
        extinction += own
        if irradiance is not None:
            source += own * torch.tensor(zone.fog_color) * irradiance(points) / (4 * math.pi)
    if layer is not None:
        own = layer.density * ((layer.height - points[:, 1:2]) / layer.falloff).exp()
        extinction, source = extinction + own, source + own * torch.tensor(layer.color)
    depth = (extinction.cumsum(dim=0) - extinction / 2) * step
    return (-extinction.sum() * step).exp(), (source * (-depth).exp()).sum(dim=0) * step


def arctangent(gap, before, after):
    """The integral of 1 / (4 pi d²) along a line that passes a lamp."""
    return (math.atan(before / gap) + math.atan(after / gap)) / gap / (4 * math.pi)


def test_clear_air_has_no_fog():
    assert fog_of() is None
    assert fog_of([Zone(*ROOM)], lights=[PointLight(position=(0, 0, 0), fog=1.0)]) is None
    assert fog_of([Zone(*ROOM, fog=0.1)], lights=[PointLight(position=(0, 0, 0))]).beams is None


@pytest.mark.parametrize(
    ("origin", "direction", "distance", "depth"),
    [
        ((0, 0, 0), (0, 0, -1), 3.0, 0.1 * 3 + 0.5 * 1),
        ((0, 0, 9), (0, 0, -1), FAR, 0.1 * 8 + 0.5 * 4),
        ((0, 0, 9), (0, 0, -1), 4.0, 0.0),
        ((0, 0, 9), (0, 0, 1), FAR, 0.0),
        ((0, 5, 9), (0, 0, -1), FAR, 0.0),
        ((0, 0, 0), (1, 1, 1), FAR, 0.1 * 4 * math.sqrt(3)),
    ],
)
def test_zones_follow_beers_law_and_add(origin, direction, distance, depth):
    fog = fog_of([Zone(*ROOM, fog=0.1), Zone((-1, -1, -6), (1, 1, -2), fog=0.5)])
    assert through(fog, origin, direction, distance) == pytest.approx(math.exp(-depth), rel=1e-5)


@pytest.mark.parametrize("slope", [0.0, 1e-7, -1e-4, 0.009, 0.3, -0.3, 1.0])
def test_height_fog_is_the_exponential_layer(slope):
    fog = fog_of(height_fog=HeightFog(0.1, height=0.5, falloff=2.0, color=(0.2, 0.4, 0.8)))
    direction = (math.sqrt(1 - slope**2), slope, 0)
    metres = -math.expm1(-slope * 7 / 2) * 2 / slope if slope else 7
    expected = math.exp(-0.1 * math.exp(-0.5) * metres)
    assert through(fog, (0, 1.5, 0), direction, 7.0) == pytest.approx(expected, rel=1e-5)
    light = samples(fog, (0, 1.5, 0), direction, 7.0, count=2)
    assert (
        light.tolist() == [pytest.approx([c * (1 - expected) for c in (0.2, 0.4, 0.8)], 1e-5)] * 2
    )


@pytest.mark.parametrize("zones", [[], [Zone((-9, -9, -9), (-8, -8, -8), fog=0.3)]])
@pytest.mark.parametrize(
    ("y", "slope", "expected"),
    [(0, 1, math.exp(-0.2)), (0, 0, 0), (0, -1, 0), (-1e4, 1, 0), (-1e4, -1, 0), (1e4, 1, 1)],
)
def test_height_fog_to_the_sky_is_finite_with_its_gradients(y, slope, expected, zones):
    numbers = torch.tensor([0.1, 0.0, 2.0, y, slope], requires_grad=True)
    fog = fog_of(zones, HeightFog(numbers[0], height=numbers[1], falloff=numbers[2]))
    origin, direction = numbers[3] * torch.eye(3)[1], numbers[4] * torch.eye(3)[1]
    ray = origin, direction + torch.eye(3)[0] * (1 - abs(slope)), FAR
    share, light = through(fog, *ray), samples(fog, *ray, count=1).mean()
    assert share.item() == pytest.approx(expected, abs=1e-6)
    assert light.item() == pytest.approx(0.5 * (1 - expected), abs=1e-6)
    assert torch.autograd.grad(share + light, numbers)[0].isfinite().all()


@pytest.mark.parametrize(
    ("direction", "tolerance"), [((0, 0, -1), 1e-4), ((0, -0.1, -1), 1e-3), ((0, -1, -0.2), 1e-4)]
)
def test_zones_dim_the_height_fogs_own_light(direction, tolerance):
    """Only the second ray falls through both at once."""
    zones = [Zone((-2, -2, -5), (2, 2, -1), fog=0.3), Zone((-2, -2, -8), (2, 2, -3), fog=0.1)]
    layer, ray = HeightFog(0.08, color=(0.3, 0.5, 0.7)), ((0, 1, 0), direction, 10.0)
    share, light = quadrature(zones, layer, *ray)
    assert through(fog_of(zones, layer), *ray) == pytest.approx(share.item(), rel=2e-4)
    assert samples(fog_of(zones, layer), *ray, count=1)[0] == pytest.approx(
        light.tolist(), tolerance
    )


@pytest.mark.parametrize("ray", [((0, 0, 0), (0, 1, 0), 20.0), ((0, 20, 0), (0, -1, 0), 20.0)])
def test_a_shallow_layer_in_a_tall_zone_glows_from_its_foot(ray):
    zones, layer = [Zone((-1, -1, -1), (1, 30, 1), fog=0.1)], HeightFog(0.2, falloff=1.0)
    light = samples(fog_of(zones, layer), *ray, count=1)[0]
    assert light == pytest.approx(quadrature(zones, layer, *ray)[1].tolist(), rel=0.01)


def test_the_layers_light_has_a_gradient_for_a_zone_without_fog():
    def light(fog):
        zones = [Zone(*ROOM, fog=fog)]
        return samples(fog_of(zones, HeightFog(0.1)), (0, 0, 6), (0, 0, -1), 12.0, count=1).mean()

    zero = torch.zeros((), requires_grad=True)
    slope = (light(1e-3) - light(0.0)).item() / 1e-3
    assert torch.autograd.grad(light(zero), zero)[0].item() == pytest.approx(slope, rel=0.01)


@pytest.mark.parametrize("gap", [1e-2, 0.5, 3.0])
def test_a_lamp_in_thin_fog_gives_the_arctangent_without_noise(gap):
    lamp = PointLight(position=(gap, 0, -1), intensity=(1, 2, 3), fog=2.0)
    fog = fog_of([Zone(*ROOM, fog=THIN, fog_color=(1, 0.5, 0.25))], lights=[lamp])
    expected = 2 * THIN * arctangent(gap, 5, 2) * torch.tensor([1, 1, 0.75]).double()
    light = samples(fog, (0, 0, 6), (0, 0, -1), 9.0, count=50)
    torch.testing.assert_close(light, expected.expand(50, 3), rtol=2e-3, atol=0)


def test_haze_scatters_everywhere_and_dims_nothing():
    fog = fog_of(lights=[PointLight(position=(0.5, 0, -1), haze=0.1), SunLight(fog=1.0)])
    assert through(fog, (0, 0, 0), (0, 0, -1), FAR) == 1
    light = samples(fog, (0, 0, 0), (0, 0, -1), FAR, count=50)
    assert light.flatten() == pytest.approx([0.1 * arctangent(0.5, 1, math.inf)] * 150, rel=1e-3)


def test_a_ray_straight_away_from_a_lamp_gives_the_inverse_squares_integral():
    fog = fog_of(lights=[SpotLight(position=(0, 0, 1), direction=(0, 0, -1), haze=0.1)])
    light = samples(fog, (0, 0, 0), (0, 0, -1), 9.0, count=50)
    assert light.flatten() == pytest.approx([0.1 * (1 - 1 / 10) / (4 * math.pi)] * 150, rel=1e-3)


def test_a_sun_in_a_zone_gives_its_closed_form_without_noise():
    sun = SunLight(irradiance=(3, 3, 3), fog=0.5, angle=2.0)
    light = samples(fog_of([Zone(*ROOM, fog=0.4)], lights=[sun]), (0, 0, 9), (0, 0, -1), FAR, 50)
    expected = 0.5 * 3 / (4 * math.pi) * (1 - math.exp(-0.4 * 8))
    assert light.flatten() == pytest.approx([expected] * 150, rel=1e-3)


CROWD = [
    PointLight(position=(1, 0.5, -1), intensity=(3, 1, 0.5), reach=3.0, fog=1.0, radius=0.1),
    SpotLight(position=(0, 3, -2), intensity=(5, 9, 20), outer_angle=25, reach=6.0, fog=2.0),
    SpotLight(position=(0, 0.2, 5), direction=(0, 0, -1), outer_angle=120, reach=7.0, fog=1.0),
    SpotLight(position=(0.3, 0, -7), direction=(0, 0, 1), intensity=(4, 9, 2), reach=9.0, fog=1.0),
    PointLight(position=(-1, 0, 1), shape="searchlight", signal="pulse", reach=4.0, fog=3.0),
    PointLight(position=(-1, 1, -3), shape="cylinder", reach=1.2, fog=3.0),
    PointLight(position=(0, 1, 2), shape="spot", reach=3.0, fog=3.0, baked=True),
    PointLight(position=(0, 0.3, 0), intensity=(9, 9, 9)),
    SunLight(irradiance=(0.3, 0.2, 0.1), fog=1.0),
]


@pytest.mark.parametrize("lighting", ["physical", "linear", "engine"])
@pytest.mark.parametrize("ray", [((0, 0, 6), (0, 0, -1), 12.0), ((2, 2, 3), (-1, -1, -2), 9.0)])
def test_many_lights_in_overlapping_fogs_match_quadrature(lighting, ray):
    zones = [Zone(*ROOM, fog=0.1), Zone((-1, -1, -6), (2, 1, -2), fog=0.3, fog_color=(1, 0.5, 0.2))]
    fog = fog_of(zones, lights=CROWD, lighting=lighting, time=0.3)

    def irradiance(points):
        each = fog.beams.punctual.at(Vec3.of(points.float()), torch.arange(len(CROWD))[:, None])
        factors = torch.tensor([light.fog for light in CROWD])[:, None, None]
        return (each.irradiance.stack() * factors).sum(dim=0)

    expected = quadrature(zones, None, *ray, irradiance, steps=12_000)[1]
    assert_mean(samples(fog, *ray, count=12_000), expected, slack=1e-3)


@pytest.mark.parametrize("tint", [None, (1.0, 0.5, 0.0)])
def test_shadows_cut_the_integral_and_take_few_rays(tint):
    fog, counts = fog_of(lights=[PointLight(position=(0, 2, 0), haze=0.1)]), []

    def slit(rays):
        """A roof at y = 1, open from z = 0 to 0.5."""
        counts.append(len(rays.reach))
        z = rays.origin.z + rays.direction.z * (1 - rays.origin.y) / rays.direction.y
        share = ((z > 0) & (z < 0.5)).float()
        return share if tint is None else Vec3(*(share * part for part in tint))

    light = samples(fog, (0, 0, 3), (0, 0, -1), 6.0, count=40_000, clear=slit)
    assert_mean(light, 0.1 * arctangent(2, 1, 0) * torch.tensor(tint or (1, 1, 1)))
    assert sum(counts) == pytest.approx(SHADOW_RAYS * 40_000, rel=1e-3)


def test_a_ray_that_misses_every_beam_takes_no_shadow_ray():
    spot = SpotLight(position=(2, 1, 0), outer_angle=20, fog=1.0)
    fog = fog_of([Zone(*ROOM, fog=0.1)], lights=[spot])
    assert not samples(fog, (0, 0, 3), (0, 0, -1), FAR, count=4, clear=None).any()


def test_a_narrow_cone_on_a_long_ray_has_little_noise():
    spot = SpotLight(position=(0, 3, 0), inner_angle=4.9, outer_angle=5.0, haze=1.0)
    light = samples(fog_of(lights=[spot]), (0, 0, 50), (0, 0, -1), FAR)
    half = 3 * math.tan(math.radians(4.9 + 0.1 / 3))  # a squared ramp counts for a third
    assert light.mean() == pytest.approx(arctangent(3, half, half), rel=5e-3)
    assert light.std() < 0.06 * light.mean()


def test_rays_give_the_same_light_in_any_company(monkeypatch):
    fog = fog_of([Zone(*ROOM, fog=0.1)], lights=CROWD)
    together = samples(fog, (0, 0, 6), (0, 0, -1), 12.0, count=21)
    monkeypatch.setitem(medium._MOST_PAIRS, "cpu", 1)
    torch.testing.assert_close(samples(fog, (0, 0, 6), (0, 0, -1), 12.0, count=21), together)


START = {
    "fog": 0.2, "red": 0.7, "intensity": 2.0, "factor": 1.5, "haze": 0.05, "lamp_x": 0.8,
    "wall": 2.0, "distance": 6.0, "eye_x": 0.1, "density": 0.05, "height": -0.5, "falloff": 1.5,
}  # fmt: skip


def scene_of_numbers(**changes):
    """A lamp, a zone, a layer and a ray, each of whose numbers may change."""
    n = START | changes
    zones = [Zone((-3, -3, -5), (3, 3, n["wall"]), fog=n["fog"], fog_color=(n["red"], 0.5, 0.5))]
    lamp = PointLight(position=(n["lamp_x"], 0, 0), intensity=(n["intensity"],) * 3)
    lamp = replace(lamp, fog=n["factor"], haze=n["haze"])
    layer = HeightFog(n["density"], height=n["height"], falloff=n["falloff"], color=(0, 0, 0))
    origin = n["eye_x"] * torch.eye(3)[0] + torch.tensor([0, 0.5, 4])
    return zones, layer, lamp, (origin, (0, -0.1, -1), n["distance"])


def exact_light(**changes):
    """By quadrature. Steps end at the zone's wall, so that it is smooth in that wall's place."""
    zones, layer, lamp, (origin, direction, distance) = scene_of_numbers(**changes)
    zone, origin, direction = zones[0], origin.double(), torch.tensor(direction).double()
    direction = direction / direction.norm()
    entry, total, depth = (zone.high[2] - origin[2]) / direction[2], 0.0, 0.0
    for start, end, fog in ((0.0, entry, 0.0), (entry, distance, zone.fog)):
        step = (end - start) / 2000
        points = origin + direction * (start + (torch.arange(2000).double()[:, None] + 0.5) * step)
        extinction = fog + layer.density * ((layer.height - points[:, 1]) / layer.falloff).exp()
        squares = (points - torch.tensor(lamp.position, dtype=torch.float64)).square().sum(dim=1)
        scattering = fog * lamp.fog * zone.fog_color[0] + lamp.haze
        share = (-depth - (extinction.cumsum(dim=0) - extinction / 2) * step).exp()
        total += (share / squares).sum() * step * scattering * lamp.intensity[0] / (4 * math.pi)
        depth += extinction.sum() * step
    return total


@pytest.mark.parametrize(
    ("name", "value"),
    [*START.items(), *((name, 0.0) for name in ("fog", "red", "intensity", "factor", "haze"))],
)
def test_gradients_match_finite_differences(name, value):
    expected = (exact_light(**{name: value + 1e-4}) - exact_light(**{name: value})) / 1e-4
    number = torch.tensor(value, requires_grad=True)
    zones, layer, lamp, ray = scene_of_numbers(**{name: number})
    fog, count = fog_of(zones, layer, [lamp]), 300 if value else 2000
    light = [samples(fog, *ray, count=count, seed=seed)[:, 0].mean() for seed in range(16)]
    slopes = [torch.autograd.grad(one, number, retain_graph=True)[0] for one in light]
    assert_mean(torch.stack(slopes).double(), expected, slack=2e-3, resolves=0.08)


def test_wanting_a_gradient_changes_no_light():
    lights = []
    for wanted in (False, True):
        numbers = {k: torch.tensor(v, requires_grad=wanted) for k, v in START.items()}
        zones, layer, lamp, ray = scene_of_numbers(**numbers)
        lights.append(samples(fog_of(zones, layer, [lamp]), *ray, count=50))
    torch.testing.assert_close(*lights, rtol=1e-6, atol=0)


def test_numbers_assigned_later_are_checked():
    layer, zone = HeightFog(0.1), Zone(*ROOM)
    layer.falloff, zone.fog = 0.0, math.nan
    with pytest.raises(ArgumentError, match="falloff"):
        fog_of(height_fog=layer)
    with pytest.raises(ArgumentError, match="fog"):
        fog_of([zone])

"""The BSDF: its samples, its values and its energy."""

import math

import pytest
import torch

from stillray.render import Camera, Material, Scene, SunLight
from stillray.render.vector import Vec3
from support import (
    assert_counts,
    assert_directions,
    assert_mean,
    ball,
    box,
    bsdf,
    front_camera,
    lambert,
    lamp,
    render,
    repeats,
    towards,
    uniforms,
    wall,
    white_sky,
)

COUNT = 1 << 17
WHITE = (1.0, 1.0, 1.0)
TABLE_ERROR = 2e-3  # of the albedo table, which `test_the_albedo_table` bounds
GLASS = {"transmission": 1.0, "roughness": 0.0}
MATERIALS = {
    "lambert": {"specular": 0.0},
    "rough plastic": {"roughness": 0.9},
    "glossy plastic": {"roughness": 0.4, "ior": 1.8},
    "smooth plastic": {"roughness": 0.0},
    "rough metal": {"metallic": 1.0, "roughness": 1.0},
    "glossy metal": {"metallic": 1.0, "roughness": 0.45},
    "mirror": {"metallic": 1.0, "roughness": 0.0},
    "thin glass": {**GLASS, "thin": True},
    "a bit of each": {
        "metallic": 0.3,
        "transmission": 0.4,
        "thin": True,
        "roughness": 0.5,
        "specular": 0.7,
    },
    "frosted sheet": {"transmission": 1.0, "thin": True, "roughness": 0.6},
    "brushed metal": {"metallic": 1.0, "roughness": 0.35, "anisotropy": 0.7},
    "brushed plastic": {"roughness": 0.4, "anisotropy": 0.5, "anisotropy_angle": 60.0},
    "varnish": {"clearcoat": 1.0, "roughness": 0.6},
    "satin varnish": {"clearcoat": 0.7, "clearcoat_roughness": 0.4, "metallic": 0.5},
    "velvet": {"sheen_color": WHITE, "sheen_roughness": 0.4, "specular": 0.0},
    "every layer": {
        **{"clearcoat": 0.5, "clearcoat_roughness": 0.5, "sheen_color": (0.6,) * 3},
        **{"metallic": 0.3, "transmission": 0.5, "thin": True, "roughness": 0.6, "anisotropy": 0.4},
    },
}


@pytest.mark.parametrize("degrees", [5, 50, 80])
@pytest.mark.parametrize("name", [n for n in MATERIALS if n not in ("mirror", "thin glass")])
def test_samples_follow_their_density(name, degrees):
    surface = bsdf(degrees, base_color=(0.7, 0.3, 0.1), **MATERIALS[name])
    sample = surface.sample(*uniforms(3, COUNT))
    drawn = sample.direction.stack()[sample.density > 0]
    assert_directions(drawn, lambda d: surface.evaluate(Vec3.of(d)).density, COUNT)


@pytest.mark.parametrize("degrees", [0, 45, 80, 150, 120])
def test_glass_follows_fresnel_and_snell(degrees):
    """Angles past 90 look from inside, and 120 is past the critical one."""
    near, far = (1, 1.5) if degrees < 90 else (1.5, 1)
    incident = math.radians(min(degrees, 180 - degrees)) + 1e-9
    sine = math.sin(incident) * near / far
    sample = bsdf(degrees, base_color=WHITE, **GLASS).sample(*uniforms(3, COUNT))
    through = sample.direction.z * towards(degrees)[2] < 0
    if sine > 1:
        assert not through.any()
        return
    low, high = incident - math.asin(sine), incident + math.asin(sine)
    reflectance = (
        (math.sin(low) / math.sin(high)) ** 2 + (math.tan(low) / math.tan(high)) ** 2
    ) / 2
    assert_counts(through.long().bincount(), torch.tensor([reflectance, 1 - reflectance]) * COUNT)
    assert sample.direction.x[through].mean() == pytest.approx(-sine, abs=1e-5)
    assert sample.specular.x[through].mean() == pytest.approx((near / far) ** 2, rel=1e-4)


@pytest.mark.parametrize("degrees", [0, 60, 87])
@pytest.mark.parametrize("name", MATERIALS)
def test_white_furnace(name, degrees):
    scene = Scene.build(
        [wall(0, Material(base_color=WHITE, **MATERIALS[name]))], environment=white_sky()
    )
    camera = Camera.look_at(towards(degrees), (0, 0, 0), fov_y=0.1)
    means = repeats(scene, camera, size=2, spp=512).mean(dim=(1, 2, 3))
    assert_mean(means, 1.0, slack=1e-5 if name == "lambert" else TABLE_ERROR, resolves=0.012)


@pytest.mark.parametrize("shape", [box, lambda material: [ball(material, smooth=True)]])
def test_solid_glass_vanishes_in_a_furnace(shape):
    scene = Scene.build(shape(Material(base_color=WHITE, **GLASS)), environment=white_sky())
    camera = Camera.look_at((1.5, 2, 4), (0, 0, 0), fov_y=15)
    # What a finite number of bounces leaves inside: 0.9**64 even at a glance.
    assert_mean(repeats(scene, camera, bounces=64, spp=32).mean(dim=(1, 2, 3)), 1.0, slack=2e-3)


@pytest.mark.parametrize("roughness", [0.3, 0.55, 1.0])
@pytest.mark.parametrize("degrees", [0, 40, 75, 85])
def test_the_albedo_table(roughness, degrees):
    """The albedo guide is what the BSDF integrates to, here by quadrature over the light."""
    surface = bsdf(degrees, base_color=(1.0, 0.5, 0.1), metallic=0.6, roughness=roughness)
    polar = (torch.arange(700) + 0.5) / 700 * math.pi / 2
    turns = (torch.arange(700) + 0.5) / 700
    polar, turns = torch.meshgrid(polar, turns, indexing="ij")
    around = math.pi * (
        1 - turns**2
    )  # crowded where the highlight is; the other half is its mirror
    light = Vec3(
        *(
            part.flatten()
            for part in (polar.sin() * around.cos(), polar.sin() * around.sin(), polar.cos())
        )
    )
    area = (polar.sin() * 2 * turns).flatten()[:, None] * math.pi**2 / 700**2
    response = surface.evaluate(light)
    for value, albedo in (
        (response.diffuse, surface.albedo),
        (response.specular, surface.specular_albedo),
    ):
        torch.testing.assert_close(
            (value.stack() * area).sum(0), albedo.stack()[0], atol=TABLE_ERROR, rtol=0
        )


@pytest.mark.parametrize("degrees", [10, 35, 70])
def test_a_highlight_has_gltfs_value(degrees):
    """A dark metal loses next to nothing to compensate, so the textbook formula holds."""
    alpha, head_on, light, view = 0.3**2, 0.05, towards(-degrees), towards(30)
    half = (light + view) / (light + view).norm()
    facets = alpha**2 / (math.pi * (half[2] ** 2 * (alpha**2 - 1) + 1) ** 2)
    hidden = sum(((1 + alpha**2 * (1 / w[2] ** 2 - 1)).sqrt() - 1) / 2 for w in (light, view))
    fresnel = head_on + (1 - head_on) * (1 - view @ half) ** 5
    metal = Material(base_color=(head_on,) * 3, metallic=1.0, roughness=0.3)
    scene = Scene.build([wall(0, metal)], lights=[SunLight(direction=-light)])
    color = render(scene, Camera.look_at(view, (0, 0, 0)), size=1, jitter=(0, 0)).color
    assert torch.isclose(color.mean(), facets * fresnel / (1 + hidden) / (4 * view[2]), rtol=1e-3)


def test_both_sides_reflect_but_only_the_front_glows():
    back = Camera.look_at((0, 0, -3), (0, 0, 0))
    assert render(Scene.build([wall(0, lamp())]), front_camera()).color.min() == 1
    assert render(Scene.build([wall(0, lamp())]), back).color.max() == 0
    assert render(Scene.build([wall(0, lamp(double_sided=True))]), back).color.min() == 1
    lit = Scene.build([wall(0, lambert(0.5))], lights=[SunLight(direction=(0, 0, 1))])
    torch.testing.assert_close(render(lit, back).color, torch.full((1, 3, 8, 8), 0.5 / math.pi))

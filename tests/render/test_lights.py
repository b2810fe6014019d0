"""Each kind of light: its samples, and what it gives against closed forms."""

import math

import pytest
import torch

from stillray.render import Camera, Material, PathTracer, PointLight, Scene, SpotLight, SunLight
from support import (
    assert_directions,
    assert_mean,
    ball,
    box,
    ceiling_lamp,
    floor,
    lambert,
    lamp,
    prepared,
    quad,
    render,
    repeats,
    shoot,
    uniforms,
    wall,
)

COUNT = 1 << 16
ABOVE_ORIGIN = Camera.look_at((0, 0.01, 0), (0, 0, 0), up=(0, 0, -1), fov_y=0.1)


def blotchy_sky():
    sky = uniforms(3, 8 * 16).view(3, 8, 16) ** 3
    sky[:, 2, 15] = 20
    return sky


def irradiance(scene, **options):
    """Independent estimates at the origin of a white floor."""
    return repeats(scene, ABOVE_ORIGIN, size=1, **options).mean(dim=(1, 2, 3)) * math.pi


SOURCES = {
    "emitters": lambda: {
        "meshes": [ceiling_lamp(1, 1, 0.8), quad((-2, 1, 0), (0, 0, -1), (0, 0.9, 0), lamp(3))]
    },
    "sky": lambda: {"environment": blotchy_sky(), "environment_rotation": 70},
    "sphere": lambda: {"lights": [PointLight(position=(1, 2, 1), radius=1.5)]},
    "sun": lambda: {"lights": [SunLight(direction=(1, -2, 0.5), angle=70)]},
}


@pytest.mark.parametrize("name", SOURCES)
def test_samples_follow_their_density(name):
    parts = SOURCES[name]()
    world = prepared(Scene.build([floor(size=1e-5), *parts.pop("meshes", [])], **parts))
    (source,) = world.lights.sources
    _, surface = shoot(world, (0, 0.1, 0), torch.tensor([[0.0, -1, 0]]))
    sample = source.sample(surface, *uniforms(3, COUNT))

    def arriving(directions):
        rays, hit = shoot(world, (0, 1e-3, 0), directions)
        return source.arriving(rays, hit, torch.zeros(len(directions)))

    def density(directions):
        arrival = arriving(directions)
        return arrival.density * (arrival.radiance.largest() > 0)

    assert_directions(sample.direction.stack(), density, COUNT)
    radiance = arriving(sample.direction.stack()).radiance.x
    torch.testing.assert_close(
        (sample.weight.x * sample.density).mean(), radiance.mean(), rtol=0.01, atol=0
    )


@pytest.mark.parametrize("strategy", ["mis", "light", "bsdf"])
def test_a_square_lamp_has_its_form_factor(strategy):
    side = 1 / math.sqrt(2)
    expected = 5 * 4 * side * math.atan(side)
    scene = Scene.build([floor(0, lambert(1.0)), ceiling_lamp(1, 5, 1)])
    assert_mean(
        irradiance(scene, spp=4096, tracer={"strategy": strategy}), expected, resolves=0.005
    )


@pytest.mark.parametrize(
    ("radius", "strategy"), [(0, "bsdf"), (0, "mis"), (1e-4, "mis"), (1, "mis"), (1, "bsdf")]
)
def test_a_point_light_falls_with_the_square_whatever_its_size(radius, strategy):
    light = PointLight(position=(1, 2, 0), intensity=(3, 3, 3), radius=radius)
    scene = Scene.build([floor(0, lambert(1.0))], lights=[light])
    assert_mean(
        irradiance(scene, spp=2048, tracer={"strategy": strategy}), 3 / 5 * 2 / math.sqrt(5)
    )


@pytest.mark.parametrize("angle", [0, 0.53, 40])
def test_a_sun_gives_its_irradiance(angle):
    sun = SunLight(direction=(3, -4, 0), irradiance=(2, 2, 2), angle=angle)
    assert_mean(irradiance(Scene.build([floor(0, lambert(1.0))], lights=[sun]), spp=256), 2 * 0.8)


@pytest.mark.parametrize("degrees", [0, 19, 30, 41])
def test_a_spot_has_gltfs_falloff(degrees):
    off, cos = math.radians(degrees), lambda d: math.cos(math.radians(d))
    spot = SpotLight(
        position=(0, 1, 0),
        direction=(math.sin(off), -math.cos(off), 0),
        inner_angle=20,
        outer_angle=40,
    )
    ramp = min(max((cos(degrees) - cos(40)) / (cos(20) - cos(40)), 0), 1)
    scene = Scene.build([floor(0, lambert(1.0))], lights=[spot])
    assert irradiance(scene).mean() == pytest.approx(ramp**2, abs=1e-4)


def test_all_kinds_together_add_up():
    lights = [PointLight(position=(0, 1, 1), radius=0.3), SunLight(direction=(1, -1, 0), angle=10)]
    ground, panel, sky = floor(0, lambert(1.0)), ceiling_lamp(), blotchy_sky()
    shade = quad((0, 2, 0), (0.5, 0, 0), (0, 0, 0.5), lambert(0.0))
    parts = [Scene.build([ground, panel]), Scene.build([ground, shade], environment=sky)]
    parts += [Scene.build([ground, shade], lights=[light]) for light in lights]
    whole = Scene.build([ground, panel], lights=lights, environment=sky)
    apart = sum(irradiance(part, spp=8192, seed=k) for k, part in enumerate(parts, 1))
    assert_mean(irradiance(whole, spp=16384), apart, resolves=0.01)


@pytest.mark.parametrize("height", [0.25, 1.0])
def test_a_shadow_softens_with_its_casters_height(height):
    roof = quad((-5, height, 0), (5, 0, 0), (0, 0, 5), lambert(0.0))
    scene = Scene.build([floor(0, lambert(1.0)), roof], lights=[SunLight(angle=10)])
    camera = Camera.look_at(
        (0, 0.1, 0), (0, 0, 0), up=(0, 0, -1), fov_y=math.degrees(2 * math.atan(0.01))
    )
    row = PathTracer(1, compile=False)(scene, camera, width=100, height=1, spp=1024).color[0, 0, 0]
    x = ((torch.arange(100) - 49.5) * 0.002 / (height * math.tan(math.radians(5)))).clamp(-1, 1)
    uncovered = (
        1 - (x.acos() - x * (1 - x * x).sqrt()) / math.pi
    )  # of a disc, behind a straight edge
    torch.testing.assert_close(row * math.pi, uncovered, atol=5 * 0.5 / math.sqrt(1024), rtol=0)


def test_a_mirror_shows_a_light_with_a_size():
    light = PointLight(position=(0, 0, 4), radius=0.5)
    mirror = Material(base_color=(1, 1, 1), metallic=1.0, roughness=0.0)
    camera = Camera.look_at((0, 0, 2), (0, 0, 0), fov_y=1)
    color = render(Scene.build([wall(0, mirror)], lights=[light]), camera).color
    torch.testing.assert_close(
        color, torch.full_like(color, 1 / (math.pi * 0.25)), rtol=1e-4, atol=0
    )


def test_the_sky_is_mapped_and_turned_as_documented():
    sky = torch.zeros(3, 9, 8)
    sky[0, :, 1:3], sky[1, :2] = 1, 1  # red towards +X, green above
    scene = Scene.build([], environment=sky)

    def seen(*direction):
        camera = Camera.look_at((0, 0, 0), direction, up=(1, 1, 1))
        return render(scene, camera, size=1, jitter=(0, 0)).color.flatten().round().tolist()

    assert (seen(1, 0, 0), seen(-1, 0, 0), seen(-0.1, 1, 0)) == ([1, 0, 0], [0, 0, 0], [0, 1, 0])
    scene.environment_rotation = 90
    assert (seen(1, 0, 0), seen(0, 0, -1)) == ([0, 0, 0], [1, 0, 0])


def test_light_samples_bsdf_samples_and_mis_converge_to_one_picture(device):
    walls = box(Material(base_color=(0.7, 0.5, 0.3), roughness=0.6), inward=True)
    metal = ball(Material(metallic=1.0, roughness=0.5), 0.4, (0.2, -0.6, -0.2), rings=6)
    striped = lamp(4, textures={"emission": "stripes"})
    panel = quad((0, 0.95, 0), (0.7, 0, 0), (0, 0, 0.7), striped)
    textures = {"stripes": torch.tensor([[[1.0, 0.1]], [[1, 1]], [[0.2, 1]]])}
    scene = Scene.build([*walls, metal, panel], textures=textures, device=device)
    camera = Camera.look_at((0, -0.2, 0.95), (0, -0.7, 0), fov_y=60)
    mis, light, bsdf = (
        repeats(
            scene, camera, bounces=2, size=3, spp=3072, seed=seed, tracer={"strategy": strategy}
        )
        for seed, strategy in enumerate(["mis", "light", "bsdf"])
    )
    for other in (light, bsdf):
        assert_mean(other, mis, resolves=0.12)
        assert_mean(other.mean(dim=(1, 2, 3)), mis.mean(dim=(1, 2, 3)), resolves=0.03)
    assert bsdf.var(dim=0).mean() > 1.5 * mis.var(dim=0).mean()


@pytest.mark.parametrize("strategy", ["mis", "light", "bsdf"])
def test_a_lamps_holes_give_no_light(strategy):
    holed = quad((0, 1, 0), (1, 0, 0), (0, 0, 1), lamp(5, textures={"alpha": "half"}))
    scene = Scene.build(
        [floor(0, lambert(1.0)), holed], textures={"half": torch.tensor([[[0.0, 1]]])}
    )
    side = 1 / math.sqrt(2)
    assert_mean(
        irradiance(scene, spp=4096, tracer={"strategy": strategy}), 5 * 2 * side * math.atan(side)
    )

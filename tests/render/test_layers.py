"""Anisotropy, rough glass, measured metal, clearcoat, sheen and absorption."""

import cmath
import math

import pytest
import torch

from stillray.experiments.bench.mitsuba_scene import start_mitsuba
from stillray.render import Camera, Material, PointLight, Scene, SunLight
from stillray.render.shading.bsdf.stack import bsdf_at
from stillray.render.vector import Vec3
from support import (
    assert_directions,
    assert_mean,
    box,
    bsdf,
    front_camera,
    lambert,
    lamp,
    prepared,
    render,
    repeats,
    shoot,
    towards,
    uniforms,
    wall,
    white_sky,
)

COUNT = 1 << 17
WHITE = (1.0, 1.0, 1.0)
GLASS_TABLE_ERROR = 3e-3
CLEAR = {"base_color": WHITE, "transmission": 1.0, "roughness": 0.0}
METAL = {"base_color": WHITE, "metallic": 1.0}
GOLD = {"metal_eta": (0.14, 0.37, 1.44), "metal_k": (3.98, 2.39, 1.6)}


def fresnel(degrees, index):
    """By complex amplitudes, which serves metals too."""
    cosine, sine = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    bent = cmath.sqrt(1 - (sine / index) ** 2)
    pairs = (cosine, index * bent), (index * cosine, bent)
    return sum(abs((a - b) / (a + b)) ** 2 for a, b in pairs) / 2


def rough(kind, **more):
    return {"type": f"rough{kind}", "distribution": "ggx", **more}


def rgb(values):
    return {"type": "rgb", "value": list(values)}


WIDE = 0.16 + 0.84 * 0.6**2  # glTF's alpha along the grain
PEERS = {
    "along": ({**METAL, "anisotropy": 0.6}, rough("conductor", alpha_u=WIDE, alpha_v=0.16)),
    "across": (
        {**METAL, "anisotropy": 0.6, "anisotropy_angle": 90.0},
        rough("conductor", alpha_u=0.16, alpha_v=WIDE),
    ),
    "gold": (
        {**METAL, **GOLD},
        rough("conductor", alpha=0.16, eta=rgb(GOLD["metal_eta"]), k=rgb(GOLD["metal_k"])),
    ),
    "glass": (CLEAR, rough("dielectric", alpha=0.16, int_ior=1.5, ext_ior=1.0)),
}


@pytest.mark.parametrize(
    ("name", "degrees"), [*((name, 50) for name in PEERS), ("glass", 160), ("glass", 130)]
)
def test_rough_lobes_have_mitsubas_values(name, degrees):
    """Its masking is the product of two terms, and ours is correlated, which is undone here."""
    pytest.importorskip("mitsuba")
    mi, (material, plugin) = start_mitsuba("scalar_rgb"), PEERS[name]
    peer, hit, view = mi.load_dict(plugin), mi.SurfaceInteraction3f(), towards(degrees)
    hit.wi = mi.Vector3f(view.tolist())
    surface = bsdf(degrees, compensated=False, **material | {"roughness": 0.4})
    sample = surface.sample(*uniforms(3, 300))
    lights = sample.direction.stack()[sample.valid]
    theirs = [list(peer.eval(mi.BSDFContext(), hit, mi.Vector3f(w))) for w in lights.tolist()]
    alphas = torch.tensor([plugin.get(f"alpha_{axis}", 0.16) for axis in "uv"])
    first, second = (
        ((1 + (w[..., :2] * alphas).square().sum(-1) / w[..., 2] ** 2).sqrt() - 1) / 2
        for w in (view, lights)
    )
    correlated = (1 + first) * (1 + second) / (1 + first + second)
    ours = surface.evaluate(Vec3.of(lights)).specular.stack()
    assert len(lights) > 200
    torch.testing.assert_close(ours, torch.tensor(theirs) * correlated[:, None], rtol=2e-3, atol=0)


@pytest.mark.parametrize("degrees", [10, 70, 165, 125])
def test_rough_glass_samples_follow_their_density(degrees):
    surface = bsdf(degrees, **CLEAR | {"roughness": 0.65})
    sample = surface.sample(*uniforms(3, COUNT))
    drawn = sample.direction.stack()[sample.valid]
    assert_directions(drawn, lambda d: surface.evaluate(Vec3.of(d)).density, COUNT)


@pytest.mark.parametrize("degrees", [10, 70, 165, 125])
@pytest.mark.parametrize(("roughness", "ior"), [(0.3, 1.5), (0.7, 1.33), (1.0, 2.4)])
def test_rough_glass_loses_no_light(degrees, roughness, ior):
    sample = bsdf(degrees, **CLEAR | {"roughness": roughness, "ior": ior}).sample(
        *uniforms(3, 4 * COUNT)
    )
    passed = sample.direction.z * towards(degrees)[2] < 0
    power = sample.specular.x * torch.where(passed, ior ** (2 if degrees < 90 else -2), 1.0)
    assert_mean(power.view(64, -1).mean(dim=1).double(), 1.0, GLASS_TABLE_ERROR, resolves=0.01)


def leaning_glass(degrees, roughness):
    """Its shading normal is 50 degrees off the true one."""
    material = Material(**CLEAR | {"roughness": roughness}, textures={"normal": "map"})
    scene = Scene.build([wall(0, material)], textures={"map": towards(50)[:, None, None] / 2 + 0.5})
    world, view = prepared(scene), towards(degrees)
    rays, surface = shoot(world, view, -view[None])
    texels = world.read_textures(surface, surface.front)
    return bsdf_at(world.materials, surface, texels, -rays.direction)


@pytest.mark.parametrize("degrees", [-20, 60, 175, 200])
@pytest.mark.parametrize("roughness", [0.0, 0.6])
def test_glass_under_a_steep_normal_map_neither_makes_nor_loses_light(degrees, roughness):
    surface = leaning_glass(degrees, roughness)
    sample = surface.sample(*uniforms(3, 2 * COUNT))
    passed = sample.direction.z * towards(degrees)[2] < 0
    power = sample.specular.x * torch.where(passed, 1.5 ** (2 if degrees < 90 else -2), 1.0)
    assert_mean(power.view(64, -1).mean(dim=1).double(), 1.0, GLASS_TABLE_ERROR, resolves=0.01)
    if roughness and degrees > 0:  # at a glance, refraction is too narrow for the test's grid
        drawn = sample.direction.stack()[sample.valid]
        assert_directions(drawn, lambda d: surface.evaluate(Vec3.of(d)).density, 2 * COUNT)


@pytest.mark.parametrize("tint", [0.0, 4.0])
def test_glass_passes_what_its_specular_color_does_not_reflect(tint):
    sample = bsdf(0, **CLEAR, specular_color=(tint,) * 3).sample(*uniforms(3, COUNT))
    passed = sample.direction.z < 0
    assert (~passed).float().mean() == pytest.approx(0.04 * tint, abs=4.5 * (0.16 / COUNT) ** 0.5)
    assert sample.specular.x[passed].mean() == pytest.approx(1 / 1.5**2, rel=1e-4)


def test_without_compensation_a_rough_metal_is_as_dark_as_one_reflection_makes_it():
    """At a roughness of 1, seen head-on, the integral is 1 - ln 2."""
    scene = Scene.build([wall(0, Material(**METAL))], environment=white_sky())
    options = {"size": 2, "spp": 512, "tracer": {"energy_compensation": False}}
    means = repeats(scene, front_camera(fov_y=0.1), **options).mean(dim=(1, 2, 3))
    assert_mean(means, 1 - math.log(2))


def seen(material, degrees, **scene):
    camera = Camera.look_at(towards(degrees), (0, 0, 0))
    return render(Scene.build([wall(0, material)], **scene), camera, size=1, jitter=(0, 0))


@pytest.mark.parametrize("degrees", [0, 60, 85])
def test_a_measured_metal_follows_fresnel(degrees):
    gold = Material(**METAL, **GOLD, roughness=0.0)
    expected = [fresnel(degrees, complex(*pair)) for pair in zip(*GOLD.values())]
    color = seen(gold, degrees, environment=white_sky()).color
    assert color.flatten().tolist() == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("degrees", [0, 70])
def test_a_clearcoat_takes_its_reflection_from_what_lies_under_it(degrees):
    coat = 0.6 * (0.04 + 0.96 * (1 - math.cos(math.radians(degrees))) ** 5)
    frame = seen(lambert(0.5, clearcoat=0.6), degrees, lights=[SunLight(direction=(0, 1, -1))])
    assert frame.specular_albedo.mean() == pytest.approx(coat, rel=1e-4)
    assert frame.color.mean() == pytest.approx((1 - coat) * 0.5 / math.pi * 0.5**0.5, rel=1e-4)


def test_a_clearcoat_has_its_own_normal():
    """The sun's highlight is where the coat's map puts it, and the base's guide stays flat."""
    tilt = towards(20)
    textures = {"map": tilt[:, None, None] / 2 + 0.5}
    coated = lambert(0.0, clearcoat=1.0, clearcoat_roughness=0.3)
    coated.textures = {"clearcoat_normal": "map"}
    frame = seen(coated, 20, textures=textures, lights=[SunLight(direction=-tilt)])
    assert frame.color.mean() == pytest.approx(0.04 / (4 * math.pi * 0.3**4), rel=2e-3)
    assert frame.normal.flatten().tolist() == pytest.approx([0, 0, 1])


def test_specular_color_tints_the_reflection_head_on_alone():
    tinted = Material(base_color=(0, 0, 0), roughness=0.0, specular_color=(2.0, 1.0, 0.1))
    assert seen(tinted, 0).specular_albedo.flatten().tolist() == pytest.approx([0.08, 0.04, 0.004])
    assert seen(tinted, 89.9).specular_albedo.min() > 0.9


def test_sheen_has_gltfs_value():
    """Estevez and Kulla's formulas in plain numbers, at a roughness of 0.6."""
    alpha, view, light = 0.36, math.radians(70), math.radians(40)
    fine, coarse = (
        (25.3245, 3.32435, 0.16801, -1.27393, -4.85967),
        (21.5473, 3.82987, 0.19823, -1.9776, -4.32054),
    )
    a, b, c, d, e = (y + (x - y) * (1 - alpha) ** 2 for x, y in zip(fine, coarse))

    def curve(x):
        return a / (1 + b * x**c) + d * x + e

    hidden = math.exp(curve(math.cos(view))) + math.exp(2 * curve(0.5) - curve(1 - math.cos(light)))
    fibres = (2 + 1 / alpha) * math.sin((view + light) / 2) ** (1 / alpha) / (2 * math.pi)
    velvet = lambert(0.0, sheen_color=(0.5,) * 3, sheen_roughness=0.6)
    color = seen(velvet, 70, lights=[SunLight(direction=-towards(40))]).color
    assert color.mean() == pytest.approx(0.5 * fibres / (4 * math.cos(view) * (1 + hidden)), 1e-3)


def test_the_grain_turns_from_u_towards_the_images_top_and_a_texture_turns_it_alike():
    def highlight(x, y, **more):
        metal = Material(**METAL, roughness=0.3, anisotropy=0.8, **more)
        textures = {"grain": torch.tensor([0.5 + 0.3, 0.5 + 0.4, 1.0])[:, None, None]}
        sun = SunLight(direction=(-x, -y, -1))
        return seen(metal, 0, textures=textures, lights=[sun]).color.mean().item()

    turned = {"anisotropy_angle": math.degrees(math.atan2(0.4, 0.3))}
    assert highlight(0.6, 0.8, **turned) == pytest.approx(highlight(1, 0), rel=1e-3)
    assert highlight(0.6, 0.8, **turned) > 20 * highlight(0.8, -0.6, **turned)
    mapped = highlight(0.6, 0.8, textures={"anisotropy": "grain"})
    assert mapped == pytest.approx(highlight(1, 0), rel=1e-3)


ABSORPTION = torch.tensor([0.2, 1.0, 3.0])


def slab(ior):
    """Half a metre thick."""
    return box(Material(**CLEAR, ior=ior, absorption=ABSORPTION), (5.0, 5.0, 0.25))


def test_a_slab_absorbs_on_every_pass_through_it(device):
    scene = Scene.build([*slab(1.5), wall(-1, lamp())], device=device)
    once, share = (-ABSORPTION * 0.5).exp(), fresnel(0, 1.5)
    expected = (1 - share) ** 2 * once / (1 - (share * once) ** 2)
    colors = repeats(scene, front_camera(fov_y=0.1), bounces=8, size=4, spp=256)
    assert_mean(colors.mean(dim=(2, 3)), expected, slack=2e-5, resolves=0.005)


@pytest.mark.parametrize(("z", "metres"), [(3, 0.5), (0.1, 0.35)])
def test_the_guides_are_dimmed_too_and_a_camera_may_start_inside(z, metres):
    scene = Scene.build([*slab(1.0), wall(-1, lambert(1.0))])
    albedo = render(scene, front_camera(z, 0.1), size=1).albedo
    torch.testing.assert_close(albedo.flatten(), (-ABSORPTION * metres).exp(), rtol=1e-3, atol=0)


def test_light_is_absorbed_on_its_way_to_and_from_a_surface_inside():
    bulb = PointLight(position=(0, 0, 0.2), intensity=(1, 1, 1))
    scene = Scene.build([*slab(1.0), wall(-0.1, lambert(1.0))], lights=[bulb])
    color = render(scene, front_camera(fov_y=0.01), bounces=2, size=1).color
    expected = (-ABSORPTION * (0.35 + 0.3)).exp() / math.pi / 0.3**2
    torch.testing.assert_close(color.flatten(), expected, rtol=1e-3, atol=0)


def test_a_thin_sheet_absorbs_nothing():
    sheet = wall(0, Material(**CLEAR, ior=1.0, thin=True, absorption=ABSORPTION))
    assert render(Scene.build([sheet, wall(-1, lamp())]), front_camera()).color.min() > 0.999

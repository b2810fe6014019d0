"""Wet ground: its darkening, film and puddles, and what stays dry."""

import math
from itertools import pairwise

import pytest
import torch

from stillray.render import Camera, Material, PathTracer, Scene, SunLight
from stillray.render.shading.wetness import hollows
from support import assert_mean, floor, lambert, quad, render, repeats, uniforms, white_sky

ABOVE = Camera.from_matrix(
    Camera.look_at((0, 1, 0), (0, 0, 0), up=(0, 0, -1)).to_world[0], ortho_height=16
)


def street(wetness, material=None, more=(), ground=None, **parts):
    scene = Scene.build([ground or floor(0, material or lambert()), *more], **parts)
    scene.wetness = wetness
    return scene


def from_above(scene, size=24, bounces=0, **call):
    return render(scene, ABOVE, bounces, size, jitter=(0, 0), **call)


def tilted(degrees, material=None):
    cosine, sine = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    return quad((0, -20, 0), (20 * cosine, 20 * sine, 0), (0, 0, -20), material)


def test_a_film_darkens_and_smooths_by_its_formula():
    """At wetness 0.5 the film is 0.75, and a slope of 25 degrees holds no puddle."""
    frame = from_above(street(0.5, ground=tilted(25)), size=4)
    wet = Material(
        base_color=(0.5 * (1 - 0.55 * 0.5),) * 3,
        roughness=1 - 0.8 * 0.75,
        specular=0.75,
        ior=1.5 - 0.17 * 0.75,
    )
    expected = from_above(street(0.0, ground=tilted(25, wet)), size=4)
    for name in ("albedo", "specular_albedo", "roughness", "normal"):
        torch.testing.assert_close(getattr(frame, name), getattr(expected, name))


def test_puddles_grow_with_the_wetness_and_keep_their_places():
    puddles = [from_above(street(w), size=64).roughness == 0 for w in (0.0, 0.3, 0.6, 1.0)]
    areas = [float(one.float().mean()) for one in puddles]
    assert areas[0] == 0 < areas[1] < areas[2] < areas[3]
    assert 0.35 < areas[3] < 0.6
    assert all(later[sooner].all() for sooner, later in pairwise(puddles))


def test_a_puddle_is_whole_4_hundredths_below_the_water():
    frame = from_above(street(0.6), size=48)
    depth = 0.53 * 0.6 * 1.4 - hollows(frame.position[0, 0], frame.position[0, 2])
    assert (frame.roughness[0, 0][depth > 0.0401] == 0).all()
    assert frame.roughness[0, 0][depth < 0].unique().tolist() == pytest.approx([1 - 0.8 * 0.84])


def test_the_hollows_are_continuous_on_both_sides_of_the_origin():
    x = torch.linspace(-5, 5, 10001)
    heights = hollows(x, x * 0.3 - 1)
    assert 0 <= heights.min() < 0.4 < 0.6 < heights.max() <= 1
    assert heights.diff().abs().max() < 0.003


@pytest.mark.parametrize("more", [{}, {"metallic": 1.0}, {"anisotropy": 0.9, "clearcoat": 1.0}])
def test_puddles_are_level_and_smooth_whatever_the_material(more):
    slots = dict.fromkeys(["base_color", "normal"], "noise")
    ground = floor(0, Material(brightness_bump=0.3, textures=slots, **more))
    ground.normals = torch.tensor([0.3, 1.0, 0.0]).expand(4, 3)
    textures = {"noise": uniforms(3, 1024).view(3, 32, 32)}
    frame = from_above(street(1.0, ground=ground, textures=textures))
    puddle, upwards = hollows(*frame.position[0, ::2]) < 0.489, frame.normal[0, 1]
    assert puddle.any()
    assert (frame.roughness[0, 0][puddle] == 0).all()
    assert (upwards[puddle] > 1 - 1e-6).all()
    assert upwards[~puddle].mean() < 0.95


def test_a_puddle_on_lambertian_ground_mirrors_as_water_does():
    scene = street(1.0, lambert(0.0), environment=white_sky())
    puddle = from_above(scene, size=8).roughness[0, 0] == 0
    colors = repeats(scene, ABOVE, size=8, spp=128, jitter=(0, 0))[:, 0, puddle].mean(dim=1)
    assert_mean(colors, (0.33 / 2.33) ** 2)


@pytest.mark.parametrize(
    ("roof", "dry"),
    [
        (lambert(), True),
        (Material(transmission=1.0, roughness=0.0, thin=True, passes_light=True), True),
        (lambert(additive=True, emission=(1, 1, 1)), False),
        (lambert(alpha=0.0), False),
    ],
)
def test_ground_under_a_roof_stays_dry(roof, dry):
    half_a_roof = quad((-10, 3, 0), (10, 0, 0), (0, 0, -20), roof)
    frame = from_above(street(1.0, more=[half_a_roof]), size=8)
    assert (frame.albedo[..., 4:] < 0.23).all()
    assert ((frame.albedo[..., :4] == 0.5) == dry).all()
    assert ((frame.roughness[..., :4] == 1) == dry).all()


@pytest.mark.parametrize(
    "ground",
    [
        tilted(65),
        floor(0, lambert(emission=(0.1, 0, 0))),
        floor(0, Material(transmission=0.5, roughness=0.6)),
        floor(0, Material(metallic=1.0, roughness=0.0)),
    ],
)
def test_walls_lamps_glass_and_mirrors_stay_dry(ground):
    wet, dry = (from_above(street(w, ground=ground), size=4) for w in (1.0, 0.0))
    for name in ("albedo", "specular_albedo", "roughness", "emission"):
        assert torch.equal(getattr(wet, name), getattr(dry, name))


def test_the_underside_of_the_ground_stays_dry():
    below = Camera.look_at((0, -1, 0), (0, 0, 0), up=(0, 0, 1))
    assert (render(street(1.0), below, 0, 4).albedo == 0.5).all()


def test_wet_ground_is_darker_in_a_bounce_too():
    def ceiling(wetness):
        """Lit by the ground alone, and too small to keep much of it dry."""
        patch = quad((0, 2, 0), (0.05, 0, 0), (0, 0, 0.05))
        scene = street(wetness, more=[patch], lights=[SunLight()])
        camera = Camera.look_at((0, 1, 0), (0, 2, 0), up=(0, 0, 1), fov_y=2)
        return render(scene, camera, 2, 8, spp=4).color.mean()

    assert 0.35 < ceiling(1.0) / ceiling(0.0) < 0.6


def test_the_layers_add_up_and_no_wavefront_or_crop_changes_the_picture():
    scene = street(0.8, environment=white_sky(), lights=[SunLight()])
    camera, call = Camera.look_at((0, 2, 6), (0, 0, 0)), {"width": 12, "height": 12, "spp": 2}
    frame = PathTracer(2, compile=False)(scene, camera, **call)
    parts = frame.emission + frame.albedo * frame.diffuse + frame.specular_albedo * frame.specular
    torch.testing.assert_close(frame.color, parts)
    part = PathTracer(2, compile=False, wavefront=17)(scene, camera, crop=(2, 5, 6, 6), **call)
    torch.testing.assert_close(part.color, frame.color[..., 5:11, 2:8])


@pytest.mark.parametrize("wetness", [0.0, 0.6])
@pytest.mark.parametrize("buffer", ["color", "albedo", "specular_albedo"])
def test_the_gradient_of_wetness_matches_finite_differences(wetness, buffer):
    """A sun of no size is found by light samples alone, so the picture has no noise."""

    def total(amount):
        scene = street(amount, Material(roughness=0.8), lights=[SunLight(direction=(1, -2, 0))])
        return getattr(from_above(scene, bounces=1), buffer).double().mean()

    amount = torch.tensor(wetness, requires_grad=True)
    (gradient,) = torch.autograd.grad(total(amount), amount)
    low, high = max(wetness - 5e-4, 0), wetness + 5e-4
    assert float(gradient) == pytest.approx(float(total(high) - total(low)) / (high - low), 0.03)


def test_the_gradient_of_wetness_under_a_sky_matches_finite_differences():
    def level(amount, seed):
        scene = street(amount, lambert(0.8), environment=white_sky())
        return render(scene, ABOVE, 1, 32, spp=4, seed=seed).color.double().mean()

    amount = torch.tensor(0.6, requires_grad=True)
    gradients = [torch.autograd.grad(level(amount, seed), amount)[0] for seed in range(10)]
    differences = [(level(0.62, seed) - level(0.58, seed)) / 0.04 for seed in range(10)]
    assert_mean(torch.stack(gradients).double(), torch.stack(differences), resolves=0.15)


@pytest.mark.parametrize("wetness", [0.0, 1.0])
def test_gradients_are_finite_on_wet_ground(wetness):
    material = lambert(brightness_bump=0.05, textures=dict.fromkeys(["base_color", "detail"], "a"))
    textures = {"a": (uniforms(3, 16).view(3, 4, 4) * 1.5 - 0.5).clamp(min=0)}
    scene = street(torch.tensor(wetness), material, textures=textures, environment=white_sky())
    wanted = [scene.wetness, scene.vertices, scene.textures["a"], scene.materials.base_color]
    wanted = [tensor.requires_grad_() for tensor in wanted]
    frame = render(scene, Camera.look_at((0, 1, 4), (0, 0, 0)), 2)
    gradients = torch.autograd.grad(frame.color.sum() + frame.normal.sum(), wanted)
    assert all(gradient.isfinite().all() and gradient.any() for gradient in gradients)

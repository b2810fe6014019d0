"""Bump from a texture's brightness, and detail textures."""

import math

import pytest
import torch
from torch.nn.functional import normalize

from stillray.render import Material, Scene, SunLight, TextureMapping
from stillray.render.scene.textures import Encoded
from support import front_camera, lambert, render, uniforms, wall

SUN = [SunLight(direction=(0.6, -0.3, -1))]


def guides(scene, distance=1.0, fov_y=90.0, size=8, bounces=0):
    return render(scene, front_camera(distance, fov_y), bounces, size, jitter=(0, 0))


def bumped(texture, height=0.1, **more):
    """A wall 2 m across."""
    fields = {"textures": {"base_color": "picture"}, "brightness_bump": height} | more
    textures = {"picture": texture, "flat": torch.zeros(1, 2, 2)}
    return Scene.build([wall(0, Material(**fields), 1)], textures=textures, lights=SUN)


def slope_along(change, function, step):
    """The gradient of a scalar function of a tensor along `change`, and its central difference."""
    amount = torch.zeros((), requires_grad=True)
    (gradient,) = torch.autograd.grad(function(change * amount), amount)
    return float(gradient), float(function(change * step) - function(change * -step)) / (2 * step)


@pytest.mark.parametrize(("channel", "weight"), [(0, 0.2126), (1, 0.7152), (2, 0.0722)])
def test_the_height_is_the_luminance_times_brightness_bump(channel, weight):
    ramp = torch.zeros(3, 8, 8)
    ramp[channel] = (torch.arange(8) + 0.5) / 8  # rises by 1 in 2 m
    normal = guides(bumped(ramp, 0.8)).normal[0, :, 4, 4]
    expected = normalize(torch.tensor([-0.8 * weight / 2, 0, 1]), dim=0)
    torch.testing.assert_close(normal, expected, atol=1e-5, rtol=0)


def test_an_8_bit_picture_gives_the_bump_of_its_linear_values():
    picture = Encoded((uniforms(3, 64).view(3, 8, 8) * 255).byte(), srgb=True)
    normals = [guides(bumped(one)).normal for one in (picture, picture.decode())]
    assert normals[0][:, 0].abs().max() > 0.05
    torch.testing.assert_close(*normals)


def test_relief_finer_than_the_footprint_becomes_roughness():
    ridges = (torch.arange(64) * (math.tau / 4)).sin().expand(1, 64, 64) * 0.4 + 0.5
    near, far = (guides(bumped(ridges, 0.02, roughness=0.2), size=size) for size in (64, 4))
    slope = 0.02 * 0.4 / (2 / 64)  # by central differences: this, 0, minus this, 0
    assert near.normal[:, 0].max() == pytest.approx(slope / math.hypot(1, slope), rel=1e-2)
    assert far.normal[:, 0].abs().max() < 1e-4
    assert far.roughness.mean() == pytest.approx((0.2**4 + slope**2 / 2) ** 0.25, rel=1e-3)


def test_a_bump_texture_takes_the_place_of_brightness():
    scene = bumped(uniforms(3, 64).view(3, 8, 8))
    scene.materials.textures[0]["bump"] = "flat"
    assert not guides(scene).normal[:, :2].any()


def test_a_material_without_brightness_bump_stays_flat_beside_one_with_it():
    scene = bumped(uniforms(3, 64).view(3, 8, 8), 0.0)
    other = bumped(scene.textures["picture"])
    other.vertices = other.vertices - torch.tensor([0, 0, 1.0])
    assert not guides(scene.merged(other)).normal[:, :2].any()


@pytest.mark.parametrize("buffer", ["normal", "color"])
def test_the_bump_has_gradients_for_the_texture_and_its_height(buffer):
    picture, weights = uniforms(3, 64).view(3, 8, 8) * 0.6 + 0.2, uniforms(3, 64, 1).view(3, 8, 8)

    def loss(texture, height):
        frame = guides(bumped(texture, height, specular=0.0), bounces=1)
        return (getattr(frame, buffer)[0].double() * weights).sum()

    change = uniforms(3, 64, 2).view(3, 8, 8) - 0.5
    by_texture = slope_along(change, lambda by: loss(picture + by, 0.2), 0.01)
    by_height = slope_along(torch.tensor(1.0), lambda by: loss(picture, by), 0.01)  # from 0
    for gradient, difference in (by_texture, by_height):
        assert abs(difference) > 0.01
        assert gradient == pytest.approx(difference, rel=0.01)


def to_linear(displayed):
    return ((displayed + 0.055) / 1.055) ** 2.4


def grained(detail, displayed=0.4, more=(), size=0.5, **fields):
    material = lambert(to_linear(displayed), textures={"detail": "grain"}, **fields)
    return Scene.build([wall(0, material, size), *more], textures={"grain": detail}, lights=SUN)


def albedo_ahead(scene, metres):
    return guides(scene, metres, fov_y=0.01, size=1).albedo[0, :, 0, 0]


@pytest.mark.parametrize(
    ("units", "factor"),
    [
        (500, 1),
        (380, 1),
        (243.5, 1.1),
        (107, 1.2),
        (380 / 4.223, 1.2),
        (243.5 / 4.223, 1.2 * 1.1),
        (107 / 4.223, 1.2**2),
        (243.5 / 4.223**2, 1.2**2 * 1.1),
        (5, 1.2**3),
    ],
)
def test_three_layers_of_twice_the_detail_fade_in_on_the_displayed_colour(units, factor):
    albedo = albedo_ahead(grained(torch.full((1, 2, 2), 0.6)), units / 52.5)
    assert albedo.tolist() == pytest.approx([to_linear(0.4 * factor)] * 3, rel=1e-4)


def test_each_layer_is_finer_than_the_last_and_has_its_own_colour():
    ramp = torch.tensor([1.0, 0.8, 0.6])[:, None, None] * ((torch.arange(256) + 0.5) / 256)
    mapping = TextureMapping(matrix=((1, 0, 0.1), (0, 1, 0)))  # the wall's middle reads u = 0.6
    albedo = albedo_ahead(grained(ramp, mappings={"detail": mapping}), 0.1)
    places = [0.6, 0.6 * 4.223 % 1, 0.6 * 4.223**2 % 1]
    expected = [to_linear(0.4 * math.prod(2 * u * top for u in places)) for top in (1, 0.8, 0.6)]
    assert albedo.tolist() == pytest.approx(expected, rel=1e-3)


def test_the_distance_from_the_eye_counts_on_through_glass():
    pane = wall(0.05, Material(base_color=(1, 1, 1), transmission=1, roughness=0, thin=True, ior=1))
    albedo = albedo_ahead(grained(torch.full((1, 2, 2), 0.6), more=[pane]), 243.5 / 52.5)
    assert albedo.tolist() == pytest.approx([to_linear(0.4 * 1.1)] * 3, rel=1e-3)


def test_detail_ends_at_white_and_leaves_other_materials_alone():
    scene = grained(torch.ones(1, 2, 2), more=[wall(-0.1, lambert(0.3))], size=0.2)
    albedo = guides(scene, 0.4).albedo[0, 0]
    assert albedo[4, 4] == 1
    assert albedo[0, 0] == pytest.approx(0.3, rel=1e-5)


def test_a_texture_may_be_its_own_detail():
    scene = grained(torch.full((1, 2, 2), 0.6), displayed=1.0)
    scene.materials.textures[0]["base_color"] = "grain"
    assert albedo_ahead(scene, 10).tolist() == pytest.approx([0.6] * 3, rel=1e-5)


def test_detail_has_gradients_from_mid_grey_and_for_the_distance():
    def color(detail, distance=0.3):
        scene = grained(detail)
        scene.vertices = scene.vertices + torch.tensor([0, 0, -1.0]) * distance
        return guides(scene, 0.5, fov_y=20, bounces=1).color.double().sum()

    grey = torch.full((3, 4, 4), 0.5)
    by_texture = slope_along(uniforms(3, 16).view(3, 4, 4), lambda by: color(grey + by), 0.003)
    by_distance = slope_along(torch.tensor(1.0), lambda by: color(grey + 0.1, 0.3 + by), 0.01)
    for gradient, difference in (by_texture, by_distance):
        assert abs(difference) > 0.1
        assert gradient == pytest.approx(difference, rel=0.01)

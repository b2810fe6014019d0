"""The frame's buffers, against geometry worked out by hand."""

import math

import pytest
import torch
from torch.nn.functional import grid_sample

from stillray.datasets import interior
from stillray.render import Camera, Material, PathTracer, Scene
from support import (
    assert_mean,
    ball,
    box,
    ceiling_lamp,
    floor,
    front_camera,
    lambert,
    lamp,
    quad,
    render,
    translation,
    wall,
    white_sky,
)

GLASS = Material(base_color=(1, 1, 1), transmission=1.0, roughness=0.0)
CENTERS = {"jitter": (0, 0)}


def mirror(tint=1.0):
    return Material(base_color=(tint,) * 3, metallic=1.0, roughness=0.0)


def assert_all(buffer, value, atol=1e-4):
    expected = torch.tensor(value, dtype=buffer.dtype).view(1, -1, 1, 1).expand_as(buffer)
    torch.testing.assert_close(buffer.cpu(), expected, atol=atol, rtol=0)


@pytest.mark.parametrize("spp", [1, 5])
def test_color_is_the_sum_of_its_parts(spp, device):
    scene = interior().to(device)
    frame = render(scene, bounces=3, size=40, spp=spp)
    parts = frame.emission + frame.albedo * frame.diffuse + frame.specular_albedo * frame.specular
    torch.testing.assert_close(parts, frame.color)
    for albedo in (frame.albedo, frame.specular_albedo):
        assert 0 < albedo.min() <= albedo.max() <= 1
    assert frame.object_id.dtype == frame.material_id.dtype == torch.int32
    assert all(
        buffer.isfinite().all() and buffer.is_contiguous() for buffer in frame.buffers().values()
    )


def test_the_lobes_have_the_surfaces_colour_divided_out():
    scene = Scene.build(
        [wall(0, Material(base_color=(0.9, 0.3, 0.05), roughness=0.5))], environment=white_sky()
    )
    frame = render(scene, Camera.cat([front_camera()] * 16), spp=256)
    for lobe in (frame.diffuse, frame.specular):
        assert_mean(lobe.mean(dim=(2, 3)).double(), 1.0, slack=2e-3)


def test_guides_of_a_wall_and_of_the_sky():
    panel = quad((-5, 0, -1), (5, 0, 0), (0, 9, 0), Material(roughness=0.3))
    scene = Scene.build([floor(-99), panel], environment=white_sky() * 2)
    frame = PathTracer(1)(scene, front_camera(3, 90), width=16, height=8, jitter=(0.25, -0.5))
    left, right = frame.crop(0, 0, 8, 8), frame.crop(8, 0, 8, 8)
    x, y = torch.meshgrid(torch.arange(8.0) - 7.25, 4 - torch.arange(8.0), indexing="xy")
    torch.testing.assert_close(left.position[0], torch.stack([x, y, 0 * x - 1]))
    expected = {
        "depth": (4, 0),
        "first_depth": (4, 0),
        "roughness": (0.3, 1),
        "object_id": (1, -1),
        "material_id": (1, -1),
        "emission": (0, 2),
        "normal": ((0, 0, 1), 0),
        "motion": (0, 0),
    }
    for name, (on_wall, on_sky) in expected.items():
        assert_all(getattr(left, name), on_wall)
        assert_all(getattr(right, name), on_sky)


def test_hit_distances_are_each_lobes_own():
    """From the middle of a sphere, every ray goes one radius."""
    speck = floor(0, Material(roughness=0.4, metallic=0.3), 1e-2)
    scene = Scene.build([speck, ball(lambert(), 2, rings=32)])
    camera = Camera.look_at((0, 0.01, 0), (0, 0, 0), up=(0, 0, 1), fov_y=1)
    many, one = render(scene, camera, spp=64), render(scene, camera, size=32)
    assert_all(many.diffuse_distance, 2, atol=0.01)
    assert_all(many.specular_distance, 2, atol=0.01)
    assert (one.diffuse_distance * one.specular_distance).max() == 0
    assert min((d > 0).float().mean() for d in (one.diffuse_distance, one.specular_distance)) > 0.2


def test_a_mirror_shows_the_guides_of_what_it_reflects(device):
    scene = Scene.build(
        [wall(0, mirror(0.5)), wall(5, lambert(0.6, emission=(2, 2, 2), double_sided=True))],
        device=device,
    )
    frame = render(scene, front_camera(3, 10), **CENTERS)
    for name, value in {
        "depth": 8,
        "first_depth": 3,
        "albedo": 0.3,
        "emission": 1,
        "normal": (0, 0, 1),
        "object_id": 1,
    }.items():
        assert_all(getattr(frame, name), value)
    assert_all(frame.position[:, 2:], -5)
    assert_all(render(scene, front_camera(3, 10), bounces=0).color, 0)
    assert_all(render(scene, front_camera(3, 10), bounces=0).depth, 8)


def test_two_facing_mirrors_end():
    frame = render(
        Scene.build([wall(0, mirror()), wall(4, mirror())]), front_camera(3, 1), bounces=6
    )
    assert_all(frame.depth, 3 + 6 * 4, atol=1e-3)


def test_guides_follow_the_refracted_ray_in_every_sample(device):
    scene = Scene.build([*box(GLASS, (9.0, 9.0, 0.5)), wall(-2, lamp())], device=device)
    frame = render(scene, Camera.look_at((-1.5, 0, 2), (0, 0, 0.5), fov_y=0.01), bounces=2, size=32)
    inside = math.asin(math.sin(math.pi / 4) / 1.5)
    assert_all(frame.depth, 3 * math.sqrt(2) + 1 / math.cos(inside), atol=2e-3)
    assert_all(frame.object_id, 6)
    assert_all(frame.emission, (1 - 0.0502) ** 2, atol=2e-4)


def test_a_still_scene_has_no_motion_under_any_jitter():
    scene = Scene.build(
        [floor(-1), wall(-3, mirror(), 1), ball(GLASS, 0.5, smooth=True), ceiling_lamp()]
    )
    twin = Scene.build(
        [floor(-1), wall(-3, mirror(), 1), ball(GLASS, 0.5, smooth=True), ceiling_lamp()]
    )
    for jitter in (None, (0.4, -0.3)):
        frame = render(
            scene,
            front_camera(),
            size=24,
            jitter=jitter,
            previous_scene=twin,
            previous_camera=front_camera(),
        )
        assert_all(frame.motion, 0, atol=1e-5)


def test_motion_is_the_previous_place_minus_this_one():
    scene = Scene.build([wall(0, motion=lambda t: translation(t, 2 * t))])
    camera = front_camera(4, 90)  # one pixel a metre
    frame = render(scene.at(0.75), camera, previous_scene=scene.at(0.25))
    assert_all(frame.motion, (-0.5, 1))
    assert_all(frame.previous_position - frame.position, (-0.5, -1, 0))
    assert_all(
        render(
            scene, camera, previous_camera=Camera.look_at((-1, 0, 4), (-1, 0, 0), fov_y=90)
        ).motion,
        (1, 0),
    )


def test_a_reflection_moves_with_its_object_and_twice_with_its_mirror():
    camera = front_camera(1, 90)
    scene = Scene.build([wall(0, mirror()), wall(3, motion=lambda t: translation(t, 0, t))])
    frame = render(scene, camera, previous_scene=scene.at(0.5))
    assert_all(frame.previous_position - frame.position, (0.5, 0, -0.5))
    scene = Scene.build([wall(0, mirror(), motion=lambda t: translation(t, 0, t)), wall(3)])
    frame = render(scene, camera, previous_scene=scene.at(0.25))
    assert_all(frame.previous_position - frame.position, (0, 0, 0.5))


def test_the_sky_moves_with_a_turn_alone_and_stays_finite():
    scene, ahead = Scene.build([], environment=white_sky()), front_camera(0, 90)
    assert_all(render(scene, ahead, previous_camera=front_camera(50, 90)).motion, 0)
    turned = Camera.look_at((0, 0, 0), (1, 0, -4), fov_y=90)
    assert_all(render(scene, ahead, size=1, previous_camera=turned, **CENTERS).motion, (-0.125, 0))
    behind = render(
        scene, ahead, size=9, previous_camera=Camera.look_at((0, 0, 0), (0, 0, 1)), **CENTERS
    )
    assert behind.motion.isfinite().all()
    assert behind.motion.norm(dim=1).min() > 100


def test_warping_the_last_frames_positions_gives_this_frames(device):
    def spin(seconds):
        turn = torch.eye(4)
        turn[:3, :3] = (
            torch.tensor([[0, -1.0, 0.5], [1, 0, 0], [-0.5, 0, 0]]) * seconds
        ).matrix_exp()
        return turn

    scene = Scene.build([wall(0, motion=spin)], device=device)
    before, now = front_camera(), Camera.look_at((0.2, 0.1, 2.8), (0, 0, 0))
    last = render(scene, before, size=64, **CENTERS)
    frame = render(
        scene.at(0.1), now, size=64, previous_scene=scene, previous_camera=before, **CENTERS
    )
    pixels = torch.stack(
        torch.meshgrid(*[torch.arange(64.0, device=device) + 0.5] * 2, indexing="xy")
    )
    places = ((pixels + frame.motion) / 32 - 1).permute(0, 2, 3, 1)
    inside = (places.abs() < 0.98).all(dim=3)[:, None].expand(-1, 3, -1, -1)
    warped = grid_sample(last.position, places, align_corners=False)
    assert frame.motion.abs().max() > 3
    torch.testing.assert_close(warped[inside], frame.previous_position[inside], atol=1e-4, rtol=0)


def test_previous_frames_change_neither_the_colour_nor_its_gradient():
    scene = Scene.build(
        [floor(-1), ball(mirror(0.8), 0.5), wall(-2, motion=translation), ceiling_lamp()]
    )
    wanted = scene.materials.base_color.requires_grad_()
    plain = render(scene, front_camera(), bounces=2).color
    guided = render(
        scene,
        front_camera(),
        bounces=2,
        previous_scene=scene.at(1),
        previous_camera=front_camera(2),
    ).color
    assert torch.equal(plain, guided)
    assert torch.equal(*(torch.autograd.grad(color.sum(), wanted)[0] for color in (plain, guided)))

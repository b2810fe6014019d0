"""The thin lens against its closed form, and auto focus."""

import math
from dataclasses import replace

import pytest
import torch

from stillray import ArgumentError
from stillray.render import Camera, Material, PathTracer, PointLight, Scene
from stillray.render.integrators.focus import SKY_FOCUS, focused
from stillray.render.integrators.view import pinholes, view_table
from support import assert_mean, lambert, lamp, prepared, quad, render, translation, wall

FOV = math.degrees(2 * math.atan(0.25))  # the focal length is twice the picture's height
GLOW = PathTracer(0, compile=False)


def lens(aperture=0.5, focus=2.0, **more):
    """At the origin, looking down -Z."""
    return Camera.from_matrix(torch.eye(4), FOV, aperture=aperture, focus_distance=focus, **more)


def half_plane(depth, towards=(1.0, 0.0)):
    """It glows on one side of the camera's axis."""
    x, y = (9 * one for one in towards)
    return Scene.build([quad((x, y, -depth), (x, y, 0), (-y, x, 0), lamp())])


def share_of_disc(beyond, diameter):
    """That which lies before a line so far `beyond` its middle."""
    t = (2 * beyond / diameter).clamp(-1 + 1e-9, 1 - 1e-9)
    return 0.5 + (t * (1 - t * t).sqrt() + t.asin()) / math.pi


def room():
    ahead = quad((0.3, 0.1, -2), (0.3, 0, 0), (0, 0.3, 0), lambert(0.8))
    return Scene.build([wall(-4), ahead], lights=[PointLight(position=(0, 1, 0), radius=0.3)])


@pytest.mark.parametrize(
    ("depth", "focus", "towards", "pixel_aspect"),
    [(4, 2, (1, 0), 1), (1.2, 2, (0, 1), 1), (2, 1e12, (0.6, 0.8), 1), (4, 2, (1, 0), 1.5)],
)
def test_an_edge_is_spread_by_the_circle_of_confusion(depth, focus, towards, pixel_aspect):
    cameras = Camera.cat([lens(0.8, focus, pixel_aspect=pixel_aspect)] * 12)
    seen = render(half_plane(depth, towards), cameras, 0, 12, spp=128, jitter=(0, 0)).color
    diameter = 0.8 * 24 * abs(1 / depth - 1 / focus)
    offsets = torch.arange(12.0).double() - 5.5
    beyond = offsets * towards[0] / pixel_aspect - offsets[:, None] * towards[1]
    expected = share_of_disc(beyond, diameter)
    assert ((expected > 0.05) & (expected < 0.95)).sum() >= 40
    # Single pixels on the rim are too nearly constant for Student's t, so runs of them are pooled.
    across = -1 if towards[0] else -2
    profiles = [one.movedim(across, -1).mean(dim=-2) for one in (seen[:, 0].double(), expected)]
    assert_mean(*profiles, slack=2e-3)


def test_the_plane_in_focus_is_the_pinhole_s_with_the_same_paths():
    scene = Scene.build([wall(-4)], lights=[PointLight(position=(0, 0, -3), radius=0.5)])
    pinhole, through = (render(scene, lens(a, 4, shift=(0.2, -0.1)), spp=2) for a in (0, 1))
    assert torch.allclose(through.color, pinhole.color, atol=1e-5)
    assert torch.allclose(through.position, pinhole.position, atol=1e-5)
    assert not torch.allclose(render(scene, lens(1, 2), spp=2).color, pinhole.color, atol=1e-2)


def test_a_pinhole_keeps_its_bits_and_its_table_even_beside_a_lens():
    scene, plain = room(), Camera.from_matrix(torch.eye(4), FOV)
    views = view_table(lens(0, 3), None, 8, 8)
    assert torch.equal(views, view_table(plain, None, 8, 8))
    assert views.shape[1] == 20
    assert [one is views for one in pinholes(views, 0)] == [True]
    mixed = render(scene, Camera.cat([plain, lens(0.5, 0)]), spp=2, seed=[3, 4])
    assert torch.equal(mixed.color[:1], render(scene, plain, spp=2, seed=[3]).color)
    assert torch.equal(mixed.color[1:], render(scene, lens(0.5, 0), spp=2, seed=[4]).color)


def test_guides_describe_the_point_that_the_sample_hit():
    scene, camera = Scene.build([wall(-4, size=0.7)]), lens()
    still = render(scene, camera)
    found = still.depth > 0
    assert 0.2 < found.float().mean() < 0.8
    assert not still.motion.any()
    assert torch.allclose(still.depth[found], torch.tensor(4.0))
    assert torch.allclose(still.position[:, 2:][found], torch.tensor(-4.0))
    before = replace(camera, to_world=translation(x=0.5)[None], aperture=torch.zeros(1))
    motion = render(scene, camera, previous_camera=before).motion
    assert torch.allclose(motion[:, :1], -0.5 * 16 / 4 * found, atol=1e-4)
    assert motion[:, 1].abs().max() < 1e-4


def test_crops_flips_wavefronts_and_further_samples_keep_the_lens():
    scene, camera = room(), lens(0.4, 0)
    whole = render(scene, camera, spp=2)
    part = render(scene, camera, spp=2, crop=(5, 1, 3, 3), tracer={"wavefront": 5})
    assert torch.allclose(part.color, whole.color[..., 1:4, 5:], atol=1e-6)
    for frame in (part, whole.crop(5, 1, 3, 3), whole.flip("y")):
        assert frame.camera.aperture.item() == pytest.approx(0.4)
        assert frame.camera.focus_distance.item() == pytest.approx(whole.camera.focus_distance)
    halves = [render(scene, camera, first_sample=k).color for k in (0, 1)]
    assert torch.allclose(sum(halves) / 2, whole.color, atol=1e-6)


def test_a_lens_scales_with_a_merged_scene():
    small = Scene.build([wall(-4)], cameras=[lens(0.5, 2)])
    placed = small.merged(small, torch.diag(torch.tensor([3.0, 3, 3, 1]))).cameras[1]
    assert [placed.aperture.item(), placed.focus_distance.item()] == pytest.approx([1.5, 6])


WIRE = quad((0, 0, -1), (0.003, 0, 0), (0, 1, 0))
SUBJECT = quad((0, 0, -2), (0.05, 0, 0), (0, 0.05, 0))
MIRROR = wall(-2, Material(base_color=(1, 1, 1), metallic=1, roughness=0))


@pytest.mark.parametrize(
    ("meshes", "depth"),
    [
        ([wall(-5), SUBJECT], 2),
        ([wall(-5), WIRE], 5),
        ([WIRE], SKY_FOCUS),
        ([MIRROR, wall(1)], 5),
    ],
    ids=["a small subject", "past a wire", "the sky", "in a mirror"],
)
def test_auto_focus_finds_what_the_centre_shows(meshes, depth):
    cameras = Camera.cat([lens(0.5, 0), lens(0.5, 7)])
    found = focused(cameras, prepared(Scene.build(meshes)), 32, 18).focus_distance
    assert found.tolist() == pytest.approx([depth, 7], rel=1e-4)


def test_auto_focus_is_on_the_whole_picture_s_centre_and_not_on_the_axis_or_the_crop():
    scene = Scene.build([wall(-5), quad((0.4, 0, -2), (0.1, 0, 0), (0, 0.1, 0))])
    scene.lights += [PointLight(position=(0, 1, 0))]
    pictures = [
        render(scene, lens(0.5, focus, shift=(-0.4, 0)), spp=2, crop=(0, 0, 3, 3)).position
        for focus in (0, 2, 5)
    ]
    assert torch.allclose(pictures[0], pictures[1], atol=1e-4)
    assert not torch.allclose(pictures[0], pictures[2], atol=1e-2)


def test_auto_focus_passes_hidden_objects_and_sprites():
    smoke = wall(-2, lamp(additive=True))
    scene = Scene.build([wall(-5), wall(-1, name="body"), smoke])
    scene.hidden = ["body"]
    assert render(scene, lens(0.5, 0)).camera.focus_distance.item() == pytest.approx(5, rel=1e-3)


def test_smooth_shading_s_gradient_is_that_of_the_samples():
    scene = Scene.build([wall(-4)], lights=[PointLight(position=(0.3, 0, -3.2))])
    weights = torch.rand(8, 8, generator=torch.Generator().manual_seed(0))

    def loss(optics):
        return (render(scene, lens(*optics), spp=2).color.double() * weights).sum()

    optics = torch.tensor([0.5, 2.0], requires_grad=True)
    (gradient,) = torch.autograd.grad(loss(optics), optics)
    steps = torch.eye(2) * 0.01
    expected = [(loss(optics.detach() + h) - loss(optics.detach() - h)) / 0.02 for h in steps]
    assert gradient.tolist() == pytest.approx(torch.stack(expected).tolist(), rel=2e-3)


def test_a_blurred_edge_s_gradient_is_that_of_the_closed_form():
    optics, scene = torch.tensor([0.8, 2.0], requires_grad=True), half_plane(4)
    weights = (torch.arange(12.0) - 5.5).clamp(-3, 3)
    beyond = (torch.arange(12 * 50).double() + 0.5) / 50 - 6
    row = share_of_disc(beyond, optics[0] * 24 * (1 / optics[1] - 1 / 4)).view(12, 50).mean(1)
    (expected,) = torch.autograd.grad((row * weights).sum(), optics)

    def gradient(seed):
        color = GLOW(scene, Camera.cat([lens(*optics)] * 10), width=12, height=12, seed=seed).color
        return torch.autograd.grad((color.mean(dim=(0, 1, 2)) * weights).sum(), optics)[0]

    ratios = torch.stack([gradient(seed) for seed in range(26)]).double() / expected
    assert_mean(ratios, torch.ones(2), resolves=0.05)


def test_gradients_are_finite_at_a_closed_lens_under_auto_focus():
    optics = torch.zeros(2, requires_grad=True)
    render(room(), lens(*optics), spp=2).color.square().sum().backward()
    assert optics.grad.isfinite().all()
    assert optics.grad[0] != 0


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"aperture": -1}, "aperture must be 0 or more"),
        ({"focus": -1}, "focus_distance must be 0 or more"),
        ({"focus": math.inf}, "focus_distance holds a NaN or an infinity"),
        ({"ortho_height": 2}, "orthographic camera has no lens"),
        ({"aperture": [1, 2], "focus": [1, 2, 3]}, "aperture has 2, focus_distance has 3"),
    ],
)
def test_a_bad_lens_is_named(arguments, cause):
    with pytest.raises(ArgumentError, match=cause):
        lens(**arguments)

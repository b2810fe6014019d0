"""The ReLAX-like filter on traced scenes that each try one stage."""

from dataclasses import replace

import pytest
import torch

from stillray.datasets import cornell_box
from stillray.datasets.shapes import placement, quad, sphere
from stillray.denoise import Relax
from stillray.render import Camera, Material, PathTracer, Scene

MIRROR = Material(base_color=(1, 1, 1), metallic=1.0, roughness=0.0)


def trace(scene, camera, index, *, bounces, size, **options):
    """Frame `index`, where `camera` is a function of it."""
    return PathTracer(bounces, compile=False)(
        scene.at(index),
        camera(index),
        previous_scene=scene.at(index - 1),
        previous_camera=camera(index - 1),
        **{"width": size[0], "height": size[1], "seed": index, "jitter": (0.0, 0.0)} | options,
    )


@pytest.fixture(scope="module", params=[0.1, 0.25])
def strafe(request):
    """Twenty frames past a glowing bar over a glossy floor; the last one's reference and floor.

    The floor slides by about 1.5 pixels a frame, and the bar's image by 0.5.
    """
    polished = Material(base_color=(0.3, 0.3, 0.3), roughness=request.param)
    glow, dim = (Material(base_color=(0, 0, 0), emission=(e, e, e), specular=0.0) for e in (8, 0.5))
    meshes = [
        quad((-9, 0, 4), (18, 0, 0), (0, 0, -8), polished),
        quad((-0.3, 0, -3.9), (0.6, 0, 0), (0, 4, 0), glow),
        quad((-9, 0, -4), (18, 0, 0), (0, 5, 0), dim),
    ]
    scene, size = Scene.build(meshes), (96, 64)

    def camera(index):
        return Camera.look_at((0.05 * (index - 19), 1, 3), (0.05 * (index - 19), 0, 0), fov_y=45.0)

    frames = [trace(scene, camera, index, bounces=1, size=size) for index in range(20)]
    reference = trace(scene, camera, 19, bounces=1, size=size, spp=64, seed=99).color
    return frames, reference, frames[-1].object_id == 0


def test_a_reflection_keeps_its_place_by_virtual_motion(strafe, run):
    frames, reference, floor = strafe

    def place(image):
        """The centroid of what stands out of the floor's near rows, in pixels."""
        profile = (image * floor)[0, :, 28:].mean(dim=(0, 1))
        profile = (profile - profile.median()).relu()
        return float((profile * torch.arange(len(profile))).sum() / profile.sum())

    def lag(**settings):
        return abs(place(run(Relax(**settings), frames)[0]) - place(reference))

    own, without = lag(), lag(virtual_motion=False)
    print(f"{own:.2f} pixels, and {without:.2f} without virtual motion")
    assert own < 1 < without
    assert lag(clamp=False) < 1


def virtual_motion(scene, camera):
    frames = [trace(scene, camera, index, bounces=1, size=(48, 48)) for index in (0, 1)]
    return Relax().stages(frames[1], Relax()(frames[0])[1])["virtual_motion"][0], frames[1]


def test_virtual_motion_is_a_true_mirrors_motion_when_the_pane_and_the_camera_move():
    def scene(roughness):
        pane = quad((-9, -9, -2), (18, 0, 0), (0, 18, 0), replace(MIRROR, roughness=roughness))
        pane.motion = lambda t: placement((0.2 * t, 0, 0.1 * t))
        behind = quad((-30, -30, 3), (60, 0, 0), (0, 60, 0), Material())
        return Scene.build([pane, behind], environment=torch.ones(3, 4, 8))

    def camera(index):
        return Camera.look_at((0, 0.1 * index, 0), (0, 0.1 * index, -1), fov_y=60.0)

    motion, glossy = virtual_motion(scene(0.08), camera)
    wanted = trace(scene(0.0), camera, 1, bounces=1, size=(48, 48)).motion[0]
    assert (glossy.motion[0] - wanted).norm(dim=0).median() > 2
    assert (motion - wanted).norm(dim=0).quantile(0.9) < 0.05


def test_a_ball_shows_what_is_far_at_half_its_radius():
    ball = sphere((0, 0, -2), 1.0, replace(MIRROR, roughness=0.08), segments=96)
    far = quad((500, 0, 0), (1, 0, 0), (0, 1, 0), Material())  # an escape counts as the diagonal
    motion, frame = virtual_motion(
        Scene.build([ball, far], environment=torch.ones(3, 4, 8)),
        lambda index: Camera.look_at((0.1 * index - 0.1, 0, 0), (0.1 * index - 0.1, 0, -1)),
    )
    focal = float(frame.camera.intrinsics(48, 48)[0, 0])
    assert float(motion[0, 22:26, 22:26].mean()) == pytest.approx(focal * 0.1 / 1.5, rel=0.02)


@pytest.mark.parametrize("others", [0.0, 0.5])
def test_a_lamp_that_is_switched_off_is_nine_tenths_gone_in_eight_frames(run, others):
    """`others` is the radiance of a sky whose light, and noise, stay."""
    scene = cornell_box()
    scene.environment = torch.full((3, 4, 8), others)

    def frame(index, **options):
        return trace(scene, lambda _: scene.cameras[0], index, bounces=3, size=(48, 48), **options)

    lit, history = run(Relax(), [frame(index) for index in range(40)])
    lamp = frame(0).object_id == 5
    scene.materials.emission = torch.zeros_like(scene.materials.emission)
    image, _ = run(Relax(), [frame(index) for index in range(40, 48)], history)
    rest = frame(48, spp=32).color
    left = (image - rest).mul(~lamp).sum() / (lit - rest).mul(~lamp).sum()
    print(f"{left:.1%} is left")
    assert abs(left) < 0.1


def hall_of(first, second):
    """A lit ball that rolls between two panes which face each other, the camera between them."""
    ball = sphere(
        (0, 0.4, -0.8), 0.4, Material(base_color=(0.7, 0.2, 0.2), specular=0.0), segments=16
    )
    ball.motion = lambda index: torch.eye(4) + torch.diag(torch.tensor([0.02 * index + 0.6]), 3)
    ground = Material(base_color=(0.6, 0.6, 0.6), specular=0.0)
    meshes = [
        ball,
        quad((-6, 0, 6), (12, 0, 0), (0, 0, -12), ground),
        quad((-3, 0, first[0]), (6, 0, 0), (0, 2, 0), first[1]),
        quad((-3, 0, second[0]), (6, 0, 0), (0, 2, 0), second[1]),
    ]
    return Scene.build(meshes, environment=torch.ones(3, 4, 8))


@pytest.mark.parametrize(
    ("panes", "least_depth"),
    [
        (((-1.5, MIRROR), (1.5, MIRROR)), 5.5),  # only what has been through both is so far
        (
            ((0.2, Material(transmission=1.0, roughness=0.0, base_color=(1, 1, 1))), (1.5, MIRROR)),
            1.0,
        ),
    ],
    ids=["facing mirrors", "glass"],
)
def test_what_a_chain_shows_is_denoised_as_a_surface_of_its_own(run, panes, least_depth):
    scene = hall_of(*panes)

    def camera(index):
        return Camera.look_at((0.03 * index - 0.6, 1.2, 1.2), (0.3, 0.7, -1.5), fov_y=40.0)

    frames = [trace(scene, camera, index, bounces=6, size=(80, 56)) for index in range(12)]
    last, reference = (
        frames[-1],
        trace(scene, camera, 11, bounces=6, size=(80, 56), spp=48, seed=99),
    )
    image, history = run(Relax(), frames)
    beyond = (last.depth > least_depth) & (last.depth > 1.05 * last.first_depth)
    for surface in (0, 1):
        shown = (beyond & (last.object_id == surface))[0, 0]
        own, noisy, wanted = (one[0][:, shown] for one in (image, last.color, reference.color))
        assert shown.sum() > 30
        assert history.lighting.length[0, 0, 0, shown].median() > 8
        assert (own - wanted).square().mean() < (noisy - wanted).square().mean() / 10
        assert float(own.mean() / wanted.mean()) == pytest.approx(1, abs=0.05)

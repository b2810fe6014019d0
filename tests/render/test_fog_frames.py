"""Fog in traced frames, and what the denoisers make of it."""

import math
from dataclasses import replace

import pytest
import torch

from stillray.denoise import Accumulate, NeuralDenoiser, Relax, Svgf, TemporalResolve
from stillray.render import (
    Camera,
    Flashlight,
    HeightFog,
    Material,
    PointLight,
    Scene,
    SunLight,
    Zone,
)
from support import assert_mean, front_camera, lambert, lamp, quad, render, wall

EVERYWHERE = (-20.0, -20.0, -20.0), (20.0, 20.0, 20.0)
CENTRED = {"jitter": (0.0, 0.0)}


def in_fog(meshes, lights=(), fog=0.2, **zone):
    scene = Scene.build(meshes, lights=list(lights))
    scene.zones = [Zone(*EVERYWHERE, fog=fog, **zone)]
    return scene


def axial_light(scene, count=4000):
    """`[count, 3]`, independent samples of the fog's light along the front camera's axis."""
    camera = front_camera(fov_y=1e-3)
    frame = render(scene, camera, size=math.isqrt(count), **CENTRED)
    return frame.inscatter[0].flatten(1).T.double()


def test_the_frame_keeps_its_identity_with_fog_in_emission_and_albedo(device):
    light = PointLight(position=(1, 0, 1), fog=1.0)
    scene = in_fog([wall(0, lambert(0.5, emission=(2, 2, 2)))], [light]).to(device)
    frame = render(scene, front_camera().to(device), spp=2, **CENTRED)
    share = (-0.2 * (frame.position - frame.camera.eye[..., None, None]).norm(dim=1)).exp()
    share = share[:, None].expand(-1, 3, -1, -1)
    assert frame.inscatter.min() > 0
    assert not frame.clear_air
    torch.testing.assert_close(frame.albedo, 0.5 * share)
    torch.testing.assert_close(frame.emission, 2 * share + frame.inscatter)
    shaded = frame.albedo * frame.diffuse + frame.specular_albedo * frame.specular
    torch.testing.assert_close(frame.color, frame.emission + shaded)
    scene.zones = []
    clear = render(scene, front_camera().to(device), spp=2, **CENTRED)
    assert clear.clear_air
    torch.testing.assert_close(frame.diffuse, clear.diffuse)  # light on its way is not dimmed


def test_a_roof_cuts_a_shaft_of_sunlight():
    """The sun comes through a slit from z = 1 to 2, and the ray runs from z = 3 to 0."""
    roof = [quad((0, 1, z), (5, 0, 0), (0, 0, 2)) for z in (-1, 4)]
    scene = in_fog([wall(), *roof], [SunLight(irradiance=(5, 5, 5), fog=1.0)])
    expected = 5 / (4 * math.pi) * (math.exp(-0.2) - math.exp(-0.4))
    assert_mean(axial_light(scene, 10_000), expected)


def test_fog_goes_on_in_a_mirror():
    mirror = Material(base_color=(0.5, 0.5, 0.5), metallic=1.0, roughness=0.0)
    scene = Scene.build([wall(0, mirror), wall(5, lamp(1.0, double_sided=True))])
    scene.height_fog = HeightFog(0.1, color=(0.3, 0.3, 0.3))
    frame = render(scene, front_camera(), size=1, **CENTRED)
    near, far = math.exp(-0.3), math.exp(-0.5)
    fog = 0.3 * (1 - near) + near * 0.5 * 0.3 * (1 - far)
    assert frame.inscatter.mean().item() == pytest.approx(fog, rel=2e-3)
    assert frame.color.mean().item() == pytest.approx(fog + near * 0.5 * far, rel=2e-3)


@pytest.mark.parametrize(("haze", "fog"), [(0.05, 0.0), (0.0, 0.2)])
def test_the_flashlights_beam_in_haze_and_in_a_zone_matches_quadrature(haze, fog):
    scene = in_fog([wall()], fog=fog)
    scene.flashlight = Flashlight(intensity=(9, 9, 9), offset=(0.2, 0, 0), haze=haze)
    ahead = (torch.arange(3000).double() + 0.5) / 1000
    squares = ahead.square() + 0.04
    inner, outer = math.cos(math.radians(12)), math.cos(math.radians(32))
    cone = ((ahead / squares.sqrt() - outer) / (inner - outer)).clamp(0, 1).square()
    integral = (cone / squares * (-fog * ahead).exp()).sum() / 1000
    assert_mean(axial_light(scene), 9 * (haze + fog) / (4 * math.pi) * integral)
    scene.flashlight.fog = 0.0
    assert axial_light(scene, 4).any() == (haze > 0)


@pytest.fixture(scope="module")
def grate():
    bars = [quad((x / 2, 1, 1), (0.12, 0, 0), (0, 0, 2)) for x in range(-3, 4)]
    light = PointLight(position=(0, 2.5, 1), intensity=(40, 30, 20), fog=1.0)
    return in_fog([wall(0, lambert(0.0)), *bars], [light])


def test_crops_batches_and_wavefronts_have_the_same_fog(grate):
    whole = render(grate, front_camera(), spp=2).inscatter
    part = render(grate, front_camera(), spp=2, crop=(2, 1, 4, 5), tracer={"wavefront": 16})
    torch.testing.assert_close(part.inscatter, whole[..., 1:6, 2:6])
    batch = render(grate, Camera.cat([front_camera()] * 2), spp=2, seed=[1, 0]).inscatter
    torch.testing.assert_close(batch[1:], whole)
    assert not torch.equal(batch[:1], whole)


@pytest.mark.parametrize("name", ["fog", "color", "intensity", "density"])
def test_a_pictures_gradient_matches_finite_differences(name):
    def brightness(value):
        n = {"fog": 0.2, "color": 0.6, "intensity": 3.0, "density": 0.1, name: value}
        sun = SunLight(direction=(0, -1, -1), irradiance=(n["intensity"],) * 3, fog=1.0)
        scene = in_fog([wall()], [sun], n["fog"], fog_color=(n["color"], 0.5, 0.5))
        scene.height_fog = HeightFog(n["density"])
        return render(scene, front_camera(), size=16, **CENTRED).color.double().mean()

    value = torch.tensor(0.3, requires_grad=True)
    slope = torch.autograd.grad(brightness(value), value)[0]
    assert slope.item() == pytest.approx((brightness(0.31) - brightness(0.29)).item() / 0.02, 0.01)


@pytest.fixture(scope="module")
def shafts(grate):
    """Four noisy frames, and the clean picture."""
    frames = [render(grate, front_camera(), size=32, seed=seed, **CENTRED) for seed in range(4)]
    return frames, render(grate, front_camera(), size=32, seed=9, spp=48, **CENTRED).color


@pytest.mark.parametrize(
    "make",
    [
        Relax,
        Svgf,
        NeuralDenoiser.pretrained,
        Accumulate,
        lambda: TemporalResolve(Relax(), width=32, height=32),
    ],
)
def test_denoisers_clean_shafts_and_keep_their_light(make, shafts):
    (frames, clean), denoiser, history = shafts, make(), None
    for frame in frames:
        image, history = denoiser(frame, history)
    assert (image - clean).norm() < 0.6 * (frames[-1].color - clean).norm()
    assert image.mean().item() == pytest.approx(clean.mean().item(), rel=0.02)


def test_without_the_fog_filter_the_noise_would_stay(shafts):
    frame = shafts[0][0]
    torch.testing.assert_close(Relax()(replace(frame, clear_air=True))[0], frame.color)

"""The shadow study, on faults whose size is known."""

import math

import kornia
import pytest
import torch
from scipy.optimize import brentq
from scipy.stats import norm

from planted import DIRECT, EXACT, Planted, from_above, one, shaded_floor
from stillray import ArgumentError, StillrayWarning
from stillray.datasets import cornell_box, interior
from stillray.datasets.shapes import box, quad
from stillray.datasets.study_scenes import shadow_stage
from stillray.experiments.instruments.edges import Shadows
from stillray.experiments.instruments.key_light import key_light, lit_by
from stillray.experiments.studies import shadow_edges
from stillray.render import Camera, Material, PathTracer, PointLight, Scene, SunLight
from stillray.render.integrators.inspection import direct_light

SIZE = {"width": 96, "height": 64, "reach": 20, "visibility_spp": 16}
GAUSSIAN_WIDTH = 2 * norm.ppf(0.9)
# Point samples place an edge within a pixel, a bin is a pixel wide, and lines join the bins.
# Each adds a variance; the last adds its most half way between two.
GRID_VARIANCE = 1 / 12 + 1 / 12 + 1 / 4


def blurred(deviation):
    def blur(frame, _):
        size = 2 * math.ceil(4 * deviation) + 1
        return frame.albedo * kornia.filters.gaussian_blur2d(frame.diffuse, size, (deviation,) * 2)

    return Planted(blur)


@pytest.mark.parametrize("turn", [0.0, 9.0])
def test_a_gaussian_blur_reads_as_its_width(turn, device):
    denoisers = {f"{deviation}": blurred(deviation) for deviation in (1.5, 3.0, 4.0)}
    scene = shaded_floor(turn=turn, device=device)
    results = shadow_edges(denoisers, scene=scene, frames=2, **SIZE, **EXACT)
    for name in denoisers:
        width = one(results, denoiser=name, metric="edge_width", bin="still").value
        assert abs((width / GAUSSIAN_WIDTH) ** 2 - float(name) ** 2) < GRID_VARIANCE
    assert one(results, denoiser="none", metric="widening").value == pytest.approx(0, abs=1e-4)
    assert not results.select(metric="lag")


def test_an_edge_that_the_last_frame_lacked_is_not_still():
    scene = shaded_floor()
    view = DIRECT, scene, scene.cameras[0]
    guides = DIRECT(*view[1:], width=16, height=16, jitter=(0, 0))
    light = direct_light(*view, 16, 16, 4)
    now, unshadowed = (Shadows.find(both, guides) for both in (light, light[[1, 1]]))
    for past, share in ((now, 1), (unshadowed, 0)):
        assert now.kinds(now.speed(past, (guides, guides)))["still"].float().mean() == share


def test_the_profile_of_a_blur_is_the_normal_distribution_and_the_regions_are_counted():
    results = shadow_edges({"blur": blurred(3.0)}, scene=shaded_floor(), frames=2, **SIZE, **EXACT)
    profile = results.select(denoiser="blur", metric="visibility_error")
    assert [row.at for row in profile] == [index + 0.5 for index in range(-20, 20)]
    for row in profile:
        # A sampled Gaussian's sums differ from its integral by a 24th of its slope, 0.0011.
        assert row.value == pytest.approx(norm.cdf(row.at / 3) - (row.at > 0), abs=2e-3)
        assert row.pixels == 64
    pixels = {row.bin: row.pixels for row in results.select(denoiser="blur", metric="psnr")}
    assert pixels == {"all": 96 * 64, "umbra": 48 * 64, "lit": 48 * 64, "near_edge": 8 * 64}


@pytest.mark.filterwarnings("ignore:the reference's noise")
def test_the_references_width_is_that_of_the_suns_disc():
    radius = 2 * math.tan(math.radians(20 / 2)) / 0.1
    tenth = brentq(lambda x: (math.acos(x) - x * math.sqrt(1 - x * x)) / math.pi - 0.1, 0, 1)
    keys = EXACT | {"reference_spp": 64} | SIZE | {"visibility_spp": 64}
    results = shadow_edges({"a": blurred(1)}, scene=shaded_floor(sun=20), frames=2, **keys)
    width = one(results, denoiser="a", metric="reference_width").value
    assert abs(width**2 - (2 * tenth * radius) ** 2) < GAUSSIAN_WIDTH**2 * GRID_VARIANCE
    assert 6 * 64 <= one(results, denoiser="a", metric="psnr", bin="penumbra").pixels <= 8 * 64


@pytest.mark.parametrize(("pixels_a_frame", "late"), [(2, 3), (-1, 2)])
def test_a_late_shadow_reads_as_so_many_pixels_and_frames(pixels_a_frame, late, device):
    delayed = Planted(lambda frame, past: [frame, *past][max(len(past) - late + 1, 0)].color)
    scene = shaded_floor(speed=pixels_a_frame * 0.1 * 30, wide=3.0, device=device)
    keys = SIZE | EXACT | {"reach": 10}
    results = shadow_edges({"late": delayed}, scene=scene, frames=6, **keys)
    for edge in ("arriving", "leaving"):
        lags = {r.metric: r.value for r in results.select(denoiser="late", bin=edge)}
        assert lags["lag"] == pytest.approx(abs(pixels_a_frame) * late, abs=1e-3)
        # An outline's points lie 0.2 apart, which lengthens half a pixel by up to 0.01.
        assert lags["lag_frames"] == pytest.approx(late, abs=0.01 * late)
        assert one(results, denoiser="none", bin=edge, metric="lag").value == pytest.approx(0)
    assert not results.select(bin="still")


def test_a_hard_shadow_that_creeps_has_its_speed():
    delayed = Planted(lambda frame, past: (past or [frame])[0].color)
    keys = SIZE | EXACT | {"reach": 10, "visibility_spp": 64}
    results = shadow_edges({"a": delayed}, scene=shaded_floor(speed=1.5), frames=7, **keys)
    lags = {row.metric: row.value for row in results.select(denoiser="a", bin="arriving")}
    assert (lags["lag"], lags["lag_frames"]) == pytest.approx((3, 6), rel=0.02)


def test_a_moving_camera_does_not_make_a_still_shadow_move():
    keys = SIZE | EXACT | {"camera": [from_above(6.4) for _ in range(3)], "reach": 10}
    for index, camera in enumerate(keys["camera"]):
        camera.to_world[0, 0, 3] = 0.2 * index
    results = shadow_edges({"blur": blurred(2)}, scene=shaded_floor(), **keys)
    assert results.select(bin="still")
    assert not results.select(metric="lag")


def test_textures_and_silhouettes_are_no_shadow_edges():
    scene = shaded_floor(wide=1e-3)
    block = box((-1, 0, -1), (1, 0.5, 1), Material(base_color=(0.02, 0.02, 0.02), specular=0))
    scene = scene.merged(Scene.build([block]))
    with pytest.warns(StillrayWarning, match="no shadow's edge is in view"):
        results = shadow_edges({"blur": blurred(2)}, scene=scene, frames=2, **SIZE, **EXACT)
    assert {row.bin for row in results.rows} == {"all", "lit"}


def test_a_lit_surface_beside_a_shadowed_one_is_no_edge():
    grey = Material(specular=0)
    meshes = [
        quad((-8, 0, 8), (16, 0, 0), (0, 0, -16), grey),
        quad((0, 0.5, 8), (8, 0, 0), (0, 0, -16), grey),
        quad((-50, 2, 50), (50, 0, 0), (0, 0, -100), grey),
    ]
    scene = Scene.build(meshes, lights=[SunLight()], cameras=[from_above(6.4)])
    with pytest.warns(StillrayWarning, match="no shadow's edge is in view"):
        results = shadow_edges({"blur": blurred(2)}, scene=scene, frames=2, **SIZE, **EXACT)
    assert {row.bin for row in results.rows} == {"all", "lit", "umbra"}


def test_direct_light_is_the_tracers_first_bounce_through_a_mirror(device):
    floor, mirror = (
        Material(roughness=0.5),
        Material(metallic=1, roughness=0, base_color=(1, 0.5, 0.2)),
    )
    meshes = [
        quad((-4, 0, 4), (8, 0, 0), (0, 0, -8), floor),
        quad((-4, 0, -1), (8, 0, 0), (0, 4, 0), mirror),
        box((-0.3, 0.4, 0), (0.3, 0.5, 0.6), floor),
    ]
    camera = Camera.look_at((0, 1.5, 3), (0, 0.3, -1))
    scene = Scene.build(meshes, lights=[PointLight(position=(0.5, 3, 1))], device=device)
    arrives, whole = direct_light(DIRECT, scene, camera, 32, 32, 1)
    seen, mirrored = (
        PathTracer(bounces)(scene, camera, width=32, height=32, jitter=(0, 0)) for bounces in (1, 2)
    )
    in_mirror = (seen.depth != seen.first_depth)[0, 0]
    assert torch.allclose(arrives[:, ~in_mirror], seen.color[0][:, ~in_mirror], atol=1e-6)
    assert torch.allclose(arrives[:, in_mirror], mirrored.color[0][:, in_mirror], atol=1e-6)
    shadowed = (arrives[0] == 0) & (whole[0] > 0)
    assert (shadowed & in_mirror).any()
    assert (shadowed & ~in_mirror).any()


def test_the_key_light_is_the_one_that_casts_the_shadows():
    for scene, expected in ((shadow_stage(), 0), (interior(), 0), (cornell_box(), "light")):
        assert key_light(DIRECT, scene, scene.cameras[0], 1.5) == expected
    scene = shadow_stage()
    scene.environment = torch.full((3, 32, 64), 0.3)
    scene.environment[:, 6, 3] = 4000
    assert key_light(DIRECT, scene, scene.cameras[0], 1.5) == "sky"
    assert int((lit_by(scene, "sky").environment > 0).sum()) == 3
    with pytest.raises(ArgumentError, match="no light 'lamp'; it has 0, 'sky'"):
        lit_by(scene, "lamp")


@pytest.mark.filterwarnings("ignore:the reference's noise")
def test_the_own_scene_sweeps_one_key_at_a_time_and_its_penumbra_follows():
    results = shadow_edges(
        {"blur": blurred(1)},
        light_size=[4, 8],
        occluder_height=[1.4, 2.8],
        **EXACT | {"spp": [1, 2], "width": 160, "frames": 2, "visibility_spp": 16, "repeats": 1},
    )
    rows = results.select(denoiser="blur", metric="reference_width", bin="still")
    widths = {tuple(row.condition.values()): row.value for row in rows}
    assert list(widths) == [(4, 1.4, 1), (8, 1.4, 1), (4, 2.8, 1), (4, 1.4, 2)]
    base, larger, higher, more = widths.values()
    assert more == base
    for doubled in (larger, higher):
        assert doubled / base == pytest.approx(2, rel=0.1)  # the corners round off sooner
    assert results.select(metric="lag", bin="arriving")

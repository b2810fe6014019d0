"""The built-in night market."""

import pickle
from dataclasses import replace

import pytest
import torch

from stillray.datasets import market, neon
from stillray.errors import ArgumentError
from stillray.render import PathTracer
from stillray.render.records import tensors_of
from stillray.render.scene.roles import triangles_of


@pytest.fixture(scope="module")
def scene():
    state, made = torch.get_rng_state(), market()
    assert torch.equal(torch.get_rng_state(), state)
    return made


def view(scene, camera=0, width=48, bounces=1, **options):
    tracer = PathTracer(bounces, compile=False, **options)
    return tracer(scene, scene.cameras[camera], width=width, height=width * 9 // 16, jitter=(0, 0))


def shows(scene, frame, name):
    rows = torch.tensor([row for row, one in enumerate(scene.object_names) if one == name])
    return torch.isin(frame.object_id, rows)


def test_it_is_small_and_crowded_with_lights(scene):
    assert len(scene.faces) <= 60_000
    assert len(scene.lights) >= 64
    assert (scene.lights.reach > 0).all()
    brick = scene.materials.index("brick")
    assert scene.materials.brightness_bump[brick] == pytest.approx(3 / 52.5)


@pytest.mark.parametrize("lighting", ["physical", "linear", "engine"])
def test_its_exposure_suits_each_lighting(scene, lighting):
    frame = view(scene, lighting=lighting)
    assert all(tensor.isfinite().all() for tensor in tensors_of(frame))
    assert 0.09 < scene.exposure * frame.color.mean() < 0.36  # a stop from middle grey
    assert frame.inscatter.mean() > 0
    lobes = frame.albedo * frame.diffuse + frame.specular_albedo * frame.specular
    torch.testing.assert_close(frame.color, frame.emission + lobes, rtol=1e-4, atol=1e-5)


def test_the_first_view_has_puddles_and_a_figure_in_the_mirror_alone(scene):
    frame = view(scene, width=64)
    ghost, mirrored = shows(scene, frame, "ghost"), frame.depth > frame.first_depth + 0.1
    assert ghost.any()
    assert mirrored[ghost].all()
    unhidden = view(replace(scene, hidden=[]), width=64, bounces=0)
    assert shows(scene, unhidden, "ghost").sum() > 2 * ghost.sum()
    roughness = frame.roughness[shows(scene, frame, "stone paving")]
    assert (roughness < 0.03).float().mean() > 0.15
    assert (roughness > 0.5).any()  # under the awnings


def test_it_survives_pickling_with_its_people_and_camera_moving(scene):
    later = pickle.loads(pickle.dumps(scene)).at(1.0)
    moved = ((later.vertices - scene.vertices).norm(dim=1) > 1e-3)[scene.faces.long()].any(dim=1)
    assert torch.equal(moved, triangles_of(scene, ["walker", "fan"]))
    assert 0.1 < (later.cameras[0].eye - scene.cameras[0].eye).norm() < 0.6


def test_a_flashlight_is_an_argument(scene):
    assert scene.flashlight is None
    assert market(flashlight=True).flashlight.haze > 0
    with pytest.raises(ArgumentError, match="flashlight"):
        market(flashlight="on")


def test_ink_covers_a_stroke_with_round_ends():
    picture = neon.inked([[(-0.25, 0.25), (0.25, 0.25)]], 0.1, size=200)
    assert picture.mean() == pytest.approx(0.5 * 0.1 + torch.pi * 0.05**2, rel=0.005)
    assert not picture[100:].any()

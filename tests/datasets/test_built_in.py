import math
import pickle

import pytest
import torch

from stillray.datasets import cornell_box, interior, patterns, shapes
from stillray.render import Material, PathTracer

GREY = Material()
ROUNDED_CUBE = 1.4**3 + 6 * 1.4**2 * 0.3 + 3 * 1.4 * math.pi * 0.3**2 + 4 / 3 * math.pi * 0.3**3


@pytest.mark.parametrize(
    ("mesh", "volume"),
    [
        (shapes.box((1, 1, 1), (2, 3, 4), GREY), 6),
        (shapes.box((0, 0, 0), (2, 2, 2), GREY, bevel=0.3), ROUNDED_CUBE),
        (shapes.sphere((1, 2, 3), 2, GREY, segments=80), 4 / 3 * math.pi * 8),
        (shapes.cylinder((1, 0, 0), (1, 3, 4), 0.5, GREY), math.pi / 4 * 5),
    ],
)
def test_a_solid_encloses_its_volume_and_faces_out(mesh, volume):
    a, b, c = corners = mesh.vertices[mesh.faces.long()].unbind(1)
    assert torch.stack(corners, 1).det().sum() / 6 == pytest.approx(volume, rel=0.01)
    front = torch.linalg.cross(b - a, c - a)[:, None]
    assert ((mesh.normals[mesh.faces.long()] * front).sum(2) >= 0).all()


@pytest.mark.parametrize("end", [(1, 3, 4), (-2, 0, 0), (1, -2, 0)])
def test_a_cylinder_ends_where_it_is_told(end):
    mesh = shapes.cylinder((1, 0, 0), end, 0.1, GREY)
    assert mesh.vertices[-1].tolist() == pytest.approx(end, abs=1e-4)


def test_a_positive_turn_is_counter_clockwise():
    moved = shapes.placement((0, 5, 0), turn=90) @ torch.tensor([1.0, 0, 0, 1])
    assert moved.tolist() == pytest.approx([0, 5, -1, 1], abs=1e-6)


def test_noise_follows_its_seed_and_tiles():
    field = patterns.noise(64, 1, 3, 3)
    assert torch.equal(field, patterns.noise(64, 1, 3, 3))
    assert not torch.equal(field, patterns.noise(64, 2, 3, 3))
    assert (field[0] - field[-1]).std() < 2 * field.diff(dim=0).std()


def test_the_cornell_box_is_lambertian_with_red_on_the_left():
    scene = cornell_box()
    frame = PathTracer(1, compile=False)(scene, scene.cameras[0], width=16, height=16, spp=8)
    assert not frame.specular.any()
    assert frame.color[0, :, 8, 1].argmax() == 0
    assert frame.color[0, :, 8, -2].argmax() == 1


def test_the_interior_survives_pickling_with_its_ball_and_camera_moving():
    state = torch.get_rng_state()
    scene = pickle.loads(pickle.dumps(interior()))
    assert torch.equal(torch.get_rng_state(), state)
    later = scene.at(0.5)
    moved = (later.vertices - scene.vertices).norm(dim=1) > 0.01
    objects = scene.object_ids[moved[scene.faces[:, 0].long()]].unique()
    assert [scene.object_names[index] for index in objects] == ["ball"]
    assert (later.cameras[0].eye - scene.cameras[0].eye).norm() > 0.1

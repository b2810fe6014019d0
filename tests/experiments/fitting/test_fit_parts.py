"""The unknowns, the loss and the mesh's tools, each against something independent."""

import math

import pytest
import torch

from stillray import ArgumentError
from stillray.datasets.fit_scenes import hidden_tripod, icosphere, labelled_can, still_life
from stillray.datasets.shapes import box, sphere
from stillray.experiments.fitting import (
    CameraPose,
    Environment,
    LightPlace,
    MaterialValue,
    ObjectPose,
    Shape,
    Texture,
)
from stillray.experiments.fitting.distance import surface_distance
from stillray.experiments.fitting.large_steps import Diffusion, UniformAdam
from stillray.experiments.fitting.loss import Exposures, loss_of
from stillray.experiments.fitting.problem import Target
from stillray.render import Camera, Material, PathTracer, Scene, SunLight
from support import assert_mean, lambert, uniforms

UNKNOWNS = [
    (Texture, {"material": "can"}),
    (Texture, {"texture": "label"}),
    (Texture, {"material": "ball", "slot": "roughness", "size": [4, 2]}),
    (Environment, {}),
    (MaterialValue, {"material": "block", "value": "base_color"}),
    (LightPlace, {}),
    (CameraPose, {}),
    (ObjectPose, {"object": ["block", "can"]}),
    (Shape, {"object": "block", "subdivisions": 1}),
]


def picture(scene, cameras):
    tracer = PathTracer(bounces=1, compile=False)
    return tracer(scene, cameras, width=12, height=12, spp=2, gradient_spp=1).color


@pytest.mark.parametrize(("kind", "keys"), UNKNOWNS)
def test_an_unknown_starts_as_the_scene_and_leaves_it_alone(kind, keys, device):
    scene = still_life(brass=True).to(device)
    scene.environment = scene.environment * (0.5 + uniforms(3, 8).view(3, 2, 4).to(device))
    scene.textures["bands"] = torch.tensor([0.5, 1.0], device=device).view(1, 2, 1)
    scene.materials.textures[scene.materials.index("ball")]["roughness"] = "bands"
    cameras = Camera.cat(scene.cameras[:2])
    truth, unknown = picture(scene, cameras), kind(scene, cameras, **keys)
    with torch.no_grad():
        assert (picture(*unknown(scene, cameras)) - truth).abs().mean() < 1e-3
        assert max(unknown.errors().values()) < 1e-6
        unknown.perturb(torch.Generator().manual_seed(0))
        assert min(unknown.errors().values()) > 0.01
    moved = picture(*unknown(scene, cameras))
    (moved - truth).square().sum().backward()
    assert all(one.grad.isfinite().all() and one.grad.any() for one in unknown.parameters())
    assert torch.allclose(picture(scene, cameras), truth, atol=1e-5)


def test_a_new_texture_takes_over_the_materials_value():
    scene = still_life()
    unknown = Texture(scene, scene.cameras[0], material="floor")
    assert torch.allclose(unknown.texels[:, 5, 7], torch.tensor([0.55, 0.55, 0.52]))
    painted = picture(*unknown(scene, scene.cameras[0]))
    assert torch.allclose(painted, picture(scene, scene.cameras[0]), atol=1e-3)


@pytest.mark.parametrize(
    ("kind", "key", "name"),
    [
        (Texture, "material", "can"),
        (Texture, "texture", "label"),
        (MaterialValue, "material", "can"),
        (ObjectPose, "object", "can"),
        (Shape, "object", "can"),
    ],
)
@torch.no_grad()
@pytest.mark.filterwarnings("ignore:.*have no UVs")  # as the starting sphere has none
def test_a_name_may_look_like_a_number(kind, key, name):
    def started(scene, name):
        unknown = kind(scene, scene.cameras[0], **{key: name})
        unknown.perturb(torch.Generator().manual_seed(0))
        return picture(*unknown(scene, scene.cameras[0]))

    scene = labelled_can()
    scene.object_names[1] = scene.materials.names[1] = "7"
    scene.materials.textures[1]["base_color"] = "7"
    scene.textures = {"7": scene.textures["label"]}
    assert torch.equal(started(scene, 7), started(labelled_can(), name))


def test_a_texture_needs_uvs():
    scene = labelled_can()
    scene.uvs = scene.uvs * 0
    with pytest.raises(ArgumentError, match="'can' is on no mesh that has UVs"):
        Texture(scene, scene.cameras[0], material="can")


@torch.no_grad()
def test_pose_errors_are_those_of_the_posed_camera_and_sun():
    scene = still_life()
    scene.lights, camera = [SunLight(direction=(0, -2, 0))], scene.cameras[0]
    pose, sun = CameraPose(scene, camera, turn=9), LightPlace(scene, camera, offset=1)
    for unknown in (pose, sun):
        unknown.perturb(torch.Generator().manual_seed(0))
    moved = pose(scene, camera)[1]
    cosine = ((moved.to_world[0, :3, :3].T @ camera.to_world[0, :3, :3]).trace() - 1) / 2
    measured = [float((moved.eye - camera.eye).norm()), math.degrees(math.acos(cosine))]
    assert list(pose.errors().values()) == pytest.approx(measured, rel=1e-3)
    assert measured[1] == pytest.approx(9, rel=1e-3)
    assert sun.errors() == pytest.approx({"direction (degrees)": 45})


def test_the_camera_sees_only_the_floor_under_the_tripod():
    scene = hidden_tripod()
    frame = PathTracer(bounces=0)(scene, scene.cameras[0], width=48, height=48)
    assert frame.object_id.unique().tolist() == [scene.object_names.index("floor")]


@torch.no_grad()
def test_a_shape_keeps_its_seams_closed_and_its_flat_faces_flat():
    ball, cube = (
        sphere((0, 0, 0), 1, Material(name="ball"), segments=8),
        box((2,) * 3, (3,) * 3, Material(name="cube")),
    )
    scene = Scene.build([ball, cube])
    for name in scene.object_names:
        unknown = Shape(scene, scene.cameras[0], object=name)
        unknown.differential.copy_(uniforms(len(unknown.differential), 3) - 0.5)
        moved = unknown(scene, scene.cameras[0])[0]
        assert not torch.allclose(moved.vertices, scene.vertices, atol=1e-3)
        places = [one.vertices[one.faces.flatten()].unique(dim=0) for one in (moved, scene)]
        assert len(places[0]) == len(places[1])
        assert not moved.normals[len(ball.vertices) :].any()


def test_diffusion_and_its_gradient_are_a_dense_solve(device):
    faces = icosphere(1)[1]
    joined = torch.zeros(42, 42).index_put((faces, faces.roll(1, 1)), torch.tensor(1.0))
    matrix = torch.eye(42) + 7 * (joined.sum(dim=1).diag() - joined)
    values, weights = uniforms(42, 3).to(device).requires_grad_(), uniforms(42, 3, seed=1)
    solved = Diffusion(faces.to(device), 42, 7.0)(values)
    solved.backward(weights.to(device))
    assert torch.allclose(matrix @ solved.cpu(), values.cpu(), atol=1e-4)
    assert torch.allclose(matrix @ values.grad.cpu(), weights, atol=1e-4)


def test_uniform_adam_steps_along_the_gradient():
    value = torch.zeros(3, requires_grad=True)
    optimizer, value.grad = UniformAdam([value], 0.1), torch.tensor([1.0, -4.0, 2.0])
    for _ in range(2):
        optimizer.step()
    assert value.tolist() == pytest.approx([-0.05, 0.2, -0.1])


def test_surface_distance_has_its_closed_forms():
    vertices, faces = icosphere(4)
    assert surface_distance(vertices[faces], 1.1 * vertices[faces]) == pytest.approx(0.1, rel=2e-3)
    square = torch.tensor([[0.0, 0, 0], [1, 0, 0], [1, 1, 0], [0, 1, 0]])
    square = square[torch.tensor([[0, 1, 2], [0, 2, 3]])]
    # Two thirds of the long one lie beyond the square, by 1 on average; the square lies on it.
    long = square * torch.tensor([3, 1, 1])
    assert surface_distance(square, long) == pytest.approx(1 / 3, rel=0.04)
    assert surface_distance(long, square) == surface_distance(square, long)


@pytest.mark.parametrize("kind", ["squared", "relative"])
def test_at_the_truth_the_mean_gradient_of_paint_and_exposure_is_zero(kind):
    """Replaying the forward samples is the control: its gradient is far from zero."""
    scene = Scene.build(
        [box((-9, -9, -1), (9, 9, 0), lambert(0.5))],
        lights=[SunLight(direction=(0, 0, -1), irradiance=(math.pi * k,) * 3) for k in (0, 1)],
    )
    camera = Camera.look_at((0, 0, 1), (0, 0, 0))
    tracer = PathTracer(bounces=1, sampler="random", compile=False)
    image = torch.full((3, 16, 16), 0.5)
    target = Target("wall", camera, image, image > 0)

    def gradients(gradient_spp):
        paint = scene.materials.base_color.requires_grad_()
        rows = []
        for seed in range(16):
            gain = torch.tensor(1.0, requires_grad=True)
            frame = tracer(scene, camera, width=16, height=16, seed=seed, gradient_spp=gradient_spp)
            found = torch.autograd.grad(loss_of(frame.color[0], target, gain, kind), [paint, gain])
            rows.append([float(one.sum()) for one in found])
        return torch.tensor(rows)

    replayed = gradients(None)[:, 0].mean()
    assert replayed > 0.5
    assert_mean(gradients(1) / replayed + 1, 1.0, resolves=0.2)


def test_the_loss_ignores_unusable_pixels():
    image, usable = torch.full((3, 2, 2), 2.0), torch.ones(3, 2, 2, dtype=torch.bool)
    image[0, 0, 0], usable[0, 0, 0] = 1e6, False
    assert loss_of(torch.ones(3, 2, 2), Target("", None, image, usable), 1.0, "squared") == 0.25


@pytest.mark.parametrize(
    ("kind", "stops"), [("relative", [1, -1]), ("absolute", [3, 1]), ("fixed", [0, 0])]
)
def test_exposures_keep_their_gauge(kind, stops):
    assert Exposures(kind, torch.tensor([1 / 8, 1 / 2])).stops().tolist() == stops

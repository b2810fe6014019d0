"""Scenes, cameras and frames as users handle them, and what bad arguments are told."""

import copy
import pickle
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader

from stillray import ArgumentError, BackendError, StillrayWarning
from stillray.datasets import interior
from stillray.render import (
    Camera,
    Frame,
    Material,
    Mesh,
    PathTracer,
    PointLight,
    Scene,
    SpotLight,
    SunLight,
)
from support import ball, floor, front_camera, lambert, lamp, render, translation, wall

TRIANGLE = [[0, 0, 0], [1, 0, 0], [0, 1, 0]]
CENTERS = {"jitter": (0, 0)}


def moving():
    return Scene.build(
        [floor(-1), wall(0, lamp(), 1, motion=partial(translation, 0, 0))],
        cameras=[front_camera],
        duration=2,
    )


def test_time_is_absolute_and_clamped():
    scene = moving()
    assert torch.equal(scene.at(1.7).at(0.3).vertices, scene.at(0.3).vertices)
    assert scene.at(99).vertices[4, 2] == scene.at(99).cameras[0].eye[0, 2] == 2
    assert torch.equal(scene.at(-1).vertices, scene.vertices)
    assert scene.at(1).materials is scene.materials


def test_edits_need_no_update_call_and_survive_time():
    scene, offset = moving(), torch.tensor([0, 0, 0.5], requires_grad=True)
    assert render(scene, front_camera(4, 5)).depth.mean() == pytest.approx(4)
    scene.vertices = scene.vertices + offset
    depth = render(scene.at(1), front_camera(4, 5)).depth.mean()
    assert depth.item() == pytest.approx(2.5)
    assert torch.autograd.grad(depth, offset)[0].tolist() == pytest.approx([0, 0, -1], abs=1e-5)
    scene.materials.emission.data *= 3
    assert render(scene, front_camera(4, 5)).color.mean().item() == 3


@pytest.mark.parametrize(
    "duplicate", [copy.deepcopy, lambda scene: pickle.loads(pickle.dumps(scene))]
)
def test_a_rendered_scene_can_be_copied(duplicate):
    scene = moving()
    expected = render(scene.at(1), front_camera()).color
    assert torch.equal(render(duplicate(scene).at(1), front_camera()).color, expected)


@pytest.mark.parametrize("radius", [1e-3, 1, 1e3])
def test_a_scene_without_a_camera_is_framed(radius):
    found = (
        render(Scene.build([ball(lambert(), radius, (radius * 5, 0, 0))]), size=32).depth[0, 0] > 0
    )
    assert found.float().mean() > 0.2
    assert found.sum() == found[1:-1, 1:-1].sum()


def test_a_mirrored_mesh_keeps_its_front_and_its_normals():
    mesh = Mesh(np.array(TRIANGLE), np.array([[0, 1, 2]]), lamp(), normals=[[0.6, 0, 0.8]] * 3)
    mirrored = mesh.transformed(torch.diag(torch.tensor([-2.0, 1, 1, 1])))
    frame = render(Scene.build([mirrored]), Camera.look_at((-0.3, 0.3, 1), (-0.3, 0.3, 0), fov_y=1))
    assert frame.color.min() == 1
    torch.testing.assert_close(frame.normal[0, :, 0, 0], torch.tensor([-0.3, 0, 0.8]) / 0.73**0.5)


def test_a_wider_picture_shows_more_world():
    scene, tracer = Scene.build([wall()]), PathTracer(0)
    narrow, wide = (tracer(scene, front_camera(), width=w, height=4, **CENTERS) for w in (4, 8))
    torch.testing.assert_close(wide.position[..., 2:6], narrow.position)


def test_a_calibrated_camera_projects_as_opencv_does():
    K = torch.tensor([[30.0, 0, 9], [0, 24, 4.5], [0, 0, 1]])
    extrinsic = translation(0.2, -0.1, 3)
    extrinsic[:3, :3] = torch.tensor([[0, -0.2, 0.1], [0.2, 0, -3], [-0.1, 3, 0]]).matrix_exp()
    camera = Camera.from_opencv(K, extrinsic, 16, 12)
    points = (
        PathTracer(0)(Scene.build([wall()]), camera, width=16, height=12, **CENTERS)
        .position[0]
        .flatten(1)
    )
    projected = K @ (extrinsic[:3, :3] @ points + extrinsic[:3, 3:])
    pixels = torch.stack(torch.meshgrid(torch.arange(16.0), torch.arange(12.0), indexing="xy"))
    torch.testing.assert_close(projected[:2] / projected[2], pixels.flatten(1), atol=1e-3, rtol=0)


def shot(scene, camera, previous_camera, jitter, width=12, height=10):
    return PathTracer(0)(
        scene, camera, width=width, height=height, jitter=jitter, previous_camera=previous_camera
    )


def assert_same_geometry(first, second):
    for name in ("position", "normal", "depth", "motion"):
        torch.testing.assert_close(getattr(first, name), getattr(second, name), atol=1e-3, rtol=0)


@pytest.mark.parametrize("axis", ["x", "y"])
def test_cropped_and_flipped_frames_are_what_their_cameras_see(axis):
    meshes = [floor(-1), ball(lambert(), 0.7, (0.3, 0, 0))]
    cameras = Camera.look_at([(1, 1, 3), (0.8, 1.1, 3)], (0, 0, 0))
    frame = (
        shot(Scene.build(meshes), cameras[0], cameras[1], (0.2, -0.3)).crop(2, 1, 7, 6).flip(axis)
    )
    mirror = torch.diag(torch.tensor([-1.0, 1, 1, 1] if axis == "x" else [1.0, -1, 1, 1]))
    scene = Scene.build([mesh.transformed(mirror) for mesh in meshes])
    assert_same_geometry(
        frame, shot(scene, frame.camera, frame.previous_camera, frame.jitter, 7, 6)
    )
    assert torch.linalg.det(frame.camera.to_world) == pytest.approx(1)


def test_frames_collate_move_and_detach():
    scene = Scene.build([wall()])
    scene.materials.base_color.requires_grad_()
    frames = [render(scene, front_camera(z), **CENTERS).detach() for z in (1, 2, 3)]
    (batch,) = DataLoader(frames, batch_size=3)
    assert batch.depth[:, 0, 0, 0].tolist() == pytest.approx(batch.camera.eye[:, 2].tolist())
    assert batch.jitter.shape == (3, 2)
    assert not batch.albedo.requires_grad
    assert batch.to("meta").camera.fov_y.is_meta
    (bare,) = DataLoader([Frame(color=frame.color) for frame in frames], batch_size=3)
    assert list(bare.flip().crop(0, 0, 2, 2).buffers()) == ["color"]
    with pytest.raises(ArgumentError, match="only some of them have emission"):
        next(iter(DataLoader([frames[0], Frame(color=frames[0].color)], batch_size=2)))


def trace(scene=None, camera=None, **call):
    return PathTracer()(
        scene or Scene.build([wall()]), camera or front_camera(), **{"width": 4, "height": 4} | call
    )


def edited(owner, name, change):
    scene = Scene.build([wall()], lights=[SunLight()], environment=torch.ones(3, 2, 2))
    owner = getattr(scene, owner) if owner else scene
    setattr(owner, name, change(getattr(owner, name)))
    return trace(scene)


MISTAKES = {
    "bounces must be between": lambda: PathTracer(-1),
    "sampler must be one of sobol, random": lambda: PathTracer(sampler="halton"),
    "anisotropy must be between 1 and 16": lambda: PathTracer(anisotropy=32),
    "width must be between": lambda: trace(width=0),
    "spp must be a whole number": lambda: trace(spp=1.5),
    "crop width must be between 1 and 2": lambda: trace(crop=(2, 0, 3, 1)),
    "seed must be an int or 1 of them": lambda: trace(seed=[1, 2]),
    "jitter must have shape": lambda: trace(jitter=(0, 0, 0)),
    "camera must be a Camera, not list": lambda: trace(camera=[front_camera()]),
    "previous_scene must have the": lambda: trace(previous_scene=Scene.build([wall(), wall()])),
    "eye and target are the same": lambda: Camera.look_at((1, 1, 1), (1, 1, 1)),
    "up is zero or lies along": lambda: Camera.look_at((0, 1, 0), (0, 0, 0)),
    "fov_y must be between": lambda: front_camera(fov_y=180),
    "mirrored": lambda: Camera.from_matrix(torch.diag(torch.tensor([-1.0, 1, 1, 1]))),
    "faces holds index 3": lambda: Mesh(TRIANGLE, [[0, 1, 3]]),
    "vertices holds a NaN": lambda: Mesh([[torch.nan] * 3] * 3, [[0, 1, 2]]),
    "base_color must have shape": lambda: Scene.build([wall(0, Material(base_color=(1, 1)))]),
    "'wood', is no name in scene.textures": lambda: Scene.build(
        [wall(0, lambert(textures={"normal": "wood"}))]
    ),
    "must hold linear floats": lambda: Scene.build([], textures={"t": torch.ones(3, 2, 2).byte()}),
    "with C from 1 to 4": lambda: Scene.build([], textures={"t": torch.ones(8, 8, 3)}),
    "radius must not be negative": lambda: Scene.build(
        [], lights=[PointLight(position=(0, 0, 0), radius=-1)]
    ),
    "inner_angle <= outer_angle": lambda: Scene.build(
        [], lights=[SpotLight(position=(0, 0, 0), inner_angle=50)]
    ),
    "a material's name must be one of": lambda: Scene.build([wall()]).materials.index("oak"),
    "scene.vertices holds a NaN": lambda: edited("", "vertices", lambda v: v / 0),
    "scene.faces holds index": lambda: edited("", "faces", lambda f: f + 1),
    "environment holds a NaN": lambda: edited("", "environment", lambda sky: sky / 0),
    "scene.materials holds a NaN": lambda: edited("materials", "roughness", lambda r: r / 0),
    "materials.emission must have shape": lambda: edited("materials", "emission", lambda e: e[0]),
    "scene.lights holds a NaN": lambda: edited("lights", "intensity", lambda i: i / 0),
    "scene.normals is on meta": lambda: edited("", "normals", lambda n: n.to("meta")),
    "to_world's last row": lambda: Camera.from_matrix(translation(1, 2, 3).T),
    "K's last row": lambda: Camera.from_opencv(
        [[9, 0, 0], [0, 9, 0], [4, 4, 1]], torch.eye(4), 8, 8
    ),
    "camera.fov_y holds a NaN": lambda: trace(camera=replace(front_camera(), fov_y=torch.nan)),
    "meshes must be a list, not one Mesh": lambda: Scene.build(wall()),
    "lights cannot hold a Mesh": lambda: Scene.build([], lights=[wall()]),
    "scene.material_ids must be int32": lambda: edited("", "material_ids", torch.Tensor.float),
    "environment must have pixels, of linear": lambda: edited("", "environment", torch.Tensor.byte),
    "is not a torch device": lambda: trace().to(torch.float16),
    "Frame.depth must have shape": lambda: Frame(
        color=torch.ones(1, 3, 2, 2), depth=torch.ones(2, 2)
    ),
}


@pytest.mark.parametrize("message", MISTAKES)
def test_a_mistake_is_named(message):
    with pytest.raises(ArgumentError, match=message):
        MISTAKES[message]()


def test_a_missing_device_is_named():
    with pytest.raises(BackendError, match="cuda:99"):
        Scene.build([wall()], device="cuda:99")


def test_plain_python_values_stand_for_a_scenes_parts():
    scene = Scene.build(mesh for mesh in [wall(0, lambert(1.0, textures={}))])
    scene.lights = [SunLight(direction=(0, 0, -1))]
    scene.lights += [SunLight(direction=(0, 0, -1), irradiance=(1, 1, 1))]
    scene.textures, scene.materials.textures[0] = (
        {"t": torch.full((1, 2, 2), 0.5)},
        {"base_color": "t"},
    )
    camera = replace(front_camera(), fov_y=30.0)
    assert render(scene.at(torch.tensor(0.5)), camera).color.mean().item() == pytest.approx(
        1 / torch.pi, rel=1e-4
    )


def test_a_frame_keeps_the_camera_that_it_was_rendered_with():
    camera = front_camera(3)
    frame = trace(camera=camera)
    camera.to_world[0, 2, 3] = 9
    assert frame.camera.eye[0, 2] == 3


def test_optimising_a_tensor_that_the_scene_copied_is_noticed():
    color = torch.full((3,), 0.5, requires_grad=True)
    scene = Scene.build([wall(0, Material(base_color=color))])
    trace(scene)
    color.data -= 0.1
    with pytest.warns(StillrayWarning, match="build the scene each step"):
        trace(scene.at(1))


def test_a_texture_without_uvs_is_noticed():
    mesh = Mesh(TRIANGLE, [[0, 1, 2]], lambert(name="oak", textures={"base_color": "t"}))
    with pytest.warns(StillrayWarning, match="'oak' has textures but its meshes have no UVs"):
        trace(Scene.build([mesh], textures={"t": torch.ones(3, 2, 2)}))


@pytest.mark.parametrize("dtype", [torch.float64, torch.float16])
def test_the_default_dtype_changes_nothing(dtype):
    def gradient():
        scene = interior()
        wanted = scene.materials.base_color.requires_grad_()
        return torch.autograd.grad(render(scene, bounces=2).color.sum(), wanted)[0]

    expected = gradient()
    torch.set_default_dtype(dtype)
    try:
        assert torch.equal(gradient(), expected)
        assert torch.get_default_dtype() == dtype
    finally:
        torch.set_default_dtype(torch.float32)


def test_a_vertex_too_far_for_float32_is_refused_and_one_just_inside_renders():
    sun = SunLight(direction=(0, 0, -1))
    scene = Scene.build([wall(0, size=1e9)], lights=[sun])
    assert render(
        scene, Camera.look_at((0, 0, 1e8), (0, 0, 0))
    ).color.mean().item() == pytest.approx(0.5 / torch.pi)
    scene.vertices = scene.vertices * 1e11
    with pytest.raises(ArgumentError, match=r"within 1e\+09 m"):
        render(scene, front_camera())

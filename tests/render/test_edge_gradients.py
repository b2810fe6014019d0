"""Gradients of what moves, against finite differences and closed forms."""

import gc
import math
from dataclasses import replace

import pytest
import torch

from edge_cases import (
    CASES,
    ahead,
    differences,
    gradients,
    loss,
    shadowed,
    shift,
    silhouette,
    sun_along,
)
from stillray import ArgumentError
from stillray.render import Camera, Material, Mesh, PathTracer, PointLight, Scene
from stillray.render.boundaries.edges import Edges
from stillray.render.integrators import backward
from stillray.render.shading.triangles import Triangle
from support import (
    assert_mean,
    ball,
    box,
    ceiling_lamp,
    floor,
    lambert,
    lamp,
    quad,
    render,
    wall,
    white_sky,
)

NOISY = {
    "two veils' opacity",
    "a veil's opacity, by its light and shade",
    "a ball's shadow from the sun",
    "a shadow, by the camera's place",
    "a highlight, by a bulb's radius",
    "a shadow in indirect light",
    "a shadow on a reflector",
    "a blended card's place",
    "a shadow from the sky",
    "a reflector's size",
    "a smooth ball's size",
    "a shadow, by the sun's direction",
}
CURVATURE = 0.01
"""The central differences' own error, which falls with the square of their step."""


def check(name, device="cpu"):
    spp, resolves = (16, 0.45) if name in NOISY else (4, 0.15)
    assert_mean(gradients(name, spp, device), differences(name, 32), CURVATURE, resolves)


@pytest.mark.parametrize("name", CASES)
def test_it_is_the_gradient_of_finite_differences(name, device):
    check(name, device)


@pytest.mark.parametrize(
    ("name", "term"),
    [
        ("a flat-shaded cube's turn", "outline_terms"),
        ("a soft shadow, by the light's place", "shadow_terms"),
        ("a shadow in indirect light", "shadow_terms"),
        ("an area light's size", "jacobian"),
        ("a reflector's size", "jacobian"),
    ],
)
def test_that_check_fails_without_each_term(name, term, monkeypatch):
    pinned = Triangle.pinned
    if term == "jacobian":
        monkeypatch.setattr(Triangle, "pinned", lambda *a: (pinned(*a)[0], pinned(*a)[1].detach()))
    else:
        monkeypatch.setattr(backward, term, lambda *_: ())
    with pytest.raises(AssertionError, match=r"^off by"):
        check(name)


@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1e-3, 0), (1e3, 0), (1, 100)])
def test_a_triangles_area_in_the_picture_has_its_closed_form_gradient(scale, offset, device):
    flat = torch.tensor([[-0.61, -0.43], [0.72, -0.28], [0.13, 0.66]], requires_grad=True)
    corners = torch.nn.functional.pad(flat, (0, 1)) * scale + offset
    camera = Camera.from_matrix(shift(offset, offset, offset + scale), fov_y=90)
    scene = Scene.build([Mesh(corners, [[0, 1, 2]], lamp())], cameras=[camera], device=device)
    frame = render(scene, bounces=0, size=16, gradient_spp=16)
    (found,) = torch.autograd.grad(frame.color.mean(), flat)
    (expected,) = torch.autograd.grad(torch.linalg.det(flat[1:] - flat[0]) / 2 / 4, flat)
    # 1024 samples are spread evenly along the outline, so each of a corner's two edges has its
    # share to within one.
    perimeter = (flat - flat.roll(1, 0)).norm(dim=1).sum()
    assert torch.allclose(found, expected, atol=2 * float(perimeter.detach()) / 4 / 1024)


def test_an_edge_that_passes_behind_the_camera_or_out_of_a_crop_is_clipped():
    height = torch.tensor(0.0, requires_grad=True)
    strip = quad((0.5, -1, 0), (0.3, 0, 0), (0, 0, -1e3), lamp())
    scene = Scene.build([strip], cameras=[Camera.from_matrix(torch.eye(4), fov_y=90)])
    scene = scene.moved(shift(y=height))
    # It shows as a triangle from the horizon, 0.6 / (1 - height) wide at the picture's foot.
    for crop, share in ((None, 1), ((8, 12, 8, 4), 3 / 4)):
        color = render(scene, bounces=0, size=16, gradient_spp=64, crop=crop).color
        (found,) = torch.autograd.grad(color[0, 0].sum() / 16**2, height, retain_graph=True)
        assert float(found) == pytest.approx(share * 0.6 / 2 / 4, rel=0.01)


def split(mesh):
    """Each face with vertices and UVs of its own."""
    corners = mesh.vertices[mesh.faces.flatten()]
    uvs = torch.rand(len(corners), 2, generator=torch.Generator().manual_seed(0))
    return Mesh(corners, torch.arange(len(corners)).view(-1, 3), mesh.material, uvs=uvs)


def test_a_mesh_split_at_seams_has_the_gradient_of_the_welded_one():
    found, globe = [], ball(lambert(0.3), 0.3, (0.1, 1, 0), rings=5)
    for mesh in (globe, split(globe)):
        size = torch.ones((), requires_grad=True)
        grown = replace(
            mesh, vertices=(mesh.vertices - globe.vertices.mean(0)) * size + globe.vertices.mean(0)
        )
        camera = Camera.look_at((0, 2.5, 2), (0, 0.5, 0))
        scene = replace(shadowed(occluder=grown, lights=[sun_along(0.3, 5)]), cameras=[camera])
        colors = [
            render(scene, size=12, gradient_spp=8, seed=seed).color.mean() for seed in range(12)
        ]
        found.append(
            torch.stack([torch.autograd.grad(c, size, retain_graph=True)[0] for c in colors])
        )
    assert_mean(found[0].double(), found[1].double(), resolves=0.3)


def test_welding_leaves_a_cube_its_twelve_edges_even_if_its_faces_are_doubled():
    for copies in (1, 2):
        scene = Scene.build(box(lambert()) * copies)
        table = torch.cat([scene.vertices, scene.normals], dim=1)
        edges = Edges.of(table, torch.cat([scene.faces, scene.material_ids[:, None]], dim=1))
        assert edges.at(table).opening().tolist() == pytest.approx([math.pi / 2] * 12)


def test_moving_the_camera_is_moving_the_scene_the_other_way():
    meshes = [floor(0, Material(roughness=0.6), 3), *box(lambert(0.4), (0.3,) * 3, (0, 0.5, 0))]
    scene = Scene.build([*meshes, ceiling_lamp()])
    pose = Camera.look_at((1, 1.5, 2.5), (0, 0.3, 0)).to_world[0]
    one, other = (torch.zeros(3, requires_grad=True) for _ in range(2))
    options = {"bounces": 2, "size": 12, "spp": 4}
    loss(render(scene, Camera.from_matrix(shift(*one) @ pose), **options).color).backward()
    loss(render(scene.moved(shift(*-other)), Camera.from_matrix(pose), **options).color).backward()
    assert torch.allclose(one.grad, other.grad, atol=1e-3 * float(one.grad.abs().max()))


def test_each_view_of_a_batch_gets_its_own_gradient():
    places = torch.zeros(2, requires_grad=True)
    scene = shadowed(lights=[PointLight(position=(0, 2, 0))])
    poses = torch.stack([shift(x) @ scene.cameras[0].to_world[0] for x in places])
    colors = render(scene, Camera.from_matrix(poses, 110.0), size=12, gradient_spp=64).color
    (loss(colors) * torch.tensor([1.0, -2.0])).sum().backward()
    assert float(places.grad[1] / places.grad[0]) == pytest.approx(-2, rel=0.05)


@pytest.mark.parametrize("buffer", ["albedo", "emission", "roughness"])
def test_other_means_have_their_silhouettes_too(buffer):
    x = torch.zeros((), requires_grad=True)
    paint = Material(base_color=(0.6,) * 3, emission=(0.6,) * 3, roughness=0.8, specular=1e-4)
    back = Material(base_color=(0.2,) * 3, emission=(0.2,) * 3, roughness=0.4, specular=1e-4)
    half = quad((-4.9, 0, 0), (5, 0, 0), (0, 5, 0), paint, name="it")
    camera = Camera.from_matrix(shift(z=1), fov_y=90)
    scene = Scene.build([half, wall(-1, back)], cameras=[camera]).moved(shift(x), "it")
    getattr(render(scene, bounces=0), buffer).mean().backward()
    assert float(x.grad) == pytest.approx(0.4 / 2, rel=1e-3)


def test_edges_cost_nothing_unless_something_moves(monkeypatch):
    scene = shadowed(ceiling_lamp(), lights=[sun_along(0, 1)], environment=white_sky())
    leaves = [scene.materials.base_color, scene.lights.intensity, scene.normals, scene.environment]
    for leaf in leaves:
        leaf.requires_grad_()
    monkeypatch.setattr(Edges, "of", None)
    monkeypatch.setattr(Triangle, "pinned", None)
    render(scene, bounces=2).color.mean().backward()
    scene.lights.size.requires_grad_()
    with pytest.raises(TypeError, match="not callable"):
        render(scene, bounces=2).color.mean().backward()


def test_moving_geometry_changes_no_other_gradient_and_the_gradient_is_linear():
    scene = Scene.build(
        [floor(0, Material(roughness=0.4)), ball(lambert(), 0.4, (0, 0.6, 0), 4), ceiling_lamp()],
        lights=[PointLight(position=(1, 2, 1), radius=0.4)],
        cameras=[Camera.look_at((0, 2, 3), (0, 0.4, 0))],
    )
    colors = scene.materials.base_color.requires_grad_()
    (alone,) = torch.autograd.grad(render(scene, bounces=3).color.mean(), colors)
    color = render(
        replace(scene, vertices=(vertices := scene.vertices.clone().requires_grad_())), bounces=3
    ).color
    parts = [color[..., :4].sum() / color.numel(), color[..., 4:].sum() / color.numel()]
    left, right, whole = (
        torch.autograd.grad(one, (colors, vertices), retain_graph=True)
        for one in (*parts, sum(parts))
    )
    assert torch.allclose(whole[0], alone, rtol=1e-4, atol=1e-7)
    assert torch.allclose(whole[1], left[1] + right[1], atol=1e-5)


def test_awkward_meshes_have_finite_gradients(device):
    corners = torch.tensor(
        [[-1.0, -1, 0], [1, -1, 0], [0, 1, 0], [0, -1, 0], [0, 0, 1], [0, 0, -1]]
    )
    faces = [[0, 1, 2], [0, 1, 2], [2, 1, 0], [0, 3, 1], [0, 0, 2], [0, 1, 4], [0, 1, 5]]
    glass = ball(
        Material(transmission=1.0, roughness=0.0, absorption=(1, 1, 1)), 0.3, (0.5, 0, 1), 4
    )
    scene = Scene.build(
        [Mesh(corners, faces, Material(roughness=0.3)), glass, floor(-1), ceiling_lamp()],
        lights=[PointLight(position=(0, 1, 0)), sun_along(0, 0)],
        environment=white_sky(),
        device=device,
    )
    camera = Camera.from_matrix(shift(z=3)).to(device)
    leaves = [
        scene.vertices,
        scene.lights.position,
        scene.lights.size,
        camera.to_world,
        camera.fov_y,
    ]
    for leaf in leaves:
        leaf.requires_grad_()
    frame = PathTracer(3, wavefront=700)(scene, camera, width=16, height=9, spp=4)
    sum(one.mean() for one in frame.buffers().values() if one.is_floating_point()).backward()
    assert all(leaf.grad.isfinite().all() and leaf.grad.abs().max() < 1e4 for leaf in leaves)


def test_a_loop_that_moves_vertices_holds_no_more_at_step_50_than_at_step_5():
    scene, held = Scene.build([ball(lambert(), 0.5), floor(-1)], environment=white_sky()), {}
    optimizer = torch.optim.Adam([scene.vertices.requires_grad_()], 1e-3)
    for step in range(1, 51):
        optimizer.zero_grad()
        tracer = PathTracer(bounces=int(step % 5 == 0))  # shadows take most of the time
        tracer(scene, scene.cameras[0], width=4, height=4, seed=step).color.sum().backward()
        optimizer.step()
        if step in (5, 50):
            gc.collect()
            held[step] = sum(type(one) is torch.Tensor for one in gc.get_objects())
    assert scene.vertices.grad.any()
    assert held[50] <= held[5]


def test_a_scene_with_nothing_in_view_or_no_edges_has_a_zero_gradient():
    for scene in (
        Scene.build([], environment=white_sky()),
        Scene.build([wall(9)], environment=white_sky()),
    ):
        camera = ahead()
        render(
            scene, replace(camera, fov_y=camera.fov_y.requires_grad_()), bounces=2
        ).color.mean().backward()
        assert abs(float(camera.fov_y.grad)) < 1e-6


def test_moved_turns_normals_and_names_what_it_cannot_move():
    scene = Scene.build([replace(ball(lambert(), smooth=True), name="ball"), wall(name="wall")])
    stretch = torch.diag(torch.tensor([2.0, 1, 1, 1]))
    moved, expected = (
        scene.moved(stretch, ["ball"]),
        ball(lambert(), smooth=True).transformed(stretch),
    )
    assert torch.allclose(moved.normals[:-4], expected.normals, atol=1e-6)
    assert torch.equal(moved.vertices[-4:], scene.vertices[-4:])
    for indices in (scene.object_ids[0], scene.object_ids[:2].numpy()):
        assert torch.equal(scene.moved(stretch, indices).vertices, moved.vertices)
    with pytest.raises(ArgumentError, match="no object 'cube'; it has 'ball', 'wall'"):
        scene.moved(stretch, "cube")
    with pytest.raises(ArgumentError, match="neither mirror nor flatten"):
        silhouette(0.0).moved(torch.diag(torch.tensor([-1.0, 1, 1, 1])))

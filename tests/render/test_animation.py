"""Rigs, skins and morphs against glTF's formulas, worked one vertex at a time with SciPy."""

import copy
import pickle
from dataclasses import dataclass, replace

import numpy as np
import pytest
import torch
from scipy.interpolate import CubicHermiteSpline
from scipy.spatial.transform import Rotation, Slerp

from stillray import ArgumentError, StillrayWarning
from stillray.render import Camera, Mesh, Scene, SpotLight, SunLight, TextureMapping
from stillray.render.scene.animation import bind
from stillray.render.scene.binding import Binding, Influences, Skin, Targets, attach
from stillray.render.scene.rig import Node, Rig
from stillray.render.scene.textures import Encoded
from stillray.render.scene.tracks import INTERPOLATIONS, Track
from support import front_camera, lambert, lamp, render, translation, uniforms, wall

PARENTS = [3, -1, 0, 1, 2, -1, 4, 1]  # some children come before their parents
TARGETS, VERTICES = 5, 9
TIMES = [-1.0, 0.0, 0.37, 0.5, 0.9, 1.21, 1.7, 2.0, 7.0]
ATTRIBUTES = ("vertices", "normals", "tangents")


def sample(track, seconds):
    """A track's value, as the specification's appendix on interpolation gives it."""
    times, values = track.times, track.values
    seconds = np.clip(seconds, times[0], times[-1])
    if track.interpolation == "STEP":
        return values[np.flatnonzero(times <= seconds)[-1]]
    if track.interpolation == "CUBICSPLINE":
        k = min(np.flatnonzero(times <= seconds)[-1], len(times) - 2)
        slopes = [values[k, 2], values[k + 1, 0]]
        return CubicHermiteSpline(times[k : k + 2], values[k : k + 2, 1], slopes)(seconds)
    if track.path == "rotation":
        return Slerp(times, Rotation.from_quat(values))(seconds).as_quat()
    return np.array([np.interp(seconds, times, column) for column in values.T])


@dataclass
class Model:
    """A random rig with a rigid mesh, a morphing one, and one that morphs and is skinned."""

    nodes: list
    tracks: list
    parts: list

    @classmethod
    def random(cls, interpolation="LINEAR", seed=0, shaded=True):
        rng = np.random.default_rng(seed)
        draw = {
            "translation": lambda *keys: rng.normal(size=(*keys, 3)),
            "rotation": lambda *keys: rng.normal(size=(*keys, 4)),
            "scale": lambda *keys: rng.uniform(0.7, 1.3, (*keys, 3)),
            "weights": lambda *keys: rng.normal(size=(*keys, TARGETS)),
        }
        nodes = [Node(parent=p, **{k: make() for k, make in draw.items()}) for p in PARENTS]
        nodes[2] = Node(parent=PARENTS[2], matrix=affine(rng))
        nodes[7].scale = nodes[7].scale * [1, -1, 1]
        tracks = []
        for node, path in [(n, p) for n in (0, 3, 6) for p in draw] + [(7, "translation")]:
            times = [0.1 * node, 0.9, rng.uniform(1, 1.6), 2.0 if node else 1.65]
            values = draw[path](4, 3) if interpolation == "CUBICSPLINE" else draw[path](4)
            tracks.append(Track(node, path, times, values, interpolation=interpolation))
        rig, offsets = Rig(nodes, tracks), 0.1 * rng.normal(size=(3, TARGETS, VERTICES, 3))
        offsets[:, 1:3, :4] = 0
        targets = Targets(positions=offsets[0], normals=offsets[1], tangents=offsets[2])
        skin = Skin([6, 5, 0, 4], [affine(rng) for _ in range(4)])
        weights = rng.dirichlet(np.ones(8), VERTICES) * (np.arange(8) % 3 > 0)
        influences = Influences(rng.integers(4, size=(VERTICES, 8)), weights)
        bindings = [
            Binding(rig, 7, offset=affine(rng)),
            Binding(rig, 5, targets=targets),
            Binding(rig, 6, targets=targets),
            Binding(rig, 3, skin=skin, influences=influences, targets=targets),
        ]
        return cls(nodes, tracks, [(random_mesh(rng, shaded), one) for one in bindings])

    def scene(self, **more):
        rig = self.parts[0][1].rig
        camera = attach(rig, 3, Camera.from_matrix(torch.eye(4), ortho_height=2))
        spot = attach(rig, 0, SpotLight(position=(0, 0, 0), direction=(0, 0, -1)))
        meshes = [bind(*part) for part in self.parts]
        return Scene.build(meshes, cameras=[camera], lights=[SunLight(), spot], **more)

    def state(self, node, seconds):
        own = {one.path: sample(one, seconds) for one in self.tracks if one.node == node}
        return replace(self.nodes[node], **own)

    def matrix(self, index, seconds):
        if index < 0:
            return np.eye(4)
        node, local = self.state(index, seconds), np.eye(4)
        local[:3, :3] = Rotation.from_quat(node.rotation).as_matrix() @ np.diag(node.scale)
        local[:3, 3] = node.translation
        return self.matrix(node.parent, seconds) @ (local if node.matrix is None else node.matrix)

    def attributes(self, seconds):
        """The scene's vertices, normals and tangents."""
        world = [self.matrix(node, seconds) for node in range(len(self.nodes))]
        rows = []
        for mesh, binding in self.parts:
            weights = self.state(binding.node, seconds).weights
            for row in range(VERTICES):
                own = [getattr(mesh, key)[row, :3].detach().double().numpy() for key in ATTRIBUTES]
                if binding.targets is not None:
                    offsets = vars(binding.targets).values()
                    own = [rest + weights @ all_[:, row] for rest, all_ in zip(own, offsets)]
                rows.append(moved(vertex_matrix(binding, row, world), *own))
        return [torch.tensor(np.array(column)).float() for column in zip(*rows)]


def vertex_matrix(binding, row, world):
    if binding.skin is None:
        return world[binding.node] @ (np.eye(4) if binding.offset is None else binding.offset)
    skin, pulls = binding.skin, zip(binding.influences.joints[row], binding.influences.weights[row])
    return sum(w * world[skin.nodes[joint]] @ skin.inverse_binds[joint] for joint, w in pulls)


def moved(matrix, position, normal, tangent):
    linear = matrix[:3, :3]
    normal, tangent = np.linalg.solve(linear.T, normal), linear @ tangent
    return (
        linear @ position + matrix[:3, 3],
        normal / np.linalg.norm(normal),
        [*tangent / np.linalg.norm(tangent), np.sign(np.linalg.det(linear))],
    )


def affine(rng):
    return np.vstack([np.eye(3, 4) + 0.2 * rng.normal(size=(3, 4)), [0, 0, 0, 1]])


def random_mesh(rng, shaded):
    vertices, normals, tangents = rng.normal(size=(3, VERTICES, 3))
    more = {"normals": normals, "tangents": np.c_[tangents, np.ones(VERTICES)]} if shaded else {}
    return Mesh(vertices, np.arange(VERTICES).reshape(-1, 3), **more)


def assert_near(actual, expected):
    torch.testing.assert_close(actual.cpu(), torch.as_tensor(expected).float(), atol=1e-4, rtol=0)


@pytest.mark.parametrize("interpolation", INTERPOLATIONS)
def test_vertices_normals_and_tangents_are_the_specifications(device, interpolation):
    model = Model.random(interpolation)
    scene = model.scene(device=device)
    assert scene.duration == 2
    for seconds in TIMES:
        scene = scene.at(seconds)
        for key, expected in zip(ATTRIBUTES, model.attributes(seconds)):
            assert_near(getattr(scene, key), expected)


def test_cameras_and_lights_follow_their_nodes_without_their_scale():
    model = Model.random()
    for seconds in TIMES:
        scene = model.scene().at(seconds)
        camera, lights = scene.cameras[0], scene.lights
        for node, place, ahead in (
            (3, camera.eye[0], camera.forward[0]),
            (0, lights.position[1], lights.direction[1]),
        ):
            back, origin = model.matrix(node, seconds)[:3, 2:].T
            assert_near(place, origin)
            assert_near(ahead, -back / np.linalg.norm(back))
        assert_near(camera.to_world[0, :3, :3] @ camera.to_world[0, :3, :3].T, torch.eye(3))
        assert camera.ortho_height == 2


def test_two_keys_at_one_time_make_a_jump():
    track = Track(0, "translation", [0, 1, 1, 2], [[x, 0, 0] for x in (0, 1, 5, 7)])
    rig = Rig([Node()], [track])
    assert [rig.pose(t).matrices[0, 0, 3] for t in (0.75, 1, 1.5)] == pytest.approx([0.75, 5, 6])


def test_what_is_keyed_but_never_changes_is_still():
    rig = Rig([Node()], [Track(0, "translation", [0, 1], [[0, 0, 2]] * 2)])
    scene = Scene.build([bind(wall(), Binding(rig, 0))])
    assert scene.duration == 0
    assert (scene.vertices[:, 2] == 2).all()


@pytest.mark.parametrize("scale", [(-1, 1, 1), (-1, -1, 1)])
def test_a_moving_lamp_under_a_mirrored_node_glows_from_its_front(scale):
    slide = Track(1, "translation", [0, 1], [[0, 0, 0], [0, 0, 1]])
    rig = Rig([Node(scale=scale), Node(parent=0)], [slide])
    scene = Scene.build([bind(wall(0, lamp()), Binding(rig, 1))]).at(0.5)
    assert (render(scene, front_camera(), 0).color == 1).all()


def test_gradients_reach_a_skinned_meshs_rest_shape_through_at_and_to(device):
    model = Model.random()
    mesh, generator = model.parts[3][0], torch.Generator().manual_seed(0)
    upstream = torch.randn(3, 4 * VERTICES, 3, generator=generator)

    def loss(attributes):
        return sum((one.cpu()[:, :3] * u).sum() for one, u in zip(attributes, upstream))

    leaves = [getattr(mesh, key).requires_grad_() for key in ATTRIBUTES]
    scene = model.scene().at(0.3).to(device).at(1.3)
    gradients = torch.autograd.grad(loss([getattr(scene, key) for key in ATTRIBUTES]), leaves)
    for leaf, gradient in zip(leaves, gradients):
        step = 1e-3 * torch.randn(leaf.shape, generator=generator)
        leaf.data += step
        above = loss(model.attributes(1.3))
        leaf.data -= 2 * step
        difference = (above - loss(model.attributes(1.3))) / 2
        leaf.data += step
        assert (gradient * step).sum().item() == pytest.approx(difference.item(), rel=0.01)


def test_a_motion_function_is_asked_afresh_and_gets_gradients():
    speed = torch.tensor(1.0, requires_grad=True)
    slide = wall(
        motion=lambda seconds: torch.eye(4) + (translation(z=1) - torch.eye(4)) * speed * seconds
    )
    scene = Scene.build([slide])
    assert torch.autograd.grad(scene.at(2).vertices[0, 2], speed)[0] == 2
    speed.data += 1
    assert scene.at(2).vertices[0, 2] == 4


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda one: pickle.loads(pickle.dumps(one))])
def test_a_copy_moves_as_the_original_does(duplicate):
    scene = Model.random().scene().merged(Model.random(seed=1).scene(), translation(1)).at(0.4)
    ours, expected = duplicate(scene).at(1.1), scene.at(1.1)
    assert torch.equal(ours.vertices, expected.vertices)
    assert torch.equal(ours.lights.position, expected.lights.position)
    assert torch.equal(ours.cameras[1].to_world, expected.cameras[1].to_world)


def test_changing_one_moment_in_place_leaves_the_others_alone():
    scene = Model.random().scene()
    expected = scene.at(1).vertices.clone()
    scene.at(1).vertices += 1
    assert torch.equal(scene.at(1).vertices, expected)


@pytest.mark.parametrize(
    ("message", "mistake"),
    {
        "form a cycle": lambda: Rig([Node(parent=1), Node(parent=2), Node(parent=0)]),
        "in rising order": lambda: Track(0, "scale", [1, 0], np.ones((2, 3))),
        "has 3 numbers a key, not 4": lambda: Rig([Node()], [Track(0, "rotation", [0], [1, 0, 0])]),
        "joint is outside the 1 joints": lambda: Binding(
            Rig([Node()]), 0, skin=Skin([0]), influences=Influences([[1]], [[1]])
        ),
        "is it transposed": lambda: Scene.build([]).merged(Scene.build([]), translation(1).T),
        "singular": lambda: Scene.build([]).merged(Scene.build([]), np.diag([1, 0, 1, 1])),
        "must be a Scene": lambda: Scene.build([]).merged(wall()),
    }.items(),
)
def test_a_mistake_is_named(message, mistake):
    with pytest.raises(ArgumentError, match=message):
        mistake()


@pytest.mark.parametrize("mirror", [1, -1])
def test_merged_scenes_move_as_they_did_apart(device, mirror):
    rng = np.random.default_rng(0)
    flat = Model.random("STEP", seed=1, shaded=False).scene(duration=0.8, device=device)
    slider = Scene.build([wall(motion=translation)], duration=3)
    model, (inner, outer) = Model.random(), (affine(rng), affine(rng) * [mirror, 1, 1, 1])
    guest = model.scene().at(0.6)
    guest.vertices = guest.vertices + 1
    both = flat.merged(slider.merged(guest, inner), outer)
    assert both.duration == 3
    for seconds in (0.0, 0.5, 1.3, 2.5):
        scene, first, last = both.at(seconds), flat.at(seconds), guest.at(seconds)
        positions, normals, tangents = (a.double().numpy() for a in model.attributes(seconds))
        rows = zip(positions + 1, normals, tangents[:, :3])
        expected = [np.array(one) for one in zip(*(moved(outer @ inner, *row) for row in rows))]
        expected[2][:, 3] *= tangents[:, 3]
        for key, values in zip(ATTRIBUTES, expected):
            assert_near(getattr(scene, key)[-len(values) :], values)
        assert torch.equal(scene.vertices[: len(first.vertices)], first.vertices)
        assert not scene.normals[: len(first.vertices)].any()
        assert_near(scene.vertices[len(first.vertices)], (outer @ [seconds - 10, -10, 0, 1])[:3])

        whole = torch.tensor(outer @ inner).float()[:3]
        assert_near(scene.lights.position[:2], first.lights.position.cpu())
        assert_near(scene.lights.position[2:], last.lights.position @ whole[:, :3].T + whole[:, 3])
        assert_near(scene.lights.direction[2:], last.lights.direction @ whole[:, :3].T)
        assert_near(scene.cameras[0].to_world, first.cameras[0].to_world.cpu())
        assert_near(scene.cameras[2].eye, last.cameras[0].eye @ whole[:, :3].T + whole[:, 3])


@pytest.mark.parametrize("ortho_height", [0, 3])
def test_a_merged_scene_looks_the_same_from_its_own_camera(ortho_height):
    def picture(color):
        material = lamp(textures={"emission": "paint"})
        camera = Camera.look_at((1, 0.5, 3), (0, 0, 0), ortho_height=ortho_height)
        textures = {"paint": torch.tensor(color)[:, None, None]}
        return Scene.build([wall(0, material, 1, name="art")], textures=textures, cameras=[camera])

    red, green = picture([1.0, 0, 0]), picture([0, 1.0, 0])
    to_world = torch.tensor([[0, 0, 2, 50], [0, 2, 0, 0], [-2, 0, 0, 9], [0, 0, 0, 1.0]])
    mirrored = translation(y=50) @ torch.diag(torch.tensor([-1.0, 1, 1, 1]))
    scene = red.merged(green, to_world).merged(green, mirrored)
    assert list(scene.textures) == ["paint", "paint.2"]
    assert scene.object_names == ["art"] * 3
    for index, alone in enumerate([red, green, green]):
        frame, expected = (
            render(scene, scene.cameras[index], 0, jitter=(0, 0)),
            render(alone, None, 0, jitter=(0, 0)),
        )
        assert_near(frame.color, expected.color.flip(3) if index == 2 else expected.color)
        assert frame.object_id.max() == frame.material_id.max() == index
    scene.materials.textures[0].clear()
    assert red.materials.textures[0] == {"emission": "paint"}


def test_gradients_reach_the_placing_matrix_and_the_merged_scenes():
    to_world, guest = translation(z=1).requires_grad_(), Scene.build([wall(motion=translation)])
    color = guest.materials.base_color.requires_grad_()
    scene = Scene.build([wall(-5, lambert())]).merged(guest, to_world)
    frame = render(scene.at(2), front_camera(), jitter=(0, 0))
    (frame.depth.mean() + frame.albedo.sum(dim=1).mean()).backward()
    assert_near(to_world.grad[2], [0, 0, 0, -1])
    assert_near(color.grad, [[1, 1, 1]])
    color.data += 0.1
    with pytest.warns(StillrayWarning, match="holds its old value"):
        render(scene)


def test_a_step_falls_on_the_frame_that_its_float32_time_stands_for():
    times, places = np.float32(np.arange(8) / 30), np.arange(8)[:, None] * [1, 0, 0]
    rig = Rig([Node()], [Track(0, "translation", times, places, interpolation="STEP")])
    assert [rig.pose(i / 30).matrices[0, 0, 3] for i in range(8)] == list(range(8))


def test_a_mesh_that_grows_from_nothing_under_a_mirror_keeps_its_front():
    nodes = [Node(scale=(-1, 1, 1)), Node(parent=0)]
    rig = Rig(nodes, [Track(1, "scale", [0, 1], [[0, 0, 0], [1, 1, 1]])])
    scene = Scene.build([bind(wall(0, lamp()), Binding(rig, 1))])
    assert render(scene.at(1), front_camera()).color.min() == 1


def test_the_automatic_camera_sees_all_of_an_animation():
    mesh = wall(0, lamp(), 1, motion=lambda seconds: translation(y=8 * seconds))
    scene = Scene.build([mesh], duration=1)
    assert all(render(scene.at(seconds), size=16).color.any() for seconds in (0, 1))


def test_merging_keeps_stored_mips_and_each_scenes_own_uvs():
    texels = (uniforms(8, 8)[None] * 255).byte()
    textures = {"paint": Encoded(texels, False, (torch.zeros_like(texels[:, :4, :4]),))}
    mappings = {"base_color": TextureMapping(uv_set=1)}
    material = lambert(1.0, textures={"base_color": "paint"}, mappings=mappings)
    scene = Scene.build([wall(0, material, 1)], textures=textures)
    other = Scene.build([wall(-9, size=0.01, second_uvs=torch.ones(4, 2))])
    assert scene.textures["paint"].is_floating_point()
    for size in (2, 16):
        alone, merged = (
            render(s, front_camera(1), size=size) for s in (scene, other.merged(scene))
        )
        torch.testing.assert_close(merged.albedo, alone.albedo)

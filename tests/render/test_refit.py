"""What is refitted, what is built again, and what is left alone. `test_rays.py` checks the hits."""

from collections import Counter

import pytest
import torch

from stillray.render import Mesh, Scene
from stillray.render.rays import groups, refit
from stillray.render.rays.bvh import fit_tree, plan_tree
from stillray.render.rays.groups import scene_accelerator
from support import ball, front_camera, lambert, lamp, render, translation, wall


def dust(count, seed=0):
    """Small triangles' vertices `[3 count, 3]`, all over a unit cloud."""
    generator = torch.Generator().manual_seed(seed)
    middles, corners = (torch.randn(count, k, 3, generator=generator) for k in (1, 3))
    return (middles + 0.02 * corners).view(-1, 3)


def dust_mesh(count, **more):
    return Mesh(dust(count), torch.arange(3 * count).view(-1, 3), **more)


@pytest.fixture
def built(monkeypatch):
    """Counts the trees that are planned, or built by Embree, by their number of triangles."""
    counts = Counter()

    def counted(build):
        def run(positions, triangles):
            counts[len(triangles)] += 1
            return build(positions, triangles)

        return run

    monkeypatch.setattr(refit, "plan_tree", counted(plan_tree))
    monkeypatch.setattr(groups, "EmbreeAccelerator", counted(groups.EmbreeAccelerator))
    return counts


def prepare(scene):
    """Make its accelerator, by a back end that refits."""
    scene_accelerator(scene, backend="tensor" if scene.device.type == "cpu" else "auto")


@pytest.mark.parametrize(
    ("count", "scale", "away"),
    [(1, 1, 0), (3, 1, 0), (5000, 1, 0), (300, 1e-3, 1e3), (300, 1e3, 0), (300, 0, 0)],
)
def test_the_kernel_refits_as_the_tensor_code_does(device, count, scale, away):
    if device == "cpu":
        pytest.skip("the kernel needs a GPU")
    faces = torch.arange(3 * count).view(-1, 3)
    faces = torch.cat([faces, torch.arange(count)[:, None] + 7], dim=1).int().to(device)
    topology = plan_tree(dust(count).to(device), faces)
    vertices = (dust(count, seed=1) * scale + away).to(device)
    ours, our_areas = refit.fit_tree_cuda(topology, vertices)
    expected, areas = fit_tree(topology, vertices)
    assert torch.equal(ours.nodes, expected.nodes)
    assert torch.equal(ours.triangles, expected.triangles)
    torch.testing.assert_close(our_areas, areas, rtol=1e-3, atol=0)


def test_motion_and_small_edits_plan_no_tree_again(device, built):
    def tumbling(seconds):
        spin = torch.tensor([[0, -3, 1, 0], [3, 0, -2, 0], [-1, 2, 0, 0], [0, 0, 0, 0.0]])
        return translation(100 * seconds) @ (spin * seconds).matrix_exp()

    parting = ball(lambert(), center=(0, -9, 0))
    parting.motion = lambda seconds: translation(y=-100 * seconds)
    meshes = [dust_mesh(200), dust_mesh(300, motion=tumbling), parting]
    scene = Scene.build(meshes, device=device)
    for seconds in (0, 0.1, 0.5, 2, 0.3):
        prepare(scene.at(seconds))
    scene.vertices = scene.vertices * 10 + 0.01 * scene.vertices.sin()
    prepare(scene)
    assert built == {200: 1, 300 + len(parting.faces): 1}


def test_a_still_tree_is_not_even_refitted(device, monkeypatch):
    scene = Scene.build([dust_mesh(200), dust_mesh(300, motion=translation)], device=device)
    fitted, fit = [], refit.Refitter.fit
    monkeypatch.setattr(refit.Refitter, "fit", lambda *a: fitted.append(fit(*a)) or fitted[-1])
    for seconds in range(3):
        prepare(scene.at(seconds))
    scene.vertices.data[0, 0] += 0.01
    prepare(scene)
    assert [len(tree.triangles) for tree in fitted] == [200, 300, 300, 300, 200, 300]


@pytest.mark.parametrize("scrambled", [2000, 100])
def test_a_scrambled_tree_is_planned_again_at_once_and_only_once(device, built, scrambled):
    scene = Scene.build([dust_mesh(2000)], device=device)
    prepare(scene)
    scene.vertices[: 3 * scrambled] = dust(scrambled, seed=1).to(device)
    prepare(scene)
    assert built == {2000: 2}
    scene.vertices += 1
    prepare(scene)
    assert built == {2000: 2}


def test_a_tree_that_was_planned_for_a_point_is_planned_again(device, built):
    growing = dust_mesh(500, motion=lambda seconds: torch.diag(torch.tensor([seconds] * 3 + [1.0])))
    scene = Scene.build([growing], device=device)
    for seconds in (0, 0, 1, 2, 0, 1):
        prepare(scene.at(seconds))
    assert built == {500: 2}


def test_embree_builds_only_the_group_that_changed(built):
    scene = Scene.build([dust_mesh(200), dust_mesh(300, motion=translation)])
    for seconds in (0, 0, 1):
        scene_accelerator(scene.at(seconds))
    assert built == {200: 1, 300: 2}
    scene.vertices.data[0, 2] += 1
    scene_accelerator(scene.at(1))
    assert built == {200: 2, 300: 2}


@pytest.mark.parametrize("backend", ["auto", "tensor"])
def test_backward_replays_its_own_moment_after_later_ones_were_rendered(device, backend):
    scene = Scene.build([wall(-1, lamp()), wall(0, lamp(), 0.5, motion=translation)], device=device)
    emission = scene.materials.emission.requires_grad_()
    frames = [
        render(scene.at(seconds), front_camera(), 0, tracer={"backend": backend})
        for seconds in (0, 0.3, 5)
    ]
    for frame in frames:
        (gradient,) = torch.autograd.grad(frame.color.sum(), emission)
        assert gradient[1, 0] == (frame.object_id == 1).sum()
    assert frames[0].object_id.any()
    assert not frames[2].object_id.any()

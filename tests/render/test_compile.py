"""Compiled stages give the eager picture, and compile once for a set of features."""

import shutil
from collections import Counter
from unittest.mock import patch

import pytest
import torch
from torch._dynamo.utils import counters

from stillray import StillrayWarning
from stillray.datasets import market
from stillray.render import Camera, Material, PathTracer, PointLight, Scene, TextureMapping, stage
from stillray.render.integrators import compile_policy
from support import ball, box, ceiling_lamp, floor, front_camera, lambert, uniforms, wall


def assert_compiled_is_eager(scene, camera, bounces=3, **call):
    call = {"width": 41, "height": 23} | call
    eager, compiled = (PathTracer(bounces, compile=c)(scene, camera, **call) for c in (False, True))
    for name, buffer in compiled.buffers().items():
        close = torch.isclose(buffer, eager.buffers()[name], rtol=1e-3, atol=1e-4)
        assert close.float().mean() > 0.99, name  # rounding sends a rare path another way


def assert_nothing_compiles_again(build):
    """`build(size)` gives scenes of one set of features, whose tables have other lengths."""
    assert_compiled_is_eager(build(3), front_camera(), bounces=5, spp=2)
    graphs = counters["stats"]["unique_graphs"]
    assert graphs > 0
    cameras = Camera.look_at([(1, 1, 3), (0, 2, 2), (2, 0, 2)], (0, 0, 0))
    assert_compiled_is_eager(
        build(1), cameras, bounces=6, width=16, height=9, seed=7, jitter=(0.1, 0.2)
    )
    assert_compiled_is_eager(
        build(5), cameras[1], bounces=1, spp=3, first_sample=4, crop=(1, 2, 9, 8)
    )
    spp = (uniforms(23, 41) * 3).int()[None, None]
    assert_compiled_is_eager(build(2), front_camera(), spp=spp, variance=True)
    assert_compiled_is_eager(build(2), front_camera(), spp=spp, samples=True)
    scene = build(2)
    scene.materials.base_color.requires_grad_()
    assert_compiled_is_eager(scene, front_camera(2))
    assert counters["stats"]["unique_graphs"] == graphs


def plain(size, device="cpu"):
    balls = [ball(lambert(0.7), 0.4, (k - 1, 0, 0), rings=3 + size) for k in range(size)]
    return Scene.build([floor(-1), ceiling_lamp(), *balls], device=device)


def everything(size, device="cpu"):
    slots = dict.fromkeys(["base_color", "normal", "roughness", "emission", "alpha"], "paint")
    layered = Material(
        **dict.fromkeys(["clearcoat", "anisotropy", "metallic", "alpha"], 0.6),
        **dict.fromkeys(["sheen_color", "specular_color", "metal_k"], (0.3, 0.5, 0.7)),
        blend=True,
        textures={"bump": "paint", "anisotropy": "paint"},
        mappings={"bump": TextureMapping(uv_set=1, wrap="mirror", nearest=True)},
    )
    numbers = uniforms(4, 4)
    ground = floor(-1, layered, second_uvs=numbers[:, :2], colors=numbers, tangents=numbers)
    glass = box(
        Material(transmission=1.0, roughness=0.0, absorption=(1, 2, 3)), (0.5, 0.5, 0.1 * size)
    )
    frosted = wall(1, Material(transmission=1.0, roughness=0.3), 0.2)
    painted = wall(-1, Material(textures=slots), 2)
    meshes = [painted, *glass, frosted, ground, *[ceiling_lamp()] * size]
    paint = uniforms(4, 6 * size**2).view(4, 2 * size, 3 * size)
    lights = [PointLight(position=(k, 1, 2), radius=0.1) for k in range(size)]
    return Scene.build(
        meshes,
        textures={"paint": paint},
        lights=lights,
        environment=paint[:3].clone(),
        device=device,
    )


@pytest.mark.skipif(not shutil.which("c++"), reason="no C++ compiler")
def test_the_cpu_compiler():
    assert_nothing_compiles_again(plain)


def test_every_feature_traces_to_one_graph_a_stage():
    """Through all of the compiler but its code generation, which would take minutes."""
    real = torch.compile

    def trace_only(function, options, **settings):
        return real(function, backend="eager", **settings)

    with patch.object(torch, "compile", trace_only), patch.object(stage, "_programs", {}):
        assert_nothing_compiles_again(everything)


def test_a_games_features_compile_once_as_its_clock_runs():
    real, scene = torch.compile, market(flashlight=True)

    def trace_only(function, options, **settings):
        return real(function, backend="eager", **settings)

    def color(seconds, compile_):
        now, tracer = scene.at(seconds), PathTracer(2, compile=compile_)
        return tracer(now, now.cameras[0], width=64, height=36).color

    with patch.object(torch, "compile", trace_only), patch.object(stage, "_programs", {}):
        torch.testing.assert_close(color(0.3, True), color(0.3, False))
        graphs = counters["stats"]["unique_graphs"]
        torch.testing.assert_close(color(0.7, True), color(0.7, False))
    assert counters["stats"]["unique_graphs"] == graphs


def assert_compiled_gradients_are_eager(scene):
    leaves = [*scene.textures.values()]
    weights = uniforms(3, 41 * 23).view(3, 23, 41).to(scene.device)
    found = []
    for compile_ in (False, True):
        for leaf in leaves:
            leaf.requires_grad_()
        frame = PathTracer(3, compile=compile_)(scene, front_camera(), width=41, height=23, spp=2)
        found.append(torch.autograd.grad((frame.color * weights).mean(), leaves))
    for eager, compiled in zip(*found):
        assert (compiled - eager).norm() <= 0.01 * eager.norm()  # a rare path goes another way
    assert found[0][0].any()


def test_a_compiled_backward_pass_has_the_eager_gradient():
    """Through the making of each stage's backward graph, but not its code generation."""
    real = torch.compile

    def trace_only(function, options, **settings):
        return real(function, backend="aot_eager", **settings)

    scene = plain(2)
    scene.textures["paint"] = uniforms(3, 64).view(3, 8, 8)
    scene.materials.textures[0]["base_color"] = "paint"
    with patch.object(torch, "compile", trace_only), patch.object(stage, "_programs", {}):
        assert_compiled_gradients_are_eager(scene)
        with_graphs = Counter(key[0].__name__ for key in stage._programs if key[2])
    assert with_graphs["_scatter"] == with_graphs["_collect"] == 1


@pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA GPU")
def test_the_gpu_compiler():
    assert_nothing_compiles_again(lambda size: everything(size, "cuda"))


def test_auto_compiles_once_the_work_repays_it_and_says_once_if_it_cannot(monkeypatch):
    cpu, gpu = torch.device("cpu"), torch.device("cuda")
    monkeypatch.setattr(compile_policy, "_traced", Counter())
    jobs = [(cpu, 10**9), (cpu, 10**6), (gpu, 5 * 10**9), (gpu, 5 * 10**9)]
    with patch.object(compile_policy, "_can_compile", return_value=True):
        assert [compile_policy.repays_compiling(*job) for job in jobs] == [True, False, False, True]

    monkeypatch.setenv("CXX", "no-such-compiler")
    compile_policy._can_compile.cache_clear()
    with pytest.warns(StillrayWarning, match="no C") as said:
        decisions = [compile_policy.repays_compiling(cpu, 10**9) for _ in range(2)]
    compile_policy._can_compile.cache_clear()
    assert (decisions, len(said)) == ([False, False], 1)

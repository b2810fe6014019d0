"""Maps of sample counts, per-sample buffers, variance, and merged frames."""

from dataclasses import replace
from functools import cache
from unittest.mock import patch

import pytest
import torch
from torch.testing import assert_close
from torch.utils.data import default_collate

from stillray import ArgumentError
from stillray.denoise import Accumulate, Oidn, Relax, Svgf
from stillray.render import Camera, Frame, Material, PathTracer, Scene
from stillray.render.integrators.world import World
from support import (
    assert_mean,
    ball,
    ceiling_lamp,
    floor,
    front_camera,
    lambert,
    lamp,
    quad,
    render,
    uniforms,
    wall,
    white_sky,
)

CAMERAS = Camera.look_at([(0, 0.5, 3), (1, 1, 3)], (0, 0, 0))
MOST = 4


def stage_scene(device="cpu"):
    """It shows sky, a matte floor and a glossy ball, whose facets differ within a pixel."""
    glossy = ball(Material(base_color=(0.8, 0.4, 0.2), roughness=0.4), 0.7, rings=5)
    meshes = [floor(-0.7, size=2), ceiling_lamp(), glossy]
    return Scene.build(meshes, environment=white_sky(), device=device)


def trace(device="cpu", scene=None, wavefront=None, **call):
    tracer = PathTracer(2, compile=False, wavefront=wavefront)
    call = {"width": 9, "height": 7, "previous_camera": front_camera()} | call
    return tracer(scene or stage_scene(device), CAMERAS, **call)


@cache
def uniform(device, spp, first_sample=0):
    return trace(device, spp=spp, first_sample=first_sample)


def counts(seed=0, most=MOST):
    """`[2, 1, 7, 9]` on the CPU, each of `0..most`."""
    return (uniforms(2, 63, seed) * (most + 1)).int().view(2, 1, 7, 9)


def assert_same(found, expected, where=True):
    """Buffers by name, which differ by the order of float32 sums at most."""
    assert found.keys() == expected.keys()
    where = torch.as_tensor(where, device=found["color"].device)
    assert where.any()
    found, expected = ({k: v * where for k, v in one.items()} for one in (found, expected))
    assert_close(found, expected, rtol=1e-4, atol=1e-5)


def color_gradient(loss, device, **call):
    scene = stage_scene(device)
    colors = scene.materials.base_color.requires_grad_()
    (gradient,) = torch.autograd.grad(
        loss(lambda **more: trace(scene=scene, **call, **more)), colors
    )
    assert gradient.any()
    return gradient


def weighted(color):
    return (color * uniforms(6, 63, seed=9).view(2, 3, 7, 9).to(color.device)).sum()


@pytest.mark.parametrize("wavefront", [None, 50])
def test_each_pixel_of_a_map_is_that_of_a_uniform_render(device, wavefront):
    frame = trace(device, spp=counts(), wavefront=wavefront)
    assert torch.equal(frame.spp, counts().to(device))
    for spp in range(1, MOST + 1):
        assert_same(frame.buffers(), uniform(device, spp).buffers(), counts() == spp)


def test_each_pixel_may_start_at_its_own_sample(device):
    frame = trace(device, spp=1, first_sample=counts(most=2))
    for first in range(3):
        assert_same(frame.buffers(), uniform(device, 1, first).buffers(), counts(most=2) == first)


def test_a_map_may_be_an_array_one_for_all_views_or_that_of_the_crop():
    spp, window = counts()[:1], (2, 1, 5, 4)
    expected = trace(spp=spp.repeat(2, 1, 1, 1)).crop(*window)
    for given in (spp.numpy(), spp[..., 1:5, 2:7].to(torch.uint8)):
        frame = trace(spp=given, crop=window)
        assert_same(frame.buffers(), expected.buffers())
        assert torch.equal(frame.spp, expected.spp)


@pytest.mark.parametrize("samples", [False, True])
def test_the_rays_traced_follow_the_sum(device, samples):
    spp = torch.zeros(1, 1, 8, 8, dtype=torch.int32)
    spp[0, 0, 2, 3], spp[0, 0, 7] = 92, 1
    scene, told = Scene.build([wall(0, lamp())], device=device), []
    call = {"bounces": 0, "tracer": {"wavefront": 25}, "progress": told.append}
    with patch.object(World, "find_surface", autospec=True, side_effect=World.find_surface) as spy:
        frame = render(scene, front_camera(), spp=spp, samples=samples, **call)
    assert [len(one.args[1].reach) for one in spy.call_args_list] == told == [25] * 4
    assert_close(frame.color.cpu(), (spp > 0).float().expand(1, 3, 8, 8))


@pytest.mark.parametrize("spp", [counts(), counts() * 0], ids=["some", "all"])
def test_an_unsampled_pixel_is_black_sky(device, spp):
    frame = trace(device, spp=spp, variance=True).to("cpu")
    sky = {"albedo": 1e-3, "specular_albedo": 1e-3, "roughness": 1}
    sky |= {"object_id": -1, "material_id": -1}
    for name, buffer in (frame.buffers() | {"variance": frame.variance}).items():
        assert (buffer.masked_select(spp == 0) == sky.get(name, 0)).all(), name


@pytest.mark.parametrize("spp", [MOST, counts()], ids=["int", "map"])
def test_each_kept_sample_is_a_render_of_it_alone(device, spp):
    frame = trace(device, spp=spp, samples=True, wavefront=200)
    assert_same(frame.buffers(), trace(device, spp=spp).buffers())
    for index in range(MOST):
        layer = {name: one[:, index] for name, one in frame.samples.items()}
        taken = torch.as_tensor(spp > index, device=device)
        assert_same(layer, uniform(device, 1, index).buffers(), taken)
        for name, one in layer.items():
            assert (one.masked_select(~taken) == (-1 if name.endswith("_id") else 0)).all()


@pytest.mark.parametrize("options", [{}, {"wavefront": 100}, {"samples": True}], ids=str)
@pytest.mark.parametrize("spp", [MOST, counts()], ids=["int", "map"])
def test_variance_is_that_of_the_samples(device, spp, options):
    colors = torch.stack([uniform(device, 1, index).color for index in range(MOST)])
    expected = torch.zeros_like(colors[0])
    for count in range(2, MOST + 1):
        expected += colors[:count].var(dim=0) * torch.as_tensor(spp == count, device=device)
    found = trace(device, spp=spp, variance=True, **options).variance
    assert_close(found, expected, rtol=1e-4, atol=1e-6)


def test_variance_over_the_count_is_the_spread_over_seeds(device):
    """Of independent samples: Sobol's are spread evenly, and so leave less."""
    scene = Scene.build([floor(-0.7), ball(lambert(), 0.7)], environment=white_sky(), device=device)
    call = {"spp": 2 + counts(most=1)[:1, :, :6, :6], "tracer": {"sampler": "random"}}
    frame = render(scene, Camera.cat([front_camera()] * 1024), size=6, variance=True, **call)
    spread = frame.color.unflatten(0, (32, 32)).var(dim=1).mean(dim=(1, 2, 3))
    told = (frame.variance / frame.spp).view(32, -1).mean(dim=1)
    assert_mean(told.cpu().double(), spread.cpu().double(), resolves=0.15)


def test_a_bright_even_pixel_has_no_variance(device):
    scene = Scene.build([wall(0, lamp(12345.678))], device=device)
    assert not render(scene, front_camera(), size=2, spp=100, variance=True).variance.any()


@pytest.mark.parametrize(
    "parts", [[1, 3, 1], [counts(1), 1, counts(2)], [counts(1), counts(2)]], ids=range(3)
)
def test_merged_frames_are_one_render(device, parts):
    call, frames = {"variance": True, "samples": True}, []
    for index, spp in enumerate(parts):
        frames.append(trace(device, spp=spp, first_sample=sum(parts[:index]), **call))
    whole = trace(device, spp=sum(parts), **call)
    for merged in (Frame.merge(frames), Frame.merge([Frame.merge(frames[:2]), *frames[2:]])):
        assert_same(merged.buffers(), whole.buffers())
        assert_same(merged.samples, whole.samples)
        assert_close(merged.variance, whole.variance, rtol=1e-4, atol=1e-6)
        assert_close(merged.spp, whole.spp)


def test_another_renderers_frames_merge_by_their_counts(device):
    def flat(value, spp, **more):
        color = torch.full((1, 3, 2, 2), value, dtype=torch.float16, device=device)
        return Frame(color=color, spp=spp, **dict.fromkeys(more.get("also", ()), color))

    merged = Frame.merge([flat(60000.0, 3, also=["emission"]), flat(20000.0, 1)])
    assert (merged.spp, list(merged.buffers()), merged.variance) == (4, ["color"], None)
    assert (merged.color == 50000).all()


def test_a_merged_frame_keeps_only_a_jitter_that_all_share():
    first, other = (trace(jitter=(shift, 0.0)) for shift in (0.25, -0.25))
    assert torch.equal(Frame.merge([first, first]).jitter, first.jitter)
    assert Frame.merge([first, other]).jitter is None


@pytest.mark.parametrize("gradient_spp", [None, 2])
def test_a_maps_gradient_is_that_of_uniform_renders(device, gradient_spp):
    spp = counts(most=2).to(device)

    def piecewise(trace):
        return weighted(sum(trace(spp=count).color * (spp == count) for count in (1, 2)))

    found, expected = (
        color_gradient(loss, device, gradient_spp=gradient_spp)
        for loss in (lambda trace: weighted(trace(spp=spp).color), piecewise)
    )
    assert_close(found, expected, rtol=1e-4, atol=1e-5)


def test_gradients_flow_through_kept_samples_and_merging(device):
    def merged(trace):
        return Frame.merge([trace(spp=counts(1)), trace(spp=counts(2), first_sample=counts(1))])

    pairs = [
        (
            lambda t: t(spp=3, samples=True).samples["color"][:, 1],
            lambda t: t(first_sample=1).color,
        ),
        (
            lambda t: t(spp=2, samples=True, gradient_spp=4).color,
            lambda t: t(spp=2, gradient_spp=4).color,
        ),
        (lambda t: merged(t).diffuse, lambda t: t(spp=counts(1) + counts(2)).diffuse),
    ]
    for pair in pairs:
        found, expected = (color_gradient(lambda t, f=f: weighted(f(t)), device) for f in pair)
        assert_close(found, expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("samples", [False, True])
def test_an_edge_has_its_gradient_where_pixels_are_sampled(device, samples):
    """A glowing half plane slides right, and adds a column's width of light in each sampled row."""
    spp = torch.tensor([0, 1, 5, 0, 0, 2, 1, 3]).view(1, 1, 8, 1).expand(1, 1, 8, 8)
    scene = Scene.build([quad((-4.9, 0, 0), (5, 0, 0), (0, 5, 0), lamp())], device=device)
    rest, found = scene.vertices, []
    for seed in range(8):
        shift = torch.zeros(3, device=device, requires_grad=True)
        scene.vertices = rest + shift
        frame = render(scene, front_camera(4, 90), bounces=0, spp=spp, seed=seed, samples=samples)
        found.append(torch.autograd.grad(frame.color[:, 0].sum(), shift)[0][0])
    assert_mean(torch.stack(found).cpu().double(), 5.0, slack=1e-4, resolves=0.1)  # a metre a pixel


def test_a_map_of_zeros_has_a_gradient_of_zero(device):
    scene = stage_scene(device)
    leaves = scene.vertices.requires_grad_(), scene.materials.base_color.requires_grad_()
    frame = Frame.merge([trace(scene=scene, spp=counts() * 0)] * 2)
    loss = sum(buffer.sum() for buffer in frame.buffers().values())
    assert not any(gradient.any() for gradient in torch.autograd.grad(loss, leaves))


def test_changing_the_map_afterwards_changes_neither_frame_nor_gradient():
    def loss(trace):
        spp = counts()
        frame = trace(spp=spp)
        spp.zero_()
        assert frame.spp.any()
        return weighted(frame.color)

    expected = color_gradient(lambda trace: weighted(trace(spp=counts()).color), "cpu")
    assert torch.equal(color_gradient(loss, "cpu"), expected)


@pytest.mark.parametrize("kind", [Relax, Svgf, Accumulate])
def test_unsampled_pixels_do_not_darken_their_neighbours_or_the_next_frame(device, kind):
    scene, denoiser = Scene.build([wall()], environment=white_sky(), device=device), kind()
    spp = (uniforms(12, 12) > 0.3).int()[None, None].to(device)
    call = {"size": 12, "jitter": (0, 0), "tracer": {"strategy": "bsdf"}}  # every sample is 0.5
    image, history = denoiser(render(scene, front_camera(), spp=spp, **call))
    assert_close(image, 0.5 * spp.expand_as(image), rtol=1e-3, atol=1e-5)
    image, _ = denoiser(render(scene, front_camera(), **call), history)
    assert_close(image, torch.full_like(image, 0.5), rtol=1e-3, atol=0)


def test_oidn_takes_unsampled_pixels():
    pytest.importorskip("pyoidn")
    image, _ = Oidn(quality="fast")(trace(spp=counts(), variance=True, samples=True))
    assert image.isfinite().all()
    assert image.any()


def test_the_samples_follow_crops_flips_and_devices(device):
    frame = trace(spp=counts(), variance=True, samples=True)
    moved = frame.crop(2, 1, 5, 4).flip("x").flip("y").to(device).detach()
    for name in ("spp", "variance", "merge_weights"):
        assert_close(
            getattr(moved, name), getattr(frame, name)[..., 1:5, 2:7].flip(2, 3).to(device)
        )
    second = uniform("cpu", 1, 1).crop(2, 1, 5, 4).flip("x").flip("y").to(device)
    assert_same({k: v[:, 1] for k, v in moved.samples.items()}, second.buffers(), moved.spp > 1)


def test_frames_of_unlike_counts_collate(device):
    frames = [trace(device, spp=spp, samples=True) for spp in (1, counts(), 2)]
    batch = default_collate(frames)
    expected = torch.cat([counts() * 0 + 1, counts(), counts() * 0 + 2])
    assert_close(batch.spp, expected.to(device))
    assert_close(batch.samples["color"].sum(dim=1), batch.color * batch.spp)
    assert (batch.samples["object_id"][:2, 1:] == -1).all()
    one = uniform(device, 1)
    assert default_collate([one, one]).spp == 1
    assert default_collate([uniform(device, 2), replace(one, spp=None)]).spp is None


def bare(**more):
    return Frame(color=torch.ones(1, 3, 2, 2), **more)


MISTAKES = {
    "spp must hold whole numbers, not torch.float32": lambda: trace(spp=counts().float()),
    "spp must hold whole numbers, not torch.bool": lambda: trace(spp=counts() > 0),
    r"shape \[2, 1, 7, 9\], not \[7, 9\]": lambda: trace(spp=counts()[0, 0]),
    r"not \[4, 1, 7, 9\]": lambda: trace(spp=counts().repeat(2, 1, 1, 1)),
    r"spp must be an int or .* not \[\]": lambda: trace(spp=torch.tensor(2)),
    "every spp must be between 0 and .* not -1": lambda: trace(spp=counts() - 1),
    "every spp must be between 0 and 16777216": lambda: trace(spp=counts().long() << 32),
    "^spp must be between 1": lambda: trace(spp=0),
    "every first_sample": lambda: trace(first_sample=-counts()),
    "gradient_spp is 0 at a pixel": lambda: trace(gradient_spp=counts()),
    "variance must be one of": lambda: trace(variance="yes"),
    "samples must be one of": lambda: trace(samples=4),
    "render in crops": lambda: trace(spp=1 << 20, samples=True),
    "at least one frame": lambda: Frame.merge([]),
    "must be a list, not one Frame": lambda: Frame.merge(bare(spp=1)),
    r"frames\[1\].spp is None": lambda: Frame.merge([bare(spp=1), bare()]),
    r"frames\[1\].color must have": lambda: Frame.merge([bare(spp=1), uniform("cpu", 1)]),
    "a negative count": lambda: Frame.merge([replace(uniform("cpu", 1), spp=-counts())]),
    "Frame.spp must hold whole": lambda: bare(spp=torch.ones(1, 1, 2, 2)),
    "Frame.variance must have shape": lambda: bare(variance=torch.ones(1, 1, 2, 2)),
    r"Frame.samples\['color'\]": lambda: bare(samples={"color": torch.ones(1, 3, 2, 2)}),
    "only some of them have variance": lambda: default_collate([trace(variance=True), trace()]),
    r"frames\[0\].samples holds 1 .* 2": lambda: Frame.merge(
        [bare(spp=2, samples={"color": torch.ones(1, 1, 3, 2, 2)})]
    ),
}


@pytest.mark.parametrize("message", MISTAKES)
def test_a_mistake_is_named(message):
    with pytest.raises(ArgumentError, match=message):
        MISTAKES[message]()

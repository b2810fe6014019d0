"""Signals, shapes and falloff laws, against values worked out from their formulas."""

import math
import pickle
from dataclasses import replace
from functools import partial

import pytest
import torch

from stillray.errors import ArgumentError
from stillray.render import Camera, PointLight, Scene, SpotLight, SunLight
from stillray.render.scene.lights import MOVING_SHAPES, SHAPES, SIGNALS
from stillray.render.shading.lights.punctual import Punctual
from stillray.render.vector import Vec3
from support import assert_mean, floor, lambert, quad, render, repeats, translation, uniforms

ABOVE_ORIGIN = Camera.look_at((0, 0.01, 0), (0, 0, 0), up=(0, 0, -1), fov_y=0.1)


def scene_of(*lights):
    return Scene.build([floor(0, lambert(1.0))], lights=lights, duration=math.inf)


def given(light, points, seconds=0.0, lighting="physical"):
    """The head-on irradiance at each point."""
    punctual = Punctual.of(scene_of(light).at(seconds), torch.tensor(1.0), lighting)
    points = Vec3.of(torch.as_tensor(points, dtype=torch.float32).view(-1, 3))
    return punctual.at(points, torch.zeros(len(points.x), dtype=torch.int32)).irradiance.x


def lamp_at_origin(**more):
    return PointLight(position=(0, 0, 0), **more)


def on_the_floor(scene, **options):
    """The irradiance at the origin, by a render."""
    return render(scene, ABOVE_ORIGIN, size=1, jitter=(0, 0), **options).color[0, 0, 0, 0] * math.pi


@pytest.mark.parametrize(
    ("signal", "levels"),
    [
        ("steady", {0: 1, 0.3: 1}),
        ("pulse", {0: 0.6, 1 / 12: 0.8, 0.25: 1, 0.75: 0.2}),
        ("subtle_pulse", {0: 0.9, 1 / 12: 0.95, 0.25: 1, 0.75: 0.8}),
        ("blink", {0: 1, 0.49: 1, 0.51: 0, 0.99: 0, 1.01: 1}),
        ("strobe", {0: 1, 0.09: 1, 0.11: 0, 0.99: 0, 1.05: 1}),
        # The golden ratio's 0.618034 times 0, 1, 4, 9 and 16 leaves 0, .618, .472, .562 and .889.
        ("flicker", {0: 1, 0.1: 0.690983, 0.2: 0.763932, 0.3: 0.718847, 0.4: 0}),
    ],
)
def test_a_signal_follows_its_formula(signal, levels):
    for turns, level in levels.items():
        plain = lamp_at_origin(signal=signal)
        late = lamp_at_origin(signal=signal, period=4, phase=-0.5)
        assert given(plain, (1, 0, 0), turns).item() == pytest.approx(level, abs=1e-5)
        assert given(late, (1, 0, 0), 4 * turns + 2).item() == pytest.approx(level, abs=1e-5)


def test_the_clock_is_exact_after_days():
    days, place = 4096 * 64.0, (0.3, -1, 0.8)
    for light in lamp_at_origin(signal="pulse"), *(lamp_at_origin(shape=s) for s in MOVING_SHAPES):
        torch.testing.assert_close(given(light, place, days + 0.013), given(light, place, 0.013))


def sine(turns):
    return math.sin(2 * math.pi * turns)


def ripple(x, y, z, scale, t):
    x, y, z = x * scale, y * scale, z * scale
    first = sine(x + 0.3 * y + 17 * t / 64)
    second = sine(-0.6 * x + 0.5 * y + 0.8 * z + 29 * t / 64)
    return (first + second + sine(-0.4 * x + 0.7 * y - 0.9 * z + 43 * t / 64)) / 3


def documented(shape, x, y, z, t):
    """The table of docs/lights.md."""
    d, rho = math.hypot(x, y, z), math.hypot(x, z)
    a, e = math.atan2(x, z) - 2 * math.pi * t, math.asin(y / d)
    return {
        "plain": 1,
        "non_incidence": 1,
        "spot": max((-y / d - 0.5**0.5) / (1 - 0.5**0.5), 0) ** 2,
        "cylinder": (d / max(rho, abs(y))) ** 2,
        "disco": (math.cos(6 * a) * math.cos(6 * e)) ** 4,
        "searchlight": max(10 * math.cos(a) - 9, 0) ** 2,
        "rotor": 1 - (min(4 * rho / d, 1) * math.sin(3 * a)) ** 2,
        "torch_waver": 0.85 + 0.15 * ripple(x, y, z, 0.25, 6 * t),
        "fire_waver": 0.65 + 0.35 * ripple(x, y, z, 0.5, 9 * t),
        "water_shimmer": 0.4 + 0.6 * (1 - abs(ripple(x, y, z, 1.5, t))) ** 4,
        "slow_wave": 0.7 + 0.3 * sine(d / 2 - t / 2),
        "fast_wave": 0.7 + 0.3 * sine(d - 2 * t),
    }[shape]


def test_each_shape_follows_its_formula_among_the_others():
    centre, offsets = torch.tensor([1.0, 2, -3]), uniforms(3, 200).T * 6 - 3
    lights = [PointLight(position=centre, shape=s, period=2, phase=0.1) for s in SHAPES]
    punctual = Punctual.of(scene_of(*lights).at(1.4), torch.tensor(1.0))
    disc = punctual.at(Vec3.of(centre + offsets), torch.arange(len(SHAPES))[:, None])
    expected = [[documented(s, *offset, 0.8) for offset in offsets.tolist()] for s in SHAPES]
    shares = disc.irradiance.x * offsets.square().sum(dim=1)
    torch.testing.assert_close(shares, torch.tensor(expected), atol=2e-4, rtol=0)
    assert (shares.amax(dim=1) > 0.8).all()
    assert disc.flat[:, 0].tolist() == [shape == "non_incidence" for shape in SHAPES]


def test_a_searchlight_sweeps_from_z_to_x_and_a_spot_keeps_its_own_cone():
    light, ends = lamp_at_origin(shape="searchlight"), [(0, 0, 1), (1, 0, 0)]
    assert given(light, ends).tolist() == pytest.approx([1, 0])
    assert given(light, ends, 0.25).tolist() == pytest.approx([0, 1], abs=1e-5)
    spot = SpotLight(position=(0, 0, 0), shape="spot", inner_angle=60, outer_angle=70)
    assert given(spot, (0.8, -0.6, 0)).item() == pytest.approx(1)


@pytest.mark.parametrize(
    ("lighting", "baked", "expected"),
    [  # an intensity of 8 and a reach of 4 m make a peak of 4
        ("physical", True, [8, 2, 8 / 9, 0.5, 0.32]),
        ("linear", True, [3, 2, 1, 0, 0]),
        ("engine", False, [3.375, 2, 0.625, 0, 0]),
        ("engine", True, [6.75, 4, 1.25, 0, 0]),
    ],
)
def test_the_falloff_laws(lighting, baked, expected):
    light = lamp_at_origin(intensity=(8, 8, 8), reach=4, baked=baked)
    points = [(0, 0.6 * d, 0.8 * d) for d in range(1, 6)]
    assert given(light, points, 0, lighting).tolist() == pytest.approx(expected, abs=1e-5)


def test_reaches_that_are_automatic_endless_or_a_cylinders():
    linear = partial(given, lighting="linear")
    automatic = lamp_at_origin(intensity=(1, 4 * math.pi, 0))  # 8 m
    assert linear(automatic, [(2, 0, 0), (8.01, 0, 0)]).tolist() == pytest.approx([0.75 / 8, 0])
    assert linear(lamp_at_origin(reach=math.inf), (10, 0, 0)).item() == pytest.approx(0.01)
    assert linear(SunLight(baked=True), (10, 0, 0)).item() == 1
    assert given(SunLight(baked=True), (10, 0, 0), lighting="engine").item() == 2
    column, points = lamp_at_origin(shape="cylinder", reach=4), [(3, 0, 0), (3, 3, 0), (0, 4.1, 0)]
    assert linear(column, points).tolist() == pytest.approx([0.125, 0.125, 0])
    ends = Punctual.of(scene_of(column, automatic, SunLight()), torch.tensor(1.0), "linear").ends()
    assert ends.tolist() == pytest.approx([4 * math.sqrt(2), 8, math.inf])


@pytest.mark.parametrize("strategy", ["mis", "bsdf"])
@pytest.mark.parametrize(("height", "share"), [(3, 1), (0.2, 10 * 0.2 / math.hypot(4, 0.2))])
def test_a_non_incidence_light_drops_the_cosine_down_to_a_tenth(height, share, strategy):
    light = PointLight(position=(4, height, 0), shape="non_incidence", radius=0.05 * height)
    value = on_the_floor(scene_of(light), spp=64, tracer={"strategy": strategy})
    assert value.item() == pytest.approx(share / (16 + height**2), rel=3e-3)


@pytest.mark.parametrize("strategy", ["light", "bsdf"])
def test_samples_and_rays_see_the_same_shaped_light(strategy):
    light = PointLight(position=(0, 2, 0), radius=1, reach=5, shape="fast_wave", signal="pulse")
    options = {"lighting": "linear", "strategy": strategy}
    colors = repeats(scene_of(light).at(1 / 12), ABOVE_ORIGIN, size=1, spp=1024, tracer=options)
    expected = 8 / 25 * 0.6 * 0.8 * (0.7 + 0.3 * sine(2 - 1 / 6))
    # A ray starts 0.02 mm off the floor, where the wave is that much further on.
    assert_mean(colors[:, 0] * math.pi, expected, slack=2e-4)


@pytest.mark.parametrize("shape", ["plain", "non_incidence", "cylinder", "rotor", "fire_waver"])
def test_gradients_match_finite_differences(shape):
    light = PointLight(position=(1.1, 2, 0.4), reach=5, shape=shape, signal="pulse", phase=0.07)
    scene = scene_of(light)

    def value(**columns):
        changed = replace(scene, lights=replace(scene.lights, **columns))
        return on_the_floor(changed, tracer={"lighting": "linear"})

    for key in "intensity", "position", "reach", "phase":
        own = getattr(scene.lights, key)
        step, leaf = (uniforms(1, own.numel()).view_as(own) + 0.5) * 1e-3, own.clone()
        value(**{key: leaf.requires_grad_()}).backward()
        change = (value(**{key: own + step}) - value(**{key: own - step})) / 2
        assert (leaf.grad * step).sum().item() == pytest.approx(change.item(), rel=0.02), key


def test_a_shadows_edge_takes_the_light_that_the_law_gives_the_floor():
    # The blocker is near the lamp, where the law is far below the inverse square.
    blocker = quad((-1, 1.6, 0), (1, 0, 0), (0, 0, 1), lambert(0.0), name="blocker")
    light = PointLight(position=(0, 2, 0), reach=5)
    scene = Scene.build([floor(0, lambert(1.0)), blocker], lights=[light])
    camera = Camera.look_at((0, 0.2, 0), (0, 0, 0), up=(0, 0, -1), fov_y=90)
    rates = []
    for seed in range(6):
        shift = torch.zeros((), requires_grad=True)
        moved = scene.moved(torch.eye(4) + (translation(1) - torch.eye(4)) * shift, "blocker")
        options = {"spp": 64, "seed": seed, "tracer": {"lighting": "linear"}}
        render(moved, camera, size=16, **options).color.mean().backward()
        rates.append(shift.grad)
    # The shadow moves 5 times as fast as the blocker, across a picture 0.4 m wide.
    expected = -5 / 0.4 * (8 / 25 * 0.6) / math.pi
    assert_mean(torch.stack(rates).double(), expected, slack=0.005, resolves=0.3)


@pytest.mark.parametrize("lighting", ["physical", "engine"])
def test_gradients_are_finite_on_a_lights_axis_and_at_its_centre(lighting):
    lights = [lamp_at_origin(shape=s, signal=SIGNALS[k % 6]) for k, s in enumerate(SHAPES)]
    scene = scene_of(*lights, lamp_at_origin(intensity=(0, 0, 0)), SunLight())
    leaves = [getattr(scene.lights, k).requires_grad_() for k in ("position", "intensity", "reach")]
    points = Vec3.of(torch.tensor([[0.0, 0, 0], [0, -1, 0], [1e4, 0, 0]]))
    punctual = Punctual.of(scene, torch.tensor(1.0), lighting)
    disc = punctual.at(points, torch.arange(len(scene.lights))[:, None])
    disc.irradiance.mean().clamp(max=1e3).sum().backward()
    assert all(leaf.grad.isfinite().all() for leaf in leaves)


def wandering(seconds):
    return PointLight(position=(seconds, 1, 0), signal="blink", reach=None if seconds else math.inf)


def test_the_fields_outlast_moving_joining_and_pickling():
    scene = scene_of(lamp_at_origin(reach=math.inf), wandering)
    scene.lights += [SpotLight(position=(0, 1, 0), shape="disco", baked=True, fog=2, haze=0.1)]
    both = pickle.loads(pickle.dumps(scene.merged(scene, translation(z=5)).to("cpu")))
    lights = both.at(2).lights
    assert lights.signal == ["steady", "blink", "steady"] * 2
    assert lights.shape == ["plain", "plain", "disco"] * 2
    assert lights.reach.tolist() == [math.inf, 0, 0] * 2
    assert lights.baked.tolist() == [False, False, True] * 2
    assert lights.position[[1, 4]].tolist() == [[2, 1, 0], [2, 1, 5]]
    scene.lights.reach[1] = 3
    assert scene.at(2).at(0).lights.reach[1] == 3


def test_only_signals_and_moving_shapes_need_the_clock():
    def changes(**more):
        return scene_of(lamp_at_origin(**more)).lights.changes

    assert [shape for shape in SHAPES if not changes(shape=shape)] == list(SHAPES[:4])
    assert [signal for signal in SIGNALS if not changes(signal=signal)] == ["steady"]


@pytest.mark.parametrize(
    "bad",
    [
        *({"reach": value} for value in (0, -1, math.nan, (1, 2), "far")),
        *({"signal": "wobble"}, {"shape": 3}, {"period": 0}, {"phase": math.inf}),
        *({"fog": -1}, {"haze": -1}),
    ],
)
def test_a_bad_field_is_named(bad):
    with pytest.raises(ArgumentError, match=f"PointLight: {next(iter(bad))}"):
        scene_of(lamp_at_origin(**bad))


@pytest.mark.parametrize(
    "edit",
    [{"signal": ["x"]}, {"shape": []}, {"period": torch.zeros(1)}, {"reach": -torch.ones(1)}],
)
def test_a_bad_edit_is_named(edit):
    scene = scene_of(lamp_at_origin(signal="pulse"))
    scene.lights = replace(scene.lights, **edit)
    with pytest.raises(ArgumentError, match=f"lights.{next(iter(edit))}"):
        on_the_floor(scene)

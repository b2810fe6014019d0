"""`measure=features`. Its times are not judged here, only what it switches off and reports."""

import csv
from dataclasses import replace
from itertools import count
from pathlib import Path

import pytest
import torch
import yaml

from stillray.experiments.bench import features
from stillray.experiments.bench.switches import GAME_FEATURES, TRACER_FEATURES, Setup, switched_off
from stillray.render import (
    Flashlight,
    HeightFog,
    Material,
    PathTracer,
    PointLight,
    Scene,
    Skybox,
    TextureMapping,
    Zone,
)
from support import floor, front_camera, lambert, lamp, quad, uniforms, wall, white_sky

SWITCHES = TRACER_FEATURES | GAME_FEATURES
TINY = "bench device=cpu scene=cornell height=4 out=run"


@pytest.fixture(scope="module")
def everything():
    """A small setup in which each feature shows."""

    def square(x, y, z, material=None, **more):
        return quad((x, y, z), (0.5, 0, 0), (0, 0.5, 0), material, **more)

    paving = Material(
        roughness=0.3,
        brightness_bump=0.05,
        textures={"base_color": "noise", "detail": "noise"},
        mappings={"base_color": TextureMapping(pan=(1, 0))},
    )
    meshes = [
        floor(-1, paving, size=3),
        wall(-1, Material(metallic=1, roughness=0.4), size=1),
        square(-1, 0, 0, lamp(2.0, glow_gain=4.0)),
        square(0, 0.5, 1, lamp(0.1, additive=True)),
        square(1, 0, 0.5, lambert((0.8, 0.1, 0.1), passes_light=True)),
        square(0, -0.5, 0.7, name="hidden"),
        square(-0.5, 0, 0.9, name="fitting"),
    ]
    lights = [
        PointLight(position=(0, 1, 1.5), signal="pulse", fog=1.0, baked=True),
        PointLight(position=(1, 0.5, 1), shape="disco", haze=0.1),
    ]
    noise = uniforms(3, 64 * 64).view(3, 64, 64)
    scene = Scene.build(meshes, lights=lights, textures={"noise": noise})
    scene.zones = [Zone((-2, -2, -2), (2, 2, 2), fog=0.1)]
    scene.height_fog, scene.flashlight, scene.wetness = HeightFog(0.02), Flashlight(), 0.3
    scene.skybox = Skybox(Scene.build([], environment=white_sky()))
    scene.hidden, scene.shadowless = ["hidden"], ["fitting"]
    camera = replace(front_camera(3, 60), aperture=torch.tensor([0.2]))
    return Setup(scene, camera, PathTracer(2, light_choice="grid"))


def color(setup):
    return setup.tracer(setup.scene.at(0.3), setup.camera, width=12, height=12).color


def test_each_switch_takes_away_its_feature_and_no_other(everything):
    before, without = color(everything), switched_off(everything, SWITCHES)
    assert without.keys() == SWITCHES.keys() - {"shadow masks"}
    follows = {"mips": {"anisotropy"}, "indirect light": {"glossy bounces"}}
    for name, setup in without.items():
        assert not torch.equal(color(setup), before), name
        gone = without.keys() - switched_off(setup, SWITCHES).keys()
        assert gone == {name} | follows.get(name, set())
    assert torch.equal(color(everything), before)


def test_the_engine_has_masks_and_no_bounces(everything):
    engine = everything.with_tracer(lighting="engine", shadow_masks=0.5)
    assert list(switched_off(engine, TRACER_FEATURES)) == ["shadow masks", "mips", "anisotropy"]


def test_ratios_are_to_the_first_baseline_and_the_last_shows_drift(stillray, monkeypatch):
    ticks = count()  # the nth timed call takes 4 n + 1 seconds
    monkeypatch.setattr(features, "clock", lambda _: next(ticks) ** 2)
    code, said, errors = stillray(f"{TINY} measure=features repeats=3 height_fog.density=0.5")
    assert code == 0, errors
    with Path("run/bench.csv").open(newline="") as file:
        rows = {name: list(map(float, rest)) for name, *rest in list(csv.reader(file))[1:]}
    assert list(rows) == ["baseline", "no indirect light", "no height fog", "baseline again"]
    assert rows["no indirect light"][:4] == pytest.approx([17e3, 17 / 5, 13e3, 21e3])
    assert rows["baseline"][-1] == rows["baseline again"][-1] != rows["no height fog"][-1]
    assert "drifted by +720.0%" in said
    keys = yaml.safe_load(Path("run/bench.yaml").read_text())
    assert (keys["spp"], keys["tracer"]["compile"]) == (1, False)


@pytest.mark.parametrize(
    ("keys", "named"),
    [
        ("wetness=0.5 flashlight=true", "flashlight, wetness"),
        ("measure=gradient lambertian=true camera.aperture=0.1", "lens"),
        ("tracer.lighting=linear", "tracer.lighting=linear"),
        ("tracer.glossy_bounces=1", "tracer.glossy_bounces"),
    ],
)
def test_a_game_is_not_compared_with_mitsuba(stillray, keys, named):
    code, _, errors = stillray(f"{TINY} {keys}")
    assert code == 1
    assert f"would lack its {named}," in errors
    assert not Path("run").exists()

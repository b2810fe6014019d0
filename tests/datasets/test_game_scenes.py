"""Random scenes with games' features, and the clips and datasets that are made of them."""

from functools import cache

import pytest
import torch

from stillray.datasets import Recipe, cornell_box, random_clip, random_clips, random_scene
from stillray.errors import ArgumentError
from stillray.render import PathTracer
from stillray.render.records import tensors_of
from stillray.render.scene.lights import SHAPES, SIGNALS
from stillray.render.scene.roles import triangles_of

SEEDS = range(20)
TINY = {"width": 6, "height": 4, "frames": 1, "reference_spp": 2, "bounces": 1}


@cache
def game(seed):
    return random_scene(seed, seconds=0.5, materials="common", game=True)


def mappings(scene):
    return [mapping for slots in scene.materials.mappings for mapping in slots.values()]


FEATURES = {
    "a crowd": lambda s: len(s.lights) > 32,
    "signals": lambda s: set(s.lights.signal) != {"steady"},
    "shapes": lambda s: set(s.lights.shape) != {"plain"},
    "baked lights": lambda s: s.lights.baked.any(),
    "neon": lambda s: (s.materials.glow_gain == 10).any(),
    "fog lights": lambda s: s.lights.fog.any() and any(zone.fog for zone in s.zones),
    "height fog": lambda s: s.height_fog,
    "flashlight": lambda s: s.flashlight,
    "haze": lambda s: s.flashlight and s.flashlight.haze,
    "panes": lambda s: s.materials.passes_light.any(),
    "sprites": lambda s: s.materials.additive.any(),
    "decals": lambda s: s.materials.decal.any(),
    "modulated layers": lambda s: s.materials.modulated.any(),
    "hidden": lambda s: triangles_of(s, s.hidden).any(),
    "shadowless": lambda s: triangles_of(s, s.shadowless).any(),
    "characters": lambda s: triangles_of(s, s.characters).any(),
    "skybox": lambda s: s.skybox,
    "wetness": lambda s: s.wetness,
    "bump": lambda s: s.materials.brightness_bump.any(),
    "detail": lambda s: any("detail" in slots for slots in s.materials.textures),
    "panning": lambda s: any(any(one.pan) for one in mappings(s)),
    "waves": lambda s: any(any(one.wave) for one in mappings(s)),
    "frames": lambda s: any(one.frames for one in mappings(s)),
    "lens": lambda s: s.cameras[0].aperture > 0,
    "ambient zones": lambda s: len({tuple(zone.ambient) for zone in s.zones}) > 1,
}


def test_each_feature_is_in_some_games_and_in_no_plain_scene():
    plain = [random_scene(seed, seconds=0.1, materials="common") for seed in range(2)]
    for name, has in FEATURES.items():
        assert 0 < sum(bool(has(game(seed))) for seed in SEEDS) < len(SEEDS), name
        assert not any(map(has, plain)), name
    assert {name for seed in SEEDS for name in game(seed).lights.signal} == set(SIGNALS)
    assert {name for seed in SEEDS for name in game(seed).lights.shape} == set(SHAPES)


@pytest.mark.parametrize("seed", range(6))
def test_a_game_is_lit_and_keeps_the_identity(seed):
    now, lighting = game(seed).at(0.3), ("physical", "linear", "engine")[seed % 3]
    tracer = PathTracer(1, compile=False, lighting=lighting)
    frame = tracer(now, now.cameras[0], width=12, height=12)
    assert all(tensor.isfinite().all() for tensor in tensors_of(frame))
    assert 1 / 30 < 0.18 / frame.color.mean() < 30
    lobes = frame.albedo * frame.diffuse + frame.specular_albedo * frame.specular
    torch.testing.assert_close(frame.color, frame.emission + lobes, rtol=1e-4, atol=1e-5)


def test_a_seed_fixes_its_game_however_long():
    first, again = game(1).at(0.4), random_scene(1, materials="common", game=True).at(0.4)
    parts = [tensors_of([one.vertices, one.materials, one.lights]) for one in (first, again)]
    assert all(map(torch.equal, *parts))


def test_a_recipe_gives_its_share_of_games_its_lighting(monkeypatch):
    games, laws = [], []

    def scene_of(*_, game, **__):
        games.append(game)
        return cornell_box()

    def stop(*_, tracer, **__):
        laws.append(tracer.lighting)
        raise InterruptedError

    monkeypatch.setattr(random_clips, "random_scene", scene_of)
    monkeypatch.setattr(random_clips, "lit_share", lambda *_: 1.0)
    monkeypatch.setattr(random_clips, "render_clip", stop)
    for seed in range(100):
        with pytest.raises(InterruptedError):
            random_clip(seed, Recipe(**TINY, game=0.3, lighting=["linear", "engine"]))
    assert abs(sum(games) - 30) < 4 * (100 * 0.3 * 0.7) ** 0.5
    assert set(zip(games, laws)) == {(False, "physical"), (True, "linear"), (True, "engine")}


@pytest.mark.parametrize("bad", [{"game": 1.5}, {"game": "yes"}, {"lighting": "lightmap"}])
def test_a_bad_recipe_is_named(bad):
    with pytest.raises(ArgumentError, match=next(iter(bad))):
        Recipe(**bad)


def test_game_is_a_switch():
    with pytest.raises(ArgumentError, match="game"):
        random_scene(0, game=0.5)

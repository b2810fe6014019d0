"""The mip study, on faults whose place and kind are known."""

import math

import pytest
import torch

from planted import EXACT, Planted, from_above, glowing, one
from stillray import ArgumentError, StillrayWarning
from stillray.datasets import cornell_box, patterns
from stillray.datasets.shapes import quad
from stillray.experiments.instruments.detail import gaussian
from stillray.experiments.studies import mip_levels
from stillray.render import Material, PathTracer, Scene, TextureMapping
from stillray.render.display.srgb import linear_to_srgb, srgb_to_linear
from stillray.render.integrators.inspection import mip_level

PLAIN = EXACT | {"resolve": False, "filter": "16x", "mip_bias": 0, "frames": 2}


def strips(stretch=1, device="cpu"):
    """Five strips of 16x80 pixels. In strip k < 4 a pixel spans 2**k texels; the last is bare."""
    meshes = []
    for index in range(5):
        scale = TextureMapping(matrix=((2**index * stretch / 16, 0, 0), (0, 2**index * 5 / 16, 0)))
        textured = {"textures": {"base_color": "grey"}, "mappings": {"base_color": scale}}
        material = Material(base_color=(0.4,) * 3, unlit=True, **(textured if index < 4 else {}))
        meshes.append(quad((index - 2.5, 0, 2.5), (1, 0, 0), (0, 0, -5), material))
    textures = {"grey": torch.ones(3, 256, 256)}
    return Scene.build(meshes, textures=textures, cameras=[from_above(5)], device=device)


@pytest.mark.parametrize("level", [0, 2])
def test_an_error_in_one_level_shows_in_that_bin_alone(level, device):
    def fault(frame, _):
        brighter = srgb_to_linear(linear_to_srgb(frame.color) + 10 / 255)
        return brighter.where(frame.object_id == level, frame.color)

    scene = strips(device=device)
    results = mip_levels({"fault": Planted(fault)}, scene=scene, width=80, height=80, **PLAIN)
    rows = {row.bin: row for row in results.select(denoiser="fault", metric="rmse")}
    for name in (
        *(f"{kind}_{k}" for kind in ("level", "footprint") for k in range(4)),
        "untextured",
    ):
        expected = 10 if name.endswith(f"_{level}") else 0
        assert rows[name].value == pytest.approx(expected, abs=1e-3)
        assert rows[name].pixels == 16 * 80
    assert rows["all"].value == pytest.approx(10 / math.sqrt(5), abs=1e-3)


@pytest.mark.parametrize(
    ("tracer", "expected"),
    [
        (PathTracer(anisotropy=1), [3, 4, 5, 6]),
        (PathTracer(anisotropy=2), [2, 3, 4, 5]),
        (PathTracer(anisotropy=16), [0, 1, 2, 3]),
        (PathTracer(mip_bias=-1.5), [0, 0, 0.5, 1.5]),
        (PathTracer(anisotropy=1, mip_bias=4), [7, 8, 8, 8]),
        (PathTracer(mips=False), [0, 0, 0, 0]),
    ],
)
def test_the_level_follows_the_filter_and_the_bias(tracer, expected, device):
    scene = strips(stretch=8, device=device)
    levels = mip_level(tracer, scene, scene.cameras[0], 80, 80)[40, 8::16].cpu()
    assert levels[:4].tolist() == pytest.approx(expected, abs=1e-4)
    assert levels[4].isnan()


def test_blur_sparkle_and_steady_error_are_told_apart_under_a_moving_camera():
    size, deviation, generator = 96, 0.02, torch.Generator().manual_seed(0)
    scene = glowing(0.3 + 0.3 * patterns.nested_checks(1, 128))
    cameras = [from_above(1.5), from_above(1.5)]
    cameras[1].to_world[0, 0, 3] = 3 / 64  # three pixels and texels
    stain = torch.randn(1, 3, size, size + 3, generator=generator)

    def added(color, noise):
        return srgb_to_linear(linear_to_srgb(color) + deviation * noise)

    def fresh(frame):
        return torch.randn(frame.color.shape, generator=generator)

    faults = {
        "blur": lambda frame, _: gaussian(frame.color, 1.4, 1.4),
        "sparkle": lambda frame, _: added(frame.color, fresh(frame)),
        "steady": lambda frame, past: added(frame.color, stain[..., 3 * len(past) :][..., :size]),
        "both": lambda frame, _: added(gaussian(frame.color, 1.4, 1.4), fresh(frame)),
    }
    scene.materials.mappings[0]["base_color"] = TextureMapping(nearest=True)
    keys = PLAIN | {"camera": cameras, "width": size, "height": size}
    results = mip_levels({name: Planted(f) for name, f in faults.items()}, scene=scene, **keys)

    def read(name, metric):
        return one(results, denoiser=name, metric=metric, bin="level_0").value

    for name in ("blur", "sparkle", "steady"):
        assert read(name, name) ** 2 > 0.97 * read(name, "rmse") ** 2
    # The standard error of a deviation from n samples is 1 / sqrt(2 n) of it: 0.4%.
    for name in ("sparkle", "both"):
        assert read(name, "sparkle") == pytest.approx(255 * deviation, rel=0.02)
    assert read("both", "blur") == pytest.approx(read("blur", "rmse"), rel=0.02)
    parts = [read("both", part) ** 2 for part in ("blur", "sparkle", "steady")]
    assert sum(parts) == pytest.approx(read("both", "rmse") ** 2, rel=1e-3)
    assert read("sparkle", "detail") == pytest.approx(1, abs=0.03)
    assert read("blur", "detail") < 0.5


def test_detail_is_the_share_of_contrast_that_is_left():
    scene = glowing(0.3 + 0.3 * patterns.nested_checks(1, 64))
    scene.materials.mappings[0]["base_color"] = TextureMapping(nearest=True)
    faded = Planted(lambda frame, _: srgb_to_linear(0.4 * linear_to_srgb(frame.color) + 0.3))
    results = mip_levels({"faded": faded}, scene=scene, width=64, height=64, **PLAIN)
    kept = one(results, denoiser="faded", metric="detail", bin="textured")
    assert kept.value == pytest.approx(0.4, abs=1e-3)


@pytest.mark.filterwarnings("ignore:the reference's noise")
def test_in_the_own_scene_no_mips_sparkle_and_trilinear_blurs(reference_cache):
    kept = Planted(lambda frame, _: frame.color)
    keys = {"width": 96, "frames": 2, "repeats": 1, "reference_spp": 64, "spp": 16, "mip_bias": 0}
    keys |= {"tracer": PathTracer(1), "resolve": False}
    results = mip_levels({"a": kept}, filter=["16x", "trilinear", "none"], **keys)

    def by_filter(metric):
        rows = results.select(denoiser="a", metric=metric, bin="textured")
        return {row.condition["filter"]: row.value for row in rows}

    assert by_filter("sparkle")["none"] > 2 * by_filter("sparkle")["16x"]
    assert by_filter("blur")["trilinear"] > 1.3 * by_filter("blur")["16x"]
    assert len(list(reference_cache.glob("*.safetensors"))) == 2


def test_an_upscaled_case_is_traced_small_and_scored_large():
    sizes = []
    spy = Planted(lambda frame, _: sizes.append(tuple(frame.color.shape[2:])) or frame.color)
    keys = PLAIN | {"resolve": True, "upscale": [1, 2], "width": 80, "height": 80}
    results = mip_levels({"spy": spy}, scene=strips(), **keys)
    assert sizes == [(80, 80)] * 2 + [(40, 40)] * 2
    assert one(results, denoiser="spy", metric="rmse", bin="level_1", upscale=2).pixels == 16 * 80


@pytest.mark.filterwarnings("ignore:the reference's noise")
def test_a_scene_without_textures_is_named():
    with pytest.warns(StillrayWarning, match="no texture is in view in scene"):
        mip_levels({"a": Planted(lambda f, _: f.color)}, scene=cornell_box(), width=8, **PLAIN)


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"filter": "32x"}, "filter must be none, trilinear"),
        ({"upscale": 4}, "upscale must be one of"),
        ({"upscale": 2, "resolve": False}, "resolve is false"),
        ({"mip_bias": "x"}, "mip_bias must be a finite number"),
        ({"mip_bias": []}, "mip_bias must be a value or a list"),
    ],
)
def test_bad_keys_are_named(keys, cause):
    with pytest.raises(ArgumentError, match=cause):
        mip_levels({"a": Planted(None)}, **keys)

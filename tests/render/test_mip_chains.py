"""Generated mips follow what a texture means."""

import math

import pytest
import torch
from scipy.special import exp1
from torch.nn.functional import normalize

from stillray.render import Camera, Material, Scene, SunLight, TextureMapping
from stillray.render.scene.textures import Encoded
from stillray.render.shading.mip_chains import color_chain, halve, linear
from support import front_camera, lambert, render, uniforms, wall

FAR = Camera.look_at((0, 0, 40), (0, 0, 0), fov_y=1)


@pytest.mark.parametrize("size", [(8, 8), (7, 5), (1, 6), (3, 1)])
def test_halving_is_a_box_filter(size):
    image = uniforms(*size)[None]
    half = max(size[1] // 2, 1)
    expected = image.repeat_interleave(half, dim=2).view(1, size[0], half, -1).mean(dim=3)
    torch.testing.assert_close(halve(image, 2), expected)


def test_stored_levels_are_kept_and_the_rest_are_averaged_from_the_last():
    levels = [torch.full((3, size, size), 10 * size, dtype=torch.uint8) for size in (8, 4)]
    chain = color_chain(Encoded(levels[0], True, (levels[1],)))
    assert [level.texels.unique().tolist() for level in chain] == [[80], [40], [40], [40]]
    assert [len(linear(level)[0]) for level in chain] == [8, 4, 2, 1]


@pytest.mark.parametrize("in_bytes", [False, True])
def test_far_leaves_keep_their_colour_and_their_coverage(in_bytes):
    """The holes are red, which must not bleed into the green."""
    solid = (uniforms(8, 8) < 0.3).float().repeat_interleave(16, 0).repeat_interleave(16, 1)
    leaves = torch.stack([1 - solid, solid, 0 * solid, solid])
    material = lambert(1.0, textures={"base_color": "leaves", "alpha": "leaves"})
    textures = {"leaves": Encoded.encode(leaves, True) if in_bytes else leaves}
    scene = Scene.build([wall(0, material, uv_scale=3001)], textures=textures)
    frame = render(scene, FAR, bounces=0, size=64)
    seen, share = frame.object_id[0, 0] >= 0, solid.mean().item()
    assert seen.float().mean().item() == pytest.approx(
        share, abs=4.5 * (share * (1 - share)) ** 0.5 / 64
    )
    red, green, _ = frame.albedo[0][:, seen]
    assert red.max() < 0.01
    assert green.min() > 0.99


def relief(slot):
    """Slopes with a deviation of 0.08 along each axis, 256 of them across 5 mm."""
    generator = torch.Generator().manual_seed(0)
    if slot == "normal":
        slopes = torch.randn(2, 256, 256, generator=generator) * 0.08
        texture = normalize(torch.cat([slopes, torch.ones(1, 256, 256)]), dim=0) / 2 + 0.5
    else:
        texture = torch.randn(1, 256, 256, generator=generator) * 0.08 * 2**0.5
    metal = Material(metallic=1.0, roughness=0.2, bump_scale=0.005 / 256, textures={slot: "map"})
    return Scene.build([wall(0, metal, 0.5, uv_scale=200)], textures={"map": texture})


@pytest.mark.parametrize("slot", ["normal", "bump"])
def test_relief_too_fine_to_see_becomes_roughness(slot):
    scene = relief(slot)
    far = render(scene, FAR, bounces=0)
    assert far.normal[0, 2].min() > 0.9999
    # The map's 65,536 slopes give their variance to 0.4%; a unit normal's x is 2% short of a slope.
    assert (far.roughness**4).mean().item() == pytest.approx(0.2**4 + 2 * 0.08**2, rel=0.04)
    near = render(scene, front_camera(1e-4, 10), bounces=0)
    assert near.roughness.mean().item() == pytest.approx(0.2)


@pytest.mark.parametrize("along_v", [1, 20])
def test_grooves_roughen_by_their_own_slope_however_they_are_stretched(along_v):
    heights = torch.tensor([0.0, 1, 0, -1]).expand(1, 4, 4)  # slopes of 4, 0, -4 and 0
    mapping = TextureMapping(matrix=[[1000, 0, 0], [0, 1000 * along_v, 0]])
    material = Material(
        roughness=0.1, bump_scale=1e-5, textures={"bump": "map"}, mappings={"bump": mapping}
    )
    frame = render(Scene.build([wall(0, material, 0.5)], textures={"map": heights}), FAR)
    assert (frame.roughness**4).mean().item() == pytest.approx(0.1**4 + 0.04**2 / 2, rel=1e-3)


def test_the_widened_highlight_is_near_the_supersampled_one():
    scene = relief("normal")
    scene.lights = Scene.build([wall(0)], lights=[SunLight(direction=(0, 0, -1))]).lights
    scene.materials.mappings[0]["normal"] = TextureMapping(nearest=True)  # keeps the variance
    truth = render(scene, FAR, spp=512, tracer={"mips": False}).color.mean()
    folded = render(scene, FAR).color.mean()
    # The true peak is that of GGX's slopes convolved with a Gaussian, which has a closed form.
    x = 0.2**4 / (2 * 0.08**2)
    expected = 1 / (1 + x) / (1 - x * math.exp(x) * exp1(x))  # 1.15
    assert (folded / truth).item() == pytest.approx(expected, rel=0.04)

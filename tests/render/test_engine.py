"""Engine lighting against its formulas, worked out here in float64."""

import math
import warnings

import pytest
import torch

from stillray.denoise import Relax
from stillray.errors import StillrayWarning
from stillray.render import Camera, Material, PathTracer, PointLight, Scene, SunLight, Zone
from stillray.render.engine import blocks
from stillray.render.engine.shading import lights_visibility, unshadowed_lights
from stillray.render.integrators.tracer import world_of
from stillray.render.rays.cutouts import Cutouts
from support import (
    assert_mean,
    box,
    front_camera,
    lambert,
    lamp,
    quad,
    render,
    shoot,
    translation,
    wall,
    white_sky,
)

GREY = 0.21404114  # displayed as 0.5
EVERYWHERE = (-20, -20, -20), (20, 20, 20)


def decode(shown):
    shown = torch.as_tensor(shown, dtype=torch.float64)
    return (((shown + 0.055) / 1.055) ** 2.4).where(shown > 0.04045, shown / 12.92)


def encode(linear):
    return (1.055 * linear.double() ** (1 / 2.4) - 0.055).where(linear > 0.0031308, linear * 12.92)


def light(position, peak, reach=4.0, **more):
    """A light whose displayed value is `peak` at its centre, if it is not baked."""
    intensity = torch.ones(3) * torch.tensor(peak) * (math.pi * reach**2 / 8)
    return PointLight(position=position, intensity=intensity, reach=reach, **more)


def value(position, peak, points, reach=4.0):
    """`[N, 3]`, what such a light adds at `points` `[N, 3]` of a wall that faces +Z."""
    offset = torch.tensor(position).double() - points.double()
    distance = offset.norm(dim=1, keepdim=True)
    x = (distance / reach).clamp(max=1)
    return torch.ones(3) * torch.tensor(peak) * (1 - 3 * x**2 + 2 * x**3) * offset[:, 2:] / distance


def build(meshes, lights=(), ambient=None, **more):
    scene = Scene.build(meshes, lights=lights, **more)
    scene.zones = [] if ambient is None else [Zone(*EVERYWHERE, ambient=ambient)]
    return scene


def shot(scene, camera=None, size=1, bounces=1, spp=1, seed=0, crop=None, **tracer):
    """A frame through the pixels' centres. By default, of the origin from 0.2 m above it."""
    camera = front_camera(0.2) if camera is None else camera
    call = {"spp": spp, "seed": seed, "crop": crop, "jitter": (0.0, 0.0)}
    return render(scene, camera, bounces, size, {"lighting": "engine", **tracer}, **call)


def rows(buffer):
    return buffer.permute(0, 2, 3, 1).flatten(0, 2)


def close(actual, expected, tolerance=1e-4):
    expected = torch.as_tensor(expected, dtype=torch.float64).expand_as(actual)
    torch.testing.assert_close(actual.double().cpu(), expected, rtol=tolerance, atol=1e-5)


def shows(scene, shown, **options):
    close(rows(shot(scene, **options).color), decode(shown))


def looking_at(x, y=0.0):
    return Camera.look_at((x, y, 0.2), (x, y, 0))


@pytest.mark.parametrize(
    ("position", "more", "shown"),
    [
        ((0, 0, 1), {}, 0.4 * 0.84375),
        ((0, 0, 2), {}, 0.4 * 0.5),
        ((0, 0, 3), {}, 0.4 * 0.15625),
        ((0, 0, 4.5), {}, 0.0),
        ((0, 0, -2), {}, 0.0),
        ((1.6, 0, 1.2), {}, 0.4 * 0.5 * 0.6),
        ((0, 0, 2), {"baked": True}, 0.4),
        ((1.6, 0, 1.2), {"shape": "non_incidence"}, 0.4 * 0.5),
        ((0, 0, -2), {"shape": "non_incidence"}, 0.0),
    ],
)
def test_a_light_falls_off_by_the_smooth_step_and_the_cosine(position, more, shown, device):
    # Doubled, on a texture displayed as a half, the sum itself shows.
    shows(build([wall(0, lambert(GREY))], [light(position, 0.4, **more)], device=device), shown)


def test_a_sun_gives_its_irradiance_over_pi():
    sun = SunLight(direction=(0.6, 0, -0.8), irradiance=(math.pi / 2,) * 3)
    shows(build([wall(0, lambert(GREY))], [sun]), 0.5 * 0.8)


def test_lights_and_half_the_ambient_are_summed_clamped_and_doubled():
    lights = [light((0, 0, 2), (0.2, 0.6, 1.8)), light((0, 0, 2), 0.4)]
    scene = build([wall(0, lambert((GREY, 1.0, 1.0)))], lights, ambient=(0.1, 0.2, 0.3))
    shows(scene, (0.5 * 2 * 0.35, 2 * 0.6, 2.0))


@pytest.mark.parametrize(("byte", "factor"), [(0, 0.2), (51, 0.6), (102, 1.0), (255, 2.2)])
def test_the_exposure_byte_scales_light_and_glow(byte, factor):
    scene = build([wall(0, lambert(GREY, emission=(0.3,) * 3))], ambient=(1, 1, 1))
    frame = shot(scene, exposure_byte=byte)
    close(frame.emission, 0.3 * factor)
    close(frame.color, (0.3 + GREY) * factor)


@pytest.mark.parametrize(
    ("position", "peak", "factor"),
    [
        ((0, 0, 2), 0.2, 0.1 * 3.5 + 0.1),
        ((1.6, 0, 1.2), 0.2, 0.1 * 1.484 + 0.1),
        ((1.96, 0, 0.398), 0.2, 0.1),
        ((0, 0, 2), 2.0, 1.0),
    ],
)
def test_a_character_has_its_own_law_and_never_outshines_its_texture(position, peak, factor):
    meshes = [wall(-1), wall(0, lambert(GREY), name="guard")]
    scene = build(meshes, [light(position, peak)], ambient=(0.1,) * 3)
    scene.characters = ["guard"]
    shows(scene, 0.5 * factor)


def test_the_last_zone_holds_and_a_wall_belongs_to_the_side_that_it_faces():
    scene = build([wall(0, lambert(GREY))])
    scene.zones = [
        Zone((-3, -1, 0), (3, 1, 1), ambient=(0.2, 0.2, 0.2)),
        Zone((1, -1, -1), (2, 1, 1), ambient=(0.8, 0.4, 0.0)),
        Zone((-3, -1, -1), (0, 1, 0), ambient=(0.6, 0.6, 0.6)),
    ]
    shows(scene, 0.1, camera=looking_at(-1))
    shows(scene, (0.4, 0.2, 0.0), camera=looking_at(1.5))
    shows(scene, 0.0, camera=looking_at(4))
    shows(scene, 0.3, camera=Camera.look_at((-1, 0, -0.2), (-1, 0, 0)))


def test_glow_and_sky_show_but_light_nothing_and_the_dark_is_explained():
    glow = quad((0, 0, 1), (0, 1, 0), (1, 0, 0), lamp(5.0, double_sided=True))
    scene = build([wall(0), glow], environment=white_sky())
    with pytest.warns(StillrayWarning, match="no point, spot or sun light and no zone"):
        shows(scene, 0.0)
    scene.zones = [Zone(*EVERYWHERE, ambient=(0.1, 0.1, 0.1))]
    with warnings.catch_warnings():
        warnings.simplefilter("error", StillrayWarning)
        close(shot(scene, front_camera(3)).color, 5.0)
        close(shot(scene, Camera.look_at((0, 0, 3), (0, 0, 4))).color, 1.0)


def test_no_bounces_show_emitters_alone():
    glowing = wall(0, lambert(GREY, emission=(0.3,) * 3))
    frame = shot(build([glowing], [light((0, 0, 2), 0.4)], ambient=(0.5,) * 3), bounces=0)
    close(frame.color, 0.3)
    close(frame.albedo, GREY)


def test_a_mirror_tints_the_lit_surface_after_the_arithmetic():
    mirror = wall(3, Material(base_color=(0.9, 0.5, 0.25), metallic=1, roughness=0))
    scene = build([wall(0, lambert(GREY)), mirror], [light((0, 0, 2), 0.8)])
    frame = shot(scene, Camera.look_at((0, 0, 2.5), (0, 0, 3)))
    tint = torch.tensor([0.9, 0.5, 0.25])
    close(rows(frame.color), decode(0.4) * tint)
    close(rows(frame.albedo), GREY * tint)
    close(frame.depth, 3.5)


def test_fog_dims_the_lit_surface_after_the_arithmetic():
    scene = build([wall(0, lambert(GREY))], [light((0, 0, 2), 0.8)])
    scene.zones = [Zone((-1, -1, 2.5), (1, 1, 3.5), fog=0.7)]
    close(shot(scene, front_camera(4)).color, decode(0.4) * math.exp(-0.7))


def test_the_exposure_byte_scales_the_light_of_fog():
    scene = build([wall(0, lambert(GREY))], [light((0.5, 0, 2), 0.8, fog=1.0)])
    scene.zones = [Zone(*EVERYWHERE, fog=0.1)]
    plain, bright = (shot(scene, front_camera(4), exposure_byte=byte) for byte in (102, 255))
    assert plain.inscatter.min() > 1e-3
    close(bright.inscatter, 2.2 * plain.inscatter)
    close(bright.color, 2.2 * plain.color)


def test_clear_glass_shows_the_lit_surface_behind_it():
    glass = Material(base_color=(1, 1, 1), transmission=1, roughness=0)
    panes = box(glass, half=(1.0, 1.0, 0.1), center=(0.0, 0.0, 3.0))
    scene = build([wall(0, lambert(GREY)), *panes], [light((0, 0, 2), 0.8)])
    close(shot(scene, front_camera(4)).color, decode(0.4) * 0.96**2)


def test_a_tinted_pane_colours_the_light():
    glass = Material(base_color=(1, GREY, 0), transmission=1, roughness=0, passes_light=True)
    scene = build([wall(0, lambert(GREY)), wall(1, glass)], [light((0, 0, 2), 0.8)])
    shows(scene, (0.4, 0.2, 0.0))


@pytest.mark.parametrize(
    "material",
    [
        Material(base_color=(GREY,) * 3, metallic=1, roughness=0.4),
        Material(base_color=(GREY,) * 3, transmission=1, roughness=0.4),
        Material(base_color=(GREY,) * 3, roughness=0.0, clearcoat=1),
        # Head-on, ((n - 1)² + k²) / ((n + 1)² + k²) is a half.
        Material(base_color=(2 * GREY,) * 3, metallic=1, metal_eta=(1,) * 3, metal_k=(2,) * 3),
    ],
)
def test_whatever_is_not_clear_is_matte(material):
    frame = shot(build([wall(0, material)], [light((0, 0, 2), 0.8)]))
    close(frame.color, decode(0.4))
    close(frame.albedo, GREY)
    close(frame.specular, 0.0)


def crowd(count, colored):
    """Places and peaks of lights above the wall, and a shelf that hides those at x > 0.5."""
    numbers = torch.rand(count, 6, generator=torch.Generator().manual_seed(count))
    places = (numbers[:, :3] * torch.tensor([3, 3, 0]) + torch.tensor([-1.5, -1.5, 2])).tolist()
    peaks = ((numbers[:, 3:] if colored else numbers[:, 3]) * 3 / count).tolist()
    return list(zip(places, peaks)), quad((2.25, 0, 1), (2, 0, 0), (0, 4, 0))


def test_hundreds_of_clear_lights_of_one_hue_sum_exactly_in_any_blocks(monkeypatch):
    given, _ = crowd(300, colored=False)
    scene = build([wall(0, lambert(GREY))], [light(*one) for one in given])
    monkeypatch.setitem(blocks.MOST_PAIRS, "cpu", 3000)
    frame = shot(scene, front_camera(3), size=8)
    close(rows(frame.color), decode(sum(value(*one, rows(frame.position)) for one in given)))


def test_blocks_hold_no_more_pairs_than_allowed(monkeypatch):
    monkeypatch.setitem(blocks.MOST_PAIRS, "cpu", 1000)
    sizes = blocks.in_blocks(lambda part: 0 * part + len(part), torch.arange(25), rows=100)
    assert sizes.tolist() == [10] * 20 + [5] * 5


def test_the_fifth_ray_stands_for_the_rest_without_bias_before_the_clamp():
    given, shelf = crowd(24, colored=True)
    scene = build([wall(0, lambert(GREY)), shelf], [light(*one) for one in given])
    sums = encode(rows(shot(scene, front_camera(0.2, fov_y=1e-3), size=96).color))
    assert sums.max() < 0.999
    assert sums.std(dim=0).min() > 0.05
    clear = [one for one in given if one[0][0] < 0.5]
    assert 4 < len(clear) < 20
    assert_mean(sums, sum(value(*one, torch.zeros(1, 3)) for one in clear)[0], resolves=0.04)


def test_the_four_strongest_have_a_ray_each_and_the_rest_share_one():
    clear, hidden = (-1.6, 0, 1.2), (1.6, 0, 1.2)  # each adds 0.3 of its peak
    given = [(clear, 0.1), (clear, 0.5), (hidden, 0.6), (hidden, 0.2), (clear, 0.7), (hidden, 0.4)]
    meshes = [wall(0, lambert(GREY)), crowd(1, False)[1]]
    scene = build(meshes, [light(*one) for one in given])
    sums = encode(rows(shot(scene, front_camera(0.2, fov_y=1e-3), size=64).color))[:, :1]
    found = sums > 0.4
    close(sums[found], 0.3 * (0.5 + 0.7 + 0.3))
    close(sums[~found], 0.3 * (0.5 + 0.7))
    assert_mean(found.double(), [1 / 3], resolves=0.12)


def test_each_sample_is_clamped_and_decoded_on_its_own():
    veil = wall(1, lambert(alpha=0.5, blend=True))
    for peak, mean in ((1.0, 0.5), (4.0, decode(2.0) / 2)):
        scene = build([wall(0, lambert(1.0)), veil], [light((0, 0, 2), peak)])
        color = shot(scene, front_camera(0.2, fov_y=1e-3), size=64).color
        assert_mean(rows(color).double(), [mean] * 3, resolves=0.1)


def shaded(edge=0.3, baked=True, blocker=None, more=(), **mesh):
    """A wall under a sun that adds 0.4, but for x > `edge`, where a shelf hides it."""
    irradiance = (0.4 * math.pi / (2 if baked else 1),) * 3
    sun = SunLight(direction=(0, 0, -1), irradiance=irradiance, angle=0.0, baked=baked)
    shelf = quad((edge + 4, 0, 1), (4, 0, 0), (0, 8, 0), blocker, name="shelf", **mesh)
    return build([wall(0, lambert(GREY), name="wall"), shelf, *more], [sun])


@pytest.mark.parametrize(("x", "share"), [(-0.7, 1), (-0.25, 0.75), (0, 0.5), (0.2, 0.3), (0.4, 0)])
def test_a_mask_is_a_bilinear_ceiling_between_its_texels(x, share, device):
    # The texel at x = -0.5 is lit, and that at 0.5 is not.
    shows(shaded().to(device), 0.4 * share, camera=looking_at(x, 0.1), shadow_masks=1.0)


def test_a_mask_is_blocky_and_never_lightens_a_shadow():
    shows(shaded(edge=0.1), 0.2, shadow_masks=1.0)
    shows(shaded(edge=0.45), 0.2, shadow_masks=1.0)
    shows(shaded(edge=0.55), 0.4, shadow_masks=1.0)
    shows(shaded(edge=-0.1), 0.0, shadow_masks=1.0)
    shows(shaded(edge=0.3), 0.4, shadow_masks=0.5)


def test_a_mask_lies_in_the_plane_of_a_slope():
    sun = SunLight(direction=(0, 0, -1), irradiance=(0.25 * math.pi,) * 3, angle=0.0, baked=True)
    slope = quad((0, 0, 0), (4, 0, -3), (0, 4, 0), lambert(GREY))
    scene = build([slope, quad((4.3, 0, 5), (4, 0, 0), (0, 8, 0))], [sun])
    shows(scene, 0.5 * 0.8 * 0.5, shadow_masks=1.0)


def test_masks_are_of_baked_lights_and_still_solid_geometry_alone():
    shows(shaded(baked=False), 0.4, shadow_masks=1.0)
    shows(shaded(motion=lambda seconds: translation(x=seconds)), 0.4, shadow_masks=1.0)
    shows(shaded(blocker=lambert(alpha=0.9, blend=True)), 0.4, shadow_masks=1.0)
    shows(shaded(blocker=lambert(alpha=0.1)), 0.4, shadow_masks=1.0)
    for flag in ("characters", "shadowless"):
        scene = shaded()
        shows(scene, 0.2, shadow_masks=1.0)
        setattr(scene, flag, ["shelf"])
        shows(scene, 0.4, shadow_masks=1.0)
    scene = shaded()
    scene.characters = ["wall"]
    shows(scene, 0.5, shadow_masks=1.0)


def test_a_mask_follows_an_edit():
    scene = shaded()
    shows(scene, 0.2, shadow_masks=1.0)
    scene.vertices.data[4:, 0] += 0.3
    shows(scene, 0.4, shadow_masks=1.0)


def test_a_texel_inside_a_crate_casts_no_halo():
    crate = box(lambert(), half=(0.3, 2.0, 0.3), center=(0.6, 0.0, 0.2))
    shows(shaded(edge=5, more=crate), 0.4, shadow_masks=1.0)


def test_a_texel_that_lies_on_a_wall_makes_no_speckle():
    walls = box(lambert(GREY), half=(3.0, 3.0, 1.0), center=(0.0, 0.0, 1.0), inward=True)
    scene = build(walls, [light((0, 0, 1), 0.3, reach=8.0, baked=True)])
    camera = Camera.look_at((2.5, 2.5, 0.5), (3, 3, 0), up=(0, 0, 1), fov_y=60)
    close(shot(scene, camera, size=32, shadow_masks=0.4).color, shot(scene, camera, size=32).color)


def room(count=3):
    given, shelf = crowd(count, colored=True)
    lights = [light(place, [one / 3 for one in peak], baked=True) for place, peak in given]
    paint = Material(base_color=(0.8, 0.6, 0.7), textures={"base_color": "paint"})
    texture = 0.2 + 0.6 * torch.rand(3, 4, 4, generator=torch.Generator().manual_seed(1))
    meshes = [wall(0, paint, size=2.0), shelf]
    return build(meshes, lights, ambient=(0.2, 0.1, 0.3), textures={"paint": texture})


def test_the_frame_keeps_its_identity_and_its_guides_in_crops_batches_and_wavefronts():
    scene, camera, options = room(12), front_camera(7), {"size": 12, "spp": 2, "shadow_masks": 0.5}
    frame = shot(scene, camera, **options)
    parts = frame.emission + frame.albedo * frame.diffuse + frame.specular_albedo * frame.specular
    close(frame.color, parts)
    physical = render(scene, camera, size=12, spp=2, jitter=(0.0, 0.0))
    assert frame.buffers().keys() == physical.buffers().keys()
    for name in ("normal", "depth", "position", "motion", "object_id", "material_id"):
        assert torch.equal(getattr(frame, name), getattr(physical, name))
    close(shot(scene, camera, wavefront=50, **options).color, frame.color)
    close(shot(scene, camera, crop=(3, 2, 5, 6), **options).color, frame.color[..., 2:8, 3:8])
    close(shot(scene, Camera.cat([camera] * 2), seed=[5, 0], **options).color[1:], frame.color)


def set_ambient(scene, ambient):
    scene.zones = [Zone(*EVERYWHERE, ambient=ambient)]


PARAMETERS = {
    "texture": (lambda s: s.textures["paint"], lambda s, x: s.textures.update(paint=x)),
    "ambient": (lambda s: torch.tensor(s.zones[0].ambient), set_ambient),
    "base_color": (lambda s: s.materials.base_color, "materials"),
    "intensity": (lambda s: s.lights.intensity, "lights"),
    "position": (lambda s: s.lights.position, "lights"),
    "reach": (lambda s: s.lights.reach, "lights"),
}


@pytest.mark.parametrize("character", [False, True])
@pytest.mark.parametrize("name", PARAMETERS)
def test_gradients_match_finite_differences(name, character):
    scene, (get, put) = room(5), PARAMETERS[name]
    scene.characters, start = [0] if character else [], get(scene).clone()

    def loss(tensor):
        put(scene, tensor) if callable(put) else setattr(getattr(scene, put), name, tensor)
        # No shadow's edge is near this corner.
        camera = Camera.look_at((-1.5, 0, 0.8), (-1.5, 0, 0))
        return shot(scene, camera, size=3).color.double().sum()

    step = torch.rand(start.shape, generator=torch.Generator().manual_seed(2)) * 8e-3
    (gradient,) = torch.autograd.grad(loss(start.requires_grad_()), start)
    with torch.no_grad():
        change = (loss(start + step) - loss(start - step)) / 2
    assert change.abs() > 1e-4
    assert (gradient * step).sum().item() == pytest.approx(change.item(), rel=5e-3)


def test_gradients_are_finite_in_a_crowd_with_masks_sky_and_black():
    scene = room(12)
    scene.materials.base_color[1] = 0
    lights = scene.lights
    wanted = [scene.vertices, scene.materials.base_color, lights.intensity, lights.position]
    for one in wanted:
        one.requires_grad_()
    options = {"lighting": "engine", "shadow_masks": 0.5}
    render(scene, front_camera(8), size=10, tracer=options).color.sum().backward()
    assert all(one.grad.isfinite().all() and one.grad.any() for one in wanted)


def test_a_black_light_gets_the_gradient_of_what_it_would_reach():
    lights = [light((-1.6, 0, 1.2), 0.0), light((1.6, 0, 1.2), 0.0)]
    scene = build([wall(0, lambert(GREY)), crowd(1, False)[1]], lights)
    scene.lights.intensity.requires_grad_()
    shot(scene).color.sum().backward()
    close(scene.lights.intensity.grad, torch.tensor([[0.3 / (2 * math.pi) / 12.92], [0.0]]))


def test_the_opacity_of_a_blended_blocker_has_the_gradient_of_the_mean():
    veil = wall(1, lambert(alpha=0.3, blend=True))
    scene = build([wall(0, lambert(GREY)), veil], [light((0, 0, 2), 0.8)], ambient=(0.4,) * 3)
    alpha, gradients = scene.materials.alpha.requires_grad_(), []
    for seed in range(8):
        color = shot(scene, front_camera(0.2, fov_y=1e-3), size=48, seed=seed).color
        gradients.append(torch.autograd.grad(color.mean(), alpha)[0][1:].double())
    assert_mean(torch.stack(gradients), decode([0.2]) - decode([0.6]), resolves=0.1)


def test_a_silhouette_has_the_gradient_of_the_area_that_it_covers():
    scene, gradients = build([wall(0, lambert(GREY), size=0.5)], ambient=(0.8,) * 3), []
    corners, camera = scene.vertices, front_camera(1, fov_y=90)
    for seed in range(8):
        scale = torch.ones(1, requires_grad=True)
        scene.vertices = corners * scale
        color = render(scene, camera, spp=16, seed=seed, tracer={"lighting": "engine"}).color
        gradients.append(torch.autograd.grad(color.mean(), scale)[0].double())
    assert_mean(torch.stack(gradients), decode([0.4]) / 2, resolves=0.1)  # it covers scale² / 4


def test_a_crowd_has_the_gradient_of_all_its_lights():
    given, _ = crowd(12, colored=False)
    scene = build([wall(0, lambert(GREY))], [light(*one) for one in given])
    intensity, gradients = scene.lights.intensity.requires_grad_(), []
    for seed in range(20):
        color = shot(scene, spp=4096, seed=seed, sampler="random").color
        gradients.append(torch.autograd.grad(color[0, 0].sum(), intensity)[0][:, 0].double())
    total = sum(value(*one, torch.zeros(1, 3)) for one in given)[0, 0]
    slope = 2.4 / 1.055 * ((total + 0.055) / 1.055) ** 1.4
    each = torch.stack([value(place, 0.5 / math.pi, torch.zeros(1, 3))[0, 0] for place, _ in given])
    # The four strongest have no noise, but the rounding of a float32 sum of 4096 terms.
    assert_mean(torch.stack(gradients), slope * each, slack=1e-4, resolves=0.1)


def test_relax_denoises_the_fifth_ray():
    scene, camera, denoiser, history = room(24), front_camera(0.9, fov_y=90), Relax(), None
    reference = shot(scene, camera, size=24, spp=64, seed=99).color
    for seed in range(3):
        frame = shot(scene, camera, size=24, seed=seed)
        image, history = denoiser(frame, history)
    assert (image - reference).square().mean() < (frame.color - reference).square().mean() / 10


def test_the_probe_lists_each_light_and_whether_it_is_blocked():
    given = [((-1.6, 0, 1.2), (0.1, 0.2, 0.3)), ((1.6, 0, 1.2), 0.5), ((0, 0, -1), 0.5)]
    scene = build([wall(0), crowd(1, False)[1]], [light(*one) for one in given])
    world = world_of(PathTracer(lighting="engine"), scene, Cutouts.of(scene))
    rays, surface = shoot(world, (0, 0, 0.5), torch.tensor([[0.0, 0, -1], [0, 0, 1]]))
    values = unshadowed_lights(world, surface, {}, -rays.direction)
    close(values[:, 0], [[0.03, 0.06, 0.09], [0.15] * 3, [0] * 3])
    close(values[:, 1], 0.0)
    close(lights_visibility(world, surface)[:, 0], [[1], [0], [0]])

"""Tiny scenes with one parameter each, whose gradients need edges or chance.

Run it on a GPU for a precise table of them, or of the cases whose numbers follow.
"""

import math
import sys
from dataclasses import replace
from functools import cache

import torch

from stillray.render import Camera, Material, PointLight, Scene, SunLight
from support import ball, box, ceiling_lamp, floor, lambert, lamp, quad, render, wall

SIZE = 12
REPEATS = 16


def shift(x=0.0, y=0.0, z=0.0):
    """A translation that keeps its graph."""
    offset = torch.stack([torch.as_tensor(one, dtype=torch.float32) for one in (x, y, z, 0)])
    return torch.eye(4) + offset[:, None] * torch.eye(4)[3]


def turn(angle):
    """About +Y, in radians."""
    return (
        torch.tensor([[0, 0, 1, 0], [0, 0, 0, 0], [-1, 0, 0, 0], [0, 0, 0, 0]]) * angle
    ).matrix_exp()


def grown(factor, center):
    scale = torch.diag(torch.stack([factor, factor, factor, torch.ones(())]))
    return shift(*center) @ scale @ shift(*(-one for one in center))


def ahead(x=0.0, fov_y=40.0):
    return Camera.look_at(
        [torch.as_tensor(x), torch.tensor(0.0), torch.tensor(3.0)], (0, 0, 0), fov_y=fov_y
    )


def down(x=0.0):
    """It sees 2 m of the floor, from under whatever casts shadows there."""
    return Camera.from_matrix(
        shift(x) @ Camera.look_at((0, 0.7, 0), (0, 0, 0), (0, 0, -1)).to_world[0], 110.0
    )


def card(material=None, y=1.0):
    return quad(
        (0.1, y, 0.05), (0.3, 0, 0.05), (-0.05, 0, 0.3), material or lambert(0.0), name="it"
    )


def shadowed(*more, occluder=None, ground=None, **options):
    return Scene.build(
        [floor(0, ground or lambert(0.8), 3), occluder or card(), *more],
        cameras=[down()],
        **options,
    )


def patchy_sky():
    sky = torch.full((3, 8, 16), 0.1)
    sky[:, :2] = 4.0
    return sky


def silhouette(t):
    glow = quad((0.2, 0.1, 0), (0.5, 0.1, 0), (-0.1, 0.5, 0), lamp(), name="it")
    return Scene.build([glow, wall(-1, lamp(0.2))], cameras=[ahead()]).moved(shift(t), "it")


def smooth_ball(t):
    meshes = [replace(ball(lambert(0.9), 0.6, smooth=True), name="it"), wall(-1, lambert(0.1))]
    scene = Scene.build(meshes, lights=[SunLight(direction=(0, 0, -1))], cameras=[ahead()])
    return scene.moved(grown(1 + t, (0, 0, 0)), "it")


def cube(t):
    sun = SunLight(direction=(-1, -0.2, -0.3), irradiance=(3, 3, 3))
    scene = Scene.build(box(lambert(), (0.5,) * 3), lights=[sun], cameras=[ahead()])
    return scene.moved(turn(t - 0.7))


def textured_slide(t):
    ramp = torch.linspace(0, 1, 3).repeat(3, 3, 1)  # magnified, so its level stays 0
    paint = Material(unlit=True, base_color=(1, 1, 1), textures={"base_color": "ramp"})
    scene = Scene.build(
        [quad((0, 0, 0), (0.6, 0.2, 0), (-0.2, 0.6, 0), paint)],
        textures={"ramp": ramp},
        cameras=[ahead()],
    )
    return scene.moved(shift(z=t))


def blended_card(t):
    veil = quad(
        (0.2, 0.1, 0), (0.5, 0.1, 0), (-0.1, 0.5, 0), lambert(0.0, alpha=0.6, blend=True), name="it"
    )
    return Scene.build([veil, wall(-1, lamp())], cameras=[ahead()]).moved(shift(t), "it")


def with_camera(scene, camera):
    return replace(scene, cameras=[camera])


def orthographic(t):
    """Four faces are exactly edge-on, in the middles of pixels."""
    camera = Camera.from_matrix(shift(t, 0, 3), ortho_height=2.2)
    return Scene.build(box(lamp(), (0.458,) * 3), cameras=[camera])


def lamp_size(t):
    scene = Scene.build([floor(0, lambert(0.8), 3), ceiling_lamp(1.0, size=0.8)], cameras=[down()])
    return scene.moved(grown(1 + t, (0, 1, 0)), "lamp")


def glossy_lamp(t):
    metal = Material(metallic=1.0, roughness=0.55)
    scene = Scene.build([floor(0, metal, 3), ceiling_lamp(1.0, size=0.4)], cameras=[down()])
    return scene.moved(shift(t), "lamp")


def glossy_bulb(t):
    bulb = PointLight(position=(0.1, 1.2, 0), radius=0.5 + t)
    return Scene.build(
        [floor(0, Material(metallic=1.0, roughness=0.5), 3)], lights=[bulb], cameras=[down()]
    )


def bounce_card(t):
    """A lit wall, out of view, is the floor's only light."""
    sun = SunLight(direction=(1, 0, 0), irradiance=(5, 5, 5))
    reflector = quad((1.4, 0.7, 0), (0, 0, 0.8), (0, 0.6, 0), lambert(0.9), name="it")
    scene = Scene.build([floor(0, lambert(0.8), 1.2), reflector], lights=[sun], cameras=[down()])
    return scene.moved(grown(1 + t, (1.4, 0.7, 0)), "it")


def indirect_shadow(t):
    """The ceiling, lit from below, lights the floor."""
    bulb = PointLight(position=(0, 1.3, 0), intensity=(3, 3, 3))
    shade = quad((0, 1.25, 0), (0.06, 0, 0), (0, 0, 0.06), lambert(0.0))
    ceiling = quad((0, 1.9, 0), (1, 0, 0), (0, 0, 1), lambert(0.9))
    return shadowed(ceiling, shade, occluder=card(y=0.8), lights=[bulb]).moved(
        grown(1 + t, (0, 0.8, 0)), "it"
    )


def shadow_on_a_reflector(t):
    """The shadow falls on a wall out of view, and dims what that reflects to the floor."""
    sun = SunLight(direction=(1, 0, 0), irradiance=(5, 5, 5), angle=10)
    reflector = quad((1.4, 0.9, 0), (0, 0, 1), (0, 0.8, 0), lambert(0.9))
    blind = quad((-2, 0.9, 0), (0, 0, 0.5), (0, 0.4, 0), lambert(0.0), name="it")
    scene = Scene.build(
        [floor(0, lambert(0.8), 1.2), reflector, blind], lights=[sun], cameras=[down()]
    )
    return scene.moved(grown(1 + t, (-2, 0.9, 0)), "it")


def veiled(t, **more):
    return lambert(0.5, alpha=0.5 + t, blend=True, **more)


def veil_in_view(t):
    veils = [wall(z, veiled(t, emission=(0.1,) * 3), 0.8) for z in (0, 0.5)]
    return Scene.build(veils, environment=torch.ones(3, 4, 8), cameras=[ahead()])


def veil_overhead(t):
    """By a texture, it dims a lamp behind it, and glows itself."""
    veil = floor(
        1,
        lambert(0.5, emission=(1,) * 3, double_sided=True, blend=True, textures={"alpha": "a"}),
        1,
    )
    return shadowed(
        ceiling_lamp(1.5, 20), occluder=veil, textures={"a": torch.ones(1, 2, 2) * (0.4 + t)}
    )


def side_lit_sky(t):
    sky = (1.05 + (torch.arange(16) * math.tau / 16).sin()).repeat(3, 8, 1)
    return Scene.build(
        [wall()], environment=sky, environment_rotation=40 + 57 * t, cameras=[ahead()]
    )


def bulb_at(x, radius):
    return PointLight(
        position=[torch.as_tensor(x), torch.tensor(2.0), torch.tensor(0.0)], radius=radius
    )


def sun_along(x, angle):
    return SunLight(
        direction=[torch.as_tensor(x), torch.tensor(-1.0), torch.tensor(0.0)], angle=angle
    )


def grow_card(scene, t):
    return scene.moved(grown(1 + t, (0, 1, 0)), "it")


CASES = {
    # name: the scene at a parameter near 0, the bounces, the step of the differences
    "a silhouette's place": (silhouette, 0, 0.1),
    "a smooth ball's size": (smooth_ball, 1, 0.08),
    "a flat-shaded cube's turn": (cube, 1, 0.08),
    "a textured card's distance": (textured_slide, 0, 0.15),
    "a blended card's place": (blended_card, 0, 0.15),
    "the camera's place": (
        lambda t: with_camera(silhouette(0.0), Camera.from_matrix(shift(t, 0, 3))),
        0,
        0.1,
    ),
    "the field of view": (
        lambda t: with_camera(silhouette(0.0), ahead(fov_y=40 + 30 * t)),
        0,
        0.05,
    ),
    "an orthographic camera's place": (orthographic, 0, 0.08),
    "a shadow from an area light": (
        lambda t: grow_card(shadowed(ceiling_lamp(2, size=0.2)), t),
        1,
        0.1,
    ),
    "a shadow from the sky": (lambda t: grow_card(shadowed(environment=patchy_sky()), t), 1, 0.1),
    "a ball's shadow from the sun": (
        lambda t: grow_card(
            shadowed(
                occluder=replace(ball(lambert(0.0), 0.25, (0, 1, 0), 6), name="it"),
                lights=[sun_along(0.2, 15)],
            ),
            t,
        ),
        1,
        0.1,
    ),
    "a shadow, by the floor's height": (
        lambda t: shadowed(lights=[sun_along(0.5, 10)]).moved(shift(y=t), 0),
        1,
        0.08,
    ),
    "a shadow, by the camera's place": (
        lambda t: with_camera(shadowed(ceiling_lamp(2, size=0.2)), down(t)),
        1,
        0.1,
    ),
    "a hard shadow, by the light's place": (lambda t: shadowed(lights=[bulb_at(t, 0.0)]), 1, 0.1),
    "a soft shadow, by the light's place": (lambda t: shadowed(lights=[bulb_at(t, 0.3)]), 1, 0.1),
    "a shadow, by an area light's place": (
        lambda t: shadowed(ceiling_lamp(2, size=0.2)).moved(shift(t), "lamp"),
        1,
        0.1,
    ),
    "a shadow, by the sun's direction": (lambda t: shadowed(lights=[sun_along(t, 10)]), 1, 0.08),
    "an area light's size": (lamp_size, 1, 0.1),
    "a highlight, by an area light's place": (glossy_lamp, 1, 0.1),
    "a highlight, by a bulb's radius": (glossy_bulb, 1, 0.06),
    "a reflector's size": (bounce_card, 2, 0.15),
    "a shadow in indirect light": (indirect_shadow, 2, 0.15),
    "a shadow on a reflector": (shadow_on_a_reflector, 2, 0.15),
    "two veils' opacity": (veil_in_view, 0, 0.2),
    "a veil's opacity, by its light and shade": (veil_overhead, 2, 0.2),
    "the sky's rotation": (side_lit_sky, 1, 0.1),
}


def loss(color):
    """`[B]`: a weighted mean, whose weights rise to the right so that it sees things move."""
    weights = torch.linspace(-0.5, 1.5, SIZE, device=color.device)
    return (color * weights).mean(dim=(1, 2, 3))


@cache
def differences(name, spp, device="cpu", shortened=1):
    """`[REPEATS]` central differences, each with the same random numbers on both sides."""
    build, bounces, step = CASES[name]
    step, sides = step / shortened, []
    for t in (step, -step):
        scene = build(torch.tensor(t)).to(device)
        cameras = Camera.cat([scene.cameras[0]] * REPEATS)
        sides.append(loss(render(scene, cameras, bounces, SIZE, spp=spp, seed=99).color))
    return (sides[0] - sides[1]).cpu().double() / (2 * step)


def gradients(name, spp, device="cpu"):
    """`[REPEATS]`, from independent seeds."""
    build, bounces, _ = CASES[name]
    t = torch.zeros((), requires_grad=True)
    scene = build(t).to(device)
    found = []
    for seed in range(REPEATS):
        color = render(scene, None, bounces, SIZE, spp=1, gradient_spp=spp, seed=seed).color
        found += torch.autograd.grad(loss(color).sum(), t, retain_graph=True)
    return torch.stack(found).double()


if __name__ == "__main__":
    for number in map(int, sys.argv[1:] or range(len(CASES))):
        name = list(CASES)[number]
        both = gradients(name, 2048, "cuda"), differences(name, 32768, "cuda", shortened=4)
        cells = [f"{one.mean():.5f} ± {one.std() / math.sqrt(len(one)):.5f}" for one in both]
        print(f"| {name} | {' | '.join(cells)} |", flush=True)

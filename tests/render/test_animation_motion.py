"""Motion vectors of rigid, skinned and morphing surfaces."""

import numpy as np
import pytest
import torch
from torch.nn.functional import grid_sample, max_pool2d

from stillray.render import Camera, Mesh, PathTracer, Scene, load_scene
from stillray.render.scene.animation import bind
from stillray.render.scene.binding import Binding, Influences, Skin, Targets
from stillray.render.scene.rig import Node, Rig
from stillray.render.scene.tracks import Track
from support import ball, lambert, white_sky


def frame_pair(scene, times, cameras, width, height):
    """The frames at two times, the second with its motion."""
    tracer, before, now = PathTracer(0, compile=False), *(scene.at(time) for time in times)
    film = {"width": width, "height": height, "jitter": (0, 0)}
    last = {"previous_scene": before, "previous_camera": cameras[0]}
    return tracer(before, cameras[0], **film), tracer(now, cameras[1], **film, **last)


def pixel_of(points, camera, width, height):
    """`[N, 2]`, where world points `[N, 3]` appear, from the camera's definition."""
    local = (points - camera.eye.double()) @ camera.to_world[0, :3, :3].double()
    span = camera.ortho_height.double()
    if span == 0:
        span = -local[:, 2:] * 2 * (camera.fov_y.double() / 2).deg2rad().tan()
    return local[:, :2] * torch.tensor([1, -1]) / span * height + torch.tensor([width, height]) / 2


def seen_points(scene, camera, frame, pixels):
    """The triangle `[N]` and corner weights `[N, 3]` at pixels `[N]`, by trying every triangle."""
    points = frame.position[0].flatten(1).T[pixels].double()
    a, b, c = scene.vertices[scene.faces].double().unbind(1)
    normal = torch.nn.functional.normalize(torch.linalg.cross(b - a, c - a), dim=1)
    inverse = torch.linalg.pinv(torch.stack([b - a, c - a, normal], dim=2))
    u, v, off = torch.einsum("fij,nfj->inf", inverse, points[:, None] - a)
    weights = torch.stack([1 - u - v, u, v], dim=2)
    miss = (off.abs() + (-weights).clamp(min=0).sum(dim=2)).where(normal.any(dim=1), torch.inf)
    triangle = miss.argmin(dim=1)
    return triangle, weights[torch.arange(len(points)), triangle]


def deforming_ball(kind):
    rng, mesh = np.random.default_rng(0), ball(lambert(), rings=6)
    tracks = [
        Track(0, "rotation", [0, 1], [[0, 0, 0, 1], [0.3, 0.4, 0.2, 1]]),
        Track(0, "translation", [0, 1], [[0, 0, 0], [0.4, 0.1, 0.5]]),
        Track(1, "weights", [0, 1], [0, 1]),
    ]
    rig, points = Rig([Node(), Node(weights=[0])], tracks), mesh.vertices.numpy()
    share = (points[:, 1:2] + 1) / 2
    influences = Influences([[0, 1]] * len(points), np.c_[share, 1 - share])
    bindings = {
        "rigid": Binding(rig, 0),
        "skinned": Binding(rig, 1, skin=Skin([0, 1]), influences=influences),
        "morphing": Binding(
            rig, 1, targets=Targets(positions=[0.3 * np.sin(points @ rng.normal(size=(3, 3)))])
        ),
    }
    return Scene.build([bind(mesh, bindings[kind])])


@pytest.mark.parametrize("ortho_height", [0, 3])
@pytest.mark.parametrize("kind", ["rigid", "skinned", "morphing"])
def test_motion_leads_to_where_the_same_point_of_the_same_triangle_was(device, kind, ortho_height):
    scene, size = deforming_ball(kind), (40, 30)
    cameras = Camera.look_at([(0.5, 1, 4), (0.7, 0.9, 4)], (0, 0, 0), ortho_height=ortho_height)
    frame = frame_pair(scene.to(device), (0.2, 0.7), cameras, *size)[1].to("cpu")
    pixels = (frame.object_id.flatten() >= 0).nonzero()[:, 0]
    triangle, weights = seen_points(scene.at(0.7), cameras[1], frame, pixels)
    was = (scene.at(0.2).vertices[scene.faces[triangle]] * weights[..., None]).sum(dim=1)
    centers = torch.stack([pixels % size[0], pixels // size[0]], dim=1) + 0.5
    motion = frame.motion[0].flatten(1).T[pixels].double()
    assert len(pixels) > 200
    assert motion.norm(dim=1).mean() > 0.5
    torch.testing.assert_close(motion, pixel_of(was, cameras[0], *size) - centers, atol=1e-3, rtol=0)
    ours = frame.previous_position[0].flatten(1).T[pixels].double()
    torch.testing.assert_close(ours, was, atol=1e-4, rtol=0)



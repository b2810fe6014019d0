"""Motion vectors of rigid, skinned and morphing surfaces."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.nn.functional import grid_sample

from stillray.render import Camera, PathTracer, Scene, load_scene
from stillray.render.scene.animation import bind
from stillray.render.scene.binding import Binding, Influences, Skin, Targets
from stillray.render.scene.rig import Node, Rig
from stillray.render.scene.tracks import Track
from support import ball, lambert, white_sky


def frame_pair(scene, times, cameras, width, height):
    """The frames at two times, on the CPU. The second has motion; `object_id` is the triangle."""
    scene = replace(scene, object_ids=torch.arange(len(scene.faces), device=scene.device))
    tracer, before, now = PathTracer(0, compile=False), *(scene.at(time) for time in times)
    film = {"width": width, "height": height, "jitter": (0, 0)}
    last = {"previous_scene": before, "previous_camera": cameras[0]}
    frames = tracer(before, cameras[0], **film), tracer(now, cameras[1], **film, **last)
    return [frame.to("cpu") for frame in frames]


def pixel_of(points, camera, width, height):
    """`[N, 2]`, where world points `[N, 3]` appear, from the camera's definition."""
    local = (points - camera.eye.double()) @ camera.to_world[0, :3, :3].double()
    span = camera.ortho_height.double()
    if span == 0:
        span = -local[:, 2:] * 2 * (camera.fov_y.double() / 2).deg2rad().tan()
    return local[:, :2] * torch.tensor([1, -1]) / span * height + torch.tensor([width, height]) / 2


def carried(points, triangles, start, end):
    """Where points `[N, 3]` on triangles `[N]` of one scene lie in another."""
    before, after = (one.vertices[one.faces[triangles]].double() for one in (start, end))
    edges = (before[:, 1:] - before[:, :1]).mT
    weights = torch.linalg.pinv(edges) @ (points.double() - before[:, 0])[..., None]
    return after[:, 0] + ((after[:, 1:] - after[:, :1]) * weights).sum(dim=1)


def rows_of(image):
    """`[1, C, H, W]` as `[H W, C]`."""
    return image[0].flatten(1).T


def pixel_centers(width, height):
    """`[H W, 2]`."""
    return torch.cartesian_prod(torch.arange(height), torch.arange(width)).flip(1) + 0.5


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
    _, frame = frame_pair(scene.to(device), (0.2, 0.7), cameras, *size)
    found = frame.object_id.flatten() >= 0
    triangles, points = frame.object_id.flatten()[found], rows_of(frame.position)[found]
    was = carried(points, triangles, scene.at(0.7), scene.at(0.2))
    motion = rows_of(frame.motion)[found].double()
    expected = pixel_of(was, cameras[0], *size) - pixel_centers(*size)[found]
    assert found.sum() > 200
    assert motion.norm(dim=1).mean() > 0.5
    torch.testing.assert_close(motion, expected, atol=1e-3, rtol=0)
    ours = rows_of(frame.previous_position)[found].double()
    torch.testing.assert_close(ours, was, atol=1e-4, rtol=0)


FOX_SIZE, FOX_TIMES = (480, 270), (0.3, 0.3 + 1 / 30)


class Fox:
    """Two frames of the fox and a moving camera, at the N pixels where the second shows it."""

    def __init__(self, file, animation, device):
        scene = load_scene(file, environment=white_sky(), animation=animation, device=device)
        self.cameras = Camera.look_at([(150, 70, 60), (150, 70, 68)], (0, 38, -10))
        self.last, frame = frame_pair(scene, FOX_TIMES, self.cameras, *FOX_SIZE)
        self.before, self.now = (scene.at(time) for time in FOX_TIMES)
        found = frame.object_id.flatten() >= 0
        self.shows = {name: rows_of(image)[found] for name, image in frame.buffers().items()}
        self.places = pixel_centers(*FOX_SIZE)[found] + self.shows["motion"]
        slope = 2 * (frame.camera.fov_y / 2).deg2rad().tan() / FOX_SIZE[1]
        self.pixel = self.shows["depth"][:, 0] * slope  # a pixel's width there
        assert self.shows["motion"].norm(dim=1).mean() > 1

    def errors(self, warped):
        """`[N]`, in pixels: the last frame's positions `[N, 3]` against this frame's.

        They are compared with `previous_position`, and carried along to compare with `position`.
        """
        scenes = self.before.to("cpu"), self.now.to("cpu")
        moved_on = carried(warped, self.shows["object_id"][:, 0], *scenes)
        gaps = [warped - self.shows["previous_position"], moved_on - self.shows["position"]]
        return torch.stack(gaps).norm(dim=2).amax(dim=0) / self.pixel


@pytest.fixture(params=["Survey", "Walk", "Run"])
def fox(request, data, device):
    return Fox(data / "gltf/Fox/Fox.glb", request.param, device)


def test_the_foxs_motion_leads_to_the_same_point_of_the_last_frame_unless_that_was_hidden(fox):
    # One view for each place, whose single ray goes exactly through it.
    views = Camera.from_matrix(fox.cameras[0].to_world.expand(len(fox.places), 4, 4))
    film = {"width": FOX_SIZE[0], "height": FOX_SIZE[1], "crop": (0, 0, 1, 1)}
    seen = PathTracer(0, compile=False)(fox.before, views, jitter=fox.places - 0.5, **film).to(
        "cpu"
    )
    warped, was = seen.position.flatten(1), fox.shows["previous_position"]
    in_front = (was - views.eye).norm(dim=1) - (warped - views.eye).norm(dim=1) > 0.05 * fox.pixel
    hidden = in_front & (seen.object_id.flatten() >= 0)
    assert hidden.float().mean() < 0.1
    assert fox.errors(warped)[~hidden].max() < 0.05


def test_the_foxs_last_positions_warp_onto_this_frames(fox):
    def read(image, places, mode="nearest"):
        grid = (places / torch.tensor(FOX_SIZE) * 2 - 1)[None, None]
        return rows_of(grid_sample(image.float(), grid, mode, align_corners=False))

    taps = [(fox.places - 0.5).floor() + center for center in pixel_centers(2, 2)]
    triangles = torch.cat([read(fox.last.object_id + 1, tap) - 1 for tap in taps], dim=1)
    depths = torch.cat([read(fox.last.depth, tap) for tap in taps], dim=1)
    same = triangles == fox.shows["object_id"]
    shown = same.any(dim=1) & (depths.amax(dim=1) - depths.amin(dim=1) < 8 * fox.pixel)
    errors, inside = fox.errors(read(fox.last.position, fox.places, "bilinear")), same.all(dim=1)
    assert shown.float().mean() > 0.8
    assert inside.float().mean() > 0.5
    # Across a crease, bilinear reading cuts the corner, however exact the motion is.
    assert errors[shown].mean() < 0.05
    assert errors[shown & inside].max() < 0.05

"""Something that moves, for a scene in which nothing does."""

import math
from dataclasses import replace

import torch
from torch import Tensor

from stillray.datasets.shapes import placement, sphere
from stillray.render import Camera, Material, PathTracer, Scene

_CROSSING_SECONDS = 1.5
# These three are shares of the picture's height.
_RADIUS = 0.09
_SWING = 0.22  # each way from the middle
_LANE_OFFSET = 0.15  # the furthest that the ball's lane lies above or below the middle
_CLEARANCE = 0.9  # the ball's back, over the depth of the nearest thing in its lane
_PROBE_PIXELS = 96


def with_ball(scene: Scene, camera: Camera) -> Scene:
    """The scene with a glossy ball that crosses the middle of one camera's view, to and fro.

    It fills a fifth of the picture's height, and passes in front of all that the camera sees
    there at time 0, so it is neither hidden nor inside anything.
    """
    camera = camera.to("cpu")
    row, room = _deepest_lane(_depths(scene, camera))
    focal_x, focal_y, center_x, center_y = camera.intrinsics(1, 1)[0].tolist()
    if camera.ortho_height > 0:
        depth, spread = _CLEARANCE * room - _RADIUS / focal_y, 1.0
    else:
        depth = spread = _CLEARANCE * room / (1 + _RADIUS / focal_y)

    def motion(seconds: float) -> Tensor:
        column = 0.5 + _SWING * (1 - 2 * abs(seconds / _CROSSING_SECONDS % 2 - 1))
        x, y = (column - center_x) / focal_x, (center_y - row) / focal_y
        return camera.to_world[0] @ placement((x * spread, y * spread, -depth))

    paint = Material(name="ball", base_color=(0.1, 0.25, 0.7), roughness=0.35)
    ball = replace(sphere((0, 0, 0), _RADIUS / focal_y * spread, paint), motion=motion)
    return replace(scene.merged(Scene.build([ball], cameras=[camera])), cameras=list(scene.cameras))


@torch.no_grad()
def _depths(scene: Scene, camera: Camera) -> Tensor:
    """`[H, W]` on the CPU, of a square picture. Sky, and what is far, count as the median depth."""
    tracer = PathTracer(bounces=0, compile=False)
    camera = replace(camera, aperture=torch.zeros(1))  # a lens must not move the prop
    frame = tracer(scene.at(0.0), camera, width=_PROBE_PIXELS, height=_PROBE_PIXELS, jitter=(0, 0))
    assert frame.first_depth is not None
    depths = frame.first_depth[0, 0].cpu()
    typical = depths[depths > 0].median().nan_to_num(1.0)
    return depths.where(depths > 0, typical).minimum(typical)


def _deepest_lane(depths: Tensor) -> tuple[float, float]:
    """The middle of the lane with the most room, as a share of the height, and its least depth."""
    middle = _PROBE_PIXELS // 2
    radius, swing, offset = (
        math.ceil(share * _PROBE_PIXELS) + 1 for share in (_RADIUS, _SWING, _LANE_OFFSET)
    )
    nearest = depths[:, middle - swing - radius : middle + swing + radius].amin(dim=1)
    rows = sorted(range(middle - offset, middle + offset), key=lambda row: abs(row - middle))
    rooms = {row: float(nearest[row - radius : row + radius].min()) for row in rows}
    # The lane nearest the middle, unless another has much more room.
    best = next(row for row in rows if rooms[row] >= 0.8 * max(rooms.values()))
    return best / _PROBE_PIXELS, rooms[best]

"""A camera for a closed room whose file has none."""

import torch

from stillray.render.frame import Frame
from stillray.render.integrators.tracer import PathTracer
from stillray.render.scene.camera import Camera
from stillray.render.scene.scene import Scene

_FOV_Y = 60.0
_STEP_BACK = 0.8  # of the way from the middle to what is behind


@torch.no_grad()
def indoor_camera(scene: Scene) -> Camera | None:
    """One that looks down -Z inside the scene, if that sees light and its own camera sees none."""
    if _glance(scene, scene.cameras[0]).color.any():
        return None
    low, high = scene.vertices.aminmax(dim=0)
    middle, back = (low + high) / 2, low.new_tensor([0, 0, 1]) * (high - low).norm()
    if not back.any():
        return None
    depths = _glance(scene, Camera.look_at(middle, middle + back, fov_y=10)).buffers()
    behind = depths["first_depth"].min()
    eye = middle + back.sign() * behind * _STEP_BACK
    camera = Camera.look_at(eye, eye - back, fov_y=_FOV_Y)
    return camera if behind > 0 and _glance(scene, camera).color.any() else None


def _glance(scene: Scene, camera: Camera) -> Frame:
    return PathTracer(2, compile=False)(scene, camera, width=32, height=32, spp=4)

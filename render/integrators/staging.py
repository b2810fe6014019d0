"""A scene as one render takes it."""

from dataclasses import replace

from stillray.render.integrators.layers import with_soft_layers
from stillray.render.scene.camera import Camera
from stillray.render.scene.dressing import dressed
from stillray.render.scene.scene import Scene


def staged(scene: Scene, camera: Camera | None) -> Scene:
    """With its textures as they are at its time, and its flashlight, if any, as the last light.

    That is beside the camera's first view.
    """
    scene = with_soft_layers(dressed(scene))
    if scene.flashlight is None or camera is None:
        return scene
    lights = scene.lights + [scene.flashlight.beside(camera.to(scene.device))]  # noqa: RUF005
    return replace(scene, lights=lights, flashlight=None)

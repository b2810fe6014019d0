"""Rendering a picture strip by strip, so that a long render can report its progress."""

from collections.abc import Callable, Iterator
from typing import Any

from stillray.render import Camera, Frame, PathTracer, Scene

Progress = Callable[[int], object]
"""Told how many more paths have been traced."""

# Enough paths a call to hide the call's fixed cost.
_CPU_PATHS, _GPU_PATHS = 1 << 19, 1 << 26


def render_strips(
    tracer: PathTracer,
    scene: Scene,
    camera: Camera,
    progress: Progress,
    *,
    width: int,
    height: int,
    spp: int,
    **options: Any,
) -> Iterator[Frame]:
    """The picture's strips of rows, from the top. `options` go to the tracer."""
    paths_a_row = len(camera) * width * spp
    rows = max((_CPU_PATHS if scene.device.type == "cpu" else _GPU_PATHS) // paths_a_row, 1)
    for top in range(0, height, rows):
        crop = (0, top, width, min(rows, height - top))
        yield tracer(scene, camera, width=width, height=height, spp=spp, crop=crop, **options)
        progress(crop[3] * paths_a_row)

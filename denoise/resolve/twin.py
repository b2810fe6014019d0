"""The temporal resolve as the CUDA kernels in `cuda/`, without gradients."""

from typing import Any

from torch import Tensor

from stillray.denoise.launch import for_each_pixel, shared_numbers
from stillray.denoise.resolve import blend, survey
from stillray.denoise.resolve.history import Canvas
from stillray.render.frame import Frame
from stillray.render.records import tensors_of

_SHARED = {
    survey: "SLIP_PIXELS SLIP_SHARE",
    blend: "MOST_SAMPLES SLIPPING_SAMPLES BLUR_COST RIM GUESS_WEIGHT DEPTH_TOLERANCE SLACK_SAMPLES "
    "SLACK_FRAMES THIN_SHARE CHANGED_SHARE SHORTENING LEAST_SPREAD LEAST_COVERAGE",
}
_HEADER = shared_numbers(_SHARED)
_CANVAS = {"color": 3, "weight": 1, "depths": 2, "slack": 1, "peak": 1, "level": 1}
_SURVEY_PLANES = 5


def run_kernels(
    image: Tensor, frame: Frame, x: Tensor, y: Tensor, last: Canvas | None, sharpness: float
) -> tuple[Tensor, Canvas]:
    """`survey`, `blend` and `sharpen`: the output, and the new canvas."""
    views, _, rows, columns = image.shape
    found = image.new_empty(views, _SURVEY_PLANES, rows, columns, 4)
    guides = [getattr(frame, name).float() for name in ("depth", "motion")]
    # A kernel takes no null pointers, so a tensor that it will not read stands in.
    places: list[Tensor | int] = [0, *[image] * 4]
    if frame.camera is not None and frame.previous_camera is not None:
        points = [getattr(frame, name).float() for name in ("position", "previous_position")]
        places = [1, *points, frame.camera.to_world, frame.previous_camera.to_world]
    _launch("survey", image, image, *guides, *places, found)

    size = y.shape[2], x.shape[3]
    canvas = Canvas(**{name: image.new_empty(views, n, *size) for name, n in _CANVAS.items()})
    past = tensors_of(last or canvas)
    output = image.new_empty(views, 3, *size)
    outputs = *tensors_of(canvas), output
    _launch(
        "blend",
        output,
        found,
        columns,
        rows,
        x,
        y,
        int(last is not None),
        *past,
        *outputs,
        COPY=int(not sharpness),
    )
    if sharpness:
        _launch("sharpen", output, canvas.color, output, AMOUNT=sharpness)
    return output, canvas


def _launch(name: str, over: Tensor, *arguments: Tensor | int, **macros: Any) -> None:
    path = f"denoise/resolve/cuda/{name}.cu"
    for_each_pixel(path, over.shape, over.device, *arguments, header=_HEADER, **macros)

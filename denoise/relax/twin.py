"""The ReLAX-like filter as the CUDA kernels in `cuda/`, without gradients.

They work on pixels of four floats. A history's tensors are views of those, so it passes between the
kernels and the tensor code as it is, and is packed again only if it comes from elsewhere.
"""

import functools
from typing import Any

import torch
from torch import Tensor

from stillray.denoise import pixels
from stillray.denoise.launch import (
    COMMON_NUMBERS,
    for_each_pixel,
    lenses_of,
    light_tallies,
    shared_numbers,
)
from stillray.denoise.lobes import ALBEDOS, DISTANCES, LOBES
from stillray.denoise.relax import clamping, edges, samples, spatial, temporal
from stillray.denoise.relax.constants import Constants, Switches
from stillray.denoise.relax.temporal import Accumulation, RelaxHistory
from stillray.denoise.reprojection import Surfaces, jitter_of
from stillray.render.frame import Frame
from stillray.render.kernels import defines

_SHARED = {
    pixels: "CENTER_TAP",
    edges: "LEAST_WEIGHT",
    samples: "BLUR_OFFSETS",
    temporal: "LEAST_LENGTH",
    clamping: "CLAMP_RADIUS CLAMP_BLOCK LEAST_GAP LEAST_KEPT",
    spatial: "LEAST_DEVIATION REPAIR_STEPS",
}


@functools.cache
def _header(on: Switches) -> str:
    """The tensor code's fixed numbers, each constant's place in their table, and the switches."""
    return (
        COMMON_NUMBERS
        + shared_numbers(_SHARED)
        + defines(**{name.upper(): index for index, name in enumerate(Constants._fields)})
        + defines(**{name.upper(): int(value) for name, value in on._asdict().items()})
    )


def run_kernels(
    frame: Frame, history: RelaxHistory | None, constants: Tensor, on: Switches, passes: int
) -> tuple[Tensor, RelaxHistory]:
    """`Stages.run`, given the values of `Constants` as one tensor."""
    run = _Launcher(frame, on)
    places, facings, roughness = run.empty(4), run.empty(4), run.empty(1)
    guides, fresh = (places, facings, roughness, constants), run.lobes()
    tallies = light_tallies(frame) if on.clean else constants.new_zeros(len(places), 2)
    planes = run.buffers(*LOBES, *ALBEDOS, *DISTANCES, "position", "normal", "depth", "roughness")
    assert frame.object_id is not None
    run("pack", *planes, frame.object_id.int(), tallies, places, facings, roughness, fresh)
    surveyed = fresh, run.empty(2), run.empty(4)
    run("survey", *guides, *surveyed)

    jitter, slow, fast, spare = jitter_of(frame), run.lobes(), run.lobes(), run.lobes()
    past: tuple[Tensor | int, ...] = (
        (0, *[fresh] * 5) if history is None else (1, *_packed(history))
    )
    lenses = lenses_of(frame) if on.virtual_motion else [fresh] * 8
    moves = run.buffers("motion", "previous_position")
    run("accumulate", *guides, *surveyed, *moves, jitter, *past, *lenses, slow, spare)
    blocks, lighting, lengths = run.sum_blocks(spare) if on.clamp else spare, fresh, surveyed[1]
    run("clamp", constants, spare, blocks, slow, fast, lighting, lengths)
    run("repair", *guides, slow, lengths, lighting)
    if on.anti_firefly:
        run("anti_firefly", lighting, spare)
        lighting, spare = spare, lighting
    colors, image = run.buffers("emission", *ALBEDOS), constants.new_empty(frame.color.shape)
    for index in range(min(passes - 1, 0), passes):  # pass -1 only multiplies the colours back
        last = index == passes - 1
        arguments = *guides, lighting, *colors, image if last else spare
        run("atrous", *arguments, row_step=1 << max(index, 0), PASS=index, LAST=int(last))
        lighting, spare = spare, lighting
    return image, _history(places, facings, slow, fast, jitter)


class _Launcher:
    """Starts kernels over a frame's pixels, and makes their buffers."""

    def __init__(self, frame: Frame, on: Switches) -> None:
        self._frame, self._shape, self._device = frame, frame.color.shape, frame.color.device
        self._header = _header(on)

    def __call__(self, name: str, *arguments: Tensor | int, **options: Any) -> None:
        path, shape = f"denoise/relax/cuda/{name}.cu", options.pop("shape", self._shape)
        for_each_pixel(path, shape, self._device, *arguments, header=self._header, **options)

    def sum_blocks(self, gaps: Tensor) -> Tensor:
        """`[B, 2, rows, columns, 4]`, as `sum_blocks.cu` writes it."""
        views, _, height, width = self._shape
        rows, columns = (-(-size // clamping.CLAMP_BLOCK) for size in (height, width))
        blocks = gaps.new_empty(views, 2, rows, columns, 4)
        self("sum_blocks", gaps, blocks, width, height, shape=(2 * views, 1, rows, columns))
        return blocks

    def buffers(self, *names: str) -> list[Tensor]:
        return [getattr(self._frame, name).float() for name in names]

    def empty(self, *sizes: int) -> Tensor:
        """`[B, *lobes, H, W, channels]`."""
        views, _, height, width = self._shape
        shape = views, *sizes[:-1], height, width, sizes[-1]
        return torch.empty(shape, dtype=torch.float32, device=self._device)

    def lobes(self) -> Tensor:
        return self.empty(2, 4)


def _history(
    places: Tensor, facings: Tensor, slows: Tensor, fasts: Tensor, jitter: Tensor
) -> RelaxHistory:
    (position, ids), (normal, _), (slow, variance), (fast, length) = (
        packed.movedim(-1, -3).split(3, dim=-3) for packed in (places, facings, slows, fasts)
    )
    return RelaxHistory(
        lighting=Accumulation(slow=slow, fast=fast, variance=variance, length=length),
        tagged=Surfaces(position=position, normal=normal, object_id=ids, jitter=jitter),
    )


def _packed(history: RelaxHistory) -> tuple[Tensor, ...]:
    """The arguments of `_history`."""
    lighting, surfaces = history.lighting, history.tagged
    return (
        _pack(surfaces.position, surfaces.object_id),
        _pack(surfaces.normal, None),
        _pack(lighting.slow, lighting.variance),
        _pack(lighting.fast, lighting.length),
        surfaces.jitter,
    )


def _pack(vector: Tensor, scalar: Tensor | None) -> Tensor:
    """`[..., H, W, 4]` of `[..., 3, H, W]` and `[..., 1, H, W]`; no copy if they lie so."""
    first = vector.movedim(-3, -1)
    beside = scalar is None or scalar.data_ptr() == vector.data_ptr() + 12
    if beside and vector.untyped_storage().nbytes() * 3 == vector.nbytes * 4:
        whole = torch.empty((*first.shape[:-1], 4), device="meta")
        if first.stride() == whole.stride() and vector.storage_offset() == 0:
            return first.as_strided(whole.shape, whole.stride())
    fourth = first[..., :1] if scalar is None else scalar.movedim(-3, -1)
    return torch.cat([first, fourth], dim=-1)

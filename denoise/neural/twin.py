"""`run_steps` as the CUDA kernels in `cuda/` around a half-precision network, without gradients.

All light stays float32, and a history is laid out as the tensor code's is.
"""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d

from stillray.denoise.launch import (
    COMMON_NUMBERS,
    for_each_pixel,
    lenses_of,
    light_tallies,
    shared_numbers,
)
from stillray.denoise.lobes import ALBEDOS, DISTANCES, LOBES
from stillray.denoise.neural import features, memory, pyramid
from stillray.denoise.neural.features import COARSE_FEATURES, FINE_FEATURES
from stillray.denoise.neural.half_network import Head
from stillray.denoise.neural.memory import HIDDEN, Memory, NeuralHistory
from stillray.denoise.neural.pyramid import LEVELS
from stillray.denoise.reprojection import Surfaces, jitter_of
from stillray.render.frame import Frame
from stillray.render.records import tensors_of

_HEADER = COMMON_NUMBERS + shared_numbers(
    {
        memory: "HIDDEN LONGEST_MEAN FAST_SHARE SPREAD_SHARE",
        features: "FINE_FEATURES COARSE_FEATURES DARKEST",
        pyramid: "LEVELS FINE_LOGITS COARSE_LOGITS",
    }
)
_LIGHTS = 5  # that features.cuh pools for each lobe

Size = tuple[int, int]
"""Height and width."""


def run_kernels(
    frame: Frame,
    history: NeuralHistory | None,
    network: Callable[[Sequence[Tensor]], list[Head]],
) -> tuple[Tensor, NeuralHistory]:
    """The image and the new history, given a `HalfNetwork`."""
    with torch.autocast(frame.color.device.type, enabled=False):
        steps = _Steps(frame)
        steps.recall(history)
        image = steps.filter(network(steps.features()))
    return image, NeuralHistory(memory=steps.memory, tagged=steps.tagged)


class _Steps:
    """One frame's buffers, which `memory.cuh` describes, and the launches that fill them."""

    def __init__(self, frame: Frame) -> None:
        self._frame, self._device = frame, frame.color.device
        self._views, _, height, width = frame.color.shape
        self._size = size = height, width
        rows, columns = (side + -side % 2**LEVELS for side in size)
        self._levels = [(rows >> level, columns >> level) for level in range(LEVELS + 1)]

        ids = self._empty(1, *size, dtype=torch.int32)
        self._surfaces = self._empty(3, *size), self._empty(3, *size), ids
        position, normal, _ = self._surfaces
        self.tagged = Surfaces(
            position=position, normal=normal, object_id=ids, jitter=jitter_of(frame)
        )
        self.memory = Memory(**{name: self._empty(2, n, *size) for name, n in memory.SIZES.items()})
        self._samples, self._means, self._outputs = (self._light(size) for _ in range(3))
        self._reflections, self._spreads = self._empty(*size, 4), self._empty(2, *size)
        self._notes = self._empty(*size, 4 + 2 * HIDDEN, dtype=torch.float16)

    def recall(self, history: NeuralHistory | None) -> None:
        """Clean the samples, tag the surfaces, and bring the history to these pixels."""
        frame, unused = self._frame, self._samples
        assert frame.object_id is not None
        planes = self._buffers(*LOBES, *ALBEDOS, *DISTANCES, "position", "normal", "depth")
        planes += [frame.object_id.int(), light_tallies(frame)]
        self._run("prepare", self._size, *planes, *self._surfaces, self._samples)

        past: list[Tensor | int] = [0, *[unused] * 10]
        if history is not None:
            last = history.tagged
            surfaces = last.position.float(), last.normal.float(), last.object_id.int()
            past = [1, *tensors_of(history.memory), *surfaces, last.jitter.float()]
        lenses: list[Tensor | int] = [0, *[unused] * 8]
        if frame.camera is not None and frame.previous_camera is not None:
            lenses = [1, *lenses_of(frame)]
        guides = self._buffers("depth", "roughness", "motion", "previous_position")
        now = *self._surfaces, self._samples, *guides, self.tagged.jitter
        results = *self._recalled(), self.memory.fast, self.memory.spread
        self._run("recall", self._size, *now, *past, *lenses, *results)

    def features(self) -> list[Tensor]:
        """Half-precision `[B, h, w, C]` for each level, as `HalfNetwork` takes them."""
        sizes, lights = self._levels, (self._samples, self._means, self._outputs)
        pooled = [self._empty(2 * _LIGHTS, *sizes[1])]
        self._run("pool", sizes[1], *lights, pooled[0], *self._size[::-1])
        while len(pooled) < LEVELS - 1:
            pooled.append(avg_pool2d(pooled[-1], 2))
        around = self._empty(2, *sizes[LEVELS - 1])
        self._run("surround", sizes[LEVELS - 1], pooled[-1], around)

        levels = [self._empty(*sizes[0], FINE_FEATURES + COARSE_FEATURES, dtype=torch.float16)]
        for level, own in enumerate(pooled, 1):
            levels.append(self._empty(*sizes[level], COARSE_FEATURES, dtype=torch.float16))
            self._run("coarse_features", sizes[level], own, around, levels[level], level)
        guides = self._buffers(*ALBEDOS, "depth", "roughness", "motion")
        inputs = *self._surfaces, self._samples, *self._recalled(), *guides, around, levels[1]
        self._run("fine_features", sizes[0], *inputs, levels[0], *self._size[::-1])
        return levels

    def filter(self, heads: list[Head]) -> Tensor:
        """The image `[B, 3, H, W]`. This completes `memory`."""
        sizes, new = [self._size, *self._levels[1:]], self.memory
        lights = [self._means, *map(self._light, sizes[1:])]
        for level, head in enumerate(heads):
            more = () if level else (self._samples, new.mean, new.length, new.hidden)
            arguments = *head, lights[level], lights[level + 1], *more, *sizes[level][::-1]
            self._run("halve", sizes[level + 1], *arguments, FINE=int(level == 0))

        result = lights[LEVELS]
        for level in range(LEVELS - 1, 0, -1):
            above, result = result, self._light(sizes[level])
            arguments = *heads[level], above, lights[level], result, *sizes[level + 1][::-1]
            self._run("filter", sizes[level], *arguments, FINE=0)
        image, colors = self._empty(3, *self._size), self._buffers("emission", *ALBEDOS)
        light = result, new.mean, new.output, self._outputs, self._reflections
        self._run("filter", self._size, *heads[0], *light, *colors, image, *sizes[1][::-1], FINE=1)
        return image

    def _recalled(self) -> tuple[Tensor, ...]:
        return self._means, self._outputs, self._reflections, self._spreads, self._notes

    def _run(self, name: str, size: Size, *arguments: Tensor | int, **macros: int) -> None:
        path, shape = f"denoise/neural/cuda/{name}.cu", (self._views, 1, *size)
        for_each_pixel(path, shape, self._device, *arguments, header=_HEADER, **macros)

    def _buffers(self, *names: str) -> list[Tensor]:
        return [getattr(self._frame, name).float() for name in names]

    def _empty(self, *shape: int, dtype: torch.dtype = torch.float32) -> Tensor:
        return torch.empty(self._views, *shape, dtype=dtype, device=self._device)

    def _light(self, size: Size) -> Tensor:
        return self._empty(2, *size, 4)

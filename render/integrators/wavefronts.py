"""Cutting a render into wavefronts of bounded size."""

from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from stillray.render.checks import as_count, as_window
from stillray.render.integrators.view import Pixels
from stillray.render.sampling.sequences import Stream, pixel_key

MOST_PIXELS_A_SIDE = 32768


@dataclass(frozen=True)
class Film:
    """The pixels of a render: in each view of `width` x `height`, the window `(x, y, w, h)`."""

    views: int
    width: int
    height: int
    window: tuple[int, int, int, int]

    @staticmethod
    def of(views: int, width: int, height: int, crop: tuple[int, int, int, int] | None) -> "Film":
        """From a user's arguments, checked."""
        width = as_count("width", width, 1, MOST_PIXELS_A_SIDE)
        height = as_count("height", height, 1, MOST_PIXELS_A_SIDE)
        whole = 0, 0, width, height
        return Film(
            views, width, height, as_window("crop", whole if crop is None else crop, width, height)
        )

    @property
    def pixel_count(self) -> int:
        return self.views * self.window[2] * self.window[3]

    def to_images(self, planes: Tensor) -> Tensor:
        """`[B, C, H, W]` from `[C, pixel_count]`."""
        return planes.view(-1, self.views, self.window[3], self.window[2]).transpose(0, 1)


@dataclass(eq=False)
class Wavefront:
    """`samples` samples for each of the film's pixels in `columns`, one sample after another."""

    pixels: Pixels
    columns: slice
    samples: int
    has_first_sample: bool


def wavefronts(film: Film, keys: Tensor, samples: range, capacity: int) -> Iterator[Wavefront]:
    """Every sample of every pixel, at most `capacity` at a time. `keys` `[B]` are the seeds'."""
    left, top, across, down = film.window
    for columns in even_parts(range(film.pixel_count), capacity):
        index = torch.arange(columns.start, columns.stop, device=keys.device)
        view, y, x = index // (across * down), index // across % down + top, index % across + left
        places = [view.int(), x.int(), y.int(), pixel_key(keys[view], (y * film.width + x).int())]
        for part in even_parts(samples, max(capacity // len(columns), 1)):
            view, x, y, key = (place.repeat(len(part)) for place in places)
            row = torch.arange(len(key), dtype=torch.int32, device=keys.device)
            pixels = Pixels(view, x, y, Stream(key, row // len(columns) + part.start))
            yield Wavefront(
                pixels, slice(columns.start, columns.stop), len(part), part[0] == samples[0]
            )


def even_parts(whole: range, most: int) -> Iterator[range]:
    count = -(-len(whole) // most)
    for part in range(count):
        yield whole[part * len(whole) // count : (part + 1) * len(whole) // count]


def default_capacity(device: torch.device, compiled: bool, bounces: int = 4) -> int:
    """Paths a wavefront: enough to hide the cost of launching a stage, and few enough to fit."""
    if device.type != "cuda":
        return 1 << 18 if compiled else 1 << 16
    memory = torch.cuda.get_device_properties(device).total_memory
    # Bytes a path, with room to spare. A graph keeps something of every bounce.
    kept = (2_000 if compiled else 24_000) * (max(bounces, 4) + 1)
    return min(memory // (kept if torch.is_grad_enabled() else 8_000), 1 << 23)

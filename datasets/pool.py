"""Clips that stay on a device, are replaced a few at a time, and give batches to train on."""

import random
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from operator import itemgetter

import torch

from stillray.datasets.augmentation import augmented, relit, thinned, with_only
from stillray.datasets.clips import MOST_SEED, Pair
from stillray.datasets.compact import Clip
from stillray.errors import ArgumentError
from stillray.render.checks import as_count, as_number, check_choice
from stillray.render.completion import completed
from stillray.render.records import map_tensors

_MOVES = ("depth", "motion")
_LOBES = ("emission", "diffuse", "specular", "albedo", "specular_albedo")
_FEWER_GUIDES = (
    (),
    ("albedo", "normal"),
    ("albedo", "normal", *_MOVES),
    (*_LOBES, "normal", *_MOVES),
)
_THINNEST = 0.1  # the least share of its samples that a thinned clip keeps


class ClipPool:
    """A window of `size` clips that slides along an endless row of them.

    A batch is fixed by `seed` and its number, so a run can resume with a new pool.

    Args:
        source: makes clip i, on the device to train on, as `random_clip` does.
        refresh: the new clips for each batch; 0.25 makes one for every fourth.
        augment: vary each clip, as `augmented` does.
        thinned: the share of the clips that keep only 10 to 100% of their samples.
        fewer_guides: the share that lose some or all guides, and get a denoiser's stand-ins.
    """

    def __init__(
        self,
        source: Callable[[int], Clip],
        size: int,
        *,
        refresh: float = 0.25,
        augment: bool = True,
        thinned: float = 0.0,
        fewer_guides: float = 0.0,
        seed: int = 0,
    ) -> None:
        check_choice("augment", augment, (True, False))
        self.source, self.size, self.augment = source, as_count("size", size, 1), augment
        self.refresh, self.seed = (
            _up_to("refresh", refresh, 1e3),
            as_count("seed", seed, 0, MOST_SEED),
        )
        self.thinned = _up_to("thinned", thinned, 1)
        self.fewer_guides = _up_to("fewer_guides", fewer_guides, 1)
        self._clips: dict[int, Clip] = {}

    def fill(self, number: int, threads: int = 1) -> Iterator[int]:
        """Get the clips of batch `number`, and yield each new one's index. `batch` does so itself.

        More `threads` suit a `source` that reads files.
        """
        oldest = int(as_count("number", number, 0) * self.refresh)
        wanted = range(oldest, oldest + self.size)
        self._clips = {index: clip for index, clip in self._clips.items() if index in wanted}
        lacking = [index for index in wanted if index not in self._clips]
        with ThreadPoolExecutor(as_count("threads", threads, 1)) as readers:
            for index, clip in zip(
                lacking, (readers.map if threads > 1 else map)(self.source, lacking)
            ):
                self._clips[index] = clip
                yield index

    def batch(self, number: int, views: int, crop: int) -> list[Pair]:
        """A `Pair` a frame, of `views` clips with all guides and with their light exposed.

        It has the frames of the shortest of them, and sides of `crop` or of the smallest. It waits
        for a GPU only if `source` does.
        """
        views, crop = as_count("views", views, 1), as_count("crop", crop, 1)
        list(self.fill(number))
        draw = random.Random(f"batch {self.seed} {number}")
        chosen = draw.sample(sorted(self._clips), min(views, self.size))
        clips = [self._clips[chosen[view % len(chosen)]] for view in range(views)]
        frames, width, height = (
            min(sizes) for sizes in zip(*((one.frames, one.width, one.height) for one in clips))
        )
        size = min(width, crop), min(height, crop)
        parts = [self._vary(_part(clip, frames, *size, draw), draw) for clip in clips]
        by_frame = map_tensors(lambda *tensors: torch.stack(tensors, dim=1), *parts)
        # By the whole pool, so that the denoiser's compiled or captured program seldom changes.
        by_frame.noisy.clear_air = all(clip.clear_air for clip in self._clips.values())
        return [map_tensors(itemgetter(index), by_frame) for index in range(frames)]

    def _vary(self, pair: Pair, draw: random.Random) -> Pair:
        seed, device = draw.getrandbits(63), pair.noisy.color.device
        if self.augment:
            pair = augmented(pair, torch.Generator().manual_seed(seed))
        frame = replace(completed(pair.noisy), spp=None)
        if draw.random() < self.thinned:
            generator = torch.Generator(device).manual_seed(seed + 1)
            chance = torch.rand(frame.color[:, :1].shape, generator=generator, device=device)
            frame = thinned(frame, _THINNEST ** draw.random(), chance)
        if draw.random() < self.fewer_guides:
            frame = with_only(frame, draw.choice(_FEWER_GUIDES))
        return replace(pair, noisy=frame)


def _part(clip: Clip, frames: int, width: int, height: int, draw: random.Random) -> Pair:
    first, version = draw.randint(0, clip.frames - frames), draw.randrange(len(clip.noisy))
    window = draw.randint(0, clip.width - width), draw.randint(0, clip.height - height)
    pair = clip.take(version, (*window, width, height), slice(first, first + frames))
    return relit(pair, lambda light: light * clip.exposure)


def _up_to(name: str, value: float, most: float) -> float:
    if not 0 <= as_number(name, value) <= most:
        raise ArgumentError(f"{name} must be between 0 and {most:g}, not {value}")
    return float(value)

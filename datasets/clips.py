"""Noisy frames along a camera path, with clean references."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import torch
from torch import Tensor
from torch.utils.data import default_collate, get_worker_info
from torch.utils.data._utils.collate import default_collate_fn_map

from stillray.datasets.camera_paths import FPS, frame_times
from stillray.errors import ArgumentError
from stillray.render import Camera, Frame, PathTracer, Scene
from stillray.render.checks import as_count
from stillray.render.integrators.render_pass import Progress
from stillray.render.integrators.tracer import MOST_SPP, as_jitters
from stillray.render.integrators.wavefronts import MOST_PIXELS_A_SIDE, Film
from stillray.render.records import map_tensors, tensors_of, with_tensors

MOST_SEED = 2**63 - 1


@dataclass(eq=False, kw_only=True)
class Pair:
    """One moment of a clip, noisy and clean.

    Attributes:
        noisy: a batch of independent renders of the same view, with all guides.
        reference: `[1, 3, H, W]`, the clean colour; None for a frame without a reference. Where
            the batch holds different views, as a loader's or a clip's does, it has one for each.
        reference_halves: `[2, 3, H, W]`, the independent renders whose mean that is. Each differs
            from the reference by as much as the reference does from the truth.
    """

    noisy: Frame
    reference: Tensor | None = None
    reference_halves: Tensor | None = None

    def pin_memory(self) -> "Pair":
        """A copy in page-locked memory, which `DataLoader(pin_memory=True)` asks for."""
        return map_tensors(Tensor.pin_memory, self)


def _collate(pairs: Sequence[Pair], **_: Any) -> Pair:
    """The pairs as one batch, without their references' halves."""
    references = [pair.reference for pair in pairs if pair.reference is not None]
    if len(references) not in (0, len(pairs)):
        raise ArgumentError("pairs cannot be batched: only some of them have a reference")
    noisy = default_collate([pair.noisy for pair in pairs])
    batch = Pair(noisy=noisy, reference=torch.cat(references) if references else None)
    return batch if get_worker_info() is None else _in_one_storage(batch)


def _in_one_storage(pair: Pair) -> Pair:
    """Each storage that a loader's worker sends holds a file open, and a clip has hundreds."""
    tensors = tensors_of(pair)
    for dtype in {tensor.dtype for tensor in tensors}:
        alike = {index: one for index, one in enumerate(tensors) if one.dtype == dtype}
        joined = torch.cat([one.flatten() for one in alike.values()])
        for index, part in zip(alike, joined.split([one.numel() for one in alike.values()])):
            tensors[index] = part.view(alike[index].shape)
    return with_tensors(pair, tensors)


default_collate_fn_map[Pair] = _collate


def render_clip(
    scene: Scene,
    cameras: Sequence[Camera],
    *,
    width: int,
    height: int,
    spp: int = 1,
    reference_spp: int = 256,
    reference_frames: Collection[int] | None = None,
    repeats: int = 1,
    seed: int = 0,
    jitter: Any = (0.0, 0.0),
    output_size: tuple[int, int] | None = None,
    fps: float = FPS,
    tracer: PathTracer | None = None,
    progress: Progress | None = None,
) -> Iterator[Pair]:
    """A `Pair` for each camera, rendered when it is asked for. Frame i shows `scene.at(i / fps)`.

    No two renders share a seed: not frames, repeats or references, nor clips of different `seed`.

    Args:
        cameras: one a frame, as `camera_path` gives them.
        reference_spp: an even number, since a reference is rendered in two halves.
        reference_frames: the indices of the frames that get a reference; all by default.
        repeats: how many independent noisy renders each frame's batch holds.
        jitter: `(dx, dy)`, or `[frames, 2]`, in pixels; None draws each sample's own place.
            A reference goes through its frame's jitter, unless there is an `output_size`.
        output_size: `(width, height)`, for judging a temporal resolve. References are then of this
            size, averaged over each pixel, with textures read at full size.
        progress: called with the number of paths traced since its last call.
    """
    if not len(cameras) or not all(isinstance(one, Camera) and len(one) == 1 for one in cameras):
        raise ArgumentError("cameras must hold one Camera a frame, as camera_path gives them")
    times, jitters = (
        frame_times(len(cameras), fps),
        as_jitters(jitter, len(cameras), torch.device("cpu")),
    )
    wanted = range(len(cameras)) if reference_frames is None else reference_frames
    referenced = {as_count("reference_frames", index, 0, len(cameras) - 1) for index in wanted}
    film = Film.of(1, width, height, None)
    spp, half_spp = as_count("spp", spp, 1, MOST_SPP), half_of(reference_spp)
    repeats, seed = as_count("repeats", repeats, 1), as_count("seed", seed, 0, MOST_SEED)
    trace = trace_reference = tracer or PathTracer()
    resolved: dict[str, Any] = {}
    if output_size is not None:
        if not isinstance(output_size, Sequence) or len(output_size) != 2:
            raise ArgumentError(f"output_size must be (width, height), not {output_size!r}")
        across, down = (as_count("output_size", n, 1, MOST_PIXELS_A_SIDE) for n in output_size)
        resolved = {"width": across, "height": down, "jitter": None}
        trace_reference = replace(trace, mips=False)
    # A pose serves the next frame too, unless its graph may be freed by then.
    posed = lru_cache(0 if torch.is_grad_enabled() else 1)(scene.at)

    def pair(index: int) -> Pair:
        camera, before = cameras[index], max(index - 1, 0)
        previous, now = posed(times[before]), posed(times[index])
        view: dict[str, Any] = {"width": film.width, "height": film.height, "progress": progress}
        view["jitter"] = None if jitters is None else jitters[index]
        seeds = frame_seeds(seed, index, 2 + repeats)
        noisy = trace(
            now,
            Camera.cat([camera] * repeats),
            spp=spp,
            seed=seeds[2:],
            previous_scene=previous,
            previous_camera=cameras[before],
            **view,
        )
        if index not in referenced:
            return Pair(noisy=noisy)
        both = Camera.cat([camera] * 2)
        halves = trace_reference(now, both, spp=half_spp, seed=seeds[:2], **view | resolved).color
        return Pair(noisy=noisy, reference=halves.mean(0, keepdim=True), reference_halves=halves)

    return map(pair, range(len(cameras)))


def frame_seeds(seed: int, index: int, count: int) -> list[int]:
    """A frame's seeds: two for its reference's halves, then one for each noisy repeat."""
    return [seed | index << 64 | stream << 96 for stream in range(count)]


def last_of_parts(parts: int, frames: int) -> list[int]:
    """The last frame of each of so many equal parts of a clip."""
    return [(part + 1) * frames // parts - 1 for part in range(parts)]


def half_of(reference_spp: int) -> int:
    """The samples a pixel in each half of a reference."""
    if as_count("reference_spp", reference_spp, 2, MOST_SPP) % 2:
        raise ArgumentError(f"reference_spp must be even, for its two halves, not {reference_spp}")
    return reference_spp // 2

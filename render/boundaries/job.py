"""What the terms of one backward pass share."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from stillray.render.boundaries.edges import Edges
from stillray.render.integrators.film import MEAN_PLANES
from stillray.render.integrators.render_pass import RenderPass
from stillray.render.integrators.wavefronts import default_capacity, even_parts
from stillray.render.integrators.world import World
from stillray.render.rays.cutouts import Cutouts
from stillray.render.sampling.sequences import SAMPLERS, Stream, seed_key

_FIRST_SLOT = 1 << 12  # past those of any path


@dataclass(frozen=True)
class Job:
    """A world and its views with their graphs, and the gradient `[PLANES, pixels]` of the film."""

    world: World
    views: Tensor
    edges: Edges
    cutouts: Cutouts | None
    render: RenderPass
    upstream: Tensor

    @cached_property
    def has_gradient(self) -> bool:
        """Whether the loss depends on any mean. A first sample's planes have no edges to move."""
        return bool(self.upstream[:MEAN_PLANES].any())

    @property
    def paths(self) -> int:
        """How many the interior has."""
        return self.render.paths

    def streams(self, purpose: str, count: int, cost: float = 1.0) -> Iterator[Stream]:
        """Random numbers for `count` samples, in wavefronts. Each needs `cost` paths' memory."""
        render, device = self.render, self.views.device
        capacity = render.capacity or default_capacity(device, False)
        for part in even_parts(range(count), max(int(capacity / cost), 1)):
            # Each sequence is short enough for float32 to tell its points apart.
            key = seed_key(part.start >> 20, f"{purpose}{render.keys}{render.samples.start}")
            sample = torch.arange(part.start, part.stop, device=device).int()
            yield Stream(torch.full_like(sample, key), sample)

    def draw(self, stream: Stream, slot: int) -> tuple[Tensor, Tensor]:
        """A pair of numbers that no path of this stream uses."""
        return SAMPLERS[self.render.settings.sampler](stream, _FIRST_SLOT + slot)

    def column(self, view: Tensor, x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
        """The film's column at places in pixels, and whether they are on the film at all."""
        left, top, across, down = self.render.film.window
        x, y = x - left, y - top
        inside = (x >= 0) & (x < across) & (y >= 0) & (y < down)
        x, y = (one.where(inside, 0.0).long() for one in (x, y))
        return (view.long() * down + y) * across + x, inside

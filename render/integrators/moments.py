"""The variance of each pixel's samples, gathered as the wavefronts pass."""

import torch
from torch import Tensor

from stillray.render.integrators.wavefronts import Film, Wavefront
from stillray.render.records import tensors_of
from stillray.render.vector import Vec3


class Moments:
    """Sums `[3, pixels]` of the samples' differences from their pixel's first, and of the squares.

    Differences in float64 lose nothing where a bright pixel hardly varies.
    """

    def __init__(self, film: Film, device: torch.device) -> None:
        self.film = film
        self.firsts, self.sums, self.squares = torch.zeros(
            3, 3, film.pixel_count, dtype=torch.float64, device=device
        )

    def add(self, wavefront: Wavefront, color: Vec3) -> None:
        """Count a wavefront's samples. A pixel's first must not come after its others."""
        for channel, values in enumerate(tensors_of(color)):
            place = channel, wavefront.columns
            if wavefront.has_first_sample:
                self.firsts[place] += wavefront.first(values)
            difference = values.double() - wavefront.spread(self.firsts[place])
            self.sums[place] += wavefront.total(difference)
            self.squares[place] += wavefront.total(difference.square())

    def variance(self, spp: Tensor) -> Tensor:
        """`[B, 3, H, W]`, given the counts `[B, 1, H, W]`."""
        sums, squares = self.film.to_images(self.sums), self.film.to_images(self.squares)
        return _variance(sums, squares, spp)


def variance_of_samples(color: Tensor, spp: Tensor) -> Tensor:
    """`[B, 3, H, W]`, of each pixel's first `spp` `[B, 1, H, W]` colours `[B, S, 3, H, W]`."""
    color = color.detach().double()
    taken = torch.arange(color.shape[1], device=color.device)[:, None, None] < spp
    difference = (color - color[:, :1]).where(taken[:, :, None], 0.0)
    return _variance(difference.sum(dim=1), difference.square().sum(dim=1), spp)


def _variance(sums: Tensor, squares: Tensor, spp: Tensor) -> Tensor:
    deviations = (squares - sums.square() / spp.clamp(min=1)).clamp(min=0)
    return (deviations / (spp - 1).clamp(min=1)).float().contiguous()

"""Random numbers, and the shapes that they are drawn in."""

import math

import pytest
import torch
from torch.nn.functional import normalize

from stillray.render.sampling.distribution import Distribution
from stillray.render.sampling.sequences import SAMPLERS, Stream, pixel_key, seed_key, sobol
from stillray.render.sampling.warps import cosine_hemisphere, uniform_cone, uniform_triangle
from stillray.render.vector import Vec3
from support import assert_counts, assert_directions, uniforms

COUNT = 1 << 17
AXIS = normalize(torch.tensor([0.3, -0.5, -0.6]), dim=0)


def stream(pixels, samples, seed=0):
    pixels, samples = torch.broadcast_tensors(torch.as_tensor(pixels), torch.as_tensor(samples))
    return Stream(pixel_key(torch.tensor(seed_key(seed)).int(), pixels.int()), samples.int())


def assert_independent(u, v, cells=32):
    assert 0 <= min(u.min(), v.min()) <= max(u.max(), v.max()) < 1
    observed = ((u * cells).long() * cells + (v * cells).long()).bincount(minlength=cells**2)
    assert_counts(observed, torch.full((cells**2,), len(u) / cells**2))


@pytest.mark.parametrize("name", SAMPLERS)
def test_numbers_are_uniform_and_independent(name):
    draw, index = SAMPLERS[name], torch.arange(COUNT)
    u, v = draw(stream(index, 0), 3)
    assert_independent(u, v)
    assert_independent(u * 4096 % 1, v * 4096 % 1)
    assert_independent(u[:-1], u[1:])
    for other in (*draw(stream(index, 0), 4), *draw(stream(index, 0, seed=1), 3)):
        assert_independent(u, other)
        assert_independent(v, other)
    assert_independent(draw(stream(7, index), 0)[0], draw(stream(7, index), 1)[0])


@pytest.mark.parametrize("first", [0, 256, 1 << 20])
def test_sobol_puts_one_sample_in_every_dyadic_box(first, device):
    numbers = stream(11, torch.arange(first, first + 256))
    u, v = sobol(Stream(numbers.pixel_key.to(device), numbers.sample.to(device)), 2)
    for bits in range(9):
        boxes = (u * 2**bits).long() * 2 ** (8 - bits) + (v * 2 ** (8 - bits)).long()
        assert len(boxes.unique()) == 256


def test_sobol_is_scrambled_in_depth():
    """On smooth integrands Owen's scramble has variance n**-3; a mere shift has n**-2."""

    def variance(count):
        numbers = stream(torch.arange(512)[:, None], torch.arange(count))
        return sobol(numbers, 0)[1].double().exp().mean(dim=1).var()

    assert math.log(variance(16) / variance(256), 16) == pytest.approx(3, abs=0.2)


def test_cosine_hemisphere():
    drawn = cosine_hemisphere(Vec3.of(AXIS[None]), *uniforms(2, COUNT)).stack()
    assert_directions(drawn, lambda d: (d @ AXIS).clamp(min=0) / math.pi, COUNT)


def test_uniform_cone():
    drawn = uniform_cone(Vec3.of(AXIS[None]), torch.tensor(0.4), *uniforms(2, COUNT)).stack()
    assert_directions(drawn, lambda d: (d @ AXIS > 0.6) / (2 * math.pi * 0.4), COUNT)


def test_the_direction_test_can_fail():
    drawn = cosine_hemisphere(Vec3.of(AXIS[None]), *uniforms(2, COUNT)).stack()
    with pytest.raises(AssertionError):
        assert_directions(
            drawn, lambda d: (d @ AXIS).clamp(min=0) ** 1.1 * 2.1 / (2 * math.pi), COUNT
        )


def test_uniform_triangle():
    second, third = uniform_triangle(*uniforms(2, COUNT))
    observed = ((second * 16).long() * 16 + (third * 16).long()).bincount(minlength=256)
    diagonal = torch.arange(16)[:, None] + torch.arange(16)
    assert_counts(observed, ((diagonal < 15) + (diagonal == 15) / 2) * COUNT / 128)


def test_a_distribution_follows_its_weights_and_leaves_a_fresh_number():
    weights = uniforms(3, 50) ** 4
    weights[1, 7] = 0
    distribution, (u, v) = Distribution.of(weights), uniforms(2, COUNT, seed=1)
    item = distribution.draw(u, 1)
    assert_counts((item - 50).bincount(minlength=50), weights[1] / weights[1].sum() * COUNT)
    assert_independent(distribution.rest(u, item, v, 1), v)
    chances = distribution.chance(torch.arange(150)).view(3, 50)
    torch.testing.assert_close(chances, normalize(weights, p=1, dim=1), atol=1e-6, rtol=1e-5)
    assert chances.min() > 0

"""SVGF against the paper's formulas, written out pixel by pixel."""

import math
from dataclasses import replace
from itertools import product

import numpy as np
import pytest
import torch

from stillray.denoise import Svgf
from stillray.experiments.metrics import psnr

HEIGHT, WIDTH = 6, 35  # so that the last pass's furthest tap is inside
PIXELS = list(product(range(HEIGHT), range(WIDTH)))
LUMA = np.array([0.2126, 0.7152, 0.0722])
SPLINE = [1 / 16, 1 / 4, 3 / 8, 1 / 4, 1 / 16]


def around(p, radius, step=1):
    for dy, dx in product(range(-radius, radius + 1), repeat=2):
        q = p[0] + dy * step, p[1] + dx * step
        if 0 <= q[0] < HEIGHT and 0 <= q[1] < WIDTH:
            yield q, dy, dx


def array(frame, name):
    return getattr(frame, name)[0].permute(1, 2, 0).double().numpy()


def history_taps(p, motion, ids, old_ids):
    """The scene is made so that only the id tells surfaces apart."""
    y, x = p[0] + motion[1], p[1] + motion[0]
    near = [(q, dy, dx) for q, dy, dx in around((round(y), round(x)), 1) if old_ids[q] == ids[p]]
    tent = {q: max(0, 1 - abs(q[0] - y)) * max(0, 1 - abs(q[1] - x)) for q, _, _ in near}
    if sum(tent.values()) > 0:
        return tent, "2x2"
    return {q: 2.0 ** -(abs(dy) + abs(dx)) for q, dy, dx in near}, "3x3" if near else "none"


def geometry_weights(frame):
    z, n = array(frame, "depth")[..., 0], array(frame, "normal")

    def slope(line, i):
        return min(np.diff(line[max(i - 1, 0) : i + 2]), key=abs)

    slopes = {(y, x): (slope(z[:, x], y), slope(z[y], x)) for y, x in PIXELS}

    def weight(p, q):
        along = slopes[p][0] * (p[0] - q[0]) + slopes[p][1] * (p[1] - q[1])
        return math.exp(-abs(z[p] - z[q]) / (abs(along) + 0.01 * z[p])) * max(0, n[p] @ n[q]) ** 128

    return weight


def wavelet(color, variance, geometry, step):
    new_color, new_variance, light = np.zeros_like(color), np.zeros_like(variance), color @ LUMA
    for p in PIXELS:
        bell = {q: 2.0 ** -(abs(dy) + abs(dx)) for q, dy, dx in around(p, 1)}
        sigma = math.sqrt(sum(w * variance[q] for q, w in bell.items()) / sum(bell.values()))
        total = 0
        for q, dy, dx in around(p, 2, step):
            w = SPLINE[dy + 2] * SPLINE[dx + 2] * geometry(p, q)
            w *= math.exp(-abs(light[p] - light[q]) / (4 * sigma + 1e-3 * light[p]))
            new_color[p] += w * color[q]
            new_variance[p] += w * w * variance[q]
            total += w
        new_color[p] /= total
        new_variance[p] /= total**2
    return new_color, new_variance


def brute_force(frames, lobe, cases):
    """One lobe of the last frame. A state is colour, two moments and a length."""
    old = old_ids = None
    for frame in frames:
        ids, geometry = array(frame, "object_id"), geometry_weights(frame)
        samples, motion = array(frame, lobe), array(frame, "motion")
        state = np.ones((HEIGHT, WIDTH, 6))
        for p in PIXELS:
            state[p][:5] = [*samples[p], samples[p] @ LUMA, (samples[p] @ LUMA) ** 2]
            taps, case = ({}, "first") if old is None else history_taps(p, motion[p], ids, old_ids)
            cases.add(case)
            if taps:
                past = sum(w * old[q] for q, w in taps.items()) / sum(taps.values())
                alpha = max(0.2, 1 / (past[5] + 1))
                state[p] = [*(alpha * state[p][:5] + (1 - alpha) * past[:5]), past[5] + 1]
        variance = np.zeros((HEIGHT, WIDTH))
        for p in PIXELS:
            weights = {q: geometry(p, q) for q, _, _ in around(p, 3 if state[p][5] < 3.5 else 0)}
            mean, square = sum(w * state[q][3:5] for q, w in weights.items()) / sum(
                weights.values()
            )
            variance[p] = max(square - mean**2, 0)
        state[..., :3], variance = wavelet(state[..., :3], variance, geometry, 1)
        old, old_ids = state, ids
    color = state[..., :3]
    for step in (2, 4, 8, 16):
        color, variance = wavelet(color, variance, geometry, step)
    return color


def test_it_is_the_papers_filter(wall, run, device):
    generator = torch.Generator().manual_seed(0)

    def random(channels):
        return torch.rand(1, channels, HEIGHT, WIDTH, generator=generator)

    frames = []
    for _ in range(7):
        frame = wall(2 * random(3), specular=random(3) ** 4, albedo=random(3), emission=random(3))
        frame.normal = torch.nn.functional.normalize(frame.normal + 0.15 * random(3))
        frame.depth = frame.depth + 0.03 * torch.arange(WIDTH) + 0.05 * random(1)
        frame.object_id = (random(1) < 0.15).int()
        frame.motion = frame.motion + torch.tensor([0.7, -0.37])[:, None, None]
        frames.append(frame)
    cases, last = set(), frames[-1]
    expected = array(last, "emission")
    for lobe, albedo in (("diffuse", "albedo"), ("specular", "specular_albedo")):
        expected = expected + array(last, albedo) * brute_force(frames, lobe, cases)
    assert cases == {"first", "2x2", "3x3", "none"}
    image, _ = run(Svgf(), [frame.to(device) for frame in frames])
    np.testing.assert_allclose(image[0].permute(1, 2, 0).cpu(), expected, rtol=1e-4)


def test_a_change_of_light_fades_by_a_fifth_a_frame(wall, run):
    lit, dark = wall(torch.ones(1, 3, 4, 4)), wall(torch.zeros(1, 3, 4, 4))
    image, _ = run(Svgf(), [lit] * 6 + [dark] * 3)
    torch.testing.assert_close(image, torch.full_like(image, 0.5 * 0.8**3))


def test_it_cleans_a_moving_room_and_gains_from_its_history(clip, trace_room, run):
    reference = trace_room(15, spp=64, seed=99).color
    alone, after = (psnr(run(Svgf(), frames)[0], reference) for frames in (clip[-1:], clip[-8:]))
    assert psnr(clip[-1].color, reference) + 6 < alone < after - 1


def test_gradients_cross_frames_and_are_finite_where_nothing_varies(wall, noise, run):
    first = (noise(8, 8) * (torch.arange(8) > 5)).requires_grad_()
    frames = [wall(first), wall(torch.zeros_like(first))]
    run(Svgf(), frames)[0].sum().backward()
    assert first.grad.isfinite().all()
    # The filter is homogeneous in the light, so by Euler's theorem this is the output's sum.
    total = run(Svgf(), [replace(frames[0], diffuse=first.detach()), frames[1]])[0].sum()
    assert (first.grad * first).sum().item() == pytest.approx(total.item(), rel=1e-3)

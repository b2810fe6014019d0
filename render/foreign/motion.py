"""Other renderers' conventions for motion, and telling from two frames which one a buffer has."""

from itertools import product
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d, grid_sample

from stillray.errors import ArgumentError, warn
from stillray.render.checks import check_choice
from stillray.render.foreign.geometry import find_surfaces, pixel_places, sane
from stillray.render.frame import Frame

AXES = tuple(f"{s}{a}{t}{b}" for a, b in ("xy", "yx") for s, t in product("+-", repeat=2))
"""Which stored channel, with which sign, is our x; then which is our y."""

UNITS = {"pixels": None, "uv": 1.0, "ndc": 0.5}
"""The share of the picture's width or height that 1 stands for."""

CLEARLY_BETTER = 0.75
"""The share of the mismatch below which another convention is believed."""

_MOST_SAMPLES_A_SIDE = 160
_LEAST_MISMATCH = 1e-3  # of a guide's spread; below it, the frames are alike


class Convention(NamedTuple):
    """How stored values become ours: the previous place minus this one, in pixels, y down."""

    motion_axes: str = "+x+y"
    motion_units: str = "pixels"

    def check(self) -> None:
        """Require known values."""
        check_choice("motion_axes", self.motion_axes, AXES)
        check_choice("motion_units", self.motion_units, UNITS)

    def convert(self, stored: Tensor, width: int, height: int) -> Tensor:
        """Our motion from stored `[B, 2, ...]`."""
        x, y = stored.unbind(1) if self.motion_axes[1] == "x" else stored.unbind(1)[::-1]
        if (share := UNITS[self.motion_units]) is not None:
            x, y = x * (share * width), y * (share * height)
        x_sign, y_sign = self.motion_axes[::2]
        return torch.stack([x if x_sign == "+" else -x, y if y_sign == "+" else -y], dim=1)

    def faults(self, right: "Convention") -> list[str]:
        """What is wrong with this convention, in words."""
        ours, theirs = self.motion_axes, right.motion_axes
        wrong = {
            "its axes swapped": ours[1] != theirs[1],
            "the wrong sign in x": ours[0] != theirs[0],
            "the wrong sign in y": ours[2] != theirs[2],
            f"{right.motion_units} for its units": self.motion_units != right.motion_units,
        }
        return [fault for fault, holds in wrong.items() if holds]


def check_motion(previous: Frame, frame: Frame) -> dict[str, str]:
    """Warn if `frame.motion` does not lead to where `previous` shows the same guides.

    It needs albedo, normal, position or depth in both frames, and waits for the device.

    Returns:
        The arguments of `Frame.from_buffers` that mend it; none if it is right, or nothing tells.
    """
    check_consecutive(previous, frame)
    if frame.motion is None:
        raise ArgumentError("frame has no motion to check")
    return check_stored_motion(previous, frame, frame.motion, Convention())


def check_consecutive(previous: Frame, frame: Frame) -> None:
    """Require two frames of one size on one device."""
    for name, one in (("previous", previous), ("frame", frame)):
        if not isinstance(one, Frame):
            raise ArgumentError(f"{name} must be a Frame, not {type(one).__name__}")
    was, now = (f"{list(one.color.shape)} on {one.color.device}" for one in (previous, frame))
    if was != now:
        raise ArgumentError(f"the previous frame is {was}, but this one is {now}")


@torch.no_grad()
def check_stored_motion(
    previous: Frame, frame: Frame, stored: Tensor, used: Convention
) -> dict[str, str]:
    """`check_motion` for a motion `[B, 2, H, W]` as it was stored, and was read by `used`."""
    height, width = stored.shape[2:]
    stride = -(-max(height, width) // _MOST_SAMPLES_A_SIDE)
    some = (..., slice(None, None, stride), slice(None, None, stride))
    counts, stored = find_surfaces(frame)[some], sane(stored[some])
    places = previous_grid(previous, frame)[some]
    guides = [(then, now[some]) for then, now in _guides(previous, frame)]
    if not guides or not counts.any():
        return {}

    def mismatch(motion: Tensor) -> Tensor:
        misses = ((fetch(then, places + motion) - now).abs().mean(1, True) for then, now in guides)
        return torch.stack([miss[counts].mean() for miss in misses]) + _LEAST_MISMATCH

    own = mismatch(used.convert(stored, width, height))
    # As a geometric mean of ratios, a guide that shows nothing has no say, and none drowns another.
    shares = {
        other: _ratio(mismatch(other.convert(stored, width, height)), own)
        for other in map(Convention._make, product(AXES, UNITS))
    }
    best = min(shares.values())
    if best > CLEARLY_BETTER:
        if _ratio(mismatch(torch.zeros_like(stored)), own) < CLEARLY_BETTER**2:
            warn("the motion fits the guides worse than none would, whatever its axes and units")
        return {}
    # Motion along one axis says nothing of the other's sign, so the least change is named.
    fitting = (other for other, share in shares.items() if share <= best * 1.03)
    right = min(fitting, key=lambda other: len(used.faults(other)))
    cure = {key: value for key, value in right._asdict().items() if value != getattr(used, key)}
    keys = " ".join(f"{key}={value}" for key, value in cure.items())
    warn(f"the motion has {' and '.join(used.faults(right))}, by the guides: give {keys}")
    return cure


def _ratio(mismatch: Tensor, own: Tensor) -> float:
    return float((mismatch / own).log().mean().exp())


def previous_grid(previous: Frame, frame: Frame) -> Tensor:
    """`[1 or B, 2, H, W]`, the places in the previous picture of samples that did not move."""
    places = pixel_places(frame)
    return places if previous.jitter is None else places - previous.jitter[:, :, None, None]


def fetch(image: Tensor, places: Tensor, mode: str = "bilinear") -> Tensor:
    """An image `[B, C, H, W]` at places `[B, 2, h, w]` in pixels; its border goes on for ever."""
    height, width = image.shape[2:]
    grid = torch.stack([places[:, 0] * (2 / width) - 1, places[:, 1] * (2 / height) - 1], dim=3)
    return grid_sample(image, grid, mode, padding_mode="border", align_corners=False)


def _guides(previous: Frame, frame: Frame) -> list[tuple[Tensor, Tensor]]:
    """What stays with a surface, in the last frame and in this one, over its spread."""
    was, now = previous.buffers(), frame.buffers()
    if "previous_position" in now:
        now["position"] = now["previous_position"]
    shared = [name for name in ("albedo", "normal", "position") if name in was and name in now]
    pairs = [(sane(was[name]), sane(now[name])) for name in shared]
    if "position" not in shared and "depth" in was and "depth" in now:
        pairs.append((_depth_edges(was["depth"]), _depth_edges(now["depth"])))
    spreads = [(b - b.mean(dim=(2, 3), keepdim=True)).abs().mean() for _, b in pairs]
    return [(a / s, b / s) for (a, b), s in zip(pairs, spreads) if s > 1e-4 * b.abs().mean()]


def _depth_edges(depth: Tensor) -> Tensor:
    """Depth changes as the camera moves, but its steps stay with the surfaces."""
    depth = sane(depth)
    around = avg_pool2d(depth, 5, stride=1, padding=2, count_include_pad=False)
    return (depth - around) / (depth + around).clamp(min=1e-30)

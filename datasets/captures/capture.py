"""Loading calibrated pictures."""

from collections import Counter
from dataclasses import dataclass

from torch import Tensor

from stillray.datasets.captures import pictures
from stillray.datasets.captures.formats import list_pictures
from stillray.datasets.captures.lens import Size, is_scaled
from stillray.datasets.captures.listing import REDUCTIONS, Listed
from stillray.errors import FileError, warn
from stillray.render import Camera
from stillray.render.checks import as_count
from stillray.render.io.files import PathLike, as_path, blaming
from stillray.render.io.limits import check_limit
from stillray.render.precision import in_float32

_FARTHEST_CENTER = 0.4  # of a side from the middle; in a picture at half size it is 0.5


@dataclass(frozen=True, kw_only=True, eq=False)
class View:
    """One picture and the camera that took it, on the CPU.

    Attributes:
        name: the picture's path as the capture's file gives it; no two views share one.
        camera: a batch of one, in the file's own world frame, for a render of `image`'s size.
        image: `[3, H, W]`, linear.
        mask: bool `[1, H, W]`, true where the pixel is to be used.
        clipped: bool `[3, H, W]`, true where a channel was at an integer file's top value.
        held_out: whether the file puts it in a validation or test split.
    """

    name: str
    camera: Camera
    image: Tensor
    mask: Tensor
    clipped: Tensor
    held_out: bool


@dataclass(frozen=True, eq=False, repr=False)
class Capture:
    """Calibrated pictures of one scene. The views may differ in size."""

    views: list[View]

    def __repr__(self) -> str:
        held_out = sum(view.held_out for view in self.views)
        return f"Capture({len(self.views)} views, {held_out} held out)"


@dataclass(frozen=True)
class _Plan:
    """How a picture is read: turned by an EXIF orientation to size `found`, then made `wanted`."""

    listed: Listed
    orientation: int
    found: Size
    wanted: Size


@in_float32()
def load_capture(path: PathLike, *, width: int | None = None) -> Capture:
    """The pictures and cameras of a transforms.json or a COLMAP text model, or of their folder.

    The world frame is the file's own, unchanged. Lens distortion is refused.

    Args:
        width: wider pictures are averaged down to this, in linear light. A pixel is then masked
            out, or clipped, if any part of it was.
    """
    source = as_path("path", path)
    width = None if width is None else as_count("width", width, 1)
    listed = list_pictures(source)
    with blaming(source):
        _check_list(listed)
    plans = [_plan(one, width) for one in listed]
    with blaming(f"{source}, which a smaller width would shrink"):
        check_limit("pixels in a capture", sum(plan.wanted[0] * plan.wanted[1] for plan in plans))
    views = [_read_view(plan) for plan in plans]
    if empty := [view.name for view in views if not view.mask.any()]:
        warn(f"{source}: {len(empty)} views, such as {empty[0]!r}, are masked out all over")
    return Capture(views)


def _check_list(listed: list[Listed]) -> None:
    if not listed:
        raise FileError("it lists no pictures")
    check_limit("views", len(listed))
    picture, count = Counter(one.picture for one in listed).most_common(1)[0]
    if count > 1:
        raise FileError(f"it lists the picture {picture} {count} times")


def _plan(listed: Listed, width: int | None) -> _Plan:
    """From the picture's header alone, so that a capture is refused before any is decoded.

    COLMAP and the NeRF tools calibrate pixels as they are stored, so EXIF's orientation counts
    only where the stated size shows that it did.
    """
    (found, tagged), stated = pictures.read_header(listed.picture), listed.lens.size
    orientation = pictures.UPRIGHT
    if stated is None:
        _check_unsized(listed, found, tagged)
    elif not is_scaled(found, stated):
        if tagged not in pictures.SIDEWAYS or not is_scaled(found[::-1], stated):
            sizes = "{}x{}, but was calibrated at {}x{}".format(*found, *stated)
            raise FileError(f"{listed.picture}: it is {sizes}; was it cropped or turned?")
        orientation, found = tagged, found[::-1]
    if width is None or width >= found[0]:
        return _Plan(listed, orientation, found, found)
    return _Plan(listed, orientation, found, (width, max(round(found[1] * width / found[0]), 1)))


def _check_unsized(listed: Listed, found: Size, orientation: int) -> None:
    """Without `w` and `h`, nothing says that a picture is the one that was calibrated."""
    folder = listed.picture.parent
    if orientation != pictures.UPRIGHT:
        warn(f"{folder}: EXIF orientation is not applied, since no w and h show that it should be")
    is_copy = folder.name.endswith(REDUCTIONS[1:]) and folder.name not in listed.name
    off_center = any(
        center is not None and abs(center / side - 0.5) > _FARTHEST_CENTER
        for center, side in zip(listed.lens.center, found)
    )
    if off_center or (is_copy and any(listed.lens.focal)):
        raise FileError(
            f"{listed.picture}: at {found[0]}x{found[1]} it seems to be of another size than was "
            "calibrated; state that size as w and h"
        )


def _read_view(plan: _Plan) -> View:
    listed, size = plan.listed, plan.wanted
    with blaming(listed.picture):
        camera = listed.lens.camera(listed.to_world, plan.found, size)
    image, usable, clipped = pictures.read_picture(listed.picture, plan.orientation)
    unusable = pictures.any_within(~usable, size)
    if listed.mask is not None:
        mask = pictures.read_mask(listed.mask, plan.orientation, plan.found)
        unusable |= pictures.any_within(~mask, size)
    return View(
        name=listed.name,
        camera=camera,
        image=pictures.box_resized(image, size),
        mask=~unusable,
        clipped=pictures.any_within(clipped, size),
        held_out=listed.held_out,
    )

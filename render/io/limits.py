"""The most that a file may declare. Each is checked before the memory is taken."""

from stillray.errors import FileError

LIMITS = {
    "triangles": 100_000_000,
    "vertices": 300_000_000,
    "mesh instances": 1_000_000,
    "elements without a buffer view": 20_000_000,
    "keyframes": 20_000_000,
    "morph weights": 20_000_000,
    "corners in a concave polygon": 2_000,
    "lines in a PLY header": 10_000,
    "pixels a side": 32_768,
    "pixels": 2**29,
    "values in an image": 2**31,
    "channels": 1_024,
    "views": 10_000,
    "pixels in a capture": 2**28,
    "bytes in a transforms file": 2**26,
    "bytes in a COLMAP file": 2**31,
}


def check_limit(what: str, count: int) -> None:
    """Require no more of `what`, a key of `LIMITS`, than its limit."""
    if count > LIMITS[what]:
        raise FileError(f"it has {count:,} {what}; the limit is {LIMITS[what]:,}")


def check_image_size(width: int, height: int) -> None:
    """Require an image within the limits on its sides and its area."""
    check_limit("pixels a side", max(width, height))
    check_limit("pixels", width * height)

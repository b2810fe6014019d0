"""Cutting polygons into triangles."""

import numpy as np

from stillray.render.io.limits import check_limit


def triangulate(positions: np.ndarray, corners: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Triangles `[F, 3]`, as places in `corners`, that keep each polygon's order and winding.

    `corners` `[N]` are the rows of `positions` `[V, 3]` round one polygon after another, and
    `sizes` `[P]` says how many each has, 3 or more. A polygon of n corners gives n - 2 triangles.
    """
    check_limit("triangles", int((sizes - 2).sum()))
    first_corner, first_face = np.cumsum(sizes) - sizes, np.cumsum(sizes - 2) - (sizes - 2)
    polygon = np.repeat(np.arange(len(sizes)), sizes - 2)
    hub = first_corner[polygon]
    second = hub + 1 + np.arange(len(polygon)) - first_face[polygon]
    faces = np.stack([hub, second, second + 1], axis=1)
    if len(faces) == len(sizes):
        return faces
    points = positions[corners].astype(float, copy=False)
    # A fan covers a polygon unless one of its triangles faces the other way.
    areas = np.cross(points[second] - points[hub], points[second + 1] - points[hub])
    normals = np.add.reduceat(areas, first_face)
    facing = (areas * normals[polygon]).sum(axis=1)
    folded = facing < -1e-9 * (normals**2).sum(axis=1)[polygon]
    concave = np.unique(polygon[folded])
    quads = concave[sizes[concave] == 4]  # their other diagonal lies inside
    other_halves = first_corner[quads, None, None] + [[1, 2, 3], [1, 3, 0]]
    faces[first_face[quads, None] + [0, 1]] = other_halves
    for index in concave[sizes[concave] > 4]:
        start, size, face = first_corner[index], sizes[index], first_face[index]
        check_limit("corners in a concave polygon", size)
        outline = _flatten(points[start : start + size], normals[index])
        faces[face : face + size - 2] = start + _clip_ears(outline)
    return faces


def _flatten(points: np.ndarray, normal: np.ndarray) -> np.ndarray:
    """A polygon `[n, 3]` as complex numbers `[n]` that run counter-clockwise."""
    axis = np.abs(normal).argmax()
    return points[:, (axis + 1) % 3] + 1j * np.sign(normal[axis]) * points[:, (axis + 2) % 3]


def _clip_ears(outline: np.ndarray) -> np.ndarray:
    """Triangles `[n - 2, 3]` that fill a counter-clockwise outline `[n]` of complex numbers."""
    ring, faces, tip, misses = list(range(len(outline))), [], 0, 0
    while len(ring) >= 3:
        tip %= len(ring)
        ear = [ring[tip - 1], ring[tip], ring[(tip + 1) % len(ring)]]
        # An outline that crosses itself may have no ear; after a whole round, any corner will do.
        if misses >= len(ring) or _is_ear(outline[ear], outline[ring]):
            faces.append(ear)
            del ring[tip]
            tip -= 1  # only the neighbours can have become ears
            misses = misses if misses >= len(ring) else 0
        else:
            tip, misses = tip + 1, misses + 1
    return np.array(faces)


def _is_ear(triangle: np.ndarray, corners: np.ndarray) -> bool:
    """Whether a triangle `[3]` turns left and holds none of the other `corners` `[n]`."""
    edges = (np.roll(triangle, -1) - triangle).conj()
    offsets = corners[:, None] - triangle
    inside = ((edges * offsets).imag >= 0).all(axis=1) & (offsets != 0).all(axis=1)
    return bool((edges[0] * (triangle[2] - triangle[0])).imag > 0 and not inside.any())

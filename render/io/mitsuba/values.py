"""The values of property elements: numbers, vectors, spectra and transforms."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from stillray.render.io.mitsuba.elements import Element
from stillray.render.vector import Vec3, tangents

_LARGEST = float(np.finfo(np.float32).max)


def numbers(element: Element, text: str, counts: tuple[int, ...] = ()) -> np.ndarray:
    """The numbers in `text`, which must be as many as one of `counts`, if there are any."""
    try:
        values = np.array([float(word) for word in text.replace(",", " ").split()])
    except ValueError:
        raise element.error(f"{text[:60]!r} is not made of numbers") from None
    if not (abs(values) <= _LARGEST).all():
        raise element.error(f"{text[:60]!r} holds a NaN or an infinity")
    if counts and len(values) not in counts:
        wanted = " or ".join(map(str, counts))
        raise element.error(f"{text[:60]!r} holds {len(values)} numbers, not {wanted}")
    return values


def affine(linear: Any = None, offset: Any = 0.0) -> np.ndarray:
    """`[4, 4]` from a `[3, 3]` and a translation."""
    matrix = np.eye(4)
    matrix[:3, :3], matrix[:3, 3] = np.eye(3) if linear is None else linear, offset
    return matrix


def axes_around(z: np.ndarray) -> np.ndarray:
    """A rotation `[3, 3]` whose last column is the unit vector `z`."""
    x, y = tangents(Vec3(*torch.from_numpy(z)))
    return np.array([[x.x, x.y, x.z], [y.x, y.y, y.z], z], float).T


def _float(element: Element, attribute: str = "value") -> float:
    return float(numbers(element, element[attribute], (1,))[0])


def _integer(element: Element) -> int:
    if not (value := _float(element)).is_integer():
        raise element.error(f"{value:g} is not a whole number")
    return int(value)


def _boolean(element: Element) -> bool:
    if (word := element["value"].strip().lower()) not in ("true", "false"):
        raise element.error(f"{word[:60]!r} is neither true nor false")
    return word == "true"


def _triple(element: Element, attribute: str = "value") -> np.ndarray:
    return numbers(element, element[attribute], (1, 3)) * np.ones(3)


def _vector(element: Element, default: float = 0.0) -> np.ndarray:
    """`[3]` from a value, or from any of x, y and z."""
    if "value" in element.attributes:
        return _triple(element)
    if strangers := element.attributes.keys() - {"x", "y", "z", "name", "angle"}:
        raise element.error(f"it has an unknown attribute, {min(strangers)!r}")
    return np.array([_float(element, k) if k in element.attributes else default for k in "xyz"])


def spectrum(element: Element, text: str) -> float | np.ndarray:
    """One value for all wavelengths, or `[N, 2]` of nanometres and values."""
    values = numbers(element, text.replace(":", " "))
    if len(values) == 1:
        return float(values[0])
    if len(values) < 4 or len(values) % 2 or (np.diff(values[::2]) <= 0).any():
        raise element.error("it must be one number, or wavelength:value pairs in rising order")
    return values.reshape(-1, 2)


def _direction(element: Element, vector: np.ndarray, fault: str) -> np.ndarray:
    if (length := np.linalg.norm(vector)) == 0:
        raise element.error(fault)
    return vector / length


def _rotate(element: Element) -> np.ndarray:
    angle = math.radians(_float(element, "angle"))
    turn = np.cross(np.eye(3), _direction(element, _vector(element), "its axis is zero"))
    return affine(np.eye(3) + math.sin(angle) * turn + (1 - math.cos(angle)) * turn @ turn)


def has_scaled_axis(step: Element) -> bool:
    """Whether a transform's step turns about an axis whose length is not 1, beyond rounding."""
    return step.tag == "rotate" and abs(math.hypot(*_vector(step)) - 1) > 0.01


def _matrix(element: Element) -> np.ndarray:
    values = numbers(element, element["value"], (9, 16))
    if len(values) == 9:
        return affine(values.reshape(3, 3))
    if not np.allclose(values[12:], (0, 0, 0, 1), atol=1e-4):
        raise element.error("its last row must be 0 0 0 1; is it transposed?")
    return affine(values.reshape(4, 4)[:3, :3], values[3:12:4])


def _look_at(element: Element) -> np.ndarray:
    origin, target = _triple(element, "origin"), _triple(element, "target")
    ahead = _direction(element, target - origin, "origin and target are the same point")
    up = _triple(element, "up") if "up" in element.attributes else np.zeros(3)
    up = up if up.any() else axes_around(ahead)[:, 0]
    left = _direction(element, np.cross(up, ahead), "up lies along the line of sight")
    return affine(np.column_stack([left, np.cross(ahead, left), ahead]), origin)


_STEPS: dict[str, Callable[[Element], np.ndarray]] = {
    "translate": lambda element: affine(offset=_vector(element)),
    "scale": lambda element: affine(np.diag(_vector(element, 1.0))),
    "rotate": _rotate,
    "matrix": _matrix,
    "lookat": _look_at,
}


def _transform(element: Element) -> np.ndarray:
    matrix = np.eye(4)
    for step in element.children:
        if step.tag not in _STEPS:
            raise step.error(f"a transform is made of {', '.join(_STEPS)}")
        matrix = _STEPS[step.tag](step) @ matrix
    if not (abs(matrix) <= _LARGEST).all():
        raise element.error("its product overflows")
    return matrix


VALUES: dict[str, Callable[[Element], Any]] = {
    "float": _float,
    "integer": _integer,
    "boolean": _boolean,
    "string": lambda element: element["value"],
    "point": _vector,
    "vector": _vector,
    "rgb": _triple,
    "spectrum": lambda element: spectrum(element, element["value"]),
    "transform": _transform,
}
"""How each property tag is read."""

"""How a texture is laid on a surface."""

from dataclasses import dataclass
from typing import Any

from stillray.errors import ArgumentError
from stillray.render.checks import as_floats, check_choice

WRAPS = ("repeat", "clamp", "mirror")


@dataclass(frozen=True, kw_only=True)
class TextureMapping:
    """Where and how one of a material's textures is read.

    Attributes:
        uv_set: 0 reads a mesh's `uvs`, and 1 its `second_uvs`.
        matrix: `[2, 3]`, from the mesh's (u, v, 1) to the texture's (u, v).
        wrap: "repeat", "clamp" or "mirror" beyond 0..1; one for both axes, or a pair for u and v.
        nearest: magnified texels are squares, rather than interpolated.
    """

    uv_set: int = 0
    matrix: Any = ((1.0, 0.0, 0.0), (0.0, 1.0, 0.0))
    wrap: Any = ("repeat", "repeat")
    nearest: bool = False

    def __post_init__(self) -> None:
        check_choice("uv_set", self.uv_set, (0, 1))
        check_choice("nearest", self.nearest, (True, False))
        wrap = tuple(self.wrap) if isinstance(self.wrap, tuple | list) else (self.wrap, self.wrap)
        if len(wrap) != 2:
            raise ArgumentError(f"wrap must be one mode or two, not {self.wrap!r}")
        for mode in wrap:
            check_choice("wrap", mode, WRAPS)
        rows = as_floats("a texture's matrix", self.matrix, (2, 3)).tolist()
        # Tuples, so that equal mappings hash alike.
        object.__setattr__(self, "matrix", tuple(map(tuple, rows)))
        object.__setattr__(self, "wrap", wrap)


PLAIN = TextureMapping()

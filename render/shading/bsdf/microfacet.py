"""The GGX distribution, with Smith's height-correlated masking.

Directions are unit and point away from the surface. `alpha` is roughness squared.
"""

import math
from dataclasses import dataclass

from torch import Tensor

from stillray.render.sampling.warps import around
from stillray.render.vector import Vec3, cross, dot, normalize, safe_sqrt

SMOOTH_ROUGHNESS = 0.03
"""Below this a lobe is narrower than a tenth of a degree, and is a mirror's."""


@dataclass(eq=False)
class Facets:
    """N rough surfaces about a unit `normal`.

    Attributes:
        grain: if they are anisotropic, a unit tangent and the factor on `alpha` along it.
    """

    normal: Vec3
    alpha: Tensor
    grain: tuple[Vec3, Tensor] | None = None

    @staticmethod
    def of(normal: Vec3, roughness: Tensor, grain: tuple[Vec3, Tensor] | None = None) -> "Facets":
        """From glTF's values: `grain` is a unit tangent and the anisotropy's strength."""
        alpha = roughness.clamp(min=SMOOTH_ROUGHNESS) ** 2
        if grain is not None:
            grain = grain[0], 1 + (1 / alpha - 1) * grain[1] * grain[1]
        return Facets(normal, alpha, grain)

    def scattering(self, view: Vec3, half: Vec3, light: Vec3) -> tuple[Tensor, Tensor]:
        """For a reflection in `half`: the BRDF times the cosine, less Fresnel, and the density.

        The light may be on either side. It is masked as its mirror image in the surface would be.
        """
        cos_view, cos_light = dot(self.normal, view).clamp(min=1e-6), dot(self.normal, light).abs()
        root_view, root_light = self._root(view, cos_view), self._root(light, cos_light)
        facets = self._distribution(half) * 0.5
        value = facets * cos_light / (cos_light * root_view + cos_view * root_light)
        return value, facets / (cos_view + root_view)

    def sample(self, view: Vec3, u: Tensor, v: Tensor) -> Vec3:
        """The normal of a facet drawn from those that `view` sees (Dupuy and Benyoub 2023)."""
        stretched = self._stretch(view)
        height = 1 - u * (1 + dot(stretched, self.normal))
        on_cap = around(self.normal, height, safe_sqrt(1 - height * height), v)
        return self._stretch(on_cap + stretched)

    def _distribution(self, half: Vec3) -> Tensor:
        # The sine comes from a cross product, since 1 - cos² has no digits left in a narrow lobe.
        sine, cosine = cross(self.normal, half), dot(self.normal, half)
        area = alpha2 = self.alpha * self.alpha
        if self.grain is None:
            across = dot(sine, sine)
        else:
            tangent, factor = self.grain
            across = dot(sine, tangent) ** 2 + (dot(half, tangent) / factor) ** 2
            area = area * factor
        spread = (across / alpha2 + cosine * cosine).clamp(min=0.5)
        return (1 / (math.pi * area * spread * spread)).where(cosine > 0, 0.0)

    def _root(self, direction: Vec3, cosine: Tensor) -> Tensor:
        """The cosine times 1 + 2 Lambda."""
        sine2 = 1 - cosine * cosine
        if self.grain is not None:
            tangent, factor = self.grain
            sine2 = sine2 + (factor * factor - 1) * dot(direction, tangent) ** 2
        return (self.alpha * self.alpha * sine2 + cosine * cosine).sqrt()

    def _stretch(self, vector: Vec3) -> Vec3:
        stretched = vector * self.alpha + self.normal * (
            dot(vector, self.normal) * (1 - self.alpha)
        )
        if self.grain is not None:
            tangent, factor = self.grain
            stretched = stretched + tangent * (dot(vector, tangent) * self.alpha * (factor - 1))
        return normalize(stretched)

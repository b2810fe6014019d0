"""How much a smooth boundary reflects of unpolarised light that meets it at a given cosine."""

from torch import Tensor

from stillray.render.vector import Vec3, safe_sqrt


def schlick(cosine: Tensor) -> Tensor:
    """How far reflectance has risen from its value head-on (0) to its value at a glance (1)."""
    rest = (1 - cosine).clamp(0, 1)
    square = rest * rest
    return square * square * rest


def dielectric(cosine: Tensor, ratio: Tensor) -> tuple[Tensor, Tensor]:
    """The reflectance, and the refracted cosine or 0. `ratio` is the far index over the near."""
    square = 1 - (1 - cosine * cosine) / (ratio * ratio)
    refracted = square.clamp(min=1e-12).sqrt()
    across = (cosine - ratio * refracted) / (cosine + ratio * refracted)
    along = (ratio * cosine - refracted) / (ratio * cosine + refracted)
    escapes = square > 0
    reflectance = (across * across + along * along) / 2
    return reflectance.where(escapes, 1.0), refracted.where(escapes, 0.0)


def conductor(cosine: Tensor, eta: Vec3, k: Vec3) -> Vec3:
    """The RGB reflectance of a metal of complex index eta + ik."""
    cosine = cosine.clamp(1e-4, 1)
    cos2 = cosine * cosine
    sin2 = 1 - cos2

    def channel(eta: Tensor, k: Tensor) -> Tensor:
        real = eta * eta - k * k - sin2
        size = safe_sqrt(real * real + 4 * (eta * k) ** 2)
        mixed = 2 * cosine * ((size + real) / 2).clamp(min=1e-12).sqrt()
        across = (size + cos2 - mixed) / (size + cos2 + mixed)
        both = size * cos2 + sin2 * sin2
        return across * both / (both + mixed * sin2).clamp(min=1e-12)

    return Vec3(channel(eta.x, k.x), channel(eta.y, k.y), channel(eta.z, k.z))

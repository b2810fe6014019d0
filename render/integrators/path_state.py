"""What the path loop carries from one surface to the next."""

from dataclasses import dataclass, replace

from torch import Tensor

from stillray.render.rays.query import Rays
from stillray.render.shading.surface import Cone, Surface
from stillray.render.vector import Vec3, select


@dataclass(eq=False)
class Lobes:
    """A colour for each way of leaving the guide surface: by its diffuse lobe, or by any other."""

    diffuse: Vec3
    specular: Vec3


@dataclass(eq=False)
class Paths:
    """N paths, each about to follow a ray. A dead one has a ray of no reach and no throughput.

    Attributes:
        seen: the path is still on the guides' walk. Its throughput so far counts as specular.
        matte: the part of the throughput that the last surface reflected diffusely. It is kept
            only until the ray has landed, and only for glow gain or a limit on glossy bounces.
    """

    rays: Rays
    cone: Cone
    throughput: Lobes
    seen: Tensor
    matte: Lobes | None = None


@dataclass(eq=False)
class Bounce:
    """What one scattering event leaves to be settled once its two rays are traced.

    Attributes:
        direct: the light sample's contribution, if its `shadow` ray is clear.
        density, pick: of the BSDF sample, and the random number that chose a light.
        left_diffusely, left_specularly: the new ray leaves the guide surface by that lobe.
        boost: roulette's factor on the throughput, if the world `moves`.
        is_sight: the ray goes through glass or off a perfect mirror, if `Paths.matte` is kept.
        aim: the factor on the punctual light that the ray finds, if its `pick` was `aimed`.
    """

    shadow: Rays
    direct: Lobes
    density: Tensor
    pick: Tensor
    left_diffusely: Tensor
    left_specularly: Tensor
    boost: Tensor | None
    is_sight: Tensor | None = None
    aim: Tensor | None = None


@dataclass(eq=False)
class Light:
    """What N paths have gathered, and how far each lobe's ray went, or 0 if it was not sampled."""

    radiance: Lobes
    diffuse_distance: Tensor
    specular_distance: Tensor


def carry(paths: Paths, diffuse: Vec3, specular: Vec3) -> Lobes:
    """The throughput times a BSDF's two parts. They stay apart only at the guide surface."""
    before, whole = paths.throughput, diffuse + specular
    return Lobes(
        select(paths.seen, before.specular * diffuse, before.diffuse * whole),
        before.specular * select(paths.seen, specular, whole),
    )


def dimmed_by(paths: Paths, surface: Surface) -> Paths:
    """The paths, less what they lost on the way to the surface."""
    colors = paths.throughput.diffuse, paths.throughput.specular
    return replace(paths, throughput=Lobes(*map(surface.dimmed, colors)))

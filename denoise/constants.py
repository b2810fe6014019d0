"""The numbers that tune the ReLAX-like filter."""

from typing import NamedTuple

from stillray.render.vector import Scalar


class Constants(NamedTuple):
    """All are above 0, and none depends on the scene's units or exposure.

    Attributes:
        slow_frames, fast_frames: the most frames that each history stands for.
        young_frames: the length at which a pixel trusts its own variance alone.
        clamp_deviations: the gap allowed between the two histories, over its local spread.
        plane_width: the distance between two pixels' planes, over depth, that ends their weight.
        normal_width: likewise, the chord between their unit normals, for a rough lobe.
        smooth_normal_width: that chord for a specular lobe of roughness 0.
        roughness_width: likewise, their difference in roughness, for the specular lobe.
        luminance_width: likewise, their difference in luminance, in its standard deviations.
    """

    slow_frames: Scalar = 30.0
    fast_frames: Scalar = 6.0
    young_frames: Scalar = 4.0
    clamp_deviations: Scalar = 1.5
    plane_width: Scalar = 0.02
    normal_width: Scalar = 0.7
    smooth_normal_width: Scalar = 0.1
    roughness_width: Scalar = 0.3
    luminance_width: Scalar = 6.0

"""The numbers that tune the ReLAX-like filter."""

from typing import NamedTuple

from stillray.render.vector import Scalar


class Constants(NamedTuple):
    """All are above 0, and none depends on the scene's units or exposure.

    Attributes:
        slow_frames, fast_frames: the most frames that each history stands for.
        young_frames: the frames after its first in which a pixel leans on its neighbours.
        repair_strength: what an older neighbour's extra frames count for, against its own.
        clamp_deviations: the gap allowed between the two histories, over its local spread.
        plane_width: the distance between two pixels' planes, over depth, that ends their weight.
        normal_width: likewise, the chord between their unit normals, for a rough lobe.
        smooth_normal_width: that chord for a specular lobe of roughness 0.
        roughness_width: likewise, their difference in roughness, for the specular lobe.
        luminance_width: likewise, their difference in luminance, in its standard deviations.
    """

    slow_frames: Scalar = 30.0
    fast_frames: Scalar = 4.0
    young_frames: Scalar = 4.0
    repair_strength: Scalar = 2.0
    clamp_deviations: Scalar = 1.0
    plane_width: Scalar = 0.03
    normal_width: Scalar = 0.9
    smooth_normal_width: Scalar = 0.1
    roughness_width: Scalar = 0.3
    luminance_width: Scalar = 5.0

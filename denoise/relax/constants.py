"""The numbers that tune the ReLAX-like filter, and the switches of its stages."""

from typing import NamedTuple

from stillray.render.vector import Scalar


class Switches(NamedTuple):
    """Which stages run. Without `accumulate` each frame stands alone."""

    clean: bool = True
    fill_distances: bool = True
    pre_blur: bool = True
    reproject: bool = True
    catmull_rom: bool = True
    accumulate: bool = True
    virtual_motion: bool = True
    clamp: bool = True
    repair: bool = True
    anti_firefly: bool = False
    spatial_variance: bool = True


class Constants(NamedTuple):
    """All are above 0, and none depends on the scene's units or exposure.

    The defaults are where fitting starts. A width is the difference between two pixels that ends
    their weight.

    Attributes:
        diffuse_blur_pixels, specular_blur_pixels: the most that the pre-blur reaches.
        diffuse_blur_reach, specular_blur_reach: its radius, over the lobe's footprint.
        blur_contrast_width: in local mean luminance, over the local deviation of the samples.
        slow_frames, fast_frames: the most frames that each history stands for.
        virtual_roughness: from which a reflection moves with its surface alone.
        slide_lobes: how far the view may turn, in lobe widths, over a history that does so.
        young_frames: the frames after its first in which a pixel leans on its neighbours.
        repair_strength: what an older neighbour's extra frames count for, against its own.
        clamp_deviations: the gap allowed between the two histories, over its local spread.
        wide_clamp_deviations: likewise, over a few blocks of pixels.
        shortening: the power of the kept share of that gap by which their lengths shrink.
        plane_width: in the distance between planes, over depth.
        normal_width: in the chord between unit normals, for a rough lobe.
        smooth_normal_width: likewise, for a specular lobe of roughness 0.
        roughness_width: in roughness, for the specular lobe.
        diffuse_luminance_width, specular_luminance_width: in luminance, over its deviation.
        luminance_growth: the factor on those two from one pass to the next.
    """

    diffuse_blur_pixels: Scalar = 30.0
    specular_blur_pixels: Scalar = 50.0
    diffuse_blur_reach: Scalar = 0.5
    specular_blur_reach: Scalar = 1.0
    blur_contrast_width: Scalar = 1.0
    slow_frames: Scalar = 30.0
    fast_frames: Scalar = 6.0
    virtual_roughness: Scalar = 0.6
    slide_lobes: Scalar = 2.0
    young_frames: Scalar = 3.0
    repair_strength: Scalar = 2.0
    clamp_deviations: Scalar = 2.0
    wide_clamp_deviations: Scalar = 0.5
    shortening: Scalar = 8.0
    plane_width: Scalar = 0.03
    normal_width: Scalar = 0.9
    smooth_normal_width: Scalar = 0.1
    roughness_width: Scalar = 0.3
    diffuse_luminance_width: Scalar = 5.0
    specular_luminance_width: Scalar = 5.0
    luminance_growth: Scalar = 1.0


TUNED = Constants(
    diffuse_blur_pixels=32.6,
    specular_blur_pixels=50.0,
    diffuse_blur_reach=0.679,
    specular_blur_reach=1.06,
    blur_contrast_width=1.0,
    slow_frames=40.8,
    fast_frames=2.92,
    virtual_roughness=0.66,
    slide_lobes=2.0,
    young_frames=3.78,
    repair_strength=1.0,
    clamp_deviations=1.9,
    wide_clamp_deviations=0.329,
    shortening=3.71,
    plane_width=0.024,
    normal_width=1.65,
    smooth_normal_width=0.1,
    roughness_width=0.305,
    diffuse_luminance_width=4.87,
    specular_luminance_width=3.85,
    luminance_growth=1.05,
)
"""A fit as by `stillray tune width=192 reference_spp=96`."""

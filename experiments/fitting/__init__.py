"""`stillray fit`, and the unknowns that its configs name."""

from stillray.experiments.fitting.images import Environment, Texture
from stillray.experiments.fitting.poses import CameraPose, LightPlace, ObjectPose
from stillray.experiments.fitting.shape import Shape
from stillray.experiments.fitting.unknown import Unknown
from stillray.experiments.fitting.values import MaterialValue

__all__ = [
    "CameraPose",
    "Environment",
    "LightPlace",
    "MaterialValue",
    "ObjectPose",
    "Shape",
    "Texture",
    "Unknown",
]

"""The ReLAX-like filter in tensor code, which defines it: the stages in order."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from stillray.denoise.cleaning import clean_lighting
from stillray.denoise.inputs import read
from stillray.denoise.lobes import albedos_of, remoteness_of, samples_of, shaded
from stillray.denoise.relax import clamping, samples, spatial, temporal
from stillray.denoise.relax.constants import Constants, Switches
from stillray.denoise.relax.edges import Edges
from stillray.denoise.relax.reflections import follow_reflections
from stillray.denoise.relax.temporal import Accumulation, RelaxHistory
from stillray.denoise.reprojection import Lookup, Surfaces
from stillray.render.frame import LEAST_ALBEDO, Frame


@dataclass(frozen=True)
class Stages:
    """One frame's way through the filter.

    Attributes:
        show: is given each stage's name and output, `[B, 2 lobes, C, H, W]` or `[B, C, H, W]`.
    """

    constants: Constants
    on: Switches
    passes: int
    show: Callable[[str, Tensor], object] = lambda name, output: None

    def run(self, frame: Frame, history: RelaxHistory | None) -> tuple[Tensor, RelaxHistory]:
        """The image and the new history, into which no filtered history is fed back."""
        kind = _reflected_channels(albedos_of(frame))
        frame = _split_objects(frame, kind)
        surfaces = Surfaces.of(frame)
        edges = Edges.of(frame, surfaces, kind, self.constants)

        fresh, present, remoteness = self._prepare(frame, edges)
        past = temporal.nothing_yet(fresh)
        if history is not None:
            past = self._recall(history, frame, remoteness)
        self.show("reprojected", past.slow)
        lighting = self._accumulate(past, fresh, present)
        image = shaded(self._smooth(lighting, edges), frame)
        return image, RelaxHistory(lighting=lighting, tagged=surfaces)

    def _prepare(self, frame: Frame, edges: Edges) -> tuple[Tensor, Tensor, Tensor]:
        """The samples, which of them are present, and the remoteness of what they hit."""
        fresh = samples_of(frame)
        present = torch.ones_like(fresh[:, :, :1], dtype=torch.bool)
        if self.on.clean:
            fresh, present = clean_lighting(fresh)
        self.show("cleaned", fresh)
        remoteness = remoteness_of(frame)
        if self.on.fill_distances:
            remoteness = samples.fill_remoteness(remoteness, edges)
        self.show("remoteness", remoteness)
        if self.on.pre_blur:
            fresh = samples.pre_blur(fresh, present, remoteness, edges, self.constants)
            self.show("pre_blurred", fresh)
        return fresh, present, remoteness

    def _recall(self, history: RelaxHistory, frame: Frame, remoteness: Tensor) -> Accumulation:
        if not self.on.reproject:
            return history.lighting
        lookup = Lookup(history.tagged, frame, read(frame, "motion"))
        past = temporal.carry_over(history.lighting, lookup, self.on.catmull_rom)
        if self.on.virtual_motion:
            reflections = follow_reflections(frame, remoteness[:, 1], self.constants)
            lookup = Lookup(history.tagged, frame, reflections.motion)
            virtual = temporal.carry_over(history.lighting.lobe(1), lookup, self.on.catmull_rom)
            past, share = temporal.blend_reflections(past, virtual, lookup, reflections)
            self.show("virtual_motion", reflections.motion)
            self.show("virtual_share", share[:, 0])
        return past

    def _accumulate(self, past: Accumulation, fresh: Tensor, present: Tensor) -> Accumulation:
        lighting = temporal.accumulate(past, fresh, present, self.constants)
        self.show("accumulated", lighting.slow)
        self.show("fast", lighting.fast)
        if self.on.clamp:
            lighting, kept = clamping.clamp_to_fast(lighting, self.constants)
            self.show("clamping", 1 - kept)
            self.show("clamped", lighting.slow)
        self.show("history_length", lighting.length)
        return lighting

    def _smooth(self, lighting: Accumulation, edges: Edges) -> Tensor:
        color = lighting.slow
        if self.on.repair:
            color = spatial.repair_young(lighting, edges, self.constants)
            self.show("repaired", color)
        if self.on.anti_firefly:
            color = spatial.remove_fireflies(color)
            self.show("without_fireflies", color)
        if self.on.spatial_variance:
            variance = spatial.estimate_variance(lighting, edges, self.constants)
        else:
            variance = spatial.temporal_variance(lighting)
        self.show("variance", variance)
        for index in range(self.passes):
            color, variance = spatial.atrous_pass(color, variance, edges, index, self.constants)
            self.show(f"pass_{index + 1}", color)
        return color


def _reflected_channels(albedos: Tensor) -> Tensor:
    """`[B, 2, 1, H, W]`, three bits that say which colours each lobe reflects.

    A channel that reflects nothing reports no lighting, however bright it is there. Mixed with its
    neighbours, it would draw a dark or tinted halo around metal, black print and pure colours.
    """
    red, green, blue = (albedos > LEAST_ALBEDO).to(torch.uint8).split(1, dim=2)
    return red + 2 * green + 4 * blue


def _split_objects(frame: Frame, kind: Tensor) -> Frame:
    """The frame with a tag for each kind of an object's pixels, so that histories do not mix.

    Tags are floats from 2**23 on, whose lowest bits are the kinds, so they pack with a position.
    """
    assert frame.object_id is not None
    tags = frame.object_id.int() % 2**17 * 64 + kind[:, 0] * 8 + kind[:, 1]
    return replace(frame, object_id=tags.float() + 2**23)

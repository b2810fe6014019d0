"""A render's gradient: the paths replayed and, if anything moves, the edges that they cross."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

from torch import Tensor

from stillray.render.boundaries.edges import Edges
from stillray.render.boundaries.job import Job
from stillray.render.boundaries.outlines import outline_terms
from stillray.render.boundaries.shadows import shadow_terms
from stillray.render.integrators.render_pass import RenderPass
from stillray.render.integrators.replay import Pull
from stillray.render.integrators.world import World
from stillray.render.rays.cutouts import Cutouts
from stillray.render.records import wants_gradient
from stillray.render.scene.cache import Cache
from stillray.render.scene.scene import Scene


@dataclass(frozen=True)
class Backward:
    """The backward pass, and which of the things that move edges want a gradient."""

    interior: RenderPass
    vertices: bool
    camera: bool
    lights: bool
    cache: Cache
    cutouts: Cutouts | None

    @staticmethod
    def of(interior: RenderPass, scene: Scene, views: Tensor) -> Backward:
        lights = scene.lights.position, scene.lights.direction, scene.lights.size
        vertices, camera, lamps = map(wants_gradient, (scene.vertices, views, lights))
        cutouts = Cutouts.of(scene) if vertices or camera or lamps else None
        return Backward(interior, vertices, camera, lamps, scene._cache, cutouts)

    def __call__(self, inputs: tuple[World, Tensor], upstream: Tensor) -> Iterator[Pull]:
        if not (self.vertices or self.camera or self.lights):
            yield from self.interior.pull(inputs, upstream)
            return
        world, views = replace(inputs[0], moves=True), inputs[1]
        yield from replace(self.interior, use_compiler=False).pull((world, views), upstream)

        geometry = world.geometry
        tables = geometry.vertices.detach(), geometry.faces
        edges = self.cache.get("edges", tables, lambda: Edges.of(*tables))
        job = Job(
            replace(inputs[0], motion=None), views, edges, self.cutouts, self.interior, upstream
        )
        if not len(edges.ends) or not job.has_gradient:
            return
        if self.vertices or self.camera:
            yield from ([(term, None)] for term in outline_terms(job))
        # Only the first hit slides with the camera, and only a light's own rays turn with it.
        bounces = self.interior.settings.bounces
        for depth in range(1, (bounces if self.vertices or self.lights else min(bounces, 1)) + 1):
            indirect = depth < bounces and (self.vertices or (self.camera and depth == 1))
            yield from ([(term, None)] for term in shadow_terms(job, depth, indirect))

"""One material's values and textures, brought into the ranges that glTF allows."""

from dataclasses import replace
from typing import Any

import numpy as np

from stillray.render.io.glb.document import Document, Json
from stillray.render.io.glb.images import Images, Plane, Planes
from stillray.render.io.glb.mappings import write_use
from stillray.render.io.gltf.extras import as_extras
from stillray.render.scene.mapping import PLAIN, TextureMapping
from stillray.render.scene.materials import COLOR_SLOTS, SLOT_CHANNELS

_UNBOUNDED = ("emission", "specular_color")
_CHANNELS = {slot: (channel,) for slot, channel in SLOT_CHANNELS.items()} | {"alpha": (-1,)}
_RGB = (0, 1, 2)


class Paints:
    """`values` are a `Material`'s fields as arrays; `textures` and `mappings` are by slot."""

    def __init__(
        self,
        document: Document,
        images: Images,
        label: str,
        values: dict[str, np.ndarray],
        textures: dict[str, str],
        mappings: dict[str, TextureMapping],
    ) -> None:
        self.document, self._images, self._label = document, images, label
        self.values, self.textures, self._mappings = values, textures, mappings

    def note(self, message: str) -> None:
        self.document.note(f"{self._label}: {message}")

    def factor(self, slot: str) -> Any:
        """The number or RGB that multiplies the slot's image as it is written."""
        return self._balance(slot)[0].tolist()

    def planes(self, slot: str) -> Planes:
        """The channels that the slot reads: three of a colour or a normal, else one."""
        channels = _CHANNELS.get(slot, _RGB)
        if slot not in self.textures:
            return (None,) * len(channels)
        gains = np.broadcast_to(self._balance(slot)[1], len(channels)).tolist()
        return tuple(Plane(self.textures[slot], *pair) for pair in zip(channels, gains))

    def whole(self, slot: str) -> Planes:
        """The RGB of the slot's texture, so that slots which read one texture share its image."""
        if slot not in self.textures:
            return (None,) * 3
        read = {plane.channel: plane for plane in self.planes(slot) if plane}
        return tuple(read.get(channel, Plane(self.textures[slot], channel)) for channel in _RGB)

    def use(self, key: str, planes: Planes, *slots: str, **more: float) -> Json:
        """The field `key` that refers to an image which these slots share; none if it is blank."""
        if not (present := [slot for slot in slots if slot in self.textures]):
            return {}
        first, *others = (self._mappings.get(slot, PLAIN) for slot in present)
        if any(mapping != first for mapping in others):
            self.note(f"{' and '.join(present)} share an image, so both get the former's mapping")
        image = self._images.add(planes, srgb=present[0] in COLOR_SLOTS)
        label = f"{self._label}, {present[0]}"
        return {key: write_use(self.document, image, first, label) | more}

    def flat_normal_use(self, slot: str) -> Json:
        """A normal map that changes nothing, laid on as `slot` is. `load_scene` passes it over."""
        mapping = self._mappings.get(slot, PLAIN) if slot in self.textures else PLAIN
        use = write_use(self.document, self._images.flat_normals, mapping, f"{self._label}, {slot}")
        return use | {"scale": 0} | as_extras({"stand_in": True})

    def _balance(self, slot: str) -> tuple[np.ndarray, np.ndarray]:
        """A factor, and a gain on the texture, whose product is the material's value.

        An image ends at 1 and so do most factors, but only their product is clamped in a render.
        """
        value, one = self.values.get(slot, np.ones(())).clip(min=0), np.ones(())
        if slot not in self.textures:
            return value if slot in _UNBOUNDED else value.clip(max=1), one
        plane = Plane(self.textures[slot], 0)
        peak = max(self._images.peak(replace(plane, channel=c)) for c in _CHANNELS.get(slot, _RGB))
        if slot in _UNBOUNDED:
            return value * max(peak, 1), one / max(peak, 1)
        return (value, one) if max(peak, value.max()) <= 1 else (np.ones_like(value), value)

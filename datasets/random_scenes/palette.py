"""A scene's materials and textures."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from stillray.datasets.patterns import Color, paint
from stillray.datasets.random_scenes import motifs
from stillray.datasets.random_scenes.assets import Assets, load_texture
from stillray.datasets.random_scenes.dice import Dice, brighter
from stillray.render import Material
from stillray.render.scene.textures import Encoded

_MOST_PAINTED = 9  # materials with textures of their own; later ones borrow these
_METALS = ((0.92, 0.92, 0.92), (0.55, 0.56, 0.57), (0.95, 0.72, 0.3), (0.93, 0.6, 0.48))
_COMMON_SLOTS = ("base_color", "roughness", "normal", "alpha")
_FURTHER_SLOTS = ("emission", "metallic", "bump")


class Palette:
    """Materials by their use. Each use has a few, made when they are first drawn.

    Attributes:
        complete: whether the whole material model is in use, or only its common part.
        nightly: whether it is mostly night out of doors.
        repeats: how often a material's textures repeat in a metre; absent if they fit a mesh once.
    """

    def __init__(self, dice: Dice, assets: Assets, complete: bool, nightly: bool = False) -> None:
        self.dice, self.assets, self.complete, self.nightly = dice, assets, complete, nightly
        self.textures: dict[str, Encoded] = {}
        self.repeats: dict[Material, float] = {}
        self._made: dict[str, dict[int, Material]] = defaultdict(dict)
        self._painted: list[dict[str, str]] = []
        self._textured = dice.choice((0.1, 0.35, 0.55, 0.75, 0.95))
        self._saturation, self._hue = dice.uniform(0.3, 1), dice.random()
        self._shine = dice.uniform(0.3, 1.8)

    def anything(self) -> Material:
        """Whatever an ornament may be made of."""
        uses = {self.matte: 3, self.plastic: 3, self.metal: 2 * self._shine, self.timber: 1.5}
        return self.dice.weighted(uses | {self.glass: 0.7 * self._shine})()

    def solid(self) -> Material:
        """Whatever furniture may be made of."""
        uses = {self.matte: 2, self.plastic: 3, self.timber: 3, self.metal: self._shine}
        return self.dice.weighted(uses)()

    def wall(self) -> Material:
        def make() -> Material:
            dice = self.dice
            pale = dice.color(
                dice.uniform(0.55, 0.9), 0.25 * dice.random() ** 2, dice.gauss(0.1, 0.2)
            )
            color = pale if dice.chance(0.7) else self.color(0.12)
            return self._finished(color, dice.uniform(0.25 if dice.chance(0.2) else 0.6, 1), 0.8)

        return self._drawn("wall", 3, make)

    def floor(self, polish: float = 0.55) -> Material:
        """`polish` is the chance that it is glossy."""
        dice = self.dice
        roughness = dice.scale(0.04, 0.4) if dice.chance(polish) else dice.uniform(0.45, 1)
        color = self._earth() if dice.chance(0.5) else self.color(0.08)
        made = self._finished(color, roughness, 1.5, dice.choice((None, motifs.masonry)))
        made.metallic = float(dice.chance(0.08 * polish))
        return made

    def matte(self) -> Material:
        def make() -> Material:
            made = self._finished(self.color(), self.dice.uniform(0.6, 1), 1.0)
            if self.complete and self.dice.chance(0.4):
                made.sheen_color, made.sheen_roughness = self.color(0.2), self.dice.uniform(0.2, 1)
            return made

        return self._drawn("matte", 4, make)

    def plastic(self) -> Material:
        def make() -> Material:
            return self._finished(self.color(), self._gloss(0.5), 0.5)

        return self._drawn("plastic", 4, make)

    def timber(self) -> Material:
        def make() -> Material:
            return self._finished(self._earth(), self.dice.scale(0.1, 0.8), 1.6, motifs.grain)

        return self._drawn("timber", 2, make)

    def metal(self) -> Material:
        def make() -> Material:
            dice = self.dice
            color = dice.choice((*_METALS, self.color(0.15)))
            made = self._finished(color, self._gloss(0.6), 0.4)
            made.metallic = 1.0 if dice.chance(0.85) else dice.uniform(0.3, 0.9)
            if self.complete and dice.chance(0.35):
                made.anisotropy, made.anisotropy_angle = dice.uniform(0.3, 0.9), dice.about(90)
            if self.complete and dice.chance(0.25):
                made.metal_eta = dice.tensor(3, low=0.15, high=1.5)
                made.metal_k = dice.tensor(3, low=2, high=6)
            if self.complete and "roughness" in made.textures and dice.chance(0.5):
                made.textures = {**made.textures, "metallic": made.textures["roughness"]}
            return made

        return self._drawn("metal", 3, make)

    def mirror(self) -> Material:
        roughness = self.dice.choice((0, 0, self.dice.scale(0.03, 0.2)))
        return Material(name="mirror", base_color=_METALS[0], metallic=1, roughness=roughness)

    def glass(self, *, thin: bool = False) -> Material:
        def make() -> Material:
            dice = self.dice
            made = Material(transmission=1, thin=thin, ior=dice.uniform(1.3, 1.7))
            made.base_color = dice.color(1, dice.choice((0, 0.1, dice.uniform(0, 0.7))))
            made.roughness = 0 if dice.chance(0.75) else dice.scale(0.05, 0.4)
            if self.complete and dice.chance(0.5):
                made.absorption = dice.tensor(3, high=dice.scale(1, 20))
            return made

        return self._drawn("pane" if thin else "glass", 1 if thin else 2, make)

    def leaf(self, *, cut: bool = False) -> Material:
        """`cut` makes it a card that alpha shapes."""

        def make() -> Material:
            dice = self.dice
            hue = dice.gauss(0.27, 0.05) if dice.chance(0.8) else dice.gauss(0.05, 0.08)
            color = dice.color(dice.uniform(0.12, 0.55), dice.uniform(0.55, 0.92), hue)
            slots = {"alpha": self.stored(motifs.leaves_mask(dice)[None])} if cut else {}
            return Material(base_color=color, roughness=dice.uniform(0.3, 0.9), textures=slots)

        return self._drawn("card" if cut else "leaf", 2, make)

    def grille(self) -> Material:
        def make() -> Material:
            mask = self.stored(motifs.grille_mask(self.dice)[None])
            made = replace(self.metal(), textures={"alpha": mask}, metallic=self.dice.randint(0, 1))
            self.repeats[made] = self.dice.scale(1, 4)
            return made

        return self._drawn("grille", 1, make)

    def drape(self) -> Material:
        """Cloth, which with the whole model may be sheer."""
        if self.complete and self.dice.chance(0.3):
            sheer = self.dice.uniform(0.3, 0.8)
            return Material(name="sheer", base_color=self.color(0.4), alpha=sheer, blend=True)
        return self.matte()

    def picture(self) -> Material:
        """A poster, which fits a mesh once."""

        def make() -> Material:
            slots = {"base_color": self._photo() or self._collage()}
            return Material(base_color=(1, 1, 1), roughness=self.dice.scale(0.1, 1), textures=slots)

        return self._drawn("picture", 1, make)

    def glow(self, radiance: Color, *, patterned: bool = False) -> Material:
        """With the whole model, a `patterned` one shows a picture."""
        made = Material(name="glow", base_color=(0.3, 0.3, 0.3), specular=0, emission=radiance)
        if patterned and self.complete:
            made.textures = {"emission": self.picture().textures["base_color"]}
            made.emission = brighter(radiance, 3)
        return made

    def swatch(self) -> Material:
        """One material with every feature in use, so that all scenes compile to one program."""
        slots = _COMMON_SLOTS + _FURTHER_SLOTS * self.complete
        textures = {slot: self.stored(torch.full((3, 2, 2), 0.75)) for slot in slots}
        made = Material(name="swatch", metallic=0.5, transmission=0.5, textures=textures)
        if not self.complete:
            return made
        colors = ("specular_color", "metal_k", "sheen_color", "absorption")
        further: dict[str, Any] = dict.fromkeys(colors, (0.5, 0.5, 0.5))
        return replace(made, **further, anisotropy=0.5, clearcoat=0.5, blend=True)

    def color(self, darkest: float = 0.015) -> Color:
        """An albedo from near black to near white, often near the scene's own hue."""
        dice = self.dice
        value = dice.weighted({dice.uniform(0.15, 0.85): 6, dice.uniform(0.8, 0.95): 2, 0.0: 1.2})
        saturation = 0 if dice.chance(0.25) else self._saturation * dice.uniform(0.3, 0.98)
        hue = dice.gauss(self._hue, 0.06) if dice.chance(0.4) else None
        return dice.color(max(value, darkest * dice.scale(1, 4)), saturation, hue)

    def stored(self, image: Tensor, *, srgb: bool = False) -> str:
        """The name of a new 8-bit texture."""
        name = f"texture {len(self.textures)}"
        self.textures[name] = Encoded.encode(image, srgb)
        return name

    def _earth(self) -> Color:
        dice = self.dice
        return dice.color(dice.uniform(0.12, 0.7), dice.uniform(0.2, 0.8), dice.gauss(0.07, 0.02))

    def _gloss(self, roughest: float) -> float:
        return 0.0 if self.dice.chance(0.15) else self.dice.uniform(0.2, roughest**0.5) ** 2

    def _drawn(self, use: str, most: int, make: Callable[[], Material]) -> Material:
        made, index = self._made[use], self.dice.randrange(most)
        if index not in made:
            made[index] = make()
            made[index].name = use
        return made[index]

    def _finished(
        self, color: Color, roughness: float, busy: float, motif: motifs.Motif | None = None
    ) -> Material:
        """A non-metal. `busy` scales the scene's chance of textures."""
        dice = self.dice
        made = Material(base_color=color, roughness=roughness)
        if roughness > 0.6 and dice.chance(0.5):
            made.specular = 0.0
        elif dice.chance(0.25):
            made.ior = dice.uniform(1.25, 2)
        if self.complete and dice.chance(0.15):
            made.clearcoat, made.clearcoat_roughness = 1.0, self._gloss(0.3)
        if self.complete and dice.chance(0.1):
            made.specular_color = dice.color(1, 0.6)
        if dice.chance(self._textured * busy):
            if len(self._painted) < _MOST_PAINTED:
                self._painted.append(self._paint(motif or dice.weighted(motifs.MOTIFS)))
                made.textures = self._painted[-1]
            else:
                made.textures = dice.choice(self._painted)
            made.base_color = brighter(color, min(1.4, 0.95 / max(color)))
            made.bump_scale, self.repeats[made] = dice.scale(5e-4, 5e-3), dice.scale(0.3, 3.5)
        return made

    def _paint(self, motif: motifs.Motif) -> dict[str, str]:
        """Textures by slot. They often show one field, and sometimes have nothing in common."""
        dice, slots = self.dice, {}
        field = motif(dice).clamp(0, 1)

        def related() -> Tensor:
            return field if dice.chance(0.65) else dice.weighted(motifs.MOTIFS)(dice).clamp(0, 1)

        if photo := self._photo():
            slots["base_color"] = photo
        elif dice.chance(0.1):
            slots["base_color"] = self._collage()
        elif dice.chance(0.88):
            dark = dice.color(dice.uniform(0.03, 0.75), dice.choice((0, 0, 0.2, dice.random())))
            image = paint(dark, (1.0, 1.0, 1.0), 1 - field if dice.chance(0.25) else field)
            if dice.chance(0.4):
                image *= (
                    1 - dice.uniform(0.1, 0.6) * motifs.clouds(dice)[: len(field), : len(field)]
                )
            slots["base_color"] = self.stored(image, srgb=True)
        if dice.chance(0.35):
            slots["roughness"] = self.stored(1 - dice.uniform(0.3, 0.9) * related()[None])
        if dice.chance(0.45) or not slots:
            if self.complete and dice.chance(0.3):
                slots["bump"] = self.stored(related()[None])
            else:
                slots["normal"] = self.stored(motifs.normal_map(related(), dice.scale(0.04, 0.6)))
        return slots

    def _collage(self) -> str:
        colors = torch.tensor([self.color() for _ in range(self.dice.count(12, 120))])
        return self.stored(motifs.collage(self.dice, colors), srgb=True)

    def _photo(self) -> str | None:
        """Half the time, one of the user's textures."""
        if not (self.assets.textures and self.dice.chance(0.5)):
            return None
        file = self.dice.choice(self.assets.textures)
        if str(file) not in self.textures:
            self.textures[str(file)] = load_texture(file)
        return str(file)

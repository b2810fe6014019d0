"""An MTL map statement: a file's name, and options before or after it."""

import re
from dataclasses import dataclass

from stillray.render.io.obj.text import NUMBER, malformed
from stillray.render.scene.mapping import TextureMapping

_OPTION = re.compile(
    rf"(?<!\S)-(?:(o|s|t)((?: +{NUMBER}){{1,3}})|(mm)((?: +{NUMBER}){{1,2}})|(bm)( +{NUMBER})"
    r"|(blendu|blendv|boost|cc|clamp|colorspace|imfchan|texres|type)( +\S+))(?!\S)",
    re.IGNORECASE,
)
_CHOICES = {"clamp": ("on", "off"), "imfchan": tuple("rgbmlz")}


@dataclass
class MapStatement:
    """The reference to an image, and each option's arguments in lower case."""

    reference: str
    options: dict[str, list[str]]

    @classmethod
    def parse(cls, text: str) -> "MapStatement":
        """What is left of the text without its options is the name, which may hold spaces."""
        options = {}
        for match in _OPTION.finditer(text):
            option, arguments = map(str.lower, filter(None, match.groups()))
            options[option] = arguments.split()
            if option in _CHOICES and arguments.strip() not in _CHOICES[option]:
                raise malformed(match[0], f"-{option} and one of {', '.join(_CHOICES[option])}")
        return cls(_OPTION.sub("", text).strip().strip('"'), options)

    def word(self, option: str) -> str:
        """An option's first argument; nothing if it is absent."""
        return self.options.get(option, [""])[0]

    def numbers(self, option: str, *defaults: float) -> list[float]:
        """As many of an option's numbers as there are defaults for those left out."""
        given = list(map(float, self.options.get(option, [])))
        return [*given, *defaults[len(given) :]][: len(defaults)]

    def mapping(self) -> TextureMapping:
        """Scale, then offset. The file's v runs up the image and the scene's runs down."""
        (scale_u, scale_v), (left, up) = self.numbers("s", 1, 1), self.numbers("o", 0, 0)
        matrix = (scale_u, 0, left), (0, scale_v, 1 - scale_v - up)
        wrap = "clamp" if self.word("clamp") == "on" else "repeat"
        return TextureMapping(matrix=matrix, wrap=wrap)

    def ignored(self) -> list[str]:
        """The options that would change the picture, and have no meaning here."""
        is_set = {
            "t": any(self.numbers("t", 0, 0, 0)),
            "cc": self.word("cc") == "on",
            "boost": "boost" in self.options,
            "type": "type" in self.options,
            "imfchan z": self.word("imfchan") == "z",
            "colorspace": self.word("colorspace") not in ("", "srgb", "linear"),
        }
        return [option for option, value in is_set.items() if value]

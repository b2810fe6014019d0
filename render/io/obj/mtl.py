"""MTL materials in the metallic-roughness model.

tinyobjloader's Python binding gives no `Ke`, no texture options and no way to tell an absent
statement from a zero, so the statements are read here.
"""

import re
from dataclasses import dataclass, field, replace
from pathlib import Path

from stillray.render.io.contents import Contents
from stillray.render.io.files import blaming, find_file
from stillray.render.io.obj.text import NUMBER, malformed, read_statements
from stillray.render.scene.materials import Material

_MIRROR_MODELS, _GLASS_MODELS = (3, 5, 8), (6, 7)  # values of `illum`
_SMOOTHEST = 1000  # the top of the range of Ns
_GREY, _BLACK, _WHITE = [0.8] * 3, [0.0] * 3, [1.0] * 3
_MAPS = {"map_kd": "base_color", "map_ke": "emission", "map_d": "alpha", "norm": "normal"}
_OPTION = re.compile(
    rf"-(?:(o|s|t)((?: +{NUMBER}){{1,3}})|(mm)((?: +{NUMBER}){{1,2}})|(bm)( +{NUMBER})"
    r"|(blendu|blendv|boost|cc|clamp|colorspace|imfchan|texres|type)( +\S+)) +"
)


@dataclass
class Definition:
    """One `newmtl` block: the text after each keyword, by the keyword in lower case."""

    name: str
    file: Path
    statements: dict[str, str] = field(default_factory=dict)

    def numbers(self, key: str, default: list[float]) -> list[float]:
        """As many numbers as `default` has. A single one stands for all."""
        if key not in self.statements:
            return default
        words = self.statements[key].split()
        words = words * len(default) if len(words) == 1 else words[: len(default)]
        if len(words) < len(default) or not all(re.fullmatch(NUMBER, word) for word in words):
            wanted = "a number" if len(default) == 1 else "one number or three"
            raise malformed(f"{key.capitalize()} {self.statements[key]}", wanted)
        return list(map(float, words))

    def number(self, key: str, default: float) -> float:
        return self.numbers(key, [default])[0]


def read_library(path: Path) -> dict[str, Definition]:
    """An MTL file's definitions by name."""
    definitions, current = {}, Definition("", path)
    for line in read_statements(path).split("\n"):
        key, _, rest = line.partition(" ")
        if key.lower() == "newmtl":
            current = definitions[rest.strip()] = Definition(rest.strip(), path)
        elif rest.strip():
            current.statements[key.lower()] = rest.strip()
    return definitions


def to_material(definition: Definition, contents: Contents) -> Material:
    """The nearest material to a definition, with its textures added to `contents`."""
    with blaming(f"{definition.file.name}: material {definition.name!r}"):
        material = _surface(definition, contents)
        for key, slot in _MAPS.items():
            if key in definition.statements:
                _add_map(material, slot, definition, key, contents)
    for key in definition.statements:
        is_map = key.startswith("map_") or key in ("bump", "disp", "decal", "refl")
        if is_map and key not in (*_MAPS, "map_ka"):  # ambient light is traced, not painted
            contents.note(f"{key.replace('_k', '_K')} textures are ignored")
    return material


def _surface(definition: Definition, contents: Contents) -> Material:
    """The material without its textures."""
    model, highlight = definition.number("illum", 2), definition.numbers("ks", _BLACK)
    ior = definition.number("ni", 1.5)
    plain = Material(
        name=definition.name,
        base_color=definition.numbers("kd", _GREY),
        emission=definition.numbers("ke", _BLACK),
        roughness=_roughness(definition, default=0) if any(highlight) else 1.0,
        metallic=definition.number("pm", 0),
        specular=min(2 * max(highlight), 1),  # exporters write 0.5 for an ordinary non-metal
        ior=ior if ior > 1 else 1.5,  # and 1 for an index that was never set
    )
    plain.roughness = definition.number("pr", plain.roughness)
    if model in _GLASS_MODELS:
        tint = _glass_tint(definition)
        return replace(plain, base_color=tint, transmission=1.0, roughness=0.0, specular=1.0)
    if model in _MIRROR_MODELS and max(highlight) > max(definition.numbers("kd", _BLACK)):
        roughness = definition.number("pr", _roughness(definition, default=_SMOOTHEST))
        return replace(plain, base_color=highlight, metallic=1.0, roughness=roughness)
    opacity = definition.number("d", 1 - definition.number("tr", 0))
    if opacity < 1 and "map_d" not in definition.statements:
        contents.note("materials with d below 1 or Tr above 0 are drawn as partly thin glass")
        return replace(plain, transmission=1 - opacity, thin=True)
    return plain


def _roughness(definition: Definition, default: float) -> float:
    """The roughness whose highlight is as wide as Phong's: alpha² = 2 / (Ns + 2)."""
    exponent = max(definition.number("ns", default), 0)
    return 0.0 if exponent >= _SMOOTHEST else (2 / (exponent + 2)) ** 0.25


def _glass_tint(definition: Definition) -> list[float]:
    """The hue of Tf. Files disagree on whether its level is the light passed or the light lost."""
    color = definition.numbers("tf", _WHITE)
    return [value / max(color) for value in color] if max(color) > 0 else _WHITE


def _add_map(
    material: Material, slot: str, definition: Definition, key: str, contents: Contents
) -> None:
    """Give `material` the texture that the statement `key` names."""
    options, reference = _split_options(definition.statements[key])
    path = find_file(definition.file.parent, reference)
    if path is None:
        contents.note(f"texture {reference!r} is no file on this disk, so it is left out")
        return
    if slot == "alpha" and reference == _split_options(definition.statements.get("map_kd", ""))[1]:
        return  # the colour's own alpha is meant, and it cuts its holes already
    is_color = slot in ("base_color", "emission")
    name = contents.add_texture(path, path.stem, srgb=is_color)
    material.textures = {**material.textures, slot: name}
    if slot == "base_color" and (mask := contents.add_mask(name)):
        material.textures = {**material.textures, "alpha": mask}
    if slot == "normal":
        material.normal_scale = float(options.pop("bm", ["1"])[0])
    if is_color:
        # Where a map gives the colour, exporters leave the constant out or write it black.
        is_set = any(definition.numbers(key.removeprefix("map_"), _BLACK))
        factor = getattr(material, slot) if is_set else _WHITE
        gain = _pop_gain(options)
        setattr(material, slot, [gain * value for value in factor])
    for option, words in options.items():
        if not _is_idle(option, words):
            contents.note(f"the texture option -{option} is ignored")


def _split_options(statement: str) -> tuple[dict[str, list[str]], str]:
    """A map statement's options with their arguments, and its file name, which may hold spaces."""
    options = {}
    while match := _OPTION.match(statement):
        option, arguments = filter(None, match.groups())
        options[option], statement = arguments.split(), statement[match.end() :]
    return options, statement.strip('"')


def _pop_gain(options: dict[str, list[str]]) -> float:
    """The gain of `-mm base gain`, which is taken out of `options` unless it has a base too."""
    base, gain, *_ = map(float, [*options.get("mm", ["0"]), "1"])
    if base == 0:
        options.pop("mm", None)
    return gain


def _is_idle(option: str, words: list[str]) -> bool:
    """Whether an option changes nothing in the picture."""
    neutral = {"o": 0, "t": 0, "s": 1, "bm": 1}
    if option in neutral:
        return all(float(word) == neutral[option] for word in words)
    return option in ("blendu", "blendv", "texres") or words == ["off"]

"""A scene file as a graph of plugins, with its parameters, includes and references resolved."""

import re
from collections.abc import Callable
from pathlib import Path

from stillray.errors import FileError
from stillray.render.io.files import find_file
from stillray.render.io.mitsuba.elements import Budget, Element, check_xml_limit, read_elements
from stillray.render.io.mitsuba.plugin import Plugin
from stillray.render.io.mitsuba.values import VALUES, has_scaled_axis, spectrum

_PLUGIN_TAGS = (
    *("bsdf", "emitter", "film", "integrator", "medium", "phase"),
    *("rfilter", "sampler", "sensor", "shape", "texture", "volume"),
)


class Document:
    """The root plugin, `scene`, and in `plugins` all that the files define."""

    def __init__(self, path: Path, note: Callable[[str], None]) -> None:
        self.scene = Plugin("scene", "Mitsuba", place="the root")
        self.plugins: list[Plugin] = []
        self._note, self._budget = note, Budget()
        self.folder, self._search_paths = path.parent, ["."]
        self._parameters: dict[str, str] = {}
        self._ids: dict[str, Plugin] = {}
        self._open_files: list[Path] = []
        self._camel_case = False
        self._read_file(path, self.scene, depth=0)
        self._link(self.scene, {}, depth=0)

    def find(self, reference: str) -> Path | None:
        """The file that a name means: in a `<path>`, beside the scene or beside an include."""
        is_rooted = reference.startswith(("/", "\\"))
        names = [reference] if is_rooted else [f"{p}/{reference}" for p in self._search_paths]
        found = [file for name in names if (file := find_file(self.folder, name))]
        # A file of the same bare name is a last resort, after the whole path in every folder.
        ending = reference.replace("\\", "/").lstrip("./").casefold()
        whole = [file for file in found if file.as_posix().casefold().endswith(ending)]
        return next(iter(whole + found), None)

    def _read_file(self, path: Path, parent: Plugin, depth: int) -> None:
        is_included, outer_case = bool(self._open_files), self._camel_case
        root = read_elements(path, self._budget, f"{path.name}, " if is_included else "")
        if root.tag != "scene" and not is_included:
            raise FileError(f"it is no Mitsuba scene: its root is <{root.tag}>, not <scene>")
        self._open_files.append(path.resolve())
        self._camel_case = root.attributes.get("version", "").startswith("0.")
        for element in root.children if root.tag == "scene" else [root]:
            self._read(element, parent, depth + 1)
        self._open_files.pop()
        self._camel_case = outer_case

    def _read(self, element: Element, parent: Plugin, depth: int) -> None:
        check_xml_limit("levels of nesting", depth)
        for one in [element, *element.children] if element.tag == "transform" else [element]:
            one.attributes = {key: self._expand(one, text) for key, text in one.attributes.items()}
        match element.tag:
            case "default":
                self._parameters.setdefault(element["name"], element["value"])
            case "path":
                self._search_first(element["value"])
            case "include":
                self._include(element, parent, depth)
            case "alias":
                self._name(element, element["as"], self._named(element))
            case "ref":
                self._add(parent, element, "ref", element)
            case tag if tag in _PLUGIN_TAGS or (tag == "spectrum" and "type" in element.attributes):
                self._read_plugin(element, parent, depth)
            case "spectrum" if "filename" in element.attributes:
                self._add(parent, element, "spectrum", spectrum(element, self._table(element)))
            case tag if tag in VALUES:
                self._add(parent, element, tag, VALUES[tag](element))
                if tag == "transform" and any(map(has_scaled_axis, element.children)):
                    self._note("a <rotate>'s axis is given length 1; Mitsuba 3 would skew by it")
            case _:
                raise element.error("Mitsuba 3 has no such element here")

    def _read_plugin(self, element: Element, parent: Plugin, depth: int) -> None:
        tag = "texture" if element.tag == "spectrum" else element.tag
        name = element.attributes.get("id", "")
        plugin = Plugin(tag, element["type"].strip().lower(), name, element.place)
        self.plugins.append(plugin)
        if name:
            self._name(element, name, plugin)
        self._add(parent, element, tag, plugin)
        for child in element.children:
            self._read(child, plugin, depth + 1)

    def _add(self, parent: Plugin, element: Element, tag: str, value: object) -> None:
        name = element["name"] if tag in VALUES else element.attributes.get("name")
        if name is None or parent is self.scene:
            name = f"_arg_{len(parent.properties)}"
        elif self._camel_case:  # as Mitsuba 0.5 and 0.6 wrote them
            name = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower()
        if name in parent:
            raise element.error("it is given twice")
        parent.properties[name] = tag, value

    def _expand(self, element: Element, text: str) -> str:
        """`text` with each `$name` replaced. A name may run on into other letters."""

        def value_of(match: re.Match[str]) -> str:
            for end in range(len(match[1]), 0, -1):
                if (value := self._parameters.get(match[1][:end])) is not None:
                    self._budget.spend("characters", len(value) + 100)  # empty ones take time too
                    return value + match[1][end:]
            raise element.error(f"the parameter {match[0]} has no <default> before it")

        return re.sub(r"\$(\w{1,100})", value_of, text) if "$" in text else text

    def _search_first(self, folder: str) -> None:
        if folder not in self._search_paths:
            self._budget.spend("search paths")
            self._search_paths.insert(0, folder or ".")

    def _required_file(self, element: Element) -> Path:
        if (path := self.find(element["filename"])) is None:
            raise element.error(f"{element['filename']!r} is no file on this disk")
        return path

    def _include(self, element: Element, parent: Plugin, depth: int) -> None:
        self._budget.spend("includes")
        path = self._required_file(element)
        if path.resolve() in self._open_files:
            raise element.error(f"{path.name} includes itself, in a cycle")
        if (folder := str(path.parent.resolve())) not in self._search_paths:
            self._search_paths.append(folder)
        self._read_file(path, parent, depth)

    def _table(self, element: Element) -> str:
        """The text of a spectrum's file, less its comments."""
        path = self._required_file(element)
        self._budget.spend("characters", path.stat().st_size)
        return re.sub("#.*", "", path.read_text("utf-8-sig", errors="replace"))

    def _name(self, element: Element, name: str, plugin: Plugin) -> None:
        if name in self._ids:
            raise element.error(f"the id {name!r} is already used, on {self._ids[name].place}")
        self._ids[name] = plugin

    def _named(self, element: Element) -> Plugin:
        if element["id"] not in self._ids:
            raise element.error(f"nothing has the id {element['id']!r}")
        return self._ids[element["id"]]

    def _link(self, plugin: Plugin, heights: dict[Plugin, int | None], depth: int) -> int:
        """Put plugins in the place of references, and return how many levels lie below this one."""
        height = heights.get(plugin, 0)
        if height is None:
            raise plugin.error("it refers to itself, in a cycle")
        check_xml_limit("levels of nesting", depth + height)
        if plugin in heights:
            return height
        heights[plugin] = None
        for name, (tag, value) in plugin.properties.items():
            child = self._named(value) if tag == "ref" else value
            if isinstance(child, Plugin):
                plugin.properties[name] = child.tag, child
                height = max(height, 1 + self._link(child, heights, depth + 1))
        heights[plugin] = height
        return height

"""A Mitsuba 3 XML file as a scene."""

from pathlib import Path

from stillray.render.io.contents import Contents
from stillray.render.io.mitsuba.document import Document
from stillray.render.io.mitsuba.emitters import read_emitter
from stillray.render.io.mitsuba.materials import Surfaces
from stillray.render.io.mitsuba.paints import Paints
from stillray.render.io.mitsuba.sensors import read_sensor
from stillray.render.io.mitsuba.shapes import Shapes


def read_mitsuba(path: Path) -> Contents:
    """The shapes, emitters and sensors. The integrator and the samplers are not the scene's."""
    contents = Contents()
    document = Document(path, contents.note)
    paints = Paints(document, contents)
    cameras = (read_sensor(sensor, contents) for sensor in document.scene.children("sensor"))
    contents.cameras = [camera for camera in cameras if camera is not None]
    loose = dict.fromkeys(document.scene.children("emitter"))
    for emitter in loose:
        read_emitter(emitter, paints, contents)
    contents.meshes = Shapes(document, Surfaces(paints, contents), contents).meshes()
    contents.drop_unused_textures()
    for plugin in document.plugins:
        if plugin.tag == "integrator":
            if plugin.flag("hide_emitters"):
                contents.note("hide_emitters is ignored, so lamps and the sky are seen")
        elif plugin.kind == "area" and not plugin.asked and plugin in loose:
            contents.note("an area emitter that belongs to no shape is dropped")
        elif plugin.asked:  # the others are unused, or have been noted as a whole
            for name in plugin.unread():
                contents.note(f"{name} is ignored in {plugin}s")
    return contents

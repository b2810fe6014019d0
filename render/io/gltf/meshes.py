"""The meshes of a glTF scene: each primitive read once, and placed at each node that has it."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from stillray.render.io.contents import Contents
from stillray.render.io.files import blaming
from stillray.render.io.gltf.animation import read_skin
from stillray.render.io.gltf.container import Container
from stillray.render.io.gltf.draco import decode_draco
from stillray.render.io.gltf.entry import Entry
from stillray.render.io.gltf.instances import count_instances, read_instances, repeat_mesh
from stillray.render.io.gltf.materials import Finish, read_material
from stillray.render.io.gltf.primitives import Primitive, declared_size, triangle_primitives
from stillray.render.io.gltf.shapes import joint_sets, read_influences, read_mesh, read_targets
from stillray.render.io.gltf.textures import Images
from stillray.render.io.limits import check_limit
from stillray.render.scene.binding import Binding, Influences, Skin, Targets
from stillray.render.scene.mesh import Mesh
from stillray.render.scene.rig import Rig


@dataclass(eq=False)
class _Use:
    """A node that has a mesh.

    Attributes:
        instances: how many copies it draws; None for a plain node.
        morphed: whether any of its morph weights is ever other than 0.
    """

    node: Entry
    mesh: Entry
    instances: int | None
    morphed: bool
    skin: Skin | None


@dataclass(eq=False)
class _Shape:
    """A primitive in its own frame, with the parts that some node needs."""

    mesh: Mesh
    influences: Influences | None
    targets: Targets | None


def read_meshes(
    file: Container, nodes: list[Entry], rig: Rig, contents: Contents
) -> Iterator[tuple[Entry, Mesh, Binding]]:
    """For each primitive at each of these nodes: the node, the mesh and how the rig moves it."""
    uses = _find_uses(file, nodes, rig, contents)
    by_mesh = defaultdict(list)
    for use in uses:
        by_mesh[use.mesh].append(use)
    primitives = {mesh: triangle_primitives(file, mesh, contents) for mesh in by_mesh}
    check_limit("mesh instances", sum(len(primitives[use.mesh]) for use in uses))
    users = {one: by_mesh[mesh] for mesh, own in primitives.items() for one in own}
    _check_size(file, users)
    shapes = _read_shapes(file, users, contents)
    for use in uses:
        if primitives[use.mesh]:
            with blaming(use.node.where):
                own = [shapes[primitive] for primitive in primitives[use.mesh]]
                placed = list(_place(file, use, own, rig, contents))
            yield from ((use.node, *pair) for pair in placed)


def _find_uses(file: Container, nodes: list[Entry], rig: Rig, contents: Contents) -> list[_Use]:
    uses, skins = [], {}
    for node in nodes:
        if "mesh" not in node or (instances := count_instances(file, node, contents)) == 0:
            continue
        skin = file.follow(node, "skin", "skins") if "skin" in node else None
        if skin not in skins:
            skins[skin] = None if skin is None else read_skin(file, skin)
        morphed = rig.morphs[node.index] or rig.start.weights[rig.weights_of(node.index)].any()
        mesh = file.follow(node, "mesh", "meshes")
        uses.append(_Use(node, mesh, instances, bool(morphed), skins[skin]))
    return uses


def _check_size(file: Container, users: dict[Entry, list[_Use]]) -> None:
    """Require that the primitives are within the limits, with every copy counted.

    A morph target or a further set of joints takes as much memory as a copy of the vertices.
    """
    triangles = vertices = meshes = 0
    for primitive, uses in users.items():
        size, targets = declared_size(file, primitive), len(primitive.children("targets"))
        sets = max(len(joint_sets(primitive)), 1)
        for use in uses:
            copies = use.instances or 1
            triangles += copies * size[0]
            vertices += copies * size[1] * (use.morphed * targets + (sets if use.skin else 1))
            meshes += copies if use.morphed else 1
    check_limit("triangles", triangles)
    check_limit("vertices", vertices)
    check_limit("mesh instances", meshes)


def _read_shapes(
    file: Container, users: dict[Entry, list[_Use]], contents: Contents
) -> dict[Entry, _Shape]:
    """The primitives, sharing their materials."""
    default, images = Entry({"name": "default"}), Images(file, contents)
    decoded = decode_draco(file, users)
    finishes: dict[Entry, Finish] = {}
    shapes = {}
    for entry, uses in users.items():
        material = file.follow(entry, "material", "materials") if "material" in entry else default
        if material not in finishes:
            finishes[material] = read_material(file, material, images, contents)
        with blaming(entry.where):
            primitive = Primitive(file, entry, decoded.pop(entry, None))
            shape = _Shape(read_mesh(primitive, finishes[material], contents), None, None)
            if joint_sets(entry) and any(use.skin for use in uses):
                shape.influences = read_influences(primitive)
            if entry.children("targets") and any(use.morphed for use in uses):
                shape.targets = read_targets(primitive, shape.mesh, contents)
        shapes[entry] = shape
    return shapes


def _place(
    file: Container, use: _Use, shapes: list[_Shape], rig: Rig, contents: Contents
) -> Iterator[tuple[Mesh, Binding]]:
    """A node's meshes. Instances become one mesh, unless each must morph in its own frame."""
    node, offsets = use.node.index, None
    if use.instances is not None:
        offsets = read_instances(file, use.node, use.instances)
    for shape in shapes:
        targets = shape.targets if use.morphed else None
        if use.skin and shape.influences:
            skin, influences = use.skin, shape.influences
            yield shape.mesh, Binding(rig, node, skin=skin, influences=influences, targets=targets)
        elif offsets is None:
            if use.skin:
                contents.note("primitives without JOINTS_0 follow their node, not its skin")
            yield shape.mesh, Binding(rig, node, targets=targets)
        elif targets is None:
            yield repeat_mesh(shape.mesh, offsets), Binding(rig, node)
        else:
            for offset in offsets:
                yield shape.mesh, Binding(rig, node, offset=offset, targets=targets)

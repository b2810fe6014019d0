"""glTF's nodes, skins and one of its animations as a rig."""

import numpy as np

from stillray.errors import FileError
from stillray.render.io.contents import Contents
from stillray.render.io.files import blaming
from stillray.render.io.gltf.accessors import read_floats
from stillray.render.io.gltf.container import Container
from stillray.render.io.gltf.entry import Entry
from stillray.render.io.gltf.nodes import count_targets, read_node
from stillray.render.io.limits import check_limit
from stillray.render.scene.binding import Skin
from stillray.render.scene.rig import Node
from stillray.render.scene.tracks import INTERPOLATIONS, Track

_KINDS = {"translation": "VEC3", "rotation": "VEC4", "scale": "VEC3", "weights": "SCALAR"}


def read_nodes(file: Container, parents: dict[Entry, Entry]) -> list[Node]:
    """All of the file's nodes, since a joint may lie outside the scene."""
    nodes = file.root.children("nodes")
    meshes = {node: file.follow(node, "mesh", "meshes") for node in nodes if "mesh" in node}
    targets = {mesh: count_targets(mesh) for mesh in dict.fromkeys(meshes.values())}
    widths = {node: targets[mesh] for node, mesh in meshes.items()}
    check_limit("morph weights", sum(widths.values()))
    return [read_node(file, node, parents.get(node), widths.get(node, 0)) for node in nodes]


def read_tracks(
    file: Container, index: int | None, nodes: list[Node], contents: Contents
) -> list[Track]:
    """The channels of an animation, by default the first."""
    animations = file.root.children("animations")
    if not animations:
        return []
    animation = animations[index or 0]
    samplers = {
        channel: channel.target("sampler", animation.children("samplers"))
        for channel in animation.children("channels")
        if _is_playable(file, channel, nodes, contents)
    }
    outputs = (file.follow(sampler, "output", "accessors") for sampler in samplers.values())
    inputs = (file.follow(sampler, "input", "accessors") for sampler in samplers.values())
    # Channels may share their keyframes, and each takes its own copy.
    keys = sum(max(a.count("count"), b.count("count")) for a, b in zip(inputs, outputs))
    check_limit("keyframes", keys)
    return [_read_track(file, channel, sampler, nodes) for channel, sampler in samplers.items()]


def read_skin(file: Container, skin: Entry) -> Skin:
    """A skin's joints and their inverse bind matrices."""
    joints = [node.index for node in skin.targets("joints", file.root.children("nodes"))]
    if not joints:
        raise FileError(f"{skin.where} has no joints")
    with blaming(skin.where):
        if "inverseBindMatrices" not in skin:
            return Skin(joints)
        accessor = file.follow(skin, "inverseBindMatrices", "accessors")
        columns = read_floats(file, accessor, "MAT4", np.arange(len(joints)))
        return Skin(joints, columns.reshape(-1, 4, 4).swapaxes(1, 2))


def _is_playable(file: Container, channel: Entry, nodes: list[Node], contents: Contents) -> bool:
    target = channel.child("target")
    path = target.text("path")
    if path not in _KINDS or "node" not in target:
        contents.note(
            "animation channels that move no node, as KHR_animation_pointer's, are ignored"
        )
        return False
    node = file.follow(target, "node", "nodes")
    if path == "weights" and not len(nodes[node.index].weights):
        contents.note("animated weights of nodes without morph targets are ignored")
        return False
    if path != "weights" and nodes[node.index].matrix is not None:
        raise FileError(
            f"{channel.where} animates {node.where}, which therefore may have no matrix"
        )
    return True


def _read_track(file: Container, channel: Entry, sampler: Entry, nodes: list[Node]) -> Track:
    target = channel.child("target")
    node, path = target.count("node"), target.text("path")
    interpolation = sampler.choice("interpolation", INTERPOLATIONS, "LINEAR")
    with blaming(channel.where):
        times = read_floats(file, file.follow(sampler, "input", "accessors"), "SCALAR")
        values = read_floats(file, file.follow(sampler, "output", "accessors"), _KINDS[path])
        each = len(nodes[node].weights) if path == "weights" else 1
        wanted = len(times) * each * (3 if interpolation == "CUBICSPLINE" else 1)
        if len(values) != wanted:
            raise FileError(f"its {len(times)} times need {wanted} outputs, not {len(values)}")
        return Track(node, path, times, values, interpolation=interpolation)

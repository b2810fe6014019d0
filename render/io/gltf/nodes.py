"""glTF's node hierarchy."""

import numpy as np

from stillray.errors import FileError
from stillray.render.io.gltf.container import Container
from stillray.render.io.gltf.entry import Entry
from stillray.render.scene.rig import Node


def find_parents(root: Entry) -> dict[Entry, Entry]:
    """The parent of each node that has one. The nodes must form trees."""
    nodes, parents = root.children("nodes"), {}
    for node in nodes:
        for child in node.targets("children", nodes):
            if child in parents:
                raise FileError(f"{child.where} has two parents, or lies on a cycle")
            parents[child] = node
    reached = _descend([node for node in nodes if node not in parents], nodes)
    if stranded := [node for node in nodes if node not in reached]:
        raise FileError(f"its nodes form a cycle, at or above {stranded[0].where}")
    return parents


def chosen_scene(root: Entry, index: int | None) -> Entry | None:
    """One of the file's scenes, if it has any. By default its own choice, else its first."""
    if not (scenes := root.children("scenes")):
        return None
    return root.target("scene", scenes) if index is None and "scene" in root else scenes[index or 0]


def scene_nodes(root: Entry, index: int | None, parents: dict[Entry, Entry]) -> list[Entry]:
    """The nodes of `chosen_scene`, parents first; without any scene, all."""
    nodes = root.children("nodes")
    if (scene := chosen_scene(root, index)) is not None:
        tops = scene.targets("nodes", nodes)
    else:
        tops = [node for node in nodes if node not in parents]
    return list(_descend(tops, nodes))


def count_targets(mesh: Entry) -> int:
    """How many morph targets a mesh has."""
    counts = {len(one.children("targets")) for one in mesh.children("primitives")} - {0}
    if len(counts) > 1:
        raise FileError(f"{mesh.where}: its primitives differ in their number of morph targets")
    return max(counts, default=0)


def read_node(file: Container, node: Entry, parent: Entry | None, targets: int) -> Node:
    """A node at rest, whose mesh has this many morph targets."""
    rest = Node(parent=-1 if parent is None else parent.index)
    if targets:
        holder = node if "weights" in node else file.follow(node, "mesh", "meshes")
        rest.weights = holder.numbers("weights", [0] * targets)
    if "matrix" in node:
        matrix = np.reshape(node.numbers("matrix", [0] * 16), (4, 4), order="F")
        if (matrix != np.eye(4)).any():  # some exporters write this one on animated nodes too
            rest.matrix = matrix
            return rest
    for key in ("translation", "rotation", "scale"):
        setattr(rest, key, node.numbers(key, getattr(rest, key)))
    if not any(rest.rotation):
        raise FileError(f"{node.where}.rotation is zero, which is no rotation")
    return rest


def _descend(tops: list[Entry], nodes: list[Entry]) -> dict[Entry, None]:
    """These nodes and all below them, each once, depth first."""
    reached: dict[Entry, None] = {}
    waiting = tops[::-1]
    while waiting:
        if (node := waiting.pop()) not in reached:
            reached[node] = None
            waiting += node.targets("children", nodes)[::-1]
    return reached

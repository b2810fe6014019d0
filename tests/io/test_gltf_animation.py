import math
from functools import cache, partial

import numpy as np
import pytest
import torch
from scipy.interpolate import CubicHermiteSpline, interp1d
from scipy.spatial.transform import Rotation, Slerp

from stillray import ArgumentError, FileError
from stillray.render import load_scene
from stillray.render.io.gltf.accessors import read_floats
from stillray.render.io.gltf.container import Container

close = partial(np.testing.assert_allclose, atol=1e-5)
QUAD = np.array([[-1, -1, 0], [1, -1, 0], [1, 1, 0], [-1, 1, 0]])
DARK = torch.zeros(3, 1, 2)


def animate(gltf, path, values, times=(0, 1), node=0, dtype="f4", **sampler):
    """Add a channel to the last animation."""
    animation = gltf.setdefault("animations", [{}])[-1]
    samplers = animation.setdefault("samplers", [])
    output = gltf.accessor(values, dtype, normalized=dtype != "f4")
    samplers.append({"input": gltf.accessor(times), "output": output, **sampler})
    channel = {"sampler": len(samplers) - 1, "target": {"node": node, "path": path}}
    animation.setdefault("channels", []).append(channel)


@pytest.mark.parametrize("interpolation", ["STEP", "LINEAR", "CUBICSPLINE"])
def test_interpolations_against_scipy(gltf, interpolation):
    times, (points, slopes) = [0.5, 1, 3], np.random.default_rng(0).normal(size=(2, 3, 3))
    if interpolation == "CUBICSPLINE":
        curve = CubicHermiteSpline(times, points, slopes)
        points = np.stack([slopes, points, slopes], axis=1).reshape(-1, 3)
    else:
        curve = interp1d(times, points, "previous" if interpolation == "STEP" else "linear", axis=0)
    animate(gltf, "translation", points, times, interpolation=interpolation)
    scene = gltf.load()
    assert scene.duration == 3
    for seconds in (0, 0.7, 1, 2.2, 3, 9):
        close(scene.at(seconds).vertices, QUAD + curve(np.clip(seconds, 0.5, 3)))


def test_quantised_rotations_take_the_shorter_arc(gltf):
    animate(gltf, "rotation", [[0, 0, 0, 32767], [0, 0, -23170, -23170]], dtype="i2")
    close(gltf.load().at(1 / 3).vertices, Rotation.from_euler("z", 30, degrees=True).apply(QUAD))


def test_only_what_moves_is_moving(gltf):
    gltf["nodes"] += [{"mesh": 0, "children": [2]}, {"mesh": 0}, {"mesh": 0}]
    gltf["scenes"][0]["nodes"] = [0, 1, 3]
    animate(gltf, "scale", [[1, 1, 1], [3, 3, 3]], node=1)
    animate(gltf, "scale", [[5, 5, 5]] * 2, node=3)
    scene = gltf.load()
    assert scene._animation.rows.tolist() == list(range(4, 12))
    close(scene.at(0.5).vertices, np.concatenate([QUAD * size for size in (1, 2, 2, 5)]))


def test_an_animation_is_chosen_by_name_or_index(gltf):
    for name, end in [("rise", [0, 1, 0]), ("slide", [1, 0, 0])]:
        gltf.add("animations", name=name)
        animate(gltf, "translation", [[0, 0, 0], end])
    load = partial(load_scene, gltf.save(), environment=DARK)
    for choice, end in [(None, [0, 1, 0]), ("slide", [1, 0, 0]), (np.int64(1), [1, 0, 0])]:
        close(load(animation=choice).at(1).vertices, QUAD + end)
    with pytest.raises(ArgumentError, match=r"animation=2 .*: 0 \('rise'\), 1 \('slide'\)"):
        load(animation=2)


def test_cameras_lights_and_instances_move_with_their_node(gltf):
    gltf["extensions"] = {"KHR_lights_punctual": {"lights": [{"type": "spot"}]}}
    gltf["nodes"][0].update(camera=gltf.add("cameras", type="perspective", perspective={"yfov": 1}))
    copies = {"attributes": {"TRANSLATION": gltf.accessor([[0, 0, 0], [0, 0, 5]])}}
    extensions = {"KHR_lights_punctual": {"light": 0}, "EXT_mesh_gpu_instancing": copies}
    gltf["nodes"][0].update(extensions=extensions, matrix=np.eye(4).ravel().tolist())
    turn = Rotation.from_euler("y", 90, degrees=True)
    animate(gltf, "translation", [[0, 0, 0], [1, 2, 3]])
    animate(gltf, "rotation", [[0, 0, 0, 1], turn.as_quat()])
    scene = gltf.load().at(1)
    close(torch.cat([scene.cameras[0].eye, scene.lights.position]), [[1, 2, 3]] * 2)
    close(torch.cat([scene.cameras[0].forward, scene.lights.direction]), [[-1, 0, 0]] * 2)
    close(scene.vertices[4:], turn.apply(QUAD) + np.array([6, 2, 3]))


def add_targets(gltf):
    lift, tilt = gltf.accessor([[0, 0, 1]] * 4), gltf.accessor([[1, 0, 0]] * 4)
    gltf.primitive["attributes"]["NORMAL"] = lift
    gltf.primitive["targets"] = [{"POSITION": lift}, {"POSITION": 0, "NORMAL": tilt}]


def test_morph_weights_come_from_the_animation_else_the_node_else_the_mesh(gltf):
    def check(scene, first, second):
        close(scene.vertices, QUAD * (1 + second) + [0, 0, first])
        close(scene.normals, [np.array([second, 0, 1]) / math.hypot(second, 1)] * 4)

    add_targets(gltf)
    check(gltf.load(), 0, 0)
    gltf["meshes"][0]["weights"] = [1, 2]
    check(gltf.load(), 1, 2)
    gltf["nodes"][0]["weights"] = [3, -4]
    check(gltf.load(), 3, -4)
    assert gltf.load().duration == 0
    animate(gltf, "weights", [0, 0, 255, 51], dtype="u1")
    check(gltf.load().at(0.5), 0.5, 0.1)


def add_skin(gltf, joint=1):
    """Two joints in two sets, which pull each vertex by 0.8 and 0.2."""
    joints = [gltf.add("nodes", translation=[0, 0, z]) for z in (10, 20)]
    binds = np.tile(np.eye(4), (3, 1, 1))
    binds[0, 2, 3] = -10
    inverse = gltf.accessor(binds.swapaxes(1, 2).reshape(3, 16))
    gltf["accessors"][inverse]["type"] = "MAT4"
    gltf["nodes"][0]["skin"] = gltf.add("skins", joints=joints, inverseBindMatrices=inverse)
    for index, (own, weight) in enumerate([(0, 204), (joint, 51)]):
        gltf.primitive["attributes"] |= {
            f"JOINTS_{index}": gltf.accessor([[99, own, 0, 0]] * 4, "u2"),
            f"WEIGHTS_{index}": gltf.accessor([[0, weight, 0, 0]] * 4, "u1", normalized=True),
        }


def test_a_skin_follows_its_joints_alone_after_the_morph(gltf):
    add_skin(gltf)
    add_targets(gltf)
    gltf["nodes"][0].update(translation=[100, 0, 0], weights=[0, 1])
    close(gltf.load().vertices, 2 * QUAD + [0, 0, 4])
    animate(gltf, "scale", [[1, 1, 1], [6, 6, 6]], node=2)
    close(gltf.load().at(1).vertices, 2 * QUAD * (0.8 + 0.2 * 6) + [0, 0, 4])


def test_the_fox_against_plain_skinning(data):
    path, seconds = data / "gltf/Fox/Fox.glb", 0.31
    file = Container(path)
    root, accessors = file.root.fields, file.root.children("accessors")
    nodes, walk, skin = root["nodes"], root["animations"][1], root["skins"][0]

    def read(index):
        return read_floats(file, accessors[index], accessors[index].text("type"))

    for channel in walk["channels"]:
        sampler, target = walk["samplers"][channel["sampler"]], channel["target"]
        times, values = read(sampler["input"])[:, 0], read(sampler["output"])
        nodes[target["node"]][target["path"]] = (
            Slerp(times, Rotation.from_quat(values))(seconds).as_quat()
            if target["path"] == "rotation"
            else interp1d(times, values, axis=0)(seconds)
        )
    parents = {child: i for i, node in enumerate(nodes) for child in node.get("children", [])}

    @cache
    def world(index):
        local, node = np.eye(4), nodes[index]
        local[:3, :3] = Rotation.from_quat(node.get("rotation", [0, 0, 0, 1])).as_matrix()
        local[:3, 3] = node.get("translation", 0)
        return world(parents[index]) @ local if index in parents else local

    binds = read(skin["inverseBindMatrices"]).reshape(-1, 4, 4).swapaxes(1, 2)
    joints = np.stack([world(index) for index in skin["joints"]]) @ binds
    own = {k: read(i) for k, i in root["meshes"][0]["primitives"][0]["attributes"].items()}
    points = np.pad(own["POSITION"], [(0, 0), (0, 1)], constant_values=1)
    pulls = joints[own["JOINTS_0"].astype(int), :3]
    expected = np.einsum("vi,viab,vb->va", own["WEIGHTS_0"], pulls, points)
    scene = load_scene(path, animation="Walk", environment=DARK)
    close(scene.at(seconds).vertices, expected, atol=1e-4)  # of a fox 150 units long


def animate_a_matrix(gltf):
    gltf["nodes"][0]["matrix"] = np.diag([2, 2, 2, 1]).ravel().tolist()
    animate(gltf, "scale", [[1, 1, 1]] * 2)


def overflow_later(gltf):
    gltf["nodes"] = [{"children": [1]}, {"mesh": 0, "scale": [1e10] * 3}]
    animate(gltf, "scale", [[1, 1, 1], [1e29] * 3])


def overshoot_later(gltf):
    add_targets(gltf)
    keys = [0, 0, 0, 0, 1e30, 0] + [0] * 6
    animate(gltf, "weights", keys, times=[0, 1e20], interpolation="CUBICSPLINE")


def share_keys(gltf):
    animate(gltf, "scale", [[1, 1, 1]] * 2)
    gltf["accessors"][-1].update(bufferView=None, count=10**6)
    gltf["animations"][0]["channels"] *= 21


FAULTS = {
    r"channels\[0\]: .*rising order": lambda g: animate(g, "scale", [[1, 1, 1]] * 2, times=[1, 0]),
    r"channels\[0\]: .*NaN": lambda g: animate(g, "scale", [[1, 1, 1], [1, math.nan, 1]]),
    "2 times need 2 outputs, not 4": lambda g: animate(g, "scale", [[1, 1, 1]] * 4),
    "need 4 outputs, not 2": lambda g: (add_targets(g), animate(g, "weights", [0, 1])),
    "no rotation": lambda g: animate(g, "rotation", [[0, 0, 0, 1], [0, 0, 0, 0]]),
    "interpolation must be": lambda g: animate(g, "scale", [[1, 1, 1]] * 2, interpolation="EASE"),
    "target.node holds index 5": lambda g: animate(g, "scale", [[1, 1, 1]] * 2, node=5),
    "may have no matrix": animate_a_matrix,
    r"nodes\[1\]: its animation may carry it past": overflow_later,
    r"nodes\[0\]: its animation may carry it past": overshoot_later,
    "21,000,000 keyframes": share_keys,
    "outside the 2 joints": lambda g: add_skin(g, joint=2),
    "WEIGHTS_1 is missing": lambda g: (add_skin(g), g.primitive["attributes"].pop("WEIGHTS_1")),
    r"skins\[0\]: index 3 is out": lambda g: (add_skin(g), g["skins"][0].update(joints=[1] * 4)),
    "weights must be 2 finite": lambda g: (add_targets(g), g["nodes"][0].update(weights=[1])),
}


@pytest.mark.parametrize("cause", FAULTS)
def test_a_fault_in_the_motion_is_named_at_load(gltf, cause):
    FAULTS[cause](gltf)
    with pytest.raises(FileError, match=f"scene.glb: .*{cause}"):
        gltf.load()

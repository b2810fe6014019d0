import math

import pytest
import torch
from torch.testing import assert_close

from stillray import FileError, StillrayWarning
from stillray.render.io.limits import LIMITS
from stillray.render.io.obj.reader import read_obj_mesh

CORNERS = "v 0 0 0\nv 1 0 0\nv 0 1 0\n"


@pytest.fixture
def load_text(tmp_path, load):
    def load_obj(text):
        (tmp_path / "scene.obj").write_bytes(text.encode())
        return load(tmp_path / "scene.obj")

    return load_obj


@pytest.mark.parametrize(
    "text",
    [
        CORNERS + "f 1 2 3",
        "\ufeff" + (CORNERS + "f 1 2 3\n").replace("\n", "\r\n"),
        "\f" + CORNERS.replace("\n", "\n\xa0") + "f 1 2 3",
        "v 9 9 9\n" + CORNERS + "f -3 -2 -1\nv 9 9 9\n",
        "# é \\\n v\t0 0. -0 #1\nv +1 .0 0 1\nv 0 0.1E+1 0  \n\nf 1 \\\n 2 3# done\n",
        (CORNERS + "vp 1\ng\nusemtl (null)\ns off\nf 1 2 3\n\0\0").replace("\n", "\r"),
    ],
)
def test_spellings_of_one_triangle(load_text, text):
    scene = load_text(text)
    assert scene.vertices[scene.faces].tolist() == [[[0, 0, 0], [1, 0, 0], [0, 1, 0]]]
    assert (scene.materials.specular.item(), scene.normals.any()) == (0, False)


@pytest.mark.parametrize("letters", [1, 20, 1 << 20])
def test_where_the_text_is_cut_changes_nothing(load_text, monkeypatch, letters):
    monkeypatch.setattr("stillray.render.io.obj.text._BLOCK_LETTERS", letters)
    scene = load_text(
        f"o a\n{CORNERS}vt .5\nf -3/-1 \\ # more\n -2/1/ \\\n -1/+01/0\no b\nvn 0 0 1\n"
        "v 0 0 2 1 0 0\nvt 1 1\nf 1/0/1 -1/-1/-1 2/-2\nv 0 0 3\nf -1 1 -2\n"
    )
    assert scene.object_ids.tolist() == [0, 1, 1]
    assert scene.vertices[scene.faces].sum(2).tolist() == [[0, 1, 1], [0, 2, 1], [3, 0, 2]]
    assert scene.uvs[scene.faces, 0].tolist() == [[0.5] * 3, [0, 1, 0.5], [0] * 3]
    assert scene.normals[scene.faces, 2].tolist() == [[0] * 3, [1, 1, 0], [0] * 3]
    assert scene.colors[scene.faces, 1].tolist() == [[1] * 3, [1, 0, 1], [1, 1, 0]]


def test_names_that_are_no_utf8_stay_apart(load, tmp_path):
    (tmp_path / "a.mtl").write_text("newmtl é\nKd 1\nnewmtl è\nKd 0", "latin-1")
    faces = "usemtl é\nf 1 2 3\nusemtl è\nf 1 2 3"
    (tmp_path / "a.obj").write_text(f"mtllib a.mtl\n{CORNERS}{faces}", "latin-1")
    assert load(tmp_path / "a.obj").materials.base_color[:, 0].tolist() == [1, 0]


@pytest.mark.parametrize("z", ["2", "1e30", "1e-35"])
def test_each_corner_has_its_own_normal_and_uv(load_text, z):
    scene = load_text(CORNERS + f"vn 0 0 {z}\nvt .25 .25\nf 1/1/1 2//1 3/1\nf 1 3/1 2//1\n")
    assert len(scene.vertices) == 4
    assert scene.normals[scene.faces, 2].tolist() == [[1, 1, 0], [0, 0, 1]]
    assert scene.uvs[scene.faces[0]].tolist() == [[0.25, 0.75], [0, 0], [0.25, 0.75]]


CIRCLE = [(math.cos(i * math.pi / 150), math.sin(i * math.pi / 150)) for i in range(300)]
DART = [(0, 0), (1, 1), (2, 0), (1, 9)]
LETTER_U = [(0, 0), (1, 0), (3, 0), (3, 3), (2, 3), (2, 1), (1, 1), (1, 3), (0, 3)]
COMB = [(0, 0), (400, 0), *[(400 - i, 1 + 8 * (i % 2)) for i in range(401)]]


@pytest.mark.parametrize("side", [1, -1])
@pytest.mark.parametrize(
    ("outline", "area"),
    [(CIRCLE, math.pi), (DART, 8), (DART[1:] + DART[:1], 8), (LETTER_U, 7), (COMB, 2000)],
)
def test_a_polygon_is_covered_once(load_text, outline, area, side):
    points = "".join(f"v 0 {y} {z * side}\n" for y, z in outline)
    scene = load_text(points + "f " + " ".join(str(i + 1) for i in range(len(outline))))
    a, b, c = scene.vertices[scene.faces].unbind(1)
    areas = torch.linalg.cross(b - a, c - a)[:, 0] * side / 2
    assert areas.min() >= 0
    assert areas.sum().item() == pytest.approx(area, rel=1e-3)


def test_objects_materials_and_libraries(load_text, tmp_path):
    (tmp_path / "a b,=é.mtl").write_text("\ufeffnewmtl Material #1\r\nKd 1 0 0 # red\r\n", "utf-8")
    (tmp_path / "second.mtl").write_text("newmtl Material #2\nKd 0.5\n")
    scene = load_text(
        f"mtllib a b,=é.mtl Second.MTL\n{CORNERS}o left\nusemtl Material #2\nf 1 2 3\n"
        "usemtl Material #1\nf 1 2 3\ng right\nusemtl Material #2 # again\nf 1 2 3\n"
    )
    assert scene.object_names == ["left", "left", "right"]
    assert scene.materials.names == ["Material #2", "Material #1"]
    assert scene.material_ids.tolist() == [0, 1, 0]
    assert scene.materials.base_color.tolist() == [[0.5, 0.5, 0.5], [1, 0, 0]]


def test_a_library_is_found_in_another_case_or_by_the_scenes_name(load_text, tmp_path):
    (tmp_path / "Art").mkdir()
    (tmp_path / "Art" / "e\u0301.mtl").write_text("newmtl oak\nKd 0.25")
    (tmp_path / "scene.mtl").write_text("newmtl oak\nKd 0.5")
    rest = f"\n{CORNERS}usemtl oak\nf 1 2 3"
    assert load_text('mtllib "D:\\work\\art\\É.MTL"' + rest).materials.base_color[0, 0] == 0.25
    with pytest.warns(StillrayWarning, match=r"old\.mtl|scene\.mtl") as caught:
        assert load_text("mtllib old.mtl" + rest).materials.base_color[0, 0] == 0.5
    assert len(caught) == 2


# Two faces at a right angle, with normals +Z and +Y, that share the edge from 1 to 2.
FOLD = CORNERS + "v 0 0 1\nvn 1 0 0\n{}\nf 1 2 3\n{}\n"
X, Y, Z, FLAT, BETWEEN = [1, 0, 0], [0, 1, 0], [0, 0, 1], [0, 0, 0], [0, 0.5**0.5, 0.5**0.5]


@pytest.mark.parametrize(
    ("first", "second", "normals"),
    [
        ("s 1", "f 2 1 4", [BETWEEN, BETWEEN, Z, BETWEEN, BETWEEN, Y]),
        ("s on", "g other\nf 2 1 4", [BETWEEN, BETWEEN, Z, BETWEEN, BETWEEN, Y]),
        ("s 1", "s 2\nf 2 1 4", [Z] * 3 + [Y] * 3),
        ("s 1", "s OFF\nf 2 1 4", [Z] * 3 + [FLAT] * 3),
        ("s 0", "f 2 1 4", [FLAT] * 6),
        ("s 1", "f 2//1 1//1 4//1", [Z] * 3 + [X] * 3),
    ],
)
def test_smoothing_groups(load_text, first, second, normals):
    scene = load_text(FOLD.format(first, second))
    assert_close(scene.normals[scene.faces].flatten(0, 1), torch.tensor(normals).float())


@pytest.mark.parametrize("color", ["0.7373 0 1", "188 0 255"])
def test_vertex_colours_are_srgb_and_the_whole_albedo(load_text, color):
    scene = load_text(CORNERS.replace("\n", f" {color}\n") + "f 1 2 3")
    assert_close(scene.colors, torch.tensor([[0.503, 0, 1, 1]] * 3), atol=1e-3, rtol=0)
    assert scene.materials.base_color.tolist() == [[1, 1, 1]]


def test_a_weight_is_no_colour(load_text):
    scene = load_text("v 0 0 0 1 0 0\nv 1 0 0 0.5\nv 0 1 0\nf 1 2 3")
    assert scene.colors[:, :3].tolist() == [[1, 0, 0], [1, 1, 1], [1, 1, 1]]


def test_geometry_alone_is_one_mesh_with_no_made_up_normals(tmp_path):
    path = tmp_path / "fold.obj"
    path.write_text("mtllib absent.mtl\n" + FOLD.format("s 1", "usemtl a\no b\nf 2 1 4"))
    mesh = read_obj_mesh(path)
    assert (mesh.faces.tolist(), mesh.normals.any()) == ([[0, 1, 2], [1, 0, 3]], False)
    path.write_text("f 1 2 3")
    with pytest.raises(FileError, match=r"fold\.obj: .*out of range"):
        read_obj_mesh(path)


@pytest.mark.parametrize(
    ("line", "name"),
    [
        ("mtllib absent.mtl", "absent.mtl"),
        ("usemtl oak", "no MTL file"),
        ("l 1 2", "lines"),
        ("cstype bezier\ncurv 0 1 1 2\nend", "free-form"),
        ("call other.obj", "unknown statements.*'call'"),
    ],
)
def test_what_is_dropped_warns(load_text, line, name):
    with pytest.warns(StillrayWarning, match=name):
        assert len(load_text(f"{CORNERS}{line}\nf 1 2 3").faces) == 1


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        ("", "no triangles, only points"),
        ("f\0 \0" + "1 2 3", "UTF-16"),
        ("f 1 2 3\nf", "three corners"),
        ("f 1//-2 2//-2 3//-2", "out of range"),
        ("f 1/-1 2/-1 3/-1", "out of range"),
        ("v nan 0 0\nf 1 2 4", "'v nan 0 0' must be three finite numbers"),
        ("v 0,5 0 0\nf 1 2 4", "three finite numbers"),
        ("v 1e99 0 0\nf 1 2 4", "infinity"),
        ("f 1 2 3\nv 0 0", "three finite numbers"),
        ("f 1 2 3\nf 1 2", "three corners"),
        ("f 1 2 4294967299", "three corners"),
        ("f 1 2 3 4", "v index, 4, is out of range"),
        ("f 1/1 2/1 3/1", "vt index, 1, is out of range"),
        ("f 0 1 2", "zero or out of range"),
        ("f -4 1 2", "zero or out of range"),
    ],
)
def test_a_fault_is_named(load_text, lines, cause):
    with pytest.raises(FileError, match=f"scene.obj: .*{cause}"):
        load_text(CORNERS + lines)


@pytest.mark.parametrize("limit", ["vertices", "triangles", "mesh instances"])
def test_limits(load_text, monkeypatch, limit):
    monkeypatch.setitem(LIMITS, limit, 1)
    with pytest.raises(FileError, match=f"{limit}; the limit is 1"):
        load_text(f"{CORNERS}f 1 2 3\ng other\nf 1 2 3")


def test_damaged_files(fuzz, tmp_path):
    (tmp_path / "a.mtl").write_text("newmtl oak\nKd 1 0 0")
    (tmp_path / "a.obj").write_text(
        f"mtllib a.mtl\no top\n{CORNERS}v .2 .2 0 1 0 0\nv 0 .5 1\nvt 0 1\nvt .5\nvn 0 0 1\ns 1\n"
        "f 1 2 3 5 4\nusemtl oak\nf 1/1 2/2 -2/1 3/1\ng side\ns off\nf 1/1/1 \\\n 2//1 -1/-1/-1\n"
    )
    fuzz(tmp_path / "a.obj", rounds=300)


def test_objects_stay_apart_though_their_groups_share_a_name(load_text):
    face = "f 1 2 3\n"
    text = f"{CORNERS}o chair\ng mesh\n{face}o table\ng mesh\n{face}g\n{face}g table\n{face}"
    scene = load_text(text)
    assert scene.object_names == ["mesh", "mesh", "table"]
    assert scene.object_ids.tolist() == [0, 1, 2, 2]


def test_the_alpha_of_vertex_colours_warns(load_text):
    load_text(CORNERS.replace("\n", " 1 0 0 1\n") + "f 1 2 3")
    with pytest.warns(StillrayWarning, match="alpha of vertex colours"):
        load_text(CORNERS.replace("\n", " 1 0 0 0.5\n") + "f 1 2 3")

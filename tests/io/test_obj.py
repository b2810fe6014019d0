import math

import pytest
import torch
from PIL import Image

from stillray import FileError, StillrayWarning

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
        "v 9 9 9\n" + CORNERS + "f -3 -2 -1\nv 9 9 9\n",
        "# é \\\n v\t0 0. -0 #1\nv +1 .0 0 1\nv 0 0.1E+1 0  \n\nf 1 \\\n 2 3# done\n",
    ],
)
def test_spellings_of_one_triangle(load_text, text):
    scene = load_text(text)
    assert scene.vertices[scene.faces].tolist() == [[[0, 0, 0], [1, 0, 0], [0, 1, 0]]]
    assert (scene.materials.specular.item(), scene.normals.any()) == (0, False)


def test_each_corner_has_its_own_normal_and_uv(load_text):
    scene = load_text(CORNERS + "vn 0 0 2\nvt .25 .25\nf 1/1/1 2//1 3/1\nf 1 3/1 2//1\n")
    assert len(scene.vertices) == 4
    assert scene.normals[scene.faces, 2].tolist() == [[1, 1, 0], [0, 0, 1]]
    assert scene.uvs[scene.faces[0]].tolist() == [[0.25, 0.75], [0, 0], [0.25, 0.75]]


CIRCLE = [(math.cos(i * math.pi / 150), math.sin(i * math.pi / 150)) for i in range(300)]
DART = [(0, 0), (1, 1), (2, 0), (1, 9)]
LETTER_U = [(0, 0), (1, 0), (3, 0), (3, 3), (2, 3), (2, 1), (1, 1), (1, 3), (0, 3)]


@pytest.mark.parametrize("side", [1, -1])
@pytest.mark.parametrize(("outline", "area"), [(CIRCLE, math.pi), (DART, 8), (LETTER_U, 7)])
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


LAMBERTIAN = {"base_color": [0.5, 0.25, 0], "specular": 0, "metallic": 0, "transmission": 0}


@pytest.mark.parametrize(
    ("statements", "expected"),
    [
        ("Kd .5 .25 0", LAMBERTIAN),
        ("Kd .5 .25 0\nKs 0 0 0\nNs 900\nillum 3", LAMBERTIAN),
        ("Kd .5 .25 0\nillum 4\nTf 1 1 1\nd 1\nTr 1", LAMBERTIAN),
        ("Ke 17 12 4", {"emission": [17, 12, 4], "double_sided": False}),
        ("Ks .5 .5 .5\nNs 30\nNi 1", {"specular": 1, "roughness": 0.5, "ior": 1.5, "metallic": 0}),
        (
            "Kd .01\nKs .9 .8 .7\nNs 1000\nillum 5",
            {"base_color": [0.9, 0.8, 0.7], "metallic": 1, "roughness": 0},
        ),
        (
            "Kd 0\nKs .3\nTf .1 .1 .05\nNs 200\nNi 2.5\nillum 7",
            {"base_color": [1, 1, 0.5], "transmission": 1, "ior": 2.5, "thin": False},
        ),
        ("Ks 1\nNs 10\nPr .25\nPm 1", {"roughness": 0.25, "metallic": 1}),
    ],
)
def test_materials(obj_quad, statements, expected):
    materials = obj_quad(statements).materials
    for key, value in expected.items():
        assert getattr(materials, key)[0].tolist() == pytest.approx(value), key


def test_maps(obj_quad, tmp_path):
    (tmp_path / "Maps").mkdir()
    Image.new("RGBA", (2, 1), (188, 188, 188, 0)).save(tmp_path / "Maps" / "Leaf 1.png")
    Image.new("L", (1, 1), 188).save(tmp_path / "grey.png")
    scene = obj_quad(
        "map_Kd -s 1 1 1 maps\\LEAF 1.PNG\nmap_Ke -mm 0 4 C:\\art\\grey.png\nnorm -bm 2 grey.png"
    )
    materials = scene.materials
    assert materials.textures == [
        {"base_color": "Leaf 1", "alpha": "Leaf 1 alpha", "emission": "grey", "normal": "grey.2"}
    ]
    assert (materials.base_color.tolist(), materials.emission.tolist()) == ([[1] * 3], [[4] * 3])
    assert materials.normal_scale == 2
    masked = obj_quad("Kd .5\nmap_Kd Maps/Leaf 1.png\nmap_d grey.png")
    assert masked.materials.base_color.tolist() == [[0.5] * 3]
    mask = masked.textures[masked.materials.textures[0]["alpha"]]
    assert mask.item() == pytest.approx(0.737, abs=1e-3)
    assert "alpha" not in obj_quad("map_Kd grey.png\nmap_d grey.png").materials.textures[0]


def test_an_absolute_path_is_followed_unless_it_is_a_share(obj_quad, tmp_path_factory):
    path = tmp_path_factory.mktemp("elsewhere") / "oak.png"
    Image.new("L", (1, 1)).save(path)
    assert list(obj_quad(f"map_Kd {path}").textures) == ["oak"]
    with pytest.warns(StillrayWarning, match="oak.png"):
        obj_quad(f"map_Kd /{path}")


@pytest.mark.parametrize(
    ("statements", "name"),
    [
        ("map_Kd absent.png", "absent.png"),
        ("map_Kd -s 2 2 a.png", "option -s"),
        ("map_Bump a.png", "map_bump"),
        ("d 0.5", "thin glass"),
    ],
)
def test_an_approximated_material_warns_once(obj_quad, tmp_path, statements, name):
    Image.new("L", (1, 1)).save(tmp_path / "a.png")
    with pytest.warns(StillrayWarning, match=name) as caught:
        obj_quad(statements)
    assert len(caught) == 1


@pytest.mark.parametrize(
    ("line", "name"),
    [
        ("mtllib absent.mtl", "absent.mtl"),
        ("usemtl oak", "no MTL file"),
        ("l 1 2", "lines"),
        ("v 0 0 0 1 0 0", "vertex colours"),
        ("s 1", "smoothing"),
    ],
)
def test_what_is_dropped_warns(load_text, line, name):
    with pytest.warns(StillrayWarning, match=name):
        assert len(load_text(f"{CORNERS}{line}\nf 1 2 3").faces) == 1


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        ("", "no triangles"),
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


def test_a_bad_colour_is_named(obj_quad):
    with pytest.raises(FileError, match=r"quad\.mtl: material 'paint': 'Kd 0,5 0 0'"):
        obj_quad("Kd 0,5 0 0")

import math
import struct

import pytest
import torch
from PIL import Image
from torch.testing import assert_close

from stillray import FileError, StillrayWarning
from stillray.render import Camera, PathTracer
from stillray.render.io.normals import smooth_normals
from stillray.render.io.ply import read_ply_mesh

FORMATS = {"ascii": "", "binary_little_endian": "<", "binary_big_endian": ">"}
CODES = {"uchar": "B", "ushort": "H", "int": "i", "uint32": "I", "float": "f", "double": "d"}
XYZ, INDICES = "float x, float y, float z", "list uchar int vertex_indices"
RGB = "uchar red, uchar green, uchar blue"
SQUARE = [(0, 0, 0), (1, 0, 0), (1, 1, 0), (0, 1, 0)]


def ply(form="ascii", comments=(), **elements):
    """A file of elements, each given as its properties and its rows. By default, a square."""
    elements = {"vertex": (XYZ, SQUARE), "face": (INDICES, [([0, 1, 2, 3],)])} | elements
    header, body = ["ply", f"format {form} 1.0", *(f"comment {line}" for line in comments)], b""
    for name, (properties, rows) in elements.items():
        header += [f"element {name} {len(rows)}"]
        header += [f"property {line}" for line in properties.split(", ")]
        for row in rows:
            codes, numbers = "", []
            for line, value in zip(properties.split(", "), row, strict=True):
                *size, kind = [CODES[word] for word in line.split()[:-1] if word != "list"]
                codes += size[0] + kind * len(value) if size else kind
                numbers += [len(value), *value] if size else [value]
            text = " ".join(map(str, numbers)).encode() + b"\n"
            body += struct.pack(FORMATS[form] + codes, *numbers) if FORMATS[form] else text
    return "\n".join([*header, "end_header\n"]).encode() + body


def square_with(properties, values):
    """The square's vertex element, with more properties: a row of values for each vertex."""
    return f"{XYZ}, {properties}", [(*point, *more) for point, more in zip(SQUARE, values)]


@pytest.fixture
def load_bytes(tmp_path, load):
    def load_ply(content):
        (tmp_path / "scene.ply").write_bytes(content)
        return load(tmp_path / "scene.ply")

    return load_ply


@pytest.mark.parametrize("form", FORMATS)
@pytest.mark.parametrize("uv", ["s t", "u v", "texture_u texture_v"])
def test_attributes_and_mixed_polygons(load_bytes, form, uv):
    u, v = uv.split()
    properties = f"ushort flags, double nx, double ny, double nz, float {u}, float {v}, {RGB}"
    vertex = square_with(properties, [(7, 0, 0, 2, x, y / 4, 188, 0, 255) for x, y, _ in SQUARE])
    rows = [(1, [3, 2, 1], 9), (1, [0, 1, 2, 3], 9)]
    face = "uchar flags, list ushort uint32 vertex_index, float quality", rows
    scene = load_bytes(ply(form, vertex=vertex, face=face))
    assert scene.faces.tolist() == [[3, 2, 1], [0, 1, 2], [0, 2, 3]]
    assert scene.vertices.tolist() == list(map(list, SQUARE))
    assert scene.normals.tolist() == [[0, 0, 1]] * 4
    assert scene.uvs.tolist() == [[0, 1], [1, 1], [1, 0.75], [0, 0.75]]
    assert_close(scene.colors, torch.tensor([[0.503, 0, 1, 1]] * 4), atol=1e-3, rtol=0)
    assert (scene.materials.base_color.tolist(), scene.materials.specular) == ([[1, 1, 1]], 0)


@pytest.mark.parametrize(
    "content",
    [
        b"\xef\xbb\xbf" + ply().replace(b"\n", b"\r\n"),
        ply().replace(b"\n", b" \r"),
        ply().upper().replace(b" ", b"\t").replace(b"\n", b"\n\n").rstrip(),
        ply(comments=["end_header é"]).replace(b"element face", b"obj_info a\nelement face"),
        ply("binary_big_endian").replace(b"\n", b"\r\n") + b"\n",
        ply(edge=("int vertex1, int vertex2", [])),
    ],
)
def test_spellings_of_one_square(load_bytes, content):
    scene = load_bytes(content)
    assert scene.vertices.tolist() == list(map(list, SQUARE))
    assert scene.faces.tolist() == [[0, 1, 2], [0, 2, 3]]
    assert (scene.colors, scene.normals.any()) == (None, False)


@pytest.mark.parametrize(
    ("properties", "stored", "expected"),
    [
        (f"{RGB}, uchar alpha", (188, 0, 255, 51), [0.503, 0, 1, 0.2]),
        (f"{RGB}, uchar alpha", (188, 0, 255, 0), [0.503, 0, 1, 1]),
        (RGB.replace("uchar", "ushort"), (188 * 257, 0, 65535), [0.503, 0, 1, 1]),
        (RGB.replace("uchar", "float"), (188, 0, 255), [0.503, 0, 1, 1]),
        ("float r, float g, float b", (0.25, 0, 1), [0.25, 0, 1, 1]),
    ],
)
def test_colours(load_bytes, properties, stored, expected):
    scene = load_bytes(ply(vertex=square_with(properties, [stored] * 4)))
    assert scene.colors[0].tolist() == pytest.approx(expected, abs=1e-3)
    assert scene.materials.blend.item() == (expected[3] < 1)


def test_faces_may_bring_colours(load_bytes):
    rows = [([0, 1, 2], 255, 0, 0), ([0, 2, 3], 0, 255, 0)]
    scene = load_bytes(ply(face=(f"{INDICES}, {RGB}", rows)))
    assert scene.colors[scene.faces, 0].tolist() == [[1, 1, 1], [0, 0, 0]]


def test_strips_keep_their_winding(load_bytes):
    strips = "list int int vertex_indices", [([0, 1, 3, 2, -1, 1, 2, 0],)]
    scene = load_bytes(ply(face=(INDICES, []), tristrips=strips))
    assert scene.faces.tolist() == [[0, 1, 3], [3, 1, 2], [1, 2, 0]]


def scan(form, folder):
    """A square as MeshLab writes it: UVs and a texture's number on each face."""
    Image.new("L", (1, 1), 0).save(folder / "dark one.png")
    Image.new("L", (1, 1), 255).save(folder / "light.png")
    rows = [([0, 1, 2], [0, 0, 1, 0, 1, 1], 1), ([0, 2, 3], [0.5, 0.25] * 3, 0)]
    face = f"{INDICES}, list uchar float texcoord, int texnumber", rows
    return ply(form, ["TextureFile Dark One.PNG", "TextureFile maps\\light.png"], face=face)


@pytest.mark.parametrize("form", FORMATS)
def test_textures_by_face(load_bytes, tmp_path, form):
    scene = load_bytes(scan(form, tmp_path))
    names = [scene.materials.textures[row]["base_color"] for row in scene.material_ids]
    assert names == ["light", "dark one"]
    assert scene.uvs[scene.faces].tolist() == [[[0, 1], [1, 1], [1, 0]], [[0.5, 0.75]] * 3]
    assert scene.vertices[scene.faces[1]].tolist() == [[0, 0, 0], [1, 1, 0], [0, 1, 0]]


WITH_UVS = square_with("float s, float t", [point[:2] for point in SQUARE])


def test_a_texture_whose_alpha_is_unused_cuts_no_holes(load_bytes, tmp_path):
    Image.new("RGBA", (1, 1), (255, 0, 0, 0)).save(tmp_path / "é.png")
    content = ply(comments=["TextureFile X.png"], vertex=WITH_UVS).replace(b"X.png", b"\xe9.png")
    assert load_bytes(content).materials.textures == [{"base_color": "é"}]


@pytest.mark.parametrize(
    ("content", "name"),
    [
        (ply(comments=["TextureFile absent.png"], vertex=WITH_UVS), "absent.png.* no file"),
        (ply(comments=["TextureFile oak.png"]), "oak.png.* no UVs"),
        (ply(edge=("int vertex1, int vertex2", [(0, 1)])), "'edge'"),
    ],
)
def test_what_is_dropped_warns(load_bytes, content, name):
    with pytest.warns(StillrayWarning, match=name) as caught:
        assert len(load_bytes(content).faces) == 2
    assert len(caught) == 1


FAULTS = {
    "does not start with 'ply'": b"solid cube\n",
    "no end_header": ply()[:60],
    "'property real x' is malformed": ply().replace(b"float x", b"real x"),
    "two properties of one name": ply().replace(b"float y", b"float x"),
    "point cloud": ply(face=(INDICES, [])),
    "truncated.*'face'": ply("binary_little_endian")[:-1],
    "truncated.*'vertex'": ply().replace(b"vertex 4", b"vertex 200000000"),
    "limit is 100,000,000": ply().replace(b"face 1", b"face 100000001"),
    "more data than its header declares": ply() + b"3 0 1 2\n",
    "'0,5', which is no number": ply().replace(b"1 1 0", b"1 0,5 0"),
    "vertices holds a NaN": ply().replace(b"1 1 0", b"1 nan 0"),
    "index, 4, is out of range 0..3": ply(face=(INDICES, [([0, 1, 4],)])),
    "index, -1, is out of range": ply("binary_big_endian", face=(INDICES, [([0, 1, -1],)])),
    "face 1 has 2 corners": ply(face=(INDICES, [([0, 1, 2],), ([0, 1],)])),
    "red is 256, no uint8": ply(vertex=square_with(RGB, [(256, 0, 0)] * 4)),
}


@pytest.mark.parametrize("cause", FAULTS)
def test_a_fault_is_named(load_bytes, tmp_path, cause):
    with pytest.raises(FileError, match=f"scene.ply: .*{cause}"):
        load_bytes(FAULTS[cause])
    with pytest.raises(FileError, match=f"scene.ply: .*{cause}"):
        read_ply_mesh(tmp_path / "scene.ply")


@pytest.mark.parametrize("form", FORMATS)
def test_damaged_files(fuzz, tmp_path, form):
    vertex = square_with(f"{RGB}, float nx, float ny, float nz", [(9, 9, 9, 0, 0, 1)] * 4)
    polygons = INDICES, [([0, 1, 2, 3],), ([0, 1, 2],)]
    strips = INDICES, [([0, 1, 3, 2],)]
    for content in (
        scan(form, tmp_path),
        ply(form, vertex=vertex, face=polygons, tristrips=strips),
        ply(form, face=(INDICES, []), tristrips=strips),
    ):
        (tmp_path / "a.ply").write_bytes(content)
        fuzz(tmp_path / "a.ply")


def test_smooth_normals_do_not_depend_on_how_a_polygon_is_cut():
    # A cube's corner, with one of its three faces cut in two; and a vertex that no face uses.
    points = torch.tensor([[0, 0, 0], [1, 0, 0], [0, 1, 0], [0, 0, 1], [1, 1, 0], [5, 5, 5]])
    faces = torch.tensor([[0, 1, 4], [0, 4, 2], [0, 2, 3], [0, 3, 1]])
    for scale in (1e-20, 1, 1e20):
        normals = smooth_normals(points * scale * 1.0, faces)[[0, 4, 5]]
        assert_close(normals, torch.tensor([[1 / math.sqrt(3)] * 3, [0, 0, 1], [0, 0, 0]]))
    assert not smooth_normals(points.float(), torch.tensor([[0, 1, 2], [0, 2, 1]])).any()


def test_samples_agree_with_mitsuba(data):
    mitsuba = pytest.importorskip("mitsuba")
    mitsuba.set_variant("scalar_rgb")
    for name in ("ply/Diamond.ply", "veach-ajar/models/Mesh000.ply"):
        path = data / "scenes" / name
        ours = read_ply_mesh(path)
        theirs = mitsuba.traverse(mitsuba.load_dict({"type": "ply", "filename": str(path)}))
        assert ours.faces.flatten().tolist() == theirs["faces"].numpy().tolist()
        assert ours.vertices.flatten().tolist() == theirs["vertex_positions"].numpy().tolist()


def test_the_same_corner_is_on_top_from_ply_obj_and_gltf(load_bytes, obj_quad, gltf, tmp_path):
    colors = [[1, 0, 0], [0, 1, 0], [0, 0, 1], [1, 1, 0]]  # from the top left, row by row
    image = Image.frombytes("RGB", (2, 2), bytes(255 * value for rgb in colors for value in rgb))
    image = image.resize((32, 32), Image.Resampling.NEAREST)
    image.save(tmp_path / "four.png")
    gltf.material["pbrMetallicRoughness"] = {"baseColorTexture": gltf.texture(image)}
    vertex = WITH_UVS[0], [(2 * x - 1, 2 * y - 1, 0, x, y) for x, y, _ in SQUARE]
    from_ply = load_bytes(ply(comments=["TextureFile four.png"], vertex=vertex))
    camera = Camera.look_at((0, 0, 5), (0, 0, 0), fov_y=2 * math.degrees(math.atan(1 / 5)))
    for scene in (from_ply, obj_quad("map_Kd four.png"), gltf.load()):
        scene.materials.metallic[:], scene.materials.specular[:] = 0, 0
        albedo = PathTracer(bounces=0)(scene, camera, width=16, height=16, spp=1).albedo
        assert albedo[0, :, 4::8, 4::8].flatten(1).T.round().tolist() == colors

import math

import pytest
import torch
from PIL import Image

from stillray import FileError, StillrayWarning
from stillray.render import Camera, PathTracer

LAMBERTIAN = {"base_color": [0.5, 0.25, 0], "specular": 0, "metallic": 0, "transmission": 0}
OPAQUE = {"alpha": 1, "blend": False}


def check(materials, expected):
    for key, value in expected.items():
        assert getattr(materials, key)[0].tolist() == pytest.approx(value, abs=1e-3), key


def texture(scene, slot):
    return scene.textures[scene.materials.textures[0][slot]]


@pytest.fixture(autouse=True)
def images(tmp_path):
    Image.new("L", (1, 1), 188).save(tmp_path / "grey.png")
    Image.new("RGBA", (1, 1), (255, 102, 0, 51)).save(tmp_path / "rgba.png")
    Image.new("RGB", (1, 1), (128, 128, 255)).save(tmp_path / "flat.png")
    Image.frombytes("LA", (2, 1), b"\xbc\0\xbc\xff").save(tmp_path / "leaf.png")


@pytest.mark.parametrize(
    ("statements", "expected"),
    [
        ("Kd .5 .25 0", LAMBERTIAN | OPAQUE),
        ("Kd .5 .25 0\nKs 0 0 0\nNs 900\nillum 3\nmap_Ks grey.png", LAMBERTIAN),
        ("Kd .5 .25 0\nillum 4\nTf 1 1 1\nd 1\nTr 1", LAMBERTIAN | OPAQUE),
        ("KD .5 .25 0\nKs 1\nILLUM 1", LAMBERTIAN),
        ("Kd xyz .9505 1 1.089", {"base_color": [1, 1, 1]}),  # D65
        ("Ke 17 12 4", {"emission": [17, 12, 4], "double_sided": False}),
        ("Ks .5 .5 .5\nNs 30\nNi 1", {"specular": 1, "roughness": 0.5, "ior": 1.5, "metallic": 0}),
        ("Ks .2 .1 0", {"specular": 0.4, "specular_color": [1, 0.5, 0]}),
        (
            "Kd .01\nKs .9 .8 .7\nNs 1000\nillum 5",
            {"base_color": [0.9, 0.8, 0.7], "metallic": 1, "roughness": 0},
        ),
        (
            "Kd 0\nKs .3\nTf .1 .1 .05\nNs 200\nNi 2.5\nillum 7",
            {"base_color": [1, 1, 0.5], "transmission": 1, "ior": 2.5, "thin": False},
        ),
        ("d .1\nPr .3\nillum 6", {"transmission": 1, "specular": 1, "roughness": 0.3} | OPAQUE),
        (
            "Kd .2\nKs .1\nd .25\nillum 4",
            {"base_color": [0.8] * 3, "transmission": 0.75, "thin": True, "specular": 1} | OPAQUE,
        ),
        ("Kd .5 .25 0\nd .25\nillum 4", LAMBERTIAN | {"alpha": 0.25, "blend": True}),
        ("Tr .25", {"alpha": 0.75, "blend": True}),
        ("Ks 1\nNs 10\nPr .25\nPm 1", {"roughness": 0.25, "metallic": 1}),
        ("Ps .5\nPc .6\nPcr .7", {"sheen_color": [0.5] * 3, "clearcoat": 0.6}),
        ("aniso .5\nanisor .25", {"anisotropy": 0.5, "anisotropy_angle": 90}),
        ("Kd .5\nmap_Kd grey.png", {"base_color": [0.5] * 3}),
        ("Kd 0\nKs .5\nillum 3\nmap_Kd grey.png", {"base_color": [1] * 3, "metallic": 0}),
        ("map_Ke -mm 0 4 grey.png", {"emission": [4] * 3}),
        ("map_Pr grey.png\nPm .5\nmap_Pm grey.png", {"roughness": 1, "metallic": 0.5}),
        ("map_Ks grey.png", {"specular": 1}),
        ("map_Kd leaf.png", OPAQUE),
        ("d 0\nmap_d leaf.png", OPAQUE),
        ("d .5\nmap_d leaf.png", {"alpha": 0.5, "blend": True}),
        ("map_d grey.png", {"alpha": 1, "blend": True}),
    ],
)
def test_materials(obj_quad, statements, expected):
    check(obj_quad(statements).materials, expected)


@pytest.mark.parametrize(
    ("statements", "expected", "slots"),
    [
        ("Ns 250\nKa 1 1 1\nillum 2", {"roughness": 0.5, "metallic": 0}, []),
        ("Ka .7 .7 .7\nillum 3", {"metallic": 0.7, "base_color": [0.1] * 3}, []),
        ("Ka .7 .7 .7\nd .5\nillum 6", {"metallic": 0.7, "alpha": 0.5, "transmission": 0}, []),
        ("d .5\nillum 9", {"alpha": 0.5, "blend": True, "transmission": 0}, []),
        ("Pr .1\nTf 1 1 1", {"roughness": 0.1, "transmission": 1}, []),
        (
            "Ns 250\nmap_Kd grey.png\nmap_Ns grey.png\nmap_refl grey.png",
            {"base_color": [1] * 3, "roughness": 1, "metallic": 1},
            ["base_color", "roughness", "metallic"],
        ),
    ],
)
def test_blenders_materials(obj_quad, load, tmp_path, statements, expected, slots):
    obj_quad("")
    header = "# Blender 4.2.0 MTL File: 'a.blend'\nnewmtl paint\nKd .1 .1 .1\nKs .5 .5 .5\n"
    (tmp_path / "quad.mtl").write_text(header + statements)
    materials = load(tmp_path / "quad.obj").materials
    check(materials, expected)
    assert list(materials.textures[0]) == slots


@pytest.mark.parametrize(
    ("statements", "slot", "values"),
    [
        ("map_d grey.png", "alpha", [0.737]),
        ("map_d rgba.png", "alpha", [0.2]),
        ("map_Kd rgba.png", "alpha", [0.2]),
        ("map_Kd rgba.png\nmap_d grey.png", "alpha", [0.737]),
        ("map_d -imfchan g rgba.png", "alpha", [0.4]),
        ("map_Pm -imfchan r rgba.png", "metallic", [1]),
        ("map_Pr rgba.png", "roughness", [0.2126 + 0.7152 * 0.4]),
        ("map_Kd -colorspace linear grey.png", "base_color", [0.737]),
        ("map_Kd -mm .5 .5 grey.png", "base_color", [0.5 + 0.5 * 0.503]),
        ("map_d -mm 1 -1 grey.png", "alpha", [1 - 0.737]),
        ("Ks 1\nNs 75\nmap_Ns -imfchan g rgba.png", "roughness", [0.5]),
        ("bump -imfchan m rgba.png", "bump", [0.2]),
    ],
)
def test_what_a_map_holds(obj_quad, statements, slot, values):
    assert texture(obj_quad(statements), slot).flatten().tolist() == pytest.approx(values, abs=4e-3)


def test_an_alpha_that_means_nothing_cuts_nothing(obj_quad, tmp_path):
    Image.new("RGBA", (1, 1), (9, 9, 9, 0)).save(tmp_path / "unused.tga")
    for statements in ("map_Kd grey.png\nmap_d grey.png", "map_Kd unused.tga"):
        scene = obj_quad(statements)
        assert (list(scene.materials.textures[0]), len(scene.textures)) == (["base_color"], 1)


def test_bump_is_a_normal_map_or_a_height_in_proportion_to_the_surface(obj_quad):
    for statement in ("map_Bump -bm 2 flat.png", "bump flat.png -bm 2", "norm -bm 2 flat.png"):
        materials = obj_quad(statement).materials
        assert (materials.textures, materials.normal_scale) == ([{"normal": "flat"}], 2)
    materials = obj_quad("bump -bm 3 -s 4 4 grey.png").materials  # it repeats every 0.5 m
    assert materials.textures == [{"bump": "grey"}]
    assert materials.bump_scale.item() == pytest.approx(3 * 0.5 / 100)


def test_scale_offset_and_clamp(obj_quad):
    scene = obj_quad("map_Kd -o .1 .2 0 -S 2 3 -clamp ON leaf.png")
    mappings = scene.materials.mappings[0]
    # The file's (0.5, 0.25) goes to (1.1, 0.95); a scene's v is 1 less the file's.
    place = torch.tensor(mappings["base_color"].matrix) @ torch.tensor([0.5, 0.75, 1])
    assert place.tolist() == pytest.approx([1.1, 0.05], abs=1e-6)
    assert mappings["base_color"].wrap == ("clamp", "clamp")
    assert mappings["alpha"] == mappings["base_color"]


@pytest.mark.parametrize(
    "reference",
    [
        "maps\\LEAF #1.PNG",
        '".\\\\Maps\\\\Leaf #1.png"',
        "-s 1 1 1 -blendu off C:\\My Art\\maps\\Leaf #1.png # green",
        "/home/someone/Maps/Leaf #1.png",
    ],
)
def test_paths_from_other_machines(obj_quad, tmp_path, reference):
    (tmp_path / "Maps").mkdir()
    Image.new("L", (1, 1)).save(tmp_path / "Maps" / "Leaf #1.png")
    assert list(obj_quad(f"map_Kd {reference}").textures) == ["Leaf #1"]


def test_an_absolute_path_is_followed_unless_it_is_a_share(obj_quad, tmp_path_factory):
    path = tmp_path_factory.mktemp("elsewhere") / "oak.png"
    Image.new("L", (1, 1)).save(path)
    assert list(obj_quad(f"map_Kd {path}").textures) == ["oak"]
    with pytest.warns(StillrayWarning, match="oak.png"):
        obj_quad(f"map_Kd /{path}")


@pytest.mark.parametrize(
    ("statements", "name"),
    [
        ("map_Kd absent.png\nmap_d absent.png", "absent.png"),
        (f"map_Kd {'long' * 99}", "longlong"),
        ("map_Kd -t 1 1 grey.png", "option -t"),
        ("disp grey.png", "disp"),
        ("refl -type sphere grey.png", "refl"),
        ("Kd spectral red.rfl", "spectral"),
        ("d -halo .5", "halo"),
        ("d 0", "invisible"),
        ("Tr 1", "opaque"),
    ],
)
def test_an_approximated_material_warns_once(obj_quad, statements, name):
    with pytest.warns(StillrayWarning, match=name) as caught:
        obj_quad(statements)
    assert len(caught) == 1


@pytest.mark.parametrize("statement", ["Kd 0,5 0 0", "Ks 1 1", "Ni nan", "d half"])
def test_a_bad_statement_is_named(obj_quad, statement):
    with pytest.raises(FileError, match=rf"quad\.mtl: material 'paint': '{statement}'"):
        obj_quad(statement)


def test_damaged_libraries(obj_quad, fuzz, load, tmp_path):
    obj_quad(
        "illum 4\nKd .5 .5 .5\nKs xyz .2\nTf 1 1 1\nNs 10\nNi 1.3\nd .5\nPr .2\nanisor .1\n"
        "map_Kd -s 2 2 -o 1 -mm .1 2 rgba.png\nmap_d -imfchan r -clamp on leaf.png\n"
        "map_Ns -mm 1 -1 grey.png\nbump -bm 2 -s 1 3 rgba.png\nnorm flat.png"
    )
    fuzz(tmp_path / "quad.mtl", lambda _: load(tmp_path / "quad.obj"), rounds=200)


def test_every_sample_image_is_a_texture(obj_quad, data):
    paths = [path for path in (data / "images").rglob("*.*") if path.suffix != ".txt"]
    assert len(paths) >= 15
    camera = Camera.look_at((0, 0, 5), (0, 0, 0), fov_y=2 * math.degrees(math.atan(1 / 5)))
    for path in paths:
        scene = obj_quad(f"map_Ke {path}")
        frame = PathTracer(bounces=0, compile=False)(scene, camera, width=32, height=32, spp=4)
        if not getattr(scene.textures.stored(path.stem), "mips", ()):
            mean = texture(scene, "emission")[:3].mean().item()
            assert frame.color.mean().item() == pytest.approx(mean, rel=0.1), path
        assert frame.color.isfinite().all()


def test_the_first_definition_of_a_name_holds(obj_quad):
    scene = obj_quad("Kd 1 0 0\nnewmtl paint\nKd 0 1 0")
    assert scene.materials.base_color.tolist() == [[1, 0, 0]]


def test_a_filter_on_what_is_no_glass_warns(obj_quad):
    for idle in ("Tf 1", "Tf 0", "Tf 0.3\nd 0.3", "Tf 0.7\nd 0.3", "Tf 0.5\nillum 7"):
        obj_quad(idle)
    with pytest.warns(StillrayWarning, match="'paint' is no glass, so its Tf"):
        obj_quad("illum 4\nKd 0.5\nTf 0.1 0.1 0.1\nNi 1")


def test_a_texture_is_found_by_its_windows_1252_name(obj_quad, load, tmp_path):
    Image.new("RGB", (1, 1)).save(tmp_path / "bœuf é.png")
    obj_quad("")
    (tmp_path / "quad.mtl").write_text("newmtl paint\nmap_Kd Bœuf É.png", "cp1252")
    assert load(tmp_path / "quad.obj").materials.textures == [{"base_color": "bœuf é"}]

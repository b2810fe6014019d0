"""Mitsuba XML: the document's structure, and bad input. These need no Mitsuba."""

import copy
import os
import random
from xml.etree import ElementTree

import pytest
import torch
from PIL import Image

from stillray.errors import FileError, StillrayWarning
from stillray.render import load_scene
from stillray.render.io import write_exr
from support import assert_mean, front_camera, repeats, white_sky

SQUARE = '<shape type="rectangle"/>'


def scene_text(body, version="3.0.0"):
    return f'<scene version="{version}">\n{body}\n</scene>\n'


def square(*inside):
    return f'<shape type="rectangle">{"".join(inside)}</shape>'


def moved(steps):
    return square(f'<transform name="to_world">{steps}</transform>')


def diffuse(color, more=""):
    return f'<bsdf type="diffuse" {more}><rgb name="reflectance" value="{color}"/></bsdf>'


def bitmap(name, file, more=""):
    filename = f'<string name="filename" value="{file}"/>'
    return f'<texture type="bitmap" name="{name}">{filename}{more}</texture>'


@pytest.fixture
def read(tmp_path, load):
    def read(body, version="3.0.0"):
        (tmp_path / "scene.xml").write_text(scene_text(body, version), encoding="utf-8")
        return load(tmp_path / "scene.xml")

    return read


def test_parameters_take_their_first_default_and_may_run_into_other_text(read):
    scene = read(
        '<default name="r" value="0.1"/><default name="r" value="0.9"/>'
        '<default name="red" value="$r"/><default name="n" value="7"/>'
        f'<shape type="rectangle" id="$n_wall">{diffuse("$red, 0.$n5, $r")}</shape>'
    )
    assert scene.materials.base_color.tolist() == [pytest.approx([0.1, 0.75, 0.1])]
    assert scene.object_names == ["7_wall"]


def test_references_look_ahead_and_through_aliases_and_share_one_material(read):
    first, second = square('<ref id="paint"/>'), square('<ref name="bsdf" id="other"/>')
    scene = read(first + diffuse(0.25, 'id="paint"') + '<alias id="paint" as="other"/>' + second)
    assert scene.materials.names == ["paint"]
    assert scene.materials.base_color.tolist() == [[0.25] * 3]


def test_includes_share_parameters_and_ids_and_find_their_own_files(read, tmp_path):
    (tmp_path / "parts").mkdir()
    (tmp_path / "parts/one.obj").write_text("v 0 0 0\nv 1 0 0\nv 0 1 0\nf 1 2 3\n")
    mesh = '<shape type="obj"><string name="filename" value="one.obj"/><ref id="paint"/></shape>'
    (tmp_path / "parts/a.xml").write_text(scene_text(diffuse("$grey", 'id="paint"') + mesh))
    scene = read('<default name="grey" value="0.25"/><include filename="Parts\\A.xml"/>')
    assert (len(scene.faces), scene.materials.base_color.tolist()) == (1, [[0.25] * 3])


def test_a_whole_path_wins_over_a_bare_name_in_an_earlier_folder(read, tmp_path):
    for name, value in (("first/a.exr", 0.25), ("maps/a.exr", 0.75)):
        write_exr(tmp_path / name, torch.full((3, 1, 1), value))
    texture = bitmap("reflectance", "maps/a.exr")
    scene = read('<path value="first"/>' + square(f'<bsdf type="diffuse">{texture}</bsdf>'))
    assert scene.textures["a"].max() == 0.75


def test_old_versions_have_camel_case_names(read):
    old = square('<transform name="toWorld"><lookAt origin="0 0 2" target="0 0 3"/></transform>')
    assert read(old, version="0.5.0").vertices[:, 2].tolist() == [2] * 4


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "iso-8859-1"])
def test_encodings_and_line_ends_change_nothing(tmp_path, load, encoding):
    declared = f'\n<?xml version="1.0" encoding="{encoding.removesuffix("-sig")}"?>\n'
    text = declared + scene_text("<!-- a note -->\n\n" + square(diffuse(0.25, 'id="é"')))
    text = text if encoding == "iso-8859-1" else text.lstrip()
    (tmp_path / "a.XML").write_text(text, encoding, newline="\r\n")
    assert load(tmp_path / "a.XML").materials.names == ["é"]


def test_the_files_sky_turns_further_by_the_argument(tmp_path):
    write_exr(tmp_path / "sky.exr", torch.ones(3, 2, 4))
    (tmp_path / "a.xml").write_text(
        scene_text(
            f'{SQUARE}<emitter type="envmap"><string name="filename" value="sky.exr"/>'
            '<float name="scale" value="3"/>'
            '<transform name="to_world"><rotate y="1" angle="30"/></transform></emitter>'
        )
    )
    scene = load_scene(tmp_path / "a.xml", environment_rotation=10)
    assert scene.environment_rotation == pytest.approx(40)
    assert scene.environment.unique().tolist() == [3]


def bsdf(kind, inside=""):
    return square(f'<bsdf type="{kind}">{inside}</bsdf>')


def sensor(inside, kind="perspective"):
    return f'{SQUARE}<sensor type="{kind}">{inside}</sensor>'


GGX = '<string name="distribution" value="ggx"/>'
MEDIUM = '<medium type="homogeneous" name="interior"/>'
LOSSES = {
    "serialized shapes are dropped": SQUARE + '<shape type="serialized"/>',
    "sunsky emitters are dropped": SQUARE + '<emitter type="sunsky"/>',
    "hair bsdfs are drawn diffuse": bsdf("hair", '<float name="eumelanin" value="1"/>'),
    "mesh_attribute textures": bsdf(
        "diffuse", '<texture type="mesh_attribute" name="reflectance"/>'
    ),
    "'gone.png' is no file": bsdf("diffuse", bitmap("reflectance", "gone.png")),
    "'//server/a.png' is no file": bsdf("diffuse", bitmap("reflectance", "//server/a.png")),
    "reflectanse is ignored in diffuse bsdfs": bsdf(
        "diffuse", '<rgb name="reflectanse" value="1"/>'
    ),
    "Beckmann": bsdf("roughconductor") + bsdf("roughdielectric"),
    "plastic bsdfs are approximated": bsdf("plastic") + bsdf("roughplastic", GGX),
    "principled bsdfs are approximated": bsdf("principled"),
    "anisotropic glass": bsdf("roughdielectric", GGX + '<float name="alpha_u" value="0.4"/>'),
    "shadowing function": bsdf("bumpmap", '<texture type="checkerboard"/>' + diffuse(0.5)),
    "axis is given length 1": moved('<rotate x="1" y="1" angle="5"/>'),
    "hide_emitters": SQUARE
    + '<integrator type="path"><boolean name="hide_emitters" value="true"/></integrator>',
    "back of a twosided": bsdf("twosided", diffuse(0.1) + diffuse(0.2)),
    "scattering is dropped": square('<bsdf type="dielectric"/>', MEDIUM),
    "media are dropped": SQUARE + square('<bsdf type="null"/>', MEDIUM),
    "tent pixel filter": sensor('<film type="hdrfilm"><rfilter type="tent"/></film>'),
    "crop_width": sensor('<film type="hdrfilm"><integer name="crop_width" value="9"/></film>'),
    "near_clip": sensor('<float name="near_clip" value="2"/>'),
    "mirrored sensor": sensor('<transform name="to_world"><scale x="-1"/></transform>'),
}


@pytest.mark.parametrize("loss", LOSSES)
def test_each_loss_is_warned_of_once_by_name(read, loss):
    with pytest.warns(StillrayWarning, match=loss) as caught:
        read(LOSSES[loss])
    assert len(caught) == 1


def test_a_thin_lens_keeps_its_aperture_and_focus(read):
    fields = '<float name="aperture_radius" value="0.25"/><float name="focus_distance" value="3"/>'
    camera = read(sensor(fields, "thinlens")).cameras[0]
    assert (float(camera.aperture), float(camera.focus_distance)) == (0.5, 3)


def test_an_unknown_bsdf_keeps_its_colour(read):
    with pytest.warns(StillrayWarning, match="roughdiffuse bsdfs are drawn diffuse"):
        scene = read(bsdf("roughdiffuse", '<rgb name="reflectance" value="0.125"/>'), "0.5.0")
    assert scene.materials.base_color.tolist() == [[0.125] * 3]


def test_a_missing_map_leaves_the_surface_whole_and_flat(read):
    inner = f'<bsdf type="normalmap">{bitmap("normalmap", "gone.png")}{diffuse(0.5)}</bsdf>'
    with pytest.warns(StillrayWarning, match="gone.png|shadowing"):
        materials = read(bsdf("mask", bitmap("opacity", "gone.png") + inner)).materials
    assert (materials.alpha.tolist(), materials.textures) == ([1], [{}])


@pytest.mark.parametrize(
    ("mode", "texel"), [("L", 188), ("LA", (188, 20)), ("RGB", (188,) * 3), ("RGBA", (188,) * 4)]
)
@pytest.mark.parametrize(("raw", "opacity"), [("false", 0.503), ("true", 0.737)])
def test_an_opacity_is_its_images_luminance(read, tmp_path, mode, texel, raw, opacity):
    Image.new(mode, (2, 2), texel).save(tmp_path / "a.png")
    image = bitmap("opacity", "a.png", f'<boolean name="raw" value="{raw}"/>')
    scene = read(bsdf("mask", image + diffuse(0)))
    scene.environment = white_sky()
    seen = repeats(scene, front_camera(fov_y=10), bounces=0, spp=64)
    assert_mean(seen.mean(dim=(1, 2, 3)), 1 - opacity, slack=0.002, resolves=0.1)


def masked(opacity, inner):
    return f'<bsdf type="mask">{opacity}{inner}</bsdf>'


HALF = '<float name="opacity" value="0.5"/>'
CHECKERS = '<texture type="checkerboard" name="opacity"/>'  # of 0.4 and 0.2
GLOW = '<emitter type="area"><rgb name="radiance" value="3"/></emitter>'


@pytest.mark.filterwarnings("ignore:.*the inner is replaced by its mean")
@pytest.mark.parametrize(
    ("outer", "inner", "alpha"),
    [(HALF, HALF, 0.25), (HALF, CHECKERS, 0.5), (CHECKERS, HALF, 0.5), (CHECKERS, CHECKERS, 0.3)],
)
def test_nested_masks_multiply(read, outer, inner, alpha):
    materials = read(square(masked(outer, masked(inner, diffuse(0))))).materials
    assert materials.alpha.tolist() == pytest.approx([alpha])
    assert ("alpha" in materials.textures[0]) == (CHECKERS in (outer, inner))


def test_a_mask_does_not_dim_a_lamp(read):
    scene = read(square(masked(HALF, diffuse(0)), GLOW))
    seen = repeats(scene, front_camera(fov_y=10), bounces=0, spp=64)
    assert_mean(seen.mean(dim=(1, 2, 3)), 3, slack=0.002, resolves=0.1)


@pytest.mark.parametrize(
    ("body", "name"),
    [(square(masked(CHECKERS, diffuse(0)), GLOW), "its holes"), (SQUARE + GLOW, "to no shape")],
)
def test_light_that_is_lost_warns(read, body, name):
    with pytest.warns(StillrayWarning, match=name) as caught:
        read(body)
    assert len(caught) == 1


def wrapped(name, *inner):
    refs = "".join(f'<ref id="{one}"/>' for one in inner)
    return f'<bsdf type="twosided" id="{name}">{refs}</bsdf>'


def instances(members, count):
    group = f'<shape type="shapegroup" id="g">{members}</shape>'
    return group + '<shape type="instance"><ref id="g"/></shape>' * count


def doubling(n):
    return f'<default name="p{n + 1}_" value="$p{n}_$p{n}_"/>'


FAULTS = {
    "not valid XML: mismatched tag: line 3": "<shape type='cube'>",
    "line 2: <shap>: Mitsuba 3 has no such element": '<shap type="cube"/>',
    "needs the attribute 'type'": "<shape/>",
    r"\$size has no <default>": moved('<scale value="$size"/>'),
    "NaN or an infinity": moved('<translate x="nan"/>'),
    "'1 cm' is not made of numbers": moved('<translate x="1 cm"/>'),
    "unknown attribute, 'X'": moved('<translate X="1"/>'),
    "holds 4 numbers, not 9 or 16": moved('<matrix value="1 0 0 1"/>'),
    "transposed": moved('<matrix value="1 0 0 0 0 1 0 0 0 0 1 0 5 0 0 1"/>'),
    "axis is zero": moved('<rotate angle="5"/>'),
    "line of sight": moved('<lookat origin="0 0 0" target="0 1 0" up="0 1 0"/>'),
    "overflows": moved('<scale value="1e30"/>' * 2),
    "moves it to infinity": moved('<scale value="3e38"/><translate x="3e38"/>'),
    "radius must be a <float>": '<shape type="sphere"><string name="radius" value="1"/></shape>',
    "given twice": square('<boolean name="flip_normals" value="true"/>' * 2),
    "holds 2 <bsdf>s": square(diffuse(0.1), diffuse(0.2)),
    "holds 0 <bsdf>s": bsdf("twosided"),
    "must be one of none, .*'Gold'": bsdf("conductor", '<string name="material" value="Gold"/>'),
    "between 0 and 180": sensor('<float name="fov" value="180"/>'),
    "height must be above 0": sensor('<film type="a"><integer name="height" value="0"/></film>'),
    "only one environment": '<emitter type="constant"/>' * 2,
    "'a.obj' is no file": '<shape type="obj"><string name="filename" value="a.obj"/></shape>',
    "'http://a.invalid/b.xml' is no file": '<include filename="http://a.invalid/b.xml"/>',
    "nothing has the id 'a'": square('<ref id="a"/>'),
    "'a' is already used": diffuse(0.1, 'id="a"') * 2,
    "includes itself": '<include filename="scene.xml"/>',
    "refers to itself": wrapped("a", "b") + wrapped("b", "a"),
    "cannot hold groups": instances('<shape type="instance"/>', 1),
    "64 levels of nesting": "<a>" * 100_000,
    "more than 64 levels": diffuse(0.1, 'id="0"') + "".join(wrapped(n + 1, n) for n in range(2000)),
    "100,000,000 characters": '<default name="p0_" value="ha"/>'
    + "".join(map(doubling, range(60))),
    "triangles; the limit": instances('<shape type="sphere"/>' * 100, 300),
    "mesh instances; the limit": instances(SQUARE * 1001, 1000),
    "no triangles; serialized shapes are dropped": '<shape type="serialized"/>',
}


@pytest.mark.parametrize("cause", FAULTS)
def test_faults_are_refused_with_the_file_and_the_cause(read, cause):
    with pytest.raises(FileError, match=rf"scene\.xml: .*{cause}"):
        read(FAULTS[cause])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('<!DOCTYPE s [<!ENTITY a "ha"><!ENTITY b "&a;&a;">]><scene id="&b;"/>', "DOCTYPE"),
        ('<!DOCTYPE s [<!ENTITY a SYSTEM "other.xml">]><scene>&a;</scene>', "DOCTYPE"),
        ('<?xml version="1.0" encoding="runes"?><scene/>', "unknown encoding"),
        ("<COLLADA/>", "no Mitsuba scene"),
    ],
)
def test_other_xml_is_refused(tmp_path, text, cause):
    (tmp_path / "a.xml").write_text(text)
    with pytest.raises(FileError, match=rf"a\.xml: .*{cause}"):
        load_scene(tmp_path / "a.xml")


def test_includes_that_multiply_are_refused(read, tmp_path):
    for level in range(30):
        (tmp_path / f"{level}.xml").write_text(
            scene_text(f'<include filename="{level + 1}.xml"/>' * 2 * (level < 29))
        )
    with pytest.raises(FileError, match="1,000 includes"):
        read('<include filename="0.xml"/>')


def test_references_that_multiply_are_read_once(read):
    ladder = "".join(wrapped(n + 1, n, n) for n in range(50))
    assert read(diffuse(0.1, 'id="0"') + ladder + square('<ref id="50"/>')).materials.names == [
        "50"
    ]


def test_a_fault_in_another_file_names_both(read, tmp_path):
    (tmp_path / "part.xml").write_text(scene_text("\n<shape/>"))
    with pytest.raises(FileError, match=r"scene\.xml: part\.xml, line 3"):
        read('<include filename="part.xml"/>')
    (tmp_path / "a.obj").write_text("v 0 0 0\nf 1 2 3\n")
    with pytest.raises(FileError, match=r"scene\.xml: .*a\.obj: .*out of range"):
        read('<shape type="obj"><string name="filename" value="a.obj"/></shape>')


EVERYTHING = f"""<default name="a" value="0.3"/><path value="."/>
<sensor type="thinlens"><string name="focal_length" value="35mm"/>
<transform name="to_world"><lookat origin="0 1 4" target="0 0 0" up="0 1 0"/></transform>
<film type="hdrfilm"><integer name="width" value="8"/><rfilter type="box"/></film></sensor>
<sensor type="orthographic"><transform name="to_world"><scale value="2"/></transform></sensor>
<emitter type="envmap"><string name="filename" value="a.exr"/><float name="scale" value="2"/>
<transform name="to_world"><rotate y="1" angle="20"/></transform></emitter>
<emitter type="spot"><float name="cutoff_angle" value="30"/><float name="beam_width" value="9"/>
<spectrum name="intensity" value="400:1, 700:2"/></emitter>
<emitter type="directional"><vector name="direction" x="1"/></emitter>
<bsdf type="roughplastic" id="p"><float name="alpha" value="$a"/><float name="int_ior" value="2"/>
<boolean name="nonlinear" value="true"/>{bitmap("diffuse_reflectance", "a.png")}</bsdf>
<bsdf type="blendbsdf" id="b"><float name="weight" value="0.4"/><ref id="p"/>
<bsdf type="roughconductor"><float name="alpha_u" value="0.2"/><rgb name="k" value="3"/></bsdf>
</bsdf>
<bsdf type="mask" id="m"><texture type="checkerboard" name="opacity">
<transform name="to_uv"><matrix value="2 0 0 0 2 0 0 0 1"/></transform></texture>
<bsdf type="normalmap">{bitmap("normalmap", "a.png")}<bsdf type="principled">
<float name="anisotropic" value="0.5"/><float name="specular" value="0.6"/></bsdf></bsdf></bsdf>
<shape type="shapegroup" id="g"><shape type="cube"><ref id="b"/></shape>
<shape type="obj"><string name="filename" value="a.obj"/><ref id="m"/></shape></shape>
<shape type="instance"><ref id="g"/><transform name="to_world"><scale x="-1"/></transform></shape>
<shape type="cylinder"><point name="p1" value="0 2 0"/><float name="radius" value="0.5"/>
<bsdf type="dielectric"><float name="ext_ior" value="1.1"/></bsdf>
<medium type="homogeneous" name="interior"><float name="scale" value="2"/></medium>
<emitter type="area"><rgb name="radiance" value="1, 2, 3"/></emitter></shape>"""


@pytest.fixture
def everything(tmp_path):
    Image.new("RGB", (2, 2), (90, 120, 200)).save(tmp_path / "a.png")
    write_exr(tmp_path / "a.exr", torch.ones(3, 2, 4))
    (tmp_path / "a.obj").write_text("v 0 0 0\nv 1 0 0\nv 0 1 0\nvt 0 0\nf 1/1 2/1 3/1\n")
    (tmp_path / "a.xml").write_text(scene_text(EVERYTHING))
    return tmp_path / "a.xml"


def test_fuzz(everything, fuzz):
    fuzz(everything, rounds=150)


ODD_VALUES = [
    "",
    "0",
    "-1",
    "1e-45",
    "1e-20",
    "1e20",
    "3e38",
    "0 0 0",
    "-1 5 1e30",
    "true",
    "a.exr",
]


def rearrange(root, rng):
    """One fault that leaves the XML well formed, which few of `fuzz`'s do."""
    elements = list(root.iter())
    one, other = rng.choice(elements[1:]), rng.choice(elements[1:])
    key = rng.choice(list(one.attrib))
    match rng.randrange(6):
        case 0:
            one.append(copy.deepcopy(other))
        case 1:
            del one[rng.randrange(len(one) + 1) :]
        case 2:
            one.tag = other.tag
        case 3:
            one.set(key, rng.choice([e.get(key) for e in elements if key in e.attrib]))
        case _:
            one.set("value" if "value" in one.attrib else key, rng.choice(ODD_VALUES))


@pytest.mark.filterwarnings("ignore::stillray.StillrayWarning")
def test_rearranged_files_load_or_are_refused(everything, load):
    original, refused = everything.read_text(), 0
    rounds = 100 * int(os.environ.get("STILLRAY_FUZZ", 1))
    for seed in range(rounds):
        root, rng = ElementTree.fromstring(original), random.Random(seed)
        for _ in range(rng.randint(1, 3)):
            rearrange(root, rng)
        everything.write_bytes(ElementTree.tostring(root))
        try:
            load(everything)
        except FileError:
            refused += 1
    assert 0 < refused < rounds

"""`stillray denoise`, on files laid out as other renderers write them."""

import re
from pathlib import Path

import numpy as np
import OpenImageIO as oiio
import pytest
import torch

from stillray.denoise import Relax
from stillray.experiments.metrics import psnr
from stillray.render import Frame
from stillray.render.frame import CHANNELS
from stillray.render.io import read_image, write_exr, write_png

HEIGHT, WIDTH = 12, 16


def full(*values):
    return torch.tensor(values)[:, None, None].repeat(1, HEIGHT, WIDTH)


def random(seed, channels=3):
    return torch.rand(channels, HEIGHT, WIDTH, generator=torch.Generator().manual_seed(seed))


def write_layers(path, layers, multipart=False):
    """Keys are a layer's name and its channels' letters."""
    specs, pictures = [], []
    for group in [[item] for item in layers.items()] if multipart else [list(layers.items())]:
        names = [f"{name}.{c}".lstrip(".") for (name, letters), _ in group for c in letters]
        specs.append(oiio.ImageSpec(WIDTH, HEIGHT, len(names), "float"))
        specs[-1].channelnames = names
        if multipart:
            specs[-1].attribute("oiio:subimagename", group[0][0][0])
        pictures.append(torch.cat([one for _, one in group]).permute(1, 2, 0).contiguous().numpy())
    file = oiio.ImageOutput.create("openexr")
    assert file.open(str(path), specs)
    for index, picture in enumerate(pictures):
        assert index == 0 or file.open(str(path), specs[index], "AppendSubimage")
        assert file.write_image(picture)
    file.close()


def write(name, image):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    if name.lower().endswith(".pfm"):  # little-endian, bottom row first
        rows = image.permute(1, 2, 0).flip(0).numpy().astype("<f4")
        Path(name).write_bytes(f"PF\n{WIDTH} {HEIGHT}\n-1.0\n".encode() + rows.tobytes())
    else:
        (write_png if name.endswith(".png") else write_exr)(name, image)


@pytest.fixture
def seen(stillray, monkeypatch):
    """Runs the command: the frames that the denoiser got, which had a history, and the text."""

    def run(words, *whole):
        calls = []

        def forward(self, frame, history):
            calls.append((frame, history is not None))
            return frame.color, "history"

        monkeypatch.setattr(Relax, "forward", forward)
        code, out, err = stillray(f"denoise {words}", *whole)
        assert code == 0, err
        return [frame for frame, _ in calls], [had for _, had in calls], out + err

    return run


def same(buffer, image, **tolerance):
    torch.testing.assert_close(buffer[0], image, **tolerance)


@pytest.mark.parametrize(
    ("names", "source"),
    [
        ("a/color.exr a/albedo.exr a/normal.exr", "a"),
        ("a/room.hdr.pfm a/room.alb.pfm a/room.nrm.PFM", "a/room.hdr.pfm"),
        ("a/color_1spp.exr a/albedo_1spp.exr a/normal_1spp.exr", "a/color_1spp.exr"),
        ("a/depth_test.exr a/depth_test_Albedo.exr a/depth_test-NORMAL.exr", "a/depth_test.exr"),
        ("a/Image0007.exr a/DiffCol0007.exr a/Normal0007.exr", "a/Image####.exr"),
        *[
            ("a/color/7.exr a/albedo/7.exr a/normal/7.exr", source)
            for source in ("a", "a/color", "a/color/#.exr", "a/color/7.exr")
        ],
        ("a/7.exr a/albedo/7.exr a/normal/7.exr", "a/#.exr"),
        ("a/color/7.exr a/albedo.exr a/normal/7.exr", "a/color/#.exr"),
        ("a/color/x_color_7.exr a/albedo/x_albedo_7.exr a/normal/x_normal_7.exr", "a"),
        ("a/rgb/depth_test.exr a/alb/depth_test.exr a/nrm/depth_test.exr", "a/rgb/depth_test.exr"),
        ("a/noisy/color.exr a/noisy/albedo.exr a/noisy/normal.exr", "a/noisy"),
        ("a/motion_blur.exr a/motion_blur_albedo.exr a/motion_blur_normal.exr", "a"),
        ("a/normal_day.1.exr a/normal_day_albedo.1.exr a/normal_day_normal.1.exr", "a"),
        ("a/noisy_room.exr a/noisy_room_albedo.exr a/noisy_room_normal.exr", "a/noisy_room.exr"),
    ],
)
def test_separate_files_are_found_by_their_names(seen, names, source):
    images = [random(0), random(1) / 2 + 0.1, full(0.0, -1.0, 0.0)]
    for name, image in zip(names.split(), images):
        write(name, image)
    write("a/albedo_64spp.exr", random(2))
    (frame,), _, text = seen(f"input={source}")
    for buffer, image in zip((frame.color, frame.albedo, frame.normal), images):
        same(buffer, image)
    assert re.search(r"Lacked.*depth", text)
    assert not re.search(r"Lacked.* normal", text)


@pytest.mark.parametrize("source", ["a", "a/color.####.exr"])
def test_guides_without_a_number_serve_every_frame(seen, source):
    for number in range(3):
        write(f"a/color.{number:04}.exr", random(number))
    write("a/albedo.exr", full(0.2, 0.4, 0.6))
    frames, _, _ = seen(f"input={source}")
    assert len(frames) == 3
    for number, frame in enumerate(frames):
        same(frame.color, random(number))
        same(frame.albedo, full(0.2, 0.4, 0.6))


def test_another_pictures_guides_are_not_borrowed(seen):
    for name in ("room", "room_albedo", "room_2"):
        write(f"a/{name}.exr", random(0))
    assert re.search(r"Lacked.* albedo", seen("input=a/room_2.exr")[2])


def test_single_channels_are_stacked_and_a_grey_light_is_added(seen):
    layers = {("", "RGB"): random(0) + 1, ("", ("Nsx", "Nsy", "Nsz")): full(0.0, 0.6, 0.8)}
    layers |= {
        ("", ("mx", "my", "glow")): full(1.0, 2.0, 0.1),
        ("lamp", "RGB"): full(0.1, 0.2, 0.3),
    }
    write_layers("a.exr", layers)
    keys = "passes.normal=[Nsx,Nsy,Nsz] passes.motion=[my,mx] passes.emission=[glow,lamp]"
    (frame,), _, _ = seen(f"input=a.exr {keys}")
    same(frame.normal, full(0.0, 0.6, 0.8))
    same(frame.motion, full(2.0, 1.0))
    same(frame.emission, full(0.2, 0.3, 0.4))


@pytest.mark.parametrize("holds", [True, False])
def test_the_key_that_fits_the_lobes_is_named(seen, holds):
    albedo, light, gloss = random(0) / 2 + 0.1, random(1), random(2) / 4
    layers = {"": albedo * light + gloss, "albedo": albedo, "specular": gloss}
    layers["diffuse"] = albedo * light if holds else light
    write_layers("a.exr", {(name, "RGB"): image for name, image in layers.items()})
    right, wrong = (f"lobes_hold_albedo={str(one).lower()}" for one in (holds, not holds))
    assert f"give {right}" in seen(f"input=a.exr {wrong}")[2]
    assert "warning" not in seen(f"input=a.exr {right}")[2]


OLD = "Emit Env DiffDir DiffInd DiffCol GlossDir GlossInd GlossCol TransDir TransInd TransCol"
NEW = [
    f"{a} {b}"
    for a in ("Diffuse", "Glossy", "Transmission")
    for b in ("Direct", "Indirect", "Color")
]


@pytest.mark.parametrize("is_new", [False, True])
@pytest.mark.parametrize("has_emission", [False, True])
def test_blenders_passes_become_lobes(seen, is_new, has_emission):
    names = ["Emission", "Environment", *NEW] if is_new else OLD.split()
    emit, sky, *parts = light = [random(seed) / 4 + 0.1 for seed in range(11)]
    diffuse, gloss, glass = ((parts[k] + parts[k + 1]) * parts[k + 2] for k in (0, 3, 6))
    color = torch.cat([emit + sky + diffuse + gloss + glass, random(20, 1)])
    layers = {
        (name, "RGB"): image for name, image in list(zip(names, light))[2 * (not has_emission) :]
    }
    layers |= {
        ("Combined", "RGBA"): color / 2,
        ("Noisy Image", "RGBA"): color,
        ("Denoising Albedo", "RGB"): random(21),
        ("Denoising Normal", "XYZ"): full(1.0, 0.0, 0.0),
        ("Normal", "XYZ"): full(0.0, 0.0, 1.0),
        ("Depth", "Z"): full(3.0),
        ("Vector", "XYZW"): full(1.0, 2.0, 3.0, 4.0),
        ("Object Index" if is_new else "IndexOB", "X"): full(7.0),
    }
    write_layers("a.exr", {(f"View Layer.{n}", c): x for (n, c), x in layers.items()}, is_new)
    (frame,), _, _ = seen("input=a.exr")
    same(frame.emission, emit + sky)
    same(frame.albedo * frame.diffuse, diffuse)
    same(frame.specular_albedo * frame.specular, gloss + glass)
    same(frame.normal, full(0.0, 0.0, 1.0))
    same(frame.motion, full(1.0, -2.0))
    same(frame.object_id, full(7).int())
    assert torch.equal(read_image("out/denoise/denoised.exr"), color)


def test_blenders_camera_space_normal_goes_without_its_world_position(seen):
    layers = {("Combined", "RGB"): random(0), ("Denoising Normal", "XYZ"): full(0.0, 0.6, -0.8)}
    write_layers("a.exr", layers | {("Position", "XYZ"): random(1)})
    (frame,), _, text = seen("input=a.exr")
    same(frame.normal, full(0.0, 0.6, 0.8))
    assert "Not used: Position" in text


def test_other_names_are_mapped_in_the_config(seen, stillray):
    layers = {("", "RGB"): random(0), ("", "Z"): full(2.0), ("base", "RGB"): full(0.5, 0.5, 0.5)}
    layers |= {("sun", "RGB"): random(0) / 4, ("fill", "RGB"): random(0) / 2}
    write_layers("a.exr", layers | {("normal", "XYZ"): full(1.0, 0.0, 0.0)})
    keys = "passes.albedo=base passes.diffuse=[sun,fill] passes.normal=none lobes_hold_albedo=true"
    (frame,), _, text = seen(f"input=a.exr {keys}")
    same(frame.diffuse, random(0) * 1.5)
    same(frame.depth, full(2.0))
    assert "Not used: normal" in text
    code, _, err = stillray("denoise input=a.exr passes.albedo=bass")
    assert code == 1
    assert re.search("passes.albedo=bass: there is no such pass.*base", err)


def test_one_of_several_view_layers_must_be_chosen(seen, stillray):
    write_layers(
        "a.exr", {("Back.Combined", "RGB"): random(0), ("Front.Combined", "RGB"): random(1)}
    )
    assert "give layer=Back or layer=Front" in stillray("denoise input=a.exr")[2]
    same(seen("input=a.exr layer=front")[0][0].color, random(1))


def test_files_of_any_name_in_any_folder(seen):
    for number in (1, 2):
        write(f"é a,b=c/x{number}.exr", random(number))
    write("other, too/y.png", full(188 / 255, 0.0, 1.0))
    paths = "files.color=é a,b=c/x#.exr", "files.albedo=other, too/y.png", "out=é, o=1"
    frames, _, _ = seen("", *paths)
    same(frames[1].color, random(2))
    assert frames[1].albedo[0, 0, 0, 0] == pytest.approx(0.503, abs=1e-3)
    assert torch.equal(read_image("é, o=1/denoised_0002.exr"), random(2))
    assert len(seen("", "input=é a,b=c/x%d.exr")[0]) == len(seen("", "input=é a,b=c")[0]) == 2


def write_sequence(numbers, motion=(1.0, 0.0)):
    for number in numbers:
        write(f"a/color.{number}.exr", random(number))
        write(f"a/albedo.{number}.exr", random(0).roll(-number, 2))
        write(f"a/motion.{number}.exr", full(*motion))


def test_a_sequence_runs_in_order_and_starts_anew_after_a_gap(seen):
    write_sequence([8, 9, 10, 12, 13])
    frames, histories, text = seen("input=a")
    same(frames[2].color, random(10))
    assert histories == [False, True, True, False, True]
    assert "frames are missing before 12" in text
    assert "the motion" not in text
    assert not any(seen("input=a passes.motion=none")[1])
    assert seen("input=a passes.motion=none temporal=true")[1] == histories


def test_wrong_motion_is_named_with_the_key_that_mends_it(seen):
    write_sequence([1, 2, 3], motion=(-1 / WIDTH, 0.0))
    (keys,) = re.findall(r"warning: the motion has .* give (.*)", seen("input=a")[2])
    frames, _, text = seen(f"input=a {keys}")
    same(frames[1].motion, full(1.0, 0.0))
    assert "warning" not in text


@pytest.mark.parametrize(
    ("spoil", "words", "cause"),
    [
        (None, "", "give input="),
        (None, "input=b.exr", "b.exr: there is no such file"),
        (None, "input=a/x#.exr", "no file has such a name"),
        (None, "input=a passes.color=none", "no colour is among"),
        (None, "input=a motion_units=metres", "motion_units must be one of"),
        (None, "input=a exposure=0", "exposure must be above 0"),
        (None, "input=a +passes.shine=x", "a key of passes must be one of"),
        (lambda: Path("a/albedo.2.exr").unlink(), "input=a", "frames 1 and 2 has albedo"),
        (lambda: Path("a/albedo.2.exr").write_text("x"), "input=a", "albedo.2.exr: the image"),
        (lambda: write("a/albedo.2.exr", torch.ones(3, 2, 2)), "input=a", "2.exr is 2x2, but"),
        (lambda: write("a/motion.2.exr", full(1.0)), "input=a", "1 of the 2 channels of motion"),
        (lambda: write("a/color.02.exr", random(0)), "input=a/color.#.exr", "both frame 2"),
    ],
)
def test_a_fault_is_named_and_nothing_is_written(stillray, spoil, words, cause):
    write_sequence([1, 2])
    if spoil:
        spoil()
    code, _, err = stillray(f"denoise {words}")
    assert (code, Path("out").exists()) == (1, False)
    assert cause in err


def test_results_beside_the_input_are_not_read_again_or_lost(seen, stillray):
    write_sequence([1, 2])
    for _ in range(2):
        assert len(seen("input=a out=a")[0]) == 2
    assert "earlier result" in stillray("denoise input=a/denoised_0001.exr out=a")[2]
    assert Path("a/denoised_0001.exr").exists()


def test_alpha_is_kept_and_a_png_is_not_multiplied_by_it(seen):
    write("a.png", full(0.6, 0.6, 0.6, 0.4))
    seen("input=a.png")
    assert torch.equal(read_image("out/denoise/denoised.png"), read_image("a.png"))
    light = read_image("a.png")[0, 0, 0].item() * 0.4
    torch.testing.assert_close(read_image("out/denoise/denoised.exr"), full(*[light] * 3, 0.4))


def test_names_and_an_upscaling_denoiser_come_from_the_users_configs(stillray):
    write_layers("a.exr", {("light", "RGBA"): full(0.2, 0.2, 0.2, 0.5)})
    size = f"width: {2 * WIDTH}\nheight: {2 * HEIGHT}\nmode: performance"
    for name, text in {
        "passes/studio": "color: light",
        "denoiser/twice": f"_target_: stillray.denoise.TemporalResolve\n{size}",
    }.items():
        Path("mine", name).parent.mkdir(parents=True)
        Path("mine", f"{name}.yaml").write_text(text)
    code, _, err = stillray("denoise input=a.exr +passes=studio denoiser=twice --config-dir mine")
    assert code == 0, err
    image = read_image("out/denoise/denoised.exr")
    torch.testing.assert_close(image, full(0.2, 0.2, 0.2, 0.5).repeat(1, 2, 2))


def test_our_own_files_give_what_the_frame_does(stillray):
    stillray("render scene=cornell width=24 height=24 spp=1 buffers=all tracer.compile=false")
    code, out, _ = stillray("denoise input=out/render device=cpu")
    buffers = {name: read_image(f"out/render/{name}.exr")[None] for name in CHANNELS}
    assert (code, "Lacked" in out) == (0, False)
    same(Relax()(Frame(**buffers))[0], read_image("out/denoise/denoised.exr"), atol=1e-4, rtol=1e-3)


def test_mitsubas_aovs(stillray):
    mi = pytest.importorskip("mitsuba")
    mi.set_variant("scalar_rgb")

    def render(name, spp, pixel_filter):
        scene = mi.cornell_box()
        scene["sensor"]["film"] |= {"width": 64, "height": 64, "rfilter": {"type": pixel_filter}}
        aovs = "albedo:albedo,nn:sh_normal,dd.y:depth"
        scene["integrator"] = {"type": "aov", "aovs": aovs, "image": scene["integrator"]}
        loaded = mi.load_dict(scene)
        mi.render(loaded, spp=spp, seed=spp)
        loaded.sensors()[0].film().bitmap().write(name)
        return read_image(name)[None, :3]

    reference, noisy = render("clean.exr", 32, "box"), render("box.exr", 1, "box")
    _, out, err = stillray("denoise input=box.exr")
    assert re.search(r"normal +nn in box.exr\n +depth +dd.y in box.exr", out)
    assert "correlated" not in err
    image = read_image("out/denoise/denoised.exr")[None, :3]
    assert psnr(image, reference) > psnr(noisy, reference) + 4
    for pixel_filter in ("tent", "gaussian"):
        render("spread.exr", 1, pixel_filter)
        assert "correlated" in stillray("denoise input=spread.exr")[2]


def test_another_renderers_cornell_box(stillray, data):
    folder = data / "images" / "mc-cornell"
    code, _, err = stillray("denoise", f"input={folder / 'color_1spp.hdr'}")
    image, noisy, better = (
        read_image(file)[None]
        for file in ("out/denoise/denoised.exr", *(folder / f"color_{n}spp.hdr" for n in (1, 64)))
    )
    assert (code, "warning" in err) == (0, False)
    assert psnr(image, better) > psnr(noisy, better) + 12
    assert np.isclose(image.mean(), better.mean(), rtol=0.03)

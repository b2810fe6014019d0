"""Calibrated pictures, against the formats' own arithmetic."""

import json
import math
import shutil
from dataclasses import FrozenInstanceError

import numpy as np
import OpenImageIO as oiio
import pytest
import torch
from PIL import Image, ImageOps

from stillray import ArgumentError, FileError, StillrayWarning
from stillray.datasets import load_capture
from stillray.render import PathTracer, Scene
from stillray.render.io import write_exr
from stillray.render.io.limits import LIMITS
from support import quad

SIZE, FOCAL, CENTER = (24, 16), (30.0, 26.0), (13.0, 6.5)
LENS = dict(zip(["w", "h", "fl_x", "fl_y", "cx", "cy"], SIZE + FOCAL + CENTER))
# From the world to a camera with +Y down and +Z ahead: a turn of 0.9 about AXIS, then a shift.
AXIS, SHIFT = np.array([2, -1, 2]) / 3, np.array([0.3, -0.2, 4.0])
CROSS = np.cross(np.eye(3), AXIS)
TURN = np.eye(3) + math.sin(0.9) * CROSS + (1 - math.cos(0.9)) * CROSS @ CROSS
POSE = " ".join(map(str, [math.cos(0.45), *(math.sin(0.45) * AXIS), *SHIFT]))
TO_WORLD = np.linalg.inv(np.diag([1, -1, -1, 1]) @ np.r_[np.c_[TURN, SHIFT], [[0, 0, 0, 1]]])
PINHOLE = "PINHOLE 24 16 30 26 13 6.5"


def picture(path, pixels=None, size=SIZE, orientation=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    pixels = np.full((*size[::-1], 3), 188) if pixels is None else pixels
    image, exif = Image.fromarray(np.asarray(pixels, np.uint8)), Image.Exif()
    exif.update({0x0112: orientation} if orientation else {})
    image.save(path, exif=exif)


def transforms(folder, frames=({},), name="transforms.json", lens=LENS, **top):
    plain = {"file_path": "images/a.png", "transform_matrix": TO_WORLD.tolist()}
    content = lens | top | {"frames": [plain | frame for frame in frames]}
    (folder / name).write_text(json.dumps(content))
    return folder


def colmap(folder, camera=PINHOLE, images=f"5 {POSE} 7 a.png\n\n", under="sparse/0"):
    (folder / under).mkdir(parents=True, exist_ok=True)
    (folder / under / "cameras.txt").write_text(f"# Camera list\n7 {camera}\n")
    (folder / under / "images.txt").write_text(f"# Image list\n{images}", "utf-8")
    return folder


@pytest.fixture
def folder(tmp_path):
    picture(tmp_path / "images/a.png")
    return tmp_path


def only(path, **options):
    (view,) = load_capture(path, **options).views
    return view


def assert_projects(view, focal=FOCAL, center=CENTER, size=SIZE):
    """What the tracer sees through each pixel's centre lands there by the file's arithmetic."""
    height, width = view.image.shape[1:]
    slope = quad(TURN.T @ ([0, 0, 5] - SHIFT), TURN.T @ [20, 0, 3], TURN.T @ [0, 20, -2])
    tracer = PathTracer(0, compile=False)
    frame = tracer(Scene.build([slope]), view.camera, width=width, height=height, jitter=(0, 0))
    x, y, z = (frame.position[0].permute(1, 2, 0).numpy() @ TURN.T + SHIFT).transpose(2, 0, 1)
    rows, columns = np.mgrid[:height, :width] + 0.5
    assert (z > 0).all()
    np.testing.assert_allclose(focal[0] * x / z + center[0], columns * size[0] / width, atol=2e-3)
    np.testing.assert_allclose(focal[1] * y / z + center[1], rows * size[1] / height, atol=2e-3)


@pytest.mark.parametrize("write", [transforms, colmap])
@pytest.mark.parametrize(("width", "shape"), [(None, (16, 24)), (7, (5, 7)), (99, (16, 24))])
def test_points_land_on_their_pixels(folder, write, width, shape):
    view = only(write(folder), width=width)
    assert (view.image.shape, view.mask.shape) == ((3, *shape), (1, *shape))
    assert (view.clipped.shape, len(view.camera), view.held_out) == ((3, *shape), 1, False)
    torch.testing.assert_close(view.image, torch.full((3, *shape), 0.50289))
    assert_projects(view)
    with pytest.raises(FrozenInstanceError):
        view.name = "other"


@pytest.mark.parametrize(
    ("lens", "focal"),
    [
        ({"camera_angle_x": 2 * math.atan(12 / 40)}, (40, 40)),
        ({"camera_angle_x": 2 * math.atan(12 / 40), "camera_angle_y": math.pi / 2}, (40, 8)),
        ({"camera_angle_x": 1, "fl_x": 33, "k1": 0, "is_fisheye": False}, (33, 33)),
    ],
)
def test_what_a_lens_leaves_out_follows_from_the_picture(folder, lens, focal):
    assert_projects(only(transforms(folder, lens=lens)), focal, (12, 8))


def test_a_frame_s_own_lens_goes_first_and_sizes_may_differ(folder):
    picture(folder / "b.JPG", size=(10, 12))
    own = {"file_path": ".\\b", "w": 10.0, "h": 12, "camera_angle_x": math.pi / 2, "cx": 4}
    first, second = load_capture(transforms(folder, [{}, own])).views
    assert (first.name, second.name) == ("images/a.png", "b")
    assert_projects(first)
    assert_projects(second, (5, 5), (4, 6.5), (10, 12))


@pytest.mark.parametrize(
    ("camera", "focal"),
    [
        ("SIMPLE_PINHOLE 24 16 30 13 6.5", (30, 30)),
        ("RADIAL 24 16 30 13 6.5 0 -0", (30, 30)),
        ("OPENCV 24 16 30 26 13 6.5 0 0 0 0", FOCAL),
    ],
)
def test_colmap_s_models_without_distortion_are_pinholes(folder, camera, focal):
    unused = "\n8 OPENCV_FISHEYE 1 1 1 1 1 1 1 1 1 1"
    assert_projects(only(colmap(folder, camera + unused)), focal)


@pytest.mark.parametrize("under", ["", "sparse", "sparse/0"])
@pytest.mark.parametrize("beside", [False, True])
def test_a_model_is_found_from_its_folder_or_its_file(folder, under, beside):
    if beside:
        (folder / "images/a.png").rename(folder / "a.png")
        (folder / "images").rmdir()
    colmap(folder, under=under)
    for path in folder, folder / under, str(folder / under / "cameras.txt"):
        assert only(path).name == "a.png"


def test_pictures_beside_a_model_go_before_a_farther_images_folder(folder):
    picture(folder / "inner/a.png", size=(12, 8))
    assert only(colmap(folder / "inner")).image.shape == (3, 8, 12)
    with pytest.raises(FileError, match=r"no images/ folder, and no 'a\.png'"):
        only(colmap(folder / "too/far/down"))


def test_colmap_s_point_lines_may_be_full_empty_or_gone(folder):
    names = ["b  c.png", "2024 01 02.png", "sub/é.png", "a.png"]
    for name in names:
        picture(folder / "images" / name)
    after = ["\r\n1.5 2e1 -1 3 4 5 6 7 8 9 10 11\r\n", "\r\n\r\n", "\r\n", ""]
    images = "".join(f"{i} {POSE} 7 {names[i]}{after[i]}" for i in range(4))
    assert [view.name for view in load_capture(colmap(folder, images=images)).views] == sorted(
        names
    )


def test_the_splits_say_what_is_held_out(folder):
    for name in "bc":
        picture(folder / f"images/{name}.png")
    frames = [{"file_path": f"./images/{name}.png"} for name in "abc"]

    def held_out(path):
        return [view.held_out for view in load_capture(path).views]

    assert held_out(transforms(folder, frames, val_filenames=["images/b.png"])) == [0, 1, 0]
    assert held_out(transforms(folder, frames, train_filenames=["images/c.png"])) == [1, 1, 0]
    transforms(folder, frames[:1], "transforms_train.json")
    transforms(folder, frames[:2], "transforms_val.json")
    transforms(folder, frames[1:], "transforms_test.json")
    assert held_out(folder) == [0, 1, 1]
    assert held_out(folder / "transforms_test.json") == [1, 1]


def test_shrinking_averages_light_by_area_and_spreads_masks_and_clipping(folder):
    pixels = np.random.default_rng(0).integers(0, 255, (16, 24, 4)) | [0, 0, 0, 255]
    pixels[3, 3, 1], pixels[9, 10, 3] = 255, 200
    picture(folder / "images/a.png", pixels)
    whole, small = only(transforms(folder)), only(folder, width=7)
    fine = whole.image.repeat_interleave(5, 1).repeat_interleave(7, 2)
    torch.testing.assert_close(small.image, fine.view(3, 5, 16, 7, 24).mean(dim=(2, 4)))
    assert whole.clipped.nonzero().tolist() == [[1, 3, 3]]
    assert (~whole.mask[0]).nonzero().tolist() == [[9, 10]]
    assert small.clipped.nonzero().tolist() == [[1, 0, 0], [1, 0, 1], [1, 1, 0], [1, 1, 1]]
    assert (~small.mask[0]).nonzero().tolist() == [[2, 2], [2, 3], [3, 2], [3, 3]]
    assert (~only(folder, width=12).mask[0]).nonzero().tolist() == [[4, 5]]


@pytest.mark.parametrize(("white", "scale"), [(255, 1), (1, 2)])
@pytest.mark.parametrize("name", ["a.png.png", "a.png"])
def test_black_in_a_mask_is_left_out(folder, white, scale, name):
    mask = np.full((16 * scale, 24 * scale), white)
    mask[2 * scale, 5 * scale] = 0
    picture(folder / "masks" / name, mask)
    assert (~only(colmap(folder)).mask[0]).nonzero().tolist() == [[2, 5]]
    view = only(transforms(folder, [{"mask_path": f"masks/{name}"}]))
    assert (~view.mask[0]).nonzero().tolist() == [[2, 5]]


def test_odd_masks_are_named(folder):
    (folder / "masks").mkdir()
    with pytest.warns(StillrayWarning, match=r"'a\.png', have no mask"):
        assert only(colmap(folder)).mask.all()
    picture(folder / "masks/a.png", np.zeros((16, 24)))
    with pytest.warns(StillrayWarning, match="masked out all over"):
        only(folder)
    picture(folder / "masks/a.png", size=(16, 16))
    with pytest.raises(FileError, match=r"a\.png: the mask is 16x16, but its picture is 24x16"):
        only(folder)
    picture(folder / "b.png")
    with pytest.raises(FileError, match=r"the mask 'masks/b\.png' is not in"):
        only(transforms(folder, [{"file_path": "b.png", "mask_path": "masks/b.png"}]))


def test_16_bits_are_decoded_and_clip_only_at_their_top(folder):
    pixels = np.tile(np.array([65535, 65534, 188 * 257], np.uint16), (16, 24, 1))
    assert oiio.ImageBuf(pixels).write(str(folder / "images/a.png"))
    view = only(transforms(folder))
    assert view.image[:, 0, 0].tolist() == pytest.approx([1, 0.999965, 0.502886], abs=2e-6)
    assert view.clipped[:, 0, 0].tolist() == [True, False, False]


def test_floats_are_linear_and_never_clipped_and_a_nan_is_masked(folder):
    image = torch.tensor([0.25, 1, 9]).view(3, 1, 1).repeat(1, 16, 24)
    image[1, 0, 0] = math.nan
    write_exr(folder / "b.exr", image)
    with pytest.warns(StillrayWarning, match=r"b\.exr: pixels that hold a NaN"):
        view = only(transforms(folder, [{"file_path": "b"}]), width=12)
    assert view.image[:, 1, 1].tolist() == [0.25, 1, 9]
    assert view.image.isfinite().all()
    assert not view.clipped.any()
    assert (~view.mask[0]).nonzero().tolist() == [[0, 0]]


@pytest.mark.parametrize("write", [transforms, colmap])
def test_a_smaller_copy_stands_in_with_the_camera_scaled(folder, write):
    shutil.rmtree(folder / "images")
    picture(folder / "images_4/a.png", size=(6, 4))
    picture(folder / "images_2/a.png", size=(11, 7))
    view = only(write(folder))
    assert view.image.shape == (3, 7, 11)
    assert_projects(view)


@pytest.mark.parametrize("lens", [{"fl_x": 30}, {"camera_angle_x": 1, "cx": 12, "cy": 8}])
def test_a_smaller_copy_needs_the_calibrated_size(tmp_path, lens):
    picture(tmp_path / "images_2/a.png", size=(12, 8))
    with pytest.raises(FileError, match="state that size as w and h"):
        only(transforms(tmp_path, lens=lens))


@pytest.mark.parametrize("orientation", [5, 6, 7, 8])
@pytest.mark.parametrize("suffix", ["jpg", "png"])
def test_exif_turns_a_picture_only_if_it_was_calibrated_so(folder, orientation, suffix):
    rng, file = np.random.default_rng(0), folder / f"b.{suffix}"
    picture(file, rng.integers(0, 2, (24, 16)) * 255, orientation=orientation)
    shutil.copy(file, folder / f"mask.{suffix}")
    frames = [{"file_path": file.name, "mask_path": "mask"}]
    with Image.open(file) as image:
        stored, shown = np.asarray(image) > 127, np.asarray(ImageOps.exif_transpose(image)) > 127
    for expected, size in (shown, {}), (stored, {"w": 16, "h": 24}):
        view = only(transforms(folder, frames, **size))
        assert ((view.image[0] > 0.2).numpy() == expected).all()
        assert (view.mask[0].numpy() == expected).all()
    with pytest.warns(StillrayWarning, match="EXIF orientation is not applied"):
        assert only(transforms(folder, frames, lens={"fl_x": 9})).image.shape == (3, 24, 16)


def test_a_rounded_or_uniformly_scaled_matrix_is_made_rigid(folder):
    assert_projects(only(transforms(folder, [matrix(TO_WORLD[:3] * [3, 3, 3, 1])])))
    axes = only(transforms(folder, [matrix(TO_WORLD.round(3))])).camera.to_world[0, :3, :3]
    torch.testing.assert_close(axes @ axes.T, torch.eye(3))


def matrix(values):
    return {"transform_matrix": values.tolist()}


@pytest.mark.parametrize(
    ("frame", "words"),
    [
        ({"k1": 0.01, "p2": -1e-9}, "k1 = 0.01, p2 = -1e-09.*image_undistorter"),
        ({"distortion_params": [0, 0.2, 0, 0, 0, 0]}, r"distortion_params\[1\] = 0.2"),
        ({"camera_model": "OPENCV_FISHEYE"}, "OPENCV_FISHEYE.*undistort"),
        ({"camera_model": "EQUIRECTANGULAR"}, "EQUIRECTANGULAR"),
        ({"is_fisheye": True}, "is_fisheye"),
        ({"camera_angle_x": 40}, "camera_angle_x must be between 0 and π"),
        ({"fl_x": -3}, "fl_x must be above 0"),
        ({"cx": "13"}, "cx must be a finite number"),
        ({"w": 0}, "w and h must be above 0"),
        ({"file_path": "images/gone"}, "'images/gone' is not in"),
        ({"file_path": None}, "file_path is missing"),
        ({"mask_path": "gone.png"}, "'gone.png' is not in"),
        ({"transform_matrix": [1] * 16}, "3 or 4 rows"),
        (matrix(TO_WORLD * math.nan), "4 finite numbers"),
        (matrix(TO_WORLD.T), "transposed"),
        (matrix(TO_WORLD * [1, 1.1, 1, 1]), "not rigid"),
        (matrix(TO_WORLD * [0, 0, 0, 1]), "not rigid"),
        (matrix(TO_WORLD * [1, -1, 1, 1]), "mirrored"),
    ],
)
def test_a_bad_frame_is_named(folder, frame, words):
    with pytest.raises(FileError, match=rf"transforms\.json: frames\[0\].*{words}"):
        load_capture(transforms(folder, [frame]))


@pytest.mark.parametrize(
    ("parts", "words"),
    [
        ({"camera": "SIMPLE_RADIAL 24 16 30 12 8 0.02"}, "line 2: .*k = 0.02.*image_undistorter"),
        ({"camera": "OPENCV_FISHEYE 24 16 9 9 12 8 0 0 0 0"}, "OPENCV_FISHEYE.*undistort"),
        ({"camera": "PINHOLE 24 16 30 12 8"}, "followed by WIDTH HEIGHT fx fy cx cy"),
        ({"camera": "PINHOLE 24 16 30,5 30 12 8"}, "fx must be a number"),
        ({"camera": "PINHOLE 24 16 0 30 12 8"}, "must be above 0"),
        ({"camera": ""}, "must hold CAMERA_ID MODEL"),
        ({"camera": "PINHOLE 16 24 30 30 8 12"}, "it is 24x16, but was calibrated at 16x24"),
        ({"images": f"1 {POSE} 8 a.png"}, "camera 8, which is not in cameras.txt"),
        ({"images": f"1 {POSE} 7"}, "line 2: it must hold IMAGE_ID"),
        ({"images": f"1 {POSE} 7 gone.png"}, "gone.png' is not in"),
        ({"images": "1 0 0 0 0 0 0 0 7 a.png"}, "quaternion of length 1"),
        ({"images": f"1 {POSE} 7 a.png\n\n" * 2}, r"a\.png 2 times"),
        ({"images": ""}, "lists no pictures"),
    ],
)
def test_a_bad_model_is_named(folder, parts, words):
    with pytest.raises(FileError, match=words):
        load_capture(colmap(folder, **parts))


def test_what_is_no_capture_is_named(folder):
    with pytest.raises(FileError, match=r"holds no transforms\.json"):
        load_capture(folder)
    with pytest.raises(FileError, match="no such file"):
        load_capture(folder / "gone")
    with pytest.raises(FileError, match="a capture is a folder"):
        load_capture(folder / "images/a.png")
    (folder / "cameras.bin").write_bytes(b"\1")
    with pytest.raises(FileError, match=r"colmap model_converter .* --output_type TXT"):
        load_capture(folder)
    with pytest.raises(FileError, match="has any of fl_x"):
        load_capture(transforms(folder, lens={}))
    with pytest.raises(ArgumentError, match="width"):
        load_capture(transforms(folder), width=0)
    (folder / "images/a.png").write_text("no picture")
    with pytest.raises(FileError, match=r"a\.png: the image cannot be decoded"):
        load_capture(folder)


@pytest.mark.parametrize(
    ("write", "limit"),
    [
        (transforms, "views"),
        (colmap, "views"),
        (colmap, "pixels in a capture"),
        (transforms, "bytes in a transforms file"),
        (colmap, "bytes in a COLMAP file"),
    ],
)
def test_limits_are_checked_before_any_picture_is_decoded(folder, write, limit, monkeypatch):
    monkeypatch.setitem(LIMITS, limit, 0)
    monkeypatch.delattr("stillray.datasets.captures.pictures.read_levels")
    with pytest.raises(FileError, match=f"{limit}; the limit is 0"):
        load_capture(write(folder))

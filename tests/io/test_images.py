import io
import struct
import zlib

import numpy as np
import OpenImageIO as oiio
import pytest
import torch
from PIL import Image

from stillray import ArgumentError, FileError
from stillray.render.io.atomic import atomic_path
from stillray.render.io.images import encode_png, read_image, read_stored, write_exr, write_png


def png_by_hand(width, height, depth, color_type, rows):
    def chunk(kind, body):
        return struct.pack(">I", len(body)) + kind + body + zlib.crc32(kind + body).to_bytes(4)

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, depth, color_type, 0, 0, 0))
    pixels = chunk(b"IDAT", zlib.compress(b"".join(b"\0" + row for row in rows)))
    return b"\x89PNG\r\n\x1a\n" + header + pixels + chunk(b"IEND", b"")


def exr_by_hand(path, pixels, names, **window):
    spec = oiio.ImageSpec(pixels.shape[1], pixels.shape[0], len(names), "float")
    spec.channelnames = names
    for key, value in window.items():
        setattr(spec, key, value)
    file = oiio.ImageOutput.create("openexr")
    assert file.open(str(path), spec)
    assert file.write_image(pixels.astype(np.float32))
    file.close()
    return path


@pytest.mark.parametrize("channels", [1, 2, 3, 4, 12])
def test_exr_keeps_every_bit(tmp_path, channels):
    image = torch.randn(channels, 7, 5, generator=torch.Generator().manual_seed(0)).mT * 1e20
    path = tmp_path / "new folder" / "a, b=é?.exr"
    write_exr(path, image.requires_grad_())
    assert torch.equal(read_image(path), image)
    assert list(path.parent.iterdir()) == [path]


def test_ids_survive_or_are_refused(tmp_path):
    ids = torch.tensor([[[-1, 0, 2049, 2**24 - 1]]], dtype=torch.int32)
    write_exr(tmp_path / "ids.exr", ids)
    assert torch.equal(read_image(tmp_path / "ids.exr").int(), ids)
    with pytest.raises(ArgumentError, match="integers past"):
        write_exr(tmp_path / "ids.exr", ids + 2)


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (("B", "G", "R"), [2, 1, 0]),
        (("A", "B", "G", "R", "Z"), [3, 2, 1, 0]),
        (("Z", "Y", "X"), [2, 1, 0]),
        (("A", "Y"), [1, 0]),
        (("Z", "view.B", "view.G", "view.R"), [3, 2, 1]),
        (("albedo.R", "albedo.G", "albedo.B", "R", "G", "B"), [3, 4, 5]),
        (("Z",), [0]),
    ],
)
def test_exr_channels_are_found_by_name(tmp_path, names, expected):
    path = exr_by_hand(tmp_path / "a.exr", np.arange(len(names)).reshape(1, 1, -1), names)
    assert read_image(path).flatten().tolist() == expected


@pytest.mark.parametrize(
    ("x", "y", "expected"),
    [
        (1, 0, [[0, 1, 2], [0, 3, 4]]),
        (-1, -1, [[4, 0, 0], [0, 0, 0]]),
        (2, 1, [[0, 0, 0], [0, 0, 1]]),
        (9, -9, [[0, 0, 0], [0, 0, 0]]),
    ],
)
def test_exr_shows_its_display_window(tmp_path, x, y, expected):
    pixels = np.array([[[1], [2]], [[3], [4]]])
    path = exr_by_hand(tmp_path / "a.exr", pixels, ("Y",), x=x, y=y, full_width=3, full_height=2)
    assert read_image(path)[0].tolist() == expected


def test_radiance_file(tmp_path):
    path = tmp_path / "a.HDR"
    path.write_bytes(b"#?RADIANCE\nFORMAT=32-bit_rle_rgbe\n\n-Y 1 +X 1\n\x80\x40\x20\x83")
    assert read_image(path).flatten().tolist() == pytest.approx([4, 2, 1], abs=0.02)


@pytest.mark.parametrize(
    ("mode", "color", "suffix", "expected"),
    [
        ("1", 1, "png", [1]),
        ("L", 188, "png", [0.503]),
        ("LA", (188, 188), "png", [0.503, 0.737]),
        ("RGB", (188, 0, 255), "png", [0.503, 0, 1]),
        ("RGBA", (188, 0, 255, 0), "png", [0.503, 0, 1, 0]),
        ("RGBA", (188, 0, 255, 51), "tif", [0.503, 0, 1, 0.2]),
        ("RGB", (188, 0, 255), "tga", [0.503, 0, 1]),
        ("I;16", 188 * 257, "png", [0.503]),
        ("CMYK", (0, 255, 255, 0), "jpg", [1, 0, 0]),
    ],
)
def test_pixel_layouts(tmp_path, mode, color, suffix, expected):
    Image.new(mode, (3, 5), color).save(tmp_path / f"a.{suffix}")
    image = read_image(tmp_path / f"a.{suffix}")
    assert (image.shape[1:], image.dtype) == ((5, 3), torch.float32)
    assert image[:, 4, 2].tolist() == pytest.approx(expected, abs=1e-3)


def test_palette_with_transparency(tmp_path):
    image = Image.frombytes("P", (2, 1), b"\0\1")
    image.putpalette([255, 0, 0, 0, 188, 0])
    image.save(tmp_path / "a.png", transparency=1)
    texels = read_image(tmp_path / "a.png", srgb=False)[:, 0].T * 255
    assert texels.round().tolist() == [[255, 0, 0, 255], [0, 188, 0, 0]]


def test_16_bit_colour_keeps_its_low_byte_and_straight_alpha():
    values = (1, 258, 65535, 1000)
    image = read_stored(png_by_hand(1, 1, 16, 6, [struct.pack(">4H", *values)]), srgb=False)
    assert (image.flatten() * 65535).tolist() == pytest.approx(values)


@pytest.mark.parametrize(("channels", "mode"), [(1, "L"), (2, "LA"), (3, "RGB"), (4, "RGBA")])
def test_png_rounds_and_clamps(tmp_path, channels, mode):
    image = torch.tensor([-1, 0.5, 2, torch.nan]).expand(channels, 1, 4)
    write_png(tmp_path / "a.png", image)
    written = Image.open(io.BytesIO((tmp_path / "a.png").read_bytes()))
    assert (written.mode, written.getchannel(0).tobytes()) == (mode, bytes([0, 128, 255, 0]))


def test_bad_images_name_the_file(tmp_path):
    noise = torch.rand(3, 64, 64, generator=torch.Generator().manual_seed(0))
    write_exr(tmp_path / "whole.exr", noise)
    exr = (tmp_path / "whole.exr").read_bytes()
    cases = {
        "empty.png": (b"", "empty"),
        "text.png": (b"no picture at all", "no PNG"),
        "cut.png": (encode_png(noise)[:2000], "cannot be decoded"),
        "cut.exr": (exr[:2000], "cannot be decoded"),
        "header.exr": (exr[:20], "cannot be decoded"),
        "name.exr": (exr.replace(b"chlist", b"\xe9hlist", 1), "UTF-8"),
        "cut.hdr": (b"#?RADIANCE\nFORMAT=32-bit_rle_rgbe\n\n-Y 9 +X 9\n", "cannot be decoded"),
        "wide.png": (png_by_hand(40_000, 1, 8, 0, []), "40,000 pixels a side"),
        "large.png": (png_by_hand(30_000, 30_000, 8, 0, []), "limit"),
    }
    for name, (content, cause) in cases.items():
        (tmp_path / name).write_bytes(content)
        with pytest.raises(FileError, match=f"{name}.*{cause}"):
            read_image(tmp_path / name)
    with pytest.raises(FileError, match=r"absent\.exr.*no such file"):
        read_image(tmp_path / "absent.exr")


def test_a_failed_write_leaves_the_old_file(tmp_path):
    def fill_the_disk():
        with atomic_path(path) as temporary:
            temporary.write_text("half")
            raise OSError(28, "No space left")

    path = tmp_path / "a.txt"
    path.write_text("old")
    with pytest.raises(FileError, match=r"a\.txt.*No space left"):
        fill_the_disk()
    assert [(p.name, p.read_text()) for p in tmp_path.iterdir()] == [("a.txt", "old")]
    with pytest.raises(FileError, match="cannot be written"):
        write_exr(path / "under a file.exr", torch.ones(1, 1, 1))


def test_sample_exrs(data):
    folder = data / "images" / "exr"
    plain, padded = read_image(folder / "t01.exr"), read_image(folder / "t07.exr")
    assert padded.shape == (3, 371, 481)
    assert torch.equal(padded[:, 40:340, 40:440], plain)
    assert not read_image(folder / "t09.exr").any()
    assert read_image(folder / "GrayRampsHorizontal.exr").shape == (1, 800, 800)
    assert read_image(folder / "multipart.0001.exr").shape == (4, 1556, 2048)

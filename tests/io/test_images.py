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
from stillray.render.io.contents import Contents
from stillray.render.io.images import encode_png, read_image, read_stored, write_exr, write_png
from stillray.render.io.limits import LIMITS


def png_by_hand(width, height, depth, color_type, rows, **more):
    def chunk(kind, body):
        return struct.pack(">I", len(body)) + kind + body + zlib.crc32(kind + body).to_bytes(4)

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, depth, color_type, 0, 0, 0))
    header += b"".join(chunk(kind.encode(), body) for kind, body in more.items())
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
        ("RGBA", (188, 188, 188, 51), "webp", [0.503, 0.503, 0.503, 0.2]),
        ("I;16", 188 * 257, "png", [0.503]),
        ("CMYK", (0, 255, 255, 0), "jpg", [1, 0, 0]),
    ],
)
def test_pixel_layouts(tmp_path, mode, color, suffix, expected):
    Image.new(mode, (3, 5), color).save(tmp_path / f"a.{suffix}", lossless=True)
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


@pytest.mark.parametrize("suffix", ["png", "jpg", "tga"])
def test_the_limit_is_ours_and_not_pillows(tmp_path, monkeypatch, suffix):
    Image.new("RGB", (8, 8)).save(path := tmp_path / f"a.{suffix}")
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 1)
    assert read_image(path).shape == (3, 8, 8)
    monkeypatch.setitem(LIMITS, "pixels", 63)
    with pytest.raises(FileError, match="64 pixels; the limit is 63"):
        read_image(path)


def test_channels_count_towards_an_images_size(tmp_path, monkeypatch):
    write_exr(tmp_path / "a.exr", torch.zeros(9, 2, 2))
    monkeypatch.setitem(LIMITS, "values in an image", 35)
    with pytest.raises(FileError, match="36 values in an image"):
        read_image(tmp_path / "a.exr")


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


def dds_by_hand(width, height, code, levels, caps=0):
    """A block-compressed DDS. `levels` holds each mip's blocks."""
    sizes = struct.pack("<7I44x", 124, 0xA1007, height, width, len(levels[0]), 0, len(levels))
    pixel_format = struct.pack("<2I4s20x", 32, 4, code)
    return b"DDS " + sizes + pixel_format + struct.pack("<2I12x", 0x401008, caps) + b"".join(levels)


def bc3_block(color, alpha):
    """4x4 texels of one 5:6:5 colour."""
    return struct.pack("<2B6x2H4x", alpha, alpha, color, color)


def coloured_mips(alphas):
    """A 4x4 DDS whose levels are red, green and blue."""
    return dds_by_hand(4, 4, b"DXT5", list(map(bc3_block, [0xF800, 0x07E0, 0x001F], alphas)))


def first_texels(texture):
    return [level[:, 0, 0].tolist() for level in (texture.texels, *texture.mips)]


def test_stored_mips_outlive_an_idle_alpha():
    contents = Contents()
    name = contents.add_texture(coloured_mips([255] * 3), "wall", srgb=True)
    texture = contents.textures[name]
    assert first_texels(texture) == [[255, 0, 0], [0, 255, 0], [0, 0, 255]]
    assert [level.shape[1:] for level in texture.mips] == [(2, 2), (1, 1)]
    assert texture.srgb
    assert contents.add_mask(name) is None


def test_a_mask_has_the_stored_mips_too():
    contents = Contents()
    name = contents.add_mask(contents.add_texture(coloured_mips([10, 20, 30]), "leaf", srgb=True))
    assert first_texels(contents.textures[name]) == [[10], [20], [30]]
    assert not contents.textures[name].srgb


def test_a_two_channel_normal_map_gets_its_z():
    block = struct.pack("<2B6x2B6x", 204, 204, 128, 128)  # x = 0.6, y = 0
    texture = read_stored(dds_by_hand(4, 4, b"ATI2", [block]), srgb=False)
    assert (texture.decode()[:, 0, 0] * 2 - 1).tolist() == pytest.approx([0.6, 0, 0.8], abs=0.01)


def tiled_exr(path, sizes, rounding=0):
    """A mip-mapped EXR in which level l is RGB l + 1, and opaque."""
    file = oiio.ImageOutput.create("openexr")
    for level, size in enumerate(sizes):
        spec = oiio.ImageSpec(size, size, 4, "half")
        spec.tile_width = spec.tile_height = 4
        spec.attribute("textureformat", "Plain Texture")
        spec.attribute("openexr:roundingmode", rounding)
        assert file.open(str(path), spec, "AppendMIPLevel" if level else "Create")
        assert file.write_image(np.full((size, size, 4), [level + 1] * 3 + [1], np.float32))
    file.close()
    return path


def test_a_tiled_exr_brings_its_mips_unless_they_round_up(tmp_path):
    contents = Contents()
    contents.add_texture(tiled_exr(tmp_path / "down.exr", [5, 2, 1]), "down", srgb=True)
    assert first_texels(contents.textures["down"]) == [[1] * 3, [2] * 3, [3] * 3]
    contents.add_texture(tiled_exr(tmp_path / "up.exr", [5, 3, 2, 1], rounding=1), "up", srgb=True)
    assert torch.equal(contents.textures["up"], torch.ones(3, 5, 5))


def test_bad_textures_name_the_file(obj_quad, tmp_path):
    block = bc3_block(0, 0)
    tga = struct.pack("<2xB9x2H2B", 2, 40_000, 1, 24, 0)
    write_exr(tmp_path / "nan.exr", torch.full((3, 1, 1), torch.nan))
    cases = {
        "cut.dds": (coloured_mips([0] * 3)[:-8], "cannot be decoded"),
        "wide.dds": (dds_by_hand(32_772, 4, b"DXT5", [block]), "32,?772"),
        "large.dds": (dds_by_hand(30_000, 30_000, b"DXT5", [block]), "900,000,000 pixels|corrupt"),
        "cube.dds": (dds_by_hand(4, 4, b"DXT5", [block], caps=0xFE00) + block * 5, "cube maps"),
        "wide.tga": (tga, "40,000 pixels a side"),
        "wide.hdr": (b"#?RADIANCE\nFORMAT=32-bit_rle_rgbe\n\n-Y 1 +X 40000\n", "40,?000"),
        "nan.exr": ((tmp_path / "nan.exr").read_bytes(), "NaN"),
    }
    for name, (content, cause) in cases.items():
        (tmp_path / name).write_bytes(content)
        with pytest.raises(FileError, match=f"{name}.*({cause})"):
            obj_quad(f"map_Kd {name}")


@pytest.mark.parametrize("kind", ["png", "jpg", "webp", "tga", "tif", "hdr", "exr", "dds"])
def test_damaged_images(fuzz, tmp_path, kind):
    path = tmp_path / f"a.{kind}"
    noise = np.random.default_rng(0).integers(0, 256, (9, 9, 3), np.uint8)
    if kind == "dds":
        path.write_bytes(coloured_mips([0, 9, 255]))
    elif kind == "exr":
        tiled_exr(path, [5, 2, 1])
    elif kind == "hdr":
        oiio.ImageBuf(noise).write(str(path))
    else:
        Image.fromarray(noise).save(path)
    fuzz(path, lambda path: Contents().add_texture(path, "a", srgb=True))


def test_sample_mips(data):
    levels = read_stored(data / "images" / "dds" / "dds_bc1_mips.dds", srgb=True)
    assert [mip.shape[1:] for mip in levels.mips] == [(4, 8), (2, 4), (1, 2), (1, 1)]
    decoded_by_pillow = np.asarray(Image.open(data / "images" / "dds" / "dds_bc1_mips.dds"))
    assert np.abs(levels.texels.permute(1, 2, 0).int().numpy() - decoded_by_pillow).max() <= 1
    assert len(read_stored(data / "images" / "exr" / "ColorCodedLevels.exr", srgb=True).mips) == 9


def bytes_of(tmp_path, content):
    (tmp_path / "image").write_bytes(content)
    return (read_image(tmp_path / "image", srgb=False) * 255).round().int().tolist()


@pytest.mark.parametrize(
    ("depth", "row", "greys"), [(2, b"\x60", [85, 170]), (4, b"\x18", [17, 136])]
)
def test_a_grey_png_of_few_bits_keeps_its_transparent_shade(tmp_path, depth, row, greys):
    content = png_by_hand(2, 1, depth, 0, [row], tRNS=b"\0\1")
    assert bytes_of(tmp_path, content) == [[greys], [[0, 255]]]


def test_a_png_with_megabytes_of_metadata(tmp_path):
    text = b"Raw profile type xmp\0\0" + zlib.compress(b"a" * 3_000_000)
    assert bytes_of(tmp_path, png_by_hand(1, 1, 8, 0, [b"\x80"], zTXt=text)) == [[[128]]]


def tga_by_hand(kind, depth, alpha_bits, data):
    """Two rows of two pixels, the bottom one first."""
    return struct.pack("<BBB9xHHBB", 8, 0, kind, 2, 2, depth, alpha_bits) + b"its name" + data


RED = [[[255] * 2] * 2, [[0] * 2] * 2, [[0] * 2] * 2]


@pytest.mark.parametrize(
    ("depth", "alpha_bits", "data", "alpha"),
    [
        (32, 0, b"\0\0\xff\0" * 4, []),
        (32, 0, b"\0\0\xff\x40" * 4, [[[64, 64], [64, 64]]]),
        (32, 8, b"\0\0\xff\0" * 4, [[[0, 0], [0, 0]]]),
        (16, 0, b"\0\x7c" * 4, []),
        (16, 1, b"\0\x7c" + b"\0\xfc" * 3, [[[255, 255], [0, 255]]]),
    ],
)
def test_a_tgas_alpha(tmp_path, depth, alpha_bits, data, alpha):
    assert bytes_of(tmp_path, tga_by_hand(2, depth, alpha_bits, data)) == RED + alpha


def test_a_tgas_run_may_cross_rows(tmp_path):
    content = tga_by_hand(11, 8, 0, b"\x82\x07\x00\x09")
    assert bytes_of(tmp_path, content) == [[[7, 9], [7, 7]]]
    with pytest.raises(FileError, match="cannot be decoded"):
        bytes_of(tmp_path, content[:-1])


@pytest.mark.parametrize(
    ("order", "expected"),
    [
        (b"-Y 2 +X 2", [[1, 2], [4, 8]]),
        (b"-Y 2 -X 2", [[2, 1], [8, 4]]),
        (b"+Y 2 +X 2", [[4, 8], [1, 2]]),
        (b"+Y 2 -X 2", [[8, 4], [2, 1]]),
        (b"+X 2 -Y 2", None),
    ],
)
def test_a_radiance_file_says_which_corner_is_first(tmp_path, order, expected):
    pixels = b"".join(bytes([128, 128, 128, 129 + power]) for power in range(4))
    path = tmp_path / "a.hdr"
    path.write_bytes(b"#?RADIANCE\nFORMAT=32-bit_rle_rgbe\n\n" + order + b"\n" + pixels)
    if expected is None:
        with pytest.raises(FileError, match="column by column"):
            read_image(path)
    else:
        assert read_image(path)[0].round().tolist() == expected

"""Picture files give all their frames, in order, with the values that they hold."""

import struct
from pathlib import Path

import av
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps

from dyninf.video.needs import ReadError
from dyninf.video.order import in_order
from dyninf.video.pages import read_picture
from dyninf.video.reading import Clip

PAGES = np.random.default_rng(0).integers(256, size=(5, 6, 8, 3), dtype=np.uint8)
DEEP = np.random.default_rng(0).integers(4096, size=(5, 6, 8, 4), dtype=np.uint16)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def save(name, pages=PAGES, **options):
    first, *rest = map(Image.fromarray, pages)
    first.save(name, save_all=True, append_images=rest, lossless=True, duration=100, **options)


def frames(name):
    return np.array(list(Clip(Path(name))))


@pytest.mark.parametrize(("name", "rate"), [("a.tif", 25), ("a.png", 10), ("a.apng", 10), ("a.webp", 10)])
def test_every_page_is_a_frame(name, rate):
    save(name)
    clip = Clip(Path(name))
    assert np.array_equal(list(clip), PAGES)
    assert (clip.name(4), clip.display.rate) == ("000004", rate)


@pytest.mark.parametrize("name", ["a.tif", "a.png", "a.webp", "a.gif"])
def test_pages_are_refused_where_one_picture_is_needed(name):
    save(name)
    with pytest.raises(ReadError, match=f"{name} has 5 pages"):
        read_picture(Path(name))


def test_a_tiff_under_another_suffix():
    save("a.btf", format="TIFF")
    assert np.array_equal(frames("a.btf"), PAGES)


def test_pages_in_a_folder():
    save("a.tif", PAGES[:2])
    save("b.png", PAGES[2:3])
    save("c.webp", PAGES[3:])
    assert np.array_equal(frames("."), PAGES)
    assert Clip(Path()).names == ["a_000000", "a_000001", "b", "c_000000", "c_000001"]


def test_previews_are_not_frames():
    save("a.png", default_image=True)
    assert np.array_equal(frames("a.png"), PAGES[1:])
    save("a.jpg", format="MPO")
    assert len(frames("a.jpg")) == 1
    with tifffile.TiffWriter("a.tif") as file:
        for page in PAGES:
            file.write(page[::2, ::2], subfiletype=1)
            file.write(page)
    assert np.array_equal(frames("a.tif"), PAGES)


@pytest.mark.parametrize("name", ["a.tif", "a.png", "a.webp"])
def test_a_cut_never_loses_pages_unnoticed(name):
    save(name)
    whole, refused = Path(name).read_bytes(), 0
    for size in range(1, len(whole), 13):
        Path(name).write_bytes(whole[:size])
        try:
            assert np.array_equal(frames(name), PAGES)
        except ReadError:
            refused += 1
    assert refused > 50


@pytest.mark.parametrize(
    ("pixels", "options", "cause"),
    [
        (DEEP[..., 0], {"imagej": True, "truncate": True}, "stack in one page"),
        (DEEP[..., 0], {"truncate": True}, "stack in one page"),
        (DEEP[..., 0], {"volumetric": True}, "stack in one page"),
        (DEEP[:3, ..., 0], {"photometric": "rgb", "planarconfig": "separate"}, "separate planes"),
        (np.zeros((6, 8)), {}, "64 bits"),
        (PAGES[0], {"subfiletype": 1}, "only a preview"),
    ],
)
def test_tiffs_that_would_be_misread_are_refused(pixels, options, cause):
    tifffile.imwrite("a.tif", pixels, **options)
    with pytest.raises(ReadError, match=cause):
        frames("a.tif")


@pytest.mark.parametrize("compression", [None, "zlib"])
@pytest.mark.parametrize("kind", ["<i1", "<i2", ">i2", "<u2", ">u2", "<i4", ">i4", "<u4", "<f4", ">f4"])
def test_a_tiff_keeps_its_values(kind, compression):
    limits = np.iinfo("i2" if "f" in kind else kind)
    values = np.array([[limits.min, 1], [limits.max - 1, limits.max]], kind)
    tifffile.imwrite("a.tif", values, byteorder=kind[0], compression=compression)
    clip = Clip(Path("a.tif"))
    assert clip.first.tolist() == values.tolist()
    assert clip.shown(clip.first)[:, :, 0].diagonal().tolist() == [0, 255]


def test_white_is_zero_at_sixteen_bits_too():
    tifffile.imwrite("a.tif", DEEP[0, ..., 0], photometric="miniswhite")
    assert np.array_equal(frames("a.tif")[0], 65535 - DEEP[0, ..., 0])


@pytest.mark.parametrize("options", [{}, {"byteorder": ">"}, {"compression": "zlib"}, {"tile": (16, 16)}])
def test_sixteen_bit_colour_in_a_tiff(options):
    tifffile.imwrite("a.tif", DEEP[..., :3], photometric="rgb", **options)
    assert np.array_equal(frames("a.tif"), DEEP[..., :3])


@pytest.mark.parametrize(
    ("name", "form", "stored", "read"),
    [
        ("a.png", "rgb48be", [0, 1, 2], [0, 1, 2]),
        ("a.png", "rgba64be", [0, 1, 2, 3], [0, 1, 2, 3]),
        ("a.png", "ya16be", [0, 1], [0, 0, 0, 1]),
        ("a.png", "gray16be", [0], 0),
        ("a.ppm", "rgb48be", [0, 1, 2], [0, 1, 2]),
        ("a.pgm", "gray16be", [0], 0),
    ],
)
def test_sixteen_bits_in_other_formats(name, form, stored, read):
    encoder, frame = av.CodecContext.create(name[2:], "w"), av.VideoFrame(8, 6, form)
    encoder.width, encoder.height, encoder.pix_fmt = 8, 6, form
    rows = np.frombuffer(frame.planes[0], ">u2").reshape(6, -1)
    rows[:, : 8 * len(stored)] = DEEP[0][..., stored].reshape(6, -1)
    Path(name).write_bytes(b"".join(map(bytes, encoder.encode(frame) + encoder.encode(None))))
    assert np.array_equal(frames(name)[0], DEEP[0][..., read])


@pytest.mark.parametrize(
    ("values", "shown"),
    [
        (np.uint16([16, 1600, 4080]), [1, 100, 255]),
        (np.uint16([29000, 29100, 29255]), [0, 100, 255]),
        (np.int16([-1000, 0, 1550]), [0, 100, 255]),
        (np.float32([1, 100, 255]), [1, 100, 255]),
        (np.float32([0, 1000, 2550]), [0, 100, 255]),
        (np.float32([0, 1e-5, 2.55e-5]), [0, 100, 255]),
    ],
)
def test_all_frames_are_shown_on_one_scale(values, shown):
    tifffile.imwrite("a.tif", np.tile(values[:, None, None], (1, 6, 8)), photometric="minisblack")
    clip = Clip(Path("a.tif"))
    assert [clip.shown(frame)[0, 0, 0] for frame in clip] == shown


def test_frames_on_different_scales_are_refused():
    tifffile.imwrite("a.tif", DEEP[0, ..., 0])
    tifffile.imwrite("b.tif", DEEP[0, ..., 0].astype(np.int16))
    with pytest.raises(ReadError, match=r"b\.tif holds int"):
        frames(".")


@pytest.mark.parametrize("orientation", range(10))
@pytest.mark.parametrize("name", ["a.png", "a.tif", "a.webp"])
def test_every_page_is_turned_as_its_exif_says(name, orientation):
    exif, expected = Image.Exif(), []
    exif[274] = orientation
    save(name, exif=exif)
    for page in map(Image.fromarray, PAGES):
        page.getexif()[274] = orientation
        expected.append(np.asarray(ImageOps.exif_transpose(page)))
    assert np.array_equal(frames(name), expected)


@pytest.mark.parametrize("name", ["a.png", "a.jpg", "a.webp"])
@pytest.mark.parametrize("tag", [(282, 2, 3, b"72"), (271, 11, 1, b"\0\0\x80?"), (34665, 2, 3, b"no")])
def test_a_mistyped_exif_tag_does_not_matter(name, tag):
    entries = struct.pack("<HHII", 274, 3, 1, 6) + struct.pack("<HHI4s", *tag)
    Image.fromarray(PAGES[0]).save(name, exif=b"Exif\0\0II*\0\x08\0\0\0\2\0" + entries + bytes(4))
    assert np.array_equal(frames(name)[0], np.rot90(np.asarray(Image.open(name)), -1))


def test_unreadable_exif_leaves_the_picture_as_stored():
    Image.fromarray(PAGES[0]).save("a.png", exif=b"Exif\0\0nonsense")
    assert np.array_equal(frames("a.png"), PAGES[:1])


@pytest.mark.parametrize(
    "names",
    [
        "frame1 Frame2 frame10",
        "0 0.05 0.1 0.15 0.2 1.0 1.05 2 10.5",
        "t0.25s t0.5s t0.75s t1s",
        "0.05 0.10 0.15 0.2",
        "1305031102.175304 1305031102.2 1305031102.21",
        "5e-05 0.0001 0.00015",
        "take1.1 take1.2 take1.9 take1.10 take1.11 take2.1",
        "2024.1.9 2024.1.11 2024.2.1",
        "clip.9 clip.11",
        "-1 -0.5 -0.25 0 0.25",
        "z-10 z-5 z0 z5",
        "z_-10 z_-5",
        "frame frame-1 frame-2 frame-10",
        "2024-01-09 2024-01-10 2024-02-01",
        "2e-01 2e-02",
    ],
)
def test_the_order_of_names(names):
    assert in_order(names.split()[::-1]) == names.split()

"""Videos are read, and written, as a player shows them."""

import itertools
import struct
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pytest
from PIL import Image

from dyninf.cli import main
from dyninf.video.display import Display
from dyninf.video.needs import ReadError
from dyninf.video.reading import Clip
from dyninf.video.writing import VIDEOS, Writer

FRAMES = np.random.default_rng(0).integers(256, size=(30, 32, 48, 3), dtype=np.uint8)
GREEN = (30, 200, 60)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def encode(name, frames=FRAMES, codec="h264", turn=None, options=None, **settings):
    with av.open(name, "w", options=options) as container:
        stream = container.add_stream(codec, rate=10)
        height, width, _ = frames[0].shape
        for key, value in ({"height": height, "width": width, "pix_fmt": "yuv420p", "gop_size": 5} | settings).items():
            setattr(stream.cctx, key, value)
        if turn:
            stream.set_display_rotation(*turn)
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, format="rgb24")))
        container.mux(stream.encode(None))


def frames(name):
    return np.array(list(Clip(Path(name))))


@pytest.mark.parametrize(("start", "stop"), [(0, 12), (7, 19), (13, 30)])
def test_an_edit_list_trims_the_clip(start, stop):
    encode("whole.mp4", options={"movflags": "faststart"})
    data = bytearray(Path("whole.mp4").read_bytes())
    movie, media = (struct.unpack_from(">I", data, data.index(box) + 16)[0] for box in (b"mvhd", b"mdhd"))
    at = data.index(b"elst") + 12
    (delay,) = struct.unpack_from(">I", data, at + 4)
    struct.pack_into(">II", data, at, (stop - start) * movie // 10, delay + start * media // 10)
    Path("trimmed.mp4").write_bytes(data)
    assert np.array_equal(frames("trimmed.mp4"), frames("whole.mp4")[start:stop])
    assert Clip(Path("trimmed.mp4")).length == stop - start


def test_an_mp4_cut_between_two_frames_is_noticed():
    encode("a.mp4", options={"movflags": "faststart"})
    with av.open("a.mp4") as container:
        size = container.streams.video[0].index_entries[20].pos
    Path("a.mp4").write_bytes(Path("a.mp4").read_bytes()[:size])
    with pytest.raises(ReadError, match="cut short"):
        frames("a.mp4")


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("a.ts", {}),
        ("a.m2ts", {}),
        ("a.h264", {}),
        ("a.gif", {"codec": "gif", "pix_fmt": "rgb8"}),
        ("a.mp4", {"options": {"movflags": "frag_keyframe"}}),
    ],
)
def test_a_cut_is_noticed_where_no_length_is_stated(name, settings):
    encode(name, **settings)
    assert len(frames(name)) == len(FRAMES)
    whole = Path(name).read_bytes()
    Path(name).write_bytes(whole[: len(whole) * 5 // 8 | 1])
    with pytest.raises(ReadError, match="damaged"):
        frames(name)


@pytest.mark.parametrize(("turns", "across", "down"), list(itertools.product(range(4), (False, True), (False, True))))
def test_turned_and_mirrored_clips(turns, across, down):
    encode("a.mov", FRAMES[:2], "png", (90 * turns, across, down), pix_fmt="rgb24")
    expected = np.rot90(FRAMES[:2], turns, (1, 2))[:, :: -1 if down else 1, :: -1 if across else 1]
    assert np.array_equal(frames("a.mov"), expected)


def test_a_cover_picture_is_not_the_clip():
    with av.open("a.mov", "w") as container:
        streams = [container.add_stream("png", rate=10) for _ in range(2)]
        for stream in streams:
            stream.cctx.height, stream.cctx.width, stream.cctx.pix_fmt = 32, 48, "rgb24"
        for stream, pictures in zip(streams, (FRAMES[:1], FRAMES), strict=True):
            for frame in (*(av.VideoFrame.from_ndarray(picture, format="rgb24") for picture in pictures), None):
                container.mux(stream.encode(frame))
    assert np.array_equal(frames("a.mov"), FRAMES)


@pytest.mark.parametrize(("degrees", "aspect"), [(0, Fraction(4, 3)), (90, Fraction(3, 4))])
@pytest.mark.parametrize("suffix", VIDEOS)
def test_outputs_keep_the_shape_of_the_pixels(suffix, degrees, aspect):
    encode("a.mp4", FRAMES[:2], turn=(degrees,), sample_aspect_ratio=Fraction(4, 3))
    assert main(["segment", "a.mp4", "--colours", "2", "-o", f"out{suffix}", "--masks", "m"]) == 0
    with av.open(f"out{suffix}") as container:
        assert container.streams.video[0].sample_aspect_ratio == aspect
    across, down = Image.open("m/000000.png").info["dpi"]
    assert down / across == pytest.approx(aspect, rel=1e-3)


@pytest.mark.parametrize(("shape", "matrix", "luma"), [((720, 1280), 1, 148), ((48, 64), 6, 130)])
@pytest.mark.parametrize("name", ["a.mp4", "a.webm"])
def test_the_matrix_is_the_usual_one_and_is_named(name, shape, matrix, luma):
    writer = Writer(Path(name), Display())
    writer.write("", np.full((*shape, 3), GREEN, np.uint8))
    writer.close()
    with av.open(name) as container:
        frame = next(container.decode(video=0))
    assert (frame.colorspace, frame.color_range) == (matrix, 1)
    assert abs(int(frame.to_ndarray()[0, 0]) - luma) <= 1
    assert np.abs(frames(name)[0, 0, 0] - GREEN).max() <= 3


def test_untagged_hd_is_read_as_bt709():
    planes = np.repeat(np.uint8([148, 84, 59]), 720 * 1280).reshape(3, 720, 1280)  # GREEN
    with av.open("a.mkv", "w") as container:
        stream = container.add_stream("ffv1", rate=10)
        stream.cctx.height, stream.cctx.width, stream.cctx.pix_fmt = 720, 1280, "yuv444p"
        container.mux(stream.encode(av.VideoFrame.from_ndarray(planes, format="yuv444p")) + stream.encode(None))
    assert np.abs(frames("a.mkv")[0, 0, 0] - GREEN).max() <= 3


def test_the_overlay_keeps_the_primaries_and_the_transfer():
    encode("a.mp4", FRAMES[:2], color_primaries=9, color_trc=18)
    assert main(["segment", "a.mp4", "--colours", "2", "-o", "out.mp4"]) == 0
    assert Clip(Path("out.mp4")).display == Display(10, Fraction(1), 9, 18)


def test_an_older_video_stays_until_the_new_one_is_complete():
    Path("a.mp4").write_bytes(b"older")
    writer = Writer(Path("a.mp4"), Display())
    for frame in FRAMES:
        writer.write("", frame)
    assert Path("a.mp4").read_bytes() == b"older"
    writer.close()
    assert len(frames("a.mp4")) == len(FRAMES)


def test_a_video_that_cannot_be_encoded_leaves_the_older_one():
    Path("a.mp4").write_bytes(b"older")
    writer = Writer(Path("a.mp4"), Display())
    with pytest.raises(av.FFmpegError):
        writer.write("", np.zeros((2, 40000, 3), np.uint8))
    writer.close()
    assert [path.read_bytes() for path in Path().iterdir()] == [b"older"]

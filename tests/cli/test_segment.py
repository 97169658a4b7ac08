"""`dyninf segment` on the files that people bring, and the scenario of its guide."""

import signal
import sys
from pathlib import Path

import av
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageDraw

from dyninf.cli import main
from dyninf.video import Segmenter
from dyninf.video.background import Background
from dyninf.video.reading import Clip
from dyninf.video.strokes import find_strokes
from dyninf.video.writing import VIDEOS
from scenarios import video

COUNT, HEIGHT, WIDTH = 12, 41, 75
TRUTH = np.zeros((COUNT, HEIGHT, WIDTH), int)
for index in range(COUNT):
    TRUTH[index, 10:30, 4 + 5 * index : 16 + 5 * index] = 1
NOISE = np.random.default_rng(0).integers(0, 12, (*TRUTH.shape, 3))
FRAMES = (np.array([[50, 110, 60], [220, 200, 150]])[TRUTH] + NOISE).astype(np.uint8)
CHANCES = 0.1 + 0.8 * np.eye(2)[TRUTH]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("in").mkdir()
    for index, frame in enumerate(FRAMES):
        Image.fromarray(frame).save(f"in/frame{index}.png")
    Path("in/._frame1.png").write_bytes(b"\0\5\26\7")
    Path("in/Thumbs.db").write_bytes(b"x")


def segment(line):
    return main(["segment", *line.split()])


def masks(count=COUNT):
    assert len(list(Path("m").iterdir())) == count
    return np.array([Image.open(f"m/frame{index}.png") for index in range(count)])


def decoded(path):
    with av.open(path) as container:
        return np.array([frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)])


def encode(path, codec, frames=FRAMES, rotation=0):
    with av.open(path, "w") as container:
        stream = container.add_stream(codec, rate=10)
        encoder = stream.cctx
        encoder.height, encoder.width, encoder.pix_fmt = HEIGHT, WIDTH, "bgr0" if codec == "ffv1" else "yuv420p"
        if rotation:
            stream.set_display_rotation(rotation)
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, format="rgb24")))
        container.mux(stream.encode(None))


def drawing(background, width=3):
    """Anti-aliased: blue on the ground, red on the object."""
    large = Image.new("RGBA", (4 * WIDTH, 4 * HEIGHT))
    ImageDraw.Draw(large).line([(100, 20), (280, 140)], "blue", 4 * width)
    ImageDraw.Draw(large).line([(34, 52), (46, 108)], "red", 4 * width)
    strokes = large.resize((WIDTH, HEIGHT), Image.Resampling.BOX)
    if background == "transparent":
        return strokes
    under = Image.fromarray(FRAMES[0]) if background == "frame" else Image.new("RGB", strokes.size, background)
    return Image.alpha_composite(under.convert("RGBA"), strokes).convert("RGB")


@pytest.mark.parametrize("width", [2, 5])
@pytest.mark.parametrize("background", ["transparent", "black", "white", "frame"])
def test_soft_edges_make_no_pens_of_their_own(background, width):
    labels, pens = find_strokes(np.asarray(drawing(background, width)), FRAMES[0])
    assert np.abs(pens - [[0, 0, 255], [255, 0, 0]]).max() < 20
    assert np.array_equal(labels[labels >= 0], TRUTH[0][labels >= 0])


@pytest.mark.parametrize(("background", "name"), [("transparent", "in/s.png"), ("frame", "s.jpg"), ("black", "s.gif")])
def test_scribbles_follow_the_object(background, name, capsys):
    drawing(background, 5).save(name, quality=90)
    assert segment(f"in --scribbles {name} --masks m") == 0
    assert np.array_equal(masks(), TRUTH)
    assert "frames a second" in capsys.readouterr().out


def test_kept_scribbles_hold_in_every_frame():
    labels = np.zeros((HEIGHT, WIDTH), np.uint8)
    labels[:4], labels[12:28, 6:14] = 1, 2
    Image.fromarray(labels).save("s.png")
    assert segment("in --scribbles s.png --keep-scribbles --masks m") == 0
    assert masks()[:, 12:28, 6:14].all()


@pytest.mark.parametrize("suffix", ["mp4", "webm", "avi"])
def test_motion_into_an_odd_sized_video(suffix):
    assert segment(f"in --moving --masks m -o out.{suffix} --heatmap heat") == 0
    assert np.array_equal(masks(), TRUTH)
    assert Image.open("m/frame0.png").mode == "P"
    shown = decoded(f"out.{suffix}")
    assert shown.shape == (COUNT, HEIGHT + 1, WIDTH + 1, 3)
    tinted = np.abs(shown[:, :HEIGHT, :WIDTH, 1].astype(int) - FRAMES[..., 1]) > 50
    assert np.mean(tinted == TRUTH) > 0.97
    assert len(list(Path("heat").iterdir())) == COUNT


def test_a_shadow_is_background():
    assert not Background(FRAMES).costs((0.75 * FRAMES[0]).astype(np.uint8)).argmin(axis=-1)[TRUTH[0] == 0].any()


@pytest.mark.parametrize("form", ["L", "P", "RGBA", "LA", "CMYK", "16", "turned"])
def test_pictures_of_every_kind(form):
    picture, name, exif = Image.fromarray(FRAMES[0]), "p.tif" if form == "CMYK" else "p.png", Image.Exif()
    if form == "16":
        picture = Image.fromarray(FRAMES[0, ..., 0].astype(np.uint16) * 257)
    elif form == "turned":
        picture, exif[0x112] = picture.rotate(90, expand=True), 6
    else:
        picture = picture.convert(form, palette=Image.Palette.ADAPTIVE)
    picture.save(name, exif=exif)
    assert segment(f"{name} --colours 2 --masks m.png -o o.jpg") == 0
    mask = np.asarray(Image.open("m.png"))
    assert np.array_equal(mask != mask[0, 0], TRUTH[0])


def test_twelve_bits_in_sixteen_are_not_taken_for_darkness():
    for index, frame in enumerate(FRAMES):
        Image.fromarray(frame[..., 0].astype(np.uint16) * 16).save(f"in/frame{index}.png")
    assert segment("in --moving --masks m -o shown") == 0
    assert np.array_equal(masks(), TRUTH)
    assert np.array_equal(np.asarray(Image.open("shown/frame0.png"))[:5, :, 0], FRAMES[0, :5, :, 0])


@pytest.mark.parametrize("source", ["--colours 2", "--moving", "--scores s.npy", "--scribbles s.tif"])
@pytest.mark.parametrize(("kind", "gain", "offset"), [("i2", 4, -1200), ("u4", 2**24, 0), ("f4", 100, -9000)])
def test_a_stack_of_signed_or_wide_pages(kind, gain, offset, source):
    tifffile.imwrite("stack.tif", FRAMES[..., 0].astype(kind) * gain + offset)
    tifffile.imwrite("s.tif", (TRUTH[0] + 1).astype(kind))
    np.save("s.npy", CHANCES)
    assert segment(f"stack.tif {source} --masks m -o out.mp4") == 0
    assert np.array_equal([Image.open(path) for path in sorted(Path("m").iterdir())], TRUTH)


def test_strokes_over_an_eight_bit_copy_of_a_dark_picture():
    dark = FRAMES[0] // 4
    tifffile.imwrite("p.tif", dark.astype(np.uint16) * 257)
    Image.alpha_composite(Image.fromarray(dark).convert("RGBA"), drawing("transparent")).save("s.png")
    assert segment("p.tif --scribbles s.png --masks m.png") == 0
    assert np.array_equal(Image.open("m.png"), TRUTH[0])


def test_frames_and_scores_named_by_their_time():
    Path("s").mkdir()
    for index in range(COUNT):
        Path(f"in/frame{index}.png").rename(f"in/{index / 20}.png")
        np.save(f"s/{index / 20}.npy", CHANCES[index])
    Path("in").rename("run0.5")
    assert np.array_equal(list(Clip(Path("run0.5"))), FRAMES)
    assert segment("run0.5 --scores s") == 0
    assert len(decoded("run0.5-segmented.mp4")) == COUNT


@pytest.mark.parametrize("link", [Path.symlink_to, Path.hardlink_to])
@pytest.mark.parametrize("target", ["in/frame7.png", "s/0.npy"])
@pytest.mark.parametrize(("name", "output"), [("m/frame3.png", "--masks m"), ("o.mp4", "-o o.mp4")])
def test_no_output_reaches_an_input_through_a_link(name, output, target, link, capsys):
    Path("m").mkdir()
    Path("s").mkdir()
    np.save("s/0.npy", CHANCES)
    link(Path(name), Path(target).absolute())
    assert segment(f"in --scores s {output}") == 1
    assert "is an input" in capsys.readouterr().err


@pytest.mark.parametrize(("name", "output"), [("m/frame3.png", "--masks m"), ("o.mp4", "-o o.mp4")])
def test_no_output_replaces_a_model(name, output, capsys):
    Path("m").mkdir()
    Path(name).write_text("MARKOV 1 2 0")
    assert segment(f"in --moving {output} --overwrite") == 1
    assert "holds a model" in capsys.readouterr().err
    assert Path(name).read_text() == "MARKOV 1 2 0"


@pytest.mark.parametrize(
    ("name", "line"),
    [
        ("a.mp4", "-o a.mp4 b.mp4"),
        ("a.mp4", "in -o new.mp4 --heatmap a.mp4"),
        ("b-segmented.mp4", "b.mp4"),
        ("a.jpg", "in --frames 1 -o a.jpg"),
        ("m/frame3.png", "in --masks m"),
        ("m/000011.png", "b.mp4 -o m"),
    ],
)
def test_a_file_of_the_users_is_replaced_only_on_request(name, line, capsys):
    Path("m").mkdir()
    encode("b.mp4", "mpeg4")
    if name.endswith(".mp4"):
        encode(name, "mpeg4")
    else:
        Image.fromarray(FRAMES[0]).save(name)
    own, files = Path(name).read_bytes(), set(Path().rglob("*"))
    assert segment(f"{line} --colours 2") == 1
    assert "add --overwrite" in capsys.readouterr().err
    assert (Path(name).read_bytes(), set(Path().rglob("*"))) == (own, files)
    assert segment(f"{line} --colours 2 --overwrite") == 0
    assert Path(name).read_bytes() != own


@pytest.mark.parametrize("suffix", [*VIDEOS, ".png", ".JPG", ".tif", ".webp", ""])
def test_an_earlier_output_is_replaced(suffix):
    line = f"in --colours 2 --frames 1 -o o{suffix} --masks m"
    assert [segment(line), segment(line)] == [0, 0]


def test_a_damaged_clip_is_kept_and_an_empty_file_is_not():
    Path("damaged.mp4").write_bytes(b"\0\0\0\x18ftyp")
    Path("empty.mp4").touch()
    assert [segment(f"in --moving -o {name}.mp4") for name in ("damaged", "empty")] == [1, 0]


@pytest.mark.parametrize("source", ["in", "b.mp4"])
def test_pictures_that_no_frame_replaces_may_share_the_folder(source):
    encode("b.mp4", "mpeg4")
    Path("m").mkdir()
    for name in ("photo", "1", "frame2", "000002"):
        Image.fromarray(FRAMES[0]).save(f"m/{name}.png")
    assert segment(f"{source} --colours 2 --frames 2 --masks m") == 0
    assert len(list(Path("m").iterdir())) == 6


def test_a_full_disk_keeps_the_older_video_and_reports_no_new_one(monkeypatch, capsys):
    def full(_descriptor):
        raise OSError("No space left on device")

    Path("o.mp4").write_bytes(b"older")
    monkeypatch.setattr("os.fsync", full)
    assert segment("in --moving -o o.mp4 --overwrite") == 1
    assert capsys.readouterr() == ("", "dyninf: error: No space left on device\n")
    assert Path("o.mp4").read_bytes() == b"older"


def test_a_phone_video_is_turned_upright():
    encode("phone.mp4", "mpeg4", rotation=90)
    assert np.mean((Clip(Path("phone.mp4")).first[..., 0] > 130) == np.rot90(TRUTH[0])) > 0.98


@pytest.mark.parametrize(
    ("scores", "kind"),
    [
        (CHANCES.astype(np.float16), "probabilities"),
        (CHANCES[..., 1], "probabilities"),
        ((255 * CHANCES).astype(np.uint8), "probabilities"),
        (np.log(CHANCES).transpose(0, 3, 1, 2), "logits"),
        (6.0 * TRUTH[:, None] - 3, "logits"),
        (-np.log(CHANCES), "costs"),
    ],
)
@pytest.mark.parametrize("store", ["s.npy", "s.npz", "s"])
def test_scores_in_every_layout(scores, kind, store):
    np.save("s.npy", scores)
    np.savez("s.npz", *scores)
    Path("s").mkdir()
    for index, array in enumerate(scores):
        np.save(f"s/{index}.npy", array)
    assert segment(f"in --scores {store} --scores-are {kind} --masks m") == 0
    assert np.array_equal(masks(), TRUTH)


@pytest.mark.parametrize(
    ("scores", "cause"),
    [
        (np.array([{}]), "pickles are never loaded"),
        (np.log(CHANCES), "--scores-are logits"),
        (CHANCES[:, 1:], "expected (41, 75, classes)"),
        (CHANCES[:5], "no scores for frame 5; kept 5 frames"),
        (np.tile(CHANCES, (2, 1, 1, 1)), "more than the 12 frames"),
    ],
)
def test_bad_scores_are_named(scores, cause, capsys):
    np.save("s.npy", scores)
    assert segment("in --scores s.npy") == 1
    assert cause in capsys.readouterr().err


def test_booleans_are_not_costs(capsys):
    np.save("s.npy", TRUTH > 0)
    assert segment("in --scores s.npy --scores-are costs") == 1
    assert "holds booleans" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("in --moving --masks in", "is an input"),
        ("in/frame0.png --colours 2 -o in/../in/frame0.png", "is an input"),
        ("in/frame0.png --colours 2 --masks in", "holds the input"),
        ("in --moving -o m --masks m", "same name"),
        ("in --moving -o one.png", "holds one picture"),
        ("in --moving --masks m.mp4", "takes a folder"),
        ("in --moving -o out.txt", "cannot write"),
        ("in --moving -o no/out.mp4", "no folder"),
        ("in --scribbles in/frame0.png --frames 1 -o in/frame0.png", "is an input"),
        ("in/frame0.png --scribbles in/frame0.png", "two or more colours"),
        ("in/frame0.png --moving", "3 frames"),
        ("in/Thumbs.db --moving", "cannot be read as a video"),
        (". --moving", "no pictures"),
        ("gone.mp4 --moving", "No such file"),
    ],
)
def test_refusals_touch_nothing(line, cause, capsys):
    def files():
        return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}

    before = files()
    assert segment(line) == 1
    assert cause in capsys.readouterr().err
    assert files() == before


@pytest.mark.parametrize("option", ["--scores-are logits", "--keep-scribbles"])
def test_options_that_do_not_go_together_are_wrong_arguments(option, capsys):
    assert segment(f"in --moving {option}") == 2
    assert "needs --s" in capsys.readouterr().err


@pytest.mark.parametrize("name", ["c.avi", "c.mkv"])
def test_a_truncated_clip_keeps_its_frames(name, capsys):
    encode(name, "ffv1")
    assert segment(f"{name} --moving") == 0
    assert len(decoded("c-segmented.mp4")) == COUNT
    Path(name).write_bytes(Path(name).read_bytes()[: Path(name).stat().st_size * 6 // 10])
    assert segment(f"{name} --moving") == 1
    kept = len(decoded("c-segmented.mp4"))
    assert 4 < kept < COUNT
    assert f"cut short or damaged at 0.{kept} s; kept {kept} frames" in capsys.readouterr().err


def test_a_frame_of_another_size_is_named(capsys):
    Image.new("RGB", (9, 9)).save("in/frame10.png")
    assert segment("in --moving --masks m") == 1
    assert "frame10.png is 9x9" in capsys.readouterr().err
    assert np.array_equal(masks(10), TRUTH[:10])


@pytest.mark.parametrize(("presses", "kept"), [(1, 4), (2, 3)])
def test_ctrl_c_keeps_the_frames_done(presses, kept, monkeypatch, capsys):
    real = Segmenter.segment

    def interrupted(self, frame, **evidence):
        for _ in range(presses * np.array_equal(frame, FRAMES[3])):
            signal.raise_signal(signal.SIGINT)
        return real(self, frame, **evidence)

    monkeypatch.setattr(Segmenter, "segment", interrupted)
    assert segment("in --moving --masks m -o out.mp4") == 130
    assert len(decoded("out.mp4")) == len(masks(kept))
    assert f"kept {kept} frames" in capsys.readouterr().err


@pytest.mark.parametrize(("module", "package"), [("av", "av"), ("PIL.Image", "pillow")])
def test_a_missing_extra_says_what_to_install(module, package, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, module, None)
    assert segment("in --moving") == 1
    assert f"pip install {package}" in capsys.readouterr().err


def test_the_scenario_beats_argmax():
    argmax, smoothed, steady = video.main(["--frames", "6", "--scale", "0.5"]).values()
    assert argmax.accuracy < 0.95 < min(smoothed.accuracy, steady.accuracy)
    assert steady.flicker < smoothed.flicker < argmax.flicker / 10

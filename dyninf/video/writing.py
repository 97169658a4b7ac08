"""Masks as pictures, and pictures into a video, a folder or one file."""

import colorsys
import contextlib
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dyninf.io.atomic import replacing
from dyninf.model import checks
from dyninf.model.limits import MAX_LABELS
from dyninf.video.display import Display, usual_matrix
from dyninf.video.inputs import as_frame
from dyninf.video.levels import as_rgb
from dyninf.video.needs import extra
from dyninf.video.pages import PICTURES
from dyninf.video.signature import VIDEO_TAGS, picture_tags

VIDEOS = {".mp4": "mp4", ".m4v": "ipod", ".mov": "mov", ".mkv": "matroska", ".avi": "avi", ".webm": "webm"}
_DPI = 72  # a picture states the shape of its pixels as two resolutions
_HOTTEST = 256  # messages; one scale for all frames, so that they can be compared


def label_colours(count: int) -> NDArray[np.uint8]:
    """Return a colour for each label: black, then hues a golden angle apart."""
    hues = [colorsys.hsv_to_rgb(0.381966 * step % 1, 0.9, 1) for step in range(count - 1)]
    return np.asarray(255 * np.array([(0, 0, 0), *hues]), np.uint8)


def overlay(frame: NDArray[Any], mask: NDArray[Any], colours: NDArray[np.uint8] | None = None) -> NDArray[np.uint8]:
    """The frame with every label but 0 tinted and outlined."""
    mask = checks.as_indices("mask", mask, MAX_LABELS, "labels")
    if colours is None:
        colours = label_colours(int(mask.max()) + 1)
    picture = as_rgb(as_frame("frame", frame)).copy()
    around = np.pad(mask, 1, mode="edge")
    edge = (around[:-2, 1:-1] != mask) | (around[2:, 1:-1] != mask)
    edge |= (around[1:-1, :-2] != mask) | (around[1:-1, 2:] != mask)
    tinted = np.flatnonzero(mask)
    pixels, tint = picture.reshape(-1, 3), colours[mask.ravel()[tinted]]
    pixels[tinted] = np.where(edge.ravel()[tinted, None], tint, pixels[tinted] // 2 + tint // 2)
    return picture


def heatmap(messages: NDArray[Any]) -> NDArray[np.uint8]:
    """Colour counts of messages: black for none, then red, yellow and white on a logarithmic scale."""
    heat = 3 * np.log1p(np.arange(_HOTTEST + 1)) / np.log1p(_HOTTEST)
    ramp = np.asarray(255 * (heat[:, None] - np.arange(3)).clip(0, 1), np.uint8)
    return ramp.take(messages.astype(np.intp), axis=0, mode="clip")


def is_folder(path: Path) -> bool:
    return path.is_dir() or not path.suffix


class Writer:
    """Writes to a video or a picture, as the suffix says, or to a folder of PNGs.

    A file takes the place of an older one only once it is complete.
    """

    def __init__(self, path: Path, display: Display) -> None:
        self.path, self._display, self._folder = path, display, is_folder(path)
        self.is_video = not self._folder and path.suffix.lower() in VIDEOS
        if not (self._folder or self.is_video or path.suffix.lower() in PICTURES):
            raise ValueError(f"cannot write {path}: name a video ({' '.join(VIDEOS)}), a picture or a folder")
        self._library = extra("av" if self.is_video else "PIL.Image")
        self._stream: Any = None
        self._open = contextlib.ExitStack()

    def write(self, name: str, picture: NDArray[np.uint8]) -> None:
        if self.is_video:
            self._encode(picture)
        else:
            self._save(name, self._library.fromarray(picture))

    def write_mask(self, name: str, mask: NDArray[Any], colours: NDArray[np.uint8]) -> None:
        """Write a PNG whose values are the labels: indexed, or 16-bit grey for more labels than a palette holds."""
        indexed = len(colours) <= 256
        picture = self._library.fromarray(mask.astype(np.uint8 if indexed else np.uint16))
        if indexed:
            picture.putpalette(colours.tobytes())
        self._save(name, picture)

    def close(self) -> None:
        stream, self._stream = self._stream, None
        if stream is not None:
            with self._open:
                stream.container.mux(stream.encode(None))

    def _save(self, name: str, picture: Any) -> None:
        if self._folder:
            self.path.mkdir(exist_ok=True)
        path, aspect = self.path / f"{name}.png" if self._folder else self.path, self._display.aspect
        shape = {} if aspect == 1 else {"dpi": (_DPI, float(_DPI * aspect))}
        form = self._library.registered_extensions()[path.suffix.lower()]
        with replacing(path) as file:
            picture.save(file, form, compress_level=3, exif=picture_tags(), **shape)

    def _encode(self, picture: NDArray[np.uint8]) -> None:
        height, width, _ = picture.shape
        if height % 2 or width % 2:  # players expect colour at half resolution, which needs even sides
            picture = np.pad(picture, ((0, height % 2), (0, width % 2), (0, 0)), mode="edge")
        try:
            stream = self._stream = self._stream or self._start(*picture.shape[:2])
            frame = self._library.VideoFrame.from_ndarray(picture, format="rgb24")
            frame.colorspace = stream.cctx.colorspace  # the conversion keeps the frame's matrix
            stream.container.mux(stream.encode(frame.reformat(format="yuv420p", dst_color_range="MPEG")))
        except Exception:
            self._stream = None
            with self._open:  # sees the error, and drops the unfinished file
                raise

    def _start(self, height: int, width: int) -> Any:
        form, display = VIDEOS[self.path.suffix.lower()], self._display
        file = self._open.enter_context(replacing(self.path))
        container = self._open.enter_context(self._library.open(file, "w", format=form))
        container.metadata.update(VIDEO_TAGS)
        codec, speed = "h264", {"preset": "veryfast"}
        if form == "webm":
            codec, speed = "libvpx-vp9", {"deadline": "realtime", "cpu-used": "8"}
        rate = Fraction(display.rate).limit_denominator(1001)
        stream = container.add_stream(codec, rate=rate, options={"crf": "20", **speed})
        encoder = stream.cctx
        encoder.height, encoder.width, encoder.pix_fmt = height, width, "yuv420p"
        encoder.sample_aspect_ratio = display.aspect
        encoder.colorspace = usual_matrix(width, height)
        encoder.color_range = self._library.video.reformatter.ColorRange.MPEG
        encoder.color_primaries, encoder.color_trc = display.primaries, display.transfer
        return stream

"""Masks as pictures, and pictures into a video, a folder or one file."""

import colorsys
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dyninf.video.reading import PICTURES, as_rgb, extra

VIDEOS = {".mp4": "h264", ".m4v": "h264", ".mov": "h264", ".mkv": "h264", ".avi": "h264", ".webm": "libvpx-vp9"}
_HOTTEST = 256  # messages; one scale for all frames, so that they can be compared


def label_colours(count: int) -> NDArray[np.uint8]:
    """Black, then hues a golden angle apart."""
    hues = [colorsys.hsv_to_rgb(0.381966 * step % 1, 0.9, 1) for step in range(count - 1)]
    return np.asarray(255 * np.array([(0, 0, 0), *hues]), np.uint8)


def overlay(frame: NDArray[Any], mask: NDArray[Any], colours: NDArray[np.uint8] | None = None) -> NDArray[np.uint8]:
    """The frame with every label but 0 tinted and outlined."""
    if colours is None:
        colours = label_colours(int(mask.max()) + 1)
    picture = as_rgb(frame).copy()
    around = np.pad(mask, 1, mode="edge")
    edge = (around[:-2, 1:-1] != mask) | (around[2:, 1:-1] != mask)
    edge |= (around[1:-1, :-2] != mask) | (around[1:-1, 2:] != mask)
    tinted = np.flatnonzero(mask)
    pixels, tint = picture.reshape(-1, 3), colours[mask.ravel()[tinted]]
    pixels[tinted] = np.where(edge.ravel()[tinted, None], tint, pixels[tinted] // 2 + tint // 2)
    return picture


def heatmap(messages: NDArray[Any]) -> NDArray[np.uint8]:
    """Black for none, then red, yellow and white on a logarithmic scale."""
    heat = 3 * np.log1p(np.arange(_HOTTEST + 1)) / np.log1p(_HOTTEST)
    ramp = np.asarray(255 * (heat[:, None] - np.arange(3)).clip(0, 1), np.uint8)
    return ramp.take(messages.astype(np.intp), axis=0, mode="clip")


def is_folder(path: Path) -> bool:
    return path.is_dir() or not path.suffix


class Writer:
    """Writes to a video or a picture, as the suffix says, or to a folder of PNGs. The first frame creates it."""

    def __init__(self, path: Path, rate: float) -> None:
        self.path, self._rate, self._folder = path, rate, is_folder(path)
        self.is_video = not self._folder and path.suffix.lower() in VIDEOS
        if not (self._folder or self.is_video or path.suffix.lower() in PICTURES):
            raise ValueError(f"cannot write {path}: name a video ({' '.join(VIDEOS)}), a picture or a folder")
        self._library = extra("av" if self.is_video else "PIL.Image")
        self._container: Any = None

    def write(self, name: str, picture: NDArray[np.uint8]) -> None:
        if self.is_video:
            self._encode(picture)
        else:
            self._save(name, self._library.fromarray(picture))

    def write_mask(self, name: str, mask: NDArray[Any], colours: NDArray[np.uint8]) -> None:
        """A PNG whose values are the labels: indexed, or 16-bit grey for more labels than a palette holds."""
        indexed = len(colours) <= 256
        picture = self._library.fromarray(mask.astype(np.uint8 if indexed else np.uint16))
        if indexed:
            picture.putpalette(colours.tobytes())
        self._save(name, picture)

    def close(self) -> None:
        if self._container is not None:
            with self._container as container:
                self._container = None
                container.mux(container.streams.video[0].encode(None))

    def _save(self, name: str, picture: Any) -> None:
        if self._folder:
            self.path.mkdir(exist_ok=True)
        picture.save(self.path / f"{name}.png" if self._folder else self.path, compress_level=3)

    def _encode(self, picture: NDArray[np.uint8]) -> None:
        height, width, _ = picture.shape
        if height % 2 or width % 2:  # players expect colour at half resolution, which needs even sides
            picture = np.pad(picture, ((0, height % 2), (0, width % 2), (0, 0)), mode="edge")
        if self._container is None:
            self.path.touch()  # its error names the file
            self._container = self._library.open(str(self.path.absolute()), "w")
            codec = VIDEOS[self.path.suffix.lower()]
            speed = {"preset": "veryfast"} if codec == "h264" else {"deadline": "realtime", "cpu-used": "8"}
            rate = Fraction(self._rate).limit_denominator(1001)
            stream = self._container.add_stream(codec, rate=rate, options={"crf": "20", **speed})
            encoder = stream.cctx
            encoder.height, encoder.width, encoder.pix_fmt = *picture.shape[:2], "yuv420p"
        frame = self._library.VideoFrame.from_ndarray(picture, format="rgb24")
        self._container.mux(self._container.streams.video[0].encode(frame))

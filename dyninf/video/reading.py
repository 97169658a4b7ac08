"""Frames from a video, a folder of pictures or one picture. PyAV and Pillow are imported on first use."""

import importlib
import re
from collections.abc import Collection, Generator, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

PICTURES = frozenset({".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".webp", ".ppm", ".pgm", ".pnm"})
_DEFAULT_RATE = 25.0


class ReadError(ValueError):
    """An input that cannot be used, or cannot be used any further."""


def extra(module: str) -> Any:
    """A module of the extra `video`."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        package = "av" if module == "av" else "pillow"
        raise ReadError(f"this needs {package} (the extra 'video'): pip install {package}") from error


def natural_key(name: str) -> tuple[list[str | int], str]:
    """Sorts frame2 before frame10."""
    parts = re.split(r"(\d+)", name.casefold())
    return [int(part) if place % 2 else part for place, part in enumerate(parts)], name


def files_in(folder: Path, suffixes: Collection[str]) -> list[Path]:
    """In natural order, without hidden files such as the ._frame1.png that macOS leaves."""
    found = [path for path in folder.iterdir() if path.suffix.lower() in suffixes and path.is_file()]
    return sorted((path for path in found if not path.name.startswith(".")), key=lambda path: natural_key(path.stem))


def size_of(picture: NDArray[Any]) -> str:
    return f"{picture.shape[1]}x{picture.shape[0]}"


def read_picture(path: Path) -> NDArray[Any]:
    """Upright, as grey, RGB or RGBA of uint8, or as grey of uint16 or float32."""
    images = extra("PIL.Image")
    with path.open("rb") as file:
        try:
            picture = extra("PIL.ImageOps").exif_transpose(images.open(file))
        except images.UnidentifiedImageError as error:
            raise ReadError(f"{path} is not a picture") from error
        except (OSError, SyntaxError, ValueError, images.DecompressionBombError) as error:
            raise ReadError(f"{path}: {error}") from error
    if picture.mode.startswith("I"):
        return np.asarray(np.asarray(picture).clip(0, 65535), np.uint16)
    if picture.has_transparency_data:
        return np.asarray(picture.convert("RGBA"))
    return np.asarray(picture if picture.mode in ("L", "F") else picture.convert("RGB"))


def as_rgb(frame: NDArray[Any]) -> NDArray[np.uint8]:
    """Three bytes a pixel. Floats run from 0 to 1, or to 255 if any is well above 1."""
    if frame.dtype == np.uint16:
        frame = frame >> 8
    elif frame.dtype.kind == "f":
        frame = np.nan_to_num(frame)
        frame = (frame if frame.max() > 2 else 255 * frame).clip(0, 255).round()
    frame = frame.reshape(*frame.shape[:2], -1)
    return np.ascontiguousarray(frame[..., :3] if frame.shape[2] >= 3 else frame[..., [0, 0, 0]], np.uint8)


class Clip:
    """Frames of one size, which can be read any number of times. Damage raises `ReadError` once it is reached."""

    def __init__(self, path: Path, *, ignore: Collection[Path] = ()) -> None:
        """`ignore` names the files in a folder that are not frames."""
        self.path, self.rate = path, _DEFAULT_RATE
        self.pictures: list[Path] = []  # none in a video
        self.length: int | None = None  # as far as the header knows
        path.stat()
        if path.is_dir():
            ignored = {other.resolve() for other in ignore}
            self.pictures = [file for file in files_in(path, PICTURES) if file.resolve() not in ignored]
            if not self.pictures:
                raise ReadError(f"{path} holds no pictures ({' '.join(sorted(PICTURES))})")
        elif path.suffix.lower() in PICTURES:
            self.pictures = [path]
        if self.pictures:
            self.length = len(self.pictures)
        else:
            with self._open() as container:
                if not container.streams.video:
                    raise ReadError(f"{path} has no video")
                stream = container.streams.video[0]
                self.rate, self.length = float(stream.average_rate or _DEFAULT_RATE), stream.frames or None
        first = next(self._read(), None)
        if first is None:
            raise ReadError(f"{path} has no frames")
        self.first = first

    def __iter__(self) -> Iterator[NDArray[Any]]:
        for index, frame in enumerate(self._read()):
            if frame.shape[:2] != self.first.shape[:2]:
                name = self.pictures[index] if self.pictures else f"frame {index} of {self.path}"
                raise ReadError(f"{name} is {size_of(frame)}, but the first frame is {size_of(self.first)}")
            yield frame

    def shown(self, frame: NDArray[Any]) -> NDArray[np.uint8]:
        """As 8-bit RGB. 16-bit pictures often use only 10 or 12 bits: the first one tells how many."""
        if self.pictures and frame.dtype == np.uint16:
            frame = (frame >> max(0, int(self.first.max()).bit_length() - 8)).clip(0, 255).astype(np.uint8)
        return as_rgb(frame)

    def name(self, index: int) -> str:
        """What to call a file made from this frame, without a suffix."""
        return self.pictures[index].stem if self.pictures else f"{index:06}"

    def _read(self) -> Generator[NDArray[Any]]:
        if self.pictures:
            for picture in map(read_picture, self.pictures):
                # A PNG optimiser leaves some frames of a folder grey and others in colour.
                yield as_rgb(picture) if picture.dtype == np.uint8 else picture
            return
        with self._open() as container:
            try:
                for frame in self._decode(container):
                    deep = frame.format.components[0].bits > 8
                    pixels = frame.to_ndarray(format="rgb48le" if deep else "rgb24")
                    yield np.ascontiguousarray(np.rot90(pixels, round(frame.rotation / 90)))
            except extra("av").FFmpegError as error:
                raise ReadError(f"{self.path} is damaged: {error.strerror}") from error

    def _open(self) -> Any:
        av = extra("av")
        try:
            return av.open(str(self.path.absolute()))  # or "12:30.mp4" names a protocol
        except av.FFmpegError as error:
            raise ReadError(f"{self.path} cannot be read as a video: {error.strerror}") from error

    def _decode(self, container: Any) -> Iterator[Any]:
        """Most formats just end where they were cut, so the end is compared with what the header promised."""
        stream = container.streams.video[0]
        packets, reached, cut = 0, 0.0, False
        for packet in container.demux():
            ours = packet.stream.index == stream.index
            if ours and packet.is_corrupt:
                cut = True
                yield from stream.decode(None)
                break
            stamp = packet.dts if packet.pts is None else packet.pts
            if stamp is not None and (ours or not stream.frames):
                reached = max(reached, float((stamp + (packet.duration or 0)) * packet.time_base))
            if ours:
                packets += packet.size > 0
                yield from packet.decode()
        if stream.frames:  # an AVI counts the frames that its recorder dropped, too
            cut |= max(packets, reached * self.rate + 0.5) < stream.frames
        elif container.duration:
            cut |= reached + max(2 / self.rate, 0.25) < container.duration / 1e6
        if cut:
            raise ReadError(f"{self.path} is cut short or damaged at {reached:.1f} s")

"""Frames from a video, a folder of pictures or one picture file."""

import contextlib
import functools
import itertools
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dyninf.video.display import Display
from dyninf.video.levels import Levels, as_rgb, size_of
from dyninf.video.needs import ReadError
from dyninf.video.order import files_in
from dyninf.video.pages import PICTURES, animation_rate, frame_pages, is_picture, read_pages
from dyninf.video.video_files import Video


class Clip:
    """Frames of one size, which can be read any number of times. Damage raises `ReadError` once it is reached."""

    def __init__(self, path: Path, *, ignore: Collection[Path] = (), limit: int | None = None) -> None:
        """`ignore` names the files in a folder that are not frames. No more than `limit` frames will be shown."""
        self.path, self._limit = path, limit
        self.pictures = _pictures(path, ignore)  # each file's pages; none in a video
        self._video = None if self.pictures else Video(path)
        self.names = [  # of the pictures' frames
            file.stem if len(pages) == 1 else f"{place:06}" if file == path else f"{file.stem}_{place:06}"
            for file, pages in self.pictures.items()
            for place in range(len(pages))
        ]
        self.length = self._video.length if self._video else len(self.names)  # as far as the header knows
        self.display = self._video.display if self._video else Display()
        if len(pages := self.pictures.get(path, ())) > 1:
            self.display = Display(animation_rate(path, pages) or Display.rate)
        self.first = next(self._read())[1]

    def __iter__(self) -> Iterator[NDArray[Any]]:
        for name, frame in self._read():
            if frame.shape[:2] != self.first.shape[:2]:
                raise ReadError(f"{name} is {size_of(frame)}, but the first frame is {size_of(self.first)}")
            types = {frame.dtype.name, self.first.dtype.name}
            if len(types) > 1 and types != {"uint8", "uint16"}:  # only these two agree on what is white
                raise ReadError(f"{name} holds {frame.dtype}, but the first frame holds {self.first.dtype}")
            yield frame

    def shown(self, frame: NDArray[Any]) -> NDArray[np.uint8]:
        """Return the frame as 8-bit RGB, on one scale for the whole clip."""
        fills_its_type = frame.dtype == np.uint8 or (self._video and self._video.bits < 16)
        return as_rgb(frame, None if fills_its_type else self._levels)

    def name(self, index: int) -> str:
        """Return what to call a file made from this frame, without a suffix."""
        return self.names[index] if self.names else f"{index:06}"

    def possible_names(self, taken: Iterable[str]) -> list[str]:
        """Return at least those of `taken` that `name` may give. A video's header is not trusted for its length."""
        if self.names:
            return self.names[: self._limit]
        numbers = sorted(int(name) for name in taken if name.isdecimal())
        return [self.name(number) for number in numbers if not self._limit or number < self._limit]

    @functools.cached_property
    def _levels(self) -> Levels:
        """Find the scale from all frames, since deep pictures seldom fill their type and the first may be dark."""

        def deep_frames() -> Iterator[NDArray[Any]]:
            with contextlib.suppress(ReadError):  # reported when the segmentation gets there
                yield from (frame for frame in itertools.islice(self, self._limit) if frame.dtype != np.uint8)

        return Levels.of(deep_frames(), stretch=True)

    def _read(self) -> Iterator[tuple[str, NDArray[Any]]]:
        """Yield what to call each frame in an error, and the frame."""
        for index, frame in enumerate(self._video or ()):
            yield f"frame {index} of {self.path}", frame
        for file, pages in self.pictures.items():
            for page, picture in zip(pages, read_pages(file, pages), strict=True):
                # A PNG optimiser leaves some frames of a folder grey and others in colour.
                frame = as_rgb(picture) if picture.dtype == np.uint8 else picture
                yield f"page {page} of {file}" if len(pages) > 1 else str(file), frame


def _pictures(path: Path, ignore: Collection[Path]) -> dict[Path, list[int]]:
    path.stat()
    if path.is_dir():
        ignored = {other.resolve() for other in ignore}
        files = [file for file in files_in(path, PICTURES) if file.resolve() not in ignored]
        if not files:
            raise ReadError(f"{path} holds no pictures ({' '.join(sorted(PICTURES))})")
    else:
        files = [path] if is_picture(path) else []
    return {file: frame_pages(file) for file in files}

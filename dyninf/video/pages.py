"""Which pages of a picture file are frames, and their pixels."""

import contextlib
import itertools
import re
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dyninf.video import samples
from dyninf.video.needs import ReadError, extra

PICTURES = frozenset({".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".webp", ".ppm", ".pgm", ".pnm"})
_TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_SUBFILE_TYPE, _DESCRIPTION, _ORIENTATION, _IMAGE_DEPTH = 254, 270, 274, 32997  # TIFF and EXIF tags
_PREVIEW_OR_MASK = 0b101
# For each EXIF orientation: whether to mirror left and right, and then how many quarter turns to make anticlockwise.
_TURNS = {2: (True, 0), 3: (False, 2), 4: (True, 2), 5: (True, 1), 6: (False, 3), 7: (True, 3), 8: (False, 1)}


def is_picture(path: Path) -> bool:
    """Return whether Pillow should read it. Microscopes give TIFFs odd suffixes, and PyAV would read only one page."""
    return path.suffix.lower() in PICTURES or _is_tiff(path)


def frame_pages(path: Path) -> list[int]:
    """Return the pages that are frames. A damaged one comes last, so that reading reports it after the sound ones."""
    pages, page = [], 0
    try:
        with _opened(path) as picture, _reporting(path):
            if picture.format == "MPO":  # a camera's JPEG, followed by previews or a depth map
                return [0]
            if picture.format != "TIFF":  # an APNG may start with a stand-in for viewers that do not animate
                return list(range(bool(picture.info.get("default_image")), getattr(picture, "n_frames", 1))) or [0]
            for page in itertools.count():
                picture.seek(page)
                if not picture.tag_v2.get(_SUBFILE_TYPE, 0) & _PREVIEW_OR_MASK:
                    pages.append(page)
                if not picture.tag_v2.next:
                    break
    except ReadError:
        return [*pages, page]
    if not pages:
        raise ReadError(f"{path} holds only a preview that can be read: convert it to a plain TIFF")
    return pages


def read_pages(path: Path, pages: Sequence[int]) -> Iterator[NDArray[Any]]:
    """Yield the pages upright, as grey, RGB or RGBA, with the depth and the sign of the file."""
    with _opened(path) as picture, contextlib.ExitStack() as stack:
        second = None
        for page in pages:
            with _reporting(path, page):
                picture.seek(page)
                if picture.format == "TIFF":
                    _refuse_hidden_planes(picture)
                if samples.is_deep_colour(picture):
                    second = second or stack.enter_context(_opened(path))
                    second.seek(page)
                    pixels = samples.deep_colour(picture, second)
                else:
                    pixels = samples.pixels_of(picture)
                mirrored, turns = _turn(picture)
            yield np.rot90(pixels[:, ::-1] if mirrored else pixels, turns)


def read_picture(path: Path) -> NDArray[Any]:
    """Return the pixels of a file that must hold one picture."""
    pages = frame_pages(path)
    if len(pages) > 1:
        raise ReadError(f"{path} has {len(pages)} pages or frames, but must be one picture")
    (pixels,) = read_pages(path, pages)
    return pixels


def animation_rate(path: Path, pages: Sequence[int]) -> float | None:
    """Return the mean frames a second of an APNG or a WebP, as far as it can be read."""
    durations = []
    with contextlib.suppress(ReadError), _opened(path) as picture, _reporting(path):
        for page in pages if picture.format != "TIFF" else ():
            picture.seek(page)
            picture.load()  # a WebP tells the duration only then
            durations.append(picture.info.get("duration", 0))
    return 1000 * len(durations) / sum(durations) if any(durations) else None


def _is_tiff(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(4) in _TIFF_SIGNATURES


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[Any]:
    images = extra("PIL.Image")
    with path.open("rb") as file:
        with _reporting(path):
            picture = images.open(file)
        yield picture


@contextlib.contextmanager
def _reporting(path: Path, page: int = 0) -> Iterator[None]:
    """Turn the many kinds of error that Pillow raises on a damaged file into ReadError, and silence its warnings."""
    try:
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            yield
    except extra("PIL.Image").UnidentifiedImageError as error:
        unread = "a damaged TIFF, or one with samples that cannot be read (64 bits, half floats, floats in colour)"
        raise ReadError(f"{path} is {unread if _is_tiff(path) else 'not a picture'}") from error
    except MemoryError:
        raise
    except Exception as error:
        raise ReadError(f"{f'page {page} of ' if page else ''}{path} cannot be read: {error}") from error


def _refuse_hidden_planes(picture: Any) -> None:
    """Refuse a stack that ImageJ or tifffile put behind one page, of which Pillow sees only the first plane."""
    tags = picture.tag_v2
    stack = re.search(r'(?s)^ImageJ=.*\nimages=(?!1\b)\d|"truncated": true', str(tags.get(_DESCRIPTION)))
    if (stack and not picture.is_animated) or tags.get(_IMAGE_DEPTH, 1) > 1:
        raise ValueError("it keeps a stack in one page: save it with a page for each frame")


def _turn(picture: Any) -> tuple[bool, int]:
    """Return the entry of `_TURNS`; Pillow turns a TIFF itself. Its `exif_transpose` would fail on a mistyped tag."""
    with contextlib.suppress(Exception):  # viewers show a picture with unreadable EXIF as it is stored
        if picture.format != "TIFF":
            return _TURNS[picture.getexif()[_ORIENTATION]]
    return False, 0

"""Labels from a picture of strokes, one pen colour to a label."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from dyninf.video.levels import as_rgb, size_of
from dyninf.video.needs import ReadError

_VISIBLE = 48  # a stroke differs from what it covers by this much in some channel, and JPEG noise by less
_SAME_PEN = 40
_FRINGE = 3  # pixels beside a stroke that anti-aliasing and compression may have tinted
_LEAST_PIXELS = 4
_MOST_PENS = 32


def find_strokes(drawing: NDArray[Any], *views: NDArray[Any]) -> tuple[NDArray[np.int64], NDArray[np.uint8] | None]:
    """Return each pixel's label, -1 off the strokes, and the pens' colours in rising order of (red, green, blue).

    The strokes are on a transparent or plain background, or over one of the `views` of a frame. A grey picture of
    small whole numbers has no pens: it holds label + 1.
    """
    if drawing.shape[:2] != views[0].shape[:2]:
        raise ReadError(f"the scribbles are {size_of(drawing)}, but the frames are {size_of(views[0])}")
    if drawing.ndim == 2 and drawing.max() <= _MOST_PENS and (drawing == drawing.round()).all():
        if drawing.min() < 0:
            raise ReadError(f"the scribbles hold {drawing.min()}: write label + 1, and 0 where there is no stroke")
        return drawing.astype(np.int64) - 1, None
    colours = as_rgb(drawing).astype(np.int16)
    ink = _ink(drawing, colours, views)
    drawn = ink >= _VISIBLE
    unexplained = drawn & (ink >= 0.9 * ndimage.maximum_filter(ink, 3))  # the middle of a stroke is its pure colour
    strokes: dict[tuple[int, ...], NDArray[np.bool_]] = {}
    while unexplained.sum() >= _LEAST_PIXELS:
        pen = _commonest(colours[unexplained])
        stroke = drawn & (_difference(colours, pen) <= _SAME_PEN)
        if (stroke & unexplained).sum() < _LEAST_PIXELS:
            break
        strokes[tuple(pen)] = stroke
        if len(strokes) > _MOST_PENS:
            raise ReadError(
                f"the scribbles have over {_MOST_PENS} colours: draw with solid pens, "
                "on a transparent or plain background or over the first frame"
            )
        drawn = drawn & ~stroke
        unexplained &= ~ndimage.maximum_filter(stroke, 2 * _FRINGE + 1)
    labels = np.full(ink.shape, -1, np.int64)
    pens = sorted(strokes)
    for label, colour in enumerate(pens):
        labels[strokes[colour]] = label
    return labels, np.array(pens, np.uint8).reshape(-1, 3)


def _ink(drawing: NDArray[Any], colours: NDArray[Any], views: tuple[NDArray[Any], ...]) -> NDArray[Any]:
    """Return how plainly each pixel was drawn on, from 0 to 255."""
    if drawing.shape[2:] == (4,) and np.mean(drawing[..., 3] == 0) > 0.05:
        return as_rgb(drawing[..., 3])[..., 0]
    grounds = (*map(as_rgb, views), _commonest(colours[::4, ::4]))
    return min((_difference(colours, ground) for ground in grounds), key=np.sum)


def _difference(first: NDArray[Any], second: NDArray[Any]) -> NDArray[Any]:
    return np.asarray(np.abs(first - second).max(axis=-1))


def _commonest(colours: NDArray[Any]) -> NDArray[Any]:
    """Return the commonest colour, counted in coarse bins since a JPEG repeats no colour exactly."""
    colours = colours.reshape(-1, 3)
    bins = (colours >> 4) @ np.array([256, 16, 1])
    return np.asarray(np.median(colours[bins == np.bincount(bins).argmax()], axis=0), np.int16)

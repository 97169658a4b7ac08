"""Frames of any depth on the scale of 8-bit RGB."""

from collections.abc import Iterable
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

_NARROW = 1 / 8  # of the scale: values that span less would share a few dozen levels
_OVERSHOOT = 1 / 8  # resampling leaves floats a little below black and above white, which is no other scale


class Levels(NamedTuple):
    """The values that stand for black and for white."""

    black: float
    white: float

    @classmethod
    def of(cls, frames: Iterable[NDArray[Any]], *, stretch: bool = False) -> Self:
        """Choose a scale for the frames: from 0 to 1, to 255 or to the top of the bits in use.

        Negative values make it run from the least value to the greatest. With `stretch`, so does a narrow band
        of values, such as a thermal camera's.
        """
        least, most, whole = np.inf, -np.inf, True
        for colours in map(without_alpha, frames):
            finite = colours[np.isfinite(colours)] if colours.dtype.kind == "f" else colours
            if finite.size:
                least, most = min(least, float(finite.min())), max(most, float(finite.max()))
            whole &= colours.dtype.kind in "iu"
        overshoot = 0 if whole else _OVERSHOOT
        white = 2 ** max(8, int(max(most, 0)).bit_length()) * 255 / 256
        if not whole:
            white = 1 if most <= 2 else 255 if most <= 255 * (1 + overshoot) else most
        fits = least >= -overshoot * most and not (stretch and most - least < _NARROW * white)
        return cls(0, white) if fits or least >= most else cls(least, most)

    def scaled(self, frame: NDArray[Any]) -> NDArray[Any]:
        """Return (H, W, 3) with black at 0 and white at 255, not clipped. Bytes are on that scale already."""
        colours = without_alpha(frame)
        if colours.dtype != np.uint8:
            colours = ((colours.astype(np.float64) - self.black) * (255 / (self.white - self.black))).astype(np.float32)
        return np.broadcast_to(colours, (*frame.shape[:2], 3))


def as_rgb(frame: NDArray[Any], levels: Levels | None = None) -> NDArray[np.uint8]:
    """Return (H, W, 3) bytes. By default unsigned 8 and 16 bits span their type, and others the frame's levels."""
    if levels is None:
        spans_type = frame.dtype.kind == "u" and frame.itemsize <= 2
        levels = Levels(0, np.iinfo(frame.dtype).max) if spans_type else Levels.of([frame])
    colours = levels.scaled(frame)
    if colours.dtype != np.uint8:
        colours = np.nan_to_num(colours).clip(0, 255).round()
    return np.ascontiguousarray(colours, np.uint8)


def size_of(picture: NDArray[Any]) -> str:
    return f"{picture.shape[1]}x{picture.shape[0]}"


def without_alpha(frame: NDArray[Any]) -> NDArray[Any]:
    """Return the colour channels, as (H, W, 1 or 3)."""
    frame = np.atleast_3d(frame)
    return frame[..., : 3 if frame.shape[2] > 2 else 1]

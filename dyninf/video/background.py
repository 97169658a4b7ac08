"""Costs that tell what moves from what stays, in front of a fixed camera."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from dyninf.video.inputs import as_frame
from dyninf.video.levels import Levels, size_of

_SHADOW, _GLARE = 0.7, 1.1  # a change of light scales a colour by a factor between these
_LEAST_CHANGE = 18.0  # RGB distance at which the labels cost the same, where the picture is free of noise
_NOISE_WIDTHS = 2.5
_SLOPE = 2.5  # what moving costs at a pixel that matches its background exactly
_MOST_EVIDENCE = 4.0
_DRIFT = 0.25  # grey levels a frame by which the background follows the picture


class Background:
    """The median of sample frames, which then follows slow changes. Label 0 is background and 1 moves.

    Each pixel should be uncovered in most of the samples.
    """

    def __init__(self, samples: Iterable[ArrayLike]) -> None:
        frames = [as_frame(f"samples[{index}]", sample) for index, sample in enumerate(samples)]
        if not frames:
            raise ValueError("a background needs at least one sample frame")
        self._levels: dict[np.dtype[Any], Levels] = {
            kind: Levels.of(frame for frame in frames if frame.dtype == kind) for kind in {one.dtype for one in frames}
        }
        frames = [self._planes(frame) for frame in frames]
        self._colours = _median(frames).astype(np.float32)
        noise = _median([self._distance(frame.astype(np.float32)) for frame in frames])
        self._slope = _SLOPE / (_LEAST_CHANGE + _NOISE_WIDTHS * noise)

    def costs(self, frame: ArrayLike) -> NDArray[np.float64]:
        """Costs (height, width, 2) for the next frame."""
        image = as_frame("frame", frame)
        if image.shape[:2] != self._slope.shape:
            raise ValueError(f"the frame is {size_of(image)}, but the background is {size_of(self._slope)}")
        colours = self._planes(image).astype(np.float32)
        costs = np.full((*self._slope.shape, 2), _SLOPE)
        costs[..., 0] = np.minimum(self._distance(colours) * self._slope, _SLOPE + _MOST_EVIDENCE)
        colours -= self._colours
        # Not in place, since joblib may have mapped the old colours from a file.
        self._colours = np.add(self._colours, colours.clip(-_DRIFT, _DRIFT, out=colours), out=colours)
        return costs

    def _distance(self, colours: NDArray[Any]) -> NDArray[Any]:
        """Return each pixel's distance from the background, under the light that fits best."""
        own, shared, background = (
            np.einsum("cij,cij->ij", first, second)
            for first, second in ((colours, colours), (colours, self._colours), (self._colours, self._colours))
        )
        light = (shared / (background + 1e-3)).clip(_SHADOW, _GLARE)
        return np.asarray(np.sqrt(np.abs(own + light * (light * background - 2 * shared))))

    def _planes(self, frame: NDArray[Any]) -> NDArray[Any]:
        """Return the frame as (3, H, W). Each dtype keeps one scale, so that a dark frame is not made bright."""
        if frame.dtype not in self._levels:
            self._levels[frame.dtype] = Levels.of([frame])
        return np.ascontiguousarray(np.moveaxis(self._levels[frame.dtype].scaled(frame), -1, 0))


def _median(arrays: list[NDArray[Any]]) -> NDArray[Any]:
    stack = np.stack(arrays, axis=-1)
    stack.sort(kind="stable" if stack.dtype == np.uint8 else None)
    return stack[..., (len(arrays) - 1) // 2]

"""Where `dyninf segment` gets each frame's costs: colours, scribbles, files of scores, or motion."""

import argparse
import contextlib
import itertools
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dyninf import tuning
from dyninf.video import Segmenter
from dyninf.video.background import Background
from dyninf.video.needs import ReadError
from dyninf.video.pages import read_picture
from dyninf.video.reading import Clip
from dyninf.video.score_files import read_scores
from dyninf.video.strokes import find_strokes
from dyninf.video.writing import label_colours


class CostSource:
    """Supplies each frame's scores. This base class gives none, so the segmenter uses its own colour models."""

    def __init__(self, labels: int) -> None:
        self.colours = label_colours(labels)
        self.legend: dict[str, str] = {}

    def evidence(self, index: int, frame: NDArray[Any]) -> dict[str, NDArray[Any]]:
        """Return the keyword arguments of `Segmenter.segment` for this frame."""
        return {}

    def finish(self, frames: int) -> None:
        """Raise ReadError if any input is left over at the end of the clip."""


class _Scribbles(CostSource):
    def __init__(self, path: Path, clip: Clip, segmenter: Segmenter) -> None:
        labels, pens = find_strokes(read_picture(path), clip.shown(clip.first), clip.first)
        if len(np.unique(labels[labels >= 0])) < 2:
            raise ReadError(f"{path} needs strokes in two or more colours: one for the background, one for each object")
        super().__init__(int(labels.max()) + 1)
        if pens is not None:
            self.colours = pens
            self.legend["labels"] = "  ".join(f"{label}=#{pen.tobytes().hex()}" for label, pen in enumerate(pens))
        segmenter.scribble(labels)


class _Scores(CostSource):
    def __init__(self, path: Path, kind: str, clip: Clip) -> None:
        self._path, self._kind = path, kind
        scores = read_scores(path, clip.first.shape[:2], clip.length)
        first = next(scores, None)
        if first is None:
            raise ReadError(f"{path} holds no scores")
        super().__init__(max(2, first.shape[-1]))
        self._scores = itertools.chain([first], scores)

    def evidence(self, index: int, frame: NDArray[Any]) -> dict[str, NDArray[Any]]:
        stored = next(self._scores, None)
        if stored is None:
            raise ReadError(f"{self._path} has no scores for frame {index}")
        scores = np.ascontiguousarray(stored, float)
        probabilities = self._kind == "probabilities"
        if stored.dtype == bool and not probabilities:
            raise ReadError(f"{self._path} holds booleans, which can be probabilities but not {self._kind}")
        if probabilities and stored.dtype == np.uint8 and scores.max() > 1:
            scores /= 255
        if probabilities and (scores.min() < 0 or scores.max() > 1.001):
            raise ReadError(
                f"the scores of frame {index} run from {scores.min():.3g} to {scores.max():.3g}, so they are not "
                "probabilities: add --scores-are logits or --scores-are costs"
            )
        if (classes := max(2, scores.shape[-1])) != len(self.colours):
            raise ReadError(f"frame {index} has {classes} classes, but the first has {len(self.colours)}")
        if scores.shape[-1] == 1:  # of label 1
            scores = np.minimum(scores[..., 0], 1 if probabilities else np.inf)
        return {self._kind: scores}

    def finish(self, frames: int) -> None:
        if next(self._scores, None) is not None:
            raise ReadError(f"{self._path} has scores for more than the {frames} frames (--frames {frames} allows it)")


class _Motion(CostSource):
    def __init__(self, clip: Clip) -> None:
        super().__init__(2)
        samples: list[NDArray[Any]] = []
        stride = 1
        with contextlib.suppress(ReadError):  # reported when the segmentation gets there
            for index, frame in enumerate(itertools.islice(clip, tuning.BACKGROUND_FRAMES)):
                if index % stride == 0:
                    samples.append(clip.shown(frame))
                if len(samples) > tuning.BACKGROUND_SAMPLES:  # the length may be unknown, so thin them out on the way
                    samples, stride = samples[::2], 2 * stride
        if len(samples) < 3:
            raise ReadError("--moving needs at least 3 frames to find the background")
        self._clip, self._background = clip, Background(samples)

    def evidence(self, index: int, frame: NDArray[Any]) -> dict[str, NDArray[Any]]:
        return {"costs": self._background.costs(self._clip.shown(frame))}


def choose(arguments: argparse.Namespace, clip: Clip, segmenter: Segmenter) -> CostSource:
    if arguments.scribbles:
        return _Scribbles(arguments.scribbles, clip, segmenter)
    if arguments.scores:
        return _Scores(arguments.scores, arguments.scores_are or "probabilities", clip)
    return _Motion(clip) if arguments.moving else CostSource(arguments.colours)

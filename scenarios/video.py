"""A generated clip with known masks: the accuracy and flicker of a segmenter, against each pixel's best class."""

import argparse
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from matplotlib.image import imsave
from numpy.typing import NDArray
from scipy import ndimage

from dyninf.video import Segmenter
from dyninf.video.writing import heatmap, overlay
from scenarios import running

CLASSES = 3
TEMPORAL = 0.5


class Shot(NamedTuple):
    frame: NDArray[np.uint8]
    truth: NDArray[Any]
    logits: NDArray[Any]


class Quality(NamedTuple):
    accuracy: float  # share of pixels
    overlap: float  # intersection over union, the mean of the two objects
    flicker: float  # share of the pixels whose true label stayed that changed label


def clip(frames: int, scale: float = 1.0, seed: int = 0) -> Iterator[Shot]:
    """A ball passes behind a box. The logits stand in for a network's: blurred, with speckle and blotches."""
    random = np.random.default_rng(seed)
    height, width = max(8, round(144 * scale)), max(8, round(192 * scale))
    down, across = np.indices((height, width)) / height

    def blotches(size: float, depth: int) -> NDArray[Any]:
        field = ndimage.gaussian_filter(random.normal(size=(height, width, depth)), (size, size, 0))
        return np.asarray(field / field.std())

    scene = np.array([95, 125, 105]) + 12 * blotches(5 * scale, 3)
    for time in np.arange(frames) / 60:
        truth = np.zeros((height, width), int)
        truth[np.hypot(down - 0.42, across - 0.67 + 0.4 * np.cos(3 * time)) < 0.19] = 1
        truth[(abs(down - 0.62) < 0.22) & (abs(across - 0.7 - 0.3 * np.cos(2 * time)) < 0.13)] = 2
        paint = np.array([[0, 0, 0], [190, 150, 90], [90, 95, 160]])[truth]
        frame = np.where(truth[..., None] > 0, paint, scene) + random.normal(0, 6, scene.shape)
        logits = 3 * ndimage.gaussian_filter(np.eye(CLASSES)[truth], (1.5 * scale, 1.5 * scale, 0))
        logits += random.normal(0, 0.8, logits.shape) + 0.9 * blotches(2.5 * scale, CLASSES)
        yield Shot(frame.clip(0, 255).astype(np.uint8), truth, logits)


def quality(masks: NDArray[Any], truths: NDArray[Any]) -> Quality:
    pairs = [(masks == label, truths == label) for label in range(1, CLASSES)]
    overlap = np.mean([(found & true).sum() / (found | true).sum() for found, true in pairs])
    flicker = (masks[1:] != masks[:-1])[truths[1:] == truths[:-1]].mean()
    return Quality(float(np.mean(masks == truths)), float(overlap), float(flicker))


def main(arguments: Sequence[str] | None = None) -> dict[str, Quality]:
    parser = argparse.ArgumentParser(prog="python -m scenarios.video", description=__doc__)
    parser.add_argument("--frames", type=int, default=40, help="at least 2; default 40")
    parser.add_argument("--scale", type=running.positive, default=1.0, help="multiplies both sides of the frames")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("-o", "--output", type=Path, default="video.png", help="the picture to write")
    options = parser.parse_args(arguments)
    if options.frames < 2:
        parser.error("flicker needs at least 2 frames")
    shots = list(clip(options.frames, options.scale, options.seed))
    masks = {"per-pixel argmax": np.array([shot.logits.argmax(axis=-1) for shot in shots])}
    for name, temporal in (("smoothed", 0.0), (f"smoothed, temporal={TEMPORAL}", TEMPORAL)):
        segmenter = Segmenter(temporal=temporal)
        masks[name] = np.array([segmenter.segment(shot.frame, logits=shot.logits).mask for shot in shots])
    qualities = {name: quality(found, np.array([shot.truth for shot in shots])) for name, found in masks.items()}
    print(f"{'':<24} {'accuracy':>9} {'IoU':>7} {'flicker':>8}")
    for name, (accuracy, overlap, flicker) in qualities.items():
        print(f"{name:<24} {accuracy:>9.2%} {overlap:>7.3f} {flicker:>8.3%}")
    frame, (argmax, *_, steady) = shots[-1].frame, masks.values()
    panels = [frame, overlay(frame, argmax[-1]), overlay(frame, steady[-1]), heatmap(segmenter.messages())]
    imsave(options.output, np.hstack(panels))
    print(f"wrote {options.output}: the last frame, its argmax, its mask and its messages")
    return qualities


if __name__ == "__main__":
    main()

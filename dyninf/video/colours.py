"""Costs from a pixel's colour: its distance to a palette, or how often each class's scribbles cover it."""

import math
import warnings

import numpy as np

from dyninf import tuning
from dyninf._jit import Floats, Floats32, entry

MOST_SCRIBBLED_CLASSES = 64  # each takes a megabyte of table


class Palette:
    """The k-means colours of one frame. A class costs the distance to its colour, up to a cap."""

    def __init__(self, pixels: Floats, count: int, seed: int) -> None:
        from scipy.cluster.vq import kmeans2  # slow to import

        colours, rng = pixels.reshape(-1, pixels.shape[-1]), np.random.default_rng(seed)
        sample = rng.choice(colours, min(len(colours), tuning.PALETTE_SAMPLE), replace=False)
        centres = np.unique(sample, axis=0)
        self.is_blank = len(centres) == 1
        if len(centres) > count:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "One of the clusters is empty")  # it keeps its last colour
                centres, _ = kmeans2(sample, count, tuning.PALETTE_ITERATIONS, minit="++", seed=rng)
        self.count = count
        self._centres = centres[np.argsort(centres.sum(axis=1), kind="stable")].reshape(-1)
        self._steepness = tuning.PALETTE_STEEPNESS / (float(np.ptp(pixels)) or 1.0)

    def costs(self, pixels: Floats) -> Floats:
        costs = np.empty((*pixels.shape[:2], self.count))
        _distance_costs(
            pixels.reshape(-1), pixels.shape[-1], self._centres, self._steepness, self.count, costs.reshape(-1)
        )
        return costs


@entry
def _distance_costs(
    pixels: Floats, channels: int, centres: Floats, steepness: float, classes: int, costs: Floats
) -> None:
    """Write into `costs` (n * classes,) the capped distances from `pixels` (n * channels,) to the `centres`.

    `centres` is (used * channels,). Classes beyond those, left over when a frame has too few colours, cost the most.
    """
    used = len(centres) // channels
    for pixel in range(len(pixels) // channels):
        for label in range(used):
            if channels == 1:
                distance = abs(pixels[pixel] - centres[label]) * math.sqrt(3.0)  # as the same grey in RGB
            else:
                red = pixels[3 * pixel] - centres[3 * label]
                green = pixels[3 * pixel + 1] - centres[3 * label + 1]
                blue = pixels[3 * pixel + 2] - centres[3 * label + 2]
                distance = math.sqrt(red * red + green * green + blue * blue)
            costs[pixel * classes + label] = min(distance * steepness, tuning.LARGEST_COLOUR_COST)
        for label in range(used, classes):
            costs[pixel * classes + label] = tuning.LARGEST_COLOUR_COST


class Histograms:
    """A table of ``-log P(class | colour)``, from blurred histograms of each class's sample of colours."""

    def __init__(self, samples: dict[int, Floats], count: int, darkest: float, brightest: float) -> None:
        bins, spread = tuning.COLOUR_BINS, brightest - darkest or 1.0
        self.count = count
        self._low = darkest - tuning.COLOUR_MARGIN * spread
        self._bins_per_unit = bins / (spread * (1 + 2 * tuning.COLOUR_MARGIN))
        channels = next(iter(samples.values())).shape[1]
        densities = np.zeros((count, bins**channels), np.float32)
        for label, colours in samples.items():
            cells = np.clip((colours - self._low) * self._bins_per_unit, 0, bins - 1).astype(np.int64)
            counts = np.bincount(np.ravel_multi_index(tuple(cells.T), (bins,) * channels), minlength=bins**channels)
            densities[label] = _blurred(counts / len(colours), channels)
        densities /= densities.sum(axis=0)
        self._table = -np.log(np.maximum(densities, math.exp(-tuning.LARGEST_COLOUR_COST))).T.reshape(-1)

    def costs(self, pixels: Floats) -> Floats:
        costs, channels = np.empty((*pixels.shape[:2], self.count)), pixels.shape[-1]
        _look_up(
            pixels.reshape(-1), channels, self._low, self._bins_per_unit, self._table, self.count, costs.reshape(-1)
        )
        return costs


def _blurred(histogram: Floats, channels: int) -> Floats:
    steps = np.arange(tuning.COLOUR_BINS)
    total = np.zeros_like(histogram)
    for width, share in tuning.COLOUR_BLURS:
        spreading = np.exp(-0.5 * np.minimum(((steps[:, None] - steps) / width) ** 2, 100))
        spreading /= spreading.sum(axis=1, keepdims=True)
        blurred = histogram
        for _ in range(channels):  # blur the first axis and move it last
            blurred = blurred.reshape(len(steps), -1).T @ spreading
        total += share * blurred.reshape(-1)
    return total


@entry
def _look_up(
    pixels: Floats, channels: int, low: float, bins_per_unit: float, table: Floats32, classes: int, costs: Floats
) -> None:
    """Write into `costs` (n * classes,) the rows of `table` (cells * classes,) for `pixels` (n * channels,)."""
    for pixel in range(len(pixels) // channels):
        cell = 0
        for index in range(pixel * channels, (pixel + 1) * channels):
            position = min(max((pixels[index] - low) * bins_per_unit, 0.0), tuning.COLOUR_BINS - 1.0)
            cell = cell * tuning.COLOUR_BINS + int(position)
        for label in range(classes):
            costs[pixel * classes + label] = table[cell * classes + label]

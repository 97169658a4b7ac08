"""Four models like those of the paper on fusion moves. `other=True` gives a second instance of each."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.spatial.distance import cdist
from skimage import color, data

import dyninf
from scenarios.workloads import Floats, Ints, resized

DENOISING_SHAPE = (161, 241)
NOISE = 20.0
# An expert a row: its weight, then its filter over a 2x2 window. They see upright edges, level edges and corners.
EXPERTS = np.array(
    [[0.7, 0.12, -0.12, 0.12, -0.12], [0.7, 0.12, 0.12, -0.12, -0.12], [0.7, 0.2, -0.2, -0.2, 0.2]],
)

MOST_LINKS = 8  # into or out of a detection, so factors have up to 9 nodes
BROKEN_TRACK, TRACK_END, DIVISION = 1000.0, 4.0, 3.0

CHARACTER_SIDE = 96
# By offset. Pixels in a row or column tend to agree, and those further apart on a diagonal tend to differ.
COUPLINGS = {offset: 1.0 for step in (1, 2, 3, 4, 6, 8, 12) for offset in ((0, step), (step, 0))} | {
    offset: -0.75 for step in (3, 4, 6, 8, 12) for offset in ((step, step), (step, -step))
}


def experts_cost(labels: Any, experts: Any) -> float:
    """Student-t experts on one 2x2 window. `experts` is `EXPERTS`, flat."""
    cost = 0.0
    for first in range(0, len(experts), 5):
        response = 0.0
        for corner in range(4):
            response += experts[first + 1 + corner] * labels[corner]
        cost += experts[first] * math.log(1 + 0.5 * response * response)
    return cost


@dataclass(frozen=True)
class Denoising:
    clean: Floats
    noisy: Floats

    def model(self) -> dyninf.Model:
        model = dyninf.Model((self.noisy.reshape(-1, 1) - np.arange(256)) ** 2 / (2 * NOISE**2))
        windows = sliding_window_view(np.arange(self.noisy.size).reshape(self.noisy.shape), (2, 2))
        model.add_factors(windows.reshape(-1, 4), dyninf.Compiled(experts_cost, EXPERTS.ravel(), lowest=0))
        return model


def denoising(other: bool = False, scale: float = 1.0) -> Denoising:
    """`coffee` (or `chelsea`) in greys, with Gaussian noise."""
    clean = 255 * color.rgb2gray(resized(data.chelsea() if other else data.coffee(), DENOISING_SHAPE, scale) / 255)
    return Denoising(clean, np.clip(clean + np.random.default_rng(0).normal(0, NOISE, clean.shape), 0, 255))


@dataclass(frozen=True)
class Matching:
    points: Floats  # (n, 2)
    targets: Floats
    truth: Ints
    unaries: Floats

    def model(self) -> dyninf.Model:
        """Each pair of points wants two different targets as far apart as they are."""
        pairs = np.transpose(np.triu_indices(len(self.points), 1))
        apart = cdist(self.points, self.points)[tuple(pairs.T)]
        tables = np.minimum(abs(apart[:, None, None] - cdist(self.targets, self.targets)), 0.3)
        model = dyninf.Model(self.unaries)
        model.add_factors(pairs, dyninf.Table(np.where(np.eye(len(self.targets)), np.inf, tables)))
        return model


def matching(other: bool = False, scale: float = 1.0) -> Matching:
    """Random points, and the same turned, jittered and shuffled. Each has one noisy feature."""
    rng, count = np.random.default_rng(int(other)), max(4, round(21 * scale))
    points, truth, features = rng.random((count, 2)), rng.permutation(count), rng.normal(size=count)
    turn = np.array([[0.8, 0.6], [-0.6, 0.8]])
    targets = ((points - 0.5) @ turn + 0.5 + rng.normal(0, 0.04, points.shape))[truth.argsort()]
    seen = (features + rng.normal(0, 1, count))[truth.argsort()]
    return Matching(points, targets, truth, 0.1 * abs(features[:, None] - seen))


@dataclass(frozen=True)
class Tracking:
    """A binary node for each detection, and then one for each candidate link."""

    places: Floats  # (detections, 2)
    frames: Ints
    costs: Floats  # of accepting each detection
    links: Ints  # (links, 2): from a detection to one in the next frame

    def model(self) -> dyninf.Model:
        steps = np.diff(self.places[self.links], axis=1)[:, 0]
        costs = np.r_[self.costs, 2 * (steps**2).sum(axis=1)]
        model = dyninf.Model(np.c_[np.zeros(len(costs)), costs])
        for detection, frame in enumerate(self.frames):
            for end, last_frame, two_links in ((0, self.frames.max(), DIVISION), (1, 0, BROKEN_TRACK)):
                if frame != last_frame:
                    links = len(self.places) + np.flatnonzero(self.links[:, end] == detection)
                    model.add_factors([[detection, *links]], dyninf.Table(_flow_table(len(links), two_links)))
        return model


def _flow_table(links: int, two_links: float) -> Floats:
    """A rejected detection has no link. An accepted one has one, or pays for none or for two."""
    used = np.indices((2,) * links).sum(axis=0)
    by_count = np.array([[0, *[BROKEN_TRACK] * 3], [TRACK_END, 0, two_links, BROKEN_TRACK]])
    return np.asarray(by_count[:, np.minimum(used, 3)])


def tracking(other: bool = False, scale: float = 1.0) -> Tracking:
    """Cells that drift and now and then divide, over 10 frames, seen among false detections."""
    rng, count = np.random.default_rng(int(other)), max(3, round(60 * scale**2))
    side = math.sqrt(count)
    cells, places, costs = rng.uniform(0, side, (count, 2)), [], []
    for _ in range(10):
        cells = np.r_[cells, cells[rng.random(len(cells)) < 0.04]]
        cells += rng.normal(0, 0.3, cells.shape)
        places.append(np.r_[cells, rng.uniform(0, side, (count // 3, 2))])
        costs.append(np.r_[rng.normal(-3, 1.5, len(cells)), rng.normal(1, 1.5, count // 3)])
    frames, everywhere = np.repeat(np.arange(10), list(map(len, places))), np.concatenate(places)
    distances = np.where(frames[:, None] + 1 == frames, cdist(everywhere, everywhere), np.inf)
    ranks = [distances.argsort(axis).argsort(axis) for axis in (0, 1)]
    links = np.argwhere((np.maximum(*ranks) < MOST_LINKS) & (distances < 1.5))
    return Tracking(everywhere, frames, np.concatenate(costs), links)


@dataclass(frozen=True)
class Character:
    """A node for each hidden pixel: 1 is ink."""

    ink: Ints
    hidden: Any  # a mask

    def model(self) -> dyninf.Model:
        known, ids = np.where(self.hidden, 0, 2 * self.ink - 1), np.full(self.ink.shape, -1)
        ids[self.hidden] = np.arange(self.hidden.sum())
        field = np.zeros(known.shape)
        for (down, across), coupling in COUPLINGS.items():
            field += coupling * (_shifted(known, (down, across), 0) + _shifted(known, (-down, -across), 0))
        model = dyninf.Model(np.outer(field[self.hidden], [1, -1]))
        for offset, coupling in COUPLINGS.items():
            pairs = np.c_[ids.ravel(), _shifted(ids, offset, -1).ravel()]
            model.add_factors(pairs[pairs.min(axis=1) >= 0], dyninf.Potts(), weights=2 * coupling)
        return model


def _shifted(picture: Ints, offset: tuple[int, int], outside: int) -> Ints:
    margin = max(map(abs, offset))
    padded = np.roll(np.pad(picture, margin, constant_values=outside), offset, axis=(0, 1))
    return padded[margin:-margin, margin:-margin]


def character(other: bool = False, scale: float = 1.0) -> Character:
    """Random level and upright strokes, 5 pixels wide, with a diagonal band hidden."""
    rng, side = np.random.default_rng(int(other)), max(24, round(CHARACTER_SIDE * scale))
    ink = np.zeros((side, side), np.int64)
    for canvas in (ink, ink.T):
        for top in range(3, side - 8, 14):
            first = top + rng.integers(4)
            canvas[first : first + 5, rng.integers(side // 2 - 4) : side - rng.integers(side // 2 - 4)] = 1
    rows, columns = np.indices(ink.shape)
    return Character(ink, abs(rows - columns) < 10)

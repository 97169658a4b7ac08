"""The arrays of the models that the scenarios solve and the benchmarks time.

Each workload takes `other=True` for a second picture, to check inputs that nothing was tuned on,
and `scale`, which multiplies both sides of the picture.
"""

from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray
from scipy.cluster.vq import kmeans2
from skimage import data, transform
from skimage.segmentation import slic

import dyninf

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]

SEGMENTATION_SHAPE = (375, 500)
STEREO_SHAPE = (250, 370)
INPAINTING_SHAPE = (128, 128)
DISPARITIES = 2 * np.arange(16)


@dataclass(frozen=True)
class GridProblem:
    """A four-connected model of a picture. Its edges run down, then right, as in `dyninf.grid`."""

    picture: Floats  # (H, W, 3), from 0 to 255
    costs: Floats  # (H, W, K)
    weights: list[Floats]  # (H-1, W) and (H, W-1)
    palette: Floats  # (K, 3): the colour in which to draw each label
    potential: dyninf.Potential = field(default_factory=dyninf.Potts)

    @property
    def unaries(self) -> Floats:
        return self.costs.reshape(-1, self.costs.shape[-1])

    @property
    def node_ids(self) -> Ints:
        return np.arange(len(self.unaries)).reshape(self.costs.shape[:2])

    @property
    def edges(self) -> Ints:
        return neighbouring_pairs(self.node_ids)

    @property
    def edge_weights(self) -> Floats:
        return np.concatenate([direction.ravel() for direction in self.weights])

    def model(self) -> dyninf.Model:
        return dyninf.grid(self.costs, self.potential, weights=self.weights)


def neighbouring_pairs(values: Ints) -> Ints:
    """The values at the two ends of every edge of a grid, (edges, 2)."""
    down = np.stack([values[:-1], values[1:]], axis=-1)
    right = np.stack([values[:, :-1], values[:, 1:]], axis=-1)
    return np.concatenate([down.reshape(-1, 2), right.reshape(-1, 2)])


def resized(picture: NDArray[np.uint8], shape: tuple[int, int], scale: float) -> Floats:
    sides = [round(side * scale) for side in shape]
    return np.asarray(transform.resize(picture, sides, preserve_range=True, anti_aliasing=True), dtype=float)


def greys(count: int) -> Floats:
    return np.linspace(0, 255, count)[:, None] * np.ones(3)


def segmentation(other: bool = False, scale: float = 1.0, colours: int = 21) -> GridProblem:
    """Label each pixel of `coffee` (or `astronaut`) with one of its k-means colours."""
    picture = resized(data.astronaut() if other else data.coffee(), SEGMENTATION_SHAPE, scale)
    return colour_problem(picture, kmeans_palette(picture, colours))


def kmeans_palette(picture: Floats, colours: int) -> Floats:
    pixels = picture.reshape(-1, 3)
    sample = np.random.default_rng(0).choice(pixels, min(len(pixels), 10_000), replace=False)
    palette, _ = kmeans2(sample, colours, iter=30, minit="++", seed=0)
    return np.asarray(palette)


def colour_problem(picture: Floats, palette: Floats) -> GridProblem:
    distances = np.linalg.norm(picture[:, :, None] - palette, axis=-1)
    return GridProblem(picture, np.minimum(distances / 10, 8), dyninf.contrast_weights(picture, 2.0), palette)


def cooccurrence_segmentation(other: bool = False, scale: float = 1.0) -> GridProblem:
    """Segmentation with a general table: two colours are cheap neighbours if they often touch in the picture."""
    problem = segmentation(other, scale)
    touching = neighbouring_pairs(problem.costs.argmin(axis=-1))
    counts = np.ones((len(problem.palette),) * 2)  # a pair never seen is dear, not forbidden
    np.add.at(counts, tuple(touching.T), 1)
    counts += counts.T
    surprise = np.log(np.sqrt(np.outer(counts.diagonal(), counts.diagonal())) / counts)
    return replace(problem, potential=dyninf.Table(surprise / surprise.mean()))


def _rendered_pair(scale: float) -> tuple[Floats, Floats]:
    """A second stereo pair, as scikit-image ships only one: `chelsea`, cut into slanted planes, with camera noise."""
    rng = np.random.default_rng(0)
    right = resized(data.chelsea(), STEREO_SHAPE, scale)
    planes = slic(right / 255, n_segments=20, start_label=0)
    rows, columns = np.indices(planes.shape)
    disparity = rng.uniform(0, 22, planes.max() + 1)[planes] + 8 * rows / len(rows)
    left = right[rows, np.maximum(columns - np.rint(disparity).astype(int), 0)]
    return left + rng.normal(0, 2, left.shape), right + rng.normal(0, 2, right.shape)


def stereo(other: bool = False, scale: float = 1.0) -> GridProblem:
    """Label each pixel of the left view of `stereo_motorcycle` with one of 16 disparities."""
    if other:
        left, right = _rendered_pair(scale)
    else:
        left, right = (resized(view, STEREO_SHAPE, scale) for view in data.stereo_motorcycle()[:2])
    matches = np.maximum(np.arange(left.shape[1])[:, None] - DISPARITIES, 0)
    differences = np.abs(left[:, :, None] - right[:, matches]).mean(axis=-1)
    costs = np.ascontiguousarray(np.minimum(differences, 20))
    return GridProblem(left, costs, dyninf.contrast_weights(left, 10.0), greys(len(DISPARITIES)))


def photograph_to_inpaint(other: bool = False, scale: float = 1.0) -> Floats:
    return resized(data.coins() if other else data.camera(), INPAINTING_SHAPE, scale)


def inpainting(other: bool = False, scale: float = 1.0) -> GridProblem:
    """Give one of 256 greys to each pixel of a noisy, scratched `camera` (or `coins`). A scratch has no costs."""
    clean = photograph_to_inpaint(other, scale)
    noisy = np.clip(clean + np.random.default_rng(0).normal(0, 10, clean.shape), 0, 255)
    rows, columns = np.indices(clean.shape)
    scratched = np.asarray(((rows + 2 * columns) % 61 < 6) | (rows % 43 >= 40))
    costs = np.where(scratched[..., None], 0, (noisy[..., None] - np.arange(256)) ** 2 / 100)
    picture = np.where(scratched[..., None], (255, 0, 0), noisy[..., None])
    weights = [np.full(np.diff(clean, axis=axis).shape, 0.01) for axis in (0, 1)]
    return GridProblem(picture, costs, weights, greys(256), dyninf.TruncatedQuadratic(cap=900))


def tiled(problem: GridProblem, down: int, across: int) -> GridProblem:
    """Copies of a problem side by side. An edge across a seam takes the weight of the edge before it."""
    vertical, horizontal = problem.weights
    vertical = np.tile(np.pad(vertical, ((0, 1), (0, 0)), "edge"), (down, across))[:-1]
    horizontal = np.tile(np.pad(horizontal, ((0, 0), (0, 1)), "edge"), (down, across))[:, :-1]
    picture, costs = (np.tile(array, (down, across, 1)) for array in (problem.picture, problem.costs))
    return GridProblem(picture, costs, [vertical, horizontal], problem.palette, problem.potential)


def cropped(problem: GridProblem, height: int, width: int) -> GridProblem:
    vertical, horizontal = problem.weights
    weights = [vertical[: height - 1, :width].copy(), horizontal[:height, : width - 1].copy()]
    picture, costs = (array[:height, :width].copy() for array in (problem.picture, problem.costs))
    return GridProblem(picture, costs, weights, problem.palette, problem.potential)


@dataclass(frozen=True)
class Patch:
    """An edit: `delta`, of shape (side * side, K), is added to the costs of a square of pixels."""

    top: int
    left: int
    side: int
    delta: Floats

    def nodes(self, width: int) -> Ints:
        steps = np.arange(self.side)
        return ((self.top + steps)[:, None] * width + self.left + steps).ravel()


def patch(problem: GridProblem, side: int, rng: np.random.Generator) -> Patch:
    """In a random square, one label gets 4 cheaper and all get N(0, 0.5) noise."""
    height, width, labels = problem.costs.shape
    side = min(side, height, width)
    delta = rng.normal(0, 0.5, (side * side, labels))
    delta[:, rng.integers(labels)] -= 4
    return Patch(int(rng.integers(height - side + 1)), int(rng.integers(width - side + 1)), side, delta)

"""Models on 2-D and 3-D grids."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from dyninf._jit import Floats, entry
from dyninf.model import checks
from dyninf.model.model import Model
from dyninf.model.potentials.contract import Potential

# The step to the neighbour in each direction, by (dimensions, neighbours).
_STEPS: dict[tuple[int, int], list[tuple[int, ...]]] = {
    (2, 4): [(1, 0), (0, 1)],
    (2, 8): [(1, 0), (0, 1), (1, 1), (1, -1)],
    (3, 6): [(1, 0, 0), (0, 1, 0), (0, 0, 1)],
}
_WINDOW = {0: slice(None), 1: slice(None, -1), -1: slice(1, None)}  # the positions that can take a step

Window = tuple[slice, ...]


def _edge_ends(dimensions: int, neighbours: int) -> list[tuple[Window, Window]]:
    """Return, for each direction, the slices that pick the first and the second end of its edges."""
    if (dimensions, neighbours) not in _STEPS:
        raise ValueError(f"neighbours is {neighbours!r}: a 2-D grid has 4 or 8, and a 3-D grid has 6")
    steps = _STEPS[dimensions, neighbours]
    return [(tuple(_WINDOW[d] for d in step), tuple(_WINDOW[-d] for d in step)) for step in steps]


def grid(costs: ArrayLike, potential: Potential, weights: Any = 1.0, *, neighbours: int | None = None) -> Model:
    """A model with a node for each cell of `costs`, (H, W, K) or (D, H, W, K), and a factor on each edge.

    `neighbours` is 4 (the default) or 8 in 2-D, and 6 in 3-D. `weights` is a scalar, or has one
    scalar or array for each direction: along axis 0, along axis 1, then along axis 2 in 3-D, or
    down-right and down-left with 8 neighbours. An array is one shorter than the grid on each axis
    that its direction moves along. Nodes are numbered row-major; `model.edges` runs direction by
    direction, each row-major.
    """
    costs = checks.as_costs("costs", costs)
    shape = costs.shape[:-1]
    if len(shape) not in (2, 3):
        raise ValueError(f"costs has shape {costs.shape}, but must have shape (H, W, K) or (D, H, W, K)")
    directions = _edge_ends(len(shape), 2 * len(shape) if neighbours is None else neighbours)
    if not isinstance(weights, list | tuple):
        weights = checks.as_numbers("weights", weights)
        weights = weights if weights.ndim else [weights] * len(directions)
    if len(weights) != len(directions):
        raise ValueError(
            f"weights has {len(weights)} entries, but must have one for each of {len(directions)} directions"
        )

    ids = np.arange(math.prod(shape)).reshape(shape)
    pairs = [np.stack([ids[first], ids[second]], axis=-1) for first, second in directions]
    flat_weights = [checks.as_weights(f"weights[{d}]", weights[d], pairs[d].shape[:-1]) for d in range(len(pairs))]
    model = Model(costs.reshape(ids.size, costs.shape[-1]))
    model.add_factors(np.concatenate(pairs, axis=None).reshape(-1, 2), potential, np.concatenate(flat_weights))
    model._grid_shape, model._edge_count = shape, model.n_factors
    return model


def contrast_weights(image: ArrayLike, scale: float = 1.0, floor: float = 0.2, *, neighbours: int = 4) -> list[Floats]:
    """Weights for `grid` that are low across the image's edges: ``scale * (floor + exp(-d / (2 mean d)))``.

    d is the squared distance between the two pixels. `image` is (H, W) or (H, W, channels); with
    ``neighbours=6`` it is (D, H, W) or (D, H, W, channels).
    """
    dimensions = 3 if neighbours == 6 else 2
    pixels = checks.as_floats("image", image)
    if pixels.ndim not in (dimensions, dimensions + 1):
        raise ValueError(
            f"image has shape {pixels.shape}, but must have {dimensions} axes, then one of channels if any"
        )
    checks.require("image", pixels, np.isfinite(pixels), "a pixel must be finite")
    pixels = pixels if pixels.ndim > dimensions else pixels[..., None]
    weights, shapes, _ = flat_contrast_weights(pixels, scale, floor, neighbours)
    parts = np.split(weights, np.cumsum([math.prod(shape) for shape in shapes[:-1]]))
    return [part.reshape(shape) for part, shape in zip(parts, shapes, strict=True)]


def flat_contrast_weights(
    pixels: Floats, scale: float, floor: float, neighbours: int
) -> tuple[Floats, list[tuple[int, ...]], float]:
    """Return the contrast weights of checked pixels in edge order, the shape of each direction, and the mean d."""
    shape, flat = pixels.shape[:-1], pixels.reshape(-1)
    directions = _edge_ends(len(shape), neighbours)
    shapes = [pixels[first].shape[:-1] for first, _ in directions]
    distances, shifted = np.empty(sum(map(math.prod, shapes))), np.empty(shape)
    start = 0
    for (first, _), step in zip(directions, _STEPS[len(shape), neighbours], strict=True):
        if (part := shifted[first]).size:
            # Each pixel against the one a step later in memory; `first` drops the pairs that wrap round.
            offset = sum(move * math.prod(pixels.shape[axis + 1 :]) for axis, move in enumerate(step))
            count = shifted.size - offset // max(1, pixels.shape[-1])
            squared_distances(flat, flat[offset:], pixels.shape[-1], shifted.reshape(-1)[:count])
            distances[start : start + part.size].reshape(part.shape)[...] = part
            start += part.size
    mean = float(distances.sum()) / max(1, distances.size)
    return weigh_distances(distances, mean, scale, floor), shapes, mean


@entry
def squared_distances(first: Floats, second: Floats, channels: int, distances: Floats) -> None:
    """Write into `distances` (n,) the squared distances between the first n pixels of two flat images."""
    for pixel in range(len(distances)):
        total = 0.0
        for index in range(pixel * channels, (pixel + 1) * channels):
            difference = first[index] - second[index]
            total += difference * difference
        distances[pixel] = total


def weigh_distances(distances: Floats, mean: float, scale: float, floor: float) -> Floats:
    """Turn squared distances into contrast weights, in place."""
    distances *= -1 / max(2 * mean, 1e-200)
    np.exp(distances, out=distances)
    distances += floor
    distances *= scale
    return distances

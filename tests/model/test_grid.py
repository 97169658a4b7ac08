"""Grids against neighbours listed one pixel at a time."""

import numpy as np
import pytest

import dyninf
from tests.support import checks, examples
from tests.support.oracle import Potential

STEPS = {
    4: [(1, 0), (0, 1)],
    8: [(1, 0), (0, 1), (1, 1), (1, -1)],
    6: [(1, 0, 0), (0, 1, 0), (0, 0, 1)],
}
GRIDS = [((3, 4), 4), ((3, 4), 8), ((2, 3, 4), 6), ((1, 5), 4), ((4, 1), 8), ((1, 1), 4), ((3, 1, 2), 6)]


def neighbour_pairs(shape, neighbours):
    ids = {cell: node for node, cell in enumerate(np.ndindex(shape))}
    moves = [(cell, tuple(np.add(cell, step))) for step in STEPS[neighbours] for cell in ids]
    return np.array([(ids[cell], ids[other]) for cell, other in moves if other in ids], int).reshape(-1, 2)


@pytest.mark.parametrize(("shape", "neighbours"), GRIDS)
@pytest.mark.parametrize("form", ["scalar", "scalars", "arrays"])
def test_edges_run_direction_by_direction_with_their_own_weights(shape, neighbours, form):
    rng = np.random.default_rng(0)
    costs, labels = rng.normal(size=(*shape, 3)), rng.integers(3, size=shape)
    sizes = [np.subtract(shape, np.abs(step)) for step in STEPS[neighbours]]
    weights = [{"scalar": 1.5, "scalars": rng.random(), "arrays": rng.random(size)}[form] for size in sizes]
    flat = np.concatenate([np.broadcast_to(weight, size).ravel() for weight, size in zip(weights, sizes, strict=True)])
    potential = Potential("Table", (rng.normal(size=(3, 3)),))
    problem = examples.pairwise(costs.reshape(-1, 3), neighbour_pairs(shape, neighbours), potential, flat)

    model = dyninf.grid(costs, potential.build(), 1.5 if form == "scalar" else weights, neighbours=neighbours)
    checks.check_costs(problem, model)
    np.testing.assert_array_equal(model.edges, np.arange(len(flat)))
    assert model.energy(labels) == model.energy(labels.ravel()) == checks.close_to(problem.energy(labels))
    assert model.shape == shape


@pytest.mark.parametrize(("shape", "neighbours"), GRIDS[:3])
@pytest.mark.parametrize("channels", [(), (3,)])
def test_contrast_weights_follow_their_formula(shape, neighbours, channels):
    image = np.random.default_rng(0).integers(256, size=shape + channels, dtype=np.uint8)
    pixels, pairs = image.reshape(np.prod(shape), -1).astype(float), neighbour_pairs(shape, neighbours)
    distances = ((pixels[pairs[:, 0]] - pixels[pairs[:, 1]]) ** 2).sum(axis=1)
    weights = dyninf.contrast_weights(image, scale=3, floor=0.1, neighbours=neighbours)
    model = dyninf.grid(np.zeros((*shape, 2)), dyninf.Potts(), weights, neighbours=neighbours)
    np.testing.assert_allclose(model.weights(), 3 * (0.1 + np.exp(-distances / (2 * distances.mean()))))


def test_a_flat_image_has_full_weights():
    for weights in dyninf.contrast_weights(np.ones((3, 3)), floor=0.25):
        np.testing.assert_array_equal(weights, 1.25)


@pytest.mark.parametrize(
    ("shape", "options", "cause"),
    [
        ((4, 2), {}, "costs"),
        ((3, 4, 2), {"neighbours": 6}, "neighbours"),
        ((2, 3, 4, 2), {"neighbours": 8}, "neighbours"),
        ((3, 4, 2), {"weights": [1, 2, 3]}, "weights"),
        ((3, 4, 2), {"weights": [np.ones((3, 3)), np.ones((2, 4))]}, "weights"),
        ((3, 4, 2), {"weights": np.inf}, "weights"),
    ],
)
def test_a_grid_that_does_not_fit_is_refused(shape, options, cause):
    with pytest.raises(ValueError, match=cause):
        dyninf.grid(np.zeros(shape), dyninf.Potts(), **options)

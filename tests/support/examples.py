"""Seeded problems with a known character, larger than the strategies draw."""

import numpy as np

from tests.support.oracle import Factor, Potential, Problem

POTTS = Potential("Potts")


def lattice(height, width):
    """The pairs of a 4-neighbour grid: all that point down, then all that point right."""
    ids = np.arange(height * width).reshape(height, width)
    return np.r_[np.c_[ids[:-1].ravel(), ids[1:].ravel()], np.c_[ids[:, :-1].ravel(), ids[:, 1:].ravel()]]


def blocks(height, width, n_labels=4, noise=0.5, seed=0):
    """(height, width, n_labels) costs of a noisy picture of squares, each of one label."""
    rng = np.random.default_rng(seed)
    truth = rng.integers(n_labels, size=(height // 8 + 1, width // 8 + 1)).repeat(8, 0).repeat(8, 1)[:height, :width]
    return 1.0 * (truth[..., None] != np.arange(n_labels)) + rng.normal(0, noise, (height, width, n_labels))


def pairwise(unaries, pairs, potential, weights):
    weights = np.broadcast_to(weights, len(pairs))
    factors = [Factor(tuple(pair), potential, weight) for pair, weight in zip(pairs, weights, strict=True)]
    return Problem(list(np.array(unaries, float)), dict(enumerate(factors)))


def grid_problem(costs, potential=POTTS, weights=0.5):
    height, width, n_labels = costs.shape
    return pairwise(costs.reshape(-1, n_labels), lattice(height, width), potential, weights)


def spin_glass(side, seed=0):
    """Two labels and couplings of both signs: the relaxation is loose all over."""
    rng = np.random.default_rng(seed)
    return grid_problem(rng.normal(0, 0.1, (side, side, 2)), POTTS, rng.normal(0, 1, len(lattice(side, side))))


def odd_cycle(cost_of_agreeing=1.0):
    """Three nodes with two labels that all want to differ. The LP's optimum is 0."""
    table = Potential("Table", (np.where(np.eye(2), cost_of_agreeing, 0),))
    return pairwise(np.zeros((3, 2)), [(0, 1), (1, 2), (2, 0)], table, 1.0)

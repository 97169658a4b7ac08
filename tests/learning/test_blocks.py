"""A block of the dual, against dense arithmetic."""

import copy
import pickle

import numpy as np
import pytest
from scipy import optimize

from dyninf import tuning
from dyninf.learning.blocks import add_block, improve, learn_from, new_block, new_iterate, violations
from dyninf.learning.crf import LinearCRF

pytestmark = [pytest.mark.boundscheck, pytest.mark.interpreted]
SCALE = 0.7


def start(pairwise):
    crf = LinearCRF(4, 8, 12, pairwise)
    return crf, new_block(), new_iterate(crf, np.zeros(crf.size), SCALE)


def random_corners(crf, count):
    rng = np.random.default_rng(0)
    return rng.normal(size=(count, crf.size)) * (rng.random((count, crf.size)) < 0.5), rng.uniform(0.2, 0.3, count)


def point_of(crf, block):
    total = np.zeros(crf.size + 1)
    add_block(block, total)
    return total


def dual_at(crf, point):
    weights = crf.project(SCALE * point[:-1])
    return SCALE * point[-1] - weights @ weights / 2


@pytest.mark.parametrize("pairwise", ["potts", "signed_potts"])
@pytest.mark.parametrize("room", [0, 70, 10**6])
def test_the_dual_rises_and_stays_feasible_as_corners_come_and_go(pairwise, room):
    crf, block, iterate = start(pairwise)
    rows, losses = random_corners(crf, 3 * tuning.MOST_CORNERS)
    dual = 0.0
    for features, loss in zip(rows, losses, strict=True):
        learn_from(block, iterate, features, loss, room)
        point, before = point_of(crf, block), dual
        dual = dual_at(crf, point)
        assert dual >= before - 1e-12
        assert np.allclose(iterate.weights, crf.project(SCALE * point[:-1]))
        assert violations(block, iterate)[1] == pytest.approx(point[-1] - point[:-1] @ iterate.weights)
        assert block.count <= tuning.MOST_CORNERS
        assert block.count == 1 or block.entries <= room
    with_the_truth = np.c_[np.r_[np.c_[rows, losses], [0 * point]], np.ones(len(rows) + 1)]
    assert optimize.nnls(with_the_truth.T, np.append(point, 1))[1] < 1e-9  # a convex combination
    dense = np.zeros((block.count, crf.size))
    for row, (at, size) in zip(dense, block.corners[["at", "entries"]].tolist(), strict=False):
        row[block.indices[at : at + size]] = block.values[at : at + size]
    assert np.allclose(block.products.reshape(block.width, -1)[: block.count, : block.count], dense @ dense.T)


@pytest.mark.parametrize("pairwise", ["potts", "signed_potts"])
def test_known_corners_are_kept_once_and_reach_the_optimum(pairwise):
    crf, block, iterate = start(pairwise)
    rows, losses = random_corners(crf, 6)
    for features, loss in list(zip(rows, losses, strict=True)) * 6:
        learn_from(block, iterate, features, loss, 10**6)
    assert block.count <= 7
    for _ in range(100):
        gap = improve(block, iterate)
    weights = iterate.weights
    assert gap < 1e-8
    primal = weights @ weights / 2 + SCALE * max(0, *(losses - rows @ weights))
    assert primal == pytest.approx(dual_at(crf, point_of(crf, block)), abs=1e-8)


def test_a_block_loaded_from_read_only_buffers_goes_on_alike():
    crf, block, iterate = start("potts")
    rows, losses = random_corners(crf, 2)
    learn_from(block, iterate, rows[0], losses[0], 10**6)
    buffers = []
    pickled = pickle.dumps(block, 5, buffer_callback=buffers.append)
    loaded = pickle.loads(pickled, buffers=[bytes(buffer.raw()) for buffer in buffers])
    assert loaded.corners.flags.writeable
    for one in (block, loaded):
        learn_from(one, copy.deepcopy(iterate), rows[1], losses[1], 10**6)
    assert np.array_equal(point_of(crf, loaded), point_of(crf, block))

"""The fusion operators, against brute force over the move space and against thinqpbo."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import dyninf
from dyninf.primal.operators import OPERATORS, Fuser
from tests.support import strategies
from tests.support.oracle import Factor, Potential, Problem

pytestmark = pytest.mark.boundscheck


@st.composite
def moves(draw, palettes=strategies.ANY, most=4):
    problem = draw(strategies.problems(palettes))
    rng = np.random.default_rng(draw(strategies.seeds))
    return problem, rng.integers(0, problem.counts, (draw(st.integers(2, most)), len(problem.counts)))


def binary_problem(seed, nodes=8, factors=12, orders=(2, 3, 4), tied=False):
    rng = np.random.default_rng(seed)
    costs = (lambda shape: rng.integers(-2, 3, shape) * 1.0) if tied else (lambda shape: rng.normal(size=shape))
    problem = Problem(list(2 * costs((nodes, 2))))
    for index, order in enumerate(rng.choice(orders, factors)):
        problem.factors[index] = Factor(
            tuple(rng.permutation(nodes)[:order]), Potential("Table", (costs((2,) * order),))
        )
    return problem


def rank(problem, labels):
    costs = problem.costs_of(labels)
    return np.isinf(costs).sum(), costs[np.isfinite(costs)].sum(dtype=np.longdouble)


def assert_no_worse(problem, labels, other):
    (broken, cost), (other_broken, other_cost) = rank(problem, labels), rank(problem, other)
    assert (broken, cost) <= (other_broken, other_cost + 1e-9 + 1e-12 * problem.size(other))


def after_qpbo(model):
    """The fuser of a binary model, with choices that are labels, and which of them are still open."""
    fuser = Fuser(model._graph, np.zeros(model.n_nodes, np.int32))
    fuser._span([np.ones(model.n_nodes, np.int32)])
    unlabelled = fuser._cut(np.inf)
    is_open = fuser._qpbo.is_open[: model.n_nodes].astype(bool)
    assert unlabelled == is_open.sum()
    return fuser, fuser._move.variables["choice"][: model.n_nodes], is_open


@given(moves(), st.sampled_from(OPERATORS))
def test_a_fusion_mixes_its_inputs_and_is_no_worse_than_any(move, operator):
    problem, inputs = move
    fused = dyninf.fuse(problem.model(), *inputs, operator=operator)
    assert (fused == inputs).any(axis=0).all()
    assert operator != "base" or (fused == inputs).all(axis=1).any()
    for labels in inputs:
        assert_no_worse(problem, fused, labels)


@pytest.mark.parametrize("orders", [(2,), (2, 3), (2, 3, 4, 5)])
@pytest.mark.parametrize("tied", [False, True])
def test_qpbo_labels_are_persistent(orders, tied):
    labelled = 0
    for seed in range(40):
        problem = binary_problem(seed, factors=48 // 2 ** max(orders) + 2, orders=orders, tied=tied)
        _, choices, is_open = after_qpbo(problem.model())
        energies = problem.energies()
        overwritten = tuple(slice(None) if free else slice(c, c + 1) for c, free in zip(choices, is_open, strict=True))
        assert (energies[overwritten] <= energies + 1e-9).all()
        assert not choices[is_open].any()
        labelled += (~is_open).sum()
    assert labelled > 20


@pytest.mark.parametrize("seed", range(20))
def test_the_reduction_keeps_every_energy_as_a_minimum_over_its_helpers(seed):
    problem = binary_problem(seed, nodes=5, factors=3, orders=(3, 4))
    quadratic = after_qpbo(problem.model())[0]._qpbo.quadratic
    values = np.indices((2,) * quadratic.size, np.int8).reshape(quadratic.size, -1)
    reduced = quadratic.unknowns["slope"][: quadratic.size] @ values
    for unknown, index in enumerate(quadratic.unknowns["first_pair"][: quadratic.size]):
        while index >= 0:
            weight, other, index = quadratic.pairs[index]  # noqa: PLW2901
            reduced += weight * values[unknown] * values[other]
    energies = problem.energies().ravel()
    assert reduced.reshape(32, -1).min(axis=1) == pytest.approx(energies - energies[0])


@pytest.mark.parametrize("repulsive", [0, 0.02, 0.2, 0.5])
def test_qpbo_agrees_with_thinqpbo(repulsive):
    thinqpbo = pytest.importorskip("thinqpbo")
    rng = np.random.default_rng(1)
    model = dyninf.grid(rng.integers(0, 4000, (30, 30, 2)), dyninf.Potts())
    signs = np.where(rng.random(model.n_factors) < repulsive, -1, 1)
    pairs, weights, unaries = model.scopes(), signs * rng.integers(1, 2500, model.n_factors), model.unaries()
    model = dyninf.Model(unaries)
    model.add_factors(pairs, dyninf.Potts(), weights)
    peer = thinqpbo.QPBODouble()
    peer.add_node(len(unaries))
    for node, costs in enumerate(unaries):
        peer.add_unary_term(node, *costs)
    for pair, weight in zip(pairs, weights, strict=True):
        peer.add_pairwise_term(*pair, 0, weight, weight, 0)
    peer.solve()
    expected = np.array([peer.get_label(node) for node in range(len(unaries))])
    _, choices, is_open = after_qpbo(model)
    assert (np.where(is_open, -1, choices) == expected)[(expected >= 0) | bool(repulsive)].all()
    assert is_open.any() == (repulsive >= 0.2) or repulsive == 0.02

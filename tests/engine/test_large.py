"""Models large enough for the compact float32 sweeps, which small ones never reach."""

import functools

import numpy as np
import pytest

import dyninf
from tests.support import checks, examples
from tests.support.oracle import Factor, Potential

SIDE, N_LABELS = 22, 4
_rng = np.random.default_rng(0)
POTENTIALS = {
    "potts": examples.POTTS,
    "linear": Potential("TruncatedLinear", (2,)),
    "quadratic": Potential("TruncatedQuadratic", (3,)),
    "table": Potential("Table", (_rng.random((N_LABELS, N_LABELS)) + 1 - np.eye(N_LABELS),)),
    "hard table": Potential("Table", (np.where(np.eye(N_LABELS, k=2), np.inf, 1 - np.eye(N_LABELS)),)),
}


def picture(potential, side=SIDE):
    weights = np.random.default_rng(1).uniform(0, 1, len(examples.lattice(side, side)))
    return examples.grid_problem(examples.blocks(side, side, N_LABELS, noise=1), POTENTIALS[potential], weights)


@functools.cache
def lp_optimum(potential):
    return picture(potential).lp_optimum()


def check_near_the_lp(problem, engine, result, lp_optimum):
    checks.check_labelling(problem, result)
    checks.check_caches(problem, engine)
    assert lp_optimum - 1e-3 * abs(lp_optimum) <= result.bound <= lp_optimum + 1e-8
    assert result.trace["bound"].max() <= lp_optimum + 1e-8
    assert result.gap < 0.02


@pytest.mark.parametrize("potential", POTENTIALS)
@pytest.mark.parametrize("schedule", [pytest.param("auto", marks=pytest.mark.boundscheck), "trws", "forests"])
def test_the_bound_comes_close_to_the_lp_and_never_passes_it(potential, schedule):
    problem = picture(potential)
    engine = dyninf.Engine(problem.model(), schedule=schedule)
    check_near_the_lp(problem, engine, engine.solve(), lp_optimum(potential))


@pytest.mark.boundscheck
@pytest.mark.parametrize("potential", POTENTIALS)
def test_a_large_edit_with_constraints_and_odd_factors_is_solved_warm(potential):
    problem, rng = picture(potential), np.random.default_rng(2)
    engine = dyninf.Engine(problem.model())
    engine.solve()

    nodes = np.arange(SIDE * 3, SIDE * SIDE)
    engine.add_to_unaries(nodes, rng.normal(size=(len(nodes), N_LABELS)))
    problem.unaries = list(engine.unaries())
    problem.clamps = dict.fromkeys(range(7, SIDE * SIDE, 37), 1)
    engine.clamp(list(problem.clamps), 1)
    for i in range(0, 800, 90):
        engine.remove_factors([i])
        del problem.factors[i]
    problem.unaries.append(np.zeros(2))
    [odd_node] = engine.add_nodes([np.zeros(2)])
    for scope, weight in [((300, 100, 200), 1.0), ((251, 250), -1.0), ((odd_node, 333), 2.0), ((90, 68), 0.5)]:
        [i] = engine.add_factors([scope], dyninf.Potts(), weights=weight)
        problem.factors[i] = Factor(scope, examples.POTTS, weight)
    check_near_the_lp(problem, engine, engine.solve(), problem.lp_optimum())


@pytest.mark.parametrize("potential", ["potts", "linear", "table"])
@pytest.mark.parametrize("huge", [1e12, 1e20])
def test_huge_costs_leave_no_trace_in_a_sweep(potential, huge):
    problem = picture(potential)
    engine, nodes = dyninf.Engine(problem.model()), np.arange(0, SIDE * SIDE, 9)
    engine.set_unaries(nodes, huge * (np.arange(N_LABELS) != 1))
    engine.set_weights(np.arange(0, 900, 50), huge)
    result = engine.solve()
    assert result.energy == pytest.approx(engine.energy(result.labels), rel=1e-13)
    assert 0 <= result.gap < 0.02
    engine.set_unaries(nodes, np.array(problem.unaries)[nodes])
    engine.set_weights(list(problem.factors), [factor.weight for factor in problem.factors.values()])
    check_near_the_lp(problem, engine, engine.solve(), lp_optimum(potential))


@pytest.mark.boundscheck
@pytest.mark.parametrize(
    ("shape", "neighbours", "potential"),
    [
        ((40, 50, 21), 4, dyninf.Potts()),
        ((30, 30, 5), 8, dyninf.Potts()),
        ((8, 9, 10, 3), 6, dyninf.Potts()),
        ((30, 30, 17), 4, dyninf.TruncatedLinear(3)),
        ((20, 20, 67), 4, dyninf.TruncatedQuadratic(5)),
        ((25, 25, 9), 4, dyninf.Table(np.random.default_rng(0).random((9, 9)))),
    ],
)
def test_the_default_agrees_with_trws_on_other_shapes(shape, neighbours, potential):
    costs = np.random.default_rng(0).uniform(1, 5, shape)
    model = dyninf.grid(costs, potential, 0.2, neighbours=neighbours)
    result, reference = dyninf.solve(model, gap=1e-4), dyninf.solve(model, schedule="trws", gap=1e-4)
    assert result.energy == pytest.approx(model.energy(result.labels), rel=1e-12)
    assert max(result.bound, reference.bound) <= min(result.energy, reference.energy) + 1e-8
    assert result.bound == pytest.approx(reference.bound, rel=1e-3)
    checks.check_monotone([result])


def test_a_stream_of_patches_keeps_up_with_cold_solves():
    rng, ids = np.random.default_rng(0), np.arange(64 * 64).reshape(64, 64)
    engine = dyninf.Engine(dyninf.grid(examples.blocks(64, 64, 6) + 1, dyninf.Potts(), 0.6))
    engine.solve()
    for side in (2, 30, 5, 20, 1, 45, 10):
        top, left = rng.integers(64 - side, size=2)
        delta = rng.normal(0, 0.5, (side * side, 6)) - (np.arange(6) == rng.integers(6))
        engine.add_to_unaries(ids[top : top + side, left : left + side].ravel(), delta)
        warm, cold = engine.solve(), dyninf.solve(engine.to_model(), schedule="trws", gap=1e-5)
        assert warm.energy == pytest.approx(engine.energy(warm.labels), rel=1e-12)
        assert warm.bound <= cold.energy + 1e-8
        assert (warm.energy, warm.bound) == pytest.approx((cold.energy, cold.bound), rel=1e-3)

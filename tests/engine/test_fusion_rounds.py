"""Fusion inside the engine: it finds what messages miss, stays local, and repeats for a seed."""

import numpy as np
import pytest
from hypothesis import given

import dyninf
from tests.support import checks, examples, strategies


@pytest.mark.boundscheck
@given(strategies.problems())
def test_fusion_keeps_every_promise_of_a_result(problem):
    engine = dyninf.Engine(problem.model(), schedule="mplp", fusion=True)
    checks.check_result(problem, engine.solve())
    checks.check_caches(problem, engine)


@pytest.mark.boundscheck
@pytest.mark.parametrize("seed", range(3))
def test_improve_finds_the_optimum_of_a_spin_glass(seed):
    problem = examples.spin_glass(4, seed)
    optimum = problem.optimum()
    result = dyninf.solve(problem.model(), improve=True, callback=lambda at: at.energy < optimum + 1e-9)
    assert result.energy == pytest.approx(optimum)


def test_fusion_and_then_improve_each_gain_on_a_frustrated_grid():
    model = examples.spin_glass(30).model()
    energies = [dyninf.solve(model, **options).energy for options in ({"fusion": False}, {}, {"improve": True})]
    assert energies[0] > energies[1] > energies[2]


def test_the_seed_fixes_the_result():
    model = examples.spin_glass(20).model()
    first, again, other = (dyninf.solve(model, seed=seed).labels for seed in (1, 1, 2))
    assert (first == again).all()
    assert (first != other).any()


def test_fusion_after_an_edit_stays_near_it():
    engine = dyninf.Engine(examples.spin_glass(200).model())
    engine.clamp(0, 1 - engine.solve().labels[0])
    rows, columns = np.divmod(engine.solve().changed, 200)
    assert max(rows.max(), columns.max()) < 60


def test_a_plain_solve_finds_a_colouring_where_the_bound_is_no_help():
    rng = np.random.default_rng(0)
    hidden, pairs = rng.integers(3, size=150), rng.integers(150, size=(400, 2))
    model = dyninf.Model(np.zeros((150, 3)))
    model.add_factors(pairs[hidden[pairs[:, 0]] != hidden[pairs[:, 1]]], dyninf.Table(np.where(np.eye(3), np.inf, 0)))
    assert dyninf.solve(model, fusion=False).energy == np.inf
    assert dyninf.solve(model).energy == 0

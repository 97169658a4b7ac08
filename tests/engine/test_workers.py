"""Rounds and fusion on several threads, with the thresholds so low that small models take those paths."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import dyninf
from dyninf import tuning
from dyninf.engine import workers
from tests.support import checks, examples, strategies
from tests.support.oracle import Factor, Potential, Problem

pytestmark = pytest.mark.boundscheck
LOW = ["NODES_PER_THREAD", "SMALLEST_SHARED_ROUND", "SMALLEST_SHARED_FUSION", "FUSION_WORK_PER_COPY"]
USUAL_WAIT, USUAL_WIDTH = tuning.WORK_BEFORE_SHARING, tuning.NODES_PER_THREAD


@pytest.fixture(scope="module", autouse=True)
def everything_is_worth_sharing():
    with pytest.MonkeyPatch.context() as patch:
        for name in LOW:
            patch.setattr(tuning, name, 1)
        patch.setattr(tuning, "WORK_BEFORE_SHARING", 0)
        yield


def count_calls(monkeypatch, name):
    calls, function = [], getattr(workers, name)
    monkeypatch.setattr(workers, name, lambda *arguments: calls.append(1) or function(*arguments))
    return calls


def islands(parts):
    """One problem that holds the others side by side."""
    whole = Problem([])
    for part in parts:
        first = len(whole.unaries)
        whole.unaries += part.unaries
        for factor in part.factors.values():
            scope = tuple(first + node for node in factor.scope)
            whole.factors[len(whole.factors)] = Factor(scope, factor.potential, factor.weight)
    return whole


def scatter(engine, rng, side, labels):
    """Patches close enough that their regions meet."""
    corners = rng.integers(side - 3, size=(12, 2)) @ [side, 1]
    nodes = (corners[:, None] + (side * np.arange(3)[:, None] + np.arange(3)).ravel()).ravel()
    engine.add_to_unaries(nodes, rng.normal(0, 2, (12, labels)).repeat(9, axis=0))


@given(strategies.seeds, st.integers(2, 4), st.booleans())
def test_regions_on_threads_keep_the_sums_exact_and_repeat_themselves(seed, threads, with_triples):
    rng, side = np.random.default_rng(seed), 40
    model = dyninf.grid(examples.blocks(side, side, seed=seed), dyninf.Potts(), 0.5)
    if with_triples:
        model.add_factors(np.arange(0, side * (side - 1) - 1, 7)[:, None] + [0, 1, side], dyninf.Potts(), 0.4)
    engine = dyninf.Engine(model, threads=threads)
    engine.solve()
    for _ in range(3):
        twin = engine.copy()
        with engine.branch():
            scatter(engine, rng, side, 4)
            engine.solve()
        checks.check_same_state(engine.copy(), twin)
        labels = engine.solve().labels
        scatter(engine, rng, side, 4)
        again, alone = engine.copy().solve(), dyninf.Engine(engine.to_model(), threads=1).solve()
        result = engine.solve()
        assert (result.energy, result.bound, result.messages) == (again.energy, again.bound, again.messages)
        assert result.energy == engine.energy(result.labels)
        assert max(result.bound, alone.bound) <= min(result.energy, alone.energy) + checks.NOISE
        assert result.gap < 1e-3
        assert sum(map(np.sum, engine.gaps())) == pytest.approx(result.energy - engine.sum_of_minima, abs=1e-8)
        np.testing.assert_array_equal(result.changed, np.flatnonzero(result.labels != labels))
        checks.check_monotone([result, engine.solve()])


@settings(max_examples=15)
@given(strategies.seeds, st.integers(2, 3), st.sampled_from([1, np.inf]))
def test_loose_islands_reach_their_brute_force_optimum(seed, threads, cost_of_agreeing):
    parts = [examples.spin_glass(3, seed + index) for index in range(20)]
    parts[0].factors[0] = Factor((0, 1), Potential("Table", (np.where(np.eye(2), cost_of_agreeing, 0),)), 1.0)
    problem, optimum = islands(parts), sum(part.energy(part.best_labels()) for part in parts)
    result = dyninf.Engine(problem.model(), threads=threads).solve(improve=True)
    checks.check_labelling(problem, result)
    assert result.bound <= optimum + checks.NOISE
    assert result.energy == pytest.approx(optimum, abs=checks.OPTIMAL)


def test_fusion_on_threads_repeats_itself_and_is_undone(monkeypatch):
    joins, problem = count_calls(monkeypatch, "_take_gains"), examples.spin_glass(20)
    engine = dyninf.Engine(problem.model(), threads=3)
    engine.solve(time_limit=0)
    twin = engine.copy()
    with engine.branch():
        result = engine.solve()
    assert joins
    checks.check_labelling(problem, result)
    assert result.energy < 0.97 * dyninf.Engine(problem.model(), threads=1).solve().energy
    checks.check_same_state(engine, twin)


@pytest.mark.parametrize("name", ["_hand_over", "run_default", "_take_back"])
@pytest.mark.parametrize("call", range(6))
def test_ctrl_c_between_the_steps_of_shared_rounds_loses_nothing(monkeypatch, name, call):
    engine = dyninf.Engine(dyninf.grid(examples.blocks(40, 40), dyninf.Potts(), 0.5), threads=3)
    engine.solve()
    scatter(engine, np.random.default_rng(0), 40, 4)
    expected, function, counter = engine.copy().solve(), getattr(workers, name), itertools.count()

    def interrupted(*arguments):
        value = function(*arguments)
        if next(counter) == call:
            raise KeyboardInterrupt
        return value

    monkeypatch.setattr(workers, name, interrupted)
    with pytest.raises(KeyboardInterrupt):
        engine.solve()
    result = engine.solve()
    assert result.status == expected.status == "optimal"
    assert result.energy == engine.energy(result.labels) == pytest.approx(expected.energy, abs=checks.OPTIMAL)


def test_a_small_edit_makes_no_worker(monkeypatch):
    engine = dyninf.Engine(dyninf.grid(examples.blocks(100, 100), dyninf.Potts(), 0.5), threads=2)
    engine.solve()
    monkeypatch.setattr(tuning, "WORK_BEFORE_SHARING", USUAL_WAIT)
    monkeypatch.setattr(tuning, "NODES_PER_THREAD", USUAL_WIDTH)
    made = count_calls(monkeypatch, "_new_worker")
    engine.add_to_unaries([5050, 1010], [[-4, 0, 0, 0], [0, -4, 0, 0]])
    assert engine.solve().messages > 0
    assert not made

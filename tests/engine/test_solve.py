"""The options of `solve`, and what its result says."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import dyninf
from tests.support import checks, examples, strategies
from tests.support.oracle import Factor, Potential

every_schedule = pytest.mark.parametrize("schedule", strategies.SCHEDULES)


@pytest.fixture
def picture():
    return examples.grid_problem(examples.blocks(24, 24, noise=1), weights=1.0)


@pytest.mark.interpreted
@pytest.mark.boundscheck
@every_schedule
def test_a_small_grid_is_solved_and_follows_an_edit(schedule):
    costs = examples.blocks(3, 4, n_labels=2, noise=1)
    problem = examples.grid_problem(costs)
    engine = dyninf.Engine(dyninf.grid(costs, dyninf.Potts(), 0.5), schedule=schedule)
    for _ in range(2):
        result = engine.solve()
        np.testing.assert_array_equal(result.labels, problem.best_labels().reshape(3, 4))
        assert result.status == "optimal"
        problem.clamps[5] = 1 - result.labels[1, 1]
        engine.clamp([5], problem.clamps[5])


@every_schedule
def test_a_gap_stops_the_solve_early_and_leaves_the_rest_queued(picture, schedule):
    engine = dyninf.Engine(picture.model(), schedule=schedule)
    rough, fine = engine.solve(gap=0.1), engine.solve()
    assert rough.status == "gap"
    assert fine.gap < rough.gap <= 0.1
    checks.check_labelling(picture, rough)
    checks.check_monotone([rough, fine])


@every_schedule
def test_a_time_limit_of_zero_gives_a_labelling_and_leaves_the_work_queued(picture, schedule):
    engine = dyninf.Engine(picture.model(), schedule=schedule)
    cut = engine.solve(time_limit=0)
    assert cut.status == "time_limit"
    checks.check_labelling(picture, cut)
    assert engine.solve().bound == pytest.approx(dyninf.solve(picture.model(), schedule=schedule).bound, rel=1e-3)


def test_the_callback_sees_the_progress_that_the_trace_records(picture):
    seen = []
    engine = dyninf.Engine(picture.model())
    result = engine.solve(callback=lambda p: seen.append((p.seconds, p.messages, -p.energy, p.bound, -p.gap)))
    assert len(seen) > 1
    assert (np.array(seen[1:])[:, :4] >= np.array(seen[:-1])[:, :4]).all()
    last = result.trace[-1]
    assert (last["messages"], last["energy"], last["bound"]) == (result.messages, result.energy, result.bound)
    assert engine.messages_sent().sum() == result.messages >= seen[-1][1]


def test_a_true_return_from_the_callback_interrupts(picture):
    engine = dyninf.Engine(picture.model())
    cut, rest = engine.solve(callback=lambda progress: True), engine.solve()
    assert cut.status == "interrupted"
    assert rest.bound > cut.bound
    checks.check_labelling(picture, cut)


@every_schedule
@pytest.mark.parametrize("error", [KeyboardInterrupt, ZeroDivisionError])
def test_an_exception_in_mid_solve_leaves_the_engine_valid(picture, schedule, error):
    def fail(progress):
        raise error

    engine = dyninf.Engine(picture.model(), schedule=schedule)
    with pytest.raises(error):
        engine.solve(callback=fail)
    checks.check_caches(picture, engine)
    result = engine.solve()
    checks.check_labelling(picture, result)
    assert result.bound == pytest.approx(dyninf.solve(picture.model(), schedule=schedule).bound, rel=1e-3)


def test_progress_is_silent_off_a_terminal_and_changes_nothing(picture, capsys):
    assert dyninf.solve(picture.model(), progress=True).energy == dyninf.solve(picture.model()).energy
    assert capsys.readouterr() == ("", "")


@pytest.mark.boundscheck
@every_schedule
@given(strategies.problems(), st.sampled_from([{}, {"time_limit": 0}]))
def test_the_result_is_never_worse_than_the_start(schedule, problem, options):
    best = problem.best_labels()
    result = dyninf.solve(problem.model(), schedule=schedule, start=best, **options)
    checks.check_result(problem, result)
    assert result.energy == checks.close_to(problem.optimum(), problem.size(best))


@every_schedule
@pytest.mark.parametrize("options", [{}, {"gap": 0}], ids=str)
def test_a_solve_ends_where_the_bound_can_rise_for_ever(schedule, options):
    """Every label has support in every factor, yet the LP is infeasible."""
    differ = Potential("Table", (np.where(np.eye(2), np.inf, 0),))
    at_most_one = Potential("Table", (np.where(np.indices((2, 2, 2)).sum(axis=0) <= 1, 0, np.inf),))
    problem = examples.pairwise(np.random.default_rng(0).random((3, 2)), [(0, 1), (1, 2), (2, 0)], differ, 1)
    problem.factors[3] = Factor((0, 1, 2), at_most_one)
    assert problem.lp_optimum() == np.inf
    result = dyninf.solve(problem.model(), schedule=schedule, **options)
    checks.check_result(problem, result)
    assert result.status in ("stalled", "infeasible")


@every_schedule
def test_a_loose_relaxation_is_not_called_optimal_because_of_a_few_huge_costs(schedule):
    problem = examples.odd_cycle(1e-3)
    problem.unaries.append(np.array([0, 1e12]))
    result = dyninf.solve(problem.model(), schedule=schedule)
    assert (result.status, result.energy) == ("stalled", 1e-3)


@every_schedule
@pytest.mark.parametrize("huge", [1e12, 1e20])
@pytest.mark.parametrize("place", ["unaries", "all labels", "weights"])
def test_precision_returns_once_huge_costs_are_edited_away(schedule, huge, place):
    costs = 1e-3 * examples.blocks(3, 4, n_labels=2, noise=1)
    problem = examples.grid_problem(costs, weights=5e-4)
    engine = dyninf.Engine(problem.model(), schedule=schedule)
    engine.set_unaries([5, 6], [[huge, 2 * huge]] * 2 if place == "all labels" else [[0, huge], [huge, 0]])
    if place == "weights":
        engine.set_weights(engine.factors, huge)
    engine.solve()
    engine.set_unaries([5, 6], costs[1, 1:3])
    engine.set_weights(engine.factors, 5e-4)
    result = engine.solve()
    assert result.status == "optimal"
    assert result.energy == pytest.approx(problem.optimum(), rel=0, abs=1e-15)
    assert result.energy - 1e-9 <= result.bound <= result.energy + 1e-15


def test_running_sums_do_not_drift_over_thousands_of_edits():
    rng = np.random.default_rng(0)
    problem = examples.grid_problem(examples.blocks(3, 3, n_labels=3))
    engine = dyninf.Engine(problem.model())
    for node, scale in zip(rng.integers(9, size=2000), 10.0 ** rng.integers(-3, 13, size=2000), strict=True):
        engine.set_unaries([node], [scale * rng.normal(size=3)])
        engine.solve()
    engine.set_unaries(np.arange(9), problem.unaries)
    result = engine.solve()
    checks.check_result(problem, result)
    checks.check_caches(problem, engine)
    assert result.energy == checks.close_to(problem.optimum())


def test_the_bound_does_not_fall_when_rounding_has_put_it_above_the_optimum():
    for seed in range(100):
        rng = np.random.default_rng(seed)
        model = dyninf.Model(rng.normal(size=(1, 4)))
        model.add_factors([[0]], dyninf.Table(0.1 * rng.normal(size=4)))
        engine = dyninf.Engine(model)
        for _ in range(4):
            results = [engine.solve(), engine.solve()]
            checks.check_monotone(results)
            assert results[1].bound <= results[1].energy == pytest.approx(engine.energy(results[1].labels), abs=1e-14)
            engine.set_unaries(0, rng.normal(size=4))


def test_a_result_says_which_methods_did_its_work():
    def methods(result):
        assert sum(result.work.values()) == pytest.approx(1)
        return {method for method, share in result.work.items() if share}

    chain = dyninf.grid(examples.blocks(1, 50, noise=2), dyninf.Potts())
    assert methods(dyninf.solve(chain)) == {"forests"}
    assert methods(dyninf.solve(chain, schedule="trws")) == {"sweeps"}
    assert methods(dyninf.solve(dyninf.grid(examples.blocks(50, 50, 2), dyninf.Potts()))) == {"cuts"}
    assert methods(dyninf.solve(dyninf.grid(examples.blocks(50, 50), dyninf.Potts()), gap=0.1)) == {"sweeps"}
    engine = dyninf.Engine(examples.spin_glass(10).model())
    assert methods(engine.solve()) == {"sweeps", "fusion"}
    assert not any(engine.solve().work.values())
    assert methods(engine.solve(exact=True)) == {"search"}
    assert methods(next(dyninf.search.best(examples.spin_glass(10).model(), 1))) == {"sweeps", "fusion", "search"}

"""Local primal-dual gaps (LPDG) and weak tree agreement (WTA) scores."""

from fractions import Fraction

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

import dyninf
from tests.support import checks, examples, strategies
from tests.support.oracle import is_forest, tabulate

pytestmark = pytest.mark.boundscheck
every_schedule = pytest.mark.parametrize("schedule", strategies.SCHEDULES)
steps = st.integers(1, 5)


def part_solved(problem, steps, **options):
    engine = dyninf.Engine(problem.model(), **options)
    result = engine.solve(callback=checks.stop_after(steps))
    assume(result.energy < np.inf)
    return engine, result


@every_schedule
@given(strategies.problems(strategies.MODERATE), steps)
def test_gaps_sum_to_the_energy_minus_the_minima(schedule, problem, steps):
    engine, result = part_solved(problem, steps, schedule=schedule)
    gaps = checks.by_term(problem, engine.gaps())
    expected = checks.expected_scores(checks.reparameterized_terms(problem, engine), result.labels[:, None])
    assert gaps == pytest.approx(expected, abs=1e-9)
    assert gaps.sum() == pytest.approx(result.energy - engine.sum_of_minima, abs=1e-9)


@every_schedule
@given(strategies.problems(strategies.MODERATE), steps, st.data())
def test_the_scores_of_a_forest_bound_what_solving_it_can_gain(schedule, problem, steps, data):
    engine, _ = part_solved(problem, steps, schedule=schedule)
    terms, scores = checks.reparameterized_terms(problem, engine), checks.by_term(problem, engine.scores())
    forest = []
    for term in data.draw(st.permutations(range(len(problem.unaries), len(terms)))):
        if is_forest([terms[member][0] for member in [*forest, term]]):
            forest.append(term)
    members = forest + list({node for term in forest for node in terms[term][0]})
    solved = tabulate(problem.counts, [terms[member] for member in members]).min()
    assert solved - sum(np.min(terms[member][1]) for member in members) <= scores[members].sum() + 1e-9


@every_schedule
@given(strategies.problems(strategies.MODERATE), steps)
def test_wta_with_a_history_of_one_is_lpdg(schedule, problem, steps):
    lpdg, _ = part_solved(problem, steps, schedule=schedule, score="lpdg")
    wta, _ = part_solved(problem, steps, schedule=schedule, score="wta", history=1)
    np.testing.assert_array_equal(wta.label_history(), lpdg.label_history())
    np.testing.assert_array_equal(checks.by_term(problem, wta.scores()), checks.by_term(problem, lpdg.scores()))


@given(strategies.problems([strategies.Palette(tied=True)]), steps, st.integers(1, 4))
def test_wta_scores_are_zero_just_where_the_label_sets_agree(problem, steps, history):
    engine, _ = part_solved(problem, steps, score="wta", history=history)
    sets, scores = engine.label_history(), checks.by_term(problem, engine.scores())
    assert sets.shape == (len(problem.unaries), history)
    for (scope, table), score in zip(checks.reparameterized_terms(problem, engine), scores, strict=True):
        minimisers = np.argwhere(table <= np.min(table) + 1e-9)
        within = [labels for labels in minimisers if all(map(np.isin, labels, sets[list(scope)]))]
        agrees = all({labels[axis] for labels in within} == set(sets[node]) for axis, node in enumerate(scope))
        assert (score <= 1e-9) == agrees


def test_lpdg_stays_positive_on_a_frustrated_cycle_and_the_solve_still_ends():
    problem = examples.odd_cycle()
    engine = dyninf.Engine(problem.model(), schedule="forests")
    assert engine.solve().status == "stalled"
    assert checks.by_term(problem, engine.scores()).sum() >= 1 - checks.NOISE


@pytest.mark.parametrize("leaves", [1, 3, 8, 9, 300])
def test_heights_round_down(leaves):
    """On a star the bound meets the optimum, so a height that rounded up would lift it above."""
    for seed in range(30):
        rng = np.random.default_rng(seed)
        model = dyninf.Model(1000 * rng.random((leaves + 1, 1)) + rng.random((leaves + 1, 3)) / 10)
        model.add_factors(np.c_[np.zeros(leaves, int), 1 + np.arange(leaves)], dyninf.Potts(), 0.01)
        engine = dyninf.Engine(model)
        result = engine.solve()
        assert result.status == "optimal"
        assert result.energy == model.energy(result.labels)
        dual = engine._core.dual
        rows = engine.messages().reshape(leaves, 2, 3)
        for node, messages in enumerate([rows[:, 0], *rows[:, 1:]]):
            exact = min(
                Fraction(cost) - sum(map(Fraction, sent))
                for cost, sent in zip(model.unaries(node), messages.T, strict=True)
            )
            assert Fraction(dual.node_heights[node]) + Fraction(dual.height_residues[node]) <= exact

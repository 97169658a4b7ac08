"""A model holds the costs that it was given."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import dyninf
from tests.support import checks, strategies
from tests.support.oracle import Factor, Potential, Problem

pytestmark = pytest.mark.boundscheck


@pytest.mark.interpreted
@given(strategies.problems(), st.data())
def test_costs_and_energies_match_the_oracle(problem, data):
    model = problem.model()
    checks.check_costs(problem, model)
    for labels in data.draw(st.lists(strategies.labellings(problem), min_size=3, max_size=3)):
        assert model.energy(labels) == checks.close_to(problem.energy(labels), problem.size(labels))


@given(strategies.problems(strategies.MODERATE, max_nodes=4))
def test_flat_tables_give_the_same_energies(problem):
    scopes, tables = zip(*problem.terms(), strict=True)
    model = dyninf.Model.from_tables(
        problem.counts,
        [len(scope) for scope in scopes],
        list(itertools.chain(*scopes)),
        np.concatenate([table.ravel() for table in tables]),
    )
    for labels, energy in np.ndenumerate(problem.energies()):
        assert model.energy(labels) == checks.close_to(energy)


@pytest.mark.parametrize("order", range(5))
@pytest.mark.parametrize("form", ["shared", "stacked", "list"])
def test_one_call_adds_many_tables(order, form):
    rng = np.random.default_rng(order)
    counts = np.array([2, 3, 1, 4, 2]) if form == "list" else np.full(5, 3)
    scopes, weights = np.array([rng.permutation(5)[:order] for _ in range(3)]), rng.normal(size=3)
    tables = [rng.normal(size=counts[scope]) for scope in scopes]
    if form == "shared":
        tables = [tables[0]] * 3
    costs = tables if form == "list" else np.array(tables) if form == "stacked" else tables[0]

    problem = Problem([np.zeros(count) for count in counts])
    model = dyninf.Model(problem.unaries)
    ids = model.add_factors(scopes, dyninf.Table(costs), weights=weights)
    for i, scope, table, weight in zip(ids, scopes, tables, weights, strict=True):
        problem.factors[i] = Factor(tuple(scope), Potential("Table", (table,)), weight)
    checks.check_costs(problem, model)


def test_weight_zero_switches_off_a_hard_table():
    model = dyninf.Model(np.ones((2, 2)))
    model.add_factors([[0, 1]], dyninf.Table(np.full((2, 2), np.inf)), weights=0)
    assert model.energy([0, 1]) == 2


def test_small_costs_survive_between_huge_ones_that_cancel():
    assert dyninf.Model([[1e12], [1e-3], [-1e12]]).energy([0, 0, 0]) == pytest.approx(1e-3, abs=1e-15)


def test_probabilities_become_costs_and_zero_forbids():
    np.testing.assert_allclose(dyninf.costs_from_probabilities([[1, np.exp(-2), 0]]), [[0, 2, np.inf]])


def test_the_highest_score_becomes_the_lowest_cost():
    np.testing.assert_array_equal(dyninf.costs_from_scores([[3, -1, -np.inf]]), [[-3, 1, np.inf]])


@pytest.mark.parametrize("bad", [-0.25, np.nan])
def test_a_probability_that_is_none_is_refused(bad):
    with pytest.raises(ValueError, match=f"(?i){bad}"):
        dyninf.costs_from_probabilities([[0.5, bad]])

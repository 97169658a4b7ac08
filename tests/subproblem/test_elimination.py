"""Moves and their elimination, against brute force."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import dyninf
from dyninf._jit import entry
from dyninf.primal.incumbent import adopt
from dyninf.rng import new_rng
from dyninf.subproblem.elimination import eliminate
from dyninf.subproblem.ordering import Elimination, fit_elimination
from dyninf.subproblem.restriction import add_candidate, add_variable, fit_restriction, new_restriction
from dyninf.subproblem.tabulation import tabulate
from tests.support import checks, strategies
from tests.support.oracle import Factor, Potential, Problem

pytestmark = pytest.mark.boundscheck


def solve_with_all_labels(problem, largest):
    """Returns the energies before and after, and whether elimination claims the optimum."""
    engine = dyninf.Engine(problem.model())
    engine.solve(time_limit=0)
    incumbent = engine._core.incumbent
    labels, size = incumbent.labels[: len(problem.counts)], (len(problem.counts), sum(problem.counts))
    before, move, elimination = problem.energy(labels), new_restriction(incumbent.graph), Elimination()
    fit_restriction(move, *size)
    free_every_node(move, labels)
    if not tabulate(move, incumbent.proposal):
        fit_restriction(move, *size)
        assert tabulate(move, incumbent.proposal)
    fit_elimination(elimination, move.problem.size, move.problem.end_count, max(largest, 4), 10**6)
    exact = eliminate(elimination, move.problem, new_rng(0), largest)
    adopt(incumbent, move)
    return before, problem.energy(labels), exact


@entry
def free_every_node(move, labels):
    graph = move.graph
    for node in range(graph.node_count):
        add_variable(move, node, labels[node])
        for label in range(graph.nodes[node].count):
            add_candidate(move, label)


@given(strategies.problems(strategies.MODERATE), st.sampled_from([4, 16, 64, 10**5]))
def test_elimination_is_optimal_when_it_says_so_and_never_worse(problem, largest):
    before, after, exact = solve_with_all_labels(problem, largest)
    assert after <= before
    assert exact or largest < 10**5
    if exact:
        assert after == checks.close_to(problem.optimum())


@pytest.mark.parametrize("weight", [0.5, 4, 30])
def test_a_wide_potts_factor_needs_no_table(weight):
    costs = np.random.default_rng(0).normal(size=(16, 2))
    problem = Problem(list(costs), {0: Factor(tuple(range(16)), Potential("Potts"), weight)})
    assert solve_with_all_labels(problem, 64)[1:] == (pytest.approx(problem.optimum()), True)

"""What keeps a search small: dead ends, branching and the order of elimination. A proof is valid without them."""

import numpy as np
import pytest

from dyninf._jit import entry, span
from dyninf.exact.bounding import kill_dead_ends
from dyninf.exact.branching import branching_variable, split_labels
from dyninf.rng import new_rng
from dyninf.subproblem.ordering import Elimination, fit_elimination, plan
from dyninf.subproblem.problem import keep_term, new_problem, stage_end, start_variable

pytestmark = pytest.mark.boundscheck


@entry
def add_terms(problem, variables, labels, ends):
    for variable in range(variables):
        start_variable(problem, variable, labels)
    for pair in range(len(ends) // 2):
        for position in range(2):
            stage_end(problem, position, span(ends, 2 * pair, 2)[position])
        keep_term(problem, 2, labels * labels)


def subproblem(costs, pairs, tables):
    problem = new_problem(len(costs), costs.size, 2 * len(pairs), tables.size)
    add_terms(problem, *costs.shape, np.ravel(pairs))
    problem.costs[:], problem.tables[:] = costs.ravel(), tables.ravel()
    return problem


@pytest.mark.parametrize("seed", range(5))
def test_dead_ends_are_the_labels_that_never_beat_the_cheapest(seed):
    """The centre of a star goes first, when all labels of its neighbours are still live."""
    rng = np.random.default_rng(seed)
    costs, tables = 3 * rng.random((3, 12)), rng.random((2, 12, 12))
    problem = subproblem(costs, [(0, 1), (0, 2)], tables)
    live = kill_dead_ends(problem)
    energies = costs[0, :, None, None] + tables[0, :, :, None] + tables[1, :, None, :]
    is_dominated = (energies > energies[costs[0].argmin()]).all(axis=(1, 2))
    assert 0 < is_dominated.sum() < 11
    np.testing.assert_array_equal(np.isinf(problem.costs[:12]), is_dominated)
    assert live == np.isfinite(problem.costs).sum()


@pytest.mark.parametrize("hub", [0, 3, 6])
def test_the_search_branches_on_a_hub_unless_it_is_decided(hub):
    pairs = [sorted((hub, other)) for other in range(7) if other != hub]
    problem = subproblem(np.zeros((7, 3)), pairs, np.tile(np.eye(3), (6, 1, 1)))
    assert branching_variable(problem, problem.costs, 10.0) == hub
    problem.costs[3 * hub + 1 : 3 * hub + 3] = np.inf
    assert branching_variable(problem, problem.costs, 10.0) in set(range(7)) - {hub}


def test_a_split_separates_the_cheap_labels_from_the_dear_ones():
    costs = np.random.default_rng(0).random((2, 12))
    problem, cheap, dear = subproblem(costs, [(0, 1)], np.eye(12)), costs.flatten(), costs.flatten()
    assert split_labels(problem, cheap, 0, True) == costs[0].min()
    least_dear = split_labels(problem, dear, 0, False)
    np.testing.assert_array_equal(np.isinf(cheap[:12]), np.isfinite(dear[:12]))
    assert costs[0, np.isfinite(cheap[:12])].max() < least_dear == dear[:12].min()


@pytest.mark.parametrize("width", [1, 2, 4])
def test_the_order_of_elimination_comes_close_to_the_treewidth(width):
    """Each new variable is joined to a clique of `width` earlier ones, which makes that the treewidth."""
    rng, size = np.random.default_rng(width), 200
    cliques, pairs = [list(range(width))], list(zip(*np.triu_indices(width, 1), strict=True))
    for variable in range(width, size):
        clique = cliques[rng.integers(len(cliques))]
        pairs += [(other, variable) for other in clique]
        cliques += [[*clique[:left_out], *clique[left_out + 1 :], variable] for left_out in range(width)]
    problem, elimination = subproblem(np.zeros((size, 2)), pairs, np.ones((len(pairs), 2, 2))), Elimination()
    fit_elimination(elimination, size, problem.end_count, 2**16, 2**20)
    plan(elimination, problem, new_rng(0), 2**16, 2**20)
    assert elimination.held_count == 0
    assert elimination.largest_joint <= 2 ** (width + 3)

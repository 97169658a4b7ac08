"""Each generator against its definition, seen through the proposals that a run is handed."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from scipy.special import softmax

import dyninf
from dyninf import fusion, tuning
from dyninf.fusion.generator import RunState
from tests.support import examples, strategies
from tests.support.oracle import Factor, Potential, Problem

pytestmark = pytest.mark.boundscheck

FROM_MESSAGES = [fusion.TRWS(), fusion.MPLP(), fusion.LoopyBP(), fusion.SequentialBP(), fusion.Roundings()]
SIMPLE = [fusion.Expansion(), fusion.Swap(), fusion.Uniform(), fusion.LocalMarginals(0), fusion.LocalMarginals(1e9)]


def proposals(model, generator, count, labels=None):
    labels = np.zeros(model.n_nodes, np.int32) if labels is None else np.array(labels, np.int32)
    search = RunState(model, None, labels, np.random.default_rng(0), np.inf)
    return np.array([proposal.copy() for proposal in itertools.islice(generator._proposals(search), count)])


def tree(seed):
    """Orders 1 to 4, ragged labels, some forbidden entries; each factor hangs from an earlier node."""
    rng = np.random.default_rng(seed)
    problem = Problem([rng.normal(size=rng.integers(2, 4)) for _ in range(8)])
    for number, new in enumerate([[1], [2, 3], [4, 5, 6], [7], []]):
        scope = tuple(rng.permutation([rng.integers(min(new, default=8)), *new]))
        table = rng.normal(0, 2, problem.shape(scope))
        table.flat[rng.integers(table.size)] = np.inf if new else 0
        problem.factors[number] = Factor(scope, Potential("Table", (table,)))
    return problem


@given(strategies.problems())
def test_proposals_are_labellings_of_any_model(problem):
    model = problem.model()
    for generator in [*SIMPLE, *FROM_MESSAGES, fusion.History(), fusion.Forest()]:
        made = proposals(model, generator, 4)
        assert made.dtype == np.int32
        assert ((made >= 0) & (made < problem.counts)).all(), generator


def test_expansion_and_swap_offer_only_labels_that_exist():
    model = dyninf.Model([np.zeros(3), np.zeros(2), np.zeros(3)])
    assert proposals(model, fusion.Expansion(), 4, [0, 1, 2]).tolist() == [[0, 0, 0], [1, 1, 1], [2, 1, 2], [0, 0, 0]]
    assert proposals(model, fusion.Swap(), 4, [0, 1, 2]).tolist() == [[1, 0, 2], [2, 1, 0], [0, 1, 1], [1, 0, 2]]


@pytest.mark.parametrize("temperature", [0, 0.5, 3])
def test_local_marginals_follow_the_unaries_and_the_constraints(temperature):
    model = dyninf.Model([[1e9, 1e9 + 1, np.inf, 1e9 + 2], [0.0, -1, 0, 0]] * 50)
    model.forbid(np.arange(1, 100, 2), 3)
    made = proposals(model, fusion.LocalMarginals(temperature), 100).reshape(-1, 2)
    for column, allowed, costs in ((0, [0, 1, 3], [0, 1, 2]), (1, [0, 1, 2], [0, -1, 0])):
        assert np.isin(made[:, column], allowed).all()
        shares = np.bincount(made[:, column], minlength=4)[allowed] / len(made)
        assert shares == pytest.approx(softmax(-temperature * np.array(costs)), abs=0.03)


def test_blurring_fills_in_a_node_without_costs():
    costs = np.tile(abs(np.arange(20.0) - 12), (5, 5, 1))
    costs[2, 2], costs[0, 0, 12] = 0, np.inf
    grid, flat = dyninf.grid(costs, dyninf.Potts()), dyninf.Model(costs.reshape(25, 20))
    greedy = proposals(grid, fusion.BlurredMarginals(1e3), 5)
    assert (greedy[:, 12] == 12).all()
    assert (greedy[:, 0] != 12).all()
    assert (proposals(flat, fusion.BlurredMarginals(1e3, shape=(5, 5)), 5) == greedy).all()
    centre = proposals(grid, fusion.BlurredUniform(sigma=2), 400)[:, 12]
    assert set(centre[::2]) == set(range(9, 16))
    assert set(centre[1::2]) == set(range(20))


@pytest.mark.parametrize("generator", [*FROM_MESSAGES, fusion.LoopyBP(0), fusion.History()], ids=repr)
def test_inference_solves_a_tree(generator):
    for problem in map(tree, range(8)):
        assert fusion.run(problem.model(), generator, "base").energy == pytest.approx(problem.optimum())


def test_sequential_bp_needs_one_step_on_a_chain_where_loopy_bp_needs_its_length():
    unaries = np.r_[np.tile([0, 0.01], (9, 1)), [[5, 0]]]
    model = examples.pairwise(unaries, np.c_[:9, 1:10], examples.POTTS, 1.0).model()
    assert proposals(model, fusion.SequentialBP(), 1).all()
    assert proposals(model, fusion.LoopyBP(0), 10)[:, 0].tolist() == [0] * 8 + [1] * 2


def test_a_large_model_is_worked_on_in_blocks():
    costs = examples.blocks(120, 120, n_labels=48, noise=0.3)
    model = dyninf.grid(costs, dyninf.Table(0.5 - 0.5 * np.eye(48)))
    assert 2 * model.n_factors * 48**2 / 2 > tuning.REGION_WORK
    labels = fusion.run(model, fusion.TRWS(), "base", n_max=3).labels
    assert (labels == examples.blocks(120, 120, n_labels=48, noise=0).argmin(axis=-1)).mean() > 0.95


def test_one_forest_solves_a_tree():
    for problem in map(tree, range(20)):
        assert problem.energy(proposals(problem.model(), fusion.Forest(), 1)[0]) == pytest.approx(problem.optimum())


@given(strategies.problems([strategies.Palette()]))
def test_a_forest_is_never_worse(problem):
    start = problem.best_labels() // 2
    for proposal in proposals(problem.model(), fusion.Forest(), 5, start):
        assert problem.energy(proposal) <= problem.energy(start) + 1e-9


def squared_sum(labels, parameters):
    return (labels[0] + labels[1] - parameters[0]) ** 2


def test_a_forest_prices_compiled_factors():
    model = dyninf.Model(np.zeros((3, 5)))
    model.add_factors([[0, 1]], dyninf.Compiled(squared_sum, [3.0]))
    model.add_factors([[1, 2]], dyninf.Potts())
    model.clamp([0], [0])
    assert proposals(model, fusion.Forest(), 3).tolist() == [[0, 3, 3]] * 3

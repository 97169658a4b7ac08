"""Where one round leaves the costs. A wrong share or direction keeps the bound valid, but makes it rise slowly."""

import numpy as np
import pytest

import dyninf
from tests.support import checks, examples
from tests.support.oracle import Factor, Potential, Problem

pytestmark = pytest.mark.boundscheck
LABELS = 3


def after_one_round(model, **options):
    engine = dyninf.Engine(model, fusion=False, **options)
    engine.solve(callback=checks.stop_after(1))
    return engine


def excess(rows):
    rows = np.reshape(rows, (-1, np.shape(rows)[-1]))
    return rows - rows.min(axis=1, keepdims=True)


def min_marginals(energies):
    """Return how far the best labelling with each label at each node is above the optimum."""
    return excess([np.moveaxis(energies, node, 0).reshape(LABELS, -1).min(axis=1) for node in range(energies.ndim)])


def random_tables(scopes, seed):
    rng = np.random.default_rng(seed)
    tables = [Potential("Table", (3 * rng.random((LABELS,) * len(scope)),)) for scope in scopes]
    unaries = rng.random((1 + max(map(max, scopes)), LABELS))
    return Problem(list(unaries), dict(enumerate(map(Factor, scopes, tables))))


CHAIN = [(node, node + 1) for node in range(7)]
TREES = {
    "chain": CHAIN,
    "tree": [((node - 1) // 2, node) for node in range(1, 9)],
    "hypertree": [(0, 1, 2), (2, 3, 4), (1, 5), (5, 6, 7), (4, 8)],
}


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("shape", TREES)
@pytest.mark.parametrize("schedule", ["static", "auto"])
def test_one_tree_update_is_exact(schedule, shape, seed):
    problem = random_tables(TREES[shape], seed)
    assert after_one_round(problem.model(), schedule=schedule).sum_of_minima == checks.close_to(problem.optimum())


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("shape", TREES)
def test_the_published_tree_update_leaves_each_of_n_nodes_an_nth_of_its_min_marginal(shape, seed):
    problem = random_tables(TREES[shape], seed)
    kept = excess(after_one_round(problem.model(), schedule="static").beliefs())
    assert (kept >= min_marginals(problem.energies()) / len(kept) - checks.NOISE).all()


@pytest.mark.parametrize("seed", range(5))
def test_a_sweep_of_a_chain_carries_everything_to_the_end_and_back(seed):
    problem = random_tables(CHAIN, seed)
    engine = after_one_round(problem.model(), schedule="trws")
    assert engine.sum_of_minima == pytest.approx(problem.optimum(), abs=1e-6)
    np.testing.assert_allclose(excess(engine.beliefs())[0], min_marginals(problem.energies())[0], atol=1e-6)


@pytest.mark.parametrize("labels", [3, 12, 20, 30])
@pytest.mark.parametrize("potential", [examples.POTTS, Potential("TruncatedLinear", (2,))], ids=lambda form: form.kind)
def test_sweeps_in_float32_leave_the_beliefs_of_those_in_float64(potential, labels):
    """A table that is not quite symmetric has no packed form."""
    costs, table = examples.blocks(12, 12, labels, noise=1), potential.dense((labels, labels)).astype(float)
    table[0, 1] += 1e-13
    packed, plain = (
        excess(after_one_round(dyninf.grid(costs, form, 0.7)).beliefs())
        for form in (potential.build(), dyninf.Table(table))
    )
    assert 1e-10 < abs(packed - plain).max() < 1e-3  # If they differ by less, both took the same path.


def test_mplp_plus_plus_hands_a_pair_back_to_both_of_its_nodes():
    """The graph is dense, but only a matching has costs. Its nodes must agree, so either could take everything."""
    rng, nodes = np.random.default_rng(0), np.arange(100)
    costs, table = rng.random((len(nodes), LABELS)), (10 + rng.random((LABELS, LABELS))) * (1 - np.eye(LABELS))
    model = dyninf.Model(costs)
    model.add_factors(nodes.reshape(-1, 2), dyninf.Table(table))
    for step in range(2, 6):
        model.add_factors(np.c_[nodes, np.roll(nodes, step)], dyninf.Potts(), 0.0)
    whole = excess(costs[::2] + costs[1::2]).sum()
    kept = excess(after_one_round(model).beliefs())
    assert (kept[::2].sum() / whole, kept[1::2].sum() / whole) == pytest.approx((0.5, 0.5), abs=0.2)


def test_wta_remembers_the_best_labels_of_the_last_rounds():
    problem = random_tables(list(map(tuple, examples.lattice(6, 6))), 0)
    engine, changes = after_one_round(problem.model(), schedule="static", score="wta", history=3), 0
    for _ in range(5):
        before = engine.label_history().copy()
        engine.solve(callback=checks.stop_after(1))
        history = engine.label_history()
        np.testing.assert_array_equal(history[:, 1:], before[:, :-1])
        assert excess(engine.beliefs())[np.arange(len(history)), history[:, 0]].max() <= checks.NOISE
        changes += (history[:, 0] != before[:, 0]).sum()
    assert changes

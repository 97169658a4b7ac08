"""What must hold of any result, and of an engine between any two calls."""

import itertools

import numpy as np
import pytest

import dyninf
from tests.support.oracle import score, tabulate

ROUNDING = 1e-14  # relative to the sizes of the terms that are added
NOISE = 1e-10  # what rounding may add up to among ordinary costs, which stay below 100 or so
OPTIMAL = 1e-6  # 1e-7 of a typical difference between such costs


def close_to(expected, size=0.0):
    return pytest.approx(expected, rel=0, abs=NOISE + ROUNDING * size)


def stop_after(calls):
    """A callback that interrupts a solve, to look at the engine in mid-run."""
    counter = itertools.count(1)
    return lambda progress: next(counter) >= calls


def check_labelling(problem, result):
    """The part of `check_result` that needs no brute force."""
    labels = np.ravel(result.labels)
    assert labels.shape == (len(problem.counts),)
    assert ((labels >= 0) & (labels < problem.counts)).all()
    size = problem.size(labels)
    assert result.energy == close_to(problem.energy(labels), size)
    assert result.bound <= result.energy + NOISE + ROUNDING * size
    if result.status == "infeasible":
        assert (result.energy, result.bound, result.gap) == (np.inf, np.inf, 0)
    elif result.energy == np.inf:
        assert result.gap == np.inf
        assert result.status != "optimal"
    else:
        assert result.gap == close_to((result.energy - result.bound) / max(1, abs(result.energy)))
    if result.status == "optimal":
        assert result.energy - result.bound <= OPTIMAL + ROUNDING * size
    check_monotone([result])


def check_result(problem, result):
    """The energy is the labels', the bound is a bound, and a proof is true."""
    check_labelling(problem, result)
    best = problem.best_labels()
    optimum, slack = problem.energy(best), NOISE + ROUNDING * problem.size(best)
    assert result.bound <= optimum + slack
    assert (result.trace["bound"] <= optimum + slack).all()


def check_monotone(results):
    """Over solves with no edit between them, the bound never falls and the energy never rises."""
    bounds = np.concatenate([[*result.trace["bound"], result.bound] for result in results])
    energies = np.concatenate([[*result.trace["energy"], result.energy] for result in results])
    assert (bounds[1:] >= bounds[:-1]).all()
    assert (energies[1:] <= energies[:-1]).all()


def reparameterized_terms(problem, engine):
    """As `Problem.terms`, but with the engine's messages applied."""
    nodes = [((node,), belief) for node, belief in enumerate(engine.beliefs())]
    return nodes + [(factor.scope, engine.reparameterized(i)) for i, factor in problem.factors.items()]


def finite_sizes(table):
    return np.where(np.isfinite(table), abs(table), 0)


def check_reparameterization(problem, engine):
    """Every labelling costs the same before and after the messages."""
    before, after = problem.terms(), reparameterized_terms(problem, engine)
    expected, found = problem.energies(), tabulate(problem.counts, after)
    feasible = np.isfinite(expected)
    np.testing.assert_array_equal(found[~feasible], np.inf)
    sizes = tabulate(problem.counts, [(scope, finite_sizes(table)) for scope, table in before + after])
    sizes += tabulate(problem.counts, [((node,), abs(message)) for _, node, message in each_message(problem, engine)])
    assert (abs(found[feasible] - expected[feasible]) <= NOISE + ROUNDING * sizes[feasible]).all()


def each_message(problem, engine):
    """(factor id, node, message) for every end of every factor."""
    ends = [(i, node) for i in sorted(problem.factors) for node in problem.factors[i].scope]
    flat = engine.messages()
    assert np.isfinite(flat).all()
    *messages, rest = np.split(flat, np.cumsum([problem.counts[node] for _, node in ends], dtype=int))
    assert rest.size == 0
    return [(*end, message) for end, message in zip(ends, messages, strict=True)]


def expected_scores(terms, history):
    return np.array([score(np.asarray(table), [history[node] for node in scope]) for scope, table in terms])


def check_caches(problem, engine):
    """The running sum of minima and the cached scores equal a computation from scratch."""
    terms = reparameterized_terms(problem, engine)
    minima = np.array([np.min(table) for _, table in terms])
    size = finite_sizes(minima).sum() + abs(engine.messages()).sum()
    assert engine.sum_of_minima == close_to(minima.sum(), size)
    if np.isfinite(minima).all():
        expected = expected_scores(terms, engine.label_history())
        np.testing.assert_allclose(by_term(problem, engine.scores()), expected, ROUNDING, NOISE + ROUNDING * size)


def by_term(problem, scores):
    """A pair of node and factor scores as one array, in the order of `Problem.terms`."""
    return np.concatenate([np.ravel(scores.nodes), scores.factors[list(problem.factors)]])


def check_costs(problem, holder):
    """A model or an engine reads back the problem's costs."""
    assert (holder.n_nodes, holder.n_factors) == (len(problem.unaries), len(problem.factors))
    assert tuple(holder.label_counts) == problem.counts
    for found, expected in zip(holder.unaries(), problem.unaries, strict=True):
        np.testing.assert_allclose(found, expected, ROUNDING)
    for i, factor in problem.factors.items():
        assert tuple(holder.scopes([i])[0]) == factor.scope
        assert holder.weights([i])[0] == factor.weight
        np.testing.assert_allclose(holder.table(i), problem.table(i), ROUNDING)


def check_same_state(engine, twin):
    """They agree bit for bit, now and after the same edit and solve."""
    for _ in range(2):
        for read in ("messages", "label_history", "messages_sent", "weights"):
            np.testing.assert_array_equal(getattr(engine, read)(), getattr(twin, read)())
        np.testing.assert_array_equal(engine.factors, twin.factors)
        ours, theirs = engine.solve(), twin.solve()
        np.testing.assert_array_equal(ours.labels, theirs.labels)
        assert (ours.status, ours.energy, ours.bound) == (theirs.status, theirs.energy, theirs.bound)
        for each in (engine, twin):
            each.add_factors([[0]], dyninf.Table(np.arange(each.label_counts[0])))

"""Every search against the list of all labellings."""

import inspect
import itertools
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import dyninf
from dyninf import search
from tests.support import examples
from tests.support.checks import OPTIMAL, ROUNDING, check_monotone, check_result, close_to, stop_after
from tests.support.oracle import Factor, Potential, Problem
from tests.support.strategies import MODERATE, problems

TREES = {
    "astar": search.astar,
    "small frontier": lambda model, **options: search.astar(model, max_frontier=3, **options),
    "depth first": search.branch_and_bound,
}
each_tree = pytest.mark.parametrize("tree", TREES.values(), ids=TREES)


def frustrated(seed, nodes=7, labels=3):
    """Dense, with a loose relaxation. By seed: ties, hard constraints, triples."""
    rng = np.random.default_rng(seed)
    scopes = [*itertools.combinations(range(nodes), 2), *[(0, 2, 4), (1, 3, 5)] * (seed % 2)]
    factors = {}
    for scope in scopes:
        costs = rng.normal(size=[labels] * len(scope)).round(0 if seed % 3 else 3)
        costs[rng.random(costs.shape) < 0.08 * (seed % 4)] = np.inf
        factors[len(factors)] = Factor(scope, Potential("Table", (costs,)))
    return Problem(list(np.zeros((nodes, labels))), factors)


def feasible_energies(problem):
    energies = np.sort(problem.energies(), axis=None)
    return energies[energies < np.inf]


def with_ending(generator):
    yield (yield from generator)


def check_proof(problem, result):
    check_result(problem, result)
    assert result.status == ("optimal" if problem.optimum() < np.inf else "infeasible")


def check_ranking(problem, results, expected):
    assert len({tuple(result.labels) for result in results}) == len(results) == len(expected)
    for result, energy in zip(results, expected, strict=True):
        size = problem.size(result.labels)
        assert result.energy == close_to(problem.energy(result.labels), size)
        assert result.energy == pytest.approx(energy, rel=0, abs=OPTIMAL + 2 * ROUNDING * size)
        assert result.status == "optimal"
        assert 0 <= result.energy - result.bound <= OPTIMAL + ROUNDING * size
    for before, after in itertools.pairwise(results):
        assert after.changed.tolist() == np.flatnonzero(before.labels != after.labels).tolist()


@given(problems(), st.sampled_from(list(TREES)))
def test_trees_prove_the_optimum_of_any_model(problem, name):
    check_proof(problem, TREES[name](problem.model()))


@each_tree
def test_trees_prove_the_optimum_where_they_must_branch(tree):
    expanded = 0
    for problem in map(frustrated, range(12)):
        result = tree(dyninf.Engine(problem.model(), fusion=False))
        check_proof(problem, result)
        expanded += result.expanded
    assert expanded > 50


@each_tree
@pytest.mark.parametrize("calls", [1, 10, 25])
def test_a_tree_cut_short_has_a_valid_bound(tree, calls):
    problem = frustrated(0, nodes=10)
    result = tree(problem.model(), callback=stop_after(calls))
    assert result.status == "interrupted"
    check_result(problem, result)
    check_monotone([pickle.loads(pickle.dumps(result))])
    late = tree(problem.model(), time_limit=0)
    assert late.status == "time_limit"
    check_result(problem, late)


@each_tree
def test_a_rule_may_choose_labels_and_try_things_out(tree):
    def last_label(engine, undecided):
        label = np.flatnonzero(engine.label_bounds(undecided[0]) < np.inf)[-1]
        engine.set_unaries(None, 100.0)
        engine.solve()
        return undecided[0], label

    problem = frustrated(0)
    result = tree(problem.model(), branching=last_label)
    check_proof(problem, result)
    assert result.expanded > 1


@pytest.mark.parametrize("choice", [None, 99, -1, 0.0, (0, []), (0, [0, 1]), (0, [2])])
def test_a_rule_that_does_not_split_is_refused(choice):
    with pytest.raises(ValueError, match="branching"):
        search.astar(examples.odd_cycle().model(), branching=lambda *_: choice)


def test_depth_needs_no_recursion():
    problem = examples.odd_cycle()
    model = dyninf.Model([*problem.unaries, *np.zeros((400, 2))])
    model.add_factors([(0, 1), (1, 2), (2, 0)], dyninf.Table(np.eye(2)))
    depths = []

    def idle_nodes_first(engine, undecided):
        depths.append(len(inspect.stack(0)))
        return undecided[-1]

    result = search.branch_and_bound(model, branching=idle_nodes_first, callback=lambda _: len(depths) > 400)
    assert result.expanded > 400
    assert max(depths) == depths[0]


@given(problems(), st.integers(0, 12))
def test_best_of_any_model(problem, m):
    check_ranking(problem, list(search.best(problem.model(), m)), feasible_energies(problem)[:m])


@pytest.mark.parametrize("seed", range(8))
def test_best_and_within_where_the_relaxation_is_loose(seed):
    problem = frustrated(seed, nodes=6)
    energies = feasible_energies(problem)
    check_ranking(problem, list(search.best(problem.model(), 25)), energies[:25])
    for margin in (0, 2):
        expected = energies[energies <= energies.min(initial=np.inf) + margin]
        check_ranking(problem, list(search.within(problem.model(), margin)), expected)


@given(problems(MODERATE, max_nodes=4))
def test_an_infinite_margin_lists_every_feasible_labelling(problem):
    check_ranking(problem, list(search.within(problem.model(), np.inf)), feasible_energies(problem))


@given(problems(MODERATE, max_nodes=6) | st.integers(0, 11).map(lambda seed: frustrated(seed, 6, 2)), st.integers(1, 4))
def test_each_diverse_labelling_is_the_best_far_from_those_before(problem, distance):
    energies, every = problem.energies().ravel(), np.array(list(np.ndindex(problem.counts)))
    results = list(search.diverse(problem.model(), 4, distance))
    for result in results:
        assert energies[np.ravel_multi_index(result.labels, problem.counts)] == close_to(result.energy)
        assert result.energy == pytest.approx(energies.min(), abs=OPTIMAL)
        energies[(every != result.labels).sum(axis=1) < distance] = np.inf
    assert len(results) == 4 or energies.min() == np.inf


def test_a_ranking_cut_short_says_which_ranks_are_proved():
    problem = frustrated(0)
    energies, proved_counts = feasible_energies(problem), set()
    for calls in (1, 3, 10, 30, 100, 300):
        *results, ending = with_ending(search.best(problem.model(), 1000, callback=stop_after(calls)))
        assert ending == "interrupted"
        proved = [result for result in results if result.status == "optimal"]
        assert proved == results[: len(proved)]
        check_ranking(problem, proved, energies[: len(proved)])
        for result in results[len(proved) :]:
            assert result.bound - OPTIMAL <= energies[len(proved)] <= result.energy + OPTIMAL
        proved_counts.add(len(proved))
    assert len(proved_counts) > 1


def test_diverse_on_a_grid_shows_none_of_its_own_nodes():
    model = dyninf.grid(np.random.default_rng(0).random((6, 7, 3)), dyninf.Potts(), weights=0.1)
    first, second = search.diverse(model, 2, 20)
    assert second.labels.shape == (6, 7)
    assert second.energy == close_to(model.energy(second.labels))
    assert second.changed.tolist() == np.flatnonzero(first.labels != second.labels_at(None).reshape(6, 7)).tolist()
    assert len(second.changed) >= 20
    assert list(with_ending(search.diverse(model, 2, 20, time_limit=0)))[-1] == "time_limit"


def test_an_engine_is_read_at_the_call_and_left_alone():
    problem = frustrated(0)
    engine = dyninf.Engine(problem.model())
    engine.forbid(0, problem.best_labels()[0])
    problem.forbids.add((0, problem.best_labels()[0]))
    engine.solve()
    messages, sent = engine.messages(), engine.messages_sent()
    check_proof(problem, search.astar(engine))
    next(search.diverse(engine, 3, 2))
    ranking = search.best(engine, 6)
    assert (engine.messages() == messages).all()
    assert (engine.messages_sent() == sent).all()
    results = []
    for label in range(6):
        engine.clamp(1, label % 3)
        results.append(next(ranking))
    check_ranking(problem, results, feasible_energies(problem)[:6])


def test_labels_have_the_shape_of_a_grid_and_are_the_callers_to_change():
    costs = np.random.default_rng(0).random((2, 3, 2))
    expected = feasible_energies(examples.grid_problem(costs))
    for result, energy in zip(search.best(dyninf.grid(costs, dyninf.Potts(), weights=0.5), 64), expected, strict=True):
        assert (result.labels.shape, result.energy) == ((2, 3), close_to(energy))
        result.labels[:] = 0


@pytest.mark.parametrize("lowest", [{}, {"lowest": 0}])
def test_compiled_factors(lowest):
    model = dyninf.Model(np.random.default_rng(0).random((3, 3)))
    model.add_factors([[0, 1, 2]], dyninf.Compiled(lambda labels, _: 1.0 + labels.sum() % 3, [0.0], **lowest))
    energies = sorted(model.energy(labels) for labels in np.ndindex(3, 3, 3))
    result = search.astar(model)
    assert (result.status, result.energy, result.bound) == ("optimal", close_to(energies[0]), close_to(energies[0]))
    assert [result.energy for result in search.best(model, 8)] == close_to(energies[:8])
    assert [result.energy for result in search.diverse(model, 4, 1)] == close_to(energies[:4])


def test_a_model_with_no_nodes_has_one_labelling():
    model = dyninf.Model(np.empty((0, 2)))
    assert [result.energy for result in search.best(model, 3)] == [search.astar(model).energy] == [0]


@pytest.mark.parametrize(
    ("call", "error", "cause"),
    [
        (lambda model: search.best(model, -1), ValueError, "m is -1"),
        (lambda model: search.best(model, 2.5), ValueError, "m is 2.5"),
        (lambda model: search.best("model.uai", 2), TypeError, "not str"),
        (lambda model: search.within(model, np.nan), ValueError, "margin"),
        (lambda model: search.diverse(model, 2, 0), ValueError, "distance"),
        (lambda model: search.astar(model, max_frontier=-1), ValueError, "max_frontier"),
        (lambda model: search.astar(model, time_limit=-1), ValueError, "time_limit"),
        (lambda model: search.astar(model, branching=3), TypeError, "branching"),
        (lambda model: search.best(model, 1, callback=3), TypeError, "callback"),
    ],
)
def test_bad_arguments_are_refused_at_the_call(call, error, cause):
    with pytest.raises(error, match=cause):
        call(examples.odd_cycle().model())

"""`exact=True` against brute force, with each part of the search made to do the work in turn."""

import contextlib
import csv
import itertools
import math
from unittest import mock

import numpy as np
import pytest
from hypothesis import given

import dyninf
from dyninf import tuning
from dyninf.engine.plan import Plan
from tests.support import strategies
from tests.support.checks import OPTIMAL, ROUNDING, check_monotone, check_result, close_to, stop_after
from tests.support.examples import POTTS, grid_problem, lattice, spin_glass
from tests.support.oracle import Factor, Potential, Problem

BRANCHING = {"EXACT_ELIMINATION_EAGERNESS": 0, "EXACT_CHEAP_TABLE": 0}
SETTINGS = {
    "default": {},
    "branching": BRANCHING,
    "partial elimination": {"EXACT_ELIMINATION_EAGERNESS": 0, "EXACT_CHEAP_TABLE": 16},
    "confined": BRANCHING | {"EXACT_SMALLEST_CONFINED": 3, "EXACT_LARGEST_CONFINED": 0.95},
    "no memory": BRANCHING | {"EXACT_STACK_BYTES": 1},
    "in parts": {"EXACT_MOST_ENTRIES": 200, "EXACT_LARGEST_POTTS": 10**6},
    "chained Potts": {"EXACT_LARGEST_POTTS": 1},
    "short calls": BRANCHING | {"LONGEST_CALL_WORK": 1000},
}


@contextlib.contextmanager
def searching_alone(setting):
    """The engine would prove most small problems before the search starts."""
    with mock.patch.dict(vars(tuning), SETTINGS[setting]), mock.patch.object(Plan, "_settle", return_value="stalled"):
        yield


def check_proof(problem, result):
    check_result(problem, result)
    best = problem.best_labels()
    optimum = problem.energy(best)
    assert result.status == ("optimal" if optimum < math.inf else "infeasible")
    assert result.energy <= optimum + OPTIMAL + ROUNDING * problem.size(best)


def tangle(seed, rare=(), unit=1.0):
    """Too loose for the relaxation; every third has two components."""
    rng = np.random.default_rng(seed)

    def costs(shape):
        values = unit * (rng.integers(4, size=shape) if seed % 2 else rng.normal(size=shape))
        return np.where(rng.random(shape) < 0.04, rng.choice(rare, shape), values) if rare else values

    problem = Problem([costs(count) for count in rng.choice([2, 2, 3], 12)])
    groups = np.split(rng.permutation(12), 1 if seed % 3 else 2)
    for index in range(40):
        scope = tuple(rng.permutation(groups[index % len(groups)])[: rng.choice([2, 2, 2, 3, 4])].tolist())
        table = Factor(scope, Potential("Table", (costs(problem.shape(scope)),)), 1.0)
        problem.factors[index] = table if index % 5 else Factor(scope, POTTS, unit * rng.normal())
    return problem


@given(strategies.problems())
def test_any_small_problem_is_proved(problem):
    check_proof(problem, dyninf.solve(problem.model(), exact=True))
    for setting in ("default", "branching", "chained Potts"):
        with searching_alone(setting):
            check_proof(problem, dyninf.solve(problem.model(), exact=True))


@pytest.mark.parametrize(
    ("rare", "unit"), [((), 1), ((math.inf,), 1), ((1e12, 1e20, math.inf), 1e-3), ((1e12, -1e12), 1e-3)]
)
@pytest.mark.parametrize("seed", range(6))
def test_loose_problems_are_proved_in_every_way(seed, rare, unit):
    problem = tangle(seed, rare, unit)
    check_proof(problem, dyninf.solve(problem.model(), exact=True))
    for setting in [
        "default",
        "branching",
        "partial elimination",
        "confined",
        "no memory",
        "chained Potts",
        "short calls",
    ]:
        with searching_alone(setting):
            check_proof(problem, dyninf.solve(problem.model(), exact=True))


def optimum_of_strip(costs, weights):
    """Dynamic programming over the labellings of whole rows of a Potts grid."""
    height, width, count = costs.shape
    down, right = np.split(weights, [(height - 1) * width])
    rows = np.array(list(itertools.product(range(count), repeat=width)))
    best = np.zeros(len(rows))
    for y in range(height):
        if y:
            best = (best + (rows[:, None] != rows) @ down.reshape(-1, width)[y - 1]).min(1)
        best += costs[y, range(width), rows].sum(1) + (rows[:, 1:] != rows[:, :-1]) @ right.reshape(height, -1)[y]
    return best.min()


@pytest.mark.parametrize("seed", range(8))
def test_scattered_frustration_is_solved_where_it_lies(seed):
    rng = np.random.default_rng(seed)
    costs, weights = rng.normal(0, 0.6, (20, 5, 3)), rng.normal(0.2, 1, len(lattice(20, 5)))
    model, optimum = grid_problem(costs, POTTS, weights).model(), optimum_of_strip(costs, weights)
    for setting in ("default", "confined"):
        with searching_alone(setting):
            result = dyninf.solve(model, exact=True)
        assert (result.status, result.energy) == ("optimal", close_to(optimum))
        assert result.trace["bound"].max() <= optimum


def test_a_model_too_large_for_one_problem_is_solved_in_parts():
    problem = tangle(1)
    with searching_alone("in parts"):
        check_proof(problem, dyninf.solve(problem.model(), exact=True))


def test_huge_costs_that_cancel_leave_the_small_ones_to_decide():
    rng = np.random.default_rng(0)
    problem = Problem([np.r_[rng.normal(size=2) * 1e-3, -1e12] for _ in range(5)])
    for index, pair in enumerate(itertools.combinations(range(5), 2)):
        table = np.pad(rng.normal(size=(2, 2)) * 1e-3, (0, 1), constant_values=1e12)
        problem.factors[index] = Factor(pair, Potential("Table", (table,)), 1.0)
    with searching_alone("default"):
        result = dyninf.solve(problem.model(), exact=True)
    assert (result.status, result.energy) == ("optimal", close_to(problem.optimum()))


def test_pigeons_outnumbering_holes_are_proved_infeasible():
    model = dyninf.Model(np.zeros((6, 5)))
    model.add_factors(list(itertools.combinations(range(6), 2)), dyninf.Table(np.where(np.eye(5), np.inf, 0)))
    assert dyninf.solve(model).status == "stalled"
    result = dyninf.solve(model, exact=True)
    assert (result.status, result.bound) == ("infeasible", math.inf)


@pytest.mark.parametrize("weight", [3.0, -3.0])
def test_a_potts_factor_over_sixty_nodes(weight):
    unaries = np.random.default_rng(0).random((60, 3)) * 0.1 + [0, 0.1 * (weight < 0), 0.1 * (weight < 0)]
    model = dyninf.Model(unaries)
    model.add_factors([np.arange(60)], dyninf.Potts(), weight)
    mixed = unaries.min(1).sum() + weight + (np.sort(unaries)[:, 1] - unaries[:, 0]).min() * (weight < 0)
    with searching_alone("default"):
        result = dyninf.solve(model, exact=True)
    assert (result.status, result.energy) == ("optimal", close_to(min(mixed, unaries.sum(0).min())))


@pytest.mark.parametrize(("order", "lowest"), [(5, 0.0), (18, -math.inf)])
def test_compiled_factors(order, lowest):
    unaries = np.random.default_rng(order).normal(size=(order, 2))
    model = dyninf.Model(unaries)
    model.add_factors([np.arange(order)], dyninf.Compiled(lambda x, _: 2.0 * abs(x.sum() - 1), lowest=lowest))
    gains = np.r_[0, np.sort(unaries[:, 1] - unaries[:, 0]).cumsum()]
    optimum = unaries[:, 0].sum() + (gains + 2 * abs(np.arange(order + 1) - 1)).min()
    result = dyninf.solve(model, exact=True)
    assert (result.status, result.energy) == ("optimal", close_to(optimum))


def test_nothing_pruned_outlives_an_edit_or_a_branch():
    problem, rng = tangle(2), np.random.default_rng(0)
    engine = dyninf.Engine(problem.model())
    for node in range(6):
        before = engine.solve(exact=True)
        check_proof(problem, before)
        with engine.branch():
            branch = problem.copy()
            branch.forbids.add((node, before.labels[node]))
            engine.forbid([node], before.labels[node])
            check_proof(branch, engine.solve(exact=True))
        assert engine.solve().bound == before.bound
        problem.unaries[node] = 3 * rng.normal(size=problem.counts[node])
        engine.set_unaries([node], [problem.unaries[node]])


def test_a_stop_at_any_time_leaves_a_valid_answer():
    problem = tangle(4)
    for calls in (1, 3, 9, 27):
        engine = dyninf.Engine(problem.model())
        with searching_alone("short calls"):
            stopped = engine.solve(exact=True, callback=stop_after(calls))
        assert stopped.status == "interrupted" or calls > 9
        check_result(problem, stopped)
        finished = engine.solve(exact=True)
        check_proof(problem, finished)
        check_monotone([stopped, finished])


def test_cutoff_and_gap():
    problem = tangle(4)
    model, optimum = problem.model(), problem.optimum()
    under = dyninf.solve(model, exact=True, cutoff=optimum - 0.5)
    assert under.status in ("cutoff", "optimal")
    assert optimum - 0.5 <= under.bound <= optimum
    check_proof(problem, dyninf.solve(model, exact=True, cutoff=optimum + 1e-3))
    near = dyninf.solve(model, exact=True, gap=0.1)
    check_result(problem, near)
    assert near.gap <= 0.1


@pytest.mark.usefixtures("counted_clock")
def test_a_time_limit_and_ctrl_c_stop_a_hopeless_search():
    engine, calls = dyninf.Engine(spin_glass(60).model()), stop_after(40)

    def press_ctrl_c(progress):
        if calls(progress):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        engine.solve(exact=True, callback=press_ctrl_c)
    result = engine.solve(exact=True, time_limit=0.05)
    assert result.status == "time_limit"
    assert result.bound < result.energy == close_to(engine.energy(result.labels))


def test_the_same_seed_gives_the_same_run():
    first, second = (dyninf.solve(spin_glass(12).model(), exact=True) for _ in range(2))
    assert first.status == "optimal"
    np.testing.assert_array_equal(first.labels, second.labels)
    np.testing.assert_array_equal(first.trace["bound"], second.trace["bound"])


@pytest.mark.parametrize("name", ["Grids_11", "linkage_16", "water", "sat-grid", "2bitcomp", "or_chain_11", "1a1x"])
def test_proofs_agree_with_the_reference(data, name):
    folder = data / "uai"
    (row,) = (row for row in csv.DictReader((folder / "reference.csv").read_text().splitlines()) if name in row["file"])
    model = dyninf.read(folder / row["file"], evidence=folder / row["evidence"] if row["evidence"] else None)
    result = dyninf.solve(model, exact=True)
    assert result.status in ("optimal", "infeasible")
    assert result.energy == pytest.approx(float(row["best_energy"]), abs=1e-7)
